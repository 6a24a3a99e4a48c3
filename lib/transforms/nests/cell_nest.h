#pragma once

// A loop nest, seen as the cells that it writes and the steps in which it writes them. The transforms of this folder
// prove their new order in these terms, and then put instructions with new stamps in the nest's place.

#include "transforms/edits.h"

namespace polyc::transforms {

/// What stands in a restated instruction for its step, and for each coordinate of its cell.
inline const std::string nest_step = "#step";
std::string cell_coordinate(std::size_t axis);

/// Where `first` and then `second` touch one value, and one of them writes. Their names end in 'a and 'b.
struct CellDependence {
    std::size_t first;
    std::size_t second;
    std::string variable;
    Set pairs;
};

/// The instructions inside one loop. The loops outside it count as parameters.
class CellNest {
  public:
    /// Refuses a nest that does not write arrays of one rank at affine subscripts. If there are `ids`, it has only
    /// those instructions, as if they had a loop of their own.
    CellNest(ir::Kernel kernel, const std::string& loop, const NameSet& ids = {});

    /// In it the nest has a time of its own, and a scalar that inner loops read is an array.
    const ir::Kernel& kernel() const { return kernel_; }
    const std::string& loop() const { return loop_; }
    const Inames& outer() const { return outer_; }
    /// Where its instructions start among the kernel's.
    std::size_t position() const { return position_; }
    /// With their rules applied.
    const std::vector<Instruction>& members() const { return members_; }
    /// Those that it writes.
    const NameSet& arrays() const { return arrays_; }
    const NameSet& scalars() const { return scalars_; }
    std::size_t rank() const { return rank_; }

    /// The subscripts that a member writes, or that the next one in its loops writes if its own target is a scalar.
    const std::vector<Expr>& cell_of(std::size_t member) const { return cells_[member]; }
    /// Its reads of the arrays that the nest writes.
    std::vector<Expr> reads_of(const Instruction& member) const;
    /// How far such a read is from its member's cell. Refuses one for which that is not a constant.
    std::vector<std::int64_t> distance_of(std::size_t member, const Expr& read) const;
    Expr array_cell(const std::string& array, std::vector<Expr> subscripts) const;
    /// Whether it is a temporary that starts anew in each iteration of the nest's loop.
    bool lives_for_one_step(const std::string& array) const;
    /// Refuses a nest that has such an array.
    void require_lasting_arrays() const;

    /// The member with the coordinates of its cell in place of its loops, and with `nest_step` for `step` unless that
    /// is null. Nothing unless these tell its iterations apart.
    std::optional<Instruction> restated(std::size_t member, const Expr& step) const;
    /// Among restated members, within one iteration of the outer loops.
    std::vector<CellDependence> dependences(const std::vector<Instruction>& restated) const;
    /// The cells of an array that restated members write, in any step.
    static Set written_cells(const std::string& array, const std::vector<Instruction>& restated);
    /// Cells that are safe to read, with all that they touch. Those of an argument are all of it, which is easy to
    /// test.
    Set usable_cells(const std::string& array, const std::vector<Instruction>& restated) const;
    /// Where two restated instructions have the same coordinate.
    static Set alike_in(const std::string& coordinate);

    [[noreturn]] void refuse_member(const Instruction& member, const std::string& reason) const;

  private:
    void check_member(const Instruction& member);
    void part_from_neighbours();
    void spread_scalar(const Instruction& writer);
    std::vector<Expr> find_cell(std::size_t member) const;

    ir::Kernel kernel_;
    std::string loop_;
    Inames outer_;
    std::size_t position_ = 0;
    std::vector<Instruction> members_;
    std::vector<std::vector<Expr>> cells_;
    NameSet arrays_;
    NameSet scalars_;
    std::size_t rank_ = 0;
};

/// The instruction with these values for some names, in its expressions and in its domain.
Instruction with_values(Instruction instruction, const std::map<std::string, Affine>& values);

/// For `with_values`, these in place of a cell's coordinates.
std::map<std::string, Affine> as_coordinates(const std::vector<Affine>& cell);
/// Where a cell is one of a set.
Set holding(const Set& cells, const std::vector<Affine>& cell);

}  // namespace polyc::transforms
