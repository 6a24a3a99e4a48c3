#include "offload/footprints.h"

#include <bit>

#include "ir/affine_conversion.h"
#include "support/scalar_types.h"

namespace polyc::offload {
namespace {

using ir::integer;

/// Putting temporaries in can double an expression with each of them.
constexpr std::uint32_t largest_expression = 200;

bool is_whole(const std::optional<Type>& type) {
    return type && (is_integer(*type) || *type == Type::Bool);
}

/// The ends of a wide type are no use as the ends of a subscript.
Interval useful_range(Type type) {
    if (type == Type::Bool) return {0, 1};
    if (size_of(type) < 4) return {lowest_integer(type), highest_integer(type)};
    return is_unsigned(type) ? Interval{.low = 0} : Interval{};
}

bool fits_in(const Interval& range, Type type) {
    if (type == Type::Bool) return range.within(0, 1);
    return range.within(lowest_integer(type), highest_integer(type == Type::U64 ? Type::I64 : type));
}

bool is_same(const Box& a, const Box& b) {
    return std::ranges::equal(*a, *b,
                              [](const Interval& x, const Interval& y) { return x.low == y.low && x.high == y.high; });
}

class Analysis {
  public:
    Analysis(const Uses& uses, const ir::Values& scalars, const ValueFinder& values_in)
        : uses_(uses), scalars_(scalars), values_in_(values_in) {}

    Footprint footprint(const std::string& array);

  private:
    class Iterations;

    Box cells_read(const std::string& array);
    std::vector<Interval> sources_of(const std::string& name);
    Interval values_of(const std::string& name);

    const Uses& uses_;
    const ir::Values& scalars_;
    const ValueFinder& values_in_;
    std::map<std::string, Interval> values_;
};

/// The iterations that reach a use, as a set. Whatever is not affine gets a name of its own, with a range, so that a
/// condition on `p[i]` narrows the subscript `p[i]`.
class Analysis::Iterations {
  public:
    Iterations(Analysis& analysis, const Use& use)
        : analysis_(analysis),
          kernel_(analysis.uses_.kernel),
          use_(use),
          points_(with_values(use.instruction->domain, analysis.scalars_)),
          is_idle_(points_.is_empty()) {
        if (is_idle_) return;
        for (const auto& bound : use.instruction->bounds) keep(make(Op::Equal, {ir::variable(bound->name), of(bound)}));
    }

    /// An affine expression that can have each value that `expr` can.
    Expr of(const Expr& expr, bool is_typed = false) {
        const Expr value = is_idle_ ? integer(0) : convert(expr, is_typed);
        return value ? value : stand_in(expr, [] { return Interval(); });
    }

    /// Comes after `of`, since a condition on other data than the subscripts' says nothing of them. False if no
    /// iteration is left.
    bool apply_conditions() {
        if (is_idle_) return false;
        takes_new_data_ = false;
        for (const auto& condition : use_.conditions) keep(test(condition, false));
        return !points_.is_empty();
    }

    Interval range(const Expr& value) const {
        if (const auto affine = ir::to_affine(value)) return points_.range(*affine);
        const auto graph = ir::to_set(make(Op::Equal, {ir::variable("#range"), value}));
        return graph ? (points_ & *graph).range(Affine::name("#range")) : Interval();
    }

    /// The cells that are sure to be touched, if they are cheap to find.
    Set certain_cells(const std::vector<Expr>& subscripts) const {
        Set cells = points_;
        NameSet axes;
        for (const auto& subscript : subscripts) {
            const auto affine = ir::to_affine(subscript);
            const auto is_in_it = [&](const auto& quotient) { return affine->involves(quotient.second); };
            if (!is_exact_ || !affine || !affine->floors.empty() || any_of(quotients_, is_in_it)) return Set::empty();
            cells = cells & Set{equal(Affine::name(*axes.insert(axis_name(axes.size())).first), *affine)};
        }
        return is_exact_ ? cells.onto(axes) : Set::empty();
    }

    static std::string axis_name(std::size_t axis) { return cat("#axis{}", axis); }

  private:
    void keep(const Expr& condition) {
        is_exact_ = is_exact_ && ir::is_affine_condition(condition);
        // A chain of `elif`s would else multiply the pieces.
        points_ = (points_ & ir::may_be(condition, true)).simplified();
    }

