#include <algorithm>
#include <array>
#include <chrono>
#include <tuple>

#include "arguments.h"
#include "call_data.h"
#include "checking/awkward_sizes.h"
#include "checking/compare.h"
#include "checking/random_data.h"
#include "checking/sensitivity.h"
#include "commands/commands.h"
#include "driver/api/kernel_access.h"
#include "driver/devices/devices.h"
#include "driver/tuning/tuning.h"
#include "driver/variants/binding.h"
#include "failure.h"
#include "files/output_files.h"
#include "performance/configurations.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t most_configurations = 256;
constexpr std::size_t most_elements = 1 << 19;
// The count of elements does not bound the work on them. Trials run from small to large, and stop at these times.
constexpr auto longest_reference_run = std::chrono::seconds(1);
constexpr auto longest_check = std::chrono::seconds(15);

/// Ever narrower, for integers that serve as subscripts or as divisors.
constexpr std::array<ValueRange, 6> value_ranges = {{{}, {0, 15}, {1, 7}, {0, 2}, {0, 1}, {0, 0}}};
/// Roots and logarithms do better on positive data, and long products and exponentials on small data.
constexpr std::array<std::pair<double, double>, 2> tamer_floats = {{{0.25, 1}, {-0.125, 0.25}}};

/// The arguments of one call, less the arrays' data.
struct Trial {
    Scalars scalars;
    std::vector<ResolvedArgument> arrays;
    std::size_t elements = 0;
    bool has_empty_array = false;
    std::string where;  ///< Such as " at n=3, m=17".
};

/// The data of a trial, before and after the unscheduled kernel.
struct Reference {
    HostArrays inputs;
    HostArrays results;
    std::size_t non_finite = 0;  ///< Among the results.
};

enum class Verdict { Passed, Failed, NotChecked, ForAnotherDevice };

struct Outcome {
    Verdict verdict;
    std::string text;
    std::optional<Error> cause;
};

bool promises_distinct_cells(const Function& scheduled) {
    const driver::Variants variants = driver::variants_of(scheduled);
    return any_of(variants.schedules(), [](const parse::ScheduleSyntax& schedule) {
        return any_of(schedule.lines,
                      [](const auto& line) { return line.value && line.value->name == "assume_distinct"; });
    });
}

class Checker {
  public:
    /// `given` has what the command line says of the arguments.
    Checker(const Function& loaded, const std::string& schedule, const Options& options, const CallData& given)
        : function_(loaded.with_schedule(schedule)),
          reference_(function_.kernel()),
          has_no_schedule_(loaded.schedules().empty()),
          needs_distinct_integers_(promises_distinct_cells(function_)),
          asked_(options.device),
          seed_(options.seed.value_or(0)),
          types_(given.types_with_those_of_arrays()),
          scalars_(given.scalars()),
          given_(given.arrays()) {
        choose_types();
        choose_scalars();
        for (const auto& entry : given_)
            if (const double size = is_inexact(entry.second.type()) ? median_magnitude(entry.second) : 0; size > 0)
                input_size_ = std::min(input_size_, size);
    }

    Outcome check(const performance::Configuration& configuration) {
        where_.clear();
        sensitive_trials_ = 0;
        reference_refusal_.reset();
        std::optional<Outcome> outcome;
        const auto refusal =
            refusal_of([&] { outcome = run_trials(performance::configured(function_, configuration)); });
        return outcome.value_or(Outcome{Verdict::Failed, "REFUSED" + where_, refusal});
    }

  private:
    void choose_types() {
        std::vector<std::string> names;
        auto arguments = function_.kernel().arguments();
        std::stable_partition(arguments.begin(), arguments.end(), [](const auto& each) { return !each.is_written; });
        const bool has_complex = any_of(given_, [](const auto& entry) { return is_complex(entry.second.type()); }) ||
                                 any_of(typed_arguments(function_.kernel(), types_),
                                        [](const ArgumentInfo& each) { return each.type && is_complex(*each.type); });
        for (const auto& argument : arguments) {
            const bool is_given = scalars_.contains(argument.name) || given_.contains(argument.name);
            // An f32 could not hold such results, so their type is left to inference.
            const bool may_be_complex = has_complex && argument.is_written && !argument.is_read;
            if (!argument.is_size && !is_given && !may_be_complex) names.push_back(argument.name);
        }
        default_to_f32(function_.kernel(), names, types_);
    }

