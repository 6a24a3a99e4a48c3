#pragma once

// Small kernels written as text, and what they compute or why they are refused.

#include <polyc/polyc.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "support/catch.h"

namespace polyc::test {

using Values = std::vector<double>;

/// The cells of an array, which has one axis unless `shape` says otherwise.
struct Cells {
    Type type = Type::I32;
    Values values;
    std::vector<std::int64_t> shape;
};
using NamedCells = std::map<std::string, Cells>;

/// `i` below the parameter `n`.
inline const std::string over_i = "domain { [i] : 0 <= i < n }\n";
/// The same, and `j` below 3.
inline const std::string over_ij = "domain { [i, j] : 0 <= i < n and 0 <= j < 3 }\n";

/// The file test.knl: the kernel `k`, whose body starts on line 2, with a schedule `s` unless that is empty.
Function load_kernel(const std::string& body, const std::string& schedule = "");

/// Every array after a call. Those that `inputs` lacks start as zeros, and `n` is 4 unless `scalars` has it.
NamedCells run_on(Device device, const Function& function, const NamedCells& inputs = {}, Arguments scalars = {});
/// The same on `ref`, after checking that `emu` agrees on the arrays that are not inputs.
NamedCells run(const Function& function, const NamedCells& inputs = {}, const Arguments& scalars = {});
/// The array `out` after `run`.
Values out_of(const std::string& body, const std::string& schedule = "");

std::string cuda_of(const std::string& body, const std::string& schedule = "");

/// The rendered refusal, or "accepted". Any other error is passed on.
std::string refusal_of(const std::function<void()>& work);
std::string refusal_of(const std::string& body, const std::string& schedule = "");

inline bool has(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
}

std::string repeated(const std::string& text, int count);
/// `count` copies of `text`, in which each `@` is the copy's number.
std::string numbered(const std::string& text, int count);

}  // namespace polyc::test
