#pragma once

// Questions about C that its text answers.

#include <functional>
#include <set>

#include "import/c_tree.h"

namespace polyc::import {

using Ids = std::set<Id>;

/// Visits each node before its children, and with `follows_calls`, the body of each function that they call, once.
void walk(const CTree& tree, const CNode& root, bool follows_calls, const std::function<void(const CNode&)>& visitor);
bool has_kind(const CTree& tree, const CNode& root, CNode::Kind kind);
bool encloses(const CTree& tree, const CNode& root, const CNode& inner);

/// The variable that a node is, or else `no_id`.
Id variable_of(const CNode& node);
/// The variable that an Assign or a Step changes, or else `no_id`.
Id variable_changed(const CTree& tree, const CNode& node);

// These four follow calls.
Ids variables_mentioned(const CTree& tree, const CNode& root);
Ids variables_declared(const CTree& tree, const CNode& root);
/// How many places assign to each variable by its name. A declaration does not count.
std::multiset<Id> variables_assigned(const CTree& tree, const CNode& root);
Ids variables_addressed(const CTree& tree, const CNode& root);
/// The scalars whose address is taken anywhere.
Ids escaped_variables(const CTree& tree);

/// Whether evaluating it changes nothing.
bool is_pure(const CTree& tree, const CNode& root);
/// The label of a `return`.
constexpr Id end_of_function = -2;
/// Where a Goto or a Return leads. For anything else, `no_id`.
Id label_of(const CNode& jump);
Ids labels_in(const CTree& tree, const CNode& statement);
/// The labels outside a statement that it may jump to.
Ids open_jumps(const CTree& tree, const CNode& statement);

/// The operands of a chain of one operator. An empty Block has none.
std::vector<const CNode*> parts_of(const CTree& tree, const CNode& node, CNode::Kind kind, std::string_view op);
/// The expressions in a loop's body that each turn evaluates once, unless it leaves the loop.
std::vector<const CNode*> certain_parts(const CTree& tree, const CNode& body);
/// Whether a loop may give a pointer a value that does not come from its own.
bool is_repointed(const CTree& tree, const CNode& loop, Id pointer);
/// Whether a turn of a loop may read the value that a variable has when that turn starts.
bool is_read_by_turn(const CTree& tree, const CNode& loop, Id variable);
/// Whether the value that a variable has after `region` may be read by the rest of `body`.
bool is_read_after(const CTree& tree, const CNode& body, const CNode& region, Id variable);

}  // namespace polyc::import