    /// The given arrays have their types and shapes, and no data.
    Arguments describe_arguments(const Scalars& scalars) const {
        HostArrays no_arrays;
        Arguments arguments = make_arguments(scalars, no_arrays);
        for (const auto& [name, array] : given_)
            arguments[name] = Tensor{.type = array.type(), .shape = array.shape(), .memory = Memory::Host};
        return arguments;
    }

    /// Those that follow from the shapes of the given arrays.
    ir::Values implied_sizes() const {
        if (given_.empty()) return {};
        return driver::bind(*KernelAccess::unwrap(function_.kernel()), describe_arguments(scalars_), types_).sizes();
    }

    void choose_scalars() {
        for (const auto& [name, value] : implied_sizes()) scalars_.emplace(name, value);
        for (const auto& argument : typed_arguments(function_.kernel(), types_)) {
            const Type type = argument.type.value_or(plain_integer);
            if (is_inexact(type) && part_of(type) != Type::F64) arithmetic_ = Type::F32;
            if (argument.is_array || scalars_.contains(argument.name) || given_.contains(argument.name)) continue;
            Random random(seed_, argument.name);
            if (argument.is_size) {
                size_names_.push_back(argument.name);
            } else if (is_inexact(type)) {
                scalars_[argument.name] = round_to(random.real(0.5, 1.5), part_of(type));
            } else if (type == Type::Bool) {
                scalars_[argument.name] = random.integer(0, 1) == 1;
            } else {
                scalars_[argument.name] = random.integer(1, 3);
            }
        }
    }

