#include <utility>

#include "import/passes/dependences.h"
#include "import/passes/passes.h"
#include "ir/affine_conversion.h"

namespace polyc::import {
namespace {

bool are_laid_out_alike(const Variable& a, const Variable& b) {
    return a.type == b.type && same(a.shape, b.shape) && same(a.strides, b.strides) &&
           (a.start && b.start ? same(a.start, b.start) : a.start == b.start);
}

/// Each instruction under an `if` tests it again, unless the kernel writes what it reads. In place, one of them may
/// thus see what another has written.
bool tests_after_write(const Statement& test, const std::string& output) {
    Body arms = test.body;
    arms.insert(arms.end(), test.otherwise.begin(), test.otherwise.end());
    bool is_inside = false;
    std::size_t count = 0;
    for_each_statement(arms, [&](const Statement& inner) {
        ++count;
        is_inside = is_inside || (inner.target && inner.target->name == output);
    });
    return test.kind == Statement::Kind::If && is_inside && count > 1;
}

/// In a temporary, a condition would no longer say anything of the inames.
bool can_hold(const Expr& condition) {
    return ir::may_be(condition, true).is_plainly_true() && ir::may_be(condition, false).is_plainly_true();
}

void hold_tests(Program& program, Body& body, const std::string& output, const std::string& input) {
    for (auto test = body.begin(); test != body.end(); ++test) {
        hold_tests(program, test->body, output, input);
        hold_tests(program, test->otherwise, output, input);
        if (!names_read(program, *test).contains(input) || !tests_after_write(*test, output)) continue;
        const Expr held = ir::element(program.add_temporary("holds", Type::Bool, test->where));
        body.insert(test, {.target = held, .value = std::exchange(test->value, held), .where = test->where});
    }
}

bool can_be_in_place(const std::vector<Access>& writes, const std::vector<Access>& reads, const Set& context) {
    bool has_match = false;
    for (const Access& write : writes)
        for (const Access& read : reads) {
            has_match = has_match || same(write.cell->args, read.cell->args);
            Access late = write;
            // A statement reads before it writes.
            if (write.position == read.position) ++late.position;
            if ((tests_after_write(*read.statement, write.cell->name) && !can_hold(read.statement->value)) ||
                !(conflicts(write, read) & ordered(late, read, true) & context).is_empty())
                return false;
        }
    return has_match;
}

}  // namespace

Aliases possible_aliases(const Program& program) {
    std::map<std::string, std::vector<Access>> reads;
    std::map<std::string, std::vector<Access>> writes;
    for (auto& access : all_accesses(program))
        if (program.variables.at(access.cell->name).can_alias)
            (access.is_write ? writes : reads)[access.cell->name].push_back(std::move(access));
    Aliases found;
    for (const auto& output : program.arguments)
        for (const auto& input : program.arguments)
            if (writes.contains(output) && !reads.contains(output) && reads.contains(input) &&
                !writes.contains(input) &&
                are_laid_out_alike(program.variables.at(output), program.variables.at(input)) &&
                can_be_in_place(writes.at(output), reads.at(input), program.context))
                found.emplace_back(output, input);
    return found;
}

void allow_aliases(Program& program, const Aliases& as_written) {
    for (const auto& pair : as_written.empty() ? Aliases() : possible_aliases(program)) {
        if (!contains(as_written, pair)) continue;
        program.variables.at(pair.first).may_alias.push_back(pair.second);
        hold_tests(program, program.body, pair.first, pair.second);
    }
}

}  // namespace polyc::import
