#include "autoschedule/mappings/products/contraction.h"

#include "autoschedule/mappings/products/split_sums.h"
#include "ir/affine_conversion.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

/// Nothing unless each of the three loops advances one subscript of its own by one, if any.
std::optional<Operand> as_operand(const ir::Kernel& kernel, const Expr& cell, const Contraction& loops) {
    Operand operand{cell, static_cast<std::int64_t>(size_of(known_type(kernel.variable(cell->name).type)))};
    for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
        const auto index = to_affine(cell->args[axis]);
        if (!index) return std::nullopt;
        const Inames used = filtered(Inames{loops.columns, loops.rows, loops.terms},
                                     [&](const std::string& loop) { return index->involves(loop); });
        if (used.empty()) continue;
        auto& role = used[0] == loops.terms ? operand.term_axis : operand.side_axis;
        if (role || used.size() > 1 || index->coefficient(used[0]) != 1 || !index->floors.empty()) return std::nullopt;
        role = axis;
        operand.is_of_columns = operand.is_of_columns || used[0] == loops.columns;
    }
    return operand.side_axis || operand.term_axis ? std::optional(operand) : std::nullopt;
}

/// Whether add_prefetch can take the first and leave the second, which it does by the loops of their subscripts.
bool can_be_told_apart(const Operand& a, const Operand& b) {
    return a.cell->name != b.cell->name || (a.side_axis && b.side_axis && a.is_of_columns != b.is_of_columns);
}

bool add_operands(const ir::Kernel& kernel, const Instruction& update, Contraction& contraction) {
    auto& operands = contraction.operands;
    bool fits = true;
    visit_occurrences(update, [&](const ir::Occurrence& place) {
        if (place.expr->op != Op::Element) return;
        const Expr cell = inline_rules(place.expr);
        fits = fits && place.is_certain && (!cell->args.empty() || !kernel.variable(cell->name).is_temporary());
        if (cell->args.empty() || any_of(operands, [&](const Operand& known) { return same(known.cell, cell); }))
            return;
        const auto operand = as_operand(kernel, cell, contraction);
        fits = fits && operand &&
               all_of(operands, [&](const Operand& known) { return can_be_told_apart(known, *operand); });
        if (operand) operands.push_back(*operand);
    });
    return fits;
}

double operations_of_side(const Analysis& analysis, const Contraction& product, bool of_columns) {
    double count = 0;
    for (const std::size_t update : product.updates) {
        visit(inline_rules(analysis.instruction(update).values[0]), [&](const Expr& node) {
            const NameSet loops = variables_in(node);
            if (!is_index(node) && node->op != Op::Element && loops.contains(product.columns) == of_columns &&
                loops.contains(product.rows) != of_columns)
                ++count;
        });
    }
    return count;
}

/// False if the loops that it names do not make one.
bool complete(const Parallelism& launch, Contraction& contraction) {
    const Analysis& analysis = launch.analysis();
    for (const std::size_t update : contraction.updates)
        if (!add_operands(analysis.kernel(), analysis.instruction(update), contraction)) return false;
    for (const auto& operand : contraction.operands)
        contraction.cell_bytes = std::max(contraction.cell_bytes, operand.cell_bytes);
    contraction.row_operations = operations_of_side(analysis, contraction, false);
    contraction.column_operations = operations_of_side(analysis, contraction, true);
    for (const bool of_columns : {false, true})
        if (!any_of(contraction.operands,
                    [&](const Operand& one) { return one.is_matrix() && one.is_of_columns == of_columns; }))
            return false;
    for (const std::size_t update : contraction.updates) {
        const Set& domain = analysis.instruction(update).domain;
        contraction.has_ragged_terms =
            contraction.has_ragged_terms ||
            !(domain.without({contraction.terms}) & domain.without({contraction.rows, contraction.columns}))
                 .implies(domain);
        const Set results = domain.without({contraction.terms});
        contraction.has_ragged_results =
            !(results.without({contraction.rows}) & results.without({contraction.columns})).implies(results);
    }
    for (std::size_t i = contraction.updates.back(); i < launch.span().end; ++i) {
        const auto& accesses = analysis.array_accesses(i);
        const auto store = std::ranges::find(accesses, true, &ir::Access::is_write);
        if (store == accesses.end()) continue;
        contraction.stores_along_columns = analysis.stride(*store, contraction.columns) != Stride::Scattered;
        break;
    }
    return true;
}

}  // namespace

