#pragma once

// The kernel: what the parser builds, what transforms rewrite, and what is scheduled.

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "domain/set.h"
#include "ir/expr.h"

namespace polyc::ir {

enum class AddressSpace { Automatic, Private, Local, Global };

std::string_view to_string(AddressSpace space);
std::optional<AddressSpace> parse_address_space(std::string_view name);

struct Variable {
    enum class Role {
        Argument,
        Table,        ///< A `const`.
        Temporary,    ///< The user's own.
        Accumulator,  ///< Of a reduction.
        Derived,      ///< Made by a transform, and written once in each lifetime before it is read.
        Buffer,       ///< Stands in for cells of another array: it is filled, read and written, and then stored.
    };

    /// What a schedule has said about one axis.
    struct Axis {
        std::string name;
        std::optional<int> level;      ///< Among the axes of its storage, where 0 varies fastest.
        std::int64_t align_bytes = 1;  ///< Its stride is padded to a multiple of this.
    };

    std::string name;
    Role role = Role::Argument;
    bool is_array = false;  ///< An argument that is passed by pointer; it may have no axes.
    bool is_index = false;  ///< A scalar argument that expressions hold as a Variable, and that sets can constrain.
    bool is_size = false;   ///< One of those that a domain, an assumption, a shape or a subscript uses.
    std::optional<Type> type;
    std::string type_variable;
    /// One extent for each axis. A temporary's is null until its storage is planned, unless it was declared.
    std::vector<Expr> shape;
    bool has_declared_shape = false;
    bool has_batch_axes = false;  ///< Its first axis stands for any number of leading axes of a tensor.
    bool is_strided = false;      ///< It may be passed with any strides.
    std::vector<Expr> strides;    ///< In a variant for a tensor that is not dense, one for each axis.
    /// If the leading axes of such a tensor have no common stride, the lengths of all but the outermost. The first
    /// subscript is then split into digits, and `strides` starts with one for each digit.
    std::vector<Expr> batch_lengths;
    std::string may_alias;              ///< The input that this output may be the same tensor as.
    std::size_t written_rank = 0;       ///< Once its storage is planned, how many subscripts the user's text has.
    bool is_promised_distinct = false;  ///< By `assume_distinct`.
    AddressSpace space = AddressSpace::Automatic;
    std::vector<Expr> table;  ///< A Table's literals, in C order.
    Expr fixed_value;         ///< Of a scalar argument that `fix_parameters` replaced.
    Location fixed_at;
    Location where;
    std::vector<Axis> axes;  ///< Empty, or one for each extent.
    /// How many of a temporary's last subscripts only pick one of several copies, and say nothing of which value it is.
    std::size_t copy_axes = 0;
    std::string storage;  ///< The name of the storage that it shares with other temporaries.
    /// It has the type that this variable has in the unscheduled kernel.
    std::string type_source;
    std::optional<Type> expected_type;  ///< What a schedule says its type is.
    /// Of a bound that is the start of a chunk: it is `chunk_origin + chunk_length * chunk`, which is not affine.
    /// `chunk` is the last part of its version.
    Expr chunk_origin;
    Expr chunk_length;
    /// Of an accumulator: it is read between its updates, as the instructions' turns say.
    bool is_running = false;

    /// Of a cell, from the first one.
    Expr offset(const std::vector<Expr>& indices) const;
    bool is_temporary() const { return role != Role::Argument && role != Role::Table; }
};

struct Tag {
    enum class Kind { None, For, Block, Thread, AnyThread, Unroll, Ilp, Vector };

    Kind kind = Kind::None;
    int axis = 0;  ///< Of a Block or a Thread.

