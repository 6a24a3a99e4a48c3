#pragma once

#include "parse/reductions.h"

namespace polyc::parse {

/// A call that is being inlined, and the kernel that it is inlined into.
struct CallSite {
    const ir::Instruction& call;
    const ir::Kernel& callee;
    ir::Kernel& kernel;
    DomainTree& domains;
    const UserLoops& loops;
    NameSet& used_ids;

    /// Of the names that the callee brings along. It is Loopy's: the first four characters of the callee's name.
    std::string prefix() const;
    /// Sets name the temporaries that bound loops as Variables, but values read them as data.
    Expr as_value(const Expr& index) const;
    [[noreturn]] void refuse_argument(const ir::Variable& parameter, const Location& where, std::string message) const;
};

/// What a callee's argument is called until it is replaced.
std::string placeholder(const std::string& argument);

}  // namespace polyc::parse
