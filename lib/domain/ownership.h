#pragma once

// Kernels outlive the compilation that made their sets, and threads share them. So a compilation works on its own copy
// of each such set. It does so in the thread that made the set too, and thus no result depends on who compiles.

#include <isl/set.h>
#include <isl/val.h>

#include <memory>
#include <string>
#include <vector>

#include "domain/context.h"

namespace polyc {

/// Any thread may destroy it.
using SharedSet = std::shared_ptr<isl_set>;

/// Takes a set of the current context.
SharedSet share(isl_set* owned);
/// The set itself if it is in the current context, or else a copy there. It must be called outside any query.
SharedSet local(const SharedSet& set);

using OwnedValue = std::unique_ptr<isl_val, Freer<isl_val_free>>;
using OwnedPiece = std::unique_ptr<isl_basic_set, Freer<isl_basic_set_free>>;

template <class Visit>
void for_each_piece(const IslQuery& query, isl_set* set, Visit visit) {
    const std::unique_ptr<isl_basic_set_list, Freer<isl_basic_set_list_free>> list(
        query.checked(isl_set_get_basic_set_list(set)));
    for (int i = 0; i < isl_basic_set_list_size(list.get()); ++i)
        visit(OwnedPiece(query.checked(isl_basic_set_list_get_at(list.get(), i))));
}

/// A space that has these parameters and no dimensions.
isl_space* space_of(isl_ctx* context, const std::vector<std::string>& names);
/// The parameters of a set, with those that it no longer constrains.
std::vector<std::string> parameters_of(isl_set* set);

}  // namespace polyc
