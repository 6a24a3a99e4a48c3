#include "codegen/cuda/matrices/factor_tiles.h"

#include "codegen/cuda/swizzles.h"
#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;
using ir::Op;
using ir::variable;

constexpr std::int64_t warps_in_a_group = 4;

/// A factor's part of one instruction, as a box in its tile.
class FactorBox {
  public:
    /// Of a warp's 8 rows or columns.
    FactorBox(const Product& product, Side side, const Scope& scope)
        : state_(scope.state()),
          product_(product),
          cell_(side == Side::Left ? product.left : product.right),
          scope_(knowing(scope, product.all_loops())) {
        corner_[product.term.iname] = integer(0);
        if (side == Side::Left) {
            across_ = make(Op::Modulo, {variable(product.y), integer(lanes_along_y)});
            corner_[product.y] = variable(product.y) - across_;
        } else {
            across_ = integer(2) * variable(product.x) + variable(product.column.iname);
            corner_[product.x] = corner_[product.column.iname] = integer(0);
        }
    }

    /// Takes in a loop, or a part of a thread's iname, that goes `distance` rows or columns further.
    void extend(const std::string& iname, const Expr& count, std::int64_t distance) {
        across_ = across_ + integer(distance) * count;
        corner_[iname] = simplify(variable(iname) - count);
    }

    bool is_in_tile() const {
        return cell_->op == Op::Element && tile().space == ir::AddressSpace::Local && cell_->args.size() >= 2 &&
               all_of(cell_->args, ir::is_index);
    }
    const ir::Variable& tile() const { return state_.kernel.variable(cell_->name); }
    const ir::Substitution& corner() const { return corner_; }

    /// Whether the last two subscripts go `down` and `along` from the corner's, and the others stay.
    bool lies(const Expr& down, const Expr& along) const {
        const std::vector<Expr> first = substitute(cell_, corner_)->args;
        for (std::size_t axis = 0; axis < first.size(); ++axis) {
            const Expr step = axis + 1 == first.size() ? along : axis + 2 == first.size() ? down : integer(0);
            if (!are_equal(cell_->args[axis], first[axis] + step, scope_)) return false;
        }
        return true;
    }

    FactorLayout layout() const {
        const Expr term = variable(product_.term.iname);
        if (!is_in_tile()) return FactorLayout::Other;
        if (lies(across_, term)) return FactorLayout::AlongRows;
        return product_.factors->can_transpose() && lies(term, across_) ? FactorLayout::Transposed
                                                                        : FactorLayout::Other;
    }

    /// Whether the corner's subscript on the axis `from_last` is a multiple of `cells`.
    bool starts_at_multiple(std::size_t from_last, std::int64_t cells) const {
        const Expr index = substitute(cell_->args[cell_->args.size() - 1 - from_last], corner_);
        return known_divisor(simplify(index, scope_.ranges()), cells, {}) == cells;
    }

  private:
    FunctionState& state_;
    const Product& product_;
    Expr cell_;
    Scope scope_;
    Expr across_;
    ir::Substitution corner_;
};

FactorBox box_of_group(const Product& product, Side side, const std::optional<FixedLoop>& groups, const Scope& scope) {
    const auto& axes = scope.state().plan.placements[product.update - scope.state().kernel.instructions.data()].axes;
    const std::string& warp = axes[schedule::first_thread_axis + 2];
    const Expr place_in_group = make(Op::Modulo, {variable(warp), integer(warps_in_a_group)});
    FactorBox box(product, side, scope);
    if (side == Side::Left) box.extend(product.row.iname, variable(product.row.iname), lanes_along_y);
    if (side == Side::Right && groups) box.extend(groups->iname, variable(groups->iname), lanes_along_y);
    box.extend(warp, place_in_group, side == Side::Left ? 2 * lanes_along_y : 0);
    return box;
}

}  // namespace

FactorLayout layout_for_warps(const Product& product, Side side, const Scope& scope) {
    const FactorBox box(product, side, scope);
    const FactorLayout layout = product.factors->bytes() <= 4 ? box.layout() : FactorLayout::Other;
    const std::int64_t chunk = swizzle::chunk_bytes / product.factors->bytes();
    if (layout == FactorLayout::Other || box.tile().shape.back()->integer % chunk != 0 ||
        !box.starts_at_multiple(0, chunk))
        return FactorLayout::Other;
    if (swizzle::fits(box.tile())) scope.state().swizzled.insert(box.tile().name);
    return layout;
}

std::string obstacle_for_groups(const Product& product, Side side, const std::optional<FixedLoop>& groups,
                                const Scope& scope) {
    const FactorBox box = box_of_group(product, side, groups, scope);
    if (!box.is_in_tile()) return "must be a cell of a tile in local memory, from add_prefetch or precompute";
    const FactorLayout layout = box.layout();
    const std::string& name = box.tile().name;
    if (layout == FactorLayout::Other)
        return cat("must be a box of '{}' that four neighbouring warps share{}", name,
                   product.factors->can_transpose() ? "" : ", with its terms along the rows");
    if (!swizzle::fits(box.tile())) return cat("is in '{}', which {}", name, swizzle::demand);
    const std::int64_t panel = swizzle::panel_bytes / product.factors->bytes();
    if (!box.starts_at_multiple(1, swizzle::rows) ||
        !box.starts_at_multiple(0, layout == FactorLayout::Transposed ? panel : product.factors->terms))
        return cat("does not start at a multiple of {} rows and of a whole instruction's columns in '{}'",
                   swizzle::rows, name);
    return "";
}

Expr describe_factor(const Product& product, Side side, const std::optional<FixedLoop>& groups, const Scope& scope) {
    const FactorBox box = box_of_group(product, side, groups, scope);
    const ir::Variable& tile = box.tile();
    scope.state().swizzled.insert(tile.name);
    const bool is_transposed = box.layout() == FactorLayout::Transposed;
    const std::int64_t panel_distance = tile.shape[tile.shape.size() - 2]->integer * swizzle::panel_bytes;
    return intrinsic(Intrinsic::Factor,
                     {product.at(side == Side::Left ? product.left : product.right, box.corner(), scope),
                      ir::boolean(is_transposed), integer(is_transposed ? panel_distance : 0)});
}

}  // namespace polyc::codegen
