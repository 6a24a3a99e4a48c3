#include "codegen/cuda/matrices/fragments.h"

#include "codegen/cuda/matrices/byte_tables.h"
#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;
using ir::Op;
using ir::variable;

Expr quotient(const Expr& value, std::int64_t divisor) {
    return make(Op::FloorDivide, {value, integer(divisor)});
}

Expr remainder(const Expr& value, std::int64_t divisor) {
    return make(Op::Modulo, {value, integer(divisor)});
}

class FragmentLoader {
  public:
    /// `pair` tells a left fragment's two rows apart, or the two halves of a right one.
    FragmentLoader(const Product& product, Side side, std::optional<FixedLoop> pair, const Scope& scope)
        : product_(product),
          side_(side),
          factor_(side == Side::Left ? product.left : product.right),
          pair_(std::move(pair)),
          scope_(scope),
          in_register_(product.factors->terms_in_a_register()),
          halves_(product.factors->terms / (lanes_along_x * in_register_)),
          y_(remainder(variable(product.y), lanes_along_y)) {}

    std::int64_t values() const { return in_register_ * halves_ * (pair_ ? 2 : 1); }

    Block load(const Expr& fragment) const {
        const FactorLayout layout = layout_for_warps(product_, side_, scope_);
        if (layout != FactorLayout::Other) return load_matrices(fragment, layout);
        auto looked_up = side_ == Side::Left ? look_up_fragment(product_, fragment, scope_) : std::nullopt;
        return looked_up ? std::move(*looked_up) : compute(fragment);
    }

  private:
    /// The factor for one of the warp's 8 rows or columns, and one term.
    Expr value_at(const Expr& across, const Expr& of_pair, const Expr& term, const Scope& scope) const {
        ir::Substitution values = {{product_.term.iname, term}};
        if (pair_) values[pair_->iname] = of_pair;
        if (side_ == Side::Left) {
            values[product_.y] = variable(product_.y) - y_ + across;
        } else {
            values[product_.x] = quotient(across, 2);
            values[product_.column.iname] = remainder(across, 2);
        }
        return product_.at(factor_, values, scope);
    }

    /// Which of the pair, and which half of the terms, a register holds.
    std::pair<Expr, Expr> parts_of(const Expr& register_number) const {
        if (side_ == Side::Left) return {remainder(register_number, 2), quotient(register_number, 2)};
        return {remainder(quotient(register_number, halves_), 2), remainder(register_number, halves_)};
    }

    /// Lane 8i + r gives the address of row r of the matrix for register i.
    Block load_matrices(const Expr& fragment, FactorLayout layout) const {
        const Expr lane = variable(product_.x) + integer(lanes_along_x) * y_;
        const Expr row = remainder(lane, lanes_along_y);
        const auto [of_pair, half] = parts_of(quotient(lane, lanes_along_y));
        const Expr first_term = integer(lanes_along_x * in_register_) * half;
        const bool is_transposed = layout == FactorLayout::Transposed;
        const Expr cell = is_transposed ? value_at(integer(0), of_pair, first_term + row, scope_)
                                        : value_at(row, of_pair, first_term, scope_);
        return {perform(Intrinsic::LoadMatrices, {ir::boolean(is_transposed), fragment, cell})};
    }

    Block compute(const Expr& fragment) const {
        FunctionState& state = scope_.state();
        const FixedLoops loops = {{state.new_name("half"), 0, halves_ - 1},
                                  {state.new_name(side_ == Side::Left ? "row" : "group"), 0, pair_ ? 1 : 0},
                                  {state.new_name("part"), 0, in_register_ - 1}};
        const Expr half = variable(loops[0].iname);
        const Expr of_pair = variable(loops[1].iname);
        const Expr part = variable(loops[2].iname);
        const Expr word = side_ == Side::Left ? integer(2) * half + of_pair : integer(halves_) * of_pair + half;
        const Expr term = integer(in_register_) * (integer(lanes_along_x) * half + variable(product_.x)) + part;
        const Expr value = value_at(y_, of_pair, term, inside(scope_, loops));
        const auto set = [&](const Expr& vector, const Expr& to) {
            const Expr lane =
                ir::make({.op = Op::Lane, .type = vector->type, .args = {vector, integer(in_register_) * word + part}});
            return unrolled(loops, {{Assign{lane, to}}});
        };
        // 16-bit floats are rounded two at a time.
        if (!product_.factors->can_transpose() || value->op != Op::Cast || value->args[0]->type != Type::F32)
            return set(fragment, value);
        const Storage exact{state.new_name(fragment->name + "_unrounded"), Type::F32, {}, values()};
        Block block = {{Declare{exact}}};
        append(block, set(local_cell(exact.name, exact.type), value->args[0]));
        block.push_back(
            {Assign{fragment, intrinsic(Intrinsic::Rounded, {local_cell(exact.name, exact.type)}, fragment->type)}});
        return block;
    }

    const Product& product_;
    Side side_;
    Expr factor_;
    std::optional<FixedLoop> pair_;
    Scope scope_;
    std::int64_t in_register_;
    std::int64_t halves_;
    Expr y_;
};

Expr load_fragments(const Product& product, Side side, const std::optional<FixedLoop>& pair, const FixedLoops& steps,
                    const Scope& scope, Block& block, const Set& interior = {}) {
    const FragmentLoader loader(product, side, pair, inside(scope, steps));
    Storage storage{
        scope.state().new_name(side == Side::Left ? "left" : "right"), product.factors->type, {}, loader.values()};
    std::vector<Expr> indices;
    for (const auto& step : steps) {
        storage.extents.push_back(step.length());
        indices.push_back(variable(step.iname) - integer(step.first));
    }
    Expr fragment = local_cell(storage.name, storage.type, indices);
    block.push_back({Declare{.storage = storage, .is_zeroed = true}});
    append(block, apart_where(interior, scope, [&](const Scope& at) {
               return unrolled(steps, FragmentLoader(product, side, pair, inside(at, steps)).load(fragment));
           }));
    return fragment;
}

}  // namespace

Expr load_left_fragments(const Product& product, const FixedLoops& steps, const Scope& scope, Block& block,
                         const Set& interior) {
    return load_fragments(product, Side::Left, product.row, steps, scope, block, interior);
}

Expr load_right_fragment(const Product& product, const std::optional<FixedLoop>& pair, const Scope& scope,
                         Block& block) {
    return load_fragments(product, Side::Right, pair, {}, scope, block);
}

}  // namespace polyc::codegen
