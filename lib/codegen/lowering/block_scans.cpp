// A scan over blocks, in one pass. Each block posts its total in the workspace. The last of each 32 blocks also posts
// the total of those 32, the last of each 32 such groups that of the 32 groups, and so on. What comes before a block is
// then at most 31 posts of each level, which the lanes of one warp wait for.
//
// No post depends on an earlier one of its own level, so there is no chain from the first block to the last. And which
// totals are combined does not depend on timing, so each call gives the same bits.

#include <bit>

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "codegen/lowering/scans.h"
#include "codegen/lowering/workspace.h"
#include "ir/affine_conversion.h"
#include "schedule/block_scans.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

class BlockScanLowering {
  public:
    BlockScanLowering(const ir::Instruction& finish, Tuple own, const Scope& scope)
        : finish_(finish), own_(std::move(own)), scope_(scope), state_(scope.state()), launch_(state_.function.launch) {
        find_axes();
        for (const auto& cell : own_) {
            nothing_.push_back(state_.typer.start_value(finish, nothing_.size(), type_of(cell)));
            first_words_.push_back(words_);
            words_ += ceil_divide(static_cast<std::int64_t>(size_of(type_of(cell))), 4);
        }
    }

    Block run() {
        const Expr is_ours = number_scans();
        start_blocks_in_order(state_, axis_);
        const bool is_for_cpu = state_.program.specialization.target.is_cpu();
        // A thread that is alone waits for one post after another, and is better off with more levels.
        width_ = !is_for_cpu && copies_.stride == 1 && copies_.threads % warp_size == 0 ? warp_size : 1;
        radix_ = width_ > 1 ? width_ : 4;

        Block leaders;
        const Tuple before = declared("before", nothing_, leaders, state_);
        append(leaders, is_for_cpu ? take_carry(before) : look_back(before));
        if (copies_.threads == 1) {
            append(leaders, assigned(own_, before));
            return branch(is_ours, std::move(leaders));
        }
        const Tuple passed = mapped(own_, [&](const Expr& cell) {
            const Storage storage{state_.new_name(cell->name + "_passed"), type_of(cell), {copies_.groups}};
            state_.function.shared.push_back(storage);
            return local_cell(storage.name, storage.type, {copies_.group});
        });
        append(leaders, branch(is_first_thread(), assigned(passed, before)));
        Block block = branch(make(Op::Less, {copies_.member, ir::integer(width_)}), std::move(leaders));
        block.push_back({Barrier{}});
        append(block, assigned(own_, passed));
        // The next turn of a loop writes the scratch again.
        if (scope_.is_in_loop()) block.push_back({Barrier{}});
        return branch(is_ours, std::move(block));
    }

  private:
    [[noreturn]] void refuse_scan(const std::string& reason) const {
        refuse(finish_.where, cat("this scan cannot run across blocks: {}", reason));
    }

    void find_axes() {
        const std::string& name = own_[0]->name;
        const std::vector<std::size_t> axes = schedule::scanned_grid_axes(state_.plan, name);
        const auto is_scan = [&](const ir::Access& access) {
            return state_.kernel.instructions[access.instruction].step().is_scan;
        };
        if (axes.size() > 1 || !state_.plan.reduction_axes(name).empty() ||
            !all_of(state_.plan.accesses.at(finish_.targets.back()->name), is_scan))
            refuse_scan("its loop has got other tags since it was made a scan");
        for (const auto& entry : state_.kernel.hardware.block_orders)
            if (launch_.bases.contains(entry.first)) refuse_scan("order_blocks would let a block wait for itself");
        if (launch_.is_clustered) refuse_scan("the blocks of a cluster cannot take their places one by one");
        axis_ = axes[0];
        std::vector<std::size_t> unused = {0, 1, 2};
        for (const auto& iname : finish_.inames)
            if (const ir::Tag& tag = state_.kernel.tag(iname); tag.kind == ir::Tag::Kind::Thread)
                std::erase(unused, static_cast<std::size_t>(tag.axis));
        copies_ = thread_group(state_, unused);
    }

