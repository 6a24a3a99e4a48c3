#include "autoschedule/mappings/held_rows.h"

#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

/// The first cell of its row, if a loop of the team runs along that, and the grid alone says which row it is.
std::optional<Expr> row_start(const Parallelism& launch, const ir::Access& access, const Shape& shape) {
    const Expr cell = inline_rules(access.expr);
    if (cell->args.empty() || !all_of(cell->args, ir::is_affine) ||
        launch.analysis().instruction(access.instruction).assignment().is_atomic)
        return std::nullopt;
    const Inames own = filtered(shape.team, [&](const auto& loop) { return launch.has(access.instruction, loop); });
    ir::Substitution zeros;
    for (const auto& loop : own) zeros[loop] = ir::integer(0);
    // Each of them has an axis to itself, and the first has the last.
    const auto moves = [&](const Expr& index) {
        return any_of(own, [&](const auto& loop) { return variables_in(index).contains(loop); });
    };
    if (own.empty() || launch.analysis().step(access, own[0]) != 1 ||
        std::ranges::count_if(cell->args, moves) != std::ssize(own))
        return std::nullopt;
    const Expr start = ir::element(
        cell->name, mapped(cell->args, [&](const Expr& index) { return ir::simplify(substitute(index, zeros)); }));
    const NameSet names = variables_in(start);
    const auto picks_it = [&](const std::string& loop) { return names.contains(loop); };
    const auto is_inner = [&](const std::string& loop) { return picks_it(loop) && !contains(shape.grid, loop); };
    return any_of(shape.grid, picks_it) && !any_of(launch.loops(), is_inner) ? std::optional(start) : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> team_reach(const Parallelism& launch, const Inames& team) {
    const Set context = launch.analysis().context();
    Interval reach = {0, 0};
    for (const std::size_t i : launch.members())
        for (const auto& loop : team)
            if (launch.has(i, loop))
                reach = reach.joined((launch.analysis().instruction(i).domain & context).range(Affine::name(loop)));
    return reach.low == 0 ? reach.length() : std::nullopt;
}

Inames hold_in_registers(const Site& site, const HeldRow& row, const std::string& sweep) {
    std::vector<Literal> arguments = {row.array, sweep};
    if (row.is_written) {
        append(arguments, std::vector{named("default_tag", Literal()), named("temporary_scope", "private")});
    } else {
        arguments.push_back(named("temporary_address_space", "private"));
    }
    append(arguments, site.within());
    return site.draft().call_for_loops(row.is_written ? "buffer_array" : "add_prefetch", arguments);
}

HeldRows find_held_rows(const Parallelism& launch, const Shape& shape) {
    const Analysis& analysis = launch.analysis();
    const ir::Kernel& kernel = analysis.kernel();
    std::map<std::string, std::vector<const ir::Access*>> uses;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i)) uses[access.expr->name].push_back(&access);

    HeldRows held;
    for (const auto& entry : uses) {
        const std::vector<const ir::Access*>& accesses = entry.second;
        const ir::Variable& array = kernel.variable(entry.first);
        const auto start = row_start(launch, *accesses[0], shape);
        const auto is_alike = [&](const ir::Access* access) {
            const auto other = row_start(launch, *access, shape);
            return other && same(*other, *start);
        };
        const auto is_read_again = [&](const ir::Access* access) {
            return !access->is_write && access->instruction != accesses[0]->instruction;
        };
        if (array.is_temporary() || !start || !all_of(accesses, is_alike) || !any_of(accesses, is_read_again)) continue;
        const std::int64_t divisor = analysis.divisor(array.offset((*start)->args), shape.lanes);
        held.rows.push_back({array.name, any_of(accesses, std::mem_fn(&ir::Access::is_write)), divisor == shape.lanes,
                             analysis.cell_bytes(*accesses[0])});
    }
    const auto reach = held.rows.empty() ? std::nullopt : team_reach(launch, shape.team);
    if (!reach) return {};
    held.vectors = ceil_divide(*reach, shape.lanes) + (held.rows[0].is_aligned ? 0 : 1);
    return held;
}

bool make_room(ThreadLayout& layout, const HeldRows& held) {
    constexpr std::int64_t most_steps = 8;
    constexpr std::int64_t registers_for_the_rest = 24;
    constexpr std::int64_t registers_of_block = 1 << 16;
    layout.registers = registers_for_the_rest;
    for (const HeldRow& row : held.rows) {
        layout.held.insert(row.array);
        // CUDA's compiler keeps narrow floats in the width that it computes in.
        layout.registers += layout.unrolled * layout.lanes * std::max<std::int64_t>(row.cell_bytes, 3) / 4;
    }
    return layout.unrolled <= most_steps && layout.registers <= 128 &&
           layout.registers * layout.x <= registers_of_block;
}

void hold_rows(const Site& site, const Shape& shape, const HeldRows& held, const Levels& levels) {
    Draft& draft = site.draft();
    Inames loops = shape.team;
    for (const HeldRow& row : held.rows) {
        append(loops, hold_in_registers(site, row, join(shape.team)));
    }
    draft.distribute(
        join(loops), levels, vector_level(shape.lanes),
        held.rows[0].is_aligned ? std::vector<Literal>() : std::vector{named("align", held.rows[0].array)});
}

}  // namespace polyc::autoschedule
