// block_recurrence: takes the steps of a recurrence (recurrence.h) a block at a time. Each turn of the host has a
// launch for each phase: the tile that the pivots run through, the tiles beside it, and the rest. A block of threads
// copies its tiles in, runs the steps on them, and copies them out. Each cell belongs to one thread.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"
#include "target/target.h"
#include "transforms/calls.h"
#include "transforms/nests/nest_writer.h"
#include "transforms/nests/recurrence.h"

namespace polyc::transforms {
namespace {

/// The cells of one array that a block of threads touches at the same distance from its place in the grid.
struct RecurrenceTile {
    Expr model;
    std::vector<Affine> base;
    /// Over the grid's loops and the nest's coordinates, which here count from the base.
    Set read = Set::empty();
    Set written = Set::empty();
    /// Each thread touches only its own cells, so it keeps them in registers.
    bool is_private = true;
    /// The subscripts of a thread's own cell, if it is private.
    std::vector<Affine> own;
    std::vector<Interval> ends;
    Expr cell;  ///< Of the temporary. Null if the array stays where it is.
};

/// The launch of one phase.
class PhaseWriter {
  public:
    PhaseWriter(NestWriter& writer, const CellNest& nest, const Recurrence& recurrence, const LoopSpace& host,
                std::int64_t length, std::int64_t threads, std::size_t phase)
        : writer_(writer),
          kernel_(writer.kernel()),
          nest_(nest),
          recurrence_(recurrence),
          pivots_(recurrence.pivot_axes),
          host_(host),
          length_(length),
          threads_(threads),
          phase_(phase) {}

    void run() {
        place_statements();
        if (statements_.empty()) return;
        for (std::size_t i = 0; i < statements_.size(); ++i) note_accesses(i);
        check_tiles_are_apart();
        writer_.start_stage();
        for (auto& entry : tiles_) fill(entry.second);
        writer_.start_stage(step_);
        widen();
        for (std::size_t i = 0; i < statements_.size(); ++i) add_statement(i);
        writer_.start_stage();
        for (const auto& entry : tiles_) store(entry.second);
        writer_.end_launch(host_);
    }

  private:
    struct Placed {
        Instruction instruction;
        std::vector<Affine> cell;
    };

    bool is_last_phase() const { return phase_ == pivots_.size(); }

    /// The free axis that tiles extend along, if any: one whose cells all use the same pivots' coefficients.
    std::optional<std::size_t> tiled_free_axis() const {
        for (std::size_t axis = nest_.rank(); pivots_.size() == 1 && axis-- > 0;) {
            const auto spans_three = [&](const Expr& node) {
                const NameSet names = node->op == Op::Element ? variables_in(node) : NameSet();
                return names.contains(cell_coordinate(axis)) && names.contains(cell_coordinate(pivots_[0])) &&
                       names.contains(nest_step);
            };
            if (axis != pivots_[0] &&
                !any_of(recurrence_.statements, [&](const auto& one) { return has_node(one.values[0], spans_three); }))
                return axis;
        }
        return std::nullopt;
    }

    /// The axes along l.0 and l.1. The costliest work on a pivot's cells should fall to one warp, not to a thread of
    /// each.
    std::vector<std::size_t> thread_axes() const {
        std::vector<std::size_t> axes = pivots_;
        if (const auto free = tiled_free_axis()) axes.insert(axes.begin(), *free);
        if (is_last_phase()) std::ranges::sort(axes, std::greater());
        if (phase_ > 0 || pivots_.size() == 1) return axes;
        const auto divides_along = [&](const Instruction& one, std::size_t axis) {
            return has_node(one.values[0], Op::Divide) &&
                   one.domain.implies({equal(Affine::name(cell_coordinate(axis)), Affine::name(nest_step))});
        };
        if (!any_of(recurrence_.statements, [&](const auto& one) { return divides_along(one, axes[1]); }))
            std::swap(axes[0], axes[1]);
        return axes;
    }

    /// The coordinate that is `distance` beyond the first pivot of this turn. Blocks start at multiples of their
    /// length.
    Affine beyond_first_pivot(const Affine& distance) const {
        const Affine position = Affine::name(host_.loops.back()) * length_ + distance;
        return recurrence_.direction > 0 ? position : position * -1 + (length_ - 1);
    }

