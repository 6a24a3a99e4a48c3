#pragma once

// Transforms. Each returns a new kernel, and has the name and the arguments of its call in a .knl schedule.
// None of them checks that the result is kept: that happens once, when the kernel is compiled. So a
// transform of your own is a function that inspects a Kernel and calls these, or `map_instructions` at the end.
//
// `within` and other matches are Loopy's match expressions, such as "id:load_* or writes:out". An empty one matches
// all.

#include <polyc/kernel.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace polyc {

/// A list of names, given as `"i, j"` or as `{"i", "j"}`.
struct POLYC_API Names {
    Names() = default;
    Names(const char* comma_separated);
    Names(const std::string& comma_separated);
    Names(std::initializer_list<std::string> list) : names(list) {}
    Names(std::vector<std::string> list) : names(std::move(list)) {}

    std::vector<std::string> names;
};

/// Inames with their tags, given as `"i:g.0, j:l.0"` or as `{{"i", "g.0"}, {"j", "l.0"}}`. The tags are `g.N` (blocks),
/// `l.N` (threads), `l.auto`, `unr`, `ilp`, `vec` and `for`.
struct POLYC_API InameTags {
    using Pair = std::pair<std::string, std::string>;

    InameTags(const char* comma_separated);
    InameTags(const std::string& comma_separated);
    InameTags(std::initializer_list<Pair> list) : tags(list) {}
    InameTags(std::vector<Pair> list) : tags(std::move(list)) {}

    std::vector<Pair> tags;
};

struct SplitOptions {
    std::string outer_iname;  ///< By default INAME_outer.
    std::string inner_iname;  ///< By default INAME_inner.
    std::string outer_tag;
    std::string inner_tag;
    /// How many of the first and of the last outer iterations get code of their own, which frees the rest of guards.
    std::pair<int, int> slabs = {0, 0};
    std::string within;
};

/// Replaces `iname` by `inner_length * outer + inner`. The order of iterations is kept.
POLYC_API Kernel split_iname(const Kernel& kernel, const std::string& iname, std::int64_t inner_length,
                             const SplitOptions& options = {});

/// Splits `iname` into `num_chunks` outer iterations, each as long as is needed. The order of iterations is kept.
POLYC_API Kernel chunk_iname(const Kernel& kernel, const std::string& iname, std::int64_t num_chunks,
                             const SplitOptions& options = {});

/// `split_iname(iname, factor, inner_tag="unr")`.
POLYC_API Kernel unroll(const Kernel& kernel, const std::string& iname, std::int64_t factor);

/// One level of `distribute`. Only the outermost may be without a length.
struct Level {
    std::optional<std::int64_t> length;
    std::string tag;
};

struct DistributeOptions {
    /// An array whose last subscript is one of the inames. The split is shifted, row by row, so that the innermost
    /// level starts at an aligned address of that array.
    std::string align;
    std::pair<int, int> slabs = {0, 0};  ///< Of the outermost level.
};

/// Splits each of `inames` into the same levels, outermost first, so that equal values meet in one thread. If every
/// level has a length, the kernel then assumes that the loops fit into them.
POLYC_API Kernel distribute(const Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                            const DistributeOptions& options = {});

POLYC_API Kernel tag_inames(const Kernel& kernel, const InameTags& iname_to_tag);

/// Nests the loops in this order, outermost first, around each instruction that has several of them.
POLYC_API Kernel prioritize_loops(const Kernel& kernel, const Names& loop_priority);

struct WithinOptions {
    std::string within;
};

struct JoinOptions {
    std::string new_iname;  ///< For "i, j", by default j_and_i.
    std::string tag;
    std::string within;
};

/// Replaces the inames by one that counts from 0. The last varies fastest, and all but the first need a constant bound.
POLYC_API Kernel join_inames(const Kernel& kernel, const Names& inames, const JoinOptions& options = {});

