#pragma once

// The type rules of the language.

#include "ir/kernel.h"

namespace polyc::ir {

/// The type that a value of this type is computed with.
Type widened(Type type);

/// Gives a type to an argument, a temporary or a type variable. Refuses one that contradicts the kernel.
void bind_type(Kernel& kernel, const std::string& name, Type type);

/// Gives every variable a type. Refuses if an input has none. A scheduled kernel gets the types of its unscheduled one.
void infer_types(Kernel& kernel, Type iname_type);

/// Makes the types of expressions explicit, in a kernel whose variables all have one.
///
/// Subscripts and affine conditions that use no data are *index arithmetic*: exact, and left without types. In the
/// rest every node gets its type, and each conversion becomes a Cast. The operand of a Cast may be an index.
class Typer {
  public:
    /// `iname_type` is what inames are where they are used as values.
    Typer(const Kernel& kernel, Type iname_type) : kernel_(kernel), iname_type_(iname_type) {}

    /// The value as it is stored in a cell of type `type`.
    Expr value_as(const Expr& expr, Type type) const;
    /// The type that it has before it meets another value.
    Type type_of(const Expr& expr) const { return type(expr).type; }
    Expr condition(const Expr& expr) const;
    /// An Element.
    Expr cell(const Expr& expr) const;
    /// All that an instruction computes: its predicates, its targets, and its values as they are stored.
    std::vector<Expr> expressions(const Instruction& instruction) const;
    /// A literal that has the type of `expr`, and that adapts as it does.
    Expr literal_like(const Expr& expr) const;
    /// The value of an Update's first accumulator after it.
    Expr fold(Reduction reduction, const Expr& accumulator, const Expr& value) const;
    /// What an accumulator of an instruction's reduction starts from.
    Expr start_value(const Instruction& instruction, std::size_t accumulator, Type type) const;
    /// The narrowest types of accumulators that hold a combiner's identity, `values`, and all that it makes of them.
    std::vector<Type> tuple_types(const Combiner& combiner, const std::vector<Expr>& values) const;

  private:
    friend void infer_types(Kernel& kernel, Type iname_type);

    /// A literal has no type until it meets one.
    struct Typed {
        Expr expr;
        Type type;
        bool adapts = false;
    };

    Typed type(const Expr& expr) const;
    Typed type_stand_in(const Expr& expr) const;
    Typed type_call(const Expr& expr) const;
    Typed type_parts(const Typed& call) const;
    Typed type_operator(const Expr& expr) const;
    Typed combine(const Expr& expr, std::vector<Typed> operands, bool needs_float) const;
    static Type common_type(const Typed& a, const Typed& b);
    Expr convert(const Typed& value, Type type) const;
    Expr convert_complex(const Typed& value, Type type) const;
    bool may_be_too_large(const Expr& typed) const;

    const Kernel& kernel_;
    Type iname_type_;
};

/// What a reduction's accumulators start from.
Expr identity(Reduction reduction, std::size_t accumulator, Type type);

}  // namespace polyc::ir
