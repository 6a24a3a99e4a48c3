// Brings subscripts into a form in which their rows show.

#include "import/passes/passes.h"
#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

using ir::integer;

/// The condition of a choice between subscripts that are not affine, as in `a[flip ? j * m + i : i * n + j]`.
Expr choice_in(const Statement& statement) {
    Expr found;
    for (const Expr& expr : {statement.target, statement.value})
        visit(expr, [&](const Expr& node) {
            if (node->op != Op::Element) return;
            for (const auto& subscript : node->args)
                if (!found && has_node(subscript, Op::Select) && !ir::is_affine(subscript))
                    visit(subscript, [&](const Expr& part) {
                        if (!found && part->op == Op::Select && ir::is_affine_condition(part->args[0]))
                            found = part->args[0];
                    });
        });
    return found;
}

void split_by_choices(Statement& statement, int most_choices) {
    const Expr condition = statement.target && most_choices > 0 ? choice_in(statement) : nullptr;
    if (!condition) return;
    Statement split{.kind = Statement::Kind::If,
                    .value = condition,
                    .body = {statement},
                    .otherwise = {statement},
                    .where = statement.where};
    for (const bool holds : {true, false}) {
        Body& arm = holds ? split.body : split.otherwise;
        const auto chosen = [&](const Expr& part) {
            return part->op == Op::Select && same(part->args[0], condition) ? part->args[holds ? 1 : 2] : part;
        };
        rewrite_all(arm, [&](const Expr& node) {
            if (node->op != Op::Element) return node;
            return with_args(node,
                             mapped(node->args, [&](const Expr& subscript) { return rewrite(subscript, chosen); }));
        });
        split_by_choices(arm.front(), most_choices - 1);
    }
    statement = std::move(split);
}

void split_by_choices(Body& body) {
    constexpr int most_choices = 3;
    for (auto& statement : body) {
        split_by_choices(statement.body);
        split_by_choices(statement.otherwise);
        split_by_choices(statement, most_choices);
    }
}

class ProductSplitter {
  public:
    explicit ProductSplitter(Program& program) : program_(program) {}

    void run() {
        for_each_statement(program_.body, [&](Statement& statement) {
            while (statement.kind == Statement::Kind::Loop && can_split(statement)) {
                const Expr product = program_.loops.at(statement.iname).product;
                if (const Expr length = product ? row_length(statement.iname) : nullptr) {
                    split(statement, exact_quotient(product, length), length);
                } else if (!split_by_divisor(statement)) {
                    break;
                }
            }
        });
    }

  private:
    /// A condition or a bound on the whole counter would no longer be affine.
    bool can_split(Statement& loop) const {
        bool can = !loop.value;
        const auto tests_it = [&](const Expr& node) {
            return is_comparison(node->op) && !has_node(node, Op::Element) && variables_in(node).contains(loop.iname);
        };
        if (!can) return false;
        for_each_statement(loop.body, [&](const Statement& inner) {
            const Expr domain = inner.iname.empty() ? nullptr : program_.loops.at(inner.iname).domain;
            for (const Expr& expr : {inner.target, inner.value, domain})
                can = can && !(expr && has_node(expr, tests_it));
        });
        return can;
    }

    /// The steps that other loops, and the declaration, take through an array.
    std::vector<Expr> steps_through(const std::string& array, const std::vector<Access>& accesses) const {
        std::vector<Expr> steps;
        const std::vector<Expr>& shape = program_.variables.at(array).shape;
        Expr cells = integer(1);
        for (std::size_t axis = shape.size() - 1; axis > 0 && shape[axis]; --axis)
            steps.push_back(cells = cells * shape[axis]);
        for (const Access& access : accesses)
            for (const auto& iname : access.cell->name == array ? access.inames : std::vector<std::string>())
                if (const Expr& index = access.cell->args.back(); ir::is_index(index) && !ir::is_affine(index))
                    steps.push_back(slope_of(index, iname));
        return steps;
    }

    /// The factor of a loop's length that suits the arrays that it walks through. Null if it has no factors.
    Expr row_length(const std::string& iname) const {
        const Expr product = program_.loops.at(iname).product;
        const std::vector<Access> accesses = all_accesses(program_);
        for (const Access& access : accesses) {
            if (access.cell->args.empty() || !contains(access.inames, iname) || !ir::is_index(access.cell->args.back()))
                continue;
            const Expr own = slope_of(access.cell->args.back(), iname);
            if (is_integer(own, 0) || !program_.has_only_parameters(own)) continue;
            for (const Expr& step : steps_through(access.cell->name, accesses)) {
                Expr length = exact_quotient(step, own);
                if (length && ir::is_affine(length) && program_.has_only_parameters(length) &&
                    (length->op != Op::Integer || length->integer > 1) && exact_quotient(product, length))
                    return length;
            }
        }
        const std::vector<Expr> factors = factors_of(product);
        return factors.size() > 1 && all_of(factors, ir::is_affine) ? factors.back() : nullptr;
    }

