// Copies that go on in the background. These transforms only record a wish: the plan and the lowering grant it or
// refuse.

#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

void pipeline(ir::Kernel& kernel, const Call& call) {
    constexpr std::int64_t most_stages = 64;
    const ir::PipelineWish wish{to_name_set(call.names("tiles").names), call.text("iname"), call.integer("stages"),
                                call.flag("copy_engine"), call.where()};
    kernel.require_iname(wish.iname);
    if (wish.tiles.empty()) refuse({}, "a pipeline needs at least one tile");
    for (const auto& tile : wish.tiles) require_tile(kernel, tile);
    if (wish.stages < 1 || wish.stages > most_stages)
        refuse({}, cat("a pipeline has from 1 to {} stages, not {}", most_stages, wish.stages));
    kernel.hardware.pipelines.push_back(wish);
}

const Declaration declared_pipeline(
    "pipeline(tiles: names, iname: text, stages: integer, *, copy_engine: flag = True)", pipeline,
    "Has further threads fill these tiles for later iterations of an iname, while the others work on the current ones.",
    {.chooses_tags = true});

void run_ahead(ir::Kernel& kernel, const Call& call) {
    kernel.require_iname(call.text("iname"));
    kernel.hardware.early_products[call.text("iname")] = {call.flag("across"), call.where()};
}

const Declaration declared_run_ahead(
    "run_ahead(iname: text, *, across: flag = True)", run_ahead,
    "Starts each product of a loop as early as its registers allow, so that it runs while the threads compute.");

void store_in_bulk(ir::Kernel& kernel, const Call& call) {
    for (const auto& array : call.names("var_names").names) {
        if (!contains(kernel.arguments, array) || !kernel.variable(array).is_array)
            Refusal({}, cat("there is no array argument '{}'", array)).suggest(array, kernel.arguments).raise();
        if (!any_of(kernel.instructions, [&](const ir::Instruction& one) { return one.writes(array); }))
            refuse({}, cat("nothing writes '{}'", array));
        kernel.hardware.bulk_stores[array] = call.where();
    }
}

const Declaration declared_store_in_bulk(
    "store_in_bulk(var_names: names)", store_in_bulk,
    "Has each warp gather its results in boxes, which the copy engine stores while the warp goes on.",
    {.chooses_tags = true});

void swizzle_tiles(ir::Kernel& kernel, const Call& call) {
    for (const auto& tile : call.names("tiles").names) {
        require_tile(kernel, tile);
        kernel.hardware.swizzles[tile] = call.where();
    }
}

const Declaration declared_swizzle_tiles(
    "swizzle_tiles(tiles: names)", swizzle_tiles,
    "Shuffles the 16-byte chunks within each row of these tiles, so that a column lies in different banks.");

}  // namespace
}  // namespace polyc::transforms
