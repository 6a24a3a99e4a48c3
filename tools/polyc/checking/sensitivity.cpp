#include "checking/sensitivity.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "checking/random_data.h"
#include "failure.h"
#include "support/scalar_types.h"

namespace polyc::cli {
namespace {

/// In one sample, the noise of a cell's inputs may cancel by chance. Each second sample mirrors the one before.
constexpr std::uint64_t noisy_samples = 6;
constexpr double noise_in_last_places = 32;

/// Moves each value up or down by a share of itself. Equal values stay equal, so that ties keep their winners.
void add_noise(HostArray& array, double share, std::uint64_t sample) {
    const std::size_t parts = array.parts();
    for (std::size_t i = 0; i < array.size() * parts; ++i) {
        const double value = array.number(i / parts, i % parts);
        const bool goes_up = ((Random(std::bit_cast<std::uint64_t>(value) + sample / 2, "").bits() ^ sample) & 1U) != 0;
        array.set_float(i / parts, value * (goes_up ? 1 + share : 1 - share), i % parts);
    }
}

void keep_largest(std::vector<double>& distances, const HostArray& moved, const HostArray& original, double weight) {
    for (std::size_t i = 0; i < distances.size(); ++i)
        for (std::size_t part = 0; part < moved.parts(); ++part)
            if (const double distance = std::abs(moved.number(i, part) - original.number(i, part));
                std::isfinite(distance))
                distances[i] = std::max(distances[i], weight * distance);
}

}  // namespace

Distances measure_sensitivity(const HostArrays& inputs, const HostArrays& results, Type arithmetic,
                              const std::function<void(HostArrays&)>& run) {
    Distances distances;
    std::set<Type> float_types;
    for (const auto& [name, array] : inputs) {
        distances[name].resize(array.size());
        if (is_inexact(array.type())) float_types.insert(array.type());
    }
    const double noise = noise_in_last_places * last_place(arithmetic);
    for (const Type type : float_types) {
        // A narrow type cannot move so little. It moves further, and its effect counts for that much less.
        const double share = std::max(noise, last_place(type));
        for (std::uint64_t sample = 0; sample < noisy_samples; ++sample) {
            HostArrays arrays = copy_of(inputs);
            for (auto& entry : arrays)
                if (entry.second.type() == type) add_noise(entry.second, share, sample);
            // Noise can push a subscript out of range, and then says nothing.
            if (refusal_of([&] { run(arrays); })) continue;
            for (const auto& [name, moved] : arrays)
                keep_largest(distances[name], moved, results.at(name), noise / share);
        }
    }
    return distances;
}

void allow_for_order_of_updates(Distances& distances, const HostArrays& results, const HostArrays& wide_results) {
    for (const auto& [name, array] : results) {
        std::vector<double> losses(array.size());
        keep_largest(losses, array, wide_results.at(name), 2);
        if (losses.empty() || !is_inexact(array.type())) continue;
        const double largest = std::ranges::max(losses);
        for (double& distance : distances.at(name)) distance = std::max(distance, largest);
    }
}

}  // namespace polyc::cli
