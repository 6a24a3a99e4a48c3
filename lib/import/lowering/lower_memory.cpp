// The functions of <string.h> and <stdlib.h> that work on memory.

#include <bit>
#include <utility>

#include "import/lowering/lowering.h"
#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

std::string plain_name(const CNode& call) {
    constexpr std::string_view prefix = "__builtin_";
    return call.text.substr(call.text.starts_with(prefix) ? prefix.size() : 0);
}

/// The number whose bytes are all `byte`.
Value filled_with(std::int64_t byte, Type type) {
    const std::uint64_t bits = (static_cast<std::uint64_t>(byte) & 0xffU) * 0x0101010101010101U;
    if (!is_float(type)) return integer_value(static_cast<std::int64_t>(bits), type);
    const double real =
        type == Type::F64 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    return {converted_literal(ir::make({.op = Op::Float, .real = real}), type), type};
}

bool is_multiple(const Expr& bytes, std::int64_t size) {
    if (bytes->op == Op::Multiply)
        return any_of(bytes->args, [&](const Expr& factor) { return is_multiple(factor, size); });
    if (bytes->op == Op::Cast) return size_of(known_type(bytes->type)) == 8 && is_multiple(bytes->args[0], size);
    return size == 1 || (bytes->op == Op::Integer && bytes->integer % size == 0);
}

}  // namespace

Value Lowering::cells_in(const Value& bytes, Type type, const CNode& node) {
    const auto size = static_cast<std::int64_t>(size_of(type));
    // A negative count would be a size that no memory has.
    if (const Expr cells = bytes.index ? exact_quotient(bytes.index, ir::integer(size)) : nullptr;
        cells && all_of(bytes.provided, [&](const Expr& one) {
            return !ir::is_affine_condition(one) || arithmetic_.require(one, arithmetic_.known);
        }))
        return index_value(cells, Type::I64);
    if (!is_multiple(bytes.expr, size))
        refuse(at(node), cat("this may not be a whole number of cells of {} bytes; multiply by 'sizeof'", size));
    return arithmetic_.binary("/", {arithmetic_.settled(bytes), Type::U64}, integer_value(size, Type::U64));
}

Place Lowering::first_cell(const CNode& address) {
    Place start = pinned(pointer(address), address);
    if (start.name.empty()) refuse(at(address), "this goes through a null pointer");
    start = reshaped(start, program_.variables.at(start.name).type, {}, address);
    program_.variables.at(start.name).is_walked_flat = true;
    return start;
}

void Lowering::fill(const Place& first, const Value& count, const Value& filling, const CNode& node) {
    if (count.index && is_integer(count.index, 1)) return store(first, filling, at(node));
    repeat("cell", count, node, [&](const Value& cell) { store(moved(first, cell, false, node), filling, at(node)); });
}

void Lowering::copy(const Place& to, const Place& from, const Value& count, const CNode& node) {
    if (count.index && is_integer(count.index, 1)) return store(to, read(from, at(node)), at(node));
    repeat("cell", count, node, [&](const Value& cell) {
        store(moved(to, cell, false, node), read(moved(from, cell, false, node), at(node)), at(node));
    });
}

Place Lowering::allocate(const CNode& call, Type type) {
    const std::string name = plain_name(call);
    const bool has_factors = name == "calloc" || name == "new";
    if (!has_factors && !contains(split("malloc alloca aligned_alloc", ' '), name)) library_call(call);
    Value bytes = arithmetic_.convert(value(child(call, call.children.size() - 1)), Type::U64);
    if (has_factors) bytes = arithmetic_.binary("*", arithmetic_.convert(value(child(call, 0)), Type::U64), bytes);
    const Value count = cells_in(bytes, type, call);
    if (!count.index || !program_.has_only_parameters(count.index))
        refuse(at(call), "the size of what is allocated must be arithmetic on the function's integer parameters");
    Place first{allocations_.emplace_back(program_.add_temporary("scratch", type, at(call))), {ir::integer(0)}};
    program_.variables.at(first.name).shape = {
        ir::is_index(count.index) ? count.index : program_.add_size("cells", count.index, Type::I64)};
    if (name == "calloc") fill(first, count, filled_with(0, type), call);
    return first;
}

/// False if it is none of those that return nothing of use.
bool Lowering::call_on_memory(const CNode& node) {
    const std::string name = plain_name(node);
    if (name == "free") {
        const std::string array = pointer(child(node, 0)).name;
        if (!array.empty() && !contains(allocations_, array))
            refuse(at(node), cat("a kernel cannot free '{}', which it did not allocate", base_name(array)));
        return true;
    }
    if (!contains(split("memset memcpy memmove", ' '), name) || node.children.size() != 3) return false;
    const Place to = first_cell(child(node, 0));
    const Type type = program_.variables.at(to.name).type;
    if (name == "memset") {
        Value byte = value(child(node, 1));
        if (byte.expr->op != Op::Integer && size_of(type) > 1)
            refuse(at(child(node, 1)), "'memset' can only fill these cells with a constant");
        byte = size_of(type) > 1 ? filled_with(byte.expr->integer, type) : hold("byte", byte, at(node));
        fill(to, cells_in(value(child(node, 2)), type, child(node, 2)), byte, node);
        return true;
    }
    Place from = first_cell(child(node, 1));
    if (program_.variables.at(from.name).type != type)
        refuse(at(node), "a copy between arrays of different types cannot be modelled");
    const Value count = cells_in(value(child(node, 2)), type, child(node, 2));
    if (name == "memmove" && from.name == to.name) {
        if (!count.index || !ir::is_index(count.index) || !program_.has_only_parameters(count.index))
            refuse(at(node),
                   "within one array, the size of a move must be arithmetic on the function's integer parameters");
        const Place held{program_.add_temporary("moved", type, at(node)), {ir::integer(0)}};
        program_.variables.at(held.name).shape = {count.index};
        copy(held, std::exchange(from, held), count, node);
    }
    copy(to, from, count, node);
    return true;
}

}  // namespace polyc::import
