// One pass for work along the rows of some arrays and for reductions down their columns. A block takes `y` rows at a
// time, with `x` threads along them, and keeps its part of each column's reduction in registers. A second launch
// combines the parts.

#include <cmath>

#include "autoschedule/mappings/sharing/sharing.h"
#include "ir/types/combiners.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

/// A statement that is one reduction over `down`, for each iteration of `across`.
struct ColumnReduction {
    /// Its three steps and its assignment. Those of statements that share their loops are interleaved.
    std::vector<std::size_t> members;
    std::string across;
    std::string down;

    std::size_t update() const { return members[1]; }
};

struct RowsAndColumns {
    /// Assignments in one loop that come first, such as those that clear the columns' results.
    Span before;
    Span rows;
    std::vector<ColumnReduction> columns;
    /// Its grid is the loop over the rows, and `depth` steps span one.
    Shape shape;
    /// The arrays that are only read, and by several instructions.
    Inames held;
    /// The parameters that say how long a row is. As constants they free its code of guards, and let the instructions
    /// share what they derive from a cell.
    Inames sizes;
    std::int64_t blocks = 1;
};

/// Of the statement that an instruction starts.
std::optional<ColumnReduction> as_column_reduction(const Parallelism& launch, std::size_t first) {
    constexpr std::size_t steps_and_assignment = 4;
    const Analysis& analysis = launch.analysis();
    const Instruction& start = analysis.instruction(first);
    const auto members = filtered(launch.members(), [&](std::size_t i) {
        return analysis.instruction(i).statement_id() == start.statement_id();
    });
    if (members.size() != steps_and_assignment || members[0] != first) return std::nullopt;
    const Instruction& update = analysis.instruction(members[1]);
    if (update.kind != Instruction::Kind::Update || start.inames.size() != 1 || update.inames.size() != 2 ||
        !update.bounds.empty())
        return std::nullopt;
    const ColumnReduction found{members, update.inames[0], update.inames[1]};
    const auto& accesses = analysis.array_accesses(found.update());
    const auto goes_down = [&](const ir::Access& access) {
        return analysis.stride(access, found.across) == Stride::Unit &&
               analysis.stride(access, found.down) == Stride::Scattered;
    };
    const auto goes_across = [&](const ir::Access& access) {
        return analysis.stride(access, found.across) == Stride::Scattered;
    };
    return any_of(accesses, goes_down) && !any_of(accesses, goes_across) ? std::optional(found) : std::nullopt;
}

/// The reductions down the columns must all come before the work along the rows, or all after it.
std::optional<RowsAndColumns> tell_apart(const Parallelism& launch) {
    const Analysis& analysis = launch.analysis();
    RowsAndColumns found{.before = {launch.span().first, launch.span().first}};
    const auto has_own_loop = [&](std::size_t i) {
        const Inames& loops = analysis.instruction(i).inames;
        return loops.size() == 1 && launch.can_be_shared(loops[0]) && analysis.instruction(i).bounds.empty() &&
               all_of(launch.members(), [&](std::size_t other) { return other == i || !launch.has(other, loops[0]); });
    };
    for (const std::size_t i : launch.members()) {
        if (any_of(found.columns, [&](const ColumnReduction& column) { return contains(column.members, i); })) continue;
        if (i == found.before.end && has_own_loop(i)) {
            ++found.before.end;
        } else if (const auto column = as_column_reduction(launch, i)) {
            found.columns.push_back(*column);
        } else if (found.rows.first == found.rows.end) {
            found.rows = {i, i + 1};
        } else if (found.rows.end++ != i) {
            return std::nullopt;
        }
    }
    return found.columns.empty() || found.rows.first == found.rows.end ? std::nullopt : std::optional(found);
}

/// Whether a column's terms need only their own row's results, and no row needs a column's.
bool can_take_turns(const Analysis& analysis, const RowsAndColumns& pass) {
    const auto column_of = [&](std::size_t i) {
        return std::ranges::find_if(pass.columns, [&](const ColumnReduction& one) { return contains(one.members, i); });
    };
    const auto is_in_first_launch = [&](std::size_t i) {
        const auto column = column_of(i);
        return column == pass.columns.end() ? pass.before.has(i) || pass.rows.has(i) : i == column->update();
    };
    return all_of(analysis.dependences(), [&](const Dependence& dependence) {
        if (!is_in_first_launch(dependence.second)) return true;
        const auto from = column_of(dependence.first);
        const auto to = column_of(dependence.second);
        if (pass.before.has(dependence.first) || from != pass.columns.end())
            return from == to && to != pass.columns.end();
        return !pass.rows.has(dependence.first) || to == pass.columns.end() ||
               !analysis.crosses(dependence, {}, pass.shape.grid[0], to->down);
    });
}

