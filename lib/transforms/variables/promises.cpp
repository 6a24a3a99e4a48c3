// assume_distinct: what the user knows of subscripts that depend on data. Accesses conflict only where their versions
// may agree, so a promise is a component of a version. schedule/instances.h says how two of them compare.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

using ir::Access;
using schedule::OuterLoops;

/// Finds the loops of the unscheduled kernel whose iterations all touch an array alike, as `t` does in `o[p[i]]`. What
/// is promised for one iteration of such a loop also holds across them.
class Repetitions {
  public:
    Repetitions(const ir::Kernel& unscheduled, const std::string& array)
        : kernel_(unscheduled), accesses_(accesses_by_variable(unscheduled)[array]) {}

    bool repeats(const std::string& iname) {
        const auto [known, is_new] = answers_.try_emplace(iname);
        if (is_new) known->second = decide(iname);
        return known->second;
    }

    /// Whether data picks the cell that a copy stores, on every axis on which it picks the user's. A copy of a whole
    /// axis touches cells that the promise says nothing of.
    bool follows_data(const Expr& cell) const {
        return !all_of(cell->args, ir::is_affine) && all_of(accesses_, [&](const Access& access) {
            return std::equal(
                cell->args.begin(), cell->args.end(), access.expr->args.begin(), access.expr->args.end(),
                [](const Expr& copied, const Expr& used) { return !is_affine(copied) || is_affine(used); });
        });
    }

  private:
    bool decide(const std::string& iname) const {
        std::vector<Set> domains;
        for (const auto& access : accesses_) {
            const Instruction& instruction = kernel_.instructions[access.instruction];
            if (!instruction.has_iname(iname)) continue;
            NameSet seen;
            if (any_of(deciding_parts(access), [&](const Expr& part) { return varies(part, iname, seen); }))
                return false;
            domains.push_back(access.domain & kernel_.context());
        }
        return !domains.empty() && one_iteration_does_all(domains, iname);
    }

    /// What decides whether an access happens, and to which cell.
    std::vector<Expr> deciding_parts(const Access& access) const {
        const Instruction& instruction = kernel_.instructions[access.instruction];
        std::vector<Expr> parts = access.expr->args;
        append(parts, instruction.predicates);
        append(parts, instruction.bounds);
        if (access.is_write || access.is_certain) return parts;
        visit_occurrences(instruction, [&](const ir::Occurrence& place) {
            const Op op = place.expr->op;
            if (op == Op::Select || op == Op::And || op == Op::Or) parts.push_back(place.expr->args[0]);
        });
        return parts;
    }

    bool varies(const Expr& expr, const std::string& iname, NameSet& seen) const {
        return variables_in(inline_rules(expr)).contains(iname) ||
               any_of(ir::variables_read({.values = {expr}}), [&](const std::string& name) {
                   return seen.insert(name).second && is_changed(name, iname, seen);
               });
    }

    /// A loop changes all that it writes, but for a scalar that it only ever sets to the same value.
    bool is_changed(const std::string& name, const std::string& iname, NameSet& seen) const {
        std::vector<const Instruction*> writers;
        for (const auto& instruction : kernel_.instructions)
            if (instruction.writes(name)) writers.push_back(&instruction);
        if (!any_of(writers, [&](const Instruction* writer) { return writer->has_iname(iname); })) return false;
        const Instruction& writer = *writers[0];
        const ir::Variable& variable = kernel_.variable(name);
        return writers.size() > 1 || !variable.is_temporary() || !variable.shape.empty() ||
               !writer.predicates.empty() || !writer.bounds.empty() ||
               !one_iteration_does_all({writer.domain & kernel_.context()}, iname) ||
               any_of(writer.values, [&](const Expr& value) { return varies(value, iname, seen); });
    }

    /// Whether, at any sizes, some iteration runs all the points that any iteration runs.
    bool one_iteration_does_all(const std::vector<Set>& domains, const std::string& iname) const {
        Set iterations = Set::empty();
        Set partial = Set::empty();
        for (const auto& domain : domains) {
            iterations = iterations | projected(kernel_, domain, {iname});
            partial = partial | projected(kernel_, domain.without({iname}) - domain, {iname});
        }
        return iterations.without({iname}).implies((iterations - partial).without({iname}));
    }

    const ir::Kernel& kernel_;
    std::vector<Access> accesses_;
    std::map<std::string, bool> answers_;
};

/// Of two inames that make up one of the user's loops, whether `other` is the more significant part.
bool is_outer_part(const Instruction& instruction, const Expr& loop, const std::string& other,
                   const std::string& iname) {
    const Affine value = to_affine(loop).value_or(Affine{});
    const std::int64_t theirs = std::abs(value.coefficient(other));
    const std::int64_t ours = std::abs(value.coefficient(iname));
    const auto& nest = instruction.inames;
    return theirs != ours ? theirs > ours
                          : std::find(nest.begin(), nest.end(), other) < std::find(nest.begin(), nest.end(), iname);
}

