#pragma once

// What the compiler makes of one variant. It is plain data, with no set in it, so the disk cache can keep it.

#include "codegen/c/c.h"
#include "codegen/cuda/cuda.h"
#include "runtime/launch.h"

namespace polyc::driver {

struct Parameter {
    std::string name;
    Type type = Type::I32;
    /// A size may be passed in more bits than its type has.
    Type passed_type = Type::I32;
    bool is_array = false;
    /// An array that whoever launches must allocate, with `shape`.
    bool is_temporary = false;
    bool is_written = false;
    bool is_promised_distinct = false;
    std::vector<ir::Expr> shape;
};

Parameter describe_parameter(const ir::Variable& variable, Type passed_type, const NameSet& written);

struct CompiledFunction {
    runtime::EntryPoint entry;
    /// Three lengths. If one is not positive, nothing is launched.
    std::vector<ir::Expr> grid;
    /// Their values follow the parameters.
    std::vector<std::string> host_inames;
    std::int64_t shared_bytes = 0;
    std::string largest_shared;
    std::int64_t largest_shared_bytes = 0;
};

struct Compiled {
    std::string text;
    std::vector<Parameter> parameters;
    std::vector<CompiledFunction> functions;
    std::vector<codegen::HostStep> steps;
    bool is_wide = false;
    bool folds_grid = false;
};

Compiled summarize(const codegen::Program& program, codegen::CudaSource source);
/// C text runs its launches itself, so it has no `steps`, and all of its `functions` have its one entry point.
Compiled summarize(const codegen::Program& program, codegen::CSource source);

using Grid = std::array<std::int64_t, 3>;

/// The lengths of the grid before any folding, if the sizes say.
std::optional<Grid> grid_of(const CompiledFunction& function, const ir::Values& sizes);
bool fits_cuda_limits(const Grid& grid);

/// How many cells a temporary has. A size that is not known counts as 0.
std::int64_t temporary_cells(const Parameter& temporary, const ir::Values& sizes);

/// Visits each launch in order, with the sizes and the values of the host loops around it.
void for_each_launch(const std::vector<codegen::HostStep>& steps, ir::Values& sizes,
                     const std::function<void(std::size_t function)>& visitor);

}  // namespace polyc::driver