    Expr extent_of(std::size_t axis) const {
        for (const auto& name : variables_in(launch_.extents[axis]))
            if (!state_.kernel.is_parameter(name)) refuse_scan(cat("the size of its grid depends on '{}'", name));
        return launch_.extents[axis];
    }

    /// A launch has a scan for each place on the grid's other axes and each turn of the loops around this. Returns the
    /// condition that this turn is one of those.
    Expr number_scans() {
        const auto add_digit = [&](const Expr& digit, const Expr& length) {
            scan_ = scan_ * length + digit;
            scans_ = scans_ * make(Op::Maximum, {length, ir::integer(0)});
        };
        for (std::size_t axis = 0; axis < schedule::first_thread_axis; ++axis)
            if (axis != axis_ && launch_.uses(axis))
                add_digit(as_index(ir::variable(axis_index(axis))), extent_of(axis));
        std::vector<Expr> conditions;
        for (const auto& iname : finish_.inames) {
            if (state_.kernel.tag(iname).is_hardware() || contains(launch_.host_inames, iname)) continue;
            const auto [low, high] = ir::bounds_of(projected(state_.kernel, finish_.domain, {iname}), iname);
            if (!low || !high) refuse_scan(cat("the length of '{}' around it depends on data", iname));
            const Expr length = simplify(high - low + ir::integer(1));
            add_digit(ir::variable(iname) - low, length);
            conditions.push_back(is_within(ir::variable(iname) - low, length));
        }
        return scope_.tidy(ir::conjunction(conditions));
    }

    Expr as_index(const Expr& value) const { return cast(value, state_.program.index_type()); }
    Expr is_first_thread() const {
        return width_ > 1 ? make(Op::Equal, {copies_.member, ir::integer(0)}) : ir::boolean(true);
    }
    /// The threads of a block that have scans of their own get neighbouring cells.
    Expr cell_in(const Expr& row) const { return row * ir::integer(copies_.groups) + copies_.group; }

    /// A CPU runs the blocks in turn, so each takes over what the one before has left.
    Block take_carry(const Tuple& before) {
        const Tuple carry = mapped(own_, [&](const Expr& cell) {
            const Expr cells = simplify(scans_ * ir::integer(copies_.groups));
            return local_cell(claim_workspace(state_, cell->name + "_carry", type_of(cell), cells, false),
                              type_of(cell), {cell_in(scan_)});
        });
        Block block =
            branch(make(Op::Greater, {ir::variable(axis_index(axis_)), ir::integer(0)}), assigned(before, carry));
        append(block, combine(finish_, carry, before, own_, state_));
        return block;
    }

    Block look_back(const Tuple& before) {
        const Expr radix = ir::integer(radix_);
        const Expr blocks = extent_of(axis_);
        posts_ = simplify(blocks + make(Op::FloorDivide, {blocks, ir::integer(radix_ - 1)}));
        array_ = claim_workspace(state_, own_[0]->name + "_posts", Type::U64,
                                 simplify(scans_ * posts_ * ir::integer(copies_.groups * words_)), true);

        Block block;
        const auto variable = [&](const char* name, const Expr& value, Block& where) {
            return declared(name, {value}, where, state_)[0];
        };
        // Of the group that this block is in at each level: its place, and its total if this block is its last.
        const Expr place = variable("place", as_index(ir::variable(axis_index(axis_))), block);
        const Expr is_last = variable("is_last", with_type(ir::boolean(true), Type::Bool), block);
        const Tuple total = declared("total", own_, block, state_);
        const Expr level_start = variable("level_start", as_index(ir::integer(0)), block);
        const Expr level_length = variable("level_length", as_index(blocks), block);

        Block posting;
        for (std::size_t i = 0; i < total.size(); ++i)
            posting.push_back(perform(Intrinsic::Post, {word_of(level_start + place, first_words_[i]), total[i]}));
        Block level = branch(ir::conjunction({is_last, is_first_thread()}), std::move(posting));
        const Expr elders = variable("elders", as_index(make(Op::Modulo, {place, radix})), level);
        const Tuple earlier = declared("earlier", nothing_, level, state_);
        append(level, reduce_posts(earlier, level_start + place - elders, elders));
        append(level, combine(finish_, before, earlier, before, state_));
        append(level, combine(finish_, total, earlier, total, state_));
        append(level, assigned({is_last, level_start, level_length, place},
                               {ir::conjunction({is_last, make(Op::Equal, {elders, ir::integer(radix_ - 1)})}),
                                level_start + level_length, make(Op::FloorDivide, {level_length, radix}),
                                make(Op::FloorDivide, {place, radix})}));
        constexpr std::int64_t usual_levels = 3;
        block.push_back({For{.iname = state_.new_name("level"),
                             .low = ir::integer(0),
                             .end = ir::integer(usual_levels),
                             .body = std::move(level),
                             .condition = make(Op::Or, {is_last, make(Op::Greater, {place, ir::integer(0)})}),
                             .is_endless = true}});
        return block;
    }

