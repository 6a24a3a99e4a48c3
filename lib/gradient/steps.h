#pragma once

// The steps from a kernel to the text of its gradient, in their order.

#include "gradient/equations.h"
#include "gradient/terms.h"

namespace polyc::autodiff {

/// Finds which names hold floats. Refuses complex numbers.
void find_types(System& system);
/// Finds the write that each read sees, and gives each instruction its equation.
System with_forward_equations(System empty);

enum class Inlining {
    ToShowFactors,  ///< A sum with several readers stays, so that its operands share one gradient.
    ToSaveMemory,
};
/// Replaces an array by its formula, unless that would repeat much work.
void inline_equations(System& system, const Names& wanted, Inlining purpose);

/// What spares the backward pass from computing the forward pass again.
class Shortcuts {
  public:
    /// Marks as constant each maximum that only keeps exponentials in range.
    explicit Shortcuts(System& system);

    /// The term, with an output in place of the factors that it is the product of. It is evaluated in `domain`.
    Term shortened(Term term, const Set& domain) const;
    /// Once the backward equations are there, reads from the outputs all the values that they hold.
    void recall_values() const;

  private:
    struct Product {
        Equation output;
        Term term;
    };

    void find_logarithm_of_sum(const Equation& peak, const NameSet& scaled);

    System& system_;
    std::vector<Product> products_;
    ir::Substitution recalled_;  ///< Values, by their equations' names.
};

void add_backward_equations(System& system, const Shortcuts& shortcuts);

/// The lines of a kernel, without their first indentation.
struct Body {
    Names domains;
    Names temporaries;
    Names statements;
    NameSet mentioned;  ///< The arrays, scalars and type variables that they use.
};
/// In the notation of domains, with the two ends of each of the inames in one chain.
std::string constraints_text(const Set& set, const Names& inames);
Body write_body(System& system, const Names& wanted);
std::string write_kernel(System& system, const Body& body);

}  // namespace polyc::autodiff
