#include "runtime/emu/timeline.h"

#include <algorithm>

#include "support/text.h"

namespace polyc::runtime::emu {

Index3 position_in(const Dim3& box, std::uint64_t number) {
    return {static_cast<unsigned>(number % box[0]), static_cast<unsigned>(number / box[0] % box[1]),
            static_cast<unsigned>(number / box[0] / box[1])};
}

void Timeline::begin_block(const Index3& block) {
    pass_barrier();
    block_start_ = epoch_start_;
    blocks_.push_back({block_start_, block});
}

std::string Timeline::describe(Moment moment) const {
    const auto next = std::ranges::upper_bound(blocks_, moment, {}, &BlockStart::moment);
    const Index3 block = (next - 1)->block;
    const Index3 thread = position_in(block_size_, moment % emulated_gpu.most_threads());
    return cat("thread ({},{},{}) of block ({},{},{})", thread.x, thread.y, thread.z, block.x, block.y, block.z);
}

}  // namespace polyc::runtime::emu
