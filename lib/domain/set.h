#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "domain/affine.h"
#include "support/containers.h"

struct isl_set;

namespace polyc {

class Formula;

/// Either end is absent if there is none.
struct Interval {
    std::optional<std::int64_t> low;
    std::optional<std::int64_t> high;

    bool is_bounded() const { return low && high; }
    bool within(std::int64_t first, std::int64_t last) const { return low && high && *low >= first && *high <= last; }
    /// How many integers it holds, if it is bounded.
    std::optional<std::int64_t> length() const;
    Interval joined(const Interval& other) const;
};

/// A condition on named integers: an isl set in which every name is a parameter, so that names match up by
/// themselves. A relation is a set over two copies of the names. It is immutable and cheap to copy, and any
/// thread may use it.
class Set {
  public:
    /// Always true.
    Set();
    Set(const Conjunction& constraints);
    Set(std::initializer_list<Constraint> constraints) : Set(Conjunction(constraints)) {}
    static Set empty();

    Set operator&(const Set& other) const;
    Set operator|(const Set& other) const;
    Set operator-(const Set& other) const;

    bool is_empty() const;
    bool implies(const Set& other) const;
    /// Cheap, and false where it cannot tell.
    bool is_plainly_true() const;
    bool is_plainly_same(const Set& other) const;

    /// The names that it constrains.
    std::vector<std::string> names() const;
    bool involves(const std::string& name) const;

    /// Holds where some values of the other names make this hold.
    Set onto(const std::function<bool(const std::string&)>& keep) const;
    Set onto(const NameSet& kept) const;
    Set without(const NameSet& dropped) const;
    /// No two names may get the same new one.
    Set renamed(const std::function<std::string(const std::string&)>& new_name) const;
    /// `value` must not involve `name`.
    Set substituted(const std::string& name, const Affine& value) const;

    /// The same points, in fewer pieces and constraints.
    Set simplified() const;
    /// A simpler set that agrees with this one wherever `context` holds.
    Set given(const Set& context) const;
    /// A superset whose pieces have no divisions.
    Set relaxed() const;
    /// A superset that is one piece with no divisions.
    Set hull() const;
    /// The set as a disjunction.
    std::vector<Conjunction> pieces() const;

    /// The values that `value` takes. That of an empty set is [0, 0].
    Interval range(const Affine& value) const;
    /// `name` in terms of the other names. Nothing unless they settle it, and one expression says how.
    std::optional<Affine> solved_for(const std::string& name) const;
    /// A point that is as near to zero as it can be in each of `order` in turn. The set must not be empty.
    std::map<std::string, std::int64_t> sample(const std::vector<std::string>& order) const;

  private:
    friend struct SetAccess;
    explicit Set(isl_set* owned);
    explicit Set(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}

    std::shared_ptr<const Formula> formula_;
};

/// `low <= value <= high`
inline Set between(std::int64_t low, const Affine& value, std::int64_t high) {
    return {at_most(Affine::number(low), value), at_most(value, Affine::number(high))};
}

}  // namespace polyc
