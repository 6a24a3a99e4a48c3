#include "domain/budget.h"
#include "import/passes/passes.h"
#include "import/types.h"

namespace polyc::import {
namespace {

/// Joins the assignments of a scalar that reach a common read. Each group becomes a temporary.
class Webs {
  public:
    explicit Webs(Program& program) : program_(program) {}

    void separate() {
        follow(program_.body, {}, true);
        for_each_statement(program_.body, [&](Statement& statement) {
            const auto rename = [&](const Expr& node) {
                const auto source = sources_.find({&statement, node->name});
                if (node->op != Op::Element || source == sources_.end()) return node;
                return ir::element(name_of(source->second, node->name), {}, node->where);
            };
            if (statement.value) statement.value = rewrite(statement.value, rename);
            if (!statement.target) return;
            statement.target = is_scalar(statement.target->name)
                                   ? ir::element(name_of(&statement, statement.target->name))
                                   : rewrite(statement.target, rename);
        });
    }

  private:
    using Assignment = const Statement*;
    using Reaching = std::map<std::string, std::set<Assignment>>;

    bool is_scalar(const std::string& name) const {
        const Variable& variable = program_.variables.at(name);
        return variable.role == Variable::Role::Temporary && variable.shape.empty();
    }

    static Reaching merged(Reaching a, Reaching b) {
        for (auto& [name, assignments] : b) a[name].merge(assignments);
        return a;
    }

    Assignment root_of(Assignment assignment) {
        while (parents_.contains(assignment)) assignment = parents_.at(assignment);
        return assignment;
    }

    /// The first group keeps the name, which is all that the bound of a loop has.
    std::string name_of(Assignment assignment, const std::string& name) {
        const auto [entry, is_new] = names_.try_emplace(root_of(assignment), name);
        if (is_new && !taken_.insert(name).second) {
            entry->second = program_.fresh(name);
            program_.variables[entry->second] = program_.variables.at(name);
        }
        return entry->second;
    }

    void join_sources(const Statement& reader, Reaching& reaching) {
        for (const auto& name : names_read(program_, reader)) {
            if (!is_scalar(name)) continue;
            if (reaching[name].empty()) refuse(reader.where, cat("'{}' is read before it is set", base_name(name)));
            const Assignment root = sources_[{&reader, name}] = root_of(*reaching[name].begin());
            for (const Assignment other : reaching[name])
                if (root_of(other) != root) parents_[root_of(other)] = root;
        }
    }

    /// The assignments that reach the end of `body`.
    Reaching follow(const Body& body, Reaching reaching, bool joins) {
        for (const auto& statement : body) {
            AnalysisBudget::check();
            if (joins) join_sources(statement, reaching);
            if (statement.kind == Statement::Kind::If) {
                reaching =
                    merged(follow(statement.body, reaching, joins), follow(statement.otherwise, reaching, joins));
            } else if (statement.kind == Statement::Kind::Loop) {
                reaching = merged(std::move(reaching), follow(statement.body, {}, false));
                if (joins) join_sources(statement, reaching);
                if (joins) follow(statement.body, reaching, true);
            } else if (is_scalar(statement.target->name)) {
                reaching[statement.target->name] = {&statement};
            }
        }
        return reaching;
    }

    Program& program_;
    std::map<Assignment, Assignment> parents_;
    std::map<std::pair<const Statement*, std::string>, Assignment> sources_;
    std::map<Assignment, std::string> names_;
    NameSet taken_;
};

/// Adds what the needed statements read. Returns whether there are any.
bool mark_needed(const Program& program, const Body& body, NameSet& needed) {
    bool is_any_needed = false;
    for (const auto& statement : body) {
        AnalysisBudget::check();
        bool is_needed = mark_needed(program, statement.body, needed);
        is_needed = mark_needed(program, statement.otherwise, needed) || is_needed;
        if (!is_needed && !(statement.target && needed.contains(statement.target->name))) continue;
        needed.merge(names_read(program, statement));
        is_any_needed = true;
    }
    return is_any_needed;
}

void sweep(Body& body, const NameSet& needed) {
    for (auto& statement : body) {
        sweep(statement.body, needed);
        sweep(statement.otherwise, needed);
        if (!statement.body.empty() || statement.otherwise.empty()) continue;
        std::swap(statement.body, statement.otherwise);
        statement.value = statement.value->op == Op::Not ? statement.value->args[0] : negation(statement.value);
    }
    body.remove_if([&](const Statement& statement) {
        return statement.target ? !needed.contains(statement.target->name) : statement.body.empty();
    });
}

/// A kernel must set a scalar on every path to a read, where C only must on the paths that are taken.
void define_undefined(Program& program) {
    NameSet defined;
    for_each_statement(program.body, [&](const Statement& statement) {
        if (statement.target && statement.value) defined.insert(statement.target->name);
    });
    for_each_statement(program.body, [&](Statement& statement) {
        if (statement.target && !statement.value)
            statement.value = converted_literal(ir::integer(0), program.variables.at(statement.target->name).type);
        for (const auto& name : names_read(program, statement))
            if (program.variables.at(name).role == Variable::Role::Temporary && !defined.contains(name))
                refuse(statement.where, cat("'{}' is read before it is set", base_name(name)));
    });
}

}  // namespace

void remove_unused(Program& program) {
    NameSet needed = to_name_set(program.arguments);
    for (std::size_t count = 0; count != needed.size();) {
        count = needed.size();
        mark_needed(program, program.body, needed);
    }
    sweep(program.body, needed);
}

void set_outside_loops(Program& program) {
    NameSet read;
    NameSet set;
    const std::function<void(const Body&)> survey = [&](const Body& body) {
        for (const auto& statement : body) {
            if (statement.kind == Statement::Kind::Loop) continue;
            const NameSet names = names_read(program, statement);
            read.insert(names.begin(), names.end());
            if (statement.target && !names.contains(statement.target->name)) set.insert(statement.target->name);
            survey(statement.body);
            survey(statement.otherwise);
        }
    };
    survey(program.body);
    for (const auto& name : read)
        if (const Variable& scalar = program.variables.at(name);
            scalar.role == Variable::Role::Temporary && scalar.shape.empty() && !set.contains(name))
            program.body.push_front({.target = ir::element(name),
                                     .value = converted_literal(ir::integer(0), scalar.type),
                                     .where = scalar.where});
}

void separate_scalars(Program& program) {
    remove_unused(program);
    Webs(program).separate();
    remove_unused(program);
    define_undefined(program);
}

}  // namespace polyc::import
