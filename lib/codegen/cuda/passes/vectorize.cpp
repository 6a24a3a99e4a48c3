#include "codegen/cuda/passes/vectorize.h"

#include "codegen/cuda/passes/lane_accesses.h"
#include "codegen/lowering/atomics.h"
#include "codegen/lowering/flat_offsets.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"
#include "schedule/copies.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

constexpr std::int64_t most_lanes = 64;
/// Loads that are issued early take registers, of which a thread has few.
constexpr std::int64_t most_early_bytes = 288;
/// Eight for each thread of a warp.
constexpr std::int64_t most_vectors_near_edges = 256;

struct Load {
    Footprint footprint;
    Set domain;
    std::vector<DataCondition> conditions;  ///< Without which it is not safe.
    bool is_early = false;
    /// Of an early load, the steps that its address depends on. It is issued once for all values of the others.
    std::vector<FixedLoop> steps;
    Expr vector;
};

class Vectorizer {
  public:
    Vectorizer(const Instruction& instruction, Set domain, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
               const Scope& outside)
        : state_(outside.state()),
          kernel_(state_.kernel),
          instruction_(instruction),
          domain_(std::move(domain)),
          steps_(steps),
          lanes_(lanes),
          outside_(outside),
          scope_(inside(outside, steps)),
          lane_range_(between(lanes.first, Affine::name(lanes.iname), lanes.last)),
          accesses_(instruction, lanes, scope_),
          common_predicates_(accesses_.common_predicates()) {}

    Block run() {
        if (lane_count() > most_lanes) return in_steps(lane_by_lane(instruction_, scope_));
        if (auto copy = copy_asynchronously()) return in_steps(std::move(*copy));
        find_loads();
        if (const auto tile_row = row_to_fill()) {
            state_.packed.insert(instruction_.targets[0]->name);
            state_.count_statements(scope_.copies(), instruction_.where);
            return in_steps(issue({.footprint = loads_[0].footprint, .domain = domain_, .vector = *tile_row}, scope_));
        }
        Block block;
        Block early;
        Block body;
        const Set any = any_lane(domain_);
        const Scope busy = scope_.where(any);
        for (auto& load : loads_) {
            declare_vector(load, load.is_early ? block : body);
            if (!load.is_early) {
                append(body, issue(load, busy));
            } else if (load.steps.size() == steps_.size()) {
                append(early, issue(load, scope_));
            } else {
                append(block, unrolled(load.steps, issue(load, inside(outside_, load.steps))));
            }
        }
        append(body, compute(with_loaded_values(), busy));
        append(block, in_steps(std::move(early)));
        append(block, in_steps(branch(scope_.test(any), only_if(common_predicates_, std::move(body), busy))));
        return block;
    }

  private:
    Block in_steps(Block body) const { return unrolled(steps_, std::move(body)); }

    std::int64_t lane_count() const { return lanes_.last - lanes_.first + 1; }
    bool is_read_only(const std::string& name) const { return !state_.program.written.contains(name); }

    bool is_from_another_launch(const std::string& name) const {
        const schedule::Plan& plan = state_.plan;
        const auto own = std::ranges::find(kernel_.instructions, instruction_.id, &Instruction::id);
        if (own == kernel_.instructions.end()) return false;
        const std::size_t launch = plan.placements[static_cast<std::size_t>(own - kernel_.instructions.begin())].launch;
        return !any_of(plan.accesses.at(name), [&](const ir::Access& access) {
            return access.is_write && plan.placements[access.instruction].launch == launch;
        });
    }

    Set any_lane(const Set& set) const { return (set & lane_range_).without({lanes_.iname}).simplified(); }

    Set all_lanes(const Set& set) const {
        const auto pieces = set.pieces();
        const auto has_hole = [&](const Constraint& constraint) {
            return any_of(constraint.value.floors,
                          [&](const Affine::Floor& floor) { return floor.numerator->involves(lanes_.iname); });
        };
        if (pieces.size() != 1 || any_of(pieces[0], has_hole))
            return (any_lane(set) - any_lane(lane_range_ - set)).simplified();
        return (set.substituted(lanes_.iname, Affine::number(lanes_.first)) &
                set.substituted(lanes_.iname, Affine::number(lanes_.last)))
            .simplified();
    }

