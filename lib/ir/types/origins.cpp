#include "ir/types/origins.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::ir {
namespace {

bool is_logic(Op op) {
    return op == Op::And || op == Op::Or || op == Op::Not;
}

/// Whether the argument at `position` is tested, and so is exact if it is affine.
bool is_tested(const Expr& expr, std::size_t position) {
    return is_logic(expr->op) || (expr->op == Op::Select && position == 0);
}

bool is_placeholder(const Expr& node) {
    return node->op == Op::Variable && is_rule_parameter(node->name);
}

Expr numbered(const Expr& expr, std::uint32_t& last) {
    if (is_placeholder(expr)) return expr;
    Node node = *expr;
    node.origin.number = ++last;
    node.origin.is_stand_in = false;
    for (auto& arg : node.args) {
        // A subscript of indices alone has no types to keep.
        const bool is_exact = expr->op == Op::Element && is_index(arg) && !any_of(variables_in(arg), is_rule_parameter);
        arg =
            is_exact
                ? rewrite(arg, [](const Expr& part) { return part->origin.number == 0 ? part : with_origin(part, {}); })
                : numbered(arg, last);
    }
    return make(std::move(node));
}

/// How an expression of scalars is computed as a value.
struct Signedness {
    bool adapts = false;
    std::optional<Type> unsigned_type;
    bool wraps = false;
};

Signedness signedness_of(const Kernel& kernel, const Expr& expr) {
    const auto of_type = [](std::optional<Type> type) {
        return Signedness{.unsigned_type = type == Type::U32 || type == Type::U64 ? type : std::nullopt};
    };
    if (expr->origin.typed_like) return of_type(expr->origin.typed_like->type);
    if (expr->op == Op::Integer && !expr->type) return {.adapts = expr->integer >= 0};
    if (expr->op == Op::Integer) return of_type(expr->type);
    if (expr->op == Op::Variable || expr->op == Op::Element) {
        const auto found = kernel.variables.find(expr->name);
        return found == kernel.variables.end() || found->second.is_array ? Signedness{} : of_type(found->second.type);
    }
    Signedness result{.adapts = true};
    bool meets_signed = false;
    for (std::size_t i = 0; i < expr->args.size(); ++i) {
        const Signedness operand = signedness_of(kernel, expr->args[i]);
        result.wraps = result.wraps || operand.wraps;
        const bool is_count = i == 1 && (expr->op == Op::ShiftLeft || expr->op == Op::ShiftRight) && !result.adapts;
        if (is_tested(expr, i) || is_count) continue;
        result.adapts = result.adapts && operand.adapts;
        meets_signed = meets_signed || (!operand.adapts && !operand.unsigned_type);
        if (operand.unsigned_type && result.unsigned_type != Type::U64) result.unsigned_type = operand.unsigned_type;
    }
    if (is_comparison(expr->op) || (meets_signed && result.unsigned_type == Type::U32)) result.unsigned_type.reset();
    result.adapts = result.adapts && expr->op == Op::Select;
    result.wraps = result.wraps || (result.unsigned_type && can_overflow(expr->op));
    return result;
}

/// `expr` has no rules.
void find_wrapping(const Kernel& kernel, const Expr& expr, bool is_condition, bool is_subscript,
                   std::set<std::uint32_t>& found) {
    if (is_index(expr) || (is_subscript && is_affine(expr)) || (is_condition && is_affine_condition(expr))) return;
    if ((is_condition || is_subscript) && !is_logic(expr->op) && signedness_of(kernel, expr).wraps)
        found.insert(expr->origin.number);
    for (std::size_t i = 0; i < expr->args.size(); ++i)
        find_wrapping(kernel, expr->args[i], is_tested(expr, i), expr->op == Op::Element, found);
}

Expr recorded(const Expr& expr, std::map<std::uint32_t, Expr>& table) {
    Expr result = expr;
    if (expr->op == Op::RuleUse) {
        result = recorded(apply_rule(expr), table);
    } else {
        std::vector<Expr> args = mapped(expr->args, [&](const Expr& arg) { return recorded(arg, table); });
        if (args != expr->args) result = with_args(expr, std::move(args));
    }
    if (expr->origin.number != 0) table.try_emplace(expr->origin.number, result);
    return result;
}

class ExactnessKeeper {
  public:
    ExactnessKeeper(const FormerIndex& former, const std::function<void(const Expr&)>& on_exact)
        : former_(former), on_exact_(on_exact) {}

