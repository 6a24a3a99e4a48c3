#include "transforms/nests/recurrence.h"

#include "ir/affine_conversion.h"

namespace polyc::transforms {
namespace {

/// Whether two expressions are the same wherever `domain` holds.
bool agree_within(const Set& domain, const Expr& a, const Expr& b) {
    if (same(a, b)) return true;
    if (a->args.empty() || a->args.size() != b->args.size() || !same(with_args(a, b->args), b)) return false;
    for (std::size_t i = 0; i < a->args.size(); ++i) {
        const auto distance = a->op == Op::Element ? to_affine(a->args[i] - b->args[i]) : std::nullopt;
        if (distance ? !domain.implies({equal(*distance, {})}) : !agree_within(domain, a->args[i], b->args[i]))
            return false;
    }
    return true;
}

class RecurrenceFinder {
  public:
    explicit RecurrenceFinder(const CellNest& nest) : nest_(nest), members_(nest.members()) {}

    Recurrence run() {
        find_pivot_axes();
        nest_.require_lasting_arrays();
        restate_members();
        find_direction();
        std::vector<Instruction> ordered;
        for (const std::size_t i : order_of_a_step()) ordered.push_back(statements_[i]);
        merge_reductions(ordered);
        return result_;
    }

  private:
    using Kind = Instruction::Kind;

    static Affine coordinate(std::size_t axis, const char* suffix = "") {
        return Affine::name(cell_coordinate(axis) + suffix);
    }
    static Affine step(const char* suffix = "") { return Affine::name(nest_step + suffix); }
    static bool has_step(const Instruction& restated) { return restated.has_iname(nest_step); }

    /// Also finds each member's pivot: the subscript of a read that uses a loop which its cell does not settle.
    void find_pivot_axes() {
        for (std::size_t i = 0; i < members_.size(); ++i) {
            const std::vector<Expr>& cell = nest_.cell_of(i);
            NameSet settled = to_name_set(nest_.outer());
            for (const auto& index : cell) settled.merge(variables_in(index));
            for (const auto& read : nest_.reads_of(members_[i])) {
                for (std::size_t axis = 0; axis < cell.size(); ++axis) {
                    if (same(read->args[axis], cell[axis])) continue;
                    add_once(result_.pivot_axes, axis);
                    if (any_of(
                            variables_in(read->args[axis]),
                            [&](const auto& name) { return members_[i].has_iname(name) && !settled.contains(name); }) ||
                        (members_[i].kind == Kind::Update && !is_among(read->args[axis], cell)))
                        pivots_.try_emplace(members_[i].inames, read->args[axis]);
                }
            }
        }
        std::ranges::sort(result_.pivot_axes);
        if (pivots_.empty())
            nest_.refuse_member(members_[0], "no cell is updated from a pivot, which moves along an axis");
        if (result_.pivot_axes.size() > 2 || nest_.rank() > 3)
            nest_.refuse_member(members_[0], "it has more than three axes, or pivots on more than two");
    }

    static bool is_among(const Expr& index, const std::vector<Expr>& cell) {
        return any_of(cell, [&](const Expr& other) { return same(index, other); });
    }

    void restate_members() {
        for (std::size_t i = 0; i < members_.size(); ++i) {
            const Instruction& member = members_[i];
            if (member.kind == Kind::Finish) continue;
            if (member.is_step() && (member.step().combiner || member.step().reduction > ir::Reduction::Max))
                nest_.refuse_member(member, "only a sum, a product, a minimum or a maximum can be taken in parts");
            const auto pivot = pivots_.find(member.inames);
            auto restated = nest_.restated(i, pivot == pivots_.end() ? nullptr : pivot->second);
            if (!restated || (member.is_step() && has_step(*restated) != (member.kind == Kind::Update)))
                nest_.refuse_member(member, "a cell and a pivot do not tell its iterations apart");
            if (member.kind == Kind::Start) {
                result_.accumulated_cells[member.targets[0]->name] = restated->domain;
            } else {
                statements_.push_back(std::move(*restated));
            }
        }
    }

    /// Where each pivot coordinate is at the step, or beyond it.
    Set is_ahead() const {
        Conjunction ahead;
        for (const std::size_t axis : result_.pivot_axes) ahead.push_back({result_.lead(coordinate(axis), step())});
        return ahead;
    }

    bool always_holds(const Instruction& statement, const Set& fact) const {
        return (statement.domain & nest_.kernel().context()).implies(fact);
    }

