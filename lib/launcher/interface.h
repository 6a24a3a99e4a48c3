#pragma once

// The functions that a launcher gives its host.

#include "launcher/selection.h"

namespace polyc::launcher {

class Interface {
  public:
    /// Refuses a `name` that is no identifier of C.
    Interface(const Selection& selection, const std::string& name);

    const std::string& name() const { return name_; }
    /// An argument's name in C and C++.
    const std::string& spelling(const std::string& argument) const { return spellings_.at(argument); }
    /// Its type there. A 16-bit float that is no array is passed as a `float`.
    std::string type_of(const ir::Variable& argument) const;

    std::string header() const;
    /// The header's functions, in terms of `Call`, `choose_variant` and `launch` of the namespace `host`.
    std::string definitions(const std::string& host) const;

  private:
    std::string signature(const char* result, const char* suffix, const std::vector<std::string>& more) const;
    std::string describe(const ir::Variable& array) const;
    /// The host may have included anything before the header, so no list of its macros could be complete.
    std::string without_macros(const std::string& code) const;
    std::string unused_name(std::string wanted) const;

    const Selection& selection_;
    const ir::Kernel& kernel_;
    std::string name_;
    std::map<std::string, std::string> spellings_;
    std::string stream_;
    std::string workspace_;  ///< Empty if no variant has temporaries in global memory.
};

}  // namespace polyc::launcher
