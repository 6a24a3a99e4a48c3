#pragma once

#include <memory>
#include <string_view>
#include <vector>
#include "support/diagnostics.h"

namespace polyc::parse {

struct Token {
    enum class Kind { Name, Integer, Float, String, Symbol, Newline, End };

    Kind kind = Kind::End;
    std::string_view text;  ///< Into the source, which `where` keeps alive.
    Location where;

    /// Whether it is this name or symbol.
    bool is(std::string_view word) const { return kind != Kind::String && text == word; }
    bool ends_line() const { return kind == Kind::Newline || kind == Kind::End; }
};

/// Drops a byte order mark and makes every line end in '\n'. Refuses text that is too long or is not UTF-8.
std::shared_ptr<const Source> make_source(std::string name, std::string_view text);

/// What stands between the quotes of a String.
std::string string_in(const Token& token);

/// A cursor over the tokens of a text. Comments and empty lines are gone, and so are line ends inside brackets.
class TokenStream {
  public:
    explicit TokenStream(const std::shared_ptr<const Source>& source);

    const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
    const Token& previous(std::size_t back = 1) const { return tokens_[position_ - std::min(position_, back)]; }
    const Token& take();
    bool take_if(std::string_view word);
    const Token& expect(std::string_view word);
    /// `what` describes the name, for the error.
    const Token& expect_name(std::string_view what);
    void expect_line_end();
    /// Whether the rest of this line has the symbol.
    bool line_has(std::string_view symbol) const;
    /// From `first` through the last token taken.
    Location since(const Token& first) const { return first.where.through(previous().where); }

    [[noreturn]] void refuse_next(std::string_view expected) const;

  private:
    std::vector<Token> tokens_;
    std::size_t position_ = 0;
};

bool is_identifier(std::string_view text);
/// Refuses text that is no identifier.
const std::string& checked_name(const std::string& name);

/// If the unexpected next token looks like a habit from C or Python, says how a .knl file spells that. Else empty.
std::string_view advice_on_habit(const TokenStream& tokens);

}  // namespace polyc::parse
