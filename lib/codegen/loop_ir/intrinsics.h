#pragma once

// The functions that only generated code calls. One row of the table says all that the compiler knows of each.

#include "codegen/loop_ir/effects.h"

namespace polyc::codegen {

enum class Intrinsic {
    Shuffle,  ///< (value, lane, width, block size): the value in a lane of an aligned part of a warp.
    Rounded,  ///< (vector of f32): as the call's type.

    // Values that the blocks of a launch pass to each other, in zeroed words of u64. Each word takes 32 bits of them.
    Post,       ///< (first word, value)
    AwaitPost,  ///< (array of u32, first word): waits for as many words as the array takes.
    FromWords,  ///< (cell of that array): the value that starts there, as the call's type.

    // The tensor cores.
    LoadMatrices,     ///< (transposes, fragment, first cell of this lane's row)
    LookUp,           ///< (fragment, its word, this lane's cell in a byte table, bytes, their word, which byte of it)
    Strip,            ///< (first sum, strides to the next 8 columns, to the other row and to the other column)
    Factor,           ///< (first cell, is transposed, bytes between panels): a factor in shared memory.
    MultiplyInWarp,   ///< (which half of the right fragment, strip, left fragment, right fragment)
    MultiplyDoubles,  ///< The same for f64.
    MultiplyInGroup,  ///< (columns, strip, left, right, whether it adds or overwrites): it goes on in the background.
    BeginProducts,
    CommitProducts,
    AwaitProducts,  ///< (how many commits may stay in flight)
    Pin,            ///< (registers): keeps the compiler from moving arithmetic on them past this.

    // A pipeline's ring.
    Slot,  ///< (ring): the one that this thread took last.
    Claim,
    Publish,  ///< (ring, how many slots to keep)
    Acquire,
    Release,       ///< (ring): the one slot that it holds.
    ReleaseOlder,  ///< (ring, how many slots to keep)

    // An exchange among the blocks of a cluster.
    BeginExchange,
    ExpectBytes,  ///< (how many this block will be sent)
    Send,         ///< (cell of shared memory, value, the block whose cell is meant)
    AwaitExchange,
    ExchangeSide,  ///< 0 and 1 in turn.
    ClusterRank,   ///< This block's place in its cluster.

    // Copies in the background.
    CommitCopies,
    AwaitCopyGroups,  ///< (how many commits may stay in flight)
    FenceProxy,       ///< Shows this thread's writes to the copy engine and the tensor cores.
    LoadBox,          ///< (bytes, first cell, map, ring, corner)
    StoreBox,         ///< (map, first cell, corner)
    AwaitBoxReads,    ///< (how many stores may stay in flight)
};

struct IntrinsicFacts {
    Intrinsic id;
    std::string_view name;  ///< It starts with '#', so users cannot spell it.
    /// Its CUDA, in which {N} is the operand at position N, and {type} the type of the call.
    std::string_view cuda;
    Effects::Meeting meeting = Effects::Meeting::None;
    std::optional<std::size_t> written;  ///< The position of the operand that it changes.
};

ir::Expr intrinsic(Intrinsic id, std::vector<ir::Expr> operands, std::optional<Type> type = std::nullopt);
/// Null unless it is a call of one.
const IntrinsicFacts* as_intrinsic(const ir::Expr& expr);

inline bool is_intrinsic(const ir::Expr& expr, Intrinsic id) {
    const IntrinsicFacts* facts = as_intrinsic(expr);
    return facts != nullptr && facts->id == id;
}

inline bool performs(const Statement& statement, Intrinsic wanted) {
    const auto* action = std::get_if<Perform>(&statement.action);
    return action != nullptr && is_intrinsic(action->call, wanted);
}

inline Statement perform(Intrinsic id, std::vector<ir::Expr> operands = {}) {
    return {Perform{intrinsic(id, std::move(operands))}};
}

}  // namespace polyc::codegen
