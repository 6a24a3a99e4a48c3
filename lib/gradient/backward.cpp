// The backward equations. The gradient of a cell is the sum of what each read of it passes back, and the domains say
// which reads those are.

#include "domain/budget.h"
#include "gradient/steps.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

/// What the iterations `domain` of an equation pass back to the cell that they read.
struct Flow {
    Expr read;
    Set domain;
    Terms terms;
};

/// The order of the backward equations that stem from one forward equation.
enum class Phase { Sums, Gradient, Clearing, Scatters, Count };

/// For each cell of an array, the iterations that read it.
struct Readers {
    Set pairs;                   ///< Of a cell and the `free` inames.
    Names free;                  ///< The reader's inames that the cell does not settle.
    ir::Substitution iteration;  ///< Each iname of the reader, in terms of the cell and those.
};

Readers readers_of(const Cells& cells, const Flow& flow, const Names& loops) {
    const auto own = [&](const std::string& name) { return contains(loops, name) ? name + "'read" : name; };
    Readers readers{flow.domain.renamed(own), mapped(loops, own)};
    for (const auto& iname : loops) readers.iteration[iname] = ir::variable(own(iname));
    for (std::size_t axis = 0; axis < cells.inames.size(); ++axis) {
        const Expr index = substitute(flow.read->args[axis], readers.iteration);
        readers.pairs = readers.pairs & may_be(make(Op::Equal, {ir::variable(cells.inames[axis]), index}), true);
    }
    // First those that the cell settles by itself, and then those that follow from it and the others.
    for (const bool may_use_others : {false, true})
        for (const auto& iname : Names(readers.free)) {
            const Names others = filtered(readers.free, [&](const std::string& name) { return name != iname; });
            const auto value = plainest_solution(
                may_use_others ? readers.pairs : readers.pairs.without(to_name_set(others)), iname, cells.inames);
            if (!value) continue;
            readers.pairs = readers.pairs.substituted(iname, *value);
            readers.free = others;
            for (auto& entry : readers.iteration)
                entry.second = ir::simplify(substitute(entry.second, {{iname, plain_index(*value)}}));
        }
    readers.pairs = readers.pairs.simplified();
    return readers;
}

class BackwardPass {
  public:
    BackwardPass(System& system, const Shortcuts& shortcuts) : system_(system), shortcuts_(shortcuts) {}

    void run() {
        const std::vector<Unit> units = units_for(system_, result_sources(system_));
        const std::vector<Equation> forward = system_.equations;
        declare_gradients(forward);
        for (const auto& result : system_.results) start_from(result);
        for (auto unit = units.rbegin(); unit != units.rend(); ++unit) {
            for (const std::size_t member : unit->members) {
                const Equation& equation = forward[member];
                if (!active_.contains(equation.name)) continue;
                located_at(equation.where, [&] { go_through(equation, unit->is_recurrence); });
            }
            for (const std::size_t member : unit->members)
                if (unit->is_recurrence && forward[member].kind == Equation::Kind::Define &&
                    active_.contains(forward[member].name))
                    define_gradient(forward[member].name);
        }
        for (const auto& input : system_.inputs)
            if (!contains(mapped(system_.memories, [](const auto& entry) { return entry.second.argument; }), input))
                define_gradient(input);
        // Nothing needs to run at sizes where all the gradients are empty.
        for (auto& equation : system_.equations) equation.domain = equation.domain & sizes_;
    }

  private:
    struct Gradient {
        Equation equation;  ///< Without its value.
        Terms terms;
        std::string scattered;  ///< The array that atomic updates add to, if there are any.
    };

    static Equation backward_like(const Equation& forward, const std::string& name, Phase phase) {
        return {.name = name,
                .inames = forward.inames,
                .domain = forward.domain,
                .cell = as_variables(forward.inames),
                .bounds = forward.bounds,
                .positions = forward.positions,
                .turn = -forward.turn * static_cast<int>(Phase::Count) + static_cast<int>(phase),
                .is_backward = true,
                .where = forward.where};
    }

    std::string new_array(const std::string& base, Type type) {
        std::string name = system_.claim(base);
        system_.types[name] = type;
        return name;
    }

    std::string new_gradient(const std::string& base) { return new_array(base, system_.gradient_type); }

    void add(Equation equation) { system_.equations.push_back(std::move(equation)); }

    bool varies(const Expr& expr) const {
        return has_node(expr,
                        [&](const Expr& node) { return node->op == Op::Element && varying_.contains(node->name); });
    }

