// tile_waves: runs a sweep in place (sweeps_in_place.h) in skewed tiles. A block has a thread for each of a tile's rows
// and steps, and takes its waves one after another, on a box of cells in shared memory. Tiles may run in the order of
// their steps, their rows and their waves. So each launch takes tiles whose boxes are apart, and follows those that
// come earlier in that order and that meet them.

#include <numeric>

#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "transforms/calls.h"
#include "transforms/nests/nest_writer.h"
#include "transforms/nests/sweeps_in_place.h"

namespace polyc::transforms {
namespace {

class WaveTiler {
  public:
    WaveTiler(NestWriter& writer, const CellNest& nest, const SweepInPlace& sweep, std::int64_t steps,
              std::int64_t rows, std::int64_t waves)
        : writer_(writer),
          nest_(nest),
          sweep_(sweep),
          steps_(steps),
          rows_(rows),
          waves_(waves),
          box_(sweep.box(steps, rows, waves)) {}

    void run() {
        add_grid();
        const ThreadBox fill = add_copy_loops("fill");
        for (const auto& array : nest_.arrays()) {
            // Neighbouring threads are a row and some columns apart, and then find their cells in different banks.
            const std::int64_t pitch = length_of(1) + (length_of(1) + sweep_.waves_per_row + 1) % 2;
            tiles_[array] = writer_.add_temporary(array, "tile", ir::AddressSpace::Local,
                                                  {ir::integer(length_of(0)), ir::integer(pitch)}, blocks_.loops);
            const std::vector<Affine> cell = cell_at(fill.values);
            const Set is_needed = holding(nest_.usable_cells(array, sweep_.statements), cell);
            writer_.add_fill(tile_cell(array, fill.values), nest_.array_cell(array, as_subscripts(cell)), is_needed,
                             blocks_, fill);
        }
        add_waves();
        writer_.start_stage();
        const ThreadBox store = add_copy_loops("store");
        const std::vector<Affine> cell = cell_at(store.values);
        for (const auto& array : nest_.arrays())
            writer_.add_copy(
                "store_" + array, nest_.array_cell(array, as_subscripts(cell)), tile_cell(array, store.values),
                (blocks_ * store.space).where(holding(CellNest::written_cells(array, sweep_.statements), cell)));
        writer_.end_launch(host_);
        writer_.finish();
    }

  private:
    std::int64_t length_of(std::size_t axis) const { return box_[axis].length().value_or(1); }
    std::int64_t start_of(std::size_t axis) const { return box_[axis].low.value_or(0); }

    /// The tile (T, I, J) runs in the launch `apart[1] * (apart[0] * T + I) + J`, where boxes that many tiles away are
    /// apart.
    void add_grid() {
        const std::array apart = {ceil_divide(length_of(0), rows_), ceil_divide(length_of(1), waves_)};
        const Inames loops = {writer_.add_loop("turn"), writer_.add_loop("phase"),
                              writer_.add_loop("tile", {TagKind::Block, 0}),
                              writer_.add_loop("era", {TagKind::Block, 1})};
        const Affine turn = Affine::name(loops[0]);
        const Affine phase = Affine::name(loops[1]);
        const Affine across = Affine::name(loops[2]);
        era_ = Affine::name(loops[3]);
        corner_ = {(turn - era_ * apart[0] - across) * rows_, (across * apart[1] + phase) * waves_};

        const Affine last_row = sweep_.axes[0].length + -start_of(0);
        const Affine last_column = sweep_.axes[1].length + -start_of(1);
        const Affine last_step = sweep_.time ? sweep_.time->length : Affine();
        // Fractions of tiles add up to a turn or two with no work, but divisions would slow the check.
        const std::int64_t unit = std::lcm(std::lcm(rows_, steps_), waves_ * apart[1]);
        const Affine units = last_row * (unit / rows_) + last_step * (unit / steps_ * apart[0]) +
                             last_column * (unit / waves_ / apart[1]);
        host_ = writer_.outer() * LoopSpace{{loops[0], loops[1]},
                                            Set{{turn}, at_most(turn * unit, units)} & between(0, phase, apart[1] - 1)};
        // The grid is a rectangle, which keeps the check cheap. Some of its blocks have nothing to do.
        blocks_ = host_ * LoopSpace{{loops[2], loops[3]},
                                    {{across},
                                     at_most(across * (apart[1] * waves_), last_column),
                                     {era_},
                                     at_most(era_ * steps_, last_step)}};
        writer_.start_part(turn * apart[1] + phase);
    }

