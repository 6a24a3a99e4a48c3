#include "codegen/cuda/pipelines/ring.h"

#include <numeric>

#include "codegen/loop_ir/effects.h"
#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;

/// A warp for each quarter of a multiprocessor. So many keep its copies going, and trade registers together.
constexpr std::int64_t group_size = 4 * warp_size;

bool performs(const Statement& statement, Intrinsic wanted) {
    const auto* action = std::get_if<Perform>(&statement.action);
    return action != nullptr && is_intrinsic(action->call, wanted);
}

template <class Action>
bool holds(const Block& block) {
    bool found = false;
    for (const auto& outer : block)
        visit_statements(outer,
                         [&](const Statement& one) { found = found || std::holds_alternative<Action>(one.action); });
    return found;
}

/// Whether it only starts products in the background, on factors in the ring's slot.
bool only_starts_products(const Statement& statement, const NameSet& tiles) {
    if (const auto* loop = std::get_if<For>(&statement.action))
        return all_of(loop->body, [&](const Statement& inner) { return only_starts_products(inner, tiles); });
    if (!performs(statement, Intrinsic::MultiplyInGroup)) return false;
    const auto& operands = std::get<Perform>(statement.action).call->args;
    return std::all_of(operands.end() - 2, operands.end(), [&](const Expr& factor) {
        return is_intrinsic(factor, Intrinsic::Factor) && tiles.contains(factor->args[0]->name);
    });
}

/// How many layers of threads along l.2 the schedule has spread the producers' own loops over.
std::int64_t layers_in_use(const schedule::Pipeline& pipeline, const FunctionState& state) {
    std::int64_t layers = 1;
    for (const std::size_t index : pipeline.producers) {
        const std::string& iname = state.plan.placements[index].axes[schedule::first_thread_axis + 2];
        if (iname.empty()) continue;
        const Interval range =
            (state.kernel.instructions[index].domain & state.plan.context).range(Affine::name(iname));
        layers = std::max(layers, range.high.value_or(0) - state.function.launch.bases.at(iname)->integer + 1);
    }
    return layers;
}

}  // namespace

RingLowering::RingLowering(const schedule::Pipeline& pipeline, FunctionState& state)
    : state_(state),
      pipeline_(pipeline),
      wish_(pipeline.wish),
      ring_(local_cell(state.new_name("ring"), Type::I32)),
      thread_(state.new_name("producer")) {
    const Target& target = state.program.specialization.target;
    if (!target.has(Feature::MemoryBarrier))
        Refusal(wish_.where, cat("{} has no barriers in memory, which a pipeline needs", target.name()))
            .help("use double_buffer there")
            .raise();
    if (state.function.launch.block_size() % warp_size != 0)
        refuse(wish_.where,
               cat("a pipeline needs whole warps, but a block has {} threads", state.function.launch.block_size()));
    for (const auto& tile : wish_.tiles)
        if (auto box = located_at(wish_.where, [&] { return as_box_load(tile, state); }))
            boxes_.push_back(std::move(*box));
    state.function.ring =
        Ring{.name = ring_->name, .barriers = state.new_name("ring_barriers"), .stages = wish_.stages};
}

bool RingLowering::is_in_box(std::size_t instruction) const {
    return any_of(boxes_,
                  [&](const BoxLoad& box) { return state_.kernel.instructions[instruction].writes(box.tile->name); });
}

Block RingLowering::consume(For loop) const {
    Block started = {perform(Intrinsic::Acquire, {ring_})};
    Block pins;
    std::int64_t groups = 0;
    bool can_overlap = true;
    for (const auto& statement : loop.body) {
        if (performs(statement, Intrinsic::Pin)) pins.push_back(statement);
        if (performs(statement, Intrinsic::Pin) || performs(statement, Intrinsic::AwaitProducts)) continue;
        groups += performs(statement, Intrinsic::CommitProducts) ? 1 : 0;
        can_overlap = can_overlap &&
                      (performs(statement, Intrinsic::BeginProducts) ||
                       performs(statement, Intrinsic::CommitProducts) || only_starts_products(statement, wish_.tiles));
        started.push_back(statement);
    }
    if (!can_overlap || groups == 0) {
        loop.body.insert(loop.body.begin(), started[0]);
        loop.body.push_back(perform(Intrinsic::Release, {ring_, integer(0)}));
        return {{std::move(loop)}};
    }
    // A turn's products run on while the next turn's start, so its slot is only released then.
    append(started, Block{perform(Intrinsic::AwaitProducts, {integer(groups)}),
                          perform(Intrinsic::Release, {ring_, integer(1)})});
    loop.body = std::move(started);
    Block block;
    for (std::size_t i = 0; i < pins.size(); i += 2) block.push_back(pins[i]);
    const Block after = block;
    append(block, Block{{std::move(loop)}, perform(Intrinsic::AwaitProducts, {integer(0)})});
    append(block, after);
    block.push_back(perform(Intrinsic::Release, {ring_, integer(0)}));
    return block;
}