    void declare_gradients(const std::vector<Equation>& forward) {
        Set sizes = Set::empty();
        for (const auto& input : system_.inputs) {
            const Cells cells = cells_of(system_.kernel.variable(input).shape);
            gradients_[input].equation =
                backward_like(define_cells(input, cells, {}), gradient_name(input), Phase::Gradient);
            sizes = sizes | projected(system_.kernel, cells.domain);
        }
        sizes_ = sizes.hull();
        varying_ = active_ = to_name_set(system_.inputs);
        for (std::size_t count = 0; std::exchange(count, varying_.size()) != varying_.size();)
            for (const auto& equation : forward)
                if (!equation.is_constant && varies(equation.value)) varying_.insert(equation.name);
        for (const auto& equation : forward) {
            if (equation.kind != Equation::Kind::Define || !system_.is_real(equation.target())) continue;
            const auto memory = system_.memories.find(equation.name);
            const std::string argument = memory == system_.memories.end() ? "" : memory->second.argument;
            if (!varying_.contains(equation.name)) continue;
            active_.insert(equation.name);
            const bool is_in_place = system_.in_place.contains(argument);
            const std::string name = is_in_place ? gradient_name(argument) : new_gradient(gradient_name(equation.name));
            gradients_[equation.name].equation = backward_like(equation, name, Phase::Gradient);
            if (memory == system_.memories.end() || is_in_place) continue;
            Equation first = backward_like(equation, name, Phase::Gradient);
            first.value = argument.empty() ? ir::integer(0) : ir::element(gradient_name(argument), first.cell);
            system_.memories[name] = {"", memory->second.shape};
            add(std::move(first));
        }
    }

    void start_from(const Equation& result) {
        if (system_.memories.contains(result.value->name)) return;
        Expr seed = ir::element(gradient_name(result.name), result.cell);
        if (system_.in_place.contains(result.name)) {
            Equation copy = gradients_.at(result.name).equation;
            copy.name = new_gradient(seed->name + "_in");
            copy.value = seed;
            copy.is_copy = true;
            seed = copy.target();
            add(std::move(copy));
        }
        pass_back(result, times(system_, {}, seed));
    }

    void define_gradient(const std::string& array) {
        const Gradient& gradient = gradients_.at(array);
        Equation equation = gradient.equation;
        equation.value = sum_of(system_, gradient.terms);
        add(std::move(equation));
    }

    /// A product of a few cells needs no array, and its factors can then meet those of the next derivative.
    static bool is_plain_product(const Gradient& gradient) {
        return gradient.terms.size() == 1 && gradient.terms[0].guards.empty() &&
               gradient.terms[0].factors.size() <= 4 && all_of(gradient.terms[0].factors, [](const Factor& factor) {
                   return factor.base->op == Op::Element || factor.base->op == Op::Variable;
               });
    }

    void go_through(const Equation& equation, bool is_recurrence) {
        if (equation.kind != Equation::Kind::Define) return go_through_store(equation);
        if (system_.memories.contains(equation.name)) return;
        const Gradient& gradient = gradients_.at(equation.name);
        if (!is_recurrence && gradient.terms.empty()) return;
        if (!is_recurrence && is_plain_product(gradient)) return pass_back(equation, Term(gradient.terms[0]));
        if (!is_recurrence) define_gradient(equation.name);
        pass_back(equation, times(system_, {}, gradient.equation.target()));
    }

    /// The value gets the gradient of the cell, and what the cell held before gets none.
    void go_through_store(const Equation& store) {
        const std::string memory = gradients_.at(store.name).equation.name;
        Equation taken = backward_like(store, new_gradient(memory + "_read"), Phase::Gradient);
        taken.value = guarded(store.guards, ir::element(memory, store.cell));
        taken.memory = memory;
        add(taken);
        if (store.kind == Equation::Kind::Store) {
            Equation clearing = backward_like(store, memory, Phase::Clearing);
            clearing.kind = store.kind;
            clearing.cell = store.cell;
            clearing.guards = store.guards;
            clearing.value = ir::integer(0);
            clearing.memory = memory;
            add(std::move(clearing));
        }
        pass_back(store, times(system_, {.guards = store.guards}, taken.target()));
    }

    /// Another reduction over the same points.
    Expr add_companion(Equation equation, const std::string& role, const std::string& reduction, Type type) {
        equation.name = new_array(cat("{}_{}", equation.name, role), type);
        equation.reduction = reduction;
        add(equation);
        return equation.target();
    }

    /// The first of the extreme values gets all of the gradient.
    Term through_extreme(Equation equation, Term seed) {
        Expr position;
        for (const auto& iname : equation.reduced) {
            const Names others = filtered(equation.reduced, [&](const std::string& name) { return name != iname; });
            const auto [low, high] = ir::bounds_of(equation.points().without(to_name_set(others)).hull(), iname);
            if (!position) {
                position = ir::variable(iname);
            } else if (low && high) {
                position = ir::simplify(position * (high - low + ir::integer(1)) + ir::variable(iname));
            } else {
                refuse({}, cat("the range of '{}' has no formula", iname));
            }
        }
        if (!position) return seed;
        equation.index = substitute(position, equation.bounds);
        const Expr found = add_companion(equation, "at", "arg" + equation.reduction, Type::I64);
        seed.guards.push_back(make(Op::Equal, {equation.index, found}));
        return seed;
    }

