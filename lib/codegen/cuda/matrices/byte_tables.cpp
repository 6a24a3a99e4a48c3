#include "codegen/cuda/matrices/byte_tables.h"

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;
using ir::Op;
using ir::variable;

constexpr std::int64_t byte_values = 256;
/// Of one row, for one instruction.
constexpr std::int64_t bytes_of_terms = 8;

Expr any_byte() {
    return local_cell("#byte", Type::U8);
}

Expr as_index(const Expr& typed) {
    return rewrite(typed, [](const Expr& node) {
        if (node->op == Op::Cast && node->type != Type::Bool && !is_float(type_of(node))) return node->args[0];
        if (!node->type || node->op == Op::Cast || is_float(*node->type)) return node;
        return ir::make({.op = node->op, .name = node->name, .integer = node->integer, .args = node->args});
    });
}

/// Settles each `c % 2` and `c & 1` that it can. Whether a number is odd does not depend on where it may have wrapped.
Expr with_parities(const Expr& value, const Scope& scope) {
    return rewrite(value, [&](const Expr& node) {
        const bool is_parity = (node->op == Op::Modulo && is_integer(as_index(node->args[1]), 2)) ||
                               (node->op == Op::BitAnd && is_integer(as_index(node->args[1]), 1));
        if (!is_parity || is_float(type_of(node)) || !is_index(as_index(node->args[0]))) return node;
        const Expr parity = simplify(make(Op::Modulo, {as_index(node->args[0]), integer(2)}), scope.ranges());
        return parity->op == Op::Integer ? with_type(parity, type_of(node)) : node;
    });
}

/// The first byte of a tile that a value reads, or null.
Expr byte_in(const Expr& value, const FunctionState& state) {
    Expr found;
    visit(value, [&](const Expr& node) {
        if (!found && node->op == Op::Element && node->type == Type::U8 && !node->args.empty() &&
            state.kernel.variable(node->name).space == ir::AddressSpace::Local && all_of(node->args, ir::is_index))
            found = node;
    });
    return found;
}

/// The value as a function of `any_byte` that stays the same all through the launch, or null if it is none.
Expr of_any_byte(const Expr& value, const Expr& cell, const Scope& scope) {
    const FunctionState& state = scope.state();
    const auto is_cell = [&](const Expr& node) {
        return node->op == Op::Element && node->name == cell->name &&
               std::ranges::equal(node->args, cell->args,
                                  [&](const Expr& a, const Expr& b) { return are_equal(a, b, scope); });
    };
    const Expr general =
        with_parities(rewrite(value, [&](const Expr& node) { return is_cell(node) ? any_byte() : node; }), scope);
    // The table has values that the data may never ask for, so none of them may fault.
    const bool is_unfit = has_node(general, [&](const Expr& node) {
        const bool divides =
            (node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op != Op::Integer;
        return divides || node->op == Op::InRange ||
               (node->op == Op::Variable && !state.kernel.is_parameter(node->name)) ||
               (node->op == Op::Element && state.program.written.contains(node->name));
    });
    return is_unfit ? nullptr : general;
}

Expr lane_in_warp(const Product& product) {
    return integer(lanes_along_x) * make(Op::Modulo, {variable(product.y), integer(lanes_along_y)}) +
           variable(product.x);
}

}  // namespace

