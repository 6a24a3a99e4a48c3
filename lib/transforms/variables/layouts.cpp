// How the axes of arrays are laid out.

#include "ir/index_math.h"
#include "parse/text/generators.h"
#include "parse/text/lexer.h"
#include "support/limits.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

/// With a wish for each of its axes.
ir::Variable& array_to_lay_out(ir::Kernel& kernel, const std::string& name) {
    ir::Variable& array = require_variable(kernel, name);
    array.axes.resize(array.shape.size());
    return array;
}

std::size_t axis_number(const ir::Variable& array, std::int64_t axis) {
    if (axis < 0 || axis >= std::ssize(array.shape))
        refuse({}, cat("'{}' has {} axes, so it has no axis {}", array.name, array.shape.size(), axis));
    return static_cast<std::size_t>(axis);
}

void require_one_for_each_axis(const ir::Variable& array, const Names& names) {
    if (names.names.size() != array.shape.size())
        refuse({}, cat("'{}' has {} axes, not {}", array.name, array.shape.size(), names.names.size()));
}

void split_axis(ir::Kernel& kernel, const std::string& name, std::size_t axis, std::int64_t count, bool is_c_order) {
    ir::Variable& array = array_to_lay_out(kernel, name);
    const Expr step = ir::integer(count);
    const std::size_t outer = is_c_order ? axis : axis + 1;
    const auto part = [&](Op op, const Expr& index) {
        const Expr value = make(op, {index, step}, index->where);
        return is_index(value) ? simplify(value) : value;
    };
    const Expr extent = std::exchange(array.shape[axis], step);
    array.shape =
        inserted(array.shape, outer, extent ? part(Op::FloorDivide, extent + ir::integer(count - 1)) : nullptr);
    ir::Variable::Axis whole = array.axes[axis];
    if (!whole.name.empty()) {
        array.axes[axis].name += "_inner";
        whole.name += "_outer";
    }
    array.axes = inserted(array.axes, outer, whole);
    rewrite_all_cells(kernel, name, [&](const Expr& cell) {
        std::vector<Expr> indices = cell->args;
        indices[axis] = part(Op::Modulo, cell->args[axis]);
        return with_args(cell, inserted(indices, outer, part(Op::FloorDivide, cell->args[axis])));
    });
}

void tag_array_axes(ir::Kernel& kernel, const Call& call) {
    const Names tags = call.names("dim_tags");
    for (const auto& name : call.names("ary_names").names) {
        ir::Variable& array = array_to_lay_out(kernel, name);
        require_one_for_each_axis(array, tags);
        const int rank = static_cast<int>(array.shape.size());
        for (int axis = 0; axis < rank; ++axis) array.axes[axis].level = parse::level_of(tags.names[axis], axis, rank);
        if (array.role == Role::Argument && rank > 0) array.edit_argument().is_strided = true;
    }
}

const Declaration declared_tag_array_axes("tag_array_axes(ary_names: names, dim_tags: names)", tag_array_axes,
                                          "Orders the axes of arrays in memory.");

void set_array_axis_names(ir::Kernel& kernel, const Call& call) {
    const Names names = call.names("dim_names");
    for (const auto& name : call.names("ary_names").names) {
        ir::Variable& array = array_to_lay_out(kernel, name);
        require_one_for_each_axis(array, names);
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
            array.axes[axis].name = parse::checked_name(names.names[axis]);
    }
}

const Declaration declared_set_array_axis_names("set_array_axis_names(ary_names: names, dim_names: names)",
                                                set_array_axis_names,
                                                "Names axes, for the inames that add_prefetch and buffer_array make.");

void add_padding(ir::Kernel& kernel, const Call& call) {
    const std::int64_t align_bytes = call.integer("align_bytes");
    if (align_bytes < 1 || align_bytes > 1 << 20)
        refuse({}, cat("align_bytes must be from 1 to 2**20, not {}", align_bytes));
    ir::Variable& array = array_to_lay_out(kernel, call.text("variable"));
    array.axes[axis_number(array, call.integer("axis"))].align_bytes = align_bytes;
    if (array.role == Role::Argument) array.edit_argument().is_strided = true;
}

const Declaration declared_add_padding("add_padding(variable: text, axis: integer, align_bytes: integer)", add_padding,
                                       "Pads the stride of an axis to a multiple of so many bytes.");

void split_array_axis(ir::Kernel& kernel, const Call& call) {
    const Names arrays = call.names("array_names");
    const std::int64_t axis = call.integer("axis_nr");
    const std::int64_t count = call.integer("count");
    const std::string order = call.text("order");
    if (count < 1 || count > 1 << 30) refuse({}, cat("the count must be from 1 to 2**30, not {}", count));
    if (order != "C" && order != "F") refuse({}, cat(R"(the order is "C" or "F", not '{}')", order));
    for (const auto& given : arrays.names) {
        const ir::Variable& array = require_variable(kernel, given);
        const std::string& name = array.name;
        const std::size_t number = axis_number(array, axis);
        const auto is_alias = [&](const auto& entry) { return contains(entry.second.argument().may_alias, name); };
        if (array.argument().has_declared_strides)
            refuse({}, cat("an axis of '{}' cannot be split, since its strides are declared", name));
        if (array.role == Role::Table || array.argument().has_batch_axes || !array.argument().may_alias.empty() ||
            any_of(kernel.variables, is_alias) || number + array.temporary().copy_axes >= array.shape.size() ||
            array.shape.size() >= limits::list_length)
            refuse({}, cat("this axis of '{}' cannot be split: the array is a table, batched, aliased or privatized",
                           name));
        if (count == 1) continue;
        const auto split = [&](ir::Kernel& any) { split_axis(any, name, number, count, order == "C"); };
        if (array.is_temporary()) {
            split(kernel);
        } else {
            change_meaning(kernel, split);
        }
    }
}

const Declaration declared_split_array_axis(
    "split_array_axis(array_names: names, axis_nr: integer, count: integer, order: text = 'C')", split_array_axis,
    "Splits an axis of arrays in two.", {.reshapes = "array_names"});

}  // namespace
}  // namespace polyc::transforms
