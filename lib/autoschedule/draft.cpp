#include "autoschedule/draft.h"

#include "ir/types/typing.h"
#include "parse/constants.h"
#include "parse/text/expression_parser.h"
#include "transforms/calls.h"
#include "transforms/match.h"

namespace polyc::autoschedule {

std::string in_quotes(const std::string& text) {
    return cat("\"{}\"", text);
}

std::string match_of(const ir::Kernel& kernel, Span span) {
    std::vector<std::string> ids;
    for (std::size_t i = span.first; i < span.end; ++i) add_once(ids, "id:" + kernel.instructions[i].statement_id());
    return in_quotes(join(ids, " or "));
}

Draft::Draft(ir::Kernel kernel, CallClass calls) : kernel_(std::move(kernel)), calls_(std::move(calls)) {
    constexpr std::int64_t guess = 2048;
    values_["None"] = ir::make({.op = ir::Op::None});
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

void Draft::call(const std::string& line) {
    const ir::Expr parsed = substitute(parse::parse_string(line, parse::parse_expression), values_);
    transforms::apply_call(kernel_, rewrite(parsed, parse::fold_constants));
    text_ += line + '\n';
}

void Draft::comment(const std::string& remark) {
    text_ += cat("# {}\n", remark);
}

std::string Draft::knob(const std::string& base, const std::vector<std::int64_t>& options) {
    std::string name = base;
    for (int number = 2; values_.contains(name) || kernel_.has_name(name); ++number) name = cat("{}_{}", base, number);
    std::vector<std::int64_t> distinct;
    for (const std::int64_t option : options) add_once(distinct, option);
    values_[name] = ir::integer(options[0]);
    text_ += cat("tune {} = [{}]\n", name, join(distinct));
    return name;
}

Inames Draft::detach(const Inames& loops, const std::string& match) {
    const transforms::Selection selection(kernel_, match.substr(1, match.size() - 2));
    Inames own = loops;
    for (auto& loop : own) {
        if (all_of(kernel_.instructions, [&](const auto& one) { return !one.has_iname(loop) || selection.has(one); }))
            continue;
        const std::string copy = kernel_.fresh_name(loop);
        call(cat("duplicate_inames({}, within={}, new_inames={})", in_quotes(loop), match, in_quotes(copy)));
        loop = copy;
    }
    return own;
}

}  // namespace polyc::autoschedule
