#pragma once

// The scalars that a call passes. Each is put in where the callee uses it, or else is held in a temporary.

#include "parse/kernel_calls/call_site.h"

namespace polyc::parse {

struct PassedScalars {
    ir::Substitution sizes;                   ///< The integers, by the callee's names.
    ir::Substitution values;                  ///< All of them, by placeholder.
    ir::Substitution indices;                 ///< The same for integers, as sets speak of them.
    std::map<std::string, std::string> held;  ///< The temporaries, by the callee's names.
    std::vector<std::string> setters;         ///< The ids of the instructions that set those.

    /// For a parameter with no fixed value. It may append an instruction to the kernel.
    void pass(const CallSite& site, const ir::Variable& parameter, const Expr& value);
    void pass_fixed(const ir::Variable& parameter);

    /// Of a set whose parameters are placeholders.
    Set with_indices(Set set) const;
    /// What replaces a use of a placeholder. As a value, an integer parameter keeps the type that it has in the callee.
    Expr value_of(const CallSite& site, const Expr& use) const;
    /// The callee's integer parameter that a read gives the value of, or null.
    Expr held_index(const CallSite& site, const Expr& read) const;
};

}  // namespace polyc::parse