    /// In unrolled runs. Where a run is a row of threads, it is then known which of a thread's cells are still at work.
    void add_steps(std::int64_t run) {
        if (run < length_) {
            const std::string outer = writer_.add_loop("run", {TagKind::Unroll});
            steps_ = {{outer}, {}};
            step_ = Affine::name(outer) * run;
        }
        const Affine inner = Affine::name(steps_.loops.emplace_back(writer_.add_loop("step")));
        step_ = step_ + inner;
        steps_.domain = between(0, inner, run - 1) & between(0, step_, length_ - 1);
    }

    void place_statements() {
        constexpr std::int64_t wide = 64;
        std::vector<std::size_t> axes = thread_axes();
        const bool is_square = is_last_phase() && axes.size() == 2;
        const std::int64_t width = is_square                                      ? wide
                                   : phase_ == 0 && axes.size() == pivots_.size() ? length_
                                                                                  : warp_size;
        const std::int64_t height = is_square ? wide : axes.size() == 2 ? length_ : 1;
        x_ = std::min<std::int64_t>(threads_, is_square ? 16 : width);
        y_ = is_square ? std::min<std::int64_t>(16, threads_ / x_) : threads_ / x_;
        const std::array ranges = {writer_.add_range("x", width, x_, 0), writer_.add_range("y", height, y_, 1)};
        const std::array extents = {width, height};
        owners_ = ranges[0].space * ranges[1].space;
        add_steps(!is_last_phase() && height > y_ ? y_ : length_);

        Inames grid;
        // In the middle phase one block takes a tile of the pivots' rows, and one of their columns.
        for (std::size_t turn = 0; turn < (phase_ > 0 && !is_last_phase() ? 2U : 1U); ++turn) {
            if (turn > 0) std::swap(axes[0], axes[1]);
            std::size_t used = 0;
            Set bounds = owners_.domain & steps_.domain;
            const auto next_block = [&] {
                if (used == grid.size())
                    grid.push_back(writer_.add_loop("tile", {TagKind::Block, static_cast<int>(used)}));
                return Affine::name(grid[used++]);
            };
            std::map<std::string, Affine> values = {{nest_step, beyond_first_pivot(step_)}};
            for (std::size_t i = 0; i < axes.size(); ++i) {
                Affine& value = values[cell_coordinate(axes[i])] = ranges[i].value;
                if (!contains(pivots_, axes[i])) {
                    value = value + next_block() * extents[i];
                } else if (is_last_phase() || (phase_ > 0 && i == 0)) {
                    const Affine block = next_block();
                    bounds = bounds & Set{{block}};
                    value = beyond_first_pivot(value + block * extents[i] + length_);
                } else {
                    value = beyond_first_pivot(value);
                }
            }
            std::vector<Affine> cell;
            for (std::size_t axis = 0; axis < nest_.rank(); ++axis) {
                if (!contains(axes, axis)) values[cell_coordinate(axis)] = next_block();
                cell.push_back(values.at(cell_coordinate(axis)));
            }
            for (std::size_t i = 0; i < recurrence_.statements.size(); ++i) {
                Instruction placed = with_values(recurrence_.statements[i], values);
                placed.domain = (placed.domain & bounds).simplified();
                if (!(placed.domain & kernel_.context()).is_empty()) by_position_.emplace(i, Placed{placed, cell});
            }
        }
        blocks_ = host_ * LoopSpace{grid, {}};
        Set used = Set::empty();
        for (const auto& entry : by_position_) {
            statements_.push_back(entry.second);
            used = used | entry.second.instruction.domain;
        }
        blocks_.domain = blocks_.domain & writer_.around(used, blocks_.loops);
    }

    bool is_within_block(const std::string& name) const {
        return contains(owners_.loops, name) || contains(steps_.loops, name);
    }

    /// The base of an access's tile, and its subscripts from there. Nothing if it is not to be in a tile.
    struct Split {
        std::string key;
        std::vector<Affine> base;
        std::vector<Affine> offsets;
    };
    std::optional<Split> split_access(const Expr& access, const std::vector<Affine>& cell) const {
        const bool is_scalar = nest_.scalars().contains(access->name);
        if (!is_scalar && (access->args.empty() || kernel_.variable(access->name).role == Role::Table))
            return std::nullopt;
        Split parts{access->name + to_string(access->version)};
        for (const auto& index : is_scalar ? as_subscripts(cell) : access->args) {
            const auto value = to_affine(index);
            if (!value || !value->floors.empty()) return std::nullopt;
            Affine offset = *value;
            std::erase_if(offset.terms, [&](const auto& term) { return !is_within_block(term.first); });
            parts.base.push_back(*value - offset);
            parts.offsets.push_back(offset);
            parts.key += ", " + to_string(ir::to_expr(parts.base.back()));
        }
        return parts;
    }

