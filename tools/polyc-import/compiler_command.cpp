#include "compiler_command.h"

#include <clang/Driver/Options.h>
#include <clang/Driver/ToolChain.h>
#include <clang/Driver/Types.h>
#include <clang/Tooling/JSONCompilationDatabase.h>
#include <llvm/Option/ArgList.h>
#include <llvm/Support/CommandLine.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

namespace polyc::import {
namespace {

namespace fs = std::filesystem;
namespace driver_options = clang::driver::options;
using clang::tooling::CompilationDatabase;
using clang::tooling::CompileCommand;
using Words = std::vector<std::string>;

struct BadCommand : std::runtime_error {
    BadCommand(const std::string& place, const std::string& message) : runtime_error(place + ": error: " + message) {}
};

void warn(const std::string& place, const std::string& message) {
    llvm::errs() << place << ": warning: " << message << '\n';
}

bool is_present(const fs::path& path) {
    std::error_code unknown;
    return fs::exists(path, unknown);
}

bool is_source_or_object(const std::string& word) {
    const std::string extension = fs::path(word).extension();
    return !extension.empty() &&
           clang::driver::types::lookupTypeForExtension(extension.substr(1)) != clang::driver::types::TY_INVALID;
}

/// Such as /O2. No compiler lies in the root folder.
bool is_flag_of_msvc(const std::string& word) {
    return word.rfind('/') == 0;
}

/// A flag with its values, or a file to compile.
struct Argument {
    llvm::opt::Option option;
    Words words;
    std::string value;  ///< The first, if it has any.

    bool is_file() const { return option.matches(driver_options::OPT_INPUT); }
    bool asks_for_output() const {
        return option.matches(driver_options::OPT_o) || option.matches(driver_options::OPT_M_Group);
    }
};

/// Reads words as the compiler would in `directory`, response files included. `place` is where they come from.
std::vector<Argument> parse_arguments(const Words& words, const fs::path& directory, bool is_like_msvc,
                                      const std::string& place) {
    llvm::SmallVector<const char*> all;
    for (const auto& word : words) all.push_back(word.c_str());
    llvm::BumpPtrAllocator storage;
    llvm::cl::ExpansionContext expansion(storage, llvm::cl::TokenizeGNUCommandLine);
    if (auto error = expansion.setCurrentDir(directory.native()).expandResponseFiles(all))
        throw BadCommand(place, toString(std::move(error)));

    unsigned incomplete = 0;
    unsigned missing_values = 0;
    const llvm::opt::Visibility dialect(is_like_msvc ? driver_options::CLOption : driver_options::ClangOption);
    const auto parsed = clang::driver::getDriverOptTable().ParseArgs(all, incomplete, missing_values, dialect);
    if (missing_values > 0) throw BadCommand(place, std::string("the flag '") + all[incomplete] + "' lacks its value");

    std::vector<Argument> arguments;
    const llvm::opt::Option file = clang::driver::getDriverOptTable().getOption(driver_options::OPT_INPUT);
    for (const llvm::opt::Arg* argument : parsed) {
        if (argument->getOption().matches(driver_options::OPT__DASH_DASH)) {
            for (const char* name : argument->getValues()) arguments.push_back({file, {name}});
            continue;
        }
        llvm::opt::ArgStringList spelt;
        (argument->getAlias() != nullptr ? argument->getAlias() : argument)->render(parsed, spelt);
        arguments.push_back({argument->getOption(),
                             {spelt.begin(), spelt.end()},
                             argument->getNumValues() > 0 ? argument->getValue() : ""});
    }
    for (const auto& argument : arguments)
        if (argument.is_file() && argument.words[0].starts_with('@'))
            throw BadCommand(place, "cannot read the response file '" + argument.words[0].substr(1) + "'");
    return arguments;
}

/// Builds Clang's command from a compiler's.
class CommandBuilder {
  public:
    explicit CommandBuilder(const std::string& source) : source_(fs::absolute(source)) {
        command_ = {.words = {"clang"}, .source = source};
    }

    void start_from(const CompileCommand& entry, const std::string& database) {
        const Words& words = entry.CommandLine;
        if (words.empty()) throw BadCommand(database, "its command for " + command_.source + " is empty");
        // Wrappers, such as ccache, come before the compiler, and flags and files after it.
        const auto rest = std::find_if(words.begin() + 1, words.end(), [&](const std::string& word) {
            return word.empty() || word.starts_with('-') || word.starts_with('@') || is_source_or_object(word) ||
                   is_source(entry.Directory, word) || is_flag_of_msvc(word);
        });
        for (auto word = words.begin(); word != rest - 1; ++word)
            if (word->find('=') != std::string::npos) warn(database, "the setting '" + *word + "' is left out");

        command_ = {.directory = fs::absolute(entry.Directory), .words = {*(rest - 1)}, .source = source_};
        name_ = clang::driver::ToolChain::getTargetAndModeFromProgramName(command_.words[0]);
        bool is_past_source = false;
        for (const auto& argument :
             parse_arguments({rest, words.end()}, command_.directory, is_like_msvc(), database)) {
            if (argument.is_file() && is_source(command_.directory, argument.words[0])) {
                command_.source = argument.words[0];
                is_past_source = true;
            } else if (!is_past_source || !argument.option.matches(driver_options::OPT_x)) {
                // `-x` is for the files after it.
                add(argument, database);
            }
        }
    }

