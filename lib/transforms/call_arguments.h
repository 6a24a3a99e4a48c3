#pragma once

// The literals of a schedule's call, as the values that transforms take. Each function refuses a literal of another
// kind, and takes None as empty.

#include <polyc/transforms.h>

#include <utility>

#include "ir/expr.h"

namespace polyc::transforms {

[[noreturn]] void refuse_value(const ir::Expr& value, std::string_view expected);

std::string to_text(const ir::Expr& value);
/// A string, or a number as one.
std::string to_formula(const ir::Expr& value);
/// One string, or a list of them. Commas part nothing.
std::vector<std::string> to_texts(const ir::Expr& value);
std::int64_t to_integer(const ir::Expr& value);
Scalar to_scalar(const ir::Expr& value);
Names to_names(const ir::Expr& value);
/// Names or numbers.
Names to_labels(const ir::Expr& value);
/// A dictionary, or a list of pairs.
std::vector<std::pair<ir::Expr, ir::Expr>> to_pairs(const ir::Expr& value, std::string_view expected);
/// The same, from names or numbers to strings.
std::map<std::string, std::string> to_dictionary(const ir::Expr& value);
InameTags to_tags(const ir::Expr& value);

/// A call's arguments, matched to the parameters as Python would. Each can be taken once.
class CallArguments {
  public:
    /// In `signature`, the parameters after `*` take only keywords, and `**` takes any keyword.
    CallArguments(const ir::Expr& call, std::string_view signature);

    const Location& where() const { return call_->where; }

    ir::Expr optional(const std::string& name);
    ir::Expr required(const std::string& name);
    std::string required_text(const std::string& name) { return to_text(required(name)); }
    Names required_names(const std::string& name) { return to_names(required(name)); }

    /// `fallback` is for an argument that is left out, and not for None.
    std::string text(const std::string& name, const std::string& fallback = "");
    /// The first of two arguments that is given.
    std::string text_or(const std::string& name, const std::string& other_name);
    Names names(const std::string& name) { return to_names(optional(name)); }
    std::optional<Names> names_if_given(const std::string& name);
    bool flag(const std::string& name, bool fallback = false);
    std::pair<int, int> slabs();

    std::map<std::string, ir::Expr> take_rest() { return std::exchange(given_, {}); }

  private:
    ir::Expr call_;
    std::vector<std::string> parameters_;
    std::map<std::string, ir::Expr> given_;
};

}  // namespace polyc::transforms
