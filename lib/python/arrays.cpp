#include "python/arrays.h"

#include <string_view>
#include <unordered_map>

#include "support/scalar_types.h"

namespace polyc::python {

/// A DLTensor.
struct DlpackTensor {
    char* data;
    std::int32_t device_type;
    std::int32_t device_number;
    std::int32_t rank;
    std::uint8_t type_code;
    std::uint8_t bits;
    std::uint16_t lanes;
    const std::int64_t* shape;
    const std::int64_t* strides;
    std::uint64_t byte_offset;
};

/// The start of a DLPackExchangeAPI of major version 1.
struct DlpackExchange {
    std::uint32_t major_version;
    std::uint32_t minor_version;
    const void* unused[4];
    int (*view)(void* object, DlpackTensor* tensor);
    int (*current_stream)(std::int32_t device_type, std::int32_t device_number, void** stream);
};

namespace {

constexpr std::int32_t dlpack_cpu = 1;
constexpr std::int32_t dlpack_cuda = 2;

/// NumPy's PyArrayInterface.
struct ArrayInterface {
    int version;
    int rank;
    char kind;
    int cell_bytes;
    int flags;
    const std::intptr_t* shape;
    const std::intptr_t* byte_strides;
    void* data;
};
constexpr int numpy_dense = 0x1;
constexpr int numpy_aligned_and_native = 0x300;
constexpr int numpy_writeable = 0x400;

const DlpackExchange* exchange_of(const Object& array_class) {
    constexpr const char* capsule_name = "dlpack_exchange_api";
    if (!array_class.has_attribute(package().names.exchange_api)) return nullptr;
    const Object capsule = array_class.attribute(package().names.exchange_api);
    if (PyCapsule_IsValid(capsule.get(), capsule_name) == 0) return nullptr;
    const auto* exchange = static_cast<const DlpackExchange*>(PyCapsule_GetPointer(capsule.get(), capsule_name));
    return exchange->major_version == 1 && exchange->view != nullptr ? exchange : nullptr;
}

const ArrayClass& find_class(const Object& array) {
    static auto& known = *new std::unordered_map<const void*, ArrayClass>;
    if (const auto found = known.find(Py_TYPE(array.get())); found != known.end()) return found->second;
    const Names& names = package().names;
    ArrayClass learnt{array.attribute(names.own_class)};
    if (const auto found = known.find(learnt.held.get()); found != known.end()) return found->second;
    learnt.framework = package().framework_of(learnt.held);
    learnt.has_gradients = learnt.held.has_attribute(names.requires_grad);
    if (learnt.framework.has_attribute(names.current_gpu)) {
        learnt.current_gpu = learnt.framework.attribute(names.current_gpu);
        learnt.current_stream = learnt.framework.attribute(names.current_stream);
    }
    if (learnt.framework.call_method(names.is_plain, learnt.held).to_bool()) {
        learnt.is_ndarray = learnt.held.has_attribute(names.array_struct);
        learnt.exchange = exchange_of(learnt.held);
        if (learnt.exchange != nullptr) learnt.is_neg = learnt.held.attribute(names.is_neg);
    }
    return known.emplace(learnt.held.get(), learnt).first->second;
}

const ArrayClass& class_of(const Object& array) {
    static const ArrayClass* latest = nullptr;
    if (latest == nullptr || static_cast<void*>(Py_TYPE(array.get())) != latest->held.get())
        latest = &find_class(array);
    return *latest;
}

template <class Predicate>
const TypeFacts* type_where(const Predicate& is_it) {
    for (const TypeFacts& facts : all_types())
        if (is_it(facts)) return &facts;
    return nullptr;
}

void fill_value(Array& array, int type, int rank, void* data, bool is_read_only) {
    const std::int64_t* const numbers = array.numbers.data();
    array.value = {.kind = array.gpu >= 0 ? POLYC_DEVICE_ARRAY : POLYC_HOST_ARRAY,
                   .type = type,
                   .rank = rank,
                   .read_only = is_read_only ? 1 : 0,
                   .shape = numbers,
                   .strides = array.numbers.size() > static_cast<std::size_t>(rank) ? numbers + rank : nullptr,
                   .as = {.data = data}};
}

/// A fake or a functionalized tensor gives its offset from the address 0.
bool has_memory(const Object& object, const DlpackTensor& tensor) {
    constexpr std::uint64_t beyond_any_offset = std::uint64_t{1} << 40;
    const std::uint64_t address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
    if (address >= beyond_any_offset) return true;
    const auto offset = static_cast<std::uint64_t>(object.call_method(package().names.storage_offset).to_integer());
    return tensor.data != nullptr && address != offset * tensor.bits / 8;
}

/// DLPack shows neither PyTorch's lazy views, nor that an integer has fewer bits than its byte.
bool holds_its_values(const Object& object, const TypeFacts& type, const ArrayClass& kind) {
    const Names& names = package().names;
    if (kind.is_neg(object).to_bool()) return false;
    if (type.kind == TypeKind::Complex) return !object.call_method(names.is_conj).to_bool();
    if (type.bits != 8 || !is_integer(type.type)) return true;
    const Object whole_byte = kind.framework.attribute(names.module).attribute(package().type_names[type.c_api]);
    return object.attribute(names.dtype).is(whole_byte);
}

bool is_dense(const DlpackTensor& tensor) {
    if (tensor.strides == nullptr) return true;
    std::uint64_t cells = 1;
    for (int axis = tensor.rank; axis-- > 0; cells *= tensor.shape[axis])
        if (tensor.shape[axis] != 1 && static_cast<std::uint64_t>(tensor.strides[axis]) != cells) return false;
    return true;
}

/// These two leave to the framework all that is in any way unusual.
bool read_tensor(const Object& object, const DlpackExchange& exchange, bool is_new, Array& array) {
    DlpackTensor tensor = {};
    if (exchange.view(object.get(), &tensor) != 0) {
        PyErr_Clear();
        return false;
    }
    const TypeFacts* const type = type_where([&](const TypeFacts& facts) {
        return facts.dlpack == tensor.type_code && facts.bits * facts.components == tensor.bits && tensor.lanes == 1;
    });
    if (type == nullptr || (tensor.device_type != dlpack_cpu && tensor.device_type != dlpack_cuda) ||
        !has_memory(object, tensor) || (!is_new && !holds_its_values(object, *type, *array.kind)))
        return false;
    array.gpu = tensor.device_type == dlpack_cuda ? tensor.device_number : on_host;
    array.numbers.reserve(std::size_t{2} * tensor.rank);
    array.numbers.assign(tensor.shape, tensor.shape + tensor.rank);
    if (!is_dense(tensor)) array.numbers.insert(array.numbers.end(), tensor.strides, tensor.strides + tensor.rank);
    fill_value(array, type->c_api, tensor.rank, tensor.data + tensor.byte_offset, false);
    return true;
}

bool read_ndarray(const Object& object, Array& array) {
    const Object capsule = object.attribute(package().names.array_struct);
    const auto* view = static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.get(), nullptr));
    if (view == nullptr) throw Raised();
    // The kind V stands for raw bytes, and for any type that NumPy itself lacks.
    const TypeFacts* const type = type_where([&](const TypeFacts& facts) {
        return view->kind != 'V' && facts.npy.starts_with(view->kind) &&
               facts.bits * facts.components == 8 * view->cell_bytes;
    });
    constexpr int usual = numpy_dense | numpy_aligned_and_native;
    if (type == nullptr || (view->flags & usual) != usual) return false;
    array.numbers.assign(view->shape, view->shape + view->rank);
    fill_value(array, type->c_api, view->rank, view->data, (view->flags & numpy_writeable) == 0);
    return true;
}

