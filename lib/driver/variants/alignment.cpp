#include "driver/variants/alignment.h"

#include <numeric>

#include "support/scalar_types.h"
#include "target/target.h"
#include "transforms/calls.h"

namespace polyc::driver {
namespace {

/// The lanes of a `distribute` that shifts each row onto whole vectors, and 1 for any other call.
std::int64_t shifted_lanes(const ir::Expr& call) {
    if (call->name != "distribute") return 1;
    return located_at(call->where, [&] {
        const transforms::Call matched(call, transforms::require_transform(call).signature);
        const auto levels = transforms::to_levels(matched.value("levels"));
        const bool shifts = !matched.text("align").empty() && !levels.empty();
        return shifts ? std::max<std::int64_t>(levels.back().length.value_or(1), 1) : 1;
    });
}

}  // namespace

bool depends_on_alignment(const ir::Kernel& kernel) {
    return kernel.hardware.copies_boxes() ||
           any_of(kernel.inames, [](const auto& entry) { return entry.second.tag.kind == ir::Tag::Kind::Vector; });
}

std::optional<std::int64_t> least_useful_divisor(const ir::Kernel& kernel, const std::vector<ir::Expr>& calls) {
    if (depends_on_alignment(kernel) || kernel.auto_scheduled_at) return 1;
    // Rows that are shifted get whole vectors at any length, so half a vector is no better than none.
    std::optional<std::int64_t> least;
    for (const auto& call : calls)
        if (transforms::may_tag_vectors(call)) least = std::gcd(least.value_or(0), shifted_lanes(call));
    return least;
}

ir::Values stride_divisors(const ir::Kernel& kernel, const ir::Values& sizes, std::int64_t least_useful) {
    // For an output whose type is still to be inferred.
    constexpr std::int64_t usual_lanes = 8;
    ir::Values divisors;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& array = kernel.variable(name);
        const auto lanes =
            array.type ? gpu_vector_bytes / static_cast<std::int64_t>(size_of(*array.type)) : usual_lanes;
        const auto is_useful = [&](const ir::Expr& stride) {
            return least_useful == 1 || evaluate(stride, sizes).value_or(0) % std::min(least_useful, lanes) == 0;
        };
        const auto add_sizes_in = [&](const ir::Expr& factor) {
            // A quotient, as in the rows of packed values, keeps only what its divisor leaves.
            constexpr std::int64_t largest_divisor = 256;
            const std::int64_t most = has_node(factor, ir::Op::FloorDivide) ? lanes * largest_divisor : lanes;
            for (const auto& size : variables_in(factor))
                if (sizes.contains(size) && sizes.at(size) % 2 == 0)
                    divisors[size] = std::max(divisors[size], std::gcd(sizes.at(size) % most, most));
        };
        for (const auto& stride : array.argument().strides)
            if (is_useful(stride)) add_sizes_in(stride);
        if (array.shape.size() < 2 || !is_useful(array.shape.back())) continue;
        add_sizes_in(array.shape.back());
        // Rows of whole vectors keep all outer axes aligned.
        if (evaluate(array.shape.back(), sizes).value_or(1) % lanes == 0) continue;
        for (std::size_t axis = 1; axis + 1 < array.shape.size(); ++axis) add_sizes_in(array.shape[axis]);
    }
    return divisors;
}

}  // namespace polyc::driver