    /// The product of the other values, with no division by a zero.
    Term through_product(Equation equation, Term seed) {
        const Expr is_zero = make(Op::Equal, {equation.value, ir::integer(0)});
        const Expr nonzero = equation.value = make(Op::Select, {is_zero, ir::integer(1), equation.value});
        const Expr product = add_companion(equation, "nonzero", "product", system_.types.at(equation.name));
        equation.value = make(Op::Select, {is_zero, ir::integer(1), ir::integer(0)});
        seed.guards.push_back(make(Op::Equal, {add_companion(equation, "zeros", "sum", Type::I32), equation.value}));
        return times(system_, times(system_, seed, product), nonzero, -1);
    }

    /// No array of a known size has a cell for each of its iterations, so they pass their gradients on at once.
    static bool is_ragged_store(const Equation& equation) {
        return equation.kind != Equation::Kind::Define && !equation.bounds.empty();
    }

    void pass_back(const Equation& equation, Term seed) {
        if (equation.reduction == "max" || equation.reduction == "min") seed = through_extreme(equation, seed);
        if (equation.reduction == "product") seed = through_product(equation, seed);
        const bool has_array = equation.kind == Equation::Kind::Define && equation.reduction.empty() &&
                               !contains(system_.kernel.arguments, equation.name);
        std::vector<Flow> flows;
        // The derivative of an output that is rounded takes the value from before that.
        const Expr& value = equation.value;
        const bool rounds = value->op == Op::Cast && (!value->type || is_narrow_float(*value->type));
        descend(value, has_array && !rounds ? equation.target() : value, seed, equation.points(), flows);
        for (const auto& flow : flows) {
            AnalysisBudget::check();
            if (system_.memories.contains(flow.read->name) || is_ragged_store(equation) || !gather(equation, flow))
                scatter(equation, flow);
        }
    }

    /// `result` is a cheap way to say `expr`.
    void descend(const Expr& expr, const Expr& result, const Term& seed, const Set& domain, std::vector<Flow>& flows) {
        if (!varies(expr) || !system_.is_real(expr) || seed.coefficient == 0) return;
        if (expr->op == Op::Element) {
            if (!active_.contains(expr->name)) return;
            const auto like = std::find_if(flows.begin(), flows.end(), [&](const Flow& flow) {
                return same(flow.read, expr) && flow.domain.is_plainly_same(domain) &&
                       same(flow.terms[0].guards, seed.guards);
            });
            (like == flows.end() ? flows.emplace_back(Flow{expr, domain}) : *like).terms.push_back(seed);
            return;
        }
        for (std::size_t i = expr->op == Op::Select ? 1 : 0; i < expr->args.size(); ++i) {
            const Expr& arg = expr->args[i];
            if (!varies(arg) || (!system_.is_real(arg) && expr->name != ir::bit_cast.name)) continue;
            if (expr->op == Op::Select) {
                const Expr condition = i == 1 ? expr->args[0] : negation(expr->args[0]);
                Term inner = seed;
                if (!is_affine_condition(condition)) inner.guards.push_back(condition);
                const Set arm = domain & may_be(condition, true);
                if (!(arm & system_.context).is_empty()) descend(arg, arg, inner, arm, flows);
                continue;
            }
            // A quotient's own factors may cancel, which its array's would not.
            const auto passed = chain(system_, seed, expr, i, expr->op == Op::Divide ? expr : result);
            if (passed) descend(arg, expr->op == Op::Cast && result != expr ? result : arg, *passed, domain, flows);
        }
    }

