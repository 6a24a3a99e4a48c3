#pragma once

// What a schedule can ask of a temporary's storage: an order of axes, padding, and to share it.

#include "schedule/plan.h"

namespace polyc::schedule {

/// One axis of a temporary's storage.
struct StorageAxis {
    std::vector<ir::Expr> indices;    ///< By access.
    ir::Expr extent;                  ///< Null if it has no end.
    std::optional<std::size_t> kept;  ///< The axis of the user's that it is, if its subscripts stay as written.
};

/// Orders and pads the storage axes that each of a variable's own axes has become.
std::vector<StorageAxis> arranged(const ir::Variable& variable, const std::vector<std::vector<StorageAxis>>& parts,
                                  std::size_t access_count);

/// Makes one variable of the laid-out temporaries that name the same storage. Their versions keep their values apart,
/// so the legality check finds any that would be overwritten.
void share_storage(Plan& plan);

}  // namespace polyc::schedule
