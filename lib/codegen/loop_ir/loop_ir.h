#pragma once

// Structured code, between the plan and its text. Its expressions are typed, except for index arithmetic
// (ir/types/typing.h).

#include "ir/index_math.h"
#include "schedule/plan.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

/// Index arithmetic has no type of its own, and counts as i32.
inline Type type_of(const ir::Expr& typed) {
    return typed->type.value_or(plain_integer);
}

struct Statement;
using Block = std::vector<Statement>;

/// A variable of one thread, or of one block.
struct Storage {
    std::string name;
    Type type = Type::I32;
    std::vector<std::int64_t> extents;
    /// If it is not 0, each cell is a vector of that many values, packed into words.
    std::int64_t lanes = 0;
    bool is_swizzled = false;     ///< See codegen/cuda/swizzles.h.
    std::int64_t alignment = 16;  ///< In shared memory.

    std::int64_t bytes() const;
};

struct Declare {
    Storage storage;
    ir::Expr value;  ///< May be null.
    bool is_zeroed = false;
};

struct Assign {
    ir::Expr target;  ///< An Element, or a Lane.
    ir::Expr value;
};

/// From `low` up to, but not including, `end`. Its counter has as many bits as `low`.
struct For {
    std::string iname;
    ir::Expr low;
    ir::Expr end;
    bool is_unrolled = false;
    Block body;
    /// Only for a CPU: it runs from 0 to a power of two, and its body is one Assign, which may read for all iterations
    /// before it writes for any. If they all have one target, that is an accumulator, and they may come in any order.
    bool is_simd = false;
    std::int64_t step = 1;
    ir::Expr condition;       ///< If there is one, the loop ends before the first iteration for which it fails.
    bool is_endless = false;  ///< Only its condition ends it, and its body does not use its counter.
};

struct If {
    ir::Expr condition;
    Block then;
    Block otherwise;
};

struct Barrier {
    bool fences_proxy = false;  ///< The tensor cores will read, in the background, what threads wrote before it.
    bool awaits_copies = true;  ///< It ends each AsyncCopy that the thread has started.
};

/// Moves a vector between registers and consecutive cells of memory, `width` bytes at a time.
struct VectorMove {
    bool is_store = false;
    ir::Expr vector;
    ir::Expr first_cell;
    std::int64_t lanes = 0;
    std::int64_t width = 0;
};

/// Starts to copy consecutive cells from global to shared memory, `width` bytes at a time. The next barrier ends it.
struct AsyncCopy {
    ir::Expr first_target;
    ir::Expr first_source;
    std::int64_t cells = 1;
    std::int64_t width = 0;
    /// Where this fails, the cells get zeros and nothing is read. It may be null.
    ir::Expr condition;

    static constexpr std::int64_t least_width = 4;
};

/// Replaces `target` by `value`, in one indivisible step.
struct Atomic {
    ir::Expr target;
    /// With `old`, any expression in that local variable, which holds the target's value. Without it, the operand that
    /// the GPU's own instruction for `op` takes.
    ir::Expr value;
    std::string old;
    ir::Op op = ir::Op::Add;
    /// With several lanes, `value` is a vector of f32 that is added to consecutive cells, `width` bytes at a time.
    std::int64_t lanes = 1;
    std::int64_t width = 0;
};

/// The threads of a block that share the updates of a reduction.
struct ThreadGroup {
    std::int64_t threads = 1;
    std::int64_t stride = 1;           ///< From one member's thread to the next, or 0 if that varies.
    ir::Expr member = ir::integer(0);  ///< This thread's place in its group.
    std::int64_t groups = 1;           ///< In a block.
    ir::Expr group = ir::integer(0);

    /// How many neighbouring members shuffles can combine.
    std::int64_t lanes() const;
};

/// Gives each thread of a group the reduction of the group's values. A GPU's passes leave only shuffles.
struct AllReduce {
    std::vector<ir::Expr> cells;  ///< One accumulator for each component of the reduction's tuple.
    ir::StepFacts step;           ///< With a combiner, each group has its result already, and only blocks are left.
    ThreadGroup group;
    std::int64_t blocks = 1;  ///< Of a cluster, if the group has members in each.

    bool is_within_warp() const { return blocks == 1 && group.lanes() == group.threads; }
    bool is_shuffle() const { return cells.size() == 1 && is_within_warp(); }
};

/// Asks the L2 cache for consecutive cells, if there are any.
struct Prefetch {
    ir::Expr first_cell;
    ir::Expr cells;
};

/// Calls an intrinsic for what it does.
struct Perform {
    ir::Expr call;
};

/// All that a pipeline's producers do. They are further layers of the block along l.2, whose inames they count from
/// their own first layer. The other threads go past it.
struct Produce {
    std::string thread;  ///< The Variable that numbers them.
    Block body;
};

/// Runs for each block of the planned grid that falls to this one, with the grid's inames set to it.
struct ForBlocks {
    std::int64_t band = 0;  ///< How many blocks along g.0 go across g.1 together; 0 for all of them.
    Block body;
    bool is_paired = false;  ///< It takes two at a time, from the two ends of g.0.
};

struct Statement {
    std::variant<Declare, Assign, For, If, Barrier, VectorMove, AsyncCopy, Atomic, AllReduce, Prefetch, Perform,
                 Produce, ForBlocks>
        action;
};

/// The Variable that holds the index along a hardware axis.
std::string axis_index(std::size_t axis);

