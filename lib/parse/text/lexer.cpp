#include "parse/text/lexer.h"

#include <array>

#include "support/containers.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

using Kind = Token::Kind;

constexpr std::string_view long_quote = R"(""")";

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool is_ascii_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/// The length of the letter that `text` starts with, or 0. Beyond ASCII, letters are the well-formed characters outside
/// the ranges of punctuation, spaces, arrows and mathematical signs, which are far more often pasted by mistake.
std::size_t letter_length(std::string_view text) {
    if (text.empty()) return 0;
    if (is_ascii_letter(text[0])) return 1;
    const auto lead = static_cast<unsigned char>(text[0]);
    const std::size_t length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 0;
    if (length == 0 || text.size() < length) return 0;
    std::uint32_t code = lead & (length == 2 ? 0x1fU : 0x0fU);
    for (std::size_t i = 1; i < length; ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        if ((byte & 0xc0U) != 0x80U) return 0;
        code = code << 6U | (byte & 0x3fU);
    }
    const bool is_letter =
        (code >= 0xc0 && code < 0x2000 && code != 0xd7 && code != 0xf7) || (code > 0x3040 && code < 0xd800);
    return is_letter ? length : 0;
}

std::size_t name_length(std::string_view text) {
    std::size_t length = letter_length(text);
    while (length > 0 && length < text.size()) {
        const std::size_t next = is_digit(text[length]) ? 1 : letter_length(text.substr(length));
        if (next == 0) break;
        length += next;
    }
    return length;
}

class Lexer {
  public:
    explicit Lexer(const std::shared_ptr<const Source>& source) : source_(source), text_(source->text) {}

    std::vector<Token> run() {
        while (at_ < text_.size()) step();
        if (!open_.empty()) refuse(open_.back().where, cat("this '{}' is never closed", open_.back().text));
        end_line();
        push(Kind::End, 0);
        return std::move(tokens_);
    }

  private:
    char peek(std::size_t ahead) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
    Location here(std::size_t length) const {
        return {source_, static_cast<std::uint32_t>(at_), static_cast<std::uint32_t>(at_ + length)};
    }

    void push(Kind kind, std::size_t length) {
        if (tokens_.size() >= limits::file_tokens)
            refuse(here(length), cat("the file has more than the limit of {} tokens", limits::file_tokens));
        tokens_.push_back({kind, text_.substr(at_, length), here(length)});
        at_ += length;
    }

    void end_line() {
        if (!open_.empty() || tokens_.empty() || tokens_.back().ends_line()) return;
        const std::uint32_t end = tokens_.back().where.end;
        tokens_.push_back({Kind::Newline, "", {source_, end, end}});
    }

    void step() {
        const char c = peek(0);
        if (c == ' ' || c == '\t' || c == '\f') {
            ++at_;
        } else if (c == '\n') {
            end_line();
            ++at_;
        } else if (c == '\\' && peek(1) == '\n') {
            at_ += 2;
        } else if (c == '#') {
            at_ = std::min(text_.find('\n', at_), text_.size());
        } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
            number();
        } else if (text_.substr(at_).starts_with(long_quote)) {
            const std::size_t end = text_.find(long_quote, at_ + long_quote.size());
            if (end == std::string_view::npos) refuse(here(long_quote.size()), "this string is never closed");
            push(Kind::String, end + long_quote.size() - at_);
        } else if (c == '"' || c == '\'') {
            const std::size_t end = text_.find_first_of(std::string{c, '\n'}, at_ + 1);
            if (end == std::string_view::npos || text_[end] != c) refuse(here(1), "this string is never closed");
            push(Kind::String, end + 1 - at_);
        } else if (const std::size_t length = name_length(text_.substr(at_)); length > 0) {
            push(Kind::Name, length);
        } else {
            symbol();
        }
    }

    void number() {
        std::size_t length = 0;
        if (peek(0) == '0' && contains(std::string_view("xXbBoO"), peek(1)) &&
            std::isxdigit(static_cast<unsigned char>(peek(2))) != 0) {
            while (is_digit(peek(length)) || is_ascii_letter(peek(length))) ++length;
            return push(Kind::Integer, length);
        }
        const auto digits = [&] {
            while (is_digit(peek(length)) || (peek(length) == '_' && is_digit(peek(length + 1)))) ++length;
        };
        digits();
        const std::size_t whole = length;
        if (peek(length) == '.') {
            ++length;
            digits();
        }
        const std::size_t sign = peek(length + 1) == '+' || peek(length + 1) == '-' ? 1 : 0;
        if ((peek(length) == 'e' || peek(length) == 'E') && is_digit(peek(length + 1 + sign))) {
            length += 1 + sign;
            digits();
        }
        if (length > whole && name_length(text_.substr(at_ + length)) == 1 && peek(length) == 'f') ++length;
        push(length > whole ? Kind::Float : Kind::Integer, length);
    }

    void symbol() {
        constexpr std::array<std::string_view, 13> long_symbols = {
            "...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", ":=", "->", "&&", "||"};
        for (const auto candidate : long_symbols)
            if (text_.substr(at_).starts_with(candidate)) return push(Kind::Symbol, candidate.size());
        const char c = peek(0);
        if (!contains(std::string_view("+-*/%&|^~<>=()[]{},:;.?@!"), c)) {
            const auto byte = static_cast<unsigned char>(c);
            refuse(here(1), byte > ' ' && byte < 0x7f
                                ? cat("unexpected character '{}'", c)
                                : cat("unexpected character, starting with the byte 0x{:02x}", byte));
        }
        push(Kind::Symbol, 1);
        match_bracket(tokens_.back());
    }

    void match_bracket(const Token& token) {
        constexpr std::string_view openers = "([{";
        constexpr std::string_view closers = ")]}";
        if (contains(openers, token.text[0])) {
            open_.push_back(token);
            if (open_.size() > limits::nesting)
                refuse(token.where, cat("brackets nest more than {} deep", limits::nesting));
        } else if (const std::size_t kind = closers.find(token.text[0]); kind != std::string_view::npos) {
            if (open_.empty()) refuse(token.where, cat("this '{}' closes nothing", token.text));
            if (open_.back().text[0] != openers[kind])
                Refusal(open_.back().where, cat("this '{}' is never closed", open_.back().text))
                    .note(token.where, cat("the next closing bracket is '{}'", token.text))
                    .raise();
            open_.pop_back();
        }
    }

    std::shared_ptr<const Source> source_;
    std::string_view text_;
    std::size_t at_ = 0;
    std::vector<Token> tokens_;
    std::vector<Token> open_;
};

}  // namespace

