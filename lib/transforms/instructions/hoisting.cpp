// Takes an assignment out of a loop or a condition that it does not need. That changes how often it runs, which the
// check cannot follow, so these transforms prove for themselves that each read keeps its value.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "parse/names.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

[[noreturn]] void refuse_hoisting(const Instruction& instruction, std::string_view what, std::string_view reason) {
    Refusal({}, cat("'{}' cannot leave {}: {}", instruction.statement_id(), what, reason))
        .note(instruction.where, "this is the instruction")
        .raise();
}

/// Refuses all but the only assignment to one of the user's temporaries. Returns that one's name.
std::string assigned_temporary(const ir::Kernel& kernel, const Instruction& instruction, std::string_view what) {
    if (instruction.kind != Instruction::Kind::Assign || instruction.assignment().is_atomic)
        refuse_hoisting(instruction, what, "it is not a plain assignment");
    const ir::Variable& target = kernel.variable(instruction.targets[0]->name);
    const auto is_rival = [&](const Instruction& other) { return &other != &instruction && other.writes(target.name); };
    const bool was_hoisted = target.role == Role::Derived && target.type_source == target.name;
    if ((target.role != Role::Temporary && !was_hoisted) || target.temporary().copy_axes > 0 ||
        any_of(kernel.instructions, is_rival) || variables_read(instruction).contains(target.name))
        refuse_hoisting(instruction, what, "it is not the only assignment to a temporary, or it reads that");
    return target.name;
}

/// The loops among `candidates` that no value of a temporary crosses.
Inames loops_around_values(const ir::Kernel& kernel, const ir::Access& write, const std::vector<ir::Access>& accesses,
                           Inames candidates) {
    const schedule::Instance writer(kernel, write, "'a");
    for (const auto& read : accesses) {
        if (read.is_write) continue;
        const schedule::Instance reader(kernel, read, "'b");
        const Set pairs = writer.set() & reader.set() & kernel.context() &
                          schedule::may_agree(writer.indices(), reader.indices()) &
                          schedule::may_agree(writer.version(), reader.version());
        std::erase_if(candidates, [&](const std::string& iname) {
            const Expr value = ir::variable(iname);
            return !reader.instruction().has_iname(iname) ||
                   !(pairs & schedule::must_differ({writer.own(value)}, {reader.own(value)})).is_empty();
        });
    }
    return candidates;
}

/// The temporary becomes a tile, which is written once in each iteration of the loops around its values.
void leave_loops(ir::Kernel& kernel, Instruction& instruction, const NameSet& loops) {
    const std::string what = join(loops);
    const std::string name = assigned_temporary(kernel, instruction, what);
    const NameSet written = kernel.written_variables();
    if (any_of(variables_read(instruction), [&](const std::string& input) { return written.contains(input); }) ||
        kernel.bounding_scalars().contains(name))
        refuse_hoisting(instruction, what, "it reads what the kernel writes, or it bounds a loop");
    for (const auto& list : {instruction.targets, instruction.values, instruction.predicates})
        for (const auto& expr : list)
            for (const auto& used : variables_in(inline_rules(expr)))
                if (loops.contains(used)) refuse_hoisting(instruction, what, cat("it uses '{}'", used));

    const std::vector<ir::Access> accesses = accesses_by_variable(kernel).at(name);
    const ir::Access& write =
        *std::find_if(accesses.begin(), accesses.end(), [](const auto& one) { return one.is_write; });
    const Inames kept = filtered(instruction.inames, [&](const std::string& iname) { return !loops.contains(iname); });
    const Inames outer = loops_around_values(kernel, write, accesses, kept);
    const schedule::Instance a(kernel, write, "'a");
    const schedule::Instance b(kernel, write, "'b");
    const Set one_cell = a.set() & b.set() & kernel.context() & schedule::may_agree(a.indices(), b.indices()) &
                         schedule::may_agree(a.own(version_of(outer)), b.own(version_of(outer)));
    if (!(one_cell & schedule::must_differ(a.own(version_of(kept)), b.own(version_of(kept)))).is_empty())
        refuse_hoisting(instruction, what, cat("it writes a cell of '{}' again in another of its loops", name));

    instruction.inames = kept;
    instruction.domain = instruction.domain.without(loops).simplified();
    instruction.stamp = {};
    instruction.has_idle_inames = false;
    rewrite_all_cells(kernel, name, [&](const Expr& cell) { return with_version(cell, version_of(outer)); });
    kernel.variables.at(name).role = Role::Derived;
    kernel.variables.at(name).type_source = name;
    Nestings wishes;
    for (const auto& outside : outer)
        for (const auto& inside : loops) wishes.emplace_back(outside, inside);
    nest_loops(kernel, wishes);
}