    static Set at_offsets(const std::vector<Affine>& offsets) {
        Conjunction ties;
        for (std::size_t axis = 0; axis < offsets.size(); ++axis)
            ties.push_back(equal(Affine::name(cell_coordinate(axis)), offsets[axis]));
        return ties;
    }

    void note_accesses(std::size_t index) {
        const Placed& statement = statements_[index];
        const auto note = [&](const Expr& access, const Set& domain, bool is_write) {
            const auto parts = split_access(access, statement.cell);
            if (!parts) return;
            RecurrenceTile& tile = tiles_.try_emplace(parts->key, RecurrenceTile{access, parts->base}).first->second;
            std::vector<Affine> subscripts = parts->offsets;
            for (std::size_t axis = 0; axis < subscripts.size(); ++axis)
                subscripts[axis] = subscripts[axis] + parts->base[axis];
            tile.is_private = tile.is_private && same(as_subscripts(subscripts), as_subscripts(statement.cell));
            tile.own = parts->offsets;
            Set& cells = is_write ? tile.written : tile.read;
            const Set touched =
                (domain & at_offsets(parts->offsets)).onto([&](const auto& name) { return !is_within_block(name); });
            cells = (cells | touched).simplified();
        };
        const Instruction& instruction = statement.instruction;
        visit_occurrences(instruction, [&](const ir::Occurrence& place) {
            if (place.expr->op == Op::Element) note(place.expr, place.domain, false);
        });
        note(instruction.targets[0], instruction.domain, true);
        if (!instruction.predicates.empty()) note(instruction.targets[0], instruction.domain, false);
    }

    /// A read that goes to another tile than a write must not need what that writes.
    void check_tiles_are_apart() const {
        const auto in_array = [](const RecurrenceTile& tile, Set cells) {
            for (std::size_t axis = 0; axis < tile.base.size(); ++axis) {
                const std::string offset = cell_coordinate(axis);
                cells = cells.substituted(offset, Affine::name(offset + "'") - tile.base[axis]);
            }
            return cells;
        };
        for (const auto& [key, tile] : tiles_)
            for (const auto& [other_key, other] : tiles_)
                if (key != other_key && nest_.arrays().contains(tile.model->name) &&
                    tile.model->name == other.model->name &&
                    !(in_array(tile, tile.written) & in_array(other, other.read | other.written)).is_empty())
                    nest_.refuse_member(statements_[0].instruction,
                                        cat("it reaches one cell of '{}' from two tiles", tile.model->name));
    }

    /// The cell that a tile stands for. A reduction's is its running value, in the workspace.
    Expr source_of(const RecurrenceTile& tile, const std::vector<Affine>& offsets) const {
        std::vector<Affine> subscripts = offsets;
        for (std::size_t axis = 0; axis < offsets.size(); ++axis) subscripts[axis] = offsets[axis] + tile.base[axis];
        return with_origin(with_args(tile.model, as_subscripts(subscripts)), {});
    }

    static Expr in_tile(const RecurrenceTile& tile, const std::vector<Affine>& offsets) {
        std::vector<Affine> indices;
        for (std::size_t axis = 0; axis < tile.ends.size(); ++axis)
            if (tile.ends[axis].length() > 1) indices.push_back(offsets[axis] + -tile.ends[axis].low.value_or(0));
        return with_args(tile.cell, as_subscripts(indices));
    }

    /// The loops of a copy, and the offsets that they give.
    ThreadBox copy_loops(const RecurrenceTile& tile) {
        if (tile.is_private) return {owners_, tile.own, owners_.domain};
        const auto lengths = mapped(tile.ends, [](const Interval& ends) { return ends.length().value_or(1); });
        ThreadBox box = writer_.add_box("copy", lengths, x_, y_);
        for (std::size_t axis = 0; axis < lengths.size(); ++axis)
            box.values[axis] = box.values[axis] + tile.ends[axis].low.value_or(0);
        return box;
    }

