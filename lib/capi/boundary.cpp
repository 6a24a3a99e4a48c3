#include "capi/boundary.h"

#include <new>
#include <span>

#include "driver/devices/devices.h"
#include "ir/types/scalars.h"
#include "support/scalar_types.h"

namespace polyc::capi {
namespace {

constexpr const char* out_of_memory = "polyc: error: out of memory";
thread_local std::string last_error_text;
thread_local const char* last_error = "";

polyc_status fail(polyc_status status, const char* prefix, const char* message) noexcept {
    try {
        last_error_text = std::string(prefix) + message;
        last_error = last_error_text.c_str();
    } catch (const std::bad_alloc&) {
        last_error = out_of_memory;
    }
    return status;
}

Tensor to_tensor(const polyc_value& value, const std::string& name) {
    const auto type = find_type(&TypeFacts::c_api, value.type);
    if (!type) refuse({}, cat("the type of '{}' is no polyc_type", name));
    if (value.rank < 0 || (value.rank > 0 && value.shape == nullptr)) refuse({}, cat("'{}' has no shape", name));
    Tensor tensor = {.data = value.as.data,
                     .type = *type,
                     .shape = std::vector<std::int64_t>(value.shape, value.shape + value.rank),
                     .memory = value.kind == POLYC_HOST_ARRAY ? Memory::Host : Memory::Device,
                     .read_only = value.read_only != 0};
    if (value.strides != nullptr) tensor.strides.assign(value.strides, value.strides + value.rank);
    return tensor;
}

/// Removes one literal, with its parts, from the front of `rest`.
Expr take_literal(std::span<const polyc_literal>& rest, std::size_t depth, std::size_t deepest) {
    if (rest.empty()) refuse({}, "the literals end before a list, a dictionary or a keyword does");
    if (depth > deepest) refuse({}, cat("an argument is nested more than {} deep", deepest));
    const polyc_literal& literal = rest.front();
    rest = rest.subspan(1);
    const auto text = [&] {
        require(literal.as.text, "text");
        return std::string(literal.as.text);
    };
    const auto parts = [&](std::uint64_t count) {
        std::vector<Expr> taken;
        while (taken.size() < count) taken.push_back(take_literal(rest, depth + 1, deepest));
        return taken;
    };
    switch (literal.kind) {
        case POLYC_NONE: return ir::make({.op = Op::None});
        case POLYC_SIGNED: return ir::to_literal(literal.as.i64);
        case POLYC_UNSIGNED: return ir::to_literal(literal.as.u64);
        case POLYC_REAL: return ir::to_literal(literal.as.f64);
        case POLYC_TRUTH: return ir::boolean(literal.as.i64 != 0);
        case POLYC_TEXT: return ir::make({.op = Op::String, .name = text()});
        case POLYC_LIST: return ir::make(Op::List, parts(literal.count));
        case POLYC_DICT: return ir::make(Op::Dict, parts(std::uint64_t{2} * literal.count));
        case POLYC_KEYWORD:
            if (depth > 0) refuse({}, "a keyword can only name a whole argument");
            return ir::make({.op = Op::Keyword, .name = text(), .args = parts(1)});
        default: refuse({}, cat("{} is no polyc_literal_kind", literal.kind));
    }
}

}  // namespace

polyc_status fail_with_current_exception() noexcept {
    constexpr const char* bug = "polyc: error: a bug in polyc: ";
    try {
        throw;
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::Refused) return fail(POLYC_REFUSED, "", error.what());
        return fail(error.kind() == Error::Kind::Environment ? POLYC_ENVIRONMENT : POLYC_INTERNAL, "", error.what());
    } catch (const Interrupted& interruption) {
        return fail(POLYC_INTERRUPTED, "", interruption.what());
    } catch (const std::bad_alloc&) {
        return fail(POLYC_ENVIRONMENT, "", out_of_memory);
    } catch (const std::exception& error) {
        return fail(POLYC_INTERNAL, bug, error.what());
    } catch (...) {
        return fail(POLYC_INTERNAL, bug, "an unknown exception");
    }
}

void require(const void* pointer, const char* name) {
    if (pointer == nullptr) refuse({}, cat("'{}' is NULL", name));
}

polyc_function* wrap_function(const Function& function, const TypeNames& types) {
    const Kernel kernel = function.kernel();
    return new polyc_function{function, kernel.arguments(), render(kernel.warnings()), types};
}

std::vector<Expr> read_literals(const polyc_literal* literals, std::size_t count, std::size_t deepest) {
    if (count > 0) require(literals, "literals");
    std::vector<Expr> trees;
    for (std::span rest(literals, count); !rest.empty();) trees.push_back(take_literal(rest, 0, deepest));
    return trees;
}

Device to_device(std::int32_t device) {
    const auto is_it = [&](const driver::Backend* backend) { return static_cast<int>(backend->device) == device; };
    if (device != POLYC_DEVICE_AUTO && !any_of(driver::backends(), is_it)) refuse({}, "'device' is no polyc_device");
    return static_cast<Device>(device);
}

Arguments to_arguments(const polyc_function* function, const polyc_value* values, std::size_t count) {
    require(function, "function");
    if (count != function->arguments.size())
        refuse({}, cat("the kernel has {} arguments, but {} values are given", function->arguments.size(), count));
    if (count > 0) require(values, "values");
    Arguments arguments;
    for (std::size_t i = 0; i < count; ++i) {
        const std::string& name = function->arguments[i].name;
        const polyc_value& value = values[i];
        switch (value.kind) {
            case POLYC_ABSENT: break;
            case POLYC_HOST_ARRAY:
            case POLYC_DEVICE_ARRAY: arguments.emplace(name, to_tensor(value, name)); break;
            case POLYC_SIGNED: arguments.emplace(name, value.as.i64); break;
            case POLYC_UNSIGNED: arguments.emplace(name, value.as.u64); break;
            case POLYC_REAL: arguments.emplace(name, value.as.f64); break;
            case POLYC_TRUTH: arguments.emplace(name, value.as.i64 != 0); break;
            default: refuse({}, cat("the kind of '{}' is no polyc_value_kind", name));
        }
    }
    return arguments;
}

}  // namespace polyc::capi

const char* polyc_last_error() {
    return polyc::capi::last_error;
}