    /// Gives each cell a formula for what it gets. False if data decides which iterations read it.
    bool gather(const Equation& reader, const Flow& flow) {
        Gradient& gradient = gradients_.at(flow.read->name);
        const Equation& own = gradient.equation;
        const Readers readers = readers_of({own.inames}, flow, reader.loops());
        const auto for_cell = [&](const Expr& expr) {
            return simplify_subscripts(substitute(expr, readers.iteration));
        };
        const auto is_steady = [&](const Expr& expr) {
            return !any_of(variables_in(expr), [&](const std::string& name) { return contains(readers.free, name); });
        };
        ir::Substitution bounds;
        for (const auto& [name, bound] : reader.bounds)
            if (flow.domain.involves(name) && !is_steady(bounds[name] = for_cell(bound))) return false;
        if (!readers.free.empty() && !all_of(flow.read->args, ir::is_affine)) return false;

        const Set known = own.domain & system_.context & sizes_;
        Terms terms = mapped(flow.terms, [&](const Term& term) {
            Term moved = shortcuts_.shortened(term.rewritten(for_cell), readers.pairs);
            for (std::size_t axis = 0; axis < own.cell.size(); ++axis)
                if (!is_affine(flow.read->args[axis]))
                    moved.guards.push_back(make(Op::Equal, {own.cell[axis], for_cell(flow.read->args[axis])}));
            return moved;
        });
        const Set read_cells = readers.pairs.without(to_name_set(readers.free));
        const Set possible = read_cells.without(to_name_set(keys(bounds)));
        std::vector<Expr> guards;
        const auto add_guard = [&](const Set& set, const Set& given) {
            if (given.implies(set)) return;
            guards.push_back(substitute(substitute(ir::to_expr(set.simplified().given(given)), bounds), own.bounds));
        };
        add_guard(possible, known);
        add_guard(read_cells, known & possible);
        if (!readers.free.empty()) {
            Term outer = terms[0].guards.empty() ? take_common_factors(system_, terms, is_steady) : Term();
            outer.coefficient = terms[0].coefficient;
            for (auto& term : terms) term.coefficient /= outer.coefficient;
            if (outer.factors.empty() && bounds.empty()) guards.clear();
            Equation sum = own;
            sum.name = new_gradient(own.name + "_sum");
            sum.turn -= static_cast<int>(Phase::Gradient) - static_cast<int>(Phase::Sums);
            if (!bounds.empty()) sum.domain = sum.domain & possible;
            sum.bounds.merge(bounds);
            sum.reduction = "sum";
            sum.reduced = readers.free;
            sum.reduced_domain = readers.pairs;
            sum.value = sum_of(system_, terms);
            // A count must not stay an integer.
            if (!system_.is_real(sum.value)) sum.value = ir::cast(sum.value, system_.gradient_type);
            outer.multiply(sum.target(), 1);
            terms = {outer};
            add(std::move(sum));
        }
        for (auto& term : terms) term.guards.insert(term.guards.begin(), guards.begin(), guards.end());
        append(gradient.terms, terms);
        return true;
    }

    /// The subscripts of atomic updates say nothing of it.
    void declare_shape(const Equation& zeros, const std::string& array) {
        std::vector<Expr> shape;
        if (contains(system_.inputs, array)) shape = system_.kernel.variable(array).shape;
        for (std::size_t axis = shape.size(); axis < zeros.inames.size(); ++axis) {
            const std::string& iname = zeros.inames[axis];
            const Set values = projected(system_.kernel, zeros.domain, {iname});
            const Expr last = ir::bounds_of(values, iname).high;
            if (!last || !values.implies(Set{at_most(Affine(), Affine::name(iname))})) return;
            shape.push_back(last + ir::integer(1));
        }
        system_.memories[zeros.name] = {"", shape};
    }

    void scatter(const Equation& reader, const Flow& flow) {
        const std::string& array = flow.read->name;
        Gradient& gradient = gradients_.at(array);
        const bool is_memory = system_.memories.contains(array);
        const bool is_direct = is_memory || (contains(system_.inputs, array) && !is_ragged_store(reader));
        if (!is_direct && gradient.scattered.empty()) {
            Equation zeros = gradient.equation;
            zeros.name = gradient.scattered = new_gradient(zeros.name + "_scattered");
            zeros.value = ir::integer(0);
            gradient.terms.push_back(times(system_, {}, zeros.target()));
            declare_shape(zeros, array);
            add(std::move(zeros));
        }
        Equation update =
            backward_like(reader, is_direct ? gradient.equation.name : gradient.scattered, Phase::Scatters);
        update.kind = Equation::Kind::Add;
        update.inames = reader.loops();
        update.domain = flow.domain;
        update.cell = flow.read->args;
        update.guards = flow.terms[0].guards;
        update.value = sum_of(system_, mapped(flow.terms, [&](const Term& term) {
                                  return shortcuts_.shortened({term.coefficient, term.factors}, flow.domain);
                              }));
        if (is_ragged_store(reader)) update.memory = gradients_.at(reader.name).equation.name;
        if (is_memory) update.memory = update.name;
        add(std::move(update));
    }

    System& system_;
    const Shortcuts& shortcuts_;
    Set sizes_;
    NameSet varying_;  ///< What depends on an input.
    NameSet active_;   ///< The floats among those.
    std::map<std::string, Gradient> gradients_;
};

}  // namespace

void add_backward_equations(System& system, const Shortcuts& shortcuts) {
    BackwardPass(system, shortcuts).run();
}

}  // namespace polyc::autodiff