    void fill(RecurrenceTile& tile) {
        const std::string& name = tile.model->name;
        std::vector<Expr> shape;
        double cells = 1;
        for (std::size_t axis = 0; !tile.is_private && axis < tile.base.size(); ++axis) {
            tile.ends.push_back((tile.read | tile.written).range(Affine::name(cell_coordinate(axis))));
            const std::int64_t extent = tile.ends.back().length().value_or(1);
            cells *= static_cast<double>(extent);
            if (extent > 1) shape.push_back(ir::integer(extent));
        }
        // What a stride leaves of an input is not worth a tile.
        if (!nest_.arrays().contains(name) &&
            cells > 2.0 * static_cast<double>(length_ * std::max<std::int64_t>(length_, 64)))
            return;
        // With rows of an odd length, a column lies in different banks.
        if (shape.size() > 1) shape.back() = ir::integer(shape.back()->integer | 1);
        tile.cell = tile.is_private
                        ? writer_.add_temporary(name, "own", ir::AddressSpace::Private, {}, (blocks_ * owners_).loops)
                        : writer_.add_temporary(name, "tile", ir::AddressSpace::Local, shape, blocks_.loops);
        if (nest_.scalars().contains(name) || tile.read.is_empty()) return;
        const ThreadBox box = copy_loops(tile);
        writer_.add_fill(in_tile(tile, box.values), source_of(tile, box.values), holding(tile.read, box.values),
                         blocks_, box);
    }

    void store(const RecurrenceTile& tile) {
        const std::string& name = tile.model->name;
        // A reduction is complete once the pivot has reached its cell.
        if (tile.written.is_empty() || nest_.scalars().contains(name) ||
            (!nest_.arrays().contains(name) && !is_last_phase()))
            return;
        const ThreadBox box = copy_loops(tile);
        writer_.add_copy("store_" + name, source_of(tile, box.values), in_tile(tile, box.values),
                         (blocks_ * box.space).where(holding(tile.written, box.values)));
    }

    /// If all cells of a tile take the same steps, it needs no guards: what it does to the others is never stored.
    void widen() {
        if (!is_last_phase() || statements_.size() > 1) return;
        Instruction& update = statements_[0].instruction;
        const auto may_fault = [&](const Expr& node) {
            const auto parts = node->op == Op::Element ? split_access(node, statements_[0].cell) : std::nullopt;
            return node->op == Op::FloorDivide || node->op == Op::Modulo ||
                   (node->op == Op::Element && !node->args.empty() && (!parts || !tiles_.at(parts->key).cell));
        };
        const auto is_whole = [&](const auto& entry) {
            const RecurrenceTile& tile = entry.second;
            return tile.is_private ? !tile.read.is_empty() : tile.written.is_empty();
        };
        if (!update.predicates.empty() || has_node(update.values[0], may_fault) || !all_of(tiles_, is_whole)) return;
        const Set steps = update.domain.without(to_name_set(owners_.loops));
        const Set cells = update.domain.without(to_name_set(steps_.loops));
        const Set wide = steps & owners_.domain & blocks_.domain;
        bool fits = (steps & cells).implies(update.domain);
        Instruction widened = update;
        widened.domain = wide;
        visit_occurrences(widened, [&](const ir::Occurrence& place) {
            const auto parts =
                place.expr->op == Op::Element ? split_access(place.expr, statements_[0].cell) : std::nullopt;
            for (std::size_t axis = 0; parts && axis < tiles_.at(parts->key).ends.size(); ++axis) {
                const Interval& ends = tiles_.at(parts->key).ends[axis];
                fits = fits &&
                       place.domain.implies(between(ends.low.value_or(0), parts->offsets[axis], ends.high.value_or(0)));
            }
        });
        if (fits) update.domain = wide;
    }

    void add_statement(std::size_t index) {
        Instruction instruction = statements_[index].instruction;
        const auto redirected = [&](const Expr& node) {
            const auto parts = node->op == Op::Element ? split_access(node, statements_[index].cell) : std::nullopt;
            const auto tile = parts ? tiles_.find(parts->key) : tiles_.end();
            if (!parts || tile == tiles_.end() || !tile->second.cell) return node;
            return with_origin(with(in_tile(tile->second, parts->offsets), &ir::Node::where, node->where),
                               node->origin);
        };
        instruction.rewrite_nodes(redirected);
        writer_.add(std::move(instruction), blocks_ * steps_ * owners_);
    }

