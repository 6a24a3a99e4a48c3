#include "autoschedule/mappings/online/online_loops.h"

#include "autoschedule/mappings/online/merges.h"
#include "autoschedule/mappings/tensor_products.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"

namespace polyc::autoschedule {
namespace {

constexpr std::int64_t trial_tile = 64;
constexpr std::int64_t longest_online_row = 512;

bool has_16_bit_factors(const ir::Kernel& typed, const Instruction& update) {
    const Expr product = inline_rules(update.values[0]);
    if (product->op != Op::Multiply) return false;
    const auto types = mapped(product->args, [&](const Expr& factor) {
        const Expr widened = ir::Typer(typed, Type::I32).value_as(factor, Type::F32);
        return widened->op == Op::Cast ? widened->args[0]->type : std::nullopt;
    });
    return types[0] == types[1] && (types[0] == Type::F16 || types[0] == Type::BF16);
}

/// Nothing unless the sums have one loop of columns between them.
std::optional<OnlineLoops> loops_made(const ir::Kernel& before, const ir::Kernel& typed, const Inames& rows) {
    OnlineLoops made{.rows = rows, .has_narrow_weights = true};
    for (const auto& [name, iname] : typed.inames)
        for (const auto& [part, loop] :
             {std::pair{"_span", &made.span}, {"_outer", &made.outer}, {"_inner", &made.inner}, {"_term", &made.term}})
            if (!before.inames.contains(name) && name.starts_with(iname.origin + part)) *loop = name;
    const std::size_t around = rows.size() + (made.span.empty() ? 1 : 2);
    for (const auto& update : typed.instructions) {
        if (update.kind != Instruction::Kind::Update || !update.has_iname(made.outer) ||
            update.inames.size() < around + 2)
            continue;
        const bool is_weighted = update.has_iname(made.term);
        std::string& own = is_weighted ? made.columns : made.depth;
        const std::string& loop = update.inames[is_weighted ? around : around + 1];
        if (update.inames.size() > around + 2 || (!own.empty() && (own != loop || !is_weighted))) return std::nullopt;
        own = loop;
        visit(inline_rules(update.values[0]), [&](const Expr& cell) {
            if (cell->op != Op::Element || cell->args.empty() || !uses_iname(cell->args.back(), loop)) return;
            if (is_weighted && uses_iname(cell, made.term)) made.weighted.push_back(cell);
            if (!is_weighted) (uses_iname(cell, made.inner) ? made.streamed : made.resident) = cell;
        });
        const bool is_narrow = update.step().reduction == ir::Reduction::Sum && has_16_bit_factors(typed, update);
        if (is_weighted) made.has_narrow_weights = made.has_narrow_weights && is_narrow;
        if (!is_weighted) made.has_narrow_scores = is_narrow && made.resident && made.streamed;
    }
    return made.weighted.empty() ? std::nullopt : std::optional(made);
}

/// 0 unless it runs from 0 to a constant.
std::int64_t fixed_length(const ir::Kernel& kernel, const std::string& loop) {
    Set values = Set::empty();
    for (const auto& one : kernel.instructions)
        if (one.has_iname(loop)) values = values | projected(kernel, one.domain, {loop});
    const Interval range = (values & kernel.context()).range(Affine::name(loop));
    return range.low == 0 ? range.length().value_or(0) : 0;
}

std::string output_in_rows(const ir::Kernel& kernel, const std::string& row, const std::string& column) {
    for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
        const ir::Variable& array = kernel.variable(name);
        const std::vector<Expr>& cell = accesses[0].expr->args;
        if (array.is_temporary() || accesses.size() > 1 || !accesses[0].is_write || cell.size() < 2 ||
            size_of(known_type(array.type)) != 2 ||
            !all_of(cell, [](const Expr& index) { return index->op == Op::Variable; }) ||
            cell[cell.size() - 2]->name != row || cell.back()->name != column)
            continue;
        Set inside = accesses[0].domain.without({row, column}) & kernel.context();
        for (const std::size_t axis : {cell.size() - 2, cell.size() - 1})
            inside = inside & may_be(is_within(cell[axis], array.shape[axis]), true);
        if (inside.implies(accesses[0].domain)) return name;
    }
    return "";
}

}  // namespace

std::optional<OnlineLaunch> OnlineLaunch::of(Draft& draft, const std::string& peak, const Inames& rows) {
    Draft tried = draft;
    try {
        tried.call("make_online", {peak, trial_tile});
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return std::nullopt;
    }
    const auto loops = loops_made(draft.kernel(), tried.typed(), rows);
    if (!loops) return std::nullopt;
    OnlineLaunch launch(draft, peak, *loops, Analysis(tried, {0, tried.kernel().instructions.size()}));
    const auto [shorter, longer] = std::minmax(launch.width_, launch.depth_);
    return shorter > 0 && longer <= longest_online_row ? std::optional(launch) : std::nullopt;
}

