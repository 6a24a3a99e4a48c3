#include "explain/subject.h"

#include "domain/budget.h"
#include "driver/pipeline.h"
#include "driver/tuning/tuning.h"
#include "parse/text/lexer.h"

namespace polyc::explanation {
namespace {

/// An input that nothing gives a type is f32.
TypeNames complete_types(const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& given) {
    TypeNames types;
    for (const auto& [name, type] : driver::bind(kernel, arguments, given).types) types.emplace(name, type_name(type));
    types = driver::with_default_types(kernel, types);
    NameSet bound;
    for (const auto& entry : types)
        bound.insert(kernel.variables.contains(entry.first) ? kernel.variable(entry.first).type_variable : entry.first);
    const NameSet written = kernel.written_variables();
    for (const auto& name : kernel.arguments) {
        const ir::Variable& input = kernel.variable(name);
        const bool is_given =
            arguments.contains(name) || (!input.type_variable.empty() && bound.contains(input.type_variable));
        if (!input.type && !input.argument().is_index && !written.contains(name) && !is_given)
            types.emplace(name, "f32");
    }
    return types;
}

/// Gives the sizes that nothing settles one value, the largest of a few that the kernel accepts.
std::vector<std::string> assume_sizes(driver::Variants& variants, Arguments& arguments, const TypeNames& types) {
    const ir::Kernel& kernel = variants.kernel();
    const driver::Binding given = driver::bind(kernel, arguments, types);
    const auto outcome = variants.try_to_choose(given);
    const auto* choice = std::get_if<driver::Choice>(&outcome);
    std::vector<std::string> missing;
    for (const auto& name : kernel.arguments)
        if (kernel.variable(name).argument().is_size && !kernel.variable(name).argument().formula &&
            !(choice != nullptr ? choice->binding : given).scalars.contains(name))
            missing.push_back(name);
    for (std::int64_t size = 1024; size > 0 && !missing.empty(); size /= 4) {
        Arguments tried = arguments;
        for (const auto& name : missing) tried[name] = size;
        if (!std::holds_alternative<driver::Choice>(variants.try_to_choose(driver::bind(kernel, tried, types))))
            continue;
        arguments = std::move(tried);
        return missing;
    }
    return {};
}

void find_calls(driver::Variants& variants, const driver::Binding& binding, Subject& subject) {
    const driver::Choice unscheduled = variants.without_schedule(binding);
    subject.before_calls = driver::start_schedule(unscheduled.kernel);
    for (const auto& assumption : subject.choice.kernel->assumptions)
        if (assumption.origin == ir::Assumption::Origin::Variant)
            subject.before_calls.assumptions.push_back(assumption);
    const driver::Choice& choice = subject.choice;
    subject.calls = choice.calls;
    std::erase_if(subject.calls, [](const ir::Expr& call) { return call->name == "auto_schedule"; });
    if (choice.proposed_lines.empty()) return;
    const auto proposal = parse::parse_lone_schedule(
        parse::make_source("", driver::schedule_text(*choice.kernel, choice.proposed_lines)));
    append(subject.calls,
           driver::evaluate_schedule(proposal, *choice.kernel, choice.binding.scalars, choice.binding.layouts).calls);
}

}  // namespace

driver::Configuration Subject::configuration() const {
    driver::Configuration result{choice.schedule};
    for (const auto& knob : choice.knobs) result.knobs[knob.name] = knob.value;
    return result;
}

ir::Values Subject::known_values(const ir::Instruction& instruction) const {
    ir::Values values = sizes;
    for (const auto& bound : instruction.bounds)
        if (plan.kernel.variable(bound->name).role == ir::Variable::Role::Derived) values[bound->name] = 0;
    return values;
}

Subject make_subject(const Function& function, const Arguments& arguments, const TypeNames& types,
                     const Target& target) {
    driver::Variants variants = driver::variants_of(function);
    const TypeNames all_types = complete_types(variants.kernel(), arguments, types);
    Arguments all_arguments = arguments;
    Subject subject{.assumed = assume_sizes(variants, all_arguments, all_types)};
    const driver::Binding binding = driver::bind(variants.kernel(), all_arguments, all_types, target);
    subject.choice = variants.with_default_schedule(variants.choose(binding));
    require_scalars(variants.kernel(), subject.choice.binding, false);
    subject.sizes = subject.choice.binding.sizes();
    find_calls(variants, binding, subject);

    codegen::Specialization specialization{.target = target};
    for (const auto& [name, layout] : binding.layouts) {
        required_shape(variants.kernel().variable(name), subject.choice.binding);
        if (layout.alignment < driver::widest_alignment) specialization.misaligned[name] = layout.alignment;
    }
    const auto variant = variants.variant(subject.choice, specialization.misaligned);
    variant->check_shared_memory(target);
    subject.compiled = variant->compiled();
    subject.work = performance::count_work(function, all_arguments, all_types);

    // A variant keeps only its text, so the stages before that are made again.
    const AnalysisBudget budget;
    auto [kernel, iname_type] = variants.typed(subject.choice);
    specialization.iname_type = iname_type;
    specialization.is_wide = subject.compiled.is_wide;
    driver::Lowered lowered = driver::lower(std::move(kernel), specialization);
    subject.plan = std::move(lowered.plan);
    subject.program = std::move(lowered.program);
    return subject;
}

}  // namespace polyc::explanation
