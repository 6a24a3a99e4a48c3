#include "import/passes/dependences.h"
#include "import/passes/passes.h"

namespace polyc::import {
namespace {

bool are_laid_out_alike(const Variable& a, const Variable& b) {
    return a.type == b.type && same(a.shape, b.shape) && same(a.strides, b.strides) &&
           (a.start && b.start ? same(a.start, b.start) : a.start == b.start);
}

/// Each instruction under a condition tests it again, unless the kernel writes what it reads.
bool may_be_read_late(const Access& read, const Access& write) {
    bool is_inside = false;
    Body arms = read.statement->body;
    arms.insert(arms.end(), read.statement->otherwise.begin(), read.statement->otherwise.end());
    std::size_t count = 0;
    for_each_statement(arms, [&](const Statement& inner) {
        ++count;
        is_inside = is_inside || (inner.target && inner.target->name == write.cell->name);
    });
    return is_inside && count > (read.statement->otherwise.empty() ? 1U : 2U);
}

bool can_be_in_place(const std::vector<Access>& writes, const std::vector<Access>& reads, const Set& context) {
    bool has_match = false;
    for (const Access& write : writes)
        for (const Access& read : reads) {
            has_match = has_match || same(write.cell->args, read.cell->args);
            Access late = write;
            // A statement reads before it writes.
            if (write.position == read.position) ++late.position;
            if (may_be_read_late(read, write) ||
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
    for (const auto& pair : as_written.empty() ? Aliases() : possible_aliases(program))
        if (contains(as_written, pair)) program.variables.at(pair.first).may_alias.push_back(pair.second);
}

}  // namespace polyc::import
