#include "transforms/nests/nest_writer.h"

#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::transforms {

LoopSpace LoopSpace::operator*(const LoopSpace& inner) const {
    LoopSpace both = {loops, domain & inner.domain};
    append(both.loops, inner.loops);
    return both;
}

void require_tile_lengths(const Call& call, const std::vector<std::string>& names) {
    constexpr std::int64_t longest = 1 << 14;
    for (const auto& name : names)
        if (const std::int64_t value = call.integer(name); value < 1 || value > longest)
            refuse({}, cat("'{}' must be from 1 to {}, not {}", name, longest, value));
}

std::vector<Expr> as_subscripts(const std::vector<Affine>& values) {
    return mapped(values, [](const Affine& value) { return ir::to_expr(value); });
}

NestWriter::NestWriter(ir::Kernel& kernel, const CellNest& nest, Location at)
    : kernel_(kernel),
      nest_(nest),
      at_(std::move(at)),
      outer_{nest.outer(), Set::empty()},
      next_position_(nest.position()) {
    kernel = nest.kernel();
    const NameSet ids = to_name_set(mapped(nest.members(), &Instruction::id));
    const auto is_member = [&](const std::string& id) { return ids.contains(id); };
    for (const auto& member : nest.members()) {
        outer_.domain = (outer_.domain | projected(kernel, member.domain, outer_.loops)).simplified();
        for (const auto& id : member.depends_on)
            if (!is_member(id)) add_once(latest_, id);
    }
    if (outer_.loops.empty()) outer_.domain = Set();
    std::erase_if(kernel.instructions, [&](const Instruction& one) { return is_member(one.id); });
    for (auto& other : kernel.instructions)
        if (std::erase_if(other.depends_on, is_member) > 0) followers_.insert(other.id);
    kernel.is_remapped = true;
}

std::string NestWriter::add_loop(const std::string& role, const ir::Tag& tag) {
    std::string name = kernel_.fresh_name(cat("{}_{}", nest_.loop(), role));
    kernel_.inames[name] = {.tag = tag, .where = at_, .tagged_at = at_};
    return name;
}

ThreadRange NestWriter::add_range(const std::string& role, std::int64_t length, std::int64_t threads, int axis,
                                  bool in_runs) {
    const std::int64_t steps = ceil_divide(length, threads);
    ThreadRange range;
    const auto add_digit = [&](const std::string& name, const ir::Tag& tag, std::int64_t count, std::int64_t weight) {
        const std::string iname = add_loop(name, tag);
        range.space = range.space * LoopSpace{{iname}, between(0, Affine::name(iname), count - 1)};
        range.value = range.value + Affine::name(iname) * weight;
    };
    if (steps > 1) add_digit(role + "_step", {TagKind::Ilp}, steps, in_runs ? 1 : threads);
    add_digit(role, {TagKind::Thread, axis}, std::min(threads, length), in_runs ? steps : 1);
    range.rounded_up = range.space.domain;
    if (length % threads != 0) range.space.domain = range.space.domain & between(0, range.value, length - 1);
    return range;
}

ThreadBox NestWriter::add_box(const std::string& role, const std::vector<std::int64_t>& lengths, std::int64_t x,
                              std::int64_t y) {
    ThreadBox box{.values = std::vector<Affine>(lengths.size())};
    int thread_axis = 0;
    for (std::size_t axis = lengths.size(); axis-- > 0;) {
        if (lengths[axis] == 1) continue;
        ThreadRange range;
        if (thread_axis < 2) {
            range = add_range(cat("{}_{}", role, thread_axis == 0 ? "x" : "y"), lengths[axis], thread_axis == 0 ? x : y,
                              thread_axis, thread_axis == 1);
            ++thread_axis;
        } else {
            const std::string iname = add_loop(role + "_z", {TagKind::Ilp});
            const Set planes = between(0, Affine::name(iname), lengths[axis] - 1);
            range = {{{iname}, planes}, Affine::name(iname), planes};
        }
        box.space = box.space * range.space;
        box.rounded_up = box.rounded_up & range.rounded_up;
        box.values[axis] = range.value;
    }
    return box;
}

Expr NestWriter::add_temporary(const std::string& model, const std::string& suffix, ir::AddressSpace space,
                               std::vector<Expr> shape, const Inames& loops) {
    const std::string name = add_temporary_like(kernel_, model, cat("{}_{}", model, suffix), Role::Temporary, at_);
    ir::Variable& variable = kernel_.variables.at(name);
    variable.space = space;
    variable.is_array = !shape.empty();
    variable.shape = std::move(shape);
    return with_version(ir::element(name, {}, at_), version_of(loops));
}

void NestWriter::start_part(const Affine& turn) {
    ++part_;
    turn_ = turn;
    start_stage();
}