    /// For a division by a positive constant. isl is far quicker with a name than with a division in each constraint.
    Expr with_named_quotient(const Expr& value) {
        const auto& args = value->args;
        const bool divides = value->op == Op::FloorDivide || value->op == Op::Modulo;
        const auto dividend =
            divides && args[1]->op == Op::Integer && args[1]->integer > 0 ? ir::to_affine(args[0]) : std::nullopt;
        if (!dividend) return value;
        const auto [entry, is_new] = quotients_.try_emplace(to_string(args), cat("#quotient{}", quotients_.size()));
        const Affine quotient = Affine::name(entry->second);
        const Affine remainder = *dividend - quotient * args[1]->integer;
        if (is_new) points_ = points_ & between(0, remainder, args[1]->integer - 1);
        return ir::to_expr(value->op == Op::Modulo ? remainder : quotient);
    }

    Expr stand_in(const Expr& original, const std::function<Interval()>& find_range) {
        const std::string key = to_string(original);
        if (const auto known = stand_ins_.find(key); known != stand_ins_.end()) return known->second;
        if (!takes_new_data_) return nullptr;
        const Interval ends = find_range();
        if (ends.low && ends.low == ends.high) return stand_ins_[key] = integer(*ends.low);
        const std::string name = cat("#value{}", stand_ins_.size());
        if (ends.low) points_ = points_ & Set{at_most(Affine::number(*ends.low), Affine::name(name))};
        if (ends.high) points_ = points_ & Set{at_most(Affine::name(name), Affine::number(*ends.high))};
        is_exact_ = false;
        return stand_ins_[key] = ir::variable(name);
    }

    /// What is not known becomes data, which `may_be` lets go either way.
    Expr test(const Expr& condition, bool is_typed) {
        const auto& args = condition->args;
        if (condition->op == Op::Not || condition->op == Op::And || condition->op == Op::Or)
            return make(condition->op, mapped(args, [&](const Expr& arg) { return test(arg, is_typed); }));
        const bool compares = is_comparison(condition->op);
        const Expr left = convert(compares ? args[0] : condition, is_typed);
        const Expr right = compares && left ? convert(args[1], is_typed) : integer(0);
        return left && right ? make(compares ? condition->op : Op::NotEqual, {left, right}) : ir::element("#unknown");
    }

    Expr converted(const Expr& original, const Expr& value, Type type) {
        if (value && fits_in(range(value), type)) return value;
        return stand_in(original, [&] { return useful_range(type); });
    }

    Expr read(const Expr& cell) {
        const ir::Variable& variable = kernel_.variable(cell->name);
        const auto type = analysis_.uses_.type_of(cell->name);
        if (!is_whole(type)) return nullptr;
        if (analysis_.scalars_.contains(cell->name)) return integer(analysis_.scalars_.at(cell->name));
        if (variable.is_temporary() && analysis_.uses_.is_steady(cell->name)) {
            const auto& assigned = analysis_.uses_.values.at(cell->name);
            const auto is_around = [&](const std::string& iname) { return use_.instruction->has_iname(iname); };
            if (!assigned.empty() && all_of(assigned[0].instruction->inames, is_around)) {
                if (const auto known = temporaries_.find(cell->name); known != temporaries_.end()) return known->second;
                return temporaries_[cell->name] = converted(cell, convert(assigned[0].expr, true), *type);
            }
        }
        return stand_in(cell, [&] { return analysis_.values_of(cell->name); });
    }

    Expr choice(const Expr& original, const Expr& condition, const Expr& a, const Expr& b) {
        if (!a || !b) return nullptr;
        const Expr chosen = make(Op::Select, {condition, a, b});
        if (!ir::is_affine(chosen)) return stand_in(original, [&] { return range(a).joined(range(b)); });
        // Most are decided, as those are that make a division round toward zero.
        if ((points_ & ir::may_be(condition, false)).is_empty()) return a;
        return (points_ & ir::may_be(condition, true)).is_empty() ? b : chosen;
    }

    /// The narrowest unsigned type that a part of it is computed in, if any.
    std::optional<Type> wrapping_type(const Expr& expr) const {
        std::optional<Type> found;
        visit(expr, [&](const Expr& node) {
            const bool is_name = node->op == Op::Variable || node->op == Op::Element;
            const auto type =
                is_name && kernel_.variables.contains(node->name) ? kernel_.variable(node->name).type : node->type;
            if (type == Type::U32 || (type == Type::U64 && !found)) found = type;
        });
        return found;
    }

