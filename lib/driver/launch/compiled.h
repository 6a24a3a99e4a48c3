#pragma once

// What the compiler makes of one variant: its text, and the description of its launches. The rules of a launch are data
// here, or formulas in the sizes. A call evaluates them and an ahead-of-time launcher prints them, so the two agree.
// There is no set in it, so the disk cache can keep it.

#include "codegen/c/c.h"
#include "codegen/cuda/cuda.h"
#include "runtime/launch.h"

namespace polyc::driver {

/// No generated access needs more, of an array or of the workspace.
constexpr std::int64_t widest_alignment = gpu_vector_bytes;
/// Temporaries in one workspace start on cache lines of their own.
constexpr std::int64_t temporary_alignment = 256;

using Grid = std::array<std::int64_t, 3>;
/// It is the same on every GPU.
constexpr Grid largest_grid = {Target().most_blocks(0), Target().most_blocks(1), Target().most_blocks(2)};

struct Parameter {
    std::string name;
    Type type = Type::I32;
    /// A size may be passed in more bits than its type has.
    Type passed_type = Type::I32;
    bool is_array = false;
    /// An array that whoever launches must allocate.
    bool is_temporary = false;
    bool is_written = false;
    bool is_promised_distinct = false;
    /// Of a temporary: its cells, and the bytes that it takes of the workspace, right after the temporary before it.
    ir::Expr cells;
    ir::Expr workspace_bytes;
};

Parameter describe_parameter(const ir::Variable& variable, Type passed_type, const NameSet& written);

/// Whether two arrays of a call may share no byte, unless one is declared to alias the other and is that very tensor.
inline bool must_be_apart(const Parameter& a, const Parameter& b) {
    return a.is_written || b.is_written;
}

/// A tensor map of a parameter, as the hardware takes it: the lists run from the last axis to the first.
struct CompiledMap {
    std::string array;
    std::vector<ir::Expr> extents;  ///< If one is not positive, the map is all zeros.
    std::vector<ir::Expr> strides;  ///< In bytes.
    std::vector<std::int64_t> box;
    bool is_swizzled = false;
};

/// The Variable by which a grid's formula asks how many multiprocessors the GPU has.
constexpr const char* multiprocessor_count = "#multiprocessors";

struct CompiledFunction {
    runtime::EntryPoint entry;
    /// Three lengths, as they are launched: folded, if the code expects that. If one is not positive, nothing is
    /// launched.
    std::vector<ir::Expr> grid;
    /// Their values follow the parameters.
    std::vector<std::string> host_inames;
    /// They follow those.
    std::vector<CompiledMap> tensor_maps;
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
    /// Conditions on the sizes, without which its indices are too narrow for its temporaries or its blocks.
    std::vector<ir::Expr> width_conditions;

    std::vector<runtime::EntryPoint> entry_points() const;
    /// The position of the parameter with that name.
    std::size_t position_of(const std::string& name) const;
};

Compiled summarize(const codegen::Program& program, codegen::CudaSource source);
/// C text runs its launches itself, so it has no `steps`, and all of its `functions` have its one entry point.
Compiled summarize(const codegen::Program& program, codegen::CSource source);

/// Nothing unless the sizes say.
std::optional<Grid> grid_of(const CompiledFunction& function, const ir::Values& sizes);
bool fits_cuda_limits(const Grid& grid);

/// How many cells a temporary has. A size that is not known counts as 0. Refuses more than memory could hold.
std::int64_t temporary_cells(const Parameter& temporary, const ir::Values& sizes);

/// Visits each launch in order, with the sizes and the values of the host loops around it.
void for_each_launch(const std::vector<codegen::HostStep>& steps, ir::Values& sizes,
                     const std::function<void(std::size_t function)>& visitor);

}  // namespace polyc::driver
