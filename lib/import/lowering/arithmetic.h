#pragma once

// C's operators and library functions, in .knl's terms.

#include "import/program.h"

namespace polyc::import {

/// A number that C computes.
struct Value {
    Expr expr;  ///< Gives it, once converted to `type`.
    Type type = Type::I32;
    /// The same in exact arithmetic on inames and parameters, if that is known. Subscripts, bounds and conditions use
    /// this, since it is what the legality check can reason about. For an unsigned type it is only congruent.
    Expr index;
    std::vector<Expr> provided;  ///< The conditions under which `index` is right.
};

Value integer_value(std::int64_t number, Type type = Type::I32);
/// `value`, whose index rests on that of `source`.
Value with_index_of(const Value& source, Value value);

class Arithmetic {
  public:
    /// `depth` counts the loops and conditions around the current statement.
    Arithmetic(Program& program, const int& depth) : program_(program), depth_(depth) {}

    /// What the loops and conditions around the current statement say.
    Set known;
    Set loops;  ///< What the loops alone say.

    void enter(const std::string& iname);
    /// Adds what its type says of a parameter.
    void limit_parameter(const std::string& name);
    bool proves(const Expr& condition) const;
    /// True or False if the conditions around say so, and else itself.
    Expr decided(const Expr& condition) const;
    /// Assumes sizes at which `condition` holds at all `points`. False if there are none.
    bool require(const Expr& condition, const Set& points);

    /// The conditions under which the value's index equals it.
    static std::vector<Expr> conditions_of(const Value& value);
    /// That index, if the conditions hold here, or fail only at huge sizes, which are then assumed away. Else null.
    /// With `insists`, it also assumes that what it is divided by is positive.
    Expr exact_index(const Value& value, bool insists = false);
    Expr subscript(const Value& value);
    Expr condition(const Value& value);
    /// With the value's conversion made explicit.
    Expr settled(const Value& value) const;
    bool is_natural(const Expr& index) const;
    /// The Size that holds a quotient or a remainder of parameters.
    Expr size_for(const Expr& division, const std::string& like, Type type);
    /// Gives a Size that a variable is set to the name of that variable.
    Value named(Value value, const std::string& name);

    Value convert(const Value& value, Type type) const;
    Value unary(std::string_view op, const Value& operand);
    /// The operands have one type, except for a shift. Not for `&&` and `||`.
    Value binary(std::string_view op, const Value& a, const Value& b);
    Value select(const Expr& condition, const Value& a, const Value& b) const;
    /// 1 or 0.
    static Value truth(const Expr& condition);
    /// Nothing if .knl has no such function.
    std::optional<Value> call(std::string name, std::vector<Value> arguments, Type result);

  private:
    Value compare(Op op, const Value& a, const Value& b);
    Value divide(Op op, const Value& a, const Value& b);
    Value with_quotient(const Value& result, Op op, const Value& a, const Value& b);
    Value shift(Op op, const Value& a, const Value& count) const;
    Value apply(const Expr& operation, const std::vector<Value>& operands, Type type) const;
    Expr wrapping(const Value& value) const;

    Program& program_;
    const int& depth_;
    Set limits_;
};

}  // namespace polyc::import
