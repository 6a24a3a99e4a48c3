#include <polyc/function.h>

#include "driver/api/function_state.h"
#include "driver/api/kernel_access.h"
#include "driver/composition.h"
#include "driver/devices/devices.h"
#include "driver/tuning/tuning.h"
#include "driver/variants/signature.h"
#include "parse/text/lexer.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/nvrtc.h"
#include "schedule/meaning/reference.h"
#include "support/guest.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"

namespace polyc {

Function::State::State(std::shared_ptr<const ir::Kernel> unscheduled, std::vector<parse::ScheduleSyntax> all,
                       std::vector<parse::ScheduleSyntax> used, bool is_forced, std::string origin_text)
    : kernel(std::move(unscheduled)),
      all_schedules(std::move(all)),
      origin(std::move(origin_text)),
      free_scalars(driver::free_scalars(*kernel, used)),
      variants(kernel, std::move(used), is_forced, origin) {}

driver::Choice Function::State::choose(const Arguments& arguments, const TypeNames& types) {
    driver::Choice choice = variants.choose_for_shapes(driver::bind(*kernel, arguments, types));
    require_scalars(*kernel, choice.binding, false);
    return choice;
}

std::vector<ResolvedArgument> Function::State::resolve(const Arguments& arguments, const TypeNames& types) {
    const driver::Choice choice = choose(arguments, types);
    const auto& array_types = variants.array_types(choice);
    std::vector<ResolvedArgument> arrays;
    for (const auto& name : kernel->arguments)
        if (const ir::Variable& array = kernel->variable(name); array.is_array)
            arrays.push_back({name, array_types.at(name), tensor_shape(*kernel, array, choice.binding)});
    return arrays;
}

std::shared_ptr<const driver::PreparedCall> Function::State::prepare(const Arguments& arguments,
                                                                     const LaunchOptions& options) {
    const driver::Backend& backend = driver::backend_for(options.device, arguments);
    return calls.find_or({arguments, options.types, backend, free_scalars}, [&] {
        const SigintWatch watch;
        return prepare_call(backend, variants, arguments, options.types);
    });
}

Function FunctionAccess::make(const std::shared_ptr<const ir::Kernel>& kernel,
                              const std::vector<parse::ScheduleSyntax>& all, const std::string& only,
                              const std::string& origin) {
    return as_guest([&] {
        std::vector<parse::ScheduleSyntax> used = all;
        std::vector<std::string> names = {"none"};
        for (const auto& schedule : all) names.push_back(schedule.name.text);
        if (!contains(names, "auto")) {
            names.emplace_back("auto");
            if (only == "auto") used.push_back(driver::automatic_schedule(*kernel));
        }
        if (!only.empty() && !contains(names, only))
            Refusal(kernel->where, cat("'{}' has no schedule '{}'", kernel->name, only))
                .suggest(only, names)
                .help(cat("the choices are: {}", join(names)))
                .raise();
        std::erase_if(
            used, [&](const parse::ScheduleSyntax& schedule) { return !only.empty() && schedule.name.text != only; });
        const auto settled = used.size() == 1 ? driver::settle_signature(kernel, used[0]) : kernel;
        // What was taken out of the schedule still shapes the code.
        const std::string key = settled == kernel || origin.empty() ? origin : cat("{}\n{}", origin, used[0].name.text);
        auto state = std::make_shared<Function::State>(settled, all, used, !only.empty(), key);
        state->as_written = kernel;
        return Function(for_host(std::move(state)));
    });
}

driver::Variants driver::variants_of(const Function& function) {
    const auto& state = FunctionAccess::state(function);
    return {state.kernel, state.variants.schedules(), state.variants.is_forced(), state.origin};
}

Function::Function(const Kernel& kernel) : Function(FunctionAccess::make(KernelAccess::unwrap(kernel), {}, "", "")) {}

Kernel Function::kernel() const {
    return KernelAccess::wrap(state_->kernel);
}

std::vector<std::string> Function::schedules() const {
    return mapped(state_->variants.schedules(), [](const auto& schedule) { return schedule.name.text; });
}

Function Function::with_schedule(const std::string& name) const {
    return FunctionAccess::make(state_->as_written, state_->all_schedules, name, state_->origin);
}

Function Function::with_knobs(const std::map<std::string, std::string>& values) const {
    return as_guest([&] {
        if (values.empty()) return *this;
        const auto set = driver::set_knobs(state_->variants.schedules(), values, *state_->kernel);
        return FunctionAccess::make(state_->kernel, set, state_->variants.is_forced() ? set[0].name.text : "",
                                    state_->origin);
    });
}

std::string Function::compile(const CompileOptions& options) const {
    return as_guest([&]() -> std::string {
        if (options.emit == Emit::Schedule && !state_->variants.is_forced())
            return with_schedule("auto").compile(options);
        Arguments arguments;
        for (const auto& entry : options.parameters)
            std::visit([&](auto value) { arguments[entry.first] = value; }, entry.second);
        const driver::Binding binding =
            driver::bind(*state_->kernel, arguments, driver::with_default_types(*state_->kernel, options.types),
                         options.emit == Emit::C ? runtime::cpu_target() : Target::gpu(options.arch));
        if (options.emit == Emit::Kernel)
            return KernelAccess::wrap(state_->variants.choose_for_either(binding).kernel).to_string();
        const driver::Choice choice = state_->variants.choose(binding);
        const auto variant = state_->variants.variant(choice, {});
        if (options.emit == Emit::Schedule) {
            const auto line = [](const ir::Expr& call) {
                return call->name == "auto_schedule" ? "" : to_string(call) + '\n';
            };
            return driver::schedule_text(*choice.kernel, join(choice.calls, "", line) + choice.proposed_lines);
        }
        variant->check_shared_memory(choice.binding.target);
        if (options.emit == Emit::Cuda || options.emit == Emit::C) return variant->text();
        return located_at(choice.where, [&] {
            return (options.emit == Emit::Ptx ? runtime::compile_to_ptx : runtime::compile_to_cubin)(
                variant->text(), runtime::arch_for(variant->compiled().entry_points(), options.arch));
        });
    });
}

std::vector<ResolvedArgument> Function::resolve(const Arguments& arguments, const TypeNames& types) const {
    return as_brief_guest([&] {
        // Like `ref`, it takes a schedule for any target, and depends on no hardware.
        const driver::Backend& any = driver::backend_of(Device::Ref);
        return *state_->resolutions.find_or({arguments, types, any, state_->free_scalars}, [&] {
            const SigintWatch watch;
            return std::make_shared<const std::vector<ResolvedArgument>>(state_->resolve(arguments, types));
        });
    });
}

std::string Function::schedule_for(const Arguments& arguments, const TypeNames& types) const {
    return schedule_for(arguments, types, Device::Auto);
}

std::string Function::schedule_for(const Arguments& arguments, const TypeNames& types, Device device) const {
    return as_guest([&] {
        const driver::Backend& backend = driver::backend_for(device, arguments);
        const driver::Binding binding = driver::bind(*state_->kernel, arguments, types);
        const driver::Choice choice = choose_on(backend, state_->variants, binding);
        require_scalars(*state_->kernel, choice.binding, false);
        state_->variants.variant(choice, {})->check_shared_memory(choice.binding.target);
        return choice.schedule;
    });
}

bool Function::accepts(const Arguments& arguments, const TypeNames& types) const {
    return accepts(arguments, types, Device::Auto);
}

bool Function::accepts(const Arguments& arguments, const TypeNames& types, Device device) const {
    return as_guest([&] {
        const auto target = driver::backend_for(device, arguments).target;
        if (target == nullptr) return accepts(arguments, types, Device::Cuda) || accepts(arguments, types, Device::Cpu);
        const driver::Binding binding = driver::bind(*state_->kernel, arguments, types, target());
        return std::holds_alternative<driver::Choice>(state_->variants.try_to_choose(binding));
    });
}

std::vector<Diagnostic> Function::warnings_for(const Arguments& arguments, const TypeNames& types) const {
    return as_guest([&] {
        const ir::Values sizes = state_->choose(arguments, types).binding.sizes();
        std::vector<Diagnostic> warnings;
        for (const auto& hazard : state_->kernel->hazards)
            if (evaluate(hazard.condition, sizes) == 1)
                warnings.push_back(diagnose(Diagnostic::Severity::Warning, hazard.where, hazard.text));
        return warnings;
    });
}

std::vector<std::int64_t> Function::tile_sizes(const TypeNames& types) const {
    return as_guest([&]() -> std::vector<std::int64_t> {
        const ir::Kernel& kernel = *state_->kernel;
        std::set<std::int64_t> tiles;
        // A schedule's lengths may depend on the sizes, so a few are tried.
        for (const std::int64_t size : {0, 16, 256, 4096, 65536}) {
            Arguments arguments;
            for (const auto& name : kernel.arguments)
                if (const auto& facts = kernel.variable(name).argument(); size > 0 && facts.is_size && !facts.formula)
                    arguments[name] = size;
            auto outcome = state_->variants.try_to_choose(driver::bind(kernel, arguments, types));
            if (!std::holds_alternative<driver::Choice>(outcome))
                outcome = state_->variants.try_to_choose(driver::bind(kernel, arguments, types, runtime::cpu_target()));
            const auto* choice = std::get_if<driver::Choice>(&outcome);
            if (choice == nullptr) continue;
            for (const auto& [iname, split] : choice->kernel->splits) {
                tiles.insert(split.tiles.begin(), split.tiles.end());
                tiles.insert(choice->kernel->longest_tile(iname));
            }
        }
        return {tiles.begin(), tiles.end()};
    });
}

void Function::operator()(const Arguments& arguments, const LaunchOptions& options) const {
    // A launch on a GPU has no time for a watch's system calls, and no use for it.
    std::optional<SigintWatch> watch;
    if (options.device == Device::Auto || !driver::backend_of(options.device).is_gpu) watch.emplace();
    as_brief_guest([&] {
        const auto call = state_->prepare(arguments, options);
        driver::ShortList<driver::PreparedCall::Bits> values(call->value_count());
        call->read(arguments, values.items());
        call->check(values.items());
        located_at(state_->kernel->where, [&] { call->run(values.items(), {.stream = options.stream}); });
    });
}

Plan Function::plan(const Arguments& arguments, const LaunchOptions& options) const {
    return as_guest([&] {
        return PlanAccess::make(for_host(state_->prepare(arguments, options)), arguments, for_host(state_->kernel),
                                state_->free_scalars);
    });
}

Function load_text(const std::string& text, const std::string& name, const LoadOptions& options) {
    return as_guest([&] {
        parse::FileSyntax file = parse::parse_file(parse::make_source(name, text));
        for (const auto& schedule : file.schedules)
            for (const auto& line : schedule.lines)
                if (line.kind == parse::ScheduleLine::Kind::Call) transforms::require_transform(line.value);
        std::vector<std::string> names = mapped(file.kernels, [](const auto& kernel) { return kernel.name.text; });
        const auto chosen =
            options.kernel.empty() ? names.begin() : std::find(names.begin(), names.end(), options.kernel);
        if (chosen == names.end())
            Refusal(file.kernels[0].name.where, cat("the file has no kernel '{}'", options.kernel))
                .suggest(options.kernel, names)
                .help(cat("its kernels are: {}", join(names)))
                .raise();
        std::erase_if(file.schedules,
                      [&](const parse::ScheduleSyntax& schedule) { return schedule.kernel.text != *chosen; });
        const driver::KernelPointer kernel = driver::link_in_file(file, *chosen);
        if (file.schedules.empty()) schedule::check_deferred_subscripts(*kernel);
        std::string origin = cat("\n{}\n{}", *chosen, text);
        for (const auto& source : file.imported) origin += cat("\n{}\n{}", source->text.size(), source->text);
        return FunctionAccess::make(kernel, file.schedules, options.schedule, origin);
    });
}

Function load(const std::filesystem::path& path, const LoadOptions& options) {
    return as_guest([&] { return load_text(parse::read_file(path.string()), path.string(), options); });
}

std::string generate_cuda(const Kernel& kernel) {
    return Function(kernel).compile();
}

std::string generate_c(const Kernel& kernel) {
    return Function(kernel).compile({.emit = Emit::C});
}

bool has_gpu() {
    return as_guest([&] { return runtime::gpu_available(); });
}

void unload_unused_kernels() {
    if (has_gpu()) as_guest([] { runtime::unload_unused_modules(runtime::ContextScope(nullptr)); });
}

std::string version() {
    return POLYC_VERSION;
}

}  // namespace polyc
