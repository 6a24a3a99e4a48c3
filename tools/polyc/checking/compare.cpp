#include "checking/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>

#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

double relative_tolerance(Type type) {
    if (is_narrow_float(type)) return 2.048 * last_place(type);
    return part_of(type) == Type::F32 ? 1e-4 : 1e-10;
}

/// What one thread compares at least, and how many values a median is taken of at most.
constexpr std::size_t many = 1 << 20;

/// A result that overflows is within rounding of the largest that does not.
double without_overflow(double value, Type type) {
    return std::isinf(value) ? std::copysign(highest_float(type), value) : value;
}

struct Tally {
    std::size_t wrong = 0;
    std::size_t first = 0;
};

Shape subscripts_of(std::size_t index, const Shape& shape) {
    Shape subscripts(shape.size());
    auto rest = static_cast<std::int64_t>(index);
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) subscripts[axis] = rest % shape[axis];
    return subscripts;
}

}  // namespace

std::optional<std::string> find_difference(const std::string& name, const HostArray& got, const HostArray& expected,
                                           const Tolerance& tolerance) {
    const bool is_exact = !is_inexact(expected.type());
    const double of_arithmetic = relative_tolerance(tolerance.arithmetic);
    const double relative = std::max(relative_tolerance(expected.type()), of_arithmetic);
    // A sum that cancels keeps the errors of its terms, so a value near zero is judged by its neighbours and inputs.
    const double absolute = is_exact ? 0 : of_arithmetic * (median_magnitude(expected) + 0.01 * tolerance.input_size);
    const auto agree_in = [&](std::size_t index, std::size_t part) {
        if (got.get(index, part) == expected.get(index, part)) return true;
        const double slack = tolerance.slack.empty() ? 0 : tolerance.slack[index];
        const double value = got.number(index, part);
        const double wanted = expected.number(index, part);
        if (is_exact) return slack >= 1 && std::abs(value - wanted) <= slack;
        if (std::isnan(wanted)) return std::isnan(value);
        const double finite = without_overflow(wanted, expected.type());
        // Each part of a complex number has errors in proportion to the whole.
        const double size = std::isfinite(expected.magnitude(index)) ? expected.magnitude(index) : std::abs(finite);
        return std::abs(without_overflow(value, expected.type()) - finite) <= relative * size + absolute + slack;
    };
    const auto agree = [&](std::size_t index) {
        return agree_in(index, 0) && (got.parts() == 1 || agree_in(index, 1));
    };

    const std::size_t width = size_of(expected.type());
    const auto compare = [&](std::size_t begin, std::size_t end) {
        constexpr std::size_t run = 16;
        Tally tally;
        for (; begin < end; begin += run) {
            const std::size_t count = std::min(run, end - begin);
            if (std::memcmp(&got.bytes()[begin * width], &expected.bytes()[begin * width], count * width) == 0)
                continue;
            for (std::size_t i = begin; i < begin + count; ++i)
                if (!agree(i) && tally.wrong++ == 0) tally.first = i;
        }
        return tally;
    };
    const std::size_t share = std::max(many, expected.size() / std::max(std::thread::hardware_concurrency(), 1U) + 1);
    std::vector<std::future<Tally>> parts;
    for (std::size_t begin = 0; begin < expected.size(); begin += share)
        parts.push_back(std::async(begin == 0 ? std::launch::deferred : std::launch::async | std::launch::deferred,
                                   compare, begin, std::min(begin + share, expected.size())));
    std::size_t wrong = 0;
    std::size_t first = 0;
    for (auto& part : parts) {
        const Tally tally = part.get();
        if (wrong == 0) first = tally.first;
        wrong += tally.wrong;
    }
    if (wrong == 0) return std::nullopt;
    return cat("{}[{}] is {}, expected {} ({} of {} values differ)", name, join(subscripts_of(first, expected.shape())),
               got.format(first), expected.format(first), wrong, expected.size());
}

double median_magnitude(const HostArray& array) {
    std::vector<double> magnitudes;
    for (std::size_t i = 0; i < array.size(); i += (array.size() / many) | 1U)
        if (const double value = array.magnitude(i); std::isfinite(value)) magnitudes.push_back(value);
    if (magnitudes.empty()) return 0;
    const auto middle = magnitudes.begin() + static_cast<std::ptrdiff_t>(magnitudes.size() / 2);
    std::nth_element(magnitudes.begin(), middle, magnitudes.end());
    return *middle;
}

std::size_t count_non_finite(const HostArray& array) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < array.size(); ++i) count += std::isfinite(array.magnitude(i)) ? 0 : 1;
    return count;
}

}  // namespace polyc::cli
