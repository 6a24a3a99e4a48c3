#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace polyc {

std::string cat_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// `fmt::format`, compiled once for the whole library.
template <class... Args>
std::string cat(fmt::format_string<Args...> pattern, Args&&... arguments) {
    return cat_arguments(pattern, fmt::make_format_args(arguments...));
}

template <class Range, class ToText>
std::string join(const Range& items, std::string_view separator, ToText to_text) {
    std::string text;
    bool first = true;
    for (const auto& item : items) {
        if (!first) text += separator;
        text += to_text(item);
        first = false;
    }
    return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
    return join(items, separator, [](const auto& item) { return cat("{}", item); });
}

std::string_view trim(std::string_view text);
/// The trimmed, non-empty parts of `text`.
std::vector<std::string> split(std::string_view text, char separator);
/// With `*` and `?` as wildcards.
bool matches_glob(std::string_view pattern, std::string_view text);
/// The candidate that `name` is most likely a misspelling of.
std::optional<std::string> closest_name(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace polyc
