#include "parse/kernel_calls/views.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::parse {
namespace {

/// Each counter of a range in the subscripts becomes an axis.
void take_ranges(View& view) {
    std::map<std::int64_t, Expr> counters;
    view.cell = rewrite(view.cell, [&](const Expr& node) {
        if (node->op != Op::Slice) return node;
        counters[node->integer] = node;
        return ir::variable(cat(":{}", node->integer));
    });
    for (const auto& [axis, counter] : counters) {
        view.inames.push_back(cat(":{}", axis));
        view.firsts.push_back(ir::integer(0));
        const Expr length = counter->args.empty() ? nullptr : inline_rules(counter->args[0]);
        view.lengths.push_back(length && is_index(length) ? simplify(length) : length);
    }
}

/// Null unless all of them are indices.
Expr product_of(const std::vector<Expr>& lengths) {
    if (!all_of(lengths, [](const Expr& length) { return length && is_index(length); })) return nullptr;
    return simplify(ir::fold(Op::Multiply, lengths));
}

[[noreturn]] void refuse_rank(const CallSite& site, const ir::Variable& parameter, const View& view) {
    Refusal(view.cell->where, cat("'{}' has {} axes, but this sweeps {} inames; a slice is written as in a[k, :], or "
                                  "[i, j]: a[i, j]",
                                  parameter.name, parameter.shape.size(), view.inames.size()))
        .note(parameter.where, cat("this is '{}' in '{}'", parameter.name, site.callee.name))
        .help("a slice with another number of axes must have exactly as many cells")
        .raise();
}

void add_axis(const CallSite& site, View& view, const std::string& iname) {
    NameSet inames = to_name_set(site.call.inames);
    if (!inames.insert(iname).second)
        refuse(view.cell->where, cat("this call is in the loop over '{}', so it cannot also sweep it", iname));
    const Set points = site.domains.points_of(inames);
    ir::Bounds ends = ir::bounds_of(points.given(site.call.domain), iname);
    if (!ends.low || !ends.high) ends = ir::bounds_of(points, iname);
    const Expr length = simplify(ends.high - ends.low + ir::integer(1));
    const Expr is_in_range = ir::conjunction(
        {make(Op::LessEqual, {ends.low, ir::variable(iname)}), make(Op::LessEqual, {ir::variable(iname), ends.high})});
    if (!(site.call.domain & points.without({iname}) & may_be(is_in_range, true)).implies(points))
        refuse(view.cell->where, cat("the values of '{}' have gaps, so a slice cannot sweep it", iname));
    view.firsts.push_back(ends.low);
    view.lengths.push_back(length);
}

}  // namespace

Expr View::cell_at(const std::vector<Expr>& subscripts, const std::function<Expr(const Expr&)>& as_value) const {
    ir::Substitution swept;
    for (std::size_t axis = 0; axis < inames.size(); ++axis)
        swept[inames[axis]] = as_value(firsts[axis]) + subscripts[axis];
    return substitute(cell, swept);
}

View view_of(const CallSite& site, const ir::Variable& parameter, const Expr& given) {
    View view{.cell = is_slice(given) ? given->args[1] : given};
    if (view.cell->op != Op::Element)
        site.refuse_argument(parameter, given->where, cat("'{}' is an array, so it takes one", parameter.name));
    if (is_slice(given))
        for (const auto& iname : given->args[0]->args) view.inames.push_back(iname->name);
    for (const auto& name : ir::variables_read({.values = view.cell->args}))
        if (any_of(site.call.targets,
                   [&](const Expr& one) { return (is_slice(one) ? one->args[1] : one)->name == name; }))
            refuse(given->where, cat("a subscript here reads '{}', which the call writes", name));
    if (has_node(view.cell, Op::Reduce)) refuse(given->where, "a subscript in a call cannot hold a reduction");
    for (const auto& iname : view.inames) add_axis(site, view, iname);
    take_ranges(view);
    const bool is_one_cell = all_of(parameter.shape, [](const Expr& extent) { return is_integer(extent, 1); });
    if (view.inames.empty() ? !is_one_cell : parameter.shape.empty()) refuse_rank(site, parameter, view);
    return view;
}

