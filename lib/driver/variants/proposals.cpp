#include "driver/variants/proposals.h"

#include "autoschedule/auto_schedule.h"
#include "domain/version.h"
#include "parse/text/lexer.h"
#include "runtime/system/build_id.h"
#include "runtime/system/disk_cache.h"

namespace polyc::driver {

parse::ScheduleSyntax automatic_schedule(const ir::Kernel& kernel) {
    const ir::Expr call = ir::make({.op = ir::Op::Call, .name = "auto_schedule", .where = kernel.where});
    return {{"auto", kernel.where}, {kernel.name, kernel.where}, {{.value = call, .where = kernel.where}}};
}

bool lacks_schedule(const ir::Kernel& kernel) {
    return autoschedule::is_open(kernel) && kernel.splits.empty() && kernel.priorities.empty() && !kernel.is_remapped &&
           !kernel.auto_scheduled_at;
}

std::string schedule_text(const ir::Kernel& kernel, const std::string& lines) {
    std::string text = cat("schedule proposed for {}\n", kernel.name);
    for (const auto& line : split(lines, '\n'))
        text += cat("{}    {}\n", line[0] == '#' && !text.ends_with(kernel.name + '\n') ? "\n" : "", line);
    return text + "end\n";
}

const Proposals::Proposal& Proposals::find(const std::string& key, const ir::Kernel& kernel, const Binding& binding) {
    const autoschedule::CallClass calls = {autoschedule::class_of(kernel, binding.sizes()), binding.aliases,
                                           binding.target};
    const std::string own_key = cat("{};{}", key, calls.key());
    if (const auto known = known_.find(own_key); known != known_.end()) return known->second;

    const bool is_kept = !origin_.empty() && !runtime::build_id().empty();
    const std::string disk_key =
        cat("proposal\n{}\n{}\n{}\n{}{}", runtime::build_id(), set_library_version(), own_key.size(), own_key, origin_);
    if (const auto lines = is_kept ? runtime::read_cached(disk_key) : std::nullopt) {
        const auto source = parse::make_source("<auto_schedule>", schedule_text(kernel, *lines));
        return known_[own_key] = {*lines, parse::parse_lone_schedule(source)};
    }
    const autoschedule::Proposal proposal = autoschedule::propose(kernel, calls);
    if (is_kept && !proposal.has_met_bug) runtime::write_cached(disk_key, proposal.text);
    return known_[own_key] = {proposal.text, {{"proposed"}, {kernel.name}, proposal.lines}};
}

}  // namespace polyc::driver
