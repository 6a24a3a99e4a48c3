#include "performance/search.h"

#include <numeric>

namespace polyc::performance {
namespace {

double differing_knobs(const driver::Configuration& a, const driver::Configuration& b) {
    return static_cast<double>(
        std::count_if(a.knobs.begin(), a.knobs.end(), [&](const auto& knob) { return !contains(b.knobs, knob); }));
}

}  // namespace

Search::Search(std::vector<driver::Configuration> candidates)
    : candidates_(std::move(candidates)), waiting_(candidates_.size()) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
}

std::vector<std::size_t> Search::next(std::size_t count) {
    // A schedule's leader is its fastest so far, or else its first.
    std::map<std::string, std::size_t> leaders;
    const std::vector<std::size_t> ranked = ranking();
    for (const std::size_t index : ranked) leaders.try_emplace(candidates_[index].schedule, index);
    for (std::size_t index = 0; index < candidates_.size(); ++index)
        leaders.try_emplace(candidates_[index].schedule, index);

    std::vector<std::pair<double, std::size_t>> order;
    for (const std::size_t index : waiting_) {
        const std::size_t leader = leaders.at(candidates_[index].schedule);
        const double slowness = times_.contains(leader) ? (times_.at(leader) + 1) / (times_.at(ranked[0]) + 1) : 1;
        order.emplace_back(differing_knobs(candidates_[index], candidates_[leader]) * slowness * slowness, index);
    }
    std::sort(order.begin(), order.end());
    std::vector<std::size_t> batch;
    waiting_.clear();
    for (const auto& entry : order) (batch.size() < count ? batch : waiting_).push_back(entry.second);
    return batch;
}

void Search::report(std::size_t candidate, double microseconds) {
    times_[candidate] = microseconds;
}

std::vector<std::size_t> Search::ranking() const {
    std::vector<std::size_t> ranked = mapped(times_, [](const auto& entry) { return entry.first; });
    std::stable_sort(ranked.begin(), ranked.end(), [&](auto a, auto b) { return times_.at(a) < times_.at(b); });
    return ranked;
}

}  // namespace polyc::performance