    /// For an output at `(k % d) * n + k / d`. Each launch checks that `d` divides the number of turns.
    bool split_by_divisor(Statement& loop) {
        const Expr iname = ir::variable(loop.iname);
        Expr divisor;
        for_each_statement(loop.body, [&](const Statement& inner) {
            const Expr index = inner.target && inner.target->args.size() == 1 ? inner.target->args[0] : nullptr;
            if (divisor || !index || !ir::is_index(index)) return;
            visit(index, [&](const Expr& node) {
                if (node->op != Op::Modulo || !same(node->args[0], iname) || ir::is_affine(node)) return;
                const Expr quotient = make(Op::FloorDivide, node->args);
                if (program_.has_only_parameters(node->args[1]) && ir::is_affine(node->args[1]) &&
                    has_node(index, [&](const Expr& other) { return same(other, quotient); }))
                    divisor = node->args[1];
            });
        });
        if (!divisor) return false;
        const ir::Bounds ends = ir::bounds_of(program_.points_of(loop.iname), loop.iname);
        if (!is_integer(ends.low, 0) || !program_.has_only_parameters(ends.high)) return false;
        const Expr turns = ir::simplify(ends.high + integer(1));
        const Expr positive = make(Op::Maximum, {divisor, integer(1)});
        const std::string name = base_name(loop.iname);
        const Expr left = program_.add_size(name + "_left_over", make(Op::Modulo, {turns, positive}), Type::I64);
        program_.assume(ir::may_be(make(Op::Equal, {left, integer(0)}), true));
        split(loop, program_.add_size(name + "_rows", make(Op::FloorDivide, {turns, positive}), Type::I64), divisor);
        return true;
    }

    void split(Statement& loop, const Expr& rows, const Expr& length) {
        const Loop whole = program_.loops.at(loop.iname);
        const Expr row = ir::variable(program_.fresh(loop.iname));
        const Expr column = ir::variable(program_.fresh(loop.iname));
        const ir::Substitution as_index = {{loop.iname, row * length + column}};
        program_.assume(ir::may_be(make(Op::GreaterEqual, {length, integer(0)}), true));
        program_.loops[row->name] = {.domain = is_within(row, program_.with_sizes(rows)),
                                     .product = ir::is_affine(rows) ? nullptr : rows,
                                     .is_wide = whole.is_wide,
                                     .is_promised = whole.is_promised};
        program_.loops[column->name] = {.domain = is_within(column, length),
                                        .counter = whole.counter ? whole.counter : ir::variable(loop.iname),
                                        .is_promised = whole.is_promised};
        for (auto& entry : program_.loops)
            if (Expr& counter = entry.second.counter) counter = ir::simplify(substitute(counter, as_index));

        // As a value, it keeps its type.
        const Expr signed_length = rewrite(length, [&](const Expr& node) {
            return node->op == Op::Variable && type_of(program_, node) != Type::I32 ? cast(node, Type::I64) : node;
        });
        const Expr as_value = whole.is_wide ? cast(row, Type::I64) * signed_length + column
                                            : as_type(program_, row * signed_length + column, Type::I32);
        const auto take_apart = [&](const Expr& node) {
            const bool divides_it = (node->op == Op::FloorDivide || node->op == Op::Modulo) &&
                                    same(node->args, {ir::variable(loop.iname), length});
            return !divides_it ? node : node->op == Op::Modulo ? column : row;
        };
        const std::function<Expr(const Expr&)> put = [&](const Expr& node) {
            if (node->op == Op::Variable) return node->name == loop.iname ? as_value : node;
            return with_args(node, mapped(node->args, [&](const Expr& arg) {
                                 return node->op == Op::Element && ir::is_index(arg)
                                            ? substitute(rewrite(arg, take_apart), as_index)
                                            : put(arg);
                             }));
        };
        for_each_statement(loop.body, [&](Statement& inner) {
            for (Expr* expr : {&inner.target, &inner.value})
                if (*expr) *expr = put(*expr);
        });
        loop.body =
            Body{{.kind = Statement::Kind::Loop, .iname = column->name, .body = loop.body, .where = loop.where}};
        loop.iname = row->name;
    }

    Program& program_;
};

}  // namespace

void expose_rows(Program& program) {
    split_by_choices(program.body);
    ProductSplitter(program).run();
}

}  // namespace polyc::import
