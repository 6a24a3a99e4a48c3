#include <algorithm>
#include <filesystem>

#include "call_data.h"
#include "checking/random_data.h"
#include "commands/commands.h"
#include "failure.h"
#include "files/npy.h"
#include "files/output_files.h"
#include "files/safetensors.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

/// Makes one call, and hands out the results.
class Run {
  public:
    Run(const Function& function, const Options& options)
        : function_(function), options_(options), data_(function, options) {}

    void execute() {
        for (const auto& [name, file] : options_.output_files) {
            if (!data_.find_argument(name).is_array)
                refuse_file("", cat("'{}' is a scalar, so --out cannot write it", name));
            refuse_to_replace_an_input(file);
        }
        data_.gather();
        for (const auto& name : data_.random_inputs())
            fill_randomly(data_.arrays().at(name), Random(options_.seed.value_or(0), name));
        function_(data_.arguments(), {.device = options_.device, .types = data_.types()});
        if (options_.output_files.empty()) {
            print_summary();
        } else {
            write_outputs();
        }
    }

  private:
    /// `--out y=model.safetensors:y` reads as if it added a tensor, but would drop all the others.
    void refuse_to_replace_an_input(const ArrayFile& output) const {
        for (const auto& [name, input] : options_.input_files) {
            if (input.format == ArrayFile::Format::Npy) continue;
            for (const auto& path : files_of_checkpoint(input, name))
                if (std::error_code absent; std::filesystem::equivalent(path, output.path, absent))
                    refuse_file(output.path,
                                cat("'{}' is read from this checkpoint, and --out would replace all its tensors", name),
                                "write to another file");
        }
    }

    void print_summary() {
        constexpr std::size_t most_shown = 8;
        for (const auto& argument : data_.declared()) {
            if (!argument.is_array || !argument.is_written) continue;
            const HostArray& array = data_.arrays().at(argument.name);
            std::vector<std::string> values;
            for (std::size_t i = 0; i < std::min(array.size(), most_shown); ++i) values.push_back(array.format(i));
            if (array.size() > most_shown) values.emplace_back("...");
            print(cat("{} : {} = [{}]\n", argument.name, describe(array.type(), array.shape()), join(values)));
        }
    }

    void write_outputs() {
        std::vector<OutputFile> files;
        std::map<std::string, TensorsByKey> tensors_by_path;
        for (const auto& [name, file] : options_.output_files) {
            const HostArray& array = data_.arrays().at(name);
            const std::string key = file.key.value_or(name);
            if (file.format == ArrayFile::Format::Npy) {
                files.push_back({.path = file.path, .head = npy_header(array), .body = {array.bytes()}});
            } else if (!tensors_by_path[file.path].emplace(key, &array).second) {
                refuse_file(file.path, cat("two outputs would have the key '{}' in this file", key));
            }
        }
        for (const auto& [path, tensors] : tensors_by_path) files.push_back(safetensors_file(path, tensors));
        write_files(files);
    }

    const Function& function_;
    const Options& options_;
    CallData data_;
};

}  // namespace

void run_command(const Function& function, const Options& options) {
    Run(function, options).execute();
}

}  // namespace polyc::cli
