#include "transforms/literals.h"

#include "support/scalar_types.h"

namespace polyc {

Names::Names(const std::string& comma_separated) : names(split(comma_separated, ',')) {}
Names::Names(const char* comma_separated) : Names(std::string(comma_separated)) {}

InameTags::InameTags(const std::string& comma_separated) {
    for (const auto& entry : split(comma_separated, ',')) {
        const auto parts = split(entry, ':');
        if (parts.size() != 2) refuse({}, cat("expected INAME:TAG, not '{}'", entry));
        tags.emplace_back(parts[0], parts[1]);
    }
}
InameTags::InameTags(const char* comma_separated) : InameTags(std::string(comma_separated)) {}

}  // namespace polyc

namespace polyc::transforms {
namespace {

/// The name of a List that `pair_of` made.
constexpr const char* tuple_mark = "tuple";

/// A dictionary, or a list of pairs.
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

Scalar to_scalar(const Expr& value) {
    if (value->op == Op::Float) return value->real;
    if (value->op == Op::Boolean) return value->integer != 0;
    if (value->op != Op::Integer) refuse_value(value, "a number");
    return value->type == Type::U64 ? Scalar(static_cast<std::uint64_t>(value->integer)) : Scalar(value->integer);
}

}  // namespace

Literal::Literal() : value(ir::make({.op = Op::None})) {}
Literal::Literal(const std::string& text) : value(ir::make({.op = Op::String, .name = text})) {}
Literal::Literal(const std::vector<std::string>& texts)
    : Literal(list_of(std::vector<Literal>(texts.begin(), texts.end()))) {}
Literal::Literal(const std::pair<int, int>& slabs) : Literal(pair_of(slabs.first, slabs.second)) {}
Literal::Literal(const std::map<std::string, std::string>& dictionary) : Literal(pairs_of(dictionary)) {}
Literal::Literal(const std::map<std::string, Names>& dictionary) : Literal(pairs_of(dictionary)) {}
Literal::Literal(const InameTags& tags) : Literal(pairs_of(tags.tags)) {}
Literal::Literal(const std::vector<Level>& levels) : Literal(pairs_of(levels)) {}
Literal::Literal(const std::vector<ArrayAxis>& axes)
    : Literal(list_of(mapped(axes, [](const ArrayAxis& one) {
          return list_of({one.array, one.axis, one.order});
      }))) {}
Literal::Literal(const SplitOptions& options)
    : Literal(list_of({pair_of("outer_iname", options.outer_iname), pair_of("inner_iname", options.inner_iname),
                       pair_of("outer_tag", options.outer_tag), pair_of("inner_tag", options.inner_tag),
                       pair_of("slabs", options.slabs), pair_of("within", options.within)})) {}

Literal named(const std::string& name, const Literal& value) {
    return ir::make({.op = Op::Keyword, .name = name, .args = {value.value}});
}

Literal list_of(const std::vector<Literal>& items) {
    return make(Op::List, mapped(items, &Literal::value));
}

Literal pair_of(const Literal& first, const Literal& second) {
    return ir::make({.op = Op::List, .name = tuple_mark, .args = {first.value, second.value}});
}

std::vector<ArrayAxis> to_array_axes(const Expr& value) {
    if (value->op != Op::List || value->args.empty()) refuse_value(value, "a list of arrays with their axes");
    return mapped(value->args[0]->op == Op::String ? std::vector{value} : value->args, [](const Expr& item) {
        if (item->op != Op::List || item->args.size() < 2 || item->args.size() > 3)
            refuse_value(item, R"(an array with an axis, such as ("a", 0))");
        return ArrayAxis{to_text(item->args[0]), to_integer(item->args[1]),
                         item->args.size() == 3 ? to_text(item->args[2]) : "C"};
    });
}

std::vector<Literal> to_keywords(const Expr& value) {
    if (value->op == Op::None) return {};
    return mapped(to_pairs(value, "a dictionary of arguments"),
                  [](const auto& entry) { return named(to_text(entry.first), entry.second); });
}

std::string as_written(const Expr& expr) {
    if (expr->op != Op::Call && expr->op != Op::Keyword && expr->op != Op::List) return to_string(expr);
    const std::string parts = join(expr->args, ", ", as_written);
    if (expr->op == Op::Call) return cat("{}({})", expr->name, parts);
    if (expr->op == Op::Keyword) return cat("{}={}", expr->name, parts);
    return expr->name == tuple_mark ? cat("({})", parts) : cat("[{}]", parts);
}

void refuse_value(const Expr& value, std::string_view expected) {
    refuse(value->where, cat("expected {}, not {}", expected, to_string(value)));
}

std::string to_text(const Expr& value) {
    if (value->op == Op::None) return "";
    if (value->op != Op::String) refuse_value(value, "a string");
    return value->name;
}

std::string to_formula(const Expr& value) {
    return value->op == Op::Integer || value->op == Op::Float ? to_string(value) : to_text(value);
}

std::vector<std::string> to_texts(const Expr& value) {
    if (value->op == Op::String) return {value->name};
    return to_names(value).names;
}

std::int64_t to_integer(const Expr& value) {
    if (value->op != Op::Integer || value->type) refuse_value(value, "an integer");
    return value->integer;
}

bool to_flag(const Expr& value) {
    if (value->op != Op::Boolean && value->op != Op::None) refuse_value(value, "True or False");
    return value->integer != 0;
}

Names to_names(const Expr& value) {
    if (value->op == Op::String || value->op == Op::None) return to_text(value);
    if (value->op != Op::List) refuse_value(value, "a name or a list of names");
    Names names;
    for (const auto& item : value->args) names.names.push_back(to_text(item));
    return names;
}

Names to_labels(const Expr& value) {
    if (value->op != Op::List) return to_names(value);
    Names labels;
    for (const auto& item : value->args) labels.names.push_back(to_formula(item));
    return labels;
}

std::pair<int, int> to_slabs(const Expr& value) {
    const auto is_count = [](const Expr& item) { return item->op == Op::Integer && fits(item->integer, Type::U16); };
    if (value->op != Op::List || value->args.size() != 2 || !all_of(value->args, is_count))
        refuse_value(value, "a pair of small counts");
    return {static_cast<int>(value->args[0]->integer), static_cast<int>(value->args[1]->integer)};
}

std::vector<Level> to_levels(const Expr& value) {
    std::vector<Level> levels;
    for (const auto& [length, tag] : to_pairs(value, "a list of (length, tag)"))
        levels.push_back({length->op == Op::None ? std::nullopt : std::optional(to_integer(length)), to_text(tag)});
    return levels;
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

std::map<std::string, std::string> to_dictionary(const Expr& value) {
    std::map<std::string, std::string> entries;
    if (value->op == Op::None) return entries;
    for (const auto& [key, text] : to_pairs(value, "a dictionary")) entries[to_formula(key)] = to_text(text);
    return entries;
}

std::vector<std::pair<std::string, Names>> to_name_lists(const Expr& value) {
    std::vector<std::pair<std::string, Names>> lists;
    for (const auto& [key, names] : to_pairs(value, "a dictionary")) lists.emplace_back(to_text(key), to_names(names));
    return lists;
}

std::map<std::string, Scalar> to_numbers(const Expr& value) {
    std::map<std::string, Scalar> numbers;
    for (const auto& [key, number] : to_pairs(value, "a dictionary")) numbers[to_text(key)] = to_scalar(number);
    return numbers;
}

}  // namespace polyc::transforms
