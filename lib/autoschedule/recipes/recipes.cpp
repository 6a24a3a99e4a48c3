#include "autoschedule/recipes/recipes.h"

#include "autoschedule/recipes/contraction.h"
#include "autoschedule/recipes/cores.h"
#include "autoschedule/recipes/tensor_products.h"
#include "autoschedule/recipes/window_products.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

using ir::Expr;
using ir::Instruction;
using Kind = Mapping::Kind;

/// What each loop of the analysis is called in the draft, where that differs.
using Renaming = std::map<std::string, std::string>;

Inames renamed(Inames loops, const Renaming& names) {
    for (auto& loop : loops)
        if (const auto name = names.find(loop); name != names.end()) loop = name->second;
    return loops;
}

/// The splits, tags and tiles of one launch, whose loops are its own.
class LaunchWriter {
  public:
    LaunchWriter(Draft& draft, const Analysis& analysis, const Step& step, const Renaming& names)
        : draft_(draft),
          analysis_(analysis),
          step_(step),
          mapping_(step.mapping),
          grid_(mapping_.grid = renamed(mapping_.grid, names)),
          team_(mapping_.team = renamed(mapping_.team, names)) {
        for (std::size_t i = step.span.first; i < step.span.end; ++i)
            members_.push_back(
                *std::find_if(draft.kernel().instructions.begin(), draft.kernel().instructions.end(),
                              [&](const Instruction& one) { return one.id == analysis.instruction(i).id; }));
    }

    void run() {
        if (grid_.empty() && team_.empty()) return;
        switch (mapping_.kind) {
            case Kind::Points: return points();
            case Kind::Rows: return rows();
            case Kind::Columns: return columns();
            case Kind::Blocks: return blocks();
            case Kind::Squares: return squares();
            case Kind::Tiles: return tiles();
            case Kind::TensorCores: return tensor_cores();
            case Kind::Windows: return windows();
            case Kind::Cores: return cores();
        }
    }

  private:
    void describe(const std::string& what) {
        Inames targets;
        for (const auto& member : members_)
            if (!member.targets[0]->args.empty() || &member == &members_.back())
                add_once(targets, member.targets[0]->name);
        draft_.comment(cat("{}: {}.", join(targets), what));
    }

    /// A knob for the threads along one axis, where the block has `others` along the rest.
    Expr threads_knob(std::int64_t threads, std::int64_t others) {
        return draft_.knob("threads", {threads, std::max<std::int64_t>(threads / 2, 1),
                                       std::min(2 * threads, analysis_.calls().target.most_threads() / others)});
    }

    Levels vector_level() const { return mapping_.lanes > 1 ? Levels{level(mapping_.lanes, "vec")} : Levels(); }
    static Literal last_slab() { return named("slabs", std::pair(0, 1)); }

    /// Puts the grid loops from `first` on their axes. `threads` of the first of them share a block.
    void place_grid(std::size_t first, std::int64_t threads) {
        for (std::size_t axis = first; axis < grid_.size(); ++axis) {
            if (axis == first && threads > 1) {
                draft_.call("split_iname",
                            {grid_[axis], threads, named("outer_tag", cat("g.{}", axis)), named("inner_tag", "l.1")});
            } else {
                draft_.call("tag_inames", {cat("{}:g.{}", grid_[axis], axis)});
            }
        }
    }

    void points() {
        describe(cat("a thread for each {}", join(grid_)));
        const Expr threads = threads_knob(mapping_.x, mapping_.y);
        // Two vectors in flight for each thread hide the latency of memory, if that leaves blocks enough.
        const bool is_stream = mapping_.lanes > 1 && grid_.size() == 1;
        const double blocks =
            analysis_.trips(step_.span, step_.mapping.grid[0]) / static_cast<double>(mapping_.x * mapping_.lanes);
        Levels levels = {open_level("g.0"), level(threads, "l.0")};
        if (is_stream && blocks > 32 * gpu_costs.multiprocessors) levels.insert(levels.begin() + 1, level(2, "unr"));
        draft_.distribute(grid_[0], levels, vector_level(),
                          is_stream ? std::vector{last_slab()} : std::vector<Literal>());
        place_grid(1, mapping_.y);
    }

    void columns() {
        describe(cat("neighbours in {} side by side, each with a team for {}", grid_[0], join(team_)));
        draft_.call("split_iname", {grid_[0], mapping_.x, named("outer_tag", "g.0"), named("inner_tag", "l.0")});
        const Expr threads = threads_knob(mapping_.y, mapping_.x);
        draft_.distribute(join(team_), {open_level("for")}, {level(threads, "l.1")});
        place_grid(1, 1);
    }

