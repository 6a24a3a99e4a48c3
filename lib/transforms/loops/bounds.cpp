// copy_bounds: each thread needs its own copy of a scalar that bounds a loop, so such a scalar cannot cross launches.
// One that is only copied can.

#include "ir/accesses.h"
#include "transforms/calls.h"
#include "transforms/loops/written_loops.h"

namespace polyc::transforms {
namespace {

/// Gives the instructions in the loop another scalar for `bound`, and returns the instruction that sets it.
Instruction redirect_bound(ir::Kernel& kernel, const WrittenLoop& loop, const Inames& outer, const Expr& bound,
                           const Location& at) {
    const std::string name = add_temporary_like(kernel, bound->name, bound->name, Role::Temporary, at);
    const Expr own = with_version(ir::element(name, {}, at), version_of(outer));
    Instruction copy{.id = kernel.fresh_id(name),
                     .targets = {own},
                     .values = {with_origin(bound, {})},
                     .inames = outer,
                     .domain = Set::empty(),
                     .where = at};
    for (auto& one : kernel.instructions) {
        if (one.writes(bound->name)) copy.depends_on.push_back(one.id);
        if (!loop.has(one) || !one.has_bound(bound->name)) continue;
        copy.domain = (copy.domain | projected(kernel, one.domain, outer)).simplified();
        one.domain = one.domain.renamed([&](const std::string& other) { return other == bound->name ? name : other; });
        one.rewrite_nodes([&](const Expr& node) {
            if (node->name != bound->name || (node->op != Op::Variable && node->op != Op::Element)) return node;
            return node->op == Op::Element ? with_origin(own, node->origin) : with(node, &ir::Node::name, name);
        });
        one.depends_on.push_back(copy.id);
    }
    return copy;
}

void copy_bounds(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("iname");
    WrittenLoop loop(kernel, iname);
    auto& all = kernel.instructions;
    const auto is_member = [&](const Instruction& one) { return loop.has(one); };
    const Instruction first = *std::ranges::find_if(all, [&](const Instruction& one) { return one.has_iname(iname); });
    const Inames outer = loop.outer_inames(first);

    std::map<std::string, Expr> bounds;
    for (const auto& one : all) {
        if (one.has_iname(iname) != loop.has(one) ||
            (loop.has(one) && !same(loop.outer_values(one.stamp.time), loop.outer_values())))
            refuse({},
                   cat("the loop over '{}' has been parted, fused or staged, so its bounds cannot be copied", iname));
        for (const auto& bound : loop.has(one) ? one.bounds : std::vector<Expr>()) bounds.emplace(bound->name, bound);
    }
    std::erase_if(bounds, [&](const auto& entry) {
        return kernel.variable(entry.first).role != Role::Temporary || any_of(all, [&](const Instruction& one) {
                   return one.writes(entry.first) && &one >= &*std::ranges::find_if(all, is_member);
               });
    });
    if (bounds.empty()) refuse({}, cat("no scalar that is set before the loop over '{}' bounds it", iname));

    for (const auto& entry : bounds) {
        Instruction copy = redirect_bound(kernel, loop, outer, entry.second, call.where());
        loop.make_room(kernel);
        copy.stamp = loop.stamp_before();
        all.insert(std::ranges::find(all, first.statement_id(), &Instruction::statement_id), std::move(copy));
    }
    sort_instructions(kernel);
}

const Declaration declared_copy_bounds(
    "copy_bounds(iname: text)", copy_bounds,
    "Gives a loop its own copies of the scalars that bound it, so that another launch may set those.");

}  // namespace
}  // namespace polyc::transforms
