#include "performance/json.h"

#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>

namespace polyc::performance {
namespace {

using Converted = nlohmann::ordered_json;

Converted convert(const Json& json) {
    if (const auto* flag = std::get_if<bool>(&json.value)) return *flag;
    if (const auto* text = std::get_if<std::string>(&json.value)) return *text;
    if (const auto* number = std::get_if<double>(&json.value)) {
        if (std::abs(*number) < 0x1p63 && *number == std::trunc(*number)) return static_cast<std::int64_t>(*number);
        return *number;
    }
    Converted converted;
    if (const auto* list = std::get_if<Json::List>(&json.value)) {
        converted = Converted::array();
        for (const auto& item : *list) converted.push_back(convert(item));
    } else if (const auto* members = std::get_if<Json::Object>(&json.value)) {
        converted = Converted::object();
        for (const auto& [name, member] : *members) converted[name] = convert(member);
    }
    return converted;
}

}  // namespace

std::string json_report(const Json::Object& members) {
    Json::Object report = {{"version", 1}};
    report.insert(report.end(), members.begin(), members.end());
    return convert(report).dump(2, ' ', false, Converted::error_handler_t::replace) + "\n";
}

}  // namespace polyc::performance