OnlineLaunch::OnlineLaunch(Draft& draft, std::string peak, OnlineLoops loops, const Analysis& trial)
    : draft_(&draft),
      peak_(std::move(peak)),
      loops_(std::move(loops)),
      width_(fixed_length(trial.kernel(), loops_.columns)),
      depth_(loops_.depth.empty() ? width_ : fixed_length(trial.kernel(), loops_.depth)),
      values_(trial_tile * trial.trips(trial.span(), loops_.outer)) {
    const NameSet bounds = trial.kernel().bounding_scalars();
    const auto sets_a_bound = [&](const std::string& row) {
        return any_of(trial.kernel().instructions, [&](const Instruction& one) {
            return one.has_iname(row) && bounds.contains(one.targets[0]->name);
        });
    };
    for (const auto& row : loops_.rows) {
        trips_[row] = trial.trips(trial.span(), row);
        const bool is_shared = !sets_a_bound(row) && !uses_iname(loops_.streamed, row) &&
                               !any_of(loops_.weighted, [&](const Expr& cell) { return uses_iname(cell, row); });
        if (is_shared && (loops_.shared.empty() || trips_[row] > trips_[loops_.shared])) loops_.shared = row;
    }
    has_bound_from_data_ = any_of(trial.kernel().instructions, [&](const Instruction& one) {
        return one.has_iname(loops_.outer) && !one.bounds.empty();
    });
    output_ = output_in_rows(trial.kernel(), loops_.shared, loops_.columns);
}

/// The statements before the maximum's loops, those of its spans, those in its loops, and those after.
std::array<Inames, 4> OnlineLaunch::matches_of_launches(const OnlineLoops& made) const {
    const ir::Kernel& kernel = draft_->kernel();
    const auto is_in_rows = [&](const Instruction& one) {
        return all_of(made.rows, [&](const auto& row) { return one.has_iname(row); });
    };
    const auto is_scalar_of_rows = [&](const Instruction& one) {
        return one.targets[0]->args.empty() && kernel.variable(one.targets[0]->name).is_temporary() &&
               all_of(one.inames, [&](const auto& loop) { return contains(made.rows, loop); });
    };
    const auto& all = kernel.instructions;
    auto first = std::ranges::find_if(all, [&](const Instruction& one) { return one.has_iname(made.outer); });
    auto end = first;
    while (first != all.begin() && (is_in_rows(first[-1]) || is_scalar_of_rows(first[-1]))) --first;
    while (end != all.end() && is_in_rows(*end)) ++end;
    NameSet of_spans;
    for (const auto& one : all)
        if (one.has_iname(made.span)) of_spans.insert(one.statement_id());
    std::array<Inames, 4> launches;
    for (auto one = all.begin(); one != all.end(); ++one) {
        const std::size_t launch = of_spans.contains(one->statement_id()) ? 1 : one < first ? 0 : one < end ? 2 : 3;
        add_once(launches[launch], "id:" + one->statement_id());
    }
    return launches;
}

Inames OnlineLaunch::detach(const Inames& loops, const std::string& match) {
    Inames own = draft_->detach(loops, match);
    for (std::size_t i = 0; i < own.size(); ++i) trips_[own[i]] = trips_[loops[i]];
    return own;
}

void OnlineLaunch::fuse(std::int64_t tile, std::int64_t span) {
    const ir::Kernel before = draft_->kernel();
    std::vector<Literal> arguments = {peak_, tile};
    if (span > 0) arguments.push_back(named("span", span));
    draft_->call("make_online", arguments);
    const ir::Kernel fused = draft_->typed();
    const OnlineLoops made = loops_made(before, fused, loops_.rows).value_or(loops_);
    const std::array<Inames, 4> launches = matches_of_launches(made);

    const std::string own = join(launches[span > 0 ? 1 : 2], " or ");
    const Inames rows = detach(made.rows, own);
    detach(made.depth.empty() ? Inames{made.columns} : Inames{made.columns, made.depth}, own);
    const std::string shared =
        loops_.shared.empty() ? "" : rows[std::ranges::find(made.rows, loops_.shared) - made.rows.begin()];
    loops_ = loops_made(before, draft_->typed(), rows).value_or(made);
    loops_.shared = shared;

    std::string last;
    for (const Inames& launch : launches) {
        if (launch.empty()) continue;
        if (!last.empty()) draft_->call("add_barrier", {last, join(launch, " or "), named("within_inames", "")});
        last = join(launch, " or ");
    }
    if (!launches[0].empty()) others_.push_back(join(launches[0], " or "));
    for (const Inames& launch : {span > 0 ? launches[2] : Inames(), launches[3]})
        if (!launch.empty() && !write_merge(*draft_, join(launch, " or "))) others_.push_back(join(launch, " or "));
}

std::string OnlineLaunch::split_row(const std::string& row, std::int64_t length, const Literal& tag) {
    draft_->call("split_iname", {row, length, named("inner_tag", tag)});
    std::string outer = draft_->kernel().splits.at(row).parts[0];
    trips_[outer] = trips_.at(row) / static_cast<double>(length);
    return outer;
}

void OnlineLaunch::tag_grid(const Inames& loops, std::size_t first) {
    Inames longest = loops;
    std::ranges::stable_sort(longest, [&](const auto& a, const auto& b) { return trips_.at(a) > trips_.at(b); });
    longest.resize(std::min(loops.size(), 3 - first));
    Inames tags;
    for (auto row = loops.rbegin(); row != loops.rend(); ++row)
        if (contains(longest, *row)) tags.push_back(cat("{}:g.{}", *row, first + tags.size()));
    if (!tags.empty()) draft_->call("tag_inames", {join(tags)});
}

}  // namespace polyc::autoschedule
