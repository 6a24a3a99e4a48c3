#pragma once

#include "codegen/loop_ir/loop_ir.h"
#include "ir/types/typing.h"

namespace polyc::codegen {

/// What the lowering of one launch shares.
class FunctionState {
  public:
    FunctionState(const schedule::Plan& plan, const Program& program, DeviceFunction& function);

    const schedule::Plan& plan;
    const ir::Kernel& kernel;
    const Program& program;
    DeviceFunction& function;
    const ir::Typer typer;
    /// The private arrays whose last axis is held as one packed vector.
    NameSet packed;
    NameSet swizzled;  ///< Tiles.
    bool has_bulk_stores = false;
    /// A product has many sums, and needs many registers besides.
    bool is_short_of_registers = false;
    /// See codegen/cuda/matrices/byte_tables.h. For each table's name, the two values of a register.
    std::map<std::string, std::vector<ir::Expr>> byte_tables;
    bool may_have_byte_tables = false;

    /// A name for generated code that nothing else has.
    std::string new_name(const std::string& base);
    /// Refuses a function that unrolls to too many statements.
    void count_statements(std::int64_t copies, const Location& where);
    /// Where an instruction runs: its domain, at index 0 of each axis that it does not repeat along.
    Set running_domain(std::size_t instruction) const;

  private:
    NameSet names_;
    std::int64_t statements_ = 0;
};

/// What is known at one place in the generated code.
class Scope {
  public:
    explicit Scope(FunctionState& state);

    FunctionState& state() const { return *state_; }
    const ir::Ranges& ranges() const { return *ranges_; }
    bool is_in_loop() const { return is_in_loop_; }
    /// How many copies of the code here unrolling makes.
    std::int64_t copies() const { return copies_; }

    Scope where(const Set& fact) const;
    /// Inside a loop from `low` to `high`, both included.
    Scope inside(const std::string& iname, const ir::Expr& low, const ir::Expr& high, bool is_unrolled) const;

    /// What is known, with the ranges of the hardware inames in `subject`.
    Set known_about(const Set& subject) const;
    bool is_certain(const Set& condition) const { return known_about(condition).implies(condition); }
    bool is_possible(const Set& condition) const { return !(known_about(condition) & condition).is_empty(); }
    /// The part of a condition that is not known here.
    Set remainder(const Set& condition) const;
    ir::Expr test(const Set& condition) const;
    /// Simplifies the index arithmetic in a condition.
    ir::Expr tidy(const ir::Expr& condition) const;

  private:
    ir::Expr with_unrolled_apart(const ir::Expr& comparison) const;

    FunctionState* state_;
    Set known_;
    std::shared_ptr<const ir::Ranges> ranges_;
    NameSet unrolled_;  ///< The inames that are constants in the machine code.
    bool is_in_loop_ = false;
    std::int64_t copies_ = 1;
};

}  // namespace polyc::codegen
