#include "autoschedule/mappings/held_terms.h"

namespace polyc::autoschedule {
namespace {

/// The text of the longest call that two instructions make, each with `parameter` for its own loop of the team.
std::string find_common_term(const Site& site, const Inames& team, const std::string& parameter) {
    std::map<std::string, NameSet> users;
    for (const Instruction& member : site.members()) {
        const auto loop = std::ranges::find_first_of(member.inames, team);
        if (loop == member.inames.end() || !member.predicates.empty()) continue;
        visit_occurrences(member, [&](const ir::Occurrence& place) {
            if (place.expr->op != Op::Call || !place.is_certain || cost_of_operation(place.expr) <= 1) return;
            const Expr term = substitute(inline_rules(place.expr), {{*loop, ir::variable(parameter)}});
            if (variables_in(term).contains(parameter)) users[to_string(term)].insert(member.id);
        });
    }
    std::string longest;
    for (const auto& [text, ids] : users)
        if (ids.size() > 1 && text.size() > longest.size()) longest = text;
    return longest;
}

}  // namespace

Inames hold_common_term(const Site& site, const Inames& team) {
    const ir::Kernel& kernel = site.draft().kernel();
    const std::string parameter = kernel.fresh_name("at");
    const std::string term = find_common_term(site, team, parameter);
    // What the launch writes may differ from one use to the next.
    const auto writes_it = [&](const Instruction& one) {
        return !one.targets[0]->args.empty() && term.find(one.targets[0]->name + "[") != std::string::npos;
    };
    if (term.empty() || any_of(site.members(), writes_it)) return {};
    const std::string rule = kernel.fresh_name("term");
    Draft trial = site.draft();
    try {
        if (!kernel.rules.empty()) trial.call("expand_subst", site.within());
        std::vector<Literal> arguments = {rule, term, parameter};
        append(arguments, site.within());
        trial.call("extract_subst", arguments);
        Inames loops =
            trial.call_for_loops("precompute", {rule, join(team), named("temporary_address_space", "private")});
        site.draft() = std::move(trial);
        return loops;
    } catch (const Error& error) {
        // The text matches, but the types or the lifetimes of its parts do not.
        if (error.kind() != Error::Kind::Refused) throw;
        return {};
    }
}

}  // namespace polyc::autoschedule