    bool is_hardware() const { return kind == Kind::Block || kind == Kind::Thread; }
    /// Such a loop goes innermost, and is opened again for each instruction.
    bool is_lane() const { return kind == Kind::Ilp || kind == Kind::Vector; }
    bool is_unrolled() const { return kind == Kind::Unroll || is_lane(); }
    bool operator==(const Tag&) const = default;
};

std::string to_string(const Tag& tag);
/// Refuses an unknown one.
Tag parse_tag(const std::string& text);

struct Iname {
    Tag tag;
    std::pair<int, int> slabs = {0, 0};
    std::string origin;  ///< The iname that it is a part of, before any split. Empty if it is whole.
    Location where;      ///< The domain or the call that made it.
    Location tagged_at;  ///< The call that tagged it.
    /// It stands for a loop of a copy that a fixed size has made needless, and yields its name to a real one.
    bool is_placeholder = false;
};

enum class Reduction { Sum, Product, Min, Max, ArgMin, ArgMax };

std::string_view to_string(Reduction reduction);
std::optional<Reduction> parse_reduction(std::string_view name);

/// The function that reads an index accumulator: -1 if the reduction met no value. Users cannot spell it.
constexpr const char* found_index = "#found";

/// A reduction over tuples that the user defines.
struct Combiner {
    std::string name;
    std::vector<Expr> identity;
    /// In terms of the rule parameters of `name`: first those of one tuple, then those of the other.
    std::vector<Expr> results;
    bool is_commutative = false;
};

/// What starts the name of a Call of a function that a preamble defines. Users cannot spell it.
constexpr std::string_view user_function = "user::";

struct Instruction {
    enum class Kind {
        Assign,
        // A reduction is these three, on the accumulators in `targets`, one for each component of its tuple.
        Start,   ///< Sets them to the identity.
        Update,  ///< Folds `values` into them. Updates of a commutative reduction may run in any order.
        Finish,  ///< Combines the accumulators of the threads that shared the updates.
        Nop,
        LocalBarrier,
        GlobalBarrier,
    };

    std::string id;
    Kind kind = Kind::Assign;
    Reduction reduction = Reduction::Sum;
    std::vector<Expr> targets;
    std::vector<Expr> values;
    /// Conditions that are not affine. The affine ones are part of the domain.
    std::vector<Expr> predicates;
    /// An Assign that reads and writes its target in one indivisible step, in any order with others like it.
    bool is_atomic = false;
    /// A fill whose values are not needed until a later iteration, so it may go on in the background.
    bool runs_ahead = false;

    /// Outermost first.
    std::vector<std::string> inames;
    /// Over its inames, the parameters and its `bounds`.
    Set domain;
    /// The scalar temporaries that the domain names.
    std::vector<Expr> bounds;
    std::vector<std::string> depends_on;
    std::vector<std::string> tags;

    /// Its identity: when it runs in the unscheduled kernel, as (position, iname, position, ..., position).
    /// Transforms substitute into it as into a subscript. It is empty if a transform made the instruction, which then
    /// stands for the instructions that read its result.
    std::vector<Expr> stamp;
    /// The user's names for the inames of the stamp.
    std::vector<std::string> source_inames;
    /// For each `if` around it, that statement's number and the arm.
    std::vector<std::pair<int, int>> arms;
    /// For each `for` block around it, the iname and the block's number.
    std::map<std::string, int> blocks;
    Location where;
    /// The id of the user's instruction that it is, or is a part of. Empty if that is its own.
    std::string statement;
    std::shared_ptr<const Combiner> combiner;  ///< If there is one, `reduction` means nothing.
    /// Where one execution does the work of many, the stamp has Variables of its own, which these conditions range
    /// over.
    std::vector<Expr> stamp_conditions;
    /// The Buffer that it stores. It then stands for the instructions that write that.
    std::string stored_buffer;
    /// It is in loops that it does not use, and runs in one iteration of each.
    bool has_idle_inames = false;
    /// When it runs within a scan, which no stamp can say. Turns are compared lexicographically.
    std::vector<Expr> turn;
    /// A Finish that leaves each thread the reduction of the threads before it. A second tuple of targets gets the
    /// total.
    bool is_scan = false;

    const std::string& statement_id() const { return statement.empty() ? id : statement; }
    bool has_iname(const std::string& name) const { return contains(inames, name); }
    bool writes(const std::string& name) const;
    /// Replaces each of its expressions, the stamp's included.
    void rewrite(const std::function<Expr(const Expr&)>& rewriter);
};

struct Assumption {
    enum class Origin {
        Stated,   ///< By the user, or by a transform.
        Shape,    ///< That a declared extent is not negative.
        Variant,  ///< What a launch found to hold, and compiled this kernel for.
    };

