#pragma once

// The form in which a kernel is differentiated. Each instruction defines an array of its own, with a cell for each of
// its iterations, so no value is overwritten and the backward pass can name any of them.

#include "ir/kernel.h"

namespace polyc::autodiff {

using Names = std::vector<std::string>;

/// `name[cell] = value` at each point of `domain`. Its inames mean nothing outside it.
struct Equation {
    enum class Kind {
        Define,  ///< `cell` is its inames.
        Store,   ///< Overwrites a cell of an array that subscripts from data use as memory.
        Add,     ///< Adds to a cell, in any order with others like it.
    };

    std::string name;
    Kind kind = Kind::Define;
    Names inames;
    Set domain;
    std::vector<Expr> cell;
    Expr value;
    std::vector<Expr> guards;  ///< Conditions on data, for a Store or an Add.
    /// The names in its sets that stand for values from data.
    ir::Substitution bounds;

    /// If there is one, `value` is reduced over `reduced` in `reduced_domain`. "argmax" and "argmin" give an `index`.
    std::string reduction;
    Names reduced;
    Set reduced_domain;
    Expr index;

    /// The memory that it touches. All that touch one keep the order of the kernel, or its reverse.
    std::string memory;
    /// The place of its instruction in each loop around it, and in the kernel's body before those.
    std::vector<std::int64_t> positions;
    std::int64_t turn = 0;  ///< Among those of the same positions.
    bool is_backward = false;

    Expr stored;                   ///< The cell of an output that holds its value after the call, if any does.
    bool is_stored_whole = false;  ///< That cell has not rounded it to a narrow float.
    bool is_constant = false;      ///< No output changes with it.
    bool is_copy = false;          ///< It saves what a gradient holds before that is overwritten.
    Location where;

    Expr target() const { return ir::element(name, cell); }
    /// Its inames, and then those that it reduces.
    Names loops() const;
    Set points() const { return reduction.empty() ? domain : domain & reduced_domain; }
    std::vector<Expr> reads() const;
    void rewrite(const std::function<Expr(const Expr&)>& rewriter);
    /// An expression in its inames, at the cell that `read` names.
    Expr at(const Expr& read, const Expr& expr) const;
};

/// The cells of an array.
struct Cells {
    Names inames;
    Set domain;
    ir::Substitution bounds;
};

/// An array that is kept as memory, since data decides which write a read sees.
struct Memory {
    std::string argument;  ///< That it stands for, if any.
    std::vector<Expr> shape;
};

struct System {
    const ir::Kernel& kernel;
    Set context;
    std::vector<Equation> equations;
    /// For each float output, its cells after the call. The name is the output's.
    std::vector<Equation> results;
    Names inputs;      ///< The float arrays that get a gradient.
    NameSet in_place;  ///< Those of them that are outputs too.
    std::map<std::string, Memory> memories;
    /// Of arrays, scalars and casts to type variables. An open type is the widest that it may be.
    std::map<std::string, Type> types;
    Type gradient_type = Type::F32;
    NameSet names;

    std::string claim(const std::string& base);
    /// Whether it is a float that has a type of its own, as a literal has not.
    bool is_real(const Expr& expr) const;
    /// The equation that defines all of an array. Null if there is none.
    const Equation* find(const std::string& name) const;
};

inline std::string gradient_name(const std::string& array) {
    return array + "_grad";
}
std::vector<Expr> as_variables(const Names& inames);
/// With quotients as a person would write them, where isl may give `i - (3 * i + 3) // 4` for `i // 4`.
Expr plain_index(const Affine& value);
/// As `Set::solved_for`, but one of the `candidates` if that will do.
std::optional<Affine> plainest_solution(const Set& set, const std::string& name, const Names& candidates);
Cells cells_of(const std::vector<Expr>& shape);
Equation define_cells(const std::string& name, const Cells& cells, const Expr& value);
/// `value` where all the guards hold, and else `otherwise`.
Expr guarded(const std::vector<Expr>& guards, const Expr& value, const Expr& otherwise = ir::integer(0));

/// Equations that need each other, or else a single one, by their positions in the system.
struct Unit {
    std::vector<std::size_t> members;
    bool is_recurrence = false;
};
/// Those that the arrays `wanted` need, each after those that it needs.
std::vector<Unit> units_for(const System& system, const Names& wanted);
/// The names that the results read.
Names result_sources(const System& system);

}  // namespace polyc::autodiff
