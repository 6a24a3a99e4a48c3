#include "performance/work.h"

#include "domain/budget.h"
#include "driver/tuning/tuning.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"
#include "transforms/scans/sweeps.h"

namespace polyc::performance {
namespace {

/// Empty for a node that computes nothing.
std::string kind_of(const Expr& node) {
    switch (node->op) {
        case Op::Add:
        case Op::Subtract: return "add";
        case Op::Multiply: return "mul";
        case Op::Divide:
        case Op::FloorDivide:
        case Op::Modulo: return "div";
        case Op::Power: return "pow";
        case Op::Minimum:
        case Op::Maximum: return "compare";
        case Op::ShiftLeft:
        case Op::ShiftRight:
        case Op::BitAnd:
        case Op::BitOr:
        case Op::BitXor:
        case Op::BitNot: return "bitwise";
        case Op::Call: {
            const bool only_moves_bits = node->name == ir::found_index.name || node->name == ir::bit_cast.name ||
                                         is_made_of_parts(node) || node->name == "real" || node->name == "imag";
            return only_moves_bits ? "" : node->name;
        }
        case Op::Cast: {
            const Expr& from = node->args[0];
            const bool is_literal = from->op == Op::Integer || from->op == Op::Float;
            return from->type && from->type != node->type && !is_literal ? "convert" : "";
        }
        default: return is_comparison(node->op) ? "compare" : "";
    }
}

/// A reduction that is a scan has to take each term only once, and not again in each iteration of the loop that it
/// sweeps.
std::vector<Instruction> with_terms_of_scans_once(const ir::Kernel& kernel) {
    std::vector<Instruction> instructions = kernel.instructions;
    for (const auto& accumulator : transforms::reductions_in(kernel, transforms::Selection(kernel, ""))) {
        const transforms::ReductionSteps steps = transforms::steps_of(kernel, accumulator);
        const auto& loops = kernel.instructions[steps.start].inames;
        const auto swept = std::find_if(loops.rbegin(), loops.rend(), [&](const std::string& loop) {
            return transforms::is_scan_along(kernel, accumulator, loop);
        });
        for (std::size_t i = steps.start; swept != loops.rend() && i <= steps.update; ++i) {
            Instruction& step = instructions[i];
            if (step.kind != Instruction::Kind::Update || !transforms::is_inside(step, steps.loops)) continue;
            step.domain = step.domain.without({*swept});
            std::erase(step.inames, *swept);
        }
    }
    return instructions;
}

class WorkCounter {
  public:
    WorkCounter(const ir::Kernel& kernel, Type iname_type, const ir::Values& sizes)
        : kernel_(kernel), typer_(kernel, iname_type), sizes_(sizes) {
        for (const auto& [name, value] : sizes) literals_[name] = ir::integer(value);
    }

    Work count() {
        const ir::AccessesByVariable accesses = accesses_by_variable(kernel_);
        for (const auto& name : kernel_.arguments) {
            const ir::Variable& array = kernel_.variable(name);
            if (!array.is_array || !accesses.contains(name)) continue;
            work_.footprints.push_back(located_at(array.where, [&] {
                return Footprint{name, bytes(array, accesses.at(name), false), bytes(array, accesses.at(name), true)};
            }));
        }
        for (const auto& instruction : with_terms_of_scans_once(kernel_))
            located_at(instruction.where, [&] { add_operations(instruction); });
        for (const auto& [key, count] : operations_)
            if (count.value > 0) work_.operations.push_back({key.second, key.first, count});
        return work_;
    }

  private:
    /// Some iterations of an instruction.
    struct Place {
        const ir::Instruction* instruction;
        Set domain;
        Count count;
    };

    Place place(const ir::Instruction& instruction, const Set& domain, bool is_certain) {
        const auto count = count_points(domain, instruction.inames);
        work_.has_data_bounds = work_.has_data_bounds || !count;
        return {&instruction, domain, {count.value_or(Count{}).value, is_certain && count && count->is_exact}};
    }

    Place under(const Place& outer, const Expr& condition, bool outcome) {
        const Expr known = substitute(inline_rules(condition), literals_);
        return place(*outer.instruction, outer.domain & may_be(known, outcome),
                     outer.count.is_exact && is_affine_condition(known));
    }

    /// Complex arithmetic counts as the real arithmetic of the schoolbook.
    void add_operations_on_parts(const Expr& typed, const Count& count) {
        const auto add = [&](const std::string& kind, double times) {
            operations_[{part_of(*typed->type), kind}] += {times * count.value, count.is_exact};
        };
        const bool divides = typed->op == Op::Divide;
        if (with_real_factor(typed) != typed || kind_of(typed) == "add") return add(kind_of(typed), 2);
        add("mul", divides ? 6 : 4);
        add("add", divides ? 3 : 2);
        if (divides) add("div", 2);
    }

    void add_operations(const Expr& typed, const Place& at) {
        if (!typed->type) return;
        const auto& args = typed->args;
        if (has_complex_type(typed) && typed->op >= Op::Add && typed->op <= Op::Divide)
            add_operations_on_parts(typed, at.count);
        else if (const std::string kind = kind_of(typed); !kind.empty())
            operations_[{is_comparison(typed->op) ? args[0]->type.value_or(plain_integer) : *typed->type, kind}] +=
                at.count;
        for (std::size_t i = 0; i < args.size(); ++i) {
            const bool is_arm = i > 0 && (typed->op == Op::Select || typed->op == Op::And || typed->op == Op::Or);
            if (args[i]->args.empty()) continue;
            add_operations(args[i], is_arm ? under(at, args[0], i == 1 && typed->op != Op::Or) : at);
        }
    }

