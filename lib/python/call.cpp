#include "python/call.h"

#include <cmath>

namespace polyc::python {
namespace {

constexpr std::size_t most_batch_axes = 64;  // As many axes as NumPy and PyTorch allow.

constexpr std::size_t most_remembered_calls = 1024;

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
      capsule_(caller_.attribute(package().names.capsule)),
      handle_(Handle::in(capsule_)),
      values_(handle_.slots.size(), &memory_) {
    arrays_.reserve(handle_.array_count);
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
            double* const parts = std::pmr::polymorphic_allocator<double>(&memory_).allocate(2);
            parts[0] = PyComplex_RealAsDouble(scalar.get());
            parts[1] = PyComplex_ImagAsDouble(scalar.get());
            number = polyc_value{.kind = POLYC_HOST_ARRAY, .type = POLYC_C128, .read_only = 1, .as = {.data = parts}};
        }
    }
    values_[position] = *number;
}

void Call::add_array(std::size_t position, const Object& value) {
    try {
        arrays_.push_back(read_array(value, memory_));
    } catch (const Raised&) {
        raise_refusal("'%U' %S", name(position).get(), take_value_error().get());
    }
    const Array& first = arrays_.front();
    const Array& added = arrays_.back();
    values_[position] = added.value;
    if (arrays_.size() == 1) {
        first_position_ = position;
    } else if (added.gpu != first.gpu) {
        raise_refusal("'%U' is %s, but '%U' is %s", name(first_position_).get(), place_name(first.gpu).c_str(),
                      name(position).get(), place_name(added.gpu).c_str());
    } else if (added.gpu != on_host && !added.kind->framework.is(first.kind->framework)) {
        raise_refusal("'%U' and '%U' belong to different frameworks, each with its own stream",
                      name(first_position_).get(), name(position).get());
    }
}

std::optional<int> Call::gpu() const {
    return arrays_.empty() ? std::nullopt : std::optional(arrays_.front().gpu);
}

std::vector<NewArray> Call::lacking() {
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

std::shared_ptr<std::vector<NewArray>> Call::remembered_lacking() {
    std::pmr::vector<std::int64_t> key(&memory_);
    key.reserve(count() * 8);
    const auto add = [&](auto part) { key.push_back(static_cast<std::int64_t>(part)); };
    add(arrays_.empty() ? std::uintptr_t{0} : reinterpret_cast<std::uintptr_t>(arrays_.front().kind));
    add(gpu().value_or(on_host));
    for (const polyc_value& value : values_) {
        add((value.kind * 256 + value.type) * 2 + (value.strides != nullptr ? 1 : 0));
        add(value.rank);
        const bool is_array = value.kind == POLYC_HOST_ARRAY || value.kind == POLYC_DEVICE_ARRAY;
        // No size is a fraction, so all of those are alike.
        const bool is_fraction = value.kind == POLYC_REAL && std::floor(value.as.f64) != value.as.f64;
        add(is_array ? 0 : is_fraction ? 1 : value.as.u64);
        for (int axis = 0; axis < value.rank; ++axis) add(value.shape[axis]);
    }
    if (const auto known = handle_.new_arrays.find(key); known != handle_.new_arrays.end()) return known->second;
    auto found = std::make_shared<std::vector<NewArray>>(lacking());
    // Freeing Python's objects may let another thread in, so they are first taken out of its reach.
    if (handle_.new_arrays.size() >= most_remembered_calls) std::exchange(handle_.new_arrays, {}).clear();
    handle_.new_arrays.emplace(key, found);
    return found;
}

void Call::allocate(NewArray& array, bool is_current) {
    const Handle::Slot& slot = handle_.slots[array.position];
    const auto ask_framework = [&](const Object& method) {
        const Object framework = arrays_.empty() ? package().default_framework() : arrays_.front().kind->framework;
        const Object like = arrays_.empty() ? Object::none() : arrays_.front().object;
        const Object cleared = Object::borrow(slot.starts_cleared.value_or(true) ? Py_True : Py_False);
        return framework.call_method(method, array.type_name, array.shape, like, cleared);
    };
    Object made;
    try {
        if (is_current && !array.allocator) array.allocator = ask_framework(package().names.allocator);
        const Object allocator = is_current ? array.allocator : Object::none();
        made = allocator.is_none() ? ask_framework(package().names.allocate) : allocator();
    } catch (const Raised&) {
        raise_refusal("cannot allocate '%U': %S", slot.name.get(), take_value_error().get());
    }
    Object::checked(PyDict_SetItem(arguments_.get(), slot.name.get(), made.get()));
    // For JAX it is only a `View`, which is of another framework.
    if (arrays_.empty()) return add_array(array.position, made);
    values_[array.position] =
        arrays_.emplace_back(read_array(made, memory_, is_current && !array.allocator.is_none())).value;
}

void Call::run(const Object& device, void* stream) const {
    run_unlocked(polyc_call, function(), values(), count(), static_cast<std::int32_t>(device.to_integer()), stream);
}

Object Call::outputs() const {
    const auto output = [&](std::size_t i) {
        return Object::own(PyObject_GetItem(arguments_.get(), handle_.outputs[i].get()));
    };
    return handle_.outputs.size() == 1 ? output(0) : make_tuple(handle_.outputs.size(), output);
}

void Call::look_for_gradients() const {
    for (const Array& array : arrays_) {
        if (!array.kind->has_gradients || !array.object.attribute(package().names.requires_grad).to_bool()) continue;
        caller_.call_method(package().names.notice_gradient, arguments_);
        return;
    }
}

Object Call::complete() {
    const Names& names = package().names;
    heed_ctrl_c();
    const int place = gpu().value_or(on_host);
    const ArrayClass* const kind = arrays_.empty() ? nullptr : arrays_.front().kind;
    const bool lacks_some = arrays_.size() < handle_.array_count;
    // PyTorch gives the stream of any GPU, and the library finds that GPU by an address.
    const bool is_at_hand = place == on_host ||
                            (!lacks_some && kind->exchange != nullptr && arrays_.front().value.as.data != nullptr) ||
                            (kind->current_gpu && kind->current_gpu().to_integer() == place);
    if (lacks_some) {
        const auto held = remembered_lacking();
        for (NewArray& array : *held) allocate(array, is_at_hand);
    }
    if (!is_at_hand)
        return caller_.call_method(names.call_elsewhere, arguments_, kind->framework, Object::integer(place));
    if (place == on_host) {
        run(caller_.attribute(names.host_device), nullptr);
    } else {
        run(caller_.attribute(names.gpu_device), current_stream(*kind, place));
    }
    return outputs();
}

}  // namespace polyc::python
