#include "ir/exact.h"

namespace polyc::ir {

bool is_index_arithmetic(const Expr& typed) {
    const Op op = typed->op;
    return !typed->type && (op == Op::Variable || (op == Op::Call && typed->name == "abs") || op == Op::Select ||
                            op == Op::Negate || (op >= Op::Add && op <= Op::BitAnd));
}

bool is_iname_value(const Expr& typed, Type iname_type) {
    return typed->op == Op::Cast && typed->type == iname_type && is_index_arithmetic(typed->args[0]);
}

Exact exact_quotient(Exact a, Exact b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::string iname_overflow_message(const std::string& iname, Type type) {
    return cat(
        "the iname '{0}' is used as a value, and data bounds take it past the range of {1}: write {2}({0}), or "
        "let the loop count from 0",
        iname, type_name(type), type == Type::I32 ? "i64" : "u64");
}

}  // namespace polyc::ir
