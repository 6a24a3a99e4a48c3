// Any text must compile or be refused.

#include <polyc/function.h>

#include <cstdio>
#include <cstdlib>

#include "arguments.h"

namespace {

template <class Work>
void expect_no_bug(Work work) {
    try {
        work();
    } catch (const polyc::Error& error) {
        if (error.kind() != polyc::Error::Kind::Internal) return;
        std::fprintf(stderr, "%s\n", error.what());
        std::abort();
    }
}

void compile_each_schedule(const polyc::Function& function) {
    std::vector<std::string> names;
    for (const auto& argument : function.kernel().arguments())
        if (!argument.is_size) names.push_back(argument.name);
    polyc::CompileOptions options;
    polyc::cli::default_to_f32(function.kernel(), names, options.types);

    std::vector<std::string> schedules = function.schedules();
    schedules.emplace_back("none");
    for (const auto& schedule : schedules) expect_no_bug([&] { function.with_schedule(schedule).compile(options); });
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    return setenv("POLYC_CACHE_MB", "0", 1);
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    expect_no_bug([&] { compile_each_schedule(polyc::load_text(std::string(data, data + size))); });
    return 0;
}
