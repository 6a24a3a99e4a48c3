#pragma once

// The shape of a scheduled kernel: its loop tree, its barriers and its instructions.

#include "explain/subject.h"

namespace polyc::explanation {

struct TreeNode {
    enum class Kind { Launch, Loop, Instruction, Barrier };

    Kind kind = Kind::Instruction;
    std::string name;  ///< A launch's function, a loop's iname, or an instruction's id.
    std::string tag;
    std::string text;  ///< An instruction's, or a loop's range.
    /// Of a barrier: the conflicts that need it.
    std::vector<std::string> reasons;
    std::vector<TreeNode> body;
};

/// Inames on hardware axes stand as loops around the body of their launch. It takes barriers out of the plan to see
/// what breaks, and puts them back.
std::vector<TreeNode> describe_tree(Subject& subject);

struct InstructionReport {
    std::string id;
    std::string text;
    Location where;
    std::vector<std::string> depends_on;
    std::string domain;
    /// From its iterations to their times, which are compared lexicographically. Inames on hardware axes have none.
    std::string schedule;
    /// Nothing if data bound its loops.
    std::optional<performance::Count> iterations;
};

std::vector<InstructionReport> describe_instructions(const Subject& subject);

}  // namespace polyc::explanation
