#include "transforms/staging/unfolding.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "parse/reductions.h"
#include "support/limits.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;

/// The instruction of one kind that writes an accumulator. Null unless there is exactly one.
const Instruction* step_of(const ir::Kernel& kernel, const std::string& accumulator, Kind kind) {
    const Instruction* found = nullptr;
    for (const auto& instruction : kernel.instructions) {
        if (instruction.kind != kind || !instruction.writes(accumulator)) continue;
        if (found != nullptr) return nullptr;
        found = &instruction;
    }
    return found;
}

class Unfolder {
  public:
    explicit Unfolder(const ir::Kernel& kernel) : kernel_(kernel) {}

    /// `rules` are the uses whose bodies `expr` is in, outermost first.
    Expr unfold(const Expr& expr, const Set& domain, std::vector<Expr> rules) const {
        if (!reads_accumulator(expr)) return expr;
        if (is_accumulator(expr)) return unfold_reduction(expr, domain, rules);
        std::vector<Expr> args = expr->args;
        for (std::size_t i = expr->op == Op::RuleUse ? 1 : 0; i < args.size(); ++i) {
            const Expr condition = condition_for(expr, expr->args, i);
            args[i] = unfold(
                args[i], condition ? domain & may_be(inline_rules(parse::as_part_of(rules, condition)), true) : domain,
                rules);
        }
        if (expr->op == Op::RuleUse) {
            rules.push_back(expr);
            args[0] = unfold(args[0], domain, rules);
        }
        return with_args(expr, std::move(args));
    }

  private:
    bool is_accumulator(const Expr& node) const {
        return node->op == Op::Element && kernel_.variable(node->name).role == Role::Accumulator;
    }
    bool reads_accumulator(const Expr& expr) const {
        return has_node(expr, [&](const Expr& node) { return is_accumulator(node); });
    }

    /// Whether a value reads what is made anew inside these loops.
    bool is_tied_to(const Expr& value, const NameSet& loops) const {
        bool is_tied = false;
        const auto is_loop = [&](const std::string& name) { return loops.contains(name); };
        visit(inline_rules(value), [&](const Expr& node) {
            if (node->op != Op::Element || !kernel_.variable(node->name).is_temporary()) return;
            for (const auto& part : node->version) is_tied = is_tied || any_of(variables_in(part), is_loop);
            is_tied = is_tied || (node->args.empty() && any_of(kernel_.instructions, [&](const Instruction& writer) {
                                      return writer.writes(node->name) && any_of(writer.inames, is_loop);
                                  }));
        });
        return is_tied;
    }

    Expr unfold_reduction(const Expr& accumulator, const Set& domain, const std::vector<Expr>& rules) const {
        AnalysisBudget::check();
        const Instruction* start = step_of(kernel_, accumulator->name, Kind::Start);
        const Instruction* update = step_of(kernel_, accumulator->name, Kind::Update);
        if (start == nullptr || update == nullptr || step_of(kernel_, accumulator->name, Kind::Finish) == nullptr ||
            update->targets.size() != 1 || !accumulator->args.empty() || !start->values.empty() ||
            update->bounds.size() != start->bounds.size() || !is_inside(*update, start->inames))
            return accumulator;
        std::vector<Expr> inames;
        NameSet own;
        for (const auto& iname : update->inames)
            if (!start->has_iname(iname) && own.insert(iname).second) inames.push_back(ir::variable(iname));
        const Set around = domain.without(own) & kernel_.context();
        // Constraints that name no other loop are the same for all uses of a rule.
        Set range =
            update->domain.onto([&](const auto& name) { return own.contains(name) || kernel_.is_parameter(name); });
        if (!(around & range).implies(update->domain)) range = update->domain;

        Expr value = update->values[0];
        for (Expr part = value; !rules.empty() && parse::is_part_of_rule(part); part = part->args[0])
            if (part->name == rules.back()->name) value = part->args[0];
        value = unfold(value, update->domain, rules);
        // What merges the parts of a split reduction can move only with those parts.
        if (is_tied_to(value, own) || (!update->stamp.conditions.empty() && value->op != Op::Reduce))
            return accumulator;
        return ir::make({.op = Op::Reduce,
                         .name = accumulator->name,
                         .args = {make(Op::List, inames), ir::to_expr(range.given(around).simplified()), value},
                         .where = accumulator->where});
    }

    const ir::Kernel& kernel_;
};

class Folder {
  public:
    explicit Folder(ir::Kernel& kernel) : kernel_(kernel) {}

    /// Adds `host` to the result, after its reductions.
    void add(Instruction host) {
        const Instruction plain = host;
        rewrite_reads(host, [&](const Expr& expr) { return fold(expr, plain, host, {}, {}); });
        added_.push_back(std::move(host));
    }

    std::vector<Instruction>& result() { return added_; }

  private:
    Expr fold(const Expr& expr, const Instruction& plain, Instruction& host, std::vector<Expr> rules,
              const std::vector<Expr>& conditions) {
        if (!has_node(expr, Op::Reduce)) return expr;
        if (expr->op == Op::Reduce) return fold_reduction(expr, plain, host, rules, conditions);
        std::vector<Expr> args = expr->args;
        if (expr->op == Op::RuleUse) {
            if (std::any_of(args.begin() + 1, args.end(), [](const Expr& arg) { return has_node(arg, Op::Reduce); }))
                return fold(apply_rule(expr), plain, host, rules, conditions);
            rules.push_back(expr);
        }
        for (std::size_t i = 0; i < args.size(); ++i) {
            std::vector<Expr> inner = conditions;
            if (const Expr condition = condition_for(expr, args, i))
                inner.push_back(parse::as_part_of(rules, condition));
            args[i] = fold(args[i], plain, host, rules, inner);
        }
        return with_args(expr, std::move(args));
    }

