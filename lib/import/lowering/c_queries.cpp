#include "import/lowering/c_queries.h"

#include "support/containers.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;

/// What happens first to a variable's value.
enum class Fate { Kept, Read, Overwritten };

class Liveness {
  public:
    Liveness(const CTree& tree, Id variable) : tree_(tree), variable_(variable) {}

    /// From the end of `region` to the end of `node`, which holds it.
    Fate after(const CNode& node, const CNode& region) const {
        if (&node == &region) return Fate::Kept;
        std::size_t at = 0;
        while (!encloses(tree_, tree_.child(node, at), region)) ++at;
        const Fate inner = after(tree_.child(node, at), region);
        if (node.kind == Kind::For) return inner == Fate::Read ? inner : of_any(node, 1);
        return inner != Fate::Kept || node.kind == Kind::If ? inner : of_sequence(node, at + 1);
    }

  private:
    Fate of_sequence(const CNode& node, std::size_t first) const {
        bool may_be_skipped = false;
        for (std::size_t i = first; i < node.children.size(); ++i) {
            const CNode& next = tree_.child(node, i);
            const Fate fate = of(next);
            if (fate == Fate::Read || (fate == Fate::Overwritten && !may_be_skipped)) return fate;
            if (fate == Fate::Overwritten) return Fate::Kept;
            may_be_skipped = may_be_skipped || has_kind(tree_, next, Kind::Continue);
        }
        return Fate::Kept;
    }

    /// Of children that may each run or not.
    Fate of_any(const CNode& node, std::size_t first) const {
        for (std::size_t i = first; i < node.children.size(); ++i)
            if (of(tree_.child(node, i)) == Fate::Read) return Fate::Read;
        return Fate::Kept;
    }

    Fate of(const CNode& node) const {
        if (variable_of(node) == variable_) return Fate::Read;
        const bool is_set =
            node.kind == Kind::Assign && node.text.empty() && variable_changed(tree_, node) == variable_;
        if (is_set || (node.kind == Kind::Declare && node.number == variable_))
            return of_any(node, is_set ? 1 : 0) == Fate::Read ? Fate::Read : Fate::Overwritten;
        if (node.kind == Kind::Block || node.kind == Kind::Region || node.kind == Kind::Comma)
            return of_sequence(node, 0);
        const Fate start = node.kind == Kind::For ? of(tree_.child(node, 0)) : Fate::Kept;
        return start != Fate::Kept ? start : of_any(node, node.kind == Kind::For ? 1 : 0);
    }

    const CTree& tree_;
    Id variable_;
};

bool any_node(const CTree& tree, const CNode& root, bool follows_calls, const std::function<bool(const CNode&)>& test) {
    bool found = false;
    walk(tree, root, follows_calls, [&](const CNode& node) { found = found || test(node); });
    return found;
}

}  // namespace

void walk(const CTree& tree, const CNode& root, bool follows_calls, const std::function<void(const CNode&)>& visitor) {
    Ids called;
    for (std::vector pending = {&root}; !pending.empty();) {
        const CNode& node = *pending.back();
        pending.pop_back();
        visitor(node);
        if (follows_calls && node.kind == Kind::Call && node.number != no_id && called.insert(node.number).second)
            pending.push_back(&tree.node(tree.functions.at(node.number).body));
        for (std::size_t i = node.children.size(); i > 0; --i) pending.push_back(&tree.child(node, i - 1));
    }
}

bool has_kind(const CTree& tree, const CNode& root, Kind kind) {
    return any_node(tree, root, false, [&](const CNode& node) { return node.kind == kind; });
}

bool encloses(const CTree& tree, const CNode& root, const CNode& inner) {
    return any_node(tree, root, false, [&](const CNode& node) { return &node == &inner; });
}

Id variable_of(const CNode& node) {
    return node.kind == Kind::Variable ? node.number : no_id;
}

Id variable_changed(const CTree& tree, const CNode& node) {
    return node.kind == Kind::Assign || node.kind == Kind::Step ? variable_of(tree.child(node, 0)) : no_id;
}

Ids variables_mentioned(const CTree& tree, const CNode& root) {
    Ids found;
    walk(tree, root, true, [&](const CNode& node) { found.insert(variable_of(node)); });
    found.erase(no_id);
    return found;
}

Ids variables_declared(const CTree& tree, const CNode& root) {
    Ids found;
    walk(tree, root, true, [&](const CNode& node) {
        if (node.kind == Kind::Declare) found.insert(node.number);
        if (node.kind != Kind::Call || node.number == no_id) return;
        const auto& parameters = tree.functions.at(node.number).parameters;
        found.insert(parameters.begin(), parameters.end());
    });
    return found;
}

std::multiset<Id> variables_assigned(const CTree& tree, const CNode& root) {
    std::multiset<Id> found;
    walk(tree, root, true, [&](const CNode& node) { found.insert(variable_changed(tree, node)); });
    found.erase(no_id);
    return found;
}

Ids escaped_variables(const CTree& tree) {
    Ids found;
    for (const auto& node : tree.nodes)
        if (node.kind == Kind::Address) found.insert(variable_of(tree.child(node, 0)));
    return found;
}

bool is_pure(const CTree& tree, const CNode& root) {
    return !any_node(tree, root, true, [](const CNode& node) {
        return node.kind == Kind::Assign || node.kind == Kind::Step || node.kind == Kind::Unsupported;
    });
}

bool may_exit(const CTree& tree, const CNode& statement) {
    if (statement.kind == Kind::Return || statement.kind == Kind::Continue) return true;
    if (statement.kind == Kind::For || statement.text == "once") return has_kind(tree, statement, Kind::Return);
    return any_of(statement.children, [&](Id child) { return may_exit(tree, tree.node(child)); });
}

bool is_read_after(const CTree& tree, const CNode& body, const CNode& region, Id variable) {
    return Liveness(tree, variable).after(body, region) == Fate::Read;
}

}  // namespace polyc::import
