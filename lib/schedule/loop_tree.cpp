#include "schedule/loop_tree.h"

#include <list>
#include <numeric>

#include "domain/budget.h"
#include "ir/dependencies.h"

namespace polyc::schedule {
namespace {

using Members = std::vector<std::size_t>;

class TreeBuilder {
  public:
    explicit TreeBuilder(const ir::Kernel& kernel)
        : graph_(kernel.instructions), is_placed_(kernel.instructions.size()), is_chosen_(kernel.instructions.size()) {
        for (const auto& instruction : kernel.instructions) {
            Loops& loops = loops_.emplace_back();
            std::vector<std::string> vectors;
            for (const auto& iname : instruction.inames) {
                const ir::Tag& tag = kernel.tag(iname);
                if (tag.is_hardware()) continue;
                (tag.kind == ir::Tag::Kind::Vector ? vectors
                 : tag.is_lane()                   ? loops.own
                                                   : loops.shared)
                    .push_back(iname);
            }
            append(loops.own, vectors);
        }
    }

    /// The body of a loop that is `depth` deep and holds `members`.
    std::vector<LoopNode> sequence(const Members& members, std::size_t depth) {
        std::list<Members> groups = group_by_loop(members, depth);
        std::vector<LoopNode> nodes;
        while (!groups.empty()) {
            AnalysisBudget::check();
            const Members ready = take_next(groups);
            if (depth == loops_[ready[0]].shared.size()) {
                nodes.push_back(statement(ready[0]));
            } else {
                nodes.push_back({.kind = LoopNode::Kind::Loop,
                                 .iname = loops_[ready[0]].shared[depth],
                                 .body = sequence(ready, depth + 1)});
            }
        }
        return nodes;
    }

  private:
    struct Loops {
        std::vector<std::string> shared;
        std::vector<std::string> own;
    };

    std::list<Members> group_by_loop(const Members& members, std::size_t depth) const {
        std::list<Members> groups;
        std::map<std::string, Members*> by_iname;
        for (const std::size_t member : members) {
            const auto& loops = loops_[member].shared;
            if (depth == loops.size()) {
                groups.push_back({member});
                continue;
            }
            Members*& group = by_iname[loops[depth]];
            if (group == nullptr) group = &groups.emplace_back();
            group->push_back(member);
        }
        return groups;
    }

    /// The members that wait only for placed instructions and for each other.
    Members ready_part(const Members& group) {
        const auto is_ready = [&](std::size_t member) {
            return all_of(graph_.direct(member),
                          [&](std::size_t earlier) { return is_placed_[earlier] || is_chosen_[earlier]; });
        };
        for (const std::size_t member : group) is_chosen_[member] = true;
        for (bool changed = true; changed;) {
            changed = false;
            for (const std::size_t member : group) {
                if (!is_chosen_[member] || is_ready(member)) continue;
                is_chosen_[member] = false;
                changed = true;
            }
        }
        Members ready;
        for (const std::size_t member : group) {
            if (is_chosen_[member]) ready.push_back(member);
            is_chosen_[member] = false;
        }
        return ready;
    }

    /// The first group that can run whole. Failing that, a loop has to be opened twice.
    Members take_next(std::list<Members>& groups) {
        for (auto group = groups.begin(); group != groups.end(); ++group) {
            Members ready = ready_part(*group);
            if (ready.size() < group->size()) continue;
            groups.erase(group);
            return ready;
        }
        for (auto& group : groups) {
            Members ready = ready_part(group);
            if (ready.empty()) continue;
            std::erase_if(group,
                          [&](std::size_t member) { return std::binary_search(ready.begin(), ready.end(), member); });
            groups.sort();
            return ready;
        }
        fail_internal("no instruction is ready, though the dependencies have no cycle");
    }

    LoopNode statement(std::size_t instruction) {
        is_placed_[instruction] = true;
        LoopNode node{.kind = LoopNode::Kind::Statement, .index = instruction};
        const auto& own = loops_[instruction].own;
        for (auto iname = own.rbegin(); iname != own.rend(); ++iname) {
            LoopNode loop{.kind = LoopNode::Kind::Loop, .iname = *iname};
            loop.body.push_back(std::move(node));
            node = std::move(loop);
        }
        return node;
    }

    ir::DependencyGraph graph_;
    std::vector<Loops> loops_;
    std::vector<bool> is_placed_;
    std::vector<bool> is_chosen_;
};

void collect_instructions(const LoopNode& node, Members& found) {
    if (node.kind == LoopNode::Kind::Statement) found.push_back(node.index);
    for (const auto& child : node.body) collect_instructions(child, found);
}

void collect_paths(LoopNode& node, Path& path, std::vector<Path>& paths) {
    if (node.kind == LoopNode::Kind::Statement) paths[node.index] = path;
    for (std::size_t position = 0; position < node.body.size(); ++position) {
        path.push_back({&node, position});
        collect_paths(node.body[position], path, paths);
        path.pop_back();
    }
}

}  // namespace

LoopNode build_loop_tree(const ir::Kernel& kernel) {
    Members all(kernel.instructions.size());
    std::iota(all.begin(), all.end(), 0);
    return {.body = TreeBuilder(kernel).sequence(all, 0)};
}

std::vector<std::size_t> instructions_in(const LoopNode& node) {
    Members found;
    collect_instructions(node, found);
    return found;
}

std::vector<Path> paths_in(LoopNode& root, std::size_t instruction_count) {
    std::vector<Path> paths(instruction_count);
    Path path;
    collect_paths(root, path, paths);
    return paths;
}

std::size_t shared_steps(const Path& a, const Path& b) {
    std::size_t count = 0;
    while (count < a.size() && count < b.size() && a[count].parent == b[count].parent) ++count;
    return count;
}

std::vector<ir::Expr> time_of(const Path& path) {
    std::vector<ir::Expr> time;
    for (const auto& step : path) {
        if (step.parent->kind == LoopNode::Kind::Loop) time.push_back(ir::variable(step.parent->iname));
        time.push_back(ir::integer(static_cast<std::int64_t>(step.position)));
    }
    return time;
}

}  // namespace polyc::schedule
