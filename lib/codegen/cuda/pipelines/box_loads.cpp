#include "codegen/cuda/pipelines/box_loads.h"

#include <numeric>

#include "codegen/cuda/pipelines/tensor_maps.h"
#include "codegen/cuda/swizzles.h"
#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;
using ir::Op;

constexpr std::int64_t longest_box = 256;

Expr lies_inside(const ir::Variable& array, const std::vector<Expr>& indices) {
    std::vector<Expr> conditions;
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
        append(conditions, std::vector{make(Op::LessEqual, {integer(0), indices[axis]}),
                                       make(Op::Less, {indices[axis], array.shape[axis]})});
    return ir::conjunction(conditions);
}

bool is_global_array(const ir::Variable& variable) {
    return variable.is_temporary() ? variable.space == ir::AddressSpace::Global
                                   : variable.role == ir::Variable::Role::Argument;
}

/// The parts of a conjunction that a scope does not make certain.
Expr open_parts(const Expr& test, const Scope& scope) {
    std::vector<Expr> open;
    const std::function<void(const Expr&)> add = [&](const Expr& part) {
        if (part->op == Op::And) return add(part->args[0]), add(part->args[1]);
        if (const auto holds = to_set(part); !holds || !scope.is_certain(*holds)) open.push_back(part);
    };
    add(test);
    return ir::conjunction(open);
}

[[noreturn]] void refuse_box(const ir::Instruction& fill, const std::string& reason) {
    Refusal({}, cat("'{}' is no plain box of an array: {}", fill.targets[0]->name, reason))
        .note(fill.where, "this fills it")
        .help("spread the loops that fill it over l.0, l.1 and l.2, which the producers then stand for")
        .raise();
}

void add_axis(const ir::Instruction& fill, const Expr& index, const Set& cells, BoxLoad& box) {
    const std::string& iname = index->name;
    std::optional<std::size_t> found;
    for (std::size_t axis = 0; axis < box.corner.size(); ++axis) {
        if (index->op != Op::Variable || !variables_in(box.corner[axis]).contains(iname)) continue;
        box.corner[axis] = simplify(box.corner[axis] - index);
        if (found || contains(box.axes, axis) || variables_in(box.corner[axis]).contains(iname))
            refuse_box(fill, cat("'{}' does not go along one axis of '{}'", iname, box.array->name));
        found = axis;
    }
    if (!found) refuse_box(fill, "its loops have been split");
    box.axes.push_back(*found);
    box.lengths.push_back(cells.range(Affine::name(iname)).high.value_or(0) + 1);
}

/// In one instruction: how many cells along each of the tile's axes.
std::vector<std::int64_t> piece_of(const BoxLoad& box, bool is_swizzled) {
    std::vector<std::int64_t> piece = box.lengths;
    if (is_swizzled) {
        std::fill(piece.begin(), piece.end() - 2, 1);
        piece.back() = swizzle::panel_bytes / static_cast<std::int64_t>(size_of(*box.tile->type));
    }
    std::int64_t& rows = piece[is_swizzled ? piece.size() - 2 : 0];
    while (rows > longest_box && rows % (2 * swizzle::panel_bytes / 2) == 0) rows /= 2;
    return piece;
}

std::vector<Expr> source_of(const BoxLoad& box, const std::vector<Expr>& cell, const Scope& scope) {
    std::vector<Expr> indices = box.corner;
    for (std::size_t axis = 0; axis < cell.size(); ++axis)
        indices[box.axes[axis]] = simplify(indices[box.axes[axis]] + cell[axis], scope.ranges());
    return indices;
}

/// How many neighbouring cells one access moves.
std::int64_t cells_in_a_chunk(const BoxLoad& box, const Scope& scope) {
    const auto size = static_cast<std::int64_t>(size_of(*box.array->type));
    if (box.axes.back() + 1 != box.corner.size()) return 1;
    // A chunk must also lie wholly inside the array or wholly outside.
    const std::int64_t bytes = std::gcd(row_alignment(*box.array, box.corner.back(), scope),
                                        row_alignment(*box.array, box.array->shape.back(), scope));
    const std::int64_t cells = std::gcd(bytes / size, std::gcd(box.lengths.back(), box.tile->shape.back()->integer));
    return cells * size < AsyncCopy::least_width ? 1 : cells;
}

