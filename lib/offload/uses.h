#pragma once

// Where a kernel touches its arrays, and where its integers come from. None of this depends on a call.

#include "ir/kernel.h"

namespace polyc::offload {

/// A place in an instruction, which is reached only if all of the conditions hold.
struct Use {
    const Instruction* instruction = nullptr;
    std::vector<Expr> conditions;
    Expr expr;  ///< With no rules in it.
};

struct Uses {
    explicit Uses(const ir::Kernel& unscheduled);

    /// Whether it has one value for each iteration of the loops that it is set in, or one for the whole call.
    bool is_steady(const std::string& name) const { return steady_.contains(name); }
    /// The declared one. Of accumulators, only the index of an `argmin` or an `argmax` has one here.
    std::optional<Type> type_of(const std::string& name) const;

    const ir::Kernel& kernel;
    // These have an entry for each variable. An Element is the `expr` of a read and of a write.
    std::map<std::string, std::vector<Use>> reads;
    std::map<std::string, std::vector<Use>> writes;
    /// What is assigned to it, and may then be read. The `expr` is null where that is no simple expression, as in a
    /// sum.
    std::map<std::string, std::vector<Use>> values;

  private:
    void add_reads(const Expr& expr, const Use& place);

    NameSet steady_;
};

}  // namespace polyc::offload