    Set holds;
    Expr condition;  ///< The same, for a launch to evaluate.
    std::string text;
    Location where;
    Origin origin = Origin::Stated;
};

struct Rule {
    std::vector<std::string> parameters;
    Location where;
};

struct TypeVariable {
    std::vector<Type> allowed;  ///< Any type if it is empty.
    std::optional<Type> type;
    Location where;
};

struct Priority {
    std::vector<std::string> inames;
    Location where;
};

/// What `prefetch_to_cache` asks for. It is a hint, and changes no value.
struct CachePrefetch {
    NameSet arrays;
    std::int64_t distance = 0;  ///< In bytes of those arrays.
    Location where;
};

/// An operation of the unscheduled kernel that another now does for it, as when two uses of a rule share a tile.
struct Delegation {
    std::uint32_t origin = 0;
    std::uint32_t done_by = 0;  ///< 0 if it has become index arithmetic.
};

struct Unlinked;

struct Kernel {
    std::string name;
    Location where;
    std::map<std::string, Variable> variables;
    /// In the order of the generated function's parameters.
    std::vector<std::string> arguments;
    /// As the user has declared them. A call from another kernel takes these first, and the others alphabetically.
    std::vector<std::string> ordered_arguments;
    std::map<std::string, TypeVariable> type_variables;
    std::map<std::string, Iname> inames;
    std::map<std::string, Rule> rules;
    std::map<std::string, std::shared_ptr<const Combiner>> combiners;
    /// Each comes after those that it depends on, once the kernel is stamped.
    std::vector<Instruction> instructions;
    std::vector<Assumption> assumptions;
    std::vector<Priority> priorities;
    CachePrefetch cache_prefetch;
    /// What became of an iname that a split replaced.
    struct Split {
        std::vector<std::string> parts;
        std::vector<std::int64_t> tiles;  ///< How many iterations each inner level spans.
        Location where;
    };
    std::map<std::string, Split> splits;
    std::vector<Diagnostic> warnings;
    /// Sizes at which a call deserves a warning, each with its text.
    std::vector<Assumption> hazards;
    /// The kernel before any transform, which defines the result. Null in that kernel itself.
    std::shared_ptr<const Kernel> unscheduled;
    std::vector<Delegation> delegations;
    /// The call of `auto_schedule`, which takes effect once a launch has given the types and the sizes.
    std::optional<Location> auto_scheduled_at;
    NameSet callees;  ///< The kernels whose calls were inlined into it.
    /// Null unless it calls a kernel that is still to be merged in. Then it has nothing else but its name.
    std::shared_ptr<const Unlinked> unlinked;
    std::vector<std::string> preambles;  ///< CUDA text, from the user.
    /// It has index arithmetic that is more than a split of the user's, and may reach larger values.
    bool is_remapped = false;
    /// A temporary that outlives a launch goes to global memory, whatever its address space.
    bool saves_temporaries = false;

    const Variable& variable(const std::string& variable_name) const { return variables.at(variable_name); }
    const Tag& tag(const std::string& iname) const { return inames.at(iname).tag; }
    bool is_parameter(const std::string& variable_name) const;
    bool has_name(const std::string& any_name) const;
    /// `base`, or else `base_0`, `base_1`...
    std::string fresh_name(const std::string& base) const;
    std::string fresh_id(const std::string& base) const;
    NameSet written_variables() const;
    /// All the assumptions.
    Set context() const;
    /// For each parameter that they say so of, the largest power of two up to `limit` that divides it.
    std::map<std::string, std::int64_t> parameter_divisors(std::int64_t limit) const;

    void add_assumption(const Set& holds, std::string text, const Location& at,
                        Assumption::Origin origin = Assumption::Origin::Stated);
    /// Keeps only the first few, which is all that anyone reads.
    void warn(const Location& at, std::string message, std::string help);
    /// How many iterations of a split iname one step of its outermost part covers.
    std::int64_t longest_tile(const std::string& iname) const;
    /// For a call that passes one tensor as both, makes all reads of `input` reads of `output`.
    void merge_arrays(const std::string& input, const std::string& output);
    /// Refuses a name that is no iname.
    void require_iname(const std::string& iname) const;
};

std::string to_string(const Instruction& instruction);
/// In isl's notation.
std::string domain_to_string(const Instruction& instruction);
std::string to_string(const Kernel& kernel);

}  // namespace polyc::ir
