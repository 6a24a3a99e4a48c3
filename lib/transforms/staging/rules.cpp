// Making rules of expressions and of assignments, and expanding them.

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/origins.h"
#include "ir/types/typing.h"
#include "parse/names.h"
#include "parse/text/lexer.h"
#include "schedule/instances.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

using ir::Access;
using ir::is_rule_parameter;
using schedule::Instance;
using schedule::may_agree;

/// If `expr` fits `pattern`, returns it with the pattern's parameters in place of what they stand for, which goes
/// into `bound`. Operands may swap where that is exact, but sums and products are not regrouped.
Expr unify(const Expr& pattern, const Expr& expr, ir::Substitution& bound) {
    AnalysisBudget::check();
    if (pattern->op == Op::Variable && is_rule_parameter(pattern->name)) {
        const auto [entry, is_new] = bound.try_emplace(pattern->name, expr);
        return is_new || same(entry->second, expr) ? pattern : nullptr;
    }
    if (pattern->op != expr->op || pattern->name != expr->name || pattern->integer != expr->integer ||
        pattern->real != expr->real || pattern->args.size() != expr->args.size() ||
        (expr->op == Op::Cast && pattern->type != expr->type))
        return nullptr;
    for (const bool swaps : {false, true}) {
        if (swaps && expr->op != Op::Add && expr->op != Op::Multiply) break;
        ir::Substitution tried = bound;
        std::vector<Expr> args;
        for (std::size_t i = 0; i < expr->args.size() && (i == 0 || args.back()); ++i)
            args.push_back(unify(pattern->args[i], expr->args[swaps ? 1 - i : i], tried));
        if (contains(args, nullptr)) continue;
        bound = std::move(tried);
        return with_args(expr, std::move(args));
    }
    return nullptr;
}

std::vector<Expr> identity_of(const Instance& instance, const Expr& cell) {
    std::vector<Expr> identity = instance.own(cell->version);
    append(identity, instance.own(cell->args));
    return identity;
}

/// One assignment, as a rule. Reads that use it happen later than the assignment did, which no stamp can say. So unlike
/// other transforms, this one proves for itself that they get the same values.
class Definition {
  public:
    Definition(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses, const Access& write,
               const Inames& extra, std::string rule)
        : kernel_(kernel),
          accesses_(accesses),
          write_(kernel, write, "'d"),
          rule_(std::move(rule)),
          extra_(extra),
          value_(unfolded(kernel, write_.instruction().values[0], write.domain)) {
        std::vector<Expr> subscripts = write.expr->args;
        for (const auto& iname : extra) subscripts.push_back(ir::variable(iname));
        for (const auto& subscript : subscripts) {
            parameters_.push_back(ir::variable(ir::rule_parameter(rule_, parameters_.size())));
            names_.push_back(subscript->op == Op::Variable ? subscript->name
                                                           : cat("{}_dim_{}", write.expr->name, names_.size()));
        }
        solve_inames(subscripts);
    }

    const std::string& rule() const { return rule_; }
    const std::vector<std::string>& parameter_names() const { return names_; }
    const Instruction& instruction() const { return write_.instruction(); }
    NameSet inputs() const { return ir::variables_read({.values = {value_}}); }
    /// Whether it is arithmetic on indices that a launch has not seen in any subscript or condition, and may need 64
    /// bits.
    bool is_wide_index() const {
        return is_index(value_) && any_of(variables_in(value_), [&](const std::string& name) {
                   return kernel_.is_parameter(name) &&
                          ir::widened(kernel_.variable(name).type.value_or(plain_integer)) != Type::I32;
               });
    }

    /// Whether each execution of `read` gets the value that the rule gives.
    bool feeds(const Access& read) const {
        const Instruction& user = kernel_.instructions[read.instruction];
        if (!is_inside(user, shared_) || !is_inside(user, extra_) ||
            !all_of(write_.access().expr->args, ir::is_affine) ||
            (!all_of(read.expr->args, ir::is_affine) && needs_indices()))
            return false;
        return all_of(Instance::stamped(kernel_, accesses_, read, "'r"), [&](const Instance& reader) {
            const Set flows = reader.set() & write_.set() & kernel_.context() & comes_first(write_, reader) &
                              may_agree(identity_of(write_, write_.access().expr), identity_of(reader, read.expr));
            Inames kept = shared_;
            append(kept, extra_);
            const Set in_step = may_agree(write_.own(version_of(kept)), reader.own(version_of(kept)));
            const Set pairs = flows & in_step;
            // Any other read of a temporary with one writer finds nothing there.
            const bool is_only_source = is_only_writer() && flows.implies(in_step);
            return (is_only_source || is_last_source(reader, pairs)) && inputs_last(reader, pairs);
        });
    }

