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

/// One name of an `arg`, `temp` or `const` line. Only the builder leaves a type empty, to be inferred. An argument with
/// no type and no shape is inferred altogether, and only takes a place in the order in which a call lists the
/// arguments.
struct Declaration {
    ir::Variable::Role role = ir::Variable::Role::Argument;
    Name name;
    Name type;
    std::optional<std::vector<ir::Expr>> shape;
    ir::AddressSpace space = ir::AddressSpace::Automatic;
    ir::Expr values;  ///< Of a table, or those that a temporary starts with.
    bool has_batch_axes = false;
    bool is_strided = false;
    bool is_in_buffer = false;
    std::optional<std::vector<ir::Expr>> strides;
    ir::Expr start;
    std::vector<Name> may_alias;
    ir::Expr formula;           ///< Of a `size` line.
    bool infers_shape = false;  ///< It is an array argument, although it has no `shape`.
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

/// The subscript `start:stop:step`. A part that is null is left out.
inline ir::Expr make_range(std::vector<ir::Expr> parts, const Location& where) {
    for (auto& part : parts)
        if (!part) part = ir::make({.op = ir::Op::None});
    return ir::make(ir::Op::Slice, std::move(parts), where);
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
    int sequence = 0;             ///< The outermost `in_order` block around it, counting from 1.
    bool is_initializer = false;  ///< It gives a temporary the values of its declaration.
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
    int sequences = 0;   ///< The same for `in_order` blocks.
    /// Of the arrays that `indexof` asks about and that declare no shape. Their extents are null until they are
    /// inferred.
    std::map<std::string, std::vector<ir::Expr>> indexed_shapes;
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
    /// If its kernel may take rules from outside itself or anything from another file, all the files that were read.
    std::vector<std::shared_ptr<const Source>> files;
};

struct FileSyntax {
    std::vector<Name> imports;
    std::vector<RuleSyntax> rules;
    std::vector<KernelSyntax> kernels;
    std::vector<ScheduleSyntax> schedules;
    std::vector<std::shared_ptr<const Source>> imported;
};

/// What one text holds, with nothing imported yet.
FileSyntax parse_sections(const std::shared_ptr<const Source>& source);
/// Its own kernels and schedules come first, and then those of the files that it imports, which are found from the
/// source's name. Each kernel has the shared rules that it uses.
FileSyntax parse_file(const std::shared_ptr<const Source>& source);
/// Refuses a file that cannot be read.
std::string read_file(const std::string& path);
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
