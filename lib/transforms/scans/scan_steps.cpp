#include "transforms/scans/scan_steps.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/loop_tree.h"
#include "transforms/calls.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;

std::vector<Expr> at_position(std::vector<Expr> turn, std::int64_t position) {
    turn.push_back(ir::integer(position));
    return turn;
}

// What a member of a level does, in order.
constexpr std::int64_t takes_carry = 0;
constexpr std::int64_t takes_earlier_members = 1;
constexpr std::int64_t takes_outer_levels = 2;
constexpr std::int64_t takes_own_level = 3;
constexpr std::int64_t goes_inside = 4;

}  // namespace

ScanSteps::ScanSteps(ir::Kernel& kernel, std::size_t model, Sweep sweep, ir::StepFacts operation, Tuple item,
                     std::vector<std::string> item_done)
    : kernel_(kernel),
      model_(model),
      inames_(kernel.instructions[model].inames),
      sweep_(std::move(sweep)),
      operation_(std::move(operation)),
      item_(std::move(item)),
      item_done_(std::move(item_done)),
      outside_(dependencies_outside()) {
    find_levels();
    scan_upward();
    start_downward();
    fold_ = added_.size();
    add(Kind::Update, running_, item_, inames_, inserted(item_done_, 0, started_), at_position(item_turn_, 1));
}

void ScanSteps::find_levels() {
    for (const auto& part : sweep_.parts) {
        const ir::Tag& tag = kernel_.tag(part);
        if (!tag.is_hardware()) {
            (levels_.empty() ? outer_ : levels_.back().inside).push_back(part);
            continue;
        }
        // Threads are numbered with l.0 fastest, and only in that order do several axes make one level.
        const auto continues = [&](const Level& level) {
            const ir::Tag& last = kernel_.tag(level.parallel.back());
            return level.inside.empty() && last.kind == TagKind::Thread && tag.axis < last.axis;
        };
        if (levels_.empty() || !continues(levels_.back())) levels_.emplace_back();
        levels_.back().parallel.push_back(part);
    }
    item_turn_ = sweep_.turn_of(outer_);
    for (Level& level : levels_) {
        level.outer_turn = item_turn_;
        level.turn = joined({at_position(item_turn_, 0), sweep_.turn_of(level.parallel)});
        item_turn_ = joined({at_position(level.turn, goes_inside), sweep_.turn_of(level.inside)});
    }
}

/// What the model waits for, directly or not, outside the sweep.
std::vector<std::string> ScanSteps::dependencies_outside() const {
    std::vector<std::string> outside;
    NameSet awaited = to_name_set(kernel_.instructions[model_].depends_on);
    for (std::size_t i = model_; i-- > 0;) {
        const Instruction& other = kernel_.instructions[i];
        if (!awaited.contains(other.id)) continue;
        if (any_of(sweep_.parts, [&](const std::string& part) { return other.has_iname(part); })) {
            awaited.merge(to_name_set(other.depends_on));
        } else {
            outside.push_back(other.id);
        }
    }
    return outside;
}

void ScanSteps::scan_upward() {
    Tuple values = item_;
    Inames loops = inames_;
    std::vector<std::string> done = item_done_;
    for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
        const Inames around = without(without(loops, level->inside), level->parallel);
        level->before = accumulator("part", around);
        level->total = accumulator("total", around);
        done.push_back(add(Kind::Start, level->before, {}, around, outside_));
        const std::string folded = add(Kind::Update, level->before, values, loops, done,
                                       joined({at_position(level->turn, goes_inside), sweep_.turn_of(level->inside)}));
        done = {add(Kind::Finish, joined({level->before, level->total}), {}, around, {folded})};
        level->scanned = done[0];
        values = level->total;
        loops = around;
    }
}

/// Gives each member the reduction of what comes before it within the next level out. That needs nothing from further
/// out, so a thread holds just this one value for each turn while it waits for those levels.
ScanSteps::Prefix ScanSteps::prefix_within(const Level& level, const Inames& outside, const Inames& sequential) {
    const Inames around = with_parts(outside, sequential);
    const Inames loops = with_parts(around, level.parallel);
    const Tuple prefix = running_accumulator(loops);
    std::string last = add(Kind::Start, prefix, {}, loops, {level.scanned});
    if (!sequential.empty()) {
        const Tuple carry = running_accumulator(outside);
        const std::string started = add(Kind::Start, carry, {}, outside, outside_);
        last = add(Kind::Update, prefix, carry, loops, {started, last}, at_position(level.turn, takes_carry));
        last = add(Kind::Update, carry, level.total, around, {last}, at_position(level.outer_turn, 1));
    }
    return {prefix,
            add(Kind::Update, prefix, level.before, loops, {last}, at_position(level.turn, takes_earlier_members))};
}