    Block only_if(const std::vector<DataCondition>& conditions, Block body, const Scope& scope) const {
        const auto tests = mapped(conditions, [&](const DataCondition& one) {
            const Expr test = polish(state_.typer.condition(one.condition), instruction_, scope);
            return one.outcome ? test : ir::make({.op = Op::Not, .type = Type::Bool, .args = {test}});
        });
        return branch(ir::conjunction(tests), std::move(body));
    }

    /// The cells that the instruction may read and write as one vector.
    std::optional<Footprint> plain_target() const {
        return instruction_.assignment().is_atomic ? std::nullopt : accesses_.own_cells();
    }

    /// Nothing unless the instruction is such a copy. It moves vectors if its lanes lie alike on both sides.
    std::optional<Block> copy_asynchronously() const {
        if (!state_.plan.is_asynchronous(instruction_) || !instruction_.predicates.empty()) return std::nullopt;
        const auto target = accesses_.footprint_of(instruction_.targets[0]);
        const schedule::PlainCopy plain = schedule::as_plain_copy(instruction_).value_or(schedule::PlainCopy());
        const auto source = accesses_.footprint_of(plain.source);
        Set whole = all_lanes(domain_);
        // A vector is all cells or all zeros.
        const Set is_read = plain.condition ? all_lanes(may_be(plain.condition, true)) : Set();
        if (plain.condition)
            if (const Set is_partly_read = any_lane(may_be(plain.condition, true));
                !scope_.where(whole & is_partly_read).is_certain(is_read))
                whole = whole & (is_read | (Set() - is_partly_read));
        if (!target || !source || !same(target->lane_index, source->lane_index) || !scope_.is_possible(whole) ||
            std::min(target->width, source->width) < AsyncCopy::least_width) {
            const bool may_wait =
                !instruction_.assignment().runs_ahead && !state_.plan.is_in_ring(instruction_.targets[0]->name);
            return may_wait ? std::nullopt : std::optional(lane_by_lane(instruction_, scope_));
        }
        const Scope busy = scope_.where(whole);
        state_.count_statements(scope_.copies(), instruction_.where);
        state_.function.has_async_copies = true;
        Block copy = {{AsyncCopy{first_address(*target, busy), first_address(*source, busy), target->cells,
                                 std::min(target->width, source->width),
                                 busy.is_certain(is_read) ? nullptr : busy.test(is_read)}}};
        if (scope_.is_certain(whole)) return copy;
        return branch(scope_.test(whole), std::move(copy),
                      lane_by_lane(instruction_, plain.condition ? scope_ : scope_.where(Set() - whole)));
    }