    /// What replaces a read of the variable.
    Expr use_for(const Expr& cell) const {
        std::vector<Expr> args = {body()};
        append(args, cell->args);
        for (const auto& iname : extra_) args.push_back(ir::variable(iname));
        return ir::make({.op = Op::RuleUse,
                         .name = rule_,
                         .args = std::move(args),
                         .where = cell->where,
                         .origin = {cell->origin.number}});
    }

  private:
    const ir::Variable& variable() const { return kernel_.variable(write_.access().expr->name); }

    /// Each iname becomes a function of the rule's parameters, or else is the reader's own.
    void solve_inames(const std::vector<Expr>& subscripts) {
        const Set equations = may_agree(parameters_, subscripts);
        for (const auto& iname : instruction().inames) {
            const auto solve = [&](const Set& relation) {
                return relation
                    .onto([&](const std::string& name) {
                        return name == iname || is_rule_parameter(name) || kernel_.is_parameter(name) ||
                               contains(shared_, name);
                    })
                    .solved_for(iname);
            };
            auto value = solve(equations);
            if (!value) value = solve(equations & instruction().domain);
            if (value) {
                solved_[iname] = ir::to_expr(*value);
            } else {
                shared_.push_back(iname);
            }
        }
    }

    Expr body() const {
        ir::Substitution stamp;
        for (std::size_t depth = 0; 2 * depth + 1 < instruction().stamp.time.size(); ++depth)
            stamp[schedule::stamp_iname(depth)->name] = instruction().stamp.time[2 * depth + 1];
        Expr value = simplify_subscripts(substitute(substitute(value_, stamp), solved_));
        // An index that already has the variable's type stays bare, so that subscripts that use it are affine.
        const NameSet names = variables_in(value_);
        const auto is_narrow = [&](const std::string& name) {
            return !kernel_.is_parameter(name) || kernel_.variable(name).type.value_or(plain_integer) == Type::I32;
        };
        const bool is_inferred = !variable().type && variable().type_variable.empty() && is_only_writer();
        if (is_index(value) && !names.empty() && !is_unsigned_arithmetic(kernel_, value) &&
            (is_inferred || (variable().type == Type::I32 && all_of(names, is_narrow))))
            return value;
        return ir::make({.op = Op::Cast, .name = variable().name, .args = {value}, .where = value->where});
    }

    /// Whether the body uses its parameters as more than subscripts: in versions, or as values of their own type.
    bool needs_indices() const {
        bool needs = false;
        const std::function<void(const Expr&)> search = [&](const Expr& expr) {
            needs = needs || (expr->op == Op::Variable && is_rule_parameter(expr->name));
            for (const auto& part : expr->version) search(part);
            for (const auto& arg : expr->args)
                if (expr->op != Op::Element || arg->op != Op::Variable) search(arg);
        };
        search(inline_rules(body()));
        return needs;
    }

    bool is_only_writer() const {
        const auto& all = accesses_.at(variable().name);
        return variable().is_temporary() &&
               std::count_if(all.begin(), all.end(), [](const Access& access) { return access.is_write; }) == 1;
    }

    /// Whether something writes `cell` of the assignment after it, or with `or_ties` in it, and before `reader`.
    bool is_overwritten(const Expr& cell, const Instance& reader, const Set& pairs, bool or_ties) const {
        return any_of(accesses_.at(cell->name), [&](const Access& access) {
            return access.is_write &&
                   any_of(Instance::stamped(kernel_, accesses_, access, "'w"), [&](const Instance& other) {
                       return !(pairs & other.set() &
                                may_agree(identity_of(write_, cell), identity_of(other, access.expr)) &
                                schedule::precedes(write_.stamp(), other.stamp(), or_ties) & comes_first(other, reader))
                                   .is_empty();
                   });
        });
    }

    bool is_last_source(const Instance& reader, const Set& pairs) const {
        const Set fed = pairs.onto([](const std::string& name) { return !name.ends_with("'d"); });
        return instruction().predicates.empty() && instruction().bounds.empty() &&
               all_of(reader.access().expr->args, ir::is_affine) && (reader.set() & kernel_.context()).implies(fed) &&
               !is_overwritten(write_.access().expr, reader, pairs, false);
    }

    /// A tile is as old as its readers, so it can serve a later one only if what it holds never changes.
    bool never_changes(const std::string& name) const {
        const Role role = kernel_.variable(name).role;
        return all_of(kernel_.instructions, [&](const Instruction& writer) {
            return !writer.writes(name) ||
                   (role == Role::Derived && all_of(variables_read(writer), [&](const auto& input) {
                        return input != name && never_changes(input);
                    }));
        });
    }

