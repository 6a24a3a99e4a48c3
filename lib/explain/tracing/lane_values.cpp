#include "explain/tracing/lane_values.h"

#include "support/integers.h"

namespace polyc::explanation {
namespace {

using ir::Op;
using Bits = std::uint64_t;

/// Positive, and short enough that index arithmetic on it does not wrap.
std::int64_t scramble(Bits bits) {
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 31U)) * 0x9e3779b97f4a7c15U + 1;
    return static_cast<std::int64_t>(bits >> 40U);
}

bool is_uniform(const LaneValues& values) {
    return std::equal(values.lanes.begin() + 1, values.lanes.end(), values.lanes.begin());
}

std::int64_t apply(Op op, std::int64_t a, std::int64_t b) {
    const auto x = static_cast<Bits>(a);
    const auto y = static_cast<Bits>(b);
    switch (op) {
        case Op::Add: return static_cast<std::int64_t>(x + y);
        case Op::Subtract: return static_cast<std::int64_t>(x - y);
        case Op::Multiply: return static_cast<std::int64_t>(x * y);
        case Op::Negate: return static_cast<std::int64_t>(-x);
        case Op::FloorDivide: return b == -1 ? static_cast<std::int64_t>(-x) : b == 0 ? 0 : floor_divide(a, b);
        case Op::Modulo: return b == 0 ? 0 : floor_modulo(a, b);
        case Op::Power: {
            Bits power = 1;
            for (Bits rest = y, square = x; rest != 0; rest >>= 1U, square *= square)
                if ((rest & 1U) != 0) power *= square;
            return static_cast<std::int64_t>(power);
        }
        case Op::ShiftLeft: return y < 64 ? static_cast<std::int64_t>(x << y) : 0;
        case Op::ShiftRight: return a >> std::min<Bits>(y, 63);
        case Op::Minimum: return std::min(a, b);
        case Op::Maximum: return std::max(a, b);
        case Op::BitAnd: return a & b;
        case Op::BitOr: return a | b;
        case Op::BitXor: return a ^ b;
        case Op::BitNot: return ~a;
        case Op::Not: return a == 0 ? 1 : 0;
        case Op::Less: return a < b ? 1 : 0;
        case Op::LessEqual: return a <= b ? 1 : 0;
        case Op::Greater: return a > b ? 1 : 0;
        case Op::GreaterEqual: return a >= b ? 1 : 0;
        case Op::Equal: return a == b ? 1 : 0;
        case Op::NotEqual: return a != b ? 1 : 0;
        default: fail_internal(cat("'{}' is no operator on integers", operator_symbol(op)));
    }
}

}  // namespace

Mask LaneValues::may_be(bool outcome) const {
    if (is_uniform(*this)) return (lanes[0] != 0) == outcome ? all_lanes : from_data;
    Mask mask = from_data;
    for (int lane = 0; lane < warp_size; ++lane)
        if ((lanes[lane] != 0) == outcome) mask |= Mask{1} << lane;
    return mask;
}

void LaneValues::take(const LaneValues& other, Mask mask) {
    if (mask == all_lanes) lanes = other.lanes;
    for (int lane = 0; lane < warp_size && mask != all_lanes; ++lane)
        if (has_lane(mask, lane)) lanes[lane] = other.lanes[lane];
    from_data = (from_data & ~mask) | (other.from_data & mask);
}

LaneValues uniform(std::int64_t value) {
    LaneValues values;
    values.lanes.fill(value);
    return values;
}

LaneValues data_at(std::uint64_t source, const LaneValues& key) {
    LaneValues values{key.lanes, all_lanes};
    for (std::int64_t& lane : values.lanes) lane = scramble(source + static_cast<Bits>(lane));
    return values;
}

LaneValues data_from(const LaneValues& a, const LaneValues& b) {
    LaneValues values{a.lanes, all_lanes};
    const std::int64_t* other = b.lanes.data();
    for (std::int64_t& lane : values.lanes)
        lane = scramble((static_cast<Bits>(lane) << 32U) + static_cast<Bits>(*other++));
    return values;
}

LaneValues apply(Op op, const LaneValues& a, const LaneValues& b) {
    LaneValues values{a.lanes, a.from_data | b.from_data};
    if (is_uniform(a) && is_uniform(b)) return {uniform(apply(op, a.lanes[0], b.lanes[0])).lanes, values.from_data};
    const std::int64_t* other = b.lanes.data();
    for (std::int64_t& lane : values.lanes) lane = apply(op, lane, *other++);
    return values;
}

}  // namespace polyc::explanation
