#pragma once

// One piece of a set as plain rows of numbers, which belong to no context of isl.

#include <optional>

#include "domain/affine.h"
#include "domain/ownership.h"

namespace polyc {

struct Polyhedron {
    /// Each term is a column and its coefficient.
    using Terms = std::vector<std::pair<int, std::int64_t>>;
    /// Its sum is 0, or is not negative.
    struct Row {
        std::int64_t constant = 0;
        Terms named;
        Terms hidden;
        bool is_equality = false;
    };

    std::vector<std::string> names;
    /// Columns for which some value has to exist. A floor is one, between two inequalities.
    int hidden_columns = 0;
    std::vector<Row> rows;
};

Polyhedron to_polyhedron(const Conjunction& constraints);
/// Nothing if one of its numbers needs more than 64 bits.
std::optional<Polyhedron> to_polyhedron(const IslQuery& query, isl_basic_set* piece,
                                        const std::vector<std::string>& names);
isl_set* to_isl(const Polyhedron& piece, isl_ctx* context);

std::optional<std::int64_t> to_integer(const OwnedValue& value);

}  // namespace polyc