    void find_loads() {
        std::vector<ir::Occurrence> reads;
        visit_occurrences(instruction_, [&](const ir::Occurrence& place) {
            if (place.expr->op != Op::Element) return;
            const auto known = std::find_if(reads.begin(), reads.end(),
                                            [&](const ir::Occurrence& read) { return same(read.expr, place.expr); });
            if (known == reads.end()) return reads.push_back(place);
            known->domain = (known->domain | place.domain).simplified();
            known->is_certain = known->is_certain && place.is_certain;
        });
        const bool has_steps = any_of(steps_, [](const FixedLoop& step) { return step.last > step.first; });
        FixedLoops all_loops = steps_;
        all_loops.push_back(lanes_);
        std::int64_t early_bytes = 0;
        for (const auto& read : reads) {
            const std::string& name = read.expr->name;
            const bool is_settled = is_read_only(name) || is_from_another_launch(name) ||
                                    (has_steps && can_pass_stores(kernel_, instruction_, domain_, all_loops, read));
            const auto has_read = [&](const Expr& expr) {
                return has_node(expr, [&](const Expr& node) { return same(node, read.expr); });
            };
            if ((instruction_.writes(name) && !is_settled && !plain_target()) ||
                any_of(loads_, [&](const Load& load) { return has_read(load.footprint.cell); }) ||
                any_of(common_predicates_, [&](const DataCondition& one) { return has_read(one.condition); }))
                continue;
            const auto footprint = accesses_.footprint_of(read.expr);
            if (!footprint) continue;
            const bool is_always_safe = read.is_certain || (is_read_only(name) && !footprint->is_gathered);
            const auto conditions = is_always_safe ? std::vector<DataCondition>() : accesses_.conditions_of(read.expr);
            if (!conditions) continue;
            Load in_place{*footprint, read.domain & domain_, *conditions};
            const Load early = as_early(in_place);
            std::erase_if(in_place.conditions, [&](const DataCondition& own) {
                return own.outcome && any_of(common_predicates_, [&](const DataCondition& common) {
                           return same(common.condition, own.condition);
                       });
            });
            auto bytes =
                std::max<std::int64_t>(4, footprint->cells * static_cast<std::int64_t>(size_of(footprint->type)));
            for (const auto& step : early.steps) bytes *= step.last - step.first + 1;
            early_bytes += bytes;
            loads_.push_back(has_steps && is_settled && early_bytes <= most_early_bytes ? early : in_place);
        }
    }

    Load as_early(Load load) const {
        load.is_early = true;
        NameSet used = variables_in(load.footprint.cell);
        for (const auto& one : load.conditions) used.merge(variables_in(one.condition));
        for (const auto& step : steps_) {
            if (used.contains(step.iname)) {
                load.steps.push_back(step);
            } else {
                load.domain =
                    (load.domain & between(step.first, Affine::name(step.iname), step.last)).without({step.iname});
            }
        }
        return load;
    }

    /// A plain copy into a private tile can load straight into a row of it.
    std::optional<Expr> row_to_fill() const {
        if (instruction_.kind != Instruction::Kind::Assign || loads_.size() != 1 || !instruction_.predicates.empty())
            return std::nullopt;
        const Expr& target = instruction_.targets[0];
        const ir::Variable& tile = kernel_.variable(target->name);
        const Footprint& source = loads_[0].footprint;
        if (tile.role != ir::Variable::Role::Derived || tile.space != ir::AddressSpace::Private ||
            tile.type != source.type || !same(instruction_.values[0], source.cell) || source.cells == 1 ||
            target->args.empty() || !is_integer(tile.shape.back(), source.cells) ||
            !same(simplify(target->args.back(), inside(scope_, {lanes_}).ranges()), source.lane_index))
            return std::nullopt;
        std::vector<Expr> row(target->args.begin(), target->args.end() - 1);
        // The whole row is replaced, so no other step may have filled a part of it.
        const auto is_own_row = [&](const FixedLoop& step) {
            return step.first == step.last ||
                   any_of(row, [&](const Expr& index) { return same(index, ir::variable(step.iname)); });
        };
        if (!all_of(steps_, is_own_row) ||
            any_of(row, [&](const Expr& index) { return variables_in(index).contains(lanes_.iname); }))
            return std::nullopt;
        return local_cell(tile.name, source.type, std::move(row));
    }

    void declare_vector(Load& load, Block& block) const {
        const Footprint& footprint = load.footprint;
        Storage storage{state_.new_name(footprint.cell->name + (footprint.cells > 1 ? "_lanes" : "_value")),
                        footprint.type};
        storage.lanes = footprint.cells > 1 ? footprint.cells : 0;
        std::vector<Expr> indices;
        for (const auto& step : load.steps) {
            storage.extents.push_back(step.last - step.first + 1);
            indices.push_back(ir::variable(step.iname) - ir::integer(step.first));
        }
        load.vector = local_cell(storage.name, storage.type, std::move(indices));
        block.push_back({Declare{storage}});
    }