    void find_direction() {
        const auto fits = [&](const Instruction& one) { return !has_step(one) || always_holds(one, is_ahead()); };
        if (!all_of(statements_, fits)) result_.direction = -1;
        for (const auto& statement : statements_)
            if (!fits(statement)) nest_.refuse_member(statement, "it updates cells on both sides of the pivot");
    }

    /// An assignment that runs once for each cell either comes before all of the cell's updates, or runs when the pivot
    /// reaches the cell.
    void give_steps_to_the_rest() {
        std::vector<Instruction> stepped;
        for (const auto& statement : statements_) {
            const bool is_beginning = !has_step(statement) && any_of(statements_, [&](const Instruction& update) {
                return has_step(update) && !update.is_step() && writes_first(statement, update);
            });
            if (has_step(statement) || is_beginning) {
                stepped.push_back(statement);
                continue;
            }
            for (const auto& part : apart_from_diagonal(statement)) append(stepped, at_the_pivot(part));
        }
        statements_ = std::move(stepped);
    }

    /// Whether one instruction writes a cell of an array that another overwrites.
    bool writes_first(Instruction first, Instruction second) const {
        if (first.targets[0]->args.empty() || !second.writes(first.targets[0]->name)) return false;
        first.values = second.values = {ir::integer(0)};
        first.predicates = second.predicates = {};
        return any_of(nest_.dependences({first, second}),
                      [](const CellDependence& one) { return one.first == 0 && one.second == 1; });
    }

    /// An assignment that reads what it has itself written to the diagonal needs to run there first.
    std::vector<Instruction> apart_from_diagonal(const Instruction& statement) const {
        const Expr& target = statement.targets[0];
        const auto is_other_cell = [&](const Expr& read) {
            return read->name == target->name && !same(read->args, target->args);
        };
        const std::vector<std::size_t>& axes = result_.pivot_axes;
        if (axes.size() < 2 || !any_of(nest_.reads_of(statement), is_other_cell)) return {statement};
        const Set diagonal = {equal(coordinate(axes[0]), coordinate(axes[1]))};
        std::vector<Instruction> parts(2, statement);
        parts[0].domain = statement.domain & diagonal;
        parts[1].domain = (statement.domain - diagonal).simplified();
        return filtered(parts, [](const Instruction& part) { return !part.domain.is_empty(); });
    }

    /// One instruction for each axis on which the pivot may reach a cell first.
    std::vector<Instruction> at_the_pivot(Instruction statement) const {
        statement.inames.push_back(nest_step);
        std::vector<Instruction> pieces;
        Set covered = Set::empty();
        for (const std::size_t axis : result_.pivot_axes) {
            const Set is_first = is_ahead().substituted(nest_step, coordinate(axis));
            Instruction piece = statement;
            piece.domain = piece.domain & Set{equal(step(), coordinate(axis))};
            if (always_holds(statement, is_first)) return {piece};
            piece.domain = ((piece.domain & is_first) - covered).simplified();
            pieces.push_back(std::move(piece));
            covered = covered | is_first;
        }
        return pieces;
    }

    /// Where the second iteration is in the first one's tile, or in a later phase, wherever their block of steps ends.
    Set is_in_reach() const {
        const Affine edge = Affine::name("#edge");
        const auto is_inside = [&](std::size_t axis, const char* suffix) {
            return Set{less(result_.lead(coordinate(axis, suffix), edge), {})};
        };
        Set follows;
        Set first_is_inside = Set::empty();
        Set second_is_outside;
        for (const std::size_t axis : result_.pivot_axes) {
            follows = follows & (is_inside(axis, "'a") | CellNest::alike_in(cell_coordinate(axis)));
            first_is_inside = first_is_inside | is_inside(axis, "'a");
            second_is_outside = second_is_outside - is_inside(axis, "'b");
        }
        return follows | (first_is_inside & second_is_outside) | Set{{result_.lead(step("'b"), edge)}};
    }

