#include "gradient/equations.h"

#include <utility>

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

using Edges = std::vector<std::vector<std::size_t>>;

/// Tarjan's algorithm, which finds each component after those that it reaches.
class Components {
  public:
    explicit Components(const Edges& edges) : edges_(edges), lowest_(edges.size()), is_done_(edges.size()) {}

    void search(std::size_t node) {
        if (lowest_[node] != 0) return;
        const std::size_t number = lowest_[node] = ++count_;
        const std::size_t height = stack_.size();
        stack_.push_back(node);
        for (const std::size_t next : edges_[node]) {
            search(next);
            if (!is_done_[next]) lowest_[node] = std::min(lowest_[node], lowest_[next]);
        }
        if (lowest_[node] != number) return;
        Unit unit{{stack_.begin() + static_cast<std::ptrdiff_t>(height), stack_.end()}};
        stack_.resize(height);
        for (const std::size_t member : unit.members) is_done_[member] = true;
        unit.is_recurrence = unit.members.size() > 1 || contains(edges_[node], node);
        units_.push_back(std::move(unit));
    }

    bool has_reached(std::size_t node) const { return is_done_[node]; }
    const std::vector<Unit>& units() const { return units_; }

  private:
    const Edges& edges_;
    std::vector<std::size_t> lowest_;
    std::vector<bool> is_done_;
    std::vector<std::size_t> stack_;
    std::size_t count_ = 0;
    std::vector<Unit> units_;
};

Affine with_small_numerators(const Affine& value) {
    Affine sum{.terms = value.terms, .constant = value.constant};
    for (const auto& [coefficient, numerator, denominator] : value.floors) {
        Affine rest = with_small_numerators(*numerator);
        Affine whole;
        for (const auto& [name, factor] : numerator->terms)
            if (2 * factor > denominator || (2 * factor == denominator && value.coefficient(name) == -coefficient))
                whole = whole + Affine::name(name) * ((factor + denominator - 1) / denominator);
        rest = rest - whole * denominator;
        const bool is_falling = all_of(rest.terms, [](const auto& term) { return term.second < 0; });
        const Affine quotient = is_falling ? (rest * -1 + (denominator - 1)).floor_divided(denominator) * -1
                                           : rest.floor_divided(denominator);
        sum = sum + (whole + quotient) * coefficient;
    }
    return sum;
}

}  // namespace

Expr plain_index(const Affine& value) {
    return ir::to_expr(with_small_numerators(value));
}

std::optional<Affine> plainest_solution(const Set& set, const std::string& name, const Names& candidates) {
    std::optional<Affine> value = set.solved_for(name);
    if (!value || (value->floors.empty() && value->terms.size() == 1 && value->constant == 0)) return value;
    for (const auto& candidate : candidates)
        if (set.implies(Set{equal(Affine::name(name), Affine::name(candidate))})) return Affine::name(candidate);
    return value;
}

Names Equation::loops() const {
    Names all = inames;
    append(all, reduced);
    return all;
}

std::vector<Expr> Equation::reads() const {
    std::vector<Expr> parts = guards;
    append(parts, cell);
    for (const auto& bound : bounds) parts.push_back(bound.second);
    parts.push_back(value);
    if (index) parts.push_back(index);
    std::vector<Expr> found;
    for (const auto& part : parts)
        visit(part, [&](const Expr& node) {
            if (node->op == Op::Element) found.push_back(node);
        });
    return found;
}

void Equation::rewrite(const std::function<Expr(const Expr&)>& rewriter) {
    guards = mapped(guards, rewriter);
    cell = mapped(cell, rewriter);
    for (auto& bound : bounds) bound.second = rewriter(bound.second);
    value = rewriter(value);
    if (index) index = rewriter(index);
}

Expr Equation::at(const Expr& read, const Expr& expr) const {
    ir::Substitution subscripts;
    for (std::size_t i = 0; i < inames.size(); ++i) subscripts[inames[i]] = read->args[i];
    return simplify_subscripts(substitute(expr, subscripts));
}

std::string System::claim(const std::string& base) {
    std::string name = base;
    for (int number = 1; !names.insert(name).second; ++number) name = cat("{}_{}", base, number);
    return name;
}

