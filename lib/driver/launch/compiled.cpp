#include "driver/launch/compiled.h"

#include "driver/variants/layout.h"
#include "support/integers.h"
#include "support/limits.h"

namespace polyc::driver {
namespace {

CompiledFunction describe_function(const codegen::DeviceFunction& function, const std::string& name) {
    const schedule::Launch& launch = function.launch;
    const auto threads = [&](std::size_t axis) { return static_cast<std::uint32_t>(launch.threads(axis)); };
    // Blocks that start early crowd onto the multiprocessors that are free first, which slows a few long ones down.
    const bool may_start_early = !function.has_async_copies;
    CompiledFunction described{.entry = {name,
                                         {threads(0), threads(1), threads(2)},
                                         static_cast<std::size_t>(function.dynamic_shared_bytes()),
                                         may_start_early},
                               .grid = {launch.extents.begin(), launch.extents.begin() + schedule::first_thread_axis},
                               .host_inames = launch.host_inames,
                               .shared_bytes = function.shared_bytes()};
    for (const auto& storage : function.shared) {
        if (storage.bytes() <= described.largest_shared_bytes) continue;
        described.largest_shared = storage.name;
        described.largest_shared_bytes = storage.bytes();
    }
    return described;
}

}  // namespace

Parameter describe_parameter(const ir::Variable& variable, Type passed_type, const NameSet& written) {
    return {.name = variable.name,
            .type = variable.type.value_or(passed_type),
            .passed_type = passed_type,
            .is_array = variable.is_array || variable.is_temporary(),
            .is_temporary = variable.is_temporary(),
            .is_written = written.contains(variable.name),
            .is_promised_distinct = variable.is_promised_distinct,
            .shape = variable.is_temporary() ? variable.shape : std::vector<ir::Expr>()};
}

Compiled summarize(const codegen::Program& program, codegen::CudaSource source) {
    Compiled compiled{.text = std::move(source.text),
                      .steps = program.steps,
                      .is_wide = program.specialization.is_wide,
                      .folds_grid = program.specialization.folds_grid};
    for (const ir::Variable* variable : program.parameters())
        compiled.parameters.push_back(describe_parameter(*variable, program.passed_type(*variable), program.written));
    for (const auto& function : program.functions)
        compiled.functions.push_back(describe_function(function, source.entry_points[compiled.functions.size()]));
    return compiled;
}

Compiled summarize(const codegen::Program& program, codegen::CSource source) {
    Compiled compiled = summarize(
        program,
        codegen::CudaSource{std::move(source.text), std::vector(program.functions.size(), source.entry_point)});
    compiled.steps.clear();
    return compiled;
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
    return grid[0] <= limits::blocks_along_x && std::max(grid[1], grid[2]) <= limits::blocks_along_y_and_z;
}

std::int64_t temporary_cells(const Parameter& temporary, const ir::Values& sizes) {
    std::vector<std::int64_t> shape;
    shape.reserve(temporary.shape.size());
    for (const auto& extent : temporary.shape)
        shape.push_back(std::max<std::int64_t>(evaluate(extent, sizes).value_or(0), 0));
    const std::int64_t cells = cell_count(shape);
    checked_multiply(cells, 8);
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
