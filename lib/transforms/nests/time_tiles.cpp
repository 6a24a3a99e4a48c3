// tile_through_time: takes several steps of a stencil (stencil.h) in each launch. A block copies a box of cells to
// shared memory, and sweeps all of it. Wrong values creep in from the box's edge, so boxes overlap, and each stores
// only its core. Other blocks still read the old values of that, so launches take turns with two copies in the
// workspace.

#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "target/target.h"
#include "transforms/calls.h"
#include "transforms/nests/nest_writer.h"
#include "transforms/nests/stencil.h"

namespace polyc::transforms {
namespace {

class TimeTiler {
  public:
    TimeTiler(NestWriter& writer, const CellNest& nest, const Stencil& stencil, std::int64_t steps,
              std::vector<std::int64_t> box, std::int64_t threads)
        : writer_(writer),
          kernel_(writer.kernel()),
          nest_(nest),
          stencil_(stencil),
          steps_(steps),
          box_(std::move(box)),
          halo_(stencil.halo(steps)),
          margins_(stencil.margins()),
          x_(std::min(
              {threads, ceil_divide(box_.back(), warp_size) * warp_size, box_.size() > 1 ? 4 * warp_size : threads})),
          y_(threads / x_) {}

    void run() {
        copy_first_values();
        add_grid();
        writer_.start_part(turn());
        fill_tiles();
        sweep();
        store_cores();
        writer_.end_launch(host_);
        writer_.finish();
    }

  private:
    /// How many cells a reach adds.
    static std::int64_t span_of(const Interval& reach) { return reach.length().value_or(1) - 1; }
    Affine turn() const { return Affine::name(host_.loops.back()); }
    Affine first_step_of_turn() const { return stencil_.first_step + turn() * steps_; }

    Expr copy_cell(const std::string& array, const Affine& number, const std::vector<Affine>& cell) const {
        const Expr copy =
            number.is_constant() ? ir::to_expr(number) : make(Op::Modulo, {ir::to_expr(number), ir::integer(2)});
        return with_args(copies_.at(array), inserted(as_subscripts(cell), 0, copy));
    }

    /// `place` counts from the first cell of the box.
    Expr tile_cell(const std::string& array, const std::vector<Affine>& place) const {
        std::vector<Affine> indices = place;
        for (std::size_t axis = 0; axis < box_.size(); ++axis)
            indices[axis] = place[axis] + -margins_[axis].low.value_or(0);
        return with_args(tiles_.at(array), as_subscripts(indices));
    }

    std::vector<Affine> cell_at(const std::vector<Affine>& place) const {
        std::vector<Affine> cell = place;
        for (std::size_t axis = 0; axis < box_.size(); ++axis) cell[axis] = corner_[axis] + place[axis];
        return cell;
    }

    void copy_first_values() {
        std::vector<Affine> cell;
        for (std::size_t axis = 0; axis < box_.size(); ++axis) cell.push_back(Affine::name(cell_coordinate(axis)));
        std::vector<Instruction> copies;
        for (const auto& array : nest_.arrays()) {
            if (nest_.lives_for_one_step(array)) continue;
            const std::int64_t count = stencil_.carried.contains(array) ? 2 : 1;
            const Set cells = usable_[array] = nest_.usable_cells(array, stencil_.instructions());
            if (count == 1 && cells.implies(stencil_.written.at(array))) continue;
            copies_[array] =
                writer_.add_temporary(array, "copies", ir::AddressSpace::Global,
                                      inserted(kernel_.variable(array).shape, 0, ir::integer(count)), nest_.outer());
            // Both copies hold the cells that never change, so that a fill has one source.
            for (std::int64_t number = 0; number < count; ++number)
                copies.push_back({.id = "copy_" + array,
                                  .targets = {copy_cell(array, Affine::number(number), cell)},
                                  .values = {nest_.array_cell(array, as_subscripts(cell))},
                                  .domain = cells,
                                  .where = copies_[array]->where});
        }
        if (!copies.empty()) writer_.add_pointwise_launch(copies);
    }

