#pragma once

// The words and tables that the text and the page share.

#include "explain/explanation.h"

namespace polyc::explanation {

struct Table {
    std::vector<std::string> heading;
    std::vector<std::vector<std::string>> rows;
    /// The rows that show something slow.
    std::set<std::size_t> marked;
};

/// Such as "a: f32, n=1024 (assumed)".
std::string call_summary(const Subject& subject);
std::string roofline_summary(const Explanation& explanation);

Table traffic_table(const Explanation& explanation);
Table operation_table(const Explanation& explanation);

/// Pairs of a topic and what there is to say of it.
Table launch_facts(const LaunchReport& launch);
Table access_table(const LaunchReport& launch);
Table branch_table(const LaunchReport& launch);

/// A line for each node, indented by its depth.
std::string tree_text(const std::vector<TreeNode>& nodes, const std::string& indent);
std::string iterations_text(const InstructionReport& instruction);

}  // namespace polyc::explanation
