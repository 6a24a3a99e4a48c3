#include "schedule/meaning/reference.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/kernel/buffers.h"
#include "ir/kernel/verify.h"
#include "ir/types/origins.h"
#include "schedule/instances.h"
#include "schedule/loop_tree.h"
#include "schedule/meaning/lifetimes.h"

namespace polyc::schedule {
namespace {

/// The instructions of one `for` block share its loop. If dependencies pull two of them apart, the text says two
/// things.
void check_blocks(const ir::Kernel& kernel, const std::vector<Path>& paths) {
    std::map<std::pair<std::string, int>, std::map<const LoopNode*, std::vector<std::size_t>>> openings;
    for (std::size_t i = 0; i < paths.size(); ++i) {
        const auto& blocks = kernel.instructions[i].enclosure.blocks;
        for (const auto& step : paths[i])
            if (const auto block = blocks.find(step.parent->iname); block != blocks.end())
                openings[*block][step.parent].push_back(i);
    }
    for (const auto& [block, loops] : openings) {
        if (loops.size() == 1) continue;
        const Instruction& one = kernel.instructions[loops.begin()->second[0]];
        const Instruction& other = kernel.instructions[loops.rbegin()->second[0]];
        Refusal(one.where, cat("'{}' and '{}' are in one 'for {}' block, but cannot share its loop: an instruction "
                               "outside it has to run between them",
                               one.id, other.id, block.first))
            .note(other.where, cat("this is '{}'", other.id))
            .help("end the block before that instruction, and start another after it")
            .raise();
    }
}

/// A scalar that is set anew in each iteration of a loop is meant for that iteration. In a second loop over the same
/// iname, only its last value would be left.
void check_scalars_reach_readers(const ir::Kernel& kernel, const std::vector<Path>& paths) {
    struct Writes {
        std::vector<std::size_t> instructions;
        std::map<std::string, std::size_t> count_by_iname;
        std::set<const LoopNode*> loops;
    };
    std::map<std::string, Writes> scalars;
    for (std::size_t i = 0; i < paths.size(); ++i) {
        for (const auto& target : kernel.instructions[i].targets) {
            if (!target->args.empty() || kernel.variable(target->name).role != ir::Variable::Role::Temporary) continue;
            Writes& writes = scalars[target->name];
            writes.instructions.push_back(i);
            for (const auto& iname : kernel.instructions[i].inames) ++writes.count_by_iname[iname];
            for (const auto& step : paths[i]) writes.loops.insert(step.parent);
        }
    }
    for (std::size_t i = 0; i < paths.size(); ++i) {
        for (const auto& name : variables_read(kernel.instructions[i])) {
            Writes& writes = scalars[name];
            for (const auto& step : paths[i]) {
                const std::string& iname = step.parent->iname;
                if (writes.instructions.empty() || writes.count_by_iname[iname] < writes.instructions.size() ||
                    writes.loops.contains(step.parent))
                    continue;
                Refusal(
                    kernel.instructions[i].where,
                    cat("'{}' has a value for each '{}', but this cannot run in the loop that sets it", name, iname))
                    .note(kernel.instructions[writes.instructions[0]].where, "it is set here")
                    .help(
                        cat("make it a rule, with '{0} := ...', or an array, with a cell for each '{1}'", name, iname))
                    .raise();
            }
        }
    }
}

void stamp(ir::Kernel& kernel) {
    LoopNode root = build_loop_tree(kernel);
    const std::vector<Path> paths = paths_in(root, kernel.instructions.size());
    check_blocks(kernel, paths);
    check_scalars_reach_readers(kernel, paths);
    std::vector<Instruction> ordered;
    for (const std::size_t index : instructions_in(root)) {
        Instruction& instruction = ordered.emplace_back(std::move(kernel.instructions[index]));
        instruction.stamp.time = time_of(paths[index]);
        instruction.stamp.inames = instruction.inames;
    }
    kernel.instructions = std::move(ordered);
}

bool are_in_opposite_arms(const Instruction& a, const Instruction& b) {
    for (std::size_t depth = 0; depth < std::min(a.enclosure.arms.size(), b.enclosure.arms.size()); ++depth)
        if (a.enclosure.arms[depth] != b.enclosure.arms[depth])
            return a.enclosure.arms[depth].first == b.enclosure.arms[depth].first;
    return false;
}

void check_unordered_pair(const ir::Kernel& kernel, const ir::Access& earlier, const ir::Access& later) {
    const Instance a(kernel, earlier, "'a");
    const Instance b(kernel, later, "'b");
    const Set conflict = a.set() & b.set() & may_agree(a.indices(), b.indices()) & kernel.context();
    if (conflict.is_empty()) return;
    const Example example(kernel, conflict);
    const std::string& name = earlier.expr->name;
    Refusal(later.expr->where,
            cat("nothing says which of '{}' and '{}' uses '{}' first", a.instruction().id, b.instruction().id, name))
        .note(earlier.expr->where, cat("here {} {} {}, which {} {}{}", example.iteration(a), verb(a),
                                       example.cell(name, a.indices()), example.iteration(b), verb(b), example.sizes()))
        .help("give the first an id, as in {id=first}, and the second {dep=first}")
        .raise();
}

void check_conflicts_are_ordered(const ir::Kernel& kernel, const ir::AccessesByVariable& all) {
    const ir::DependencyGraph graph(kernel.instructions);
    for (const auto& [name, accesses] : all) {
        for (const auto& write : accesses) {
            if (!write.is_write) continue;
            AnalysisBudget::check();
            for (const auto& other : accesses) {
                const auto [earlier, later] =
                    write.instruction < other.instruction ? std::pair(&write, &other) : std::pair(&other, &write);
                if (write.instruction == other.instruction || (other.is_write && later == &write) ||
                    graph.are_ordered(write.instruction, other.instruction) ||
                    plainly_differ(write.expr->args, other.expr->args) ||
                    are_in_opposite_arms(kernel.instructions[write.instruction],
                                         kernel.instructions[other.instruction]))
                    continue;
                check_unordered_pair(kernel, *earlier, *later);
            }
        }
    }
}

/// Whether the kernel as written leaves it to the caller to keep an axis in range, as `a[i * m + j]` does. A schedule
/// that fixes `m` makes that subscript affine, and is no more wrong for that.
bool is_left_to_caller(const ir::Kernel& kernel, const std::string& array, std::size_t axis) {
    return kernel.unscheduled &&
           any_of(accesses_by_variable(*kernel.unscheduled)[array], [&](const ir::Access& access) {
               const auto& subscripts = access.expr->args;
               return axis < subscripts.size() && is_index(subscripts[axis]) && !is_affine(subscripts[axis]);
           });
}

/// An array of a fixed size in a loop of any length may be meant for a schedule that fixes that length. With
/// `deferred`, the sizes at which it is too short go there, and are not refused yet.
void check_subscripts_of(const ir::Kernel& kernel, const ir::Access& access, const Set& context,
                         std::vector<ir::Assumption>* deferred) {
    const ir::Variable& array = kernel.variable(access.expr->name);
    const Instruction& instruction = kernel.instructions[access.instruction];
    for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
        const Expr& index = access.expr->args[axis];
        const Expr& extent = array.shape[axis];
        if (!extent || !is_provable(kernel, instruction, index, extent)) continue;
        const Expr strays =
            make(Op::Or, {make(Op::Less, {index, ir::integer(0)}), make(Op::GreaterEqual, {index, extent})});
        Set outside = access.domain & context & may_be(strays, true);
        // In the context, the cases of a formula would multiply with all others.
        for (const auto& name : variables_in(extent))
            if (const Expr& formula = kernel.variable(name).argument().formula)
                outside = outside & may_be(make(Op::Equal, {ir::variable(name), formula}), true);
        if (outside.is_empty()) continue;
        const Set sizes = projected(kernel, outside);
        if (!projected(kernel, access.domain & context).implies(sizes)) {
            if (is_left_to_caller(kernel, array.name, axis)) continue;
            if (deferred != nullptr && extent->op == Op::Integer) {
                deferred->push_back({sizes, ir::to_expr(sizes), cat("a subscript of '{}' is out of bounds", array.name),
                                     access.expr->where, ir::Assumption::Origin::Shape});
                continue;
            }
        }
        const Instance instance(kernel, access, "");
        const Example example(kernel, outside);
        Refusal refusal(access.expr->where,
                        cat("a subscript of '{}' is out of bounds: {} {} {}, but the shape is {}{}", array.name,
                            example.iteration(instance), verb(instance), example.cell(array.name, access.expr->args),
                            example.cell("", array.shape), example.sizes()));
        if (array.has_declared_shape) refusal.note(array.where, cat("'{}' is declared here", array.name));
        for (const auto& name : variables_in(index))
            if (kernel.is_parameter(name) && !(access.domain & context).involves(name))
                refusal.note(
                    kernel.variable(name).where,
                    cat("no domain lists '{}' as an iname, so it is a parameter that may have any value", name));
        refusal.help(access.is_certain
                         ? "narrow the domain, guard the access with a condition, or rule these sizes out with 'assume'"
                         : "a condition on data proves nothing; add one on the inames");
        refusal.raise();
    }
}

void check_subscripts(const ir::Kernel& kernel, const ir::AccessesByVariable& all,
                      std::vector<ir::Assumption>* deferred = nullptr) {
    const Set context = kernel.context();
    for (const auto& entry : all)
        for (const auto& access : entry.second)
            located_at(access.expr->where, [&] { check_subscripts_of(kernel, access, context, deferred); });
}

/// In place, the kernel must still read only what was passed in.
void check_alias(const ir::Kernel& kernel, const ir::Variable& output, const std::string& name,
                 const ir::AccessesByVariable& all) {
    const NameSet written = kernel.written_variables();
    if (!contains(kernel.arguments, name))
        Refusal(output.where, cat("there is no argument '{}' to alias", name)).suggest(name, kernel.arguments).raise();
    const ir::Variable& input = kernel.variable(name);
    if (written.contains(name) || !written.contains(output.name) ||
        (all.contains(output.name) && !all_of(all.at(output.name), [](const auto& access) { return access.is_write; })))
        refuse(output.where,
               "only an array that is written and not read may alias another, and only one that is not written");
    const std::vector<Expr> first_cell(output.shape.size(), ir::integer(0));
    if (!input.has_declared_shape || !same(input.shape, output.shape) ||
        !same(input.argument().strides, output.argument().strides) ||
        !same(input.offset(first_cell), output.offset(first_cell)))
        refuse(output.where,
               cat("'{}' may alias '{}' only if they are declared with the same shape", output.name, name));
    if (!all.contains(name)) return;
    for (const auto& write : all.at(output.name)) {
        for (const auto& read : all.at(name)) {
            const Instance a(kernel, write, "'a");
            const Instance b(kernel, read, "'b");
            const Set clobbered =
                a.set() & b.set() & may_agree(a.indices(), b.indices()) & comes_first(a, b) & kernel.context();
            if (clobbered.is_empty()) continue;
            const Example example(kernel, clobbered);
            Refusal(output.where,
                    cat("'{}' cannot alias '{}': {} reads {} after {} has written it{}", output.name, name,
                        example.iteration(b), example.cell(name, b.indices()), example.iteration(a), example.sizes()))
                .note(read.expr->where, "this reads it")
                .raise();
        }
    }
}

/// An array that may be left out is used only where it is given.
void check_presence(const ir::Kernel& kernel, const std::string& size, const ir::AccessesByVariable& all) {
    const auto uses = all.find(ir::array_asked_for(kernel.variable(size)));
    if (uses == all.end()) return;
    const Set is_absent = kernel.context() & Set{equal(Affine::name(size), Affine())};
    for (const auto& access : uses->second)
        if (!(access.domain & is_absent).is_empty())
            Refusal(access.expr->where, cat("'{}' may be left out, but is used here even then", uses->first))
                .help(cat("put this under 'if {}'", size))
                .raise();
}

}  // namespace

