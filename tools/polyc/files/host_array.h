#pragma once

#include <polyc/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace polyc::cli {

using Shape = std::vector<std::int64_t>;

/// Absent if an extent is negative, or if the extents other than 0 multiply to more than an address can reach.
std::optional<std::size_t> count_elements(const Shape& shape);

/// Such as "f32[3, 4]".
std::string describe(Type type, const Shape& shape);

/// A dense array in C order that owns its memory, which is aligned to 16 bytes.
class HostArray {
  public:
    /// All zeros. Refuses, in the name of `argument`, what would not fit into memory beside the other arrays.
    HostArray(const std::string& argument, Type type, Shape shape);

    HostArray copy(const std::string& argument) const;

    Type type() const { return type_; }
    const Shape& shape() const { return shape_; }
    std::size_t size() const { return size_; }
    std::span<char> bytes() { return {memory_.get(), size_ * size_of(type_)}; }
    std::span<const char> bytes() const { return {memory_.get(), size_ * size_of(type_)}; }
    Tensor view() { return {.data = memory_.get(), .type = type_, .shape = shape_, .memory = Memory::Host}; }

    /// Keeps the bits. The types must have the same size.
    void reinterpret_as(Type type) { type_ = type; }
    /// Keeps the bits, as `u8`. The last axis grows by the size of an element.
    void reinterpret_as_bytes();

    /// How many numbers an element has. A complex one has its real part and then its imaginary part.
    std::size_t parts() const;
    Scalar get(std::size_t index, std::size_t part = 0) const;
    /// The same as a double, which rounds the largest integers.
    double number(std::size_t index, std::size_t part = 0) const;
    /// The absolute value.
    double magnitude(std::size_t index) const;
    /// For an array of floats or of complex numbers. Rounds to its type.
    void set_float(std::size_t index, double value, std::size_t part = 0);
    /// For an array of integers or of `bool`. Wraps to its type.
    void set_integer(std::size_t index, std::int64_t value);
    /// The shortest text that tells the element from its neighbours in `f32` or `f64`.
    std::string format(std::size_t index) const;

  private:
    struct Release {
        std::size_t bytes;
        void operator()(char* memory) const;
    };

    Type type_;
    Shape shape_;
    std::size_t size_ = 0;
    std::unique_ptr<char, Release> memory_;
};

}  // namespace polyc::cli
