#include "tuner.h"

#include <chrono>
#include <cstring>
#include <future>

#include "checking/compare.h"
#include "failure.h"
#include "performance/report.h"
#include "performance/search.h"
#include "progress_bar.h"
#include "support/scalar_types.h"

namespace polyc::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Status = Candidate::Status;

/// In operations and bytes: what `ref` does in about a second.
constexpr double most_interpreted = 4e6;
constexpr std::size_t finalists = 3;
constexpr int final_rounds = 3;
/// Timings differ by about this much from run to run.
constexpr double least_gain = 1.01;

bool is_small(const performance::Work& work) {
    double amount = work.bytes_read().value + work.bytes_written().value;
    for (const auto& operations : work.operations) amount += operations.count.value;
    return amount <= most_interpreted;
}

class Tuner {
  public:
    Tuner(const Function& function, std::vector<performance::Configuration> configurations, TimedCall& call,
          const Options& options)
        : function_(function),
          call_(call),
          options_(options),
          arguments_(call.data.arguments()),
          search_(std::move(configurations)) {
        for (const auto& configuration : search_.candidates()) tuning_.candidates.push_back({configuration});
        plans_.resize(tuning_.candidates.size());
        for (const auto& argument : call.data.declared()) {
            if (!argument.is_array) continue;
            const HostArray& array = call.data.arrays().at(argument.name);
            if (is_inexact(array.type()) && part_of(array.type()) != Type::F64) arithmetic_ = Type::F32;
            if (!argument.is_written) continue;
            expected_.try_emplace(argument.name, argument.name, array.type(), array.shape());
            got_.try_emplace(argument.name, argument.name, array.type(), array.shape());
        }
    }

    Tuning run() {
        show_progress();
        const Plan untuned = call_.testbed.plan(performance::configured(function_, search_.candidates()[0]));
        find_expected(untuned);
        start_ = Clock::now();  // `ref` can take seconds, which would leave a short budget no candidates.
        plans_[0] = untuned;
        judge(search_.next(1).at(0), untuned);

        // Nothing compiles while a candidate is timed, so that the timings are taken alike.
        const unsigned jobs = options_.jobs > 0 ? options_.jobs : std::max(std::thread::hardware_concurrency(), 1U);
        for (auto batch = search_.next(jobs); !batch.empty() && has_time(); batch = search_.next(jobs)) {
            std::vector<std::future<void>> compiling;
            compiling.reserve(batch.size());
            for (const std::size_t index : batch) compiling.push_back(std::async([this, index] { compile(index); }));
            for (auto& each : compiling) {
                while (each.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout) show_progress();
                each.get();
            }
            for (const std::size_t index : batch) {
                if (const auto& plan = plans_[index]; plan && has_time()) judge(index, *plan);
                ++tried_;
                show_progress();
            }
        }
        choose_winner();
        return tuning_;
    }

  private:
    double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
    bool has_time() const { return seconds() < options_.budget_seconds; }

    void show_progress() {
        const std::size_t count = tuning_.candidates.size();
        std::string text = cat("{} of {}, {:.0f} s", tried_, count, seconds());
        if (const auto ranking = search_.ranking(); !ranking.empty()) {
            const Candidate& best = tuning_.candidates[ranking[0]];
            text += cat(", best {} {}", performance::duration(best.microseconds), to_string(best.configuration));
        }
        const double by_time = options_.budget_seconds > 0 ? seconds() / options_.budget_seconds : 1;
        bar_.show(std::max(static_cast<double>(tried_) / static_cast<double>(count), by_time), text);
    }

    void run_on_gpu(const Plan& plan, HostArrays& results) {
        std::map<std::string, void*> addresses;
        for (auto& [name, array] : results) addresses[name] = array.bytes().data();
        call_.testbed.run(plan, addresses);
    }

    void find_expected(const Plan& untuned) {
        tuning_.is_checked_by_ref = is_small(call_.work) && !call_.work.has_data_bounds;
        if (!tuning_.is_checked_by_ref) return run_on_gpu(untuned, expected_);
        Arguments arguments = arguments_;
        for (auto& [name, array] : expected_) {
            std::memcpy(array.bytes().data(), call_.data.arrays().at(name).bytes().data(), array.bytes().size());
            arguments[name] = array.view();
        }
        function_(arguments, {.device = Device::Ref, .types = call_.data.types()});
    }

    /// Runs on any thread, and writes only what belongs to that candidate.
    void compile(std::size_t index) {
        Candidate& candidate = tuning_.candidates[index];
        const auto refusal = refusal_of([&] {
            const Function function = performance::configured(function_, candidate.configuration);
            if (function.accepts(arguments_, call_.data.types(), Device::Cuda)) {
                plans_[index] = call_.testbed.plan(function);
            } else {
                candidate.status = Status::RuledOut;
            }
        });
        if (!refusal) return;
        candidate.status = Status::Refused;
        candidate.reason = refusal->diagnostics().front().message;
    }

    void judge(std::size_t index, const Plan& plan) {
        Candidate& candidate = tuning_.candidates[index];
        run_on_gpu(plan, got_);
        for (const auto& [name, got] : got_) {
            if (const auto difference = find_difference(name, got, expected_.at(name), {arithmetic_})) {
                candidate.status = Status::Wrong;
                candidate.reason = *difference;
                return;
            }
        }
        candidate.status = Status::Timed;
        candidate.microseconds = call_.testbed.time(plan).median;
        search_.report(index, candidate.microseconds);
    }

    /// The best of many timings is partly luck, so the leaders and the untuned call are timed again, in turns.
    void choose_winner() {
        std::vector<std::size_t> leaders = search_.ranking();
        if (leaders.empty()) return;
        leaders.resize(std::min(leaders.size(), finalists));
        const bool has_baseline = tuning_.candidates[0].status == Status::Timed;
        if (has_baseline) add_once(leaders, std::size_t{0});
        std::map<std::size_t, std::vector<double>> times;
        for (int round = 0; round < final_rounds && leaders.size() > 1; ++round)
            for (const std::size_t index : leaders)
                if (const auto& plan = plans_[index]) times[index].push_back(call_.testbed.time(*plan).median);
        for (auto& [index, taken] : times) {
            std::sort(taken.begin(), taken.end());
            tuning_.candidates[index].microseconds = taken[taken.size() / 2];
        }
        const auto cost = [&](std::size_t index) {
            return std::pair(tuning_.candidates[index].microseconds * (index == 0 ? 1 : least_gain), index);
        };
        tuning_.winner =
            *std::min_element(leaders.begin(), leaders.end(), [&](auto a, auto b) { return cost(a) < cost(b); });
    }

    const Function& function_;
    TimedCall& call_;
    const Options& options_;
    Arguments arguments_;
    performance::Search search_;
    Tuning tuning_;
    std::vector<std::optional<Plan>> plans_;
    HostArrays expected_;
    HostArrays got_;
    Type arithmetic_ = Type::F64;
    Clock::time_point start_ = Clock::now();
    std::size_t tried_ = 1;
    ProgressBar bar_;
};

}  // namespace

Tuning tune(const Function& function, std::vector<performance::Configuration> configurations, TimedCall& call,
            const Options& options) {
    return Tuner(function, std::move(configurations), call, options).run();
}

}  // namespace polyc::cli
