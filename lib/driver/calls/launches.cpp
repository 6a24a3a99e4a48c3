#include "driver/calls/launches.h"

namespace polyc::driver {

Launches::Launches(const Compiled& compiled, const CallRequest& request)
    : compiled_(compiled), sizes_(request.choice.binding.sizes()) {
    constexpr std::size_t most_kept_steps = 4096;
    std::vector<Step> steps;
    located_at(request.variants.kernel().where, [&] {
        for_each_step([&](const Step& step) {
            most_host_values_ = std::max(most_host_values_, step.host_values.size());
            if (steps.size() <= most_kept_steps) steps.push_back(step);
        });
    });
    if (steps.size() <= most_kept_steps) steps_ = std::move(steps);
}

void Launches::for_each_step(const std::function<void(const Step&)>& visitor) const {
    ir::Values sizes = sizes_;
    for_each_launch(compiled_.steps, sizes, [&](std::size_t index) {
        const CompiledFunction& function = compiled_.functions[index];
        const Grid grid = grid_of(function, sizes).value_or(Grid{});
        if (!fits_cuda_limits(grid))
            refuse({}, cat("a grid of {} by {} blocks is more than a GPU can launch", grid[0], grid[1]));
        Step step{index};
        std::ranges::copy(grid, step.grid.begin());
        for (const auto& iname : function.host_inames) step.host_values.push_back(sizes.at(iname));
        visitor(step);
    });
}

}  // namespace polyc::driver
