#pragma once

// The configurations that a function has, and the one that a call gets.

#include <polyc/function.h>

#include "driver/tuning/tuning_file.h"

namespace polyc::performance {

using driver::Configuration;

/// The function with nothing left to choose.
Function configured(const Function& function, const Configuration& configuration);

/// Every combination of a schedule's knob values as they are written, before any call gives them a meaning. The first
/// has the defaults. Refuses more than `most`.
std::vector<Configuration> written_configurations(const Function& function, const std::string& schedule,
                                                  std::size_t most);

/// Those whose conditions hold for a call, less any that makes the same transforms as one before it. The first is what
/// the call gets with no tuning. An assumption of a transform may yet rule one out.
std::vector<Configuration> configurations_for(const Function& function, const Arguments& arguments,
                                              const TypeNames& types);

/// Whether a tuning record could give a call this configuration.
bool is_offered(const Function& function, const Configuration& configuration, const Arguments& arguments,
                const TypeNames& types);

struct Configured {
    Configuration configuration;
    bool is_tuned = false;
};

/// What a call on the GPU runs, given the tuning records.
Configured configuration_on_gpu(const Function& function, const Arguments& arguments, const TypeNames& types);

/// Of a function that has schedules.
driver::TuningKey tuning_key(const Function& function, const Arguments& arguments, const TypeNames& types,
                             const std::string& gpu);

}  // namespace polyc::performance
