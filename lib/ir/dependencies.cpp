#include "ir/dependencies.h"

namespace polyc::ir {
namespace {

constexpr std::size_t word_bits = 64;

/// Every instruction that still waits has a dependency that waits too, so following those leads into a cycle.
[[noreturn]] void refuse_cycle(const std::vector<Instruction>& instructions,
                               const std::vector<std::vector<std::size_t>>& direct,
                               const std::vector<std::size_t>& waiting) {
    const auto waits = [&](std::size_t i) { return waiting[i] > 0; };
    std::size_t at = 0;
    while (!waits(at)) ++at;
    std::vector<std::size_t> path;
    while (!contains(path, at)) {
        path.push_back(at);
        at = *std::find_if(direct[at].begin(), direct[at].end(), waits);
    }
    path.erase(path.begin(), std::find(path.begin(), path.end(), at));
    const auto id = [&](std::size_t i) { return cat("'{}'", instructions[i].id); };
    Refusal refusal(instructions[at].where,
                    cat("the dependencies form a cycle: {} waits for {}", join(path, " waits for ", id), id(at)));
    constexpr std::size_t most_notes = 6;
    for (std::size_t i = 1; i < std::min(path.size(), most_notes); ++i)
        refusal.note(instructions[path[i]].where, cat("this is {}", id(path[i])));
    refusal.help("an instruction also waits for the only writer of each variable that it reads; dep=* turns that off")
        .raise();
}

}  // namespace

DependencyGraph::DependencyGraph(const std::vector<Instruction>& instructions)
    : direct_(instructions.size()),
      ancestors_(instructions.size(), std::vector<std::uint64_t>(instructions.size() / word_bits + 1)) {
    std::map<std::string_view, std::size_t> by_id;
    for (std::size_t i = 0; i < instructions.size(); ++i) by_id[instructions[i].id] = i;
    std::vector<std::vector<std::size_t>> dependents(instructions.size());
    std::vector<std::size_t> waiting(instructions.size());
    std::vector<std::size_t> ready;
    for (std::size_t i = 0; i < instructions.size(); ++i) {
        for (const auto& id : instructions[i].depends_on) {
            direct_[i].push_back(by_id.at(id));
            dependents[by_id.at(id)].push_back(i);
        }
        waiting[i] = direct_[i].size();
        if (waiting[i] == 0) ready.push_back(i);
    }
    for (std::size_t next = 0; next < ready.size(); ++next) {
        const std::size_t done = ready[next];
        for (const std::size_t dependent : dependents[done]) {
            auto& bits = ancestors_[dependent];
            for (std::size_t word = 0; word < bits.size(); ++word) bits[word] |= ancestors_[done][word];
            bits[done / word_bits] |= std::uint64_t{1} << (done % word_bits);
            if (--waiting[dependent] == 0) ready.push_back(dependent);
        }
    }
    if (ready.size() < instructions.size()) refuse_cycle(instructions, direct_, waiting);
}

bool DependencyGraph::waits_for(std::size_t later, std::size_t earlier) const {
    return ((ancestors_[later][earlier / word_bits] >> (earlier % word_bits)) & 1U) != 0;
}

}  // namespace polyc::ir
