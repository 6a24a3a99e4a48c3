#pragma once

#include "domain/set.h"
#include "ir/expr.h"
#include "ir/kernel/payload.h"

namespace polyc::ir {

enum class Reduction { Sum, Product, Min, Max, ArgMin, ArgMax };

std::string_view to_string(Reduction reduction);
/// What combines two of its values.
Op operator_of(Reduction reduction);
std::optional<Reduction> parse_reduction(std::string_view name);

/// A reduction over tuples that the user defines.
struct Combiner {
    std::string name;
    std::vector<Expr> identity;
    /// In terms of the rule parameters of `name`: first those of one tuple, then those of the other.
    std::vector<Expr> results;
    bool is_commutative = false;
};

struct AssignmentFacts {
    /// It reads and writes its target in one indivisible step, in any order with others like it.
    bool is_atomic = false;
    /// A fill whose values are not needed until a later iteration, so it may go on in the background.
    bool runs_ahead = false;
    /// The Buffer that it stores. It then stands for the instructions that write that.
    std::string stored_buffer;
};

/// Of a Start, an Update or a Finish.
struct StepFacts {
    Reduction reduction = Reduction::Sum;
    std::shared_ptr<const Combiner> combiner;  ///< If there is one, `reduction` means nothing.
    /// A Finish that leaves each thread the reduction of the threads before it. A second tuple of targets gets the
    /// total.
    bool is_scan = false;
};

/// An instruction's identity. It is empty if a transform made the instruction, which then stands for the instructions
/// that read its result.
struct Stamp {
    /// When it runs in the unscheduled kernel, as (position, iname, position, ..., position). Transforms substitute
    /// into it as into a subscript.
    std::vector<Expr> time;
    std::vector<std::string> inames;  ///< The user's names for those of `time`.
    /// Where one execution does the work of many, `time` has Variables of its own, which these range over.
    std::vector<Expr> conditions;

    bool empty() const { return time.empty(); }
};

/// The statements around an instruction in the text. They matter only until the kernel is stamped.
struct Enclosure {
    std::vector<std::pair<int, int>> arms;  ///< For each `if`, that statement's number and the arm.
    std::map<std::string, int> blocks;      ///< For each `for`, the iname and the block's number.
};

struct Instruction {
    enum class Kind {
        Assign,
        // A reduction is these three steps, on the accumulators in `targets`, one for each component of its tuple.
        Start,   ///< Sets them to the identity.
        Update,  ///< Folds `values` into them. Updates of a commutative reduction may run in any order.
        Finish,  ///< Combines the accumulators of the threads that shared the updates.
        Nop,
        LocalBarrier,
        GlobalBarrier,
    };

    std::string id;
    Kind kind = Kind::Assign;
    std::vector<Expr> targets;
    std::vector<Expr> values;
    std::vector<Expr> predicates;     ///< Conditions that are not affine. The affine ones are part of the domain.
    std::vector<std::string> inames;  ///< Outermost first.
    Set domain;                       ///< Over its inames, the parameters and its `bounds`.
    std::vector<Expr> bounds;         ///< The scalar temporaries that the domain names.
    std::vector<std::string> depends_on;
    std::vector<std::string> tags;
    Stamp stamp;
    Enclosure enclosure;
    Location where;
    /// The id of the user's instruction that it is, or is a part of. Empty if that is its own.
    std::string statement;
    bool has_idle_inames = false;  ///< It is in loops that it does not use, and runs in one iteration of each.
    /// Set if a mask makes it change nothing in the tiles where its row has no values, so it may also run there.
    /// This is then its value, unless that is computed from registers.
    std::optional<double> idle_value;
    /// When it runs within a scan or a rescaled sum, which no stamp can say. Turns are compared lexicographically.
    std::vector<Expr> turn;
    Payload<AssignmentFacts, StepFacts> payload;

    const AssignmentFacts& assignment() const { return payload.read<AssignmentFacts>(); }
    const StepFacts& step() const { return payload.read<StepFacts>(); }
    AssignmentFacts& edit_assignment() { return payload.edit<AssignmentFacts>(); }
    StepFacts& edit_step() { return payload.edit<StepFacts>(); }

    bool is_step() const { return kind == Kind::Start || kind == Kind::Update || kind == Kind::Finish; }
    const std::string& statement_id() const { return statement.empty() ? id : statement; }
    bool has_iname(const std::string& name) const { return contains(inames, name); }
    bool writes(const std::string& name) const;
    bool has_bound(const std::string& name) const { return contains(mapped(bounds, &Node::name), name); }
    /// Replaces each of its expressions, the stamp's included.
    void rewrite(const std::function<Expr(const Expr&)>& rewriter);
    /// The same for each node of those, from the leaves up.
    void rewrite_nodes(const std::function<Expr(const Expr&)>& rewriter);
};

/// Refuses more loops than an instruction may be in.
void check_loop_count(std::size_t loops, const Location& where = {});

std::string to_string(const Instruction& instruction);
/// In isl's notation.
std::string domain_to_string(const Instruction& instruction);

}  // namespace polyc::ir

namespace polyc {
using ir::Instruction;
}  // namespace polyc