std::shared_ptr<const Source> make_source(std::string name, std::string_view text) {
    const auto refuse_file = [&](const std::string& message) {
        throw Error(Error::Kind::Refused, {{.message = message, .file = name}});
    };
    if (text.size() > limits::file_bytes)
        refuse_file(cat("the file is over the limit of {} MiB", limits::file_bytes >> 20U));
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        refuse_file("the file is in UTF-16; save it as UTF-8");
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    std::string normal;
    normal.reserve(text.size());
    for (std::size_t i = 0; i < text.size(); ++i)
        if (text[i] != '\r' || i + 1 == text.size() || text[i + 1] != '\n') normal += text[i] == '\r' ? '\n' : text[i];
    return std::make_shared<const Source>(Source{std::move(name), std::move(normal)});
}

std::string string_in(const Token& token) {
    const std::size_t quote = token.text.starts_with(long_quote) ? long_quote.size() : 1;
    return std::string(token.text.substr(quote, token.text.size() - 2 * quote));
}

bool is_identifier(std::string_view text) {
    return !text.empty() && name_length(text) == text.size();
}

const std::string& checked_name(const std::string& name) {
    if (!is_identifier(name)) refuse({}, cat("'{}' cannot be a name", name));
    return name;
}

TokenStream::TokenStream(const std::shared_ptr<const Source>& source) : tokens_(Lexer(source).run()) {}

const Token& TokenStream::take() {
    const Token& token = peek();
    if (token.kind != Kind::End) ++position_;
    return token;
}

bool TokenStream::take_if(std::string_view word) {
    if (!peek().is(word)) return false;
    take();
    return true;
}

const Token& TokenStream::expect(std::string_view word) {
    if (!peek().is(word)) refuse_next(cat("'{}'", word));
    return take();
}

const Token& TokenStream::expect_name(std::string_view what) {
    if (peek().kind != Kind::Name) refuse_next(what);
    return take();
}

void TokenStream::expect_line_end() {
    if (!peek().ends_line()) refuse_next("the end of the line");
    take();
}

bool TokenStream::line_has(std::string_view symbol) const {
    for (std::size_t ahead = 0; !peek(ahead).ends_line(); ++ahead)
        if (peek(ahead).is(symbol)) return true;
    return false;
}

void TokenStream::refuse_next(std::string_view expected) const {
    const Token& token = peek();
    const std::string found = token.kind == Kind::End       ? "the end of the file"
                              : token.kind == Kind::Newline ? "the end of the line"
                                                            : cat("'{}'", token.text.substr(0, 60));
    Refusal refusal(token.where, cat("expected {}, found {}", expected, found));
    if (const std::string_view advice = advice_on_habit(*this); !advice.empty()) refusal.help(std::string(advice));
    refusal.raise();
}

}  // namespace polyc::parse