    void add_grid() {
        host_ = writer_.outer() * LoopSpace{{writer_.add_loop("turn")}, {}};
        host_.domain = host_.domain & Set{{turn()}, at_most(first_step_of_turn(), stencil_.last_step)};
        blocks_ = host_;
        Set cores = Set::empty();
        for (const auto& entry : stencil_.written) cores = cores | entry.second;
        for (std::size_t axis = 0; axis < box_.size(); ++axis) {
            const std::int64_t core = core_.emplace_back(box_[axis] - span_of(halo_[axis]));
            if (core < 1)
                refuse({}, cat("after {} steps nothing is left of a box that is {} cells long on axis {}; it must be "
                               "longer than {}",
                               steps_, box_[axis], axis, span_of(halo_[axis])));
            blocks_.loops.push_back(
                writer_.add_loop("tile", {TagKind::Block, static_cast<int>(box_.size() - 1 - axis)}));
            const Affine start = Affine::name(blocks_.loops.back()) * core;
            corner_.push_back(start + halo_[axis].low.value_or(0));
            cores = cores & between(0, Affine::name(cell_coordinate(axis)) - start, core - 1);
        }
        const Inames grid = filtered(blocks_.loops, [&](const auto& loop) { return loop != host_.loops.back(); });
        blocks_.domain = blocks_.domain & writer_.around(cores, grid);
    }

    /// Loops over `lengths` cells from `first`, which counts from the box's corner.
    ThreadBox part_of_box(const std::string& role, const std::vector<std::int64_t>& lengths,
                          const std::vector<std::int64_t>& first) {
        ThreadBox part = writer_.add_box(role, lengths, x_, y_);
        for (std::size_t axis = 0; axis < box_.size(); ++axis) part.values[axis] = part.values[axis] + first[axis];
        return part;
    }

    /// Some of the blocks whose box, with its margins, holds only these cells.
    Set where_box_is_within(const Set& cells, const std::vector<std::int64_t>& lengths) const {
        const std::vector<Conjunction> pieces = cells.pieces();
        if (pieces.size() != 1 || !cells.relaxed().implies(cells)) return Set::empty();
        Conjunction at_corners;
        for (const auto& [value, is_equality] : pieces[0]) {
            if (is_equality) return Set::empty();
            Affine least = value;
            for (std::size_t axis = 0; axis < box_.size(); ++axis) {
                const std::int64_t weight = value.coefficient(cell_coordinate(axis));
                const Affine corner =
                    corner_[axis] + (margins_[axis].low.value_or(0) + (weight < 0 ? lengths[axis] - 1 : 0));
                least = least + (corner - Affine::name(cell_coordinate(axis))) * weight;
            }
            at_corners.push_back({least});
        }
        return at_corners;
    }

    void fill_tiles() {
        std::vector<std::int64_t> lengths;
        for (std::size_t axis = 0; axis < box_.size(); ++axis) lengths.push_back(box_[axis] + span_of(margins_[axis]));
        const ThreadBox part =
            part_of_box("fill", lengths, mapped(margins_, [](const Interval& one) { return one.low.value_or(0); }));
        const std::vector<Affine> cell = cell_at(part.values);
        for (const auto& array : nest_.arrays()) {
            tiles_[array] = writer_.add_temporary(
                array, "tile", ir::AddressSpace::Local,
                mapped(lengths, [](std::int64_t length) { return ir::integer(length); }), blocks_.loops);
            const Expr target = tile_cell(array, part.values);
            if (!copies_.contains(array)) {
                writer_.add_copy("clear_" + array, target, ir::integer(0), blocks_ * part.space);
                continue;
            }
            const Set is_usable = holding(usable_.at(array), cell);
            if (stencil_.carried.contains(array)) {
                writer_.add_fill(target, copy_cell(array, turn(), cell), is_usable, blocks_, part);
                continue;
            }
            // Of such an array only the cells that never change matter, and most boxes have none.
            const Set is_inside = where_box_is_within(stencil_.written.at(array), lengths);
            writer_.add_copy("clear_" + array, target, ir::integer(0), blocks_.where(is_inside) * part.space);
            writer_.add_fill(target, copy_cell(array, {}, cell), is_usable, blocks_.where(Set() - is_inside), part);
        }
    }

