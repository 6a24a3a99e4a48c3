#include "options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>

#include "driver/devices/devices.h"
#include "failure.h"
#include "files/output_files.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

constexpr unsigned most_jobs = 1024;

/// The options that need more parsing than CLI11 does.
struct RawOptions {
    std::vector<std::string> types;
    std::vector<std::string> parameters;
    std::vector<std::string> knobs;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<std::string> byte_inputs;
    std::vector<std::string> shapes;
    std::vector<std::string> variants;
    std::vector<std::string> ranges;
    std::string emit = "cuda";
    std::string device = "auto";
    std::optional<std::string> seed;
    std::string budget = "60";
    std::string jobs = "0";
};

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
    Number number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Splits at the first '=', since a path may have more of them.
std::map<std::string, std::string> parse_assignments(const std::vector<std::string>& texts, std::string_view option,
                                                     std::string_view form) {
    std::map<std::string, std::string> assignments;
    for (const auto& text : texts) {
        const std::size_t sign = text.find('=');
        if (sign == 0 || sign == std::string::npos || sign + 1 == text.size())
            throw UsageError(cat("{} takes {}, not '{}'", option, form, text));
        if (!assignments.emplace(text.substr(0, sign), text.substr(sign + 1)).second)
            throw UsageError(cat("{} is given twice for '{}'", option, text.substr(0, sign)));
    }
    return assignments;
}

/// Only a colon right after the extension starts a key, since paths and keys may have others.
ArrayFile parse_array_file(const std::string& text) {
    using Format = ArrayFile::Format;
    const std::map<std::string, Format> formats = {{".safetensors", Format::Safetensors},
                                                   {".safetensors.index.json", Format::SafetensorsIndex}};
    for (const auto& [extension, format] : formats) {
        const std::size_t found = text.find(extension + ':');
        if (found == std::string::npos) continue;
        const std::size_t colon = found + extension.size();
        if (colon + 1 == text.size()) throw UsageError(cat("a key must follow the colon in '{}'", text));
        return {.path = text.substr(0, colon), .format = format, .key = text.substr(colon + 1)};
    }
    for (const auto& [extension, format] : formats)
        if (text.ends_with(extension)) return {.path = text, .format = format};
    return {.path = text};
}

std::map<std::string, ArrayFile> parse_array_files(const std::vector<std::string>& texts, std::string_view option) {
    std::map<std::string, ArrayFile> files;
    for (const auto& [name, text] : parse_assignments(texts, option, "NAME=FILE.npy or NAME=FILE.safetensors[:KEY]"))
        files[name] = parse_array_file(text);
    return files;
}

void parse_array_options(const RawOptions& raw, Options& options) {
    options.input_files = parse_array_files(raw.inputs, "--in");
    options.output_files = parse_array_files(raw.outputs, "--out");
    for (const auto& [name, file] : options.output_files)
        if (file.format == ArrayFile::Format::SafetensorsIndex)
            throw UsageError(cat("--out {} cannot write to an index; name a .safetensors file", name));
    for (const auto& name : raw.byte_inputs) {
        if (!options.input_files.contains(name)) throw UsageError(cat("--bytes {0} needs --in {0}=FILE", name));
        options.input_files.at(name).is_read_as_bytes = true;
    }
    for (const auto& [name, text] : parse_assignments(raw.shapes, "--shape", "NAME=LENGTH,...")) {
        if (options.input_files.contains(name)) throw UsageError(cat("both --in and --shape give '{}'", name));
        auto& shape = options.shapes[name];
        for (const auto& part : split(text, ',')) shape.push_back(parse_number<std::int64_t>(trim(part)).value_or(-1));
        if (shape.empty() || *std::min_element(shape.begin(), shape.end()) < 0)
            throw UsageError(cat("--shape {} takes lengths from 0 up, not '{}'", name, text));
    }
}

Emit parse_emit(const std::string& name) {
    if (name == "cuda" || name == "launcher") return Emit::Cuda;
    if (name == "ptx") return Emit::Ptx;
    if (name == "cubin") return Emit::Cubin;
    if (name == "kernel") return Emit::Kernel;
    if (name == "c") return Emit::C;
    throw UsageError(cat("--emit takes cuda, ptx, cubin, c, launcher or kernel, not '{}'", name));
}

