#pragma once

// The text file in which `polyc tune` keeps its winners. docs/tuning.md has the format.

#include <filesystem>

#include "driver/variants/knobs.h"

namespace polyc::driver {

/// The calls that share a record.
struct TuningKey {
    std::string gpu;
    std::string kernel;
    std::string digest;  ///< Of the text of the kernel and its schedules.
    std::string shape_class;

    bool operator==(const TuningKey&) const = default;
};

struct TuningRecord {
    TuningKey key;
    Configuration winner;
    std::string microseconds;  ///< For people to read.
};

/// $POLYC_TUNING, or else a file in the user's data folder. Empty if that says "off", or if the user has no home.
std::filesystem::path tuning_path();

/// The lines that make sense, in order. There are none if the file cannot be read or has another format. It is read
/// again only once it has changed, and what is skipped gets a warning on standard error.
std::shared_ptr<const std::vector<TuningRecord>> read_tuning(const std::filesystem::path& path);

/// Refuses now what `write_tuning` would: a file that it does not understand, or a place that it cannot write to.
void check_tuning_writable(const std::filesystem::path& path);

/// Adds a record, in place of any with the same key. Readers see the old file or the new one, and writers take turns.
void write_tuning(const std::filesystem::path& path, const TuningRecord& record);

}  // namespace polyc::driver
