#include "driver/variants/proposals.h"

#include "autoschedule/auto_schedule.h"
#include "domain/version.h"
#include "parse/text/lexer.h"
#include "runtime/system/build_id.h"
#include "runtime/system/disk_cache.h"

namespace polyc::driver {

parse::ScheduleSyntax automatic_schedule(const ir::Kernel& kernel) {
    constexpr std::int64_t ranks_to_tune = 6;
    const Location& at = kernel.where;
    const std::string knob = kernel.fresh_name("rank");
    std::vector<ir::Expr> ranks;
    for (std::int64_t rank = 1; rank <= ranks_to_tune; ++rank) ranks.push_back(ir::integer(rank, at));
    const ir::Expr rank =
        ir::make({.op = ir::Op::Keyword, .name = "rank", .args = {ir::variable(knob, at)}, .where = at});
    return {
        {"auto", at},
        {kernel.name, at},
        {{parse::ScheduleLine::Kind::Tune, knob, make(ir::Op::List, ranks, at), at},
         {.value = ir::make({.op = ir::Op::Call, .name = "auto_schedule", .args = {rank}, .where = at}), .where = at}}};
}

bool lacks_schedule(const ir::Kernel& kernel) {
    return autoschedule::is_open(kernel) && kernel.splits.empty() && kernel.priorities.empty() && !kernel.is_remapped &&
           !kernel.auto_scheduled_at;
}

std::string schedule_text(const ir::Kernel& kernel, const std::string& lines) {
    std::string text = cat("schedule proposed for {}\n", kernel.name);
    bool is_apart = true;
    for (const auto& line : split(lines, '\n')) {
        text += cat("{}    {}\n", line[0] == '#' && !std::exchange(is_apart, true) ? "\n" : "", line);
        is_apart = line[0] == '#';
    }
    return text + "end\n";
}

autoschedule::CallClass Proposals::class_of(const std::string& key, const ir::Kernel& kernel, const Binding& binding) {
    const auto& classes = size_classes_.find_or(key, [&] { return autoschedule::SizeClasses(kernel); });
    return {classes.around(binding.sizes()), binding.aliases, binding.target};
}

const Proposals::Proposal& Proposals::find(const std::string& key, const ir::Kernel& kernel, const Binding& binding) {
    const autoschedule::CallClass calls = class_of(key, kernel, binding);
    const std::string own_key = cat("{};{}", key, calls.key());
    return known_.find_or(own_key, [&]() -> Proposal {
        const bool is_kept = !origin_.empty();
        const std::string disk_key = cat("proposal\n{}\n{}\n{}\n{}{}", runtime::build_id(), set_library_version(),
                                         own_key.size(), own_key, origin_);
        if (const auto lines = is_kept ? runtime::read_cached(disk_key) : std::nullopt) {
            const auto source = parse::make_source("<auto_schedule>", schedule_text(kernel, *lines));
            return {*lines, parse::parse_lone_schedule(source), autoschedule::warnings_in(*lines, kernel)};
        }
        const autoschedule::Proposal proposal = autoschedule::propose(kernel, calls);
        if (is_kept && !proposal.has_met_bug) runtime::write_cached(disk_key, proposal.text);
        return {proposal.text,
                {{"proposed"}, {kernel.name}, proposal.lines},
                autoschedule::warnings_in(proposal.text, kernel)};
    });
}

}  // namespace polyc::driver
