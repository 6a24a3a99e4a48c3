#include "call_data.h"

#include "failure.h"
#include "files/npy.h"
#include "files/safetensors.h"
#include "support/containers.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

/// The types of this size that NumPy lacks.
std::vector<Type> saved_as_raw_bytes(std::size_t size) {
    std::vector<Type> types;
    for (const TypeFacts& facts : all_types())
        if (facts.npy == cat("V{}", size)) types.push_back(facts.type);
    return types;
}

HostArray read_array(const ArgumentInfo& argument, const ArrayFile& file) {
    if (file.format != ArrayFile::Format::Npy) return read_safetensor(file, argument.name);
    auto [array, is_untyped] = read_npy_file(file.path, argument.name);
    const std::vector<Type> raw_types =
        is_unsigned(array.type()) ? saved_as_raw_bytes(size_of(array.type())) : std::vector<Type>();
    if (argument.type && contains(raw_types, *argument.type)) {
        array.reinterpret_as(*argument.type);
    } else if (is_untyped && !file.is_read_as_bytes) {
        const bool is_byte = array.type() == Type::U8;
        std::vector<std::string> advice;
        if (!argument.type)
            for (const Type type : raw_types)
                advice.push_back(cat("if they are {0}, add --type {1}={0}", type_name(type), argument.name));
        if (is_byte) advice.push_back(cat("to take its bytes as u8, add --bytes {}", argument.name));
        refuse_file(file.path,
                    is_byte ? cat("cannot read '{}': this file's one-byte values have no type", argument.name)
                            : cat("'{}' is not {}, but this file holds raw two-byte values", argument.name,
                                  join(raw_types, " or ", type_name)),
                    join(advice, "; "));
    }
    return std::move(array);
}

}  // namespace

CallData::CallData(const Function& function, const Options& options)
    : function_(function),
      options_(options),
      declared_(typed_arguments(function.kernel(), options.types)),
      types_(options.types),
      scalars_(options.parameters) {
    for (const auto& [name, parts] : options.complex_parameters) {
        if (find_argument(name).is_array) refuse_file("", cat("'{}' is an array, but was given a scalar", name));
        HostArray& number = arrays_.try_emplace(name, name, Type::C128, Shape()).first->second;
        for (std::size_t part = 0; part < parts.size(); ++part) number.set_float(0, parts[part], part);
    }
}

Arguments CallData::arguments() {
    Arguments all = make_arguments(scalars_, arrays_);
    for (const auto& entry : arrays_)
        std::get<Tensor>(all[entry.first]).read_only = !find_argument(entry.first).is_array;
    return all;
}

const ArgumentInfo& CallData::find_argument(const std::string& name) const {
    std::vector<std::string> names;
    for (const auto& argument : declared_) {
        if (argument.name == name) return argument;
        names.push_back(argument.name);
    }
    const auto meant = closest_name(name, names);
    refuse_file("", cat("kernel '{}' has no argument '{}'", function_.kernel().name(), name),
                meant ? cat("did you mean '{}'?", *meant) : cat("its arguments are: {}", join(names)));
}

void CallData::read_input(const ArgumentInfo& argument, const ArrayFile& file) {
    HostArray array = read_array(argument, file);
    if (file.is_read_as_bytes) array.reinterpret_as_bytes();
    if (argument.is_array && argument.type == Type::U8 && is_float(array.type()))
        refuse_file(file.path,
                    cat("'{}' is u8, but this file holds {}", argument.name, describe(array.type(), array.shape())),
                    cat("if that is packed data, add --bytes {}", argument.name));

    if (argument.is_array || (is_complex(array.type()) && array.shape().empty())) {
        arrays_.emplace(argument.name, std::move(array));
    } else if (array.shape().empty()) {
        scalars_[argument.name] = array.get(0);
    } else {
        refuse_file(file.path, cat("'{}' is a scalar, but this file holds {}", argument.name,
                                   describe(array.type(), array.shape())));
    }
}

void CallData::read_files() {
    for (const auto& [name, file] : options_.input_files) read_input(find_argument(name), file);
}

TypeNames CallData::types_with_those_of_arrays() const {
    TypeNames types = types_;
    for (const auto& [name, array] : arrays_)
        if (find_argument(name).is_array) types.emplace(name, type_name(array.type()));
    return types;
}

void CallData::allocate(const std::string& name, const Shape& shape) {
    if (!find_argument(name).is_array) refuse_file("", cat("'{}' is a scalar, so it takes no --shape", name));
    for (const auto& argument : typed_arguments(function_.kernel(), types_with_those_of_arrays())) {
        if (argument.name != name) continue;
        if (!argument.type)
            refuse_file("", cat("'{}' has no type", name), cat("give it one, as in --type {}=f32", name));
        arrays_.try_emplace(name, name, *argument.type, shape);
    }
}

void CallData::gather() {
    read_files();
    for (const auto& argument : declared_) {
        if (!is_input(argument) || arrays_.contains(argument.name) || scalars_.contains(argument.name)) continue;
        if (argument.is_optional) continue;
        if (!options_.seed)
            refuse_file("", cat("the input '{}' is missing", argument.name),
                        cat("give --in {}=FILE.npy, or --seed N for random data", argument.name));
        random_inputs_.push_back(argument.name);
    }
    if (!random_inputs_.empty()) {
        types_ = types_with_those_of_arrays();
        default_to_f32(function_.kernel(), random_inputs_, types_);
    }

    for (const auto& [name, shape] : options_.shapes) allocate(name, shape);
    for (const auto& [name, type, shape] : function_.resolve(arguments(), types_))
        arrays_.try_emplace(name, name, type, shape);
    print_diagnostics(function_.warnings_for(arguments(), types_));
}

}  // namespace polyc::cli
