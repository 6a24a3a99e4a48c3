#pragma once

// The arguments of a call are literals, as a schedule writes them. These go from C++ values to literals, and back.

#include <polyc/transforms.h>

#include "ir/expr.h"

namespace polyc::transforms {

struct Literal {
    /// None.
    Literal();
    Literal(ir::Expr expr) : value(std::move(expr)) {}
    Literal(bool flag) : value(ir::boolean(flag)) {}
    Literal(int number) : value(ir::integer(number)) {}
    Literal(std::int64_t number) : value(ir::integer(number)) {}
    Literal(const std::optional<std::int64_t>& number) : Literal(number ? Literal(*number) : Literal()) {}
    Literal(const std::string& text);
    Literal(const char* text) : Literal(std::string(text)) {}
    Literal(const std::vector<std::string>& texts);
    Literal(const Names& names) : Literal(names.names) {}
    Literal(const std::optional<Names>& names) : Literal(names ? Literal(*names) : Literal()) {}
    Literal(const std::map<std::string, std::string>& dictionary);
    Literal(const std::map<std::string, Names>& dictionary);
    Literal(const InameTags& tags);
    Literal(const std::vector<Level>& levels);
    Literal(const std::pair<int, int>& slabs);
    Literal(const std::vector<ArrayAxis>& axes);
    Literal(const SplitOptions& options);

    ir::Expr value;
};

/// `name=value`
Literal named(const std::string& name, const Literal& value);
Literal list_of(const std::vector<Literal>& items);
/// A list of two, which is printed as a tuple.
Literal pair_of(const Literal& first, const Literal& second);

/// A dictionary, as a list of pairs.
template <class Pairs>
Literal pairs_of(const Pairs& pairs) {
    std::vector<Literal> items;
    for (const auto& [first, second] : pairs) items.push_back(pair_of(first, second));
    return list_of(items);
}

/// A call or a literal, as a schedule's line would have it.
std::string as_written(const ir::Expr& expr);

// Each of the rest refuses a literal of another kind, and most take None as empty.

[[noreturn]] void refuse_value(const ir::Expr& value, std::string_view expected);

std::string to_text(const ir::Expr& value);
/// A string, or a number as one.
std::string to_formula(const ir::Expr& value);
/// One string, or a list of them. Commas part nothing.
std::vector<std::string> to_texts(const ir::Expr& value);
std::int64_t to_integer(const ir::Expr& value);
bool to_flag(const ir::Expr& value);
Names to_names(const ir::Expr& value);
/// Names or numbers.
Names to_labels(const ir::Expr& value);
std::pair<int, int> to_slabs(const ir::Expr& value);
std::vector<Level> to_levels(const ir::Expr& value);
InameTags to_tags(const ir::Expr& value);
/// One tuple such as ("a", 0) or ("a", 0, "F"), or a list of them.
std::vector<ArrayAxis> to_array_axes(const ir::Expr& value);
// A dictionary may be given as a list of pairs.
std::map<std::string, std::string> to_dictionary(const ir::Expr& value);
std::vector<std::pair<std::string, Names>> to_name_lists(const ir::Expr& value);
std::map<std::string, Scalar> to_numbers(const ir::Expr& value);
/// As the keyword arguments of another call.
std::vector<Literal> to_keywords(const ir::Expr& value);

inline bool is_false(const ir::Expr& value) {
    return value->op == ir::Op::Boolean && value->integer == 0;
}

}  // namespace polyc::transforms
