#pragma once

// A pipeline deals the checked order of a launch out to two roles. Both go through the same loops. In each turn of the
// pipeline's, producers claim a slot of the ring, fill it and publish it, and consumers acquire it, read it and release
// it. Every wait is for something that comes earlier in the checked order, so none can deadlock.

#include "codegen/cuda/pipelines/box_loads.h"

namespace polyc::codegen {

class RingLowering {
  public:
    RingLowering(const schedule::Pipeline& pipeline, FunctionState& state);

    const schedule::Pipeline& pipeline() const { return pipeline_; }

    /// Whether an instruction is lowered as a part of a box, and not in its loops.
    bool is_in_box(std::size_t instruction) const;

    /// These take the role's loop, or its body. The consumers come first, since their products choose the swizzles.
    Block consume(For loop) const;
    Block produce(Block body, const Scope& scope);

    /// The whole function, from all that each role does.
    Block assemble(Block producers, Block consumers);

  private:
    void size_producers(bool copy_boxes_themselves);

    FunctionState& state_;
    const schedule::Pipeline& pipeline_;
    const ir::PipelineWish& wish_;
    ir::Expr ring_;
    std::string thread_;
    std::vector<BoxLoad> boxes_;
    bool has_copies_ = false;
    bool has_own_writes_ = false;  ///< Of threads, and not of the copy engine.
};

}  // namespace polyc::codegen
