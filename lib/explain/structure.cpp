#include "explain/structure.h"

#include "ir/affine_conversion.h"
#include "schedule/planning.h"

namespace polyc::explanation {
namespace {

using schedule::LoopNode;
using Kind = TreeNode::Kind;

class TreeDescriber {
  public:
    explicit TreeDescriber(Subject& subject) : subject_(subject), plan_(subject.plan), kernel_(plan_.kernel) {}

    std::vector<TreeNode> body_of(LoopNode& parent) {
        std::vector<TreeNode> nodes;
        for (LoopNode& node : parent.body) {
            if (node.has_barrier_before) nodes.push_back(barrier(node.has_barrier_before));
            nodes.push_back(node.kind == LoopNode::Kind::Launch ? launch(node)
                            : node.kind == LoopNode::Kind::Loop ? loop(node.iname, node, body_of(node))
                                                                : statement(node.index));
        }
        if (parent.has_barrier_at_end) nodes.push_back(barrier(parent.has_barrier_at_end));
        return nodes;
    }

  private:
    TreeNode launch(LoopNode& node) {
        std::vector<TreeNode> body = body_of(node);
        for (const std::size_t axis : {3, 4, 5, 0, 1, 2}) {
            std::vector<std::string> inames;
            for (const auto& entry : plan_.launches[node.index].bases)
                if (schedule::axis_of(kernel_.tag(entry.first)) == axis) inames.push_back(entry.first);
            if (inames.empty()) continue;
            TreeNode merged = loop(inames[0], node, std::move(body));
            merged.name = join(inames);
            if (any_of(inames, [&](const std::string& iname) { return loop(iname, node, {}).text != merged.text; }))
                merged.text.clear();
            body = {std::move(merged)};
        }
        // The launch that clears a workspace has no place in the kernel's tree.
        const auto& functions = subject_.program.functions;
        if (launches_ + 1 < functions.size() &&
            any_of(functions[launches_ + 1].workspace, [](const auto& array) { return array.is_zeroed; }))
            ++launches_;
        return {
            .kind = Kind::Launch, .name = subject_.compiled.functions[launches_++].entry.name, .body = std::move(body)};
    }

    TreeNode loop(const std::string& iname, const LoopNode& node, std::vector<TreeNode> body) const {
        std::optional<Interval> range;
        for (const std::size_t member : instructions_in(node)) {
            const ir::Instruction& instruction = kernel_.instructions[member];
            if (!instruction.has_iname(iname)) continue;
            const Set domain = performance::at_sizes(instruction.domain, subject_.sizes);
            if (domain.is_empty()) continue;
            const Interval own = domain.range(Affine::name(iname));
            range = range ? range->joined(own) : own;
        }
        const ir::Tag& tag = kernel_.tag(iname);
        return {
            .kind = Kind::Loop,
            .name = iname,
            .tag = tag == ir::Tag{} ? "" : to_string(tag),
            .text = range && range->is_bounded() ? cat("{}..{}", range->low.value_or(0), range->high.value_or(0)) : "",
            .body = std::move(body)};
    }

    TreeNode statement(std::size_t index) {
        ir::Instruction& instruction = plan_.kernel.instructions[index];
        if (instruction.kind == ir::Instruction::Kind::LocalBarrier) {
            instruction.kind = ir::Instruction::Kind::Nop;
            TreeNode node{.kind = Kind::Barrier, .name = instruction.id, .reasons = uncovered()};
            instruction.kind = ir::Instruction::Kind::LocalBarrier;
            return node;
        }
        TreeNode node{.name = instruction.id, .text = to_string(instruction)};
        if (instruction.kind != ir::Instruction::Kind::Finish) return node;
        if (const auto axes = plan_.reduction_axes(instruction.targets[0]->name); !axes.empty())
            node.tag = "across " + join(axes, ", ", [](std::size_t axis) { return cat("l.{}", axis); });
        if (plan_.reduces_across_cluster(instruction.targets[0]->name))
            node.tag += node.tag.empty() ? "across g.0" : ", g.0";
        return node;
    }

    TreeNode barrier(bool& mark) const {
        mark = false;
        TreeNode node{.kind = Kind::Barrier, .reasons = uncovered()};
        mark = true;
        return node;
    }

