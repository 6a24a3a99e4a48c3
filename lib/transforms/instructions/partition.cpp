// partition_instruction: parts of one assignment's domain become instructions that can be scheduled apart.

#include "ir/affine_conversion.h"
#include "parse/text/expression_parser.h"
#include "support/limits.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

void partition_instruction(ir::Kernel& kernel, const Call& call) {
    const std::string id = call.text("insn_id");
    const std::vector<std::string> conditions = to_texts(call.value("conditions"));
    auto& all = kernel.instructions;
    const auto is_part_of_it = [&](const ir::Instruction& one) { return one.statement_id() == id; };
    auto position = std::find_if(all.begin(), all.end(), is_part_of_it);
    if (position == all.end()) refuse({}, cat("no instruction has the id '{}'", id));
    if (position->kind != ir::Instruction::Kind::Assign || position->stamp.empty() ||
        std::count_if(all.begin(), all.end(), is_part_of_it) > 1)
        refuse({},
               cat("'{}' cannot be partitioned: it must be an assignment of the kernel's own, with no reduction", id));
    if (all.size() + conditions.size() > limits::instructions)
        refuse({}, cat("a kernel may have at most {} instructions", limits::instructions));
    for (const auto& text : conditions) {
        const Set holds = ir::constraints_to_set(parse::parse_string(text, parse::parse_constraints));
        for (const auto& name : holds.names())
            if (!position->has_iname(name) && !kernel.is_parameter(name))
                refuse({}, cat("'{}' is neither a parameter nor a loop around '{}'", name, id));
        ir::Instruction rest = *position;
        rest.statement = rest.id = kernel.fresh_id(id);
        rest.domain = (rest.domain - holds).simplified();
        rest.depends_on.push_back(position->id);
        position->domain = (position->domain & holds).simplified();
        for (auto& later : all)
            if (contains(later.depends_on, position->id)) later.depends_on.push_back(rest.id);
        position = all.insert(position + 1, std::move(rest));
    }
}

const Declaration declared_partition_instruction(
    "partition_instruction(insn_id: text, conditions: texts)", partition_instruction,
    "Gives parts of an assignment's domain to copies of it, which can be scheduled apart.");

}  // namespace
}  // namespace polyc::transforms
