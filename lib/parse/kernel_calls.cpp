#include "parse/kernel_calls.h"

#include <utility>

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "ir/embedding.h"
#include "ir/index_math.h"
#include "ir/types/origins.h"
#include "parse/kernel_calls/arguments.h"
#include "parse/kernel_calls/scalars.h"
#include "parse/kernel_calls/types.h"
#include "parse/kernel_calls/views.h"
#include "parse/names.h"
#include "parse/subscripts.h"

namespace polyc::parse {
namespace {

class Inliner {
  public:
    explicit Inliner(const CallSite& site) : site_(site), types_(site) {}

    void run() {
        pass_arguments();

        ir::Embedding embedding{.prefix = site_.prefix()};
        for (const auto& name : site_.callee.arguments) embedding.names[name] = placeholder(name);
        std::vector<Instruction> body = embed(site_.kernel, site_.callee, embedding, site_.used_ids);
        for (const auto& [name, variable] : site_.callee.variables)
            if (variable.role != ir::Variable::Role::Argument)
                adopt(site_.kernel.variables.at(embedding.names.at(name)));
        site_.kernel.callees.insert(site_.callee.name);

        Instruction end = site_.call;
        end.kind = Instruction::Kind::Nop;
        end.targets = end.values = end.predicates = {};
        for (auto& instruction : body) {
            place(instruction);
            end.depends_on.push_back(instruction.id);
            site_.kernel.instructions.push_back(std::move(instruction));
        }
        site_.kernel.instructions.push_back(std::move(end));
    }

  private:
    void pass_arguments() {
        const GivenArguments given = match_arguments(site_);
        for (const auto& [name, array] : given.values)
            if (site_.callee.variable(name).is_array) views_[name] = view_of(site_, site_.callee.variable(name), array);
        for (const auto& name : site_.callee.arguments)
            if (!site_.callee.variable(name).is_array) pass_scalar(site_.callee.variable(name), given);
        check_assumptions();
        for (auto& [name, view] : views_)
            match_shape(site_, site_.callee.variable(name), view, scalars_.sizes, scalars_.indices);
        for (const auto& [name, array] : given.repeated) {
            View read = view_of_same_cells(site_, site_.callee.variable(name), array, views_.at(name));
            match_shape(site_, site_.callee.variable(name), read, scalars_.sizes, scalars_.indices);
        }
        types_.match(views_);
        for (const auto& [name, temporary] : scalars_.held)
            types_.take_type(site_.kernel.variables.at(temporary), site_.callee.variable(name));
    }

    void pass_scalar(const ir::Variable& parameter, const GivenArguments& given) {
        if (parameter.argument().fixed_value) return scalars_.pass_fixed(parameter);
        const auto found = given.values.find(parameter.name);
        scalars_.pass(site_, parameter,
                      found != given.values.end() ? found->second : size_from_shapes(site_, views_, parameter));
    }

    void check_assumptions() {
        for (const auto& assumption : site_.callee.assumptions) {
            if (assumption.origin != ir::Assumption::Origin::Stated) continue;
            const Set holds = scalars_.with_indices(assumption.holds.renamed(placeholder));
            const Set calls = site_.call.domain & site_.kernel.context();
            if (calls.implies(holds)) continue;
            const bool is_of_sizes =
                all_of(holds.names(), [&](const auto& name) { return site_.kernel.is_parameter(name); });
            if (!is_of_sizes || (calls & holds).is_empty())
                Refusal(site_.call.where,
                        cat("'{}' assumes {}, which this call may not meet", site_.callee.name, assumption.text))
                    .note(assumption.where, "it is assumed here")
                    .raise();
            site_.kernel.add_assumption(holds, ir::to_string(holds), site_.call.where);
        }
    }

    /// For one of the callee's temporaries and tables.
    void adopt(ir::Variable& variable) const {
        types_.take_type(variable, variable);
        for (auto& extent : variable.shape) {
            if (!extent) continue;
            extent = simplify(substitute(extent, scalars_.indices));
            if (all_of(variables_in(extent), [&](const std::string& name) { return site_.kernel.is_parameter(name); }))
                continue;
            extent = nullptr;
            variable.has_declared_shape = false;
        }
    }

