#include "parse/reductions.h"

#include <utility>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/combiners.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

class ReductionLowering {
  public:
    ReductionLowering(ir::Kernel& kernel, DomainTree& domains, const UserLoops& loops, NameSet& used_ids)
        : kernel_(kernel), domains_(domains), loops_(loops), used_ids_(used_ids) {}

    void append(Instruction instruction) {
        if (instruction.targets.size() > 1)
            for (auto& value : instruction.values)
                while (value->op == Op::RuleUse) value = apply_rule(value);
        if (instruction.kind == Instruction::Kind::Assign && instruction.targets.size() > 1)
            return append_tuple(std::move(instruction));
        for (auto* list : {&instruction.values, &instruction.targets})
            for (auto& expr : *list) expr = hoist(expr, instruction, {});
        ir::check_loop_count(instruction.inames.size(), instruction.where);
        kernel_.instructions.push_back(std::move(instruction));
    }

  private:
    /// A combiner's last component is its own affair.
    std::size_t result_count(const Expr& reduction) const {
        return reduction->args.size() - (kernel_.combiners.contains(reduction->name) ? 2 : 1);
    }

    /// `value, index = argmax(...)` becomes an assignment for each. The last keeps the id, which others wait for.
    void append_tuple(Instruction last) {
        const Expr reduction = last.values[0];
        if (reduction->op != Op::Reduce || result_count(reduction) == 1)
            refuse(last.where,
                   "only argmin and argmax, reductions over tuples and calls of kernels have several results");
        const std::vector<Expr> targets = last.targets;
        if (targets.size() != result_count(reduction))
            refuse(last.where,
                   cat("'{}' has {} results, not {}", reduction->name, result_count(reduction), targets.size()));
        const bool has_index = !kernel_.combiners.contains(reduction->name);
        std::vector<Expr> results = reduce(reduction, last, {});
        if (has_index) results[1] = ir::make({.op = Op::Call, .name = ir::found_index.name, .args = {results[1]}});
        for (std::size_t i = 0; i < targets.size(); ++i) {
            Instruction one = last;
            if (i + 1 < targets.size()) one.id = claim_id(last.id + "_value", used_ids_);
            one.targets = {targets[i]};
            one.values = {results[i]};
            last.depends_on.push_back(one.id);
            append(std::move(one));
        }
    }

    /// `conditions` are those under which `expr` is evaluated, so a reduction reads nothing that it would not have.
    Expr hoist(const Expr& expr, Instruction& parent, const std::vector<Expr>& conditions) {
        if (!has_node(expr, Op::Reduce)) return expr;
        if (expr->op == Op::Reduce) {
            if (const std::size_t count = result_count(expr); count > 1)
                refuse(expr->where, cat("'{0}' has {1} results; assign them, as in '{2} = {0}(...)'", expr->name,
                                        count == 2 ? "two" : cat("{}", count),
                                        expr->name.starts_with("arg") ? "value, index" : "a, b"));
            return reduce(expr, parent, conditions)[0];
        }
        if (expr->op == Op::RuleUse) return hoist_from_rule(expr, parent, conditions);
        std::vector<Expr> args;
        for (const auto& arg : expr->args) {
            std::vector<Expr> inner = conditions;
            if (!args.empty() && (expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or))
                inner.push_back(
                    as_part_of(rules_, args.size() == 1 && expr->op != Op::Or ? args[0] : negation(args[0])));
            args.push_back(hoist(arg, parent, inner));
        }
        return with_args(expr, std::move(args));
    }

    /// The use stays, with accumulators in its body, so that it can still be precomputed.
    Expr hoist_from_rule(const Expr& use, Instruction& parent, const std::vector<Expr>& conditions) {
        std::vector<Expr> args = use->args;
        if (std::any_of(args.begin() + 1, args.end(), [](const Expr& arg) { return has_node(arg, Op::Reduce); }))
            return hoist(apply_rule(use), parent, conditions);
        rules_.push_back(use);
        args[0] = hoist(args[0], parent, conditions);
        rules_.pop_back();
        return with_args(use, std::move(args));
    }