    void add_operations(const ir::Instruction& instruction) {
        using Kind = ir::Instruction::Kind;
        if (instruction.kind != Kind::Assign && instruction.kind != Kind::Update) return;
        Place at = place(instruction, at_sizes(instruction.domain, sizes_), true);
        for (const auto& predicate : instruction.predicates) {
            add_operations(typer_.condition(predicate), at);
            at = under(at, predicate, true);
        }
        for (std::size_t i = 0; i < instruction.values.size(); ++i) {
            const Expr target = typer_.cell(instruction.targets[i]);
            add_operations(target, at);
            add_operations(
                instruction.kind == Kind::Update && i == 0 && !instruction.step().combiner
                    ? typer_.fold(instruction.step().reduction, instruction.targets[i], instruction.values[i])
                    : typer_.value_as(instruction.values[i], known_type(target->type)),
                at);
        }
        if (instruction.kind == Kind::Update && instruction.step().reduction == ir::Reduction::Sum &&
            !instruction.step().combiner)
            add_narrow_product(
                typer_.value_as(instruction.values[0], known_type(typer_.cell(instruction.targets[0])->type)), at);
    }

    void add_narrow_product(const Expr& term, const Place& at) {
        if (term->op != Op::Multiply || !all_of(term->args, [](const Expr& factor) { return factor->op == Op::Cast; }))
            return;
        const auto type = term->args[0]->args[0]->type;
        if (type && type == term->args[1]->args[0]->type && size_of(*type) <= (is_float(*type) ? 2 : 1))
            work_.narrow_products[*type] += {2 * at.count.value, at.count.is_exact};
    }

    /// The cells that an access may touch, named by `axes`, and whether it is sure to touch them all.
    std::pair<Set, bool> cells_of(const ir::Variable& array, const ir::Access& access,
                                  const std::vector<std::string>& axes) {
        Set cells = at_sizes(access.domain, sizes_);
        bool is_certain = access.is_certain && kernel_.instructions[access.instruction].bounds.empty();
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            const Expr index = substitute(access.expr->args[axis], literals_);
            const auto chosen = to_set(make(Op::Equal, {ir::variable(axes[axis]), index}));
            const std::int64_t extent = evaluate(array.shape[axis], sizes_).value_or(0);
            cells = cells & chosen.value_or(Set()) & between(0, Affine::name(axes[axis]), extent - 1);
            is_certain = is_certain && chosen;
            work_.has_data_subscripts = work_.has_data_subscripts || has_node(index, Op::Element);
        }
        return {cells.onto(to_name_set(axes)), is_certain};
    }

    Count bytes(const ir::Variable& array, const std::vector<ir::Access>& accesses, bool are_writes) {
        std::vector<std::string> axes(array.shape.size());
        for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = cat("#cell{}", axis);
        Set footprint = Set::empty();
        Set certain = Set::empty();
        double uncertain_uses = 0;
        for (const auto& access : accesses) {
            if (access.is_write != are_writes) continue;
            const auto [cells, is_certain] = cells_of(array, access, axes);
            footprint = footprint | cells;
            if (is_certain) {
                certain = certain | cells;
                continue;
            }
            const auto uses =
                count_points(at_sizes(access.domain, sizes_), kernel_.instructions[access.instruction].inames);
            uncertain_uses += uses ? uses->value : std::numeric_limits<double>::infinity();
        }
        Count count = count_points(certain, axes).value_or(Count{});
        if (uncertain_uses > 0 && !footprint.implies(certain))
            count = {std::min(count.value + uncertain_uses, count_points(footprint, axes).value_or(Count{}).value),
                     false};
        count.value *= static_cast<double>(size_of(known_type(array.type)));
        return count;
    }

    const ir::Kernel& kernel_;
    ir::Typer typer_;
    const ir::Values& sizes_;
    ir::Substitution literals_;
    std::map<std::pair<Type, std::string>, Count> operations_;
    Work work_;
};

}  // namespace

Count Work::bytes_read() const {
    Count total;
    for (const auto& footprint : footprints) total += footprint.bytes_read;
    return total;
}

Count Work::bytes_written() const {
    Count total;
    for (const auto& footprint : footprints) total += footprint.bytes_written;
    return total;
}

Count Work::flops(Type type) const {
    Count total{.is_exact = !has_data_bounds};
    for (const auto& each : operations)
        if (part_of(each.type) == type && each.kind != "compare" && each.kind != "convert") total += each.count;
    return total;
}

Set at_sizes(const Set& set, const ir::Values& sizes) {
    Set result = set;
    for (const auto& [name, value] : sizes) result = result.substituted(name, Affine::number(value));
    return result;
}

Work count_work(const ir::Kernel& kernel, Type iname_type, const ir::Values& sizes) {
    const AnalysisBudget budget;
    return WorkCounter(kernel, iname_type, sizes).count();
}

Work count_work(const Function& function, const Arguments& arguments, const TypeNames& types) {
    driver::Variants variants = driver::variants_of(function);
    // A schedule may fix a size that the call leaves out.
    const driver::Choice choice = variants.choose(driver::bind(variants.kernel(), arguments, types));
    require_scalars(variants.kernel(), choice.binding, false);
    driver::Binding binding = choice.binding;
    std::erase_if(binding.scalars,
                  [&](const auto& entry) { return !variants.kernel().variables.contains(entry.first); });
    const auto [typed, iname_type] = variants.typed(variants.without_schedule(binding));
    ir::Kernel kernel = typed.unscheduled ? *typed.unscheduled : typed;
    for (auto& [name, variable] : kernel.variables)
        if (typed.variables.contains(name)) variable.type = typed.variable(name).type;
    return count_work(kernel, iname_type, binding.sizes());
}

}  // namespace polyc::performance
