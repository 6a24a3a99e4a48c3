#pragma once

#include "parse/syntax.h"

namespace polyc::parse {

/// A kernel's domains, each of which may use the inames of others.
class DomainTree {
  public:
    DomainTree(const std::vector<DomainSyntax>& domains, ir::Kernel& kernel);

    /// Its place among all the inames, as the domains list them.
    std::size_t position(const std::string& iname) const { return places_.at(iname).position; }
    /// The temporaries that bound these inames.
    NameSet bounds_of(const NameSet& inames) const;
    /// The projection onto these inames. Refuses one that has no end.
    Set points_of(const NameSet& inames);
    /// Warns, once for each set of inames, if the projection loses points that the inames' own constraints allow.
    void warn_of_dropped_points(const NameSet& inames, const Location& instruction);

  private:
    struct Place {
        std::size_t domain;
        std::size_t position;
    };

    /// Those of the inames, and those that they use in turn.
    std::set<std::size_t> domains_of(const NameSet& inames) const;
    Set intersection(const std::set<std::size_t>& domains) const;
    Set onto(const Set& set, const NameSet& inames) const;
    void require_bounded(const std::string& iname);

    const std::vector<DomainSyntax>& syntax_;
    ir::Kernel& kernel_;
    std::vector<Set> sets_;
    std::vector<std::vector<std::string>> names_;
    std::map<std::string, Place> places_;
    std::map<NameSet, Set> projections_;
    NameSet bounded_;
    std::set<NameSet> examined_;
};

}  // namespace polyc::parse
