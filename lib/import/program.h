#pragma once

// What lies between C and a kernel: statements that still run in their order, but of .knl's expressions, with no side
// effects, pointers or calls.

#include <list>

#include "domain/set.h"
#include "import/host.h"
#include "ir/expr.h"

namespace polyc::import {

struct Variable {
    enum class Role { Argument, Temporary, Table, Size };

    Role role = Role::Temporary;
    Type type = Type::I32;
    std::vector<Expr> shape;       ///< A pointer's first extent is null until `infer_shapes`.
    bool is_parameter = false;     ///< An integer argument that is never written, which expressions hold as a Variable.
    bool is_in_signature = false;  ///< It stays even if nothing uses it.
    bool takes_any_axes = false;   ///< Its one axis may be passed as several.
    bool is_in_buffer = false;     ///< C gives only its address, so it may be passed as any buffer that holds it.
    bool is_strided = false;       ///< A call says how far apart its cells are.
    bool is_walked_flat = false;   ///< Its last subscript may run on into the next rows.
    bool can_alias = false;        ///< C may pass the same pointer for another argument.
    std::vector<Expr> strides;     ///< Empty if it is dense.
    Expr start;                    ///< How many cells of its buffer come before it. May be null.
    std::vector<std::string> may_alias;
    std::vector<Expr> table;
    Expr formula;       ///< Of a Size: a parameter that each launch works out.
    std::string label;  ///< The name that C has since given it.
    Location where;
    HostValue host;  ///< Of an argument.
};

struct Loop {
    /// Affine in inames, in parameters, and in temporaries that hold bounds. All of them are Variables here.
    Expr domain;
    Expr counter;              ///< The value of C's counter, if that is not the iname.
    Expr product;              ///< Its number of turns, if it starts at 0 and only a Size can hold that.
    bool is_wide = false;      ///< C's counter may not fit an i32.
    bool is_promised = false;  ///< Its turns do not conflict in any array.
    bool is_endless = false;   ///< Only its condition ends it, and its domain is a stand-in.
};

struct Statement;
/// A list, so that statements stay where they are while others come and go.
using Body = std::list<Statement>;

struct Statement {
    enum class Kind { Assign, Loop, If };

    Kind kind = Kind::Assign;
    Expr target;
    Expr value;  ///< Of an Assign, where null leaves a scalar undefined; or a condition, which a Loop may lack.
    bool is_atomic = false;
    std::string iname;
    Body body;
    Body otherwise;
    Location where;
};

/// Names other than those of arguments end in `#NUMBER` until they are printed.
struct Program {
    std::string name;
    Location where;
    std::map<std::string, Variable> variables;
    std::vector<std::string> arguments;
    std::vector<std::string> sizes;  ///< Each comes after those that its formula names.
    std::map<std::string, Loop> loops;
    Body body;
    std::vector<Set> assumptions;
    Set context;                      ///< The assumptions, and that no extent is negative.
    std::vector<HostValue> checks;    ///< Conditions that must hold, in this order, before an argument is evaluated.
    std::vector<HostValue> epilogue;  ///< Statements that follow a launch.
    std::vector<std::string> remarks;

    /// A new name that prints like `like`.
    std::string fresh(const std::string& like);
    std::string add_temporary(const std::string& like, Type type, const Location& where);
    /// Returns its name, which is `like` if that is free and .knl allows it.
    std::string add_argument(const std::string& like, Variable variable);
    /// A parameter with this value, which is arithmetic on others.
    Expr add_size(const std::string& like, const Expr& formula, Type type);
    /// An index or a condition, with Sizes for those of its parts that are not affine and hold only parameters.
    Expr with_sizes(const Expr& expr);
    /// The Size that is 1 if a call passes the array, and else 0.
    Expr presence_of(const std::string& array);

    bool is_parameter(const std::string& name) const;
    bool has_only_parameters(const Expr& expr) const;
    Set onto_parameters(const Set& set) const;
    /// The points at the sizes that the code is written for, which are not the smallest.
    Set at_ordinary_sizes(Set points) const;
    Set points_of(const std::string& iname) const;
    /// The temporaries in a loop's domain.
    NameSet bounds_of(const std::string& iname) const;
    void assume(const Set& sizes);

  private:
    int names_made_ = 0;
};

/// Without its `#NUMBER`.
std::string base_name(const std::string& name);
/// `like`, or else `like_1`, `like_2`..., as .knl allows it.
std::string claim_name(const std::string& like, NameSet& taken);

/// Visits each statement before those in it.
void for_each_statement(Body& body, const std::function<void(Statement&)>& visitor);
/// Rewrites targets, values and conditions.
void rewrite_all(Body& body, const std::function<Expr(const Expr&)>& rewriter);
/// The scalars and arrays that an expression reads, the bounds of its reductions included.
NameSet names_read(const Program& program, const Expr& expr);
/// Those that a statement itself reads, without the statements in it.
NameSet names_read(const Program& program, const Statement& statement);

struct Access {
    Expr cell;
    bool is_write = false;
    const Statement* statement = nullptr;
    std::size_t position = 0;  ///< Of the statement, in the order of the text.
    std::vector<std::string> inames;
    Set loops;   ///< The points of its loops.
    Set domain;  ///< Those of them at which it may happen.
    bool has_data_bounds = false;
    bool is_certain = true;  ///< It happens at all the points of its domain.
};

/// All that a statement and those in it access, at the points `around` it.
std::vector<Access> accesses_in(const Program& program, const Statement& statement, const Set& around = {});
std::vector<Access> all_accesses(const Program& program);

}  // namespace polyc::import
