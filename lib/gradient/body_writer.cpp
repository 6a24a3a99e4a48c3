// The loops and instructions of the derived kernel, as text.

#include "gradient/nests.h"
#include "gradient/steps.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

class BodyWriter {
  public:
    BodyWriter(System& system, const Names& wanted) : system_(system), wanted_(wanted) {}

    Body write() {
        const std::vector<Unit> units = units_for(system_, wanted_);
        for (const auto& unit : units)
            for (const std::size_t member : unit.members) {
                const Equation& equation = system_.equations[member];
                equations_.push_back(&equation);
                if (equation.kind == Equation::Kind::Define && (equation.domain & system_.context).is_empty() &&
                    !contains(wanted_, equation.name) && !system_.memories.contains(equation.name))
                    empty_.insert(equation.name);
                if (unit.is_recurrence || equation.kind != Equation::Kind::Define) typed_.insert(equation.name);
            }
        const std::vector<Nest> nests = nest_equations(system_, units);
        find_private_axes(nests);
        write_all(nests, {.known = system_.context});
        return std::move(body_);
    }

  private:
    /// The loops that are open.
    struct Scope {
        std::vector<Affine> values;  ///< Of the equations' inames, which differ in a loop that runs backward.
        Set known;                   ///< About `placeholders`.
        std::string indent;

        /// Names for the equations' inames that are no one else's.
        static Names placeholders(std::size_t count) {
            Names names;
            for (std::size_t i = 0; i < count; ++i) names.push_back(cat("'{}", i));
            return names;
        }
    };

    std::string claim_like(const std::string& name) {
        std::string base = name.substr(0, name.find('\''));
        // The kernel's own inames are free for their first use.
        if (system_.kernel.inames.contains(base) && reused_.insert(base).second) return base;
        return system_.claim(base);
    }

    /// A temporary needs no axis for a loop that holds all of its readers, if they read their own iteration's cells.
    void find_private_axes(const std::vector<Nest>& nests) {
        for (const auto& loop : nests) {
            if (loop.equation != nullptr) continue;
            for (const Equation* writer : loop.members) {
                const auto is_served = [&](const Equation* reader) {
                    if (reader->name == writer->name && reader != writer) return false;
                    if (contains(loop.members, reader)) return stays_in_iteration(*reader, *writer, loop.depth);
                    return !any_of(reader->reads(), [&](const Expr& read) { return read->name == writer->name; });
                };
                if (!contains(wanted_, writer->name) && !system_.memories.contains(writer->name) &&
                    private_axes_[writer->name] == loop.depth && all_of(equations_, is_served))
                    ++private_axes_[writer->name];
            }
            find_private_axes(loop.body);
        }
    }

    Expr finished(const Expr& expr, const ir::Substitution& names) {
        return rewrite(simplify_subscripts(substitute(expr, names)), [&](const Expr& node) {
            if (node->op == Op::Call && node->name.starts_with(ir::user_function))
                refuse(node->where, "the gradient would need this function's value, and cannot call a preamble");
            if (node->op == Op::Cast && !node->type)
                body_.mentioned.insert(node->name.substr(ir::to_type_variable.size()));
            if (node->op == Op::Element && empty_.contains(node->name)) return ir::integer(0);
            if (node->op == Op::Element || node->op == Op::Variable) body_.mentioned.insert(node->name);
            if (node->op != Op::Element || private_axes_[node->name] == 0) return node;
            const auto first = node->args.begin() + static_cast<std::ptrdiff_t>(private_axes_[node->name]);
            return with_args(node, {first, node->args.end()});
        });
    }

    static ir::Substitution names_of(const Equation& equation, const Scope& scope) {
        ir::Substitution names;
        for (std::size_t i = 0; i < scope.values.size(); ++i) names[equation.inames[i]] = ir::to_expr(scope.values[i]);
        return names;
    }

