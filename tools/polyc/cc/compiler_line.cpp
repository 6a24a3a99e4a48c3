#include "cc/compiler_line.h"

#include <filesystem>
#include <utility>

#include "cc/text_files.h"
#include "failure.h"
#include "runtime/system/environment.h"
#include "support/containers.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

using CompilerArgument = CompilerLine::Argument;

/// `patterns` are globs, between spaces.
bool is_one_of(std::string_view word, std::string_view patterns) {
    return any_of(split(patterns, ' '), [&](const std::string& pattern) { return matches_glob(pattern, word); });
}

bool takes_next_word(const std::string& flag) {
    return is_one_of(flag,
                     "-o -x -I -D -U -L -l -A -B -T -e -u -z -MF -MT -MQ -MJ -include -imacros -isystem -iquote "
                     "-idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib -include-pch -Xlinker "
                     "-Xassembler -Xpreprocessor -Xclang -mllvm -target -aux-info -dumpbase -dumpbase-ext -dumpdir "
                     "-wrapper -specs -rpath --param --sysroot --output --serialize-diagnostics");
}

bool is_for_make(const CompilerArgument& argument) {
    return is_one_of(argument.words[0], "-M* -Wp,-M*");
}

bool names_output(const CompilerArgument& argument) {
    return is_one_of(argument.words[0], "-o* --output --output=*");
}

/// As GCC reads a response file.
Words words_in(const std::string& text) {
    Words words;
    bool is_in_word = false;
    char quote = 0;
    for (auto next = text.begin(); next != text.end(); ++next) {
        if (quote == 0 && std::isspace(static_cast<unsigned char>(*next)) != 0) {
            is_in_word = false;
            continue;
        }
        if (!std::exchange(is_in_word, true)) words.emplace_back();
        if (*next == '\\' && next + 1 != text.end()) {
            words.back() += *++next;
        } else if (quote == 0 ? *next == '"' || *next == '\'' : *next == quote) {
            quote = quote == 0 ? *next : '\0';
        } else {
            words.back() += *next;
        }
    }
    return words;
}

std::string language_of(const CompilerArgument& input) {
    if (input.forced_language != "none") return input.forced_language;
    const std::string extension = std::filesystem::path(input.words[0]).extension();
    if (is_one_of(extension, ".cc .cp .cxx .cpp .CPP .c++ .C")) return "c++";
    if (is_one_of(extension, ".h .hh .H .hp .hxx .hpp .HPP .h++ .tcc")) return "c-header";
    return extension == ".c" ? "c" : "none";
}

}  // namespace

CompilerLine::CompilerLine(const Words& words) {
    add(words, 0);
    find_sources();
    if (!compiler_.empty()) return;
    // The driver for C takes both languages, but that for C++ would take C for C++.
    const bool is_cpp = !sources_.empty() && all_of(sources_, std::mem_fn(&Source::is_cpp));
    const std::string chosen = runtime::environment_variable(is_cpp ? "POLYC_CXX" : "POLYC_CC");
    compiler_ = {!chosen.empty() ? chosen : is_cpp ? "c++" : "cc"};
}

void CompilerLine::add(const Words& words, int depth) {
    constexpr int deepest_file = 64;
    for (auto word = words.begin(); word != words.end(); ++word) {
        const std::string flag = word->substr(0, word->find('='));
        if (depth == 0 && is_one_of(flag, "--function --keep --compiler")) {
            const std::string value = flag != *word           ? word->substr(flag.size() + 1)
                                      : ++word != words.end() ? *word
                                                              : "";
            if (trim(value).empty()) throw UsageError(cat("{} needs a value", flag));
            if (flag == "--function") functions.push_back(value);
            if (flag == "--keep") keep_folder = value;
            if (flag == "--compiler") compiler_ = words_in(value);
            continue;
        }
        CompilerArgument argument{{*word},
                                  *word == "-" || !word->starts_with('-'),
                                  arguments_.empty() ? "none" : arguments_.back().forced_language};
        if (takes_next_word(*word) && word + 1 != words.end()) argument.words.push_back(*++word);
        if (depth == 0) append(as_given_, argument.words);
        if (flag.starts_with("-x")) argument.forced_language = flag == "-x" ? argument.words.back() : flag.substr(2);
        const auto listed = flag.starts_with('@') && depth < deepest_file ? read_text(word->substr(1)) : std::nullopt;
        if (listed) {
            add(words_in(*listed), depth + 1);
        } else {
            arguments_.push_back(std::move(argument));
        }
    }
}

void CompilerLine::find_sources() {
    const bool is_cpp_driver = !compiler_.empty() && any_of(compiler_, [](const std::string& word) {
        return !word.starts_with('-') && matches_glob("*++*", std::filesystem::path(word).filename().native());
    });
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
        const CompilerArgument& input = arguments_[i];
        const std::string language = input.is_input ? language_of(input) : "";
        if (language == "c" || language == "c++")
            sources_.push_back(
                {i, input.words[0], language == "c++" || (is_cpp_driver && input.forced_language == "none")});
    }
}

bool CompilerLine::has(std::string_view flags) const {
    return any_of(arguments_, [&](const auto& argument) { return is_one_of(argument.words[0], flags); });
}

