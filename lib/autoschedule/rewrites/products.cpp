// A product gets tiles, or the tensor cores, once all its sums have the same terms and those have the plain form.

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "transforms/reductions/plain_products.h"
#include "transforms/reductions/speculation.h"

namespace polyc::autoschedule {
namespace {

/// The accumulators of the sums in a span that have rows and columns of results.
Inames sums_of_products(const ir::Kernel& kernel, Span span) {
    Inames found;
    for (std::size_t i = span.first; i < span.end; ++i)
        if (const Instruction& one = kernel.instructions[i];
            one.kind == Instruction::Kind::Finish && one.step().reduction == ir::Reduction::Sum &&
            !one.step().is_scan && one.targets[0]->args.empty() && one.inames.size() > 1)
            found.push_back(one.targets[0]->name);
    return found;
}

std::vector<Literal> limited_to(const ir::Kernel& kernel, Span span, std::vector<Literal> arguments) {
    if (span.end - span.first < kernel.instructions.size())
        arguments.push_back(named("within", match_of(kernel, span)));
    return arguments;
}

bool hides_products(const ir::Kernel& typed, Span span) {
    return any_of(sums_of_products(typed, span),
                  [&](const auto& sum) { return transforms::hides_product(typed, sum); });
}

/// The innermost loop of each sum that could do without its condition.
NameSet loops_to_speculate(const ir::Kernel& kernel, Span span) {
    NameSet loops;
    for (const auto& sum : sums_of_products(kernel, span))
        if (transforms::can_speculate(kernel, sum)) loops.insert(transforms::steps_of(kernel, sum).loops.back());
    return loops;
}

}  // namespace

void expose_any_products(Draft& draft, Span span) {
    if (hides_products(draft.typed(), span)) draft.call("expose_products", limited_to(draft.kernel(), span, {}));
}

void speculate_any_sums(Draft& draft, Span span) {
    for (const auto& loop : loops_to_speculate(draft.kernel(), span))
        draft.call("speculate_reductions", limited_to(draft.kernel(), span, {loop}));
}

void offer_plain_products(const Analysis& part, Rewrites& offers) {
    const Span span = part.span();
    const bool exposes = !part.calls().target.is_cpu() && hides_products(part.kernel(), span);
    if (!exposes && loops_to_speculate(part.kernel(), span).empty()) return;
    offers.push_back({[span, exposes](Draft& draft) {
        draft.comment("The sums become plain products.");
        speculate_any_sums(draft, span);
        if (exposes) expose_any_products(draft, span);
        return true;
    }});
}

}  // namespace polyc::autoschedule
