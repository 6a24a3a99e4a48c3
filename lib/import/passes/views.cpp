#include "import/passes/views.h"

#include <limits>
#include <numeric>

#include "import/passes/polynomials.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

using ir::integer;
using ir::simplify;

/// Accesses that can happen in one launch, and so must share a layout. A flag may choose between several.
struct Case {
    Set when;
    std::vector<std::size_t> members;
    std::vector<std::size_t> partial;  ///< Those of them that lack an iname on some axis.
    std::vector<Expr> strides;
    std::vector<Expr> shape;
    Expr start = integer(0);
};

std::size_t degree_of(const Expr& stride) {
    std::size_t degree = 0;
    for (const Term& term : terms_of(stride)) degree = std::max(degree, term.factors.size());
    return degree;
}

class ViewFinder {
  public:
    ViewFinder(Program& program, const std::string& array, const std::vector<Access>& accesses)
        : program_(program),
          array_(array),
          accesses_(accesses),
          is_written_(any_of(accesses, [](const Access& access) { return access.is_write; })),
          subscripts_(accesses.size()) {}

    std::optional<std::vector<std::vector<Expr>>> run() {
        // Its shape must not reach past the cells that C touches.
        for (const Access& access : accesses_) {
            const auto vouches = [&](const Access& other) {
                return other.is_certain && same(other.cell, access.cell) && access.domain.implies(other.domain);
            };
            if (!ir::is_index(access.cell->args[0]) || access.has_data_bounds ||
                (!access.is_certain && !is_written_ && !any_of(accesses_, vouches)))
                return std::nullopt;
        }
        std::vector<Case> cases = find_cases();
        std::size_t rank = 1;
        for (Case& one : cases) {
            if (!find_axes(one) || !find_extents(one) || (is_written_ && surely_overlaps(one))) return std::nullopt;
            rank = std::max(rank, one.shape.size());
        }
        for (Case& one : cases) pad(one, rank);
        declare(cases, rank);
        return std::move(subscripts_);
    }

  private:
    std::vector<Case> find_cases() const {
        std::vector<Case> cases;
        for (std::size_t i = 0; i < accesses_.size(); ++i) {
            Case own{program_.onto_parameters(accesses_[i].domain).given(program_.onto_parameters(accesses_[i].loops)),
                     {i}};
            std::erase_if(cases, [&](const Case& other) {
                if ((own.when & other.when).is_empty()) return false;
                own.when = (own.when | other.when).simplified();
                append(own.members, other.members);
                return true;
            });
            cases.push_back(std::move(own));
        }
        return cases;
    }

    static std::size_t axis_for(const Expr& stride, std::vector<Expr>& strides) {
        const auto found =
            std::find_if(strides.begin(), strides.end(), [&](const Expr& other) { return same(other, stride); });
        const std::size_t axis = found - strides.begin();
        if (axis == strides.size()) strides.push_back(stride);
        return axis;
    }

    /// Sorts the terms that hold inames by their strides. Returns the rest, or null if it is not linear in them.
    Expr sort_terms(const Expr& index, std::vector<Expr>& strides, std::map<std::size_t, Expr>& parts) const {
        Expr rest = integer(0);
        std::map<std::string, std::pair<Expr, Expr>> slopes;
        for (Term term : terms_of(index)) {
            const auto moving =
                filtered(term.factors, [&](const Expr& factor) { return !program_.has_only_parameters(factor); });
            if (moving.empty()) rest = rest + product_of(term);
            if (moving.empty()) continue;
            if (moving.size() > 1 || !ir::is_affine(moving[0])) return nullptr;
            std::erase(term.factors, moving[0]);
            Expr& slope = slopes.try_emplace(to_string(moving[0]), moving[0], integer(0)).first->second.second;
            slope = slope + product_of(term);
        }
        for (const auto& entry : slopes) {
            const auto& [moving, slope] = entry.second;
            const std::vector<Term> terms = terms_of(slope);
            std::int64_t common = 0;
            for (const Term& term : terms) common = std::gcd(common, term.coefficient);
            if (terms[0].coefficient < 0) common = -common;
            Expr& part =
                parts.try_emplace(axis_for(exact_quotient(slope, integer(common)), strides), integer(0)).first->second;
            part = part + integer(common) * moving;
        }
        return rest;
    }

