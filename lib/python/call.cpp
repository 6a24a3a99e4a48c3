#include "python/call.h"

namespace polyc::python {
namespace {

constexpr std::size_t most_batch_axes = 64;  // As many axes as NumPy and PyTorch allow.

std::string place_name(int gpu) {
    return gpu == on_host ? "on the CPU" : gpu == under_xla ? "a JAX array" : "on GPU " + std::to_string(gpu);
}

}  // namespace

std::optional<polyc_value> plain_number(const Object& number) {
    PyObject* const object = number.get();
    if (PyBool_Check(object)) return polyc_value{.kind = POLYC_TRUTH, .as = {.i64 = object == Py_True ? 1 : 0}};
    if (PyLong_CheckExact(object)) {
        int overflow = 0;
        const std::int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow == 0) return polyc_value{.kind = POLYC_SIGNED, .as = {.i64 = value}};
        const std::uint64_t large = PyLong_AsUnsignedLongLong(object);
        if (PyErr_Occurred() == nullptr) return polyc_value{.kind = POLYC_UNSIGNED, .as = {.u64 = large}};
        PyErr_Clear();
    }
    if (PyFloat_Check(object)) return polyc_value{.kind = POLYC_REAL, .as = {.f64 = PyFloat_AsDouble(object)}};
    return std::nullopt;
}

Call::Call(Object caller, Object arguments)
    : caller_(std::move(caller)),
      arguments_(std::move(arguments)),
      capsule_(caller_.attribute(package().names.handle).attribute(package().names.native)),
      handle_(Handle::in(capsule_)),
      values_(handle_.slots.size()) {
    arrays_.reserve(values_.size());
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t next = 0; PyDict_Next(arguments_.get(), &next, &name, &value) != 0;) {
        const Object found = Object::borrow(PyDict_GetItem(handle_.positions.get(), name));
        if (!found) raise(caller_.call_method(package().names.unknown_argument, Object::borrow(name)));
        if (value == Py_None) continue;
        const auto position = static_cast<std::size_t>(found.to_integer());
        if (handle_.slots[position].is_array) {
            add_array(position, Object::borrow(value));
        } else {
            add_scalar(position, Object::borrow(value));
        }
    }
}

void Call::add_scalar(std::size_t position, const Object& value) {
    auto number = plain_number(value);
    if (!number) {
        const Object scalar = package().to_scalar(name(position), value);
        number = plain_number(scalar);
        if (!number) {
            double* const parts = complex_numbers_.emplace_back(std::make_unique<double[]>(2)).get();
            parts[0] = PyComplex_RealAsDouble(scalar.get());
            parts[1] = PyComplex_ImagAsDouble(scalar.get());
            number = polyc_value{.kind = POLYC_HOST_ARRAY, .type = POLYC_C128, .read_only = 1, .as = {.data = parts}};
        }
    }
    values_[position] = *number;
}

void Call::add_array(std::size_t position, const Object& value) {
    try {
        arrays_.push_back(read_array(value));
    } catch (const Raised&) {
        raise_refusal("'%U' %S", name(position).get(), take_value_error().get());
    }
    const Array& first = arrays_.front();
    const Array& added = arrays_.back();
    values_[position] = added.value;
    if (!first_array_) {
        first_array_ = value;
        first_position_ = position;
    } else if (added.gpu != first.gpu) {
        raise_refusal("'%U' is %s, but '%U' is %s", name(first_position_).get(), place_name(first.gpu).c_str(),
                      name(position).get(), place_name(added.gpu).c_str());
    } else if (added.gpu != on_host && !added.framework.is(first.framework)) {
        raise_refusal("'%U' and '%U' belong to different frameworks, each with its own stream",
                      name(first_position_).get(), name(position).get());
    }
}

std::optional<int> Call::gpu() const {
    return arrays_.empty() ? std::nullopt : std::optional(arrays_.front().gpu);
}

std::vector<Call::NewArray> Call::lacking() {
    std::vector<NewArray> found;
    for (std::size_t position = 0; position < count(); ++position) {
        Handle::Slot& slot = handle_.slots[position];
        if (!slot.is_array || values_[position].kind != POLYC_ABSENT) continue;
        if (!slot.starts_cleared)
            slot.starts_cleared = caller_.call_method(package().names.starts_cleared, slot.name).to_bool();
        found.push_back({position});
    }
    for (NewArray& array : found) {
        std::vector<std::int64_t> shape(most_batch_axes + handle_.slots[array.position].rank);
        std::size_t rank = shape.size();
        std::int32_t type = 0;
        run_unlocked(polyc_resolve, function(), values(), count(), array.position, &type, &rank, shape.data());
        array.type_name = package().type_names.at(type);
        array.shape = make_tuple(rank, [&](std::size_t axis) { return Object::integer(shape[axis]); });
    }
    return found;
}

void Call::allocate(const NewArray& array) {
    const Handle::Slot& slot = handle_.slots[array.position];
    const Object framework = arrays_.empty() ? package().default_framework() : arrays_.front().framework;
    const Object like = first_array_ ? first_array_ : Object::none();
    const Object cleared = Object::borrow(slot.starts_cleared.value_or(true) ? Py_True : Py_False);
    Object made;
    try {
        made = framework.call_method(package().names.allocate, array.type_name, array.shape, like, cleared);
    } catch (const Raised&) {
        raise_refusal("cannot allocate '%U': %S", slot.name.get(), take_value_error().get());
    }
    Object::checked(PyDict_SetItem(arguments_.get(), slot.name.get(), made.get()));
    // For JAX it is only a `View`, which is of another framework.
    if (!first_array_) return add_array(array.position, made);
    values_[array.position] = arrays_.emplace_back(read_array(made)).value;
}

void Call::run(const Object& device, void* stream) const {
    run_unlocked(polyc_call, function(), values(), count(), static_cast<std::int32_t>(device.to_integer()), stream);
}

Object Call::outputs() const {
    std::vector<Object> found;
    for (const Handle::Slot& slot : handle_.slots)
        if (slot.is_output) found.push_back(Object::own(PyObject_GetItem(arguments_.get(), slot.name.get())));
    return found.size() == 1 ? found[0] : make_tuple(found.size(), [&](std::size_t i) { return found[i]; });
}

Object Call::complete() {
    const Names& names = package().names;
    heed_ctrl_c();
    for (const NewArray& array : lacking()) allocate(array);
    if (gpu().value_or(on_host) == on_host) {
        run(caller_.attribute(names.host_device), nullptr);
        return outputs();
    }
    const Array& first = arrays_.front();
    const Object number = Object::integer(first.gpu);
    if (first.gpu == under_xla || first.framework.call_method(names.current_gpu).to_integer() != first.gpu)
        return caller_.call_method(names.call_elsewhere, arguments_, first.framework, number);
    run(caller_.attribute(names.gpu_device), first.framework.call_method(names.current_stream, number).to_address());
    return outputs();
}

}  // namespace polyc::python
