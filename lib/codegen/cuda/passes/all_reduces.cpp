// An all-reduce goes through up to three levels: the lanes of a *team*, which are in one warp, the teams of a group,
// and the blocks of a cluster. A level's barrier or wait serves a whole *batch* of accumulators.

#include "codegen/cuda/passes/all_reduces.h"

#include <bit>

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "codegen/lowering/scans.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

using Cells = std::vector<Expr>;

/// More would cost a multiprocessor some of its resident blocks.
constexpr std::int64_t most_batch_bytes = 32 << 10;
/// What a barrier costs, in reads of shared memory.
constexpr std::int64_t reads_per_barrier = 16;

/// An all-reduce, with the unrolled loops and the guards that hold nothing else.
struct ReduceNest {
    Block shells;  ///< Outermost first, and without their bodies.
    AllReduce reduce;
    Expr slot = ir::integer(0);  ///< Numbers the iterations.
    std::int64_t slots = 1;
    bool has_guard = false;

    /// A user's reduction has been through the block's levels already, in the order of its threads.
    std::int64_t lanes() const { return reduce.step.combiner ? 1 : reduce.group.lanes(); }
    std::int64_t teams() const { return reduce.step.combiner ? 1 : reduce.group.threads / lanes(); }

    std::int64_t tuple_bytes() const {
        std::int64_t bytes = 0;
        for (const auto& cell : reduce.cells) bytes += static_cast<std::int64_t>(size_of(type_of(cell)));
        return bytes;
    }
    std::int64_t scratch_bytes() const {
        return tuple_bytes() * slots * reduce.group.groups *
               (teams() + 1 + (reduce.blocks > 1 ? 2 * reduce.blocks : 0));
    }

    Block around(Block body) const {
        for (auto shell = shells.rbegin(); shell != shells.rend() && !body.empty(); ++shell) {
            Statement outer = *shell;
            *inner_blocks(outer)[0] = std::move(body);
            body = {std::move(outer)};
        }
        return body;
    }
};

std::optional<ReduceNest> as_reduce_nest(const Statement& outermost) {
    ReduceNest nest;
    for (const Statement* statement = &outermost;;) {
        if (const auto* reduce = std::get_if<AllReduce>(&statement->action)) {
            nest.reduce = *reduce;
            return reduce->is_shuffle() ? std::nullopt : std::optional(nest);
        }
        const auto* loop = std::get_if<For>(&statement->action);
        const auto* guard = std::get_if<If>(&statement->action);
        if (loop != nullptr && loop->is_unrolled && loop->low->op == Op::Integer && loop->end->op == Op::Integer &&
            loop->body.size() == 1) {
            const std::int64_t length = loop->end->integer - loop->low->integer;
            nest.slot = simplify(ir::integer(length) * nest.slot + ir::variable(loop->iname) - loop->low);
            nest.slots *= length;
            nest.shells.push_back({For{loop->iname, loop->low, loop->end, true}});
            statement = loop->body.data();
        } else if (guard != nullptr && !nest.shells.empty() && guard->otherwise.empty() && guard->then.size() == 1) {
            nest.has_guard = true;
            nest.shells.push_back({If{guard->condition}});
            statement = guard->then.data();
        } else {
            return std::nullopt;
        }
    }
}

/// What some statements use and change, to tell whether others can change places with them.
struct Footing {
    NameSet used;
    NameSet changed;
    bool meets_block = false;

    Footing() = default;
    explicit Footing(const Statement& statement) : used(names_in(statement)) {
        visit_statements(statement, [&](const Statement& one) {
            const Effects effects = effects_of(one);
            meets_block = meets_block || effects.meeting == Effects::Meeting::Block;
            if (const auto* reduce = std::get_if<AllReduce>(&one.action))
                for (const auto& cell : reduce->cells) changed.insert(cell->name);
            if (!effects.written.empty() && !std::holds_alternative<For>(one.action)) changed.emplace(effects.written);
        });
        used.insert(changed.begin(), changed.end());
    }

