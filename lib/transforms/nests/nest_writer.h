#pragma once

// Puts launches in the place of a nest. Their instructions run in the order in which they are added.

#include "transforms/calls.h"
#include "transforms/nests/cell_nest.h"

namespace polyc::transforms {

/// Some loops, and the points that they visit.
struct LoopSpace {
    Inames loops;
    Set domain;

    /// With the other's loops inside.
    LoopSpace operator*(const LoopSpace& inner) const;
    LoopSpace where(const Set& condition) const { return {loops, domain & condition}; }
};

/// A count from 0, as the threads of a block share it.
struct ThreadRange {
    LoopSpace space;
    Affine value;
    /// Also the points past its end, where threads have nothing left to do.
    Set rounded_up;
};

/// A count for each axis of an array.
struct ThreadBox {
    LoopSpace space;
    std::vector<Affine> values;
    Set rounded_up;
};

class NestWriter {
  public:
    NestWriter(ir::Kernel& kernel, const CellNest& nest, Location at);

    ir::Kernel& kernel() const { return kernel_; }
    /// The loops around the nest.
    const LoopSpace& outer() const { return outer_; }

    /// Named after the nest's loop and its `role`.
    std::string add_loop(const std::string& role, const ir::Tag& tag = {});
    /// Neighbours go to neighbouring threads of `axis`, or with `in_runs` to one thread.
    ThreadRange add_range(const std::string& role, std::int64_t length, std::int64_t threads, int axis,
                          bool in_runs = false);
    /// The last axis that is longer than 1 goes along l.0, and the one before it along l.1.
    ThreadBox add_box(const std::string& role, const std::vector<std::int64_t>& lengths, std::int64_t x,
                      std::int64_t y);
    /// With the type of `model`. Returns a cell of it that has yet to get its subscripts, and that lives for one
    /// iteration of `loops`.
    Expr add_temporary(const std::string& model, const std::string& suffix, ir::AddressSpace space,
                       std::vector<Expr> shape, const Inames& loops);

    /// The instructions from here on run after all those so far, and for each value of a `turn` that the host counts.
    void start_part(const Affine& turn = {});
    /// The same inside the part, for each value of a `step` that loops of the blocks count.
    void start_stage(const Affine& step = {});
    void add(Instruction instruction, const LoopSpace& space);
    void add_copy(const std::string& id, const Expr& target, const Expr& value, const LoopSpace& space);
    /// Sets each cell of a box to `source` where `is_needed` holds, and else to 0.
    void add_fill(const Expr& target, const Expr& source, const Set& is_needed, const LoopSpace& blocks,
                  const ThreadBox& box);
    /// A launch that runs restated instructions, which have no steps, in a thread for each cell.
    void add_pointwise_launch(const std::vector<Instruction>& restated);
    void end_launch(const LoopSpace& host);
    /// Makes what waited for the nest wait for its replacement.
    void finish();

    /// A superset of `points`, over these loops, that is one piece if that leaves each loop its ends.
    Set around(const Set& points, const Inames& loops) const;

  private:
    void append_instruction(Instruction instruction);

    ir::Kernel& kernel_;
    const CellNest& nest_;
    Location at_;
    LoopSpace outer_;
    std::size_t next_position_;
    /// What the next instruction waits for.
    std::vector<std::string> latest_;
    /// The instructions that waited for the nest.
    NameSet followers_;
    std::int64_t part_ = 0;
    std::int64_t stage_ = 0;
    Affine turn_;
    Affine step_;
};

/// Refuses one of these arguments if it is not positive, or far too large.
void require_tile_lengths(const Call& call, const std::vector<std::string>& names);

std::vector<Expr> as_subscripts(const std::vector<Affine>& values);

}  // namespace polyc::transforms
