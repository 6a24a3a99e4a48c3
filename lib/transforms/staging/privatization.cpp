// privatize_array: each iteration of some loops gets its own copy of a scratch array. The check cannot know that a copy
// stands for the array, so this proves that no value passes between iterations, and stamps what it makes.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {
namespace {

class Privatizer {
  public:
    Privatizer(ir::Kernel& kernel, ir::Variable array, Inames loops)
        : kernel_(kernel), array_(std::move(array)), loops_(std::move(loops)) {
        ir::AccessesByVariable all = accesses_by_variable(kernel);
        for (const auto& access : all[array_.name])
            (is_inside(user(access), loops_) ? inside_ : outside_).push_back(access);
        writes_ = filtered(inside_, [](const ir::Access& access) { return access.is_write; });
    }

    void run(const std::string& name, const Location& at) {
        require_plain_uses();
        find_loops_in_stamps();
        for (const auto& access : inside_) {
            require_undisturbed(access);
            if (!access.is_write) require_own_value(access);
        }
        const bool is_needed_later =
            !array_.is_temporary() || any_of(outside_, [](const ir::Access& access) { return !access.is_write; });
        const std::vector<Set> last_writes = mapped(
            writes_, [&](const ir::Access& write) { return is_needed_later ? where_last(write) : Set::empty(); });

        const std::string copies = add_temporary_like(kernel_, array_.name, name, Role::Temporary, at);
        ir::Variable& variable = kernel_.variables.at(copies);
        variable.is_array = true;
        variable.shape.resize(loops_.size());
        append(variable.shape, array_.shape);
        for (auto& instruction : kernel_.instructions) {
            if (!is_inside(instruction, loops_)) continue;
            rewrite_cells(instruction, array_.name, [&](const Expr& cell) {
                std::vector<Expr> indices = as_variables(loops_);
                append(indices, cell->args);
                return with_origin(with_version(ir::element(copies, indices, cell->where), version_of({})),
                                   cell->origin);
            });
        }
        // From the back, so that no insertion moves a write that is still to be handled.
        for (std::size_t i = writes_.size(); i-- > 0;)
            if (!(last_writes[i] & kernel_.context()).is_empty()) pass_on(writes_[i], last_writes[i]);
        if (array_.is_temporary() && !kernel_.written_variables().contains(array_.name))
            retire_variable(kernel_, array_.name);
    }

  private:
    using Instance = schedule::Instance;

    const Instruction& user(const ir::Access& access) const { return kernel_.instructions[access.instruction]; }

    [[noreturn]] void refuse_because(const ir::Access& access, const std::string& reason) const {
        Refusal({}, cat("'{}' cannot have a copy for each {}: {}", array_.name, join(loops_), reason))
            .note(access.expr->where, access.is_write ? "this writes it" : "this reads it")
            .raise();
    }

    void require_plain_uses() const {
        if (array_.role != Role::Argument && array_.role != Role::Temporary)
            refuse({}, cat("'{}' is neither an argument nor one of the kernel's own temporaries", array_.name));
        if (writes_.empty()) refuse({}, cat("nothing writes '{}' inside {}", array_.name, join(loops_)));
        if (!array_.argument().may_alias.empty()) refuse_because(writes_[0], "it may be the same tensor as an input");
        if (kernel_.bounding_scalars().contains(array_.name)) refuse_because(writes_[0], "it bounds a loop");
        for (const auto* accesses : {&inside_, &outside_})
            for (const auto& access : *accesses)
                if (user(access).stamp.empty() || !user(access).stamp.conditions.empty() ||
                    array_.temporary().copy_axes > 0)
                    refuse_because(access, "an earlier call has staged or privatized it");
        for (const auto& write : writes_)
            if (!write.is_certain || !user(write).bounds.empty() || user(write).assignment().is_atomic ||
                !all_of(write.expr->args, ir::is_affine))
                refuse_because(write, "a write is atomic, or data decides which cells it reaches");
    }

    /// Any lengths would be sound, given the tests that follow.
    void find_loops_in_stamps() {
        const std::vector<Expr>& time = user(writes_[0]).stamp.time;
        for (std::size_t part = 0; part < time.size(); ++part) {
            if (!any_of(variables_in(time[part]), [&](const auto& name) { return contains(loops_, name); })) continue;
            if (iteration_length_ == 0) nest_length_ = part;
            iteration_length_ = part + 1;
        }
    }

    /// Where two agree in so many leading parts of their stamps.
    static Set in_step(const Instance& a, const Instance& b, std::size_t length) {
        const auto end = a.stamp().begin() + static_cast<std::ptrdiff_t>(std::min(length, a.stamp().size()));
        return schedule::may_agree({a.stamp().begin(), end}, b.stamp());
    }

