// A reduction over blocks: each stores its part in global memory, and the next launch reduces those parts.

#include "ir/accesses.h"
#include "ir/dependencies.h"
#include "ir/types/combiners.h"
#include "parse/text/lexer.h"
#include "transforms/calls.h"
#include "transforms/loops/loops.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {
namespace {

class BlockReducer {
  public:
    BlockReducer(ir::Kernel& kernel, std::string parts_id, Location at)
        : kernel_(kernel), parts_id_(std::move(parts_id)), at_(std::move(at)) {}

    void realize(const std::string& accumulator) {
        ReductionSteps steps = steps_of(kernel_, accumulator);
        const auto blocks =
            filtered(steps.loops, [&](const auto& iname) { return kernel_.tag(iname).kind == TagKind::Block; });
        if (blocks.empty()) return;
        const bool is_in_any_order = is_commutative(kernel_.instructions[steps.update]);
        const std::array threads = {threads_within(steps, 0), threads_within(steps, 1)};
        split_reduction(kernel_, steps, blocks);
        free_of_bounds(steps_of(kernel_, accumulator), blocks);
        if (has_own_statement()) set_parts_apart(steps_of(kernel_, accumulator), blocks);
        steps = steps_of(kernel_, accumulator);
        choose_barrier(steps);
        std::string merged = pass_through_memory(accumulator, steps, blocks);
        if (has_own_statement() || !is_in_any_order) return;
        for (std::size_t axis = 0; axis < threads.size(); ++axis) {
            if (threads[axis] == 1) continue;
            apply_call(kernel_,
                       make_call("split_iname", {merged, threads[axis], named("inner_tag", cat("l.{}", axis))}, at_));
            merged = kernel_.splits.at(merged).parts[0];
        }
    }

  private:
    bool has_own_statement() const { return !parts_id_.empty(); }

    /// How many threads along an axis work for one result of a reduction.
    std::int64_t threads_within(const ReductionSteps& steps, int axis) const {
        const Instruction& start = kernel_.instructions[steps.start];
        const auto is_on_axis = [&](const std::string& iname) {
            return kernel_.tag(iname) == ir::Tag{TagKind::Thread, axis};
        };
        if (any_of(start.inames, is_on_axis)) return 1;
        for (const auto& one : kernel_.instructions) {
            const auto iname = std::ranges::find_if(one.inames, is_on_axis);
            if (one.kind == Instruction::Kind::Update && one.statement_id() == start.statement_id() &&
                iname != one.inames.end())
                return (one.domain & kernel_.context()).range(Affine::name(*iname)).length().value_or(1);
        }
        return 1;
    }

    /// A bound from data stays in its thread, so the next launch cannot tell which blocks had terms. Where their number
    /// is known without it, all leave a part.
    void free_of_bounds(const ReductionSteps& steps, const Inames& blocks) {
        const Instruction merge = kernel_.instructions[steps.update];
        const Set all_blocks = projected(kernel_, merge.domain, merge.inames);
        const auto is_counted = [&](const std::string& iname) {
            return all_blocks.range(Affine::name(iname)).is_bounded();
        };
        if (merge.bounds.empty() || !kernel_.instructions[steps.start].bounds.empty() || !all_of(blocks, is_counted))
            return;
        for (auto& one : kernel_.instructions) {
            const bool frames_part = one.kind != Instruction::Kind::Update && one.writes(merge.values[0]->name);
            if (!frames_part && one.id != merge.id) continue;
            one.domain = all_blocks;
            one.bounds.clear();
        }
    }

    /// The parts then wait only for what they read, so that they can share their loops with other statements.
    void set_parts_apart(const ReductionSteps& steps, const Inames& blocks) {
        auto& all = kernel_.instructions;
        const ir::DependencyGraph graph(all);
        const std::string statement = all[steps.start].statement_id();
        std::vector<std::size_t> parts;
        for (std::size_t i = 0; i < all.size(); ++i)
            if (i != steps.update && all[i].statement_id() == statement && is_inside(all[i], blocks) &&
                graph.waits_for(steps.update, i))
                parts.push_back(i);
        std::vector<std::vector<std::string>> awaited(parts.size());
        for (std::size_t part = 0; part < parts.size(); ++part) {
            const NameSet read = variables_read(all[parts[part]]);
            for (std::size_t i = 0; i < parts[part]; ++i) {
                const bool is_needed = contains(parts, i) ||
                                       (all[i].kind == Instruction::Kind::GlobalBarrier && all[i].id != barrier_) ||
                                       any_of(read, [&](const std::string& name) { return all[i].writes(name); });
                if (is_needed && graph.waits_for(parts[part], i)) awaited[part].push_back(all[i].id);
            }
        }
        for (std::size_t part = 0; part < parts.size(); ++part) {
            all[parts[part]].depends_on = awaited[part];
            all[parts[part]].statement = parts_id_;
        }
    }

