#pragma once

// Which schedule a call gets, and which variant of its code.

#include "driver/launch/index_width.h"
#include "driver/pipeline.h"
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

/// If not, its code is the same however its arrays are aligned.
bool depends_on_alignment(const ir::Kernel& kernel);

/// A kernel's schedules, and all that has been made of them. It takes no lock.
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

    const IndexWidth& width();

  private:
    std::shared_ptr<const ir::Kernel> remember(const std::string& key, const std::function<void(ir::Kernel&)>& change,
                                               const std::shared_ptr<const ir::Kernel>& from);
    std::variant<Choice, Diagnostic> apply(const parse::ScheduleSyntax* schedule, const Choice& unscheduled,
                                           const KnobValues& knobs = {});
    void apply_proposal(Choice& choice);
    /// Makes the strides of a tensor that is not dense parameters of the kernel.
    void take_strides(const std::string& array, Choice& choice);
    std::shared_ptr<const Variant> compile_once(const Choice& choice, const codegen::Specialization& specialization);

    std::shared_ptr<const ir::Kernel> kernel_;
    std::vector<parse::ScheduleSyntax> schedules_;
    bool is_forced_;
    std::string origin_;
    Proposals proposals_{origin_};
    std::optional<IndexWidth> width_;
    std::map<std::string, std::shared_ptr<const ir::Kernel>> kernels_;
    std::map<std::string, std::shared_ptr<const Variant>> variants_;
};

}  // namespace polyc::driver