    void add(const Footing& other) {
        used.insert(other.used.begin(), other.used.end());
        changed.insert(other.changed.begin(), other.changed.end());
    }
    bool commutes_with(const Footing& other) const {
        return !any_of(changed, [&](const auto& name) { return other.used.contains(name); }) &&
               !any_of(other.changed, [&](const auto& name) { return used.contains(name); });
    }
};

/// A shared array for each component of a tuple. It has no axes of length 1.
class SharedTuples {
  public:
    SharedTuples(const Cells& models, const std::string& suffix, std::vector<std::int64_t> extents,
                 FunctionState& state)
        : extents_(std::move(extents)) {
        for (const auto& model : models)
            arrays_.push_back({state.new_name(model->name + suffix), type_of(model),
                               filtered(extents_, [](std::int64_t extent) { return extent > 1; })});
        append(state.function.shared, arrays_);
    }

    Cells at(const std::vector<Expr>& place) const {
        std::vector<Expr> indices;
        for (std::size_t axis = 0; axis < place.size(); ++axis)
            if (extents_[axis] > 1) indices.push_back(place[axis]);
        return mapped(arrays_, [&](const Storage& array) { return local_cell(array.name, array.type, indices); });
    }

  private:
    std::vector<std::int64_t> extents_;
    std::vector<Storage> arrays_;
};

class ReduceBatch {
  public:
    explicit ReduceBatch(FunctionState& state) : state_(state) {}

    void add(const ReduceNest& nest) {
        const AllReduce& reduce = nest.reduce;
        if (nest.teams() > 1)
            add_teams(nest);
        else
            append(deposits_, nest.around(across_lanes(reduce, nest.lanes())));
        if (reduce.blocks > 1) add_blocks(nest);
    }

    Block statements() const {
        const Statement barrier{Barrier{.awaits_copies = false}};
        Block block = deposits_;
        // The exchange needs one too: no thread may still read what the one before brought.
        if (!folds_.empty() || !sends_.empty()) block.push_back(barrier);
        append(block, folds_);
        if (!broadcasts_.empty()) block.push_back(barrier);
        append(block, broadcasts_);
        if (sends_.empty()) return block;
        block.push_back(perform(Intrinsic::BeginExchange));
        append(block, sends_);
        block.push_back(perform(Intrinsic::AwaitExchange));
        append(block, receipts_);
        return block;
    }

  private:
    Block across_lanes(const AllReduce& reduce, std::int64_t lanes) const {
        const ThreadGroup team{.threads = lanes, .stride = reduce.group.stride};
        return one_value_at_a_time({reduce.cells, reduce.step, team}, state_);
    }

    /// Sets `result` to the reduction of `count` tuples, in their order, so that all threads get the same bits.
    Block folded(const AllReduce& reduce, const Cells& result, std::int64_t count,
                 const std::function<Cells(const Expr&)>& part) const {
        const ir::Instruction finish{.payload = reduce.step};
        const std::string other = state_.new_name("other");
        Block block = assigned(result, part(ir::integer(0)));
        block.push_back({For{other, ir::integer(1), ir::integer(count), count <= warp_size,
                             combine(finish, result, result, part(ir::variable(other)), state_)}});
        return block;
    }