void ScanSteps::start_downward() {
    Inames loops = without(inames_, sweep_.parts);
    if (levels_.empty()) {
        running_ = running_accumulator(loops);
        started_ = add(Kind::Start, running_, {}, loops, outside_);
    }
    const Inames* sequential = &outer_;
    for (const Level& level : levels_) {
        const auto [prefix, ready] = prefix_within(level, loops, *sequential);
        loops = with_parts(with_parts(loops, *sequential), level.parallel);
        sequential = &level.inside;
        if (running_.empty()) {
            running_ = prefix;
            started_ = ready;
            continue;
        }
        const Tuple outer = std::exchange(running_, running_accumulator(loops));
        started_ = add(Kind::Start, running_, {}, loops, {started_, ready});
        started_ = add(Kind::Update, running_, outer, loops, {started_}, at_position(level.turn, takes_outer_levels));
        started_ = add(Kind::Update, running_, prefix, loops, {started_}, at_position(level.turn, takes_own_level));
    }
}

Inames ScanSteps::with_parts(const Inames& loops, const Inames& parts) const {
    return filtered(inames_, [&](const auto& iname) { return contains(loops, iname) || contains(parts, iname); });
}

ScanSteps::Result ScanSteps::so_far(std::size_t component, bool is_inclusive) {
    const Inames lanes = lanes_of(kernel_, sweep_);
    const Expr& item = item_[component];
    const Expr cell = add_cells_like(kernel_, {item}, item->name + (is_inclusive ? "_so_far" : "_before"),
                                     Role::Derived, without(inames_, lanes), lanes)[0];
    kernel_.variables.at(cell->name).type = kernel_.variable(item->name).type;
    const std::string id =
        add(Kind::Assign, {cell}, {running_[component]}, inames_, {is_inclusive ? added_[fold_].id : started_},
            at_position(item_turn_, is_inclusive ? 2 : 0));
    if (!is_inclusive) added_[fold_].depends_on.push_back(id);
    return {cell, id};
}

void ScanSteps::insert() {
    unroll_lanes();
    append(kernel_.instructions, added_);
    sort_instructions(kernel_);
    copy_temporaries_of_reopened_loops();
}

ScanSteps::Tuple ScanSteps::accumulator(std::string_view job, const Inames& loops) {
    Tuple cells = add_cells_like(kernel_, item_, cat("{}_{}", item_[0]->name, job), Role::Accumulator, loops);
    for (std::size_t i = 0; i < cells.size(); ++i)
        kernel_.variables.at(cells[i]->name).type = kernel_.variable(item_[i]->name).type;
    return cells;
}

ScanSteps::Tuple ScanSteps::running_accumulator(const Inames& loops) {
    Tuple cells = accumulator("running", loops);
    for (const auto& cell : cells) kernel_.variables.at(cell->name).edit_temporary().is_running = true;
    return cells;
}

std::string ScanSteps::add(Kind kind, const Tuple& targets, const Tuple& values, const Inames& loops,
                           const std::vector<std::string>& after, const Tuple& turn) {
    Instruction step = step_within(kernel_, model_, loops, kind);
    step.id = kernel_.fresh_id(cat("{}_scan{}", item_[0]->name, added_.size()));
    step.targets = targets;
    step.values = values;
    step.turn = turn;
    if (step.is_step()) step.payload = ir::StepFacts{operation_.reduction, operation_.combiner, kind == Kind::Finish};
    append(step.depends_on, after);
    return added_.emplace_back(std::move(step)).id;
}

/// The accumulators go through a thread's lanes one by one.
void ScanSteps::unroll_lanes() {
    for (const auto& lane : lanes_of(kernel_, sweep_)) {
        const std::string copy = kernel_.fresh_name(lane);
        kernel_.inames[copy] = kernel_.inames.at(lane);
        kernel_.inames.at(copy).tag = {TagKind::Unroll};
        Affine value = Affine::name(copy);
        if (lane == sweep_.backward_lane)
            value = value * -1 + kernel_.instructions[model_].domain.range(Affine::name(lane)).high.value_or(0);
        for (auto& step : added_) {
            if (!step.has_iname(lane)) continue;
            step.domain = step.domain.substituted(lane, value);
            replace_inames(step, {lane}, {copy}, {{lane, ir::to_expr(value)}});
        }
    }
}

/// A sequential part inside a level runs once on the way up and once on the way down. A scalar that the user sets in
/// the one and reads in the other then needs a copy for each iteration.
void ScanSteps::copy_temporaries_of_reopened_loops() {
    schedule::LoopNode root = schedule::build_loop_tree(kernel_);
    const std::vector<schedule::Path> paths = schedule::paths_in(root, kernel_.instructions.size());
    for (const auto& [name, accesses] : accesses_by_variable(kernel_)) {
        if (kernel_.variable(name).role != Role::Temporary || kernel_.variable(name).temporary().copy_axes > 0)
            continue;
        Inames reopened;
        for (const auto& part : without(without(sweep_.parts, outer_), lanes_of(kernel_, sweep_))) {
            std::set<const schedule::LoopNode*> openings;
            bool is_inside = true;
            for (const auto& access : accesses) {
                is_inside = is_inside && kernel_.instructions[access.instruction].has_iname(part);
                for (const auto& step : paths[access.instruction])
                    if (step.parent->iname == part) openings.insert(step.parent);
            }
            if (is_inside && openings.size() > 1) reopened.push_back(part);
        }
        if (!reopened.empty())
            apply_call(kernel_, make_call("privatize_temporaries_with_inames", {join(reopened), name}));
    }
}

}  // namespace polyc::transforms
