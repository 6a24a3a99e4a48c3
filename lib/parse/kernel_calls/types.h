#pragma once

// The types of what a call passes, and what the callee's type variables mean in it.

#include "parse/kernel_calls/views.h"

namespace polyc::parse {

class CallTypes {
  public:
    explicit CallTypes(const CallSite& site) : site_(site) {}

    /// Refuses an array of the wrong type, and types those that have none. A callee's type variable means the type of
    /// the first array that it is passed for, and that has one.
    void match(const Views& views);

    /// Gives `variable` the meaning of the type variable, if any, with which one of the callee's is `declared`.
    void take_type(ir::Variable& variable, const ir::Variable& declared) const;
    /// Conversions to the callee's type variables become ones to what those mean in this call.
    Expr with_types(const Expr& expr) const;

  private:
    void match_type(const ir::Variable& parameter, const View& view, bool is_output);

    const CallSite& site_;
    std::map<std::string, const ir::Variable*> models_;  ///< By the callee's type variable.
};

}  // namespace polyc::parse
