// Each product of a loop starts as early, and is awaited as late, as its registers allow. Across turns, the last one
// first moves into the next turn:
//
//     first; arithmetic            the first turn
//     first; last; arithmetic      each further turn
//     last                         after the loop
//
// A statement only passes those that write nothing that it names, and the reverse. So the checked order still decides
// the result.

#include "codegen/cuda/matrices/early_products.h"

#include <deque>

#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

bool overlap(const NameSet& a, const NameSet& b) {
    return any_of(a, [&](const std::string& name) { return b.contains(name); });
}

/// A statement, or all those of one product.
struct Piece {
    Block start;
    Block end;  ///< Of a product: what follows its wait.
    bool is_product = false;
    /// It waits for other threads, or may start products of its own, so nothing passes it.
    bool is_fixed = false;
    NameSet named;
    NameSet written;
    NameSet acquired;

    void add(const Statement& statement, Block& part) {
        part.push_back(statement);
        // Whoever else reads a slot follows its acquisition, but need not wait for the product that this starts.
        if (performs(statement, Intrinsic::Acquire)) acquired.merge(names_in(statement));
        named.merge(names_in(statement));
        visit_statements(statement, [&](const Statement& one) {
            const Effects effects = effects_of(one);
            if (!effects.written.empty() && !std::holds_alternative<For>(one.action) &&
                !performs(one, Intrinsic::Acquire)) {
                named.emplace(effects.written);
                written.emplace(effects.written);
            }
            is_fixed =
                is_fixed || effects.meeting == Effects::Meeting::Block ||
                (&one != &statement && (performs(one, Intrinsic::BeginProducts) || performs(one, Intrinsic::Acquire)));
        });
    }

    bool must_follow(const Piece& other) const {
        return is_fixed || other.is_fixed || overlap(named, other.written) || overlap(written, other.named);
    }
};
using Pieces = std::vector<Piece>;

Pieces pieces_of(const Block& body) {
    const auto opens = [](const Statement& one) {
        return performs(one, Intrinsic::Pin) || performs(one, Intrinsic::Acquire);
    };
    Pieces pieces;
    for (auto next = body.begin(); next != body.end();) {
        Piece& piece = pieces.emplace_back();
        const auto fence = std::find_if_not(next, body.end(), opens);
        piece.is_product = fence != body.end() && performs(*fence, Intrinsic::BeginProducts);
        if (!piece.is_product) {
            piece.add(*next++, piece.start);
            continue;
        }
        while (!performs(*next, Intrinsic::AwaitProducts)) piece.add(*next++, piece.start);
        piece.add(next[1], piece.end);  // It pins the sums.
        // If others read the slot too, its release is a piece of its own, which follows them all.
        for (next += 2;
             next != body.end() && performs(*next, Intrinsic::Release) && overlap(names_in(*next), piece.acquired);)
            piece.add(*next++, piece.end);
    }
    return pieces;
}

/// Runs all that it can before each wait.
Block overlapped(Pieces pieces) {
    Block block;
    std::deque<Piece> in_flight;
    while (!pieces.empty() || !in_flight.empty()) {
        Pieces later;
        for (auto& piece : pieces) {
            const auto must_end_first = [&](const Piece& other) { return piece.must_follow(other); };
            const auto must_start_first = [&](const Piece& other) {
                return must_end_first(other) || overlap(piece.named, other.acquired) ||
                       overlap(piece.acquired, other.named);
            };
            if (any_of(later, must_start_first) || any_of(in_flight, must_end_first)) {
                later.push_back(std::move(piece));
                continue;
            }
            append(block, piece.start);
            if (piece.is_product) in_flight.push_back(std::move(piece));
        }
        pieces = std::move(later);
        if (in_flight.empty()) continue;
        block.push_back(perform(Intrinsic::AwaitProducts, {ir::integer(std::ssize(in_flight) - 1)}));
        append(block, in_flight.front().end);
        in_flight.pop_front();
    }
    return block;
}