Device parse_device(const std::string& name) {
    if (name == "auto") return Device::Auto;
    std::vector<std::string_view> names = {"auto"};
    for (const driver::Backend* backend : driver::backends()) {
        if (backend->name == name) return backend->device;
        names.push_back(backend->name);
    }
    const std::string_view last = names.back();
    names.pop_back();
    throw UsageError(cat("--device takes {} or {}, not '{}'", join(names), last, name));
}

void parse_launcher_options(const RawOptions& raw, Options& options) {
    options.emits_launcher = raw.emit == "launcher";
    if (!options.depfile.empty() && options.output == "-") throw UsageError("--depfile needs -o FILE");
    if (!options.emits_launcher && (!raw.variants.empty() || !options.launcher_name.empty()))
        throw UsageError("--variant and --name need --emit launcher");
    if (options.emits_launcher && std::filesystem::path(options.output).extension() != ".cu")
        throw UsageError("--emit launcher needs -o FILE.cu, and writes FILE.h beside it");
    for (const auto& variant : raw.variants) {
        auto& values = options.variants.emplace_back(options.parameters);
        for (const auto& [name, text] : parse_assignments(split(variant, ','), "--variant", "NAME=VALUE,...")) {
            const auto value = parse_scalar(text);
            if (!value) throw UsageError(cat("--variant takes a number for '{}', not '{}'", name, text));
            values[name] = *value;
        }
    }
    if (options.variants.empty()) options.variants.push_back(options.parameters);
}

void parse_ranges(const RawOptions& raw, Options& options) {
    constexpr std::string_view form = "NAME,...=FIRST:LAST[:STEP]";
    std::set<std::string> seen;
    for (const auto& [names, text] : parse_assignments(raw.ranges, "--range", form)) {
        std::vector<std::int64_t> numbers;
        for (const auto& part : split(text, ':')) numbers.push_back(parse_number<std::int64_t>(part).value_or(-1));
        if (numbers.size() == 2) numbers.push_back(1);
        if (numbers.size() != 3 || numbers[0] < 0 || numbers[1] < numbers[0] || numbers[2] < 1)
            throw UsageError(cat("--range takes {}, counting upward from 0 or more, not '{}={}'", form, names, text));
        options.ranges.push_back({split(names, ','), numbers[0], numbers[1], numbers[2]});
        for (const auto& name : options.ranges.back().names)
            if (options.parameters.contains(name) || !seen.insert(name).second)
                throw UsageError(cat("'{}' is given twice by --range or --param", name));
    }
}

/// As Python spells it: 2j, or 1-0.5j.
std::optional<std::array<double, 2>> parse_complex(std::string_view text) {
    if (!text.ends_with('j')) return std::nullopt;
    text.remove_suffix(1);
    const auto part = [](std::string_view digits) {
        return parse_number<double>(digits.substr(digits.starts_with('+') && !digits.starts_with("+-") ? 1 : 0));
    };
    for (std::size_t sign = 0; sign < text.size(); sign = text.find_first_of("+-", sign + 1)) {
        const auto real = sign == 0 ? std::optional(0.0) : part(text.substr(0, sign));
        if (const auto imaginary = part(text.substr(sign)); real && imaginary) return std::array{*real, *imaginary};
    }
    return std::nullopt;
}