/// Replaces inames by those that equations such as "wave = 2*i + j" define. The map must be one-to-one.
POLYC_API Kernel affine_map_inames(const Kernel& kernel, const Names& old_inames, const Names& new_inames,
                                   const std::vector<std::string>& equations);

/// The same for an isl map, such as "{ [i, j] -> [wave, row] : wave = i + j and row = i }". The new inames nest as
/// they are listed.
POLYC_API Kernel map_domain(const Kernel& kernel, const std::string& transform_map);

struct DuplicateOptions {
    Names new_inames;                         ///< By default INAME_0.
    std::string suffix;                       ///< Makes the default INAME + suffix.
    std::map<std::string, std::string> tags;  ///< For the copies, by the old name.
};

/// Gives the matching instructions loops of their own.
POLYC_API Kernel duplicate_inames(const Kernel& kernel, const Names& inames, const std::string& within,
                                  const DuplicateOptions& options = {});

struct RenameOptions {
    bool existing_ok = false;  ///< The new name may be an iname already. Their loops are then fused.
    std::string within;
    bool preserve_tags = true;
};

POLYC_API Kernel rename_iname(const Kernel& kernel, const std::string& old_iname, const std::string& new_iname,
                              const RenameOptions& options = {});
/// Gives all of them one name, which fuses their loops.
POLYC_API Kernel rename_inames(const Kernel& kernel, const Names& old_inames, const std::string& new_iname,
                               const RenameOptions& options = {});
/// Fuses each list of inames under its key, which may be an iname already.
POLYC_API Kernel rename_inames_in_batch(const Kernel& kernel, const std::map<std::string, Names>& batches);

POLYC_API Kernel untag_inames(const Kernel& kernel, const Names& iname_to_untag);

struct UniqueInamesOptions {
    Names inames;  ///< By default all.
    std::string within;
};

/// Gives each of the reductions that share an iname a copy of it, named INAME_0, INAME_1...
POLYC_API Kernel make_reduction_inames_unique(const Kernel& kernel, const UniqueInamesOptions& options = {});

/// Frees the names of inames that no instruction has: of those listed, or of all.
POLYC_API Kernel remove_unused_inames(const Kernel& kernel, const Names& inames = {});

/// Moves the matching instructions into more loops. They are repeated if they set temporaries that only those loops
/// read, and otherwise run in the first iteration.
POLYC_API Kernel add_inames_to_insn(const Kernel& kernel, const Names& inames, const std::string& insn_match);

/// Takes the matching instructions out of loops that they do not use. Each must be the only assignment to a temporary,
/// and read only what the kernel never writes.
POLYC_API Kernel remove_inames_from_insn(const Kernel& kernel, const Names& inames, const std::string& insn_match);

/// Drops conditions on data from assignments to scalar temporaries, if all of their readers have those too.
POLYC_API Kernel remove_predicates_from_insn(const Kernel& kernel, const std::vector<std::string>& predicates,
                                             const std::string& insn_match);

/// Changes nothing, since an instruction need not use every hardware axis.
POLYC_API Kernel add_inames_for_unused_hw_axes(const Kernel& kernel, const WithinOptions& options = {});

/// Makes the instructions that match `insn_match` wait for those that match `depends_on`.
POLYC_API Kernel add_dependency(const Kernel& kernel, const std::string& insn_match, const std::string& depends_on);

struct BarrierOptions {
    std::string id_based_on;  ///< By default g_barrier or l_barrier.
    Names tags;
    std::string synchronization_kind = "global";  ///< Or "local".
    std::optional<Names> within_inames;           ///< By default the sequential loops that all the matches share.
};

/// Puts a barrier after the instructions that match `insn_before`, and before those that match `insn_after`.
POLYC_API Kernel add_barrier(const Kernel& kernel, const std::string& insn_before, const std::string& insn_after,
                             const BarrierOptions& options = {});

POLYC_API Kernel tag_instructions(const Kernel& kernel, const std::string& new_tag, const WithinOptions& options = {});