    /// Its values count from the tile's corner.
    ThreadBox add_copy_loops(const std::string& role) {
        ThreadBox copy = writer_.add_box(role, {length_of(0), length_of(1)}, rows_, steps_);
        for (const std::size_t axis : {0, 1}) copy.values[axis] = copy.values[axis] + start_of(axis);
        return copy;
    }

    std::vector<Affine> cell_at(const std::vector<Affine>& place) const {
        return {sweep_.axes[0].at(corner_[0] + place[0]), sweep_.axes[1].at(corner_[1] + place[1])};
    }

    Expr tile_cell(const std::string& array, const std::vector<Affine>& place) const {
        return with_args(tiles_.at(array), as_subscripts({place[0] + -start_of(0), place[1] + -start_of(1)}));
    }

    void add_waves() {
        const ThreadRange row = writer_.add_range("row", rows_, rows_, 0);
        const ThreadRange step = writer_.add_range("step", steps_, steps_, 1);
        const std::string loop = writer_.add_loop("wave");
        const Affine wave = Affine::name(loop);
        const LoopSpace space = blocks_ * LoopSpace{{loop}, between(0, wave, waves_ - 1)} * row.space * step.space;
        const Affine own_row = row.value - step.value * sweep_.rows_per_step;
        const std::vector<Affine> own = {own_row,
                                         wave - own_row * sweep_.waves_per_row - step.value * sweep_.waves_per_step};
        const std::vector<Affine> cell = cell_at(own);
        std::map<std::string, Affine> values = as_coordinates(cell);
        if (sweep_.time) values[nest_step] = sweep_.time->at(era_ * steps_ + step.value);

        std::map<std::string, Expr> scalars;
        for (const auto& name : nest_.scalars())
            scalars[name] = writer_.add_temporary(name, "own", ir::AddressSpace::Private, {}, space.loops);
        writer_.start_stage(wave);
        for (const auto& statement : sweep_.statements) {
            Instruction instruction = with_values(statement, values);
            instruction.rewrite_nodes([&](const Expr& node) {
                if (node->op != Op::Element) return node;
                if (scalars.contains(node->name)) return with_origin(scalars.at(node->name), node->origin);
                if (!tiles_.contains(node->name)) return node;
                std::vector<Affine> place = own;
                for (const std::size_t axis : {0, 1})
                    place[axis] = own[axis] + (to_affine(node->args[axis]).value_or(Affine()) - cell[axis]) *
                                                  sweep_.axes[axis].direction;
                return with_origin(tile_cell(node->name, place), node->origin);
            });
            writer_.add(std::move(instruction), space);
        }
    }

    NestWriter& writer_;
    const CellNest& nest_;
    const SweepInPlace& sweep_;
    std::int64_t steps_;
    std::int64_t rows_;
    std::int64_t waves_;
    std::array<Interval, 2> box_;
    LoopSpace host_;
    LoopSpace blocks_;
    /// Which of the runs of steps a block is in.
    Affine era_;
    /// Of a block's tile, along the two courses.
    std::array<Affine, 2> corner_;
    std::map<std::string, Expr> tiles_;
};

void tile_waves(ir::Kernel& kernel, const Call& call) {
    require_tile_lengths(call, {"waves", "rows", "steps"});
    const CellNest nest(kernel, call.text("iname"));
    const SweepInPlace sweep = find_sweep_in_place(nest);
    if (!sweep.time && call.integer("steps") > 1)
        refuse({}, cat("'{}' sweeps once, so a tile cannot have several steps", nest.loop()));
    NestWriter writer(kernel, nest, call.where());
    WaveTiler(writer, nest, sweep, call.integer("steps"), call.integer("rows"), call.integer("waves")).run();
}

const Declaration declared_tile_waves("tile_waves(iname: text, waves: integer, rows: integer, *, steps: integer = 1)",
                                      tile_waves,
                                      "Runs a sweep in place in skewed tiles, each on a box in shared memory.");

}  // namespace
}  // namespace polyc::transforms