void parse_values(const RawOptions& raw, Options& options) {
    options.types = parse_assignments(raw.types, "--type", "NAME=TYPE");
    options.knobs = parse_assignments(raw.knobs, "--knob", "NAME=VALUE");
    parse_array_options(raw, options);
    options.emit = parse_emit(raw.emit);
    options.device = parse_device(raw.device);
    for (const auto& [name, text] : parse_assignments(raw.parameters, "--param", "NAME=VALUE")) {
        const auto value = parse_scalar(text);
        const auto parts = parse_complex(text);
        if (!value && !parts)
            throw UsageError(cat("--param {} takes a number of 64 bits, True or False, not '{}'", name, text));
        if (options.input_files.contains(name)) throw UsageError(cat("both --in and --param give '{}'", name));
        if (parts && (options.command == Command::Compile || options.command == Command::Explain ||
                      options.command == Command::Precompile))
            throw UsageError(cat("a complex value shapes no code; give its type, as in --type {}=c64", name));
        if (parts) options.complex_parameters[name] = *parts;
        if (value) options.parameters[name] = *value;
    }
    parse_launcher_options(raw, options);
    parse_ranges(raw, options);
    if (raw.seed) {
        options.seed = parse_number<std::uint64_t>(*raw.seed);
        if (!options.seed) throw UsageError(cat("--seed takes an integer from 0 up, not '{}'", *raw.seed));
    }
    options.budget_seconds = parse_number<double>(raw.budget).value_or(-1);
    if (std::isnan(options.budget_seconds) || options.budget_seconds < 0)
        throw UsageError(cat("--budget takes a number of seconds, not '{}'", raw.budget));
    const auto jobs = parse_number<unsigned>(raw.jobs);
    if (!jobs || *jobs > most_jobs) throw UsageError(cat("--jobs takes 0 to {}, not '{}'", most_jobs, raw.jobs));
    options.jobs = *jobs;
    // Timing needs some data, but seldom any in particular.
    if (options.command == Command::Bench || options.command == Command::Tune) options.seed = options.seed.value_or(0);
    if (options.output.empty())
        throw UsageError(cat("{} takes the name of a file", options.writes_html ? "--html" : "-o"));
}

void add_text(CLI::App& command, const char* name, std::string& value, const char* form, const char* help) {
    command.add_option(name, value, help)->type_name(form);
}