ir::Kernel define_meaning(ir::Kernel kernel) {
    stamp(kernel);
    assign_origins(kernel);
    const ir::AccessesByVariable accesses = accesses_by_variable(kernel);
    check_conflicts_are_ordered(kernel, accesses);
    check_subscripts(kernel, accesses, &kernel.hazards);
    for (const auto& name : kernel.arguments) {
        for (const auto& input : kernel.variable(name).argument().may_alias)
            check_alias(kernel, kernel.variable(name), input, accesses);
        check_presence(kernel, name, accesses);
    }
    assign_versions(kernel, accesses);
    warn_of_lost_values(kernel, accesses);
    ir::verify_if_asked(kernel);
    return kernel;
}

void check_subscripts(const ir::Kernel& kernel) {
    check_subscripts(kernel, accesses_by_variable(kernel));
}

void check_deferred_subscripts(const ir::Kernel& kernel) {
    const auto is_deferred = [](const ir::Assumption& hazard) {
        return hazard.origin == ir::Assumption::Origin::Shape;
    };
    if (!any_of(kernel.hazards, is_deferred)) return;
    const AnalysisBudget budget;
    // Not the scheduled kernel, whose copies leave out the cells that an array lacks.
    ir::Kernel meant = kernel.unscheduled ? *kernel.unscheduled : kernel;
    meant.assumptions = kernel.assumptions;
    check_subscripts(meant);
}

}  // namespace polyc::schedule
