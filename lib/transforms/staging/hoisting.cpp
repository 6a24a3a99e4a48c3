#include "transforms/staging/hoisting.h"

namespace polyc::transforms {

NameSet loops_that_stay_outside(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer,
                                const NameSet& sweep) {
    NameSet staying;
    std::vector<std::string> further_in;  // The copy's loops inside the one at hand.
    for (auto iname = user.inames.rbegin(); iname != user.inames.rend(); ++iname) {
        const ir::Tag& tag = kernel.tag(*iname);
        if (tag.is_hardware() || tag.is_lane() || sweep.contains(*iname)) continue;
        if (!outer.contains(*iname)) {
            const auto would_be_left = [&](const ir::Instruction& other) {
                return other.has_iname(*iname) &&
                       !all_of(further_in, [&](const std::string& inner) { return other.has_iname(inner); });
            };
            if (!any_of(kernel.instructions, would_be_left) ||
                (user.domain & kernel.context()).range(Affine::name(*iname)).length())
                continue;
            staying.insert(*iname);
        }
        further_in.push_back(*iname);
    }
    return staying;
}

}  // namespace polyc::transforms
