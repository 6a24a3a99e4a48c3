#pragma once

// What `--json` prints. Only json.cpp includes the JSON library, which is slow to compile.

#include <cstddef>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "support/containers.h"

namespace polyc::performance {

struct Json {
    using List = std::vector<Json>;
    using Object = std::vector<std::pair<std::string, Json>>;

    Json() = default;
    template <class Value>
    requires(!std::is_same_v<Value, Json>) Json(Value given) {
        if constexpr (std::is_arithmetic_v<Value> && !std::is_same_v<Value, bool>) {
            value = static_cast<double>(given);
        } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
            value = std::string(given);
        } else {
            value = std::move(given);
        }
    }

    /// A number that is whole is printed as an integer, and one that is not finite as null.
    std::variant<std::nullptr_t, bool, double, std::string, List, Object> value;
};

template <class Range, class Convert = std::identity>
Json json_list(const Range& items, Convert convert = {}) {
    return mapped(items, [&](const auto& item) -> Json { return convert(item); });
}

/// The members after "version", which says their format.
std::string json_report(const Json::Object& members);

}  // namespace polyc::performance
