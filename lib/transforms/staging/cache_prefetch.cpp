#include "transforms/calls.h"

namespace polyc::transforms {
namespace {

void prefetch_to_cache(ir::Kernel& kernel, const Call& call) {
    const Names arrays = call.names("var_names");
    const std::int64_t distance = call.integer("distance");
    constexpr std::int64_t longest_distance = std::int64_t{1} << 30;
    if (distance < 1 || distance > longest_distance)
        refuse({}, cat("the distance must be from 1 to 2**30 bytes, not {}", distance));
    for (const auto& array : arrays.names) {
        if (!contains(kernel.arguments, array) || !kernel.variable(array).is_array)
            Refusal({}, cat("there is no array argument '{}'", array)).suggest(array, kernel.arguments).raise();
        kernel.hardware.cache_prefetch.arrays.insert(array);
    }
    kernel.hardware.cache_prefetch.distance = distance;
    kernel.hardware.cache_prefetch.where = call.where();
}

const Declaration declared_prefetch_to_cache(
    "prefetch_to_cache(var_names: names, *, distance: integer = 3145728)", prefetch_to_cache,
    "Makes each block ask the L2 cache for cells that a later block will read.");

}  // namespace
}  // namespace polyc::transforms
