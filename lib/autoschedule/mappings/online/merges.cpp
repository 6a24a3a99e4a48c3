// A merge has little to read, so its time is that of its loads one after another. Threads therefore share the parts
// until each has one batch of them.

#include "autoschedule/mappings/online/merges.h"

#include "autoschedule/mappings/mapping.h"
#include "transforms/match.h"

namespace polyc::autoschedule {
namespace {

struct MergeLoops {
    Inames rows;
    Inames parts;
    std::string columns;
};

/// Nothing unless each row and column has its own results, and all reductions are over temporaries from elsewhere.
std::optional<MergeLoops> loops_of_merge(const ir::Kernel& kernel, const std::vector<Instruction>& members) {
    MergeLoops loops;
    NameSet written;
    for (const auto& one : members) {
        if (one.kind == Instruction::Kind::Update) add_once(loops.parts, one.inames.back());
        for (const auto& target : one.targets) written.insert(target->name);
    }
    if (loops.parts.empty()) return std::nullopt;
    const auto widest = std::ranges::max_element(members, {}, [](const Instruction& one) { return one.inames.size(); });
    loops.rows = filtered(widest->inames, [&](const auto& loop) { return !contains(loops.parts, loop); });
    if (loops.rows.empty()) return std::nullopt;
    loops.columns = loops.rows.back();
    loops.rows.pop_back();

    const auto fits = [&](const Instruction& one) {
        const Inames own = filtered(one.inames, [&](const auto& loop) { return !contains(loops.rows, loop); });
        const std::size_t known =
            (one.has_iname(loops.columns) ? 1 : 0) + (one.kind == Instruction::Kind::Update ? 1 : 0);
        if (own.size() != known || one.targets.size() != 1) return false;
        const Expr& target = one.targets[0];
        const auto is_array = [&](const std::string& name) { return kernel.variable(name).is_array; };
        const auto is_part = [&](const std::string& name) {
            return is_array(name) && kernel.variable(name).is_temporary();
        };
        const NameSet read = variables_read(one);
        if (any_of(read, [&](const auto& name) { return is_array(name) && written.contains(name); })) return false;
        if (one.kind == Instruction::Kind::Update) return any_of(read, is_part);
        return target->args.empty()
                   ? kernel.variable(target->name).is_temporary()
                   : all_of(one.inames, [&](const auto& loop) { return variables_in(target).contains(loop); });
    };
    return all_of(members, fits) ? std::optional(loops) : std::nullopt;
}

}  // namespace

bool write_merge(Draft& draft, const std::string& match) {
    constexpr std::int64_t lanes = 4;
    constexpr std::int64_t batch = 8;
    constexpr std::int64_t most_sharers = 64;
    constexpr std::int64_t most_threads = 512;
    const transforms::Selection selection(draft.kernel(), match);
    const auto is_member = [&](const Instruction& one) { return selection.has(one); };
    const auto& all = draft.kernel().instructions;
    const std::vector<Instruction> members = filtered(all, is_member);
    const auto loops = draft.calls().target.is_cpu() ? std::nullopt : loops_of_merge(draft.kernel(), members);
    if (!loops) return false;
    const auto first = static_cast<std::size_t>(std::ranges::find_if(all, is_member) - all.begin());
    const Span span{first, first + members.size()};
    const Analysis analysis(draft, span);
    const auto trips = [&](const std::string& loop) { return analysis.trips(span, loop); };

    Inames grid = loops->rows;
    std::ranges::stable_sort(grid, std::greater(), trips);
    double rows = 1;
    for (const auto& row : grid) rows *= trips(row);
    const std::int64_t sharers =
        std::min<std::int64_t>(power_of_two_above(trips(loops->parts[0]) / static_cast<double>(batch)), most_sharers);
    // Few rows leave most of the GPU idle, so each gets several blocks if the grid has an axis left.
    const bool splits_rows = (grid.size() < 3 || trips(grid[2]) <= 1) && sharers >= 4 &&
                             rows < static_cast<double>(draft.card().multiprocessors);
    const std::int64_t team = std::min(
        {splits_rows ? 8 : warp_size, most_threads / sharers, power_of_two_above(trips(loops->columns) / lanes)});
    grid.resize(std::min<std::size_t>(grid.size(), splits_rows ? 2 : 3));

    draft.comment("A second launch merges the parts.");
    Levels of_parts = {level(std::min(batch, power_of_two_above(trips(loops->parts[0]))), "ilp")};
    if (sharers > 1) of_parts.push_back(level(sharers, "l.1"));
    draft.distribute(join(draft.detach(loops->parts, match)), {open_level("for")}, of_parts);
    draft.distribute(draft.detach({loops->columns}, match)[0], {open_level(splits_rows ? "g.0" : "for")},
                     {level(team, "l.0"), level(lanes, "vec")});
    Inames tags;
    for (const auto& row : draft.detach(grid, match))
        tags.push_back(cat("{}:g.{}", row, tags.size() + (splits_rows ? 1 : 0)));
    if (!tags.empty()) draft.call("tag_inames", {join(tags)});
    return true;
}

}  // namespace polyc::autoschedule
