#pragma once

// What a Set holds. Most intersections and unions are only made to ask whether they are empty, which omega.h can mostly
// tell. So a formula only notes them, and has isl work them out once something else is asked.

#include "domain/omega.h"

namespace polyc {

/// Null stands for the formula that is always true.
using SharedFormula = std::shared_ptr<const Formula>;

class Formula {
  public:
    enum class Operator { And, Or };

    explicit Formula(SharedSet set);
    explicit Formula(Polyhedron piece);
    /// Both must be local, and neither null.
    Formula(Operator op, SharedFormula first, SharedFormula second);

    /// The formula itself if it was made under this budget, or else a copy. Only a local one may be asked anything,
    /// since it keeps its answers. No query may be open.
    static SharedFormula local(const SharedFormula& formula);
    static SharedFormula joined(Operator op, const SharedFormula& first, const SharedFormula& second);

    /// In the current context. No query may be open.
    const SharedSet& in_isl() const;

    // These have no answer where it takes isl to find one.
    std::optional<bool> is_empty() const;
    std::optional<bool> implies(const Formula& other) const;
    std::optional<Interval> ends_of(const std::string& name) const;

  private:
    using Union = std::vector<Intersection>;

    /// Nothing if it has too many, or too large numbers. Some may be empty.
    const std::optional<Union>& pieces() const;
    std::optional<Union> read_pieces() const;
    std::optional<Union> join_pieces() const;

    // It is a set of isl's, one piece, or two formulas.
    SharedSet given_;
    std::optional<Polyhedron> piece_;
    SharedFormula first_;
    SharedFormula second_;
    Operator op_ = Operator::And;
    std::size_t size_ = 1;
    /// The context of its budget, if it has one. Only that budget's thread touches what follows.
    std::shared_ptr<IslContext> home_ = current_home();

    mutable SharedSet in_isl_;
    mutable std::vector<Polyhedron> read_;
    mutable bool knows_pieces_ = false;
    mutable std::optional<Union> pieces_;

    static std::shared_ptr<IslContext> current_home();
};

}  // namespace polyc
