#pragma once

// The parts that the reports on speed share.

#include "json_report.h"
#include "performance/configurations.h"
#include "performance/roofline.h"

namespace polyc::cli {

/// Such as "12.6 GB". It says "about" unless the count is exact.
std::string with_unit(const performance::Count& count, std::string_view unit);
/// In microseconds, milliseconds or seconds.
std::string duration(double microseconds);

/// A line for each array, and one for each type that is computed with.
std::string describe(const performance::Work& work);

Json to_json(const performance::Work& work);
Json to_json(const performance::Roofline& roofline, const performance::Work& work);
/// "schedule" and "knobs".
Json::Object to_json(const performance::Configuration& configuration);

}  // namespace polyc::cli
