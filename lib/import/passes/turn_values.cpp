#include "import/passes/turn_values.h"

#include "import/types.h"

namespace polyc::import {

TurnValues::TurnValues(const Program& program, Statement& loop) : program_(program), loop_(loop) {
    for_each_statement(loop.body, [&](const Statement& inner) {
        if (inner.target) ++writes_[inner.target->name];
    });
}

Expr TurnValues::formula_for(const Expr& expr, const Statement& statement, const NameSet& kept) const {
    constexpr std::uint32_t largest_formula = 300;
    Expr formula = expr;
    auto earlier =
        std::find_if(loop_.body.rbegin(), loop_.body.rend(), [&](const Statement& one) { return &one == &statement; });
    for (++earlier; earlier != loop_.body.rend() && formula->size < largest_formula; ++earlier) {
        if (!earlier->target || !earlier->target->args.empty() ||
            !names_read(program_, formula).contains(earlier->target->name))
            continue;
        const std::string& name = earlier->target->name;
        const Type type = program_.variables.at(name).type;
        Expr value = as_type(program_, earlier->value, type);
        // A literal would adapt to what it meets.
        if (names_read(program_, value).empty() && variables_in(value).empty()) value = cast(value, type);
        formula = rewrite(
            formula, [&](const Expr& node) { return node->op == Op::Element && node->name == name ? value : node; });
        // What it read may have been set again in between, or by itself.
        for (auto later = earlier.base(); &*later != &statement; ++later) {
            Body between = {*later};
            bool is_stale = false;
            for_each_statement(between, [&](const Statement& one) {
                is_stale = is_stale || (one.target && (one.target->name == name ||
                                                       names_read(program_, value).contains(one.target->name)));
            });
            if (is_stale) return nullptr;
        }
    }
    const auto is_changed = [&](const std::string& name) { return writes_.contains(name) && !kept.contains(name); };
    return any_of(names_read(program_, formula), is_changed) ? nullptr : formula;
}

}  // namespace polyc::import
