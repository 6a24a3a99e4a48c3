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
        if (inner == Fate::Read || node.kind == Kind::If) return inner;
        const bool may_jump = !open_jumps(tree_, tree_.child(node, at)).empty();
        return inner == Fate::Overwritten && !may_jump ? inner : of_sequence(children_from(node, at + 1), may_jump);
    }

    /// `may_be_skipped` says that a jump may already be on its way over them.
    Fate of_sequence(const std::vector<const CNode*>& statements, bool may_be_skipped) const {
        for (const CNode* next : statements) {
            const Fate fate = of(*next);
            const bool may_be_entered = may_be_skipped && has_kind(tree_, *next, Kind::Label);
            if (fate == Fate::Read || (may_be_entered && variables_mentioned(tree_, *next).contains(variable_)))
                return Fate::Read;
            // A jump in it may come before its write.
            may_be_skipped = may_be_skipped || has_kind(tree_, *next, Kind::Goto);
            if (fate == Fate::Overwritten && !may_be_skipped) return fate;
        }
        return Fate::Kept;
    }

  private:
    std::vector<const CNode*> children_from(const CNode& node, std::size_t first) const {
        std::vector<const CNode*> children;
        for (std::size_t i = first; i < node.children.size(); ++i) children.push_back(&tree_.child(node, i));
        return children;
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
            return of_sequence(children_from(node, 0), false);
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

Ids variables_addressed(const CTree& tree, const CNode& root) {
    Ids found;
    walk(tree, root, true, [&](const CNode& node) {
        if (node.kind == Kind::Address) found.insert(variable_of(tree.child(node, 0)));
    });
    found.erase(no_id);
    return found;
}

bool is_pure(const CTree& tree, const CNode& root) {
    return !any_node(tree, root, true, [](const CNode& node) {
        const bool works_on_memory = node.kind == Kind::Call && node.number == no_id && !node.type;
        return node.kind == Kind::Assign || node.kind == Kind::Step || node.kind == Kind::Unsupported ||
               works_on_memory;
    });
}

Id label_of(const CNode& jump) {
    return jump.kind == Kind::Goto ? jump.number : jump.kind == Kind::Return ? end_of_function : no_id;
}

Ids labels_in(const CTree& tree, const CNode& statement) {
    Ids labels;
    walk(tree, statement, false, [&](const CNode& node) {
        if (node.kind == Kind::Label) labels.insert(node.number);
    });
    return labels;
}

Ids open_jumps(const CTree& tree, const CNode& statement) {
    Ids labels;
    walk(tree, statement, false, [&](const CNode& node) { labels.insert(label_of(node)); });
    labels.erase(no_id);
    if (!labels.empty())
        for (const Id own : labels_in(tree, statement)) labels.erase(own);
    return labels;
}

std::vector<const CNode*> parts_of(const CTree& tree, const CNode& node, Kind kind, std::string_view op) {
    if (node.kind == Kind::Block && node.children.empty()) return {};
    if (node.kind != kind || node.text != op) return {&node};
    std::vector<const CNode*> parts;
    for (const Id part : node.children) append(parts, parts_of(tree, tree.node(part), kind, op));
    return parts;
}

std::vector<const CNode*> certain_parts(const CTree& tree, const CNode& body) {
    const Ids own_labels = labels_in(tree, body);
    Ids awaited;
    std::vector<const CNode*> certain;
    for (const CNode* line : parts_of(tree, body, Kind::Block, "")) {
        for (std::vector pending = {line}; awaited.empty() && !pending.empty();) {
            const CNode& node = *pending.back();
            pending.pop_back();
            if (node.kind == Kind::For || node.kind == Kind::Block) continue;
            certain.push_back(&node);
            const bool is_lazy =
                node.kind == Kind::If || node.kind == Kind::Conditional || node.text == "&&" || node.text == "||";
            for (std::size_t i = 0; i < (is_lazy ? 1 : node.children.size()); ++i)
                pending.push_back(&tree.child(node, i));
        }
        for (const Id label : labels_in(tree, *line)) awaited.erase(label);
        awaited.merge(filtered(open_jumps(tree, *line), [&](Id label) { return own_labels.contains(label); }));
    }
    return certain;
}

bool is_repointed(const CTree& tree, const CNode& loop, Id pointer) {
    const auto repoints = [&](const CNode& node) {
        if (node.kind != Kind::Assign || !node.text.empty() || variable_changed(tree, node) != pointer) return false;
        const CNode* source = &tree.child(node, 1);
        while (source->kind == Kind::Offset) source = &tree.child(*source, 0);
        return variable_of(*source) != pointer;
    };
    return any_of(std::vector{1U, 2U, 3U},
                  [&](unsigned part) { return any_node(tree, tree.child(loop, part), true, repoints); });
}

bool is_read_by_turn(const CTree& tree, const CNode& loop, Id variable) {
    const Liveness liveness(tree, variable);
    return liveness.of_sequence({&tree.child(loop, 1)}, false) == Fate::Read ||
           liveness.of_sequence({&tree.child(loop, 3), &tree.child(loop, 2)}, false) == Fate::Read;
}

bool is_read_after(const CTree& tree, const CNode& body, const CNode& region, Id variable) {
    if (&body == &region) return false;
    return any_node(tree, body, false,
                    [](const CNode& node) { return node.kind == Kind::Goto && node.text == "back"; }) ||
           Liveness(tree, variable).after(body, region) == Fate::Read;
}

}  // namespace polyc::import
