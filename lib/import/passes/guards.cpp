// A kernel keeps a condition on an array that it writes in a temporary, which says nothing of the inames. So in
// `if (i + 1 < n && a[i] > a[i + 1])`, the arm has to test `i + 1 < n` again to be seen to stay in bounds.

#include <utility>

#include "import/passes/passes.h"
#include "import/types.h"
#include "ir/affine_conversion.h"

namespace polyc::import {
namespace {

bool may_leave_bounds(const Program& program, const Statement& statement, const Set& around) {
    return any_of(accesses_in(program, statement, around), [&](const Access& access) {
        const auto& shape = program.variables.at(access.cell->name).shape;
        for (std::size_t axis = 0; axis < access.cell->args.size(); ++axis) {
            const Expr is_inside = is_within(access.cell->args[axis], shape.at(axis));
            if (ir::is_affine_condition(is_inside) && !(access.domain & ir::may_be(is_inside, false)).is_empty())
                return true;
        }
        return false;
    });
}

void repeat_guards_in(Program& program, Body& body, const NameSet& written, const Set& around) {
    for (Statement& statement : body) {
        if (statement.kind == Statement::Kind::Loop)
            repeat_guards_in(program, statement.body, written, around & program.points_of(statement.iname));
        if (statement.kind != Statement::Kind::If) continue;
        const bool is_held =
            any_of(names_read(program, statement), [&](const std::string& name) { return written.contains(name); });
        for (const bool holds : {true, false}) {
            Body& arm = holds ? statement.body : statement.otherwise;
            const Set implied = ir::may_be(statement.value, holds);
            const auto relies_on_it = [&](const Statement& one) { return may_leave_bounds(program, one, around); };
            const bool is_needed = is_held && !implied.is_plainly_true() && any_of(arm, relies_on_it);
            repeat_guards_in(program, arm, written, is_held && !is_needed ? around : around & implied);
            if (!is_needed) continue;
            Statement guard{.kind = Statement::Kind::If,
                            .value = ir::to_expr(implied.simplified()),
                            .body = std::exchange(arm, {}),
                            .where = statement.where};
            arm.push_back(std::move(guard));
        }
    }
}

}  // namespace

void repeat_guards(Program& program) {
    NameSet written;
    for_each_statement(program.body, [&](const Statement& statement) {
        if (statement.target) written.insert(statement.target->name);
    });
    repeat_guards_in(program, program.body, written, program.context);
}

}  // namespace polyc::import