/// Runs the matching instructions as early as their dependencies allow, or if `priority` is negative as late.
POLYC_API Kernel set_instruction_priority(const Kernel& kernel, const std::string& insn_match, std::int64_t priority);

/// Changes nothing, since polyc places only the barriers that the result needs.
POLYC_API Kernel add_nosync(const Kernel& kernel, const std::string& scope, const std::string& source,
                            const std::string& sink);

/// Only barriers, nops and writes to temporaries that nothing else reads can be removed.
POLYC_API Kernel remove_instructions(const Kernel& kernel, const Names& insn_ids);

/// Replaces scalar arguments by constants. A call may still pass them, and is refused if the values differ.
POLYC_API Kernel fix_parameters(const Kernel& kernel, const std::map<std::string, Scalar>& values);

/// Adds isl constraints on the parameters. Each launch checks them.
POLYC_API Kernel assume(const Kernel& kernel, const std::string& assumptions);

/// Promises that two iterations of these loops never touch the same cell of an array argument, although its subscripts
/// are not affine: that a scatter is one-to-one, say. The legality check believes it, and `Device::Emu` tests it.
POLYC_API Kernel assume_distinct(const Kernel& kernel, const std::string& var_name, const Names& inames);

/// Gives types to arguments, temporaries or type variables.
POLYC_API Kernel add_dtypes(const Kernel& kernel, const TypeNames& dtype_dict);
/// The same, since types are always inferred.
POLYC_API Kernel add_and_infer_dtypes(const Kernel& kernel, const TypeNames& dtype_dict);

struct PrefetchOptions {
    Names dim_arg_names;  ///< The fetch's inames, one for each axis. By default ARRAY_dim_N.
    std::string default_tag;
    std::string temporary_name;           ///< By default ARRAY_fetch.
    std::string temporary_address_space;  ///< "private" or "local". By default it follows from the tags.
    bool fetch_bounding_box = false;
    std::optional<Names> fetch_outer_inames;  ///< The loops around the fetch.
    std::string within;
    std::string prefetch_insn_id;                   ///< By default ARRAY_fetch_rule.
    std::vector<std::string> footprint_subscripts;  ///< Such as "i, :", in place of a subscript in `var_name`.
};

/// Copies the cells of an array that the loops `sweep_inames` read into a temporary, and reads them from there.
/// `var_name` may have a subscript, such as `"a[i, :]"`, which then says what to fetch.
POLYC_API Kernel add_prefetch(const Kernel& kernel, const std::string& var_name, const Names& sweep_inames = {},
                              const PrefetchOptions& options = {});

struct CachePrefetchOptions {
    std::int64_t distance = 3 << 20;  ///< How far ahead, in bytes of the arrays.
};

/// Makes each block ask the L2 cache for the cells of these array arguments that a later block will read. It changes
/// no value, and does nothing before sm_90.
POLYC_API Kernel prefetch_to_cache(const Kernel& kernel, const Names& var_names,
                                   const CachePrefetchOptions& options = {});

/// Fills these tiles up with zeros where the domain ends, so that the reductions that read them need no guards there.
POLYC_API Kernel pad_tiles(const Kernel& kernel, const Names& tiles);

/// Gives each tile a second copy, which an iteration of `iname` fills for the next one while it uses the first.
POLYC_API Kernel double_buffer(const Kernel& kernel, const Names& tiles, const std::string& iname);

struct PipelineOptions {
    bool copy_engine = true;  ///< Whether it may load the tiles that are boxes of arrays, on sm_90 and later.
};

/// Has further threads fill these tiles for later iterations of `iname`, in a ring of `stages` copies.
POLYC_API Kernel pipeline(const Kernel& kernel, const Names& tiles, const std::string& iname, std::int64_t stages,
                          const PipelineOptions& options = {});

/// Has each warp gather its results in boxes, which the copy engine stores while the warp goes on.
POLYC_API Kernel store_in_bulk(const Kernel& kernel, const Names& var_names);

