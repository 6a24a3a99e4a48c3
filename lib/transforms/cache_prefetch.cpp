#include "transforms/transforms.h"

namespace polyc::transforms {

void prefetch_to_cache(ir::Kernel& kernel, const Names& arrays, const CachePrefetchOptions& options,
                       const Location& at) {
    constexpr std::int64_t longest_distance = std::int64_t{1} << 30;
    if (options.distance < 1 || options.distance > longest_distance)
        refuse({}, cat("the distance must be from 1 to 2**30 bytes, not {}", options.distance));
    for (const auto& array : arrays.names) {
        if (!contains(kernel.arguments, array) || !kernel.variable(array).is_array)
            Refusal({}, cat("there is no array argument '{}'", array)).suggest(array, kernel.arguments).raise();
        kernel.cache_prefetch.arrays.insert(array);
    }
    kernel.cache_prefetch.distance = options.distance;
    kernel.cache_prefetch.where = at;
}

}  // namespace polyc::transforms
