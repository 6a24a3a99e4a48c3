#include "codegen/c/passes/simd.h"

#include <numeric>

#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

Set range_of_loop(const FixedLoop& loop) {
    return between(loop.first, Affine::name(loop.iname), loop.last);
}

Set in_any_iteration(const Set& set, const FixedLoop& loop) {
    return (set & range_of_loop(loop)).without({loop.iname}).simplified();
}

/// A part of where that is so: where one piece of the set, which has no gaps, holds throughout.
Set in_all_iterations(const Set& set, const FixedLoop& loop) {
    Set all = Set::empty();
    for (const auto& piece : set.given(range_of_loop(loop)).pieces()) {
        const auto has_gaps = [&](const Constraint& constraint) {
            return any_of(constraint.value.floors,
                          [&](const Affine::Floor& floor) { return floor.numerator->involves(loop.iname); });
        };
        if (any_of(piece, has_gaps)) continue;
        all = all | (Set(piece).substituted(loop.iname, Affine::number(loop.first)) &
                     Set(piece).substituted(loop.iname, Affine::number(loop.last)));
    }
    return all.simplified();
}

/// As many as fit a register in the widest type that the instruction computes with.
std::int64_t lanes_in_a_register(const Instruction& instruction, const FunctionState& state) {
    const Type stored = known_type(state.kernel.variable(instruction.targets[0]->name).type);
    std::size_t widest = size_of(ir::widened(stored));
    bool has_complex = is_complex(stored);
    for (const auto& value : instruction.values)
        visit(state.typer.value_as(value, stored), [&](const Expr& node) {
            if (node->type) widest = std::max(widest, size_of(*node->type));
            has_complex = has_complex || (node->type && is_complex(*node->type));
        });
    // C has no vectors of complex numbers.
    if (has_complex) return 1;
    return state.program.specialization.target.vector_bytes() / static_cast<std::int64_t>(widest);
}

class SimdLowering {
  public:
    SimdLowering(std::size_t index, std::vector<FixedLoop> steps, const FixedLoop& whole, const Scope& outside)
        : state_(outside.state()),
          instruction_(state_.kernel.instructions[index]),
          domain_(state_.running_domain(index)),
          steps_(std::move(steps)),
          outside_(outside) {
        const std::int64_t length = whole.last - whole.first + 1;
        width_ = std::gcd(length, lanes_in_a_register(instruction_, state_));
        lane_ = {whole.iname, 0, width_ - 1};
        Affine start = Affine::number(whole.first);
        if (length > width_) {
            steps_.push_back({state_.new_name(whole.iname + "_part"), 0, length / width_ - 1});
            start = start + Affine::name(steps_.back().iname) * width_;
        }
        const ir::Substitution moved = {{lane_.iname, ir::to_expr(start + Affine::name(lane_.iname))}};
        instruction_.rewrite([&](const Expr& expr) { return substitute(expr, moved); });
        for (Set* domain : {&domain_, &instruction_.domain})
            *domain = domain->substituted(lane_.iname, start + Affine::name(other_lane))
                          .renamed([&](const std::string& name) { return name == other_lane ? lane_.iname : name; });
    }

    std::optional<Block> run() const {
        if (width_ == 1 || !has_a_plain_target() || has_lanes_that_read_earlier_ones()) return std::nullopt;
        const Set is_whole = in_all_iterations(domain_, lane_);
        Set all_are_whole = is_whole;
        for (const auto& step : steps_) all_are_whole = in_all_iterations(all_are_whole, step);
        const auto unguarded = [&] { return in_steps(at_once(inside_steps(outside_.where(all_are_whole)))); };
        if (outside_.is_certain(all_are_whole)) return unguarded();

        const Scope scope = inside_steps(outside_);
        Block guarded = scope.is_certain(is_whole) ? Block() : lane_by_lane(scope);
        if (scope.is_possible(is_whole))
            guarded = branch(scope.test(is_whole), at_once(scope.where(is_whole)), std::move(guarded));
        if (steps_.empty() || !outside_.is_possible(all_are_whole)) return in_steps(std::move(guarded));
        // Edges are rare and long, so they are only unrolled to keep accumulators in registers.
        return branch(outside_.test(all_are_whole), unguarded(),
                      in_steps(std::move(guarded), instruction_.kind == Instruction::Kind::Update));
    }

