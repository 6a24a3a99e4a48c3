#include "transforms/loops/chunk_starts.h"

#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

bool is_data(const ir::Kernel& kernel, const Expr& bound) {
    return kernel.variable(bound->name).role != ir::Variable::Role::Derived;
}

/// The inames that pick the chunk, and the loops around them.
Inames loops_for(const ir::Kernel& kernel, const Instruction& user, const Expr& chunk) {
    const NameSet needed = variables_in(chunk);
    const bool has_data_bounds = any_of(user.bounds, [&](const Expr& bound) { return is_data(kernel, bound); });
    Inames loops;
    bool is_around = false;
    for (auto iname = user.inames.rbegin(); iname != user.inames.rend(); ++iname) {
        const ir::Tag& tag = kernel.tag(*iname);
        is_around = is_around || (needed.contains(*iname) && !tag.is_hardware());
        // A bound from data may differ from thread to thread.
        if (needed.contains(*iname) || (is_around && (has_data_bounds || !tag.is_hardware()) && !tag.is_lane()))
            loops.insert(loops.begin(), *iname);
    }
    return loops;
}

/// Gives the setter the user's points in its loops, with the bounds from data that those loops need.
void take_domain(const ir::Kernel& kernel, const Instruction& user, Instruction& setter) {
    Inames known = setter.inames;
    for (const auto& bound : user.bounds) {
        if (!is_data(kernel, bound)) continue;
        std::vector<std::string> writers;
        bool is_set_outside = true;
        for (const auto& writer : kernel.instructions) {
            if (!writer.writes(bound->name)) continue;
            writers.push_back(writer.id);
            is_set_outside = is_set_outside && is_inside(setter, writer.inames);
        }
        if (!is_set_outside) continue;
        known.push_back(bound->name);
        if (!any_of(setter.bounds, [&](const Expr& other) { return same(other, bound); }))
            setter.bounds.push_back(bound);
        for (const auto& id : writers) add_once(setter.depends_on, id);
    }
    setter.domain = (setter.domain | projected(kernel, user.domain, known)).simplified();
}

Expr with_fixed_parameters(const ir::Kernel& kernel, const Expr& expr) {
    ir::Substitution values;
    for (const auto& name : variables_in(expr))
        if (kernel.is_parameter(name) && kernel.variable(name).argument().fixed_value)
            values[name] = kernel.variable(name).argument().fixed_value;
    return substitute(expr, values);
}

}  // namespace

void place_chunk_start(ir::Kernel& kernel, const std::string& start, const Expr& end) {
    const ir::Variable& variable = kernel.variable(start);
    std::vector<Instruction> setters;
    for (auto& user : kernel.instructions) {
        for (auto& bound : user.bounds) {
            if (bound->name != start) continue;
            const Expr chunk = bound->version.back();
            const Inames loops = loops_for(kernel, user, chunk);
            auto setter = std::find_if(setters.begin(), setters.end(), [&](const Instruction& one) {
                return one.inames == loops && same(one.targets[0]->version.back(), chunk);
            });
            if (setter == setters.end()) {
                const auto number = std::ssize(setters);
                std::vector<Expr> version = version_of(loops, number);
                version.push_back(chunk);
                const Expr first = with_fixed_parameters(
                    kernel, variable.temporary().chunk_origin + chunk * variable.temporary().chunk_length);
                setter =
                    setters.insert(setter, {.id = kernel.fresh_id(number == 0 ? start : cat("{}_in_{}", start, number)),
                                            .targets = {with_version(bound, std::move(version))},
                                            .values = {make(Op::Minimum, {first, end})},
                                            .inames = loops,
                                            .domain = Set::empty(),
                                            .where = variable.where});
            }
            take_domain(kernel, user, *setter);
            bound = setter->targets[0];
            user.depends_on.push_back(setter->id);
        }
    }
    append(kernel.instructions, setters);
    sort_instructions(kernel);
}

void move_chunk_starts(ir::Kernel& kernel) {
    for (const auto& [name, variable] : kernel.variables) {
        if (!variable.temporary().chunk_length) continue;
        Expr end;
        for (const auto& setter : std::vector(kernel.instructions)) {
            if (!setter.writes(name)) continue;
            end = setter.values[0]->args[1];
            remove_instruction(kernel, setter.id);
        }
        if (end) place_chunk_start(kernel, name, end);
    }
}

}  // namespace polyc::transforms
