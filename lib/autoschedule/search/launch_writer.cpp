#include "autoschedule/search/launch_writer.h"

#include "autoschedule/search/cliffs.h"
#include "domain/budget.h"

namespace polyc::autoschedule {
namespace {

class LaunchWriter {
  public:
    LaunchWriter(Draft& draft, const Analysis& analysis, const Steps& plan, std::size_t rank)
        // Mappings come after all barriers, since a tile's copy has to know of those before it.
        : draft_(draft),
          analysis_(analysis),
          launches_(separate_steps(draft, analysis, plan.steps)),
          chosen_(launches_.size()) {
        const auto longest = std::ranges::max_element(launches_, {}, [](const PlannedLaunch& launch) {
            return launch.count * launch.step->mappings[0].microseconds;
        });
        if (longest != launches_.end())
            chosen_[static_cast<std::size_t>(longest - launches_.begin())] =
                std::min(rank, longest->step->mappings.size()) - 1;
    }

    /// The families' tests are cheaper than the check, and not as thorough. But they are mostly right, so one check
    /// is tried for all launches.
    void run() {
        try {
            Draft trial = draft_;
            for (std::size_t i = 0; i < launches_.size(); ++i) write(trial, i);
            trial.check();
            draft_ = std::move(trial);
        } catch (const Error& error) {
            if (error.kind() == Error::Kind::Environment) throw;
            draft_.check();
            for (std::size_t i = 0; i < launches_.size(); ++i) write_or_fall_back(i);
        }
        sum_up();
    }

  private:
    /// Gives the estimate, and warns of the worst cliff.
    void sum_up() {
        double total = 0;
        double worst = 0;
        std::optional<Warning> warning;
        for (std::size_t i = 0; i < launches_.size(); ++i) {
            const Mappings& mappings = launches_[i].step->mappings;
            const Mapping& mapping = mappings[std::min(chosen_[i], mappings.size() - 1)];
            const double microseconds = launches_[i].count * mapping.microseconds;
            total += microseconds;
            if (auto cliff = microseconds > worst ? find_cliff(analysis_, launches_[i], mapping) : std::nullopt)
                std::tie(worst, warning) = std::tie(microseconds, cliff);
        }
        if (!analysis_.calls().target.is_cpu())
            draft_.comment(cat("Estimate: {:.1f} us on the card {}.", total, analysis_.card().name));
        if (warning) draft_.warn(*warning);
    }

    void write(Draft& draft, std::size_t i) const {
        const Step& step = *launches_[i].step;
        step.mappings[chosen_[i]].write(Site(draft, analysis_, step.span, launches_[i].names));
    }

    /// If all are refused, the launch stays in one thread.
    void write_or_fall_back(std::size_t i) {
        const Mappings& mappings = launches_[i].step->mappings;
        NameSet refused;
        for (; chosen_[i] < mappings.size(); ++chosen_[i]) {
            const std::string& family = mappings[chosen_[i]].family;
            if (!refused.insert(family).second) continue;
            AnalysisBudget::check();
            try {
                Draft trial = draft_;
                write(trial, i);
                trial.check();
                draft_ = std::move(trial);
                return;
            } catch (const Error& error) {
                draft_.note_setback(cat("The mapping '{}'", family), error);
            }
        }
    }

    Draft& draft_;
    const Analysis& analysis_;
    std::vector<PlannedLaunch> launches_;
    /// For each launch, which of its mappings.
    std::vector<std::size_t> chosen_;
};

}  // namespace

void write_launches(Draft& draft, const Analysis& analysis, const Steps& plan, std::size_t rank) {
    LaunchWriter(draft, analysis, plan, rank).run();
}

}  // namespace polyc::autoschedule