    /// As in `out[(y * s + u) * w + x * s + v] += ...`, whose windows are meant to overlap.
    bool adds_windows(const std::vector<Expr>& strides) const {
        std::multiset<std::string> ratios;
        for (const Expr& wide : strides)
            for (const Expr& narrow : strides)
                if (const Expr ratio = exact_quotient(wide, narrow); ratio && ratio->op == Op::Variable)
                    ratios.insert(ratio->name);
        return any_of(accesses_, [](const Access& access) { return !access.is_write; }) &&
               any_of(ratios, [&](const std::string& ratio) { return ratios.count(ratio) > 1; });
    }

    bool find_axes(Case& one) {
        std::vector<Expr> strides;
        std::map<std::size_t, std::map<std::size_t, Expr>> parts;
        std::map<std::size_t, Expr> rests;
        for (const std::size_t i : one.members)
            if (!(rests[i] = sort_terms(accesses_[i].cell->args[0], strides, parts[i]))) return false;
        // Strides that never meet in one subscript are two ways through the same cells.
        const auto has_all = [&](std::size_t i) { return parts[i].size() == strides.size(); };
        one.partial = filtered(one.members, std::not_fn(has_all));
        if (is_written_ && (one.partial == one.members || adds_windows(strides))) return false;
        const std::size_t unit = axis_for(integer(1), strides);
        std::vector<std::size_t> order(strides.size());
        std::iota(order.begin(), order.end(), 0);
        // Of two strides that are products of as many sizes, the outer loop's is likely the longer.
        const auto rank_of = [&](std::size_t axis) {
            auto depth = std::numeric_limits<std::ptrdiff_t>::max();
            for (const std::size_t i : one.members)
                for (std::ptrdiff_t level = 0; parts[i].contains(axis) && level < std::ssize(accesses_[i].inames);
                     ++level)
                    if (variables_in(parts[i].at(axis)).contains(accesses_[i].inames[level]))
                        depth = std::min(depth, level);
            return std::pair(degree_of(strides[axis]), -depth);
        };
        std::stable_sort(order.begin(), order.end(),
                         [&](std::size_t a, std::size_t b) { return rank_of(a) > rank_of(b); });
        for (const std::size_t i : one.members)
            for (const std::size_t axis : order) {
                Expr steps = axis == unit ? program_.with_sizes(simplify(rests[i])) : integer(0);
                if (axis != unit) {
                    for (const Term& term : terms_of(rests[i]))
                        if (const Expr share = exact_quotient(product_of(term), strides[axis]);
                            share && ir::is_affine(share))
                            steps = steps + share;
                    if (const auto ways = divisions(rests[i], strides[axis]);
                        is_integer(steps, 0) && !ways.empty() && ir::is_affine(ways[0].quotient))
                        steps = ways[0].quotient;
                    rests[i] = simplify(rests[i] - steps * strides[axis]);
                }
                subscripts_[i].push_back(simplify(parts[i].contains(axis) ? parts[i].at(axis) + steps : steps));
            }
        one.strides = mapped(order, [&](std::size_t axis) { return strides[axis]; });
        for (std::size_t axis = 0; axis + 1 < one.strides.size(); ++axis) close_gaps(one, axis);
        return true;
    }

    /// An axis that uses every third row has rows that are three times as long.
    void close_gaps(Case& one, std::size_t axis) {
        std::int64_t common = 0;
        for (const std::size_t i : one.members)
            for (const Term& term : terms_of(subscripts_[i][axis])) common = std::gcd(common, term.coefficient);
        if (common <= 1) return;
        one.strides[axis] = simplify(integer(common) * one.strides[axis]);
        for (const std::size_t i : one.members)
            subscripts_[i][axis] = exact_quotient(subscripts_[i][axis], integer(common));
    }

