#include "transforms/call_arguments.h"

#include "support/scalar_types.h"

namespace polyc::transforms {

using ir::Expr;
using ir::Op;

void refuse_value(const Expr& value, std::string_view expected) {
    refuse(value->where, cat("expected {}, not {}", expected, to_string(value)));
}

std::string to_text(const Expr& value) {
    if (value->op == Op::None) return "";
    if (value->op != Op::String) refuse_value(value, "a string");
    return value->name;
}

std::int64_t to_integer(const Expr& value) {
    if (value->op != Op::Integer || value->type) refuse_value(value, "an integer");
    return value->integer;
}

Names to_names(const Expr& value) {
    if (value->op == Op::String || value->op == Op::None) return to_text(value);
    if (value->op != Op::List) refuse_value(value, "a name or a list of names");
    Names names;
    for (const auto& item : value->args) names.names.push_back(to_text(item));
    return names;
}

std::vector<std::pair<Expr, Expr>> to_pairs(const Expr& value, std::string_view expected) {
    std::vector<std::pair<Expr, Expr>> pairs;
    if (value->op != Op::Dict && value->op != Op::List) refuse_value(value, expected);
    for (std::size_t i = 0; i < value->args.size(); i += value->op == Op::Dict ? 2 : 1) {
        const Expr& item = value->args[i];
        if (value->op == Op::List && (item->op != Op::List || item->args.size() != 2)) refuse_value(item, "a pair");
        pairs.push_back(value->op == Op::Dict ? std::pair(item, value->args[i + 1])
                                              : std::pair(item->args[0], item->args[1]));
    }
    return pairs;
}

InameTags to_tags(const Expr& value) {
    if (value->op == Op::String) return value->name;
    const auto is_text = [](const Expr& item) { return item->op == Op::String; };
    if (value->op == Op::List && all_of(value->args, is_text)) return join(value->args, ",", to_text);
    std::vector<InameTags::Pair> tags;
    for (const auto& [iname, tag] : to_pairs(value, "\"INAME:TAG\" or a dictionary"))
        tags.emplace_back(to_text(iname), to_text(tag));
    return tags;
}

Scalar to_scalar(const Expr& value) {
    if (value->op == Op::Float) return value->real;
    if (value->op == Op::Boolean) return value->integer != 0;
    if (value->op != Op::Integer) refuse_value(value, "a number");
    return value->type == Type::U64 ? Scalar(static_cast<std::uint64_t>(value->integer)) : Scalar(value->integer);
}

std::string to_formula(const Expr& value) {
    return value->op == Op::Integer || value->op == Op::Float ? to_string(value) : to_text(value);
}

std::vector<std::string> to_texts(const Expr& value) {
    if (value->op == Op::String) return {value->name};
    return to_names(value).names;
}

Names to_labels(const Expr& value) {
    if (value->op != Op::List) return to_names(value);
    Names labels;
    for (const auto& item : value->args) labels.names.push_back(to_formula(item));
    return labels;
}

std::map<std::string, std::string> to_dictionary(const Expr& value) {
    std::map<std::string, std::string> entries;
    if (value->op == Op::None) return entries;
    for (const auto& [key, text] : to_pairs(value, "a dictionary")) entries[to_formula(key)] = to_text(text);
    return entries;
}

CallArguments::CallArguments(const Expr& call, std::string_view signature)
    : call_(call), parameters_(split(signature, ' ')) {
    std::size_t position = 0;
    for (const auto& arg : call->args) {
        const bool is_named = arg->op == Op::Keyword;
        if (!is_named &&
            (position >= parameters_.size() || parameters_[position][0] == '*' || position != given_.size()))
            refuse(arg->where, cat("{} takes no argument in this position; name it", call->name));
        const std::string& name = is_named ? arg->name : parameters_[position++];
        if (!contains(parameters_, name) && !contains(parameters_, "**"))
            Refusal(arg->where, cat("{} has no argument '{}'", call->name, name)).suggest(name, parameters_).raise();
        if (!given_.try_emplace(name, is_named ? arg->args[0] : arg).second)
            refuse(arg->where, cat("'{}' is given twice", name));
    }
}

Expr CallArguments::optional(const std::string& name) {
    auto entry = given_.extract(name);
    return entry ? entry.mapped() : ir::make({.op = Op::None});
}

Expr CallArguments::required(const std::string& name) {
    if (!given_.contains(name)) refuse(call_->where, cat("{} needs its argument '{}'", call_->name, name));
    return optional(name);
}

std::string CallArguments::text(const std::string& name, const std::string& fallback) {
    return given_.contains(name) ? to_text(optional(name)) : fallback;
}

std::string CallArguments::text_or(const std::string& name, const std::string& other_name) {
    const std::string first = text(name);
    const std::string second = text(other_name);
    return first.empty() ? second : first;
}

std::optional<Names> CallArguments::names_if_given(const std::string& name) {
    const Expr value = optional(name);
    return value->op == Op::None ? std::nullopt : std::optional(to_names(value));
}

bool CallArguments::flag(const std::string& name, bool fallback) {
    const Expr value = optional(name);
    if (value->op != Op::Boolean && value->op != Op::None) refuse_value(value, "True or False");
    return value->op == Op::None ? fallback : value->integer != 0;
}

std::pair<int, int> CallArguments::slabs() {
    const Expr value = optional("slabs");
    if (value->op == Op::None) return {0, 0};
    const auto is_count = [](const Expr& item) { return item->op == Op::Integer && fits(item->integer, Type::U16); };
    if (value->op != Op::List || value->args.size() != 2 || !all_of(value->args, is_count))
        refuse_value(value, "a pair of small counts");
    return {static_cast<int>(value->args[0]->integer), static_cast<int>(value->args[1]->integer)};
}

}  // namespace polyc::transforms
