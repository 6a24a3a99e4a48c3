#include "codegen/lowering/loops.h"

#include <span>

#include "codegen/c/passes/simd.h"
#include "codegen/cuda/matrices/tensor_cores.h"
#include "codegen/cuda/passes/block_order.h"
#include "codegen/cuda/passes/vectorize.h"
#include "codegen/cuda/pipelines/bulk_stores.h"
#include "codegen/cuda/pipelines/ring.h"
#include "codegen/lowering/instructions.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/strides.h"
#include "schedule/meaning/exits.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;
using schedule::LoopNode;
using TagKind = ir::Tag::Kind;

/// When a node has work, in terms of what is known before it starts.
struct Activity {
    Set points = Set::empty();
    /// Of a loop: the same, with its own iname.
    Set iterations = Set::empty();
    /// Whether the block's threads must all enter it, and take the same way through its loops.
    bool is_collective = false;
    NameSet written_bounds;
};

bool has_loop(const LoopNode& node, const std::string& iname) {
    return node.iname == iname || any_of(node.body, [&](const LoopNode& child) { return has_loop(child, iname); });
}

class LoopLowering {
  public:
    /// A launch with a pipeline is lowered once for its consumers and once for its producers.
    LoopLowering(FunctionState& state, RingLowering& rings, bool is_for_producers)
        : state_(state), kernel_(state.kernel), rings_(rings), is_for_producers_(is_for_producers) {
        for (const auto& instruction : kernel_.instructions)
            for (const auto& bound : instruction.bounds) bounds_.insert(bound->name);
        // The blocks of a cluster have to keep in step, as the threads of a block do.
        const bool is_clustered = state.function.launch.cluster_blocks() > 1;
        const auto is_in_step = [&](const std::string& iname) {
            const ir::Tag& tag = kernel_.tag(iname);
            return tag.kind == TagKind::Thread || (is_clustered && tag == ir::Tag{TagKind::Block, 0});
        };
        if (is_clustered) per_thread_.insert(axis_index(0));
        for (const auto& entry : state.function.launch.bases)
            if (is_in_step(entry.first)) per_thread_.insert(entry.first);
        for (const auto& instruction : kernel_.instructions)
            if (!instruction.targets.empty() && bounds_.contains(instruction.targets[0]->name) &&
                any_of(instruction.inames, is_in_step))
                per_thread_.insert(instruction.targets[0]->name);
        for (std::size_t axis = schedule::first_thread_axis; axis < schedule::axis_count; ++axis)
            per_thread_.insert(axis_index(axis));
    }

    /// The blocks in the slabs of a grid axis get one copy of the code, and the others a copy with fewer guards.
    Block lower_launch(const LoopNode& launch, const Scope& scope) {
        Set bulk;
        for (const auto& entry : state_.function.launch.bases) {
            const std::string& iname = entry.first;
            const auto [head, tail] = kernel_.inames.at(iname).slabs;
            if ((head == 0 && tail == 0) || (per_thread_.contains(iname) && activity(launch).is_collective)) continue;
            Set values = Set::empty();
            for (const std::size_t member : instructions_in(launch))
                if (const Instruction& instruction = kernel_.instructions[member]; instruction.has_iname(iname))
                    values = values | (instruction.domain & state_.plan.context).onto([&](const std::string& name) {
                        return name == iname || kernel_.is_parameter(name);
                    });
            const ir::Bounds ends = ir::bounds_of(values, iname);
            if (head > 0 && ends.low)
                bulk = bulk & may_be(make(Op::LessEqual, {ends.low + ir::integer(head), ir::variable(iname)}), true);
            if (tail > 0 && ends.high)
                bulk = bulk & may_be(make(Op::LessEqual, {ir::variable(iname), ends.high - ir::integer(tail)}), true);
        }
        Block body = apart_where(bulk, scope, [&](const Scope& at) { return lower_body(launch, at); });
        if (is_pipelined(launch))
            body = is_for_producers_ ? rings_.produce(launch, std::move(body), scope)
                                     : rings_.consume(launch, std::move(body));
        return for_each_block(std::move(body), launch.index, is_for_producers_, state_);
    }

  private:
    bool is_pipelined(const LoopNode& node) const { return rings_.has_turns(node); }

    bool has_work_in(const LoopNode& node) const {
        if (!rings_.has_rings() || is_pipelined(node)) return true;
        if (node.kind != LoopNode::Kind::Statement)
            return any_of(node.body, [&](const LoopNode& child) { return has_work_in(child); });
        return rings_.runs_in_role(node.index, is_for_producers_);
    }

