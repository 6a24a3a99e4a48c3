#pragma once

// Loops as the kernel was written, which the stamps remember.

#include "transforms/edits.h"

namespace polyc::transforms {

/// The outermost loop of the unscheduled kernel that some inames of an instruction are parts of.
///
/// A transform may give a new instruction a stamp beside it. The check then takes that stamp as the meaning, so the
/// transform has to prove that the result stays the same.
class WrittenLoop {
  public:
    /// Refuses if there is none.
    WrittenLoop(const ir::Instruction& member, const Inames& parts);
    /// That of the first instruction that has the iname.
    WrittenLoop(const ir::Kernel& kernel, const std::string& iname);

    bool has(const ir::Instruction& instruction) const;
    /// The values of the loops around it, in the member's inames.
    std::vector<ir::Expr> outer_values() const { return outer_values(before_.time); }
    /// The same in any stamp of the loop.
    std::vector<ir::Expr> outer_values(const std::vector<ir::Expr>& time) const;
    /// The inames that those values are made of, as an instruction in the loop nests them.
    Inames outer_inames(const ir::Instruction& instruction) const;

    /// Moves the positions in all stamps to leave one free on each side of the loop.
    void make_room(ir::Kernel& kernel);
    /// These two are free after `make_room`.
    const ir::Stamp& stamp_before() const { return before_; }
    ir::Stamp stamp_after() const;

  private:
    bool is_beside(const ir::Stamp& stamp) const;
    std::size_t depth() const { return before_.inames.size(); }

    ir::Stamp before_;
    std::int64_t position_ = 0;  ///< Its own, among what is beside it.
};

}  // namespace polyc::transforms
