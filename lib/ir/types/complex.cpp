#include "ir/types/complex.h"

#include <cmath>

#include "ir/types/combiners.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

constexpr std::string_view complex_functions =
    "real imag conj abs angle isnan isinf sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh";
constexpr const char* take_a_part = "take real(...), imag(...) or abs(...) of it";

bool is_real_in_disguise(const Expr& expr) {
    return is_made_of_parts(expr) && expr->args[1]->op == Op::Float && expr->args[1]->real == 0 &&
           !std::signbit(expr->args[1]->real);
}

void check_complex_operands(const Expr& typed) {
    if (!any_of(typed->args, has_complex_type)) return;
    const Op op = typed->op;
    if (op == Op::Cast) {
        if (has_complex_type(typed)) return;
        Refusal(typed->where, cat("this value is complex, and would lose its imaginary part as {}",
                                  type_name(known_type(typed->type))))
            .help(take_a_part)
            .raise();
    }
    if (is_made_of_parts(typed)) refuse(typed->where, "the parts of a complex number must be real");
    constexpr std::array operators = {Op::Select, Op::Negate, Op::Add,   Op::Subtract, Op::Multiply,
                                      Op::Divide, Op::Power,  Op::Equal, Op::NotEqual};
    if (op == Op::Call ? contains(split(complex_functions, ' '), typed->name) : contains(operators, op)) return;
    Refusal(typed->where, cat("'{}' takes no complex number", op == Op::Call ? typed->name : operator_symbol(op)))
        .help(take_a_part)
        .raise();
}

void check_reduction(const Instruction& update, const Typer& typer) {
    const auto cells = mapped(update.targets, [&](const Expr& target) { return typer.cell(target); });
    const Reduction reduction = update.step().reduction;
    if (!any_of(cells, has_complex_type) && !update.step().combiner) return;
    if (!update.step().combiner && reduction != Reduction::Sum && reduction != Reduction::Product)
        Refusal(update.values[0]->where,
                cat("'{}' takes no complex number, as they have no order", to_string(reduction)))
            .help(take_a_part)
            .raise();
    const std::vector<Expr> results = combined(update, cells, cells);
    for (std::size_t i = 0; i < results.size(); ++i)
        visit(typer.value_as(results[i], known_type(cells[i]->type)), check_complex_operands);
}

bool mentions_complex(const Expr& expr) {
    return has_node(expr, [](const Expr& node) { return is_made_of_parts(node) || has_complex_type(node); });
}

bool may_have_complex_values(const Kernel& kernel) {
    const auto has_complex = [](const auto& entry) { return entry.second.type && is_complex(*entry.second.type); };
    return any_of(kernel.variables, has_complex) || any_of(kernel.type_variables, has_complex) ||
           any_of(kernel.instructions, [](const Instruction& instruction) {
               const auto& combiner = instruction.step().combiner;
               return any_of(instruction.targets, mentions_complex) || any_of(instruction.values, mentions_complex) ||
                      any_of(instruction.predicates, mentions_complex) ||
                      (combiner && any_of(combiner->results, mentions_complex));
           });
}

void check_table(const Variable& table, const Typer& typer) {
    for (const auto& value : table.table().values) {
        const Expr cell = typer.value_as(value, known_type(table.type));
        visit(cell, check_complex_operands);
        if (has_complex_type(cell) && has_node(cell, [](const Expr& part) { return !std::isfinite(part->real); }))
            refuse(table.where, cat("the complex table '{}' cannot hold inf or nan", table.name));
    }
}

}  // namespace

Expr complex_literal(double real, double imaginary, std::optional<Type> type, const Location& where) {
    const auto part = [&](double value) {
        if (!type) return make({.op = Op::Float, .real = value});
        return make({.op = Op::Float, .real = round_to(value, part_of(*type)), .type = part_of(*type)});
    };
    return make({.op = Op::Call,
                 .name = complex_of_parts.name,
                 .type = type,
                 .args = {part(real), part(imaginary)},
                 .where = where});
}

bool has_complex_type(const Expr& typed) {
    return typed->type && is_complex(*typed->type);
}

Expr with_real_factor(const Expr& typed) {
    const auto& args = typed->args;
    if (typed->op != Op::Multiply && typed->op != Op::Divide) return typed;
    if (is_real_in_disguise(args[1])) return with_args(typed, {args[0], args[1]->args[0]});
    if (typed->op == Op::Multiply && is_real_in_disguise(args[0])) return with_args(typed, {args[1], args[0]->args[0]});
    return typed;
}

void check_complex_values(const Kernel& kernel, const Typer& typer) {
    if (!may_have_complex_values(kernel)) return;
    for (const auto& entry : kernel.variables)
        if (entry.second.role == Variable::Role::Table) check_table(entry.second, typer);
    for (const auto& instruction : kernel.instructions)
        located_at(instruction.where, [&] {
            for (const auto& typed : typer.expressions(instruction)) visit(typed, check_complex_operands);
            if (instruction.kind == Instruction::Kind::Update) check_reduction(instruction, typer);
        });
}

}  // namespace polyc::ir
