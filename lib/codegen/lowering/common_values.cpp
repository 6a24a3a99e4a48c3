#include "codegen/lowering/passes.h"

#include <bit>

#include "codegen/loop_ir/effects.h"
#include "codegen/lowering/instructions.h"

namespace polyc::codegen {
namespace {

/// Anything shorter is as easy to read as a name.
constexpr std::uint32_t least_size = 6;

class ValueNamer {
  public:
    explicit ValueNamer(FunctionState& state) : state_(state) {}

    /// `value` with the names, whose declarations go to the end of `block`.
    Expr run(const Expr& value, Block& block) { return rebuild(enter(value, true), block); }

  private:
    struct Value {
        Expr expr;
        std::vector<std::size_t> operands;
        int uses = 0;
        /// A value that only a condition's arm needs may fault elsewhere.
        bool is_always_evaluated = false;
        Expr rebuilt;
    };
    using Key = std::tuple<Op, std::string, std::int64_t, std::uint64_t, std::optional<Type>, std::vector<std::size_t>>;

    /// Equal expressions get the same number.
    std::size_t enter(const Expr& expr, bool is_always_evaluated) {
        const bool is_lazy = expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or;
        std::vector<std::size_t> operands;
        for (const auto& arg : expr->args)
            operands.push_back(enter(arg, is_always_evaluated && (!is_lazy || operands.empty())));
        const auto [entry, is_new] = numbers_.try_emplace(
            {expr->op, expr->name, expr->integer, std::bit_cast<std::uint64_t>(expr->real), expr->type, operands},
            values_.size());
        if (is_new) {
            for (const std::size_t operand : operands) ++values_[operand].uses;
            values_.push_back({expr, operands});
        }
        values_[entry->second].is_always_evaluated |= is_always_evaluated;
        return entry->second;
    }

    Expr rebuild(std::size_t number, Block& block) {
        Value& value = values_[number];
        if (value.rebuilt) return value.rebuilt;
        const Expr& expr = value.expr;
        // A product that is rounded where it stands has to stay under its cast.
        if (expr->op == Op::Cast && expr->args[0]->op == Op::Multiply && expr->args[0]->type == expr->type)
            return value.rebuilt = with_args(expr, {with_operands(values_[value.operands[0]], block)});
        value.rebuilt = with_operands(value, block);
        const bool is_calculation = expr->op != Op::Element && expr->op != Op::Lane && expr->op != Op::Cast;
        if (value.uses < 2 || !value.is_always_evaluated || !is_calculation || !expr->type ||
            value.rebuilt->size < least_size)
            return value.rebuilt;
        const Storage storage{state_.new_name("term"), *expr->type};
        block.push_back({Declare{storage, value.rebuilt}});
        return value.rebuilt = local_cell(storage.name, storage.type);
    }

    Expr with_operands(const Value& value, Block& block) {
        return with_args(value.expr, mapped(value.operands, [&](std::size_t one) { return rebuild(one, block); }));
    }

    FunctionState& state_;
    std::map<Key, std::size_t> numbers_;
    std::vector<Value> values_;
};

}  // namespace

void name_common_values(Block& block, FunctionState& state) {
    Block result;
    for (auto& statement : block) {
        if (const auto* loop = std::get_if<For>(&statement.action); loop == nullptr || !loop->is_simd)
            for (Block* inner : inner_blocks(statement)) name_common_values(*inner, state);
        if (auto* assign = std::get_if<Assign>(&statement.action);
            assign != nullptr && assign->value->size > 2 * least_size)
            assign->value = ValueNamer(state).run(assign->value, result);
        result.push_back(std::move(statement));
    }
    block = std::move(result);
}

}  // namespace polyc::codegen