    bool inputs_last(const Instance& reader, const Set& pairs) const {
        bool last = all_of(instruction().bounds,
                           [&](const Expr& bound) { return !variables_in(value_).contains(bound->name); });
        visit(inline_rules(value_), [&](const Expr& node) {
            if (node->op != Op::Element || !last || never_changes(node->name)) return;
            const Role role = kernel_.variable(node->name).role;
            last = role != Role::Derived && role != Role::Buffer && !is_overwritten(node, reader, pairs, true) &&
                   all_of(accesses_.at(node->name), [&](const Access& access) {
                       return role != Role::Accumulator || !kernel_.instructions[access.instruction].stamp.empty();
                   });
        });
        return last;
    }

    const ir::Kernel& kernel_;
    const ir::AccessesByVariable& accesses_;
    Instance write_;
    std::string rule_;
    Inames extra_;
    Expr value_;
    std::vector<Expr> parameters_;
    std::vector<std::string> names_;
    ir::Substitution solved_;
    Inames shared_;
};

std::vector<Definition> definitions_of(const ir::Kernel& before, const ir::AccessesByVariable& accesses,
                                       const std::string& variable, const Inames& extra, ir::Kernel& kernel) {
    std::vector<Definition> definitions;
    for (const auto& access : accesses.at(variable)) {
        if (!access.is_write) continue;
        const Instruction& writer = before.instructions[access.instruction];
        if (writer.kind != Instruction::Kind::Assign || writer.stamp.empty() || writer.assignment().is_atomic ||
            !writer.stamp.conditions.empty() || before.variable(variable).temporary().copy_axes > 0)
            refuse({},
                   cat("'{}' cannot become a rule: it is atomic or privatized, or a transform writes it", variable));
        if (!is_inside(writer, extra)) refuse({}, cat("'{}' is not inside all of {}", writer.id, join(extra)));
        definitions.emplace_back(before, accesses, access, extra, kernel.fresh_name(variable + "_subst"));
        kernel.rules[definitions.back().rule()] = {definitions.back().parameter_names(), writer.where};
    }
    if (definitions.empty()) refuse({}, cat("nothing assigns to '{}'", variable));
    return definitions;
}

/// Removes the assignments to a temporary that only they still read.
void remove_if_unread(ir::Kernel& kernel, const std::string& variable) {
    if (!kernel.variable(variable).is_temporary() || any_of(kernel.instructions, [&](const Instruction& other) {
            return !other.writes(variable) && touches(other, variable);
        }))
        return;
    NameSet inputs;
    for (const auto& writer : std::vector(kernel.instructions)) {
        if (!writer.writes(variable)) continue;
        inputs.merge(variables_read(writer));
        remove_instruction(kernel, writer.id);
    }
    remove_unread_reductions(kernel, inputs);
    retire_variable(kernel, variable);
}

void extract_subst(ir::Kernel& kernel, const Call& call) {
    const std::string name = call.text("subst_name");
    const std::string pattern_text = call.text("template");
    const Names parameters = call.names("parameters");
    if (name.empty()) refuse({}, "the rule needs a name");
    new_name(kernel, name, "");
    ir::Substitution placeholders;
    for (const auto& parameter : parameters.names)
        if (!parse::is_identifier(parameter) ||
            !placeholders.emplace(parameter, ir::variable(ir::rule_parameter(name, placeholders.size()))).second)
            refuse({}, cat("'{}' cannot be a parameter, or is listed twice", parameter));
    const Expr pattern = rewrite(parse::resolve_expression(pattern_text, kernel, placeholders), [&](const Expr& node) {
        const auto found = kernel.variables.find(node->op == Op::Variable || node->op == Op::Element ? node->name : "");
        return found != kernel.variables.end() && found->second.argument().fixed_value
                   ? found->second.argument().fixed_value
                   : node;
    });
    for (const auto& [parameter, placeholder] : placeholders) {
        if (same(pattern, placeholder)) refuse({}, "a template that is only a parameter would match everything");
        if (!variables_in(pattern).contains(placeholder->name))
            refuse({}, cat("'{}' does not use the parameter '{}'", pattern_text, parameter));
    }

    bool is_used = false;
    const std::function<Expr(const Expr&)> extract = [&](const Expr& expr) {
        ir::Substitution bound;
        std::vector<Expr> args = {unify(pattern, expr, bound)};
        if (!args[0]) {
            args = mapped(expr->args, extract);
            return args == expr->args ? expr : with_args(expr, std::move(args));
        }
        is_used = true;
        for (std::size_t i = 0; i < bound.size(); ++i) args.push_back(extract(bound.at(ir::rule_parameter(name, i))));
        return ir::make({.op = Op::RuleUse,
                         .name = name,
                         .args = std::move(args),
                         .where = expr->where,
                         .origin = {expr->origin.number}});
    };
    const Selection selection(kernel, call.text("within"));
    for (auto& instruction : kernel.instructions)
        if (selection.has(instruction) && !instruction.assignment().is_atomic &&
            instruction.assignment().stored_buffer.empty())
            rewrite_reads(instruction, extract);
    if (!is_used)
        Refusal({}, cat("no expression matches '{}'", pattern_text))
            .help("'a * b * c' is '(a * b) * c', which does not hold 'b * c'")
            .raise();
    kernel.rules[name] = {parameters.names, call.where()};
}

