// buffer_atomics: updates that would meet in one array are summed apart first.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/calls.h"
#include "transforms/loops/loops.h"
#include "transforms/loops/written_loops.h"

namespace polyc::transforms {
namespace {

class AtomicBuffer {
  public:
    AtomicBuffer(ir::Kernel& kernel, const Call& call)
        : kernel_(kernel), array_(require_variable(kernel, call.text("var_name"))), at_(call.where()) {
        const Names outer = call.names("outer_inames");
        require_inames(kernel, outer);
        for (std::size_t i = 0; i < kernel.instructions.size(); ++i)
            if (const Instruction& one = kernel.instructions[i];
                one.assignment().is_atomic && one.writes(array_.name) && is_inside(one, outer.names))
                updates_.push_back(i);
        if (updates_.empty())
            refuse({}, cat("nothing updates '{}' atomically{}", array_.name,
                           outer.names.empty() ? "" : cat(" inside {}", join(outer.names))));
        for (const auto& iname : first().inames) (contains(outer.names, iname) ? outer_ : inner_).push_back(iname);
    }

    void run() {
        WrittenLoop loop(first(), inner_);
        require_nothing_between(loop);
        buffer_ = add_temporary_like(kernel_, array_.name, array_.name + "_partial", Role::Temporary, at_);
        choose_axes();
        Instruction clear = over_cells("clear");
        clear.targets = {buffer_cell(cell_of(clear))};
        clear.values = {ir::integer(0)};
        Instruction merge = over_cells("merge");
        const Expr partial = buffer_cell(cell_of(merge));
        merge.targets = {with_version(element(array_.name, cell_of(merge), at_),
                                      array_.is_temporary() ? first().targets[0]->version : std::vector<Expr>())};
        merge.values = {make(Op::Add, {merge.targets[0], partial})};
        merge.predicates = {make(Op::NotEqual, {partial, ir::integer(0)})};
        merge.edit_assignment().is_atomic = true;

        auto& all = kernel_.instructions;
        Nestings wishes;
        for (const std::size_t index : updates_) {
            rewrite_cells(all[index], array_.name,
                          [&](const Expr& cell) { return with_origin(buffer_cell(cell->args), cell->origin); });
            all[index].depends_on.push_back(clear.id);
            merge.depends_on.push_back(all[index].id);
            for (const auto& iname : all[index].inames)
                for (const auto& outer : outer_)
                    if (!contains(outer_, iname)) wishes.emplace_back(outer, iname);
        }
        // Both stay in the launch of the updates.
        for (std::size_t i = 0; i < all.size(); ++i) {
            const bool is_barrier = all[i].kind == Instruction::Kind::GlobalBarrier;
            if (is_barrier && i < updates_[0]) clear.depends_on.push_back(all[i].id);
            if (i > updates_.back() && (is_barrier || touches(all[i], array_.name)))
                all[i].depends_on.push_back(merge.id);
        }
        loop.make_room(kernel_);
        clear.stamp = loop.stamp_before();
        merge.stamp = loop.stamp_after();
        const auto last =
            std::ranges::find_if(all.rbegin(), all.rend(), [&](const auto& one) { return loop.has(one); });
        all.insert(last.base(), std::move(merge));
        all.insert(std::ranges::find_if(all, [&](const auto& one) { return loop.has(one); }), std::move(clear));
        sort_instructions(kernel_);
        nest_loops(kernel_, wishes);
    }

  private:
    const Instruction& first() const { return kernel_.instructions[updates_[0]]; }

    /// The array gets the sums only after the loop, so nothing may look at it before then.
    void require_nothing_between(const WrittenLoop& loop) const {
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            const Instruction& one = kernel_.instructions[i];
            if (!touches(one, array_.name)) continue;
            const bool is_in_place = contains(updates_, i)
                                         ? loop.has(one) && same(loop.outer_values(one.stamp.time), loop.outer_values())
                                         : !loop.has(one) && !one.stamp.empty();
            if (!is_in_place)
                Refusal({}, cat("the updates of '{}' must be in one loop, in which nothing else uses it", array_.name))
                    .note(one.where, "this instruction is in the way")
                    .raise();
        }
    }

    /// An axis on which the outer loops pick the cell needs none in the buffer.
    void choose_axes() {
        const std::vector<Expr>& cell = first().targets[0]->args;
        for (std::size_t axis = 0; axis < cell.size(); ++axis) {
            const auto is_known = [&](const std::string& name) {
                return kernel_.is_parameter(name) || contains(outer_, name);
            };
            const auto has_it_too = [&](std::size_t update) {
                return same(kernel_.instructions[update].targets[0]->args[axis], cell[axis]);
            };
            if (is_affine(cell[axis]) && all_of(variables_in(cell[axis]), is_known) && all_of(updates_, has_it_too))
                continue;
            if (!array_.shape[axis] || !is_affine(array_.shape[axis]))
                refuse({}, cat("axis {} of '{}' needs an affine length, so that its cells can be listed", axis,
                               array_.name));
            axes_.push_back(axis);
            kernel_.variables.at(buffer_).shape.push_back(array_.shape[axis]);
        }
    }

    Instruction over_cells(const std::string& job) {
        Instruction instruction{.id = kernel_.fresh_id(cat("{}_{}", array_.name, job)),
                                .inames = outer_,
                                .domain = Set::empty(),
                                .where = at_};
        for (const std::size_t update : updates_)
            instruction.domain = instruction.domain | projected(kernel_, kernel_.instructions[update].domain, outer_);
        for (const std::size_t axis : axes_) {
            const std::string iname = kernel_.fresh_name(cat("{}_{}_{}", array_.name, job, axis_label(array_, axis)));
            kernel_.inames[iname] = {.where = at_};
            instruction.inames.push_back(iname);
            instruction.domain = instruction.domain & may_be(is_within(ir::variable(iname), array_.shape[axis]), true);
        }
        instruction.domain = instruction.domain.simplified();
        return instruction;
    }

    /// The subscripts of the array that an instruction of `over_cells` is at.
    std::vector<Expr> cell_of(const Instruction& instruction) const {
        std::vector<Expr> cell = first().targets[0]->args;
        for (std::size_t i = 0; i < axes_.size(); ++i)
            cell[axes_[i]] = ir::variable(instruction.inames[outer_.size() + i]);
        return cell;
    }

    Expr buffer_cell(const std::vector<Expr>& subscripts) const {
        return with_version(element(buffer_, mapped(axes_, [&](std::size_t axis) { return subscripts[axis]; }), at_),
                            version_of(outer_));
    }

    ir::Kernel& kernel_;
    const ir::Variable& array_;
    Location at_;
    std::vector<std::size_t> updates_;
    Inames outer_;
    Inames inner_;
    std::string buffer_;
    std::vector<std::size_t> axes_;  ///< Those of the array that the buffer has.
};

void buffer_atomics(ir::Kernel& kernel, const Call& call) {
    AtomicBuffer(kernel, call).run();
}

const Declaration declared_buffer_atomics(
    "buffer_atomics(var_name: text, outer_inames: names)", buffer_atomics,
    "Gives each iteration of some loops its own sums of an array's atomic updates, and adds those to the array.");

}  // namespace
}  // namespace polyc::transforms
