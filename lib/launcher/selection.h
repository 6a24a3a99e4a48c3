#pragma once

// Which variants a launcher holds.

#include "launcher/conditions.h"
#include "launcher/launcher.h"

namespace polyc::launcher {

struct Candidate {
    std::shared_ptr<const driver::Variant> variant;
    std::string schedule;
    /// The index scalars that it was made for. Empty if it was made for any.
    ir::Values made_for;
    Conditions conditions;
    bool has_wide_inames = false;
    bool needs_aligned_arrays = false;
    bool is_in_place = false;
    /// That of `width_after_schedule`, if its indices have 32 bits.
    std::optional<driver::IndexWidth> own_width;
};

struct Selection {
    /// Before any schedule, with its arguments typed and in the host's order. An index scalar has the widest type of
    /// any candidate's.
    ir::Kernel kernel;
    NameSet written;
    /// From each input to the output that is the same array in a call in place.
    std::map<std::string, std::string> aliases;
    driver::IndexWidth width;
    /// In the order that a call tries them.
    std::vector<Candidate> candidates;
};

Selection select_variants(const Function& function, const Request& request);

}  // namespace polyc::launcher