Expr size_from_shapes(const CallSite& site, const Views& views, const ir::Variable& size) {
    for (const auto& name : site.callee.arguments) {
        if (!views.contains(name)) continue;
        const std::vector<Expr>& shape = site.callee.variable(name).shape;
        std::vector<Expr> lengths = views.at(name).lengths;
        if (shape.size() == 1 && lengths.size() > 1) lengths = {product_of(lengths)};
        for (std::size_t axis = 0; lengths.size() == shape.size() && axis < shape.size(); ++axis)
            if (lengths[axis] && shape[axis]->op == Op::Variable && shape[axis]->name == size.name)
                return lengths[axis];
    }
    site.refuse_argument(size, site.call.values[0]->where,
                         cat("no shape gives '{0}'; pass it, as in {0}=16", size.name));
}

void match_shape(const CallSite& site, const ir::Variable& parameter, View& view, const ir::Substitution& sizes,
                 const ir::Substitution& indices) {
    if (!view.lengths.empty() && view.lengths.size() != parameter.shape.size()) {
        view.other_shape = mapped(parameter.shape, [&](const Expr& one) { return substitute(one, sizes); });
        const Expr cells = product_of(view.lengths);
        const Expr wanted = product_of(view.other_shape);
        if (!cells || !wanted || !same(cells, wanted)) refuse_rank(site, parameter, view);
        return;
    }
    ir::Substitution by_name;
    for (const auto& [name, value] : indices) by_name[name.substr(1)] = value;
    for (std::size_t axis = 0; axis < view.lengths.size(); ++axis) {
        const Expr extent = substitute(parameter.shape[axis], by_name);
        const Expr& length = view.lengths[axis];
        // Where data decides, the subscripts are still checked against the whole array.
        if (!length || has_node(site.as_value(extent), Op::Element) || has_node(site.as_value(length), Op::Element))
            continue;
        const Set too_short = site.call.domain & site.kernel.context() &
                              may_be(make(Op::Less, {length, extent}), true) &
                              may_be(make(Op::Less, {ir::integer(0), extent}), true);
        if (!too_short.is_empty())
            site.refuse_argument(
                parameter, view.cell->where,
                cat("axis {} of '{}' is {} long, but {} sweeps only {} values", axis, parameter.name,
                    to_string(simplify(extent)),
                    view.inames[axis][0] == ':' ? "the slice" : cat("'{}'", view.inames[axis]), to_string(length)));
    }
}

View view_of_same_cells(const CallSite& site, const ir::Variable& parameter, const Expr& given, const View& written) {
    View read = view_of(site, parameter, given);
    std::vector<Expr> subscripts;
    for (std::size_t axis = 0; axis < read.inames.size(); ++axis) subscripts.push_back(ir::variable(cat("#{}", axis)));
    const auto agree = [&](const Expr& a, const Expr& b) {
        return same(a, b) ||
               (site.call.domain & site.kernel.context() & may_be(make(Op::NotEqual, {a, b}), true)).is_empty();
    };
    const auto subscripts_of = [&](const View& view) {
        return view.cell_at(subscripts, [](const Expr& first) { return first; })->args;
    };
    if (read.cell->name == written.cell->name && read.inames.size() == written.inames.size() &&
        written.other_shape.empty()) {
        const std::vector<Expr> cell = subscripts_of(read);
        if (std::equal(cell.begin(), cell.end(), subscripts_of(written).begin(), agree)) return read;
    }
    site.refuse_argument(
        parameter, given->where,
        cat("'{}' is given twice; an array that is read and written is the same on both sides", parameter.name));
}

}  // namespace polyc::parse
