#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/emu/abi.h"
#include "runtime/launch.h"
#include "target/target.h"

namespace polyc::runtime::emu {

/// Who did something and when: `epoch * emulated_gpu.most_threads() + thread`. Zero is nobody, never.
using Moment = std::uint64_t;

/// The position of the `number`th cell of a box, with x running fastest.
Index3 position_in(const Dim3& box, std::uint64_t number);

/// Which moments of a launch a GPU would keep in order. Blocks run one after another here, and each start of a block
/// and each barrier begins an epoch, so one counter is enough.
class Timeline {
  public:
    explicit Timeline(const Dim3& block_size) : block_size_(block_size) {}

    void begin_block(const Index3& block);
    void pass_barrier() { now_ = epoch_start_ += emulated_gpu.most_threads(); }
    void switch_to(unsigned thread) { now_ = epoch_start_ + thread; }

    Moment now() const { return now_; }
    /// That of another thread of this block.
    Moment now_in(unsigned thread) const { return epoch_start_ + thread; }
    bool is_in_this_block(Moment moment) const { return moment >= block_start_; }
    /// Whether it is another thread's of this block, with no barrier since.
    bool is_unordered_in_block(Moment moment) const { return moment >= epoch_start_ && moment != now_; }

    /// Such as "thread (3,0,0) of block (1,0,0)".
    std::string describe(Moment moment) const;

  private:
    struct BlockStart {
        Moment moment;
        Index3 block;
    };

    Dim3 block_size_;
    std::vector<BlockStart> blocks_;
    Moment block_start_ = 0;
    Moment epoch_start_ = 0;
    Moment now_ = 0;
};

}  // namespace polyc::runtime::emu
