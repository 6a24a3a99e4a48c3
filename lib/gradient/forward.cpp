// From a kernel's instructions to equations.

#include "gradient/dataflow.h"
#include "gradient/steps.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

using Step = Instruction::Kind;

/// `value` as a cell of the variable holds it.
Expr as_stored_in(const ir::Variable& variable, const Expr& value) {
    if (variable.type) return ir::cast(value, *variable.type);
    if (variable.type_variable.empty()) return value;
    return ir::make(
        {.op = Op::Cast, .name = cat("{}{}", ir::to_type_variable, variable.type_variable), .args = {value}});
}

/// Whether one of the lists of conditions always holds, as those of an `if` and its `else` do.
bool are_exhaustive(const std::vector<std::vector<Expr>>& lists) {
    if (any_of(lists, [](const auto& list) { return list.empty(); })) return true;
    const auto under = [&](const Expr& condition) {
        std::vector<std::vector<Expr>> rests;
        for (const auto& list : lists)
            if (to_string(list[0]) == to_string(condition)) rests.emplace_back(list.begin() + 1, list.end());
        return are_exhaustive(rests);
    };
    return !lists.empty() && under(lists[0][0]) && under(negation(lists[0][0]));
}

/// A reduction of the user's own becomes a recurrence, on a tuple with one more part, which says that it has begun.
void expand_combiner(Instruction& step, System& system) {
    const auto combiner = step.step().combiner;
    Expr begun = with(step.targets[0], &ir::Node::name, step.targets[0]->name + "_begun");
    system.types[begun->name] = Type::Bool;
    if (step.kind == Step::Start) step.values = combiner->identity;
    if (step.kind == Step::Update) {
        std::vector<Expr> operands = step.targets;
        append(operands, step.values);
        ir::Substitution tuples;
        for (std::size_t i = 0; i < operands.size(); ++i) tuples[ir::rule_parameter(combiner->name, i)] = operands[i];
        for (std::size_t i = 0; i < step.values.size(); ++i)
            step.values[i] =
                make(Op::Select, {begun, substitute(inline_rules(combiner->results[i]), tuples), step.values[i]});
    }
    step.values.push_back(ir::boolean(step.kind == Step::Update));
    step.targets.push_back(std::move(begun));
    step.kind = step.kind == Step::Finish ? Step::Nop : Step::Assign;
}

class ForwardPass {
  public:
    /// It adds to `irregular` the variables whose reads turn out to have no formula for their write.
    ForwardPass(System& system, NameSet& irregular)
        : system_(system), irregular_(irregular), kernel_(system.kernel), steps_(kernel_.instructions) {
        for (std::size_t i = 0; i < steps_.size(); ++i) {
            Instruction& step = steps_[i];
            if (step.is_step() && step.step().combiner) expand_combiner(step, system);
            step.rewrite(ir::inline_rules);
            if (step.kind != Step::Assign && step.kind != Step::Finish) continue;
            for (const auto& target : step.targets) writes_[target->name].push_back({i, target, step.domain});
        }
    }

    void run() {
        for (const auto& [name, variable] : kernel_.variables)
            if (variable.temporary().loop_end == ir::LoopEnd::Endless)
                Refusal(variable.where,
                        "a loop with no bound cannot be differentiated, since each turn keeps its values")
                    .help("give it one, as in 'for k while ...'")
                    .raise();
        for (const auto& [name, accesses] : accesses_by_variable(kernel_))
            if (writes_.contains(name) && (irregular_.contains(name) || needs_memory(accesses)))
                add_memory(name, accesses);
        for (const auto& [name, sites] : writes_)
            for (const auto& site : sites) {
                if (memories_.contains(name)) continue;
                const bool is_sole = sites.size() == 1 && !contains(kernel_.arguments, name);
                const std::string own = is_sole && kernel_.has_name(name) ? name : system_.claim(name + "_value");
                system_.types[own] = system_.types.at(name);
                arrays_[{site.instruction, name}] = own;
            }
        add_instructions();
        for (const auto& name : kernel_.arguments) {
            if (!kernel_.variable(name).is_array || !is_float(system_.types.at(name))) continue;
            if (writes_.contains(name)) add_result(name);
            if (!writes_.contains(name) || system_.in_place.contains(name)) system_.inputs.push_back(name);
        }
    }