    Expr walk(const Expr& expr, bool is_condition, bool is_subscript) const {
        if (!has_node(expr, Op::Element)) return expr;
        if (is_condition || is_subscript) {
            const Expr before = as_it_was(expr);
            if (!has_node(before, Op::Element) &&
                (is_condition ? is_affine_condition(before) : is_index(before) || is_affine(before)))
                return in_64_bits(expr, is_condition);
        }
        std::vector<Expr> args = expr->args;
        for (std::size_t i = 0; i < args.size(); ++i)
            args[i] = walk(args[i], is_tested(expr, i), expr->op == Op::Element);
        return args == expr->args ? expr : with_args(expr, std::move(args));
    }

  private:
    Expr as_it_was(const Expr& expr) const {
        return rewrite(inline_rules(expr), [&](const Expr& node) {
            const Expr index = node->op == Op::Element ? former_(node) : nullptr;
            return index ? as_it_was(index) : node;
        });
    }

    Expr in_64_bits(const Expr& expr, bool is_condition) const {
        static const Expr wide = with_type(integer(0), Type::I64);
        if (expr->op == Op::RuleUse) return in_64_bits(apply_rule(expr), is_condition);
        if (!has_node(expr, Op::Element)) return is_condition ? expr : typed_like(expr, wide);
        if (expr->op == Op::Element) {
            if (on_exact_) on_exact_(expr);
            return typed_like(walk(expr, false, false), is_condition ? nullptr : wide);
        }
        std::vector<Expr> args = expr->args;
        for (std::size_t i = 0; i < args.size(); ++i) args[i] = in_64_bits(args[i], is_tested(expr, i));
        return typed_like(with_args(expr, std::move(args)), nullptr);
    }

    const FormerIndex& former_;
    const std::function<void(const Expr&)>& on_exact_;
};

}  // namespace

void assign_origins(Kernel& kernel) {
    std::uint32_t last = 0;
    for (auto& instruction : kernel.instructions) {
        AnalysisBudget::check();
        for (auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (auto& expr : *list) expr = numbered(expr, last);
    }
    mark_wrapping(kernel);
}

void mark_wrapping(Kernel& kernel) {
    if (!any_of(kernel.variables, [&](const auto& entry) {
            return !entry.second.is_temporary() && signedness_of(kernel, element(entry.first)).unsigned_type;
        }))
        return;
    std::set<std::uint32_t> found;
    for (const auto& instruction : kernel.instructions) {
        AnalysisBudget::check();
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (const auto& expr : *list)
                find_wrapping(kernel, inline_rules(expr), list == &instruction.predicates, false, found);
    }
    found.erase(0);
    const auto marked = [&](const Expr& node) {
        if (!found.contains(node->origin.number) || node->origin.is_stand_in) return node;
        Origin origin = node->origin;
        origin.wraps = true;
        return with_origin(node, std::move(origin));
    };
    if (found.empty()) return;
    for (auto& instruction : kernel.instructions) instruction.rewrite_nodes(marked);
}

bool is_unsigned_arithmetic(const Kernel& kernel, const Expr& expr) {
    const Signedness signedness = signedness_of(kernel, expr);
    return signedness.unsigned_type || signedness.wraps;
}

std::map<std::uint32_t, Expr> expressions_by_origin(const Kernel& unscheduled) {
    std::map<std::uint32_t, Expr> table;
    for (const auto& instruction : unscheduled.instructions) {
        AnalysisBudget::check();
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (const auto& expr : *list) recorded(expr, table);
    }
    return table;
}

Expr typed_like(const Expr& expr, const Expr& literal) {
    Origin origin = expr->origin;
    origin.typed_like = literal;
    return with_origin(expr, std::move(origin));
}

Expr as_data(const Variable& parameter, const Expr& read) {
    const bool is_narrow = parameter.type && size_of(*parameter.type) < size_of(Type::I32);
    return is_narrow ? typed_like(read, with_type(integer(0), Type::I32)) : read;
}

Expr keep_exact(const Expr& expr, bool is_condition, const FormerIndex& former,
                const std::function<void(const Expr&)>& on_exact) {
    return ExactnessKeeper(former, on_exact).walk(expr, is_condition, false);
}

void keep_exact(Instruction& instruction, const FormerIndex& former, const std::function<void(const Expr&)>& on_exact) {
    for (auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
        for (auto& expr : *list) expr = keep_exact(expr, list == &instruction.predicates, former, on_exact);
}

}  // namespace polyc::ir
