#pragma once

// The arguments of `polyc cc`: its own few, and those of a compiler like GCC.

#include <optional>
#include <string>
#include <vector>

namespace polyc::cli {

using Words = std::vector<std::string>;

class CompilerLine {
  public:
    /// A flag with its value, or an input.
    struct Argument {
        Words words;
        bool is_input = false;
        std::string forced_language = "none";  ///< What the last `-x` before it says.
    };
    /// An input in C or C++.
    struct Source {
        std::size_t position = 0;  ///< Among the arguments.
        std::string path;
        bool is_cpp = false;
    };

    explicit CompilerLine(const Words& words);

    Words functions;
    std::string keep_folder;

    const std::vector<Source>& sources() const { return sources_; }
    /// Whether it has any of these flags, which are globs between spaces.
    bool has(std::string_view flags) const;
    bool makes_code() const;
    bool links() const;
    /// Whether its sources are all of a program.
    bool links_only_sources() const;
    bool writes_to_standard_output() const;
    /// Why its product cannot have launches, if so.
    std::optional<std::string> obstacle() const;

    /// What the user wrote. A command that links also gets `library`.
    Words original(const std::string& library) const;
    /// The same with no warnings and no files for make, and with a preprocessed file for each source that has one.
    Words with_replacements(const Words& preprocessed, const std::string& library) const;
    Words preprocessing(const Source& source, const std::string& output) const;
    /// The flags that bear on what the source means, in Clang's spelling.
    Words flags_for_clang(const Source& source) const;

  private:
    void add(const Words& words, int depth);
    void find_sources();
    Words linker_flags(const std::string& library) const;

    Words compiler_;
    Words as_given_;
    std::vector<Argument> arguments_;
    std::vector<Source> sources_;
};

}  // namespace polyc::cli
