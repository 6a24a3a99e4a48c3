#include "autoschedule/mappings/online/online_sums.h"

#include <cmath>
#include <numeric>

#include "autoschedule/mappings/online/online_loops.h"
#include "autoschedule/mappings/tensor_products.h"
#include "autoschedule/rewrites/rewrites.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "transforms/match.h"

namespace polyc::autoschedule {
namespace {

bool is_box(const Expr& cell) {
    return cell && cell->args.size() >= 2 && all_of(cell->args, ir::is_affine);
}

class OnlineWriter {
  public:
    explicit OnlineWriter(OnlineLaunch& launch) : launch_(launch), draft_(launch.draft()), loops_(launch.loops()) {}

    void run(bool may_use_tensor_cores) {
        if (draft_.calls().target.is_cpu()) return in_lanes();
        const double together = loops_.shared.empty() ? 1 : launch_.trips(loops_.shared);
        const bool has_products = may_use_tensor_cores && loops_.has_narrow_scores &&
                                  uses_iname(loops_.resident, loops_.shared) && is_box(loops_.resident) &&
                                  launch_.width() % 64 == 0 && launch_.depth() % 64 == 0 && longest() <= 256 &&
                                  loops_.weighted.size() == 1;
        if (has_products && together > 16 && loops_.has_narrow_weights && is_box(loops_.streamed) &&
            is_box(loops_.weighted[0]))
            return in_products();
        for (const auto& name : sizes_of(loops_.shared))
            draft_.call("fix_parameters", {named(name, ir::variable(name))});
        return has_products && together > 2 ? in_warps() : in_teams();
    }

  private:
    std::int64_t longest() const { return std::max(launch_.width(), launch_.depth()); }
    Inames other_rows() const {
        return filtered(loops_.rows, [&](const auto& row) { return row != loops_.shared; });
    }
    Inames parts_of(const std::string& loop) const { return draft_.kernel().splits.at(loop).parts; }
    std::string row_loops() const {
        return loops_.depth.empty() ? loops_.columns : join(Inames{loops_.depth, loops_.columns});
    }

    /// The parameters that bound a loop, and are the same in all calls of this class.
    Inames sizes_of(const std::string& loop) const {
        const ir::Kernel& kernel = draft_.kernel();
        const auto user =
            std::ranges::find_if(kernel.instructions, [&](const Instruction& one) { return one.has_iname(loop); });
        if (user == kernel.instructions.end()) return {};
        const Set values = projected(kernel, user->domain, {loop});
        return filtered(values.given(values.without({loop})).names(),
                        [&](const auto& name) { return name != loop && draft_.exact_size(name) > 0; });
    }

    /// A multiple of `unit` that gives nearly `room` workers, and no more, since a few left for a second wave would
    /// take as long again. 0 if the rows, of which each worker takes `together`, give half of them already.
    std::int64_t span_for(double room, std::int64_t together, std::int64_t unit) const {
        constexpr double long_span = 256;
        constexpr double values_for_a_launch = 48;  // A worker gets through as many while the merge would run.
        double workers = 1 / static_cast<double>(together);
        for (const auto& row : loops_.rows) workers *= launch_.trips(row);
        if (2 * workers > room) return 0;
        double length = launch_.values() / std::floor(room / workers);
        // Data may leave most spans empty.
        if (launch_.has_bound_from_data() && length > long_span) length = std::max(long_span, length / 4);
        const std::int64_t span = unit * static_cast<std::int64_t>(std::ceil(length / static_cast<double>(unit)));
        return launch_.values() - static_cast<double>(span) > values_for_a_launch ? span : 0;
    }

    /// They compute all scores of a tile, masked or not.
    void fuse_for_tensor_cores(std::int64_t tile, std::int64_t span) {
        launch_.fuse(tile, span);
        speculate_any_sums(draft_, {0, draft_.kernel().instructions.size()});
    }

    struct Tile {
        std::string name;
        Inames loops;  ///< Those that fill it.
    };

    Tile with_loops(const std::string& name, const ir::Kernel& before) const {
        const auto fill = std::ranges::find_if(draft_.kernel().instructions,
                                               [&](const Instruction& one) { return one.writes(name); });
        return {name, filtered(fill->inames, [&](const auto& iname) { return !before.inames.contains(iname); })};
    }

    Tile fetch(const Expr& cell, Inames sweep, const std::string& more, const char* space, const Inames& around = {}) {
        const ir::Kernel before = draft_.kernel();
        const std::string name = before.fresh_name(cell->name + "_tile");
        sweep.push_back(more);
        std::vector<Literal> arguments = {cell->name, join(sweep), named("temporary_name", name),
                                          named("temporary_address_space", space)};
        if (!around.empty()) arguments.push_back(named("fetch_outer_inames", join(around)));
        draft_.call("add_prefetch", arguments);
        return with_loops(name, before);
    }

