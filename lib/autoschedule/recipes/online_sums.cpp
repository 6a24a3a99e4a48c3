#include "autoschedule/recipes/online_sums.h"

#include "autoschedule/recipes/tensor_products.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"
#include "support/integers.h"
#include "transforms/match.h"

namespace polyc::autoschedule {
namespace {

constexpr std::int64_t longest_row = 512;

/// What `make_online` has made of a maximum.
struct OnlineLoops {
    Inames rows;  ///< Around the maximum.
    std::string span, outer, inner, term;
    std::string depth;    ///< Of the sum within each compared value, if there is one.
    std::string columns;  ///< Of the sums.
    /// The arrays' cells: that sum's factor that is the same for all values, its other one, and those of the sums.
    Expr resident, streamed;
    std::vector<Expr> weighted;
    bool has_narrow_factors = false;
};

bool uses_iname(const Expr& cell, const std::string& iname) {
    return cell && variables_in(cell).contains(iname);
}

std::optional<Type> factor_type(const ir::Kernel& typed, const Expr& factor) {
    const Expr widened = ir::Typer(typed, Type::I32).value_as(factor, Type::F32);
    return widened->op == Op::Cast ? widened->args[0]->type : std::nullopt;
}

/// Nothing unless the sums have one loop of columns between them.
std::optional<OnlineLoops> loops_made(const ir::Kernel& before, const Draft& draft, const Inames& rows) {
    const ir::Kernel typed = draft.typed();
    OnlineLoops made{.rows = rows, .has_narrow_factors = true};
    for (const auto& [name, iname] : typed.inames)
        for (const auto& [part, loop] : {std::pair{"_span", &made.span}, {"_outer", &made.outer}, {"_inner", &made.inner}, {"_term", &made.term}})
            if (!before.inames.contains(name) && name.starts_with(iname.origin + part)) *loop = name;
    const std::size_t around = rows.size() + (made.span.empty() ? 1 : 2);
    for (const auto& update : typed.instructions) {
        if (update.kind != Instruction::Kind::Update || !update.has_iname(made.outer) || update.inames.size() < around + 2) continue;
        const bool is_weighted = update.has_iname(made.term);
        std::string& own = is_weighted ? made.columns : made.depth;
        const std::string& loop = update.inames[is_weighted ? around : around + 1];
        if (update.inames.size() > around + 2 || (!own.empty() && (own != loop || !is_weighted))) return std::nullopt;
        own = loop;
        const Expr product = inline_rules(update.values[0]);
        visit(product, [&](const Expr& cell) {
            if (cell->op != Op::Element || cell->args.empty() || !uses_iname(cell->args.back(), loop)) return;
            if (is_weighted) made.weighted.push_back(cell);
            if (!is_weighted) (uses_iname(cell, made.inner) ? made.streamed : made.resident) = cell;
        });
        made.has_narrow_factors = made.has_narrow_factors && is_plain_sum(update) && product->op == Op::Multiply &&
                                  all_of(product->args, [&](const Expr& factor) {
                                      const auto type = factor_type(typed, factor);
                                      return (type == Type::F16 || type == Type::BF16) && type == factor_type(typed, product->args[0]);
                                  });
    }
    return made.columns.empty() ? std::nullopt : std::optional(made);
}

class OnlineWriter {
  public:
    OnlineWriter(Draft& draft, std::string peak, OnlineLoops trial, const Draft& tried)
        : draft_(draft), peak_(std::move(peak)), loops_(std::move(trial)), analysis_(tried, {0, tried.kernel().instructions.size()}) {
        for (const auto& row : loops_.rows) trips_[row] = analysis_.trips(analysis_.span(), row);
        for (const auto& row : loops_.rows)
            if (!uses_iname(loops_.streamed, row) && !any_of(loops_.weighted, [&](const Expr& cell) { return uses_iname(cell, row); }) &&
                (shared_.empty() || trips_[row] > trips_[shared_]))
                shared_ = row;
        written_shared_ = shared_;
        width_ = length_of(loops_.columns);
        depth_ = loops_.depth.empty() ? width_ : length_of(loops_.depth);
    }

