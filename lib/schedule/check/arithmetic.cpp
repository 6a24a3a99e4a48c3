// Types both kernels, and compares each operation with its origin (ir/types/origins.h).

#include "schedule/check/checks.h"

#include "domain/budget.h"
#include "ir/types/atomics.h"
#include "ir/types/origins.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::schedule {
namespace {

/// The type that an operation is computed in, or nothing if it is exact.
using Arithmetic = std::optional<Type>;
/// By origin. A rule's argument may be computed in several ways, one for each place where the rule uses it.
using Operations = std::map<std::uint32_t, std::set<Arithmetic>>;

/// Choosing between values and comparing integers give the same result in any types that hold the operands.
bool depends_on_its_type(const Expr& typed) {
    const Op op = typed->op;
    if (is_comparison(op)) return typed->args[0]->type && is_inexact(*typed->args[0]->type);
    return op == Op::Call || (op >= Op::Negate && op <= Op::BitXor && op != Op::Not);
}

Operations operations_of(const ir::Kernel& kernel, Type iname_type) {
    const ir::Typer typer(kernel, iname_type);
    Operations operations;
    const auto add = [&](const Expr& node) {
        if (node->origin.number == 0 || node->origin.is_stand_in || !depends_on_its_type(node)) return;
        operations[node->origin.number].insert(node->type == Type::Bool ? node->args[0]->type : node->type);
    };
    for (const auto& instruction : kernel.instructions) {
        AnalysisBudget::check();
        for (const auto& typed : located_at(instruction.where, [&] { return typer.expressions(instruction); }))
            visit(typed, add);
    }
    return operations;
}

/// Signed overflow is unspecified, so a wider signed type may stand for a narrower. Exact arithmetic has 64 bits.
bool can_stand_for(Arithmetic used, Arithmetic wanted) {
    const Type a = used.value_or(exact_index);
    const Type b = wanted.value_or(exact_index);
    return a == b || (a == Type::I64 && b == Type::I32);
}

std::string_view described(Arithmetic arithmetic) {
    return arithmetic ? type_name(*arithmetic) : "exact integers";
}

class ArithmeticChecker {
  public:
    ArithmeticChecker(const ir::Kernel& kernel, Type iname_type)
        : kernel_(kernel), iname_type_(iname_type), wanted_(operations_of(*kernel.unscheduled, iname_type)) {}

    void run() const {
        for (const auto& [origin, ways] : operations_of(kernel_, iname_type_)) {
            if (!wanted_.contains(origin)) continue;
            for (const Arithmetic used : ways)
                if (!any_of(wanted_.at(origin), [&](Arithmetic wanted) { return can_stand_for(used, wanted); }))
                    refusal(origin, used, *wanted_.at(origin).begin())
                        .help("give the scalar arguments their types before the other transforms")
                        .raise();
        }
        for (const auto& [origin, done_by] : kernel_.delegations) {
            if (!wanted_.contains(origin)) continue;
            const auto ways = wanted_.contains(done_by) ? wanted_.at(done_by) : std::set{Arithmetic()};
            for (const Arithmetic wanted : wanted_.at(origin))
                if (!any_of(ways, [&](Arithmetic used) { return can_stand_for(used, wanted); }))
                    refusal(origin, *ways.begin(), wanted)
                        .help("one tile serves all the uses of a rule, so convert their arguments to one signed type")
                        .raise();
        }
    }

  private:
    Refusal refusal(std::uint32_t origin, Arithmetic used, Arithmetic wanted) const {
        const Expr original = ir::expressions_by_origin(*kernel_.unscheduled).at(origin);
        return {original->where, cat("the schedule would compute '{}' in {}, where the kernel computes it in {}",
                                     to_string(original), described(used), described(wanted))};
    }

    const ir::Kernel& kernel_;
    Type iname_type_;
    Operations wanted_;
};

/// `buffer_atomics` may come before the types, which decide whether an update is a sum that can be regrouped.
void check_buffered_atomics(const ir::Kernel& kernel, Type iname_type) {
    for (const auto& instruction : kernel.instructions) {
        if (!instruction.assignment().is_atomic) continue;
        const ir::Variable& target = kernel.variable(instruction.targets[0]->name);
        if (!target.is_temporary() || target.type_source.empty() || kernel.unscheduled->variables.contains(target.name))
            continue;
        if (const auto update = atomic_update(kernel, instruction, iname_type); !update || update->op != Op::Add)
            Refusal(target.where, cat("the updates of '{}' are no sums whose order is free, so they cannot be buffered",
                                      target.type_source))
                .note(instruction.where, "this is the update")
                .raise();
    }
}

}  // namespace

void check_arithmetic(const Plan& plan, Type iname_type) {
    if (!plan.kernel.unscheduled) return;
    ArithmeticChecker(plan.kernel, iname_type).run();
    check_buffered_atomics(plan.kernel, iname_type);
}

}  // namespace polyc::schedule