    /// A tile's rows, which data may pick. They are read first of all, so that those of two arrays are on their way
    /// together.
    Tile gather(const Expr& cell, const Inames& sweep, Inames around, const char* space) {
        const ir::Kernel before = draft_.kernel();
        const std::string name = before.fresh_name(cell->name + "_rows");
        if (!loops_.span.empty()) around.push_back(loops_.span);
        around.push_back(loops_.outer);
        draft_.call("extract_subst", {name, to_string(cell)});
        draft_.call("precompute", {name, join(sweep), named("precompute_outer_inames", join(around)),
                                   named("temporary_address_space", space)});
        draft_.call("set_instruction_priority", {"writes:" + name, 1});
        return with_loops(name, before);
    }

    /// Many rows read the same arrays: a block takes 128 of them, with both products on the tensor cores.
    void in_products() {
        const Target& target = draft_.calls().target;
        const bool has_groups = target.has(Feature::GroupProduct);
        const bool is_wide = longest() > 128;
        const bool has_room = target.most_shared_bytes() >= 160 << 10;
        draft_.comment("One pass for a maximum and its sums, with both products on the tensor cores.");
        fuse_for_tensor_cores((has_groups ? 128 : 64) / (is_wide ? 2 : 1), 0);
        draft_.distribute(loops_.shared, {open_level("g.0"), level(is_wide && !has_room ? 4 : 8, "l.2")},
                          {level(2, "ilp"), level(8, "l.1")});
        draft_.distribute(join(Inames{loops_.inner, loops_.columns}), {open_level("ilp")},
                          {level(4, "l.0"), level(2, "vec")});
        launch_.tag_grid(other_rows(), 1);
        const std::string resident =
            fetch(loops_.resident, inner_parts(draft_, loops_.shared), loops_.depth, "local").name;
        const Inames tiles = {fetch(loops_.streamed, parts_of(loops_.inner), loops_.depth, "local").name,
                              fetch(loops_.weighted[0], parts_of(loops_.columns), loops_.term, "local").name};
        draft_.call("use_tensor_cores", {join(Inames{loops_.depth, loops_.term})});
        const std::string block = parts_of(loops_.shared)[0];
        draft_.call("pipeline", {resident, block, has_groups && !is_wide ? 2 : 1});
        if (has_groups) {
            for (const auto& tile : tiles) draft_.call("pipeline", {tile, loops_.outer, 2});
            draft_.call("run_ahead", {loops_.outer});
            if (!launch_.output().empty()) draft_.call("store_in_bulk", {launch_.output()});
        } else {
            draft_.call("pipeline", {join(tiles), loops_.outer, has_room ? 3 : 2});
        }
        draft_.call("order_blocks", {block, named("resident", 1), named("paired", true)});
    }

    /// A block of one warp takes up to 16 rows. The tensor cores give their scores, and all its lanes then share the
    /// columns.
    void in_warps() {
        constexpr std::int64_t together = 16;
        constexpr std::int64_t tile = 16;
        const auto rows = std::min(together, static_cast<std::int64_t>(launch_.trips(loops_.shared)));
        draft_.comment("One pass for a maximum and its sums, with a warp for each few rows.");
        // Each warp waits for its own tile, and the others of its multiprocessor hide that.
        const std::int64_t tile_bytes = 2 * tile * (launch_.width() + 2 * launch_.depth());
        const auto resident_warps =
            std::min<std::int64_t>(16, draft_.calls().target.most_shared_bytes() / (tile_bytes + 1024));
        fuse_for_tensor_cores(
            tile, span_for(static_cast<double>(resident_warps * draft_.card().multiprocessors), rows, tile));
        Inames grid = other_rows();
        grid.push_back(launch_.split_row(loops_.shared, together, Literal()));
        const std::string own = parts_of(loops_.shared)[1];
        if (!loops_.span.empty()) draft_.call("tag_inames", {loops_.span + ":g.0"});
        launch_.tag_grid(grid, loops_.span.empty() ? 0 : 1);
        const Tile streamed = gather(loops_.streamed, {loops_.inner, loops_.depth}, grid, "local");
        const Tile weighted = gather(loops_.weighted[0], {loops_.term, loops_.columns}, grid, "local");

        const Instruction sum = *std::ranges::find_if(
            draft_.kernel().instructions, [&](const Instruction& one) { return one.has_iname(loops_.term); });
        const std::string match = "id:" + sum.statement_id();
        draft_.call("privatize_temporaries_with_inames", {own, join(passed_to(match, own))});
        const std::string rows_of_sums = draft_.detach({own}, match)[0];
        draft_.call("tag_inames", {cat("{}:ilp, {}:ilp", loops_.term, rows_of_sums)});
        draft_.call("prioritize_loops", {join(Inames{loops_.term, rows_of_sums})});
        draft_.distribute(own, {level(2, "ilp")}, {level(8, "l.1")});
        draft_.distribute(loops_.inner, {open_level("ilp")}, {level(4, "l.0"), level(2, "vec")});
        draft_.distribute(loops_.columns, {open_level("ilp")},
                          {level(8, "l.1"), level(4, "l.0"), level(launch_.width() % 128 == 0 ? 4 : 2, "vec")});
        if (!loops_.span.empty()) grid.push_back(loops_.span);  // An empty span then reads nothing.
        const Tile resident = fetch(loops_.resident, parts_of(own), loops_.depth, "local", grid);
        draft_.call("use_tensor_cores", {loops_.depth, named("instruction", "mma.sync")});
        copy_in_whole_lines(streamed, launch_.depth());
        copy_in_whole_lines(weighted, launch_.width());
        copy_in_whole_lines(resident, launch_.depth());
    }