    bool fits() const { return std::min(width_, depth_) > 0 && std::max(width_, depth_) <= longest_row; }

    NameSet run(bool may_use_tensor_cores) {
        if (draft_.calls().target.is_cpu()) {
            in_lanes();
        } else if (may_use_tensor_cores && suits_tensor_cores()) {
            on_tensor_cores();
        } else {
            in_streams();
        }
        NameSet statements = statements_;
        for (const auto& one : draft_.kernel().instructions)
            if (!known_.contains(one.statement_id())) statements.insert(one.statement_id());
        return statements;
    }

  private:
    std::int64_t length_of(const std::string& loop) const {
        Set values = Set::empty();
        for (const auto& one : analysis_.kernel().instructions)
            if (one.has_iname(loop)) values = values | projected(analysis_.kernel(), one.domain, {loop});
        const Interval range = (values & analysis_.kernel().context()).range(Affine::name(loop));
        return range.low == 0 ? range.length().value_or(0) : 0;
    }

    /// Fuses the loops, and gives them a launch of their own.
    void fuse(std::int64_t tile, std::int64_t span = 0) {
        const ir::Kernel before = draft_.kernel();
        std::vector<Literal> arguments = {peak_, tile};
        if (span > 0) arguments.push_back(named("span", span));
        draft_.call("make_online", arguments);
        Inames own = loops_.rows;
        const auto& all = draft_.kernel().instructions;
        const auto is_in_rows = [&](const Instruction& one) { return all_of(own, [&](const auto& row) { return one.has_iname(row); }); };
        const auto is_scalar_of_rows = [&](const Instruction& one) {
            return one.targets[0]->args.empty() && draft_.kernel().variable(one.targets[0]->name).is_temporary() &&
                   all_of(one.inames, [&](const auto& loop) { return contains(own, loop); });
        };
        const OnlineLoops made = loops_made(before, draft_, own).value();
        auto first = std::ranges::find_if(all, [&](const Instruction& one) { return one.has_iname(made.outer); });
        auto end = first;
        while (first != all.begin() && (is_in_rows(first[-1]) || is_scalar_of_rows(first[-1]))) --first;
        while (end != all.end() && is_in_rows(*end)) ++end;
        std::array<Inames, 4> launches;  // What comes before, the spans, the rows, and what comes after.
        for (auto one = all.begin(); one != all.end(); ++one) {
            const std::size_t launch = one < first ? 0 : one >= end ? 3 : span > 0 && one->statement_id().ends_with("_spans") ? 1 : 2;
            add_once(launches[launch], "id:" + one->statement_id());
            known_.insert(one->statement_id());
            if (launch == 1 || launch == 2) statements_.insert(one->statement_id());
        }
        append(own, filtered(Inames{made.columns, made.depth}, [](const auto& loop) { return !loop.empty(); }));
        const Inames apart = draft_.detach(own, join(launches[span > 0 ? 1 : 2], " or "));
        std::string last;
        for (const Inames& launch : launches) {
            if (launch.empty()) continue;
            if (!last.empty()) draft_.call("add_barrier", {last, join(launch, " or "), named("within_inames", "")});
            last = join(launch, " or ");
        }
        if (span > 0) merge_spans(join(launches[2], " or "), made);
        rename(made, own, apart);
    }