bool CompilerLine::makes_code() const {
    return !has("-E -M -MM -fsyntax-only -### --version --help* -print-* -dumpversion -dumpmachine");
}

bool CompilerLine::links() const {
    const auto goes_to_linker = [](const CompilerArgument& argument) {
        return argument.is_input ? !language_of(argument).ends_with("-header") : is_one_of(argument.words[0], "-l*");
    };
    return makes_code() && !has("-c -S -r") && any_of(arguments_, goes_to_linker);
}

bool CompilerLine::links_only_sources() const {
    return links() && std::ranges::count(arguments_, true, &CompilerArgument::is_input) == std::ssize(sources_);
}

bool CompilerLine::writes_to_standard_output() const {
    return any_of(arguments_, [](const CompilerArgument& argument) {
        return is_one_of(join(argument.words, ""), "-o- -o/dev/stdout");
    });
}

std::optional<std::string> CompilerLine::obstacle() const {
    for (const char* flag : {"-static", "-static-pie", "-m32", "-mx32", "-nostdlib", "-nodefaultlibs"})
        if (has(flag)) return cat("with {}, a program cannot link the library that launches kernels", flag);
    for (const Source& source : sources_)
        if (std::error_code unknown; !std::filesystem::is_regular_file(source.path, unknown))
            return cat("'{}' cannot be read twice", source.path);
    return std::nullopt;
}

/// Objects do not say which language they are from, so a program may need the libraries of C++.
Words CompilerLine::linker_flags(const std::string& library) const {
    if (!links() || has("-static -static-pie -m32 -mx32 -nostdlib -nodefaultlibs")) return {};
    Words passed = {"--push-state", "--as-needed", "-Bdynamic", library};
    if (!has("-static-libstdc++ -stdlib=*")) append(passed, Words{"-l:libstdc++.so.6", "-lm"});
    append(passed, Words{"--pop-state", "-rpath", std::filesystem::path(library).parent_path()});
    Words flags;
    for (const auto& word : passed) append(flags, Words{"-Xlinker", word});
    return flags;
}

Words CompilerLine::original(const std::string& library) const {
    Words command = compiler_;
    append(command, as_given_);
    // A flag that lacks its value would take the next word for it.
    if (!arguments_.empty() && arguments_.back().words.size() == 1 && takes_next_word(arguments_.back().words[0]))
        return command;
    // The compiler does not know `#pragma scop`.
    if (!sources_.empty() && has("-Wall -Weverything -Wunknown-pragmas -Werror=all"))
        command.emplace_back("-Wno-unknown-pragmas");
    append(command, linker_flags(library));
    return command;
}

Words CompilerLine::with_replacements(const Words& preprocessed, const std::string& library) const {
    auto arguments = arguments_;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
        CompilerArgument& input = arguments[sources_[i].position];
        // After `-x none`, g++ no longer takes C for C++, so the other sources are given their language too.
        const bool is_replaced = !preprocessed[i].empty();
        const char* language =
            sources_[i].is_cpp ? (is_replaced ? "c++-cpp-output" : "c++") : (is_replaced ? "cpp-output" : "c");
        input.words = {"-x", language, is_replaced ? preprocessed[i] : sources_[i].path, "-x", input.forced_language};
    }
    Words command = compiler_;
    for (const auto& argument : arguments)
        if (!is_for_make(argument)) append(command, argument.words);
    command.emplace_back("-w");
    append(command, linker_flags(library));
    return command;
}

Words CompilerLine::preprocessing(const Source& source, const std::string& output) const {
    Words command = compiler_;
    for (const auto& argument : arguments_)
        if (!argument.is_input && !is_for_make(argument) && !names_output(argument) &&
            !is_one_of(argument.words[0], "-c -S -x* -P -C -CC -save-temps* -l* -Wl,* -Xlinker"))
            append(command, argument.words);
    append(command, Words{"-E", "-w", "-x", source.is_cpp ? "c++" : "c", source.path, "-o", output});
    return command;
}

Words CompilerLine::flags_for_clang(const Source& source) const {
    // Clang takes for errors some things that GCC only warns of.
    Words flags = {"-x", source.is_cpp ? "c++" : "c", "-Wno-everything"};
    for (const auto& argument : arguments_) {
        const std::string& flag = argument.words[0];
        if (flag.starts_with("-std=") && (flag.find("++") != std::string::npos) != source.is_cpp) continue;
        if (flag == "-fopenmp") flags.emplace_back("-D_OPENMP=201511");
        if (!is_for_make(argument) &&
            is_one_of(
                flag,
                "-I* -D* -U* -Wp,-D* -Wp,-U* -include* -imacros* -isystem* -iquote* -idirafter* --sysroot* -std=* "
                "-ansi -pthread -O* -march=* -mavx* -msse* -mfma -f*signed-char -f*short-enums -f*fast-math "
                "-f*wrapv -f*strict-overflow "
                "-fsingle-precision-constant -fms-extensions -fgnu89-inline -fpack-struct* -fno-exceptions -fno-rtti"))
            append(flags, argument.words);
    }
    return flags;
}

}  // namespace polyc::cli