    Expr word_of(const Expr& post, std::int64_t word) const {
        return local_cell(array_, Type::U64,
                          {cell_in(scan_ * posts_ + post) * ir::integer(words_) + ir::integer(word)});
    }

    /// Waits for a post, and returns its values.
    Tuple awaited(const Expr& post, Block& block) {
        const Storage words{state_.new_name("words"), Type::U32, {words_}};
        block.push_back({Declare{words}});
        block.push_back(perform(Intrinsic::AwaitPost, {local_cell(words.name, words.type), word_of(post, 0)}));
        Tuple values;
        for (const auto& cell : own_)
            values.push_back(intrinsic(Intrinsic::FromWords,
                                       {local_cell(words.name, words.type, {ir::integer(first_words_[values.size()])})},
                                       type_of(cell)));
        return declared("posted", values, block, state_);
    }

    /// Leaves the first thread's `result` the reduction of `count` posts.
    Block reduce_posts(const Tuple& result, const Expr& first, const Expr& count) {
        Block fetch;
        if (width_ == 1) {
            const Expr elder = ir::variable(state_.new_name("elder"));
            const Tuple posted = awaited(first + elder, fetch);
            append(fetch, combine(finish_, result, result, posted, state_));
            return {{For{elder->name, ir::integer(0), count, false, std::move(fetch)}}};
        }
        const Expr lane = as_index(copies_.member);
        const Tuple posted = awaited(first + lane, fetch);
        append(fetch, assigned(result, posted));
        Block block = branch(make(Op::Less, {lane, count}), std::move(fetch));

        const Expr stage = ir::variable(state_.new_name("stage"));
        const Expr source = lane + make(Op::ShiftLeft, {ir::integer(1), stage});
        const auto from_source = [&](const Expr& value) {
            return intrinsic(Intrinsic::Shuffle,
                             {value, source, ir::integer(width_), ir::integer(launch_.block_size())}, value->type);
        };
        Block step;
        const Tuple later = declared("later", mapped(result, from_source), step, state_);
        append(step, combine(finish_, result, result, later, state_));
        const int stages = std::countr_zero(static_cast<std::uint64_t>(width_));
        block.push_back({For{stage->name, ir::integer(0), ir::integer(stages), true, std::move(step)}});
        return block;
    }

    const ir::Instruction& finish_;
    Tuple own_;
    const Scope& scope_;
    FunctionState& state_;
    const schedule::Launch& launch_;
    std::size_t axis_ = 0;
    ThreadGroup copies_;      ///< The threads that hold the same total.
    std::int64_t width_ = 1;  ///< How many of them look back.
    std::int64_t radix_ = 0;
    Tuple nothing_;
    Expr scan_ = ir::integer(0);  ///< Which of the launch's `scans_` this is.
    Expr scans_ = ir::integer(1);
    std::string array_;
    Expr posts_;                             ///< Of one scan, at all levels.
    std::int64_t words_ = 0;                 ///< Of one post.
    std::vector<std::int64_t> first_words_;  ///< Of each of its values.
};

}  // namespace

Block lower_block_scan(const ir::Instruction& finish, const Tuple& own, const Scope& scope) {
    return BlockScanLowering(finish, own, scope).run();
}

}  // namespace polyc::codegen