    /// Gives a reduction a copy of each of its inames that is already a loop around it.
    Expr with_free_inames(const Expr& reduction, const Instruction& host) {
        ir::Substitution copies;
        for (const auto& iname : variables_in(reduction->args[0])) {
            if (!host.has_iname(iname)) continue;
            const std::string copy = kernel_.fresh_name(iname);
            kernel_.inames[copy] = {.where = reduction->where};
            copies[iname] = ir::variable(copy);
        }
        return substitute(reduction, copies);
    }

    Expr fold_reduction(Expr reduction, const Instruction& plain, Instruction& host, const std::vector<Expr>& rules,
                        const std::vector<Expr>& conditions) {
        AnalysisBudget::check();
        if (kernel_.instructions.size() + added_.size() > limits::instructions)
            refuse({}, cat("a kernel may have at most {} instructions", limits::instructions));
        if (any_of(plain.predicates, [](const Expr& predicate) { return has_node(predicate, Op::Reduce); }))
            refuse({}, cat("a reduction cannot move into the condition of '{}'", host.id));
        reduction = with_free_inames(reduction, host);
        const Instruction& model = *step_of(kernel_, reduction->name, Kind::Update);
        const std::string name =
            add_temporary_like(kernel_, reduction->name, reduction->name, Role::Accumulator, model.where);
        kernel_.variables.at(name).space = ir::AddressSpace::Private;
        Expr accumulator = with_version(ir::element(name, {}, model.where), version_of(host.inames));
        const auto step = [&](Kind kind, std::string_view job, std::vector<std::string> after) {
            return Instruction{.id = kernel_.fresh_id(cat("{}_{}", name, job)),
                               .kind = kind,
                               .targets = {accumulator},
                               .inames = host.inames,
                               .domain = host.domain,
                               .bounds = host.bounds,
                               .depends_on = std::move(after),
                               .where = model.where,
                               .statement = host.statement_id(),
                               .payload = model.step()};
        };
        Instruction start = step(Kind::Start, "init", host.depends_on);
        Instruction update = step(Kind::Update, "update", {start.id});
        Instruction finish = step(Kind::Finish, "finish", {update.id});
        const auto range = to_set(inline_rules(parse::as_part_of(rules, reduction->args[1])));
        if (!range) refuse({}, cat("the length of the reduction '{}' would depend on data", reduction->name));
        update.domain = update.domain & *range;
        for (const auto& iname : reduction->args[0]->args) update.inames.push_back(iname->name);
        ir::check_loop_count(update.inames.size());
        update.values = {parse::as_part_of(rules, reduction->args[2])};
        update.predicates = plain.predicates;
        for (const auto& condition : conditions) parse::add_condition(update, condition);
        host.depends_on.push_back(finish.id);
        added_.push_back(std::move(start));
        add(std::move(update));
        added_.push_back(std::move(finish));
        return accumulator;
    }

    ir::Kernel& kernel_;
    std::vector<Instruction> added_;
};

}  // namespace

Expr condition_for(const Expr& expr, const std::vector<Expr>& args, std::size_t position) {
    if (position == 0 || (expr->op != Op::Select && expr->op != Op::And && expr->op != Op::Or)) return nullptr;
    return position == 1 && expr->op != Op::Or ? args[0] : negation(args[0]);
}

Expr unfolded(const ir::Kernel& kernel, const Expr& expr, const Set& domain) {
    return Unfolder(kernel).unfold(expr, domain, {});
}

bool same_unfolded(const ir::Kernel& kernel, const Expr& a, const Expr& b) {
    const auto by_kind = [&](const Expr& node) {
        if (node->op != Op::Reduce) return node;
        const Instruction& update = *step_of(kernel, node->name, Kind::Update);
        return ir::make({.op = Op::Reduce,
                         .name = update.step().combiner ? update.step().combiner->name
                                                        : std::string(to_string(update.step().reduction)),
                         .args = node->args});
    };
    return same(a, b) || same(rewrite(a, by_kind), rewrite(b, by_kind));
}

void fold_reductions(ir::Kernel& kernel, std::size_t instruction) {
    Folder folder(kernel);
    folder.add(kernel.instructions[instruction]);
    auto& all = kernel.instructions;
    all.insert(all.erase(all.begin() + static_cast<int>(instruction)), folder.result().begin(), folder.result().end());
}

void remove_unread_reductions(ir::Kernel& kernel, NameSet accumulators) {
    while (!accumulators.empty()) {
        const std::string name = accumulators.extract(accumulators.begin()).value();
        if (!kernel.variables.contains(name) || kernel.variable(name).role != Role::Accumulator) continue;
        std::vector<Instruction> steps;
        std::copy_if(kernel.instructions.begin(), kernel.instructions.end(), std::back_inserter(steps),
                     [&](const Instruction& step) { return step.writes(name); });
        if (any_of(steps, [](const Instruction& step) { return step.targets.size() > 1; }) ||
            any_of(kernel.instructions, [&](const auto& other) { return variables_read(other).contains(name); }))
            continue;
        for (const auto& step : steps) {
            accumulators.merge(variables_read(step));
            remove_instruction(kernel, step.id);
        }
        retire_variable(kernel, name);
    }
}

}  // namespace polyc::transforms