    const Activity& activity(const LoopNode& node) {
        if (const auto known = activities_.find(&node); known != activities_.end()) return known->second;
        return activities_[&node] =
                   node.kind == LoopNode::Kind::Statement ? statement_activity(node.index) : body_activity(node);
    }

    Activity statement_activity(std::size_t index) const {
        const Instruction& instruction = kernel_.instructions[index];
        Activity result{.is_collective = is_collective(state_.plan, index)};
        if (instruction.targets.empty() || (instruction.kind == Instruction::Kind::Finish && !result.is_collective))
            return result;
        result.points = state_.running_domain(index);
        if (result.is_collective) result.points = result.points.without(per_thread_);
        if (bounds_.contains(instruction.targets[0]->name)) result.written_bounds = {instruction.targets[0]->name};
        return result;
    }

    Activity body_activity(const LoopNode& node) {
        Activity result{.is_collective = node.has_barrier_at_end || is_pipelined(node)};
        const Set* last = nullptr;
        for (const auto& child : node.body) {
            const Activity& inner = activity(child);
            result.is_collective = result.is_collective || inner.is_collective || child.has_barrier_before;
            result.written_bounds.insert(inner.written_bounds.begin(), inner.written_bounds.end());
            if (node.kind != LoopNode::Kind::Loop || (last != nullptr && last->is_plainly_same(inner.points))) continue;
            result.iterations = (result.iterations | inner.points).simplified();
            last = &inner.points;
        }
        result.iterations = result.iterations.without(result.written_bounds);
        if (result.is_collective) result.iterations = result.iterations.without(per_thread_);
        result.points = result.iterations.without({node.iname}).relaxed().simplified();
        return result;
    }

    /// Whether all uses of an accumulator are in the body that starts it, but for the lanes that each have a copy. Only
    /// then does it do no harm to start and finish it in an iteration outside its domain.
    bool lives_within_one_turn(const Expr& accumulator, std::size_t finish) {
        const auto& accesses = state_.plan.accesses.at(accumulator->name);
        const auto is_in_lane = [&](const schedule::Path& path) {
            return path.back().parent->kind == LoopNode::Kind::Loop && kernel_.tag(path.back().parent->iname).is_lane();
        };
        std::size_t copies = 0;
        const Set domain = kernel_.instructions[finish].domain & state_.plan.context;
        for (schedule::Path path = state_.plan.placements[finish].path; is_in_lane(path); path.pop_back()) {
            // A loop may visit more values than the domain has, and those have no copy.
            const auto lanes = fixed_loop(*path.back().parent);
            if (!lanes || domain.range(Affine::name(lanes->iname)).length() != lanes->last - lanes->first + 1)
                return false;
            if (lanes->first == lanes->last) continue;
            const auto is_lane = [&](const Expr& index) {
                return index->op == Op::Variable && index->name == lanes->iname;
            };
            if (!any_of(accumulator->args, is_lane)) return false;
            ++copies;
        }
        schedule::Path start = state_.plan.placements[accesses[0].instruction].path;
        while (is_in_lane(start)) start.pop_back();
        return accumulator->args.size() == copies && all_of(accesses, [&](const ir::Access& access) {
                   return shared_steps(start, state_.plan.placements[access.instruction].path) == start.size();
               });
    }

    /// For a loop, only what its bounds do not already say.
    Set guard_of(const LoopNode& node, const Scope& scope) {
        const Activity& own = activity(node);
        if (node.kind == LoopNode::Kind::Statement) {
            const auto& targets = kernel_.instructions[node.index].targets;
            const bool is_harmless = own.is_collective && all_of(targets, [&](const Expr& target) {
                                         return lives_within_one_turn(target, node.index);
                                     });
            return is_harmless ? Set() : scope.remainder(own.points);
        }
        if (!scope.is_possible(own.points)) return Set::empty();
        auto pieces = scope.remainder(own.iterations.hull()).pieces();
        if (pieces.size() != 1) return {};
        std::erase_if(pieces[0], [&](const Constraint& constraint) { return constraint.value.involves(node.iname); });
        return pieces[0];
    }

