#include "driver/launch/compiled.h"

#include "driver/launch/index_width.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

using ir::Expr;
using ir::Op;

/// The product of the lengths, or 0 if one is not positive.
Expr count_formula(const std::vector<Expr>& lengths) {
    Expr product = ir::integer(1);
    std::vector<Expr> has_any;
    for (const Expr& length : lengths) {
        product = product * length;
        if (length->op != Op::Integer || length->integer <= 0)
            has_any.push_back(make(Op::Greater, {length, ir::integer(0)}));
    }
    return has_any.empty() ? product : make(Op::Select, {ir::conjunction(has_any), product, ir::integer(0)});
}

std::vector<Expr> grid_formulas(const codegen::DeviceFunction& function, bool is_folded) {
    const auto& extents = function.launch.extents;
    std::vector<Expr> planned(extents.begin(), extents.begin() + schedule::first_thread_axis);
    if (!is_folded && !function.loops_over_blocks) return planned;
    const Expr blocks = count_formula(planned);
    if (function.loops_over_blocks) {
        Expr most = ir::integer(largest_grid[0]);
        if (function.resident_blocks > 0)
            most =
                make(Op::Minimum, {most, ir::integer(function.resident_blocks) * ir::variable(multiprocessor_count)});
        return {make(Op::Minimum, {blocks, most}), ir::integer(1), ir::integer(1)};
    }
    // A row holds whole clusters.
    const std::int64_t cluster = function.launch.cluster_blocks();
    const Expr clusters = cluster > 1 ? count_formula({planned[1], planned[2]}) : blocks;
    const Expr rows = quotient_rounded_up(clusters, ir::integer(largest_grid[0] / cluster));
    const Expr columns = quotient_rounded_up(clusters, make(Op::Maximum, {rows, ir::integer(1)}));
    return {cluster > 1 ? ir::integer(cluster) * columns : columns, rows, ir::integer(1)};
}

CompiledMap describe_map(const codegen::TensorMap& map, const ir::Variable& array) {
    if (!array.type) fail_internal(cat("the array of the tensor map '{}' has no type", map.name));
    CompiledMap described{.array = map.array,
                          .extents = {map.shape.rbegin(), map.shape.rend()},
                          .strides = {map.strides.rbegin(), map.strides.rend()},
                          .box = {map.box.rbegin(), map.box.rend()},
                          .is_swizzled = map.is_swizzled};
    for (Expr& stride : described.strides)
        stride = stride * ir::integer(static_cast<std::int64_t>(size_of(*array.type)));
    return described;
}

CompiledFunction describe_function(const codegen::Program& program, const codegen::DeviceFunction& function,
                                   const std::string& name) {
    const auto threads = [&](std::size_t axis) { return static_cast<std::uint32_t>(function.block()[axis]); };
    // Blocks that start early crowd onto the multiprocessors that are free first, which slows a few long ones down.
    // Resident ones then also lie out of order, so that neighbours share less.
    const bool copies_ahead = function.has_async_copies && any_of(program.kernel.instructions, [](const auto& one) {
                                  return one.assignment().runs_ahead;
                              });
    const bool may_start_early = !copies_ahead && function.resident_blocks == 0;
    CompiledFunction described{
        .entry = {name,
                  {threads(0), threads(1), threads(2)},
                  static_cast<std::size_t>(function.dynamic_shared_bytes(program.specialization.target)),
                  may_start_early,
                  function.has_group_products()},
        .grid = grid_formulas(function, program.specialization.folds_grid),
        .host_inames = function.launch.host_inames,
        .shared_bytes = function.shared_bytes()};
    for (const auto& map : function.tensor_maps)
        described.tensor_maps.push_back(describe_map(map, program.kernel.variable(map.array)));
    for (const auto& storage : function.shared) {
        if (storage.bytes() <= described.largest_shared_bytes) continue;
        described.largest_shared = storage.name;
        described.largest_shared_bytes = storage.bytes();
    }
    return described;
}

}  // namespace

