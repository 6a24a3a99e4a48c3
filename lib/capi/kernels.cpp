// Making, transforming and inspecting kernels.

#include <polyc/explain.h>
#include <polyc/gradient.h>

#include <cstring>
#include <span>

#include "capi/boundary.h"
#include "driver/api/kernel_access.h"
#include "driver/calls/overwritten.h"
#include "driver/composition.h"
#include "performance/json.h"
#include "support/limits.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"

namespace polyc::capi {
namespace {

using performance::Json;
using performance::json_list;

static_assert(POLYC_EMIT_CUDA == static_cast<int>(Emit::Cuda) && POLYC_EMIT_PTX == static_cast<int>(Emit::Ptx) &&
              POLYC_EMIT_CUBIN == static_cast<int>(Emit::Cubin) &&
              POLYC_EMIT_KERNEL == static_cast<int>(Emit::Kernel) && POLYC_EMIT_C == static_cast<int>(Emit::C) &&
              POLYC_EMIT_SCHEDULE == static_cast<int>(Emit::Schedule));

std::vector<Kernel> kernels_of(const polyc_function* const* functions, std::size_t count) {
    if (count > 0) require(static_cast<const void*>(functions), "functions");
    std::vector<Kernel> kernels;
    for (const polyc_function* function : std::span(functions, count)) {
        require(function, "function");
        const Kernel kernel = function->function.kernel();
        kernels.push_back(function->types.empty() ? kernel : add_dtypes(kernel, function->types));
    }
    return kernels;
}

Json describe_temporary(const ir::Variable& variable) {
    const auto extent = [](const Expr& known) { return known ? Json(to_string(known)) : Json(); };
    return Json::Object{{"name", variable.name},
                        {"shape", json_list(variable.shape, extent)},
                        {"address_space", to_string(variable.space)},
                        {"is_accumulator", variable.role == ir::Variable::Role::Accumulator}};
}

/// A rule's body is kept only where it is used.
Json describe_rules(const ir::Kernel& kernel) {
    std::map<std::string, Json> rules;
    const auto add = [&](const Expr& use) {
        if (use->op != Op::RuleUse || rules.contains(use->name) || !kernel.rules.contains(use->name)) return;
        const std::vector<std::string>& parameters = kernel.rules.at(use->name).parameters;
        ir::Substitution names;
        for (std::size_t i = 0; i < parameters.size(); ++i)
            names[ir::rule_parameter(use->name, i)] = ir::variable(parameters[i]);
        const std::string body = to_string(substitute(use->args[0], names));
        rules[use->name] = Json::Object{{"parameters", json_list(parameters)}, {"body", body}};
    };
    for (const auto& instruction : kernel.instructions)
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (const auto& expr : *list) visit(expr, add);
    return Json::Object(rules.begin(), rules.end());
}

std::string describe(const polyc_function& function) {
    const Kernel kernel = function.function.kernel();
    const ir::Kernel& inner = *KernelAccess::unwrap(kernel);
    const NameSet overwritten = driver::overwritten_arrays(inner);
    const NameSet in_place = driver::arrays_updated_in_place(inner);
    const auto argument = [&](const ArgumentInfo& info) {
        return Json::Object{{"name", info.name},
                            {"is_array", info.is_array},
                            {"is_read", info.is_read},
                            {"is_written", info.is_written},
                            {"is_size", info.is_size},
                            {"is_optional", info.is_optional},
                            {"type", info.type ? type_name(*info.type) : Json()},
                            {"shape", json_list(info.shape)},
                            {"has_batch_axes", inner.variable(info.name).argument().has_batch_axes},
                            {"is_overwritten", overwritten.contains(info.name)},
                            {"is_updated_in_place", in_place.contains(info.name)}};
    };
    const auto iname = [](const InameInfo& info) {
        return Json::Object{{"name", info.name}, {"tag", info.tag}, {"has_constant_ends", info.first && info.last}};
    };
    Json::List temporaries;
    for (const auto& [name, variable] : inner.variables)
        if (variable.role != ir::Variable::Role::Argument) temporaries.push_back(describe_temporary(variable));
    const auto instruction = [](const InstructionInfo& info) {
        return Json::Object{{"id", info.id},
                            {"text", info.text},
                            {"inames", json_list(info.inames)},
                            {"depends_on", json_list(info.depends_on)},
                            {"domain", info.domain},
                            {"tags", json_list(info.tags)}};
    };
    return performance::json_report({{"name", kernel.name()},
                                     {"listing", kernel.to_string()},
                                     {"schedules", json_list(function.function.schedules())},
                                     {"arguments", json_list(function.arguments, argument)},
                                     {"inames", json_list(kernel.inames(), iname)},
                                     {"instructions", json_list(kernel.instructions(), instruction)},
                                     {"temporaries", temporaries},
                                     {"rules", describe_rules(inner)}});
}

Json describe_transform(const std::pair<const std::string, transforms::Declaration>& entry) {
    return Json::Object{{"signature", entry.second.signature}, {"help", entry.second.help}};
}

/// As `guarded`, for work whose result the caller gets as bytes.
template <class Work>
polyc_status give_bytes(polyc_bytes* result, Work work) noexcept {
    return guarded([&] {
        require(result, "result");
        const std::string bytes = work();
        *result = {new char[bytes.size() + 1], bytes.size()};
        std::memcpy(result->data, bytes.c_str(), bytes.size() + 1);
    });
}

}  // namespace
}  // namespace polyc::capi

using namespace polyc;
using namespace polyc::capi;