    /// Adds the reduction's loops to `update`. One that is already open around it gets a copy under a new name.
    void add_loops(Instruction& update, const Expr& reduction) {
        const NameSet reduced = variables_in(reduction->args[0]);
        NameSet all = reduced;
        std::map<std::string, std::string> new_names;
        for (const auto& iname : update.inames) {
            const auto copy = copies_.find(iname);
            const std::string& original = copy == copies_.end() ? iname : copy->second;
            all.insert(original);
            new_names[original] = iname;
        }
        std::vector<std::string> ordered(reduced.begin(), reduced.end());
        std::sort(ordered.begin(), ordered.end(),
                  [&](const auto& a, const auto& b) { return domains_.position(a) < domains_.position(b); });
        for (const auto& iname : ordered) {
            std::string name = iname;
            if (update.has_iname(iname)) {
                name = kernel_.fresh_name(iname);
                kernel_.inames[name] = kernel_.inames.at(iname);
                copies_[name] = iname;
            }
            new_names[iname] = name;
            update.inames.push_back(name);
        }
        const auto renamed = [&](const std::string& name) {
            return new_names.contains(name) ? new_names.at(name) : name;
        };
        add_points(update, domains_.points_of(all).renamed(renamed), kernel_);
        for (auto& value : update.values) value = rename_free(value, reduced, new_names);
    }

    /// Leaves alone the names that an inner reduction binds again.
    static Expr rename_free(const Expr& expr, NameSet names, const std::map<std::string, std::string>& new_names) {
        if (expr->op == Op::Variable && names.contains(expr->name))
            return ir::variable(new_names.at(expr->name), expr->where);
        if (expr->op == Op::Reduce)
            for (const auto& bound : variables_in(expr->args[0])) names.erase(bound);
        auto args = mapped(expr->args, [&](const Expr& arg) { return rename_free(arg, names, new_names); });
        return args == expr->args ? expr : with_args(expr, std::move(args));
    }

    /// The reduced inames in which a scalar that the reduction reads, or that bounds it, is set, as in `<> t = a[k]`
    /// with `sum(k, t)`.
    NameSet loops_to_join(const Expr& reduction, const Instruction& parent) const {
        NameSet joined;
        NameSet read = ir::variables_read({.values = {as_part_of(rules_, reduction)}});
        read.merge(domains_.bounds_of(variables_in(reduction->args[0])));
        for (const auto& name : read)
            for (const auto& iname : reduction->args[0]->args)
                if (loops_.of_scalar.contains(name) && loops_.of_scalar.at(name).contains(iname->name) &&
                    !parent.has_iname(iname->name))
                    joined.insert(iname->name);
        return joined;
    }

    /// A reduction starts once all that its instruction waits for is done, which gives it a loop of its own. To run
    /// in the loops `joined`, it starts before them, and only its updates wait for what is in them.
    void join_loops(const NameSet& joined, Instruction& start, Instruction& update) const {
        if (joined.empty()) return;
        for (const auto& id : std::exchange(start.depends_on, {})) {
            const auto loops = loops_.of_instruction.find(id);
            // An earlier reduction of the same instruction may share the loops too.
            if (loops == loops_.of_instruction.end()) continue;
            const bool is_inside = any_of(joined, [&](const auto& iname) { return loops->second.contains(iname); });
            if (!is_inside) start.depends_on.push_back(id);
            update.depends_on.push_back(id);
        }
    }

