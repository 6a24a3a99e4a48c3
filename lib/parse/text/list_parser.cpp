#include "parse/text/list_parser.h"

#include "support/limits.h"

namespace polyc::parse {

void require_at_most(std::size_t count, std::size_t limit, const Location& where, std::string_view things) {
    if (count > limit) refuse(where, cat("this is over the limit of {} {}", limit, things));
}

Name take_name(TokenStream& tokens, std::string_view what) {
    const Token& token = tokens.expect_name(what);
    return {std::string(token.text), token.where};
}

std::vector<Name> take_names(TokenStream& tokens, std::string_view what) {
    std::vector<Name> names = {take_name(tokens, what)};
    while (tokens.take_if(",")) names.push_back(take_name(tokens, what));
    require_at_most(names.size(), limits::list_length, names.back().where, "names in one list");
    return names;
}

std::vector<Name> take_bracketed_names(TokenStream& tokens, std::string_view what) {
    tokens.expect("[");
    std::vector<Name> names = tokens.peek().is("]") ? std::vector<Name>() : take_names(tokens, what);
    tokens.expect("]");
    return names;
}

}  // namespace polyc::parse
