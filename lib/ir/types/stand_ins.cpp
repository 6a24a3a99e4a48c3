#include "ir/types/origins.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

bool is_tile(const Kernel& kernel, const std::string& name) {
    return kernel.variable(name).role == Variable::Role::Derived;
}

bool has_stand_in(const Expr& expr) {
    return expr->origin.is_stand_in || any_of(expr->args, has_stand_in);
}

class StandIns {
  public:
    StandIns(Kernel& kernel, Type iname_type)
        : kernel_(kernel), iname_type_(iname_type), reference_(*kernel.unscheduled, iname_type) {}

    void run() {
        for (auto& instruction : kernel_.instructions) {
            AnalysisBudget::check();
            for (auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
                for (auto& expr : *list)
                    if (has_stand_in(expr))
                        expr = rewrite(expr, [&](const Expr& node) { return pinned(node, instruction); });
        }
        keep_tiles_of_indices_exact();
    }

  private:
    /// A literal that is typed as the node with this number is.
    const Expr& model_for(std::uint32_t number) {
        if (originals_.empty()) originals_ = expressions_by_origin(*kernel_.unscheduled);
        Expr& model = models_[number];
        if (!model && originals_.contains(number)) model = reference_.literal_like(originals_.at(number));
        return model;
    }

    /// Such as `16 * i_outer + i_inner`, which has the type of an iname by itself, and cannot overflow it.
    bool is_sum_of_inames(const Expr& expr) const {
        if (expr->op == Op::Variable) return !kernel_.is_parameter(expr->name) && !is_rule_parameter(expr->name);
        if (expr->op != Op::Add && expr->op != Op::Subtract && expr->op != Op::Multiply) return false;
        return !kernel_.is_remapped && has_node(expr, Op::Variable) && all_of(expr->args, [&](const Expr& arg) {
            return arg->op == Op::Integer ? !arg->type && fits(arg->integer, Type::I32) : is_sum_of_inames(arg);
        });
    }

    bool has_data_bounds(const Instruction& instruction) const {
        return any_of(instruction.bounds, [&](const Expr& bound) { return !is_tile(kernel_, bound->name); });
    }

    Expr pinned(const Expr& node, const Instruction& instruction) {
        if (!node->origin.is_stand_in || node->origin.typed_like) return node;
        const Expr& model = model_for(node->origin.number);
        if (!model) return node;
        if (const Expr& original = originals_.at(node->origin.number); is_fixed(original) && node->args.empty())
            return with_origin(literal_of_type(node, model->type.value_or(plain_integer), original->name),
                               node->origin);
        const bool has_its_type = model->type == iname_type_ && is_sum_of_inames(node) &&
                                  (node->args.empty() || !has_data_bounds(instruction));
        return has_its_type ? node : typed_like(node, model);
    }

    bool is_fixed(const Expr& original) const {
        const auto found = kernel_.variables.find(original->name);
        return (original->op == Op::Variable || original->op == Op::Element) && found != kernel_.variables.end() &&
               found->second.argument().fixed_value;
    }

    /// A rule of indices is exact in a subscript or a condition. So its tile, and what is made of that there, is too.
    void keep_tiles_of_indices_exact() {
        std::map<std::string, Expr> definitions;
        for (const auto& fill : kernel_.instructions)
            if (fill.kind == Instruction::Kind::Assign && fill.stamp.empty() && fill.values[0]->origin.number != 0 &&
                is_tile(kernel_, fill.targets[0]->name))
                definitions.try_emplace(fill.targets[0]->name, fill.values[0]);
        const FormerIndex former = [&](const Expr& cell) {
            return definitions.contains(cell->name) ? definitions.at(cell->name) : nullptr;
        };
        NameSet exact;
        const auto note_exact = [&](const Expr& cell) { exact.insert(cell->name); };
        // A tile's readers come after its fill.
        for (auto one = kernel_.instructions.rbegin(); one != kernel_.instructions.rend(); ++one) {
            if (!one->targets.empty() && exact.contains(one->targets[0]->name) && !one->values.empty())
                fill_exactly(*one, former, note_exact);
            if (definitions.empty() ||
                !any_of(variables_read(*one), [&](const std::string& name) { return holds_indices(name, former); }))
                continue;
            one->rewrite(inline_rules);
            keep_exact(*one, former, note_exact);
        }
    }

    static bool holds_indices(const std::string& name, const FormerIndex& former) {
        const Expr definition = former(element(name));
        return definition && all_of(variables_read({.values = {definition}}),
                                    [&](const std::string& read) { return holds_indices(read, former); });
    }

    void fill_exactly(Instruction& fill, const FormerIndex& former, const std::function<void(const Expr&)>& on_exact) {
        Variable& tile = kernel_.variables.at(fill.targets[0]->name);
        const Expr value = inline_rules(fill.values[0]);
        const Expr& model = model_for(value->origin.number);
        const bool is_truth = model && model->type == Type::Bool;
        const Expr as_subscript = keep_exact(element("", {value}), false, former, on_exact)->args[0];
        const Expr exact = is_truth ? keep_exact(value, true, former, on_exact) : as_subscript;
        fill.values = {typed_like(exact, is_truth ? model : with_type(integer(0), Type::I64))};
        // The schedule may have said that the values fit their own type.
        if (tile.expected_type && model && tile.expected_type == model->type.value_or(plain_integer))
            tile.type = tile.expected_type;
    }

    Kernel& kernel_;
    Type iname_type_;
    Typer reference_;
    std::map<std::uint32_t, Expr> originals_;
    std::map<std::uint32_t, Expr> models_;
};

/// Whether a typed expression reads `tile` only as an f32.
bool takes_as_f32(const Expr& typed, const std::string& tile) {
    const auto is_cell = [&](const Expr& node) { return node->op == Op::Element && node->name == tile; };
    if (typed->op == Op::Cast && typed->type == Type::F32 && is_cell(typed->args[0])) return true;
    return !is_cell(typed) && all_of(typed->args, [&](const Expr& arg) { return takes_as_f32(arg, tile); });
}

}  // namespace

void pin_stand_ins(Kernel& kernel, Type iname_type) {
    StandIns(kernel, iname_type).run();
}

void narrow_tiles_of_literals(Kernel& kernel, Type iname_type) {
    const Typer typer(kernel, iname_type);
    for (auto fill = kernel.instructions.rbegin(); fill != kernel.instructions.rend(); ++fill) {
        if (fill->kind != Instruction::Kind::Assign || !is_tile(kernel, fill->targets[0]->name)) continue;
        Variable& tile = kernel.variables.at(fill->targets[0]->name);
        if (tile.type != Type::F64 || tile.expected_type || !tile.type_source.empty() ||
            fill->values[0]->origin.number == 0 || typer.literal_like(fill->values[0])->type)
            continue;
        const auto only_as_f32 = [&](const Instruction& reader) {
            return !variables_read(reader).contains(tile.name) ||
                   all_of(typer.expressions(reader), [&](const Expr& typed) { return takes_as_f32(typed, tile.name); });
        };
        if (all_of(kernel.instructions, only_as_f32)) tile.type = Type::F32;
    }
}

}  // namespace polyc::ir