    void sweep() {
        const std::string step = writer_.add_loop("step");
        const Affine time = first_step_of_turn() + Affine::name(step);
        const ThreadBox owners = writer_.add_box("own", box_, x_, y_);
        const LoopSpace space =
            blocks_ *
            LoopSpace{{step}, between(0, Affine::name(step), steps_ - 1) & Set{at_most(time, stencil_.last_step)}} *
            owners.space;
        std::map<std::string, Affine> values = as_coordinates(cell_at(owners.values));
        values[nest_step] = time;
        std::map<std::string, Expr> scalars;
        for (const auto& name : nest_.scalars())
            scalars[name] = writer_.add_temporary(name, "own", ir::AddressSpace::Private, {}, space.loops);
        writer_.start_stage(Affine::name(step));
        for (const auto& sweep : stencil_.sweeps) {
            Instruction instruction = with_values(sweep.instruction, values);
            instruction.rewrite_nodes([&](const Expr& node) {
                if (node->op != Op::Element) return node;
                if (scalars.contains(node->name)) return with_origin(scalars.at(node->name), node->origin);
                if (!tiles_.contains(node->name)) return node;
                std::vector<Affine> place;
                for (std::size_t axis = 0; axis < box_.size(); ++axis)
                    place.push_back(to_affine(node->args[axis]).value_or(Affine()) - corner_[axis]);
                return with_origin(tile_cell(node->name, place), node->origin);
            });
            if (is_safe_anywhere(sweep.instruction)) {
                // With no guards between them, the cells of a thread share their loads.
                const Expr result = writer_.add_temporary(sweep.instruction.targets[0]->name, "next",
                                                          ir::AddressSpace::Private, {}, space.loops);
                writer_.add({.id = instruction.id + "_value",
                             .targets = {result},
                             .values = instruction.values,
                             .where = instruction.where},
                            space);
                instruction.values = {result};
            }
            writer_.add(std::move(instruction), space);
        }
    }

    bool is_safe_anywhere(const Instruction& sweep) const {
        const auto needs_its_guard = [&](const Expr& node) {
            return node->op == Op::FloorDivide || node->op == Op::Modulo ||
                   (node->op == Op::Element && !tiles_.contains(node->name) &&
                    (!node->args.empty() || kernel_.variable(node->name).is_temporary()));
        };
        return box_.size() > 1 && sweep.predicates.empty() && tiles_.contains(sweep.targets[0]->name) &&
               !has_node(sweep.values[0], needs_its_guard);
    }

    void store_cores() {
        const ThreadBox part =
            part_of_box("store", core_, mapped(halo_, [](const Interval& one) { return -one.low.value_or(0); }));
        const std::vector<Affine> cell = cell_at(part.values);
        const Set is_last_turn = {less(stencil_.last_step, first_step_of_turn() + steps_)};
        writer_.start_stage();
        for (const auto& [array, written] : stencil_.written) {
            const LoopSpace space = (blocks_ * part.space).where(holding(written, cell));
            const Expr value = tile_cell(array, part.values);
            if (stencil_.carried.contains(array))
                writer_.add_copy("keep_" + array, copy_cell(array, turn() + 1, cell), value, space);
            if (!nest_.lives_for_one_step(array))
                writer_.add_copy("store_" + array, nest_.array_cell(array, as_subscripts(cell)), value,
                                 space.where(is_last_turn));
        }
    }

    NestWriter& writer_;
    ir::Kernel& kernel_;
    const CellNest& nest_;
    const Stencil& stencil_;
    std::int64_t steps_;
    // By axis.
    std::vector<std::int64_t> box_;
    std::vector<Interval> halo_;
    std::vector<Interval> margins_;
    std::vector<std::int64_t> core_;
    std::vector<Affine> corner_;
    // The block's threads.
    std::int64_t x_;
    std::int64_t y_;
    LoopSpace host_;
    LoopSpace blocks_;
    // By array.
    std::map<std::string, Set> usable_;
    std::map<std::string, Expr> copies_;
    std::map<std::string, Expr> tiles_;
};

void tile_through_time(ir::Kernel& kernel, const Call& call) {
    require_tile_lengths(call, {"steps", "columns", "rows", "planes", "threads"});
    const CellNest nest(kernel, call.text("iname"));
    const Stencil stencil = find_stencil(nest);
    std::vector<std::int64_t> box = {call.integer("planes"), call.integer("rows"), call.integer("columns")};
    for (; box.size() > nest.rank(); box.erase(box.begin()))
        if (box[0] > 1)
            refuse({}, cat("'{}' has too few axes for a box with several {}", *nest.arrays().begin(),
                           box.size() == 3 ? "planes" : "rows"));
    NestWriter writer(kernel, nest, call.where());
    TimeTiler(writer, nest, stencil, call.integer("steps"), box, call.integer("threads")).run();
}

const Declaration declared_tile_through_time(
    "tile_through_time(iname: text, steps: integer, columns: integer, *, rows: integer = 1, planes: integer = 1, "
    "threads: integer = 512)",
    tile_through_time, "Takes several steps of a stencil in each launch, on boxes in shared memory that overlap.");

}  // namespace
}  // namespace polyc::transforms
