// use_tensor_cores: tags the loop whose terms the tensor cores add up, and gives them whole tiles to work on.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"
#include "transforms/staging/tile_padding.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

/// `factor` where the condition holds, and else a zero of its type.
Expr zero_unless(const Expr& condition, const Expr& factor) {
    const auto guarded = [&](const Expr& value) { return make(Op::Select, {condition, value, ir::integer(0)}); };
    if (factor->op == Op::Element) return ir::make({.op = Op::Cast, .name = factor->name, .args = {guarded(factor)}});
    if (factor->op == Op::Cast || (factor->op == Op::Call && factor->name == "tf32"))
        return with_args(factor, {guarded(factor->args[0])});
    return guarded(factor);
}

/// A value that only chooses between an array's cells and zero is computed in a wider type, but fits the array's own.
Expr in_type_of_its_array(const Expr& value) {
    const auto array = ir::array_chosen_from(inline_rules(value));
    return array && inline_rules(value)->op == Op::Select ? ir::make({.op = Op::Cast, .name = *array, .args = {value}})
                                                          : value;
}

/// Adds rows and columns, whose sums nobody reads, and terms in which both factors are zero. Where the sums of a tile
/// have different terms, as under a mask, only one factor can be zero.
class WholeTiles {
  public:
    WholeTiles(ir::Kernel& kernel, Instruction& update, std::string terms)
        : kernel_(kernel),
          update_(update),
          terms_(std::move(terms)),
          given_(update.domain),
          results_(start_of(kernel, update).domain) {}

    void add_rows_and_columns() {
        ir::Ranges loops;
        for (const auto& iname : start_of(kernel_, update_).inames)
            if (const ir::Tag tag = kernel_.tag(iname); tag.kind == ir::Tag::Kind::Thread || tag.is_unrolled())
                loops[iname] = whole_range(results_, iname);
        widen(kernel_, update_, loops);
        inner_ = to_name_set(keys(loops));
        for (const auto& [iname, range] : loops)
            if (range.low && range.high) boxed_.insert(iname);
    }

    /// Whether some sums of a tile lack terms that others have.
    bool has_ragged_terms() const { return !(given_.without(inner_) & results_ & kernel_.context()).implies(given_); }

    /// Returns the tiles that then need padding.
    NameSet add_terms() {
        const Interval range = whole_range(given_, terms_);
        if (!range.low || !range.high)
            refuse({}, cat("'{}' has no fixed length, so split it and name the inner part", terms_));
        boxed_.insert(terms_);
        update_.domain = (update_.domain.without(boxed_) & start_of(kernel_, update_).domain &
                          between(*range.low, Affine::name(terms_), *range.high))
                             .simplified();
        added_terms_ = (update_.domain & results_ & kernel_.context()) - given_;
        inner_.insert(terms_);
        update_.values[0] = with_zero_terms(inline_rules(update_.values[0]));
        return tiles_;
    }

  private:
    Expr with_zero_terms(const Expr& product) {
        if (product->op == Op::Add)
            return with_args(product, mapped(product->args, [&](const Expr& part) { return with_zero_terms(part); }));
        const std::vector<Expr> factors = mapped(product->args, in_type_of_its_array);
        const std::vector<Set> nonzero = mapped(factors, [&](const Expr& factor) { return added_terms_with(factor); });
        if (!(nonzero[0] & nonzero[1]).is_empty())
            Refusal({},
                    "the tensor cores give all sums of a tile the same terms, and no zeros in the factors can make "
                    "up for that here")
                .note(update_.where, "this is the sum")
                .help("sum over a rectangle, and make a factor 0 where a term is not wanted")
                .raise();
        const auto is_masked = [&](std::size_t side) {
            return !nonzero[side].is_empty() && nonzero[1 - side].is_empty();
        };
        return with_args(product, {with_zeros(factors[0], is_masked(0)), with_zeros(factors[1], is_masked(1))});
    }

    Interval whole_range(const Set& domain, const std::string& iname) const {
        const Interval used = (domain & kernel_.context()).range(Affine::name(iname));
        const auto& length = kernel_.inames.at(iname).length;
        return length && used.within(0, *length - 1) ? Interval{0, *length - 1} : used;
    }

    NameSet unused_loops(const Expr& factor) const {
        NameSet unused = inner_;
        rewrite(factor, [&](const Expr& node) {
            if (node->op == Op::Variable) unused.erase(node->name);
            return node;
        });
        return unused;
    }

    /// Where some sum of the tile has a term with the same value of this factor.
    Set where_needed(const Expr& factor) const { return given_.without(unused_loops(factor)); }

    /// Whether it only adds and multiplies scalar arguments and the cells of local tiles that can be padded.
    bool is_made_of_tiles(const Expr& factor) const {
        const auto fits = [&](const Expr& part) {
            if (part->op != Op::Element)
                return part->op == Op::Integer || part->op == Op::Float || is_made_of_tiles(part);
            const ir::Variable& array = kernel_.variable(part->name);
            if (!array.is_temporary()) return part->args.empty();
            return array.space == ir::AddressSpace::Local && find_plain_fill(kernel_, array.name) != nullptr &&
                   all_of(part->args, ir::is_affine);
        };
        return can_overflow(factor->op) && all_of(factor->args, fits);
    }

    /// The added terms in which a factor cannot be zero.
    Set added_terms_with(const Expr& factor) const {
        return is_padded_already(factor) || is_padded_at_added_terms(factor) ? Set::empty()
                                                                             : where_needed(factor) & added_terms_;
    }

