#include "codegen/cuda/pipelines/bulk_stores.h"

#include <numeric>

#include "codegen/cuda/passes/vectorize.h"
#include "codegen/cuda/pipelines/tensor_maps.h"
#include "codegen/cuda/swizzles.h"
#include "codegen/loop_ir/effects.h"
#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;
using ir::Op;

class BulkStore {
  public:
    BulkStore(std::size_t index, FixedLoops loops, const Scope& scope)
        : state_(scope.state()),
          index_(index),
          store_(state_.kernel.instructions[index]),
          array_(state_.kernel.variable(store_.targets[0]->name)),
          scope_(scope),
          outer_(std::move(loops)) {}

    Block run() {
        const FixedLoops original = outer_;
        if (original.empty()) refuse_layout("it must be written in unrolled loops");
        check_it_is_alone();
        take_whole_loops();
        add_lanes_of_warp();
        const std::int64_t width = swizzle::panel_bytes / static_cast<std::int64_t>(size_of(*array_.type));
        const std::size_t last = array_.shape.size() - 1;
        if (cover(last, width) != width) refuse_layout(cat("a warp writes no {} neighbouring cells of a row", width));
        const std::int64_t rows = cover(last - 1, most_rows);
        if (rows % swizzle::rows != 0)
            refuse_layout(cat("a warp writes {} neighbouring rows, and no multiple of 8", rows));
        check_box();
        if (!can_copy_boxes(array_, corner(), inside(scope_, outer_)))
            return vectorize(index_, {original.begin(), original.end() - 1}, original.back(), scope_);
        return through_boxes(rows, width);
    }

  private:
    static constexpr std::int64_t most_rows = 16;

    [[noreturn]] void refuse_layout(const std::string& reason) const {
        Refusal({}, cat("'{}' cannot be stored in bulk: {}", array_.name, reason))
            .note(store_.where, "this writes it")
            .raise();
    }

    const Expr& target() const { return store_.targets[0]; }
    const std::string& on_axis(std::size_t thread_axis) const {
        return state_.plan.placements[index_].axes[schedule::first_thread_axis + thread_axis];
    }

    /// Nothing orders the copy engine's writes with other accesses, until the launch ends.
    void check_it_is_alone() const {
        for (const auto& access : state_.plan.accesses.at(array_.name))
            if ((access.instruction != index_ || !access.is_write) &&
                state_.plan.placements[access.instruction].launch == state_.plan.placements[index_].launch)
                refuse_layout("its launch also reads it, or writes it elsewhere");
        if (array_.shape.size() < 2 ||
            !all_of(target()->args, [](const Expr& index) { return to_affine(index).has_value(); }))
            refuse_layout("it needs two axes or more, with affine subscripts");
        if (!store_.predicates.empty() || !store_.bounds.empty()) refuse_layout("data decides which cells are written");
        if (store_.assignment().is_atomic) refuse_layout("it is written atomically");
        check_cells_are_written_once();
    }

    void check_cells_are_written_once() const {
        const auto& host_inames = state_.function.launch.host_inames;
        const auto other = [&](const std::string& name) {
            return store_.has_iname(name) && !contains(host_inames, name) ? name + "'" : name;
        };
        ir::Substitution others;
        for (const auto& iname : store_.inames) others[iname] = ir::variable(other(iname));
        Set clashes = store_.domain & store_.domain.renamed(other) & state_.plan.context;
        for (const auto& index : target()->args)
            clashes = clashes & may_be(make(Op::Equal, {index, substitute(index, others)}), true);
        for (const auto& iname : store_.inames)
            if (!(clashes & Set{less(Affine::name(iname), Affine::name(other(iname)))}).is_empty())
                refuse_layout(cat("two iterations of '{}' write the same cell", iname));
    }

    /// Sizes that are fixed may end a loop in the middle of a box.
    void take_whole_loops() {
        for (auto& loop : outer_) {
            const auto& length = state_.kernel.inames.at(loop.iname).length;
            if (!length || loop.first != 0 || loop.length() >= *length) continue;
            loop.last = *length - 1;
            has_longer_loops_ = true;
        }
    }

