#pragma once

// What a trace says of an access, in the terms of the kernel and its schedule.

#include "explain/subject.h"
#include "explain/tracing/trace.h"

namespace polyc::explanation {

/// Why a lane moves no more bytes at once.
enum class WidthLimit { Hardware, NoVectorLoop, FewLanes, OneCell, Stride, Data, Alignment, Edge, Overlap, Kind };

std::string_view to_string(WidthLimit limit);
std::string_view to_string(AccessKind kind);
std::string_view to_string(Level level);

struct AccessReport : AccessTrace {
    std::string text;  ///< As the user wrote it, if the user did.
    /// Null for the scratch of a reduction.
    const ir::Instruction* instruction = nullptr;
    /// For each iname that moves it, by how many cells a step does on average.
    std::map<std::string, double> strides;
    WidthLimit width_limit = WidthLimit::Kind;

    const std::string& array() const { return cell->name; }
    double cost_per_request() const { return cost / requests; }
    double least_per_request() const { return least_cost / requests; }
    /// A row that only starts in the middle of a sector is not.
    bool is_uncoalesced() const {
        return level == Level::Global && cost > 1.5 * least_cost && cost - least_cost > requests;
    }
    double bank_conflicts() const { return level == Level::Shared ? cost - least_cost : 0; }
};

AccessReport describe_access(const Subject& subject, std::size_t function, const AccessTrace& trace);

}  // namespace polyc::explanation