void add_list(CLI::App& command, const char* name, std::vector<std::string>& values, const char* form,
              const char* help) {
    command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_seed(CLI::App& command, RawOptions& raw, const char* help) {
    const auto keep = [&raw](const std::string& text) { raw.seed = text; };
    command.add_option_function<std::string>("--seed", keep, help)->type_name("N");
}

void add_inputs(CLI::App& command, RawOptions& raw, const char* help) {
    add_list(command, "--in", raw.inputs, "NAME=FILE", help);
    add_list(command, "--bytes", raw.byte_inputs, "NAME", "Take this input's bytes as u8, whatever type its file says");
}

CLI::App& add_command(CLI::App& app, const char* name, const char* description, const char* schedule_help,
                      Options& options, RawOptions& raw) {
    CLI::App& command = *app.add_subcommand(name, description);
    command.add_option("FILE.knl", options.file, "Kernels and their schedules")->type_name("")->required();
    add_text(command, "--kernel", options.load.kernel, "K", "Which kernel (default: the first)");
    add_text(command, "--schedule", options.load.schedule, "S", schedule_help);
    add_list(command, "--type", raw.types, "NAME=TYPE", "The type of an argument or a type variable, such as T=f16");
    add_list(command, "--param", raw.parameters, "NAME=VALUE", "The value of a scalar argument, such as n=1024");
    add_list(command, "--knob", raw.knobs, "NAME=VALUE", "Set a schedule's knob by hand, such as threads=128");
    return command;
}

CLI::App& add_timing_command(CLI::App& app, const char* name, const char* description, const char* schedule_help,
                             Options& options, RawOptions& raw) {
    CLI::App& command = add_command(app, name, description, schedule_help, options, raw);
    add_inputs(command, raw, "Read an array, as 'run' does (default: random data)");
    add_seed(command, raw, "For the random data (default: 0)");
    command.add_flag("--json", options.prints_json, "Print the report as JSON");
    return command;
}

void add_commands(CLI::App& app, Options& options, RawOptions& raw) {
    const char* first_that_fits = "Which schedule, or 'none' (default: the first that fits)";

    CLI::App& compile =
        add_command(app, "compile", "Turn a kernel into CUDA, PTX, a cubin or C", first_that_fits, options, raw);
    add_text(compile, "--emit", raw.emit, "WHAT",
             "cuda (default), ptx, cubin, c; kernel: the scheduled kernel;\n"
             "launcher: a .cu and a .h for a host that has no polyc");
    add_list(compile, "--variant", raw.variants, "NAME=VALUE,...", "Give the launcher code for these values too");
    add_text(compile, "--name", options.launcher_name, "NAME", "Of the launcher (default: the kernel's)");
    add_text(compile, "--arch", options.arch, "ARCH", "The GPU architecture (default: sm_90)");
    add_text(compile, "-o,--output", options.output, "OUT", "Where to write it (default: standard output)");
    add_text(compile, "--depfile", options.depfile, "FILE", "Also write the .knl files that OUT depends on, for make");
    compile.footer("Example:\n  polyc compile kernels/causal_softmax.knl --type T=f16 --param cols=1024 --emit ptx");

    CLI::App& schedule =
        add_command(app, "schedule", "Print the calls that auto_schedule chooses, as a schedule to edit",
                    "Which schedule's calls (default: auto)", options, raw);
    add_text(schedule, "-o,--output", options.output, "OUT", "Where to write it (default: standard output)");
    schedule.footer("Example:\n  polyc schedule kernels/transpose.knl --param rows=4096 --param cols=4096");

    CLI::App& run = add_command(app, "run", "Run a kernel on files or random data", first_that_fits, options, raw);
    add_text(run, "--device", raw.device, "DEVICE",
             "cuda: the GPU; cpu: C on all cores; emu: the CUDA on the CPU, checked;\n"
             "ref: the unscheduled kernel, interpreted; auto (default): cuda or cpu");
    add_inputs(run, raw,
               "Read an array from FILE.npy or FILE.safetensors[.index.json][:KEY].\n"
               "Outputs that are not read start as zeros");
    add_list(run, "--out", raw.outputs, "NAME=FILE",
             "Write an array, likewise (default: print a summary of each output)");
    add_list(run, "--shape", raw.shapes, "NAME=LENGTH,...",
             "The shape of an array that has no --in, such as out=768,3072");
    add_seed(run, raw, "Fill the inputs that have no --in with random data");
    run.footer("Example:\n  polyc run kernels/causal_softmax.knl --in x=scores.npy --out y=weights.npy");

    CLI::App& check = add_command(app, "check", "Compare schedules with the unscheduled kernel, at awkward sizes",
                                  "Which schedule, or 'none' (default: all)", options, raw);
    add_text(check, "--device", raw.device, "DEVICE",
             "cuda, cpu, emu, or auto (default): the GPU if there is one, else emu,\nand cpu for a schedule that is "
             "only for that");
    add_inputs(check, raw, "Read an array, as 'run' does (default: random data)");
    add_seed(check, raw, "For the random data (default: 0)");
    check.add_flag("--all-knobs", options.checks_all_knobs,
                   "Check every combination of knob values, not just the defaults");
    check.footer("Example:\n  polyc check kernels/nf4_dequant.knl --type T=f16 --param blocksize=64");

    CLI::App& explain = add_command(app, "explain", "Predict how a schedule uses a GPU, and say what slows it",
                                    first_that_fits, options, raw);
    add_text(explain, "--card", options.card, "CARD", "h200 (default), h100, a100, rtx4090 or t4");
    const auto keep_page = [&options](const std::string& path) {
        options.writes_html = true;
        options.output = path;
    };
    explain.add_option_function<std::string>("--html", keep_page, "Write the report as one page, with pictures")
        ->type_name("OUT")
        ->excludes(explain.add_flag("--json", options.prints_json, "Print the report as JSON"));
    explain.footer(
        "Example:\n  polyc explain kernels/transpose.knl --param rows=4096 --param cols=4096 --html page.html");

    CLI::App& bench = add_timing_command(app, "bench", "Time a call on the GPU, and compare it with the roofline",
                                         first_that_fits, options, raw);
    bench.footer(
        "Example:\n  polyc bench kernels/nf4_dequant.knl --type T=f16 --param n=58720256 --param blocksize=64");

    CLI::App& tune = add_timing_command(app, "tune", "Find the fastest schedule and knobs for a call, and keep them",
                                        "Search only this schedule (default: all that fit)", options, raw);
    add_text(tune, "--budget", raw.budget, "SECONDS", "Start no candidate after this time (default: 60)");
    add_text(tune, "--jobs", raw.jobs, "N", "How many to compile at once (default: one for each core)");
    tune.footer(
        "The winner goes to $POLYC_TUNING, or else to ~/.local/share/polyc/tuning.txt.\n\n"
        "Example:\n  polyc tune kernels/nf4_dequant.knl --type T=f16 --param n=58720256 --param blocksize=64");
}

void add_precompile_command(CLI::App& app, Options& options, RawOptions& raw) {
    CLI::App& command = add_command(app, "precompile", "Fill the disk cache with the code for ranges of sizes",
                                    "Which schedule, or 'none' (default: the first that fits each call)", options, raw);
    add_list(command, "--range", raw.ranges, "NAME=FIRST:LAST",
             "The values of a size, both ends included; ':STEP' may follow.\nSizes that move together share one, as in "
             "rows,cols=1:512");
    add_text(command, "--device", raw.device, "DEVICE", "cuda, cpu, emu, or auto (default): the GPU if there is one");
    add_text(command, "--jobs", raw.jobs, "N", "How many to compile at once (default: one for each core)");
    command.footer(
        "Example:\n  polyc precompile kernels/causal_softmax.knl --type T=f16 --param batch=32 --param rows=1 "
        "--range cols=1:4096");
}

void add_gradient_command(CLI::App& app, Options& options, RawOptions& raw) {
    CLI::App& command = *app.add_subcommand("gradient", "Print the kernel that computes a kernel's gradients");
    command.add_option("FILE.knl", options.file, "Kernels and their schedules")->type_name("")->required();
    add_text(command, "--kernel", options.load.kernel, "K", "Which kernel (default: the first)");
    add_list(command, "--type", raw.types, "NAME=TYPE", "The type of an argument or a type variable, such as T=f16");
    add_text(command, "-o,--output", options.output, "OUT.knl", "Where to write it (default: standard output)");
    command.footer("Example:\n  polyc gradient kernels/rms_norm.knl -o rms_norm_grad.knl");
}

void add_import_command(CLI::App& app, Options& options) {
    CLI::App& command = *app.add_subcommand("import", "Turn loops of C or Fortran into a kernel");
    command.add_option("FILE.c", options.file, "C, C++ that is like C, or Fortran")->type_name("")->required();
    add_text(command, "--function", options.c_function, "F", "Which function (default: those with '#pragma scop')");
    add_text(command, "-p,--compile-commands", options.c_database, "PATH",
             "A compile_commands.json, or its folder, to take flags from");
    add_text(command, "-o,--output", options.output, "OUT.knl", "Where to write it (default: standard output)");
    command.footer(
        "What follows '--' goes to Clang, or to Fortran's preprocessor.\n\n"
        "Example:\n  polyc import blur.c --function blur -o blur.knl -- -Iinclude -DRADIUS=2");
}

/// This is only its help, since CLI11 cannot read a compiler's arguments.
void add_cc_command(CLI::App& app) {
    CLI::App& command =
        *app.add_subcommand("cc", "Stand in for the C or C++ compiler, and run marked loops as kernels");
    command.add_option("COMPILER_ARGUMENTS", "Those of GCC or Clang")->type_name("");
    command.add_option("--function", "Offload this function's loops too, not only '#pragma scop' regions; repeatable")
        ->type_name("F");
    command.add_option("--keep", "Keep each kernel there as a .knl file, and use the schedules in it")
        ->type_name("FOLDER");
    command.add_option("--compiler", "The compiler to run (default: cc, or c++ if all sources are C++)")
        ->type_name("COMMAND");
    command.footer(
        "The program reads POLYC_DEVICE (auto, cuda, cpu, emu, ref or none) and POLYC_REPORT (all or none).\n\n"
        "Example:\n  polyc cc --function blur -O2 main.c blur.c -lm -o blur");
}

void take_compiler_flags(std::vector<std::string>& words, Options& options) {
    const auto separator = std::find(words.begin(), words.end(), "--");
    if (words.front() != "import" || separator == words.end()) return;
    options.c_flags.assign(separator + 1, words.end());
    words.erase(separator, words.end());
}

/// `polyc FILE.knl` is `polyc compile FILE.knl`.
void insert_default_command(std::vector<std::string>& words) {
    if (words.empty()) throw UsageError("a .knl file is needed");
    const std::vector<std::string> commands = {"compile", "schedule",   "run",      "check",  "explain", "bench",
                                               "tune",    "precompile", "gradient", "import", "cc"};
    const std::string first = words.front();
    if (first == "-h" || first == "--help" || first == "--version") return;
    if (std::find(commands.begin(), commands.end(), first) != commands.end()) return;

    std::error_code unknown;
    if (first.find_first_of("./-") == std::string::npos && !std::filesystem::exists(first, unknown)) {
        const auto meant = closest_name(first, commands);
        throw UsageError(
            cat("'{}' is neither a command nor a file{}", first, meant ? cat("; did you mean '{}'?", *meant) : ""));
    }
    words.insert(words.begin(), "compile");
}

}  // namespace

