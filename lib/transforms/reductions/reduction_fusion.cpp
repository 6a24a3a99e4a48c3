// fuse_reductions: the reductions of one statement wait for each other only to have an order. Without that they share
// their loops, and then their tiles.

#include "ir/accesses.h"
#include "transforms/calls.h"
#include "transforms/staging/tile_padding.h"

namespace polyc::transforms {
namespace {

using ir::Instruction;

void fuse_reductions(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("iname");
    kernel.require_iname(iname);
    // For each Finish that no other reduction needs, what its own reduction waits for.
    std::map<std::string, std::vector<std::string>> instead_of;
    for (const auto& update : kernel.instructions) {
        if (update.kind != Instruction::Kind::Update || !update.has_iname(iname)) continue;
        Instruction& start = start_of(kernel, update);
        for (const auto& id : std::exchange(start.depends_on, {}))
            for (const auto& awaited : instead_of.contains(id) ? instead_of.at(id) : std::vector{id})
                add_once(start.depends_on, awaited);
        const std::string& accumulator = update.targets[0]->name;
        const auto needs_it = [&](const Instruction& other) {
            return other.kind == Instruction::Kind::Update && !other.writes(accumulator) &&
                   variables_read(other).contains(accumulator);
        };
        for (const auto& finish : kernel.instructions)
            if (finish.kind == Instruction::Kind::Finish && finish.writes(accumulator) &&
                !any_of(kernel.instructions, needs_it))
                instead_of[finish.id] = start.depends_on;
    }
    if (instead_of.empty()) refuse({}, cat("no reduction over '{}' can be fused", iname));
}

const Declaration declared_fuse_reductions(
    "fuse_reductions(iname: text)", fuse_reductions,
    "Lets the reductions over an iname share one loop, unless one needs another's result.");

}  // namespace
}  // namespace polyc::transforms