/// Prefetches that a block issues on behalf of a later one. In `body`, the grid's inames are that later block's.
struct Lookahead {
    std::int64_t blocks = 0;
    /// The body runs once for each value of `row` below `rows`.
    std::string row;
    std::int64_t rows = 0;
    Block body;
};

/// Tells the copy engine the shape of an array in global memory, and of the boxes in which it is copied. Each list runs
/// from the first axis to the last, and the expressions are in the sizes.
struct TensorMap {
    std::string name;
    std::string array;
    std::vector<ir::Expr> shape;
    std::vector<ir::Expr> strides;  ///< In cells. The last is 1.
    std::vector<std::int64_t> box;
    bool is_swizzled = false;
};

/// The slots that a pipeline's tiles go through.
struct Ring {
    std::string name;
    std::string barriers;  ///< In shared memory, two for each slot.
    NameSet tiles;
    std::int64_t stages = 0;
    std::int64_t publishers = 0;  ///< The producers that each slot waits for.
};

/// The threads that fill a function's rings.
struct Producers {
    std::int64_t layers = 0;   ///< That they add to the block along l.2.
    std::int64_t threads = 0;  ///< Those of the layers that have work.
    /// For each thread, if the producers hand some of theirs to the consumers.
    std::int64_t registers = 0;
    std::int64_t consumer_registers = 0;
};

/// An instruction of the tensor cores.
struct MatrixShape {
    Type type;
    bool is_for_group = false;
    std::int64_t columns = 8;
    bool has_left_in_registers = false;

    bool operator==(const MatrixShape&) const = default;
};

/// See lowering/workspace.h, as for the next.
struct WorkspaceArray {
    std::string name;
    std::string purpose;
    Type type = Type::U64;
    ir::Expr cells;
    bool is_zeroed = false;
};

struct BlocksInOrder {
    std::vector<std::size_t> axes;  ///< Along which blocks wait for earlier ones.
    std::string counter;            ///< In the workspace, of the blocks that have started. Empty on a CPU.
    std::string place;              ///< In shared memory: where in the grid that count puts this block.
};

struct DeviceFunction {
    schedule::Launch launch;
    std::vector<Storage> shared;
    Lookahead lookahead;
    Block body;
    bool has_async_copies = false;
    /// Only for a CPU: the variables of which a block keeps a copy for each thread. Each use means the running
    /// thread's.
    std::vector<Storage> per_thread;
    /// Each is one more parameter, after the inames of the host loops.
    std::vector<TensorMap> tensor_maps;
    /// It walks through the planned grid by itself, in steps of gridDim.x. So it is launched along x, and never folded.
    bool loops_over_blocks = false;
    /// With `loops_over_blocks`, the most blocks to launch for each multiprocessor, or 0 for no limit.
    std::int64_t resident_blocks = 0;
    std::vector<WorkspaceArray> workspace;
    BlocksInOrder blocks_in_order;

    /// The threads that are launched, along each axis and in all.
    std::array<std::int64_t, 3> block() const;
    std::int64_t block_size() const;
    /// Whether the sizes alone say how many blocks it walks through. Narrow indices then count them too.
    bool counts_blocks_by_sizes() const { return loops_over_blocks && launch.host_inames.empty(); }
    /// Whether it uses wgmma, which only sm_90a has.
    bool has_group_products() const;
    std::vector<Ring> rings;
    /// In shared memory, if the blocks of a cluster exchange values.
    std::string cluster_barriers;
    Producers producers;
    std::vector<MatrixShape> matrix_shapes;

    /// The arrays lie in the order of `shared`, which has the most aligned first.
    std::int64_t shared_bytes() const;
    /// Past 48 KiB, CUDA wants the size at launch.
    std::int64_t dynamic_shared_bytes(const Target& target) const;
};

/// What the host does: launch a function, or loop over `body` if there is an iname.
struct HostStep {
    std::size_t function = 0;
    std::string iname;
    ir::Expr low;
    ir::Expr high;
    std::vector<HostStep> body;
};

/// What a launch knows that shapes the code, beyond the kernel itself.
struct Specialization {
    /// Whether indices need 64 bits.
    bool is_wide = false;
    /// The type of inames as values.
    Type iname_type = Type::I32;
    /// Whether the grid is past CUDA's limits, so that blocks must work out their place in it.
    bool folds_grid = false;
    /// The arrays that are aligned to fewer than 16 bytes, and to how many.
    std::map<std::string, std::int64_t> misaligned;
    Target target;
};

struct Program {
    ir::Kernel kernel;
    Specialization specialization;
    std::vector<DeviceFunction> functions;
    std::vector<HostStep> steps;
    ir::Ranges parameter_ranges;
    /// The variables that any thread writes.
    NameSet written;
    /// The arrays through which the threads of a block pass values.
    NameSet exchanged;
    /// The tables whose subscripts are the same in all threads of a block.
    NameSet uniform_tables;

    Type index_type() const { return specialization.is_wide ? Type::I64 : Type::I32; }
    /// What each function takes, in order, before the inames of the host loops around it.
    std::vector<const ir::Variable*> parameters() const;
    /// The type in which a scalar is passed.
    Type passed_type(const ir::Variable& scalar) const;
};

/// `then` itself if the condition is plainly true, and so on.
Block branch(const ir::Expr& condition, Block then, Block otherwise = {});

}  // namespace polyc::codegen
