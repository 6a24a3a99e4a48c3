#pragma once

// Transforms. Each returns a new kernel, and has the name and the arguments of its call in a .knl schedule.
// None of them checks that the result is kept: that happens once, when the kernel is compiled.

#include <polyc/kernel.h>

#include <cstdint>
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
};

/// Replaces `iname` by `inner_length * outer + inner`. The order of iterations is kept.
POLYC_API Kernel split_iname(const Kernel& kernel, const std::string& iname, std::int64_t inner_length,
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

/// Replaces scalar arguments by constants. A call may still pass them, and is refused if the values differ.
POLYC_API Kernel fix_parameters(const Kernel& kernel, const std::map<std::string, Scalar>& values);

/// Adds isl constraints on the parameters. Each launch checks them.
POLYC_API Kernel assume(const Kernel& kernel, const std::string& assumptions);

/// Promises that two iterations of these loops never touch the same cell of an array argument, although its subscripts
/// are not affine: that a scatter is one-to-one, say. The legality check believes it, and `Device::Emu` tests it.
POLYC_API Kernel assume_distinct(const Kernel& kernel, const std::string& var_name, const Names& inames);

/// Gives types to arguments, temporaries or type variables.
POLYC_API Kernel add_dtypes(const Kernel& kernel, const TypeNames& dtype_dict);

struct PrefetchOptions {
    Names dim_arg_names;  ///< The fetch's inames, one for each axis. By default ARRAY_dim_N.
    std::string default_tag;
    std::string temporary_name;           ///< By default ARRAY_fetch.
    std::string temporary_address_space;  ///< "private" or "local". By default it follows from the tags.
    bool fetch_bounding_box = false;
    std::optional<Names> fetch_outer_inames;  ///< The loops around the fetch.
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

struct PrecomputeOptions {
    std::string temporary_name;  ///< By default the rule's name.
    Names precompute_inames;     ///< The new inames, one for each argument of the rule.
    std::optional<Names> precompute_outer_inames;
    std::string default_tag;
    bool fetch_bounding_box = false;
    std::string temporary_address_space;
};

/// Stores the values of a substitution rule that the loops `sweep_inames` use, and reads them from there.
POLYC_API Kernel precompute(const Kernel& kernel, const std::string& subst_use, const Names& sweep_inames = {},
                            const PrecomputeOptions& options = {});

}  // namespace polyc