    /// The array that several of the team's loops run along, if nothing writes it.
    std::optional<Expr> reread_row() const {
        std::map<std::string, std::vector<Expr>> rows;
        NameSet unfit = draft_.kernel().written_variables();
        for (const auto& member : members_) {
            std::map<std::string, Expr> read;
            visit_occurrences(member, [&](const ir::Occurrence& place) {
                const Expr cell = place.expr;
                if (cell->op != ir::Op::Element || cell->args.empty()) return;
                std::vector<Expr> row = cell->args;
                row.back() = ir::integer(0);
                const Expr last = inline_rules(cell->args.back());
                if (last->op != ir::Op::Variable || !contains(team_, last->name) || !all_of(row, ir::is_affine))
                    unfit.insert(cell->name);
                read[cell->name] = with_args(cell, row);
            });
            for (const auto& [name, row] : read) rows[name].push_back(row);
        }
        for (const auto& [name, starts] : rows)
            if (starts.size() > 1 && !unfit.contains(name) &&
                draft_.kernel().variable(name).role == ir::Variable::Role::Argument &&
                all_of(starts, [&, &first = starts[0]](const Expr& start) { return same(start, first); }) &&
                !any_of(team_, [&, &first = starts[0]](const std::string& loop) {
                    return variables_in(first).contains(loop);
                }))
                return starts[0];
        return std::nullopt;
    }

    /// How far the team's loops reach from 0 in any call, if that is known.
    std::optional<std::int64_t> team_reach() const {
        Interval reach = {0, 0};
        for (const auto& member : members_)
            for (const auto& loop : team_)
                if (member.has_iname(loop))
                    reach = reach.joined(
                        (member.domain & draft_.kernel().context() & draft_.size_bounds()).range(Affine::name(loop)));
        return reach.low == 0 ? reach.length() : std::nullopt;
    }

    /// False if no row is read twice, or if it is too long.
    bool keep_row_in_registers() {
        constexpr std::int64_t usual_vectors = 4;
        constexpr std::int64_t most_vectors = 8;
        const std::int64_t lanes = mapping_.lanes;
        const auto row = lanes > 1 && !grid_.empty() ? reread_row() : std::nullopt;
        const auto reach = row ? team_reach() : std::nullopt;
        if (!row || !reach) return false;
        const ir::Kernel& kernel = draft_.kernel();
        const std::string array = (*row)->name;
        const bool is_aligned = known_divisor(kernel.variable(array).offset((*row)->args), lanes,
                                              kernel.parameter_divisors(lanes)) == lanes;
        const std::int64_t vectors = ceil_divide(*reach, lanes) + (is_aligned ? 0 : 1);
        const std::int64_t count = std::min(analysis_.calls().target.most_threads(),
                                            power_of_two_above(static_cast<double>(vectors - 1) / usual_vectors));
        if (vectors > most_vectors * count) return false;

        describe(cat("a team for each {}, which holds a row of {} in its registers", join(grid_), array));
        const Expr threads = threads_knob(count, std::max<std::int64_t>(1, 128 / count));
        Inames axes((*row)->args.size());
        axes.back() = kernel.fresh_name(array + "_cell");
        draft_.call("add_prefetch", {array, join(team_), axes, named("temporary_address_space", "private")});
        const Expr steps = make(ir::Op::FloorDivide, {make(ir::Op::Add, {ir::integer(vectors - 1), threads}), threads});
        draft_.distribute(cat("{}, {}", join(team_), axes.back()), {level(steps, "unr"), level(threads, "l.0")},
                          vector_level(), is_aligned ? std::vector<Literal>() : std::vector{named("align", array)});
        place_grid(0, 128 / count);
        return true;
    }

    void rows() {
        if (keep_row_in_registers()) return;
        describe(
            cat("{} shares {}", grid_.empty() ? "one block" : cat("a team for each {}", join(grid_)), join(team_)));
        const Expr threads = threads_knob(mapping_.x, mapping_.y);
        const bool has_many_steps =
            mapping_.lanes > 1 && all_of(step_.mapping.team, [&](const std::string& loop) {
                return analysis_.trips(step_.span, loop) >= 4.0 * static_cast<double>(mapping_.x * mapping_.lanes);
            });
        Levels levels = {open_level("for"), level(threads, "l.0")};
        if (has_many_steps) levels.insert(levels.begin() + 1, level(4, "unr"));
        draft_.distribute(join(team_), levels, vector_level());
        place_grid(0, mapping_.y);
    }

    void blocks() {
        describe(cat("many blocks share {}, and a second launch combines their parts", team_[0]));
        const Expr count = draft_.knob("blocks", {mapping_.y, mapping_.y / 2, mapping_.y / 4});
        draft_.distribute(team_[0], {open_level("for"), level(count, "g.0"), level(mapping_.x, "l.0")}, vector_level());
        for (std::size_t axis = 0; axis < grid_.size(); ++axis)
            draft_.call("tag_inames", {cat("{}:g.{}", grid_[axis], axis + 1)});
        draft_.call("realize_reduction", {named("insn_id_filter", members_.back().statement_id())});
    }

