#include "parse/declarations.h"

#include <limits>

#include "ir/index_math.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "parse/constants.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

Expr table_value(const ir::Variable& table, const Expr& item) {
    Expr value = rewrite(item, [](const Expr& node) {
        if (node->op == Op::Variable && named_constant(node)) return named_constant(node);
        if (node->op == Op::Call && node->name == "complex" && node->args.size() == 2)
            return fold_constants(with(node, &ir::Node::name, ir::complex_of_parts.name));
        if (node->op != Op::Divide) return fold_constants(node);
        const Expr one = ir::make({.op = Op::Float, .real = 1});
        const Expr dividend = fold_constants(make(Op::Multiply, {one, node->args[0]}));
        return fold_constants(with_args(node, {dividend, node->args[1]}));
    });
    if (is_complex_literal(value)) return value;
    if (value->op != Op::Integer && value->op != Op::Float && value->op != Op::Boolean)
        refuse(item->where,
               table.role == ir::Variable::Role::Table ? "a table holds numbers" : "a temporary starts with numbers");
    const bool holds_integers = table.type && !is_inexact(*table.type);
    if (holds_integers && (value->op == Op::Float || (value->type != table.type && !fits(value->integer, *table.type))))
        refuse(item->where, cat("this value is not of the type of '{}', {}", table.name, type_name(*table.type)));
    return value;
}

}  // namespace

std::string count_of(std::size_t count, std::string_view noun) {
    return cat("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Expr named_constant(const Expr& name) {
    if (name->name != "inf" && name->name != "nan") return nullptr;
    using Limits = std::numeric_limits<double>;
    return ir::make({.op = Op::Float,
                     .real = name->name == "inf" ? Limits::infinity() : Limits::quiet_NaN(),
                     .where = name->where});
}

Expr resolve_size(const Expr& extent) {
    Expr resolved = rewrite(extent, [](const Expr& node) {
        const bool is_minimum = node->name == "minimum" || node->name == "min";
        if (node->op == Op::Call && node->args.size() == 2 &&
            (is_minimum || node->name == "maximum" || node->name == "max"))
            return make(is_minimum ? Op::Minimum : Op::Maximum, node->args, node->where);
        return fold_constants(node);
    });
    if (!is_index(resolved))
        refuse(extent->where, "an extent is integer arithmetic on parameters: +, -, *, //, %, minimum and maximum");
    return resolved;
}

Expr resolve_extent(const Expr& extent) {
    Expr resolved = resolve_size(extent);
    if (resolved->op == Op::Integer && resolved->integer < 0) refuse(extent->where, "an extent cannot be negative");
    return resolved;
}

void fill_table(ir::Variable& table, const Expr& values) {
    std::int64_t cells = 1;
    for (const auto& extent : table.shape) {
        if (extent->op != Op::Integer) refuse(extent->where, "the extents of a table must be constants");
        cells = located_at(extent->where, [&] { return checked_multiply(cells, extent->integer); });
    }
    const std::function<void(const Expr&, std::size_t)> flatten = [&](const Expr& item, std::size_t axis) {
        if (item->op == Op::List) {
            const bool is_flat = axis == 0 && (item->args.empty() || item->args[0]->op != Op::List);
            if (!is_flat && (axis >= table.shape.size() || std::ssize(item->args) != table.shape[axis]->integer))
                refuse(item->where, cat("this list does not have the shape of '{}'", table.name));
            for (const auto& inner : item->args) flatten(inner, axis + 1);
            return;
        }
        table.edit_table().values.push_back(table_value(table, item));
    };
    flatten(values, 0);
    if (std::ssize(table.table().values) != cells || cells == 0)
        refuse(values->where, cat("'{}' has {}, but there are {}", table.name, count_of(cells, "cell"),
                                  count_of(table.table().values.size(), "value")));
}

void add_initializer(KernelSyntax& syntax, ir::Kernel& kernel, const std::string& name, const Expr& values) {
    const ir::Variable& temporary = kernel.variable(name);
    const Location& where = temporary.where;
    if (contains(temporary.shape, nullptr)) refuse(where, cat("'{}' has values, so it needs a shape", name));
    ir::check_loop_count(temporary.shape.size(), where);
    std::vector<Expr> indices;
    for (const auto& extent : temporary.shape) {
        const std::string iname = kernel.fresh_name(cat("{}_init_{}", name, indices.size()));
        kernel.inames[iname] = {.where = where};
        indices.push_back(ir::variable(iname, where));
        add_domain(syntax, {{{iname, where}}, is_within(indices.back(), extent), where});
    }
    Statement statement{.targets = {{ir::element(name, indices, where)}},
                        .options = {.id_prefix = name + "_init"},
                        .is_initializer = true,
                        .where = where};
    if (values->op == Op::List) {
        ir::Variable table = temporary;
        table.role = ir::Variable::Role::Table;
        table.space = ir::AddressSpace::Automatic;
        fill_table(table, values);
        table.name = kernel.fresh_name(name + "_initial");
        statement.value = ir::element(table.name, indices, where);
        kernel.variables[statement.value->name] = std::move(table);
    } else {
        statement.value = table_value(temporary, values);
    }
    add_statement(syntax, std::move(statement));
}

}  // namespace polyc::parse