const Declaration declared_extract_subst(
    "extract_subst(subst_name: text, template: text, parameters: names = None, within: text = None)", extract_subst,
    "Makes a rule of each expression that matches a template.");

void assignment_to_subst(ir::Kernel& kernel, const Call& call) {
    const std::string variable = call.text("lhs_name");
    const Names extra_arguments = call.names("extra_arguments");
    require_variable(kernel, variable);
    require_inames(kernel, extra_arguments);
    const Selection selection(kernel, call.text("within"));
    const ir::Kernel before = kernel;
    ir::AccessesByVariable accesses = accesses_by_variable(before);
    const std::vector<Access>& own = accesses[variable];
    const auto definitions = definitions_of(before, accesses, variable, extra_arguments.names, kernel);

    std::map<std::size_t, std::vector<const Access*>, std::greater<>> reads;
    for (const auto& access : own) {
        const Instruction& user = before.instructions[access.instruction];
        if (!access.is_write && !user.writes(variable) && selection.has(user) && !user.has_bound(variable))
            reads[access.instruction].push_back(&access);
    }
    // From the back, so that the instructions of a reduction move no reader that is still to come.
    for (const auto& [index, cells] : reads) {
        const auto source = std::find_if(definitions.rbegin(), definitions.rend(), [&, &all = cells](const auto& one) {
            return all_of(all, [&](const Access* read) { return one.feeds(*read); });
        });
        if (source == definitions.rend())
            Refusal({}, cat("'{}' cannot become a rule: no one assignment gives all that '{}' reads of it, from inputs "
                            "that are unchanged by then",
                            variable, before.instructions[index].statement_id()))
                .note(cells[0]->expr->where, "it is read here")
                .help("leave this reader out with 'within'")
                .raise();
        Instruction& user = kernel.instructions[index];
        rewrite_reads(user, [&](const Expr& expr) {
            return rewrite(expr, [&](const Expr& node) {
                return node->op == Op::Element && node->name == variable ? source->use_for(node) : node;
            });
        });
        const NameSet inputs = source->inputs();
        for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
            Instruction& other = kernel.instructions[i];
            if (i > index && any_of(inputs, [&](const std::string& name) { return other.writes(name); }))
                add_once(other.depends_on, user.id);
        }
        fold_reductions(kernel, index);
        kernel.is_remapped = kernel.is_remapped || source->is_wide_index();
    }
    remove_if_unread(kernel, variable);
}

const Declaration declared_assignment_to_subst(
    "assignment_to_subst(lhs_name: text, extra_arguments: names = None, within: text = None, "
    "unused force_retain_argument: flag = False)",
    assignment_to_subst, "Replaces reads of a variable by a rule that computes the value that was assigned.");

void expand_subst(ir::Kernel& kernel, const Call& call) {
    const std::string within = call.text("within");
    const Selection selection(kernel, within, within.find('>') != std::string::npos);
    for (auto& instruction : kernel.instructions) {
        std::vector<std::string> rules;
        const std::function<Expr(const Expr&)> expand = [&](const Expr& expr) {
            if (!has_node(expr, Op::RuleUse)) return expr;
            const bool is_use = expr->op == Op::RuleUse;
            std::vector<Expr> args = expr->args;
            for (std::size_t i = is_use ? 1 : 0; i < args.size(); ++i) args[i] = expand(args[i]);
            if (!is_use) return with_args(expr, std::move(args));
            rules.push_back(expr->name);
            const bool is_picked = selection.has(instruction, rules);
            args[0] = expand(args[0]);
            rules.pop_back();
            return is_picked ? apply_rule(with_args(expr, std::move(args))) : with_args(expr, std::move(args));
        };
        rewrite_reads(instruction, expand);
    }
}

const Declaration declared_expand_subst("expand_subst(within: text = None)", expand_subst,
                                        "Replaces uses of rules by their bodies.");

}  // namespace
}  // namespace polyc::transforms
