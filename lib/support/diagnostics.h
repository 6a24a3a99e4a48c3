#pragma once

#include <polyc/error.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/text.h"

namespace polyc {

struct Source {
    std::string name;
    std::string text;
};

/// A range of bytes of the user's text, or no place at all.
struct Location {
    std::shared_ptr<const Source> source;
    std::uint32_t begin = 0;
    std::uint32_t end = 0;

    explicit operator bool() const { return source != nullptr; }
    /// From the start of this range to the end of `last`.
    Location through(const Location& last) const { return {source, begin, last.end}; }
    std::string text() const { return source ? source->text.substr(begin, end - begin) : ""; }
};

Diagnostic diagnose(Diagnostic::Severity severity, const Location& where, std::string message);

/// Collects an error and its notes: `Refusal(where, "...").help("...").raise()`.
class Refusal {
  public:
    Refusal(const Location& where, std::string message);

    Refusal& note(const Location& where, std::string message);
    Refusal& help(std::string message);
    /// Adds "did you mean" if one of the candidates is close.
    Refusal& suggest(std::string_view name, const std::vector<std::string>& candidates);
    [[noreturn]] void raise();

  private:
    std::vector<Diagnostic> diagnostics_;
};

/// The user's input is wrong.
[[noreturn]] void refuse(const Location& where, std::string message);
/// The machine lacks something.
[[noreturn]] void fail_environment(std::string message);
/// polyc itself is wrong.
[[noreturn]] void fail_internal(std::string message);

/// Returns `work()`. If that is refused with no place in the user's text, the refusal gets `where`.
template <class Work>
auto located_at(const Location& where, Work work) -> decltype(work()) {
    try {
        return work();
    } catch (const Error& error) {
        if (!where || error.kind() != Error::Kind::Refused || !error.diagnostics().front().file.empty()) throw;
        auto diagnostics = error.diagnostics();
        diagnostics.front() = diagnose(Diagnostic::Severity::Error, where, diagnostics.front().message);
        throw Error(error.kind(), std::move(diagnostics));
    }
}

}  // namespace polyc
