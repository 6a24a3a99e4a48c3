#pragma once

// The kernel that stands for a region of a C program, and one call of it.

#include <polyc/function.h>

#include <mutex>

#include "offload/abi.h"
#include "offload/transfers.h"

namespace polyc::offload {

struct Traffic {
    std::size_t bytes_in = 0;
    std::size_t bytes_out = 0;
};

/// The results could not all be fetched, so it is too late for the program's own code.
struct LostResults : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Any number of threads may run it at once.
class Region {
  public:
    /// These are as `polyc_cc_launch` gets them.
    Region(const std::string& source, const std::string& arguments);

    /// If it throws an Error, the program's memory is as it was.
    Traffic run(void* const* addresses, const unsigned long* sizes, Device device);

  private:
    struct Parameter {
        const ir::Variable* variable = nullptr;
        Passing passing = Passing::Pointer;
        std::size_t pointer_axes = 0;
    };
    /// What follows from a call's integers.
    struct Reach {
        /// The data that it also rests on.
        struct Reading {
            std::string array;
            Box cells;
            Interval values;
        };
        std::vector<Reading> readings;
        std::map<std::string, Footprint> footprints;
        ir::Values sizes;  ///< With the kernel's formulas worked out, and a value for each Extent.
        std::optional<Error> failure;
    };
    class Call;

    std::shared_ptr<const Reach> recall(const ir::Values& integers);
    void remember(const ir::Values& integers, std::shared_ptr<const Reach> reach);

    Function function_;
    Uses uses_;
    std::vector<Parameter> parameters_;
    std::mutex mutex_;
    std::map<ir::Values, std::shared_ptr<const Reach>> reaches_;
};

}  // namespace polyc::offload