    /// The highest or the lowest value that a subscript takes. Null if no formula for it is found.
    Expr end_of(const Access& access, const Expr& subscript, bool is_high) const {
        const std::string cell = "#cell";
        const auto reaches = [&](const Expr& value) { return ir::may_be(make(Op::Equal, {value, subscript}), true); };
        const Set runs = program_.at_ordinary_sizes(program_.onto_parameters(access.domain & program_.context));
        const auto is_taken = [&](const Expr& end) {
            return end && runs.implies(program_.onto_parameters(access.domain & reaches(end)));
        };
        const Set cells = (access.domain & reaches(ir::variable(cell))).onto([&](const std::string& name) {
            return name == cell || program_.is_parameter(name);
        });
        const ir::Bounds ends = ir::bounds_of(cells, cell);
        if (const Expr& end = is_high ? ends.high : ends.low; is_taken(end)) return simplify(end);
        // Those are loose for tiles, whose last turn gives the end instead.
        Expr end = subscript;
        for (auto iname = access.inames.rbegin(); iname != access.inames.rend(); ++iname) {
            const Expr slope = slope_of(end, *iname);
            const ir::Bounds own = ir::bounds_of(program_.points_of(*iname), *iname);
            const Expr& last = (slope->integer > 0) == is_high ? own.high : own.low;
            if (slope->op != Op::Integer || !last) return nullptr;
            end = simplify(substitute(end, {{*iname, last}}));
        }
        return is_taken(end) ? end : nullptr;
    }

    /// The ends that no other is beyond.
    std::vector<Expr> outermost(const std::vector<std::pair<Expr, Set>>& ends, Op beyond) const {
        std::vector<std::pair<Expr, Set>> kept;
        const auto is_covered = [&](const auto& end, const auto& other) {
            return (end.second & program_.context & ir::may_be(make(beyond, {end.first, other.first}), true))
                .is_empty();
        };
        for (const auto& end : ends) {
            const auto cover =
                std::find_if(kept.begin(), kept.end(), [&](const auto& other) { return is_covered(end, other); });
            if (cover != kept.end()) {
                cover->second = (cover->second | end.second).simplified();
                continue;
            }
            auto widest = end;
            std::erase_if(kept, [&](const auto& other) {
                const bool is_inside = is_covered(other, end);
                if (is_inside) widest.second = (widest.second | other.second).simplified();
                return is_inside;
            });
            kept.push_back(std::move(widest));
        }
        return mapped(kept, [](const auto& end) { return end.first; });
    }

    /// Each axis starts at the lowest subscript and ends with the highest. One that has a single cell goes.
    bool find_extents(Case& one) {
        for (std::size_t axis = one.strides.size(); axis-- > 0;) {
            std::vector<std::pair<Expr, Set>> lows;
            std::vector<std::pair<Expr, Set>> highs;
            std::vector<std::pair<Expr, Set>> whole_highs;
            for (const std::size_t i : one.members) {
                const Set runs = program_.onto_parameters(accesses_[i].domain);
                lows.emplace_back(end_of(accesses_[i], subscripts_[i][axis], false), runs);
                highs.emplace_back(end_of(accesses_[i], subscripts_[i][axis], true), runs);
                if (!lows.back().first || !highs.back().first) return false;
                if (!contains(one.partial, i)) whole_highs.push_back(highs.back());
            }
            // An access that names no row may run on through several.
            const auto stays_in_row = [&](const auto& high) {
                return any_of(whole_highs, [&](const auto& whole) {
                    return program_
                        .at_ordinary_sizes(high.second & whole.second &
                                           ir::may_be(make(Op::Greater, {high.first, whole.first}), true))
                        .is_empty();
                });
            };
            if (is_written_ && axis > 0 && !all_of(highs, stays_in_row)) return false;
            const std::vector<Expr> firsts = outermost(lows, Op::Less);
            // Parts at unrelated offsets would seem to overlap.
            if (firsts.size() > 1) return false;
            const Expr extent = simplify(fold(Op::Maximum, outermost(highs, Op::Greater)) - firsts[0] + integer(1));
            one.start = simplify(one.start + firsts[0] * one.strides[axis]);
            for (const std::size_t i : one.members) subscripts_[i][axis] = simplify(subscripts_[i][axis] - firsts[0]);
            if (!is_integer(extent, 1)) {
                one.shape.insert(one.shape.begin(), extent);
                continue;
            }
            const auto position = static_cast<std::ptrdiff_t>(axis);
            one.strides.erase(one.strides.begin() + position);
            for (const std::size_t i : one.members) subscripts_[i].erase(subscripts_[i].begin() + position);
        }
        return true;
    }

