#include "files/host_array.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <new>

#include "failure.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

constexpr std::size_t alignment = 16;
static_assert(alignof(std::max_align_t) >= alignment, "calloc must align the arrays");
static_assert(std::endian::native == std::endian::little, "an integer's low bytes must come first");

std::atomic<std::size_t> bytes_in_use = 0;

/// Linux grants far more than it has, and kills the process that then uses it.
std::size_t find_available_memory() {
    std::size_t available = std::numeric_limits<std::size_t>::max();
    std::ifstream meminfo("/proc/meminfo");
    for (std::string word; meminfo >> word;)
        if (std::size_t kib = 0; word == "MemAvailable:" && meminfo >> kib) available = kib * 1024;
    for (const char* container_limit : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
        if (std::size_t limit = 0; std::ifstream(container_limit) >> limit) available = std::min(available, limit);
    return available;
}

double in_gib(std::size_t bytes) {
    return static_cast<double>(bytes) / (1 << 30);
}

template <class Value>
Value load(const char* address) {
    Value value;
    std::memcpy(&value, address, sizeof value);
    return value;
}

template <class Value>
void store(char* address, Value value) {
    std::memcpy(address, &value, sizeof value);
}

}  // namespace

std::optional<std::size_t> count_elements(const Shape& shape) {
    const std::int64_t most = std::numeric_limits<std::int64_t>::max() / widest_cell_bytes();
    std::int64_t product = 1;
    for (const std::int64_t extent : shape) {
        if (extent < 0 || extent > most / product) return std::nullopt;
        product *= std::max<std::int64_t>(extent, 1);
    }
    return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : static_cast<std::size_t>(product);
}

std::string describe(Type type, const Shape& shape) {
    return cat("{}[{}]", type_name(type), join(shape));
}

HostArray::HostArray(const std::string& argument, Type type, Shape shape) : type_(type), shape_(std::move(shape)) {
    static const std::size_t available = find_available_memory();
    const auto count = count_elements(shape_);
    if (!count) refuse_file("", cat("'{}' would be {}, which no memory can hold", argument, describe(type, shape_)));
    size_ = *count;
    const std::size_t bytes = std::max(size_ * size_of(type), alignment);
    const std::size_t left = available - std::min<std::size_t>(available, bytes_in_use);
    if (bytes > left)
        refuse_file("", cat("'{}' would be {}, which takes {:.1f} GiB of memory; {:.1f} GiB are left", argument,
                            describe(type, shape_), in_gib(bytes), in_gib(left)));
    memory_ = {static_cast<char*>(std::calloc(bytes, 1)), Release{bytes}};
    if (!memory_) throw std::bad_alloc();
    bytes_in_use += bytes;
}

HostArray HostArray::copy(const std::string& argument) const {
    HostArray result(argument, type_, shape_);
    std::memcpy(result.memory_.get(), memory_.get(), bytes().size());
    return result;
}

void HostArray::Release::operator()(char* memory) const {
    std::free(memory);
    bytes_in_use -= bytes;
}

void HostArray::reinterpret_as_bytes() {
    if (shape_.empty()) shape_ = {1};
    shape_.back() *= static_cast<std::int64_t>(size_of(type_));
    size_ *= size_of(type_);
    type_ = Type::U8;
}

std::size_t HostArray::parts() const {
    return facts_of(type_).components;
}

Scalar HostArray::get(std::size_t index, std::size_t part) const {
    const char* address = memory_.get() + index * size_of(type_) + part * size_of(part_of(type_));
    if (type_ == Type::Bool) return *address != 0;
    if (type_ == Type::U64) return load<std::uint64_t>(address);
    if (part_of(type_) == Type::F64) return load<double>(address);
    if (part_of(type_) == Type::F32) return static_cast<double>(load<float>(address));
    std::int64_t bits = 0;
    std::memcpy(&bits, address, size_of(type_));
    if (is_narrow_float(type_)) return static_cast<double>(from_narrow_bits(static_cast<std::uint16_t>(bits), type_));
    return wrap(bits, type_);
}

double HostArray::number(std::size_t index, std::size_t part) const {
    return std::visit([](auto value) { return static_cast<double>(value); }, get(index, part));
}

double HostArray::magnitude(std::size_t index) const {
    return is_complex(type_) ? std::hypot(number(index), number(index, 1)) : std::abs(number(index));
}

void HostArray::set_float(std::size_t index, double value, std::size_t part) {
    char* address = memory_.get() + index * size_of(type_) + part * size_of(part_of(type_));
    if (part_of(type_) == Type::F64) {
        store(address, value);
    } else if (part_of(type_) == Type::F32) {
        store(address, static_cast<float>(value));
    } else {
        const std::uint16_t bits = to_narrow_bits(value, type_);
        std::memcpy(address, &bits, size_of(type_));
    }
}

void HostArray::set_integer(std::size_t index, std::int64_t value) {
    if (type_ == Type::Bool) value &= 1;
    std::memcpy(memory_.get() + index * size_of(type_), &value, size_of(type_));
}

std::string HostArray::format(std::size_t index) const {
    if (type_ == Type::C128) return cat("{}{:+}j", number(index), number(index, 1));
    if (type_ == Type::C64)
        return cat("{}{:+}j", static_cast<float>(number(index)), static_cast<float>(number(index, 1)));
    const Scalar value = get(index);
    if (is_float(type_) && type_ != Type::F64) return cat("{}", static_cast<float>(std::get<double>(value)));
    return std::visit([](auto number) { return cat("{}", number); }, value);
}

}  // namespace polyc::cli
