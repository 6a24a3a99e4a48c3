#pragma once

// A .knl file as it was written. No name is resolved yet.

#include "ir/kernel.h"

namespace polyc::parse {

struct Name {
    std::string text;
    Location where;
};

struct DomainSyntax {
    std::vector<Name> inames;
    ir::Expr constraints;
    Location where;
};

struct AssumptionSyntax {
    ir::Expr constraints;
    Location where;
};

/// An `arg`, `temp` or `const` line. Only the builder leaves a type empty, to be inferred. An argument with no type and
/// no shape is inferred altogether, and only takes a place in the order in which a call lists the arguments.
struct Declaration {
    ir::Variable::Role role = ir::Variable::Role::Argument;
    Name name;
    Name type;
    std::optional<std::vector<ir::Expr>> shape;
    ir::AddressSpace space = ir::AddressSpace::Automatic;
    ir::Expr values;
    bool has_batch_axes = false;
    bool is_strided = false;
    bool is_in_buffer = false;
    std::optional<std::vector<ir::Expr>> strides;
    ir::Expr start;
    std::vector<Name> may_alias;
    ir::Expr formula;  ///< Of a `size` line.
};

/// `type T in f16, f32`
struct TypeConstraint {
    Name name;
    std::vector<Type> allowed;
};

struct RuleSyntax {
    Name name;
    std::vector<std::string> parameters;
    ir::Expr body;
};

/// `reduction NAME(LEFT..., RIGHT...) := RESULTS {identity=(...), commutative}`
struct ReductionSyntax {
    RuleSyntax function;  ///< Its body is a List.
    std::vector<ir::Expr> identity;
    bool is_commutative = false;
};

/// `function NAME(TYPE, ...) : TYPE`, which a preamble defines.
struct FunctionSyntax {
    Name name;
    std::vector<Type> parameters;
    Type result = Type::F32;
};

/// What stands between braces, merged with that of the `with` blocks around it.
struct Options {
    Name id;
    std::string id_prefix = "insn";
    std::vector<Name> dependencies;
    bool dependencies_are_final = false;
    std::vector<Name> inames;
    bool inames_are_final = false;
    std::vector<Name> duplicates;  ///< Of `dup=`: each is `OLD` or `OLD->NEW`.
    std::vector<std::string> tags;
    bool is_atomic = false;
    std::vector<ir::Expr> conditions;  ///< Of `if=`.

    std::size_t item_count() const {
        return dependencies.size() + inames.size() + duplicates.size() + tags.size() + conditions.size();
    }
};

/// The `for` blocks around something, outermost first: each iname with its block's number.
using ForBlocks = std::vector<std::pair<Name, int>>;

/// An `if` with its `elif`s, or the condition of a `while`.
struct Branching {
    std::vector<ir::Expr> conditions;
    std::vector<std::pair<int, int>> arms;  ///< Of the branchings around it.
    ForBlocks loops;
    ir::LoopEnd loop_end = ir::LoopEnd::None;  ///< Whether it ends the last of those loops.
};

/// `[i, j]: a[k, i, j]`, the cells that a call of a kernel passes. It binds its List of inames as a reduction does.
inline ir::Expr make_slice(const ir::Expr& inames, const ir::Expr& cell, const Location& where) {
    return ir::make({.op = ir::Op::Reduce, .name = "[]", .args = {inames, cell}, .where = where});
}
inline bool is_slice(const ir::Expr& expr) {
    return expr->op == ir::Op::Reduce && expr->name == "[]";
}

struct Target {
    ir::Expr cell;
    ir::Expr swept;               ///< The List of inames, if it is a slice.
    bool is_declaration = false;  ///< Written with `<>` or `<TYPE>`.
    std::optional<Name> type;
};

struct Statement {
    ir::Instruction::Kind kind = ir::Instruction::Kind::Assign;
    std::vector<Target> targets;
    ir::Expr value;
    Options options;
    ForBlocks loops;
    /// For each branching around it, its index and the arm. The arm past its last condition is `else`.
    std::vector<std::pair<int, int>> arms;
    Location where;
};

struct KernelSyntax {
    Name name;
    std::vector<DomainSyntax> domains;
    std::vector<AssumptionSyntax> assumptions;
    std::vector<Declaration> declarations;
    std::vector<TypeConstraint> type_constraints;
    std::vector<RuleSyntax> rules;
    std::vector<ReductionSyntax> reductions;
    std::vector<FunctionSyntax> functions;
    std::vector<Branching> branchings;
    std::vector<Statement> statements;
    std::vector<std::string> preambles;
    ir::Expr fusion;     ///< A call of `fuse_kernels`, which is then all that the kernel has.
    int for_blocks = 0;  ///< How many there are so far.
};

/// The kernels that one calls, by name. Each has its meaning already.
using Callees = std::map<std::string, std::shared_ptr<const ir::Kernel>>;

struct ScheduleLine {
    enum class Kind { Call, Let, When, Tune };

    Kind kind = Kind::Call;
    std::string name;  ///< What a `let` or a `tune` defines. Each knob of a `tune` is a line of its own.
    ir::Expr value;
    Location where;
};

struct ScheduleSyntax {
    Name name;
    Name kernel;
    std::vector<ScheduleLine> lines;
};

struct FileSyntax {
    std::vector<KernelSyntax> kernels;
    std::vector<ScheduleSyntax> schedules;
};

FileSyntax parse_file(const std::shared_ptr<const Source>& source);
/// A text that holds one schedule and nothing else.
ScheduleSyntax parse_lone_schedule(const std::shared_ptr<const Source>& source);

// These add to a kernel that is put together from parts, and hold it to the same limits.
void parse_domains(KernelSyntax& kernel, const std::string& text);
void parse_assumptions(KernelSyntax& kernel, const std::string& text);
void parse_kernel_lines(KernelSyntax& kernel, const std::string& text);
void add_domain(KernelSyntax& kernel, DomainSyntax domain);
/// Each condition among its options becomes a branching around it.
void add_statement(KernelSyntax& kernel, Statement statement);

}  // namespace polyc::parse
