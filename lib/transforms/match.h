#pragma once

// Loopy's match expressions, such as "id:load_* or (writes:out and not tag:edge)".

#include "ir/kernel.h"

namespace polyc::transforms {

/// The instructions that a match expression picks. The parts of a reduction go with the instruction that it is in.
class Selection {
  public:
    /// An empty text picks all. Any other is refused if it picks none, unless `may_be_empty`.
    Selection(const ir::Kernel& kernel, const std::string& text, bool may_be_empty = false);

    bool has(const ir::Instruction& instruction) const { return has(instruction, {}); }
    /// Whether it picks the last of `rules`, which `instruction` uses through the others. The text then has several
    /// levels, as in "id:update > ... > id:flux".
    bool has(const ir::Instruction& instruction, const std::vector<std::string>& rules) const;

    /// What a match can ask about an instruction or a rule, by keyword.
    using Facts = std::map<std::string, NameSet>;
    using Test = std::function<bool(const Facts&)>;

  private:
    std::vector<Test> levels_;  ///< A null one stands for any number of levels.
    std::map<std::string, Facts> statements_;
};

}  // namespace polyc::transforms