bool System::is_real(const Expr& expr) const {
    const auto real = [&](const Expr& arg) { return is_real(arg); };
    switch (expr->op) {
        case Op::Element: return is_float(types.at(expr->name));
        case Op::Cast: return is_float(expr->type ? *expr->type : types.at(expr->name));
        case Op::Select: return real(expr->args[1]) || real(expr->args[2]);
        case Op::Not:
        case Op::And:
        case Op::Or: return false;
        case Op::Call:
            if (expr->name == ir::bit_cast.name) return expr->type ? is_float(*expr->type) : real(expr->args[1]);
            if (expr->name == "isnan" || expr->name == "isinf") return false;
            [[fallthrough]];
        default: return !is_comparison(expr->op) && any_of(expr->args, real);
    }
}

const Equation* System::find(const std::string& name) const {
    for (const auto& equation : equations)
        if (equation.name == name && equation.kind == Equation::Kind::Define) return &equation;
    return nullptr;
}

std::vector<Expr> as_variables(const Names& inames) {
    return mapped(inames, [](const std::string& iname) { return ir::variable(iname); });
}

Cells cells_of(const std::vector<Expr>& shape) {
    constexpr std::string_view letters = "ijklpq";
    Cells cells;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        // What follows a quote keeps a name apart from the user's, and is not printed.
        const std::string& iname = cells.inames.emplace_back(cat("{}'{}", letters[axis % letters.size()], axis));
        Expr extent = shape[axis];
        if (!is_affine(extent)) {
            const std::string bound = cat("extent'{}", to_string(extent));
            cells.bounds[bound] = std::exchange(extent, ir::variable(bound));
        }
        cells.domain = cells.domain & may_be(is_within(ir::variable(iname), extent), true);
    }
    return cells;
}

Equation define_cells(const std::string& name, const Cells& cells, const Expr& value) {
    return {.name = name,
            .inames = cells.inames,
            .domain = cells.domain,
            .cell = as_variables(cells.inames),
            .value = value,
            .bounds = cells.bounds};
}

Expr guarded(const std::vector<Expr>& guards, const Expr& value, const Expr& otherwise) {
    const Expr condition = conjunction(guards);
    if (condition->op == Op::Boolean) return condition->integer != 0 ? value : otherwise;
    return make(Op::Select, {condition, value, otherwise});
}

std::vector<Unit> units_for(const System& system, const Names& wanted) {
    const std::vector<Equation>& all = system.equations;
    std::map<std::string, std::vector<std::size_t>> writers;
    for (std::size_t i = 0; i < all.size(); ++i) writers[all[i].name].push_back(i);
    Edges edges(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
        AnalysisBudget::check();
        for (const auto& read : all[i].reads())
            if (!all[i].is_copy)
                for (const std::size_t writer : writers[read->name]) add_once(edges[i], writer);
        for (const std::size_t writer : writers[all[i].name])
            if (all[i].kind != Equation::Kind::Define && all[writer].kind == Equation::Kind::Define)
                edges[i].push_back(writer);
        for (std::size_t copy = 0; copy < all.size(); ++copy)
            if (all[copy].is_copy && all[copy].value->name == all[i].name) add_once(edges[i], copy);
        // A copy comes last, so that it can share its readers' loops.
        std::sort(edges[i].begin(), edges[i].end(), [&](std::size_t a, std::size_t b) {
            return std::pair(all[a].is_copy, a) < std::pair(all[b].is_copy, b);
        });
    }
    const auto search = [&] {
        Components components(edges);
        for (const auto& name : wanted)
            for (const std::size_t writer : writers[name]) components.search(writer);
        return components;
    };
    const Components needed = search();
    for (std::size_t i = 0; i < all.size(); ++i)
        for (std::size_t other = 0; other < all.size() && !all[i].memory.empty(); ++other)
            if (all[other].memory == all[i].memory && needed.has_reached(other)) edges[i].push_back(other);
    std::vector<Unit> units = search().units();
    for (auto& unit : units)
        std::sort(unit.members.begin(), unit.members.end(), [&](std::size_t a, std::size_t b) {
            if (all[a].positions == all[b].positions) return std::pair(all[a].turn, a) < std::pair(all[b].turn, b);
            return (all[a].positions < all[b].positions) != all[a].is_backward;
        });
    return units;
}

Names result_sources(const System& system) {
    Names sources;
    for (const auto& result : system.results)
        for (const auto& read : result.reads()) add_once(sources, read->name);
    return sources;
}

}  // namespace polyc::autodiff