    /// Returns the accumulators.
    std::vector<Expr> reduce(const Expr& reduction, Instruction& parent, const std::vector<Expr>& conditions) {
        AnalysisBudget::check();
        const std::string suffix = join(reduction->args[0]->args, "_", [](const Expr& iname) { return iname->name; });
        Instruction start = parent;
        start.kind = Instruction::Kind::Start;
        const auto combiner = kernel_.combiners.find(reduction->name);
        start.payload = ir::StepFacts{ir::parse_reduction(reduction->name).value_or(ir::Reduction::Sum),
                                      combiner == kernel_.combiners.end() ? nullptr : combiner->second};
        start.where = reduction->where;
        start.targets = start.values = start.predicates = {};
        for (std::size_t i = 1; i < reduction->args.size(); ++i) {
            const std::string name = kernel_.fresh_name(
                cat("{}_{}{}", reduction->name, suffix, i == 1 || start.step().combiner ? "" : "_index"));
            kernel_.variables[name] = {.name = name,
                                       .role = ir::Variable::Role::Accumulator,
                                       .space = ir::AddressSpace::Private,
                                       .where = start.where};
            start.targets.push_back(ir::element(name, {}, start.where));
        }
        const auto step = [&](Instruction::Kind kind, std::string_view role, const std::string& after) {
            Instruction next = start;
            next.kind = kind;
            next.id = claim_id(cat("{}_{}_{}", parent.id, suffix, role), used_ids_);
            next.depends_on = {after};
            return next;
        };
        start.id = claim_id(cat("{}_{}_init", parent.id, suffix), used_ids_);
        Instruction update = step(Instruction::Kind::Update, "update", start.id);
        Instruction finish = step(Instruction::Kind::Finish, "finish", update.id);
        update.values = {reduction->args.begin() + 1, reduction->args.end()};
        update.predicates = parent.predicates;
        for (const auto& condition : conditions) add_condition(update, condition);
        add_loops(update, reduction);
        if (!is_commutative(update))
            for (std::size_t depth = start.inames.size(); depth < update.inames.size(); ++depth)
                update.turn.push_back(ir::variable(update.inames[depth]));
        join_loops(loops_to_join(reduction, parent), start, update);
        parent.depends_on.push_back(finish.id);

        for (auto& value : update.values) value = as_part_of(rules_, value);
        std::vector<Expr> rules = std::exchange(rules_, {});
        append(start);
        append(std::move(update));
        rules_ = std::move(rules);
        append(std::move(finish));
        return start.targets;
    }

    ir::Kernel& kernel_;
    DomainTree& domains_;
    const UserLoops& loops_;
    NameSet& used_ids_;
    std::vector<Expr> rules_;                    ///< The uses around the expression at hand, outermost first.
    std::map<std::string, std::string> copies_;  ///< From each copy of an iname to that iname.
};

}  // namespace

Expr as_part_of(const std::vector<Expr>& uses, Expr part) {
    for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
        ir::Node node = **use;
        node.integer = 1;
        node.args[0] = std::move(part);
        part = make(std::move(node));
    }
    return part;
}

bool is_part_of_rule(const Expr& expr) {
    return expr->op == Op::RuleUse && expr->integer == 1;
}

std::string claim_id(const std::string& base, NameSet& used) {
    std::string id = base;
    // Ids are claimed in order, so a search by doubling finds the first free number quickly.
    std::size_t number = 0;
    for (std::size_t step = used.size(); step > 0; step /= 2)
        while (used.contains(cat("{}_{}", base, number + step - 1))) number += step;
    for (; used.contains(id); ++number) id = cat("{}_{}", base, number);
    used.insert(id);
    return id;
}

void add_condition(Instruction& instruction, const Expr& condition) {
    const Expr plain = inline_rules(condition);
    // After a predicate, a condition on indices still narrows the domain: neither has side effects.
    if (is_affine_condition(plain)) {
        instruction.domain = (instruction.domain & may_be(plain, true)).simplified();
    } else {
        instruction.predicates.push_back(condition);
    }
}

void add_points(Instruction& instruction, const Set& points, const ir::Kernel& kernel) {
    instruction.domain = instruction.domain.is_plainly_true() ? points : (instruction.domain & points).simplified();
    for (const auto& name : points.names()) {
        if (kernel.inames.contains(name) || kernel.is_parameter(name)) continue;
        if (instruction.writes(name))
            Refusal(instruction.where, cat("this instruction sets '{}', which bounds its own domain", name))
                .help(cat("put the iname that '{}' bounds in a domain of its own, and set it outside that loop", name))
                .raise();
        if (!instruction.has_bound(name)) instruction.bounds.push_back(ir::element(name, {}, instruction.where));
    }
}

void append_with_reductions(Instruction instruction, ir::Kernel& kernel, DomainTree& domains, const UserLoops& loops,
                            NameSet& used_ids) {
    instruction.statement = instruction.id;
    ReductionLowering(kernel, domains, loops, used_ids).append(std::move(instruction));
}

}  // namespace polyc::parse
