#include "autoschedule/draft.h"

#include "codegen/lower.h"
#include "ir/types/typing.h"
#include "parse/constants.h"
#include "schedule/check/checks.h"
#include "transforms/calls.h"
#include "transforms/match.h"
#include "transforms/transforms.h"

namespace polyc::autoschedule {

std::string match_of(const ir::Kernel& kernel, Span span) {
    std::vector<std::string> ids;
    for (std::size_t i = span.first; i < span.end; ++i) add_once(ids, "id:" + kernel.instructions[i].statement_id());
    return join(ids, " or ");
}

Draft::Draft(ir::Kernel kernel, CallClass calls) : kernel_(std::move(kernel)), calls_(std::move(calls)) {
    constexpr std::int64_t guess = 2048;
    const Set possible = kernel_.context() & size_bounds();
    for (const auto& name : kernel_.arguments) {
        if (!kernel_.is_parameter(name)) continue;
        const Interval range = calls_.sizes.contains(name) ? calls_.sizes.at(name) : possible.range(Affine::name(name));
        const std::int64_t size = std::max(range.low.value_or(guess), guess);
        typical_sizes_[name] =
            calls_.sizes.contains(name) ? range.high.value_or(size) : std::min(size, range.high.value_or(size));
        values_[name] = ir::integer(typical_sizes_[name]);
    }
}

ir::Kernel Draft::typed() const {
    ir::Kernel kernel = kernel_;
    infer_types(kernel, Type::I32);
    for (const auto& [input, output] : calls_.aliases) kernel.merge_arrays(input, output);
    return kernel;
}

Set Draft::size_bounds() const {
    Set bounds;
    for (const auto& [name, range] : calls_.sizes)
        bounds = bounds & between(range.low.value_or(0), Affine::name(name), range.high.value_or(0));
    return bounds;
}

std::int64_t Draft::exact_size(const std::string& parameter) const {
    const auto known = calls_.sizes.find(parameter);
    return known != calls_.sizes.end() && known->second.length() == 1 ? typical_sizes_.at(parameter) : 0;
}

void Draft::call(const std::string& transform, const std::vector<Literal>& arguments) {
    const ir::Expr line = make_call(transform, arguments);
    const auto evaluated = [](const ir::Expr& node) {
        const bool is_settled = node->op == Op::Select && node->args[0]->op == Op::Integer;
        return is_settled ? node->args[node->args[0]->integer != 0 ? 1 : 2] : parse::fold_constants(node);
    };
    transforms::apply_call(kernel_, rewrite(substitute(line, values_), evaluated));
    proposal_.lines.push_back({.value = line});
    proposal_.text += transforms::as_written(line) + '\n';
}

Inames Draft::call_for_loops(const std::string& transform, const std::vector<Literal>& arguments) {
    const NameSet known = to_name_set(keys(kernel_.inames));
    call(transform, arguments);
    Inames loops;
    for (const auto& instruction : kernel_.instructions)
        for (const auto& loop : instruction.inames)
            if (!known.contains(loop)) add_once(loops, loop);
    return loops;
}

void Draft::distribute(const std::string& inames, Levels outer, const Levels& inner,
                       const std::vector<Literal>& options) {
    append(outer, inner);
    std::vector<Literal> arguments = {inames, list_of(outer)};
    append(arguments, options);
    call("distribute", arguments);
}

void Draft::comment(const std::string& remark) {
    proposal_.text += cat("# {}\n", remark);
}

void Draft::warn(const Warning& warning) {
    // A rewrite's copy of a statement has the place of the original, by whose id the text has to name it.
    std::string statement = warning.statement;
    const auto own = std::ranges::find(kernel_.instructions, statement, &Instruction::id);
    if (own != kernel_.instructions.end() && kernel_.unscheduled)
        for (const auto& original : kernel_.unscheduled->instructions)
            if (original.where && original.where.source == own->where.source &&
                original.where.begin == own->where.begin)
                statement = original.statement_id();
    comment(cat("Warning ({}): {}", statement, warning.message));
    comment("Help: " + warning.remedy);
}

std::vector<std::vector<Diagnostic>> warnings_in(const std::string& text, const ir::Kernel& kernel) {
    constexpr std::string_view opening = "# Warning (";
    std::vector<std::vector<Diagnostic>> warnings;
    const auto after_colon = [](const std::string& line) { return line.substr(line.find(": ") + 2); };
    const std::vector<std::string> lines = split(text, '\n');
    for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
        if (!lines[i].starts_with(opening)) continue;
        const std::string statement = lines[i].substr(opening.size(), lines[i].find(')') - opening.size());
        const auto found = std::ranges::find(kernel.instructions, statement, &Instruction::id);
        const Location& where = found != kernel.instructions.end() && found->where ? found->where : kernel.where;
        warnings.push_back({diagnose(Diagnostic::Severity::Warning, where, after_colon(lines[i])),
                            diagnose(Diagnostic::Severity::Help, {}, after_colon(lines[i + 1]))});
    }
    return warnings;
}

void Draft::note_setback(const std::string& what, const Error& error) {
    if (error.kind() == Error::Kind::Environment) throw error;
    const std::string& message = error.diagnostics().front().message;
    const std::string reason = message.substr(0, message.find('\n'));
    if (error.kind() == Error::Kind::Refused) return comment(cat("{} was refused: {}", what, reason));
    // Even a bug only costs speed, since a kernel that has no schedule must still run.
    warn({"", cat("auto_schedule met a bug in polyc, and has taken a slower plan: {}", reason),
          "please report it, with this kernel"});
    proposal_.has_met_bug = true;
}

void Draft::check() const {
    ir::Kernel finished = typed();
    transforms::finish_schedule(finished);
    const schedule::Plan plan = schedule::make_plan(std::move(finished), calls_.target);
    schedule::check_legality(plan);
    for (const auto& function : codegen::lower(plan, {.target = calls_.target}).functions)
        if (function.shared_bytes() > calls_.target.most_shared_bytes()) refuse({}, "it needs too much shared memory");
}

ir::Expr Draft::knob(const std::string& base, const std::vector<std::int64_t>& options) {
    std::string name = base;
    for (int number = 2; values_.contains(name) || kernel_.has_name(name); ++number) name = cat("{}_{}", base, number);
    std::vector<std::int64_t> distinct;
    for (const std::int64_t option : options) add_once(distinct, option);
    values_[name] = ir::integer(options[0]);
    const ir::Expr values = list_of(std::vector<Literal>(distinct.begin(), distinct.end())).value;
    proposal_.lines.push_back({parse::ScheduleLine::Kind::Tune, name, values});
    proposal_.text += cat("tune {} = {}\n", name, to_string(values));
    return ir::variable(name);
}

Inames Draft::detach(const Inames& loops, const std::string& match) {
    const transforms::Selection selection(kernel_, match);
    Inames own = loops;
    for (auto& loop : own) {
        if (all_of(kernel_.instructions, [&](const auto& one) { return !one.has_iname(loop) || selection.has(one); }))
            continue;
        const std::string copy = kernel_.fresh_name(loop);
        call("duplicate_inames", {loop, named("within", match), named("new_inames", copy)});
        loop = copy;
    }
    return own;
}

}  // namespace polyc::autoschedule
