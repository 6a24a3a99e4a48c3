#if POLYC_CATCH_VERSION >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <polyc/function.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
    constexpr int skipped = 77;
    // Tests of the disk cache turn it on, in a folder of their own.
    setenv("POLYC_CACHE_MB", "0", 1);
    Catch::Session session;
    if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
    const auto& selection = session.configData().testsOrTags;
    const bool wants_gpu = std::any_of(selection.begin(), selection.end(),
                                       [](const std::string& spec) { return spec == "[gpu]" || spec == "[.gpu]"; });
    if (wants_gpu && !polyc::has_gpu()) {
        std::puts("skipped: there is no GPU");
        return skipped;
    }
    // Catch2 returns the number of failures, which could read as "skipped".
    return session.run() == 0 ? 0 : 1;
}
