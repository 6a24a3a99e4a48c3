#include "parse/text/option_parser.h"

#include "parse/text/expression_parser.h"

namespace polyc::parse {
namespace {

using Kind = Token::Kind;

/// The items of an option such as `dep=a:b*`. They are words, not expressions.
std::vector<Name> parse_option_items(TokenStream& tokens) {
    std::vector<Name> items(1);
    while (!tokens.peek().is(",") && !tokens.peek().is("}")) {
        const Token& token = tokens.take();
        Name& item = items.back();
        if (token.is(":")) {
            items.emplace_back();
            continue;
        }
        if (token.kind == Kind::String || token.ends_line() ||
            (item.where && item.where.end != token.where.begin && item.text != "*"))
            refuse(token.where, "expected ':', ',' or '}'");
        item.text += token.text;
        item.where = item.where ? item.where.through(token.where) : token.where;
    }
    std::erase_if(items, [](const Name& item) { return item.text.empty(); });
    return items;
}

/// Drops a mark such as the `*` of `dep=*a`, and says whether it was there.
bool take_mark(std::vector<Name>& items, char mark) {
    if (items.empty() || items[0].text[0] != mark) return false;
    items[0].text.erase(0, 1);
    if (items[0].text.empty()) items.erase(items.begin());
    return true;
}

[[noreturn]] void refuse_option(const Token& key) {
    if (key.is("dep_query"))
        Refusal(key.where, cat("polyc does not support the option '{}'", key.text))
            .help("list ids or globs in dep=")
            .raise();
    Refusal(key.where, cat("there is no instruction option '{}'", key.text))
        .suggest(key.text, {"id", "id_prefix", "dep", "inames", "tags", "atomic"})
        .raise();
}

void parse_option(TokenStream& tokens, Options& options) {
    // They can only relax or order what polyc works out exactly, so they are accepted and change nothing.
    static const std::vector<std::string_view> hints = {"priority", "nosync", "nosync_query", "init",
                                                        "mem_kind", "groups", "conflicts"};
    const Token& key = tokens.expect_name("an option such as id or dep");
    if (key.is("if")) {
        tokens.expect("=");
        do {
            options.conditions.push_back(parse_expression(tokens));
        } while (tokens.take_if(":"));
        return;
    }
    std::vector<Name> items = tokens.take_if("=") ? parse_option_items(tokens) : std::vector<Name>();
    if (key.is("id") || key.is("id_prefix")) {
        if (items.size() != 1 || !is_identifier(items[0].text)) refuse(key.where, cat("{} takes one name", key.text));
        if (key.is("id")) options.id = items[0];
        if (key.is("id_prefix")) options.id_prefix = items[0].text;
    } else if (key.is("dep")) {
        options.dependencies_are_final |= take_mark(items, '*');
        append(options.dependencies, items);
    } else if (key.is("inames")) {
        if (!take_mark(items, '+')) {
            options.inames.clear();
            options.inames_are_final = true;
        }
        append(options.inames, items);
    } else if (key.is("dup")) {
        append(options.duplicates, items);
    } else if (key.is("atomic")) {
        options.is_atomic = true;
    } else if (key.is("tags")) {
        for (const auto& item : items) options.tags.push_back(item.text);
    } else if (!contains(hints, key.text)) {
        refuse_option(key);
    }
}

}  // namespace

Options parse_options(TokenStream& tokens, Options inherited) {
    tokens.expect("{");
    while (!tokens.take_if("}")) {
        parse_option(tokens, inherited);
        if (!tokens.peek().is("}")) tokens.expect(",");
    }
    return inherited;
}

}  // namespace polyc::parse
