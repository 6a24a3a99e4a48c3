#include "support/diagnostics.h"

#include <algorithm>

namespace polyc {
namespace {

using Severity = Diagnostic::Severity;

bool starts_character(char byte) {
    return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U;
}

int count_characters(std::string_view text) {
    return static_cast<int>(std::count_if(text.begin(), text.end(), starts_character));
}

/// Splits text into characters that are safe to show: the user's text must not drive the terminal.
std::vector<std::string> printable_characters(std::string_view text, bool keep_newlines) {
    std::vector<std::string> characters;
    for (const char byte : text) {
        if (starts_character(byte) || characters.empty()) characters.emplace_back();
        characters.back() += byte;
    }
    for (auto& character : characters) {
        const auto lead = static_cast<unsigned char>(character[0]);
        const std::size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        const bool is_control = lead < 0x20 || lead == 0x7f || (lead == 0xc2 && character < "\xc2\xa0");
        if (character == "\t") {
            character = " ";
        } else if (character.size() != length || lead > 0xf4 || (is_control && !(keep_newlines && lead == '\n'))) {
            character = "?";
        }
    }
    return characters;
}

std::string printable(std::string_view text) {
    return join(printable_characters(text, true), "");
}

std::string paint(bool color, std::string_view code, const std::string& text) {
    return color ? cat("\x1b[{}m{}\x1b[0m", code, text) : text;
}

std::string render_excerpt(const Diagnostic& diagnostic, bool color) {
    constexpr int widest = 140;
    const auto characters = printable_characters(diagnostic.source_line, false);
    const int size = static_cast<int>(characters.size());
    const int caret = std::clamp(diagnostic.column - 1, 0, size);
    const int first = size > widest ? std::max(0, caret - widest / 2) : 0;
    const int last = std::min(size, first + widest);
    std::string line;
    for (int i = first; i < last; ++i) line += characters[i];
    const std::string underline = "^" + std::string(std::max(0, std::min(diagnostic.length, last - caret) - 1), '~');
    return cat("{:5} | {}\n      | {}{}\n", diagnostic.line, line, std::string(caret - first, ' '),
               paint(color, "1;32", underline));
}

std::string label(Severity severity, bool color) {
    switch (severity) {
        case Severity::Error: return paint(color, "1;31", "error:");
        case Severity::Warning: return paint(color, "1;35", "warning:");
        case Severity::Note: return paint(color, "1;36", "note:");
        case Severity::Help: return paint(color, "1;32", "help:");
    }
    return "";
}

}  // namespace

std::string render(const std::vector<Diagnostic>& diagnostics, bool color) {
    std::string text;
    for (const auto& diagnostic : diagnostics) {
        const bool leads = diagnostic.severity == Severity::Error || diagnostic.severity == Severity::Warning;
        std::string place = leads ? "polyc:" : "      =";
        if (!diagnostic.file.empty()) place = printable(diagnostic.file) + ":";
        if (diagnostic.line > 0) place += cat("{}:{}:", diagnostic.line, diagnostic.column);
        text += cat("{} {} {}\n", paint(color, "1", place), label(diagnostic.severity, color),
                    paint(color && leads, "1", printable(diagnostic.message)));
        if (diagnostic.line > 0) text += render_excerpt(diagnostic, color);
    }
    return text;
}

Error::Error(Kind kind, std::vector<Diagnostic> diagnostics)
    : kind_(kind), diagnostics_(std::move(diagnostics)), text_(render(diagnostics_)) {
    if (!text_.empty()) text_.pop_back();
}

Diagnostic diagnose(Severity severity, const Location& where, std::string message) {
    Diagnostic diagnostic{.severity = severity, .message = std::move(message)};
    if (!where) return diagnostic;
    const std::string_view text = where.source->text;
    const std::string_view before = text.substr(0, where.begin);
    const std::size_t line_begin = before.rfind('\n') + 1;
    const std::size_t line_end = std::min(text.find_first_of("\r\n", before.size()), text.size());
    diagnostic.file = where.source->name;
    diagnostic.line = 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
    diagnostic.column = 1 + count_characters(before.substr(line_begin));
    diagnostic.length =
        count_characters(text.substr(0, std::min<std::size_t>(where.end, line_end)).substr(before.size()));
    diagnostic.source_line = text.substr(line_begin, line_end - line_begin);
    return diagnostic;
}

Refusal::Refusal(const Location& where, std::string message)
    : diagnostics_{diagnose(Severity::Error, where, std::move(message))} {}

Refusal& Refusal::note(const Location& where, std::string message) {
    diagnostics_.push_back(diagnose(Severity::Note, where, std::move(message)));
    return *this;
}

Refusal& Refusal::help(std::string message) {
    diagnostics_.push_back(diagnose(Severity::Help, {}, std::move(message)));
    return *this;
}

Refusal& Refusal::suggest(std::string_view name, const std::vector<std::string>& candidates) {
    if (const auto closest = closest_name(name, candidates)) help(cat("did you mean '{}'?", *closest));
    return *this;
}

void Refusal::raise() {
    throw Error(Error::Kind::Refused, std::move(diagnostics_));
}

void refuse(const Location& where, std::string message) {
    Refusal(where, std::move(message)).raise();
}

void fail_environment(std::string message) {
    throw Error(Error::Kind::Environment, {diagnose(Severity::Error, {}, std::move(message))});
}

void fail_internal(std::string message) {
    throw Error(Error::Kind::Internal, {diagnose(Severity::Error, {}, "a bug in polyc: " + std::move(message))});
}

}  // namespace polyc
