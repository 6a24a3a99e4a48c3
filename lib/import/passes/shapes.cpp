#include "import/passes/passes.h"
#include "import/passes/polynomials.h"
#include "import/passes/views.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using ir::integer;

class Shaper {
  public:
    explicit Shaper(Program& program) : program_(program) {}

    void run() {
        const auto tidy = [](const Expr& node) {
            if (node->op != Op::Element) return node;
            std::vector<Expr> subscripts = node->args;
            for (auto& subscript : subscripts)
                if (ir::is_index(subscript)) subscript = ir::simplify(subscript);
            // Each access gets a node of its own, which stands for it.
            return with_args(node, std::move(subscripts));
        };
        rewrite_all(program_.body, tidy);
        for (auto& access : all_accesses(program_))
            if (!access.cell->args.empty()) accesses_[access.cell->name].push_back(std::move(access));
        for (const auto& name : keys(accesses_))
            if (program_.variables.at(name).role != Variable::Role::Argument) give_axes(name);
        for (const auto& name : std::vector(program_.arguments)) give_axes(name);
        for (const auto& size : program_.sizes) keep_to_presence(size);
        for (const auto& name : program_.arguments)
            for (const auto& extent : program_.variables.at(name).shape)
                if (const auto affine = ir::to_affine(extent))
                    program_.context = program_.context & Set{at_most(Affine(), *affine)};
        for (const auto& entry : accesses_)
            for (const auto& access : entry.second) keep_in_bounds(access);
        for_each_statement(program_.body, [&](Statement& statement) {
            for (Expr* expr : {&statement.target, &statement.value})
                if (*expr) *expr = with_new_cells(*expr);
        });
    }

  private:
    /// How an array may be cut into rows.
    enum class Licence { Proved, Assumed, Divided };

    bool is_recovered(const std::string& name) {
        return all_of(accesses_[name],
                      [&](const Access& access) { return ir::is_affine(as_polynomial(cell_of(access)->args[0])); });
    }

