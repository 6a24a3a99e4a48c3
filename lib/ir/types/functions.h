#pragma once

// The functions of the language.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace polyc::ir {

struct LanguageFunction {
    const char* name = "";
    std::size_t arity = 1;
    bool needs_floats = true;  ///< Integers become floats first.
    bool gives_bool = false;   ///< Otherwise it has the type of its arguments.
    bool is_hidden = false;    ///< Users cannot spell it.
};

/// Reads an index accumulator: -1 if the reduction met no value.
constexpr LanguageFunction found_index = {.name = "#found", .needs_floats = false, .is_hidden = true};

/// `bitcast(TYPE, x)`, whose first argument is no value, so the parser builds it apart from the others. Its `args` are
/// `x` and a Cast of 0 to the type. Once it has that type itself, only `x` is left.
constexpr LanguageFunction bit_cast = {.name = "bitcast", .arity = 2, .is_hidden = true};

/// What starts the name of a Cast to a type variable.
constexpr std::string_view to_type_variable = "type::";

/// What starts the name of a Call of a function that a preamble defines. Users cannot spell it.
constexpr std::string_view user_function = "user::";

/// Null if there is no such function.
const LanguageFunction* find_function(std::string_view name);

/// How many arguments a function takes; nothing if users have no such function.
std::optional<std::size_t> function_arity(const std::string& name);
/// Those that users have, in alphabetical order.
std::vector<std::string> function_names();

}  // namespace polyc::ir
