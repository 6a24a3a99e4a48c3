#include "schedule/meaning/exits.h"

namespace polyc::schedule {
namespace {

ir::LoopEnd end_kept_by(const ir::Kernel& kernel, const Instruction& instruction) {
    if (instruction.values.size() != 1 || instruction.values[0]->op != Op::Element) return ir::LoopEnd::None;
    return kernel.variable(instruction.targets[0]->name).temporary().loop_end;
}

/// A transform that renumbers or splits an endless loop takes its stand-in domain for real.
bool counts_turns(const Instruction& latch, const std::string& iname) {
    const std::vector<Expr>& time = latch.stamp.time;
    return time.size() > 2 && same(time[time.size() - 2], ir::variable(iname));
}

}  // namespace

bool ends_endless_loop(const ir::Kernel& kernel, const Instruction& instruction) {
    return end_kept_by(kernel, instruction) == ir::LoopEnd::Endless;
}

std::optional<Exit> exit_of(const ir::Kernel& kernel, const LoopNode& loop) {
    const auto is_latch = [&](const LoopNode& node) {
        return node.kind == LoopNode::Kind::Statement &&
               end_kept_by(kernel, kernel.instructions[node.index]) != ir::LoopEnd::None;
    };
    const auto found = std::find_if(loop.body.begin(), loop.body.end(), is_latch);
    if (found == loop.body.end()) return std::nullopt;
    const Instruction& latch = kernel.instructions[found->index];
    const auto names_turn = [&](const Expr& expr) { return variables_in(inline_rules(expr)).contains(loop.iname); };
    if (any_of(latch.predicates, names_turn) || names_turn(latch.targets[0])) return std::nullopt;

    const std::string& condition = latch.values[0]->name;
    for (const std::size_t member : instructions_in(loop)) {
        const Instruction& other = kernel.instructions[member];
        if (member == found->index || other.writes(condition) || other.targets.empty()) continue;
        const auto tests_it = [&](const Expr& predicate) { return same(predicate, latch.values[0]); };
        const bool frames_reduction = other.kind == Instruction::Kind::Start || other.kind == Instruction::Kind::Finish;
        if (!frames_reduction && !any_of(other.predicates, tests_it)) return std::nullopt;
    }
    const bool is_endless = ends_endless_loop(kernel, latch);
    if (is_endless && !counts_turns(latch, loop.iname)) return std::nullopt;
    Exit exit{latch.predicates, latch.domain.without({loop.iname}), is_endless, found->index};
    exit.predicates.push_back(latch.targets[0]);
    return exit;
}

}  // namespace polyc::schedule