  private:
    static constexpr const char* other_lane = "#lane";

    static Scope inside(const Scope& scope, const FixedLoop& loop, bool is_unrolled = false) {
        return scope.inside(loop.iname, ir::integer(loop.first), ir::integer(loop.last), is_unrolled);
    }

    Scope inside_steps(Scope scope) const {
        for (const auto& step : steps_) scope = inside(scope, step, state_.kernel.inames.contains(step.iname));
        return scope;
    }

    Block in_steps(Block body, bool is_unrolled = true) const {
        for (auto step = steps_.rbegin(); step != steps_.rend() && !body.empty(); ++step)
            body = {{For{step->iname, ir::integer(step->first), ir::integer(step->last + 1), is_unrolled,
                         std::move(body)}}};
        return body;
    }

    /// Consecutive cells, or one accumulator.
    bool has_a_plain_target() const {
        const Expr& target = instruction_.targets[0];
        const ir::Variable& array = state_.kernel.variable(target->name);
        for (std::size_t axis = 0; axis < target->args.size(); ++axis)
            if (!is_provable(state_.kernel, instruction_, target->args[axis], array.shape[axis])) return false;
        const auto distances =
            lane_distances(state_.kernel, target, lane_.iname, width_, inside_steps(outside_).ranges());
        return array.type != Type::Bool &&
               (are_spaced_by(distances, 1) ||
                (instruction_.kind == Instruction::Kind::Update && are_spaced_by(distances, 0)));
    }

    /// A `vec` loop is checked as one that runs in order, so it may hold a recurrence.
    bool has_lanes_that_read_earlier_ones() const {
        const Expr& target = instruction_.targets[0];
        const Set later = domain_ & range_of_loop(lane_) &
                          Set{at_most(Affine::number(0), Affine::name(other_lane)),
                              less(Affine::name(other_lane), Affine::name(lane_.iname))};
        bool found = false;
        visit_occurrences(instruction_, [&](const ir::Occurrence& read) {
            if (found || read.expr->op != Op::Element || read.expr->name != target->name) return;
            Set same_cell = later;
            for (std::size_t axis = 0; axis < target->args.size(); ++axis) {
                const Expr written = substitute(target->args[axis], {{lane_.iname, ir::variable(other_lane)}});
                same_cell = same_cell & may_be(make(Op::Equal, {written, inline_rules(read.expr->args[axis])}), true);
            }
            found = !same_cell.is_empty();
        });
        return found;
    }

    Block simd_loop(const Scope& scope) const {
        Block body = lower_instruction(instruction_, inside(scope, lane_));
        const bool is_one_assignment = body.size() == 1 && std::holds_alternative<Assign>(body[0].action);
        return {{For{.iname = lane_.iname,
                     .low = ir::integer(0),
                     .end = ir::integer(width_),
                     .body = std::move(body),
                     .is_simd = is_one_assignment}}};
    }

    /// The first affine condition in the value that differs from lane to lane.
    std::optional<Set> lane_condition() const {
        std::optional<Set> found;
        for (const auto& value : instruction_.values)
            visit(inline_rules(value), [&](const Expr& node) {
                if (!found && node->op == Op::Select && variables_in(node->args[0]).contains(lane_.iname))
                    found = to_set(node->args[0]);
            });
        return found;
    }

    /// Most registers lie wholly on one side of such a condition, and get code that does not test it.
    Block at_once(const Scope& scope) const {
        const auto condition = lane_condition();
        if (!condition) return simd_loop(scope);
        const std::array sides = {in_all_iterations(Set() - *condition, lane_), in_all_iterations(*condition, lane_)};
        Block block = scope.is_certain(sides[0] | sides[1]) ? Block() : simd_loop(scope);
        for (const Set& side : sides) {
            if (!scope.is_possible(side)) continue;
            const Expr test = block.empty() ? ir::boolean(true) : scope.test(side);
            block = branch(test, simd_loop(scope.where(side)), std::move(block));
        }
        return block;
    }

