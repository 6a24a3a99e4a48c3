#pragma once

// The parts that the reports on speed share.

#include "performance/configurations.h"
#include "performance/json.h"
#include "performance/roofline.h"

namespace polyc::performance {

/// Such as "12.6 GB". It says "about" unless the count is exact.
std::string with_unit(const Count& count, std::string_view unit);
/// In microseconds, milliseconds or seconds.
std::string duration(double microseconds);

/// A line for each array, and one for each type that is computed with.
std::string describe(const Work& work);

Json to_json(const Work& work);
Json to_json(const Roofline& roofline, const Work& work);
/// "schedule" and "knobs".
Json::Object to_json(const Configuration& configuration);

}  // namespace polyc::performance
