#pragma once

#include <polyc/export.h>

#include <exception>
#include <string>
#include <vector>

namespace polyc {

/// One message, and the place in the user's text that it is about.
struct Diagnostic {
    enum class Severity { Error, Warning, Note, Help };

    Severity severity = Severity::Error;
    std::string message;
    std::string file;  ///< Empty if the message is about no file.
    int line = 0;      ///< From 1, or 0 if the message is about no line.
    int column = 0;    ///< From 1, in characters.
    int length = 0;    ///< How many characters to underline.
    std::string source_line;
};

/// Formats messages as `FILE:LINE:COL: error: ...`, each with its source line and a caret.
POLYC_API std::string render(const std::vector<Diagnostic>& diagnostics, bool color = false);

/// What every function of the library throws.
class POLYC_API Error : public std::exception {
  public:
    enum class Kind {
        Refused,      ///< The kernel, its schedule or its arguments are wrong.
        Environment,  ///< Something is missing or failed: the GPU, NVRTC, the host compiler, memory.
        Internal,     ///< A bug in polyc.
    };

    Error(Kind kind, std::vector<Diagnostic> diagnostics);

    Kind kind() const noexcept { return kind_; }
    /// The error, then its notes.
    const std::vector<Diagnostic>& diagnostics() const noexcept { return diagnostics_; }
    /// The diagnostics, rendered without colour.
    const char* what() const noexcept override { return text_.c_str(); }

  private:
    Kind kind_;
    std::vector<Diagnostic> diagnostics_;
    std::string text_;
};

}  // namespace polyc