    /// How many nodes from the first can stand under its guard.
    std::size_t run_length(std::span<const LoopNode> nodes, const Set& guard, const Scope& scope) {
        const auto spoils_guard = [&](const LoopNode& node) {
            return any_of(activity(node).written_bounds,
                          [&](const std::string& bound) { return guard.involves(bound); });
        };
        std::size_t length = 1;
        for (; length < nodes.size() && !spoils_guard(nodes[length]); ++length) {
            const Activity& next = activity(nodes[length]);
            if (nodes[length].has_barrier_before || next.is_collective) break;
            // A loop's points are a superset, which may be the same for two loops with different guards.
            const Activity& last = activity(nodes[length - 1]);
            const bool is_as_before =
                nodes[length].kind == nodes[length - 1].kind && next.points.is_plainly_same(last.points) &&
                (nodes[length].kind == LoopNode::Kind::Statement || next.iterations.is_plainly_same(last.iterations));
            const Set& work = nodes[length].kind == LoopNode::Kind::Statement ? next.points : next.iterations;
            if (!is_as_before && !(scope.known_about(work) & work).implies(guard)) break;
        }
        return length;
    }

    Block lower_sequence(std::span<const LoopNode> nodes, const Scope& scope, bool first_is_guarded) {
        Block block;
        const Set* certain = nullptr;
        for (bool is_guarded = first_is_guarded; !nodes.empty(); is_guarded = false) {
            const LoopNode& node = nodes[0];
            const Activity& own = activity(node);
            if (node.has_barrier_before && !is_guarded && !is_for_producers_) block.push_back({Barrier{}});
            const bool is_as_before = certain != nullptr && !own.is_collective && certain->is_plainly_same(own.points);
            const Set guard = is_guarded || is_as_before ? Set() : guard_of(node, scope);
            std::size_t length = 1;
            if (guard.is_plainly_true()) {
                if (has_work_in(node))
                    append(block,
                           node.kind == LoopNode::Kind::Loop ? lower_loop(node, scope) : lower_statement(node, scope));
                if (node.kind == LoopNode::Kind::Statement && !own.is_collective) certain = &own.points;
            } else if (!guard.is_empty()) {
                length = run_length(nodes, guard, scope);
                append(block, branch(scope.tidy(ir::to_expr(guard)),
                                     lower_sequence(nodes.first(length), scope.where(guard), true)));
            }
            nodes = nodes.subspan(length);
        }
        return block;
    }

    Block lower_statement(const LoopNode& node, const Scope& scope) const {
        const Instruction& instruction = kernel_.instructions[node.index];
        if (stores_in_bulk(state_.plan, instruction)) return store_in_bulk(node.index, {}, scope);
        return located_at(instruction.where, [&] { return lower_instruction(instruction, scope); });
    }

    /// Its loops and that instruction, if the node is unrolled loops around one.
    std::optional<std::pair<FixedLoops, std::size_t>> as_nest(const LoopNode& outermost) {
        FixedLoops loops;
        const LoopNode* node = &outermost;
        for (; node->kind == LoopNode::Kind::Loop; node = node->body.data()) {
            const bool holds_one =
                node->body.size() == 1 && !node->has_barrier_at_end && !node->body[0].has_barrier_before;
            const auto loop = holds_one ? fixed_loop(*node) : std::nullopt;
            if (!loop) return std::nullopt;
            loops.push_back(*loop);
        }
        return std::pair(loops, node->index);
    }

    /// Guards on a bound from data would cut an update's nest into branches, though they only fail at the loop's end.
    Set where_data_allows_all(const Instruction& update, const FixedLoops& loops) const {
        const auto is_data = [&](const Expr& bound) {
            return kernel_.variable(bound->name).role != ir::Variable::Role::Derived;
        };
        if (update.kind != Instruction::Kind::Update || loops.size() < 2 || !any_of(update.bounds, is_data)) return {};
        return where_throughout(update.domain, loops);
    }

    bool stays_in_registers(const Instruction& instruction) const {
        const auto is_register = [&](const std::string& name) {
            return kernel_.variable(name).space == ir::AddressSpace::Private || kernel_.variable(name).shape.empty();
        };
        return is_register(instruction.targets[0]->name) && all_of(variables_read(instruction), is_register);
    }

    /// Whether its own body has one for the tensor cores.
    bool has_products(const LoopNode& node) const {
        const auto is_product = [&](std::size_t i) {
            return !tensor_core_iname(kernel_, kernel_.instructions[i]).empty();
        };
        return any_of(node.body, [&](const LoopNode& child) {
            return child.kind == LoopNode::Kind::Loop && kernel_.tag(child.iname).is_lane() &&
                   any_of(instructions_in(child), is_product);
        });
    }

