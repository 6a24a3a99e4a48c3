#include "gradient/dataflow.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"

namespace polyc::autodiff {
namespace {

/// A site whose inames have a suffix, so that one set can relate two of them.
struct Event {
    Names inames;
    Set domain;
    std::vector<Expr> time;
    std::vector<Expr> address;
};

Event event_of(const ir::Kernel& kernel, const Site& site, const std::string& suffix) {
    if (site.instruction == kernel.instructions.size())
        return {{}, site.domain, {ir::integer(std::ssize(kernel.instructions))}, site.cell->args};
    const Instruction& instruction = kernel.instructions[site.instruction];
    const auto renamed = [&](const std::string& name) { return instruction.has_iname(name) ? name + suffix : name; };
    ir::Substitution names;
    for (const auto& iname : instruction.inames) names[iname] = ir::variable(renamed(iname));
    const auto in_new_names = [&](const Expr& expr) { return substitute(expr, names); };
    std::vector<Expr> address = site.cell->args;
    if (!site.cell->version.empty()) address.push_back(site.cell->version[0]);
    append(address, as_variables(lifetime_inames(instruction, site.cell)));
    return {mapped(instruction.inames, renamed), site.domain.renamed(renamed),
            mapped(instruction.stamp.time, in_new_names), mapped(address, in_new_names)};
}

Set relation(Op op, const Expr& a, const Expr& b) {
    return may_be(make(op, {a, b}), true);
}

Set runs_before(const Event& a, const Event& b) {
    Set before = Set::empty();
    Set tied;
    for (std::size_t i = 0; i < std::min(a.time.size(), b.time.size()) && !tied.is_empty(); ++i) {
        before = before | (tied & relation(Op::Less, a.time[i], b.time[i]));
        tied = tied & relation(Op::Equal, a.time[i], b.time[i]);
    }
    return before;
}

Set reaches(const Event& write, const Event& read) {
    if (write.address.size() != read.address.size()) return Set::empty();
    Set pairs = write.domain & read.domain;
    for (std::size_t i = 0; i < write.address.size(); ++i)
        pairs = pairs & relation(Op::Equal, write.address[i], read.address[i]);
    return pairs.is_empty() ? pairs : pairs & runs_before(write, read);
}

std::optional<LastWrite> source_in(const Set& pairs, const Site& site, const Event& write, const Event& read) {
    const NameSet inames = to_name_set(write.inames);
    LastWrite source{site.instruction, pairs.without(inames).simplified()};
    for (const auto& iname : write.inames) {
        NameSet others = inames;
        others.erase(iname);
        const auto value = plainest_solution(pairs.without(others), iname, read.inames);
        if (!value) return std::nullopt;
        source.iteration.push_back(plain_index(*value));
    }
    return source;
}

}  // namespace

Set written_before(const System& system, const std::vector<Site>& writes, const Site& read) {
    const Event reader = event_of(system.kernel, read, "");
    Set written = Set::empty();
    for (const auto& site : writes) {
        const Event write = event_of(system.kernel, site, "'write");
        written = written | reaches(write, reader).without(to_name_set(write.inames));
    }
    return written;
}

Names lifetime_inames(const Instruction& instruction, const Expr& cell) {
    Names inames;
    for (const auto& part : cell->version)
        if (part->op == Op::Variable) inames.push_back(instruction.stamp.inames.at(std::stoul(part->name.substr(1))));
    return inames;
}

std::optional<std::vector<LastWrite>> last_writes(const System& system, const std::vector<Site>& writes,
                                                  const Site& read) {
    const Event reader = event_of(system.kernel, read, "");
    const auto rivals = mapped(writes, [&](const Site& site) {
        Event rival = event_of(system.kernel, site, "'later");
        rival.domain = reaches(rival, reader);
        return rival;
    });
    std::vector<LastWrite> sources;
    for (const auto& site : writes) {
        const Event write = event_of(system.kernel, site, "'write");
        Set pairs = reaches(write, reader) & system.context;
        for (const auto& rival : rivals) {
            AnalysisBudget::check();
            if (pairs.is_empty() || rival.domain.is_empty()) continue;
            pairs =
                (pairs - (rival.domain & runs_before(write, rival)).without(to_name_set(rival.inames))).simplified();
        }
        if (pairs.is_empty()) continue;
        for (const auto& piece : pairs.pieces()) {
            if (Set(piece).is_empty()) continue;
            const auto source = source_in(piece, site, write, reader);
            if (!source) return std::nullopt;
            if (!sources.empty() && sources.back().writer == source->writer &&
                same(sources.back().iteration, source->iteration)) {
                sources.back().domain = (sources.back().domain | source->domain).simplified();
            } else {
                sources.push_back(*source);
            }
        }
    }
    return sources;
}

}  // namespace polyc::autodiff