    NestWriter& writer_;
    ir::Kernel& kernel_;
    const CellNest& nest_;
    const Recurrence& recurrence_;
    const std::vector<std::size_t>& pivots_;
    const LoopSpace& host_;
    std::int64_t length_;
    std::int64_t threads_;
    /// On how many pivot axes its cells lie beyond the block of steps.
    std::size_t phase_;
    // The block's threads.
    std::int64_t x_ = 1;
    std::int64_t y_ = 1;
    LoopSpace blocks_;
    LoopSpace steps_;
    /// Counts from the first of the turn.
    Affine step_;
    LoopSpace owners_;
    std::multimap<std::size_t, Placed> by_position_;
    std::vector<Placed> statements_;
    std::map<std::string, RecurrenceTile> tiles_;
};

Expr identity_of(const CellNest& nest, const Instruction& update) {
    const ir::Reduction reduction = update.step().reduction;
    if (reduction <= ir::Reduction::Product) return ir::integer(reduction == ir::Reduction::Sum ? 0 : 1);
    ir::Kernel typed = nest.kernel();
    infer_types(typed, Type::I32);
    return identity(reduction, 0, known_type(typed.variable(update.targets[0]->name).type));
}

/// Gives each reduction an array in the workspace, with a running value for each cell, and makes its updates
/// assignments.
void keep_running_values(NestWriter& writer, const CellNest& nest, Recurrence& recurrence) {
    std::vector<Expr> cell;
    for (std::size_t axis = 0; axis < nest.rank(); ++axis) cell.push_back(ir::variable(cell_coordinate(axis)));
    for (auto& update : recurrence.statements) {
        if (update.kind != Instruction::Kind::Update) continue;
        const std::string name = update.targets[0]->name;
        const Expr running = with_args(writer.add_temporary(name, "so_far", ir::AddressSpace::Global,
                                                            std::vector<Expr>(cell.size()), nest.outer()),
                                       cell);
        recurrence.beginnings.push_back({.id = "start_" + name,
                                         .targets = {running},
                                         .values = {identity_of(nest, update)},
                                         .domain = recurrence.accumulated_cells.at(name),
                                         .where = update.where});
        update.values = {make(operator_of(update.step().reduction), {running, update.values[0]})};
        update.kind = Instruction::Kind::Assign;
        update.payload = {};
        for (auto& statement : recurrence.statements)
            rewrite_cells(statement, name, [&](const Expr& read) { return with_origin(running, read->origin); });
    }
}

void block_recurrence(ir::Kernel& kernel, const Call& call) {
    const std::int64_t length = call.integer("steps");
    const std::int64_t threads = call.integer("threads");
    require_tile_lengths(call, {"steps", "threads"});
    const CellNest nest(kernel, call.text("iname"));
    Recurrence recurrence = find_recurrence(nest);

    NestWriter writer(kernel, nest, call.where());
    keep_running_values(writer, nest, recurrence);
    if (!recurrence.beginnings.empty()) writer.add_pointwise_launch(recurrence.beginnings);

    const std::string turn = writer.add_loop("turn");
    const Affine pivot = Affine::name(nest_step);
    const Affine position = recurrence.direction > 0 ? pivot : pivot * -1 + (length - 1);
    LoopSpace host = writer.outer() * LoopSpace{{turn}, {}};
    Set turns = Set::empty();
    for (const auto& statement : recurrence.statements)
        turns = turns | (statement.domain & between(0, position - Affine::name(turn) * length, length - 1));
    host.domain = host.domain & writer.around(turns, host.loops);
    writer.start_part(Affine::name(turn));
    for (std::size_t phase = 0; phase <= recurrence.pivot_axes.size(); ++phase)
        PhaseWriter(writer, nest, recurrence, host, length, threads, phase).run();
    writer.finish();
}

const Declaration declared_block_recurrence(
    "block_recurrence(iname: text, steps: integer, *, threads: integer = 256)", block_recurrence,
    "Runs a factorization, a substitution or a like recurrence in blocks of steps, on tiles in shared memory.");

}  // namespace
}  // namespace polyc::transforms