/// Shuffles the 16-byte chunks within each row of these tiles, so that a column lies in different banks.
POLYC_API Kernel swizzle_tiles(const Kernel& kernel, const Names& tiles);

/// Lets the reductions over `iname` share one loop, unless one needs another's result.
POLYC_API Kernel fuse_reductions(const Kernel& kernel, const std::string& iname);

/// Computes the reductions over `iname` even where a condition discards their results.
POLYC_API Kernel speculate_reductions(const Kernel& kernel, const std::string& iname,
                                      const WithinOptions& options = {});

/// Brings the terms of sums to the form that the tensor cores take. It may move a scale out of a sum.
POLYC_API Kernel expose_products(const Kernel& kernel, const WithinOptions& options = {});

struct OnlineOptions {
    std::int64_t span = 0;  ///< If it is not 0, each run of so many values is taken apart from the others.
    std::string within;     ///< Whose sums to fuse.
};

/// Takes the maximum that `peak` holds and the sums of its exponentials in one pass, `tile` values at a time.
POLYC_API Kernel make_online(const Kernel& kernel, const std::string& peak, std::int64_t tile,
                             const OnlineOptions& options = {});

/// Makes a scan of the loop `iname`, in which `variable` is a running accumulation or a first-order linear recurrence.
/// Split and tag the loop first.
POLYC_API Kernel make_scan(const Kernel& kernel, const std::string& variable, const std::string& iname);

struct RunAheadOptions {
    bool across = true;  ///< Whether an iteration's first product starts before the last one of the iteration before.
};

/// Starts each product in the loop of `iname` as early as its registers allow, so that it runs while the threads
/// compute.
POLYC_API Kernel run_ahead(const Kernel& kernel, const std::string& iname, const RunAheadOptions& options = {});

struct TensorCoreOptions {
    std::string instruction = "auto";  ///< Or "mma.sync" or "wgmma".
};

/// Has the tensor cores add up the terms of these inames, in each sum of products over one.
POLYC_API Kernel use_tensor_cores(const Kernel& kernel, const Names& inames, const TensorCoreOptions& options = {});

struct BlockOrderOptions {
    std::int64_t band = 0;      ///< How many blocks along g.0 go across g.1 together; 0 for all of them.
    std::int64_t resident = 0;  ///< How many blocks are launched for each multiprocessor; 0 for the whole grid.
    bool paired = false;        ///< Whether a block takes one from the end of g.0, and then one from its start.
};

/// Runs the grid that has this iname in bands that share their inputs in the L2 cache, and on blocks that stay and take
/// turns at it.
POLYC_API Kernel order_blocks(const Kernel& kernel, const std::string& iname, const BlockOrderOptions& options = {});

/// Runs the blocks along this iname of g.0 side by side, so that they can share a reduction within one launch.
POLYC_API Kernel cluster_blocks(const Kernel& kernel, const std::string& iname);

/// Leaves an assignment the iterations where the first condition holds. Each other condition, and what none covers,
/// gets a copy of it.
POLYC_API Kernel partition_instruction(const Kernel& kernel, const std::string& insn_id,
                                       const std::vector<std::string>& conditions);

/// Makes a sum over these inames of an instruction that adds a term to a cell.
POLYC_API Kernel make_sum(const Kernel& kernel, const std::string& insn_id, const Names& inames);

/// Gives each iteration of these loops its own copy of a scratch array, which still gets its last values.
POLYC_API Kernel privatize_array(const Kernel& kernel, const std::string& var_name, const Names& inames);

/// Parts a loop into several, so that as many of its instructions as possible are in parallel ones.
POLYC_API Kernel fission_loop(const Kernel& kernel, const std::string& iname);

/// Copies an array before a loop, for the reads of cells that later iterations overwrite.
POLYC_API Kernel read_from_copy(const Kernel& kernel, const std::string& var_name, const std::string& iname);

/// Gives a loop its own copies of the scalars that bound it, so that another launch may set those.
POLYC_API Kernel copy_bounds(const Kernel& kernel, const std::string& iname);