    void squares() {
        describe("each thread turns a square in its registers, so that loads and stores are vectors");
        const Expr threads = threads_knob(mapping_.y, mapping_.x);
        draft_.distribute(grid_[0], {open_level("g.0"), level(threads, "l.1")}, vector_level(), {last_slab()});
        draft_.distribute(grid_[1], {open_level("g.1"), level(mapping_.x, "l.0")}, {level(mapping_.lanes, "unr")},
                          {last_slab()});
        place_grid(2, 1);
        const auto& splits = draft_.kernel().splits;
        const Inames sweep = {splits.at(grid_[0]).parts.back(), splits.at(grid_[1]).parts.back()};
        for (const auto& read : analysis_.array_accesses(step_.span.first)) {
            if (!is_read_across(analysis_, read, step_.mapping.grid)) continue;
            Inames axes(read.expr->args.size());
            axes.back() = draft_.kernel().fresh_name(read.expr->name + "_lane");
            draft_.call("add_prefetch", {read.expr->name, join(sweep), axes, named("default_tag", "unr"),
                                         named("temporary_address_space", "private")});
            draft_.call("tag_inames", {axes.back() + ":vec", named("force", true)});
        }
    }

    void cores() {
        describe("cores and SIMD lanes");
        write_for_cores(draft_, mapping_);
    }

    void tiles() {
        describe("tiles in shared memory, and a square of results in each thread's registers");
        write_contraction(
            draft_,
            *std::find_if(members_.begin(), members_.end(), [&](const auto& one) { return one.has_iname(team_[0]); }),
            mapping_);
    }

    void windows() {
        describe("tiles that hold a window, which the tensor cores multiply");
        write_window_product(draft_, *std::ranges::find(members_, Instruction::Kind::Update, &Instruction::kind),
                             mapping_);
    }

    void tensor_cores() {
        describe("a pipeline of tiles, which the tensor cores multiply");
        write_tensor_product(draft_, members_, mapping_);
    }

    Draft& draft_;
    const Analysis& analysis_;
    const Step& step_;
    Mapping mapping_;  ///< In the draft's names.
    const Inames& grid_;
    const Inames& team_;
    std::vector<Instruction> members_;
};

class StepWriter {
  public:
    StepWriter(Draft& draft, const Analysis& analysis) : draft_(draft), analysis_(analysis) {}

    /// Tiles come last, since a copy has to know of the barriers before it.
    void run(const std::vector<Step>& steps) {
        if (steps.size() > 1 ||
            any_of(steps, [](const Step& step) { return !step.body.empty() || !step.fused.empty(); }))
            draft_.comment("The launches, and their loops.");
        separate(steps, {}, {});
        for (const auto& [step, names] : launches_) LaunchWriter(draft_, analysis_, *step, names).run();
    }

  private:
    std::string match(Span span) const { return match_of(analysis_.kernel(), span); }

    Renaming detach(const Inames& loops, Span span, Renaming names) {
        const Inames own = draft_.detach(loops, match(span));
        for (std::size_t i = 0; i < loops.size(); ++i) names[loops[i]] = own[i];
        return names;
    }

    void separate_launch(const Step& step, const Inames& host, const Renaming& outer_names) {
        const Span own = {step.span.first, step.fused.empty() ? step.span.end : step.fused[0].span.first};
        const Renaming names = detach(analysis_.loops_in(own, host), own, outer_names);
        for (const auto& part : step.fused) {
            const Inames loops = draft_.detach(part.grid, match(part.span));
            for (std::size_t axis = 0; axis < loops.size(); ++axis)
                draft_.call("rename_iname",
                            {loops[axis], names.at(step.mapping.grid[axis]), named("existing_ok", true)});
        }
        launches_.emplace_back(&step, names);
    }

    /// Gives each step loops of its own, and ends each launch that nothing else ends.
    void separate(const std::vector<Step>& steps, const Inames& host, const Renaming& names) {
        for (std::size_t i = 0; i < steps.size(); ++i) {
            const Step& step = steps[i];
            if (!step.body.empty()) {
                Inames inside = host;
                inside.push_back(step.host_loop);
                separate(step.body, inside, detach({step.host_loop}, step.span, names));
                continue;
            }
            separate_launch(step, host, names);
            const bool has_next = i + 1 < steps.size() && steps[i + 1].body.empty();
            if (has_next || (steps.size() == 1 && !host.empty()))
                draft_.call("add_barrier", {match(step.span), has_next ? match(steps[i + 1].span) : "",
                                            named("within_inames", join(renamed(host, names)))});
        }
    }

    Draft& draft_;
    const Analysis& analysis_;
    std::vector<std::pair<const Step*, Renaming>> launches_;
};

}  // namespace

void write_steps(Draft& draft, const Analysis& analysis, const std::vector<Step>& steps) {
    StepWriter(draft, analysis).run(steps);
}

}  // namespace polyc::autoschedule