    void add_teams(const ReduceNest& nest) {
        const AllReduce& reduce = nest.reduce;
        const ThreadGroup& group = reduce.group;
        const std::int64_t lanes = nest.lanes();
        const std::int64_t teams = nest.teams();
        const bool shuffles_again = teams > 4 && teams <= lanes && is_power_of_two(teams);
        const std::int64_t reads_alone =
            nest.slots * (shuffles_again ? std::bit_width(static_cast<std::uint64_t>(teams)) : teams);
        const std::int64_t reads_together =
            ceil_divide(nest.slots, group.threads) * teams + reads_per_barrier + nest.slots;
        const bool shares_slots_out = !nest.has_guard && reads_together < reads_alone;

        // Neighbouring lanes must find their cells in different banks.
        const bool teams_go_last = group.stride == 1 && !shares_slots_out;
        const SharedTuples partials(
            reduce.cells, "_partials",
            teams_go_last ? std::vector{nest.slots, group.groups, teams} : std::vector{teams, nest.slots, group.groups},
            state_);
        const auto partial = [&](const Expr& slot, const Expr& team) {
            return partials.at(teams_go_last ? std::vector{slot, group.group, team}
                                             : std::vector{team, slot, group.group});
        };
        const auto of_member = [&](Op op, std::int64_t by) {
            return simplify(make(op, {group.member, ir::integer(by)}));
        };

        Block deposit = across_lanes(reduce, lanes);
        append(deposit,
               branch(lanes > 1 ? make(Op::Equal, {of_member(Op::Modulo, lanes), ir::integer(0)}) : ir::boolean(true),
                      assigned(partial(nest.slot, of_member(Op::FloorDivide, lanes)), reduce.cells)));
        append(deposits_, nest.around(std::move(deposit)));

        if (shares_slots_out) return share_slots_out(nest, partial);
        Block fold;
        if (shuffles_again) {
            fold = assigned(reduce.cells, partial(nest.slot, of_member(Op::Modulo, teams)));
            append(fold, across_lanes(reduce, teams));
        } else {
            fold = folded(reduce, reduce.cells, teams, [&](const Expr& team) { return partial(nest.slot, team); });
        }
        append(folds_, nest.around(std::move(fold)));
    }

    /// Each member folds only some of the slots, and reads the others' totals after a second barrier.
    void share_slots_out(const ReduceNest& nest, const std::function<Cells(const Expr&, const Expr&)>& partial) {
        const AllReduce& reduce = nest.reduce;
        const ThreadGroup& group = reduce.group;
        const SharedTuples totals(reduce.cells, "_totals", {nest.slots, group.groups}, state_);
        const Expr slot = ir::variable(state_.new_name("slot"));
        For loop{.iname = slot->name, .low = group.member, .end = ir::integer(nest.slots), .step = group.threads};
        Cells total;
        for (const auto& cell : reduce.cells) {
            total.push_back(local_cell(state_.new_name("total"), type_of(cell)));
            loop.body.push_back({Declare{{total.back()->name, type_of(cell)}}});
        }
        append(loop.body, folded(reduce, total, nest.teams(), [&](const Expr& team) { return partial(slot, team); }));
        append(loop.body, assigned(totals.at({slot, group.group}), total));
        folds_.push_back({std::move(loop)});
        append(broadcasts_, nest.around(assigned(reduce.cells, totals.at({nest.slot, group.group}))));
    }

    /// Each block writes its result into the shared memory of all. Exchanges take turns at two sides of that, since a
    /// block may be one ahead of another.
    void add_blocks(const ReduceNest& nest) {
        const AllReduce& reduce = nest.reduce;
        const ThreadGroup& group = reduce.group;
        DeviceFunction& function = state_.function;
        if (function.cluster_barriers.empty()) {
            function.cluster_barriers = state_.new_name("cluster_barriers");
            function.shared.push_back({function.cluster_barriers, Type::U64, {2}});
        }
        const SharedTuples inbox(reduce.cells, "_of_blocks", {2, nest.slots, group.groups, reduce.blocks}, state_);
        const auto from = [&](const Expr& block) {
            return inbox.at({intrinsic(Intrinsic::ExchangeSide, {}, Type::I32), nest.slot, group.group, block});
        };
        const Expr receiver = ir::variable(state_.new_name("receiver"));
        For loop{
            .iname = receiver->name, .low = group.member, .end = ir::integer(reduce.blocks), .step = group.threads};
        const Cells own = from(intrinsic(Intrinsic::ClusterRank, {}, Type::I32));
        for (std::size_t i = 0; i < own.size(); ++i)
            loop.body.push_back(perform(Intrinsic::Send, {own[i], reduce.cells[i], receiver}));
        const Expr bytes = ir::integer(nest.tuple_bytes() * group.groups * reduce.blocks);
        append(sends_, nest.around({perform(Intrinsic::ExpectBytes, {bytes}), {std::move(loop)}}));
        append(receipts_, nest.around(folded(reduce, reduce.cells, reduce.blocks, from)));
    }

    FunctionState& state_;
    // The phases, in their order.
    Block deposits_;
    Block folds_;
    Block broadcasts_;
    Block sends_;
    Block receipts_;
};