/// Gives each iteration of some loops its own sums of an array's atomic updates, and adds those to the array.
POLYC_API Kernel buffer_atomics(const Kernel& kernel, const std::string& var_name, const Names& outer_inames);

struct AutoScheduleOptions {
    std::int64_t rank = 1;  ///< Takes the plan that is estimated to be the fastest, the second fastest, and so on.
};

struct RecurrenceOptions {
    std::int64_t threads = 256;
};

/// Runs the factorization, substitution or like recurrence in the loop of `iname` in blocks of `steps` pivots.
POLYC_API Kernel block_recurrence(const Kernel& kernel, const std::string& iname, std::int64_t steps,
                                  const RecurrenceOptions& options = {});

struct TimeTileOptions {
    std::int64_t rows = 1;
    std::int64_t planes = 1;
    std::int64_t threads = 512;
};

/// Takes `steps` iterations of the stencil in the loop of `iname` in each launch, on boxes that overlap.
POLYC_API Kernel tile_through_time(const Kernel& kernel, const std::string& iname, std::int64_t steps,
                                   std::int64_t columns, const TimeTileOptions& options = {});

struct WaveTileOptions {
    std::int64_t steps = 1;
};

/// Runs the sweep in place in the loop of `iname` in skewed tiles of so many `waves` and `rows`.
POLYC_API Kernel tile_waves(const Kernel& kernel, const std::string& iname, std::int64_t waves, std::int64_t rows,
                            const WaveTileOptions& options = {});

/// Leaves launches, threads and tiles to polyc, which chooses them for the types and sizes of each call.
POLYC_API Kernel auto_schedule(const Kernel& kernel);
POLYC_API Kernel auto_schedule(const Kernel& kernel, const AutoScheduleOptions& options);

struct PrecomputeOptions {
    std::string temporary_name;  ///< By default the rule's name.
    Names precompute_inames;     ///< The new inames, one for each argument of the rule.
    std::optional<Names> precompute_outer_inames;
    std::string default_tag;
    bool fetch_bounding_box = false;
    std::string temporary_address_space;
    std::string within;
    Names storage_axes;  ///< The rule's parameters and swept inames, in the order of the temporary's axes.
    std::map<std::string, std::string> storage_axis_to_tag;
    std::string dtype;            ///< Refused unless it is the type of the rule's values.
    std::string compute_insn_id;  ///< By default the rule's name.
};

/// Stores the values of a substitution rule that the loops `sweep_inames` use, and reads them from there.
POLYC_API Kernel precompute(const Kernel& kernel, const std::string& subst_use, const Names& sweep_inames = {},
                            const PrecomputeOptions& options = {});

struct BufferOptions {
    // These three are promises: the check believes that they keep the result.
    std::string init_expression;   ///< In terms of `base`, the array's cell. By default that.
    std::string store_expression;  ///< In terms of `base` and `buffer`. By default `buffer`.
    bool stores = true;
    std::string within;
    std::string default_tag = "l.auto";
    std::string temporary_scope;  ///< An address space.
};

/// Holds the cells of an array that the loops `buffer_inames` write in the temporary ARRAY_buf, and stores them once.
POLYC_API Kernel buffer_array(const Kernel& kernel, const std::string& var_name, const Names& buffer_inames,
                              const BufferOptions& options = {});

/// Makes a rule of each expression that matches `pattern`, in which `parameters` stand for anything.
POLYC_API Kernel extract_subst(const Kernel& kernel, const std::string& subst_name, const std::string& pattern,
                               const Names& parameters = {}, const WithinOptions& options = {});

struct AssignmentToSubstOptions {
    Names extra_arguments;  ///< Inames that become parameters of the rule, after the subscripts.
    std::string within;
};

/// Replaces reads of a variable by the rule NAME_subst, which computes the value that was assigned.
POLYC_API Kernel assignment_to_subst(const Kernel& kernel, const std::string& lhs_name,
                                     const AssignmentToSubstOptions& options = {});

