#include "runtime/emu/emulator.h"

#include <unistd.h>

#include <atomic>
#include <thread>

#include "runtime/emu/build.h"
#include "runtime/emu/host.h"
#include "runtime/emu/source.h"
#include "runtime/system/environment.h"
#include "runtime/system/host_compiler.h"
#include "support/diagnostics.h"
#include "support/guest.h"
#include "target/target.h"

namespace polyc::runtime {
namespace {

void check_limits(const EntryPoint& entry, std::optional<std::size_t> launch_bound, const Dim3& grid) {
    const std::size_t threads = std::size_t{entry.block[0]} * entry.block[1] * entry.block[2];
    bool block_fits = true;
    bool grid_fits = true;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        block_fits = block_fits && entry.block[axis] <= emulated_gpu.most_threads(axis);
        grid_fits = grid_fits && grid[axis] <= emulated_gpu.most_blocks(axis);
    }
    if (!block_fits || threads == 0 || std::cmp_greater(threads, emulated_gpu.most_threads()))
        fail_internal(cat("'{}' has a block of {} threads, which no GPU allows", entry.name, join(entry.block, " x ")));
    if (launch_bound && threads > *launch_bound)
        fail_internal(cat("'{}' has {} threads, over its __launch_bounds__ of {}", entry.name, threads, *launch_bound));
    if (std::cmp_greater(entry.dynamic_shared_bytes, emulated_gpu.most_shared_bytes()))
        fail_internal(cat("'{}' has {} bytes of shared memory, over the limit of {}", entry.name,
                          entry.dynamic_shared_bytes, emulated_gpu.most_shared_bytes()));
    if (!grid_fits)
        fail_internal(cat("'{}' has a grid of {} blocks, which no GPU allows", entry.name, join(grid, " x ")));
}

emu::Order chosen_order() {
    const auto order = environment_variable("POLYC_EMU_ORDER");
    if (order.empty() || order == "up") return emu::Order::Upward;
    if (order == "down") return emu::Order::Downward;
    fail_environment(cat("POLYC_EMU_ORDER is '{}', but must be 'up' or 'down'", order));
}

/// Makes the launches of a module take turns. It holds a process's number, so that the child of a fork does not wait
/// for a thread that it lacks.
class Turn {
  public:
    explicit Turn(std::atomic<pid_t>& holder) : holder_(holder) {
        for (const pid_t process = getpid(); holder_.exchange(process) == process;) {
            check_interruption();
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
    }
    ~Turn() { holder_ = 0; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

  private:
    std::atomic<pid_t>& holder_;
};

}  // namespace

bool emulator_available() {
    try {
        find_host_compiler();
        return true;
    } catch (const Error&) {
        return false;
    }
}

struct EmulatedModule::State {
    State(const std::string& text, std::vector<EntryPoint> entry_points)
        : source(text), entries(std::move(entry_points)), library(emu::build_module(source, entries)) {
        void (*describe)(emu::Module*) = nullptr;
        library.bind(describe, "__polyc_describe");
        describe(&module);
        module.has_async_shim = emu::needs_async_shim(source);
        for (const auto& entry : entries) launch_bounds.push_back(emu::launch_bound(source, entry.name));
    }

    std::string source;
    std::vector<EntryPoint> entries;
    std::vector<std::optional<std::size_t>> launch_bounds;
    SharedLibrary library;
    emu::Module module{};
    std::atomic<pid_t> running = 0;  ///< The module has one set of CUDA's built-in variables.
};

EmulatedModule::EmulatedModule(const std::string& source, std::vector<EntryPoint> entries)
    : state_(as_guest([&] { return std::make_unique<State>(source, std::move(entries)); })) {}

EmulatedModule::~EmulatedModule() = default;

void EmulatedModule::launch(const Launch& launch, std::span<const Buffer> buffers) const {
    const EntryPoint& entry = state_->entries.at(launch.entry);
    check_limits(entry, state_->launch_bounds[launch.entry], launch.grid);
    const ForkAllowed allowed;
    const Turn turn(state_->running);
    emu::Scheduler scheduler(state_->module, state_->source, entry, launch, buffers, chosen_order());
    emu::run_as_host(state_->module, scheduler);
}

}  // namespace polyc::runtime