void RingLowering::size_producers(bool copy_boxes_themselves) {
    const schedule::Launch& launch = state_.function.launch;
    const std::int64_t layer = launch.threads(0) * launch.threads(1);
    const std::int64_t unit = std::lcm(layer, warp_size);
    std::int64_t wanted = std::max(layers_in_use(pipeline_, state_) * layer, copy_boxes_themselves ? group_size : 1);
    // The guards of the loops that the schedule has spread know of no more threads than the planned block's.
    if (boxes_.size() < wish_.tiles.size()) wanted = std::min(wanted, launch.block_size());
    Ring& ring = *state_.function.ring;
    ring.layers = ceil_divide(wanted, unit) * unit / layer;
    ring.producers = has_own_writes_ ? ring.layers * layer : 1;

    // Three groups get 168 registers a thread, unless the producers hand theirs over.
    if (!state_.is_short_of_registers || launch.block_size() != 2 * group_size || wanted > group_size ||
        state_.function.resident_blocks > 1)
        return;
    ring.layers = group_size / layer;
    ring.producer_registers = 56;
    ring.consumer_registers = 224;
}

Block RingLowering::produce(Block body, const Scope& scope) {
    const auto by_engine = [&](const BoxLoad& box) {
        return wish_.may_use_copy_engine && suits_copy_engine(box, scope);
    };
    has_own_writes_ = boxes_.size() < wish_.tiles.size() || !all_of(boxes_, by_engine);
    size_producers(!all_of(boxes_, by_engine));
    const Ring& ring = *state_.function.ring;

    Block engine;
    for (const auto& box : boxes_) {
        if (by_engine(box)) append(engine, load_by_copy_engine(box, ring_, scope));
        if (!by_engine(box)) append(body, load_by_threads(box, {thread_, 0, ring.producers - 1}, scope));
    }
    Block turn = {perform(Intrinsic::Claim, {ring_})};
    const Expr is_first =
        has_own_writes_ ? make(ir::Op::Equal, {ir::variable(thread_), integer(0)}) : ir::boolean(true);
    append(turn, branch(is_first, std::move(engine)));
    has_copies_ = has_copies_ || holds<AsyncCopy>(body);
    append(turn, body);
    // Consumers may hold two slots, and the rest can be on their way.
    const Expr lag = integer(has_copies_ ? std::min<std::int64_t>(wish_.stages - 2, 2) : 0);
    if (has_copies_) append(turn, Block{perform(Intrinsic::CommitCopies), perform(Intrinsic::AwaitCopyGroups, {lag})});
    if (has_own_writes_ && state_.function.has_group_products()) turn.push_back(perform(Intrinsic::FenceProxy));
    turn.push_back(perform(Intrinsic::Publish, {ring_, lag}));
    return turn;
}

Block RingLowering::assemble(Block producers, Block consumers) {
    DeviceFunction& function = state_.function;
    if (function.block()[2] > state_.program.specialization.target.most_threads(2) ||
        function.block_size() > state_.program.specialization.target.most_threads())
        refuse(wish_.where, cat("with the pipeline's producers, a block would have {} threads, and {} along l.2",
                                function.block_size(), function.block()[2]));
    for (const auto& outer : consumers)
        visit_statements(outer, [&](const Statement& statement) {
            if (const auto* reduce = std::get_if<AllReduce>(&statement.action); reduce != nullptr && reduce->scratch)
                refuse(wish_.where, cat("beside a pipeline, the reduction '{}' can only be spread within a warp",
                                        reduce->accumulator->name));
        });
    if (has_copies_ && wish_.stages > 2) {
        producers.push_back(perform(Intrinsic::AwaitCopyGroups, {integer(0)}));
        if (function.has_group_products()) producers.push_back(perform(Intrinsic::FenceProxy));
        producers.push_back(perform(Intrinsic::Publish, {ring_, integer(0)}));
    }
    function.has_async_copies = holds<AsyncCopy>(consumers);
    function.shared.push_back({function.ring->barriers, Type::U64, {2 * wish_.stages}});
    consumers.insert(consumers.begin(), {Produce{thread_, std::move(producers)}});
    const Expr slot = intrinsic(Intrinsic::Slot, {ring_}, Type::I32);
    rewrite_expressions(consumers, [&](const Expr& node) {
        if (node->op != ir::Op::Element || !wish_.tiles.contains(node->name)) return node;
        std::vector<Expr> indices = {slot};
        append(indices, node->args);
        return with_args(node, std::move(indices));
    });
    return consumers;
}

}  // namespace polyc::codegen