    Block lane_by_lane(const Scope& scope) const {
        const Set any = in_any_iteration(domain_, lane_);
        if (!scope.is_possible(any)) return {};
        const auto [low, high] = ir::bounds_of(scope.remainder((domain_ & range_of_loop(lane_)).hull()), lane_.iname);
        const Expr first = low ? simplify(low, scope.ranges()) : ir::integer(0);
        const Expr last = high ? simplify(high, scope.ranges()) : ir::integer(lane_.last);
        const Scope lane = scope.inside(lane_.iname, first, last, false);
        const Set runs = domain_ & range_of_loop(lane_);
        Block body = branch(lane.test(runs), lower_instruction(instruction_, lane.where(runs)));
        return {{For{lane_.iname, first, simplify(last + ir::integer(1), scope.ranges()), false, std::move(body)}}};
    }

    FunctionState& state_;
    Instruction instruction_;  ///< In which, as in `domain_`, the `vec` iname counts the lanes of one register.
    Set domain_;
    std::vector<FixedLoop> steps_;
    const Scope& outside_;
    std::int64_t width_ = 1;
    FixedLoop lane_;
};

}  // namespace

std::optional<Block> lower_simd(std::size_t instruction, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
                                const Scope& scope) {
    using Kind = Instruction::Kind;
    const Instruction& own = scope.state().kernel.instructions[instruction];
    const bool is_one_assignment = (own.kind == Kind::Assign || own.kind == Kind::Start || own.kind == Kind::Update) &&
                                   own.targets.size() == 1 && own.predicates.empty() && !own.assignment().is_atomic &&
                                   !own.step().combiner;
    return is_one_assignment ? SimdLowering(instruction, steps, lanes, scope).run() : std::nullopt;
}

bool is_flat(const ir::Kernel& kernel, const std::string& name) {
    const auto found = kernel.variables.find(name);
    if (found == kernel.variables.end()) return false;
    const ir::Variable& variable = found->second;
    if (variable.is_temporary()) return variable.space == ir::AddressSpace::Global;
    return variable.is_array || variable.role == ir::Variable::Role::Table;
}

std::optional<std::vector<std::int64_t>> lane_distances(const ir::Kernel& kernel, const Expr& cell,
                                                        const std::string& lane, std::int64_t lanes,
                                                        const ir::Ranges& ranges) {
    const auto distance = [&](const Expr& index, std::int64_t to) -> std::optional<std::int64_t> {
        if (!variables_in(index).contains(lane)) return 0;
        if (!is_index(index)) return std::nullopt;
        const auto at = [&](std::int64_t value) { return substitute(index, {{lane, ir::integer(value)}}); };
        const Expr difference = simplify(at(to) - at(0), ranges);
        return difference->op == Op::Integer ? std::optional(difference->integer) : std::nullopt;
    };
    // In an array of C, a register must stay within one row.
    std::vector<Expr> indices = cell->args;
    if (is_flat(kernel, cell->name) || indices.empty())
        indices = {indices.empty() ? ir::integer(0) : kernel.variable(cell->name).offset(cell->args)};
    std::vector<std::int64_t> distances;
    for (std::int64_t to = 0; to < lanes; ++to) {
        const auto along_row = distance(indices.back(), to);
        if (!along_row ||
            std::any_of(indices.begin(), indices.end() - 1, [&](const Expr& row) { return distance(row, to) != 0; }))
            return std::nullopt;
        distances.push_back(*along_row);
    }
    return distances;
}

bool are_spaced_by(const std::optional<std::vector<std::int64_t>>& distances, std::int64_t step) {
    std::int64_t lane = 0;
    return distances && all_of(*distances, [&](std::int64_t distance) { return distance == step * lane++; });
}

}  // namespace polyc::codegen
