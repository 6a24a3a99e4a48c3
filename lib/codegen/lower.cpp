#include "codegen/lower.h"

#include "codegen/c/passes/passes.h"
#include "codegen/cuda/matrices/byte_tables.h"
#include "codegen/cuda/matrices/early_products.h"
#include "codegen/cuda/matrices/tensor_cores.h"
#include "codegen/cuda/passes/all_reduces.h"
#include "codegen/cuda/passes/lookahead.h"
#include "codegen/cuda/passes/shared_memory.h"
#include "codegen/loop_ir/effects.h"
#include "codegen/lowering/exact_indices.h"
#include "codegen/lowering/loops.h"
#include "codegen/lowering/passes.h"
#include "codegen/lowering/workspace.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/strides.h"
#include "schedule/meaning/exits.h"
#include "schedule/planning.h"

namespace polyc::codegen {
namespace {

using schedule::LoopNode;

/// Constant memory serves one address at a time, so it suits only a table that all threads index alike.
NameSet uniform_tables(const schedule::Plan& plan) {
    const ir::Kernel& kernel = plan.kernel;
    const auto differs_by_thread = [&](const ir::Access& access) {
        const ir::Instruction& instruction = kernel.instructions[access.instruction];
        const auto is_thread = [&](const std::string& name) {
            return kernel.inames.contains(name) && kernel.tag(name).kind == ir::Tag::Kind::Thread;
        };
        return !instruction.bounds.empty() || any_of(access.expr->args, [&](const ir::Expr& index) {
            return has_node(index, ir::Op::Element) || any_of(variables_in(index), is_thread);
        });
    };
    NameSet tables;
    std::int64_t bytes = 0;
    for (const auto& [name, accesses] : plan.accesses) {
        if (kernel.variable(name).role != ir::Variable::Role::Table || any_of(accesses, differs_by_thread)) continue;
        bytes += schedule::storage_bytes(kernel.variable(name)).value_or(0);
        if (bytes <= plan.target.most_constant_bytes()) tables.insert(name);
    }
    return tables;
}

HostStep host_loop(const schedule::Plan& plan, const LoopNode& loop, const NameSet& open) {
    Set iterations = Set::empty();
    for (const std::size_t member : instructions_in(loop))
        iterations =
            iterations | projected(plan.kernel, plan.kernel.instructions[member].domain, {open.begin(), open.end()});
    const ir::Bounds bounds = ir::bounds_of(iterations, loop.iname);
    if (!bounds.low || !bounds.high)
        refuse(plan.kernel.inames.at(loop.iname).where,
               cat("the host runs the loop over '{}', as it holds a gbarrier, so its bounds cannot depend on data",
                   loop.iname));
    return {.iname = loop.iname, .low = bounds.low, .high = bounds.high};
}

/// A loop with a stride becomes one that counts the turns, around one that gives the iname its value in each.
HostStep with_stride(HostStep loop, const ir::Stride& stride, const ir::Kernel& kernel) {
    if (stride.step == 1) return loop;
    const ir::Expr step = ir::integer(stride.step);
    const ir::Expr first = stride.first_from(loop.low);
    HostStep turns{.iname = kernel.fresh_name(loop.iname + "_turn"),
                   .low = ir::integer(0),
                   .high = simplify(make(ir::Op::FloorDivide, {loop.high - first, step}))};
    loop.low = loop.high = first + step * ir::variable(turns.iname);
    turns.body.push_back(std::move(loop));
    return turns;
}

DeviceFunction lower_function(const schedule::Plan& plan, const LoopNode& launch, const Program& program,
                              bool may_have_byte_tables = true) {
    const bool is_for_cpu = program.specialization.target.is_cpu();
    DeviceFunction function{.launch = plan.launches[launch.index]};
    FunctionState state(plan, program, function);
    state.may_have_byte_tables = may_have_byte_tables;
    if (!is_for_cpu) state.swizzled = swizzled_tiles(plan);
    function.body = lower_launch(launch, state);
    if (is_for_cpu) {
        keep_partial_results(state);
        prefetch_in_simd_loops(state);
        unswitch_simd_loops(function.body);
    } else {
        fill_byte_tables(state);
        function.lookahead = lower_lookahead(launch.index, state);
    }
    name_common_values(function.body, state);
    keep_indices_exact(state);
    declare_temporaries(state);
    if (!is_for_cpu) spell_out_all_reduces(state);
    start_products_early(state);
    if (is_for_cpu) {
        run_threads_in_turn(state);
    } else {
        fit_registers(state);
        finish_shared_memory(state);
    }
    const bool lacks_room = function.shared_bytes() * std::max<std::int64_t>(function.resident_blocks, 1) >
                            program.specialization.target.most_shared_bytes();
    return lacks_room && !state.byte_tables.empty() ? lower_function(plan, launch, program, false) : function;
}

std::vector<HostStep> lower_host(const schedule::Plan& plan, const LoopNode& host, const NameSet& open,
                                 Program& program) {
    std::vector<HostStep> steps;
    for (const auto& node : host.body) {
        if (node.kind == LoopNode::Kind::Loop) {
            NameSet inside = open;
            inside.insert(node.iname);
            HostStep loop = host_loop(plan, node, inside);
            loop.body = lower_host(plan, node, inside, program);
            const ir::Stride stride = stride_of(plan.kernel, instructions_in(node), node.iname, [&](const auto& name) {
                return open.contains(name) || plan.kernel.is_parameter(name);
            });
            steps.push_back(with_stride(std::move(loop), stride, plan.kernel));
            continue;
        }
        const auto add = [&](DeviceFunction function) {
            steps.push_back({.function = program.functions.size()});
            program.functions.push_back(std::move(function));
        };
        DeviceFunction function = lower_function(plan, node, program);
        if (auto clearing = declare_workspace(function, program)) add(std::move(*clearing));
        add(std::move(function));
    }
    return steps;
}

/// Any other loop would stop after the turns of the stand-in domain.
void check_endless_loops(const Program& program) {
    NameSet kept;
    for (const auto& function : program.functions)
        for (const auto& outer : function.body)
            visit_statements(outer, [&](const Statement& statement) {
                const auto* loop = std::get_if<For>(&statement.action);
                if (loop != nullptr && loop->is_endless) kept.merge(ir::variables_read({.values = {loop->condition}}));
            });
    for (const auto& instruction : program.kernel.instructions)
        if (schedule::ends_endless_loop(program.kernel, instruction) && !kept.contains(instruction.targets[0]->name))
            Refusal(instruction.where, "under this schedule, the threads cannot tell when this 'while' is over")
                .help("keep it whole within one thread or one block, or give it a bound: 'for INAME while ...'")
                .raise();
}

}  // namespace

Program lower(const schedule::Plan& plan, const Specialization& specialization) {
    Program program{.kernel = plan.kernel,
                    .specialization = specialization,
                    .written = plan.kernel.written_variables(),
                    .uniform_tables = uniform_tables(plan)};
    for (const auto& name : plan.context.names())
        program.parameter_ranges[name] = plan.context.range(Affine::name(name));
    for (const auto& hazard : plan.hazards) program.exchanged.insert(hazard.array);
    program.steps = lower_host(plan, *plan.root, {}, program);
    check_endless_loops(program);
    return program;
}

}  // namespace polyc::codegen
