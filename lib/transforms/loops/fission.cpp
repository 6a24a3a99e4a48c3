// fission_loop: one loop becomes several, in an order that keeps its dependences.

#include "transforms/loops/fission.h"

#include "domain/budget.h"
#include "schedule/bundles.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

/// The loop and those inside it.
Inames loops_from(const Instruction& instruction, const std::string& iname) {
    return {std::ranges::find(instruction.inames, iname), instruction.inames.end()};
}

/// The loops from `iname` inward in each iteration of which a temporary has a new lifetime.
Inames loops_of_lifetimes(const ir::Kernel& kernel, const std::vector<ir::Access>& accesses, const std::string& iname) {
    NameSet names;
    for (const auto& access : accesses)
        for (const auto& component : schedule::Instance(kernel, access, "").version())
            names.merge(variables_in(component));
    Inames loops;
    for (const auto& access : accesses)
        for (const auto& loop : loops_from(kernel.instructions[access.instruction], iname))
            if (names.contains(loop)) add_once(loops, loop);
    return loops;
}

class FissionGraph {
  public:
    FissionGraph(const ir::Kernel& kernel, std::string iname) : kernel_(kernel), iname_(std::move(iname)) {
        for (std::size_t i = 0; i < kernel.instructions.size(); ++i)
            if (kernel.instructions[i].has_iname(iname_)) members_.push_back(i);
        for (const std::size_t a : members_)
            for (const std::size_t b : members_)
                if (at(a).statement_id() == at(b).statement_id()) later_[a].insert(b);
        for (const auto& [name, accesses] : accesses_by_variable(kernel))
            add_dependences(kernel.variable(name), accesses);
        for (const std::size_t between : members_)
            for (const std::size_t first : members_)
                if (first != between && later_[first].contains(between))
                    later_[first].insert(later_[between].begin(), later_[between].end());
    }

    std::vector<LoopPart> parts() const {
        std::vector<LoopPart> waiting = cycles();
        std::vector<LoopPart> parts;
        while (!waiting.empty()) {
            const auto is_ready = [&](const LoopPart& part) {
                return all_of(waiting, [&](const LoopPart& other) {
                    return &other == &part || !later_.at(other.instructions[0]).contains(part.instructions[0]);
                });
            };
            auto next = std::ranges::find_if(waiting, [&](const LoopPart& part) {
                return !parts.empty() && is_ready(part) && can_join(parts.back(), part);
            });
            if (next == waiting.end()) {
                next = std::ranges::find_if(waiting, is_ready);
                parts.push_back({.is_parallel = next->is_parallel});
            }
            append(parts.back().instructions, next->instructions);
            std::ranges::sort(parts.back().instructions);
            waiting.erase(next);
        }
        return parts;
    }

  private:
    const Instruction& at(std::size_t index) const { return kernel_.instructions[index]; }

    /// Whether values of a temporary cannot pass from one of the new loops to another.
    bool needs_one_loop(const ir::Variable& variable, const std::vector<ir::Access>& accesses) const {
        if (!variable.is_temporary()) return false;
        const Inames loops = loops_of_lifetimes(kernel_, accesses, iname_);
        return variable.role != Role::Temporary || kernel_.bounding_scalars().contains(variable.name) ||
               !all_of(accesses, [&](const ir::Access& access) {
                   return is_inside(at(access.instruction), loops) &&
                          (loops.empty() || at(access.instruction).bounds.empty());
               });
    }

    void add_dependences(const ir::Variable& variable, const std::vector<ir::Access>& all) {
        const auto accesses = schedule::bundled(
            filtered(all, [&](const ir::Access& access) { return contains(members_, access.instruction); }));
        if (!any_of(accesses, [](const ir::Access& access) { return access.is_write; })) return;
        const bool binds = needs_one_loop(variable, all);
        for (const auto& first : accesses) {
            AnalysisBudget::check();
            for (const auto& second : accesses) {
                // A `while` ends for all of its instructions at once.
                if (binds || variable.temporary().loop_end != ir::LoopEnd::None)
                    later_[first.instruction].insert(second.instruction);
                if (variable.role != Role::Accumulator && (first.is_write || second.is_write)) add_pair(first, second);
            }
        }
    }

    void add_pair(const ir::Access& first, const ir::Access& second) {
        const Instruction& earlier = at(first.instruction);
        const Instruction& later = at(second.instruction);
        const bool is_update = earlier.assignment().is_atomic && earlier.writes(first.expr->name);
        if (is_update && &earlier == &later) return;
        const schedule::Instance a(kernel_, first, "'a");
        const schedule::Instance b(kernel_, second, "'b");
        const auto is_shared = [&](const std::string& loop) {
            return schedule::may_agree({a.own(ir::variable(loop))}, {b.own(ir::variable(loop))});
        };
        Set pairs = schedule::may_agree(a.version(), b.version()) & schedule::may_agree(a.indices(), b.indices());
        for (auto outer = earlier.inames.begin(); *outer != iname_; ++outer)
            if (later.has_iname(*outer)) pairs = pairs & is_shared(*outer);
        pairs = pairs & a.set() & b.set() & kernel_.context() & comes_first(a, b);
        if (pairs.is_empty()) return;
        later_[first.instruction].insert(second.instruction);
        if (!pairs.implies(is_shared(iname_))) carried_.emplace(first.instruction, second.instruction);
    }

