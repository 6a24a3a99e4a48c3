#pragma once

// The easy cases of Pugh's Omega test, in 64-bit integers. Nearly all questions about split loops are such cases, and
// isl, whose numbers may have any size, takes many times as long for them. An answer is exact, or there is none.

#include "domain/polyhedron.h"
#include "domain/set.h"

namespace polyc {

/// Where all of them hold.
using Intersection = std::vector<const Polyhedron*>;

/// Whether it has an integer point.
std::optional<bool> has_point(const Intersection& parts);
/// The ends of the values of a name. Nothing if it has none.
std::optional<Interval> ends_of(const Intersection& parts, const std::string& name);

}  // namespace polyc