    /// Where the whole block runs a nest that sets registers, and needs no test in it. Always, for any other node.
    Set interior_of(const LoopNode& node) {
        const auto nest = node.has_barrier_before || !has_work_in(node) ? std::nullopt : as_nest(node);
        if (!nest) return {};
        const Instruction& one = kernel_.instructions[nest->second];
        if (one.values.empty() || !one.bounds.empty() || !tensor_core_iname(kernel_, one).empty() ||
            kernel_.variable(one.targets[0]->name).space != ir::AddressSpace::Private ||
            bounds_.contains(one.targets[0]->name))
            return {};
        const Set interior = where_throughout(one.domain & guards_in(one), nest->second, nest->first, state_);
        return any_of(interior.names(), [&](const auto& name) { return per_thread_.contains(name); }) ? Set()
                                                                                                      : interior;
    }

    /// The assembler lifts a product's wait to the end of the last branch before it. So a reduction that comes next
    /// stays in that branch, where it hides some of the product's time.
    std::size_t reduction_length(std::span<const LoopNode> nodes) {
        constexpr std::array steps = {Instruction::Kind::Start, Instruction::Kind::Update, Instruction::Kind::Finish};
        for (std::size_t step = 0; step < steps.size(); ++step) {
            const auto nest =
                step < nodes.size() && !nodes[step].has_barrier_before ? as_nest(nodes[step]) : std::nullopt;
            if (!nest || kernel_.instructions[nest->second].kind != steps[step] ||
                !tensor_core_iname(kernel_, kernel_.instructions[nest->second]).empty())
                return 0;
        }
        return steps.size();
    }

    /// The work between two products is the tensor cores' waiting time, so only tiles on the domain's edge get guards.
    Block lower_around_products(std::span<const LoopNode> nodes, const Scope& scope) {
        Block block;
        while (!nodes.empty()) {
            Set interior;
            std::size_t length = 0;
            for (; length < nodes.size(); ++length) {
                const Set own = interior_of(nodes[length]);
                if (scope.is_certain(own)) break;
                interior = (interior & own).simplified();
            }
            if (length > 0) length += reduction_length(nodes.subspan(length));
            const auto run = nodes.first(std::max<std::size_t>(length, 1));
            append(block,
                   apart_where(interior, scope, [&](const Scope& at) { return lower_sequence(run, at, false); }));
            nodes = nodes.subspan(run.size());
        }
        return block;
    }

    /// Where no bound from data cuts an iteration of a loop over tiles short, in any thread. Always, for other loops.
    Set where_tile_is_whole(const LoopNode& node) {
        if (node.kind != LoopNode::Kind::Loop || kernel_.tag(node.iname).is_unrolled() || rings_.has_rings() ||
            state_.program.specialization.target.is_cpu() || !activity(node).is_collective)
            return {};
        const auto is_known_data = [&](const Expr& bound) {
            return kernel_.variable(bound->name).role != ir::Variable::Role::Derived &&
                   !per_thread_.contains(bound->name) && !activity(node).written_bounds.contains(bound->name);
        };
        Set whole;
        for (const auto& child : node.body) {
            const auto nest = child.kind == LoopNode::Kind::Loop ? as_nest(child) : std::nullopt;
            if (!nest) continue;
            const Instruction& one = kernel_.instructions[nest->second];
            if (one.values.empty() || one.bounds.empty() || !all_of(one.bounds, is_known_data) ||
                (one.kind != Instruction::Kind::Update && !has_node(one.values[0], Op::Element)))
                continue;
            auto pieces = one.domain.pieces();
            if (pieces.size() != 1) continue;
            std::erase_if(pieces[0], [&](const Constraint& limit) {
                return !limit.value.involves(node.iname) &&
                       !any_of(one.bounds, [&](const Expr& bound) { return limit.value.involves(bound->name); });
            });
            whole = (whole & where_throughout(pieces[0], nest->second, nest->first, state_)).simplified();
        }
        return any_of(whole.names(), [&](const auto& name) { return per_thread_.contains(name); }) ? Set() : whole;
    }

