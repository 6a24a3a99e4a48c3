#include "capi/literals.h"

#include <span>

#include "capi/boundary.h"
#include "ir/types/scalars.h"

namespace polyc::capi {
namespace {

/// Removes one literal, with its parts, from the front of `rest`.
Expr take_literal(std::span<const polyc_literal>& rest, std::size_t depth, std::size_t deepest) {
    if (rest.empty()) refuse({}, "the literals end before a list, a dictionary or a keyword does");
    if (depth > deepest) refuse({}, cat("an argument is nested more than {} deep", deepest));
    const polyc_literal& literal = rest.front();
    rest = rest.subspan(1);
    const auto text = [&] {
        require(literal.as.text, "text");
        return std::string(literal.as.text);
    };
    const auto parts = [&](std::uint64_t count) {
        std::vector<Expr> taken;
        while (taken.size() < count) taken.push_back(take_literal(rest, depth + 1, deepest));
        return taken;
    };
    switch (literal.kind) {
        case POLYC_NONE: return ir::make({.op = Op::None});
        case POLYC_SIGNED: return ir::to_literal(literal.as.i64);
        case POLYC_UNSIGNED: return ir::to_literal(literal.as.u64);
        case POLYC_REAL: return ir::to_literal(literal.as.f64);
        case POLYC_TRUTH: return ir::boolean(literal.as.i64 != 0);
        case POLYC_TEXT: return ir::make({.op = Op::String, .name = text()});
        case POLYC_LIST: return ir::make(Op::List, parts(literal.count));
        case POLYC_DICT: return ir::make(Op::Dict, parts(std::uint64_t{2} * literal.count));
        case POLYC_KEYWORD:
            if (depth > 0) refuse({}, "a keyword can only name a whole argument");
            return ir::make({.op = Op::Keyword, .name = text(), .args = parts(1)});
        default: refuse({}, cat("{} is no polyc_literal_kind", literal.kind));
    }
}

}  // namespace

std::vector<Expr> read_literals(const polyc_literal* literals, std::size_t count, std::size_t deepest) {
    if (count > 0) require(literals, "literals");
    std::vector<Expr> trees;
    for (std::span rest(literals, count); !rest.empty();) trees.push_back(take_literal(rest, 0, deepest));
    return trees;
}

}  // namespace polyc::capi
