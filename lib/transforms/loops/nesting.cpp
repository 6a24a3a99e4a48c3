// The order in which loops nest.

#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

/// Which inames go outside which. It never has a cycle.
class NestingOrder {
  public:
    bool is_outside(const std::string& outer, const std::string& inner) const {
        const auto found = outside_.find(inner);
        return found != outside_.end() && found->second.contains(outer);
    }

    /// False, and no change, if that contradicts the order so far.
    bool add(const std::string& outer, const std::string& inner) {
        if (outer == inner || is_outside(inner, outer)) return false;
        NameSet above = outside_[outer];
        above.insert(outer);
        outside_[inner];
        for (auto& [name, outers] : outside_)
            if (name == inner || outers.contains(inner)) outers.insert(above.begin(), above.end());
        return true;
    }

    /// Keeps the given order, except that what must be outside an iname is pulled out to just before it.
    std::vector<std::string> sorted(const std::vector<std::string>& inames) const {
        std::vector<std::string> result;
        const std::function<void(const std::string&)> place = [&](const std::string& iname) {
            if (contains(result, iname)) return;
            for (const auto& other : inames)
                if (is_outside(other, iname)) place(other);
            result.push_back(iname);
        };
        for (const auto& iname : inames) place(iname);
        return result;
    }

  private:
    std::map<std::string, NameSet> outside_;
};

void prioritize_loops(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("loop_priority");
    require_inames(kernel, inames);
    kernel.priorities.push_back({inames.names, call.where()});
    nest_loops(kernel, {});
}

const Declaration declared_prioritize_loops("prioritize_loops(loop_priority: names)", prioritize_loops,
                                            "Nests loops in this order, outermost first.");

}  // namespace

void nest_loops(ir::Kernel& kernel, const Nestings& wishes) {
    NestingOrder order;
    for (const auto& [inames, where] : kernel.priorities)
        for (std::size_t i = 1; i < inames.size(); ++i)
            if (!order.add(inames[i - 1], inames[i]))
                refuse(where, cat("'{}' cannot be outside '{}': the priorities also ask for the opposite",
                                  inames[i - 1], inames[i]));
    for (const auto& [outer, inner] : wishes) order.add(outer, inner);
    for (auto& instruction : kernel.instructions) {
        std::vector<std::string>& inames = instruction.inames;
        if (order.sorted(inames) == inames) continue;
        // The parts of one split stay in their order where they can.
        NestingOrder own = order;
        for (std::size_t inner = 0; inner < inames.size(); ++inner) {
            const std::string& origin = kernel.inames.at(inames[inner]).origin;
            for (std::size_t outer = 0; outer < inner; ++outer)
                if (!origin.empty() && kernel.inames.at(inames[outer]).origin == origin)
                    own.add(inames[outer], inames[inner]);
        }
        inames = own.sorted(inames);
    }
}

}  // namespace polyc::transforms
