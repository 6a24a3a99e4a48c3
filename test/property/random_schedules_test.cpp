// Whatever polyc accepts computes what `ref` does. POLYC_RANDOM_SEED is the first seed, and POLYC_RANDOM_SCHEDULES says
// how many schedules to try: on the GPU, how many accepted ones.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <regex>
#include <thread>

#include "property/random_schedule.h"
#include "property/trial.h"
#include "support/catch.h"
#include "support/text.h"

namespace polyc::property {
namespace {

struct Case {
    explicit Case(std::uint64_t seed) : seed(seed) {
        const RandomKernel kernel = random_kernel(seed);
        RandomSchedule schedule = random_schedule(seed, kernel);
        text = kernel.text + "\n" + schedule.text;
        sizes = std::move(schedule.sizes);
    }

    std::string report(const std::string& failure) const {
        return cat("POLYC_RANDOM_SEED={} fails {}\n{}", seed, failure, text);
    }

    std::uint64_t seed;
    std::string text;
    std::vector<Sizes> sizes;
};

/// Safe to use from several threads, which Catch2's assertions are not.
class Tally {
  public:
    void try_case(const Case& chosen, Device device) {
        const auto start = std::chrono::steady_clock::now();
        const Outcome outcome = try_schedule(chosen.text, chosen.sizes, device, chosen.seed);
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        const std::lock_guard lock(mutex_);
        ++tried_;
        slowest_ = std::max(slowest_, {time.count(), chosen.seed});
        if (outcome.kind == Outcome::Kind::Accepted) ++accepted_;
        if (outcome.kind == Outcome::Kind::Refused)
            refusals_[gist(outcome.message)].emplace(chosen.text.size(), chosen.seed);
        if (outcome.kind != Outcome::Kind::Failed) return;
        ++failed_;
        std::puts(chosen.report(outcome.message).c_str());
        std::fflush(stdout);
    }

    std::uint64_t accepted() const { return accepted_; }
    std::uint64_t tried() const { return tried_; }

    void check() const {
        for (const auto& [reason, seeds] : refusals_)
            std::puts(cat("{:6} refused, such as seed {}: {}", seeds.size(), seeds.begin()->second, reason).c_str());
        std::puts(
            cat("random schedules: {} tried, {} accepted, {} refused, {} failed; the slowest, seed {}, took {:.1f} s",
                tried(), accepted(), tried_ - accepted_ - failed_, failed_, slowest_.second, slowest_.first)
                .c_str());
        CHECK(failed_ == 0);
        // A short run, as of one seed, says nothing about the share.
        if (tried_ >= 100) CHECK(3 * accepted() >= tried());
    }

  private:
    /// A message less its names, its numbers and its example.
    static std::string gist(const std::string& message) {
        static const std::regex particulars("'[^']*'|[0-9]+");
        static const std::regex example("(:|, but) .*");
        return std::regex_replace(std::regex_replace(message, particulars, "_"), example, "");
    }

    std::mutex mutex_;
    std::atomic<std::uint64_t> tried_ = 0;
    std::atomic<std::uint64_t> accepted_ = 0;
    std::uint64_t failed_ = 0;
    /// For each reason, the seeds by the length of their text.
    std::map<std::string, std::multimap<std::size_t, std::uint64_t>> refusals_;
    std::pair<double, std::uint64_t> slowest_;
};

std::uint64_t first_seed() {
    return setting("POLYC_RANDOM_SEED", 1);
}

TEST_CASE("accepted random schedules equal ref on emu", "[property]") {
    Tally tally;
    for (std::uint64_t i = 0; i < setting("POLYC_RANDOM_SCHEDULES", 400); ++i) {
        const Case chosen(first_seed() + i);
        INFO(chosen.report("by crashing"));
        tally.try_case(chosen, Device::Emu);
    }
    tally.check();
}

TEST_CASE("NVRTC compiles accepted random schedules", "[property]") {
    int cubins = 0;
    const std::uint64_t count = setting("POLYC_RANDOM_SCHEDULES", 400) / 10;
    for (std::uint64_t i = 0; i < count; ++i) {
        const Case chosen(first_seed() + i);
        INFO(chosen.report("in NVRTC"));
        const Function function = load_text(chosen.text);
        CompileOptions options{
            .parameters = {{"n", std::int64_t{chosen.sizes[0].n}}, {"m", std::int64_t{chosen.sizes[0].m}}}};
        try {
            function.compile(options);
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
            continue;
        }
        options.emit = Emit::Cubin;
        CHECK(function.compile(options).starts_with("\177ELF"));
        ++cubins;
    }
    std::puts(cat("random schedules: {} cubins built", cubins).c_str());
}

TEST_CASE("accepted random schedules equal ref on a GPU", "[.gpu]") {
    const std::uint64_t wanted = setting("POLYC_RANDOM_SCHEDULES", 500);
    Tally tally;
    std::atomic<std::uint64_t> next_seed = first_seed();
    const auto work = [&] {
        while (tally.accepted() < wanted && tally.tried() < 3 * wanted) tally.try_case(Case(next_seed++), Device::Cuda);
    };
    std::vector<std::thread> threads(
        std::min<std::uint64_t>(std::clamp(std::thread::hardware_concurrency(), 1U, 16U), wanted));
    for (auto& thread : threads) thread = std::thread(work);
    for (auto& thread : threads) thread.join();
    tally.check();
    CHECK(tally.accepted() >= wanted);
}

}  // namespace
}  // namespace polyc::property
