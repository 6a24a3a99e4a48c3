#include "autoschedule/mappings/online/online_maximum.h"

#include "transforms/calls.h"

namespace polyc::autoschedule {

std::optional<OnlineMaximum> find_online_maximum(const Parallelism& launch, const Inames& team) {
    const Analysis& analysis = launch.analysis();
    for (std::size_t i = launch.span().first; i + 2 < launch.span().end; ++i) {
        const Instruction& update = analysis.instruction(i);
        if (update.kind != Instruction::Kind::Update || update.step().reduction != ir::Reduction::Max ||
            analysis.array_accesses(i).empty() || !contains(team, update.inames.back()))
            continue;
        const std::string& peak = analysis.instruction(i + 2).targets[0]->name;
        const auto sums_below_it = [&](std::size_t other) {
            const Instruction& sum = analysis.instruction(other);
            return sum.kind == Instruction::Kind::Update && ir::variables_read(sum).contains(peak);
        };
        if (!any_of(launch.members(), sums_below_it)) continue;
        try {
            ir::Kernel trial = analysis.kernel();
            transforms::apply_call(trial, transforms::make_call("make_online", {peak, warp_size}));
            return OnlineMaximum{peak, i};
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
        }
    }
    return std::nullopt;
}

Inames take_online(Draft& draft, const std::vector<Literal>& arguments) {
    const ir::Kernel before = draft.kernel();
    draft.call("make_online", arguments);
    Inames tiles;
    Inames within_tile;
    for (const auto& one : draft.kernel().instructions) {
        if (one.targets.empty() || one.targets[0]->args.empty() || before.variables.contains(one.targets[0]->name) ||
            draft.kernel().variable(one.targets[0]->name).space == ir::AddressSpace::Global)
            continue;
        add_once(tiles, one.targets[0]->name);
        add_once(within_tile, one.inames.back());
    }
    draft.call("set_temporary_address_space", {join(tiles), "private"});
    return within_tile;
}

}  // namespace polyc::autoschedule
