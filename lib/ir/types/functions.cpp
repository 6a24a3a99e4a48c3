#include "ir/types/functions.h"

#include <algorithm>
#include <array>

#include "ir/types/complex.h"

namespace polyc::ir {
namespace {

// clang-format off
constexpr auto language_functions = std::to_array<LanguageFunction>({
    {"fabs"}, {"sin"}, {"cos"}, {"tan"}, {"asin"}, {"acos"}, {"atan"}, {"sinh"}, {"cosh"}, {"tanh"}, {"asinh"},
    {"acosh"}, {"atanh"}, {"exp"}, {"exp2"}, {"expm1"}, {"fast_exp"}, {"log"}, {"log2"}, {"log10"}, {"log1p"},
    {"sqrt"}, {"rsqrt"}, {"cbrt"}, {"erf"}, {"erfc"}, {"tgamma"}, {"lgamma"}, {"floor"}, {"ceil"}, {"trunc"},
    {"rint"}, {"round"}, {"tf32"},
    {"atan2", 2}, {"fmin", 2}, {"fmax", 2}, {"fmod", 2}, {"hypot", 2}, {"copysign", 2}, {"ldexp", 2},
    {"fma", 3},
    {.name = "abs", .needs_floats = false},
    {.name = "isnan", .gives_bool = true},
    {.name = "isinf", .gives_bool = true},
    {.name = "real", .needs_floats = false},
    {.name = "imag", .needs_floats = false},
    {.name = "conj", .needs_floats = false},
    {"angle"},
    complex_of_parts,
    found_index,
    bit_cast,
});
// clang-format on

}  // namespace

const LanguageFunction* find_function(std::string_view name) {
    for (const auto& function : language_functions)
        if (function.name == name) return &function;
    return nullptr;
}

std::optional<std::size_t> function_arity(const std::string& name) {
    const LanguageFunction* function = find_function(name);
    return function == nullptr || function->is_hidden ? std::nullopt : std::optional(function->arity);
}

std::vector<std::string> function_names() {
    std::vector<std::string> names;
    for (const auto& function : language_functions)
        if (!function.is_hidden) names.emplace_back(function.name);
    std::sort(names.begin(), names.end());
    return names;
}

}  // namespace polyc::ir
