#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

/// Each takes some tens of microseconds, and some hundreds of bytes.
constexpr std::uint64_t most_calls = 1 << 20;

/// One for each combination of the ranges' values.
std::vector<Arguments> calls_in_ranges(const Options& options) {
    std::vector<Arguments> calls(1);
    for (const auto& entry : options.parameters)
        std::visit([&](auto value) { calls[0][entry.first] = value; }, entry.second);
    for (const SizeRange& range : options.ranges) {
        const auto count = static_cast<std::uint64_t>((range.last - range.first) / range.step) + 1;
        if (count > most_calls / calls.size())
            throw UsageError(cat("the ranges make more than {} calls; give one a step", most_calls));
        std::vector<Arguments> longer;
        for (const Arguments& call : calls)
            for (std::uint64_t i = 0; i < count; ++i) {
                Arguments& added = longer.emplace_back(call);
                for (const auto& name : range.names)
                    added[name] = range.first + static_cast<std::int64_t>(i) * range.step;
            }
        calls = std::move(longer);
    }
    return calls;
}

}  // namespace

void precompile_command(const Function& function, const Options& options) {
    const std::vector<Arguments> calls = calls_in_ranges(options);
    const std::size_t variants = function.precompile(calls, {options.device, options.types, options.jobs});
    print(cat("{} variant{} for {} call{}\n", variants, variants == 1 ? "" : "s", calls.size(),
              calls.size() == 1 ? "" : "s"));
}

}  // namespace polyc::cli
