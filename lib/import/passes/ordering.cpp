#include "import/passes/passes.h"

#include "domain/budget.h"

namespace polyc::import {
namespace {

struct Assignment {
    const Statement* statement = nullptr;
    NameSet reads;  ///< With what its loops and conditions read.
    std::vector<std::pair<const Statement*, bool>> arms;
    std::vector<bool> waits_for;
    std::vector<std::size_t> listed;
    bool lists_all = false;
    std::string id;

    const std::string& target() const { return statement->target->name; }
};

void collect(const Program& program, const Body& body, const Assignment& around, std::vector<Assignment>& all) {
    for (const auto& statement : body) {
        Assignment inside = around;
        inside.statement = &statement;
        inside.reads.merge(names_read(program, statement));
        if (statement.kind == Statement::Kind::Assign) all.push_back(inside);
        if (statement.kind != Statement::Kind::Assign && statement.value) inside.arms.emplace_back(&statement, true);
        collect(program, statement.body, inside, all);
        if (statement.otherwise.empty()) continue;
        inside.arms.back().second = false;
        collect(program, statement.otherwise, inside, all);
    }
}

/// Whether `reader` reads what `writer` writes, if only in a call in place.
bool reads_from(const Program& program, const Assignment& reader, const Assignment& writer) {
    return reader.reads.contains(writer.target()) ||
           any_of(program.variables.at(writer.target()).may_alias,
                  [&](const auto& input) { return reader.reads.contains(input); });
}

bool conflict(const Program& program, const Assignment& a, const Assignment& b) {
    const bool are_in_opposite_arms =
        any_of(a.arms, [&](const auto& arm) { return contains(b.arms, std::pair(arm.first, !arm.second)); });
    return !are_in_opposite_arms &&
           (a.target() == b.target() || reads_from(program, a, b) || reads_from(program, b, a));
}

}  // namespace

std::map<const Statement*, std::string> ordering_options(const Program& program) {
    std::vector<Assignment> all;
    collect(program, program.body, {}, all);
    std::map<std::string, std::vector<std::size_t>> writers;
    for (std::size_t i = 0; i < all.size(); ++i) writers[all[i].target()].push_back(i);

    for (std::size_t i = 0; i < all.size(); ++i) {
        AnalysisBudget::check();
        Assignment& later = all[i];
        later.waits_for.resize(all.size());
        const auto wait_for = [&](std::size_t earlier) {
            later.waits_for[earlier] = true;
            for (std::size_t j = 0; j < earlier; ++j)
                if (all[earlier].waits_for[j]) later.waits_for[j] = true;
        };
        // .knl makes it wait for the only writer of what it reads, even for one that C runs later.
        std::vector<std::size_t> implied;
        for (const auto& name : later.reads)
            if (writers[name].size() == 1 && writers[name][0] != i) implied.push_back(writers[name][0]);
        later.lists_all = any_of(implied, [&](std::size_t writer) { return writer > i; });
        for (const std::size_t writer : implied) {
            // That does not hold for a condition that the writer is under too.
            const bool is_sure =
                all[writer].arms.empty() || names_read(program, *later.statement).contains(all[writer].target());
            if (!later.lists_all && is_sure) wait_for(writer);
        }
        for (std::size_t earlier = i; earlier-- > 0;) {
            if (later.waits_for[earlier] || !conflict(program, all[earlier], later)) continue;
            later.listed.insert(later.listed.begin(), earlier);
            all[earlier].id = "s";
            wait_for(earlier);
        }
    }

    std::map<const Statement*, std::string> options;
    int ids = 0;
    for (auto& assignment : all) {
        std::vector<std::string> parts;
        if (!assignment.id.empty()) parts.push_back("id=" + (assignment.id += std::to_string(ids++)));
        if (assignment.lists_all || !assignment.listed.empty())
            parts.push_back(cat("dep={}{}", assignment.lists_all ? "*" : "",
                                join(assignment.listed, ":", [&](std::size_t earlier) { return all[earlier].id; })));
        if (assignment.statement->is_atomic) parts.emplace_back("atomic");
        if (!parts.empty()) options[assignment.statement] = join(parts);
    }
    return options;
}

}  // namespace polyc::import
