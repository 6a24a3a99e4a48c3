#pragma once

#include "driver/calls/call.h"
#include "runtime/tensor_map.h"

namespace polyc::driver {

/// The description of a variant's launches, evaluated at the sizes of one call. For the devices that run CUDA text.
class Launches {
  public:
    using Encoder = runtime::TensorMap (*)(const runtime::TensorMapSpec&);

    /// `compiled` must outlive it. `multiprocessors` is called only if a grid depends on it.
    Launches(const Compiled& compiled, const CallRequest& request,
             const std::function<std::int64_t()>& multiprocessors);

    /// Gives `launcher` each runtime::Launch in turn. `values` has the addresses that the device sees.
    template <class Launcher>
    void run(PreparedCall::Values values, Encoder encode, const Launcher& launcher) const {
        if (maps_.empty()) return launch_all(values, nullptr, launcher);
        ShortList<runtime::TensorMap, 8> list(maps_.size());
        encode_maps(values, encode, list.items());
        launch_all(values, list.items().data(), launcher);
    }

  private:
    struct Step {
        std::uint32_t function;
        runtime::Dim3 grid;
    };
    using HostValues = std::span<const std::int64_t>;
    struct Map {
        std::size_t parameter;
        std::optional<runtime::TensorMapSpec> spec;  ///< All but its address. Nothing if it has no cells.
    };

    template <class Launcher>
    void launch_all(PreparedCall::Values values, runtime::TensorMap* maps, const Launcher& launcher) const {
        ShortList<void*> list(values.size() + most_own_values_);
        const auto pointers = list.items();
        for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
        const auto launch = [&](const Step& step, HostValues host_values) {
            std::size_t next = values.size();
            for (const std::int64_t& value : host_values) pointers[next++] = const_cast<std::int64_t*>(&value);
            if (maps != nullptr)
                for (std::size_t i = first_maps_[step.function]; i < first_maps_[step.function + 1]; ++i)
                    pointers[next++] = &maps[i];
            launcher(runtime::Launch{step.function, step.grid, pointers.data()});
        };
        if (!steps_) return for_each_step(launch);
        HostValues rest = host_values_;
        for (const Step& step : *steps_) {
            const std::size_t count = compiled_.functions[step.function].host_inames.size();
            launch(step, rest.first(count));
            rest = rest.subspan(count);
        }
    }

    Map evaluate_map(const CompiledMap& map, const CallRequest& request) const;
    void encode_maps(PreparedCall::Values values, Encoder encode, std::span<runtime::TensorMap> encoded) const;
    void for_each_step(const std::function<void(const Step&, HostValues)>& visitor) const;

    const Compiled& compiled_;
    ir::Values sizes_;
    /// The most that a function takes after the parameters.
    std::size_t most_own_values_ = 0;
    std::vector<Map> maps_;
    /// Where each function's start among `maps_`, and then where they end.
    std::vector<std::size_t> first_maps_ = {0};
    std::optional<std::vector<Step>> steps_;  ///< Unless they are too many to keep.
    std::vector<std::int64_t> host_values_;   ///< Of those, one after another.
};

}  // namespace polyc::driver