/// Replaces uses of rules by their bodies. `within` may pick rules, as in "... > id:flux".
POLYC_API Kernel expand_subst(const Kernel& kernel, const WithinOptions& options = {});

struct PrivatizeOptions {
    Names only_var_names;
};

/// Gives the temporaries that these loops write a copy for each iteration.
POLYC_API Kernel privatize_temporaries_with_inames(const Kernel& kernel, const Names& privatizing_inames,
                                                   const PrivatizeOptions& options = {});
/// Drops each axis of a temporary whose subscript is always one of these inames.
POLYC_API Kernel unprivatize_temporaries_with_inames(const Kernel& kernel, const Names& privatizing_inames,
                                                     const PrivatizeOptions& options = {});

/// `address_space` is "private", "local" or "global".
POLYC_API Kernel set_temporary_address_space(const Kernel& kernel, const Names& temp_var_names,
                                             const std::string& address_space);
/// An older name for it.
POLYC_API Kernel set_temporary_scope(const Kernel& kernel, const Names& temp_var_names,
                                     const std::string& address_space);

/// Moves each temporary whose values cross a global barrier to global memory.
POLYC_API Kernel save_and_reload_temporaries(const Kernel& kernel);

struct AliasOptions {
    std::string base_name_prefix = "temp_storage";
    bool synchronize_for_exclusive_use = true;  ///< Adds dependencies, so that they are used one after the other.
};

/// Lets temporaries share their storage.
POLYC_API Kernel alias_temporaries(const Kernel& kernel, const Names& names, const AliasOptions& options = {});

/// Orders the axes in memory: "c,c", "f,f", or levels such as "N0,N2,N1", where N0 varies fastest. An argument becomes
/// `strided`, and so takes its layout from each call.
POLYC_API Kernel tag_array_axes(const Kernel& kernel, const Names& ary_names, const Names& dim_tags);

/// Names axes, for the inames that `add_prefetch` and `buffer_array` make.
POLYC_API Kernel set_array_axis_names(const Kernel& kernel, const Names& ary_names, const Names& dim_names);

/// Pads the stride of an axis to a multiple of `align_bytes`. An argument becomes `strided`.
POLYC_API Kernel add_padding(const Kernel& kernel, const std::string& variable, std::int64_t axis,
                             std::int64_t align_bytes);

struct SplitArrayOptions {
    std::string order = "C";  ///< With "F", the axis of length `count` comes first.
};

/// Splits an axis in two. For an argument, this changes the shape that a call passes.
POLYC_API Kernel split_array_axis(const Kernel& kernel, const Names& array_names, std::int64_t axis_nr,
                                  std::int64_t count, const SplitArrayOptions& options = {});

struct ArrayAxis {
    std::string array;
    std::int64_t axis = 0;
    std::string order = "C";
};

struct SplitDimOptions {
    bool auto_split_inames = true;
    SplitOptions split_kwargs;
};

/// `split_array_axis`, and then `split_iname` for each iname that is a whole subscript on such an axis.
POLYC_API Kernel split_array_dim(const Kernel& kernel, const std::vector<ArrayAxis>& arrays_and_axes,
                                 std::int64_t count, const SplitDimOptions& options = {});

/// Gives the rows of the arrays in local memory an odd length, so that a column lies in different banks.
POLYC_API Kernel add_padding_to_avoid_bank_conflicts(const Kernel& kernel);

struct ConcatenateOptions {
    std::string new_name;  ///< By default concatenated_array.
    std::int64_t axis_nr = 0;
};

/// Puts temporaries of one type end to end along an axis of a new one.
POLYC_API Kernel concatenate_arrays(const Kernel& kernel, const Names& array_names,
                                    const ConcatenateOptions& options = {});

// The rest change what a call passes.

POLYC_API Kernel rename_argument(const Kernel& kernel, const std::string& old_name, const std::string& new_name);

