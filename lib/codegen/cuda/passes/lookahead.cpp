#include "codegen/cuda/passes/lookahead.h"

#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::Op;

std::string subscript_name(std::size_t axis) {
    return cat("#cell{}", axis);
}

/// How many values `name` can take for one choice of the other names.
std::optional<std::int64_t> longest_run(const Set& set, const std::string& name) {
    const std::string twin = name + "'";
    const Set pairs = set & set.renamed([&](const std::string& other) { return other == name ? twin : other; });
    const auto gap = pairs.range(Affine::name(name) - Affine::name(twin)).high;
    return gap ? std::optional(checked_add(*gap, 1)) : std::nullopt;
}

class LookaheadLowering {
  public:
    LookaheadLowering(std::size_t launch, FunctionState& state)
        : launch_(launch), state_(state), kernel_(state.kernel), scope_(state) {}

    Lookahead run() {
        result_.row = state_.new_name("row_ahead");
        for (const auto& name : kernel_.hardware.cache_prefetch.arrays) {
            const ir::Variable& array = kernel_.variable(name);
            const bool has_dense_rows = array.argument().strides.empty() ||
                                        (is_integer(array.argument().strides.back(), 1) &&
                                         (array.shape.size() > 1 || array.argument().batch_lengths.empty()));
            if (!array.shape.empty() && has_dense_rows && state_.plan.accesses.contains(name)) add_array(array);
        }
        for (const auto& [rows, request] : requests_) {
            const Expr has_row = make(Op::Less, {ir::variable(result_.row), ir::integer(rows)});
            append(result_.body, rows < result_.rows ? branch(has_row, request) : request);
        }
        result_.blocks = ceil_divide(kernel_.hardware.cache_prefetch.distance, std::max<std::int64_t>(block_bytes_, 1));
        return std::move(result_);
    }

  private:
    bool is_fixed_in_block(const std::string& name) const {
        const schedule::Launch& launch = state_.function.launch;
        return kernel_.is_parameter(name) || contains(launch.host_inames, name) ||
               (launch.bases.contains(name) && kernel_.tag(name).kind == ir::Tag::Kind::Block);
    }

    /// The hull of the cells that one block reads, within the array.
    Set footprint(const ir::Variable& array) const {
        Set inside;
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            if (!is_affine(array.shape[axis])) refuse_unbounded(array);
            const Expr subscript = ir::variable(subscript_name(axis));
            inside = inside & may_be(ir::conjunction({make(Op::LessEqual, {ir::integer(0), subscript}),
                                                      make(Op::Less, {subscript, array.shape[axis]})}),
                                     true);
        }
        Set cells = Set::empty();
        for (const auto& access : state_.plan.accesses.at(array.name)) {
            if (access.is_write || state_.plan.placements[access.instruction].launch != launch_) continue;
            Set touched = access.domain & state_.plan.context;
            for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
                touched =
                    touched &
                    may_be(make(Op::Equal, {ir::variable(subscript_name(axis)), inline_rules(access.expr->args[axis])}),
                           true);
            cells = cells | touched.onto([&](const std::string& name) {
                return name.starts_with("#cell") || is_fixed_in_block(name);
            });
        }
        cells = cells.simplified().hull();
        return cells & inside.given(cells & state_.plan.context);
    }

    [[noreturn]] void refuse_unbounded(const ir::Variable& array) const {
        Refusal(kernel_.hardware.cache_prefetch.where,
                cat("'{}' cannot be prefetched: how much of it a block reads is not bounded by a constant", array.name))
            .help("split its loops across blocks, or bound their lengths with fix_parameters or assume")
            .raise();
    }

    /// The outer subscripts are the digits of the row's number, and each row is one prefetch.
    void add_array(const ir::Variable& array) {
        const Set cells = footprint(array);
        if (!scope_.is_possible(cells)) return;
        const std::size_t last = array.shape.size() - 1;
        std::vector<Expr> subscripts;
        ir::Substitution chosen;
        std::int64_t rows = 1;
        Scope in_box = scope_;
        for (std::size_t axis = 0;; ++axis) {
            NameSet inner;
            for (std::size_t other = axis + 1; other <= last; ++other) inner.insert(subscript_name(other));
            const Set reached = cells.without(inner);
            const auto length = longest_run(reached & state_.plan.context, subscript_name(axis));
            const ir::Bounds ends = ir::bounds_of(scope_.remainder(reached), subscript_name(axis));
            if (!length || !ends.low || !ends.high) refuse_unbounded(array);
            subscripts.push_back(substitute(ends.low, chosen));
            if (axis == last) {
                const auto cell_bytes = static_cast<std::int64_t>(size_of(known_type(array.type)));
                block_bytes_ = checked_add(block_bytes_, checked_multiply(checked_multiply(rows, *length), cell_bytes));
                const Expr count = substitute(ends.high - ends.low + ir::integer(1), chosen);
                const Expr has_row = substitute(in_box.test(cells.without({subscript_name(last)})), chosen);
                return add_rows(rows, has_row, {ir::element(array.name, subscripts), count});
            }
            const Expr higher_digits = make(Op::FloorDivide, {ir::variable(result_.row), ir::integer(rows)});
            subscripts.back() = subscripts.back() + make(Op::Modulo, {higher_digits, ir::integer(*length)});
            chosen[subscript_name(axis)] = subscripts.back();
            if (const auto low = to_affine(ends.low))
                in_box = in_box.where(between(0, Affine::name(subscript_name(axis)) - *low, *length - 1));
            rows = checked_multiply(rows, *length);
            if (rows > most_rows) refuse_unbounded(array);
        }
    }

    void add_rows(std::int64_t rows, const Expr& has_row, const Prefetch& prefetch) {
        ir::Ranges ranges = scope_.ranges();
        ranges[result_.row] = {0, rows - 1};
        const auto tidy = [&](const Expr& node) { return is_index(node) ? simplify(node, ranges) : node; };
        const Prefetch tidied{simplify_subscripts(prefetch.first_cell, ranges), tidy(prefetch.cells)};
        requests_.emplace_back(rows, branch(rewrite(has_row, tidy), {{tidied}}));
        result_.rows = std::max(result_.rows, rows);
    }

    static constexpr std::int64_t most_rows = 1 << 20;

    std::size_t launch_;
    FunctionState& state_;
    const ir::Kernel& kernel_;
    const Scope scope_;
    Lookahead result_;
    std::vector<std::pair<std::int64_t, Block>> requests_;  ///< For each array, its rows and the code for one.
    std::int64_t block_bytes_ = 0;
};

}  // namespace

Lookahead lower_lookahead(std::size_t launch, FunctionState& state) {
    // In a folded grid, the next blocks to run are not the next in any iname.
    if (state.kernel.hardware.cache_prefetch.arrays.empty() || state.program.specialization.folds_grid) return {};
    return located_at(state.kernel.hardware.cache_prefetch.where,
                      [&] { return LookaheadLowering(launch, state).run(); });
}

}  // namespace polyc::codegen
