#pragma once

#include "driver/calls/call.h"

namespace polyc::driver {

/// The description of a variant's launches, evaluated at the sizes of one call. For the devices that run CUDA text.
class Launches {
  public:
    /// `compiled` must outlive it.
    Launches(const Compiled& compiled, const CallRequest& request);

    /// Gives `launcher` each runtime::Launch in turn.
    template <class Launcher>
    void run(PreparedCall::Values values, const Launcher& launcher) const {
        ShortList<void*> list(values.size() + most_host_values_);
        const auto pointers = list.items();
        for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
        const auto launch = [&](const Step& step) {
            for (std::size_t i = 0; i < step.host_values.size(); ++i)
                pointers[values.size() + i] = const_cast<std::int64_t*>(&step.host_values[i]);
            launcher(runtime::Launch{step.function, step.grid, pointers.data()});
        };
        if (!steps_) return for_each_step(launch);
        for (const Step& step : *steps_) launch(step);
    }

  private:
    struct Step {
        std::size_t function;
        runtime::Dim3 grid;
        std::vector<std::int64_t> host_values;
    };

    void for_each_step(const std::function<void(const Step&)>& visitor) const;

    const Compiled& compiled_;
    ir::Values sizes_;
    std::size_t most_host_values_ = 0;
    std::optional<std::vector<Step>> steps_;  ///< Unless they are too many to keep.
};

}  // namespace polyc::driver