    /// As the box around `a[i * n + i + j]` does, whose rows are longer than `n`.
    bool surely_overlaps(const Case& one) const {
        for (std::size_t axis = 1; axis < one.shape.size(); ++axis) {
            const Expr room = exact_quotient(one.strides[axis - 1], one.strides[axis]);
            if (!room || !ir::is_affine(room)) continue;
            const Set fits = program_.at_ordinary_sizes(ir::may_be(make(Op::LessEqual, {one.shape[axis], room}), true));
            if (fits.is_empty()) return true;
        }
        return false;
    }

    void pad(Case& one, std::size_t rank) {
        while (one.shape.size() < rank) {
            one.strides.insert(one.strides.begin(),
                               one.shape.empty() ? integer(1) : simplify(one.strides[0] * one.shape[0]));
            one.shape.insert(one.shape.begin(), integer(1));
            for (const std::size_t i : one.members) subscripts_[i].insert(subscripts_[i].begin(), integer(0));
        }
    }

    static bool is_dense(const Case& one) {
        Expr cells = integer(1);
        for (std::size_t axis = one.shape.size(); axis-- > 0; cells = simplify(cells * one.shape[axis]))
            if (!same(simplify(one.strides[axis]), cells)) return false;
        return is_integer(one.start, 0);
    }

    /// A size that is each case's own.
    Expr by_case(const std::vector<Case>& cases, const std::string& like,
                 const std::function<Expr(const Case&)>& part) {
        const Expr otherwise = part(cases.back());
        Expr chosen = otherwise;
        for (auto one = cases.begin(); one != cases.end(); ++one) {
            const auto is_alike = [&](const Case& other) { return same(part(other), part(*one)); };
            if (same(part(*one), otherwise) || std::any_of(cases.begin(), one, is_alike)) continue;
            Set when = Set::empty();
            for (const Case& other : filtered(cases, is_alike)) when = when | other.when;
            chosen = make(Op::Select, {ir::to_expr(when.simplified()), part(*one), chosen});
        }
        if (chosen == otherwise) return chosen;
        return program_.add_size(cat("{}_{}", array_, like), chosen, Type::I64);
    }

    /// Loops with no turns must not make it negative.
    Expr at_least_zero(const Expr& extent) const {
        Set is_negative = program_.context & ir::may_be(make(Op::Less, {extent, integer(0)}), true);
        for (const auto& name : variables_in(extent))
            is_negative = is_negative & Set{at_most(Affine(), Affine::name(name))};
        return is_negative.is_empty() ? extent : make(Op::Maximum, {extent, integer(0)});
    }

    void declare(const std::vector<Case>& cases, std::size_t rank) {
        std::vector<Expr> shape;
        std::vector<Expr> strides;
        const bool has_strides = !all_of(cases, is_dense);
        for (std::size_t axis = 0; axis < rank; ++axis) {
            shape.push_back(by_case(cases, cat("extent_{}", axis),
                                    [&](const Case& one) { return at_least_zero(one.shape[axis]); }));
            if (has_strides)
                strides.push_back(
                    by_case(cases, cat("stride_{}", axis), [&](const Case& one) { return one.strides[axis]; }));
        }
        const Expr start = by_case(cases, "offset", [](const Case& one) { return one.start; });
        Variable& array = program_.variables.at(array_);
        array.shape = std::move(shape);
        array.strides = std::move(strides);
        array.start = is_integer(start, 0) ? nullptr : start;
    }

    Program& program_;
    const std::string& array_;
    const std::vector<Access>& accesses_;
    bool is_written_;
    std::vector<std::vector<Expr>> subscripts_;
};

}  // namespace

std::optional<std::vector<std::vector<Expr>>> give_strides(Program& program, const std::string& array,
                                                           const std::vector<Access>& accesses) {
    return ViewFinder(program, array, accesses).run();
}

}  // namespace polyc::import