    void add_flags(const Words& flags) {
        for (auto& argument : parse_arguments(flags, fs::current_path(), is_like_msvc(), "polyc")) {
            if (argument.is_file() && !is_source("", argument.words[0]))
                throw BadCommand("polyc", "'" + argument.words[0] + "' is no flag of the compiler");
            if (!command_.directory.empty()) anchor_path(argument);
            add(argument, "polyc");
        }
    }

    /// A target that the flags name wins over the one in the compiler's name, as in aarch64-linux-gnu-gcc.
    CompilerCommand finish(const std::string& database) {
        if (has_target_ || name_.TargetPrefix.empty()) return command_;
        if (llvm::Triple(llvm::Triple::normalize(name_.TargetPrefix)).getArch() != llvm::Triple::UnknownArch) {
            command_.words.push_back("--target=" + name_.TargetPrefix);
        } else {
            warn(database, "Clang knows no target '" + name_.TargetPrefix +
                               "', so the types are this machine's; add '-- --target=TRIPLE' for another's");
        }
        return command_;
    }

  private:
    bool is_like_msvc() const {
        return name_.DriverMode != nullptr && llvm::StringRef(name_.DriverMode).ends_with("=cl");
    }

    bool is_source(const fs::path& directory, const std::string& word) const {
        std::error_code unknown;
        return fs::equivalent(directory / word, source_, unknown);
    }

    /// Clang runs in the database's directory, but a path that is here means the one that is here.
    static void anchor_path(Argument& argument) {
        using namespace driver_options;
        for (const ID id :
             {OPT_I, OPT_iquote, OPT_isystem, OPT_idirafter, OPT_include, OPT_imacros, OPT_isysroot, OPT__sysroot_EQ}) {
            if (!argument.option.matches(id)) continue;
            const std::string flag = argument.option.getPrefixedName().str();
            if (is_present(argument.value)) argument.words = {flag + fs::absolute(argument.value).string()};
        }
    }

    void add(const Argument& argument, const std::string& place) {
        if (argument.is_file()) {
            if (!is_source_or_object(argument.words[0]) && !is_source("", argument.words[0]))
                warn(place, "the word '" + argument.words[0] + "' is left out of the command");
        } else if (argument.option.matches(driver_options::OPT_UNKNOWN)) {
            warn(place, "Clang does not know the flag '" + argument.words[0] + "', so it is left out");
        } else if (argument.words[0] == "-fsingle-precision-constant") {
            // Clang ignores GCC's spelling.
            command_.words.insert(command_.words.end(), {"-Xclang", "-cl-single-precision-constant"});
        } else if (!argument.asks_for_output()) {
            has_target_ = has_target_ || argument.option.matches(driver_options::OPT_target);
            command_.words.insert(command_.words.end(), argument.words.begin(), argument.words.end());
        }
    }

    fs::path source_;
    CompilerCommand command_;
    clang::driver::ParsedClangName name_;
    bool has_target_ = false;
};

/// In the file's folder, or the nearest above it. Empty if there is none.
std::string find_database(const std::string& source) {
    for (fs::path folder = fs::absolute(source).lexically_normal(); folder.has_relative_path();) {
        folder = folder.parent_path();
        for (const char* name : {"compile_commands.json", "compile_flags.txt"})
            if (is_present(folder / name)) return folder / name;
    }
    return "";
}

/// Clang's own search would lend a file that is not listed the flags of one with a similar name.
std::vector<CompileCommand> read_commands(fs::path database, const std::string& source) {
    using namespace clang::tooling;
    if (std::error_code unknown; fs::is_directory(database, unknown)) database /= "compile_commands.json";
    std::string error;
    std::unique_ptr<CompilationDatabase> commands;
    if (database.filename() == "compile_flags.txt") {
        commands = FixedCompilationDatabase::loadFromFile(database.native(), error);
    } else {
        commands = JSONCompilationDatabase::loadFromFile(database.native(), error, JSONCommandLineSyntax::AutoDetect);
    }
    if (!commands) throw BadCommand(database, error);
    return commands->getCompileCommands(fs::absolute(source).lexically_normal().native());
}

CompilerCommand build_command(const std::string& source, const std::string& named_database, const Words& flags) {
    const std::string database = named_database.empty() && flags.empty() ? find_database(source) : named_database;
    const auto listed = database.empty() ? std::vector<CompileCommand>() : read_commands(database, source);
    CommandBuilder builder(source);
    if (!listed.empty()) {
        builder.start_from(listed[0], database);
        if (listed.size() > 1) warn(database, "it has several commands for " + source + ", and the first is used");
    } else if (!named_database.empty()) {
        throw BadCommand(database, "it has no command for " + source);
    } else if (!database.empty()) {
        warn(database, "it has no command for " + source + ", which is read with no flags; give them after '--'");
    }
    builder.add_flags(flags);
    return builder.finish(database);
}

}  // namespace

std::optional<CompilerCommand> find_compiler_command(const std::string& source, const std::string& database,
                                                     const std::vector<std::string>& flags) {
    try {
        return build_command(source, database, flags);
    } catch (const BadCommand& error) {
        llvm::errs() << error.what() << '\n';
        return std::nullopt;
    }
}

}  // namespace polyc::import
