#pragma once

#include <polyc/error.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "runtime/system/process.h"
#include "support/catch.h"

namespace polyc::runtime::test {

/// "ok", or the kind of the error that `work` throws and then its text.
template <class Work>
std::string outcome_of(Work work) {
    try {
        work();
        return "ok";
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::Refused) return std::string("[refused] ") + error.what();
        return std::string(error.kind() == Error::Kind::Internal ? "[internal] " : "[environment] ") + error.what();
    }
}

/// Runs a hidden test case in a process of its own, since the driver and NVRTC are loaded only once in each.
inline void run_in_new_process(const std::string& test_name) {
    const auto result = run_program({std::filesystem::read_symlink("/proc/self/exe"), test_name});
    REQUIRE(result.has_value());
    INFO(result->output);
    CHECK(result->succeeded);
    CHECK_THAT(result->output, has_text("All tests passed"));
}

/// Sets an environment variable for its lifetime.
class ScopedVariable {
  public:
    ScopedVariable(const char* name, const std::string& value) : name_(name) {
        if (const char* old = std::getenv(name)) old_ = old;
        setenv(name, value.c_str(), 1);
    }
    ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
    ScopedVariable(const ScopedVariable&) = delete;
    ScopedVariable& operator=(const ScopedVariable&) = delete;

  private:
    const char* name_;
    std::optional<std::string> old_;
};

}  // namespace polyc::runtime::test

/// The outcome must be an error of this kind whose text has `part`.
#define CHECK_FAULT(outcome, kind, part) CHECK_THAT(outcome, has_text("[" kind "]") && has_text(part))