/// `view` is a `View` of _frameworks.py.
void read_view(const Object& view, Array& array) {
    const Object shape = view[1];
    for (const Object& numbers : {shape, view[2]})
        for (Py_ssize_t i = 0, size = numbers.size(); i < size; ++i) array.numbers.push_back(numbers[i].to_integer());
    array.gpu = static_cast<int>(view[4].to_integer());
    fill_value(array, static_cast<int>(view[0].to_integer()), static_cast<int>(shape.size()), view[3].to_address(),
               view[5].to_bool());
}

}  // namespace

Array read_array(const Object& object, std::pmr::memory_resource& memory, bool is_new) {
    const ArrayClass& known = class_of(object);
    Array array{.object = object, .numbers = std::pmr::vector<std::int64_t>(&memory), .kind = &known};
    // A proxy only claims to be of its class.
    if (static_cast<void*>(Py_TYPE(object.get())) == known.held.get()) {
        if (known.exchange != nullptr && read_tensor(object, *known.exchange, is_new, array)) return array;
        if (known.is_ndarray && read_ndarray(object, array)) return array;
    }
    read_view(known.framework.call_method(package().names.describe, object), array);
    return array;
}

void* current_stream(const ArrayClass& kind, int gpu) {
    if (kind.exchange == nullptr) return kind.current_stream(Object::integer(gpu)).to_address();
    void* stream = nullptr;
    if (kind.exchange->current_stream(dlpack_cuda, gpu, &stream) != 0) throw Raised();
    return stream;
}

void* dlpack_address(const Object& capsule) {
    const auto* tensor = static_cast<const DlpackTensor*>(PyCapsule_GetPointer(capsule.get(), "dltensor"));
    if (tensor == nullptr) throw Raised();
    return tensor->data + tensor->byte_offset;
}

}  // namespace polyc::python