/// For each array with a cell for each row and column, the instructions that use it.
std::map<std::string, std::set<std::size_t>> users_of_matrices(const Parallelism& launch) {
    const Analysis& analysis = launch.analysis();
    std::map<std::string, std::set<std::size_t>> users;
    for (const std::size_t i : launch.members()) {
        for (const auto& access : analysis.array_accesses(i)) {
            const auto moves = [&](const std::string& loop) { return analysis.stride(access, loop) != Stride::None; };
            if (std::ranges::count_if(analysis.instruction(i).inames, moves) > 1) users[access.expr->name].insert(i);
        }
    }
    return users;
}

/// Whether each access to an array is to the cell of its instruction's own row and column.
bool is_read_in_place(const Parallelism& launch, const RowsAndColumns& pass, const std::string& array) {
    return all_of(launch.members(), [&](std::size_t i) {
        const auto column = std::ranges::find(pass.columns, i, &ColumnReduction::update);
        const bool is_column = column != pass.columns.end();
        return all_of(launch.analysis().array_accesses(i), [&](const ir::Access& access) {
            const auto& indices = access.expr->args;
            return access.expr->name != array ||
                   (!access.is_write && indices.size() == 2 && indices[0]->op == Op::Variable &&
                    indices[1]->op == Op::Variable &&
                    indices[0]->name == (is_column ? column->down : pass.shape.grid[0]) &&
                    (is_column ? indices[1]->name == column->across : contains(pass.shape.team, indices[1]->name)));
        });
    });
}

void write_one_pass(const Site& site, const RowsAndColumns& pass) {
    Draft& draft = site.draft();
    const ir::Kernel& analysed = site.analysis().kernel();
    const Shape shape = site.renamed(pass.shape);
    const std::string& row = shape.grid[0];
    site.describe(cat("one pass for the rows and the columns, in blocks that take turns at {}", row));
    for (const auto& name : pass.sizes)
        if (!draft.kernel().variable(name).argument().fixed_value)
            draft.call("fix_parameters", {named(name, ir::variable(name))});
    const Inames along_rows = draft.detach(shape.team, match_of(analysed, pass.rows));
    Inames statements;
    Inames columns;
    for (const auto& column : pass.columns) {
        const std::string match = match_of(analysed, {column.update(), column.update() + 1});
        const std::string across = site.renamed(column.across);
        const std::string down = site.renamed(column.down);
        statements.push_back(analysed.instructions[column.update()].statement_id());
        add_once(columns, across == row ? draft.detach({across}, match)[0] : across);
        if (down != row) draft.call("rename_iname", {down, row, named("existing_ok", true), named("within", match)});
    }
    const Expr blocks = draft.knob("blocks", {pass.blocks, ceil_divide(pass.blocks, 2), 2 * pass.blocks});
    draft.distribute(row, {open_level("for"), level(blocks, "g.0")},
                     shape.y > 1 ? Levels{level(shape.y, "ilp")} : Levels());
    for (std::size_t i = pass.before.first; i < pass.before.end; ++i)
        draft.distribute(site.renamed(analysed.instructions[i].inames[0]), {open_level("for"), level(blocks, "g.0")},
                         {level(shape.x, "l.0")});
    const std::string parts = draft.kernel().fresh_id(statements[0] + "_parts");
    Inames loops = along_rows;
    append(loops, combine_columns(draft, statements, columns, parts));
    const Literal within = named("within", cat("{} or id:{}", match_of(analysed, pass.rows), parts));
    Inames copies;
    for (const auto& array : pass.held)
        append(copies, draft.call_for_loops("add_prefetch",
                                            {array, join(loops), named("temporary_address_space", "private"), within}));
    append(loops, copies);
    draft.distribute(join(loops), {level(shape.depth, "ilp"), level(shape.x, "l.0")}, vector_level(shape.lanes));
}

/// How far the loops along the rows reach from 0 in any call, if that is known. Notes the sizes that this depends on.
std::optional<std::int64_t> measure_rows(const Parallelism& launch, RowsAndColumns& pass) {
    const Analysis& analysis = launch.analysis();
    Interval reach = {0, 0};
    const auto add = [&](std::size_t i, const std::string& loop) {
        if (!launch.has(i, loop)) return;
        const Set values = projected(analysis.kernel(), analysis.instruction(i).domain, {loop});
        reach = reach.joined((values & analysis.context()).range(Affine::name(loop)));
        for (const auto& name : values.given(values.without({loop})).names())
            if (name != loop && analysis.calls().sizes.contains(name)) add_once(pass.sizes, name);
    };
    for (std::size_t i = pass.rows.first; i < pass.rows.end; ++i)
        for (const auto& loop : pass.shape.team) add(i, loop);
    for (const auto& column : pass.columns) add(column.update(), column.across);
    return reach.low == 0 ? reach.length() : std::nullopt;
}

