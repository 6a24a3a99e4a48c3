#include "schedule/pipeline.h"

#include "schedule/pairs.h"

namespace polyc::schedule {
namespace {

class PipelinePlanner {
  public:
    PipelinePlanner(const Plan& plan, const ir::PipelineWish& wish)
        : plan_(plan), kernel_(plan.kernel), wish_(wish), pipeline_{wish} {}

    Pipeline run() {
        for (const auto& tile : wish_.tiles) add_tile(tile);
        for (std::size_t known = 0; known < pipeline_.producers.size();) {
            known = pipeline_.producers.size();
            for (const std::size_t producer : std::set(pipeline_.producers)) add_inputs_of(producer);
        }
        check_roles_share_only_tiles();
        check_loops_are_known();
        return pipeline_;
    }

  private:
    const Path& path(std::size_t instruction) const { return plan_.placements[instruction].path; }
    bool is_producer(std::size_t instruction) const { return pipeline_.producers.contains(instruction); }

    /// The step of an instruction's path that leaves the pipeline's loop.
    const Step& step_in_loop(std::size_t instruction, const std::string& name) {
        const bool is_for_blocks = kernel_.instructions[instruction].has_iname(wish_.iname) &&
                                   kernel_.tag(wish_.iname).kind == ir::Tag::Kind::Block;
        for (const Step& step : path(instruction)) {
            if (is_for_blocks ? step.parent->kind != LoopNode::Kind::Launch
                              : step.parent->kind != LoopNode::Kind::Loop || step.parent->iname != wish_.iname)
                continue;
            if (pipeline_.loop == nullptr) pipeline_.loop = step.parent;
            if (pipeline_.loop == step.parent) return step;
        }
        Refusal({}, cat("'{}' is not filled and read within one loop over '{}'", name, wish_.iname))
            .note(kernel_.instructions[instruction].where, "this is outside it")
            .help("call pipeline last, and name the innermost sequential loop around the copies")
            .raise();
    }

    void add_tile(const std::string& tile) {
        if (!plan_.accesses.contains(tile) || kernel_.variable(tile).space != ir::AddressSpace::Local)
            refuse({}, cat("'{}' must be in local memory, with storage of its own, to go through a pipeline", tile));
        std::size_t last_fill = 0;
        std::size_t first_read = SIZE_MAX;
        for (const auto& access : plan_.accesses.at(tile)) {
            const std::size_t position = step_in_loop(access.instruction, tile).position;
            if (access.is_write) {
                last_fill = std::max(last_fill, position);
                pipeline_.producers.insert(access.instruction);
            } else {
                first_read = std::min(first_read, position);
            }
            pipeline_.launch = plan_.placements[access.instruction].launch;
        }
        if (last_fill >= first_read || plan_.carried.contains(tile))
            Refusal({}, cat("each turn of '{}' must fill all of '{}' before it reads any", wish_.iname, tile))
                .help("name the innermost sequential loop around the copies")
                .raise();
    }

    /// Whether a write of an argument, in the same launch, is to other cells than those that a producer reads.
    bool misses(const ir::Access& write, std::size_t producer) const {
        const Execution writer(plan_, Instance(kernel_, write, "'a"));
        return all_of(plan_.accesses.at(write.expr->name), [&](const ir::Access& read) {
            if (read.instruction != producer) return true;
            const Execution reader(plan_, Instance(kernel_, read, "'b"));
            const Set meet = same_storage(plan_, writer, reader) & may_agree(writer.launch(), reader.launch());
            return where_both(plan_, writer, reader, meet).is_empty();
        });
    }

    /// Producers also compute the private values that they need.
    void add_inputs_of(std::size_t producer) {
        const ir::Instruction& instruction = kernel_.instructions[producer];
        for (const auto& name : variables_read(instruction)) {
            const ir::Variable& input = kernel_.variable(name);
            for (const auto& access : plan_.accesses.at(name)) {
                if (!access.is_write || plan_.placements[access.instruction].launch != pipeline_.launch) continue;
                if (!input.is_temporary() && misses(access, producer)) continue;
                if (!input.is_temporary() || input.space != ir::AddressSpace::Private)
                    Refusal({}, cat("a pipeline's tiles are filled early, so they cannot be made from '{}', which this "
                                    "launch writes",
                                    name))
                        .note(instruction.where, "this reads it")
                        .raise();
                pipeline_.producers.insert(access.instruction);
            }
        }
    }

    void check_roles_share_only_tiles() const {
        for (const auto& [name, accesses] : plan_.accesses) {
            const auto is_produced = [&](const ir::Access& one) {
                return one.is_write && is_producer(one.instruction);
            };
            if (wish_.tiles.contains(name) || !any_of(accesses, is_produced)) continue;
            for (const auto& access : accesses)
                if (!is_producer(access.instruction))
                    Refusal({}, cat("the threads that fill a pipeline's tiles need '{}', and so do the others", name))
                        .note(kernel_.instructions[access.instruction].where, "this uses it")
                        .help("make it a rule, with assignment_to_subst")
                        .raise();
        }
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            const ir::Instruction& instruction = kernel_.instructions[i];
            if (is_producer(i) &&
                kernel_.variable(instruction.targets[0]->name).role == ir::Variable::Role::Accumulator &&
                !plan_.reduction_axes(instruction.targets[0]->name).empty())
                refuse(instruction.where, "a reduction that fills a pipeline's tiles cannot be spread over threads");
        }
    }

    /// Both roles must take the same number of turns, and neither sees the other's scalars.
    void check_loops_are_known() const {
        const std::size_t first = *pipeline_.producers.begin();
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            const std::size_t shared = shared_steps(path(i), path(first));
            const bool shares_loop = shared > 0 && path(i)[shared - 1].parent->kind == LoopNode::Kind::Loop;
            if ((shares_loop || is_producer(i)) && !kernel_.instructions[i].bounds.empty())
                Refusal({}, cat("the loops of a pipeline cannot depend on '{}', which the kernel computes",
                                kernel_.instructions[i].bounds[0]->name))
                    .note(kernel_.instructions[i].where, "this is in them")
                    .raise();
        }
    }

    const Plan& plan_;
    const ir::Kernel& kernel_;
    const ir::PipelineWish& wish_;
    Pipeline pipeline_;
};

}  // namespace

void plan_pipelines(Plan& plan) {
    for (const auto& wish : plan.kernel.hardware.pipelines) {
        Pipeline pipeline = located_at(wish.where, [&] { return PipelinePlanner(plan, wish).run(); });
        for (const auto& other : plan.pipelines)
            if (any_of(pipeline.producers, [&](std::size_t one) { return other.producers.contains(one); }))
                Refusal(wish.where, "two pipelines cannot share a tile, or a value that fills one")
                    .note(other.wish.where, "this is the first")
                    .help("list all of those tiles in one call")
                    .raise();
        plan.pipelines.push_back(std::move(pipeline));
    }
}

}  // namespace polyc::schedule
