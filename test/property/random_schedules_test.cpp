// Whatever polyc accepts computes what `ref` does. POLYC_RANDOM_SEED is the first seed, and POLYC_RANDOM_SCHEDULES says
// how many schedules to try: on the GPU, how many accepted ones.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <regex>
#include <thread>

#include "property/random_schedule.h"
#include "property/trial.h"
#include "runtime/system/process.h"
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

class Tally {
  public:
    void try_case(const Case& chosen, Device device) {
        const auto start = std::chrono::steady_clock::now();
        const Outcome outcome = try_schedule(chosen.text, chosen.sizes, device, chosen.seed);
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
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

    void check() const {
        for (const auto& [reason, seeds] : refusals_)
            std::puts(cat("{:6} refused, such as seed {}: {}", seeds.size(), seeds.begin()->second, reason).c_str());
        std::puts(
            cat("random schedules: {} tried, {} accepted, {} refused, {} failed; the slowest, seed {}, took {:.1f} s",
                tried_, accepted(), tried_ - accepted_ - failed_, failed_, slowest_.second, slowest_.first)
                .c_str());
        CHECK(failed_ == 0);
        // A short run, as of one seed, says nothing about the share.
        if (tried_ >= 100) CHECK(3 * accepted() >= tried_);
    }

  private:
    /// A message less its names, its numbers and its example.
    static std::string gist(const std::string& message) {
        static const std::regex particulars("'[^']*'|[0-9]+");
        static const std::regex example("(:|, but) .*");
        return std::regex_replace(std::regex_replace(message, particulars, "_"), example, "");
    }

    std::uint64_t tried_ = 0;
    std::uint64_t accepted_ = 0;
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

TEST_CASE("accepted random schedules equal ref on cpu", "[property]") {
    Tally tally;
    for (std::uint64_t i = 0; i < setting("POLYC_RANDOM_SCHEDULES", 100); ++i) {
        const Case chosen(first_seed() + i);
        INFO(chosen.report("by crashing"));
        tally.try_case(chosen, Device::Cpu);
    }
    tally.check();
}

TEST_CASE("NVRTC compiles accepted random schedules", "[property]") {
    // Most schedules are accepted, so the seeds run out only if something is wrong.
    const std::uint64_t wanted = std::max<std::uint64_t>(setting("POLYC_RANDOM_SCHEDULES", 400) / 20, 1);
    std::uint64_t cubins = 0;
    for (std::uint64_t i = 0; cubins < wanted && i < 3 * wanted + 20; ++i) {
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
    CHECK(cubins == wanted);
}

constexpr const char* gpu_test = "accepted random schedules equal ref on a GPU";
constexpr std::uint64_t accepted_per_batch = 32;
constexpr std::uint64_t seeds_per_batch = 100;

/// Each thread runs its batches in child processes, since the threads of one process take turns with isl.
void run_gpu_batches(std::uint64_t wanted) {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::vector<std::optional<runtime::ProgramResult>> results((wanted + accepted_per_batch - 1) / accepted_per_batch);
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t batch = next++; batch < results.size(); batch = next++)
            results[batch] =
                runtime::run_program({"env", cat("POLYC_RANDOM_SEED={}", first_seed() + batch * seeds_per_batch),
                                      cat("POLYC_RANDOM_SCHEDULES={}", accepted_per_batch), program, gpu_test});
    };
    std::vector<std::thread> threads(std::clamp(std::thread::hardware_concurrency(), 1U, 16U));
    for (auto& thread : threads) thread = std::thread(work);
    for (auto& thread : threads) thread.join();
    for (const auto& result : results) {
        REQUIRE(result);
        INFO(result->output);
        CHECK(result->succeeded);
        for (const auto& line : split(result->output, '\n'))
            if (line.starts_with("random schedules:")) std::puts(line.c_str());
    }
}

TEST_CASE(gpu_test, "[.gpu]") {
    const std::uint64_t wanted = setting("POLYC_RANDOM_SCHEDULES", 500);
    if (wanted > accepted_per_batch) return run_gpu_batches(wanted);
    Tally tally;
    for (std::uint64_t i = 0; i < seeds_per_batch && tally.accepted() < wanted; ++i) {
        const Case chosen(first_seed() + i);
        INFO(chosen.report("by crashing"));
        tally.try_case(chosen, Device::Cuda);
    }
    tally.check();
    CHECK(tally.accepted() == wanted);
}

}  // namespace
}  // namespace polyc::property