    /// Refuses a dependence that blocks would break. Says whether it may lie within one step.
    bool check_dependence(const CellDependence& dependence) const {
        const Instruction& first = statements_[dependence.first];
        const Instruction& second = statements_[dependence.second];
        const bool is_scalar = nest_.scalars().contains(dependence.variable);
        // A beginning runs in a thread of its own cell, before all steps.
        Set needed;
        for (std::size_t axis = 0; axis < nest_.rank(); ++axis)
            if (!contains(result_.pivot_axes, axis) || is_scalar || !has_step(second))
                needed = needed & CellNest::alike_in(cell_coordinate(axis));
        bool is_kept = has_step(second) || (!has_step(first) && dependence.first <= dependence.second);
        if (has_step(first) && has_step(second)) {
            needed = needed & Set{{result_.lead(step("'b"), step("'a"))}};
            if (is_scalar && !result_.accumulated_cells.contains(dependence.variable))
                needed = needed & CellNest::alike_in(nest_step);
            is_kept = dependence.pairs.implies(is_in_reach());
        }
        const Set at_once = dependence.pairs & CellNest::alike_in(nest_step);
        const bool is_within_step = has_step(first) && has_step(second) && !at_once.is_empty();
        if (is_within_step && dependence.first == dependence.second) {
            for (const std::size_t axis : result_.pivot_axes)
                is_kept = is_kept && at_once.implies(CellNest::alike_in(cell_coordinate(axis)));
        }
        if (!is_kept || !dependence.pairs.implies(needed))
            nest_.refuse_member(second, cat("blocks would change the order of accesses to '{}'", dependence.variable));
        return is_within_step && dependence.first != dependence.second;
    }

    /// Reductions come as late as they can, so that they are neighbours.
    std::vector<std::size_t> order_of_a_step() {
        give_steps_to_the_rest();
        std::vector<std::set<std::size_t>> awaited(statements_.size());
        for (const auto& dependence : nest_.dependences(statements_))
            if (check_dependence(dependence)) awaited[dependence.second].insert(dependence.first);
        std::vector<std::size_t> left;
        for (std::size_t i = 0; i < statements_.size(); ++i) {
            if (has_step(statements_[i])) left.push_back(i);
            if (!has_step(statements_[i])) result_.beginnings.push_back(statements_[i]);
        }
        std::ranges::sort(left, {}, [&](std::size_t i) { return std::pair(statements_[i].kind == Kind::Update, i); });
        std::vector<std::size_t> order;
        while (!left.empty()) {
            const auto next = std::ranges::find_if(left, [&](std::size_t i) {
                return !any_of(left, [&](std::size_t other) { return awaited[i].contains(other); });
            });
            if (next == left.end())
                nest_.refuse_member(statements_[left[0]], "the instructions of one step wait for each other");
            order.push_back(*next);
            left.erase(next);
        }
        return order;
    }

    /// The sums below and above a diagonal are mostly the same, and as one they fill whole tiles.
    void merge_reductions(std::vector<Instruction>& ordered) {
        for (std::size_t i = 0; i + 1 < ordered.size();) {
            if (!can_absorb(ordered[i], ordered[i + 1]) && can_absorb(ordered[i + 1], ordered[i]))
                std::swap(ordered[i], ordered[i + 1]);
            if (!can_absorb(ordered[i], ordered[i + 1])) {
                ++i;
                continue;
            }
            const Expr kept = ordered[i].targets[0];
            const std::string absorbed = ordered[i + 1].targets[0]->name;
            ordered[i].domain = (ordered[i].domain | ordered[i + 1].domain).simplified();
            Set& cells = result_.accumulated_cells.at(kept->name);
            cells = (cells | result_.accumulated_cells.extract(absorbed).mapped()).simplified();
            ordered.erase(ordered.begin() + static_cast<int>(i) + 1);
            for (auto& reader : ordered)
                rewrite_cells(reader, absorbed, [&](const Expr& cell) { return with_origin(kept, cell->origin); });
        }
        result_.statements = ordered;
    }

    bool can_absorb(const Instruction& one, const Instruction& other) const {
        if (one.kind != Kind::Update || other.kind != Kind::Update) return false;
        const auto& cells = result_.accumulated_cells;
        return one.step().reduction == other.step().reduction && one.predicates.empty() && other.predicates.empty() &&
               (cells.at(one.targets[0]->name) & cells.at(other.targets[0]->name)).is_empty() &&
               agree_within(other.domain, one.values[0], other.values[0]);
    }

    const CellNest& nest_;
    const std::vector<Instruction>& members_;
    /// By the loops of the members that have one.
    std::map<Inames, Expr> pivots_;
    std::vector<Instruction> statements_;
    Recurrence result_;
};

}  // namespace

Recurrence find_recurrence(const CellNest& nest) {
    return RecurrenceFinder(nest).run();
}

}  // namespace polyc::transforms
