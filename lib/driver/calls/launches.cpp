#include "driver/calls/launches.h"

namespace polyc::driver {

Launches::Launches(const Compiled& compiled, const CallRequest& request,
                   const std::function<std::int64_t()>& multiprocessors)
    : compiled_(compiled), sizes_(request.choice.binding.sizes()) {
    for (const CompiledFunction& function : compiled.functions) {
        if (variables_in(function.grid[0]).contains(multiprocessor_count) && !sizes_.contains(multiprocessor_count))
            sizes_[multiprocessor_count] = multiprocessors();
        for (const CompiledMap& map : function.tensor_maps)
            maps_.push_back(
                located_at(where_of(*request.choice.kernel, map.array), [&] { return evaluate_map(map, request); }));
        first_maps_.push_back(maps_.size());
        most_own_values_ = std::max(most_own_values_, function.host_inames.size() + function.tensor_maps.size());
    }
    // Working a grid out again can take as long as a short launch does.
    constexpr std::size_t most_kept_steps = 1 << 15;
    std::vector<Step> steps;
    located_at(request.variants.kernel().where, [&] {
        for_each_step([&](const Step& step, HostValues host_values) {
            if (steps.size() > most_kept_steps) return;
            steps.push_back(step);
            append(host_values_, host_values);
        });
    });
    if (steps.size() <= most_kept_steps) steps_ = std::move(steps);
    if (!steps_) host_values_ = std::vector<std::int64_t>();
}

Launches::Map Launches::evaluate_map(const CompiledMap& map, const CallRequest& request) const {
    // Of an input that is its output, only the output is copied to the GPU.
    const auto& aliases = request.choice.binding.aliases;
    const std::string& array = aliases.contains(map.array) ? aliases.at(map.array) : map.array;
    const std::size_t parameter = compiled_.position_of(array);
    const auto value_of = [&](const ir::Expr& formula) {
        const auto value = evaluate(formula, sizes_);
        if (!value)
            fail_internal(cat("the tensor map of '{}' needs {}, which has no value", array, to_string(formula)));
        return *value;
    };
    if (any_of(map.extents, [&](const ir::Expr& extent) { return value_of(extent) <= 0; })) return {parameter};

    // Every address that the call is run with is as well aligned as this one.
    const auto alignment = request.misaligned.contains(array) ? request.misaligned.at(array) : widest_alignment;
    runtime::TensorMapSpec spec{.data = pointer_at(alignment),
                                .cell_bytes = size_of(compiled_.parameters[parameter].type),
                                .rank = static_cast<unsigned>(map.extents.size()),
                                .is_swizzled = map.is_swizzled};
    for (unsigned axis = 0; axis < std::min(spec.rank, runtime::TensorMapSpec::max_rank); ++axis) {
        spec.extents[axis] = value_of(map.extents[axis]);
        spec.strides[axis] = value_of(map.strides[axis]);
        spec.box[axis] = static_cast<std::uint32_t>(map.box[axis]);
    }
    if (const auto obstacle = runtime::tensor_map_obstacle(spec))
        refuse({}, cat("'{}' cannot be copied in boxes: {}", map.array, *obstacle));
    return {parameter, spec};
}

void Launches::encode_maps(PreparedCall::Values values, Encoder encode, std::span<runtime::TensorMap> encoded) const {
    for (std::size_t i = 0; i < maps_.size(); ++i) {
        std::optional<runtime::TensorMapSpec> spec = maps_[i].spec;
        if (spec) spec->data = pointer_at(values[maps_[i].parameter]);
        encoded[i] = spec ? encode(*spec) : runtime::TensorMap();
    }
}

void Launches::for_each_step(const std::function<void(const Step&, HostValues)>& visitor) const {
    std::vector<std::int64_t> host_values;
    ir::Values sizes = sizes_;
    for_each_launch(compiled_.steps, sizes, [&](std::size_t index) {
        const CompiledFunction& function = compiled_.functions[index];
        const Grid grid = grid_of(function, sizes).value_or(Grid{});
        if (!fits_cuda_limits(grid))
            refuse({}, cat("a grid of {} by {} blocks is more than a GPU can launch", grid[0], grid[1]));
        Step step{static_cast<std::uint32_t>(index)};
        std::ranges::copy(grid, step.grid.begin());
        host_values.clear();
        for (const auto& iname : function.host_inames) host_values.push_back(sizes.at(iname));
        visitor(step, host_values);
    });
}

}  // namespace polyc::driver