    /// Absent if the kernel or the schedule rules these sizes out, or if they are too large.
    std::optional<Trial> plan_trial(const Function& scheduled, const Sizes& sizes) {
        Trial trial = {.scalars = scalars_};
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            trial.scalars[size_names_[i]] = sizes[i];
            trial.where += cat("{}{}={}", i == 0 ? " at " : ", ", size_names_[i], sizes[i]);
        }
        Arguments arguments = describe_arguments(trial.scalars);
        if (auto refusal = refusal_of([&] { trial.arrays = reference_.resolve(arguments, types_); })) {
            if (!reference_refusal_) reference_refusal_ = std::move(refusal);
            return std::nullopt;
        }
        for (const auto& [name, type, shape] : trial.arrays) {
            trial.has_empty_array = trial.has_empty_array || contains(shape, 0);
            if (given_.contains(name)) continue;
            trial.elements += std::min(count_elements(shape).value_or(SIZE_MAX), most_elements + 1);
            arguments[name] = Tensor{.type = type, .shape = shape, .memory = Memory::Host};
        }
        // Sizes that the user or the kernel has fixed are run however large they are.
        if (trial.elements > most_elements && !sizes.empty()) return std::nullopt;
        // Asking `auto` would have it schedule the kernel anew for each of these sizes, and it takes them all.
        return (has_no_schedule_ ? reference_ : scheduled).accepts(arguments, types_, device_)
                   ? std::optional(std::move(trial))
                   : std::nullopt;
    }

    std::vector<Trial> plan_trials(const Function& scheduled) {
        std::vector<Trial> trials;
        const auto usable = [&](const Sizes& sizes) { return plan_trial(scheduled, sizes).has_value(); };
        for (const Sizes& sizes : choose_awkward_sizes(size_names_.size(), scheduled.tile_sizes(types_), usable))
            if (auto trial = plan_trial(scheduled, sizes)) trials.push_back(std::move(*trial));
        std::stable_sort(trials.begin(), trials.end(),
                         [](const Trial& a, const Trial& b) { return a.elements < b.elements; });
        return trials;
    }

    /// Outputs get random data too, so that a missing or a stray store shows.
    HostArrays make_data(const Trial& trial, const ValueRange& range) const {
        HostArrays arrays = copy_of(given_);
        for (const auto& [name, type, shape] : trial.arrays)
            if (const auto [entry, is_new] = arrays.try_emplace(name, name, type, shape); is_new)
                fill_randomly(entry->second, Random(seed_, name + trial.where), range);
        return arrays;
    }

    void run(const Function& function, Device device, const Trial& trial, HostArrays& arrays) const {
        function(make_arguments(trial.scalars, arrays), {.device = device, .types = types_});
    }

    /// Absent if the unscheduled kernel refuses the data.
    std::optional<Reference> run_reference(const Trial& trial, const ValueRange& range) {
        Reference reference = {.inputs = make_data(trial, range)};
        reference.results = copy_of(reference.inputs);
        if (auto refusal = refusal_of([&] { run(reference_, Device::Ref, trial, reference.results); })) {
            reference_refusal_ = std::move(refusal);
            return std::nullopt;
        }
        for (const auto& entry : reference.results) reference.non_finite += count_non_finite(entry.second);
        return reference;
    }

    /// Finds data that the unscheduled kernel takes. Infinities and NaNs prove little, so it looks for the fewest.
    std::optional<Reference> find_reference(const Trial& trial) {
        for (ValueRange range : value_ranges) {
            range.has_distinct_integers = needs_distinct_integers_;
            auto best = run_reference(trial, range);
            if (!best) continue;
            for (const auto& floats : tamer_floats) {
                if (best->non_finite == 0) break;
                std::tie(range.lowest_float, range.highest_float) = floats;
                if (auto other = run_reference(trial, range); other && other->non_finite < best->non_finite)
                    best = std::move(other);
            }
            return best;
        }
        return std::nullopt;
    }

    /// Runs the schedule, and says how its results are wrong, if they are.
    std::optional<std::string> compare(const Function& scheduled, const Trial& trial, const Reference& reference) {
        HostArrays got = copy_of(reference.inputs);
        run(scheduled, device_, trial, got);
        const auto first_difference = [&](Distances slack) -> std::optional<std::string> {
            for (const auto& [name, array] : got)
                if (auto difference = find_difference(name, array, reference.results.at(name),
                                                      {arithmetic_, input_size_, slack[name]}))
                    return difference;
            return std::nullopt;
        };
        if (!first_difference({})) return std::nullopt;
        ++sensitive_trials_;
        const auto run_unscheduled = [&](HostArrays& arrays) { run(reference_, Device::Ref, trial, arrays); };
        Distances slack = measure_sensitivity(reference.inputs, reference.results, arithmetic_, run_unscheduled);
        if (const auto wide = run_with_wide_atomics(trial, reference.inputs))
            allow_for_order_of_updates(slack, reference.results, *wide);
        return first_difference(std::move(slack));
    }

    /// The unscheduled kernel's results if its 16-bit arrays that get atomic updates were `f32`. Absent if it has none.
    std::optional<HostArrays> run_with_wide_atomics(const Trial& trial, const HostArrays& inputs) const {
        auto kernel = std::make_shared<ir::Kernel>(*KernelAccess::unwrap(function_.kernel()));
        HostArrays arrays = copy_of(inputs);
        TypeNames types = types_;
        bool has_widened = false;
        for (const auto& instruction : kernel->instructions) {
            if (!instruction.assignment().is_atomic) continue;
            const auto entry = arrays.find(instruction.targets.front()->name);
            if (entry == arrays.end() || !is_inexact(entry->second.type()) || size_of(entry->second.type()) > 2)
                continue;
            auto& [name, narrow] = *entry;
            HostArray wide(name, Type::F32, narrow.shape());
            for (std::size_t i = 0; i < wide.size(); ++i) wide.set_float(i, narrow.number(i));
            narrow = std::move(wide);
            kernel->variables.at(name).type = Type::F32;
            kernel->variables.at(name).type_variable.clear();
            types.erase(name);
            has_widened = true;
        }
        const auto run_widened = [&] {
            Function(KernelAccess::wrap(kernel))(make_arguments(trial.scalars, arrays),
                                                 {.device = Device::Ref, .types = types});
        };
        return has_widened && !refusal_of(run_widened) ? std::optional(std::move(arrays)) : std::nullopt;
    }

    Outcome run_trials(const Function& scheduled) {
        // Left to itself, `Device::Auto` may interpret the kernel, and that would compare `ref` with itself.
        const Device for_cuda = has_gpu() ? Device::Cuda : Device::Emu;
        device_ = asked_ == Device::Auto ? for_cuda : asked_;
        std::vector<Trial> trials = plan_trials(scheduled);
        if (trials.empty()) {
            device_ = device_ == Device::Cpu ? for_cuda : Device::Cpu;
            trials = plan_trials(scheduled);
            if (!trials.empty() && asked_ != Device::Auto)
                return {Verdict::ForAnotherDevice,
                        cat("skipped: it is for {}", device_ == Device::Cpu ? "cpu" : "cuda")};
        }
        if (trials.empty())
            return {Verdict::NotChecked, "NOT CHECKED: found no small sizes that it accepts; give them with --param",
                    reference_refusal_};

        const auto start = Clock::now();
        std::size_t tried = 0;
        std::size_t compared = 0;
        bool saw_data = false;
        for (const Trial& trial : trials) {
            // Once the time is up, only a first trial with data is still worth its compilation.
            if (trial.has_empty_array && tried > 0 && Clock::now() - start > longest_check) continue;
            ++tried;
            where_ = trial.where;
            const auto reference_start = Clock::now();
            const auto reference = find_reference(trial);
            const bool is_slow = Clock::now() - reference_start > longest_reference_run;
            if (reference) {
                if (const auto difference = compare(scheduled, trial, *reference))
                    return {Verdict::Failed, cat("WRONG{}: {}", trial.where, *difference)};
                ++compared;
                saw_data = saw_data || !trial.has_empty_array;
            }
            if (saw_data && (is_slow || Clock::now() - start > longest_check)) break;
        }

        // Agreeing only where there is nothing to compute is not passing.
        if (compared == 0 || (!saw_data && compared < tried))
            return {Verdict::NotChecked,
                    cat("NOT CHECKED: the unscheduled kernel refuses {} data", given_.empty() ? "random" : "the"),
                    reference_refusal_};
        std::string text =
            cat("ok at {} size{} on {}", compared, compared == 1 ? "" : "s", driver::backend_of(device_).name);
        if (sensitive_trials_ > 0) text += cat("; the kernel amplifies rounding at {}", sensitive_trials_);
        if (compared < tried) text += cat("; the unscheduled kernel refused the data of {} more", tried - compared);
        if (tried < trials.size()) text += cat("; {} more left out for time", trials.size() - tried);
        return {Verdict::Passed, text};
    }

    Function function_;  ///< With the one schedule, which may change what a call passes.
    Function reference_;
    bool has_no_schedule_;
    bool needs_distinct_integers_;
    Device asked_;
    Device device_ = Device::Emu;  ///< Of the schedule that is being checked.
    std::uint64_t seed_;
    TypeNames types_;
    Scalars scalars_;  ///< All but the sizes that vary.
    const HostArrays& given_;
    double input_size_ = 1;
    std::size_t sensitive_trials_ = 0;
    std::vector<std::string> size_names_;
    Type arithmetic_ = Type::F64;
    std::string where_;  ///< Of the trial that is running.
    std::optional<Error> reference_refusal_;
};

}  // namespace