    /// `is_masked` says that the other factor's zeros stand in for its own.
    Expr with_zeros(const Expr& factor, bool is_masked) {
        const bool is_tile = factor->op == Op::Element && find_plain_fill(kernel_, factor->name) != nullptr &&
                             kernel_.variable(factor->name).space != ir::AddressSpace::Private;
        if (is_padded_already(factor)) return factor;
        if (is_masked && is_tile) fill_all_that_is_read(kernel_, factor->name, CellsToFill::ThatTheKernelReads);
        if ((is_masked && is_tile) || is_padded_at_added_terms(factor)) return tiles_.insert(factor->name), factor;
        Set known = update_.domain & kernel_.context();
        // It may then be computed for the surplus rows or columns too.
        if (is_made_of_tiles(factor)) {
            for (const auto& name : ir::variables_read({.values = {factor}}))
                if (kernel_.variable(name).is_temporary()) tiles_.insert(name);
            known = known & results_.without(unused_loops(factor));
        }
        const Set test = where_needed(factor).given(known).simplified();
        return test.is_plainly_true() ? factor : zero_unless(ir::to_expr(test), factor);
    }

    bool is_padded_already(const Expr& factor) const {
        if (factor->op == Op::Cast) return is_padded_already(factor->args[0]);
        return factor->op == Op::Element && kernel_.variable(factor->name).temporary().is_padded;
    }

    bool is_padded_at_added_terms(const Expr& factor) const {
        if (factor->op != Op::Element || !all_of(factor->args, ir::is_affine) ||
            kernel_.variable(factor->name).space == ir::AddressSpace::Private)
            return false;
        const Instruction* fill = find_plain_fill(kernel_, factor->name);
        if (fill == nullptr) return false;
        Set filled = fill->domain;
        for (std::size_t axis = 0; axis < factor->args.size(); ++axis)
            filled = filled & may_be(make(Op::Equal, {fill->targets[0]->args[axis], factor->args[axis]}), true);
        return (filled & added_terms_).is_empty();
    }

    ir::Kernel& kernel_;
    Instruction& update_;
    std::string terms_;
    Set given_;
    Set results_;
    Set added_terms_;  ///< Of the sums that are read.
    NameSet inner_;
    NameSet boxed_;  ///< Those of them that have fixed ends.
    NameSet tiles_;
};

bool is_sum_of_products(const Expr& term) {
    return term->op == Op::Add ? all_of(term->args, is_sum_of_products) : term->op == Op::Multiply;
}

void require_product(ir::Kernel& kernel, const Instruction& update, const std::string& terms) {
    const bool is_sum = update.kind == Instruction::Kind::Update && update.step().reduction == ir::Reduction::Sum &&
                        !update.step().combiner;
    if (!is_sum || !is_sum_of_products(inline_rules(update.values[0])) || start_of(kernel, update).has_iname(terms))
        Refusal({}, cat("the tensor cores take only a sum over '{}' of products of two factors", terms))
            .note(update.where, "this is in that loop")
            .help("give anything else a loop of its own, with duplicate_inames or add_prefetch")
            .raise();
}

void use_tensor_cores(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    const std::string instruction = call.text("instruction");
    if (instruction != "auto" && instruction != "mma.sync" && instruction != "wgmma")
        refuse({}, cat(R"(the instruction must be "auto", "mma.sync" or "wgmma", not "{}")", instruction));
    if (inames.names.empty()) refuse({}, "there is no iname whose terms to add up");
    require_inames(kernel, inames);
    std::vector<WholeTiles> sums;
    std::map<std::string, NameSet> loops_by_input;
    NameSet ragged_inputs;
    for (const auto& terms : inames.names) {
        tag_iname(kernel, terms, instruction == "auto" ? "mma" : instruction, call.where());
        for (auto& update : kernel.instructions) {
            if (!update.has_iname(terms)) continue;
            require_product(kernel, update, terms);
            sums.emplace_back(kernel, update, terms).add_rows_and_columns();
            for (const auto& name : variables_read(update)) loops_by_input[name].insert(terms);
            if (sums.back().has_ragged_terms()) ragged_inputs.merge(variables_read(update));
        }
    }
    for (auto& fill : kernel.instructions)
        if (!fill.targets.empty() && loops_by_input.contains(fill.targets[0]->name) &&
            &fill == find_plain_fill(kernel, fill.targets[0]->name))
            fill.values[0] = in_type_of_its_array(fill.values[0]);
    // Any values do for those, and the copy engine can only bring the array's own. But one product's surplus columns
    // may be another's terms, and a sum that lacks a term still multiplies the cell that a surplus sum brings in for
    // it.
    for (const auto& [name, loops] : loops_by_input) {
        const bool reaches_results = loops.size() > 1 || ragged_inputs.contains(name);
        fill_all_that_is_read(kernel, name,
                              reaches_results ? CellsToFill::ThatTheKernelReads : CellsToFill::OfTheArray);
    }
    NameSet tiles;
    for (auto& sum : sums) tiles.merge(sum.add_terms());
    for (const auto& tile : tiles) pad_tile(kernel, tile);
}

const Declaration declared_use_tensor_cores(
    R"(use_tensor_cores(inames: names, *, instruction: text = "auto"))", use_tensor_cores,
    "Has the tensor cores add up the terms of these inames, in each sum of products over one.", {.chooses_tags = true});

}  // namespace
}  // namespace polyc::transforms
