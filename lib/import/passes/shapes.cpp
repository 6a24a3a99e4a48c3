#include "import/passes/passes.h"
#include "import/passes/polynomials.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

using ir::integer;

/// Sizes from here up are taken to be those that the code is written for.
constexpr std::int64_t ordinary_size = 16;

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
        for (const auto& name : std::vector(program_.arguments)) {
            const auto& shape = program_.variables.at(name).shape;
            if (shape.empty() || shape[0]) continue;
            while (split_first_axis(name)) continue;
            const Expr extent = evident_extent(name);
            program_.variables.at(name).shape[0] = extent ? extent : open_extent(name);
        }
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
    /// The cell that an access means, with the axes found so far.
    Expr cell_of(const Access& access) const {
        const auto found = new_cells_.find(access.cell);
        return found == new_cells_.end() ? access.cell : found->second;
    }

    Expr with_new_cells(const Expr& old) const {
        const Expr& expr = new_cells_.contains(old) ? new_cells_.at(old) : old;
        return with_args(expr, mapped(expr->args, [&](const Expr& arg) { return with_new_cells(arg); }));
    }

    Set at_ordinary_sizes(Set points) const {
        for (const auto& name : points.names())
            if (program_.is_parameter(name))
                points = points & Set{at_most(Affine::number(ordinary_size), Affine::name(name))};
        return points;
    }

    /// The parameters and the affine steps that the subscripts multiply by.
    std::vector<Expr> possible_row_lengths(const std::string& name, bool steps_first) {
        std::vector<Expr> parameters;
        std::vector<Expr> steps;
        const auto add = [](std::vector<Expr>& list, const Expr& length) {
            if (!any_of(list, [&](const Expr& other) { return same(other, length); })) list.push_back(length);
        };
        for (const auto& access : accesses_[name]) {
            const Expr index = cell_of(access)->args[0];
            if (!ir::is_index(index)) return {};
            if (ir::is_affine(index)) continue;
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
    std::optional<Division> locate(const Access& access, const Expr& length, bool may_assume) const {
        const Set has_rows = ir::may_be(make(Op::Greater, {length, integer(0)}), true);
        const Set points = access.domain & program_.context & has_rows;
        const Set ordinary = at_ordinary_sizes(points);
        if (ordinary.is_empty() && !at_ordinary_sizes(access.domain & program_.context).is_empty()) return std::nullopt;
        for (const auto& way : divisions(cell_of(access)->args[0], length)) {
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
    bool split_first_axis(const std::string& name) {
        // Rows that are only read may well overlap, as the windows of a strided convolution do.
        const bool is_written = any_of(accesses_[name], [](const Access& access) { return access.is_write; });
        for (const bool may_assume : {false, true}) {
            if (may_assume && !is_written) break;
            for (const auto& length : possible_row_lengths(name, may_assume)) {
                std::map<Expr, Expr> cells;
                for (const auto& access : accesses_[name]) {
                    const auto way = locate(access, length, may_assume);
                    if (!way) break;
                    std::vector<Expr> subscripts = cell_of(access)->args;
                    subscripts[0] = way->remainder;
                    subscripts.insert(subscripts.begin(), way->quotient);
                    cells[access.cell] = with_args(access.cell, std::move(subscripts));
                }
                if (cells.size() != accesses_[name].size()) continue;
                for (const auto& [old, cell] : cells) new_cells_[old] = cell;
                auto& shape = program_.variables.at(name).shape;
                shape.insert(shape.begin() + 1, length);
                return true;
            }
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
            cells = (cells | at_ordinary_sizes(touched)).simplified();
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

    Expr open_extent(const std::string& name) {
        Variable& array = program_.variables.at(name);
        array.takes_any_axes = array.shape.size() == 1;
        const std::string extent = program_.add_argument(
            name + (array.takes_any_axes ? "_length" : "_rows"),
            {.type = Type::I64, .is_parameter = true, .where = array.where, .host = {HostValue::Kind::Extent}});
        open_extents_.insert(extent);
        return ir::variable(extent);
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
                if ((outside & program_.context).is_empty()) continue;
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
};

}  // namespace

void infer_shapes(Program& program) {
    Shaper(program).run();
}

}  // namespace polyc::import
