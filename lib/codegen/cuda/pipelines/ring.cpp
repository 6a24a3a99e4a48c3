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
    return std::all_of(operands.begin() + 2, operands.begin() + 4, [&](const Expr& factor) {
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

/// The first statement that names one of the tiles, and the one after the last. Both are the start if there is none.
std::pair<std::ptrdiff_t, std::ptrdiff_t> users_of(const NameSet& tiles, const Block& body) {
    const auto uses = [&](const Statement& statement) {
        return any_of(names_in(statement), [&](const std::string& name) { return tiles.contains(name); });
    };
    const auto last = std::find_if(body.rbegin(), body.rend(), uses).base();
    return {std::find_if(body.begin(), last, uses) - body.begin(), last - body.begin()};
}

/// Nothing unless the loop does no more than start products on a slot. A turn's products then run on while the next
/// turn's start, so its slot is only released then.
std::optional<Block> with_overlapping_turns(For loop, const Expr& ring, const NameSet& tiles) {
    Block started = {perform(Intrinsic::Acquire, {ring})};
    Block pins;
    std::int64_t groups = 0;
    for (const auto& statement : loop.body) {
        if (performs(statement, Intrinsic::Pin)) pins.push_back(statement);
        if (performs(statement, Intrinsic::Pin) || performs(statement, Intrinsic::AwaitProducts)) continue;
        groups += performs(statement, Intrinsic::CommitProducts) ? 1 : 0;
        if (!performs(statement, Intrinsic::BeginProducts) && !performs(statement, Intrinsic::CommitProducts) &&
            !only_starts_products(statement, tiles))
            return std::nullopt;
        started.push_back(statement);
    }
    if (groups == 0) return std::nullopt;
    append(started, Block{perform(Intrinsic::AwaitProducts, {integer(groups)}),
                          perform(Intrinsic::ReleaseOlder, {ring, integer(1)})});
    loop.body = std::move(started);
    Block block;
    for (std::size_t i = 0; i < pins.size(); i += 2) block.push_back(pins[i]);
    const Block after = block;
    append(block, Block{{std::move(loop)}, perform(Intrinsic::AwaitProducts, {integer(0)})});
    append(block, after);
    block.push_back(perform(Intrinsic::ReleaseOlder, {ring, integer(0)}));
    return block;
}

}  // namespace

RingLowering::RingLowering(std::size_t launch, FunctionState& state) : state_(state) {
    const Target& target = state.program.specialization.target;
    for (const auto& pipeline : state.plan.pipelines) {
        if (pipeline.launch != launch) continue;
        const ir::PipelineWish& wish = pipeline.wish;
        if (!target.has(Feature::MemoryBarrier))
            Refusal(wish.where, cat("{} has no barriers in memory, which a pipeline needs", target.name()))
                .help("use double_buffer there")
                .raise();
        if (state.function.launch.block_size() % warp_size != 0)
            refuse(wish.where,
                   cat("a pipeline needs whole warps, but a block has {} threads", state.function.launch.block_size()));
        OneRing& ring = rings_.emplace_back(OneRing{&pipeline, local_cell(state.new_name("ring"), Type::I32)});
        for (const auto& tile : wish.tiles)
            if (auto box = located_at(wish.where, [&] { return as_box_load(tile, state); }))
                ring.boxes.push_back(std::move(*box));
        state.function.rings.push_back(
            {ring.cell->name, state.new_name(ring.cell->name + "_barriers"), wish.tiles, wish.stages});
    }
    if (has_rings()) thread_ = state.new_name("producer");
}

bool RingLowering::has_turns(const schedule::LoopNode& node) const {
    return any_of(rings_, [&](const OneRing& ring) { return ring.pipeline->loop == &node; });
}

bool RingLowering::runs_in_role(std::size_t instruction, bool is_producer) const {
    const auto is_filled = [&](const BoxLoad& box) {
        return state_.kernel.instructions[instruction].writes(box.tile->name);
    };
    return any_of(rings_, [&](const OneRing& ring) { return ring.pipeline->producers.contains(instruction); }) ==
               is_producer &&
           !any_of(rings_, [&](const OneRing& ring) { return any_of(ring.boxes, is_filled); });
}

Block RingLowering::consume(const schedule::LoopNode& node, For loop) const {
    const auto own = filtered(rings_, [&](const OneRing& ring) { return ring.pipeline->loop == &node; });
    if (own.size() == 1 && own[0].wish().stages > 1)
        if (auto block = with_overlapping_turns(loop, own[0].cell, own[0].wish().tiles)) return std::move(*block);
    loop.body = consume(node, std::move(loop.body));
    return {{std::move(loop)}};
}

Block RingLowering::consume(const schedule::LoopNode& node, Block body) const {
    for (const OneRing& ring : rings_) {
        if (ring.pipeline->loop != &node) continue;
        auto [first, end] = users_of(ring.wish().tiles, body);
        // A product in the background is one piece, from its fence to its wait.
        while (first > 0 &&
               (performs(body[first - 1], Intrinsic::BeginProducts) || performs(body[first - 1], Intrinsic::Pin)))
            --first;
        if (end < std::ssize(body) && performs(body[end], Intrinsic::CommitProducts)) end += 3;
        body.insert(body.begin() + end, perform(Intrinsic::Release, {ring.cell}));
        body.insert(body.begin() + first, perform(Intrinsic::Acquire, {ring.cell}));
    }
    return body;
}

bool RingLowering::uses_engine(const OneRing& ring, const BoxLoad& box) const {
    return ring.wish().may_use_copy_engine && suits_copy_engine(box, Scope(state_));
}

bool RingLowering::has_own_writes(const OneRing& ring) const {
    return ring.boxes.size() < ring.wish().tiles.size() ||
           !all_of(ring.boxes, [&](const BoxLoad& box) { return uses_engine(ring, box); });
}

void RingLowering::size_producers() {
    const schedule::Launch& launch = state_.function.launch;
    const std::int64_t layer = launch.threads(0) * launch.threads(1);
    const std::int64_t unit = std::lcm(layer, warp_size);
    std::int64_t wanted = 1;
    for (const OneRing& ring : rings_) {
        const bool copies_boxes = !all_of(ring.boxes, [&](const BoxLoad& box) { return uses_engine(ring, box); });
        wanted = std::max({wanted, layers_in_use(*ring.pipeline, state_) * layer, copies_boxes ? group_size : 1});
    }
    // The guards of the loops that the schedule has spread know of no more threads than the planned block's.
    if (any_of(rings_, [](const OneRing& ring) { return ring.boxes.size() < ring.wish().tiles.size(); }))
        wanted = std::min(wanted, launch.block_size());
    Producers& producers = state_.function.producers;
    producers.layers = ceil_divide(wanted, unit) * unit / layer;
    const bool all_work = any_of(rings_, [&](const OneRing& ring) { return has_own_writes(ring); });
    producers.threads = all_work ? producers.layers * layer : 1;
    for (Ring& ring : state_.function.rings) ring.publishers = producers.threads;

    // Three groups get 168 registers a thread and four 128, unless the producers hand theirs over.
    const std::int64_t groups = launch.block_size() / group_size;
    if (!state_.is_short_of_registers || launch.block_size() % group_size != 0 || groups < 2 || groups > 3 ||
        wanted > group_size || state_.function.resident_blocks > 1)
        return;
    producers.layers = group_size / layer;
    producers.registers = all_work ? 56 : 24;
    producers.consumer_registers = ((groups == 2 ? 3 * 168 : 4 * 128) - producers.registers) / groups / 8 * 8;
}

void RingLowering::produce_turn(const OneRing& ring, Block& body, const Scope& scope) {
    const std::int64_t threads = state_.function.producers.threads;
    const auto end = body.begin() + users_of(ring.wish().tiles, body).second;
    Block fills(body.begin(), end);
    Block engine;
    for (const auto& box : ring.boxes) {
        if (uses_engine(ring, box)) append(engine, load_by_copy_engine(box, ring.cell, scope));
        if (!uses_engine(ring, box)) append(fills, load_by_threads(box, {thread_, 0, threads - 1}, scope));
    }
    Block turn = {perform(Intrinsic::Claim, {ring.cell})};
    append(turn, branch(threads > 1 ? make(ir::Op::Equal, {ir::variable(thread_), integer(0)}) : ir::boolean(true),
                        std::move(engine)));
    append(turn, fills);
    // Consumers may hold two slots, and the rest can be on their way. The copies of several rings cannot be told apart.
    const bool has_copies = holds<AsyncCopy>(fills);
    const std::int64_t lag =
        has_copies && rings_.size() == 1 ? std::clamp<std::int64_t>(ring.wish().stages - 2, 0, 2) : 0;
    has_late_copies_ = has_late_copies_ || lag > 0;
    if (has_copies)
        append(turn, Block{perform(Intrinsic::CommitCopies), perform(Intrinsic::AwaitCopyGroups, {integer(lag)})});
    if (has_own_writes(ring) && state_.function.has_group_products()) turn.push_back(perform(Intrinsic::FenceProxy));
    turn.push_back(perform(Intrinsic::Publish, {ring.cell, integer(lag)}));
    turn.insert(turn.end(), end, body.end());
    body = std::move(turn);
}

Block RingLowering::produce(const schedule::LoopNode& node, Block body, const Scope& scope) {
    if (state_.function.producers.threads == 0) size_producers();
    for (auto ring = rings_.rbegin(); ring != rings_.rend(); ++ring)
        if (ring->pipeline->loop == &node) produce_turn(*ring, body, scope);
    return body;
}

Block RingLowering::assemble(Block producers, Block consumers) {
    DeviceFunction& function = state_.function;
    const Location& where = rings_[0].wish().where;
    if (function.block()[2] > state_.program.specialization.target.most_threads(2) ||
        function.block_size() > state_.program.specialization.target.most_threads())
        refuse(where, cat("with the pipeline's producers, a block would have {} threads, and {} along l.2",
                          function.block_size(), function.block()[2]));
    if (has_late_copies_) {
        producers.push_back(perform(Intrinsic::AwaitCopyGroups, {integer(0)}));
        if (function.has_group_products()) producers.push_back(perform(Intrinsic::FenceProxy));
        producers.push_back(perform(Intrinsic::Publish, {rings_[0].cell, integer(0)}));
    }
    function.has_async_copies = holds<AsyncCopy>(consumers);
    for (const Ring& ring : function.rings) function.shared.push_back({ring.barriers, Type::U64, {2 * ring.stages}});
    consumers.insert(consumers.begin(), {Produce{thread_, std::move(producers)}});
    rewrite_expressions(consumers, [&](const Expr& node) {
        for (const OneRing& ring : rings_) {
            if (node->op != ir::Op::Element || !ring.wish().tiles.contains(node->name)) continue;
            std::vector<Expr> indices = {intrinsic(Intrinsic::Slot, {ring.cell}, Type::I32)};
            append(indices, node->args);
            return with_args(node, std::move(indices));
        }
        return node;
    });
    return consumers;
}

}  // namespace polyc::codegen