/// The loops outside an iname in the unscheduled kernel. Those outside a part of a loop include its outer parts.
OuterLoops loops_outside(const Instruction& instruction, const std::string& iname) {
    OuterLoops loops;
    for (std::size_t depth = 0; depth < instruction.stamp.inames.size(); ++depth)
        if (2 * depth + 1 < instruction.stamp.time.size())
            loops.emplace_back(instruction.stamp.inames[depth], instruction.stamp.time[2 * depth + 1]);
    auto own = std::find_if(loops.begin(), loops.end(), [&](const auto& loop) {
        return loop.second->op == Op::Variable && loop.second->name == iname;
    });
    if (own == loops.end())
        own = std::find_if(loops.begin(), loops.end(),
                           [&](const auto& loop) { return variables_in(loop.second).contains(iname); });
    OuterLoops outside(loops.begin(), own);
    if (own == loops.end()) return outside;
    for (const auto& other : variables_in(own->second))
        if (instruction.has_iname(other) && is_outer_part(instruction, own->second, other, iname))
            outside.emplace_back(other, ir::variable(other));
    return outside;
}

class Promiser {
  public:
    Promiser(ir::Kernel& kernel, const std::string& array, const Inames& inames)
        : kernel_(kernel),
          array_(array),
          inames_(inames),
          repetitions_(kernel.unscheduled ? *kernel.unscheduled : kernel, array) {}

    void run() {
        std::vector<std::pair<Instruction*, std::vector<std::optional<OuterLoops>>>> scopes;
        Inames all_loops;
        for (auto& instruction : kernel_.instructions) {
            if (!touches(instruction, array_)) continue;
            auto& own = scopes.emplace_back(&instruction, 0).second;
            for (const auto& iname : inames_)
                for (const auto& loop : own.emplace_back(scope_of(instruction, iname)).value_or(OuterLoops()))
                    for (const auto& part : inames_in(loop.second, instruction)) add_once(all_loops, part);
        }
        for (const auto& iname : inames_) add_once(all_loops, iname);
        for (const auto& scope : scopes) {
            rewrite_cells(*scope.first, array_, [&](const Expr& cell) {
                std::vector<Expr> version = cell->version;
                for (std::size_t i = 0; i < inames_.size(); ++i) {
                    const auto& outer = scope.second[i];
                    version.push_back(outer ? schedule::promise(ir::variable(inames_[i]), *outer, join(all_loops))
                                            : ir::make({.op = Op::None}));
                }
                return with_version(cell, std::move(version));
            });
        }
    }

  private:
    static Inames inames_in(const Expr& value, const Instruction& instruction) {
        const NameSet names = variables_in(value);
        return filtered(instruction.inames, [&](const std::string& name) { return names.contains(name); });
    }

    /// The loops within whose iterations the promise holds for an instruction. Nothing if it does not cover that one.
    std::optional<OuterLoops> scope_of(const Instruction& instruction, const std::string& iname) {
        if (!instruction.has_iname(iname)) return std::nullopt;
        if (instruction.stamp.empty()) return scope_of_copy(instruction, iname);
        return filtered(loops_outside(instruction, iname), [&](const auto& loop) {
            const Inames parts = inames_in(loop.second, instruction);
            const auto is_promised = [&](const std::string& part) { return contains(inames_, part); };
            return (parts.empty() || !all_of(parts, is_promised)) && !repetitions_.repeats(loop.first);
        });
    }

    /// A copy has no stamp, so it takes the loops of an instruction that uses its tile.
    std::optional<OuterLoops> scope_of_copy(const Instruction& copy, const std::string& iname) {
        const bool is_store = !copy.assignment().stored_buffer.empty();
        if (copy.writes(array_) && !repetitions_.follows_data(copy.targets[0])) return std::nullopt;
        NameSet tiles = {is_store ? copy.assignment().stored_buffer : copy.targets[0]->name};
        for (const auto& user : kernel_.instructions) {
            if (!any_of(tiles, [&](const std::string& tile) { return touches(user, tile); })) continue;
            if (user.stamp.empty()) {
                if (user.assignment().stored_buffer.empty()) tiles.insert(user.targets[0]->name);
                continue;
            }
            auto outer = scope_of(user, iname);
            const auto is_around_copy = [&](const auto& loop) { return is_inside(copy, inames_in(loop.second, user)); };
            return outer && all_of(*outer, is_around_copy) ? outer : std::nullopt;
        }
        return std::nullopt;
    }

    ir::Kernel& kernel_;
    const std::string& array_;
    const Inames& inames_;
    Repetitions repetitions_;
};

void assume_distinct(ir::Kernel& kernel, const Call& call) {
    const std::string array = call.text("var_name");
    const Names inames = call.names("inames");
    if (!contains(kernel.arguments, array) || !kernel.variable(array).is_array)
        Refusal({}, cat("there is no array argument '{}'", array)).suggest(array, kernel.arguments).raise();
    for (const auto& iname : inames.names) kernel.require_iname(iname);
    kernel.variables.at(array).edit_argument().is_promised_distinct = true;
    Promiser(kernel, array, inames.names).run();
}

const Declaration declared_assume_distinct(
    "assume_distinct(var_name: text, inames: names)", assume_distinct,
    "Promises that two iterations of some loops never touch the same cell of an array.");

}  // namespace
}  // namespace polyc::transforms
