#pragma once

// The schedules that `auto_schedule` proposes for one kernel, each made once for a class of calls.

#include "autoschedule/size_classes.h"
#include "driver/variants/binding.h"
#include "driver/variants/made_once.h"

namespace polyc::driver {

/// The schedule `auto`, which every kernel has unless its file defines one by that name.
parse::ScheduleSyntax automatic_schedule(const ir::Kernel& kernel);

/// Whether no transform has said anything on how it runs.
bool lacks_schedule(const ir::Kernel& kernel);

/// `lines` as a schedule that can be added to the kernel's file.
std::string schedule_text(const ir::Kernel& kernel, const std::string& lines);

class Proposals {
  public:
    struct Proposal {
        std::string lines;
        parse::ScheduleSyntax schedule;
        std::vector<std::vector<Diagnostic>> warnings;
    };

    /// `origin` is as for Variants.
    explicit Proposals(std::string origin) : origin_(std::move(origin)) {}

    /// `key` stands for `kernel`, whose inputs have their types.
    const Proposal& find(const std::string& key, const ir::Kernel& kernel, const Binding& binding);
    /// The calls that get the same proposal as this one.
    autoschedule::CallClass class_of(const std::string& key, const ir::Kernel& kernel, const Binding& binding);

  private:
    std::string origin_;
    MadeOnce<autoschedule::SizeClasses> size_classes_;
    MadeOnce<Proposal> known_;
};

}  // namespace polyc::driver
