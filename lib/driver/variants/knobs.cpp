#include "driver/variants/knobs.h"

#include "parse/text/expression_parser.h"

namespace polyc::driver {
namespace {

bool is_knob(const parse::ScheduleLine& line) {
    return line.kind == parse::ScheduleLine::Kind::Tune;
}

/// The value is put at the line that it replaces, so that a refusal of it has a place.
void set_knob(parse::ScheduleLine& line, const std::string& text) {
    const ir::Expr value = located_at(line.where, [&] { return parse::parse_string(text, parse::parse_expression); });
    const auto place = [&](const ir::Expr& expr) { return with(expr, &ir::Node::where, line.where); };
    line.value = with_args(line.value, {rewrite(value, place)});
}

}  // namespace

std::string to_string(const Configuration& configuration) {
    return configuration.schedule +
           join(configuration.knobs, "", [](const auto& knob) { return cat(" {}={}", knob.first, knob.second); });
}

std::vector<parse::ScheduleSyntax> set_knobs(std::vector<parse::ScheduleSyntax> schedules, const KnobValues& values,
                                             const ir::Kernel& kernel) {
    std::vector<std::string> known;
    std::vector<parse::ScheduleSyntax> kept;
    for (auto& schedule : schedules) {
        NameSet set;
        for (auto& line : schedule.lines) {
            if (!is_knob(line)) continue;
            add_once(known, line.name);
            if (!values.contains(line.name)) continue;
            set_knob(line, values.at(line.name));
            set.insert(line.name);
        }
        if (set.size() == values.size()) kept.push_back(std::move(schedule));
    }
    for (const auto& entry : values)
        if (!contains(known, entry.first))
            Refusal(kernel.where, cat("no schedule in use for '{}' has a knob '{}'", kernel.name, entry.first))
                .suggest(entry.first, known)
                .help(known.empty() ? "a 'tune' line in a schedule makes one" : cat("the knobs are: {}", join(known)))
                .raise();
    if (kept.empty())
        refuse(kernel.where, cat("no one schedule of '{}' has all the knobs {}", kernel.name, join(keys(values))));
    return kept;
}

}  // namespace polyc::driver
