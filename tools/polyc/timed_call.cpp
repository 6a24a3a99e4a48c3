#include "timed_call.h"

#include "checking/random_data.h"
#include "failure.h"
#include "support/scalar_types.h"

namespace polyc::cli {
namespace {

performance::Work make_data(const Function& function, const Options& options, CallData& data) {
    data.gather();
    performance::Work work = performance::count_work(function, data.arguments(), data.types());
    for (auto& [name, array] : data.arrays()) {
        if (options.input_files.contains(name)) continue;
        // Bytes are most often packed codes. Wider integers would be offsets, at which a GPU faults.
        const bool may_be_offsets =
            (work.has_data_bounds || work.has_data_subscripts) && is_integer(array.type()) && size_of(array.type()) > 1;
        if (!may_be_offsets) {
            fill_periodically(array, Random(options.seed.value_or(0), name));
        } else if (contains(data.random_inputs(), name)) {
            refuse_file("", cat("data decide this kernel's loops or subscripts, so '{}' cannot be random", name),
                        cat("give --in {}=FILE.npy", name));
        }
    }
    return work;
}

}  // namespace

TimedCall::TimedCall(const Function& function, const Options& options)
    : data(function, options),
      work(make_data(function, options, data)),
      testbed(data.arguments(), data.types(), std::max(work.bytes_read().value, work.bytes_written().value)) {}

}  // namespace polyc::cli
