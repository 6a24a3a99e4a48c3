#include "cc/preprocessed.h"

#include <filesystem>

#include "support/containers.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

using import::Id;

bool is_word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || (c & 0x80) != 0;
}

/// The length of the word, the literal or the single other character that the text starts with.
std::size_t token_length(std::string_view text) {
    if (text[0] == '"' || text[0] == '\'') {
        std::size_t end = 1;
        while (end < text.size() && text[end] != text[0] && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
        return std::min(end + 1, text.size());
    }
    const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
    std::size_t end = 0;
    while (end < text.size() && (is_word_character(text[end]) || (is_number && text[end] == '\''))) ++end;
    const std::string_view word = text.substr(0, end);
    if (text.substr(end).starts_with('"') &&
        (word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R")) {
        const std::string closing = cat("){}\"", text.substr(end + 1, text.find('(', end) - end - 1));
        return std::min(text.find(closing, end), text.size() - closing.size()) + closing.size();
    }
    return std::max<std::size_t>(end, 1);
}

std::vector<std::string_view> tokens_of(std::string_view text) {
    std::vector<std::string_view> tokens;
    for (; !text.empty(); text.remove_prefix(tokens.back().size()))
        tokens.push_back(text.substr(0, token_length(text)));
    return tokens;
}

/// The name in a line such as `# 12 "a.c" 2`.
std::string marked_file(std::string_view marker) {
    std::string name;
    const std::string_view literal = marker.substr(std::min(marker.find('"'), marker.size()));
    const std::size_t length = literal.empty() ? 0 : token_length(literal);
    for (std::size_t at = 1; at + 1 < length; ++at) {
        if (literal[at] == '\\' && std::isdigit(static_cast<unsigned char>(literal[++at])) != 0) {
            name += static_cast<char>(std::strtol(std::string(literal.substr(at, 3)).c_str(), nullptr, 8));
            at += 2;
        } else {
            name += literal[at] == 'n' && literal[at - 1] == '\\' ? '\n' : literal[at];
        }
    }
    return name;
}

bool ends_statements(std::string_view token) {
    return token == ";" || token == "{" || token == "}";
}

/// Whether the text is these parts in their order, with anything between them.
bool has_parts(std::string_view text, const std::vector<std::string>& parts) {
    if (!text.starts_with(parts.front()) || !text.ends_with(parts.back())) return false;
    std::size_t at = 0;
    for (const auto& part : parts) {
        at = text.find(part, at);
        if (at == std::string_view::npos) return false;
        at += part.size();
    }
    return parts.size() > 1 || at == text.size();
}

}  // namespace

Preprocessed::Preprocessed(std::string text) : text_(std::move(text)) {
    std::string file;
    std::string name;
    int line = 1;
    std::vector<Id>* on_line = nullptr;
    for (std::string_view rest = text_; !rest.empty();) {
        std::string_view token = rest.substr(0, 1);
        if (rest[0] == '#' && on_line == nullptr) {
            token = rest.substr(0, rest.find('\n'));
            const auto words = split(token.substr(1), ' ');
            if (!words.empty() && words[0] == "pragma") {
                pragmas_.push_back({{words.begin() + 1, words.end()}, file, line, std::ssize(tokens_)});
            } else if (!words.empty() && std::isdigit(static_cast<unsigned char>(words[0][0])) != 0) {
                file = marked_file(token);
                name = std::filesystem::path(file).filename();
                line = static_cast<int>(std::strtol(words[0].c_str(), nullptr, 10)) - 1;
            }
        } else if (std::isspace(static_cast<unsigned char>(rest[0])) == 0) {
            if (on_line == nullptr) on_line = &tokens_by_line_[cat("{}:{}", name, line)];
            on_line->push_back(std::ssize(tokens_));
            token = tokens_.emplace_back(rest.substr(0, token_length(rest)));
        }
        line += static_cast<int>(std::ranges::count(token, '\n'));
        if (token == "\n") on_line = nullptr;
        rest.remove_prefix(token.size());
    }
}

bool Preprocessed::mentions(std::string_view name) const {
    return contains(tokens_, name);
}

std::optional<TokenSpan> Preprocessed::find(const import::CText& clangs, TokenSpan span) const {
    const auto& head = clangs.tokens.at(span.first);
    const std::string_view word = tokens_of(head.text).front();
    std::ptrdiff_t earlier = 0;
    for (Id i = 0; i < span.first; ++i)
        if (clangs.tokens[i].line == head.line) earlier += std::ranges::count(tokens_of(clangs.tokens[i].text), word);
    const auto line = tokens_by_line_.find(head.line);
    if (line == tokens_by_line_.end()) return std::nullopt;
    const auto alike = filtered(line->second, [&](Id token) { return tokens_[token] == word; });
    if (earlier >= std::ssize(alike)) return std::nullopt;

    std::vector<std::string> parts(1);
    std::size_t ends = 0;
    for (Id i = span.first; i <= span.last; ++i) {
        const auto& token = clangs.tokens.at(i);
        ends += ends_statements(token.text) ? 1 : 0;
        if (!token.is_compilers) {
            parts.back() += token.text;
        } else if (parts.size() == 1 || !parts.back().empty()) {
            parts.emplace_back();
        }
    }
    TokenSpan found{alike[earlier], alike[earlier] - 1};
    std::string spelt;
    while (ends > 0 && found.last + 1 < std::ssize(tokens_)) {
        spelt += tokens_[++found.last];
        ends -= ends_statements(tokens_[found.last]) ? 1 : 0;
    }
    return ends == 0 && !spelt.empty() && has_parts(spelt, parts) ? std::optional(found) : std::nullopt;
}

std::size_t Preprocessed::end_of(Id token) const {
    return tokens_.at(token).data() + tokens_[token].size() - text_.data();
}

void Preprocessed::surround(TokenSpan statements, const std::string& before, const std::string& after) {
    insertions_[end_of(statements.first - 1)] += before;
    insertions_[end_of(statements.last)].insert(0, after);
}

std::string Preprocessed::changed_text(std::string_view first_line) const {
    // The compiler takes the source's name from the first line, and its folder from a second that ends in two slashes.
    std::size_t done = text_.find('\n') + 1;
    const std::size_t second_end = text_.find('\n', done) + 1;
    if (std::string_view(text_).substr(0, second_end).ends_with("//\"\n")) done = second_end;
    std::string changed = cat("{}{}\n", text_.substr(0, done), first_line);
    for (const auto& [offset, inserted] : insertions_) {
        changed.append(text_, done, offset - done) += inserted;
        done = offset;
    }
    return changed.append(text_, done);
}

}  // namespace polyc::cli