    std::vector<std::string> uncovered() const {
        std::vector<std::string> reasons;
        for (const auto& hazard : plan_.hazards) {
            if (is_covered(plan_, hazard)) continue;
            const auto does = [&](std::size_t index) {
                const ir::Instruction& instruction = kernel_.instructions[index];
                return cat("{} {}", instruction.id, instruction.writes(hazard.array) ? "writes" : "reads");
            };
            const auto& path = plan_.placements[hazard.second].path;
            add_once(reasons,
                     cat("{} cells of '{}' that {} in another thread{}", does(hazard.first), hazard.array,
                         does(hazard.second),
                         hazard.carried_by ? ", in a later turn of " + path[*hazard.carried_by].parent->iname : ""));
        }
        return reasons;
    }

    const Subject& subject_;
    schedule::Plan& plan_;
    const ir::Kernel& kernel_;
    std::size_t launches_ = 0;
};

/// As `domain_to_string`, with the bounds of each sum of inames on both sides of it.
std::string compact_domain(const ir::Instruction& instruction) {
    const auto pieces = instruction.domain.pieces();
    const auto is_plain = [](const Constraint& constraint) {
        return !constraint.is_equality && constraint.value.floors.empty();
    };
    if (pieces.size() != 1 || pieces[0].empty() || !all_of(pieces[0], is_plain)) return domain_to_string(instruction);
    struct Chain {
        std::string low;
        std::string sum;
        std::string high;
    };
    const auto text = [](const Affine& value) { return to_string(ir::to_expr(value)); };
    std::multimap<std::pair<std::size_t, std::size_t>, Chain> chains;  // Shorter sums first, then outer inames.
    for (const auto& constraint : pieces[0]) {
        Affine sum;
        std::size_t first = 0;
        for (std::size_t i = instruction.inames.size(); i-- > 0;) {
            const std::int64_t factor = constraint.value.coefficient(instruction.inames[i]);
            sum = sum + Affine::name(instruction.inames[i]) * factor;
            if (factor != 0) first = i;
        }
        if (sum.is_constant()) {
            chains.insert(
                {{0, 0},
                 {"", text(constraint.value + -constraint.value.constant), cat(" >= {}", -constraint.value.constant)}});
            continue;
        }
        const Affine rest = constraint.value - sum;
        const bool is_low = sum.coefficient(instruction.inames[first]) > 0;
        const std::string name = text(is_low ? sum : sum * -1);
        auto chain = std::find_if(chains.begin(), chains.end(), [&](const auto& entry) {
            return entry.second.sum == name && (is_low ? entry.second.low : entry.second.high).empty();
        });
        if (chain == chains.end()) chain = chains.insert({{sum.terms.size(), first}, {.sum = name}});
        if (is_low) chain->second.low = text(rest * -1) + " <= ";
        if (!is_low) chain->second.high = " < " + text(rest + 1);
    }
    const std::string whole = domain_to_string(instruction);
    return cat("{} : {} }}", whole.substr(0, whole.find(" : ")), join(chains, " and ", [](const auto& entry) {
                   return entry.second.low + entry.second.sum + entry.second.high;
               }));
}

std::optional<performance::Count> count_iterations(const Subject& subject, const ir::Instruction& instruction) {
    const ir::Values values = subject.known_values(instruction);
    auto count = performance::count_points(performance::at_sizes(instruction.domain, values), instruction.inames);
    if (count && values.size() > subject.sizes.size()) count->is_exact = false;
    return count;
}

}  // namespace

std::vector<TreeNode> describe_tree(Subject& subject) {
    return TreeDescriber(subject).body_of(*subject.plan.root);
}

std::vector<InstructionReport> describe_instructions(const Subject& subject) {
    std::vector<InstructionReport> reports;
    for (const auto& instruction : subject.plan.kernel.instructions) {
        const schedule::Path& path = subject.plan.placements[reports.size()].path;
        reports.push_back({instruction.id, to_string(instruction), instruction.where, instruction.depends_on,
                           compact_domain(instruction),
                           cat("{{ [{}] -> [{}] }}", join(instruction.inames), ir::to_string(time_of(path))),
                           count_iterations(subject, instruction)});
    }
    return reports;
}

}  // namespace polyc::explanation
