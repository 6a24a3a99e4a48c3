// A long-running host: polyc_soak LAUNCHES COMPILES. It runs on a GPU or, with POLYC_LIBCUDA, on the mock driver.
// It is a program of its own because it replaces operator new, and so that ThreadSanitizer needs no other test built.

#include <malloc.h>
#include <polyc/polyc.h>

#include <atomic>
#include <cstdio>
#include <future>

#include "runtime/cuda/cuda.h"
#include "runtime/system/environment.h"
#include "runtime/system/process.h"
#include "runtime/system/shared_library.h"
#include "support/text.h"

namespace {

thread_local std::size_t allocations = 0;

}  // namespace

// Sanitizers bring their own.
#ifndef POLYC_SANITIZED
[[gnu::noinline]] void* operator new(std::size_t bytes) {
    ++allocations;
    if (void* memory = std::malloc(bytes)) return memory;
    throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
    std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
    std::free(memory);
}
#endif

namespace polyc {
namespace {

constexpr std::int64_t length = 4096;
constexpr int thread_count = 8;
/// Allocators and caches take a while to reach their working size.
constexpr std::int64_t slack_bytes = 256 << 10;

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    const std::string chosen = runtime::environment_variable("POLYC_LIBCUDA");
    int (*function)(Arguments...) = nullptr;
    runtime::SharedLibrary(chosen.empty() ? "libcuda.so.1" : chosen).bind(function, name);
    if (function(arguments...) != 0) throw std::runtime_error(cat("{} failed", name));
}

Arguments allocate_arguments() {
    const runtime::ContextScope scope(nullptr);
    Arguments arguments = {{"factor", 2.0}};
    for (const char* name : {"a", "out"}) {
        void* data = nullptr;
        call_driver("cuMemAlloc_v2", &data, length * sizeof(float));
        arguments[name] = Tensor{data, Type::F32, {length}};
    }
    return arguments;
}

/// Each `number` gives other code.
Function load_numbered(int number) {
    return load_text(cat(R"(
        kernel scale
            domain {{ [i] : 0 <= i < n }}
            arg factor : f32
            out[i] = factor * a[i] + {}
        end
        schedule blocks for scale
            split_iname("i", 128, outer_tag="g.0", inner_tag="l.0")
        end)",
                         number));
}

struct Usage {
    std::int64_t host = 0;
    std::int64_t device = 0;
};

Usage usage() {
    unload_unused_kernels();
    const runtime::ContextScope scope(nullptr);
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    call_driver("cuMemGetInfo_v2", &free_bytes, &total_bytes);
    const struct mallinfo2 heap = mallinfo2();
    return {static_cast<std::int64_t>(heap.uordblks + heap.hblkhd),
            static_cast<std::int64_t>(total_bytes - free_bytes)};
}

/// Runs `step` a tenth as often first, to warm up.
template <class Step>
bool keeps_its_size(const char* what, int count, const Step& step) {
    for (int i = 0; i <= count / 10; ++i) step(count + i);
    const Usage before = usage();
    for (int i = 0; i < count; ++i) step(i);
    const Usage after = usage();
    std::puts(cat("{} {}: the host grew by {} bytes, and the device by {}", count, what, after.host - before.host,
                  after.device - before.device)
                  .c_str());
    return after.host - before.host <= slack_bytes && after.device <= before.device;
}

bool launches_cleanly(int count) {
    Arguments arguments = allocate_arguments();
    const Function function = load_numbered(0);
    const Plan plan = function.plan(arguments);
    void* const out = std::get<Tensor>(arguments.at("out")).data;
    Argument& factor = arguments.at("factor");
    std::size_t allocated = 0;
    const bool is_steady = keeps_its_size("launches of each kind", count, [&](int i) {
        const std::size_t before = allocations;
        plan.launch({{"out", out}, {"factor", 0.5 * i}});
        factor = 0.25 * i;
        function(arguments);
        allocated += allocations - before;
    });
    std::puts(cat("they allocated {} times", allocated).c_str());
    return is_steady && allocated == 0;
}

bool compiles_cleanly(int count) {
    const Arguments arguments = allocate_arguments();
    return keeps_its_size("compiles", count, [&](int i) { load_numbered(i + 1)(arguments); });
}

/// The threads race to compile the same kernels, to fill the same disk cache, and to launch a function that they share.
void run_threads() {
    const runtime::TemporaryFolder cache;
    setenv("POLYC_CACHE_DIR", cache.path().c_str(), 1);
    setenv("POLYC_CACHE_MB", "1", 1);
    const Function shared = load_numbered(-1);
    const Plan shared_plan = load_numbered(-2).plan(allocate_arguments());
    const auto work = [&](int thread) {
        const Arguments arguments = allocate_arguments();
        void* const out = std::get<Tensor>(arguments.at("out")).data;
        for (int round = 0; round < 3; ++round) {
            const Plan own = load_numbered(-3 - (thread + round) % 4).plan(arguments);
            for (int i = 0; i < 100; ++i) {
                own.launch();
                shared(arguments);
                shared.resolve(arguments);
                shared_plan.launch({{"out", out}});
            }
            if (thread == 0) unload_unused_kernels();
        }
    };
    std::vector<std::future<void>> threads;
    for (int thread = 0; thread < thread_count; ++thread)
        threads.push_back(std::async(std::launch::async, work, thread));
    for (auto& thread : threads) thread.get();
    std::puts(cat("{} threads compiled and launched at once", thread_count).c_str());
}

}  // namespace
}  // namespace polyc

int main(int argc, char** argv) {
    constexpr int skipped = 77;
    if (argc != 3) return std::puts("usage: polyc_soak LAUNCHES COMPILES"), 2;
    if (!polyc::has_gpu()) return std::puts("skipped: there is no GPU"), skipped;
    setenv("POLYC_CACHE_MB", "0", 1);
    const bool launches = polyc::launches_cleanly(std::atoi(argv[1]));
    const bool compiles = polyc::compiles_cleanly(std::atoi(argv[2]));
    polyc::run_threads();
    return launches && compiles ? 0 : 1;
}