void NestWriter::start_stage(const Affine& step) {
    ++stage_;
    step_ = step;
}

void NestWriter::add(Instruction instruction, const LoopSpace& space) {
    // The iterations of the other loops are independent, so the stamp need not tell them apart.
    const ir::Stamp& old = nest_.members()[0].stamp;
    const auto depth = static_cast<int>(outer_.loops.size());
    ir::Stamp stamp = {{old.time.begin(), old.time.begin() + 2 * depth + 1},
                       {old.inames.begin(), old.inames.begin() + depth}};
    append(stamp.time, std::array{ir::integer(part_), ir::integer(0), ir::to_expr(turn_), ir::integer(stage_),
                                  ir::to_expr(step_), ir::integer(static_cast<std::int64_t>(next_position_))});
    append(stamp.inames, std::array<std::string, 3>{"part", "turn", "step"});
    instruction.stamp = std::move(stamp);
    instruction.inames = space.loops;
    instruction.domain = (instruction.domain & space.domain).simplified();
    append_instruction(std::move(instruction));
}

void NestWriter::add_copy(const std::string& id, const Expr& target, const Expr& value, const LoopSpace& space) {
    add({.id = id, .targets = {target}, .values = {value}, .where = at_}, space);
}

void NestWriter::add_fill(const Expr& target, const Expr& source, const Set& is_needed, const LoopSpace& blocks,
                          const ThreadBox& box) {
    const LoopSpace space = blocks * box.space;
    const std::string id = "fill_" + source->name;
    if ((is_needed & space.domain & kernel_.context()).is_empty()) return add_copy(id, target, ir::integer(0), space);
    const LoopSpace all = {space.loops, blocks.domain & box.rounded_up};
    const Set condition = (is_needed & box.space.domain).given(all.domain & kernel_.context());
    const Expr value =
        condition.is_plainly_true() ? source : make(Op::Select, {ir::to_expr(condition), source, ir::integer(0)});
    if (box.rounded_up.implies(box.space.domain)) return add_copy(id, target, value, space);
    // Under a guard, each load would wait for the one before.
    const Expr loaded = add_temporary(source->name, "loaded", ir::AddressSpace::Private, {}, space.loops);
    add_copy("load_" + source->name, loaded, value, all);
    add_copy(id, target, loaded, space);
}

void NestWriter::add_pointwise_launch(const std::vector<Instruction>& restated) {
    constexpr std::int64_t threads = 256;
    start_part();
    LoopSpace space = outer_;
    std::map<std::string, Affine> values;
    for (std::size_t axis = 0; axis < nest_.rank(); ++axis) {
        const std::string block = add_loop("cell", {TagKind::Block, static_cast<int>(nest_.rank() - 1 - axis)});
        space.loops.push_back(block);
        values[cell_coordinate(axis)] = Affine::name(block);
    }
    const ThreadRange lane = add_range("cell_x", threads, threads, 0);
    Affine& last = values.at(cell_coordinate(nest_.rank() - 1));
    last = last * threads + lane.value;
    for (const auto& instruction : restated) add(with_values(instruction, values), space * lane.space);
    end_launch(outer_);
}

void NestWriter::end_launch(const LoopSpace& host) {
    append_instruction({.id = "g_barrier",
                        .kind = Instruction::Kind::GlobalBarrier,
                        .inames = host.loops,
                        .domain = host.domain,
                        .where = at_});
}

void NestWriter::append_instruction(Instruction instruction) {
    instruction.id = kernel_.fresh_id(instruction.id);
    instruction.statement.clear();
    instruction.depends_on = std::exchange(latest_, {instruction.id});
    kernel_.instructions.insert(kernel_.instructions.begin() + static_cast<int>(next_position_++),
                                std::move(instruction));
}

void NestWriter::finish() {
    for (auto& other : kernel_.instructions)
        if (followers_.contains(other.id)) append(other.depends_on, latest_);
    for (const auto& scalar : nest_.scalars())
        if (!kernel_.written_variables().contains(scalar)) retire_variable(kernel_, scalar);
    Inames loops;
    for (const auto& member : nest_.members())
        for (const auto& iname : member.inames) add_once(loops, iname);
    retire_inames(kernel_, loops, {});
}

Set NestWriter::around(const Set& points, const Inames& loops) const {
    const Set pieces = projected(kernel_, points, loops).relaxed().simplified();
    const Set hull = pieces.hull();
    const auto keeps_its_ends = [&](const std::string& loop) {
        if (contains(outer_.loops, loop)) return true;
        const ir::Bounds ends = ir::bounds_of(projected(kernel_, hull, inserted(outer_.loops, 0, loop)), loop);
        return ends.low && ends.high;
    };
    return all_of(loops, keeps_its_ends) ? hull : pieces;
}

}  // namespace polyc::transforms
