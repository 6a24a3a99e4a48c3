// Loading a function and calling it.

#include <polyc/warnings.h>

#include <algorithm>

#include "capi/boundary.h"

#include "support/scalar_types.h"

namespace polyc::capi {
namespace {

static_assert(POLYC_DEVICE_AUTO == static_cast<int>(Device::Auto) &&
              POLYC_DEVICE_CUDA == static_cast<int>(Device::Cuda) &&
              POLYC_DEVICE_EMU == static_cast<int>(Device::Emu) && POLYC_DEVICE_REF == static_cast<int>(Device::Ref) &&
              POLYC_DEVICE_CPU == static_cast<int>(Device::Cpu));

LoadOptions load_options(const char* kernel, const char* schedule) {
    return {.kernel = text_or_empty(kernel), .schedule = text_or_empty(schedule)};
}

const ArgumentInfo* argument_at(const polyc_function* function, std::size_t index) {
    return index < polyc_argument_count(function) ? &function->arguments[index] : nullptr;
}

}  // namespace
}  // namespace polyc::capi

using namespace polyc;
using namespace polyc::capi;

const char* polyc_version() {
    return POLYC_VERSION_TEXT;
}

void polyc_set_warning_handler(void (*handler)(const char* text, void* context), void* context) {
    const auto pass_on = [=](const std::vector<Diagnostic>& warning) { handler(render(warning).c_str(), context); };
    set_warning_handler(handler != nullptr ? pass_on : WarningHandler());
}

int polyc_has_gpu() {
    bool found = false;
    guarded([&] { found = has_gpu(); });
    return found ? 1 : 0;
}

void polyc_stop_on_sigint(int is_wanted) {
    stop_on_sigint(is_wanted != 0);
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
    return status_of([&] {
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
            *type = facts_of(array.type).c_api;
            std::copy(array.shape.begin(), array.shape.end(), shape);
            return;
        }
        fail_internal(cat("'{}' was not resolved", wanted->name));
    });
}

polyc_status polyc_call(const polyc_function* function, const polyc_value* values, size_t count, int32_t device,
                        void* stream) {
    return status_of([&] {
        const Arguments arguments = to_arguments(function, values, count);
        function->function(arguments, {.device = to_device(device), .stream = stream, .types = function->types});
    });
}

polyc_status polyc_precompile(const polyc_function* function, const polyc_value* values, size_t count, size_t calls,
                              int32_t device, uint32_t jobs, size_t* gained) {
    return status_of([&] {
        require(function, "function");
        std::vector<Arguments> all;
        for (std::size_t i = 0; i < calls; ++i) all.push_back(to_arguments(function, values + i * count, count));
        const std::size_t variants = function->function.precompile(all, {to_device(device), function->types, jobs});
        if (gained != nullptr) *gained = variants;
    });
}
