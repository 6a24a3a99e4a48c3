#pragma once

// Pipelines deal the checked order of a launch out to two roles. Both go through the same loops. In each turn of a
// pipeline's, producers claim a slot of its ring, fill it and publish it, and consumers acquire it, read it and release
// it. Every wait is for something that comes earlier in the checked order, so none can deadlock.

#include "codegen/cuda/pipelines/box_loads.h"

namespace polyc::codegen {

class RingLowering {
  public:
    /// For all the pipelines of a launch, of which there may be none.
    RingLowering(std::size_t launch, FunctionState& state);

    bool has_rings() const { return !rings_.empty(); }
    /// Whether its body is a turn of a ring. That of the launch is one for each block.
    bool has_turns(const schedule::LoopNode& node) const;
    /// Whether a role runs an instruction in its loops. One that is a part of a box runs in neither.
    bool runs_in_role(std::size_t instruction, bool is_producer) const;

    /// These take a role's code for such a node. The consumers come first, since their products choose the swizzles.
    Block consume(const schedule::LoopNode& node, For loop) const;
    Block consume(const schedule::LoopNode& node, Block body) const;
    Block produce(const schedule::LoopNode& node, Block body, const Scope& scope);

    /// The whole function, from all that each role does.
    Block assemble(Block producers, Block consumers);

  private:
    struct OneRing {
        const schedule::Pipeline* pipeline;
        ir::Expr cell;
        std::vector<BoxLoad> boxes;

        const ir::PipelineWish& wish() const { return pipeline->wish; }
    };

    void size_producers();
    bool uses_engine(const OneRing& ring, const BoxLoad& box) const;
    /// Whether threads write to its slots, and not only the copy engine.
    bool has_own_writes(const OneRing& ring) const;
    void produce_turn(const OneRing& ring, Block& body, const Scope& scope);

    FunctionState& state_;
    std::vector<OneRing> rings_;
    std::string thread_;
    bool has_late_copies_ = false;  ///< Their slots are published in a later turn.
};

}  // namespace polyc::codegen