std::optional<Block> look_up_fragment(const Product& product, const Expr& fragment, const Scope& scope) {
    FunctionState& state = scope.state();
    if (!state.may_have_byte_tables || product.factors->bytes() != 2 || !byte_in(product.left, state))
        return std::nullopt;
    const FixedLoop half{state.new_name("half"), 0, 1};
    const Scope inner = knowing(scope, {product.row, half});
    const Expr place = integer(lanes_along_x) * variable(half.iname) + variable(product.x);
    const auto value_at = [&](const Expr& term) {
        return product.at(product.left, {{product.term.iname, term}}, inner);
    };

    const Expr cell = byte_in(value_at(integer(2) * place), state);
    const Expr first = byte_in(value_at(integer(0)), state);
    if (!cell || !first || first->name != cell->name) return std::nullopt;
    for (std::size_t axis = 0; axis < cell->args.size(); ++axis)
        if (!are_equal(cell->args[axis], first->args[axis] + (axis + 1 == cell->args.size() ? place : integer(0)),
                       inner))
            return std::nullopt;
    const ir::Variable& tile = state.kernel.variable(cell->name);
    if (known_divisor(simplify(tile.offset(first->args), inner.ranges()), bytes_of_terms, {}) != bytes_of_terms)
        return std::nullopt;
    const std::vector values = {of_any_byte(value_at(integer(2) * place), cell, inner),
                                of_any_byte(value_at(integer(2) * place + integer(1)), cell, inner)};
    if (!values[0] || !values[1]) return std::nullopt;

    auto table = std::ranges::find_if(state.byte_tables, [&](const auto& known) { return same(known.second, values); });
    if (table == state.byte_tables.end()) table = state.byte_tables.emplace(state.new_name("pairs"), values).first;
    const Expr own_copy =
        local_cell(table->first, product.factors->type, {integer(0), integer(2) * lane_in_warp(product)});
    // The four lanes of a row all load its bytes, and each then picks its own two.
    const Storage bytes{state.new_name("bytes"), Type::U8, {}, bytes_of_terms};
    const Expr loaded = local_cell(bytes.name, bytes.type);
    Block row = {{Declare{bytes}}, {VectorMove{false, loaded, first, bytes_of_terms, bytes_of_terms}}};
    const Expr word = integer(2) * variable(half.iname) + variable(product.row.iname);
    append(row, unrolled({half}, {perform(Intrinsic::LookUp, {fragment, word, own_copy, loaded, variable(half.iname),
                                                              variable(product.x)})}));
    return unrolled({product.row}, std::move(row));
}

void fill_byte_tables(FunctionState& state) {
    if (state.byte_tables.empty()) return;
    constexpr std::int64_t lanes = 8;
    constexpr std::int64_t chunks_in_a_row = 2 * warp_size / lanes;
    DeviceFunction& function = state.function;
    const std::int64_t threads = function.launch.block_size();
    Expr thread = integer(0);
    for (std::size_t axis = 3; axis-- > 0;)
        thread =
            integer(function.launch.threads(axis)) * thread + variable(axis_index(schedule::first_thread_axis + axis));
    const FixedLoop step{state.new_name("chunk"), 0, ceil_divide(byte_values * chunks_in_a_row, threads) - 1};
    const Expr chunk = integer(threads) * variable(step.iname) + thread;
    const Expr byte = make(Op::FloorDivide, {chunk, integer(chunks_in_a_row)});

    Block fills;
    for (const auto& [name, values] : state.byte_tables) {
        const Storage copies{state.new_name(name + "_lanes"), type_of(values[0]), {}, lanes};
        const Expr vector = local_cell(copies.name, copies.type);
        const FixedLoop copy{state.new_name("copy"), 0, lanes / 2 - 1};
        Block pair;
        for (std::int64_t part = 0; part < 2; ++part) {
            const Expr lane = integer(2) * variable(copy.iname) + integer(part);
            const Expr value = rewrite(
                values[part], [&](const Expr& node) { return same(node, any_byte()) ? cast(byte, Type::U8) : node; });
            pair.push_back({Assign{ir::make({.op = Op::Lane, .type = copies.type, .args = {vector, lane}}), value}});
        }
        const Expr column = integer(lanes) * make(Op::Modulo, {chunk, integer(chunks_in_a_row)});
        fills.push_back({Declare{.storage = copies, .is_zeroed = true}});
        append(fills, unrolled({copy}, std::move(pair)));
        fills.push_back(
            {VectorMove{true, vector, local_cell(name, copies.type, {byte, column}), lanes, copies.bytes()}});
        function.shared.push_back({name, copies.type, {byte_values, 2 * warp_size}});
    }
    const Expr is_in_table =
        byte_values * chunks_in_a_row % threads == 0 ? ir::boolean(true) : make(Op::Less, {byte, integer(byte_values)});
    Block start = unrolled({step}, branch(is_in_table, std::move(fills)));
    start.push_back({Barrier{}});
    // A pipeline's producers go their own way first.
    function.body.insert(function.body.begin() + (function.rings.empty() ? 0 : 1), start.begin(), start.end());
}

}  // namespace polyc::codegen
