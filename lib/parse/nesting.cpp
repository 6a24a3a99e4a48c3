#include "parse/nesting.h"

#include "domain/budget.h"

namespace polyc::parse {
namespace {

using Inames = std::vector<std::string>;

class Nester {
  public:
    Nester(const std::vector<LoopUser>& users, const DomainTree& domains) : domains_(domains) {
        for (std::size_t i = 0; i < users.size(); ++i) {
            AnalysisBudget::check();
            const LoopUser& user = users[i];
            for (const auto& iname : user.inames) members_[iname].push_back(i);
            for (const auto& iname : user.blocks) block_order_.try_emplace(iname, block_order_.size());
            for (const auto& loops : user.scalar_loops)
                for (const auto& outer : loops)
                    for (const auto& inner : user.inames)
                        if (user.inames.contains(outer) && !loops.contains(inner)) feeds_.emplace(outer, inner);
        }
    }

    Inames nest(const LoopUser& user) {
        Inames rest;
        std::copy_if(user.inames.begin(), user.inames.end(), std::back_inserter(rest),
                     [&](const auto& iname) { return !contains(user.blocks, iname); });
        std::sort(rest.begin(), rest.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
        Inames nest;
        for (const auto& block : user.blocks) {
            const auto inside = std::stable_partition(rest.begin(), rest.end(),
                                                      [&](const auto& iname) { return encloses(iname, block); });
            append_outermost_first(nest, {rest.begin(), inside});
            rest.erase(rest.begin(), inside);
            nest.push_back(block);
        }
        append_outermost_first(nest, std::move(rest));
        return nest;
    }

  private:
    std::size_t rank(const std::string& iname) const {
        return block_order_.contains(iname) ? block_order_.at(iname) : block_order_.size() + domains_.position(iname);
    }

    bool encloses(const std::string& outer, const std::string& inner) {
        const auto [entry, is_new] = encloses_.try_emplace({outer, inner});
        if (!is_new) return entry->second;
        const auto& all = members_.at(outer);
        const auto& some = members_.at(inner);
        const bool contains_it =
            all.size() > some.size() && std::includes(all.begin(), all.end(), some.begin(), some.end());
        return entry->second = contains_it || (feeds_.contains({outer, inner}) && !feeds_.contains({inner, outer}));
    }

    void append_outermost_first(Inames& nest, Inames inames) {
        while (!inames.empty()) {
            AnalysisBudget::check();
            auto next = std::find_if(inames.begin(), inames.end(), [&](const std::string& iname) {
                return !any_of(inames, [&](const std::string& other) { return encloses(other, iname); });
            });
            // No order suits every scalar. The check of the loop tree says which one is cut off from its reader.
            if (next == inames.end()) next = inames.begin();
            nest.push_back(*next);
            inames.erase(next);
        }
    }

    using Pair = std::pair<std::string, std::string>;

    const DomainTree& domains_;
    std::map<std::string, std::vector<std::size_t>> members_;
    std::map<std::string, std::size_t> block_order_;
    std::set<Pair> feeds_;  ///< A scalar is set in the first loop, outside the second, and read in both.
    std::map<Pair, bool> encloses_;
};

}  // namespace

std::vector<Inames> nest_loops(const std::vector<LoopUser>& users, const DomainTree& domains) {
    Nester nester(users, domains);
    return mapped(users, [&](const auto& user) { return nester.nest(user); });
}

}  // namespace polyc::parse