bool check_command(const Function& function, const Options& options) {
    if (options.device == Device::Ref) throw UsageError("check compares with 'ref', so --device must be another");
    std::vector<std::string> schedules = function.schedules();
    if (!options.load.schedule.empty()) schedules = {options.load.schedule};
    // What `run` would use on that device.
    if (schedules.empty()) schedules = {options.device == Device::Cpu ? "none" : "auto"};
    CallData given(function, options);
    given.read_files();

    std::map<Verdict, std::size_t> counts;
    NameSet passed;
    for (const auto& schedule : schedules) {
        Checker checker(function, schedule, options, given);
        std::vector<performance::Configuration> configurations = {{schedule}};
        if (options.checks_all_knobs)
            configurations = performance::written_configurations(function, schedule, most_configurations);
        for (const auto& configuration : configurations) {
            const Outcome outcome = checker.check(configuration);
            print(cat("{} [{}]: {}\n", function.kernel().name(), to_string(configuration), outcome.text));
            if (outcome.cause) print_error(*outcome.cause, options.file);
            ++counts[outcome.verdict];
            if (outcome.verdict == Verdict::Passed || outcome.verdict == Verdict::ForAnotherDevice)
                passed.insert(schedule);
        }
    }
    const std::size_t unchecked = counts[Verdict::NotChecked];
    const std::size_t skipped = counts[Verdict::ForAnotherDevice];
    print(cat("{} passed, {} failed{}{}\n", counts[Verdict::Passed], counts[Verdict::Failed],
              unchecked > 0 ? cat(", {} not checked", unchecked) : "",
              skipped > 0 ? cat(", {} skipped", skipped) : ""));
    // A `when` may rule some combinations out at every size, so one that passes is enough.
    return counts[Verdict::Failed] == 0 && counts[Verdict::Passed] > 0 && passed.size() == schedules.size();
}

}  // namespace polyc::cli
