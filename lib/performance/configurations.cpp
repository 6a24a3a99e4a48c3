#include "performance/configurations.h"

#include "driver/tuning/tuning.h"

namespace polyc::performance {
namespace {

constexpr std::size_t most_combinations = 10'000;

[[noreturn]] void refuse_as_too_many(const parse::ScheduleSyntax& schedule, std::size_t most) {
    Refusal(schedule.name.where, cat("the knobs of '{}' have more than {} combinations", schedule.name.text, most))
        .help("list fewer values, or set some with --knob")
        .raise();
}

Configuration configuration_of(const std::string& schedule, const std::vector<driver::Knob>& knobs) {
    Configuration configuration{schedule};
    for (const auto& knob : knobs) configuration.knobs[knob.name] = knob.value;
    return configuration;
}

driver::Choice untuned_choice(driver::Variants& variants, const Arguments& arguments, const TypeNames& types) {
    return variants.choose(driver::bind(variants.kernel(), arguments, types));
}

/// Walks the tree of one schedule's knobs, in which a knob's options may depend on the knobs before it.
class KnobTree {
  public:
    KnobTree(const parse::ScheduleSyntax& schedule, const driver::Choice& unscheduled)
        : schedule_(schedule), unscheduled_(unscheduled) {
        visit({});
    }

    const std::vector<Configuration>& found() const { return found_; }

  private:
    /// The knobs that `wanted` lacks have their defaults. Its branches each give one of those another value.
    void visit(driver::KnobValues wanted) {
        if (++visited_ > most_combinations) refuse_as_too_many(schedule_, most_combinations);
        const driver::Binding& binding = unscheduled_.binding;
        const auto evaluated =
            evaluate_schedule(schedule_, *unscheduled_.kernel, binding.scalars, binding.layouts, wanted);
        if (!evaluated.objection && calls_.insert(to_string(evaluated.calls)).second)
            found_.push_back(configuration_of(schedule_.name.text, evaluated.knobs));
        for (const auto& knob : evaluated.knobs) {
            if (wanted.contains(knob.name)) continue;
            for (std::size_t i = 1; i < knob.options.size(); ++i) {
                wanted[knob.name] = knob.options[i];
                visit(wanted);
            }
            wanted[knob.name] = knob.value;
        }
    }

    const parse::ScheduleSyntax& schedule_;
    const driver::Choice& unscheduled_;
    std::size_t visited_ = 0;
    NameSet calls_;
    std::vector<Configuration> found_;
};

}  // namespace

Function configured(const Function& function, const Configuration& configuration) {
    return function.with_schedule(configuration.schedule).with_knobs(configuration.knobs);
}

std::vector<Configuration> written_configurations(const Function& function, const std::string& schedule,
                                                  std::size_t most) {
    std::vector<Configuration> all = {{schedule}};
    const driver::Variants variants = driver::variants_of(function.with_schedule(schedule));
    for (const auto& syntax : variants.schedules()) {
        for (const auto& line : syntax.lines) {
            if (line.kind != parse::ScheduleLine::Kind::Tune) continue;
            std::vector<Configuration> extended;
            for (auto configuration : all) {
                for (const auto& value : line.value->args) {
                    configuration.knobs[line.name] = to_string(value);
                    add_once(extended, configuration);
                    if (extended.size() > most) refuse_as_too_many(syntax, most);
                }
            }
            all = std::move(extended);
        }
    }
    return all;
}

std::vector<Configuration> configurations_for(const Function& function, const Arguments& arguments,
                                              const TypeNames& types) {
    driver::Variants variants = driver::variants_of(function);
    const driver::Choice untuned = untuned_choice(variants, arguments, types);
    const driver::Choice unscheduled = variants.without_schedule(driver::bind(variants.kernel(), arguments, types));
    std::vector all = {configuration_of(untuned.schedule, untuned.knobs)};
    for (const auto& schedule : variants.schedules()) {
        const KnobTree tree(schedule, unscheduled);
        for (const auto& configuration : tree.found())
            if (configuration != all.front()) all.push_back(configuration);
    }
    return all;
}

bool is_offered(const Function& function, const Configuration& configuration, const Arguments& arguments,
                const TypeNames& types) {
    driver::Variants variants = driver::variants_of(function);
    return variants.reconfigure(untuned_choice(variants, arguments, types), configuration).has_value();
}

Configured configuration_on_gpu(const Function& function, const Arguments& arguments, const TypeNames& types) {
    driver::Variants variants = driver::variants_of(function);
    const driver::Choice untuned = untuned_choice(variants, arguments, types);
    const auto tuned = tuned_choice(variants, untuned, arguments, {});
    const driver::Choice& used = tuned ? *tuned : untuned;
    return {configuration_of(used.schedule, used.knobs), tuned.has_value()};
}

driver::TuningKey tuning_key(const Function& function, const Arguments& arguments, const TypeNames& types,
                             const std::string& gpu) {
    driver::Variants variants = driver::variants_of(function);
    return driver::tuning_key(variants, untuned_choice(variants, arguments, types).binding, gpu);
}

}  // namespace polyc::performance
