#include "launcher/interface.h"

#include "codegen/text/names.h"
#include "launcher/host_expressions.h"
#include "support/scalar_types.h"

namespace polyc::launcher {
namespace {

bool is_identifier(const std::string& name) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    return !is_digit(name[0]) && all_of(name, [&](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
    });
}

bool has_temporaries(const Candidate& candidate) {
    return any_of(candidate.variant->compiled().parameters,
                  [](const driver::Parameter& parameter) { return parameter.is_temporary; });
}

}  // namespace

Interface::Interface(const Selection& selection, const std::string& name)
    : selection_(selection), kernel_(selection.kernel), name_(name.empty() ? kernel_.name : name) {
    if (!is_identifier(name_))
        Refusal(name.empty() ? kernel_.where : Location(), cat("'{}' cannot start the name of a C function", name_))
            .help("give --name with ASCII letters, digits and underscores")
            .raise();
    codegen::Spellings names(kernel_);
    // C's libraries keep the names that end in _t for types.
    for (const auto& argument : kernel_.arguments)
        spellings_[argument] = unused_name(names(argument) + (names(argument).ends_with("_t") ? "_v" : ""));
    stream_ = unused_name("stream");
    if (any_of(selection.candidates, has_temporaries)) workspace_ = unused_name("workspace");
}

std::string Interface::unused_name(std::string wanted) const {
    while (any_of(spellings_, [&](const auto& entry) { return entry.second == wanted; })) wanted += "_v";
    return wanted;
}

std::string Interface::type_of(const ir::Variable& argument) const {
    const Type type = known_type(argument.type);
    if (argument.is_array)
        return cat("{}{}*", selection_.written.contains(argument.name) ? "" : "const ", host_type(type));
    return std::string(host_type(argument.argument().is_index ? Type::I64 : is_narrow_float(type) ? Type::F32 : type));
}

std::string Interface::signature(const char* result, const char* suffix, const std::vector<std::string>& more) const {
    std::vector<std::string> parameters;
    for (const auto& argument : kernel_.arguments)
        parameters.push_back(cat("{} {}", type_of(kernel_.variable(argument)), spelling(argument)));
    append(parameters, more);
    return cat("{} {}_{}({})", result, name_, suffix, parameters.empty() ? "void" : "\n    " + join(parameters));
}

std::string Interface::describe(const ir::Variable& array) const {
    ir::Substitution spelt;
    for (const auto& entry : spellings_) spelt[entry.first] = ir::variable(entry.second);
    const auto extent = [&](const ir::Expr& length) { return to_string(substitute(length, spelt)); };
    std::string text =
        cat("//   {} : {}[{}], {}", spelling(array.name), type_name(known_type(array.type)),
            join(array.shape, ", ", extent), selection_.written.contains(array.name) ? "output" : "input");
    for (const auto& [input, output] : selection_.aliases)
        if (output == array.name) text += cat(", which may be {} itself", spelling(input));
    return text + "\n";
}

std::string Interface::without_macros(const std::string& code) const {
    std::vector<std::string> names = {stream_};
    if (!workspace_.empty()) names.push_back(workspace_);
    for (const auto& entry : spellings_) names.push_back(entry.second);
    const auto hide = [](const std::string& name) { return cat("#pragma push_macro(\"{0}\")\n#undef {0}\n", name); };
    const auto restore = [](const std::string& name) { return cat("#pragma pop_macro(\"{}\")\n", name); };
    return cat("// Macros that are named like parameters are set aside until the end.\n{}\n{}\n{}",
               join(names, "", hide), code, join(names, "", restore));
}

std::string Interface::header() const {
    std::string arrays;
    for (const auto& argument : kernel_.arguments)
        if (kernel_.variable(argument).is_array) arrays += describe(kernel_.variable(argument));
    const std::string stream = "cudaStream_t " + stream_;
    std::string functions = cat(
        R"(// Queues the kernel on the stream, on the current device, and does not wait. A CUDA graph can capture it.
// If {}_check refuses the arguments, it queues nothing and returns cudaErrorInvalidValue.
// The arrays are in device memory, dense and in C order:
{}{};

// Why a launch with these arguments is refused, or null if it is not. It needs no GPU.
{};
)",
        name_, arrays, signature("cudaError_t", "launch", {stream}), signature("const char*", "check", {}));
    if (!workspace_.empty())
        functions += cat(R"(
// How much device memory a launch needs for temporaries. {}_launch takes it from the stream's memory pool.
{};

// A launch that is given that memory, at a multiple of 16 bytes, and allocates nothing.
{};
)",
                         name_, signature("size_t", "workspace_bytes", {}),
                         signature("cudaError_t", "launch_in", {"void* " + workspace_, stream}));
    return cat(R"(// The launcher of {}, generated by polyc. For C and C++.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

{}
#ifdef __cplusplus
extern "C" {{
#endif

{}
#ifdef __cplusplus
}}
#endif
)",
               name_, host_type_declarations(), without_macros(functions));
}

std::string Interface::definitions(const std::string& host) const {
    const std::string call =
        cat("{{{}}}", join(kernel_.arguments, ", ", [&](const std::string& argument) { return spelling(argument); }));
    const std::string stream = "cudaStream_t " + stream_;
    const auto define = [&](const std::string& head, const std::string& value) {
        return cat("\nextern \"C\" {} {{\n    return {}::{};\n}}\n", head, host, value);
    };
    std::string text =
        define(signature("cudaError_t", "launch", {stream}), cat("launch({}, nullptr, {})", call, stream_));
    text += define(signature("const char*", "check", {}), cat("choose_variant({}).refusal", call));
    if (workspace_.empty()) return text;
    text += define(signature("size_t", "workspace_bytes", {}), cat("choose_variant({}).workspace_bytes", call));
    return text + define(signature("cudaError_t", "launch_in", {"void* " + workspace_, stream}),
                         cat("launch({}, {}, {})", call, workspace_, stream_));
}

}  // namespace polyc::launcher