void offer_one_pass(const Parallelism& launch, const Parallelism& rows, RowsAndColumns pass, std::int64_t matrices,
                    Mappings& offers) {
    constexpr std::int64_t registers_for_the_rest = 32;
    constexpr std::int64_t most_registers = 128;
    const Analysis& analysis = launch.analysis();
    const Card& card = analysis.card();
    const Shape& shape = pass.shape;
    // CUDA's compiler keeps narrow floats in the width that it computes in, and some of what it derives from them.
    const std::int64_t row_words = shape.depth * (shape.lanes == 2 ? 4 : shape.lanes);
    const std::int64_t parts_bytes = std::ssize(pass.columns) * row_words * 4;
    const std::int64_t registers = registers_for_the_rest + parts_bytes / 4 + matrices * shape.y * row_words * 3 / 2;
    // Blocks that had to wait for others to end would double the time, so there is room for the most that each may
    // take.
    const std::int64_t resident = occupancy_of(card, shape.x, most_registers, 0).blocks;
    const double turns = std::ceil(rows.trips(shape.grid[0]) / static_cast<double>(shape.y));
    pass.blocks = std::min(card.multiprocessors * resident, static_cast<std::int64_t>(turns / 2));
    if (registers > most_registers || pass.blocks < 2) return;

    ThreadLayout layout{shape.grid, shape.team, {}, shape.x, 1, shape.lanes, shape.depth};
    layout.held = to_name_set(pass.held);
    Load load = load_of(rows, layout);
    const double warps = std::ceil(static_cast<double>(shape.x) / warp_size);
    for (const auto& column : pass.columns)
        load.cycles +=
            warps * static_cast<double>(shape.depth * shape.lanes) * analysis.operations(column.update()) / 4;
    const double own_turns = std::ceil(turns / static_cast<double>(pass.blocks));
    const double own_rows = own_turns * static_cast<double>(shape.y);
    const auto block_parts_bytes = static_cast<double>(parts_bytes * shape.x);
    load.blocks = static_cast<double>(pass.blocks);
    load.registers = most_registers;
    load.memory_bytes += bytes_of(analysis, launch.span(), false) - bytes_of(analysis, pass.rows, false);
    load.memory_bytes += block_parts_bytes * load.blocks;
    load.cache_bytes = load.memory_bytes / load.blocks;
    load.cycles *= own_rows;
    // All loads of a turn are under way together, and its reductions share their barriers.
    load.chain_microseconds = own_turns * (2 * latencies::memory + 2 * latencies::all_reduce);
    offers.push_back({"rows and columns",
                      [pass](const Site& site) { write_one_pass(site, pass); },
                      {load, combining_columns(longest_of(rows, shape.team), block_parts_bytes * load.blocks)}});
}

}  // namespace

void offer_rows_and_columns(const Parallelism& launch, Mappings& offers) {
    constexpr std::int64_t widest_block = 512;
    const Analysis& analysis = launch.analysis();
    auto pass = launch.host().empty() && count_reductions(launch) > 0 ? tell_apart(launch) : std::nullopt;
    if (!pass) return;
    const auto users = users_of_matrices(launch);
    const auto serves_both = [&](const auto& entry) {
        const auto is_row = [&](std::size_t i) { return pass->rows.has(i); };
        return any_of(entry.second, is_row) && !all_of(entry.second, is_row);
    };
    if (!any_of(users, serves_both)) return;

    const Parallelism rows(analysis, pass->rows, {});
    Shape& shape = pass->shape;
    shape.grid =
        filtered(rows.outermost(), [&](const auto& loop) { return rows.count_accesses(loop, Stride::Scattered) > 0; });
    if (shape.grid.size() != 1) return;
    shape.team = choose_team(rows, shape.grid, true);
    const auto is_as_long = [&](const ColumnReduction& column) {
        return launch.trips(column.down) == rows.trips(shape.grid[0]) &&
               is_commutative(analysis.instruction(column.update()));
    };
    if (shape.team.empty() || shape.team.size() + 1 != rows.loops().size() || !all_of(pass->columns, is_as_long) ||
        !can_take_turns(analysis, *pass))
        return;
    const auto reach = measure_rows(launch, *pass);
    if (!reach) return;
    shape.lanes = lanes_along(rows, shape.team, rows.loops());
    for (const auto& [array, instructions] : users)
        if (instructions.size() > 1 && is_read_in_place(launch, *pass, array)) pass->held.push_back(array);
    const std::size_t others = offers.size();
    for (shape.x = warp_size; shape.x <= widest_block; shape.x *= 2) {
        // It has a multiprocessor to itself, which then loads nothing while it reduces.
        if (shape.x == widest_block && offers.size() > others) break;
        shape.depth = ceil_divide(*reach, shape.x * shape.lanes);
        for (shape.y = 1; shape.y <= 4; shape.y *= 2)
            offer_one_pass(launch, rows, *pass, std::max<std::int64_t>(std::ssize(pass->held), 1), offers);
    }
}

}  // namespace polyc::autoschedule
