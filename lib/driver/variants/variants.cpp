#include "driver/variants/variants.h"

#include "domain/budget.h"
#include "driver/launch/compiled_cache.h"
#include "driver/variants/signature.h"
#include "driver/warnings.h"
#include "ir/affine_conversion.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "runtime/cpu/cpu.h"
#include "schedule/meaning/reference.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"

namespace polyc::driver {
namespace {

using ir::Expr;
using ir::Op;
using Origin = ir::Assumption::Origin;

/// Whether a schedule assumes nothing about the sizes that are not known.
bool fits_all(const Choice& choice, const ir::Kernel& unscheduled, const Binding& given) {
    Conjunction known;
    for (const auto& [name, value] : given.sizes()) known.push_back(equal(Affine::name(name), Affine::number(value)));
    const bool fixes_unknown = any_of(choice.kernel->arguments, [&](const std::string& name) {
        return choice.kernel->variable(name).argument().fixed_value && !given.scalars.contains(name);
    });
    return !fixes_unknown && (unscheduled.context() & Set(known)).implies(choice.kernel->context());
}

/// An undeclared scalar has the type of its value.
std::vector<std::pair<std::string, Type>> natural_types(const Choice& choice) {
    std::vector<std::pair<std::string, Type>> types;
    for (const auto& [name, literal] : choice.binding.scalars)
        if (const ir::Variable& scalar = choice.kernel->variable(name); !scalar.type && scalar.type_variable.empty())
            types.emplace_back(name, natural_type(literal));
    return types;
}

std::string key_of(const std::vector<std::pair<std::string, Type>>& types) {
    return join(types, ",", [](const auto& entry) { return cat("{}:{}", entry.first, type_name(entry.second)); });
}

std::string key_of(const std::map<std::string, std::string>& aliases) {
    return join(aliases, ",", [](const auto& entry) { return cat("{}={}", entry.first, entry.second); });
}

std::string key_of_types(const ir::Kernel& kernel) {
    std::vector<std::pair<std::string, Type>> types;
    for (const auto& [name, shared] : kernel.type_variables)
        if (shared.type) types.emplace_back(name, *shared.type);
    for (const auto& [name, variable] : kernel.variables)
        if (variable.type) types.emplace_back(name, *variable.type);
    return key_of(types);
}

/// The copy engine takes only strides that are positive, and no array that is less than fully aligned.
void hide_from_copy_engine(const Choice& choice, std::map<std::string, std::int64_t>& misaligned) {
    for (const auto& name : choice.kernel->arguments)
        if (choice.kernel->variable(name).argument().has_declared_strides)
            misaligned.emplace(name, gpu_vector_bytes / 2);
    for (const auto& [name, layout] : choice.binding.layouts)
        if (any_of(layout.strides, [](std::int64_t stride) { return stride <= 0; }))
            misaligned.emplace(name, gpu_vector_bytes / 2);
}

bool has_wide_bound(const ir::Kernel& kernel) {
    return any_of(kernel.instructions, [&](const ir::Instruction& instruction) {
        return any_of(instruction.bounds, [&](const Expr& bound) {
            return ir::widened(kernel.variable(bound->name).type.value_or(plain_integer)) != Type::I32;
        });
    });
}

}  // namespace

Variants::Variants(std::shared_ptr<const ir::Kernel> kernel, std::vector<parse::ScheduleSyntax> schedules,
                   bool is_forced, std::string origin)
    : kernel_(std::move(kernel)), schedules_(std::move(schedules)), is_forced_(is_forced), origin_(std::move(origin)) {}

std::shared_ptr<const ir::Kernel> Variants::remember(const std::string& key,
                                                     const std::function<void(ir::Kernel&)>& change,
                                                     const std::shared_ptr<const ir::Kernel>& from) {
    return kernels_.find_or(key, [&] {
        const AnalysisBudget budget;
        ir::Kernel kernel = *from;
        change(kernel);
        return std::make_shared<const ir::Kernel>(std::move(kernel));
    });
}

void Variants::take_strides(const std::string& array, Choice& choice) {
    const Layout& layout = choice.binding.layouts.at(array);
    choice.key +=
        cat(";{}:{}", array, join(layout.strides, "", [](std::int64_t stride) { return stride == 1 ? "1" : "s"; }));
    choice.kernel = remember(
        choice.key, [&](ir::Kernel& kernel) { add_stride_parameters(kernel, array, layout); }, choice.kernel);
    for (std::size_t axis = 0; axis < layout.strides.size(); ++axis)
        if (const Expr& stride = choice.kernel->variable(array).argument().strides[axis]; stride->op == Op::Variable)
            choice.binding.scalars[stride->name] = ir::integer(layout.strides[axis]);
    for (std::size_t axis = 0; axis < layout.batch_lengths.size(); ++axis)
        choice.binding.scalars[choice.kernel->variable(array).argument().batch_lengths[axis]->name] =
            ir::integer(layout.batch_lengths[axis]);
}

std::variant<Variants::Outline, Diagnostic> Variants::outline(const parse::ScheduleSyntax* schedule,
                                                              const Choice& unscheduled, const KnobValues& knobs) {
    const Binding& binding = unscheduled.binding;
    EvaluatedSchedule evaluated;
    if (schedule != nullptr)
        evaluated =
            evaluate_schedule(*schedule, *unscheduled.kernel, binding.scalars, binding.layouts, knobs, binding.target);
    if (evaluated.objection) return std::move(*evaluated.objection);
    Outline outline{unscheduled};
    Choice& choice = outline.choice;
    choice.calls = std::move(evaluated.calls);
    choice.knobs = std::move(evaluated.knobs);
    if (schedule != nullptr) {
        choice.schedule = schedule->name.text;
        choice.where = schedule->name.where;
    }
    const std::string calls_key = cat(";{};{}", choice.schedule, to_string(choice.calls));
    const Effects& effects = effects_.find_or(calls_key, [&]() -> Effects {
        for (const auto& call : choice.calls)
            if (transforms::changes_signature(*kernel_, call)) return {.changes_signature_at = call->where};
        return {.least_useful_divisor = least_useful_divisor(*kernel_, choice.calls)};
    });
    if (effects.changes_signature_at)
        return diagnose(Diagnostic::Severity::Error, *effects.changes_signature_at,
                        cat("the schedule '{}' changes what a call passes, so it must be chosen by name, and must "
                            "write out the names of those arguments",
                            choice.schedule));
    // A CPU loads a vector from any address.
    if (!binding.target.is_cpu() && effects.least_useful_divisor)
        outline.divisors = stride_divisors(*unscheduled.kernel, binding.sizes(), *effects.least_useful_divisor);
    choice.key +=
        cat("{};{}", calls_key,
            join(outline.divisors, ",", [](const auto& entry) { return cat("{}%{}", entry.first, entry.second); }));
    return outline;
}

std::variant<Choice, Diagnostic> Variants::apply(const parse::ScheduleSyntax* schedule, const Choice& unscheduled,
                                                 const KnobValues& knobs) {
    auto outcome = outline(schedule, unscheduled, knobs);
    if (auto* objection = std::get_if<Diagnostic>(&outcome)) return std::move(*objection);
    Choice& choice = std::get<Outline>(outcome).choice;
    const auto transform = [&](ir::Kernel& kernel) {
        if (schedule != nullptr && !kernel.unscheduled) kernel.unscheduled = unscheduled.kernel;
        for (const auto& [size, divisor] : std::get<Outline>(outcome).divisors) {
            const Affine value = Affine::name(size);
            kernel.add_assumption({equal(value, value.floor_divided(divisor) * divisor)},
                                  cat("{} mod {} = 0", size, divisor), {}, Origin::Variant);
        }
        for (const auto& call : choice.calls) transforms::apply_call(kernel, call);
        schedule::check_deferred_subscripts(kernel);
    };
    choice.kernel = remember(choice.key, transform, unscheduled.kernel);
    infer_scalars(*choice.kernel, choice.binding);
    if (auto broken = broken_assumption(*choice.kernel, choice.binding)) return *broken;
    return std::move(choice);
}

Choice Variants::with_proposal(Choice choice) {
    if (const auto where = choice.kernel->auto_scheduled_at) located_at(*where, [&] { apply_proposal(choice); });
    return choice;
}

void Variants::apply_proposal(Choice& choice) {
    const auto types = natural_types(choice);
    const auto bind_types = [&](ir::Kernel& kernel) {
        for (const auto& [name, type] : types) bind_type(kernel, name, type);
    };
    const std::string typed_key = cat("{};typed {}", choice.key, key_of(types));
    const auto& proposal = proposals_.find(typed_key, *remember(typed_key, bind_types, choice.kernel), choice.binding);
    const auto calls =
        evaluate_schedule(proposal.schedule, *choice.kernel, choice.binding.scalars, choice.binding.layouts).calls;
    choice.proposed_lines = proposal.lines;
    choice.warnings = proposal.warnings;
    choice.key += cat(";proposed {}", to_string(calls));
    const auto transform = [&](ir::Kernel& kernel) {
        for (const auto& call : calls) transforms::apply_call(kernel, call);
    };
    choice.kernel = remember(choice.key, transform, choice.kernel);
    if (const auto broken = broken_assumption(*choice.kernel, choice.binding))
        fail_internal(cat("the proposed schedule does not fit its call: {}", broken->message));
}

std::vector<parse::ScheduleSyntax> Variants::tunable_schedules() const {
    if (!schedules_.empty() || is_forced_ || !lacks_schedule(*kernel_)) return schedules_;
    return {automatic_schedule(*kernel_)};
}

Choice Variants::with_default_schedule(Choice choice) {
    if (!schedules_.empty() || is_forced_ || !lacks_schedule(*kernel_)) return choice;
    Binding binding = choice.binding;
    std::erase_if(binding.scalars, [&](const auto& entry) { return !contains(kernel_->arguments, entry.first); });
    const parse::ScheduleSyntax automatic = automatic_schedule(*kernel_);
    return with_proposal(std::get<Choice>(apply(&automatic, without_schedule(binding))));
}

Choice Variants::without_schedule(const Binding& binding) {
    const Typed& typed = typed_kernels_.find_or(key_of(binding.types), [&] {
        const AnalysisBudget budget;
        const auto kernel = std::make_shared<ir::Kernel>(*kernel_);
        for (const auto& entry : binding.types)
            located_at(kernel->where, [&] { bind_type(*kernel, entry.first, entry.second); });
        return Typed{kernel, key_of_types(*kernel)};
    });
    Choice unscheduled{.where = kernel_->where, .key = typed.key, .kernel = typed.kernel, .binding = binding};
    for (const auto& entry : binding.layouts)
        if (!entry.second.strides.empty() && !kernel_->variable(entry.first).argument().has_declared_strides)
            take_strides(entry.first, unscheduled);
    return unscheduled;
}

std::optional<Choice> Variants::reconfigure(const Choice& choice, const Configuration& configuration) {
    // What the first schedule fixed stays, so that the result does too. Only its parameters for strides go.
    Binding binding = choice.binding;
    std::erase_if(binding.scalars, [&](const auto& entry) { return !contains(kernel_->arguments, entry.first); });
    for (const auto& schedule : tunable_schedules()) {
        if (schedule.name.text != configuration.schedule) continue;
        auto outcome = apply(&schedule, without_schedule(binding), configuration.knobs);
        if (auto* other = std::get_if<Choice>(&outcome)) return with_proposal(std::move(*other));
    }
    return std::nullopt;
}

std::variant<Choice, std::vector<Diagnostic>> Variants::first_that_fits(const Binding& binding) {
    if (auto broken = broken_assumption(*kernel_, binding)) return std::vector{*broken};
    const Choice unscheduled = without_schedule(binding);
    const bool knows_all = all_of(kernel_->arguments, [&](const std::string& name) {
        return !kernel_->variable(name).argument().is_size || binding.scalars.contains(name);
    });
    std::vector<Diagnostic> objections;
    std::optional<Choice> fallback;
    for (std::size_t i = 0; i < std::max<std::size_t>(schedules_.size(), 1); ++i) {
        auto outcome = apply(schedules_.empty() ? nullptr : &schedules_[i], unscheduled);
        auto* choice = std::get_if<Choice>(&outcome);
        if (choice == nullptr) {
            objections.push_back(std::get<Diagnostic>(std::move(outcome)));
        } else if (knows_all || is_forced_ || fits_all(*choice, *kernel_, binding)) {
            return std::move(*choice);
        } else if (!fallback) {
            fallback = std::move(*choice);
        }
    }
    if (fallback) return std::move(*fallback);
    if (objections.size() == 1) return objections;
    for (auto& objection : objections) objection.severity = Diagnostic::Severity::Note;
    objections.insert(objections.begin(), diagnose(Diagnostic::Severity::Error, kernel_->where,
                                                   cat("no schedule of '{}' fits these arguments", kernel_->name)));
    return objections;
}

std::variant<Choice, std::vector<Diagnostic>> Variants::try_to_choose(const Binding& binding) {
    auto outcome = first_that_fits(binding);
    if (auto* choice = std::get_if<Choice>(&outcome)) *choice = with_proposal(std::move(*choice));
    return outcome;
}

Choice Variants::choose(const Binding& binding) {
    auto outcome = try_to_choose(binding);
    if (auto* objections = std::get_if<std::vector<Diagnostic>>(&outcome))
        throw Error(Error::Kind::Refused, std::move(*objections));
    return std::get<Choice>(std::move(outcome));
}

Choice Variants::choose_for_either(const Binding& binding) {
    Choice choice = with_proposal(choose_for_shapes(binding));
    // They are about hardware that this call does not use.
    choice.warnings.clear();
    return choice;
}

Choice Variants::choose_for_shapes(const Binding& binding) {
    auto outcome = first_that_fits(binding);
    if (!std::holds_alternative<Choice>(outcome)) {
        Binding on_cpu = binding;
        on_cpu.target = runtime::cpu_target();
        outcome = first_that_fits(on_cpu);
    }
    if (auto* choice = std::get_if<Choice>(&outcome)) return std::move(*choice);
    return choose(binding);
}

std::string Variants::likeness(const Binding& binding) {
    const Choice unscheduled = without_schedule(binding);
    const parse::ScheduleSyntax automatic = automatic_schedule(*kernel_);
    const bool gets_default = schedules_.empty() && !is_forced_ && lacks_schedule(*kernel_);
    const auto is_automatic = [](const Expr& call) { return call->name == "auto_schedule"; };
    for (std::size_t i = 0; i < std::max<std::size_t>(schedules_.size(), 1); ++i) {
        const auto outcome = outline(gets_default         ? &automatic
                                     : schedules_.empty() ? nullptr
                                                          : &schedules_[i],
                                     unscheduled);
        if (!std::holds_alternative<Outline>(outcome)) continue;
        const Choice& choice = std::get<Outline>(outcome).choice;
        if (!kernel_->auto_scheduled_at && !any_of(choice.calls, is_automatic)) return choice.key;
        return choice.key + proposals_.class_of(unscheduled.key, *unscheduled.kernel, binding).key();
    }
    return "";
}

const IndexWidth& Variants::width() {
    return width_.find_or("", [&] { return IndexWidth(kernel_->unscheduled ? *kernel_->unscheduled : *kernel_); });
}

const std::map<std::string, Type>& Variants::array_types(const Choice& choice) {
    const bool has_wide_inames = width().needs(choice.binding.sizes()).wide_inames;
    const std::string key =
        cat("{};{};{};{}", choice.key, key_of(natural_types(choice)), has_wide_inames, key_of(choice.binding.aliases));
    return array_types_.find_or(key, [&] {
        const ir::Kernel kernel = typed(choice).first;
        std::map<std::string, Type> types;
        for (const auto& name : kernel_->arguments)
            if (kernel_->variable(name).is_array) types[name] = known_type(kernel.variable(name).type);
        return types;
    });
}

std::pair<ir::Kernel, Type> Variants::typed(const Choice& choice) {
    const Type iname_type = width().needs(choice.binding.sizes()).wide_inames ? Type::I64 : Type::I32;
    ir::Kernel kernel = *choice.kernel;
    for (const auto& [name, type] : natural_types(choice)) bind_type(kernel, name, type);
    infer_types(kernel, iname_type);
    for (const auto& [input, output] : choice.binding.aliases) kernel.merge_arrays(input, output);
    return {std::move(kernel), iname_type};
}

std::shared_ptr<const Variant> Variants::compile_once(const Choice& choice, const codegen::Specialization& wanted) {
    const std::string key =
        cat("{};{};{};{};{}{}{};{}", choice.key, wanted.target.key(), key_of(choice.binding.aliases),
            key_of(natural_types(choice)), wanted.is_wide, wanted.folds_grid, type_name(wanted.iname_type),
            join(wanted.misaligned, ",", [](const auto& entry) { return cat("{}@{}", entry.first, entry.second); }));
    const auto make = [&] {
        ir::Kernel kernel = typed(choice).first;
        codegen::Specialization specialization = wanted;
        specialization.is_wide = wanted.is_wide || has_wide_bound(kernel);
        return located_at(choice.where, [&] { return compile(std::move(kernel), specialization); });
    };
    return variants_.find_or(key, [&] {
        Compiled compiled = origin_.empty() ? make() : cached_or(cat("{}\n{}{}", key.size(), key, origin_), make);
        return std::make_shared<const Variant>(std::move(compiled), choice.kernel);
    });
}

std::shared_ptr<const Variant> Variants::variant(const Choice& choice,
                                                 const std::map<std::string, std::int64_t>& misaligned,
                                                 bool is_unbounded) {
    for (const auto& warning : choice.warnings) warn_once(warning);
    ir::Values sizes = choice.binding.sizes();
    const IndexWidth::Needs needs = width().needs(sizes);
    const bool has_long_view =
        any_of(choice.binding.layouts, [](const auto& entry) { return entry.second.span() >= narrow_limit; });
    codegen::Specialization wanted{.is_wide = is_unbounded || needs.wide_indices || has_long_view,
                                   .iname_type = needs.wide_inames ? Type::I64 : Type::I32,
                                   .folds_grid = is_unbounded,
                                   .target = choice.binding.target};
    if (wanted.target.is_cpu())
        return compile_once(choice, {.is_wide = true, .iname_type = wanted.iname_type, .target = wanted.target});
    if (depends_on_alignment(*choice.kernel)) wanted.misaligned = misaligned;
    if (choice.kernel->hardware.copies_boxes()) hide_from_copy_engine(choice, wanted.misaligned);
    const auto& own = scheduled_widths_.find_or(choice.key, [&] { return width_after_schedule(*choice.kernel); });
    if (own && own->needs(sizes).wide_indices) wanted.is_wide = true;
    for (const auto& entry : choice.kernel->splits)
        if (choice.kernel->longest_tile(entry.first) >= narrow_limit / 64) wanted.is_wide = true;

    // How large the grid and the global temporaries are is only known once there is code.
    auto first = compile_once(choice, wanted);
    const std::pair first_wanted(wanted.is_wide, wanted.folds_grid);
    const Compiled& compiled = first->compiled();
    for_each_launch(compiled.steps, sizes, [&](std::size_t function) {
        const auto grid = grid_of(compiled.functions[function], sizes);
        wanted.folds_grid = wanted.folds_grid || (grid && !fits_cuda_limits(*grid));
    });
    for (const Parameter& parameter : compiled.parameters)
        if (parameter.is_temporary)
            located_at(where_of(*choice.kernel, parameter.name), [&] { return temporary_cells(parameter, sizes); });
    if (any_of(compiled.width_conditions, [&](const Expr& condition) { return evaluate(condition, sizes) == 0; }))
        wanted.is_wide = true;
    return std::pair(wanted.is_wide, wanted.folds_grid) == first_wanted ? first : compile_once(choice, wanted);
}

}  // namespace polyc::driver