    /// A warp takes 512 bytes at a time from as few rows as it can, since each line costs the L1 cache a cycle.
    void copy_in_whole_lines(const Tile& tile, std::int64_t length) {
        const std::int64_t along = std::gcd<std::int64_t>(length / 32, 8);
        draft_.distribute(tile.loops.at(0), {open_level("ilp")}, {level(8 / along, "for")});
        draft_.distribute(tile.loops.at(1), {open_level("ilp"), level(along, "for")},
                          {level(4, "l.0"), level(8, "vec")});
        const std::string both = join(Inames{parts_of(tile.loops[0])[1], parts_of(tile.loops[1])[1]});
        draft_.call("untag_inames", {both});
        draft_.call("join_inames",
                    {both, named("new_iname", draft_.kernel().fresh_name(tile.name + "_thread")), named("tag", "l.1")});
    }

    /// The temporaries that some statements read, and that others in a loop write.
    NameSet passed_to(const std::string& match, const std::string& loop) const {
        const auto& all = draft_.kernel().instructions;
        const transforms::Selection selection(draft_.kernel(), match);
        NameSet read;
        for (const auto& one : all)
            if (selection.has(one)) read.merge(variables_read(one));
        return filtered(read, [&](const std::string& name) {
            return draft_.kernel().variable(name).is_temporary() && any_of(all, [&](const Instruction& one) {
                       return one.writes(name) && one.has_iname(loop) && !selection.has(one);
                   });
        });
    }

    /// A part of a warp takes up to four rows that read the same arrays.
    void in_teams() {
        constexpr std::int64_t threads = 128;
        const std::int64_t together =
            loops_.shared.empty() ? 1 : std::min<std::int64_t>(4, power_of_two_above(launch_.trips(loops_.shared)));
        const auto lanes = static_cast<std::int64_t>(
            16 / std::max<std::size_t>(size_of(known_type(draft_.typed().variable(loops_.weighted[0]->name).type)), 2));
        const std::int64_t team =
            std::min(warp_size, power_of_two_above(static_cast<double>(ceil_divide(longest(), lanes))));
        const auto spread = [&](const std::string& loops) {
            draft_.distribute(loops, {open_level("ilp")}, {level(team, "l.0"), level(lanes, "vec")});
        };
        draft_.comment("One pass for a maximum and its sums, with a part of a warp for each row.");
        launch_.fuse(longest() > team * lanes ? 4 : 8,
                     span_for(384.0 * static_cast<double>(draft_.card().multiprocessors) / static_cast<double>(team),
                              together, 64));
        Inames grid = other_rows();
        if (!loops_.shared.empty()) grid.push_back(launch_.split_row(loops_.shared, together, "ilp"));
        const auto spread_tile = [&](const Tile& tile) {
            if (tile.loops.size() > 1) draft_.call("tag_inames", {tile.loops[0] + ":ilp"});
            if (!tile.loops.empty()) spread(tile.loops.back());
        };
        for (const auto& cell : loops_.weighted)
            spread_tile(gather(cell, {loops_.term, loops_.columns}, grid, "private"));
        if (loops_.resident && all_of(loops_.resident->args, ir::is_affine))
            spread_tile(fetch(loops_.resident, loops_.shared.empty() ? Inames() : inner_parts(draft_, loops_.shared),
                              loops_.depth, "private"));
        spread(row_loops());
        draft_.call("tag_inames", {cat("{}:ilp, {}:ilp", loops_.inner, loops_.term)});
        const auto is_shorter = [&](const auto& a, const auto& b) { return launch_.trips(a) < launch_.trips(b); };
        const std::string first =
            !loops_.span.empty() || grid.empty() ? loops_.span : *std::ranges::max_element(grid, is_shorter);
        if (!first.empty())
            draft_.call("split_iname", {first, threads / team, named("outer_tag", "g.0"), named("inner_tag", "l.1")});
        std::erase(grid, first);
        launch_.tag_grid(grid, 1);
    }

