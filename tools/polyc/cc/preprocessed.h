#pragma once

// A source as the user's compiler has preprocessed it. Launches go into this text, so that includes, macros, __FILE__
// and the lines of the debugger are that compiler's own work.

#include <map>
#include <optional>

#include "import/c_tree.h"

namespace polyc::cli {

/// From one token to another, both included.
struct TokenSpan {
    import::Id first = import::no_id;
    import::Id last = import::no_id;
};

class Preprocessed {
  public:
    struct Pragma {
        std::vector<std::string> words;
        std::string file;
        int line = 0;
        import::Id next_token = 0;
    };

    explicit Preprocessed(std::string text);
    Preprocessed(const Preprocessed&) = delete;
    Preprocessed& operator=(const Preprocessed&) = delete;

    const std::vector<Pragma>& pragmas() const { return pragmas_; }
    bool mentions(std::string_view name) const;

    /// The statements that Clang has at `span`. Nothing if this compiler reads them in another way.
    std::optional<TokenSpan> find(const import::CText& clangs, TokenSpan span) const;

    /// Puts text around statements and the pragmas that lead them. It must have no line break.
    void surround(TokenSpan statements, const std::string& before, const std::string& after);
    bool is_changed() const { return !insertions_.empty(); }
    std::string changed_text(std::string_view first_line) const;

  private:
    std::size_t end_of(import::Id token) const;

    std::string text_;
    std::vector<std::string_view> tokens_;
    std::map<std::string, std::vector<import::Id>> tokens_by_line_;
    std::vector<Pragma> pragmas_;
    std::map<std::size_t, std::string> insertions_;
};

}  // namespace polyc::cli
