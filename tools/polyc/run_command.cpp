#include <algorithm>

#include "arguments.h"
#include "commands.h"
#include "failure.h"
#include "npy.h"
#include "output_files.h"
#include "random_data.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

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
        for (const auto& [name, file] : options_.output_files)
            if (!find_argument(name).is_array) refuse_file("", cat("'{}' is a scalar, so --out cannot write it", name));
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

    void read_input(const ArgumentInfo& argument, const std::string& file) {
        auto [array, is_untyped] = read_npy_file(file, argument.name);
        if (argument.type == Type::BF16 && array.type() == Type::U16) {
            array.reinterpret_as(Type::BF16);
        } else if (is_untyped) {
            refuse_file(file, cat("'{}' is not bf16, but this file holds raw two-byte values", argument.name),
                        argument.type ? "" : cat("if they are bf16, add --type {}=bf16", argument.name));
        }

        if (argument.is_array) {
            arrays_.emplace(argument.name, std::move(array));
        } else if (array.shape().empty()) {
            scalars_[argument.name] = array.get(0);
        } else {
            refuse_file(file, cat("'{}' is a scalar, but this file holds {}", argument.name,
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
        for (const auto& [name, path] : options_.output_files) {
            const HostArray& array = arrays_.at(name);
            files.push_back({.path = path, .head = npy_header(array), .body = array.bytes()});
        }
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
