#pragma once

#include "import/program.h"

namespace polyc::import {

/// What one turn of a loop works out from nothing that the loop changes.
class TurnValues {
  public:
    TurnValues(const Program& program, Statement& loop);

    int writes_of(const std::string& name) const { return writes_.contains(name) ? writes_.at(name) : 0; }
    /// `expr`, as a statement of the loop's own body sees it, with the formulas of the scalars that the turn has set by
    /// then. Null if it still reads anything that the loop writes, other than `kept`.
    Expr formula_for(const Expr& expr, const Statement& statement, const NameSet& kept = {}) const;

  private:
    const Program& program_;
    const Statement& loop_;
    std::map<std::string, int> writes_;
};

}  // namespace polyc::import
