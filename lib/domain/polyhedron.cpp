#include "domain/polyhedron.h"

#include <isl/mat.h>

#include <limits>

#include "support/containers.h"
#include "support/integers.h"

namespace polyc {
namespace {

Polyhedron::Row row_of(const Affine& value, Polyhedron& piece) {
    Polyhedron::Row row{.constant = value.constant};
    for (const auto& [name, coefficient] : value.terms) {
        add_once(piece.names, name);
        row.named.emplace_back(std::ranges::find(piece.names, name) - piece.names.begin(), coefficient);
    }
    for (const auto& floor : value.floors) {
        Polyhedron::Row above = row_of(*floor.numerator, piece);
        const int column = piece.hidden_columns++;
        above.hidden.emplace_back(column, -floor.denominator);
        Polyhedron::Row below = above;
        below.constant = checked_subtract(floor.denominator - 1, above.constant);
        for (auto& term : below.named) term.second = checked_subtract(0, term.second);
        for (auto& term : below.hidden) term.second = checked_subtract(0, term.second);
        piece.rows.push_back(std::move(above));
        piece.rows.push_back(std::move(below));
        row.hidden.emplace_back(column, floor.coefficient);
    }
    return row;
}

isl_mat* matrix_of(const Polyhedron& piece, bool of_equalities, isl_ctx* context) {
    const int first_hidden = 1 + static_cast<int>(piece.names.size());
    isl_mat* matrix =
        isl_mat_add_zero_rows(isl_mat_alloc(context, 0, first_hidden + piece.hidden_columns),
                              std::ranges::count(piece.rows, of_equalities, &Polyhedron::Row::is_equality));
    int index = 0;
    const auto put = [&](int column, std::int64_t value) {
        matrix = value == static_cast<int>(value)
                     ? isl_mat_set_element_si(matrix, index, column, static_cast<int>(value))
                     : isl_mat_set_element_val(matrix, index, column, isl_val_int_from_si(context, value));
    };
    for (const auto& row : piece.rows) {
        if (row.is_equality != of_equalities) continue;
        put(0, row.constant);
        for (const auto& [column, value] : row.named) put(1 + column, value);
        for (const auto& [column, value] : row.hidden) put(first_hidden + column, value);
        ++index;
    }
    return matrix;
}

}  // namespace

std::optional<std::int64_t> to_integer(const OwnedValue& value) {
    constexpr auto largest = std::numeric_limits<std::int64_t>::max();
    if (isl_val_is_int(value.get()) != isl_bool_true || isl_val_cmp_si(value.get(), largest) > 0 ||
        isl_val_cmp_si(value.get(), -largest) < 0)
        return std::nullopt;
    return isl_val_get_num_si(value.get());
}

Polyhedron to_polyhedron(const Conjunction& constraints) {
    Polyhedron piece;
    for (const auto& constraint : constraints) {
        Polyhedron::Row row = row_of(constraint.value, piece);
        row.is_equality = constraint.is_equality;
        piece.rows.push_back(std::move(row));
    }
    return piece;
}

std::optional<Polyhedron> to_polyhedron(const IslQuery& query, isl_basic_set* piece,
                                        const std::vector<std::string>& names) {
    Polyhedron plain{names, isl_basic_set_dim(piece, isl_dim_div)};
    const int first_hidden = 1 + static_cast<int>(names.size());
    for (const bool is_equality : {true, false}) {
        const std::unique_ptr<isl_mat, Freer<isl_mat_free>> matrix(
            query.checked((is_equality ? isl_basic_set_equalities_matrix : isl_basic_set_inequalities_matrix)(
                piece, isl_dim_cst, isl_dim_param, isl_dim_set, isl_dim_div)));
        for (int index = 0; index < isl_mat_rows(matrix.get()); ++index) {
            Polyhedron::Row row{.is_equality = is_equality};
            for (int column = 0; column < first_hidden + plain.hidden_columns; ++column) {
                const OwnedValue cell(query.checked(isl_mat_get_element_val(matrix.get(), index, column)));
                if (isl_val_sgn(cell.get()) == 0) continue;
                const auto value = to_integer(cell);
                if (!value) return std::nullopt;
                if (column == 0)
                    row.constant = *value;
                else if (column < first_hidden)
                    row.named.emplace_back(column - 1, *value);
                else
                    row.hidden.emplace_back(column - first_hidden, *value);
            }
            plain.rows.push_back(std::move(row));
        }
    }
    return plain;
}

isl_set* to_isl(const Polyhedron& piece, isl_ctx* context) {
    return isl_set_from_basic_set(isl_basic_set_from_constraint_matrices(
        space_of(context, piece.names), matrix_of(piece, true, context), matrix_of(piece, false, context), isl_dim_cst,
        isl_dim_param, isl_dim_set, isl_dim_div));
}

}  // namespace polyc