    /// The loops around a statement that it shares with others. They may carry values, so a barrier has to be inside.
    Inames shared_sequential_loops(const Instruction& start) const {
        return filtered(start.inames, [&](const std::string& iname) {
            return !kernel_.tag(iname).is_hardware() && !kernel_.tag(iname).is_lane() &&
                   any_of(kernel_.instructions, [&](const Instruction& other) {
                       return other.has_iname(iname) && other.statement_id() != start.statement_id() &&
                              !other.stamp.empty();
                   });
        });
    }

    /// Reductions that do not wait for each other share one, if they are in the same loops.
    void choose_barrier(const ReductionSteps& steps) {
        auto& all = kernel_.instructions;
        const Instruction& start = all[steps.start];
        Instruction barrier{.id = kernel_.fresh_id(start.statement_id() + "_barrier"),
                            .kind = Instruction::Kind::GlobalBarrier,
                            .inames = has_own_statement() ? Inames() : shared_sequential_loops(start),
                            .where = start.where};
        barrier.domain = projected(kernel_, start.domain, barrier.inames);
        if (has_own_statement()) barrier.depends_on = start.depends_on;
        const ir::DependencyGraph graph(all);
        const auto comes_after = [&](std::size_t earlier) {
            return any_of(graph.direct(steps.update),
                          [&](std::size_t part) { return part != steps.start && graph.waits_for(part, earlier); }) ||
                   (!has_own_statement() && graph.waits_for(steps.update, earlier));
        };
        for (std::size_t i = 0; i < all.size(); ++i)
            if (all[i].id == barrier_ && all[i].inames == barrier.inames && !comes_after(i)) return;
        barrier_ = all.emplace_back(std::move(barrier)).id;
    }

    /// Returns the innermost of the loops over the stored parts.
    std::string pass_through_memory(const std::string& accumulator, const ReductionSteps& steps, const Inames& blocks) {
        auto& all = kernel_.instructions;
        const Instruction start = all[steps.start];
        const Instruction merge = all[steps.update];
        // A statement of its own may get other loops, so subscripts have to say which result a part is of.
        Inames subscripts = blocks;
        if (has_own_statement()) append(subscripts, start.inames);
        const auto parts = add_cells_like(kernel_, merge.values, accumulator + "_blocks", Role::Derived,
                                          has_own_statement() ? Inames() : start.inames, subscripts);
        for (std::size_t i = 0; i < parts.size(); ++i) {
            kernel_.variables.at(parts[i]->name).space = ir::AddressSpace::Global;
            Instruction store = step_within(kernel_, steps.update, merge.inames, Instruction::Kind::Assign);
            store.id = kernel_.fresh_id(parts[i]->name);
            store.targets = {parts[i]};
            store.values = {merge.values[i]};
            store.depends_on = merge.depends_on;
            if (has_own_statement()) store.statement = parts_id_;
            std::erase(store.depends_on, start.id);
            std::ranges::find(all, barrier_, &Instruction::id)->depends_on.push_back(store.id);
            all.push_back(std::move(store));
        }
        all[steps.start].depends_on.push_back(barrier_);
        all[steps.update].values = parts;
        std::string innermost;
        for (const auto& iname : blocks) {
            innermost = kernel_.fresh_name(iname);
            kernel_.inames[innermost] = {.where = at_};
            rename_iname_in(all[steps.update], iname, innermost);
        }
        sort_instructions(kernel_);
        return innermost;
    }

    ir::Kernel& kernel_;
    std::string parts_id_;
    Location at_;
    std::string barrier_;  ///< The id of the latest.
};

}  // namespace

void reduce_over_blocks(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const std::string& parts_id,
                        const Location& at) {
    const auto has_it = [&](const Instruction& one) { return one.id == parts_id || one.statement == parts_id; };
    if (!parts_id.empty() && (!parse::is_identifier(parts_id) || any_of(kernel.instructions, has_it)))
        refuse({}, cat("'{}' cannot be the id of the parts: it must be a name that no instruction has", parts_id));
    BlockReducer reducer(kernel, parts_id, at);
    for (const auto& accumulator : accumulators) reducer.realize(accumulator);
}

}  // namespace polyc::transforms
