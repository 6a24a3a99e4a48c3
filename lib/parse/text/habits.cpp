#include "parse/text/lexer.h"

namespace polyc::parse {

std::string_view advice_on_habit(const TokenStream& tokens) {
    const Token& next = tokens.peek();
    const Token& after = tokens.peek(1);
    if (next.is("[") && tokens.previous().is("]")) return "all subscripts go in one pair of brackets, as in a[i, j]";
    if (next.is("?")) return "a choice is written 'a if condition else b'";
    if (next.is("!")) return "a negation is written 'not condition'";
    if (next.is("=")) return "'==' compares, and a line assigns only once";
    if (next.is(";")) return "each instruction has a line of its own, with no ';'";
    if (next.is("in")) return "'for' takes only inames; a 'domain' line gives their ranges";
    if (next.is("if") && tokens.previous().is("else")) return "write 'elif'";
    if (next.is(".") || (next.kind == Token::Kind::Name && after.is(".")))
        return "functions and transforms have no prefix such as 'np.' or 'lp.'";
    if (next.is("//") || (next.is("/") && after.is("*")) ||
        (next.kind == Token::Kind::Name && tokens.previous(2).is("//")))
        return "a comment starts with '#'";
    return "";
}

}  // namespace polyc::parse