    /// On a CPU, neighbouring rows that read the same arrays lie in the lanes of a register, or else the columns do.
    void in_lanes() {
        const std::int64_t lanes = draft_.calls().target.vector_bytes() / 2;  // Two registers of f32.
        const bool has_many = !loops_.shared.empty() && 2 * launch_.trips(loops_.shared) >= static_cast<double>(lanes);
        draft_.comment("One pass for a maximum and its sums, in the lanes of each core.");
        launch_.fuse(has_many ? 6 : 16);
        if (!has_many) {
            draft_.distribute(row_loops(), {open_level("for")}, {level(lanes, "vec")});
            return launch_.tag_grid(loops_.rows, 0);
        }
        draft_.distribute(loops_.shared, {open_level("g.0")}, {level(lanes, "vec")});
        launch_.tag_grid(other_rows(), 1);
        draft_.call("tag_inames", {cat("{}:ilp, {}:ilp", loops_.inner, loops_.term)});
        if (!uses_iname(loops_.resident, loops_.shared) || !is_box(loops_.resident)) return;
        const Tile rows = fetch(loops_.resident, inner_parts(draft_, loops_.shared), loops_.depth, "private");
        if (rows.loops.size() == 2) draft_.call("tag_array_axes", {rows.name, "f, f"});
    }

    OnlineLaunch& launch_;
    Draft& draft_;
    const OnlineLoops& loops_;
};

}  // namespace

bool may_have_online_sums(const ir::Kernel& kernel) {
    const auto is_maximum = [](const Instruction& one) {
        return one.is_step() && one.step().reduction == ir::Reduction::Max;
    };
    const auto is_product = [](const Instruction& one) {
        return one.kind == Instruction::Kind::Update && inline_rules(one.values[0])->op == Op::Multiply &&
               one.inames.size() > 1;
    };
    const auto has_exponential = [](const Instruction& one) {
        return !one.values.empty() && has_node(inline_rules(one.values[0]), [](const Expr& node) {
            return node->op == Op::Call && node->name.find("exp") != std::string::npos;
        });
    };
    return any_of(kernel.instructions, is_maximum) && any_of(kernel.instructions, is_product) &&
           any_of(kernel.instructions, has_exponential);
}

NameSet row_lengths(const ir::Kernel& kernel) {
    NameSet lengths;
    if (!may_have_online_sums(kernel)) return lengths;
    for (const auto& update : kernel.instructions) {
        if (update.kind != Instruction::Kind::Update) continue;
        const Expr value = inline_rules(update.values[0]);
        visit(value, [&](const Expr& cell) {
            if (cell->op != Op::Element || cell->args.size() < 2 || kernel.variable(cell->name).is_temporary()) return;
            const Expr& extent = kernel.variable(cell->name).shape.back();
            const bool has_own_sum = update.step().reduction == ir::Reduction::Sum && value->op == Op::Multiply &&
                                     contains(value->args, cell);
            if (extent->op == Op::Variable && cell->args.back()->op == Op::Variable && has_own_sum)
                lengths.insert(extent->name);
        });
    }
    return lengths;
}

std::optional<std::vector<std::string>> write_online_sums(Draft& draft, bool may_use_tensor_cores) {
    for (const auto& name : row_lengths(draft.kernel()))
        if (draft.exact_size(name) > 0 && !draft.kernel().variable(name).argument().fixed_value)
            draft.call("fix_parameters", {named(name, ir::variable(name))});
    if (may_use_tensor_cores) expose_any_products(draft, {0, draft.kernel().instructions.size()});
    const ir::Kernel kernel = draft.kernel();
    for (std::size_t i = 1; i < kernel.instructions.size(); ++i) {
        const Instruction& finish = kernel.instructions[i - 1];
        const Instruction& peak = kernel.instructions[i];
        if (finish.kind != Instruction::Kind::Finish || finish.step().reduction != ir::Reduction::Max ||
            peak.kind != Instruction::Kind::Assign)
            continue;
        auto launch = OnlineLaunch::of(draft, peak.targets[0]->name, finish.inames);
        if (!launch) continue;
        OnlineWriter(*launch).run(may_use_tensor_cores);
        return launch->others();
    }
    return std::nullopt;
}

}  // namespace polyc::autoschedule
