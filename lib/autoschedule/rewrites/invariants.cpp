// A reduction that gives the same result in each iteration of a loop, as in `y[i] = x[i] / sum(k, x[k])`, leaves it.

#include "autoschedule/rewrites/rewrites.h"

namespace polyc::autoschedule {
namespace {

/// Those of them in which it also has the same range.
Inames loops_with_same_result(const ir::Kernel& kernel, std::size_t index) {
    const Instruction& update = kernel.instructions[index];
    if (update.kind != Instruction::Kind::Update || update.targets.size() != 1 || !update.bounds.empty() ||
        !update.predicates.empty())
        return {};
    const Instruction& finish = kernel.instructions[index + 1];
    return filtered(loops_with_same_terms(kernel, index), [&](const std::string& loop) {
        return (finish.domain & update.domain.without({loop})).implies(update.domain) &&
               finish.domain.range(Affine::name(loop)).length() != 1;
    });
}

bool hoist_invariants(Draft& draft, Span span) {
    const std::size_t after = draft.kernel().instructions.size() - span.end;
    bool has_changed = false;
    // Inner reductions come first, and each that leaves may free those around it.
    NameSet hoisted;
    for (std::size_t i = span.first; i + after < draft.kernel().instructions.size(); ++i) {
        const Inames loops = loops_with_same_result(draft.kernel(), i);
        if (loops.empty()) continue;
        const std::string accumulator = draft.kernel().instructions[i].targets[0]->name;
        if (!hoisted.insert(accumulator).second) return false;
        if (hoisted.size() > span.end - span.first) return false;
        const std::string rule = draft.kernel().fresh_name(accumulator + "_once");
        draft.comment(cat("{} is the same for each {}.", accumulator, join(loops)));
        draft.call("extract_subst", {rule, accumulator});
        draft.call("precompute", {rule, join(loops)});
        has_changed = true;
        i = span.first;
    }
    return has_changed;
}

}  // namespace

Inames loops_with_same_terms(const ir::Kernel& kernel, std::size_t index) {
    const Instruction& update = kernel.instructions[index];
    if (index + 1 == kernel.instructions.size() || kernel.instructions[index + 1].kind != Instruction::Kind::Finish)
        return {};
    NameSet used;
    for (const auto& list : {update.values, update.predicates})
        for (const auto& value : list) used.merge(variables_in(inline_rules(value)));
    const NameSet read = ir::variables_read({.values = update.values, .predicates = update.predicates});
    Inames loops =
        filtered(kernel.instructions[index + 1].inames, [&](const auto& loop) { return !used.contains(loop); });
    for (const auto& writer : kernel.instructions)
        if (!loops.empty() && any_of(read, [&](const std::string& name) { return writer.writes(name); }))
            std::erase_if(loops, [&](const std::string& loop) { return writer.has_iname(loop); });
    return loops;
}

void offer_invariants(const Analysis& part, Rewrites& offers) {
    for (std::size_t i = part.span().first; i < part.span().end; ++i)
        if (!loops_with_same_result(part.kernel(), i).empty())
            return offers.push_back({[span = part.span()](Draft& draft) { return hoist_invariants(draft, span); }});
}

}  // namespace polyc::autoschedule