    /// A block takes each row, and its warps share the spans.
    void merge_spans(const std::string& match, const OnlineLoops& made) {
        const transforms::Selection selection(draft_.kernel(), match);
        Inames spans;
        for (const auto& one : draft_.kernel().instructions)
            if (one.kind == Instruction::Kind::Update && selection.has(one) && has_node(one.values[0], [&](const Expr& node) {
                    return node->op == Op::Element && draft_.kernel().variable(node->name).role == ir::Variable::Role::Derived;
                }))
                add_once(spans, one.inames.back());
        draft_.distribute(join(draft_.detach(spans, match)), {open_level("for")}, {level(16, "l.1")});
        spread(draft_.detach({made.columns}, match)[0], std::min(warp_size, power_of_two_above(static_cast<double>(width_) / 4)), 4);
        const Inames rows = draft_.detach(made.rows, match);
        for (std::size_t i = 0; i < rows.size(); ++i) trips_[rows[i]] = trips_.at(made.rows[i]);
        tag_grid(rows, 0);
    }

    void rename(OnlineLoops made, const Inames& from, const Inames& to) {
        ir::Substitution names;
        for (std::size_t i = 0; i < from.size(); ++i) {
            names[from[i]] = ir::variable(to[i]);
            trips_[to[i]] = trips_[from[i]];
        }
        for (std::string* loop : {&made.columns, &made.depth, &shared_})
            if (names.contains(*loop)) *loop = names.at(*loop)->name;
        for (auto& row : made.rows) row = names.at(row)->name;
        for (auto& cell : made.weighted) cell = substitute(cell, names);
        loops_ = std::move(made);
    }

    /// Puts the longest of some loops on the grid's axes from `first`.
    void tag_grid(Inames loops, std::size_t first) {
        Inames longest = loops;
        std::ranges::stable_sort(longest, [&](const auto& a, const auto& b) { return trips_.at(a) > trips_.at(b); });
        longest.resize(std::min(loops.size(), 3 - first));
        Inames tags;
        for (auto row = loops.rbegin(); row != loops.rend(); ++row)
            if (contains(longest, *row)) tags.push_back(cat("{}:g.{}", *row, first + tags.size()));
        if (!tags.empty()) draft_.call("tag_inames", {join(tags)});
    }

    Inames rows_but(const std::string& row) const { return filtered(loops_.rows, [&](const auto& other) { return other != row; }); }

    std::string fetch(const Expr& cell, Inames sweep, const Inames& more, const char* space) {
        append(sweep, more);
        std::string tile = draft_.kernel().fresh_name(cell->name + "_tile");
        draft_.call("add_prefetch", {cell->name, join(sweep), named("temporary_name", tile), named("temporary_address_space", space)});
        return tile;
    }

    bool suits_tensor_cores() const {
        const auto is_box = [](const Expr& cell) { return cell && cell->args.size() >= 2 && all_of(cell->args, ir::is_affine); };
        return loops_.has_narrow_factors && !shared_.empty() && trips_.at(shared_) > 16 && uses_iname(loops_.resident, shared_) &&
               loops_.weighted.size() == 1 && is_box(loops_.resident) && is_box(loops_.streamed) && is_box(loops_.weighted[0]) &&
               width_ % 64 == 0 && depth_ % 64 == 0 && std::max(width_, depth_) <= 256;
    }

