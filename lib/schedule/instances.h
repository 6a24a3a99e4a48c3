#pragma once

// Questions about pairs of iterations are questions about one set, in which each side has its own copy of the inames.

#include "ir/accesses.h"

namespace polyc::schedule {

/// The version component that stands for the iname of loop `depth` in an instruction's stamp.
ir::Expr stamp_iname(std::size_t depth);

/// How many loops of the unscheduled kernel are around both. Neither may have been transformed.
std::size_t shared_loops(const ir::Instruction& a, const ir::Instruction& b);

/// Each loop's name and value.
using OuterLoops = std::vector<std::pair<std::string, ir::Expr>>;
/// The version component for `assume_distinct`. Two of them are sure to differ only where their `iteration`s differ,
/// and they are in the same iteration of the same `outer` loops. `all_loops` lists the inames of the promise that would
/// leave no loop outside, for a refusal to suggest.
ir::Expr promise(const ir::Expr& iteration, const OuterLoops& outer, const std::string& all_loops);
inline bool is_promise(const ir::Expr& component) {
    return component->op == ir::Op::List;
}

/// The executions of an access, with a suffix on every name but the parameters'.
class Instance {
  public:
    Instance(const ir::Kernel& kernel, const ir::Access& access, std::string suffix);

    /// An access of an instruction that a transform made has no stamp of its own. This gives one instance for each use
    /// that it serves, with that use's stamp. For any other access it gives the plain instance.
    static std::vector<Instance> stamped(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses,
                                         const ir::Access& access, const std::string& suffix);

    const ir::Access& access() const { return *access_; }
    const ir::Instruction& instruction() const { return kernel_->instructions[access_->instruction]; }
    /// The user's instruction that it runs for.
    const ir::Instruction& source() const { return *source_; }
    const Set& set() const { return set_; }
    const std::vector<ir::Expr>& stamp() const { return stamp_; }

    /// An expression of its instruction, in this instance's names.
    ir::Expr own(const ir::Expr& expr) const;
    std::vector<ir::Expr> own(const std::vector<ir::Expr>& exprs) const;
    Set own(const Set& set) const;
    std::vector<ir::Expr> indices() const { return own(access_->expr->args); }
    std::vector<ir::Expr> version() const { return own(access_->expr->version); }
    /// Where the two do not fill and store the same cell of a buffer. Two that do are ordered through that buffer.
    Set apart_from(const Instance& other) const;

  private:
    std::string own_name(const std::string& name) const;

    const ir::Kernel* kernel_;
    const ir::Access* access_;
    const ir::Instruction* source_;
    std::string suffix_;
    Set set_;
    std::vector<ir::Expr> stamp_;
    std::map<std::string, std::vector<ir::Expr>> buffered_;  ///< The versions of the buffers that it serves.
};

/// Where two lists may agree. What is not affine may always agree.
Set may_agree(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
/// Where two lists are sure to differ.
Set must_differ(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
/// Cheap: whether they have different constants in one place.
bool plainly_differ(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);

/// One way for a time to come before another: they agree up to `component`, and differ there.
struct Precedence {
    Set holds;
    std::size_t component;
};
std::vector<Precedence> ways_to_precede(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
/// Where `a` comes before `b`, or with `or_ties` is equal to it.
Set precedes(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b, bool or_ties = false);
/// Where `a` comes before `b` in the unscheduled kernel. An instruction reads before it writes.
Set comes_first(const Instance& a, const Instance& b);

/// The smallest point of a set of instances, for a message in the user's own names.
class Example {
  public:
    Example(const ir::Kernel& kernel, const Set& points);

    std::int64_t value(const ir::Expr& expr) const;
    /// Such as "iteration i=0, j=3".
    std::string iteration(const Instance& instance) const;
    /// Such as "a[0,3]". `indices` are in an instance's names.
    std::string cell(const std::string& array, const std::vector<ir::Expr>& indices) const;
    /// Such as " (with n=4)", or nothing if no parameter matters.
    std::string sizes() const;

  private:
    std::vector<std::string> parameters_;
    std::map<std::string, std::int64_t> values_;
};

inline std::string_view verb(const Instance& instance) {
    return instance.access().is_write ? "writes" : "reads";
}

}  // namespace polyc::schedule
