#pragma once

// The command line, and the text of its values. What is malformed throws `UsageError`.

#include <polyc/explain.h>
#include <polyc/function.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace polyc::cli {

enum class Command { Compile, Run, Check, Explain, Bench, Tune, Precompile, Gradient, Import, Cc };

/// Where `--in` or `--out` says that an array is.
struct ArrayFile {
    enum class Format { Npy, Safetensors, SafetensorsIndex };

    std::string path;
    Format format = Format::Npy;
    std::optional<std::string> key;
    bool is_read_as_bytes = false;
};

/// The values that `--range` gives its sizes, which move together.
struct SizeRange {
    std::vector<std::string> names;
    std::int64_t first = 0;
    std::int64_t last = 0;
    std::int64_t step = 1;
};

struct Options {
    Command command = Command::Compile;
    std::string file;
    LoadOptions load;
    std::map<std::string, std::string> knobs;
    TypeNames types;
    std::map<std::string, Scalar> parameters;
    std::map<std::string, std::array<double, 2>> complex_parameters;

    Emit emit = Emit::Cuda;
    std::string arch = CompileOptions().arch;
    std::string output = "-";
    std::string depfile;
    bool emits_launcher = false;
    std::string launcher_name;
    std::vector<std::map<std::string, Scalar>> variants;

    Device device = Device::Auto;
    std::map<std::string, ArrayFile> input_files;
    std::map<std::string, ArrayFile> output_files;
    std::map<std::string, std::vector<std::int64_t>> shapes;
    std::optional<std::uint64_t> seed;

    bool checks_all_knobs = false;
    bool prints_json = false;
    bool writes_html = false;  ///< To `output`.
    std::string card = ExplainOptions().card;
    double budget_seconds = 60;
    std::vector<SizeRange> ranges;
    unsigned jobs = 0;  ///< 0 is one for each core.

    std::string c_function;
    std::string c_database;
    std::vector<std::string> c_flags;  ///< For `cc`, all of its arguments.
};

/// `words` are without the program's name. Absent if they asked for help or the version, which is then printed.
std::optional<Options> parse_command_line(std::vector<std::string> words);

/// An integer, exactly; a float, `inf` and `nan` included; `True` or `False`. Absent for anything else.
std::optional<Scalar> parse_scalar(std::string_view text);

}  // namespace polyc::cli
