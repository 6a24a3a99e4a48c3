#pragma once

#include "arguments.h"
#include "options.h"

namespace polyc::cli {

/// The data of one call, as the command line gives it: from files, random, or zeros.
class CallData {
  public:
    /// An input with no file gets random data if there is a seed, and is refused if there is none.
    CallData(const Function& function, const Options& options);

    /// Reads the files, and leaves the other arguments out.
    void read_files();
    /// Reads the files, and allocates the other arrays. They are zeros so far.
    void gather();
    /// The inputs that no file gave.
    const std::vector<std::string>& random_inputs() const { return random_inputs_; }

    /// Refuses an unknown name.
    const ArgumentInfo& find_argument(const std::string& name) const;
    const std::vector<ArgumentInfo>& declared() const { return declared_; }
    const TypeNames& types() const { return types_; }
    TypeNames types_with_those_of_arrays() const;
    const Scalars& scalars() const { return scalars_; }
    /// A complex scalar is among them, with no axes.
    HostArrays& arrays() { return arrays_; }
    const HostArrays& arrays() const { return arrays_; }
    Arguments arguments();

  private:
    void read_input(const ArgumentInfo& argument, const ArrayFile& file);
    void allocate(const std::string& name, const Shape& shape);

    const Function& function_;
    const Options& options_;
    std::vector<ArgumentInfo> declared_;
    TypeNames types_;
    Scalars scalars_;
    HostArrays arrays_;
    std::vector<std::string> random_inputs_;
};

}  // namespace polyc::cli
