#include "transforms/calls.h"

#include "ir/kernel/verify.h"
#include "parse/text/expression_parser.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

/// Each kind of parameter, with a function that refuses the literals of other kinds.
const std::map<std::string, void (*)(const Expr&)> parameter_kinds = {
    {"text", [](const Expr& value) { to_text(value); }},
    {"texts", [](const Expr& value) { to_texts(value); }},
    {"formula", [](const Expr& value) { to_formula(value); }},
    {"formula_or_false", [](const Expr& value) { to_formula(is_false(value) ? Literal().value : value); }},
    {"integer", [](const Expr& value) { to_integer(value); }},
    {"flag", [](const Expr& value) { to_flag(value); }},
    {"names", [](const Expr& value) { to_names(value); }},
    {"labels", [](const Expr& value) { to_labels(value); }},
    {"slabs", [](const Expr& value) { to_slabs(value); }},
    {"dictionary", [](const Expr& value) { to_dictionary(value); }},
    {"name_lists", [](const Expr& value) { to_name_lists(value); }},
    {"numbers", [](const Expr& value) { to_numbers(value); }},
    {"array_axes", [](const Expr& value) { to_array_axes(value); }},
    {"keywords", [](const Expr& value) { to_keywords(value); }},
    // These four hold tags of inames.
    {"tag", [](const Expr& value) { to_text(value); }},
    {"tag_dictionary", [](const Expr& value) { to_dictionary(value); }},
    {"iname_tags", [](const Expr& value) { to_tags(value); }},
    {"levels", [](const Expr& value) { to_levels(value); }},
    // The implementation checks the first. The second is a parameter of Loopy's that polyc does not support.
    {"any", [](const Expr& /*value*/) {}},
    {"none", [](const Expr& /*value*/) {}},
};

std::map<std::string, Declaration>& registry() {
    static std::map<std::string, Declaration> all;
    return all;
}

/// By the names of their parameters.
std::map<std::string, Expr> given_arguments(const Expr& call, const std::vector<Parameter>& parameters) {
    const std::vector<std::string> names = mapped(parameters, &Parameter::name);
    std::map<std::string, Expr> given;
    std::size_t position = 0;
    for (const auto& arg : call->args) {
        const bool is_named = arg->op == Op::Keyword;
        if (!is_named && (position >= names.size() || names[position][0] == '*' || position != given.size()))
            refuse(arg->where, cat("{} takes no argument in this position; name it", call->name));
        const std::string& name = is_named ? arg->name : names[position++];
        if (name.starts_with('*') || (!contains(names, name) && !contains(names, "**")))
            Refusal(arg->where, cat("{} has no argument '{}'", call->name, name)).suggest(name, names).raise();
        if (!given.try_emplace(name, is_named ? arg->args[0] : arg).second)
            refuse(arg->where, cat("'{}' is given twice", name));
    }
    return given;
}

/// Whether a call speaks of `X_outer` or `X_inner`, which only the choice of an axis for the `l.auto` loop X would
/// make.
bool names_part_of_automatic_loop(const ir::Kernel& kernel, const Expr& call) {
    std::string text;
    visit(call, [&](const Expr& node) { text += node->op == Op::String ? node->name + ' ' : ""; });
    std::replace_if(
        text.begin(), text.end(), [](char c) { return contains(std::string_view(",:()[]{}"), c); }, ' ');
    const NameSet words = to_name_set(split(text, ' '));
    return any_of(kernel.inames, [&](const auto& entry) {
        const auto is_missing = [&](const std::string& part) { return words.contains(part) && !kernel.has_name(part); };
        return entry.second.tag.kind == ir::Tag::Kind::AnyThread && !words.contains(entry.first) &&
               (is_missing(entry.first + "_outer") || is_missing(entry.first + "_inner"));
    });
}

}  // namespace

std::vector<Parameter> parameters_of(const char* signature) {
    parse::TokenStream tokens(parse::make_source("<declaration>", signature));
    tokens.take();
    tokens.expect("(");
    std::vector<Parameter> parameters;
    for (; !tokens.take_if(")"); tokens.take_if(",")) {
        Parameter& parameter = parameters.emplace_back();
        parameter.is_unused = tokens.take_if("unused");
        parameter.name = tokens.take().text;
        parameter.kind = tokens.take_if(":") ? tokens.take().text : "none";
        if (tokens.take_if("=")) parameter.fallback = parse_expression(tokens);
        if (parameter.name[0] == '*' || (parameter.fallback && parameter.fallback->name == "None"))
            parameter.fallback = Literal().value;
        if (!parameter_kinds.contains(parameter.kind)) fail_internal(cat("a kind is unknown in {}", signature));
    }
    return parameters;
}

