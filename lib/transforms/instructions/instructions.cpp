// Dependencies, barriers and tags of instructions.

#include "ir/accesses.h"
#include "parse/text/lexer.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"
#include "transforms/transforms.h"
#include "transforms/variables/turns.h"

namespace polyc::transforms {
namespace {

/// The untagged or sequential loops that all the instructions are in.
Inames shared_loops(const ir::Kernel& kernel, const std::vector<const Instruction*>& instructions) {
    return filtered(instructions.empty() ? Inames() : instructions[0]->inames, [&](const std::string& iname) {
        return !kernel.tag(iname).is_hardware() && !kernel.tag(iname).is_lane() &&
               all_of(instructions, [&](const Instruction* one) { return one->has_iname(iname); });
    });
}

/// Stamps do not order the steps of one reduction, or a copy and its users, so only dependencies do.
bool is_part_of_one_job(const Instruction& a, const Instruction& b) {
    return a.stamp.empty() || b.stamp.empty() || a.statement_id() == b.statement_id();
}

void add_dependency(ir::Kernel& kernel, const Call& call) {
    const std::string depends_on = call.text("depends_on");
    const Selection later(kernel, call.text("insn_match"));
    const Selection earlier(kernel, parse::is_identifier(depends_on) ? "id:" + depends_on : depends_on);
    const auto add = [&](ir::Kernel& changed) {
        for (const auto& first : changed.instructions) {
            if (!earlier.has(first)) continue;
            for (auto& second : changed.instructions)
                if (second.statement_id() != first.statement_id() && later.has(second))
                    add_once(second.depends_on, first.id);
        }
    };
    add_dependencies(kernel, add, call.where());
}

const Declaration declared_add_dependency("add_dependency(insn_match: text, depends_on: text)", add_dependency,
                                          "Makes the matching instructions wait for others.");

void add_barrier(ir::Kernel& kernel, const Call& call) {
    const std::string before = call.text("insn_before");
    const std::string after = call.text("insn_after");
    const std::string id_based_on = call.text("id_based_on");
    const std::optional<Names> within_inames = call.names_if_given("within_inames");
    const std::string kind = call.text("synchronization_kind");
    if (kind != "global" && kind != "local") refuse({}, cat(R"(a barrier is "global" or "local", not '{}')", kind));
    if (const std::string memory = call.text("mem_kind"); !memory.empty() && memory != "global" && memory != "local")
        refuse({}, cat(R"(mem_kind is "global" or "local", not '{}')", memory));
    const std::string id = id_based_on.empty() ? cat("{}_barrier", kind[0]) : id_based_on;
    if (!parse::is_identifier(id)) refuse({}, cat("'{}' cannot be an id", id));
    Instruction barrier{.id = kernel.fresh_id(id),
                        .kind = kind == "global" ? Instruction::Kind::GlobalBarrier : Instruction::Kind::LocalBarrier,
                        .domain = Set::empty(),
                        .tags = call.names("tags").names,
                        .where = call.where()};
    const Selection earlier(kernel, before);
    const Selection later(kernel, after);
    std::vector<const Instruction*> neighbours;
    for (auto& instruction : kernel.instructions) {
        const bool is_before = !before.empty() && earlier.has(instruction);
        const bool is_after = !after.empty() && later.has(instruction);
        if (is_before) barrier.depends_on.push_back(instruction.id);
        if (is_after) instruction.depends_on.push_back(barrier.id);
        if (is_before || is_after) neighbours.push_back(&instruction);
    }
    if (within_inames) {
        require_inames(kernel, *within_inames);
        // They nest as they do around the instructions that it separates.
        for (const auto* neighbour : neighbours)
            for (const auto& iname : neighbour->inames)
                if (contains(within_inames->names, iname)) add_once(barrier.inames, iname);
        for (const auto& iname : within_inames->names) add_once(barrier.inames, iname);
    } else if (!before.empty() && !after.empty()) {
        barrier.inames = shared_loops(kernel, neighbours);
    }
    for (const auto& instruction : kernel.instructions)
        if (is_inside(instruction, barrier.inames))
            barrier.domain = (barrier.domain | projected(kernel, instruction.domain, barrier.inames)).simplified();
    kernel.instructions.push_back(std::move(barrier));
    sort_instructions(kernel);
}

const Declaration declared_add_barrier(
    "add_barrier(insn_before: text = None, insn_after: text = None, id_based_on: text = None, tags: names = None, "
    "synchronization_kind: text = 'global', unused mem_kind: text = None, within_inames: names = None)",
    add_barrier, "Puts a barrier between two sets of instructions.");

void tag_instructions(ir::Kernel& kernel, const Call& call) {
    const std::string tag = call.text("new_tag");
    if (!parse::is_identifier(tag)) refuse({}, cat("'{}' cannot be a tag", tag));
    const Selection selection(kernel, call.text("within"));
    for (auto& instruction : kernel.instructions)
        if (selection.has(instruction)) add_once(instruction.tags, tag);
}

const Declaration declared_tag_instructions(
    "tag_instructions(new_tag: text, within: text = None)", tag_instructions,
    "Gives the matching instructions a tag, by which later calls can match them.");

void remove_instructions(ir::Kernel& kernel, const Call& call) {
    const Names ids = call.names("insn_ids");
    const auto is_listed = [&](const Instruction& instruction) {
        return contains(ids.names, instruction.statement_id());
    };
    for (const auto& id : ids.names)
        if (!any_of(kernel.instructions, [&](const Instruction& one) { return one.statement_id() == id; }))
            refuse({}, cat("no instruction has the id '{}'", id));
    NameSet needed = to_name_set(kernel.arguments);
    for (const auto& instruction : kernel.instructions)
        if (!is_listed(instruction)) needed.merge(variables_read(instruction));
    std::vector<std::string> removed;
    NameSet unwritten;
    for (const auto& instruction : kernel.instructions) {
        if (!is_listed(instruction)) continue;
        for (const auto& target : instruction.targets) {
            if (needed.contains(target->name))
                refuse({}, cat("'{}' cannot be removed: the result depends on what it writes to '{}'", instruction.id,
                               target->name));
            unwritten.insert(target->name);
        }
        removed.push_back(instruction.id);
    }
    for (const auto& id : removed) remove_instruction(kernel, id);
    for (const auto& name : unwritten)
        if (!kernel.written_variables().contains(name)) retire_variable(kernel, name);
}

const Declaration declared_remove_instructions(
    "remove_instructions(insn_ids: names)", remove_instructions,
    "Removes barriers, nops, and writes to temporaries that nothing else reads.");

void add_nosync(ir::Kernel& kernel, const Call& call) {
    const std::string scope = call.text("scope");
    if (scope != "any" && scope != "global" && scope != "local")
        refuse({}, cat(R"(a scope is "any", "global" or "local", not '{}')", scope));
    for (const auto& match : {call.text("source"), call.text("sink")}) const Selection well_formed(kernel, match, true);
}

const Declaration declared_add_nosync(
    "add_nosync(scope: text, source: text, sink: text, unused bidirectional: flag = False, "
    "unused force: flag = False, unused empty_ok: flag = False)",
    add_nosync, "Changes nothing, since polyc places only the barriers that the result needs.");

void set_instruction_priority(ir::Kernel& kernel, const Call& call) {
    const std::string match = call.text("insn_match");
    const std::int64_t priority = call.integer("priority");
    const Selection selection(kernel, match);
    if (priority == 0) return;
    std::stable_partition(kernel.instructions.begin(), kernel.instructions.end(),
                          [&](const Instruction& one) { return selection.has(one) == (priority > 0); });
    sort_instructions(kernel);
}

const Declaration declared_set_instruction_priority(
    "set_instruction_priority(insn_match: text, priority: integer)", set_instruction_priority,
    "Runs the matching instructions as early, or as late, as their dependencies allow.");

}  // namespace

void change_instructions(ir::Kernel& kernel, const std::vector<std::pair<std::string, InstructionChange>>& changes) {
    std::map<std::string, Instruction*> by_id;
    for (auto& instruction : kernel.instructions) by_id[instruction.id] = &instruction;
    for (const auto& [id, change] : changes) {
        if (!change.loops.empty()) map_instruction(kernel, id, change.loops);
        if (!change.depends_on) continue;
        Instruction& changed = *by_id.at(id);
        std::erase_if(changed.depends_on,
                      [&](const std::string& other) { return !is_part_of_one_job(changed, *by_id.at(other)); });
        for (const auto& other : *change.depends_on) {
            if (!by_id.contains(other))
                Refusal({}, cat("no instruction has the id '{}'", other)).suggest(other, keys(by_id)).raise();
            add_once(changed.depends_on, other);
        }
    }
    sort_instructions(kernel);
}

}  // namespace polyc::transforms
