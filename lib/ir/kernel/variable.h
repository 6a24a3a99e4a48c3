#pragma once

#include "ir/expr.h"
#include "ir/kernel/payload.h"

namespace polyc::ir {

enum class AddressSpace { Automatic, Private, Local, Global };

std::string_view to_string(AddressSpace space);
std::optional<AddressSpace> parse_address_space(std::string_view name);

struct ArgumentFacts {
    bool is_index = false;        ///< A scalar that expressions hold as a Variable, and that sets can constrain.
    bool is_size = false;         ///< One of those that a domain, an assumption, a shape or a subscript uses.
    bool has_batch_axes = false;  ///< Its first axis stands for any number of leading axes of a tensor.
    bool is_strided = false;      ///< It may be passed with any strides.
    bool is_in_buffer = false;    ///< It lies in a dense tensor of any shape, which may be longer.
    bool has_declared_strides = false;
    std::vector<Expr> strides;  ///< One for each axis, if they are declared or in a variant for a tensor with its own.
    Expr start;                 ///< Beside declared strides, how many cells of its buffer come first. May be null.
    /// If the leading axes of such a tensor have no common stride, the lengths of all but the outermost. The first
    /// subscript is then split into digits, and `strides` starts with one for each digit.
    std::vector<Expr> batch_lengths;
    std::vector<std::string> may_alias;  ///< The inputs that this output may be the same tensor as.
    bool is_promised_distinct = false;   ///< By `assume_distinct`.
    Expr fixed_value;                    ///< Of a scalar that `fix_parameters` replaced.
    Location fixed_at;
    /// Of a `size`, which a launch works out from other sizes. For `given(a)` it is the Element `a`.
    Expr formula;
};

struct TableFacts {
    std::vector<Expr> values;  ///< Literals, in C order.
};

/// Whether a temporary says that a `while` goes on, and if so, whether that loop has a bound too.
enum class LoopEnd { None, Bounded, Endless };

struct TemporaryFacts {
    /// How many of its last subscripts only pick one of several copies, and say nothing of which value it is.
    std::size_t copy_axes = 0;
    std::string storage;  ///< The name of the storage that it shares with other temporaries.
    /// Of a bound that is the start of a chunk: it is `chunk_origin + chunk_length * chunk`, which is not affine.
    /// `chunk` is the last part of its version.
    Expr chunk_origin;
    Expr chunk_length;
    bool is_running = false;  ///< An accumulator that is read between its updates, as the instructions' turns say.
    LoopEnd loop_end = LoopEnd::None;
    bool is_padded = false;  ///< A tile of masked instructions, which is zero wherever no sum has a term.
};

struct Variable {
    enum class Role {
        Argument,
        Table,        ///< A `const`.
        Temporary,    ///< The user's own. The roles below are temporaries too.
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
    bool is_array = false;  ///< If it is an argument, it is passed by pointer. It may have no axes.
    std::optional<Type> type;
    std::string type_variable;
    /// One extent for each axis. A temporary's is null until its storage is planned, unless it was declared.
    std::vector<Expr> shape;
    bool has_declared_shape = false;
    AddressSpace space = AddressSpace::Automatic;
    Location where;
    std::vector<Axis> axes;             ///< Empty, or one for each extent.
    std::string type_source;            ///< It has the type that this variable has in the unscheduled kernel.
    std::optional<Type> expected_type;  ///< What a schedule says its type is.
    Payload<ArgumentFacts, TableFacts, TemporaryFacts> payload;

    const ArgumentFacts& argument() const { return payload.read<ArgumentFacts>(); }
    const TableFacts& table() const { return payload.read<TableFacts>(); }
    const TemporaryFacts& temporary() const { return payload.read<TemporaryFacts>(); }
    ArgumentFacts& edit_argument() { return payload.edit<ArgumentFacts>(); }
    TableFacts& edit_table() { return payload.edit<TableFacts>(); }
    TemporaryFacts& edit_temporary() { return payload.edit<TemporaryFacts>(); }

    /// Replaces its extents, its strides, its start and its formula.
    void rewrite_sizes(const std::function<Expr(const Expr&)>& rewriter);
    /// Of a cell, from the address that is passed.
    Expr offset(const std::vector<Expr>& indices) const;
    bool is_temporary() const { return role != Role::Argument && role != Role::Table; }
};

/// Its declaration.
std::string to_string(const Variable& variable);

}  // namespace polyc::ir
