#include "domain/budget.h"
#include "gradient/steps.h"

namespace polyc::autodiff {
namespace {

/// In nodes: the largest formula that is repeated for several readers, and the most that one reader grows to.
constexpr std::size_t largest_repeated = 120;
constexpr std::size_t largest_reader = 1000;

bool is_free_to_repeat(const Expr& value) {
    if (value->op == Op::Cast || value->op == Op::Negate) return is_free_to_repeat(value->args[0]);
    if (value->op == Op::Select)
        return !has_node(value->args[0], Op::Element) && is_free_to_repeat(value->args[1]) &&
               is_free_to_repeat(value->args[2]);
    // With a reciprocal in sight, its users' factors can cancel.
    if (value->op == Op::Divide && value->args[0]->args.empty() && value->args[0]->op != Op::Element)
        return value->args[1]->op == Op::Element;
    return value->op == Op::Element || value->args.empty();
}

bool is_worth_inlining(const Equation& equation, const std::vector<Equation*>& readers, Inlining purpose) {
    std::size_t uses = 0;
    bool is_in_more_loops = false;
    for (const Equation* reader : readers) {
        const std::size_t own =
            filtered(reader->reads(), [&](const Expr& read) { return read->name == equation.name; }).size();
        if (own > 0 && reader->value->size + own * equation.value->size > largest_reader) return false;
        uses += own;
        is_in_more_loops = is_in_more_loops || (own > 0 && reader->loops().size() > equation.inames.size());
    }
    const Op top = (equation.value->op == Op::Cast ? equation.value->args[0] : equation.value)->op;
    const bool may_repeat = equation.value->size <= largest_repeated &&
                            (purpose == Inlining::ToSaveMemory || (top != Op::Add && top != Op::Subtract));
    return is_free_to_repeat(equation.value) || (!is_in_more_loops && (uses == 1 || may_repeat));
}

}  // namespace

void inline_equations(System& system, const Names& wanted, Inlining purpose) {
    const std::vector<Unit> units = units_for(system, wanted);
    std::vector<Equation*> readers = mapped(system.results, [](Equation& result) { return &result; });
    NameSet updated = to_name_set(keys(system.memories));
    for (const auto& unit : units)
        for (const std::size_t member : unit.members) {
            readers.push_back(&system.equations[member]);
            if (readers.back()->kind != Equation::Kind::Define) updated.insert(readers.back()->name);
        }
    for (const auto& unit : units) {
        AnalysisBudget::check();
        const Equation& equation = system.equations[unit.members[0]];
        const bool is_gradient = equation.is_backward && contains(wanted, equation.name);
        if (unit.is_recurrence || is_gradient || updated.contains(equation.name) || !equation.reduction.empty() ||
            equation.is_copy || !equation.memory.empty() || equation.stored ||
            !is_worth_inlining(equation, readers, purpose))
            continue;
        const auto put_in = [&](const Expr& node) {
            return node->op == Op::Element && node->name == equation.name ? equation.at(node, equation.value) : node;
        };
        std::erase(readers, &equation);
        for (Equation* reader : readers) reader->rewrite([&](const Expr& expr) { return rewrite(expr, put_in); });
    }
}

}  // namespace polyc::autodiff