    void on_tensor_cores() {
        const Target& target = draft_.calls().target;
        const bool has_groups = target.has(Feature::GroupProduct);
        const bool is_wide = std::max(width_, depth_) > 128;
        const std::int64_t tile = (has_groups ? 128 : 64) / (is_wide ? 2 : 1);
        const std::int64_t warps = is_wide && target.most_shared_bytes() < 160 << 10 ? 4 : 8;
        draft_.comment("One pass for a maximum and its sums, with both products on the tensor cores.");
        fuse(tile);
        draft_.distribute(shared_, {open_level("g.0"), level(warps, "l.2")}, {level(2, "ilp"), level(8, "l.1")});
        draft_.distribute(join(Inames{loops_.inner, loops_.columns}), {open_level("ilp")}, {level(4, "l.0"), level(2, "vec")});
        tag_grid(rows_but(shared_), 1);
        const auto parts = [&](const std::string& loop) { return draft_.kernel().splits.at(loop).parts; };
        const std::string resident = fetch(loops_.resident, inner_parts(draft_, shared_), {loops_.depth}, "local");
        const std::string streamed = fetch(loops_.streamed, parts(loops_.inner), {loops_.depth}, "local");
        const std::string weighted = fetch(loops_.weighted[0], parts(loops_.columns), {loops_.term}, "local");
        draft_.call("use_tensor_cores", {join(Inames{loops_.depth, loops_.term})});
        const std::string block = parts(shared_)[0];
        draft_.call("pipeline", {resident, block, has_groups && !is_wide ? 2 : 1});
        if (has_groups) {
            for (const auto& own : {streamed, weighted}) draft_.call("pipeline", {own, loops_.outer, 2});
            draft_.call("run_ahead", {loops_.outer});
            if (const std::string output = output_in_rows(); !output.empty()) draft_.call("store_in_bulk", {output});
        } else {
            draft_.call("pipeline", {join(Inames{streamed, weighted}), loops_.outer, target.most_shared_bytes() < 160 << 10 ? 2 : 3});
        }
        draft_.call("order_blocks", {block, named("resident", 1), named("paired", true)});
    }

    /// The 16-bit argument whose rows are those of the sums, if the kernel writes all of them.
    std::string output_in_rows() const {
        const ir::Kernel& kernel = analysis_.kernel();
        for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
            const ir::Variable& array = kernel.variable(name);
            const std::vector<Expr>& cell = accesses[0].expr->args;
            if (array.is_temporary() || accesses.size() > 1 || !accesses[0].is_write || cell.size() < 2 ||
                size_of(known_type(array.type)) != 2 || !all_of(cell, [](const Expr& index) { return index->op == Op::Variable; }))
                continue;
            const Expr& row = cell[cell.size() - 2];
            Set inside = accesses[0].domain.without({row->name, cell.back()->name}) & kernel.context();
            for (const std::size_t axis : {cell.size() - 2, cell.size() - 1}) inside = inside & may_be(is_within(cell[axis], array.shape[axis]), true);
            if (row->name == written_shared_ && cell.back()->name == written_columns_ && inside.implies(accesses[0].domain)) return name;
        }
        return "";
    }

    /// A part of a warp takes each row, or each span of it where rows are few. Up to four rows share what it reads.
    void in_streams() {
        constexpr std::int64_t threads = 128;
        constexpr double enough_threads = 384 * gpu_costs.multiprocessors;
        const std::int64_t together = shared_.empty() ? 1 : std::min<std::int64_t>(4, power_of_two_above(trips_.at(shared_)));
        const std::int64_t lanes = std::min<std::int64_t>(16 / size_of(known_type(analysis_.kernel().variable(loops_.weighted.at(0)->name).type)), 8);
        const std::int64_t team = std::min(warp_size, power_of_two_above(static_cast<double>(ceil_divide(std::max(width_, depth_), lanes))));
        double running = static_cast<double>(team) / static_cast<double>(together);
        for (const auto& row : loops_.rows) running *= trips_.at(row);
        const double values = trial_tile * analysis_.trips(analysis_.span(), loops_.outer);
        const std::int64_t span = std::max<std::int64_t>(power_of_two_above(values * running / enough_threads / 2), 64);
        const bool has_spans = running < enough_threads / 2 && static_cast<double>(2 * span) <= values;
        draft_.comment("One pass for a maximum and its sums, with a part of a warp for each row.");
        for (const auto& name : sizes_of(shared_)) draft_.call("fix_parameters", {named(name, ir::variable(name))});
        fuse(4, has_spans ? span : 0);

        Inames grid = rows_but(shared_);
        Inames inner = {loops_.inner + ":ilp", loops_.term + ":ilp"};
        Inames sweep;
        if (!shared_.empty()) {
            draft_.call("split_iname", {shared_, together, named("inner_tag", "ilp")});
            const Inames parts = draft_.kernel().splits.at(shared_).parts;
            trips_[parts[0]] = trips_.at(shared_) / static_cast<double>(together);
            grid.push_back(parts[0]);
            sweep = {parts[1]};
        }
        Inames around = grid;
        append(around, has_spans ? Inames{loops_.span, loops_.outer} : Inames{loops_.outer});
        for (const auto& cell : loops_.weighted) read_early(cell, around, team, lanes);
        if (loops_.resident && all_of(loops_.resident->args, ir::is_affine)) keep_in_registers(sweep, team, lanes);
        spread(join(filtered(Inames{loops_.depth, loops_.columns}, [](const auto& loop) { return !loop.empty(); })), team, lanes);
        draft_.call("tag_inames", {join(inner)});
        const auto is_shorter = [&](const auto& a, const auto& b) { return trips_.at(a) < trips_.at(b); };
        const std::string first = has_spans ? loops_.span : grid.empty() ? "" : *std::ranges::max_element(grid, is_shorter);
        if (!first.empty()) draft_.call("split_iname", {first, threads / team, named("outer_tag", "g.0"), named("inner_tag", "l.1")});
        std::erase(grid, first);
        tag_grid(grid, 1);
    }

