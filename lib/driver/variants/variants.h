#pragma once

// Which schedule a call gets, and which variant of its code.

#include "driver/launch/index_width.h"
#include "driver/pipeline.h"
#include "driver/variants/alignment.h"
#include "driver/variants/binding.h"
#include "driver/variants/knobs.h"
#include "driver/variants/proposals.h"
#include "driver/variants/variant.h"

namespace polyc::driver {

/// A schedule, applied for a call.
struct Choice {
    std::string schedule = "none";
    Location where;
    /// Equal keys mean equal kernels.
    std::string key;
    std::shared_ptr<const ir::Kernel> kernel;
    /// The call's, with what the schedule fixes.
    Binding binding;
    std::vector<Knob> knobs;
    /// The schedule's calls, with literals for arguments, and the lines that `auto_schedule` has added to them.
    std::vector<ir::Expr> calls;
    std::string proposed_lines;
    /// About those lines, each with its notes.
    std::vector<std::vector<Diagnostic>> warnings;
};

/// A kernel's schedules, and all that has been made of them. Threads may use it at once, and make different things
/// side by side.
class Variants {
  public:
    /// With `is_forced`, the one schedule is used even where it does not fit all sizes. `origin` is text that
    /// settles the kernel. Without one, its variants cannot be kept on disk.
    Variants(std::shared_ptr<const ir::Kernel> kernel, std::vector<parse::ScheduleSyntax> schedules, bool is_forced,
             std::string origin = "");

    /// The first schedule whose conditions and assumptions hold. Where sizes are not known, one that holds for all.
    Choice choose(const Binding& binding);
    /// The same for the binding's GPU, or for a CPU if only that has a schedule that fits.
    Choice choose_for_either(const Binding& binding);
    /// The same, less the lines that `auto_schedule` would add. They take long, and change no type or shape.
    Choice choose_for_shapes(const Binding& binding);
    /// As `choose`, or else what stands against each schedule.
    std::variant<Choice, std::vector<Diagnostic>> try_to_choose(const Binding& binding);
    /// The call of `choice` in another configuration, unless that is ruled out.
    std::optional<Choice> reconfigure(const Choice& choice, const Configuration& configuration);

    /// The schedules that a tuning record may pick from. For a kernel with none, that is `auto`.
    std::vector<parse::ScheduleSyntax> tunable_schedules() const;
    /// What a GPU runs for `choice`: the schedule `auto` if the kernel has none, and no one has asked for none.
    Choice with_default_schedule(Choice choice);

    const ir::Kernel& kernel() const { return *kernel_; }
    const std::vector<parse::ScheduleSyntax>& schedules() const { return schedules_; }
    bool is_forced() const { return is_forced_; }
    /// A call before any schedule, with its types bound.
    Choice without_schedule(const Binding& binding);

    /// The chosen kernel with every type known, and the type of its inames.
    std::pair<ir::Kernel, Type> typed(const Choice& choice);

    /// `misaligned` is as in a Specialization. With `is_unbounded`, indices have 64 bits and the grid is folded,
    /// whatever the sizes.
    std::shared_ptr<const Variant> variant(const Choice& choice, const std::map<std::string, std::int64_t>& misaligned,
                                           bool is_unbounded = false);

    /// Those that `typed` gives the arguments that are arrays.
    const std::map<std::string, Type>& array_types(const Choice& choice);

    const IndexWidth& width();

    /// Calls with equal texts are likely to share a variant. This transforms and compiles nothing.
    std::string likeness(const Binding& binding);
    /// How many variants there are so far.
    std::size_t count() const { return variants_.count(); }

  private:
    /// What a schedule's calls would do, as far as is known before they are applied.
    struct Effects {
        std::optional<Location> changes_signature_at;
        std::optional<std::int64_t> least_useful_divisor;
    };
    /// A choice that has its key and its calls, but still the kernel from before them.
    struct Outline {
        Choice choice;
        ir::Values divisors;
    };
    /// A kernel with types bound, and a key that does not depend on the names by which they were given.
    struct Typed {
        std::shared_ptr<const ir::Kernel> kernel;
        std::string key;
    };

    std::shared_ptr<const ir::Kernel> remember(const std::string& key, const std::function<void(ir::Kernel&)>& change,
                                               const std::shared_ptr<const ir::Kernel>& from);
    std::variant<Outline, Diagnostic> outline(const parse::ScheduleSyntax* schedule, const Choice& unscheduled,
                                              const KnobValues& knobs = {});
    std::variant<Choice, Diagnostic> apply(const parse::ScheduleSyntax* schedule, const Choice& unscheduled,
                                           const KnobValues& knobs = {});
    /// All of `try_to_choose` but the proposal.
    std::variant<Choice, std::vector<Diagnostic>> first_that_fits(const Binding& binding);
    /// Adds the lines of `auto_schedule`, if the schedule asks for them.
    Choice with_proposal(Choice choice);
    void apply_proposal(Choice& choice);
    /// Makes the strides of a tensor that is not dense parameters of the kernel.
    void take_strides(const std::string& array, Choice& choice);
    std::shared_ptr<const Variant> compile_once(const Choice& choice, const codegen::Specialization& specialization);

    std::shared_ptr<const ir::Kernel> kernel_;
    std::vector<parse::ScheduleSyntax> schedules_;
    bool is_forced_;
    std::string origin_;
    Proposals proposals_{origin_};
    MadeOnce<IndexWidth> width_;
    MadeOnce<std::optional<IndexWidth>> scheduled_widths_;
    MadeOnce<Typed> typed_kernels_;
    MadeOnce<Effects> effects_;
    MadeOnce<std::shared_ptr<const ir::Kernel>> kernels_;
    MadeOnce<std::map<std::string, Type>> array_types_;
    MadeOnce<std::shared_ptr<const Variant>> variants_;
};

}  // namespace polyc::driver