    void add_lanes_of_warp() {
        const schedule::Launch& launch = state_.function.launch;
        if (launch.threads(0) * launch.threads(1) != warp_size || (launch.threads(2) > 1 && on_axis(2).empty()))
            refuse_layout("l.0 and l.1 must make up a warp, and every warp along l.2 must take part");
        for (std::size_t axis = 0; axis < 2; ++axis) {
            if (launch.threads(axis) == 1) continue;
            if (on_axis(axis).empty() || !is_integer(launch.bases.at(on_axis(axis)), 0))
                refuse_layout(cat("it must be in a loop from 0 along l.{}", axis));
            lanes_.push_back({on_axis(axis), 0, launch.threads(axis) - 1});
        }
    }

    /// Takes the loops that count through neighbouring subscripts of an axis into the box, up to `most` of those.
    std::int64_t cover(std::size_t axis, std::int64_t most) {
        for (std::int64_t span = 1;;) {
            const auto goes_on = [&](const FixedLoop& loop) {
                return loop.first == 0 && loop.last > 0 && !is_in_box(loop.iname) &&
                       to_affine(target()->args[axis])->coefficient(loop.iname) == span;
            };
            if (const auto lane = std::find_if(lanes_.begin(), lanes_.end(), goes_on); lane != lanes_.end()) {
                box_.push_back(*lane);
            } else {
                const auto loop = std::find_if(outer_.begin(), outer_.end(), goes_on);
                if (loop == outer_.end() || span >= most) return span;
                box_.push_back(split_off(loop, std::gcd(loop->length(), std::max<std::int64_t>(most / span, 1))));
                if (box_.back().length() == 1) return span;
            }
            span *= box_.back().length();
        }
    }

    bool is_in_box(const std::string& iname) const {
        return any_of(box_, [&](const FixedLoop& loop) { return loop.iname == iname; });
    }

    /// The loop keeps its name and `length` iterations, and a new one outside the box counts the rest.
    FixedLoop split_off(FixedLoops::iterator loop, std::int64_t length) {
        FixedLoop inner{loop->iname, 0, length - 1};
        if (length == loop->length()) return outer_.erase(loop), inner;
        *loop = {state_.new_name(inner.iname + "_box"), 0, loop->length() / length - 1};
        const Affine value = Affine::name(loop->iname) * length + Affine::name("#within");
        store_.rewrite([&](const Expr& expr) {
            return substitute(expr,
                              {{inner.iname, integer(length) * ir::variable(loop->iname) + ir::variable(inner.iname)}});
        });
        store_.domain = store_.domain.substituted(inner.iname, value).renamed([&](const std::string& name) {
            return name == "#within" ? inner.iname : name;
        });
        return inner;
    }

    std::vector<Expr> corner() const {
        ir::Substitution zeros;
        for (const auto& loop : box_) zeros[loop.iname] = integer(0);
        return substitute(target(), zeros)->args;
    }

    /// The engine writes all of a box that lies inside the array.
    void check_box() const {
        std::vector<Expr> conditions;
        for (std::size_t axis = 0; axis < array_.shape.size(); ++axis) {
            const Expr& index = target()->args[axis];
            append(conditions,
                   std::vector{make(Op::LessEqual, {integer(0), index}), make(Op::Less, {index, array_.shape[axis]})});
            const auto moves = [&](const FixedLoop& loop) { return variables_in(index).contains(loop.iname); };
            if (axis + 2 < array_.shape.size() && any_of(box_, moves))
                refuse_layout("a warp's cells lie along more than two axes");
        }
        for (const auto& index : corner())
            if (!knowing(scope_, outer_).is_certain(may_be(make(Op::LessEqual, {integer(0), index}), true)))
                refuse_layout("a warp's box could start before the array does");
        for (const auto& loop : lanes_)
            if (!is_in_box(loop.iname))
                refuse_layout(cat("the threads of '{}' leave gaps between their cells", loop.iname));
        for (const auto& loop : box_)
            if (variables_in(target()->args.back()).contains(loop.iname) &&
                variables_in(target()->args[array_.shape.size() - 2]).contains(loop.iname))
                refuse_layout(cat("'{}' goes along two of its axes", loop.iname));
        if (!inside(inside(scope_, outer_), steps_in_box())
                 .where(may_be(ir::conjunction(conditions), true))
                 .is_certain(store_.domain))
            refuse_layout("the kernel leaves out some cells of a warp's box");
    }

