#include "parse/domain_tree.h"

#include "ir/affine_conversion.h"

namespace polyc::parse {
namespace {

void collect_conjuncts(const ir::Expr& condition, std::vector<ir::Expr>& conjuncts) {
    if (condition->op != ir::Op::And) return conjuncts.push_back(condition);
    for (const auto& arg : condition->args) collect_conjuncts(arg, conjuncts);
}

}  // namespace

DomainTree::DomainTree(const std::vector<DomainSyntax>& domains, ir::Kernel& kernel)
    : syntax_(domains), kernel_(kernel) {
    for (const auto& domain : domains) {
        for (const auto& iname : domain.inames) places_.insert({iname.text, {sets_.size(), places_.size()}});
        sets_.push_back(located_at(domain.where, [&] { return constraints_to_set(domain.constraints); }));
        names_.push_back(sets_.back().names());
        if (located_at(domain.where, [&] { return sets_.back().is_empty(); }))
            kernel.warn(domain.where, "this domain is empty at every size",
                        "constraints are joined by 'and'; a comma only lists values that share a comparison");
    }
}

std::set<std::size_t> DomainTree::domains_of(const NameSet& inames) const {
    std::set<std::size_t> found;
    std::vector<std::string> pending(inames.begin(), inames.end());
    while (!pending.empty()) {
        const auto place = places_.find(pending.back());
        pending.pop_back();
        if (place != places_.end() && found.insert(place->second.domain).second)
            append(pending, names_[place->second.domain]);
    }
    return found;
}

Set DomainTree::intersection(const std::set<std::size_t>& domains) const {
    Set all;
    for (const std::size_t domain : domains) all = all & sets_[domain];
    return all;
}

Set DomainTree::onto(const Set& set, const NameSet& inames) const {
    return set.onto([&](const std::string& name) { return !places_.contains(name) || inames.contains(name); });
}

NameSet DomainTree::bounds_of(const NameSet& inames) const {
    NameSet bounds;
    for (const std::size_t domain : domains_of(inames))
        for (const auto& name : names_[domain])
            if (!places_.contains(name) && !kernel_.is_parameter(name)) bounds.insert(name);
    return bounds;
}

void DomainTree::require_bounded(const std::string& iname) {
    if (!bounded_.insert(iname).second) return;
    const ir::Bounds bounds = ir::bounds_of(onto(intersection(domains_of({iname})), {iname}), iname);
    if (bounds.low && bounds.high) return;
    Refusal(kernel_.inames.at(iname).where,
            cat("the loop over '{}' has no {} bound", iname, bounds.low ? "upper" : "lower"))
        .help(cat("give it both ends, as in 0 <= {} < n", iname))
        .raise();
}

Set DomainTree::points_of(const NameSet& inames) {
    if (const auto known = projections_.find(inames); known != projections_.end()) return known->second;
    for (const auto& iname : inames) require_bounded(iname);
    return projections_[inames] = onto(intersection(domains_of(inames)), inames).simplified();
}

void DomainTree::warn_of_dropped_points(const NameSet& inames, const Location& instruction) {
    if (!examined_.insert(inames).second) return;
    const auto domains = domains_of(inames);
    Set own;
    NameSet unused;
    for (const std::size_t domain : domains) {
        std::vector<ir::Expr> conjuncts;
        collect_conjuncts(syntax_[domain].constraints, conjuncts);
        for (const auto& conjunct : conjuncts) {
            NameSet others = variables_in(conjunct);
            std::erase_if(others,
                          [&](const std::string& name) { return !places_.contains(name) || inames.contains(name); });
            if (others.empty()) own = own & constraints_to_set(conjunct);
            unused.merge(others);
        }
    }
    const auto has_own_ends = [&](const std::string& iname) {
        const ir::Bounds bounds = ir::bounds_of(onto(own, {iname}), iname);
        return bounds.low && bounds.high;
    };
    if (unused.empty() || !all_of(inames, has_own_ends)) return;
    const Set points = points_of(inames);
    const Set dropped = (own & kernel_.context()) - points;
    if (dropped.is_empty()) return;

    const std::string cause = cat("'{}', which it does not use, has an empty range", join(unused, "' or '"));
    const Set whole_loops_exist = projected(kernel_, points);
    const Set partly_dropped = dropped & whole_loops_exist;
    if (partly_dropped.is_empty()) {
        // Only a size of zero does it. That is too common to mention before a call has that size.
        const Set sizes = projected(kernel_, dropped);
        kernel_.hazards.push_back({sizes, ir::to_expr(sizes),
                                   cat("at these sizes this instruction does not run, because {}", cause),
                                   instruction});
        return;
    }
    const auto point = partly_dropped.sample({inames.begin(), inames.end()});
    const std::string at = join(point, ", ", [](const auto& entry) { return cat("{}={}", entry.first, entry.second); });
    kernel_.warn(instruction, cat("this instruction does not run at {}, because there {}", at, cause),
                 "an iname in a domain of its own takes no point from the others");
}

}  // namespace polyc::parse