    /// The parameters that bound a loop, and are the same in all calls of this class.
    Inames sizes_of(const std::string& loop) const {
        const ir::Kernel& kernel = draft_.kernel();
        const auto one = std::ranges::find_if(kernel.instructions, [&](const Instruction& user) { return user.has_iname(loop); });
        if (one == kernel.instructions.end()) return {};
        const Set values = projected(kernel, one->domain, {loop});
        return filtered(values.given(values.without({loop})).names(), [&](const auto& name) { return name != loop && draft_.exact_size(name) > 0; });
    }

    void spread(const std::string& loops, std::int64_t team, std::int64_t lanes) {
        draft_.distribute(loops, {open_level("ilp")}, {level(team, "l.0"), level(lanes, "vec")});
    }

    Inames new_inames(const ir::Kernel& before) const {
        const auto fill = std::ranges::find_if(draft_.kernel().instructions, [&](const Instruction& one) {
            return !one.targets.empty() && !before.variables.contains(one.targets[0]->name);
        });
        return filtered(fill->inames, [&](const auto& iname) { return !before.inames.contains(iname); });
    }

    /// A tile's rows of both arrays are then on their way together.
    void read_early(const Expr& cell, const Inames& around, std::int64_t team, std::int64_t lanes) {
        const ir::Kernel before = draft_.kernel();
        const std::string rule = before.fresh_name(cell->name + "_rows");
        draft_.call("extract_subst", {rule, to_string(cell)});
        draft_.call("precompute", {rule, join(Inames{loops_.term, loops_.columns}), named("precompute_outer_inames", join(around)), named("temporary_address_space", "private")});
        const Inames loops = new_inames(before);
        draft_.call("tag_inames", {loops.at(0) + ":ilp"});
        spread(loops.at(1), team, lanes);
        draft_.call("set_instruction_priority", {"writes:" + rule, 1});
    }

    void keep_in_registers(const Inames& sweep, std::int64_t team, std::int64_t lanes) {
        const ir::Kernel before = draft_.kernel();
        fetch(loops_.resident, sweep, {loops_.depth}, "private");
        const Inames loops = new_inames(before);
        if (loops.size() > 1) draft_.call("tag_inames", {loops[0] + ":ilp"});
        spread(loops.back(), team, lanes);
    }