/// Goes through one block. An all-reduce waits for later ones to join it, and so do the calculations on its result.
class AllReduceSpeller {
  public:
    AllReduceSpeller(FunctionState& state, bool is_in_loop) : state_(state), is_in_loop_(is_in_loop) {}

    Block run(Block block) {
        for (auto& statement : block) {
            const auto nest = as_reduce_nest(statement);
            if (nest && (nest->shells.empty() || fits({}, *nest))) {
                add_nest(*nest, Footing(statement));
            } else {
                add_other(std::move(statement));
            }
        }
        flush();
        // The next turn of a loop writes the scratch again, and needs a second barrier to be after this one's reads.
        if (is_in_loop_ && uses_scratch_ && count_barriers(result_) == 1)
            result_.push_back({Barrier{.awaits_copies = false}});
        return std::move(result_);
    }

  private:
    void add_nest(const ReduceNest& nest, const Footing& footing) {
        if (!footing.commutes_with(held_back_) || !fits(waiting_, nest)) flush();
        for (auto& [statement, is_held_back] : std::exchange(since_, {}))
            (is_held_back ? followers_ : result_).push_back(std::move(statement));
        waiting_.push_back(nest);
        held_back_.add(footing);
    }

    void add_other(Statement statement) {
        bool is_held_back = false;
        if (!waiting_.empty()) {
            const Footing footing(statement);
            is_held_back = !footing.commutes_with(held_back_);
            if (is_held_back && !can_wait(footing)) flush();
            if (is_held_back && !waiting_.empty()) held_back_.add(footing);
        }
        const bool is_in_loop = is_in_loop_ || std::holds_alternative<For>(statement.action);
        for (Block* inner : inner_blocks(statement))
            *inner = AllReduceSpeller(state_, is_in_loop).run(std::move(*inner));
        if (waiting_.empty()) return result_.push_back(std::move(statement));
        since_.emplace_back(std::move(statement), is_held_back);
    }

    /// Only if no other thread can tell when it runs.
    bool can_wait(const Footing& footing) const {
        return !footing.meets_block && all_of(footing.used, [&](const std::string& name) {
            const auto found = state_.kernel.variables.find(name);
            if (found == state_.kernel.variables.end())
                return !any_of(state_.function.shared, [&](const Storage& array) { return array.name == name; });
            return !state_.program.written.contains(name) ||
                   (found->second.is_temporary() && found->second.space == ir::AddressSpace::Private);
        });
    }

    void flush() {
        ReduceBatch batch(state_);
        for (const auto& nest : std::exchange(waiting_, {})) batch.add(nest);
        const Block statements = batch.statements();
        uses_scratch_ = uses_scratch_ || count_barriers(statements) > 0;
        append(result_, statements);
        append(result_, std::exchange(followers_, {}));
        for (auto& entry : std::exchange(since_, {})) result_.push_back(std::move(entry.first));
        held_back_ = {};
    }

    static std::ptrdiff_t count_barriers(const Block& block) {
        return std::ranges::count_if(block,
                                     [](const Statement& one) { return std::holds_alternative<Barrier>(one.action); });
    }

    /// A batch leaves half of the free shared memory to later ones.
    bool fits(const std::vector<ReduceNest>& batch, const ReduceNest& nest) const {
        std::int64_t bytes = nest.scratch_bytes();
        for (const auto& other : batch) bytes += other.scratch_bytes();
        const std::int64_t free =
            state_.program.specialization.target.most_shared_bytes() - state_.function.shared_bytes();
        return bytes <= std::min(most_batch_bytes, free / 2);
    }

    FunctionState& state_;
    bool is_in_loop_;
    bool uses_scratch_ = false;
    Block result_;
    std::vector<ReduceNest> waiting_;
    Block followers_;  ///< They need the results of those.
    /// What has come since the last of those, each with whether it is a follower. It only moves if another joins them.
    std::vector<std::pair<Statement, bool>> since_;
    Footing held_back_;  ///< Of the waiting ones and all followers.
};

}  // namespace

void spell_out_all_reduces(FunctionState& state) {
    state.function.body = AllReduceSpeller(state, false).run(std::move(state.function.body));
}

}  // namespace polyc::codegen