Call::Call(const Expr& call, const char* signature) : call_(call) {
    // A lock could be held at a fork, so each thread parses a signature once.
    thread_local std::map<std::string, std::vector<Parameter>> parsed;
    std::vector<Parameter>& parameters = parsed[signature];
    if (parameters.empty()) parameters = parameters_of(signature);
    std::map<std::string, Expr> given = given_arguments(call, parameters);
    for (const auto& parameter : parameters) {
        const auto entry = given.extract(parameter.name);
        if (!entry && !parameter.fallback)
            refuse(where(), cat("{} needs its argument '{}'", call->name, parameter.name));
        const bool is_given =
            entry && (entry.mapped()->op != Op::None || !parameter.fallback || parameter.kind == "tag");
        arguments_.emplace_back(parameter, is_given ? entry.mapped() : parameter.fallback);
    }
    if (!parameters.empty() && parameters.back().name == "**") arguments_.back().second = pairs_of(given).value;
}

void Call::check_kinds() const {
    for (const auto& [parameter, given] : arguments_) {
        if (parameter.kind == "none" && given->op != Op::None)
            refuse(given->where, cat("polyc's {} does not support '{}'", call_->name, parameter.name));
        if (given != parameter.fallback) parameter_kinds.at(parameter.kind)(given);
    }
}

std::vector<std::string> Call::tags() const {
    std::vector<std::string> tags;
    for (const auto& [parameter, given] : arguments_) {
        if (parameter.kind == "tag") tags.push_back(to_text(given));
        if (parameter.kind == "tag_dictionary")
            for (const auto& entry : to_dictionary(given)) tags.push_back(entry.second);
        if (parameter.kind == "iname_tags")
            for (const auto& entry : to_tags(given).tags) tags.push_back(entry.second);
        if (parameter.kind == "levels")
            for (const auto& level : to_levels(given)) tags.push_back(level.tag);
    }
    return tags;
}

const Expr& Call::value(std::string_view name) const {
    for (const auto& [parameter, given] : arguments_)
        if (parameter.name == name) return given;
    fail_internal(cat("{} declares no parameter '{}'", call_->name, name));
}

std::optional<Names> Call::names_if_given(std::string_view name) const {
    return value(name)->op == Op::None ? std::nullopt : std::optional(names(name));
}

Declaration::Declaration(const char* signature, Implementation implementation, const char* help, Traits traits)
    : signature(signature), implementation(implementation), help(help), traits(traits) {
    if (!registry().emplace(split(signature, '(')[0], *this).second)
        fail_internal(cat("{} is declared twice", signature));
}

const std::map<std::string, Declaration>& declarations() {
    return registry();
}

const Declaration& require_transform(const Expr& call) {
    if (const auto found = registry().find(call->name); found != registry().end()) return found->second;
    const Location name{call->where.source, call->where.begin,
                        call->where.begin + static_cast<std::uint32_t>(call->name.size())};
    Refusal(name, cat("there is no transform '{}'", call->name)).suggest(call->name, keys(registry())).raise();
}

Expr make_call(const std::string& name, const std::vector<Literal>& arguments, const Location& at) {
    return ir::make({.op = Op::Call, .name = name, .args = list_of(arguments).value->args, .where = at});
}

void apply_call(ir::Kernel& kernel, const Expr& call) {
    const Declaration& transform = require_transform(call);
    const Call matched(call, transform.signature);
    located_at(call->where, [&] {
        matched.check_kinds();
        if (names_part_of_automatic_loop(kernel, call)) assign_automatic_axes(kernel);
        transform.implementation(kernel, matched);
        ir::verify_if_asked(kernel);
    });
}

bool changes_signature(const ir::Kernel& kernel, const Expr& call) {
    const Declaration& transform = require_transform(call);
    if (transform.traits.reshapes == nullptr) return transform.traits.changes_signature;
    const auto is_argument = [&](const std::string& name) { return contains(kernel.arguments, name); };
    return has_node(Call(call, transform.signature).value(transform.traits.reshapes), [&](const Expr& node) {
        return node->op == Op::String && any_of(to_names(node).names, is_argument);
    });
}

bool may_tag_vectors(const Expr& call) {
    const Declaration& transform = require_transform(call);
    const auto tags = located_at(call->where, [&] { return Call(call, transform.signature).tags(); });
    return transform.traits.chooses_tags || contains(tags, to_string(ir::Tag{ir::Tag::Kind::Vector}));
}

}  // namespace polyc::transforms