void remove_inames_from_insn(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    const Selection selection(kernel, call.text("insn_match"));
    for (auto& instruction : kernel.instructions) {
        const Inames loops = filtered(inames.names, [&](const auto& iname) { return instruction.has_iname(iname); });
        if (selection.has(instruction) && !loops.empty()) leave_loops(kernel, instruction, to_name_set(loops));
    }
}

const Declaration declared_remove_inames_from_insn(
    "remove_inames_from_insn(inames: names, insn_match: text)", remove_inames_from_insn,
    "Takes assignments to temporaries out of loops that they do not use.");

/// Versions differ from one instruction to the next, and the text of a call has none.
bool is_spelt_alike(const Expr& a, const Expr& b) {
    return to_string(inline_rules(a)) == to_string(inline_rules(b));
}

/// Whether the reader runs only just after the writer has, in the same iteration of the unscheduled kernel.
bool always_follows(const Instruction& reader, const Instruction& writer) {
    const std::vector<Expr>& first = writer.stamp.time;
    const std::vector<Expr>& second = reader.stamp.time;
    const auto is_tested_by_reader = [&](const Expr& predicate) {
        return any_of(reader.predicates, [&](const Expr& other) { return is_spelt_alike(predicate, other); });
    };
    return !first.empty() && first.size() <= second.size() &&
           std::equal(first.begin(), first.end() - 1, second.begin(),
                      [](const Expr& a, const Expr& b) { return same(a, b); }) &&
           first.back()->integer < second[first.size() - 1]->integer && reader.domain.implies(writer.domain) &&
           all_of(writer.predicates, is_tested_by_reader);
}

/// Refuses unless the instruction could do without the predicate.
void require_needless(const ir::Kernel& kernel, std::size_t index, const Expr& predicate) {
    const Instruction& writer = kernel.instructions[index];
    const std::string what = cat("the condition '{}'", to_string(predicate));
    const std::string name = assigned_temporary(kernel, writer, what);
    const auto can_fault = [](const Expr& node) {
        const bool divides =
            (node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op != Op::Integer;
        return divides || node->name.starts_with(ir::user_function) ||
               (node->op == Op::Element && !all_of(node->args, ir::is_affine));
    };
    for (const auto& list : {writer.values, writer.predicates})
        for (const auto& expr : list)
            if (!same(expr, predicate) && has_node(inline_rules(expr), can_fault))
                refuse_hoisting(writer, what, "elsewhere its subscripts or divisions may not be valid");
    if (!writer.targets[0]->args.empty()) refuse_hoisting(writer, what, "it does not set a scalar");
    const NameSet tested = ir::variables_read({.values = writer.predicates});
    const ir::DependencyGraph graph(kernel.instructions);
    for (std::size_t other = 0; other < kernel.instructions.size(); ++other) {
        const Instruction& user = kernel.instructions[other];
        if (any_of(tested, [&](const std::string& input) { return user.writes(input); }) &&
            !graph.waits_for(index, other))
            refuse_hoisting(writer, what, cat("'{}' may change what that tests", user.statement_id()));
        if (variables_read(user).contains(name) && !always_follows(user, writer))
            refuse_hoisting(writer, what,
                            cat("'{}' may read '{}' where that does not hold", user.statement_id(), name));
    }
}

void remove_predicates_from_insn(ir::Kernel& kernel, const Call& call) {
    const Selection selection(kernel, call.text("insn_match"));
    for (const auto& text : to_texts(call.value("predicates"))) {
        const Expr wanted = parse::resolve_expression(text, kernel, {});
        bool has_match = false;
        for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
            std::vector<Expr>& predicates = kernel.instructions[i].predicates;
            const auto found = std::find_if(predicates.begin(), predicates.end(),
                                            [&](const Expr& predicate) { return is_spelt_alike(predicate, wanted); });
            if (!selection.has(kernel.instructions[i]) || found == predicates.end()) continue;
            require_needless(kernel, i, *found);
            predicates.erase(found);
            has_match = true;
        }
        if (!has_match)
            Refusal({}, cat("none of these instructions has the condition '{}'", text))
                .help("a condition on inames and parameters is a part of the domain, and stays")
                .raise();
    }
}

const Declaration declared_remove_predicates_from_insn(
    "remove_predicates_from_insn(predicates: texts, insn_match: text)", remove_predicates_from_insn,
    "Sets a scalar temporary without testing conditions on data that all of its readers test anyway.");

}  // namespace
}  // namespace polyc::transforms