    Expr operation(const Expr& expr, bool is_typed) {
        std::vector<Expr> args;
        for (const auto& arg : expr->args)
            if (!args.emplace_back(convert(arg, is_typed))) return nullptr;
        Expr value = ir::make({.op = expr->op, .name = expr->name, .args = args});
        if (const auto constant =
                variables_in(value).empty() && ir::is_affine(value) ? ir::evaluate(value, {}) : std::nullopt) {
            value = integer(*constant);
        } else if (value->size > largest_expression || !ir::is_affine(value)) {
            value = stand_in(expr, [&] {
                if (ir::is_affine(value)) return range(value);
                ir::Ranges ranges;
                for (auto& arg : args) {
                    const std::string name = cat("#{}", ranges.size());
                    ranges[name] = range(std::exchange(arg, ir::variable(name)));
                }
                const auto is_natural = [](const auto& entry) { return entry.second.within(0, std::int64_t{1} << 40); };
                if ((expr->op == Op::BitOr || expr->op == Op::BitXor) && all_of(ranges, is_natural)) {
                    const auto bits = static_cast<std::uint64_t>(*ranges.at("#0").high | *ranges.at("#1").high);
                    return Interval{0, static_cast<std::int64_t>(std::bit_ceil(bits + 1) - 1)};
                }
                return ir::range_of(with_args(value, args), ranges);
            });
        } else {
            value = with_named_quotient(value);
        }
        // Arithmetic on inames and parameters alone is exact in subscripts and conditions.
        const bool may_wrap = can_overflow(expr->op) && (is_typed || has_node(expr, Op::Element));
        const auto type = value && may_wrap ? wrapping_type(expr) : std::nullopt;
        return !type || fits_in(range(value), *type) ? value
                                                     : stand_in(ir::cast(expr, *type), [] { return Interval(); });
    }

    /// Null for a float, and for data that it is too late to take. `is_typed` says that it is a value and no index.
    Expr convert(const Expr& expr, bool is_typed) {
        const auto& args = expr->args;
        switch (expr->op) {
            case Op::Integer:
            case Op::Boolean: return is_huge(expr) ? nullptr : integer(expr->integer);
            case Op::Variable:
                return analysis_.scalars_.contains(expr->name) ? integer(analysis_.scalars_.at(expr->name))
                                                               : ir::variable(expr->name);
            case Op::Element: return read(expr);
            case Op::Cast: return is_whole(expr->type) ? converted(expr, convert(args[0], true), *expr->type) : nullptr;
            case Op::Select:
                return choice(expr, test(args[0], is_typed), convert(args[1], is_typed), convert(args[2], is_typed));
            case Op::Call:
                if (expr->name == ir::found_index.name) return convert(args[0], is_typed);
                return expr->name == "abs" ? operation(expr, is_typed) : nullptr;
            case Op::Divide:
            case Op::Power: return nullptr;
            case Op::Not:
            case Op::And:
            case Op::Or: return choice(expr, test(expr, is_typed), integer(1), integer(0));
            default:
                if (is_comparison(expr->op)) return choice(expr, test(expr, is_typed), integer(1), integer(0));
                return expr->op >= Op::Negate && expr->op <= Op::BitXor ? operation(expr, is_typed) : nullptr;
        }
    }

