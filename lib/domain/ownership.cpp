#include "domain/ownership.h"

#include <isl/id.h>
#include <isl/mat.h>
#include <isl/space.h>

#include <cstdlib>
#include <limits>
#include <variant>

namespace polyc {
namespace {

struct ReleaseAtHome {
    std::shared_ptr<IslContext> home;

    void operator()(isl_set* set) const {
        const std::lock_guard lock(home->mutex);
        isl_set_free(set);
    }
};

/// A matrix that is in no context.
class PlainMatrix {
  public:
    PlainMatrix(const IslQuery& query, isl_mat* taken) {
        const std::unique_ptr<isl_mat, Freer<isl_mat_free>> matrix(query.checked(taken));
        rows_ = isl_mat_rows(taken);
        columns_ = isl_mat_cols(taken);
        for (int i = 0; i < rows_ * columns_; ++i) {
            const OwnedValue value(query.checked(isl_mat_get_element_val(taken, i / columns_, i % columns_)));
            constexpr int largest = std::numeric_limits<int>::max();
            if (isl_val_cmp_si(value.get(), largest) <= 0 && isl_val_cmp_si(value.get(), -largest) >= 0) {
                cells_.emplace_back(static_cast<int>(isl_val_get_num_si(value.get())));
            } else {
                const std::unique_ptr<char, Freer<std::free>> digits(query.checked(isl_val_to_str(value.get())));
                cells_.emplace_back(digits.get());
            }
        }
    }

    isl_mat* in(isl_ctx* context) const {
        isl_mat* matrix = isl_mat_alloc(context, rows_, columns_);
        for (int i = 0; i < rows_ * columns_; ++i) {
            if (const auto* digits = std::get_if<std::string>(&cells_[i]))
                matrix = isl_mat_set_element_val(matrix, i / columns_, i % columns_,
                                                 isl_val_read_from_str(context, digits->c_str()));
            else
                matrix = isl_mat_set_element_si(matrix, i / columns_, i % columns_, std::get<int>(cells_[i]));
        }
        return matrix;
    }

  private:
    int rows_ = 0;
    int columns_ = 0;
    std::vector<std::variant<int, std::string>> cells_;  ///< A large number is held as its digits.
};

/// A set that is in no context. It carries the set from one to another without holding both locks.
class PlainSet {
  public:
    PlainSet(IslContext& home, isl_set* set) {
        const IslQuery query(home);
        names_ = parameters_of(set);
        for_each_piece(query, set, [&](const OwnedPiece& piece) {
            const auto rows = [&](auto matrix_of) {
                return PlainMatrix(query, matrix_of(piece.get(), isl_dim_cst, isl_dim_param, isl_dim_set, isl_dim_div));
            };
            pieces_.push_back({rows(isl_basic_set_equalities_matrix), rows(isl_basic_set_inequalities_matrix)});
        });
    }

    SharedSet in_current_context() const {
        const IslQuery query;
        isl_ctx* context = query.context();
        isl_set* set = nullptr;
        for (const auto& [equalities, inequalities] : pieces_) {
            isl_set* piece = isl_set_from_basic_set(isl_basic_set_from_constraint_matrices(
                space_of(context, names_), equalities.in(context), inequalities.in(context), isl_dim_cst, isl_dim_param,
                isl_dim_set, isl_dim_div));
            set = query.checked(set == nullptr ? piece : isl_set_union(set, piece));
        }
        return share(query.checked(set == nullptr ? isl_set_empty(space_of(context, names_)) : set));
    }

  private:
    struct Piece {
        PlainMatrix equalities;
        PlainMatrix inequalities;
    };

    std::vector<std::string> names_;
    std::vector<Piece> pieces_;
};

}  // namespace

SharedSet share(isl_set* owned) {
    return {owned, ReleaseAtHome{IslContext::current()}};
}

SharedSet local(const SharedSet& set) {
    const auto& home = std::get_deleter<ReleaseAtHome>(set)->home;
    return home == IslContext::current() ? set : PlainSet(*home, set.get()).in_current_context();
}

isl_space* space_of(isl_ctx* context, const std::vector<std::string>& names) {
    isl_space* space = isl_space_set_alloc(context, names.size(), 0);
    for (std::size_t i = 0; i < names.size(); ++i)
        space = isl_space_set_dim_id(space, isl_dim_param, i, isl_id_alloc(context, names[i].c_str(), nullptr));
    return space;
}

std::vector<std::string> parameters_of(isl_set* set) {
    std::vector<std::string> names(isl_set_dim(set, isl_dim_param));
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = isl_set_get_dim_name(set, isl_dim_param, i);
    return names;
}

}  // namespace polyc
