#pragma once

// A corner of an instruction's domain, in the user's own inames: who runs each point, and what flows between them.

#include "explain/subject.h"

namespace polyc::explanation {

struct DomainWindow {
    static constexpr std::int64_t most_columns = 48;
    static constexpr std::int64_t most_rows = 20;

    /// Its row and its column.
    using Place = std::pair<std::int64_t, std::int64_t>;
    struct Point {
        std::array<std::int64_t, 3> block = {};
        std::int64_t thread = 0;
        /// Points differ in it if a loop that a split made lies between them.
        std::vector<std::int64_t> tile;
    };

    const ir::Instruction* instruction = nullptr;
    /// With no iname for the rows, that of the columns wraps.
    std::string row_iname;
    std::string column_iname;
    /// The values at the first place, and those of the other inames at all places.
    ir::Values origin;
    std::map<Place, Point> points;
    /// From each write to the reads of its value.
    std::set<std::pair<Place, Place>> flows;
};

/// For a few of the user's instructions, those with most inames first.
std::vector<DomainWindow> domain_windows(const Subject& subject);

}  // namespace polyc::explanation
