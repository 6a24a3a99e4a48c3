#include "performance/report.h"

namespace polyc::performance {

std::string with_unit(const Count& count, std::string_view unit) {
    constexpr std::string_view prefixes = "kMGTPE";
    double value = count.value;
    std::size_t thousands = 0;
    for (; value >= 999.5 && thousands < prefixes.size(); ++thousands) value /= 1000;
    const std::string prefix(thousands == 0 ? "" : prefixes.substr(thousands - 1, 1));
    return cat("{}{:.3g}{}{}{}", count.is_exact ? "" : "about ", value, unit.empty() ? "" : " ", prefix, unit);
}

std::string duration(double microseconds) {
    if (microseconds >= 1e7) return cat("{:.1f} s", microseconds / 1e6);
    if (microseconds >= 1e4) return cat("{:.1f} ms", microseconds / 1e3);
    return microseconds >= 100 ? cat("{:.1f} us", microseconds) : cat("{:.2f} us", microseconds);
}

std::string describe(const Work& work) {
    std::string text;
    for (const auto& [array, read, written] : work.footprints) {
        std::vector<std::string> parts;
        if (read.value > 0 || written.value == 0) parts.push_back(with_unit(read, "B") + " read");
        if (written.value > 0) parts.push_back(with_unit(written, "B") + " written");
        text += cat("  {:<10} {}\n", array, join(parts));
    }
    std::map<Type, std::vector<std::string>> by_type;
    for (const auto& [kind, type, count] : work.operations)
        by_type[type].push_back(cat("{} {}", with_unit(count, ""), kind));
    for (const auto& [type, parts] : by_type) text += cat("  {:<10} {}\n", type_name(type), join(parts));
    if (work.has_data_bounds) text += "  The operations in loops that data bound are not counted.\n";
    return text;
}

Json to_json(const Work& work) {
    Json::List arrays;
    for (const auto& [array, read, written] : work.footprints)
        arrays.emplace_back(Json::Object{{"name", array},
                                         {"bytes_read", read.value},
                                         {"bytes_written", written.value},
                                         {"exact", read.is_exact && written.is_exact}});
    Json::List operations;
    for (const auto& [kind, type, count] : work.operations)
        operations.emplace_back(
            Json::Object{{"kind", kind}, {"type", type_name(type)}, {"count", count.value}, {"exact", count.is_exact}});
    return Json::Object{{"bytes_read", work.bytes_read().value},
                        {"bytes_written", work.bytes_written().value},
                        {"flops", work.flops(Type::F32).value + work.flops(Type::F64).value},
                        {"has_uncounted_loops", work.has_data_bounds},
                        {"arrays", arrays},
                        {"operations", operations}};
}

Json to_json(const Roofline& roofline, const Work& work) {
    return Json::Object{{"microseconds", roofline.floor(work)},     {"bound", roofline.bound(work)},
                        {"copy_bytes_per_second", roofline.copy},   {"read_bytes_per_second", roofline.read},
                        {"write_bytes_per_second", roofline.write}, {"f32_flops_per_second", roofline.f32},
                        {"f64_flops_per_second", roofline.f64}};
}

Json::Object to_json(const Configuration& configuration) {
    return {{"schedule", configuration.schedule},
            {"knobs", Json::Object(configuration.knobs.begin(), configuration.knobs.end())}};
}

}  // namespace polyc::performance