    Set on_same_cell(const Instance& a, const Instance& b) const {
        return schedule::may_agree(a.indices(), b.indices()) & a.set() & b.set() & kernel_.context();
    }

    /// Nothing that keeps the array touches the cell while the nest runs, nor another copy within an iteration.
    void require_undisturbed(const ir::Access& access) const {
        const Instance own(kernel_, access, "'a");
        for (const auto& other : outside_)
            if (const Instance theirs(kernel_, other, "'b");
                !(in_step(own, theirs, nest_length_) & on_same_cell(own, theirs)).is_empty())
                refuse_because(other, "it is used between those iterations too");
        const std::vector<Expr> copy = as_variables(loops_);
        for (const auto& write : writes_)
            if (const Instance theirs(kernel_, write, "'b");
                !(in_step(own, theirs, iteration_length_) & on_same_cell(own, theirs))
                     .implies(schedule::may_agree(own.own(copy), theirs.own(copy))))
                refuse_because(write, "an earlier call has shifted its uses against each other");
    }

    void require_own_value(const ir::Access& access) const {
        const Instance read(kernel_, access, "'r");
        std::vector<Expr> cell;
        Set unwritten = read.set() & kernel_.context();
        for (std::size_t axis = 0; axis < array_.shape.size(); ++axis) {
            cell.push_back(ir::variable(cat("#cell{}", axis)));
            if (array_.shape[axis]) unwritten = unwritten & may_be(is_within(cell[axis], array_.shape[axis]), true);
        }
        unwritten = unwritten & schedule::may_agree(cell, read.indices());
        for (const auto& other : writes_) {
            const Instance write(kernel_, other, "'w");
            const Set feeds = in_step(read, write, iteration_length_) & comes_first(write, read) &
                              schedule::may_agree(cell, write.indices()) & write.set();
            unwritten = unwritten - feeds.onto([](const std::string& name) { return !name.ends_with("'w"); });
        }
        if (unwritten.is_empty()) return;
        const schedule::Example example(kernel_, unwritten);
        refuse_because(access, cat("{} reads {}, which it has not written{}", example.iteration(read),
                                   example.cell(array_.name, cell), example.sizes()));
    }

    /// Where no later write of the nest reaches the same cell.
    Set where_last(const ir::Access& access) const {
        const Instance write(kernel_, access, "");
        Set last = access.domain;
        for (const auto& other : writes_) {
            const Instance later(kernel_, other, "'w");
            const Set overwritten = in_step(write, later, nest_length_) & comes_first(write, later) &
                                    schedule::may_agree(write.indices(), later.indices()) & later.set() & write.set();
            last = last - overwritten.onto([](const std::string& name) { return !name.ends_with("'w"); }).simplified();
        }
        return last.simplified();
    }

    /// Right after the write, in those of its iterations, the array itself gets the value too.
    void pass_on(const ir::Access& write, const Set& iterations) {
        Instruction& writer = kernel_.instructions[write.instruction];
        Instruction copy{.id = kernel_.fresh_id(array_.name + "_last"),
                         .targets = {write.expr},
                         .values = {with_origin(writer.targets[0], {})},
                         .inames = writer.inames,
                         .domain = iterations,
                         .depends_on = {writer.id},
                         .stamp = writer.stamp,
                         .where = writer.where};
        make_room_after(kernel_, writer.stamp, 1);
        copy.stamp.time.back() = ir::integer(copy.stamp.time.back()->integer + 1);
        for (auto& later : kernel_.instructions)
            if (contains(later.depends_on, writer.id)) later.depends_on.push_back(copy.id);
        kernel_.instructions = inserted(std::move(kernel_.instructions), write.instruction + 1, copy);
    }

    ir::Kernel& kernel_;
    ir::Variable array_;
    Inames loops_;
    std::vector<ir::Access> inside_;
    std::vector<ir::Access> outside_;
    std::vector<ir::Access> writes_;  ///< Those of `inside_`.
    // How many parts of a stamp stay the same while the whole nest runs, and while one iteration does.
    std::size_t nest_length_ = 0;
    std::size_t iteration_length_ = 0;
};

void privatize_array(ir::Kernel& kernel, const Call& call) {
    const ir::Variable array = require_variable(kernel, call.text("var_name"));
    const Names loops = call.names("inames");
    require_inames(kernel, loops);
    if (loops.names.empty()) refuse({}, "there is no iname whose iterations could have copies");
    Privatizer(kernel, array, loops.names).run(array.name + "_copies", call.where());
}

const Declaration declared_privatize_array(
    "privatize_array(var_name: text, inames: names)", privatize_array,
    "Gives each iteration of some loops its own copy of a scratch array, which still gets its last values.");

}  // namespace
}  // namespace polyc::transforms