  private:
    /// Where an expression is evaluated.
    struct Place {
        std::size_t instruction = 0;
        Set domain;
        std::vector<Expr> guards;

        Place under(const Expr& condition) const {
            Place inner = *this;
            inner.domain = domain & may_be(condition, true);
            if (!is_affine_condition(condition)) inner.guards.push_back(condition);
            return inner;
        }
    };

    static bool is_exact(const Expr& cell) { return all_of(cell->args, ir::is_affine); }

    /// A bound from data is one name in the sets, so it must have one value in each lifetime of what it bounds.
    bool has_steady_bounds(const ir::Access& write) const {
        const Instruction& step = steps_[write.instruction];
        const Names lifetime = lifetime_inames(step, write.expr);
        return all_of(step.bounds, [&](const Expr& bound) {
            const auto sites = writes_.find(bound->name);
            return sites != writes_.end() && sites->second.size() == 1 &&
                   kernel_.variable(write.expr->name).is_temporary() &&
                   all_of(steps_[sites->second[0].instruction].inames,
                          [&](const std::string& iname) { return contains(lifetime, iname); });
        });
    }

    bool needs_memory(const std::vector<ir::Access>& accesses) const {
        return any_of(accesses, [&](const ir::Access& access) {
            const bool is_assigned = access.is_write && steps_[access.instruction].kind == Step::Assign;
            return !is_exact(access.expr) || (is_assigned && !has_steady_bounds(access));
        });
    }

    /// The cells that an access with affine subscripts touches.
    Set footprint(const ir::Access& access, const Names& cell) const {
        Set touched = access.domain;
        for (std::size_t axis = 0; axis < cell.size(); ++axis)
            touched = touched & may_be(make(Op::Equal, {ir::variable(cell[axis]), access.expr->args[axis]}), true);
        return projected(kernel_, touched, cell);
    }

