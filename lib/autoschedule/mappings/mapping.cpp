#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {
namespace {

using Family = void (*)(const Parallelism&, Mappings&);

/// Of two mappings that are close, the one that is offered first wins, so the plainest come first.
const std::vector<Family> families_for_gpus = {
    // clang-format off
    offer_points,
    offer_squares,
    offer_rows,
    offer_planes,
    offer_shared_factors,
    offer_columns,
    offer_blocks,
    offer_runs,
    offer_short_rows,
    offer_rows_and_columns,
    offer_shared_tiles,
    offer_tensor_products,
    offer_window_products,
    offer_partial_sums,
    offer_sequences,
    offer_scans,
    // clang-format on
    offer_sequential_nests,
};
const std::vector<Family> families_for_cpus = {offer_cores, offer_cache_tiles, offer_scans};

/// Moves the fastest of the rest to `first`, unless an earlier one is nearly as fast.
void bring_fastest_forward(Mappings::iterator first, Mappings::iterator end) {
    constexpr double margin = 0.98;
    const auto work = [](const Mapping& mapping) {
        return mapping.microseconds - (mapping.loads.empty() ? 0 : latencies::launch);
    };
    auto best = first;
    for (auto other = first; other != end; ++other)
        if (work(*other) < margin * work(*best)) best = other;
    std::rotate(first, best, best + 1);
}

}  // namespace

Mappings rank_mappings(const Parallelism& launch) {
    constexpr std::size_t best_few = 6;
    const Analysis& analysis = launch.analysis();
    Mappings offers;
    for (const Family offer : analysis.calls().target.is_cpu() ? families_for_cpus : families_for_gpus)
        offer(launch, offers);
    for (auto& offer : offers)
        for (const Load& load : offer.loads) offer.microseconds += estimate(load, analysis.card()).microseconds();

    Mappings ranked;
    NameSet families;
    for (auto next = offers.begin(); next != offers.end(); ++next) {
        bring_fastest_forward(next, offers.end());
        if (families.insert(next->family).second || ranked.size() < best_few) ranked.push_back(*next);
    }
    return ranked;
}

Site::Site(Draft& draft, const Analysis& analysis, Span span, Renaming names)
    : draft_(draft), analysis_(analysis), span_(span), names_(std::move(names)) {
    for (std::size_t i = span.first; i < span.end; ++i)
        members_.push_back(
            *std::ranges::find(draft.kernel().instructions, analysis.instruction(i).id, &Instruction::id));
}

std::string Site::renamed(const std::string& loop) const {
    return names_.contains(loop) ? names_.at(loop) : loop;
}

Inames Site::renamed(const Inames& loops) const {
    return mapped(loops, [&](const std::string& loop) { return renamed(loop); });
}

Shape Site::renamed(Shape shape) const {
    shape.grid = renamed(shape.grid);
    shape.team = renamed(shape.team);
    return shape;
}

std::vector<Literal> Site::within() const {
    const auto is_member = [&](const Instruction& one) {
        return one.targets.empty() || contains(mapped(members_, &Instruction::id), one.id);
    };
    if (span_.first == 0 && all_of(analysis_.kernel().instructions, is_member)) return {};
    return {named("within", match_of(analysis_.kernel(), span_))};
}

void Site::describe(const std::string& what) const {
    Inames targets;
    for (const auto& member : members_)
        if (!member.targets[0]->args.empty() || &member == &members_.back()) add_once(targets, member.targets[0]->name);
    draft_.comment(cat("{}: {}.", join(targets), what));
}

Expr Site::threads_knob(std::int64_t threads, std::int64_t others) const {
    return draft_.knob("threads", {threads, std::max<std::int64_t>(threads / 2, 1),
                                   std::min(2 * threads, analysis_.calls().target.most_threads() / others)});
}

void Site::place_grid(const Inames& grid, std::size_t first, std::int64_t threads) const {
    for (std::size_t axis = first; axis < grid.size(); ++axis) {
        if (axis == first && threads > 1) {
            draft_.call("split_iname",
                        {grid[axis], threads, named("outer_tag", cat("g.{}", axis)), named("inner_tag", "l.1")});
        } else {
            draft_.call("tag_inames", {cat("{}:g.{}", grid[axis], axis)});
        }
    }
}

std::int64_t power_of_two_above(double count) {
    std::int64_t power = 1;
    while (static_cast<double>(power) < count && power < std::int64_t{1} << 40) power *= 2;
    return power;
}

}  // namespace polyc::autoschedule