Parameter describe_parameter(const ir::Variable& variable, Type passed_type, const NameSet& written) {
    Parameter parameter{.name = variable.name,
                        .type = variable.type.value_or(passed_type),
                        .passed_type = passed_type,
                        .is_array = variable.is_array || variable.is_temporary(),
                        .is_temporary = variable.is_temporary(),
                        .is_written = written.contains(variable.name),
                        .is_promised_distinct = variable.argument().is_promised_distinct};
    if (!parameter.is_temporary) return parameter;
    located_at(variable.where, [&] {
        parameter.cells = count_formula(variable.shape);
        const Expr bytes = parameter.cells * ir::integer(static_cast<std::int64_t>(size_of(passed_type)));
        const Expr line = ir::integer(temporary_alignment);
        parameter.workspace_bytes = quotient_rounded_up(bytes, line) * line;
    });
    return parameter;
}

Compiled summarize(const codegen::Program& program, codegen::CudaSource source) {
    Compiled compiled{
        .text = std::move(source.text), .steps = program.steps, .is_wide = program.specialization.is_wide};
    for (const ir::Variable* variable : program.parameters())
        compiled.parameters.push_back(describe_parameter(*variable, program.passed_type(*variable), program.written));
    for (const Parameter& parameter : compiled.parameters)
        if (parameter.is_temporary && !compiled.is_wide)
            compiled.width_conditions.push_back(is_narrow(parameter.cells));
    for (const auto& function : program.functions) {
        const auto& extents = function.launch.extents;
        if (function.counts_blocks_by_sizes() && !compiled.is_wide)
            compiled.width_conditions.push_back(
                is_narrow(count_formula({extents.begin(), extents.begin() + schedule::first_thread_axis})));
    }
    for (const auto& function : program.functions)
        compiled.functions.push_back(
            describe_function(program, function, source.entry_points[compiled.functions.size()]));
    return compiled;
}

Compiled summarize(const codegen::Program& program, codegen::CSource source) {
    Compiled compiled = summarize(
        program,
        codegen::CudaSource{std::move(source.text), std::vector(program.functions.size(), source.entry_point)});
    compiled.steps.clear();
    return compiled;
}

std::vector<runtime::EntryPoint> Compiled::entry_points() const {
    std::vector<runtime::EntryPoint> entries;
    entries.reserve(functions.size());
    for (const auto& function : functions) entries.push_back(function.entry);
    return entries;
}

std::size_t Compiled::position_of(const std::string& name) const {
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    if (found == parameters.end()) fail_internal(cat("'{}' is no parameter of the generated code", name));
    return found - parameters.begin();
}

std::optional<Grid> grid_of(const CompiledFunction& function, const ir::Values& sizes) {
    Grid grid = {};
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        const auto length = evaluate(function.grid[axis], sizes);
        if (!length) return std::nullopt;
        grid[axis] = std::max<std::int64_t>(*length, 0);
    }
    return contains(grid, 0) ? Grid{} : grid;
}

bool fits_cuda_limits(const Grid& grid) {
    return std::ranges::equal(grid, largest_grid, std::less_equal());
}

std::int64_t temporary_cells(const Parameter& temporary, const ir::Values& sizes) {
    const std::int64_t cells = evaluate(temporary.cells, sizes).value_or(0);
    checked_multiply(cells, widest_cell_bytes());
    return cells;
}

void for_each_launch(const std::vector<codegen::HostStep>& steps, ir::Values& sizes,
                     const std::function<void(std::size_t)>& visitor) {
    for (const auto& step : steps) {
        if (step.iname.empty()) {
            visitor(step.function);
            continue;
        }
        const auto low = evaluate(step.low, sizes);
        const auto high = evaluate(step.high, sizes);
        for (std::int64_t value = low.value_or(0); low && high && value <= *high; ++value) {
            sizes[step.iname] = value;
            for_each_launch(step.body, sizes, visitor);
        }
    }
}

}  // namespace polyc::driver
