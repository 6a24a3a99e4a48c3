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

// These three follow calls.
Ids variables_mentioned(const CTree& tree, const CNode& root);
Ids variables_declared(const CTree& tree, const CNode& root);
/// How many places assign to each variable by its name. A declaration does not count.
std::multiset<Id> variables_assigned(const CTree& tree, const CNode& root);
/// The scalars whose address is taken anywhere.
Ids escaped_variables(const CTree& tree);

/// Whether evaluating it changes nothing.
bool is_pure(const CTree& tree, const CNode& root);
/// Whether it holds a `return`, or a `continue` of a loop around it.
bool may_exit(const CTree& tree, const CNode& statement);
/// Whether the value that a variable has after `region` may be read by the rest of `body`.
bool is_read_after(const CTree& tree, const CNode& body, const CNode& region, Id variable);

}  // namespace polyc::import