    void give_axes(const std::string& name) {
        Variable& array = program_.variables.at(name);
        if (array.shape.empty() || array.role == Variable::Role::Table) return;
        if (array.is_walked_flat) carry_into_rows(name);
        const Expr cells = array.shape[0];
        const bool is_argument = array.role == Variable::Role::Argument;
        const bool is_flat = array.shape.size() == 1;
        // A temporary of a fixed size can stay in registers as it is.
        const bool may_change = !cells || (is_flat && (is_argument || cells->op != Op::Integer));
        if (may_change && array.host.pointer_axes == 0 && !is_recovered(name)) recover_axes(name);
        if (cells && (array.shape.size() > 1) == is_flat) {
            Expr row = integer(1);
            for (std::size_t axis = 1; axis < array.shape.size(); ++axis) row = row * array.shape[axis];
            array.shape[0] = array.shape[0] == cells ? exact_quotient(cells, row) : array.shape[0];
            if (!array.shape[0] && !is_argument)
                array.shape[0] = program_.add_size(
                    base_name(name) + "_rows",
                    make(Op::FloorDivide, {cells + row - integer(1), make(Op::Maximum, {row, integer(1)})}), Type::I64);
        }
        if (is_argument && is_flat && (array.shape.size() > 1 || array.shape[0] != cells)) {
            array.is_in_buffer = !array.is_strided;
            if (array.host.kind == HostValue::Kind::Array) array.host.kind = HostValue::Kind::Pointer;
        }
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            // The rows behind pointers may be longer than what is used of them.
            if (!array.shape[axis] && array.host.pointer_axes == 0) array.shape[axis] = evident_extent(name);
            if (!array.shape[axis]) array.shape[axis] = open_extent(name, axis);
        }
    }

    /// Dense rows if the subscripts prove them, else strides, else the rows that most subscripts keep to.
    void recover_axes(const std::string& name) {
        Variable& array = program_.variables.at(name);
        const bool can_have_strides =
            array.shape.size() == 1 && array.role == Variable::Role::Argument && !array.is_strided;
        while (split_first_axis(name, Licence::Proved)) continue;
        if (is_recovered(name)) return;
        if (const auto cells = can_have_strides ? give_strides(program_, name, accesses_[name]) : std::nullopt) {
            for (std::size_t i = 0; i < cells->size(); ++i)
                new_cells_[accesses_[name][i].cell] = with_args(accesses_[name][i].cell, cells->at(i));
            return;
        }
        // What is only read conflicts with nothing, and its rows may well overlap.
        if (!any_of(accesses_[name], [](const Access& access) { return access.is_write; })) return;
        while (split_first_axis(name, Licence::Proved) || split_first_axis(name, Licence::Assumed) ||
               split_first_axis(name, Licence::Divided))
            continue;
    }

    /// Has a name in the place of each part that is data.
    Expr as_polynomial(const Expr& subscript) {
        const Expr named = rewrite_terms(program_, subscript, [&](const Expr& data) {
            // Each node stands for an access of its own, so equal ones must stay apart.
            const std::string name = data_names_.try_emplace(data, cat("?{}", data_names_.size())).first->second;
            data_[name] = data;
            return ir::variable(name);
        });
        return rewrite(named, [&](const Expr& node) {
            const bool only_widens =
                node->op == Op::Cast && is_integer(*node->type) && size_of(*node->type) == 8 &&
                ir::is_index(node->args[0]) &&
                (node->args[0]->op == Op::Variable || type_of(program_, substitute(node->args[0], data_)) != Type::U32);
            return only_widens ? node->args[0] : node;
        });
    }

    /// Exact for any subscript, but no longer affine.
    Division divided(const Access& access, const Expr& subscript, const Expr& length) {
        program_.assume(
            (Set() - program_.onto_parameters(access.domain & ir::may_be(make(Op::Less, {length, integer(1)}), true)))
                .given(program_.onto_parameters(access.loops)));
        const Expr index = as_polynomial(subscript);
        if (!ir::is_index(index))
            return {make(Op::FloorDivide, {subscript, length}), make(Op::Modulo, {subscript, length})};
        Expr whole = integer(0);
        for (const Term& term : terms_of(index))
            if (const Expr rows = exact_quotient(product_of(term), length)) whole = whole + rows;
        const Expr rest = ir::simplify(index - whole * length);
        return {ir::simplify(whole + make(Op::FloorDivide, {rest, length})),
                ir::simplify(make(Op::Modulo, {rest, length}))};
    }

    /// Of an array that a pointer takes for one long row.
    void carry_into_rows(const std::string& name) {
        const std::vector<Expr> shape = program_.variables.at(name).shape;
        for (const auto& access : accesses_[name])
            for (auto axis = std::ssize(shape) - 1; axis > program_.variables.at(name).host.pointer_axes; --axis) {
                std::vector<Expr> subscripts = cell_of(access)->args;
                if ((access.domain & program_.context & ir::may_be(is_within(subscripts[axis], shape[axis]), false))
                        .is_empty())
                    break;
                const auto located = locate(access, subscripts[axis], shape[axis], false);
                const Division way = located ? *located : divided(access, subscripts[axis], shape[axis]);
                subscripts[axis] = substitute(way.remainder, data_);
                subscripts[axis - 1] = subscripts[axis - 1] + substitute(way.quotient, data_);
                new_cells_[access.cell] = with_args(access.cell, std::move(subscripts));
            }
    }

    /// C has some other way of knowing that an array is there, where it uses one untested.
    void keep_to_presence(const std::string& size) {
        const Expr formula = program_.variables.at(size).formula;
        if (formula->op != Op::Call || formula->name != "given") return;
        for (const auto& access : accesses_[formula->args[0]->name]) {
            const Set failing = program_.onto_parameters(access.domain & Set{equal(Affine::name(size), Affine())});
            if (!failing.is_empty()) program_.assume(Set() - failing.given(program_.onto_parameters(access.loops)));
        }
    }

    /// The cell that an access means, with the axes found so far.
    Expr cell_of(const Access& access) const {
        const auto found = new_cells_.find(access.cell);
        return found == new_cells_.end() ? access.cell : found->second;
    }

    Expr with_new_cells(const Expr& old) const {
        const Expr& expr = new_cells_.contains(old) ? new_cells_.at(old) : old;
        return with_args(expr, mapped(expr->args, [&](const Expr& arg) { return with_new_cells(arg); }));
    }

    /// The parameters and the affine steps that the subscripts multiply by.
    std::vector<Expr> possible_row_lengths(const std::string& name, bool steps_first) {
        std::vector<Expr> parameters;
        std::vector<Expr> steps;
        const auto add = [](std::vector<Expr>& list, const Expr& length) {
            if (!any_of(list, [&](const Expr& other) { return same(other, length); })) list.push_back(length);
        };
        for (const auto& access : accesses_[name]) {
            const Expr index = as_polynomial(cell_of(access)->args[0]);
            if (!ir::is_index(index) || ir::is_affine(index)) continue;
            for (const auto& variable : variables_in(index)) {
                if (program_.is_parameter(variable)) add(parameters, ir::variable(variable));
                const Expr step = slope_of(index, variable);
                if (program_.is_parameter(variable) || !ir::to_affine(step) || step->op == Op::Integer ||
                    !program_.has_only_parameters(step))
                    continue;
                add(steps, step);
                add(steps, ir::simplify(integer(0) - step));
            }
        }
        if (steps_first) std::swap(parameters, steps);
        append(parameters, steps);
        return parameters;
    }

    /// The row and the column of an access. With `may_assume`, some sizes are enough that keep it in its row.
    std::optional<Division> locate(const Access& access, const Expr& subscript, const Expr& length, bool may_assume) {
        const Expr index = as_polynomial(subscript);
        if (!ir::is_index(index)) return std::nullopt;
        const Set has_rows = ir::may_be(make(Op::Greater, {length, integer(0)}), true);
        const Set points = access.domain & program_.context & has_rows;
        const Set ordinary = program_.at_ordinary_sizes(points);
        if (ordinary.is_empty() && !program_.at_ordinary_sizes(access.domain & program_.context).is_empty())
            return std::nullopt;
        for (const auto& way : divisions(index, length)) {
            // Data may cut the last tile short.
            const auto has_data_bound = [&](const std::string& name) {
                return program_.loops.contains(name) && !program_.bounds_of(name).empty();
            };
            if (any_of(variables_in(way.remainder), has_data_bound)) continue;
            const Set outside = ir::may_be(is_within(way.remainder, length), false);
            const bool is_fixed_column = program_.has_only_parameters(way.remainder);
            if (((is_fixed_column ? ordinary : points) & outside).is_empty()) return way;
            const bool has_parameters =
                any_of(variables_in(way.remainder), [&](const auto& name) { return program_.is_parameter(name); });
            if (may_assume && !has_parameters && !access.has_data_bounds &&
                !program_.onto_parameters(ordinary).implies(program_.onto_parameters(ordinary & outside)))
                return way;
        }
        return std::nullopt;
    }

    /// `keep_in_bounds` then rules out the sizes at which an access leaves its row, as `a[i * n + 1]` does with n = 1.
    bool split_first_axis(const std::string& name, Licence licence) {
        constexpr std::size_t most_axes = 8;
        auto& shape = program_.variables.at(name).shape;
        for (const auto& length :
             shape.size() < most_axes ? possible_row_lengths(name, licence != Licence::Proved) : std::vector<Expr>()) {
            std::vector<std::optional<Division>> ways;
            bool walks_a_row = false;
            for (const auto& access : accesses_[name]) {
                const Expr subscript = cell_of(access)->args[0];
                const auto& way = ways.emplace_back(
                    locate(access, subscript, length, licence == Licence::Assumed && !ir::is_affine(subscript)));
                // A write that is not affine would keep its loops sequential, as before.
                if (!way && (licence != Licence::Divided || (access.is_write && !ir::is_affine(subscript))))
                    ways.clear();
                if (ways.empty()) break;
                walks_a_row =
                    walks_a_row || (way && !ir::is_affine(as_polynomial(subscript)) && !is_integer(way->quotient, 0) &&
                                    (licence == Licence::Assumed || !program_.has_only_parameters(way->remainder)));
            }
            // The last row of `x[i * step]` need not be whole.
            if (ways.empty() || !walks_a_row) continue;
            for (std::size_t i = 0; i < ways.size(); ++i) {
                const Access& access = accesses_[name][i];
                std::vector<Expr> subscripts = cell_of(access)->args;
                const Division way = ways[i] ? *ways[i] : divided(access, subscripts[0], length);
                subscripts[0] = substitute(way.remainder, data_);
                subscripts.insert(subscripts.begin(), substitute(way.quotient, data_));
                new_cells_[access.cell] = with_args(access.cell, std::move(subscripts));
            }
            shape.insert(shape.begin() + 1, length);
            return true;
        }
        return false;
    }

    /// The length that a caller's array surely has, if the subscripts leave no doubt of it.
    Expr evident_extent(const std::string& name) {
        const std::string cell = "#cell";
        Set cells = Set::empty();
        for (const auto& access : accesses_[name]) {
            const auto reaches = ir::to_set(make(Op::Equal, {ir::variable(cell), cell_of(access)->args[0]}));
            if (!reaches || access.has_data_bounds) return nullptr;
            const Set touched = (access.domain & *reaches).onto([&](const std::string& other) {
                return other == cell || program_.is_parameter(other);
            });
            cells = (cells | program_.at_ordinary_sizes(touched)).simplified();
        }
        if (cells.is_empty()) return nullptr;
        const ir::Bounds bounds = ir::bounds_of(cells, cell);
        if (!bounds.low || !bounds.high || bounds.low->op != Op::Integer || bounds.low->integer < 0) return nullptr;
        // A stencil leaves the same margin at both ends.
        Expr extent = ir::simplify(bounds.high + bounds.low + integer(1));
        const auto affine = ir::to_affine(extent);
        if (!affine) return nullptr;
        // A loop that stops short of `n`, or at half of it, may well be given all of it.
        const bool is_fraction = !affine->floors.empty() && program_.variables.at(name).shape.size() == 1;
        if (is_fraction || (affine->constant < 0 && affine->terms.size() == 1)) return nullptr;
        if (bounds.low->integer != 0 && extent->op != Op::Variable) return nullptr;
        if (!affine->terms.empty() || affine->floors.size() != 1 || affine->floors[0].coefficient != 1) return extent;
        // `n // 2`, and not `(n - 2) // 2 + 1`.
        const auto& floor = affine->floors[0];
        return ir::to_expr(
            (*floor.numerator + Affine::number(affine->constant) * floor.denominator).floor_divided(floor.denominator));
    }

    Expr open_extent(const std::string& name, std::size_t axis) {
        Variable& array = program_.variables.at(name);
        array.takes_any_axes = array.shape.size() == 1;
        array.is_in_buffer = array.is_in_buffer && !array.takes_any_axes;
        const std::string extent = program_.add_argument(
            name + (array.takes_any_axes ? "_length"
                    : axis == 0          ? "_rows"
                                         : "_columns"),
            {.type = Type::I64, .is_parameter = true, .where = array.where, .host = {HostValue::Kind::Extent}});
        open_extents_.insert(extent);
        return ir::variable(extent);
    }

    /// What the Sizes in an extent are, as far as that is affine.
    Set formulas_in(const Expr& extent) const {
        Set facts;
        for (const auto& name : variables_in(extent))
            if (const Expr& formula = program_.variables.at(name).formula)
                facts = facts & ir::may_be(make(Op::Equal, {ir::variable(name), formula}), true);
        return facts;
    }

    void keep_in_bounds(const Access& access) {
        const Expr cell = cell_of(access);
        const auto& shape = program_.variables.at(cell->name).shape;
        for (std::size_t axis = 0; axis < shape.size() && !access.has_data_bounds; ++axis) {
            const Expr& index = cell->args[axis];
            if (!ir::is_affine(index) || !ir::is_affine(shape[axis])) continue;
            for (const bool is_above : {false, true}) {
                const Expr strays =
                    is_above ? make(Op::GreaterEqual, {index, shape[axis]}) : make(Op::Less, {index, integer(0)});
                const Set outside = access.domain & ir::may_be(strays, true);
                if ((outside & program_.context & formulas_in(shape[axis])).is_empty()) continue;
                Set failing = program_.onto_parameters(outside);
                if (program_.onto_parameters(access.domain & program_.context).implies(failing))
                    Refusal(cell->where ? cell->where : access.statement->where,
                            cat("at every size, a subscript of '{}' {}", base_name(cell->name),
                                is_above ? "can reach past the end of its axis" : "can be negative"))
                        .help("a kernel is checked as if each condition on data could go either way")
                        .raise();
                // `n <= 100` says it better than `n <= 100 or m <= 0`, and rules out only calls that do nothing here.
                const bool is_capacity = shape[axis]->op == Op::Integer || open_extents_.contains(shape[axis]->name);
                if ((is_above && is_capacity) || (Set() - failing).given(program_.context).pieces().size() > 2)
                    failing = failing.given(program_.onto_parameters(access.loops));
                program_.assume((Set() - failing).given(program_.context));
            }
        }
    }

    Program& program_;
    std::map<std::string, std::vector<Access>> accesses_;
    std::map<Expr, Expr> new_cells_;
    NameSet open_extents_;
    std::map<Expr, std::string> data_names_;
    ir::Substitution data_;  ///< What the names in polynomials stand for.
};

}  // namespace

void infer_shapes(Program& program) {
    Shaper(program).run();
}

}  // namespace polyc::import
