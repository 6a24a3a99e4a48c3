// What auto_schedule proposes for random kernels computes what `ref` does, at other sizes too.

#include "property/trial.h"
#include "support/catch.h"
#include "support/text.h"

namespace polyc::property {
namespace {

TEST_CASE("proposed schedules equal ref on emu", "[property]") {
    const std::uint64_t first = setting("POLYC_RANDOM_SEED", 1);
    const std::uint64_t count = setting("POLYC_RANDOM_SCHEDULES", 400) / 8;
    std::uint64_t parallel = 0;
    for (std::uint64_t seed = first; seed < first + count; ++seed) {
        const std::string kernel = random_kernel(seed).text;
        const std::int64_t size = seed % 2 == 0 ? 3001 : 139;
        const std::string proposal =
            load_text(kernel).compile({.parameters = {{"n", size}, {"m", size}}, .emit = Emit::Schedule});
        INFO(cat("POLYC_RANDOM_SEED={}\n{}\n{}", seed, kernel, proposal));
        CHECK(proposal.find("a bug in polyc") == std::string::npos);
        const Outcome outcome = try_schedule(kernel + "\n" + proposal, {{0, 3}, {37, 5}, {3, 19}}, Device::Emu, seed);
        INFO(outcome.message);
        CHECK(outcome.kind == Outcome::Kind::Accepted);
        if (proposal.find("\"l.0\"") != std::string::npos) ++parallel;
        if (proposal.find("refused") != std::string::npos) WARN(cat("seed {}: {}", seed, proposal));
    }
    CHECK(2 * parallel >= count);
}

}  // namespace
}  // namespace polyc::property
