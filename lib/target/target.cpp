#include "target/target.h"

#include <limits>

#include "support/diagnostics.h"

namespace polyc {
namespace {

/// The architectures from `first` to `last`, by their numbers.
struct Architectures {
    int first;
    int last = std::numeric_limits<int>::max();

    bool contains(int number) const { return first <= number && number <= last; }
};

Architectures architectures_with(Feature feature) {
    switch (feature) {
        case Feature::Threads: return {1};
        case Feature::AsyncCopy:
        case Feature::MemoryBarrier:
        case Feature::WarpProduct: return {80};
        case Feature::EightBitFloatProduct: return {89};
        case Feature::BoxCopy:
        case Feature::Cluster:
        case Feature::EarlyStart: return {90};
        case Feature::GroupProduct: return {90, 90};
    }
    fail_internal("an unknown feature");
}

/// What a block may take on sm_90, and on every architecture that the table lacks.
constexpr std::int64_t usual_shared_kibibytes = 227;
constexpr std::array<std::pair<Architectures, std::int64_t>, 7> shared_kibibytes = {{{{70, 72}, 96},
                                                                                     {{75, 75}, 64},
                                                                                     {{80, 80}, 163},
                                                                                     {{86, 86}, 99},
                                                                                     {{87, 87}, 163},
                                                                                     {{88, 89}, 99},
                                                                                     {{120, 129}, 99}}};

}  // namespace

std::optional<int> architecture_number(std::string_view name) {
    if (!name.starts_with("sm_")) return std::nullopt;
    name.remove_prefix(3);
    if (name.ends_with('a') || name.ends_with('f')) name.remove_suffix(1);
    const bool is_number = name.find_first_not_of("0123456789") == std::string_view::npos;
    if (!is_number || name.size() < 2 || name.size() > 3 || name.front() == '0') return std::nullopt;
    return std::stoi(std::string(name));
}

int first_architecture_with(Feature feature) {
    return architectures_with(feature).first;
}

Target Target::gpu(std::string_view name) {
    const auto number = architecture_number(name);
    if (!number) refuse({}, cat("'{}' is not the name of an architecture, such as 'sm_90'", name));
    Target target;
    target.number_ = *number;
    if (name.back() > '9') target.suffix_ = static_cast<unsigned char>(name.back());
    return target;
}

Target Target::ahead_of_time(std::string_view name) {
    Target target = gpu(name);
    target.is_portable_ = target.suffix_ == 0;
    return target;
}

Target Target::cpu(std::int64_t vector_bytes) {
    Target target;
    target.number_ = 0;
    target.vector_bytes_ = vector_bytes;
    return target;
}

std::string Target::name() const {
    return is_cpu() ? "cpu" : cat("sm_{}{}", number_, std::string(suffix_ == 0 ? 0 : 1, static_cast<char>(suffix_)));
}

std::string Target::key() const {
    return cat("{}/{}{}", name(), vector_bytes_, is_portable_ ? "/portable" : "");
}

bool Target::has(Feature feature) const {
    return architectures_with(feature).contains(number_);
}

std::int64_t Target::most_shared_bytes() const {
    for (const auto& [architectures, kibibytes] : shared_kibibytes)
        if (architectures.contains(number_)) return kibibytes << 10;
    return usual_shared_kibibytes << 10;
}

}  // namespace polyc
