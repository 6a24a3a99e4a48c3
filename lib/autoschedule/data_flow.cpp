#include "autoschedule/data_flow.h"

#include <cmath>

#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

void add_loops_behind(const ir::Kernel& kernel, const Expr& value, NameSet& seen, NameSet& loops) {
    visit(inline_rules(value), [&](const Expr& node) {
        if (node->op != Op::Variable && node->op != Op::Element) return;
        if (kernel.inames.contains(node->name)) return void(loops.insert(node->name));
        if (!seen.insert(node->name).second) return;
        const auto writes_it = [&](const Instruction& one) { return one.writes(node->name); };
        const bool has_one_writer = std::ranges::count_if(kernel.instructions, writes_it) == 1;
        for (const auto& writer : kernel.instructions) {
            if (!writes_it(writer)) continue;
            if (has_one_writer && node->args.empty() && !variables_read(writer).contains(node->name)) {
                for (const auto& part : writer.values) add_loops_behind(kernel, part, seen, loops);
            } else {
                loops.insert(writer.inames.begin(), writer.inames.end());
            }
        }
    });
}

/// How many steps of a loop take a subscript from one end of its axis to the other. Infinite if that is not known.
double steps_across(const Expr& subscript, const Expr& extent, const std::string& iname, const ir::Values& sizes) {
    const auto index =
        to_affine(rewrite(subscript, [](const Expr& node) { return node->op == Op::Element ? ir::integer(0) : node; }));
    const auto length = extent ? evaluate(extent, sizes) : std::nullopt;
    if (!index || !length || index->coefficient(iname) == 0) return HUGE_VAL;
    return static_cast<double>(*length) / std::abs(static_cast<double>(index->coefficient(iname)));
}

}  // namespace

NameSet loops_behind(const ir::Kernel& kernel, const Expr& value) {
    NameSet seen;
    NameSet loops;
    add_loops_behind(kernel, value, seen, loops);
    return loops;
}

NameSet loops_moving_range(const ir::Kernel& kernel, const Instruction& member, const std::string& iname,
                           const NameSet& kept) {
    const Set values = member.domain.onto(
        [&](const std::string& name) { return name == iname || !member.has_iname(name) || kept.contains(name); });
    const ir::Bounds ends = ir::bounds_of(values, iname);
    if (!ends.low || !ends.high) return {};
    NameSet loops = loops_behind(kernel, ends.low);
    const NameSet behind_end = loops_behind(kernel, ends.high);
    std::erase_if(loops, [&](const std::string& loop) { return !behind_end.contains(loop); });
    return loops;
}

RaggedLoop guess_ragged_loop(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses,
                             const Instruction& member, const std::string& iname, const ir::Values& sizes,
                             const std::map<std::string, double>& outer_trips) {
    constexpr double without_an_array = 32;
    constexpr double fewest_trips = 4;
    const Set values = member.domain.onto([&](const std::string& name) {
        return name == iname || !member.has_iname(name) || outer_trips.contains(name);
    });
    const ir::Bounds ends = ir::bounds_of(values, iname);
    RaggedLoop loop{.starts_with = ends.low ? loops_behind(kernel, ends.low) : NameSet()};
    NameSet shared_with = loop.starts_with;
    double longest = HUGE_VAL;
    for (const auto& [name, list] : accesses) {
        for (const auto& access : list) {
            if (!kernel.instructions[access.instruction].has_iname(iname)) continue;
            for (std::size_t axis = 0; axis < access.expr->args.size(); ++axis) {
                const Expr& subscript = access.expr->args[axis];
                const double steps = steps_across(subscript, kernel.variable(name).shape[axis], iname, sizes);
                if (steps >= longest) continue;
                longest = steps;
                shared_with = loops_behind(kernel, subscript);
                shared_with.insert(loop.starts_with.begin(), loop.starts_with.end());
            }
        }
    }
    loop.walks_array = std::isfinite(longest);
    for (const auto& [outer, trips] : outer_trips)
        if (shared_with.contains(outer)) longest /= trips;
    loop.trips = loop.walks_array ? std::max(std::ceil(longest), fewest_trips) : without_an_array;
    return loop;
}

}  // namespace polyc::autoschedule