[[noreturn]] void refuse_loop(const For& loop, const std::string& reason) {
    Refusal({}, cat("the products of '{}' cannot run ahead: {}", loop.iname, reason))
        .help(
            "it takes a loop with several products by wgmma; to cross iterations, the last ends the loop and has its "
            "own pipeline")
        .raise();
}

/// Its tiles must be in a ring that only it reads, so that nothing overwrites them while it holds their slot.
void check_it_can_wait(const For& loop, const Piece& last, const FunctionState& state) {
    if (!last.is_product) refuse_loop(loop, "an iteration does not end with one");
    if (last.named.contains(loop.iname)) refuse_loop(loop, "the last one uses that iname");
    for (const auto& name : last.named) {
        const auto variable = state.kernel.variables.find(name);
        const auto holds_it = [&](const Ring& ring) {
            return ring.tiles.contains(name) && ring.stages > 1 && last.acquired.contains(ring.name);
        };
        if (variable != state.kernel.variables.end() && variable->second.space == ir::AddressSpace::Local &&
            !any_of(state.function.rings, holds_it))
            refuse_loop(loop, cat("'{}' has no pipeline of its own, with two stages or more", name));
    }
}

Block across_turns(const For& loop, Pieces turn, const FunctionState& state) {
    const Piece last = turn.back();
    turn.pop_back();
    check_it_can_wait(loop, last, state);
    Block outside;  // The registers that a turn hands to the next.
    std::erase_if(turn, [&](const Piece& piece) {
        const auto* declare = std::get_if<Declare>(&piece.start[0].action);
        if (declare == nullptr || !last.named.contains(declare->storage.name)) return false;
        if (state.kernel.variables.contains(declare->storage.name))
            refuse_loop(loop, "the last one's sums end with an iteration");
        return append(outside, piece.start), true;
    });
    append(outside, Block{{For{loop.iname, loop.low, simplify(loop.low + ir::integer(1)), true, overlapped(turn)}}});

    const auto first = std::ranges::find_if(turn, &Piece::is_product) + 1;
    if (std::any_of(turn.begin(), first, [&](const Piece& piece) { return piece.must_follow(last); }))
        refuse_loop(loop, "the first one has to wait for the last");
    turn.insert(first, last);
    For further = loop;
    further.low = simplify(loop.low + ir::integer(loop.step));
    further.body = overlapped(std::move(turn));
    outside.push_back({std::move(further)});
    append(outside, overlapped({last}));
    return branch(make(ir::Op::Less, {loop.low, loop.end}), std::move(outside));
}

Block with_early_products(For loop, const ir::EarlyProducts& wish, const FunctionState& state) {
    const auto waits =
        std::ranges::count_if(loop.body, [](const Statement& one) { return performs(one, Intrinsic::AwaitProducts); });
    if (waits < 2) refuse_loop(loop, "an iteration has no two that run in the background");
    if (wish.crosses_turns) return across_turns(loop, pieces_of(loop.body), state);
    loop.body = overlapped(pieces_of(loop.body));
    return {{std::move(loop)}};
}

}  // namespace

void start_products_early(FunctionState& state) {
    for (const auto& entry : state.kernel.hardware.early_products) {
        const std::string& iname = entry.first;
        const ir::EarlyProducts& wish = entry.second;
        if (!state.kernel.inames.contains(iname) || state.kernel.tag(iname).is_hardware() ||
            state.kernel.tag(iname).is_unrolled())
            refuse(wish.where, cat("'{}' must end up a sequential loop, for its products to run ahead", iname));
        // The producers go through the same loops.
        Block& body = state.function.body;
        const auto last = std::ranges::find_if(
            body, [](const Statement& one) { return std::holds_alternative<Produce>(one.action); });
        const auto first = last == body.end() ? body.begin() : last + 1;
        Block consumers(first, body.end());
        replace_statements(consumers, [&](Statement statement) {
            const auto* loop = std::get_if<For>(&statement.action);
            if (loop == nullptr || loop->iname != iname) return Block{std::move(statement)};
            return located_at(wish.where, [&] { return with_early_products(*loop, wish, state); });
        });
        body.erase(first, body.end());
        append(body, consumers);
    }
}

}  // namespace polyc::codegen
