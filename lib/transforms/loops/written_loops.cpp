#include "transforms/loops/written_loops.h"

namespace polyc::transforms {
namespace {

const Instruction& first_inside(const ir::Kernel& kernel, const std::string& iname) {
    kernel.require_iname(iname);
    for (const auto& instruction : kernel.instructions)
        if (instruction.has_iname(iname)) return instruction;
    refuse({}, cat("no instruction is in the loop over '{}'", iname));
}

}  // namespace

WrittenLoop::WrittenLoop(const ir::Kernel& kernel, const std::string& iname)
    : WrittenLoop(first_inside(kernel, iname), {iname}) {}

WrittenLoop::WrittenLoop(const Instruction& member, const Inames& parts) : before_(member.stamp) {
    const auto has_part = [&](const Expr& value) {
        return any_of(variables_in(value), [&](const std::string& name) { return contains(parts, name); });
    };
    std::size_t depth = 0;
    while (2 * depth + 1 < before_.time.size() && !has_part(before_.time[2 * depth + 1])) ++depth;
    if (2 * depth + 1 >= before_.time.size() || !before_.conditions.empty())
        refuse({}, cat("'{}' is in no loop of the kernel's own over {}", member.statement_id(), join(parts)));
    before_.time.resize(2 * depth + 1);
    before_.inames.resize(depth);
    position_ = before_.time.back()->integer;
}

bool WrittenLoop::is_beside(const ir::Stamp& stamp) const {
    if (stamp.time.size() < before_.time.size()) return false;
    for (std::size_t outer = 0; outer < depth(); ++outer)
        if (!same(stamp.time[2 * outer], before_.time[2 * outer])) return false;
    return true;
}

bool WrittenLoop::has(const Instruction& instruction) const {
    return is_beside(instruction.stamp) && instruction.stamp.time[2 * depth()]->integer == position_;
}

std::vector<Expr> WrittenLoop::outer_values(const std::vector<Expr>& time) const {
    std::vector<Expr> values;
    for (std::size_t outer = 0; outer < depth(); ++outer) values.push_back(time[2 * outer + 1]);
    return values;
}

Inames WrittenLoop::outer_inames(const Instruction& instruction) const {
    NameSet names;
    for (const auto& value : outer_values()) names.merge(variables_in(value));
    return filtered(instruction.inames, [&](const std::string& name) { return names.contains(name); });
}

void WrittenLoop::make_room(ir::Kernel& kernel) {
    for (auto& instruction : kernel.instructions) {
        if (!is_beside(instruction.stamp)) continue;
        Expr& position = instruction.stamp.time[2 * depth()];
        if (position->integer >= position_)
            position = ir::integer(position->integer + (position->integer == position_ ? 1 : 2));
    }
    before_.time.back() = ir::integer(position_++);
}

ir::Stamp WrittenLoop::stamp_after() const {
    ir::Stamp after = before_;
    after.time.back() = ir::integer(position_ + 1);
    return after;
}

}  // namespace polyc::transforms