    static Expr lane_of(const Expr& vector, const Footprint& footprint) {
        return footprint.cells == 1
                   ? vector
                   : ir::make({.op = Op::Lane, .type = vector->type, .args = {vector, footprint.lane_index}});
    }

    /// A cell of the footprint, with its subscripts simplified.
    Expr address(const Footprint& footprint, const Expr& cell, const Scope& scope) const {
        if (footprint.is_gathered) return polish(state_.typer.cell(cell), instruction_, scope);
        return simplify_subscripts(state_.typer.cell(cell), scope.ranges());
    }
    Expr first_address(const Footprint& footprint, const Scope& scope) const {
        return address(footprint, footprint.first_cell, scope);
    }

    /// Where a load of the whole vector is safe. Nothing writes a read-only array, so its edge vectors can be loaded
    /// whole too, with lanes to spare, as long as they lie inside it.
    Expr can_load_whole(const Load& load, const Scope& scope) const {
        const Footprint& footprint = load.footprint;
        const ir::Variable& array = kernel_.variable(footprint.cell->name);
        if (!is_read_only(array.name) || footprint.is_gathered) return scope.test(all_lanes(load.domain));
        std::vector<Expr> conditions;
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            const Expr& index = footprint.cell->args[axis];
            append(conditions, std::vector{make(Op::LessEqual, {ir::integer(0), index}),
                                           make(Op::Less, {index, array.shape[axis]})});
        }
        const Set in_range = may_be(ir::conjunction(conditions), true);
        if (scope.where(lane_range_).is_certain(in_range)) return ir::boolean(true);
        const bool is_one_access =
            footprint.width == footprint.cells * static_cast<std::int64_t>(size_of(footprint.type));
        if (array.shape.size() == 1 || !array.argument().strides.empty() || !is_one_access)
            return scope.test(all_lanes(load.domain));
        // It may run into the next row. Being aligned, it cannot start before the array.
        Expr cells = ir::integer(1);
        for (const auto& extent : array.shape) cells = cells * extent;
        const std::vector<Expr> first = first_address(footprint, scope)->args;
        const Expr joined = joined_offset(array, first);
        return make(Op::LessEqual, {(joined ? joined : array.offset(first)) + ir::integer(footprint.cells), cells});
    }

    Block issue(const Load& load, const Scope& scope) const {
        const Footprint& footprint = load.footprint;
        const Set any = any_lane(load.domain);
        if (!scope.is_possible(any)) return {};
        const Scope busy = scope.where(any);
        const Expr first_cell = first_address(footprint, busy);
        if (footprint.cells == 1)
            return branch(scope.test(any), only_if(load.conditions, {{Assign{load.vector, first_cell}}}, busy));

        const Scope lane = inside(busy, {lanes_});
        Block by_lane = {{Assign{load.vector, ir::make({.op = Op::None})}}};
        append(by_lane,
               unrolled({lanes_},
                        branch(lane.test(load.domain),
                               {{Assign{lane_of(load.vector, footprint), address(footprint, footprint.cell, lane)}}})));
        const Block whole = {{VectorMove{false, load.vector, first_cell, footprint.cells, footprint.width}}};
        return branch(scope.test(any),
                      only_if(load.conditions, branch(can_load_whole(load, busy), whole, std::move(by_lane)), busy));
    }

    Instruction with_loaded_values() const {
        // From the outside in, since a gathered row holds the read of its subscript.
        const std::function<Expr(const Expr&)> from_registers = [&](const Expr& expr) {
            for (const auto& load : loads_)
                if (same(expr, load.footprint.cell))
                    return with_origin(lane_of(load.vector, load.footprint), expr->origin);
            const std::vector<Expr> args = mapped(expr->args, from_registers);
            return args == expr->args ? expr : with_args(expr, args);
        };
        Instruction loaded = instruction_;
        loaded.predicates.erase(loaded.predicates.begin(), loaded.predicates.begin() + std::ssize(common_predicates_));
        // A copy from registers cannot go on in the background.
        if (loaded.assignment().runs_ahead) loaded.edit_assignment().runs_ahead = false;
        for (auto* list : {&loaded.values, &loaded.predicates})
            for (auto& expr : *list) expr = from_registers(expr);
        for (auto& target : loaded.targets) {
            std::vector<Expr> indices = target->args;
            for (auto& index : indices) index = from_registers(index);
            target = with_args(target, std::move(indices));
        }
        return loaded;
    }

    /// A shifted row has a first edge only in its first step. Saying so frees the later steps of that test.
    Expr edge_test(const Set& condition, const Scope& scope) const {
        const Set rest = scope.remainder(condition);
        const auto pieces = rest.pieces();
        if (steps_.empty() || steps_[0].first == steps_[0].last || pieces.size() != 1 || pieces[0].size() < 2)
            return scope.tidy(ir::to_expr(rest));
        const std::string& step = steps_[0].iname;
        const Affine first = Affine::number(steps_[0].first);
        const Scope later = scope.where({less(first, Affine::name(step))});
        std::vector<Expr> tests;
        for (const auto& constraint : pieces[0]) {
            tests.push_back(scope.tidy(ir::to_expr(Set{constraint})));
            if (later.is_certain({constraint}))
                tests.back() =
                    make(Op::Or, {make(Op::Greater, {ir::variable(step), ir::to_expr(first)}), tests.back()});
        }
        return ir::conjunction(tests);
    }

    /// Whether most warps hold an edge of the loop. They would run the code for whole vectors and then that for edges,
    /// so the first pays only if it saves accesses to memory.
    bool is_mostly_edges() const {
        const auto split = kernel_.splits.find(kernel_.inames.at(lanes_.iname).origin);
        return split != kernel_.splits.end() && split->second.tiles.size() == split->second.parts.size() &&
               split->second.tiles.back() <= most_vectors_near_edges * lane_count();
    }

    Block lane_by_lane(const Instruction& instruction, const Scope& scope) const {
        const Scope lane = inside(scope, {lanes_});
        if (!lane.is_possible(domain_)) return {};
        return unrolled({lanes_},
                        branch(edge_test(domain_, lane), lower_instruction(instruction, lane.where(domain_))));
    }

    /// The first affine condition in the value that differs from lane to lane.
    std::optional<Set> lane_condition() const {
        std::optional<Set> found;
        visit(instruction_.values[0], [&](const Expr& node) {
            if (!found && node->op == Op::Select && variables_in(node->args[0]).contains(lanes_.iname))
                found = to_set(node->args[0]);
        });
        return found;
    }

    /// Most vectors lie wholly on one side of such a condition, and get code that does not test it.
    Block for_each_side(const Scope& scope, const std::function<Block(const Scope&)>& lower) const {
        const auto condition = lane_condition();
        if (!condition) return lower(scope);
        std::vector<Set> sides = {all_lanes(*condition), all_lanes(Set() - *condition)};
        if (is_mostly_edges() && !scope.is_certain(sides[0] | sides[1])) sides[0] = Set::empty();
        Block block = scope.is_certain(sides[0] | sides[1]) ? Block() : lower(scope);
        for (auto side = sides.rbegin(); side != sides.rend(); ++side) {
            if (!scope.is_possible(*side)) continue;
            const Expr test = block.empty() ? ir::boolean(true) : scope.test(*side);
            block = branch(test, lower(scope.where(*side)), std::move(block));
        }
        return block;
    }

    /// Declares `vector`, and gives each of its lanes its value.
    Block fill(const Expr& vector, const Footprint& footprint, const Scope& scope,
               const std::function<Expr(const Scope&)>& value_in) const {
        const Storage storage{vector->name, type_of(vector), {}, footprint.cells};
        Block block = {{Declare{.storage = storage, .is_zeroed = size_of(storage.type) < 4}}};
        append(block, for_each_side(scope, [&](const Scope& side) {
                   const Scope lane = inside(side, {lanes_});
                   state_.count_statements(lane.copies(), instruction_.where);
                   return unrolled({lanes_}, {{Assign{lane_of(vector, footprint), value_in(lane)}}});
               }));
        return block;
    }

    Block store_whole(const Instruction& instruction, const Footprint& footprint, const Scope& scope) const {
        // Narrow floats are rounded two at a time, as they are stored.
        const Expr model = state_.typer.value_as(instruction.values[0], footprint.type);
        const bool rounds_late =
            is_narrow_float(footprint.type) && model->op == Op::Cast && model->args[0]->type == Type::F32;
        const Expr vector =
            local_cell(state_.new_name(footprint.cell->name + "_lanes"), rounds_late ? Type::F32 : footprint.type);
        Block block = fill(vector, footprint, scope, [&](const Scope& lane) {
            const Expr value = stored_value(instruction, lane);
            return rounds_late ? value->args[0] : value;
        });
        block.push_back({VectorMove{true, vector, first_address(footprint, scope), footprint.cells, footprint.width}});
        return block;
    }

    /// Nothing unless the instruction is an atomic sum that the GPU has vectors for.
    std::optional<Block> add_whole(const Instruction& instruction, const Scope& scope) const {
        const Expr term = term_for_vector_atomic(kernel_, instruction, state_.program.specialization.iname_type);
        const auto footprint = term ? accesses_.own_cells() : std::nullopt;
        if (!footprint) return std::nullopt;
        const Expr terms = local_cell(state_.new_name(footprint->cell->name + "_terms"), Type::F32);
        Block block =
            fill(terms, *footprint, scope, [&](const Scope& lane) { return polish(term, instruction, lane); });
        block.push_back({Atomic{.target = first_address(*footprint, scope),
                                .value = terms,
                                .lanes = footprint->cells,
                                .width = footprint->width}});
        return block;
    }

    Block compute_whole(const Instruction& instruction, const Scope& scope) const {
        if (instruction.kind == Instruction::Kind::Assign && instruction.predicates.empty() && lane_count() > 1) {
            if (const auto footprint = plain_target()) return store_whole(instruction, *footprint, scope);
            if (auto sum = add_whole(instruction, scope)) return std::move(*sum);
        }
        return for_each_side(scope, [&](const Scope& side) {
            return unrolled({lanes_}, lower_instruction(instruction, inside(side, {lanes_})));
        });
    }

    Block compute(const Instruction& instruction, const Scope& scope) const {
        const Set whole = all_lanes(domain_);
        if (scope.is_certain(whole)) return compute_whole(instruction, scope);
        const ir::Variable& target = kernel_.variable(instruction.targets[0]->name);
        const bool stays_in_registers = target.is_temporary() && target.space == ir::AddressSpace::Private;
        if (!scope.is_possible(whole) || (stays_in_registers && is_mostly_edges()))
            return lane_by_lane(instruction, scope);
        return branch(edge_test(whole, scope), compute_whole(instruction, scope.where(whole)),
                      lane_by_lane(instruction, scope));
    }

    FunctionState& state_;
    const ir::Kernel& kernel_;
    const Instruction& instruction_;
    Set domain_;
    const std::vector<FixedLoop>& steps_;
    const FixedLoop& lanes_;
    const Scope& outside_;
    Scope scope_;  ///< Inside the steps.
    Set lane_range_;
    LaneAccesses accesses_;
    std::vector<DataCondition> common_predicates_;  ///< They are tested once for a vector.
    std::vector<Load> loads_;
};

}  // namespace

Block vectorize(std::size_t instruction, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
                const Scope& scope) {
    const FunctionState& state = scope.state();
    return vectorize(with_common_scalars(state.kernel.instructions[instruction], lanes.iname, state),
                     state.running_domain(instruction), steps, lanes, scope);
}

Block vectorize(const Instruction& instruction, const Set& domain, const FixedLoops& steps, const FixedLoop& lanes,
                const Scope& scope) {
    return Vectorizer(instruction, domain, steps, lanes, scope).run();
}

}  // namespace polyc::codegen