    FixedLoops steps_in_box() const {
        FixedLoops steps(box_.rbegin(), box_.rend());
        std::erase_if(steps,
                      [&](const FixedLoop& loop) { return loop.iname == on_axis(0) || loop.iname == on_axis(1); });
        std::stable_partition(steps.begin(), steps.end(),
                              [&](const FixedLoop& loop) { return loop.iname != box_[0].iname; });
        return steps;
    }

    Block through_boxes(std::int64_t rows, std::int64_t width) {
        const Scope scope = inside(scope_, outer_);
        // With two boxes in turn, a warp fills one while the engine reads the other.
        const bool alternates = !outer_.empty() && outer_.back().length() % 2 == 0;
        const std::int64_t warps = state_.function.launch.threads(2);
        const Storage boxes{.name = state_.new_name(array_.name + "_boxes"),
                            .type = *array_.type,
                            .extents = {warps, alternates ? 2 : 1, rows, width},
                            .is_swizzled = true};
        state_.function.shared.push_back(boxes);
        const Expr warp =
            warps == 1 ? integer(0) : ir::variable(on_axis(2)) - state_.function.launch.bases.at(on_axis(2));
        const Expr turn = alternates ? make(Op::Modulo, {ir::variable(outer_.back().iname), integer(2)}) : integer(0);
        const std::vector<Expr> first = corner();
        const auto in_box = [&](const std::vector<Expr>& cell) {
            const auto within = [&](std::size_t back) {
                return simplify(cell[cell.size() - back] - first[first.size() - back]);
            };
            return local_cell(boxes.name, boxes.type, {warp, turn, within(2), within(1)});
        };

        // What lies outside the array is dropped, so values that are in registers need no guards.
        if (!has_longer_loops_ &&
            all_of(variables_read(store_),
                   [&](const auto& name) {
                       return state_.kernel.variable(name).role == ir::Variable::Role::Accumulator;
                   }) &&
            !has_node(store_.values[0], Op::FloorDivide) && !has_node(store_.values[0], Op::Modulo))
            store_.domain = Set();
        FixedLoops steps = steps_in_box();
        if (steps.empty()) steps.push_back({state_.new_name("lane"), 0, 0});
        const auto fill = [&](const Set& domain, const Scope& at) {
            return vectorize(store_, domain, {steps.begin(), steps.end() - 1}, steps.back(), at);
        };
        // Guards would keep the compiler from interleaving the cells' arithmetic, so only boxes on the edge have any.
        const Set interior = where_throughout(store_.domain, index_, steps, state_);
        Block body = fill(Set(), scope.where(interior));
        if (!scope.is_certain(interior))
            body = branch(scope.test(interior), std::move(body), fill(store_.domain, scope));
        rewrite_expressions(body, [&](const Expr& node) {
            return node->op == Op::Element && node->name == array_.name ? in_box(node->args) : node;
        });
        std::vector<std::int64_t> box(first.size(), 1);
        box[box.size() - 2] = rows;
        box.back() = width;
        body.insert(body.begin(), perform(Intrinsic::AwaitBoxReads, {integer(alternates ? 1 : 0)}));
        append(body, Block{perform(Intrinsic::FenceProxy),
                           perform(Intrinsic::StoreBox, {add_tensor_map(array_, box, true, state_), in_box(first),
                                                         box_corner(first, scope)})});
        state_.has_bulk_stores = true;
        return unrolled(outer_, std::move(body));
    }

    FunctionState& state_;
    std::size_t index_;
    ir::Instruction store_;
    const ir::Variable& array_;
    const Scope& scope_;
    FixedLoops outer_;  ///< The unrolled loops that go from box to box.
    FixedLoops lanes_;  ///< The inames of a warp's threads.
    FixedLoops box_;    ///< Those of either that go through one box, the fastest first.
    bool has_longer_loops_ = false;
};

}  // namespace

bool stores_in_bulk(const schedule::Plan& plan, const ir::Instruction& instruction) {
    return !plan.target.is_cpu() && !instruction.targets.empty() &&
           plan.kernel.hardware.bulk_stores.contains(instruction.targets[0]->name);
}

Block store_in_bulk(std::size_t instruction, const FixedLoops& loops, const Scope& scope) {
    const ir::Kernel& kernel = scope.state().kernel;
    return located_at(kernel.hardware.bulk_stores.at(kernel.instructions[instruction].targets[0]->name),
                      [&] { return BulkStore(instruction, loops, scope).run(); });
}

}  // namespace polyc::codegen
