#include "transforms/scans/sweeps.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"

namespace polyc::transforms {

std::vector<Expr> Sweep::turn_of(const Inames& some) const {
    return mapped(some, [&](const std::string& part) {
        return part == backward_lane ? make(Op::Negate, {ir::variable(part)}) : ir::variable(part);
    });
}

Set Sweep::earlier_in(const Set& domain) const {
    // One number for all the parts that are digits makes one case, where each of them would make its own. With
    // remainders in the domain, that case is harder than all of those.
    std::vector<Expr> time = turn_of(parts);
    const bool is_plain = domain.relaxed().implies(domain);
    for (std::int64_t unit = 1; is_plain && time.size() > 1;) {
        const auto length = domain.range(Affine::name(parts[time.size() - 1])).length();
        if (!length || *length > (std::int64_t{1} << 40) / unit) break;
        unit *= *length;
        const Expr digits = time.back();
        time.pop_back();
        time.back() = ir::integer(unit) * time.back() + digits;
    }
    return comes_before(primed(time, parts), time) & domain & primed(domain, parts);
}

std::vector<Sweep> sweeps_around(const ir::Kernel& kernel, const Instruction& instruction) {
    std::vector<Sweep> sweeps;
    for (const auto& iname : instruction.inames) {
        const std::string& origin = kernel.inames.at(iname).origin;
        const std::string& name = origin.empty() ? iname : origin;
        auto sweep = std::ranges::find(sweeps, name, &Sweep::name);
        if (sweep == sweeps.end()) sweep = sweeps.insert(sweeps.begin(), {name});
        sweep->parts.push_back(iname);
    }
    return sweeps;
}

Inames lanes_of(const ir::Kernel& kernel, const Sweep& sweep) {
    return filtered(sweep.parts, [&](const std::string& part) { return kernel.tag(part).is_lane(); });
}

std::string layout_obstacle(const ir::Kernel& kernel, const Sweep& sweep) {
    for (const auto& part : sweep.parts) {
        const ir::Tag& tag = kernel.tag(part);
        const auto misplaced = [&](std::string_view place) {
            return cat("'{}' is tagged {}, but is not the {} part of '{}'", part, to_string(tag), place, sweep.name);
        };
        if (tag.kind == TagKind::AnyThread)
            return cat("'{}' is tagged l.auto, and a scan needs to know its axis", part);
        if (tag.kind == TagKind::Block && part != sweep.parts.front()) return misplaced("outermost");
        if (tag.is_lane() && part != sweep.parts.back()) return misplaced("innermost");
    }
    return "";
}

void stand_for_all_iterations(Instruction& instruction, const Inames& parts, const std::string& key) {
    ir::Substitution any;
    for (const auto& part : parts) any[part] = ir::variable(cat("#{}#{}", key, part));
    instruction.stamp.conditions.push_back(substitute(ir::to_expr(instruction.domain), any));
    for (auto& component : instruction.stamp.time) component = substitute(component, any);
}

void reverse(ir::Kernel& kernel, Sweep& sweep) {
    for (const auto& part : sweep.parts) {
        if (kernel.tag(part).is_lane()) {
            sweep.backward_lane = part;
            continue;
        }
        const Interval range = values_of(kernel, part, Selection(kernel, "")).range(Affine::name(part));
        const Affine mirrored = Affine::name(part) * -1 + (range.low && range.high ? *range.low + *range.high : 0);
        for (auto& instruction : kernel.instructions) {
            if (!instruction.has_iname(part)) continue;
            instruction.domain =
                instruction.domain.renamed([&](const std::string& name) { return name == part ? "#old" : name; });
            instruction.domain = instruction.domain.substituted("#old", mirrored);
            replace_inames(instruction, {}, {}, {{part, ir::to_expr(mirrored)}});
        }
        auto& [head, tail] = kernel.inames.at(part).slabs;
        std::swap(head, tail);
    }
}

std::string variable_carried_by(const ir::Kernel& kernel, const Sweep& sweep) {
    const std::string& first = sweep.parts.front();
    for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
        for (const auto& write : accesses) {
            const Instruction& writer = kernel.instructions[write.instruction];
            if (!write.is_write || !writer.has_iname(first)) continue;
            AnalysisBudget::check();
            const schedule::Instance a(kernel, write, "'a");
            for (const auto& other : accesses) {
                const Instruction& user = kernel.instructions[other.instruction];
                if (!user.has_iname(first)) continue;
                const schedule::Instance b(kernel, other, "'b");
                const auto in_both = [&](const Inames& loops) {
                    return as_variables(
                        filtered(loops, [&](const auto& one) { return writer.has_iname(one) && user.has_iname(one); }));
                };
                const Inames outside(writer.inames.begin(), std::ranges::find(writer.inames, first));
                auto outer = in_both(outside);
                const auto is_steady = [&](const auto& input) {
                    return kernel.is_parameter(input) || contains(outside, input);
                };
                for (const auto& bound : writer.bounds)
                    if (kernel.variable(bound->name).role == Role::Derived && user.has_bound(bound->name) &&
                        all_of(inputs_of(writer, bound), is_steady))
                        outer.push_back(ir::variable(bound->name));
                const auto parts = in_both(sweep.parts);
                const Set conflicts = schedule::may_agree(a.version(), b.version()) &
                                      schedule::may_agree(a.indices(), b.indices()) & a.set() & b.set() &
                                      schedule::may_agree(a.own(outer), b.own(outer)) & kernel.context();
                if (!conflicts.implies(schedule::may_agree(a.own(parts), b.own(parts)))) return name;
            }
        }
    }
    return "";
}

}  // namespace polyc::transforms
