#include <algorithm>
#include <filesystem>

#include "arguments.h"
#include "commands.h"
#include "failure.h"
#include "npy.h"
#include "output_files.h"
#include "random_data.h"
#include "safetensors.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

HostArray read_array(const ArgumentInfo& argument, const ArrayFile& file) {
    if (file.is_safetensors) return read_safetensor(file.path, file.key, argument.name);
    auto [array, is_untyped] = read_npy_file(file.path, argument.name);
    if (argument.type == Type::BF16 && array.type() == Type::U16) {
        array.reinterpret_as(Type::BF16);
    } else if (is_untyped && !file.is_read_as_bytes) {
        refuse_file(file.path, cat("'{}' is not bf16, but this file holds raw two-byte values", argument.name),
                    argument.type ? "" : cat("if they are bf16, add --type {}=bf16", argument.name));
    }
    return std::move(array);
}

/// Gathers the data of one call, makes it, and hands out the results.
class Run {
  public:
    Run(const Function& function, const Options& options)
        : function_(function),
          options_(options),
          declared_(typed_arguments(function.kernel(), options.types)),
          types_(options.types),
          scalars_(options.parameters) {}

    void execute() {
        for (const auto& [name, file] : options_.output_files) {
            if (!find_argument(name).is_array) refuse_file("", cat("'{}' is a scalar, so --out cannot write it", name));
            refuse_to_replace_an_input(file);
        }
        for (const auto& [name, file] : options_.input_files) read_input(find_argument(name), file);
        allocate_missing_arrays();
        function_(make_arguments(scalars_, arrays_), {.device = options_.device, .types = types_});
        if (options_.output_files.empty()) {
            print_summary();
        } else {
            write_outputs();
        }
    }

  private:
    const ArgumentInfo& find_argument(const std::string& name) const {
        std::vector<std::string> names;
        for (const auto& argument : declared_) {
            if (argument.name == name) return argument;
            names.push_back(argument.name);
        }
        const auto meant = closest_name(name, names);
        refuse_file("", cat("kernel '{}' has no argument '{}'", function_.kernel().name(), name),
                    meant ? cat("did you mean '{}'?", *meant) : cat("its arguments are: {}", join(names)));
    }

    /// `--out y=model.safetensors:y` reads as if it added a tensor, but would drop all the others.
    void refuse_to_replace_an_input(const ArrayFile& output) const {
        for (const auto& [name, input] : options_.input_files)
            if (std::error_code absent;
                input.is_safetensors && std::filesystem::equivalent(input.path, output.path, absent))
                refuse_file(output.path,
                            cat("'{}' is read from this file, and --out would replace all its tensors", name),
                            "write to another file");
    }

    void read_input(const ArgumentInfo& argument, const ArrayFile& file) {
        HostArray array = read_array(argument, file);
        if (file.is_read_as_bytes) array.reinterpret_as_bytes();
        if (argument.is_array && argument.type == Type::U8 && is_float(array.type()))
            refuse_file(file.path,
                        cat("'{}' is u8, but this file holds {}", argument.name, describe(array.type(), array.shape())),
                        cat("if that is packed data, add --bytes {}", argument.name));

        if (argument.is_array) {
            arrays_.emplace(argument.name, std::move(array));
        } else if (array.shape().empty()) {
            scalars_[argument.name] = array.get(0);
        } else {
            refuse_file(file.path, cat("'{}' is a scalar, but this file holds {}", argument.name,
                                       describe(array.type(), array.shape())));
        }
    }

    void allocate_missing_arrays() {
        std::vector<std::string> random_inputs;
        for (const auto& argument : declared_) {
            if (!is_input(argument) || arrays_.contains(argument.name) || scalars_.contains(argument.name)) continue;
            if (!options_.seed)
                refuse_file("", cat("the input '{}' is missing", argument.name),
                            cat("give --in {}=FILE.npy, or --seed N for random data", argument.name));
            random_inputs.push_back(argument.name);
        }
        if (!random_inputs.empty()) {
            for (const auto& [name, array] : arrays_) types_.emplace(name, type_name(array.type()));
            default_to_f32(function_.kernel(), random_inputs, types_);
        }

        for (const auto& [name, type, shape] : function_.resolve(make_arguments(scalars_, arrays_), types_))
            arrays_.try_emplace(name, name, type, shape);
        print_diagnostics(function_.warnings_for(make_arguments(scalars_, arrays_), types_));
        for (const auto& name : random_inputs) fill_randomly(arrays_.at(name), Random(options_.seed.value_or(0), name));
    }

    void print_summary() const {
        constexpr std::size_t most_shown = 8;
        for (const auto& argument : declared_) {
            if (!argument.is_array || !argument.is_written) continue;
            const HostArray& array = arrays_.at(argument.name);
            std::vector<std::string> values;
            for (std::size_t i = 0; i < std::min(array.size(), most_shown); ++i) values.push_back(array.format(i));
            if (array.size() > most_shown) values.emplace_back("...");
            print(cat("{} : {} = [{}]\n", argument.name, describe(array.type(), array.shape()), join(values)));
        }
    }

    void write_outputs() const {
        std::vector<OutputFile> files;
        std::map<std::string, TensorsByKey> tensors_by_path;
        for (const auto& [name, file] : options_.output_files) {
            const HostArray& array = arrays_.at(name);
            const std::string key = file.key.value_or(name);
            if (!file.is_safetensors) {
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
    std::vector<ArgumentInfo> declared_;
    TypeNames types_;
    Scalars scalars_;
    HostArrays arrays_;
};

}  // namespace

void run_command(const Function& function, const Options& options) {
    Run(function, options).execute();
}

}  // namespace polyc::cli
