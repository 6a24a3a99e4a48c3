#include "runtime/emu/source.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "emu_shim_text.h"
#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

/// Views into the source.
using Tokens = std::vector<std::string_view>;

bool is_word_character(char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           static_cast<unsigned char>(c) >= 0x80;
}

std::size_t length_through(std::string_view text, std::string_view end) {
    const auto position = text.find(end, 2);
    return position == std::string_view::npos ? text.size() : position + end.size();
}

std::size_t token_length(std::string_view text) {
    if (text.starts_with("//")) return length_through(text, "\n");
    if (text.starts_with("/*")) return length_through(text, "*/");
    std::size_t length = 1;
    if (text[0] == '"' || text[0] == '\'') {
        while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
        return std::min(length + 1, text.size());
    }
    if (is_word_character(text[0]))
        while (length < text.size() && is_word_character(text[length])) ++length;
    return length;
}

/// Words, literals and single punctuation marks, without the comments.
Tokens tokenize(std::string_view text) {
    Tokens tokens;
    while (!text.empty()) {
        const auto token = text.substr(0, token_length(text));
        if (!trim(token).empty() && !token.starts_with("//") && !token.starts_with("/*")) tokens.push_back(token);
        text.remove_prefix(token.size());
    }
    return tokens;
}

/// `declaration` is what stands between `__shared__` and the semicolon. A struct around it yields its type and its
/// alignment with no need to parse them. The last statement is an error outside a function, where this cannot work.
std::string shared_reference(Tokens declaration, bool is_dynamic, int number) {
    const auto bracket = std::ranges::find(declaration, "[");
    if (bracket == declaration.begin()) fail_internal("a __shared__ declaration has no name");
    const std::string_view name = *(bracket - 1);
    // The type needs a length, and this one is too great to matter: the launch gives the real one.
    if (is_dynamic && bracket != declaration.end()) declaration.insert(bracket + 1, "1048576");
    // A space between all tokens would split `::` and `<<`.
    const auto spaced = [](std::string_view token) {
        return is_word_character(token[0]) ? cat(" {} ", token) : std::string(token);
    };
    return cat(
        "struct __polyc_shared_{0} {{ {1}; }}; "
        "auto& {2} = POLYC_EMU::shared<decltype(__polyc_shared_{0}::{2})>(\"{2}\", {0}, {3}, "
        "alignof(__polyc_shared_{0})); (void){2}",
        number, join(declaration, "", spaced), name, is_dynamic);
}

std::string with_shared_references(std::string_view source) {
    const Tokens tokens = tokenize(source);
    std::string text;
    const char* copied_to = source.data();
    int count = 0;
    for (auto token = tokens.begin(); token != tokens.end(); ++token) {
        if (*token != "__shared__") continue;
        const auto semicolon = std::find(token, tokens.end(), ";");
        if (semicolon == tokens.end()) break;
        const bool is_dynamic = token != tokens.begin() && *(token - 1) == "extern";
        const char* begin = (is_dynamic ? token - 1 : token)->data();
        text.append(copied_to, begin);
        text += shared_reference(Tokens(token + 1, semicolon), is_dynamic, count++);
        text.append(std::count(begin, semicolon->data(), '\n'), '\n');
        copied_to = semicolon->data();
        token = semicolon;
    }
    return text.append(copied_to, source.data() + source.size());
}

/// The compiler calls these two by itself, so no kernel may have their symbols.
std::string renamings(const std::vector<EntryPoint>& entries) {
    std::string text;
    for (const auto& entry : entries)
        if (entry.name == "memcpy" || entry.name == "memset") text += cat("#define {0} __polyc_{0}\n", entry.name);
    return text;
}

std::string dispatcher(const std::vector<EntryPoint>& entries) {
    std::string text = "POLYC_UNWATCHED void polyc::runtime::emu::run(Size entry, void** arguments) {\n";
    for (std::size_t i = 0; i < entries.size(); ++i)
        text += cat("    if (entry == {}) POLYC_EMU::call(::{}, arguments);\n", i, entries[i].name);
    return text + "}\n";
}

}  // namespace

bool needs_async_shim(const std::string& cuda_source) {
    // No twin of that shim is of use without one of these.
    constexpr std::array names = {"__syncwarp",        "sync_first",     "fence_proxy",     "commit_copies",
                                  "await_copy_groups", "Barrier",        "TensorMap",       "await_box_reads",
                                  "Swizzled",          "shared_address", "load_matrices",   "WarpProduct",
                                  "GroupProduct",      "begin_products", "commit_products", "await_products"};
    return std::ranges::any_of(names, [&](const char* name) { return cuda_source.find(name) != std::string::npos; });
}

std::string host_source(const std::string& cuda_source, const std::vector<EntryPoint>& entries) {
    return cat("{}{}{}#line 1 \"kernel.cu\"\n{}\n{}", shim_text, needs_async_shim(cuda_source) ? async_shim_text : "",
               renamings(entries), with_shared_references(cuda_source), dispatcher(entries));
}

std::optional<std::size_t> launch_bound(const std::string& cuda_source, const std::string& kernel_name) {
    const Tokens tokens = tokenize(cuda_source);
    for (auto token = tokens.begin(); token != tokens.end(); ++token) {
        if (*token != "__launch_bounds__") continue;
        const auto close = std::find(token, tokens.end(), ")");
        if (tokens.end() - close < 2 || close - token < 3 || close[1] != kernel_name) continue;
        std::size_t bound = 0;
        if (std::from_chars(token[2].data(), token[2].data() + token[2].size(), bound).ec == std::errc()) return bound;
    }
    return std::nullopt;
}

unsigned cluster_blocks(const std::string& cuda_source, const std::string& kernel_name) {
    if (cuda_source.find("__cluster_dims__") == std::string::npos) return 1;
    const Tokens tokens = tokenize(cuda_source);
    unsigned blocks = 1;
    for (auto token = tokens.begin(); tokens.end() - token > 2; ++token) {
        if (*token == "__global__") blocks = 1;
        if (*token == "__cluster_dims__") std::from_chars(token[2].data(), token[2].data() + token[2].size(), blocks);
        if (*token == kernel_name && token[1] == "(") return std::max(blocks, 1U);
    }
    return 1;
}

std::string quote_line(const std::string& cuda_source, int line) {
    std::string_view rest = cuda_source;
    for (int skipped = 1; skipped < line; ++skipped) rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
    return cat("line {} (`{}`)", line, trim(rest.substr(0, rest.find('\n'))));
}

}  // namespace polyc::runtime::emu
