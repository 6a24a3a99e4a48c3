#include "performance/testbed.h"

#include <algorithm>
#include <cmath>

#include "driver/variants/layout.h"

namespace polyc::performance {
namespace {

/// How many times the size of the L2 cache the calls should touch before they come back to a copy.
constexpr double rotation_in_caches = 10;
constexpr double most_copies = 1024;
constexpr double most_bytes_of_copies = 2e9;
constexpr double fewest_calls_per_replay = 8;
constexpr double longest_replay_microseconds = 20'000;

std::size_t bytes_of(const Tensor& tensor) {
    return static_cast<std::size_t>(driver::cell_count(tensor.shape)) * size_of(tensor.type);
}

/// Each copy is as aligned as an allocation of its own would be.
std::size_t padded(std::size_t bytes) {
    constexpr std::size_t alignment = 512;
    return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace

Testbed::Array::Array(std::string array_name, const Tensor& tensor, std::size_t copies, void* stream)
    : name(std::move(array_name)),
      host(tensor.data),
      bytes(bytes_of(tensor)),
      first(bytes, stream),
      others(padded(bytes) * (copies - 1), stream) {
    first.upload(host);
    for (std::size_t number = 1; number < copies; ++number)
        runtime::copy_on_device(copy(number), copy(0), bytes, stream);
}

void* Testbed::Array::copy(std::size_t number) const {
    return number == 0 ? first.data() : static_cast<char*>(others.data()) + padded(bytes) * (number - 1);
}

Testbed::Testbed(Arguments arguments, TypeNames types, double touched_bytes)
    : arguments_(std::move(arguments)), types_(std::move(types)), touched_bytes_(std::max(touched_bytes, 1.0)) {
    double bytes = 1;
    for (const auto& entry : arguments_)
        if (const auto* tensor = std::get_if<Tensor>(&entry.second)) bytes += static_cast<double>(bytes_of(*tensor));
    const double wanted = std::ceil(rotation_in_caches * static_cast<double>(gpu_.l2_bytes) / touched_bytes_);
    copies_ = static_cast<std::size_t>(std::max(1.0, std::min({wanted, most_copies, most_bytes_of_copies / bytes})));
    for (auto& [name, argument] : arguments_) {
        auto* tensor = std::get_if<Tensor>(&argument);
        // A complex scalar stays on the host.
        if (tensor == nullptr || (tensor->read_only && tensor->shape.empty())) continue;
        tensor->data =
            bytes_of(*tensor) == 0 ? nullptr : arrays_.emplace_back(name, *tensor, copies_, stream_.handle()).copy(0);
        tensor->memory = Memory::Device;
    }
    runtime::synchronize(stream_.handle());
}

Plan Testbed::plan(const Function& function) const {
    return function.plan(arguments_, {.device = Device::Cuda, .types = types_});
}

void Testbed::run(const Plan& plan, const std::map<std::string, void*>& results) {
    for (auto& array : arrays_)
        if (results.contains(array.name)) array.first.upload(array.host);
    plan.launch({}, stream_.handle());
    for (const auto& array : arrays_)
        if (results.contains(array.name)) array.first.download(results.at(array.name));
}

Timing Testbed::time(const Plan& plan) const {
    const runtime::DeviceMemory workspace(plan.workspace_bytes(), stream_.handle());
    const auto launch = [&](std::size_t calls) {
        for (std::size_t call = 0; call < calls; ++call) {
            std::vector<Update> updates;
            for (const auto& array : arrays_) updates.push_back({array.name, array.copy(call % copies_)});
            plan.launch(updates, stream_.handle(), workspace.data());
        }
    };
    const double once = stream_.time_replays([&] { launch(1); }, 2).back();
    const auto copies = static_cast<double>(copies_);
    const double calls = std::clamp(std::floor(longest_replay_microseconds / std::max(once, 1.0)), 1.0,
                                    copies * std::ceil(fewest_calls_per_replay / copies));

    // Where one replay is too little to push its own data out of the cache, a copy before each does.
    const bool stays_cached = std::min(calls, copies) * touched_bytes_ < 4 * static_cast<double>(gpu_.l2_bytes);
    const std::size_t sweep_bytes = stays_cached ? 2 * gpu_.l2_bytes : 0;
    const runtime::DeviceMemory from(sweep_bytes, stream_.handle());
    const runtime::DeviceMemory to(sweep_bytes, stream_.handle());
    const auto sweep = [&] { runtime::copy_on_device(to.data(), from.data(), sweep_bytes, stream_.handle()); };

    const bool is_slow = once > longest_replay_microseconds;
    std::vector<double> times =
        stream_.time_replays([&] { launch(static_cast<std::size_t>(calls)); }, is_slow ? 3 : 11, sweep);
    if (!is_slow) times.erase(times.begin(), times.begin() + 2);  // They warm up the clocks and the graph.
    std::sort(times.begin(), times.end());
    return {times[times.size() / 2] / calls, times.front() / calls, times.back() / calls};
}

}  // namespace polyc::performance
