#pragma once

// Which tuning record a call falls under, and what becomes of it.

#include "driver/tuning/tuning_file.h"
#include "driver/variants/variants.h"

namespace polyc::driver {

/// A function's own kernel and schedules, with nothing compiled yet.
Variants variants_of(const Function& function);

/// For a call on the GPU of that name, which passes every array. `variants` has at least one schedule.
TuningKey tuning_key(const Variants& variants, const Binding& binding, const std::string& gpu);

/// What the records say that a call on the GPU should run instead of `untuned`, compiled as for `Variants::variant`.
/// Nothing if they do not know it, or if their choice is refused. A record only picks among the schedules and values
/// that the file lists, and its pick passes every check, so it cannot change a result.
std::optional<Choice> tuned_choice(Variants& variants, const Choice& untuned, const Arguments& arguments,
                                   const std::map<std::string, std::int64_t>& misaligned);

}  // namespace polyc::driver