    /// Guards on data would keep a tile's loads from sharing their addresses, and from starting together.
    Block lower_body(const LoopNode& node, const Scope& scope) {
        Block block = apart_where(where_tile_is_whole(node), scope, [&](const Scope& at) {
            return !is_for_producers_ && has_products(node) ? lower_around_products(node.body, at)
                                                            : lower_sequence(node.body, at, false);
        });
        if (node.has_barrier_at_end && !is_for_producers_) block.push_back({Barrier{}});
        return block;
    }

    /// The same ends everywhere, so that private arrays indexed by the iname stay in registers.
    std::optional<FixedLoop> fixed_loop(const LoopNode& node) {
        if (node.kind != LoopNode::Kind::Loop || !kernel_.tag(node.iname).is_unrolled()) return std::nullopt;
        const Interval range = (activity(node).iterations & state_.plan.context).range(Affine::name(node.iname));
        return range.low && range.high ? std::optional(FixedLoop{node.iname, *range.low, *range.high}) : std::nullopt;
    }

    /// Whether a block's threads take the same way through the loops around an instruction, the `inner` ones aside.
    bool is_reached_together(std::size_t instruction, std::size_t inner) {
        const schedule::Path& path = state_.plan.placements[instruction].path;
        for (auto step = path.rbegin() + static_cast<int>(inner);; ++step) {
            const LoopNode& around = *step->parent;
            if (around.kind == LoopNode::Kind::Launch) return activity(around).is_collective;
            if (!activity(around).is_collective && !fixed_loop(around)) return false;
        }
    }

    /// Nothing unless the node is unrolled loops around one instruction, which can do several of their iterations at
    /// once.
    std::optional<Block> lower_nest(const LoopNode& outermost, const Scope& scope) {
        const auto nest = as_nest(outermost);
        if (!nest) return std::nullopt;
        const FixedLoops& loops = nest->first;
        const std::size_t index = nest->second;
        const Instruction& instruction = kernel_.instructions[index];
        const bool is_for_cpu = state_.program.specialization.target.is_cpu();
        if (!tensor_core_iname(kernel_, instruction).empty()) return multiply_on_tensor_cores(index, loops, scope);
        if (stores_in_bulk(state_.plan, instruction)) return store_in_bulk(index, loops, scope);
        const FixedLoop lanes = loops.back();
        // Between registers there are no vectors to move, and a test of each would only add branches.
        const auto is_beside = [&](const schedule::Step& step) { return has_products(*step.parent); };
        if (stays_in_registers(instruction) && any_of(state_.plan.placements[index].path, is_beside))
            return std::nullopt;
        if (kernel_.tag(lanes.iname).kind != TagKind::Vector || activity(outermost).is_collective) return std::nullopt;
        const FixedLoops steps(loops.begin(), loops.end() - 1);
        if (is_for_cpu) return located_at(instruction.where, [&] { return lower_simd(index, steps, lanes, scope); });
        if (instruction.values.empty()) return std::nullopt;
        return located_at(instruction.where, [&] {
            const auto in_vectors = [&] {
                return apart_where(where_data_allows_all(instruction, loops), scope,
                                   [&](const Scope& at) { return vectorize(index, steps, lanes, at); });
            };
            auto product = is_reached_together(index, loops.size()) ? multiply_doubles(index, loops, scope, in_vectors)
                                                                    : std::nullopt;
            return product ? std::move(*product) : in_vectors();
        });
    }

    ir::Bounds bounds_of_loop(const LoopNode& node, const Scope& scope) {
        if (const auto loop = fixed_loop(node)) return {ir::integer(loop->first), ir::integer(loop->last)};
        const Set& iterations = activity(node).iterations;
        ir::Bounds bounds = ir::bounds_of(scope.remainder(iterations.relaxed()), node.iname);
        // Under a context with several cases, simplifying can drop an end.
        if (!bounds.low || !bounds.high) bounds = ir::bounds_of(iterations, node.iname);
        if (bounds.low && bounds.high)
            return {simplify(bounds.low, scope.ranges()), simplify(bounds.high, scope.ranges())};
        Refusal(kernel_.inames.at(node.iname).where,
                cat("the length of the loop over '{}' is not known where it starts", node.iname))
            .help(activity(node).is_collective
                      ? "its threads meet at a barrier, so its bounds must not depend on data that differs between them"
                      : "the temporaries that bound it must be set outside it")
            .raise();
    }

    /// An unrolled loop has none, since its copies need constant values of the iname.
    ir::Stride stride_of_loop(const LoopNode& node) {
        if (kernel_.tag(node.iname).is_unrolled()) return {};
        const Activity& own = activity(node);
        return stride_of(kernel_, instructions_in(node), node.iname, [&](const std::string& name) {
            return !has_loop(node, name) && !own.written_bounds.contains(name) &&
                   !(own.is_collective && per_thread_.contains(name));
        });
    }