    bool carries(const LoopPart& from, const LoopPart& to) const {
        return any_of(carried_, [&](const auto& edge) {
            return contains(from.instructions, edge.first) && contains(to.instructions, edge.second);
        });
    }

    bool can_join(const LoopPart& first, const LoopPart& second) const {
        return first.is_parallel == second.is_parallel && (!first.is_parallel || !carries(first, second));
    }

    std::vector<LoopPart> cycles() const {
        std::vector<LoopPart> found;
        for (const std::size_t member : members_) {
            LoopPart cycle{filtered(members_, [&](std::size_t other) {
                return later_.at(member).contains(other) && later_.at(other).contains(member);
            })};
            cycle.is_parallel = !carries(cycle, cycle);
            if (cycle.instructions[0] == member) found.push_back(std::move(cycle));
        }
        return found;
    }

    const ir::Kernel& kernel_;
    std::string iname_;
    std::vector<std::size_t> members_;
    std::map<std::size_t, std::set<std::size_t>> later_;  ///< What cannot run in an earlier loop than an instruction.
    std::set<std::pair<std::size_t, std::size_t>> carried_;  ///< The dependences from one iteration to another.
};

/// A value that an iteration hands to a later part has to outlive the other iterations.
void keep_values_between(ir::Kernel& kernel, const std::vector<LoopPart>& parts, const Call& call) {
    for (const auto& entry : accesses_by_variable(kernel)) {
        const auto uses_it = [&](const LoopPart& part) {
            return any_of(entry.second,
                          [&](const ir::Access& access) { return contains(part.instructions, access.instruction); });
        };
        if (kernel.variable(entry.first).role != Role::Temporary || std::ranges::count_if(parts, uses_it) < 2) continue;
        if (const Inames loops = loops_of_lifetimes(kernel, entry.second, call.text("iname")); !loops.empty())
            apply_call(kernel, make_call("privatize_temporaries_with_inames", {loops, entry.first}, call.where()));
    }
}

void give_own_loops(ir::Kernel& kernel, const LoopPart& part, const NameSet& taken, const Call& call) {
    Inames loops;
    for (const std::size_t member : part.instructions)
        for (const auto& loop : loops_from(kernel.instructions[member], call.text("iname")))
            if (taken.contains(loop)) add_once(loops, loop);
    for (const auto& loop : loops) {
        const std::string own = kernel.fresh_name(loop);
        kernel.inames[own] = {.tag = kernel.tag(loop), .where = call.where(), .tagged_at = call.where()};
        for (const std::size_t member : part.instructions)
            if (kernel.instructions[member].has_iname(loop)) rename_iname_in(kernel.instructions[member], loop, own);
    }
}

/// Each part waits for the one before it, and for none after it.
void put_in_order(ir::Kernel& kernel, const std::vector<LoopPart>& parts) {
    std::vector<Instruction> ordered;
    std::vector<std::size_t> places;
    NameSet later_ids;
    for (const auto& part : parts)
        for (const std::size_t member : part.instructions) later_ids.insert(kernel.instructions[member].id);
    std::vector<std::string> last_ids;
    for (const auto& part : parts) {
        const auto ids = mapped(part.instructions, [&](std::size_t member) { return kernel.instructions[member].id; });
        for (const auto& id : ids) later_ids.erase(id);
        for (const std::size_t member : part.instructions) {
            Instruction& moved = ordered.emplace_back(kernel.instructions[member]);
            std::erase_if(moved.depends_on, [&](const std::string& id) { return later_ids.contains(id); });
            for (const auto& id : last_ids) add_once(moved.depends_on, id);
        }
        append(places, part.instructions);
        last_ids = ids;
    }
    std::ranges::sort(places);
    for (std::size_t i = 0; i < places.size(); ++i) kernel.instructions[places[i]] = std::move(ordered[i]);
    sort_instructions(kernel);
}

void fission_loop(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("iname");
    kernel.require_iname(iname);
    if (any_of(kernel.instructions, [&](const Instruction& one) { return one.has_iname(iname) && one.stamp.empty(); }))
        Refusal({}, cat("the loop over '{}' holds instructions that a transform has made", iname))
            .help("call fission_loop before those transforms")
            .raise();
    const std::vector<LoopPart> parts = fission_parts(kernel, iname);
    if (parts.size() < 2)
        refuse({}, cat("parting the loop over '{}' would make none of its instructions parallel: {}", iname,
                       parts.empty() || parts[0].is_parallel ? "they are so already"
                                                             : "each is on a cycle of dependences"));
    keep_values_between(kernel, parts, call);
    NameSet taken;
    for (const auto& part : parts) {
        give_own_loops(kernel, part, taken, call);
        for (const std::size_t member : part.instructions) taken.merge(to_name_set(kernel.instructions[member].inames));
    }
    put_in_order(kernel, parts);
}

const Declaration declared_fission_loop(
    "fission_loop(iname: text)", fission_loop,
    "Parts a loop into several, so that as many of its instructions as possible are in parallel ones.");

}  // namespace

std::vector<LoopPart> fission_parts(const ir::Kernel& kernel, const std::string& iname) {
    return FissionGraph(kernel, iname).parts();
}

}  // namespace polyc::transforms
