#pragma once

#include <polyc/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/containers.h"
#include "support/diagnostics.h"

namespace polyc::ir {

// clang-format off
enum class Op {
    Integer, Float, Boolean,
    Variable,  ///< An integer that sets can speak of: an iname or a parameter. From the parser, any name.
    Element,   ///< A read or write of data: `name[args]`, or a scalar if there are no `args`.
    Call,      ///< A function `name(args)`.
    Cast,      ///< `args[0]` as `type`, or as the type of the variable `name`.
    RuleUse,   ///< The rule `name`, with its body in `args[0]`, applied to the other `args`.
    Reduce,    ///< The reduction `name` over the inames in the List `args[0]`, of the other `args`.
    Select,    ///< `args[1] if args[0] else args[2]`
    Negate, Not, BitNot,
    Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Power, Minimum, Maximum,
    ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
    Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual, And, Or,
    Exists,    ///< Only in domains: the names in the List `args[0]` can be chosen so that `args[1]` holds.
    // Only in the arguments of a schedule's calls. A Dict alternates keys and values; a Keyword is `name=args[0]`.
    String, None, List, Dict, Keyword, Slice,
    // Only in generated code.
    Lane,      ///< Lane `args[1]` of the vector `args[0]`.
    InRange,   ///< `args[0]`, a subscript of the array `name` that should be below `args[1]`.
    Resized,   ///< The index `args[0]` as a signed integer of `integer` bits. Index arithmetic on it has as many.
    Checked,   ///< The same, but the kernel stops with the message `name` if the index does not fit.
};
// clang-format on

struct Node;
/// Immutable, so subtrees are shared.
using Expr = std::shared_ptr<const Node>;

/// Ties a node to the unscheduled kernel, which fixes its type and its kind of arithmetic. See ir/types/origins.h.
struct Origin {
    /// Of the node there whose value this one has. It is 0 if there is none.
    std::uint32_t number = 0;
    /// A transform has put it in that node's place, so its own form says nothing of its type.
    bool is_stand_in = false;
    /// It holds unsigned arithmetic that wraps, so it is no index, even once substitution has made it look like one.
    bool wraps = false;
    /// As a value, it has the type of this literal, and adapts if that does. Null if its form gives it its type.
    Expr typed_like;
};

struct Node {
    Op op = Op::None;
    std::string name;
    std::int64_t integer = 0;
    double real = 0;
    /// A Cast's target, a literal's type if it is not to adapt, and every node's type after `assign_types`.
    std::optional<Type> type;
    std::vector<Expr> args;
    /// Of an Element: hidden leading subscripts that say which lifetime of the cell it means. See
    /// schedule/meaning/lifetimes.h.
    std::vector<Expr> version;
    Location where;
    Origin origin;
    std::uint32_t depth = 1;
    std::uint32_t size = 1;
};

/// Refuses an expression that is past the limits, which is what lets every pass recurse freely.
Expr make(Node node);
Expr make(Op op, std::vector<Expr> args, const Location& where = {});
Expr integer(std::int64_t value, const Location& where = {});
Expr boolean(bool value);
Expr variable(const std::string& name, const Location& where = {});
Expr element(const std::string& name, std::vector<Expr> indices = {}, const Location& where = {});
Expr cast(const Expr& value, Type type);
/// `op` over the items, from the left. Null if there are none.
Expr fold(Op op, const std::vector<Expr>& items);

/// The same node with one member changed, as in `with(cell, &Node::name, "y")`.
template <class Member>
Expr with(const Expr& expr, Member Node::*member, std::type_identity_t<Member> value) {
    Node node = *expr;
    node.*member = std::move(value);
    return make(std::move(node));
}
inline Expr with_args(const Expr& expr, std::vector<Expr> args) {
    return with(expr, &Node::args, std::move(args));
}
inline Expr with_version(const Expr& expr, std::vector<Expr> version) {
    return with(expr, &Node::version, std::move(version));
}
inline Expr with_type(const Expr& expr, Type type) {
    return with(expr, &Node::type, type);
}
inline Expr with_origin(const Expr& expr, Origin origin) {
    return with(expr, &Node::origin, std::move(origin));
}
/// `replacement`, with the type that `original` has. Whatever replaces a part of a value goes through this.
Expr in_place_of(const Expr& original, const Expr& replacement);

// These drop zeros, ones and constant conditions.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr conjunction(const std::vector<Expr>& conditions);
Expr negation(const Expr& condition);
/// `0 <= index and index < extent`
Expr is_within(const Expr& index, const Expr& extent);

inline bool is_comparison(Op op) {
    return op >= Op::Less && op <= Op::NotEqual;
}
/// Whether its result may not fit a type that holds its operands.
inline bool can_overflow(Op op) {
    return op == Op::Add || op == Op::Subtract || op == Op::Multiply || op == Op::Negate || op == Op::ShiftLeft;
}
inline bool is_integer(const Expr& expr, std::int64_t value) {
    return expr->op == Op::Integer && expr->integer == value;
}
/// A literal above the range of i64, which is held as its bits.
inline bool is_huge(const Expr& expr) {
    return expr->op == Op::Integer && expr->type == Type::U64 && expr->integer < 0;
}

/// Compares structure, versions included, but not locations or origins.
bool same(const Expr& a, const Expr& b);
bool same(const std::vector<Expr>& a, const std::vector<Expr>& b);

/// Visits each node before its arguments. Versions are left out.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
bool has_node(const Expr& expr, const std::function<bool(const Expr&)>& test);
bool has_node(const Expr& expr, Op op);
/// The names of its Variable nodes.
NameSet variables_in(const Expr& expr);
/// Those of them that no reduction inside it binds.
NameSet free_variables_in(const Expr& expr);

/// Rebuilds from the leaves up, versions included. `rewriter` returns a node's replacement, or the node.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rewriter);
using Substitution = std::map<std::string, Expr>;
Expr substitute(const Expr& expr, const Substitution& variables);

/// What a rule's body calls its argument number `position`.
std::string rule_parameter(const std::string& rule, std::size_t position);
inline bool is_rule_parameter(const std::string& name) {
    return name.find('#') != std::string::npos;
}
/// The body of a RuleUse, with its arguments put in.
Expr apply_rule(const Expr& use);
Expr inline_rules(const Expr& expr);

/// As the .knl language spells it.
std::string to_string(const Expr& expr);
std::string to_string(const std::vector<Expr>& exprs);
std::string_view operator_symbol(Op op);

}  // namespace polyc::ir

namespace polyc {
// Every layer from here up speaks of these.
using ir::Expr;
using ir::Op;
}  // namespace polyc