    Analysis& analysis_;
    const ir::Kernel& kernel_;
    const Use& use_;
    Set points_;
    bool is_idle_;          ///< The instruction never runs.
    bool is_exact_ = true;  ///< Each of the points is reached.
    bool takes_new_data_ = true;
    std::map<std::string, Expr> stand_ins_;
    std::map<std::string, Expr> temporaries_;
    std::map<std::string, std::string> quotients_;
};

Box Analysis::cells_read(const std::string& array) {
    Box box;
    const auto& reads = uses_.reads.at(array);
    // The reads of a stencil share their iterations.
    for (auto next = reads.begin(); next != reads.end();) {
        const Use& first = *next;
        Iterations at(*this, first);
        std::vector<std::vector<Expr>> cells;
        for (; next != reads.end() && next->instruction == first.instruction && next->conditions == first.conditions;
             ++next)
            cells.push_back(mapped(next->expr->args, [&](const Expr& subscript) { return at.of(subscript); }));
        const auto widened = [&] {
            Box wider = box;
            for (const auto& cell : cells)
                wider = joined(wider, mapped(cell, [&](const Expr& subscript) { return at.range(subscript); }));
            return wider;
        };
        // Conditions are costly, and can only take cells away.
        const bool adds_nothing = box && !first.conditions.empty() && is_same(widened(), box);
        if (!adds_nothing && at.apply_conditions()) box = widened();
    }
    return box;
}

/// The range of each thing that a variable starts with or is assigned.
std::vector<Interval> Analysis::sources_of(const std::string& name) {
    const ir::Variable& variable = uses_.kernel.variable(name);
    std::vector<Interval> parts;
    for (const auto& item : variable.table().values)
        parts.push_back(is_huge(item) ? Interval() : Interval{item->integer, item->integer});
    if (variable.role == ir::Variable::Role::Argument) {
        const Box cells = variable.is_array ? cells_read(name) : Box();
        parts.push_back(cells && all_of(*cells, std::mem_fn(&Interval::is_bounded)) ? values_in_(name, cells)
                                                                                    : Interval());
    }
    for (const Use& use : uses_.values.at(name)) {
        if (!use.expr) return {Interval()};
        Iterations at(*this, use);
        const Expr value = at.of(use.expr, true);
        if (at.apply_conditions()) parts.push_back(at.range(value));
    }
    return parts;
}

/// All that a read of the variable can give.
Interval Analysis::values_of(const std::string& name) {
    const Type type = *uses_.type_of(name);
    const Interval any = useful_range(type);
    if (const auto [entry, is_new] = values_.try_emplace(name, any); !is_new) return entry->second;
    // Its values may come from each other. A guess is right once they stay within it, as those of `k = 1 - k` do.
    constexpr int most_guesses = 4;
    const auto known = values_;
    const auto is_useful = [&](const Interval& part) { return fits_in(part, type); };
    std::optional<Interval> guess;
    for (int round = 0; round < most_guesses; ++round) {
        const std::vector<Interval> parts = sources_of(name);
        std::optional<Interval> all;
        for (const Interval& part : filtered(parts, is_useful)) all = all ? all->joined(part) : part;
        if (all && all_of(parts, is_useful) && (!guess || all->within(*guess->low, *guess->high)))
            return values_[name] = *all;
        values_ = known;
        if (!all || (guess && !all_of(parts, is_useful))) break;
        values_[name] = *(guess = guess ? guess->joined(*all) : all);
    }
    return values_[name] = any;
}

Footprint Analysis::footprint(const std::string& array) {
    Footprint found{.read = cells_read(array)};
    Set certain = Set::empty();
    for (const Use& use : uses_.writes.at(array)) {
        Iterations at(*this, use);
        const auto subscripts = mapped(use.expr->args, [&](const Expr& subscript) { return at.of(subscript); });
        if (!at.apply_conditions()) continue;
        found.written =
            joined(found.written, mapped(subscripts, [&](const Expr& subscript) { return at.range(subscript); }));
        certain = certain | at.certain_cells(subscripts);
    }
    if (!found.written || !all_of(*found.written, std::mem_fn(&Interval::is_bounded))) return found;
    Set box;
    for (std::size_t axis = 0; axis < found.written->size(); ++axis) {
        const Interval& ends = (*found.written)[axis];
        box = box & between(*ends.low, Affine::name(Iterations::axis_name(axis)), *ends.high);
    }
    found.writes_whole_box = box.implies(certain);
    return found;
}

}  // namespace

Box joined(const Box& a, const Box& b) {
    if (!a || !b) return a ? a : b;
    std::vector<Interval> both = *a;
    for (std::size_t axis = 0; axis < both.size(); ++axis) both[axis] = both[axis].joined((*b)[axis]);
    return both;
}

Set with_values(Set set, const ir::Values& values) {
    Conjunction fixed;
    NameSet names;
    for (const auto& name : set.names()) {
        if (!values.contains(name)) continue;
        fixed.push_back(equal(Affine::name(name), Affine::number(values.at(name))));
        names.insert(name);
    }
    return (set & Set(fixed)).without(names);
}

std::map<std::string, Footprint> find_footprints(const Uses& uses, const ir::Values& scalars,
                                                 const ValueFinder& values_in) {
    Analysis analysis(uses, scalars, values_in);
    std::map<std::string, Footprint> footprints;
    for (const auto& name : uses.kernel.arguments)
        if (uses.kernel.variable(name).is_array) footprints[name] = analysis.footprint(name);
    return footprints;
}

}  // namespace polyc::offload
