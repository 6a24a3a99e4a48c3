#pragma once

#include <string>
#include <utility>

#include "support/diagnostics.h"

namespace polyc::ir {

/// Who runs a matrix instruction together: as many warps as the target allows, one, or four.
enum class TensorCoreForm { Best, Warps, Groups };

struct Tag {
    enum class Kind { None, For, Block, Thread, AnyThread, Unroll, Ilp, Vector, TensorCores };

    Kind kind = Kind::None;
    int axis = 0;  ///< Of a Block or a Thread. For TensorCores, a TensorCoreForm.

    bool is_hardware() const { return kind == Kind::Block || kind == Kind::Thread; }
    /// Such a loop goes innermost, and is opened again for each instruction.
    bool is_lane() const { return kind == Kind::Ilp || kind == Kind::Vector || kind == Kind::TensorCores; }
    bool is_unrolled() const { return kind == Kind::Unroll || is_lane(); }
    bool operator==(const Tag&) const = default;
};

std::string to_string(const Tag& tag);
/// Refuses an unknown one.
Tag parse_tag(const std::string& text);

struct Iname {
    Tag tag;
    std::pair<int, int> slabs = {0, 0};
    std::string origin;                  ///< The iname that it is a part of, before any split. Empty if it is whole.
    std::optional<std::int64_t> length;  ///< That a split gave it, however little of that the domain uses.
    Location where;                      ///< The domain or the call that made it.
    Location tagged_at;                  ///< The call that tagged it.
    /// It stands for a loop of a copy that a fixed size has made needless, and yields its name to a real one.
    bool is_placeholder = false;
};

}  // namespace polyc::ir
