// How the axes of arrays are laid out.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/typing.h"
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

void split_array_dim(ir::Kernel& kernel, const Call& call) {
    const std::int64_t count = call.integer("count");
    Inames inames;
    // From the back, since a split renumbers the axes after it.
    std::vector<ArrayAxis> axes = to_array_axes(call.value("arrays_and_axes"));
    std::stable_sort(axes.begin(), axes.end(), [](const ArrayAxis& a, const ArrayAxis& b) { return a.axis > b.axis; });
    for (const auto& [given, axis, order] : axes) {
        const ir::Variable& array = require_variable(kernel, given);
        const std::size_t number = axis_number(array, axis);
        ir::AccessesByVariable accesses = accesses_by_variable(kernel);
        for (const auto& access : accesses[array.name])
            if (const Expr& index = access.expr->args[number];
                index->op == Op::Variable && kernel.inames.contains(index->name))
                add_once(inames, index->name);
        apply_call(kernel, make_call("split_array_axis", {array.name, axis, count, order}, call.where()));
    }
    if (!call.flag("auto_split_inames") || count == 1) return;
    for (const auto& iname : inames) {
        std::vector<Literal> arguments = {iname, count};
        append(arguments, to_keywords(call.value("split_kwargs")));
        apply_call(kernel, make_call("split_iname", arguments, call.where()));
    }
}

const Declaration declared_split_array_dim(
    "split_array_dim(arrays_and_axes: array_axes, count: integer, auto_split_inames: flag = True, "
    "split_kwargs: keywords = None)",
    split_array_dim, "Splits an axis of arrays in two, and the inames that run along it.",
    {.reshapes = "arrays_and_axes", .chooses_tags = true});

/// The ends of a temporary's subscripts on one axis, in terms of the parameters. They are null if data decides.
ir::Bounds ends_of_axis(const ir::Kernel& kernel, const std::vector<ir::Access>& accesses, const ir::Variable& array,
                        std::size_t axis) {
    if (array.shape[axis]) return {ir::integer(0), simplify(array.shape[axis] - ir::integer(1))};
    const std::string cell = "#cell";
    Set cells = Set::empty();
    for (const auto& access : accesses) {
        const Set reaches = may_be(make(Op::Equal, {ir::variable(cell), access.expr->args[axis]}), true);
        cells = (cells | projected(kernel, access.domain & kernel.context() & reaches, {cell})).simplified();
    }
    const Interval range = cells.range(Affine::name(cell));
    return range.is_bounded() ? ir::Bounds{ir::integer(*range.low), ir::integer(*range.high)}
                              : ir::bounds_of(cells, cell);
}

void add_padding_to_avoid_bank_conflicts(ir::Kernel& kernel, const Call& /*call*/) {
    const auto is_on_threads = [&](const std::string& name) {
        return kernel.inames.contains(name) &&
               (kernel.tag(name).kind == TagKind::Thread || kernel.tag(name).kind == TagKind::AnyThread);
    };
    for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
        ir::Variable& array = kernel.variables.at(name);
        const bool is_shared = array.space == ir::AddressSpace::Local ||
                               (array.space == ir::AddressSpace::Automatic && any_of(accesses, [&](const auto& access) {
                                    return any_of(variables_in(access.expr), is_on_threads);
                                }));
        const auto is_laid_out = [](const ir::Variable::Axis& axis) { return axis.level || axis.align_bytes > 1; };
        if (!array.is_temporary() || !is_shared || array.shape.size() < 2 || any_of(array.axes, is_laid_out)) continue;
        const ir::Bounds ends = ends_of_axis(kernel, accesses, array, array.shape.size() - 1);
        const Expr length = ends.low && ends.high ? simplify(ends.high - ends.low + ir::integer(1)) : nullptr;
        if (!length || length->op != Op::Integer || length->integer % 2 != 0 || length->integer > 1 << 20) continue;
        // The least multiple of an odd number of bytes that holds whole cells has that many cells, whatever their type.
        array_to_lay_out(kernel, name).axes[array.shape.size() - 2].align_bytes = length->integer + 1;
    }
}

const Declaration declared_add_padding_to_avoid_bank_conflicts(
    "add_padding_to_avoid_bank_conflicts(unused device: text = None)", add_padding_to_avoid_bank_conflicts,
    "Gives the rows of arrays in local memory an odd length, so that a column lies in different banks.");

/// One array has one type, so a schedule that put two types into it would change values.
void require_one_type(const ir::Kernel& kernel, const std::vector<std::string>& names) {
    for (const Type iname_type : {Type::I32, Type::I64}) {
        ir::Kernel typed = kernel;
        if (!all_of(names, [&](const std::string& name) { return kernel.variable(name).type.has_value(); }))
            infer_types(typed, iname_type);
        for (const auto& name : names)
            if (typed.variable(name).type != typed.variable(names[0]).type)
                Refusal({}, cat("'{}' and '{}' may have different types", names[0], name))
                    .help("declare them with one type")
                    .raise();
    }
}

void concatenate_arrays(ir::Kernel& kernel, const Call& call) {
    const std::vector<std::string> names = call.names("array_names").names;
    if (names.empty() || to_name_set(names).size() < names.size()) refuse({}, "list each array once");
    const ir::Variable first = require_variable(kernel, names[0]);
    const std::size_t axis = axis_number(first, call.integer("axis_nr"));
    for (const auto& name : names) {
        const ir::Variable& part = require_variable(kernel, name);
        if (part.role != Role::Temporary || part.temporary().copy_axes > 0 || !part.temporary().storage.empty())
            refuse({}, cat("'{}' is not one of the kernel's own temporaries, or is privatized or aliased", name));
        if (part.shape.size() != first.shape.size() || part.space != first.space)
            refuse({}, cat("'{}' and '{}' differ in their number of axes or their address space", first.name, name));
    }
    require_one_type(kernel, names);
    const std::string joined =
        add_temporary_like(kernel, first.name, new_name(kernel, call.text("new_name"), "concatenated_array"),
                           Role::Temporary, call.where());
    ir::Variable& whole = kernel.variables.at(joined);
    whole.space = first.space;
    whole.shape = first.shape;
    whole.is_array = true;
    Expr length = ir::integer(0);
    for (const auto& name : names) {
        const ir::Variable& part = kernel.variable(name);
        for (std::size_t other = 0; other < whole.shape.size(); ++other)
            if (whole.shape[other] && (!part.shape[other] || !same(part.shape[other], whole.shape[other])))
                whole.shape[other] = nullptr;
        const ir::Bounds ends = ends_of_axis(kernel, accesses_by_variable(kernel)[name], part, axis);
        if (!ends.low || !ends.high) refuse({}, cat("the length of '{}' depends on data, so declare its shape", name));
        const Expr shift = simplify(length - ends.low);
        length =
            simplify(length + make(Op::Maximum, {simplify(ends.high - ends.low + ir::integer(1)), ir::integer(0)}));
        rewrite_all_cells(kernel, name, [&](const Expr& cell) {
            std::vector<Expr> indices = cell->args;
            indices[axis] = indices[axis] + shift;
            return with(with_args(cell, std::move(indices)), &ir::Node::name, joined);
        });
        retire_variable(kernel, name);
    }
    whole.shape[axis] = length;
}

const Declaration declared_concatenate_arrays(
    "concatenate_arrays(array_names: names, new_name: text = None, axis_nr: integer = 0)", concatenate_arrays,
    "Puts temporaries end to end along one axis of a new one.");

}  // namespace
}  // namespace polyc::transforms
