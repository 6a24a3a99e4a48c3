#pragma once

// What a call must move and compute, counted from its kernel's domains. No schedule changes it.

#include <polyc/function.h>

#include "ir/index_math.h"
#include "ir/kernel.h"
#include "performance/points.h"

namespace polyc::performance {

/// The footprint of an array argument. A cell counts once, however often it is used.
struct Footprint {
    std::string array;
    Count bytes_read;
    Count bytes_written;
};

struct Operations {
    std::string kind;  ///< "add", "mul", "div", "compare", "bitwise", "convert", or the name of a function.
    Type type = Type::F32;
    Count count;
};

struct Work {
    std::vector<Footprint> footprints;
    /// As the kernel spells them, less the arithmetic of subscripts and of affine conditions. Where data decide whether
    /// one runs, it counts, but not exactly.
    std::vector<Operations> operations;
    /// Of those, by the type of the factors, the ones in sums of products of two 16-bit or two 8-bit numbers.
    std::map<Type, Count> narrow_products;
    /// Whether data bound a loop. The operations in such a loop are left out.
    bool has_data_bounds = false;
    /// Whether data choose a cell of an argument. All cells that they could choose count, up to one for each use.
    bool has_data_subscripts = false;

    Count bytes_read() const;
    Count bytes_written() const;
    /// Of a float type. Comparisons and conversions are none, and a function is one.
    Count flops(Type type) const;
};

/// `kernel` has no schedule, and all of its types.
Work count_work(const ir::Kernel& kernel, Type iname_type, const ir::Values& sizes);
/// The tensors' data is not looked at.
Work count_work(const Function& function, const Arguments& arguments, const TypeNames& types);

/// What a set says of its other names, once the sizes are known.
Set at_sizes(const Set& set, const ir::Values& sizes);

}  // namespace polyc::performance