    static Set in_loop_names(Set set, const Scope& scope) {
        const Names placeholders = Scope::placeholders(scope.values.size());
        for (std::size_t i = 0; i < placeholders.size(); ++i) set = set.substituted(placeholders[i], scope.values[i]);
        return set;
    }

    void add_line(const Scope& scope, const std::string& text) { body_.statements.push_back(scope.indent + text); }

    /// Each bound from data that the set names gets a scalar.
    Set with_bounds_set(const Set& set, const Equation& equation, const Scope& scope) {
        std::map<std::string, std::string> scalars;
        for (const auto& [name, bound] : equation.bounds) {
            if (!set.involves(name)) continue;
            scalars[name] = claim_like(name);
            add_line(scope, cat("<> {} = {}", scalars[name], to_string(finished(bound, names_of(equation, scope)))));
        }
        return set.renamed([&](const std::string& name) { return scalars.contains(name) ? scalars.at(name) : name; });
    }

    void add_domain(const Names& inames, const Set& set) {
        for (const auto& name : set.names()) body_.mentioned.insert(name);
        body_.domains.push_back(cat("domain {{ [{}] : {} }}", join(inames), constraints_text(set, inames)));
    }

    void write_loop(const Nest& loop, const Scope& outer) {
        const Names placeholders = Scope::placeholders(loop.depth + 1);
        Equation bounded = *loop.members[0];
        Set domain = Set::empty();
        for (const Equation* member : loop.members) {
            domain = domain | loop_domain(*member, loop.depth, placeholders);
            bounded.bounds.insert(member->bounds.begin(), member->bounds.end());
        }
        domain = domain.simplified();
        if ((domain & outer.known).is_empty()) return;
        Scope inner = outer;
        const std::string iname = claim_like(bounded.inames[loop.depth]);
        Affine value = Affine::name(iname);
        if (loop.is_reversed) {
            const Set range = projected(system_.kernel, domain, {placeholders.back()}).hull();
            const Expr high = ir::bounds_of(range, placeholders.back()).high;
            value = (high ? to_affine(high) : std::nullopt).value_or(Affine()) - value;
        }
        inner.values.push_back(value);
        inner.known = outer.known & domain;
        inner.indent += "    ";
        add_domain({iname}, with_bounds_set(in_loop_names(domain.given(outer.known), inner), bounded, outer));
        add_line(outer, "for " + iname);
        write_all(loop.body, inner);
        add_line(outer, "end");
    }

    std::string target_text(const Equation& equation, const ir::Substitution& names) {
        const std::string& name = equation.name;
        std::string cell = to_string(finished(equation.target(), names));
        if (contains(wanted_, name) || equation.kind != Equation::Kind::Define) return cell;
        // A value that is made from itself, or only of literals, has no type to infer.
        const bool needs_type =
            typed_.contains(name) || (is_float(system_.types.at(name)) && !system_.is_real(equation.value));
        const std::string_view type = needs_type ? type_name(system_.types.at(name)) : "";
        const auto memory = system_.memories.find(name);
        if (memory == system_.memories.end()) return cat("<{}> {}", type, cell);
        const auto shape = mapped(memory->second.shape, [&](const Expr& extent) { return finished(extent, {}); });
        body_.temporaries.push_back(cat("temp {} : {}{}", name, type_name(system_.types.at(name)),
                                        shape.empty() ? "" : cat("[{}]", to_string(shape))));
        return cell;
    }

    std::string value_text(const Equation& equation, const Set& points, const Scope& scope) {
        ir::Substitution names = names_of(equation, scope);
        if (equation.reduction.empty()) return to_string(finished(equation.value, names));
        std::map<std::string, std::string> loops;
        const Names reduced = mapped(equation.reduced, [&](const std::string& iname) {
            names[iname] = ir::variable(loops[iname] = claim_like(iname));
            return loops[iname];
        });
        if (reduced.empty()) return to_string(finished(equation.value, names));
        const Set renamed =
            points.renamed([&](const auto& name) { return loops.contains(name) ? loops.at(name) : name; });
        add_domain(reduced, with_bounds_set(in_loop_names(renamed, scope), equation, scope));
        return cat("{}({}, {}{})", equation.reduction, reduced.size() == 1 ? reduced[0] : cat("({})", join(reduced)),
                   to_string(finished(equation.value, names)),
                   equation.index ? ", " + to_string(finished(equation.index, names)) : "");
    }