    void add_memory(const std::string& name, const std::vector<ir::Access>& accesses) {
        const ir::Variable& array = kernel_.variable(name);
        Memory memory{array.is_temporary() ? "" : name, array.shape};
        const Names axes = cells_of(std::vector(array.shape.size(), ir::integer(1))).inames;
        Set cleared = Set::empty();
        bool is_used = false;
        for (const auto& access : accesses) {
            is_used = is_used || !access.is_write || !is_exact(access.expr);
            if (!is_used && access.is_certain) cleared = cleared | footprint(access, axes);
        }
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            if (memory.shape[axis]) continue;
            const Expr last = ir::bounds_of(projected(kernel_, cleared, {axes[axis]}), axes[axis]).high;
            if (!last)
                refuse(array.where, cat("data decides which cells of '{}' are used, so declare its shape", name));
            memory.shape[axis] = last + ir::integer(1);
        }
        const Cells cells = cells_of(memory.shape);
        if (!array.is_temporary() && is_used && !(cells.domain & system_.context).implies(cleared))
            system_.in_place.insert(name);
        const std::string own = memories_[name] = array.is_temporary() ? name : system_.claim(name + "_value");
        system_.types[own] = system_.types.at(name);
        system_.memories[own] = memory;
        const Expr first =
            system_.in_place.contains(name) ? ir::element(name, as_variables(cells.inames)) : ir::integer(0);
        system_.equations.push_back(define_cells(own, cells, first));
    }

    Equation equation_at(const Place& place, const std::string& name) {
        const Instruction& step = steps_[place.instruction];
        Equation equation{.name = name,
                          .inames = step.inames,
                          .domain = place.domain,
                          .cell = as_variables(step.inames),
                          .where = step.where};
        for (std::size_t i = 0; i < step.stamp.time.size(); i += 2)
            equation.positions.push_back(step.stamp.time[i]->integer);
        equation.bounds = bounds_in(place.domain, place);
        return equation;
    }

    void add(Equation equation) {
        equation.turn = std::ssize(system_.equations);
        system_.equations.push_back(std::move(equation));
    }

    ir::Substitution bounds_in(const Set& set, const Place& place) {
        ir::Substitution bounds;
        for (const auto& name : set.names()) {
            if (!writes_.contains(name) && (!kernel_.variables.contains(name) || kernel_.is_parameter(name))) continue;
            const Expr bound = writes_.contains(name) ? writes_.at(name)[0].cell : ir::element(name);
            const auto& own = steps_[place.instruction].bounds;
            const auto found = std::find_if(own.begin(), own.end(), [&](const Expr& b) { return b->name == name; });
            const Set anywhere = place.domain.onto([&](const std::string& other) { return !writes_.contains(other); });
            bounds[name] = read(found == own.end() ? bound : *found, {place.instruction, anywhere}, true);
        }
        return bounds;
    }

    Expr load(const Expr& cell, const Place& place) {
        const std::string& memory = memories_.at(cell->name);
        Equation equation = equation_at(place, system_.claim(cell->name + "_read"));
        equation.value = guarded(place.guards, ir::element(memory, cell->args));
        equation.memory = memory;
        system_.types[equation.name] = system_.types.at(memory);
        add(equation);
        return equation.target();
    }

    bool may_be_unset(const Expr& cell, const Place& place) const {
        const std::vector<Site>& writes = writes_.at(cell->name);
        // A write under a condition on data counts if the arms before it complete it.
        const auto is_sure = [&](const Site& write) {
            std::vector<std::vector<Expr>> lists;
            for (const auto& site : writes)
                if (site.instruction <= write.instruction && to_string(site.cell) == to_string(write.cell) &&
                    steps_[site.instruction].inames == steps_[write.instruction].inames &&
                    write.domain.implies(site.domain))
                    lists.push_back(steps_[site.instruction].predicates);
            return are_exhaustive(lists);
        };
        const Site read{place.instruction, cell, place.domain};
        return !(place.domain & system_.context).implies(written_before(system_, filtered(writes, is_sure), read));
    }

    /// The value of a cell whose subscripts are resolved. A read that is not `explicit` only passes the value on.
    Expr read(const Expr& cell, const Place& place, bool is_explicit) {
        const std::string& name = cell->name;
        Expr incoming = ir::element(name, cell->args, cell->where);
        if (!writes_.contains(name)) return incoming;
        if (memories_.contains(name)) return load(cell, place);
        const auto sources = last_writes(system_, writes_.at(name), {place.instruction, cell, place.domain});
        if (!sources) {
            irregular_.insert(name);
            return incoming;
        }
        Set rest = place.domain & system_.context;
        std::vector<std::pair<Expr, Expr>> cases;
        for (const auto& source : *sources) {
            const Set holds = source.domain.given(rest);
            const Expr test = rest.implies(source.domain) ? ir::boolean(true) : ir::to_expr(holds);
            cases.emplace_back(test->op == Op::Boolean ? test : substitute(test, bounds_in(holds, place)),
                               ir::element(arrays_.at({source.writer, name}), source.iteration, cell->where));
            rest = rest - source.domain;
        }
        if (is_explicit && contains(kernel_.arguments, name) && may_be_unset(cell, place))
            system_.in_place.insert(name);
        Expr value = system_.in_place.contains(name) ? incoming : ir::integer(0);
        for (auto one = cases.rbegin(); one != cases.rend(); ++one) value = guarded({one->first}, one->second, value);
        return value;
    }

    /// In terms of the equations' arrays, and of nothing that the language cannot spell.
    Expr resolve(const Expr& expr, const Place& place) {
        if (expr->op == Op::Call && expr->name == ir::found_index.name) return resolve(expr->args[0], place);
        if ((expr->op == Op::Float || expr->op == Op::Integer) && expr->type && !is_huge(expr))
            return ir::cast(with(expr, &ir::Node::type, std::nullopt), *expr->type);
        std::vector<Expr> args;
        for (const auto& arg : expr->args) {
            const bool is_lazy = !args.empty() && (expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or);
            const bool is_first_arm = args.size() == 1 && expr->op != Op::Or;
            args.push_back(resolve(arg, is_lazy ? place.under(is_first_arm ? args[0] : negation(args[0])) : place));
        }
        if (expr->op == Op::Element) return read(with_args(expr, args), place, true);
        if (expr->op == Op::Cast && !expr->type) {
            if (!expr->name.starts_with(ir::to_type_variable))
                return as_stored_in(kernel_.variable(expr->name), args[0]);
            if (kernel_.type_variables.at(expr->name.substr(ir::to_type_variable.size())).type)
                return ir::cast(args[0], system_.types.at(expr->name));
        }
        return with_args(expr, std::move(args));
    }

    Place place_of(std::size_t instruction) {
        Place place{instruction, steps_[instruction].domain};
        for (const auto& predicate : steps_[instruction].predicates) place.guards.push_back(resolve(predicate, place));
        return place;
    }

    void add_store(const Expr& target, Expr value, const Place& place) {
        Equation store = equation_at(place, memories_.at(target->name));
        store.kind = Equation::Kind::Store;
        const auto is_target = [&](const Expr& part) { return to_string(part) == to_string(target); };
        if (value->op == Op::Add && is_target(value->args[1])) value = make(Op::Add, {value->args[1], value->args[0]});
        if (value->op == Op::Add && is_target(value->args[0])) {
            store.kind = Equation::Kind::Add;
            value = value->args[1];
        }
        store.value = resolve(value, place);
        store.cell = mapped(target->args, [&](const Expr& index) { return resolve(index, place); });
        store.guards = place.guards;
        store.memory = store.name;
        add(std::move(store));
    }

    void add_assignment(const Expr& target, const Expr& value, const Place& place) {
        const Instruction& step = steps_[place.instruction];
        const Place everywhere{place.instruction, step.domain};
        Equation equation = equation_at(place, arrays_.at({place.instruction, target->name}));
        equation.value = resolve(value, place);
        const Type type = system_.types.at(target->name);
        const auto variable = kernel_.variables.find(target->name);
        if (variable != kernel_.variables.end()) equation.value = as_stored_in(variable->second, equation.value);
        // Each of several writes has the type that holds them all.
        if (equation.value->op != Op::Cast && writes_.at(target->name).size() > 1 && type != Type::Bool &&
            (!is_float(type) ||
             (!system_.is_real(equation.value) && equation.value->op != Op::Float && !is_integer(equation.value, 0))))
            equation.value = ir::cast(equation.value, type);
        if (!place.guards.empty())
            equation.value = guarded(place.guards, equation.value, read(target, everywhere, false));
        add(std::move(equation));
    }

    void add_reduction(std::size_t finish) {
        const Instruction& last = steps_[finish];
        std::size_t update = finish;
        while (steps_[update].kind != Step::Update || !steps_[update].writes(last.targets[0]->name)) --update;
        const Place place = place_of(update);
        const ir::Reduction reduction = last.step().reduction;
        const Type type = system_.types.at(last.targets[0]->name);
        Expr identity = with(ir::identity(reduction, 0, type), &ir::Node::type, std::nullopt);
        if (type == Type::U64) identity = ir::identity(reduction, 0, type);
        const Expr value = guarded(place.guards, resolve(steps_[update].values[0], place), identity);
        for (std::size_t i = 0; i < last.targets.size(); ++i) {
            Equation equation = equation_at({finish, last.domain}, arrays_.at({finish, last.targets[i]->name}));
            equation.value = value;
            equation.reduction = to_string(reduction);
            if (i == 0 && equation.reduction.starts_with("arg")) equation.reduction.erase(0, 3);
            if (i == 1)
                equation.index = guarded(place.guards, resolve(steps_[update].values[1], place), ir::integer(-1));
            equation.reduced = filtered(steps_[update].inames, [&](const auto& name) { return !last.has_iname(name); });
            equation.reduced_domain = place.domain;
            equation.bounds.merge(bounds_in(place.domain, place));
            add(std::move(equation));
        }
    }

    void add_instructions() {
        for (std::size_t i = 0; i < steps_.size(); ++i) {
            const Instruction& step = steps_[i];
            if (step.kind == Step::Finish) add_reduction(i);
            if (step.kind != Step::Assign) continue;
            const Place place = place_of(i);
            for (std::size_t part = 0; part < step.targets.size(); ++part) {
                if (memories_.contains(step.targets[part]->name)) {
                    add_store(step.targets[part], step.values[part], place);
                } else {
                    add_assignment(step.targets[part], step.values[part], place);
                }
            }
        }
    }

    /// Notes an output that keeps each value of its one instruction.
    void note_stored(const ir::Variable& output) {
        const Site& site = writes_.at(output.name)[0];
        const Instruction& step = steps_[site.instruction];
        const auto is_subscript = [&](const std::string& iname) {
            return any_of(site.cell->args, [&](const Expr& index) { return same(index, ir::variable(iname)); });
        };
        if (writes_.at(output.name).size() > 1 || system_.in_place.contains(output.name) || !step.predicates.empty() ||
            !all_of(step.inames, is_subscript))
            return;
        std::vector<Type> types = {output.type.value_or(Type::F32)};
        if (!output.type && !output.type_variable.empty())
            types = kernel_.type_variables.at(output.type_variable).allowed;
        if (any_of(types, [](Type type) { return facts_of(type).bits < 16; })) return;
        for (auto& equation : system_.equations) {
            if (equation.name != arrays_.at({site.instruction, output.name})) continue;
            equation.stored = ir::element(output.name, site.cell->args);
            equation.is_stored_whole = !types.empty() && !any_of(types, is_narrow_float);
        }
    }

    void add_result(const std::string& name) {
        const ir::Variable& output = kernel_.variable(name);
        Cells cells = cells_of(output.shape);
        cells.domain = cells.domain.without(to_name_set(keys(std::exchange(cells.bounds, {}))));
        const std::vector<Expr> cell = as_variables(cells.inames);
        if (memories_.contains(name))
            return system_.results.push_back(define_cells(name, cells, ir::element(memories_.at(name), cell)));
        const Expr value = read(ir::element(name, cell, output.where), {steps_.size(), cells.domain}, false);
        system_.results.push_back(define_cells(name, cells, value));
        note_stored(output);
    }

    System& system_;
    NameSet& irregular_;
    const ir::Kernel& kernel_;
    std::vector<Instruction> steps_;
    std::map<std::string, std::vector<Site>> writes_;
    std::map<std::string, std::string> memories_;                        ///< By the kernel's variable.
    std::map<std::pair<std::size_t, std::string>, std::string> arrays_;  ///< By instruction and variable.
};

}  // namespace

System with_forward_equations(System empty) {
    // A pass that learns more about a variable has treated its earlier reads wrongly, and so starts again.
    for (NameSet irregular;;) {
        System system = empty;
        const std::size_t known = irregular.size();
        ForwardPass(system, irregular).run();
        if (irregular.size() == known && system.in_place == empty.in_place) return system;
        empty.in_place = system.in_place;
    }
}

}  // namespace polyc::autodiff