/// Orders the parameters of the generated function. Those that are not listed come last.
POLYC_API Kernel set_argument_order(const Kernel& kernel, const Names& arg_names);

struct BatchOptions {
    std::string batch_iname_prefix = "ibatch";
    bool sequential = false;  ///< Tags the new loop `for`.
};

/// Runs the kernel `nbatches` times, which is a number or the name of a new parameter. The listed arguments get a
/// first axis for the batch.
POLYC_API Kernel to_batched(const Kernel& kernel, const std::string& nbatches, const Names& batch_varying_args,
                            const BatchOptions& options = {});

// Reductions.

/// `sum((i, j), x)` with "j" becomes `sum(i, sum(j, x))`.
POLYC_API Kernel split_reduction_inward(const Kernel& kernel, const Names& inames, const WithinOptions& options = {});
/// `sum((i, j), x)` with "j" becomes `sum(j, sum(i, x))`.
POLYC_API Kernel split_reduction_outward(const Kernel& kernel, const Names& inames, const WithinOptions& options = {});

struct ReductionRuleOptions {
    std::string insn_match;
    std::string subst_rule_name;  ///< For the inames "i, j", by default red_i_j_arg.
};

/// Makes a rule of the value of each reduction over just these inames, with those as its parameters.
POLYC_API Kernel reduction_arg_to_subst_rule(const Kernel& kernel, const Names& inames,
                                             const ReductionRuleOptions& options = {});

struct RealizeOptions {
    Names insn_id_filter;             ///< All instructions if it is empty.
    bool automagic_scans_ok = false;  ///< Makes a scan of each reduction that is one.
    bool force_scan = false;          ///< The same, but refuses if none is.
    std::string force_outer_iname_for_scan;
    std::string parts_id;  ///< Makes what the blocks do in the first launch a statement of its own, with this id.
};

/// Makes scans, and gives a reduction over blocks a second launch, which combines the blocks' parts.
POLYC_API Kernel realize_reduction(const Kernel& kernel, const RealizeOptions& options = {});

// Kernels made of kernels. Put them together first, and transform the result.

/// The kernel among these that calls the others, with their instructions in place of the calls.
POLYC_API Kernel merge(const std::vector<Kernel>& kernels);

/// Only checks that the kernel has called `function_name`, since every call is inlined.
POLYC_API Kernel inline_callable_kernel(const Kernel& kernel, const std::string& function_name);

/// The kernel number `to` reads what the kernel number `from` writes to a variable.
struct DataFlow {
    std::string variable;
    std::size_t from = 0;
    std::size_t to = 0;
};

struct FuseOptions {
    std::vector<std::string> suffixes;  ///< For each kernel, what its temporaries, rules and ids end in.
    std::vector<DataFlow> data_flow;    ///< Needed only where it goes against the order of the list.
};

/// Computes what the kernels do one after another, with one loop for the inames of one name.
POLYC_API Kernel fuse_kernels(const std::vector<Kernel>& kernels, const FuseOptions& options = {});

// Transforms of your own.

/// What `map_instructions` changes about one instruction. Fields that are left alone change nothing.
struct InstructionChange {
    /// A one-to-one isl map from some of its inames to those that replace them, which nest as they are listed. For
    /// example, "{ [i, j] -> [j, back] : back = n - i }". A new iname that exists fuses the instruction into that loop.
    std::string loops;
    /// Ids that replace those that it waits for. A reduction's steps, and copies, stay in order with their users.
    std::optional<std::vector<std::string>> depends_on;
};

/// Calls `change` for each matching instruction of `kernel`, and applies what it returns. Together the changes can give
/// every iteration of every instruction a new time. They need not be legal: compiling the result refuses it if they
/// are not. Each of a reduction's three instructions is changed on its own.
POLYC_API Kernel map_instructions(const Kernel& kernel, const std::string& insn_match,
                                  const std::function<InstructionChange(const InstructionInfo&)>& change);

}  // namespace polyc
