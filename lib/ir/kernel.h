#pragma once

// The kernel: what the parser builds, what transforms rewrite, and what is scheduled.

#include <array>

#include "ir/kernel/hardware_wishes.h"
#include "ir/kernel/iname.h"
#include "ir/kernel/instruction.h"
#include "ir/kernel/variable.h"
#include "ir/types/functions.h"

namespace polyc::ir {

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
    HardwareWishes hardware;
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
    std::size_t auto_rank = 1;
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
    /// The scalar temporaries that bound loops.
    NameSet bounding_scalars() const;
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

/// A set's projection onto the parameters and `kept`.
Set projected(const Kernel& kernel, const Set& set, const std::vector<std::string>& kept = {});

std::string to_string(const Kernel& kernel);
/// What `to_string` hides from users: each instruction's stamp, versions and origins.
std::string dump(const Kernel& kernel);

}  // namespace polyc::ir
