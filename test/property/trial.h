#pragma once

// Runs a schedule, and compares what it computes with what `ref` does.

#include <polyc/function.h>

#include <optional>

#include "files/host_array.h"
#include "property/random_kernel.h"

namespace polyc::property {

/// A call's arguments, filled with whole numbers from 0 to `largest_cell`. Equal seeds give equal data.
class CallData {
  public:
    /// With `is_misaligned`, most arrays start a few cells past a multiple of 16 bytes.
    CallData(const Function& function, const Sizes& sizes, std::uint64_t seed, bool is_misaligned = false);

    Arguments arguments();
    void run(const Function& function, Device device);
    /// The first cell whose bits differ, if there is one. The margins around the arrays count too.
    std::optional<std::string> difference_from(const CallData& expected) const;

  private:
    struct Array {
        ResolvedArgument argument;
        std::size_t offset;  ///< In cells, from the start of `memory`.
        cli::HostArray memory;
    };

    void run_on_gpu(const Function& function);

    Sizes sizes_;
    std::vector<Array> arrays_;
};

struct Outcome {
    enum class Kind { Accepted, Refused, Failed };

    Kind kind = Kind::Accepted;
    std::string message;  ///< Why it was refused, or how it failed.
};

/// Tries the first schedule of a .knl text that has the sizes `n` and `m`. `emu` runs in both thread orders.
Outcome try_schedule(const std::string& text, const std::vector<Sizes>& all_sizes, Device device, std::uint64_t seed);

/// The number in an environment variable.
std::uint64_t setting(const char* variable, std::uint64_t otherwise);

}  // namespace polyc::property