    /// `into` is an equation that only copies this one, and takes its value at once.
    void write_equation(const Equation& equation, const Equation& into, Scope scope) {
        const Names placeholders = Scope::placeholders(equation.inames.size());
        const auto placed = [&](const Set& set) {
            return set.renamed([&](const std::string& name) {
                const auto found = std::find(equation.inames.begin(), equation.inames.end(), name);
                return found == equation.inames.end() ? name : placeholders[found - equation.inames.begin()];
            });
        };
        const Set domain = placed(equation.domain);
        if ((domain & scope.known).is_empty()) return;
        const ir::Substitution names = names_of(equation, scope);
        std::vector<Expr> guards;
        if (!scope.known.implies(domain)) {
            const Expr inside = ir::to_expr(in_loop_names(domain.given(scope.known), scope));
            guards.push_back(finished(inside, {}));
            for (const auto& [name, bound] : equation.bounds)
                guards[0] = substitute(guards[0], {{name, finished(bound, names)}});
        }
        for (const auto& guard : equation.guards) guards.push_back(finished(guard, names));
        const Scope outer = scope;
        if (!guards.empty()) {
            add_line(outer, "if " + to_string(conjunction(guards)));
            scope.indent += "    ";
        }
        const Set points = placed(equation.reduced_domain);
        const bool has_points = !(points & domain & scope.known).is_empty();
        const std::string value = value_text(equation, has_points ? points.given(domain & scope.known) : points, scope);
        std::string target = target_text(into, names_of(into, scope));
        if (equation.index && !equation.reduced.empty())
            target = cat("<> {}, {}", system_.claim(equation.name + "_value"), target);
        if (equation.kind == Equation::Kind::Add) {
            const bool needs_brackets = equation.value->op == Op::Select || equation.value->op == Op::Add ||
                                        equation.value->op == Op::Subtract || !system_.is_real(equation.value);
            add_line(scope, cat("{0} = {0} + {1}  {{atomic}}", target, needs_brackets ? cat("({})", value) : value));
        } else {
            add_line(scope, cat("{} = {}", target, value));
        }
        if (!guards.empty()) add_line(outer, "end");
    }

    bool only_copies(const Equation* copy, const Equation& source) const {
        if (copy == nullptr || copy->kind != Equation::Kind::Define || !copy->reduction.empty() || source.index ||
            source.reduction.empty() || typed_.contains(source.name) || source.inames != copy->inames ||
            !same(copy->value, source.target()) || !copy->domain.implies(source.domain) ||
            !source.domain.implies(copy->domain))
            return false;
        return !any_of(equations_, [&](const Equation* other) {
            return other != copy && any_of(other->reads(), [&](const Expr& read) { return read->name == source.name; });
        });
    }

    void write_all(const std::vector<Nest>& nests, const Scope& scope) {
        for (std::size_t i = 0; i < nests.size(); ++i) {
            const Equation* equation = nests[i].equation;
            if (equation == nullptr) {
                write_loop(nests[i], scope);
                continue;
            }
            if (i + 1 < nests.size() && only_copies(nests[i + 1].equation, *equation)) ++i;
            write_equation(*equation, *nests[i].equation, scope);
        }
    }

    System& system_;
    const Names& wanted_;
    std::vector<const Equation*> equations_;
    std::map<std::string, std::size_t> private_axes_;
    NameSet typed_;
    NameSet empty_;  ///< Arrays with no cells, which only arms that are never taken read.
    NameSet reused_;
    Body body_;
};

}  // namespace

Body write_body(System& system, const Names& wanted) {
    return BodyWriter(system, wanted).write();
}

}  // namespace polyc::autodiff