    /// A thread can leave a loop if it knows by itself that the loop is over, and no other would wait for it.
    bool can_leave(const LoopNode& node, const schedule::Exit& exit) {
        const auto is_own = [&](const std::string& name) {
            const ir::Variable& variable = kernel_.variable(name);
            return !variable.is_temporary() || variable.space == ir::AddressSpace::Private;
        };
        if (kernel_.tag(node.iname).is_unrolled() || kernel_.inames.at(node.iname).slabs != std::pair(0, 0) ||
            is_pipelined(node) || !all_of(ir::variables_read({.values = exit.predicates}), is_own))
            return false;
        const Instruction& latch = kernel_.instructions[exit.latch];
        const auto differs_by_thread = [&](const std::string& name) { return per_thread_.contains(name); };
        return !activity(node).is_collective ||
               (!state_.program.specialization.target.is_cpu() && !any_of(latch.inames, differs_by_thread));
    }

    void add_exit(const LoopNode& node, const Scope& scope, For& loop) {
        if (const auto exit = exit_of(kernel_, node); exit && can_leave(node, *exit)) {
            std::vector<Expr> conditions = {scope.test(exit->points)};
            for (const auto& predicate : exit->predicates)
                conditions.push_back(
                    polish(state_.typer.condition(predicate), kernel_.instructions[exit->latch], scope));
            loop.condition = ir::conjunction(conditions);
            loop.is_endless = exit->is_endless;
        }
    }

    Block lower_range(const LoopNode& node, const Expr& low, const Expr& high, const Scope& scope) {
        const bool is_unrolled = kernel_.tag(node.iname).is_unrolled();
        const Set runs = may_be(make(Op::LessEqual, {low, high}), true);
        if (!scope.is_possible(runs)) return {};
        const ir::Stride stride = stride_of_loop(node);
        const Scope inner = scope.inside(node.iname, low, high, is_unrolled).where(stride.holds_for(node.iname));
        For loop{.iname = node.iname,
                 .low = stride.first_from(low),
                 .end = simplify(high + ir::integer(1), scope.ranges()),
                 .is_unrolled = is_unrolled,
                 .body = lower_body(node, inner),
                 .step = stride.step};
        add_exit(node, scope, loop);
        if (is_pipelined(node) && !is_for_producers_) return rings_.consume(node, std::move(loop));
        if (is_pipelined(node)) loop.body = rings_.produce(node, std::move(loop.body), inner);
        return loop.body.empty() ? Block() : Block{{std::move(loop)}};
    }

    Block lower_loop(const LoopNode& node, const Scope& scope) {
        if (auto at_once = lower_nest(node, scope)) return std::move(*at_once);
        const auto [low, high] = bounds_of_loop(node, scope);
        const auto [head, tail] = kernel_.inames.at(node.iname).slabs;
        const auto tidy = [&](const Expr& index) { return simplify(index, scope.ranges()); };
        const Expr bulk_low = tidy(low + ir::integer(head));
        const Expr bulk_high = tidy(high - ir::integer(tail));
        Block block;
        if (head > 0) block = lower_range(node, low, tidy(make(Op::Minimum, {high, bulk_low - ir::integer(1)})), scope);
        append(block, lower_range(node, bulk_low, bulk_high, scope));
        if (tail > 0)
            append(block,
                   lower_range(node, tidy(make(Op::Maximum, {bulk_low, bulk_high + ir::integer(1)})), high, scope));
        return block;
    }

    FunctionState& state_;
    const ir::Kernel& kernel_;
    RingLowering& rings_;
    bool is_for_producers_;
    NameSet bounds_;      ///< The temporaries that domains name.
    NameSet per_thread_;  ///< The names whose values can differ within a block.
    std::map<const LoopNode*, Activity> activities_;
};

}  // namespace

Block lower_launch(const LoopNode& launch, FunctionState& state) {
    const Scope scope(state);
    RingLowering rings(launch.index, state);
    Block consumers = LoopLowering(state, rings, false).lower_launch(launch, scope);
    if (!rings.has_rings()) return consumers;
    return rings.assemble(LoopLowering(state, rings, true).lower_launch(launch, scope), std::move(consumers));
}

}  // namespace polyc::codegen
