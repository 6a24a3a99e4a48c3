#include "runtime/emu/async/factors.h"

#include <bit>
#include <cstring>
#include <limits>

#include "support/diagnostics.h"
#include "support/scalar_types.h"

namespace polyc::runtime::emu {
namespace {

constexpr unsigned term_bytes = 32;

unsigned bytes_of(FactorType type) {
    if (type == FactorType::TF32) return 4;
    return type == FactorType::F16 || type == FactorType::BF16 ? 2 : 1;
}

float value_of(FactorType type, std::uint32_t bits) {
    switch (type) {
        case FactorType::F16: return from_narrow_bits(bits, Type::F16);
        case FactorType::BF16: return std::bit_cast<float>(bits << 16U);
        case FactorType::TF32: return std::bit_cast<float>(bits & ~0x1fffU);
        case FactorType::I8: return static_cast<std::int8_t>(bits);
        case FactorType::F8E5M2: return from_narrow_bits(bits << 8U, Type::F16);
        case FactorType::F8E4M3: break;
    }
    if ((bits & 0x7fU) == 0x7fU) return std::numeric_limits<float>::quiet_NaN();
    // As an f16 whose exponent has a bias that is too great by 8.
    return 256 * from_narrow_bits((bits & 0x80U) << 8U | (bits & 0x7fU) << 7U, Type::F16);
}

/// The fields of a wgmma's matrix descriptor, in bytes.
struct MatrixDescriptor {
    explicit MatrixDescriptor(std::uint64_t bits)
        : start(field(bits, 0)),
          panel_step(field(bits, 16)),
          rows_step(field(bits, 32)),
          rest(bits & ~0x3fff'3fff'3fffULL) {}
    static unsigned field(std::uint64_t bits, unsigned first) { return ((bits >> first) & 0x3fffU) * chunk_bytes; }

    static constexpr std::uint64_t swizzle_of_128_bytes = 1ULL << 62U;
    unsigned start, panel_step, rows_step;
    std::uint64_t rest;
};

/// A factor starts in the first row of the swizzle's pattern, and leaves a panel only from its start.
bool is_aligned(const MatrixDescriptor& matrix, unsigned line_bytes) {
    const unsigned offset = matrix.start % swizzle_period;
    if (matrix.rows_step % swizzle_period != 0) return false;
    if (line_bytes > swizzle_row_bytes) return offset == 0 && matrix.panel_step % swizzle_period == 0;
    return offset % std::bit_ceil(line_bytes) == 0 && offset < swizzle_row_bytes;
}

}  // namespace

FactorValues::FactorValues(FactorType type, unsigned rows)
    : type_(type), cell_bytes_(bytes_of(type)), rows_(rows), values_(std::size_t{rows} * term_bytes / cell_bytes_) {}

void FactorValues::decode(const void* cells, unsigned bytes, std::size_t place, std::size_t step) {
    float* value = &values_[place];
    for (unsigned at = 0; at < bytes; at += cell_bytes_, value += at < bytes ? step : 0) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, static_cast<const std::byte*>(cells) + at, cell_bytes_);
        *value = value_of(type_, bits);
    }
}

void FactorValues::take_words(unsigned first_row, unsigned lane, const unsigned* words, unsigned count) {
    const unsigned halves = count / 2;
    for (unsigned word = 0; word < count; ++word) {
        const unsigned row = first_row + lane / 4 + 8 * (word % halves);
        const unsigned term = (chunk_bytes * (word / halves) + 4 * (lane % 4)) / cell_bytes_;
        decode(&words[word], 4, std::size_t{term} * rows_ + row, rows_);
    }
}

void FactorValues::take_shared(AddressSpace& memory, const Timeline& timeline, const FactorShare& share) {
    const MatrixDescriptor matrix(share.descriptor);
    // A line of the tile has the terms of one row, or if it is transposed, one term of each row.
    const unsigned lines = share.is_transposed ? term_bytes / cell_bytes_ : rows_;
    const unsigned line_bytes = share.is_transposed ? rows_ * cell_bytes_ : term_bytes;
    if (matrix.rest != MatrixDescriptor::swizzle_of_128_bytes)
        fail_internal(cat("{} has the descriptor {:#018x}, but emu knows only the 128-byte swizzle with no base offset",
                          timeline.describe(timeline.now()), share.descriptor));
    if (!is_aligned(matrix, line_bytes))
        fail_internal(cat("{} has a factor at {}, with steps of {} and {} bytes: a misaligned descriptor",
                          timeline.describe(timeline.now()), memory.describe(memory.shared_cell(matrix.start)),
                          matrix.panel_step, matrix.rows_step));
    for (unsigned line = 0; line < lines; ++line) {
        const unsigned first = matrix.start + line / 8 * matrix.rows_step + line % 8 * swizzle_row_bytes;
        for (unsigned at = 0; at < line_bytes; at += chunk_bytes) {
            const unsigned address = first + at / swizzle_row_bytes * matrix.panel_step + at % swizzle_row_bytes;
            const std::byte* chunk = memory.shared_cell(swizzled(address));
            memory.access(reinterpret_cast<std::uintptr_t>(chunk), chunk_bytes, chunk_bytes, AccessKind::Read);
            const std::size_t cell = at / cell_bytes_;
            if (share.is_transposed) {
                decode(chunk, chunk_bytes, std::size_t{line} * rows_ + cell, 1);
            } else {
                decode(chunk, chunk_bytes, cell * rows_ + line, rows_);
            }
        }
    }
}

std::vector<float> FactorValues::times(const FactorValues& right) const {
    using Eight = float __attribute__((vector_size(32), aligned(4), may_alias));
    const std::size_t terms = term_bytes / cell_bytes_;
    const std::size_t columns = right.rows_;
    const float* left_values = values_.data();
    const float* right_values = right.values_.data();
    std::vector<float> product(rows_ * columns);
    for (std::size_t row = 0; row < rows_; ++row) {
        for (std::size_t column = 0; column < columns; column += 8) {
            Eight sums = {};
            for (std::size_t term = 0; term < terms; ++term)
                sums += left_values[term * rows_ + row] *
                        *reinterpret_cast<const Eight*>(right_values + term * columns + column);
            std::memcpy(&product[row * columns + column], &sums, sizeof sums);
        }
    }
    return product;
}

void add_to_sums(const ProductShare& share, unsigned member, const std::vector<float>& product) {
    const unsigned lane = member % warp_size;
    const std::size_t row = member / warp_size * rows_per_warp + lane / 4;
    const float* first = &product[row * share.columns + std::size_t{2} * (lane % 4)];
    for (int value = 0; value < share.columns / 2; ++value) {
        const float term = first[value / 2 % 2 * 8 * share.columns + value / 4 * 8 + value % 2];
        std::uint32_t* sum = sum_at(share, value);
        if (share.type == FactorType::I8) {
            *sum += static_cast<std::int32_t>(term);
        } else {
            *reinterpret_cast<float*>(sum) += term;
        }
    }
}

}  // namespace polyc::runtime::emu
