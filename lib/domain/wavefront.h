#pragma once

// isl's scheduler, asked for one affine time under which no two iterations of the same moment depend on each other.

#include "domain/set.h"

namespace polyc {

struct LoopNest {
    std::vector<std::string> loops;
    /// Over its loops. All other names are parameters.
    Set iterations;
};

struct NestDependence {
    std::size_t first;
    std::size_t second;
    /// Over the loops of the first with the suffix 'a, and those of the second with 'b.
    Set pairs;
};

/// For each nest, a time in terms of its loops and the parameters, which grows along every dependence. Nothing if
/// there is none.
std::optional<std::vector<Affine>> find_wavefront(const std::vector<LoopNest>& nests,
                                                  const std::vector<NestDependence>& dependences);

}  // namespace polyc