std::optional<Options> parse_command_line(std::vector<std::string> words) {
    if (!words.empty() && words[0] == "cc") {
        if (words.size() == 1) throw UsageError("'polyc cc' needs the arguments of a compiler");
        if (words[1] != "-h" && words[1] != "--help")
            return Options{.command = Command::Cc, .c_flags = {words.begin() + 1, words.end()}};
    }
    Options options;
    RawOptions raw;
    CLI::App app("polyc compiles loop kernels and their schedules to CUDA, and runs them.", "polyc");
    app.get_formatter()->column_width(32);
    app.set_help_flag("-h,--help", "Print this help");
    app.set_version_flag("--version", "polyc " + version(), "Print the version");
    app.require_subcommand(1);
    add_commands(app, options, raw);
    add_precompile_command(app, options, raw);
    add_gradient_command(app, options, raw);
    add_import_command(app, options);
    add_cc_command(app);
    app.footer(
        "'polyc FILE.knl' is 'polyc compile FILE.knl'. 'polyc SUBCOMMAND --help' lists the options.\n\n"
        "Exit status: 0 done; 1 the input was refused; 2 wrong usage; 3 the environment lacks\n"
        "something; 70 a bug in polyc.");

    insert_default_command(words);
    take_compiler_flags(words, options);
    std::reverse(words.begin(), words.end());  // CLI11 takes them from the back.
    try {
        app.parse(words);
    } catch (const CLI::CallForHelp&) {
        print(app.help());
        return std::nullopt;
    } catch (const CLI::CallForVersion& answer) {
        print(cat("{}\n", answer.what()));
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        throw UsageError(error.what());
    }
    if (app.got_subcommand("run")) options.command = Command::Run;
    if (app.got_subcommand("check")) options.command = Command::Check;
    if (app.got_subcommand("explain")) options.command = Command::Explain;
    if (app.got_subcommand("bench")) options.command = Command::Bench;
    if (app.got_subcommand("tune")) options.command = Command::Tune;
    if (app.got_subcommand("precompile")) options.command = Command::Precompile;
    if (app.got_subcommand("gradient")) options.command = Command::Gradient;
    if (app.got_subcommand("import")) options.command = Command::Import;
    parse_values(raw, options);
    if (app.got_subcommand("schedule")) options.emit = Emit::Schedule;
    return options;
}

std::optional<Scalar> parse_scalar(std::string_view text) {
    if (text == "True" || text == "true") return true;
    if (text == "False" || text == "false") return false;
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
    if (const auto integer = parse_number<std::uint64_t>(text)) return *integer;
    // An integer beyond 64 bits must not turn into a float that is close to it.
    if (text.find_first_not_of("-0123456789") == std::string_view::npos) return std::nullopt;
    if (const auto real = parse_number<double>(text)) return *real;
    return std::nullopt;
}

}  // namespace polyc::cli
