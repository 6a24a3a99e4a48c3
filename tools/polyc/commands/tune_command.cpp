#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"
#include "performance/report.h"
#include "tuner.h"

namespace polyc::cli {

using performance::duration;
using performance::Json;

namespace {

using Status = Candidate::Status;

std::string_view to_string(Status status) {
    static const std::map<Status, std::string_view> names = {{Status::NotTried, "not tried"},
                                                             {Status::RuledOut, "ruled out"},
                                                             {Status::Refused, "refused"},
                                                             {Status::Wrong, "wrong"},
                                                             {Status::Timed, "timed"}};
    return names.at(status);
}

/// A launch follows a record only to values that the file lists, so `--knob` must keep to those.
void refuse_unlisted(const performance::Configuration& configuration, const Options& options, CallData& data) {
    if (options.knobs.empty()) return;
    if (!performance::is_offered(load(options.file, options.load), configuration, data.arguments(), data.types()))
        refuse_file(
            "",
            cat("the schedule does not list the values of {}, so no record can hold them", to_string(configuration)),
            "add the values of --knob to its lists");
}

void print_text(const Tuning& tuning, const driver::TuningKey& key, const std::string& kept_in) {
    print(cat("{} on {}, for {}\n", key.kernel, key.gpu, key.shape_class));
    std::vector<const Candidate*> order;
    std::map<Status, std::size_t> counts;
    for (const auto& candidate : tuning.candidates) {
        ++counts[candidate.status];
        if (candidate.status > Status::RuledOut) order.push_back(&candidate);
    }
    std::stable_sort(order.begin(), order.end(), [](const Candidate* a, const Candidate* b) {
        return a->status != b->status ? a->status > b->status : a->microseconds < b->microseconds;
    });
    for (const Candidate* each : order) {
        const bool is_timed = each->status == Status::Timed;
        const std::string failure = each->status == Status::Wrong ? "WRONG" : "refused";
        print(cat("{:>12}  {}{}{}\n", is_timed ? duration(each->microseconds) : failure, to_string(each->configuration),
                  each == tuning.candidates.data() ? " (untuned)" : "", is_timed ? "" : ": " + each->reason));
    }
    const std::vector<std::pair<Status, std::size_t>> totals(counts.rbegin(), counts.rend());
    print(cat("{}; results compared with {}\n",
              join(totals, ", ", [](const auto& total) { return cat("{} {}", total.second, to_string(total.first)); }),
              tuning.is_checked_by_ref ? "ref's" : "the untuned call's"));
    if (!tuning.winner) return;
    const Candidate& winner = tuning.candidates[*tuning.winner];
    const Candidate& untuned = tuning.candidates[0];
    std::string gain;
    if (*tuning.winner == 0) {
        gain = ", as untuned";
    } else if (untuned.status == Status::Timed) {
        gain = cat(", {:.2f} times as fast as untuned", untuned.microseconds / winner.microseconds);
    }
    print(cat("winner: {}{}; {}\n", to_string(winner.configuration), gain,
              kept_in.empty() ? "not kept" : "kept in " + kept_in));
}

void print_as_json(const Tuning& tuning, const driver::TuningKey& key, const std::string& kept_in) {
    Json::List candidates;
    for (const auto& candidate : tuning.candidates) {
        Json::Object members = performance::to_json(candidate.configuration);
        members.emplace_back("status", to_string(candidate.status));
        if (candidate.status == Status::Timed) members.emplace_back("microseconds", candidate.microseconds);
        if (!candidate.reason.empty()) members.emplace_back("reason", candidate.reason);
        candidates.emplace_back(members);
    }
    print(performance::json_report({{"kernel", key.kernel},
                                    {"gpu", key.gpu},
                                    {"shape_class", key.shape_class},
                                    {"compared_with", tuning.is_checked_by_ref ? "ref" : "untuned"},
                                    {"winner", tuning.winner ? candidates[*tuning.winner] : Json()},
                                    {"kept_in", kept_in.empty() ? Json() : Json(kept_in)},
                                    {"candidates", candidates}}));
}

}  // namespace

bool tune_command(const Function& function, const Options& options) {
    if (function.schedules().empty() && !driver::variants_of(function).tunable_schedules().empty())
        return tune_command(function.with_schedule("auto"), options);
    if (function.schedules().empty())
        refuse_file("", cat("'{}' has no schedule to tune here", function.kernel().name()),
                    "'polyc bench' times a kernel as it is");
    TimedCall call(function, options);
    const std::filesystem::path path = driver::tuning_path();
    if (!path.empty()) driver::check_tuning_writable(path);

    const Arguments arguments = call.data.arguments();
    const TypeNames& types = call.data.types();
    const driver::TuningKey key = performance::tuning_key(function, arguments, types, call.testbed.gpu().name);
    const auto configurations = performance::configurations_for(function, arguments, types);
    refuse_unlisted(configurations.front(), options, call.data);
    const Tuning tuning = tune(function, configurations, call, options);
    // If two configurations disagree, either may be the wrong one.
    const bool is_right = !any_of(tuning.candidates, [](const auto& each) { return each.status == Status::Wrong; });
    std::string kept_in;
    if (tuning.winner && is_right && !path.empty()) {
        const Candidate& winner = tuning.candidates[*tuning.winner];
        driver::write_tuning(path, {key, winner.configuration, cat("{:.2f}", winner.microseconds)});
        kept_in = path.string();
    }
    (options.prints_json ? print_as_json : print_text)(tuning, key, kept_in);
    if (!is_right) print_diagnostics({{.message = "a candidate's result is wrong, so no winner is kept"}});
    return is_right;
}

}  // namespace polyc::cli