std::vector<Contraction> contractions_in(const Parallelism& launch) {
    constexpr double least_trips = 16;
    const Inames& independent = launch.outermost();
    const Inames inner = filtered(launch.loops(), [&](const auto& loop) { return !contains(independent, loop); });
    if (independent.size() < 2 || inner.empty() || launch.trips(inner[0]) < least_trips) return {};
    Contraction common{.terms = inner[0], .outer_terms = {inner.begin() + 1, inner.end()}};
    for (const std::size_t i : launch.members()) {
        const auto has_it = [&](const std::string& loop) { return launch.has(i, loop); };
        if (!any_of(inner, has_it)) continue;
        const Instruction& update = launch.analysis().instruction(i);
        if (update.kind != Instruction::Kind::Update || !all_of(inner, has_it) || !update.predicates.empty() ||
            !update.bounds.empty())
            return {};
        if (!common.updates.empty() &&
            update.statement_id() != launch.analysis().instruction(common.updates[0]).statement_id())
            return {};
        common.updates.push_back(i);
    }
    std::vector<Contraction> all;
    for (const auto& columns : independent) {
        for (const auto& rows : independent) {
            if (columns == rows || std::min(launch.trips(columns), launch.trips(rows)) < least_trips) continue;
            Contraction one = common;
            one.columns = columns;
            one.rows = rows;
            one.batches = filtered(independent, [&](const auto& loop) { return loop != columns && loop != rows; });
            if (complete(launch, one)) all.push_back(std::move(one));
        }
    }
    // Of two that are close, the first wins.
    std::stable_partition(all.begin(), all.end(), [](const Contraction& one) { return one.stores_along_columns; });
    return all;
}

Contraction renamed(Contraction contraction, const Site& site) {
    for (auto* loop : {&contraction.columns, &contraction.rows, &contraction.terms}) *loop = site.renamed(*loop);
    for (auto* loops : {&contraction.batches, &contraction.outer_terms}) *loops = site.renamed(*loops);
    for (auto& operand : contraction.operands)
        operand.cell = rewrite(operand.cell, [&](const Expr& node) {
            return node->op == Op::Variable ? ir::variable(site.renamed(node->name)) : node;
        });
    return contraction;
}

Contraction in_chunks(Draft& draft, Contraction contraction, std::int64_t chunk) {
    const auto [loops, chunks] = split_sum(draft, {contraction.rows, contraction.columns, contraction.terms}, chunk);
    const ir::Substitution moved = {{std::exchange(contraction.rows, loops.rows), ir::variable(loops.rows)},
                                    {std::exchange(contraction.columns, loops.columns), ir::variable(loops.columns)},
                                    {std::exchange(contraction.terms, loops.terms),
                                     ir::integer(chunk) * ir::variable(chunks) + ir::variable(loops.terms)}};
    for (auto& operand : contraction.operands) operand.cell = substitute(operand.cell, moved);
    contraction.batches = {chunks};
    return contraction;
}

void share_terms(Draft& draft, const Contraction& contraction) {
    if (contraction.updates.size() > 1) draft.call("fuse_reductions", {contraction.terms});
    if (!contraction.outer_terms.empty())
        draft.call("prioritize_loops", {cat("{}, {}", join(contraction.outer_terms), contraction.terms)});
}

OperandTile stage_operand(Draft& draft, const Contraction& contraction, const Operand& operand, const Inames& side,
                          const Inames& terms, const Inames& outer) {
    const std::string& array = operand.cell->name;
    const auto twins = std::ranges::count(contraction.operands, array, [](const auto& one) { return one.cell->name; });
    const std::string base = twins == 1 ? array : cat("{}_{}", array, operand.is_of_columns ? "columns" : "rows");
    OperandTile tile{draft.kernel().fresh_name(base + "_tile")};
    Inames loops(operand.cell->args.size());
    Inames sweep = operand.side_axis ? side : Inames();
    append(sweep, terms);
    if (operand.side_axis) loops[*operand.side_axis] = tile.side_loop = draft.kernel().fresh_name(base + "_outer");
    if (operand.term_axis) loops[*operand.term_axis] = tile.term_loop = draft.kernel().fresh_name(base + "_inner");
    draft.call("add_prefetch",
               {twins == 1 ? array : to_string(operand.cell), join(sweep), loops, named("temporary_name", tile.name),
                named("temporary_address_space", "local"), named("fetch_outer_inames", join(outer))});
    return tile;
}

}  // namespace polyc::autoschedule
