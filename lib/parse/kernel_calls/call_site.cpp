#include "parse/kernel_calls/call_site.h"

namespace polyc::parse {

std::string CallSite::prefix() const {
    std::size_t length = std::min<std::size_t>(callee.name.size(), 4);
    while (length < callee.name.size() && (static_cast<unsigned char>(callee.name[length]) & 0xc0U) == 0x80U) ++length;
    return callee.name.substr(0, length) + "_";
}

Expr CallSite::as_value(const Expr& index) const {
    return rewrite(index, [&](const Expr& node) {
        const bool is_data =
            node->op == Op::Variable && !kernel.inames.contains(node->name) && !kernel.is_parameter(node->name);
        return is_data ? ir::element(node->name, {}, call.where) : node;
    });
}

void CallSite::refuse_argument(const ir::Variable& parameter, const Location& where, std::string message) const {
    Refusal(where, std::move(message))
        .note(parameter.where, cat("this is '{}' in '{}'", parameter.name, callee.name))
        .raise();
}

std::string placeholder(const std::string& argument) {
    return "#" + argument;
}

}  // namespace polyc::parse