    /// On a CPU, neighbouring rows that read the same arrays lie in the lanes of a register, or else the columns do.
    void in_lanes() {
        const std::int64_t lanes = draft_.calls().target.vector_bytes() / 2;  // Two registers of f32.
        const bool has_many = !shared_.empty() && trips_.at(shared_) >= static_cast<double>(lanes) / 2;
        draft_.comment("One pass for a maximum and its sums, in the lanes of each core.");
        fuse(has_many ? 6 : 16);
        if (!has_many) {
            draft_.distribute(join(filtered(Inames{loops_.depth, loops_.columns}, [](const auto& loop) { return !loop.empty(); })),
                              {open_level("for")}, {level(lanes, "vec")});
            return tag_grid(loops_.rows, 0);
        }
        draft_.distribute(shared_, {open_level("g.0")}, {level(lanes, "vec")});
        tag_grid(rows_but(shared_), 1);
        draft_.call("tag_inames", {cat("{}:ilp, {}:ilp", loops_.inner, loops_.term)});
        if (uses_iname(loops_.resident, written_shared_) && all_of(loops_.resident->args, ir::is_affine))
            draft_.call("tag_array_axes", {fetch(loops_.resident, inner_parts(draft_, shared_), {loops_.depth}, "private"), "f, f"});
    }

  public:
    static constexpr std::int64_t trial_tile = 64;

  private:
    Draft& draft_;
    std::string peak_;
    OnlineLoops loops_;
    Analysis analysis_;  ///< Of a trial.
    std::map<std::string, double> trips_;
    std::string shared_;  ///< The longest row loop whose iterations all read the same values of the arrays.
    std::string written_shared_;
    std::string written_columns_ = loops_.columns;
    std::int64_t width_ = 0;
    std::int64_t depth_ = 0;
    NameSet statements_, known_;
};

}  // namespace

bool may_have_online_sums(const ir::Kernel& kernel) {
    const auto is_maximum = [](const Instruction& one) { return one.is_step() && one.step().reduction == ir::Reduction::Max; };
    const auto is_product = [](const Instruction& one) {
        return one.kind == Instruction::Kind::Update && inline_rules(one.values[0])->op == Op::Multiply && one.inames.size() > 1;
    };
    const auto has_exponential = [](const Instruction& one) {
        return !one.values.empty() && has_node(inline_rules(one.values[0]), [](const Expr& node) {
            return node->op == Op::Call && node->name.find("exp") != std::string::npos;
        });
    };
    return any_of(kernel.instructions, is_maximum) && any_of(kernel.instructions, is_product) && any_of(kernel.instructions, has_exponential);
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
            const bool has_own_sum = update.step().reduction == ir::Reduction::Sum && value->op == Op::Multiply && contains(value->args, cell);
            if (extent->op == Op::Variable && cell->args.back()->op == Op::Variable && has_own_sum) lengths.insert(extent->name);
        });
    }
    return lengths;
}

NameSet write_online_sums(Draft& draft, bool may_use_tensor_cores) {
    for (const auto& name : row_lengths(draft.kernel()))
        if (draft.exact_size(name) > 0 && !draft.kernel().variable(name).argument().fixed_value)
            draft.call("fix_parameters", {named(name, ir::variable(name))});
    const ir::Kernel kernel = draft.kernel();
    for (std::size_t i = 1; i < kernel.instructions.size(); ++i) {
        const Instruction& finish = kernel.instructions[i - 1];
        const Instruction& peak = kernel.instructions[i];
        if (finish.kind != Instruction::Kind::Finish || finish.step().reduction != ir::Reduction::Max || peak.kind != Instruction::Kind::Assign) continue;
        Draft tried = draft;
        try {
            tried.call("make_online", {peak.targets[0]->name, OnlineWriter::trial_tile});
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
            continue;
        }
        const auto loops = loops_made(kernel, tried, finish.inames);
        if (!loops || loops->weighted.empty()) continue;
        if (OnlineWriter writer(draft, peak.targets[0]->name, *loops, tried); writer.fits()) return writer.run(may_use_tensor_cores);
    }
    return {};
}

}  // namespace polyc::autoschedule