Block zeros_into(const Expr& first_cell, std::int64_t cells, FunctionState& state) {
    const Type type = type_of(first_cell);
    if (cells == 1) return {{Assign{first_cell, state.typer.value_as(integer(0), type)}}};
    const Storage zeros{state.new_name("zeros"), type, {}, cells};
    return {{Declare{.storage = zeros, .is_zeroed = true}},
            {VectorMove{true, local_cell(zeros.name, type), first_cell, cells, zeros.bytes()}}};
}

/// By one thread.
Block fill_with_zeros(const BoxLoad& box, FunctionState& state) {
    std::vector<Expr> cell;
    for (std::size_t axis = 0; axis < box.lengths.size(); ++axis) cell.push_back(ir::variable(state.new_name("cell")));
    Block block = zeros_into(local_cell(box.tile->name, known_type(box.tile->type), cell), 1, state);
    for (std::size_t axis = cell.size(); axis-- > 0;)
        block = {{For{cell[axis]->name, integer(0), integer(box.lengths[axis]), false, std::move(block)}}};
    if (state.function.has_group_products()) block.push_back(perform(Intrinsic::FenceProxy));
    return block;
}

}  // namespace

std::optional<BoxLoad> as_box_load(const std::string& tile, const FunctionState& state) {
    const ir::Kernel& kernel = state.kernel;
    std::vector<const ir::Instruction*> fills;
    for (const auto& access : state.plan.accesses.at(tile))
        if (access.is_write) fills.push_back(&kernel.instructions[access.instruction]);
    const ir::Instruction& fill = *fills[0];
    if (any_of(fill.inames, [&](const auto& iname) { return kernel.tag(iname).kind == ir::Tag::Kind::Thread; }))
        return std::nullopt;
    const Expr source = inline_rules(fill.values[0]);
    if (source->op != Op::Element || source->args.empty() || fill.targets[0]->args.empty() ||
        !is_global_array(kernel.variable(source->name)) || !all_of(source->args, ir::is_affine) ||
        kernel.variable(source->name).type != kernel.variable(tile).type)
        refuse_box(fill, "its values are computed or gathered");
    BoxLoad box{&kernel.variable(tile), &kernel.variable(source->name), source->args};
    Set cells = fill.domain;
    for (const ir::Instruction* padding : std::vector(fills.begin() + 1, fills.end())) {
        const Set inside = may_be(lies_inside(*box.array, source->args), true);
        if (!variables_read(*padding).empty() || !same(padding->targets[0]->args, fill.targets[0]->args) ||
            !(padding->domain & inside & state.plan.context).is_empty())
            refuse_box(fill, "it is padded with zeros inside the array");
        cells = cells | padding->domain;
    }
    for (const auto& index : fill.targets[0]->args) add_axis(fill, index, cells & state.plan.context, box);
    return box;
}

bool suits_copy_engine(const BoxLoad& box, const Scope& scope) {
    const auto size = static_cast<std::int64_t>(size_of(*box.array->type));
    for (std::size_t axis = 0; axis < box.axes.size(); ++axis)
        if (box.lengths[axis] != box.tile->shape[axis]->integer || (axis > 0 && box.axes[axis] < box.axes[axis - 1]))
            return false;
    return box.axes.back() + 1 == box.corner.size() && box.lengths.back() * size % swizzle::chunk_bytes == 0 &&
           all_of(piece_of(box, scope.state().swizzled.contains(box.tile->name)),
                  [](std::int64_t length) { return length <= longest_box; }) &&
           can_copy_boxes(*box.array, box.corner, scope);
}

