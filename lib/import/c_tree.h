#pragma once

// C functions as a small tree, which polyc-import makes of Clang's and hands to polyc in a file. Macros and typedefs
// are gone, conversions are explicit, integer constants are folded, and C++'s references are pointers. The members
// of a struct are variables of their own.

#include <polyc/types.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace polyc::import {

/// A position in one of the lists of a `CTree`.
using Id = std::int64_t;
constexpr Id no_id = -1;

/// A range of bytes in one of the files.
struct CRange {
    Id file = no_id;
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
};

struct CNode {
    enum class Kind {
        Integer,      ///< The value is `number`.
        Real,         ///< `number` has the bits of a double.
        Variable,     ///< The variable `number`.
        Unary,        ///< The operator `text`.
        Binary,       ///< The operator `text`, of two numbers or two pointers.
        Conditional,  ///< Condition, then, else.
        Cast,         ///< To `type`.
        Assign,       ///< Target and value. A compound one applies the operator `text` in the type `computed`.
        Step,         ///< Adds `number` to the target. `text` is "post" if it yields the old value.
        Comma,        ///< Its first child may be any statement.
        Call,    ///< Of the function `number`, or else of the library's `text`. Statements may follow its arguments.
        Decay,   ///< From an array to the address of its first element.
        Offset,  ///< A pointer and an integer, with "+" or "-" in `text`.
        Dereference,  ///< `a[i]` is the Dereference of an Offset.
        Address,
        Referent,  ///< A number in memory, as the argument for a constant reference.
        Null,
        Reshape,  ///< A pointer, as one to cells of the type `computed`, and then the extents of what it points to.
        List,     ///< An array's initializer: Items.
        Item,     ///< The value of the cell that is `number` from the first.
        Block,
        Region,   ///< The statements of a `#pragma scop`.
        Declare,  ///< The variable `number`, with its initializer if it has one. With the `text` "struct", a mere mark.
        /// Start, condition, step and body. What is left out is an empty Block. `text` is "do" if the body comes first,
        /// and `number` is 1 if OpenMP promises that its iterations do not conflict.
        For,
        If,  ///< Condition, then, else.
        Return,
        Goto,  ///< To the Label `number`. `text` is "back" if that comes earlier.
        Label,
        Unsupported,  ///< `text` says why. The children are the Variables that it mentions.
    };

    Kind kind = Kind::Block;
    std::string text;
    std::int64_t number = 0;
    /// Of a number. Pointers, arrays and statements have none.
    std::optional<Type> type;
    std::optional<Type> computed;
    std::vector<Id> children;
    CRange range;
};

struct CVariable {
    std::string name;
    Type type = Type::I32;  ///< Its own, or that of its cells.
    /// Of an array's axes. A pointer's first is `no_id`, unless it was declared as an array.
    std::vector<Id> extents;
    bool is_pointer = false;
    bool is_static = false;  ///< It outlives a call.
    bool is_restricted = false;
    bool is_column = false;  ///< It points to one member of each struct in an array.
    Id pointer_axes = 0;     ///< How many leading subscripts pick a pointer to the rest, as one does in `int**`.
    Id root = no_id;         ///< Of a member, the variable that C reaches it from.
    std::string spelling;    ///< In C, if that is not its name.
    std::string guard;       ///< C that says that the pointers on the way to a member are not null.
    Id table = no_id;        ///< The List of a constant array.
    std::string obstacle;    ///< Why it cannot be imported, if so.
    CRange range;
};

struct CFunction {
    std::string name;
    std::vector<Id> parameters;
    std::optional<Type> result;
    std::vector<Id> returned;  ///< The variables that hold its result, if that is a struct or a pointer.
    Id body = no_id;
    bool is_candidate = false;  ///< It has the name that was asked for, or with no name, is in the main file.
    CRange range;
};

struct CFile {
    std::string name;
    std::string text;
};

/// The user's code as the preprocessor leaves it. Positions are those of `tokens`.
struct CText {
    struct Token {
        std::string text;
        std::string line;           ///< "NAME:NUMBER", with the file's name alone.
        bool is_compilers = false;  ///< From a macro that another compiler may spell in another way.
    };
    /// Of a node. A later one for the same node is wider. The `;` after an expression is not a part of it.
    struct Span {
        Id node = no_id;
        Id first = no_id;
        Id last = no_id;
    };
    /// A declaration. A local one is in scope from `first` to `last`.
    struct Name {
        std::string text;
        Id variable = no_id;
        std::string qualified;  ///< Of a global variable in C++.
        Id first = no_id;
        Id last = no_id;
    };

    std::vector<Token> tokens;
    std::vector<Span> spans;
    std::vector<Name> names;
};

struct CTree {
    bool has_errors = false;  ///< If so, Clang has printed them, and the rest is empty.
    std::vector<CFile> files;
    std::vector<CNode> nodes;
    std::vector<CVariable> variables;
    std::vector<CFunction> functions;
    CText text;

    const CNode& node(Id id) const { return nodes.at(id); }
    const CNode& child(const CNode& parent, std::size_t position) const { return node(parent.children.at(position)); }
};

void write_tree(std::ostream& stream, CTree tree);
/// Nothing if the stream is cut short, or comes from another version.
std::optional<CTree> read_tree(std::istream& stream);

}  // namespace polyc::import