polyc_status polyc_make_kernel(const char* domains, const char* instructions, const char* name, const char* assumptions,
                               polyc_function** result) {
    return guarded([&] {
        require(domains, "domains");
        require(instructions, "instructions");
        require(static_cast<void*>(result), "result");
        KernelOptions options{.assumptions = text_or_empty(assumptions)};
        if (name != nullptr) options.name = name;
        *result = wrap_function(Function(make_kernel(domains, instructions, options)));
    });
}

polyc_status polyc_without_schedules(const polyc_function* function, polyc_function** result) {
    return guarded([&] {
        require(function, "function");
        require(static_cast<void*>(result), "result");
        *result = wrap_function(Function(function->function.kernel()), function->types);
    });
}

polyc_status polyc_transform(const polyc_function* function, const char* name, const polyc_literal* literals,
                             size_t count, polyc_function** result) {
    return guarded([&] {
        require(function, "function");
        require(name, "name");
        require(static_cast<void*>(result), "result");
        const Expr call =
            ir::make({.op = Op::Call, .name = name, .args = read_literals(literals, count, limits::nesting)});
        transforms::require_transform(call);
        const auto apply = [call](ir::Kernel& copy) { transforms::apply_call(copy, call); };
        const Kernel kernel =
            KernelAccess::wrap(driver::transformed(KernelAccess::unwrap(function->function.kernel()), apply));
        *result = wrap_function(Function(kernel), function->types);
    });
}

polyc_status polyc_gradient(const polyc_function* function, polyc_function** result) {
    return guarded([&] {
        require(static_cast<void*>(result), "result");
        *result = wrap_function(Function(gradient(kernels_of(&function, 1)[0])));
    });
}

polyc_status polyc_merge(const polyc_function* const* functions, size_t count, polyc_function** result) {
    return guarded([&] {
        require(static_cast<void*>(result), "result");
        *result = wrap_function(Function(merge(kernels_of(functions, count))));
    });
}

polyc_status polyc_fuse_kernels(const polyc_function* const* functions, size_t count, const polyc_literal* literals,
                                size_t literal_count, polyc_function** result) {
    return guarded([&] {
        require(static_cast<void*>(result), "result");
        std::vector<Expr> arguments = {ir::make(Op::List, {})};
        append(arguments, read_literals(literals, literal_count, limits::nesting));
        const Expr call = ir::make({.op = Op::Call, .name = "fuse_kernels", .args = arguments});
        *result = wrap_function(
            Function(fuse_kernels(kernels_of(functions, count), transforms::fusion_arguments(call).second)));
    });
}

polyc_status polyc_list_types(polyc_bytes* result) {
    return give_bytes(result, [] {
        return join(all_types(), "",
                    [](const TypeFacts& facts) { return cat("{} {} {}\n", facts.c_api, facts.name, facts.numpy); });
    });
}

polyc_status polyc_list_transforms(polyc_bytes* result) {
    return give_bytes(result, [] {
        return join(transforms::declarations(), "", [](const auto& entry) {
            const auto name_of = [](const transforms::Parameter& parameter) { return parameter.name; };
            return cat("{} {}\n", entry.first, join(transforms::parameters_of(entry.second.signature), " ", name_of));
        });
    });
}

polyc_status polyc_describe_transforms(polyc_bytes* result) {
    return give_bytes(result, [] {
        return performance::json_report({{"transforms", json_list(transforms::declarations(), describe_transform)}});
    });
}

void polyc_release_bytes(polyc_bytes* bytes) {
    if (bytes == nullptr) return;
    delete[] bytes->data;
    *bytes = {};
}

polyc_status polyc_describe(const polyc_function* function, polyc_bytes* result) {
    return give_bytes(result, [&] {
        require(function, "function");
        return describe(*function);
    });
}

polyc_status polyc_schedule_for(const polyc_function* function, const polyc_value* values, size_t count, int32_t device,
                                polyc_bytes* result) {
    return give_bytes(result, [&] {
        const Arguments arguments = to_arguments(function, values, count);
        return function->function.schedule_for(arguments, function->types, to_device(device));
    });
}

polyc_status polyc_explain(const polyc_function* function, const polyc_value* values, size_t count, const char* format,
                           const char* card, polyc_bytes* result) {
    return give_bytes(result, [&] {
        const Arguments arguments = to_arguments(function, values, count);
        const std::map<std::string, ExplainFormat> formats = {
            {"text", ExplainFormat::Text}, {"json", ExplainFormat::Json}, {"html", ExplainFormat::Html}};
        const std::string name = format != nullptr ? format : "text";
        if (!formats.contains(name)) refuse({}, cat("the formats are 'text', 'json' and 'html', not '{}'", name));
        ExplainOptions options{.types = function->types, .format = formats.at(name)};
        if (card != nullptr) options.card = card;
        return explain(function->function, arguments, options);
    });
}

polyc_status polyc_compile(const polyc_function* function, const polyc_value* values, size_t count, int32_t emit,
                           const char* arch, polyc_bytes* result) {
    return give_bytes(result, [&] {
        const Arguments arguments = to_arguments(function, values, count);
        if (emit < POLYC_EMIT_CUDA || emit > POLYC_EMIT_SCHEDULE) refuse({}, "'emit' is no polyc_emit");
        CompileOptions options{.types = function->types, .emit = static_cast<Emit>(emit)};
        if (arch != nullptr) options.arch = arch;
        for (const auto& entry : arguments)
            std::visit(
                [&](const auto& value) {
                    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(value)>>) {
                        options.parameters[entry.first] = value;
                    } else {
                        refuse({}, cat("compiling takes no array, but '{}' is one", entry.first));
                    }
                },
                entry.second);
        return function->function.compile(options);
    });
}