Block load_by_copy_engine(const BoxLoad& box, const Expr& ring, const Scope& scope) {
    FunctionState& state = scope.state();
    const bool is_swizzled = state.swizzled.contains(box.tile->name);
    const std::vector<std::int64_t> piece = piece_of(box, is_swizzled);
    std::vector<std::int64_t> in_array(box.corner.size(), 1);
    auto bytes = static_cast<std::int64_t>(size_of(*box.tile->type));
    FixedLoops pieces;
    std::vector<Expr> first;
    for (std::size_t axis = 0; axis < piece.size(); ++axis) {
        bytes *= in_array[box.axes[axis]] = piece[axis];
        const bool is_cut = piece[axis] < box.lengths[axis];
        if (is_cut) pieces.push_back({state.new_name("piece"), 0, box.lengths[axis] / piece[axis] - 1});
        first.push_back(is_cut ? integer(piece[axis]) * ir::variable(pieces.back().iname) : integer(0));
    }
    const Scope inner = inside(scope, pieces);
    Block loads = unrolled(
        pieces, {perform(Intrinsic::LoadBox, {integer(bytes), local_cell(box.tile->name, *box.tile->type, first),
                                              add_tensor_map(*box.array, in_array, is_swizzled, state), ring,
                                              box_corner(source_of(box, first, inner), inner)})});
    // An array with no cells has no tensor map.
    std::vector<Expr> has_cells;
    for (const auto& extent : box.array->shape) has_cells.push_back(make(Op::Greater, {extent, integer(0)}));
    const Expr test = open_parts(ir::conjunction(has_cells), scope);
    return test->op == Op::Boolean && test->integer != 0 ? loads
                                                         : branch(test, std::move(loads), fill_with_zeros(box, state));
}

Block load_by_threads(const BoxLoad& box, const FixedLoop& thread, const Scope& scope) {
    constexpr std::int64_t most_unrolled = 32;
    FunctionState& state = scope.state();
    const Type type = *box.tile->type;
    const std::int64_t cells = cells_in_a_chunk(box, scope);
    std::vector<std::int64_t> chunks = box.lengths;
    chunks.back() /= cells;
    const std::int64_t count = std::accumulate(chunks.begin(), chunks.end(), std::int64_t{1}, std::multiplies());
    const FixedLoop step{state.new_name(box.tile->name + "_step"), 0, ceil_divide(count, thread.length()) - 1};
    const Scope inner = knowing(scope, {thread, step});

    const Expr chunk = integer(thread.length()) * ir::variable(step.iname) + ir::variable(thread.iname);
    std::vector<Expr> cell(chunks.size());
    Expr rest = chunk;
    for (std::size_t axis = chunks.size(); axis-- > 0; rest = make(Op::FloorDivide, {rest, integer(chunks[axis])}))
        cell[axis] = simplify(integer(axis + 1 == chunks.size() ? cells : 1) *
                                  (axis == 0 ? rest : make(Op::Modulo, {rest, integer(chunks[axis])})),
                              inner.ranges());
    const Expr target = local_cell(box.tile->name, type, cell);
    const Expr source = local_cell(box.array->name, type, source_of(box, cell, inner));
    const std::int64_t width = cells * static_cast<std::int64_t>(size_of(type));
    const Statement copy = width < AsyncCopy::least_width ? Statement{Assign{target, source}}
                                                          : Statement{AsyncCopy{target, source, cells, width}};
    const auto each_chunk = [&](Block body) {
        if (count % thread.length() != 0) body = branch(make(Op::Less, {chunk, integer(count)}), std::move(body));
        return Block{
            {For{step.iname, integer(0), integer(step.length()), step.length() <= most_unrolled, std::move(body)}}};
    };
    std::vector<Expr> last_cell;
    for (const std::int64_t length : box.lengths) last_cell.push_back(integer(length - 1));
    const Expr is_whole =
        make(Op::And, {lies_inside(*box.array, box.corner), lies_inside(*box.array, source_of(box, last_cell, scope))});
    return branch(open_parts(is_whole, scope), each_chunk({copy}),
                  each_chunk(branch(open_parts(lies_inside(*box.array, source->args), inner), {copy},
                                    zeros_into(target, cells, state))));
}

}  // namespace polyc::codegen
