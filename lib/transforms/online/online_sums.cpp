#include "transforms/online/online_sums.h"

#include "ir/accesses.h"
#include "transforms/online/weighted_terms.h"

namespace polyc::transforms {
namespace {

std::vector<const Instruction*> writers_of(const ir::Kernel& kernel, const std::string& name) {
    std::vector<const Instruction*> writers;
    for (const auto& one : kernel.instructions)
        if (one.writes(name)) writers.push_back(&one);
    return writers;
}

bool is_reduction(const Instruction& step, ir::Reduction kind) {
    return step.is_step() && step.step().reduction == kind && !step.step().combiner && step.targets.size() == 1;
}

/// Whether its loops are still those of its stamp.
bool is_as_written(const Instruction& instruction) {
    const ir::Stamp& stamp = instruction.stamp;
    if (stamp.time.size() != 2 * instruction.inames.size() + 1 || !stamp.conditions.empty()) return false;
    for (std::size_t depth = 0; depth < instruction.inames.size(); ++depth)
        if (!same(stamp.time[2 * depth + 1], ir::variable(instruction.inames[depth]))) return false;
    return true;
}

}  // namespace

OnlineSums::OnlineSums(const ir::Kernel& kernel, std::string peak, std::string within)
    : kernel_(kernel), peak_(std::move(peak)), within_(std::move(within)) {
    const auto writers = writers_of(kernel, peak_);
    const bool is_assigned_once = writers.size() == 1 && writers[0]->kind == Instruction::Kind::Assign;
    const Expr value = is_assigned_once ? inline_rules(writers[0]->values[0]) : nullptr;
    if (!value || value->op != Op::Element || kernel.variable(value->name).role != Role::Accumulator ||
        !is_reduction(*writers_of(kernel, value->name)[0], ir::Reduction::Max))
        Refusal({}, cat("'{}' is no variable that holds just one maximum", peak_))
            .help(cat("give the maximum a line of its own, as in '<> {} = max(j, x[j])'", peak_))
            .raise();
    maximum_ = value->name;
    cell_ = writers[0]->targets[0];
    start_ = kernel.instructions[steps(maximum_).start];
    if (start_.stamp.empty()) refuse({}, "call make_online before the transforms that move the maximum");
}

const Instruction& OnlineSums::assignment() const {
    return *writers_of(kernel_, peak_)[0];
}

bool OnlineSums::is_peak(const Expr& node) const {
    return node->op == Op::Element && node->name == peak_ &&
           same(with_spelt_versions(start_, node), with_spelt_versions(start_, cell_));
}

const Instruction& OnlineSums::anchor(std::size_t step) const {
    while (kernel_.instructions[step].stamp.empty() && step + 1 < kernel_.instructions.size()) ++step;
    return kernel_.instructions[step];
}

int OnlineSums::order(const Instruction& a, const Instruction& b) const {
    const std::size_t end = std::min({2 * start_.inames.size() + 1, a.stamp.time.size(), b.stamp.time.size()});
    for (std::size_t at = 0; at < end; at += 2)
        if (const std::int64_t gap = a.stamp.time[at]->integer - b.stamp.time[at]->integer; gap != 0)
            return gap < 0 ? -1 : 1;
    return 0;
}

bool OnlineSums::is_in_its_loops(const Instruction& instruction) const {
    const std::size_t length = 2 * start_.inames.size();
    return instruction.stamp.time.size() > length &&
           std::equal(start_.stamp.time.begin(), start_.stamp.time.end() - 1, instruction.stamp.time.begin(),
                      [](const Expr& a, const Expr& b) { return same(a, b); });
}

NameSet OnlineSums::made_from(const std::function<bool(const Expr&)>& test, bool through_reductions) const {
    NameSet names;
    for (const auto& one : kernel_.instructions) {
        if (one.values.empty() || (one.is_step() && !through_reductions)) continue;
        if (test(inline_rules(one.values[0])) ||
            any_of(variables_read(one), [&](const std::string& name) { return names.contains(name); }))
            names.insert(one.targets[0]->name);
    }
    return names;
}

std::vector<std::string> OnlineSums::sums() const {
    const auto is_weighted = [&](const Expr& value) {
        return has_weight(value, [&](const Expr& node) { return is_peak(node); });
    };
    const NameSet weighted = made_from(is_weighted, false);
    std::vector<std::string> found;
    for (const auto& name : reductions_in(kernel_, Selection(kernel_, within_))) {
        const auto writers = writers_of(kernel_, name);
        if (writers.size() != 3 || !is_reduction(*writers[0], ir::Reduction::Sum)) continue;
        const ReductionSteps sum = steps_of(kernel_, name);
        const Expr term = inline_rules(kernel_.instructions[sum.update].values[0]);
        const bool reads_weights = has_node(term, [&](const Expr& node) {
            return node->op == Op::Element && weighted.contains(node->name) && varies(node, sum, sum.loops);
        });
        if ((is_weighted(term) || reads_weights) && is_in_its_loops(anchor(sum.finish))) found.push_back(name);
    }
    return found;
}

ReductionSteps OnlineSums::steps(const std::string& accumulator) const {
    ReductionSteps found = steps_of(kernel_, accumulator);
    const Instruction& update = kernel_.instructions[found.update];
    const auto refuse_steps = [&](const std::string& reason, const std::string& remedy) {
        Refusal({}, reason).note(update.where, "this is the reduction").help(remedy).raise();
    };
    if (!is_as_written(anchor(found.update)) || !is_as_written(anchor(found.finish)))
        refuse_steps("the loops of this reduction have been transformed already", "call make_online first");
    if (found.loops.size() != 1)
        refuse_steps("make_online takes reductions over one iname",
                     "make that one iname, with // and % in the subscripts");
    const auto picks_terms = [&](const Expr& condition) {
        return accumulator == maximum_ || varies(inline_rules(condition), found, found.loops);
    };
    if (any_of(update.predicates, picks_terms))
        refuse_steps("data decides whether this reduction has a term",
                     "mask the value instead, as in 'x[j] if keep[j] else -inf'");
    return found;
}

bool OnlineSums::is_late(const std::string& variable, const ReductionSteps& reader) const {
    return any_of(writers_of(kernel_, variable), [&](const Instruction* writer) {
        return writer->stamp.empty() || (order(*writer, start_) >= 0 && order(*writer, anchor(reader.finish)) <= 0);
    });
}

bool OnlineSums::varies(const Expr& part, const ReductionSteps& reader, const Inames& loops) const {
    const auto is_loop = [&](const std::string& name) { return contains(loops, name); };
    const auto is_written_there = [&](const std::string& name) {
        return any_of(writers_of(kernel_, name), [&](const Instruction* one) { return any_of(one->inames, is_loop); });
    };
    // A copied reduction has no stamp to spell its versions with.
    const Expr spelt = with_spelt_versions(anchor(reader.update), part);
    return any_of(inputs_of(kernel_.instructions[reader.update], spelt), is_loop) ||
           any_of(ir::variables_read({.values = {part}}), is_written_there);
}

OnlineSums::Inlining OnlineSums::innermost(Inlining row) const {
    const Instruction& writer = *writers_of(kernel_, row.temporary)[0];
    for (const auto& name : variables_read(writer)) {
        const auto writers = writers_of(kernel_, name);
        const ir::Variable& read = kernel_.variable(name);
        if (read.role == Role::Temporary && !read.is_array && writers.size() == 1 && writers[0] < &writer &&
            is_in_its_loops(*writers[0]) && writers[0]->inames.size() > start_.inames.size() && !writer.has_bound(name))
            return innermost({name, writer.statement_id()});
    }
    return row;
}

std::optional<OnlineSums::Inlining> OnlineSums::temporary_to_inline(const std::string& accumulator) const {
    const ReductionSteps reader = steps(accumulator);
    const NameSet from_peak = made_from(
        [&](const Expr& value) { return has_node(value, [&](const Expr& node) { return is_peak(node); }); }, true);
    std::string found;
    visit(inline_rules(kernel_.instructions[reader.update].values[0]), [&](const Expr& node) {
        if (node->op != Op::Element || node->name == peak_ || kernel_.variable(node->name).role != Role::Temporary)
            return;
        const auto writers = writers_of(kernel_, node->name);
        const bool is_row = writers.size() == 1 && is_in_its_loops(*writers[0]);
        const bool comes_late = is_late(node->name, reader);
        if (varies(node, reader, reader.loops) ? is_row || comes_late : comes_late && !from_peak.contains(node->name))
            found = node->name;
    });
    if (found.empty()) return std::nullopt;
    return innermost({found, kernel_.instructions[reader.update].statement_id()});
}

}  // namespace polyc::transforms