    Expr with_arguments(const Expr& expr) const {
        const bool is_argument = (expr->op == Op::Variable || expr->op == Op::Element) && expr->name[0] == '#';
        if (is_argument && scalars_.values.contains(expr->name)) return scalars_.value_of(site_, expr);
        std::vector<Expr> args = mapped(expr->args, [&](const Expr& arg) { return with_arguments(arg); });
        if (!is_argument) return args == expr->args ? expr : with_args(expr, std::move(args));
        const View& view = views_.at(expr->name.substr(1));
        const auto value_of = [&](const Expr& index) { return site_.as_value(index); };
        if (!view.other_shape.empty())
            args = subscripts_at(position_of(args, mapped(view.other_shape, value_of)), mapped(view.lengths, value_of));
        return ir::element(view.cell->name, view.cell_at(args, value_of)->args, expr->where);
    }

    /// Puts one of the callee's instructions where the call is.
    void place(Instruction& instruction) const {
        AnalysisBudget::check();
        const auto put_first = [](auto& list, const auto& first) {
            list.insert(list.begin(), first.begin(), first.end());
        };
        instruction.rewrite([&](const Expr& expr) { return with_arguments(types_.with_types(expr)); });
        if (instruction.step().combiner) {
            ir::Combiner combiner = *instruction.step().combiner;
            for (auto* list : {&combiner.identity, &combiner.results})
                for (auto& expr : *list) expr = types_.with_types(expr);
            instruction.edit_step().combiner = std::make_shared<const ir::Combiner>(std::move(combiner));
        }
        if (!scalars_.held.empty())
            keep_exact(instruction, [&](const Expr& read) { return scalars_.held_index(site_, read); });
        add_points(instruction,
                   (scalars_.with_indices(std::exchange(instruction.domain, {})) & site_.call.domain).simplified(),
                   site_.kernel);
        put_first(instruction.inames, site_.call.inames);
        put_first(instruction.enclosure.arms, site_.call.enclosure.arms);
        const bool frames_reduction =
            instruction.kind == Instruction::Kind::Start || instruction.kind == Instruction::Kind::Finish;
        if (!frames_reduction) put_first(instruction.predicates, site_.call.predicates);
        instruction.enclosure.blocks = site_.call.enclosure.blocks;
        append(instruction.tags, site_.call.tags);
        append(instruction.depends_on, site_.call.depends_on);
        append(instruction.depends_on, scalars_.setters);
        ir::check_loop_count(instruction.inames.size(), site_.call.where);
    }

    const CallSite& site_;
    Views views_;
    PassedScalars scalars_;
    CallTypes types_;
};

}  // namespace

std::vector<Name> called_kernels(const KernelSyntax& syntax, const NameSet& kernels) {
    NameSet own;
    for (const auto& rule : syntax.rules) own.insert(rule.name.text);
    for (const auto& reduction : syntax.reductions) own.insert(reduction.function.name.text);
    for (const auto& function : syntax.functions) own.insert(function.name.text);
    NameSet arrays;
    for (const auto& declaration : syntax.declarations)
        if (declaration.shape && !declaration.shape->empty()) arrays.insert(declaration.name.text);
    const auto is_part = [&](const Expr& node) {
        return is_slice(node) || node->op == Op::Slice || (node->op == Op::Variable && arrays.contains(node->name));
    };
    std::vector<Name> called;
    for (const auto& statement : syntax.statements) {
        const Expr& call = statement.value;
        if (!call || call->op != Op::Call || own.contains(call->name)) continue;
        // These functions came after the first release, so a kernel may have their name.
        const bool may_be_kernel = contains(split("real imag conj angle complex ldexp indexof", ' '), call->name) &&
                                   call->name != syntax.name.text &&
                                   (kernels.contains(call->name) || (!call->args.empty() && is_slice(call->args[0])));
        if (is_built_in(call->name) && !may_be_kernel) continue;
        if (kernels.contains(call->name) || has_node(call, is_part) ||
            any_of(statement.targets, [&](const Target& one) { return one.swept || has_node(one.cell, is_part); }))
            called.push_back({call->name, call->where});
    }
    return called;
}

void append_call(const Instruction& call, const ir::Kernel& callee, ir::Kernel& kernel, DomainTree& domains,
                 const UserLoops& loops, NameSet& used_ids) {
    if (call.assignment().is_atomic) refuse(call.where, "a call cannot be atomic; the callee's own instructions can");
    const CallSite site{call, callee, kernel, domains, loops, used_ids};
    Inliner(site).run();
}

}  // namespace polyc::parse
