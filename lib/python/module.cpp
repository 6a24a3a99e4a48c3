// The functions of `polyc._native`. _native.pyi gives their parameters, which each gets here as one tuple.

#include "python/call.h"
#include "python/warnings.h"

#include <algorithm>
#include <array>
#include <deque>
#include <new>

namespace polyc::python {
namespace {

const polyc_function* function_in(const Object& capsule) {
    return Handle::in(capsule).function;
}

std::vector<const polyc_function*> functions_in(const Object& capsules) {
    std::vector<const polyc_function*> functions(capsules.size());
    for (Py_ssize_t i = 0; i < capsules.size(); ++i) functions[i] = function_in(capsules[i]);
    return functions;
}

/// `items` are those of a `Literals` of _literals.py. The result points into them.
std::vector<polyc_literal> to_literals(const Object& items) {
    std::vector<polyc_literal> literals(items.size());
    for (Py_ssize_t i = 0; i < items.size(); ++i) {
        const Object item = items[i];
        polyc_literal& literal = literals[i];
        if (item.is_none()) continue;
        if (const auto number = plain_number(item)) {
            literal = {.kind = number->kind, .as = {.u64 = number->as.u64}};
            continue;
        }
        literal.kind = static_cast<std::int32_t>(item[0].to_integer());
        if (literal.kind == POLYC_LIST || literal.kind == POLYC_DICT) {
            literal.count = static_cast<std::uint32_t>(item[1].to_integer());
        } else {
            literal.as.text = item[1].to_c_text();
        }
    }
    return literals;
}

std::int32_t to_enumerator(const Object& number) {
    return static_cast<std::int32_t>(number.to_integer());
}

Object py_connect(const Object& given) {
    package().framework_of = given[0];
    package().default_framework = given[1];
    package().to_scalar = given[2];
    return Object::none();
}

Object py_version(const Object& /*given*/) {
    return Object::text(polyc_version());
}

Object py_has_gpu(const Object& /*given*/) {
    bool found = false;
    run_unlocked([&] {
        found = polyc_has_gpu() != 0;
        return POLYC_OK;
    });
    return Object::borrow(found ? Py_True : Py_False);
}

Object py_type_names(const Object& /*given*/) {
    return make_tuple(package().type_names.size(), [](std::size_t type) { return package().type_names[type]; });
}

Object py_describe_transforms(const Object& /*given*/) {
    return bytes_from(polyc_describe_transforms);
}

Object py_dlpack_address(const Object& given) {
    return Object::own(PyLong_FromVoidPtr(dlpack_address(given[0])));
}

Object py_load(const Object& given) {
    return handle_from(polyc_load, given[0].to_c_text(), given[1].to_c_text(), given[2].to_c_text());
}

Object py_load_text(const Object& given) {
    return handle_from(polyc_load_text, given[0].to_c_text(), given[1].to_c_text(), given[2].to_c_text());
}

Object py_build_kernel(const Object& given) {
    const auto literals = to_literals(given[1]);
    return handle_from(polyc_build_kernel, given[0].to_c_text(), literals.data(), literals.size());
}

Object py_without_schedules(const Object& given) {
    return handle_from(polyc_without_schedules, function_in(given[0]));
}

Object py_with_type(const Object& given) {
    return handle_from(polyc_with_type, function_in(given[0]), given[1].to_c_text(), given[2].to_c_text());
}

Object py_transform(const Object& given) {
    const auto literals = to_literals(given[2]);
    return handle_from(polyc_transform, function_in(given[0]), given[1].to_c_text(), literals.data(), literals.size());
}

Object py_gradient(const Object& given) {
    return handle_from(polyc_gradient, function_in(given[0]));
}

Object py_merge(const Object& given) {
    const auto functions = functions_in(given[0]);
    return handle_from(polyc_merge, functions.data(), functions.size());
}

Object py_fuse_kernels(const Object& given) {
    const auto functions = functions_in(given[0]);
    const auto literals = to_literals(given[1]);
    return handle_from(polyc_fuse_kernels, functions.data(), functions.size(), literals.data(), literals.size());
}

Object py_describe(const Object& given) {
    return bytes_from(polyc_describe, function_in(given[0]));
}

Object py_warnings(const Object& given) {
    return Object::own(PyBytes_FromString(polyc_warnings(function_in(given[0]))));
}

Object py_arguments(const Object& given) {
    const auto& slots = Handle::in(given[0]).slots;
    return make_tuple(slots.size(), [&](std::size_t i) {
        return Object::own(Py_BuildValue("(ONN)", slots[i].name.get(), PyBool_FromLong(slots[i].is_array ? 1 : 0),
                                         PyBool_FromLong(slots[i].is_output ? 1 : 0)));
    });
}

/// Each call asks, and Python would take twice as long.
Object py_has_mode(const Object& given) {
    struct Tests {
        Object torch;
        std::array<Object, 3> functions;
    };
    static Tests& known = *new Tests;
    if (const Object torch = given[0]; !torch.is(known.torch)) {
        const auto test = [&](const char* name) {
            return torch.attribute(Object::text("_C")).attribute(Object::text(name));
        };
        known = {
            torch,
            {test("_get_tracing_state"), test("_len_torch_dispatch_stack"), test("_is_torch_function_mode_enabled")}};
    }
    const bool has_one = std::ranges::any_of(known.functions, [](const Object& test) { return test().to_bool(); });
    return Object::borrow(has_one ? Py_True : Py_False);
}

Object py_call(const Object& given) {
    Call call(given[0], given[1]);
    if (given[2].to_bool()) call.look_for_gradients();
    return call.complete();
}

Object py_gpu_of(const Object& given) {
    const auto gpu = Call(given[0], given[1]).gpu();
    return gpu ? Object::integer(*gpu) : Object::none();
}

Object py_lacking(const Object& given) {
    Call call(given[0], given[1]);
    heed_ctrl_c();
    const auto arrays = call.lacking();
    return make_tuple(arrays.size(), [&](std::size_t i) {
        const NewArray& array = arrays[i];
        return Object::own(PyTuple_Pack(3, call.name(array.position).get(), array.type_name.get(), array.shape.get()));
    });
}

Object py_launch(const Object& given) {
    const Call call(given[0], given[1]);
    heed_ctrl_c();
    run_unlocked(polyc_call, call.function(), call.values(), call.count(), to_enumerator(given[2]),
                 given[3].to_address());
    return Object::none();
}

Object py_precompile(const Object& given) {
    const Object all = given[1];
    std::deque<Call> calls;
    std::vector<polyc_value> values;
    for (Py_ssize_t i = 0; i < all.size(); ++i) {
        const Call& call = calls.emplace_back(given[0], all[i]);
        values.insert(values.end(), call.values(), call.values() + call.count());
    }
    std::size_t gained = 0;
    heed_ctrl_c();
    if (!calls.empty())
        run_unlocked(polyc_precompile, calls[0].function(), values.data(), calls[0].count(), calls.size(),
                     to_enumerator(given[2]), static_cast<std::uint32_t>(given[3].to_integer()), &gained);
    return Object::integer(static_cast<std::int64_t>(gained));
}

Object py_schedule_for(const Object& given) {
    const Call call(given[0], given[1]);
    return bytes_from(polyc_schedule_for, call.function(), call.values(), call.count(), to_enumerator(given[2]));
}

Object py_compile(const Object& given) {
    const Call call(given[0], given[1]);
    return bytes_from(polyc_compile, call.function(), call.values(), call.count(), to_enumerator(given[2]),
                      given[3].to_c_text());
}

Object py_explain(const Object& given) {
    const Call call(given[0], given[1]);
    return bytes_from(polyc_explain, call.function(), call.values(), call.count(), given[2].to_c_text(),
                      given[3].to_c_text());
}

/// It lets pass the exception by which a thread is ended.
template <Object (*function)(const Object&)>
PyObject* called_by_python(PyObject* /*module*/, PyObject* given) {
    try {
        Object result = function(Object::borrow(given));
        issue_collected_warnings();
        return result.release();
    } catch (const Raised&) {
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

template <Object (*function)(const Object&)>
constexpr PyMethodDef method(const char* name) {
    return {name, called_by_python<function>, METH_VARARGS, nullptr};
}

std::array methods = {method<py_connect>("connect"),
                      method<py_version>("version"),
                      method<py_has_gpu>("has_gpu"),
                      method<py_type_names>("type_names"),
                      method<py_describe_transforms>("describe_transforms"),
                      method<py_dlpack_address>("dlpack_address"),
                      method<py_load>("load"),
                      method<py_load_text>("load_text"),
                      method<py_build_kernel>("build_kernel"),
                      method<py_without_schedules>("without_schedules"),
                      method<py_with_type>("with_type"),
                      method<py_transform>("transform"),
                      method<py_gradient>("gradient"),
                      method<py_merge>("merge"),
                      method<py_fuse_kernels>("fuse_kernels"),
                      method<py_describe>("describe"),
                      method<py_warnings>("warnings"),
                      method<py_arguments>("arguments"),
                      method<py_has_mode>("has_mode"),
                      method<py_call>("call"),
                      method<py_gpu_of>("gpu_of"),
                      method<py_lacking>("lacking"),
                      method<py_launch>("launch"),
                      method<py_precompile>("precompile"),
                      method<py_schedule_for>("schedule_for"),
                      method<py_compile>("compile"),
                      method<py_explain>("explain"),
                      PyMethodDef{}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "polyc._native", "polyc's library.", -1, methods.data()};

Object create_module(const Object& /*given*/) {
    start_package();
    collect_warnings();
    return Object::own(PyModule_Create(&definition));
}

}  // namespace
}  // namespace polyc::python

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): Python chooses the name.
PyMODINIT_FUNC PyInit__native() {
    return polyc::python::called_by_python<polyc::python::create_module>(nullptr, nullptr);
}
