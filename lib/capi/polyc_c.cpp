#include <polyc/function.h>
#include <polyc/polyc_c.h>

#include <algorithm>
#include <new>

#include "support/diagnostics.h"

struct polyc_function {  // NOLINT(readability-identifier-naming): the C header names it.
    polyc::Function function;
    std::vector<polyc::ArgumentInfo> arguments;
    std::string warnings;
    polyc::TypeNames types;
};

namespace polyc {
namespace {

static_assert(POLYC_BOOL == static_cast<int>(Type::Bool) && POLYC_U8 == static_cast<int>(Type::U8) &&
              POLYC_BF16 == static_cast<int>(Type::BF16) && POLYC_F64 == static_cast<int>(Type::F64));
static_assert(POLYC_DEVICE_AUTO == static_cast<int>(Device::Auto) &&
              POLYC_DEVICE_CUDA == static_cast<int>(Device::Cuda) &&
              POLYC_DEVICE_EMU == static_cast<int>(Device::Emu) && POLYC_DEVICE_REF == static_cast<int>(Device::Ref));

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

/// Keeps every exception on this side of the interface.
template <class Work>
polyc_status guarded(Work work) noexcept {
    constexpr const char* bug = "polyc: error: a bug in polyc: ";
    try {
        work();
        return POLYC_OK;
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::Refused) return fail(POLYC_REFUSED, "", error.what());
        return fail(error.kind() == Error::Kind::Environment ? POLYC_ENVIRONMENT : POLYC_INTERNAL, "", error.what());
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

LoadOptions load_options(const char* kernel, const char* schedule) {
    return {.kernel = kernel != nullptr ? kernel : "", .schedule = schedule != nullptr ? schedule : ""};
}

polyc_function* wrap_function(const Function& function) {
    const Kernel kernel = function.kernel();
    return new polyc_function{function, kernel.arguments(), render(kernel.warnings())};
}

const ArgumentInfo* argument_at(const polyc_function* function, std::size_t index) {
    return index < polyc_argument_count(function) ? &function->arguments[index] : nullptr;
}

Tensor to_tensor(const polyc_value& value, const std::string& name) {
    if (value.type < POLYC_BOOL || value.type > POLYC_F64) refuse({}, cat("the type of '{}' is no polyc_type", name));
    if (value.rank < 0 || (value.rank > 0 && value.shape == nullptr)) refuse({}, cat("'{}' has no shape", name));
    Tensor tensor = {.data = value.as.data,
                     .type = static_cast<Type>(value.type),
                     .shape = std::vector<std::int64_t>(value.shape, value.shape + value.rank),
                     .memory = value.kind == POLYC_HOST_ARRAY ? Memory::Host : Memory::Device,
                     .read_only = value.read_only != 0};
    if (value.strides != nullptr) tensor.strides.assign(value.strides, value.strides + value.rank);
    return tensor;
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

}  // namespace
}  // namespace polyc

using namespace polyc;

const char* polyc_version() {
    return POLYC_VERSION_TEXT;
}

int polyc_has_gpu() {
    bool found = false;
    guarded([&] { found = has_gpu(); });
    return found ? 1 : 0;
}

const char* polyc_last_error() {
    return last_error;
}

polyc_status polyc_load(const char* path, const char* kernel, const char* schedule, polyc_function** result) {
    return guarded([&] {
        require(path, "path");
        require(static_cast<void*>(result), "result");
        *result = wrap_function(load(path, load_options(kernel, schedule)));
    });
}

polyc_status polyc_load_text(const char* text, const char* kernel, const char* schedule, polyc_function** result) {
    return guarded([&] {
        require(text, "text");
        require(static_cast<void*>(result), "result");
        *result = wrap_function(load_text(text, "<text>", load_options(kernel, schedule)));
    });
}

polyc_status polyc_with_type(const polyc_function* function, const char* name, const char* type,
                             polyc_function** result) {
    return guarded([&] {
        require(function, "function");
        require(name, "name");
        require(type, "type");
        require(static_cast<void*>(result), "result");
        auto typed = std::make_unique<polyc_function>(*function);
        typed->types[name] = type;
        *result = typed.release();
    });
}

void polyc_release(polyc_function* function) {
    delete function;
}

const char* polyc_warnings(const polyc_function* function) {
    return function != nullptr ? function->warnings.c_str() : "";
}

size_t polyc_argument_count(const polyc_function* function) {
    return function != nullptr ? function->arguments.size() : 0;
}

const char* polyc_argument_name(const polyc_function* function, size_t index) {
    const ArgumentInfo* argument = argument_at(function, index);
    return argument != nullptr ? argument->name.c_str() : nullptr;
}

int polyc_argument_flags(const polyc_function* function, size_t index) {
    const ArgumentInfo* argument = argument_at(function, index);
    if (argument == nullptr) return 0;
    return (argument->is_array ? POLYC_IS_ARRAY : 0) | (argument->is_read ? POLYC_IS_READ : 0) |
           (argument->is_written ? POLYC_IS_WRITTEN : 0);
}

size_t polyc_argument_rank(const polyc_function* function, size_t index) {
    const ArgumentInfo* argument = argument_at(function, index);
    return argument != nullptr ? argument->shape.size() : 0;
}

polyc_status polyc_resolve(const polyc_function* function, const polyc_value* values, size_t count, size_t index,
                           int32_t* type, size_t* rank, int64_t* shape) {
    return guarded([&] {
        const Arguments arguments = to_arguments(function, values, count);
        const ArgumentInfo* wanted = argument_at(function, index);
        if (wanted == nullptr || !wanted->is_array) refuse({}, cat("argument {} is not an array", index));
        require(type, "type");
        require(rank, "rank");
        if (*rank > 0) require(shape, "shape");
        for (const auto& array : function->function.resolve(arguments, function->types)) {
            if (array.name != wanted->name) continue;
            if (array.shape.size() > *rank)
                refuse({}, cat("'{}' has {} axes, but there is room for {}", array.name, array.shape.size(), *rank));
            *rank = array.shape.size();
            *type = static_cast<int32_t>(array.type);
            std::copy(array.shape.begin(), array.shape.end(), shape);
            return;
        }
        fail_internal(cat("'{}' was not resolved", wanted->name));
    });
}

polyc_status polyc_call(const polyc_function* function, const polyc_value* values, size_t count, int32_t device,
                        void* stream) {
    return guarded([&] {
        const Arguments arguments = to_arguments(function, values, count);
        if (device < POLYC_DEVICE_AUTO || device > POLYC_DEVICE_REF) refuse({}, "'device' is no polyc_device");
        function->function(arguments,
                           {.device = static_cast<Device>(device), .stream = stream, .types = function->types});
    });
}
