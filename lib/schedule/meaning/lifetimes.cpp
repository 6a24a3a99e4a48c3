#include "schedule/meaning/lifetimes.h"

#include <numeric>

#include "ir/affine_conversion.h"
#include "schedule/bundles.h"
#include "schedule/instances.h"

namespace polyc::schedule {
namespace {

using ir::Access;

/// The versions of one temporary.
class Lifetimes {
  public:
    Lifetimes(const ir::Kernel& kernel, const ir::AccessesByVariable& all, const std::string& name)
        : kernel_(kernel),
          all_(all),
          accesses_(all.at(name)),
          variable_(kernel.variable(name)),
          group_(accesses_.size()) {
        std::iota(group_.begin(), group_.end(), 0);
        for (std::size_t i = 0; i < accesses_.size(); ++i) {
            depth_.push_back(instruction(i).inames.size());
            if (accesses_[i].is_write) writes_.push_back(i);
        }
        for (std::size_t i = 0; i < accesses_.size(); ++i) {
            if (variable_.role == ir::Variable::Role::Accumulator) {
                join_groups(i, 0, depth_[i]);
                continue;
            }
            if (accesses_[i].is_write) continue;
            // The reads of one instruction get one version.
            if (i > 0 && accesses_[i - 1].instruction == accesses_[i].instruction) join_groups(i, i - 1, depth_[i]);
            located_at(accesses_[i].expr->where, [&] { find_sources(i); });
        }
    }

    std::vector<Expr> version(std::size_t access) {
        const std::size_t group = group_of(access);
        std::vector<Expr> version = {ir::integer(static_cast<std::int64_t>(group))};
        for (std::size_t depth = 0; depth < depth_[group]; ++depth) version.push_back(stamp_iname(depth));
        return version;
    }

    bool are_reads_met() const { return are_reads_met_; }

  private:
    const Instruction& instruction(std::size_t access) const {
        return kernel_.instructions[accesses_[access].instruction];
    }

    std::size_t group_of(std::size_t access) {
        while (group_[access] != access) access = group_[access] = group_[group_[access]];
        return access;
    }

    void join_groups(std::size_t a, std::size_t b, std::size_t depth) {
        a = group_of(a);
        b = group_of(b);
        group_[a] = b;
        depth_[b] = std::min({depth_[a], depth_[b], depth});
    }

    /// Whether data keeps its value through an iteration of the outermost `depth` loops around `reader`.
    bool is_steady(const Expr& data, const Instruction& reader, std::size_t depth) const {
        bool steady = true;
        visit(data, [&](const Expr& node) {
            if (node->op == Op::Variable && reader.has_iname(node->name))
                steady = steady &&
                         contains(std::vector(reader.inames.begin(), reader.inames.begin() + static_cast<int>(depth)),
                                  node->name);
            if (node->op != Op::Element) return;
            std::size_t writers = 0;
            for (const auto& access : all_.at(node->name)) {
                const Instruction& writer = kernel_.instructions[access.instruction];
                if (access.is_write)
                    steady = steady && ++writers == 1 && shared_loops(writer, reader) <= depth &&
                             runs_before_its_readers(access);
            }
        });
        return steady;
    }

    bool runs_before_its_readers(const Access& write) const {
        return all_of(all_.at(write.expr->name),
                      [&](const Access& other) { return other.is_write || other.instruction > write.instruction; });
    }

    /// Where an access surely happens, or for a read where it may. Steady conditions and bounds become names that all
    /// instances share, so that the two arms of an `if` can together cover a read.
    Set executions(const Instance& instance, std::size_t depth) const {
        const Instruction& instruction = instance.instruction();
        const bool is_write = instance.access().is_write;
        Conjunction facts;
        for (const auto& bound : instruction.bounds) {
            const bool steady = is_steady(bound, instruction, depth);
            if (steady)
                facts.push_back(equal(Affine::name(instance.own(ir::variable(bound->name))->name),
                                      Affine::name("?" + bound->name)));
            if (!steady && is_write) return Set::empty();
        }
        for (const auto& predicate : instruction.predicates) {
            Expr test = inline_rules(predicate);
            const bool is_tested_first = !is_write && ir::variables_read({.values = {test}}).contains(variable_.name);
            if (is_tested_first) break;
            bool outcome = true;
            for (; test->op == Op::Not; outcome = !outcome) test = test->args[0];
            const bool steady = is_steady(test, instruction, depth);
            const Affine flag = Affine::name("?if " + to_string(test));
            if (steady) facts.push_back(outcome ? less(Affine{}, flag) : at_most(flag, Affine{}));
            if (!steady && is_write) return Set::empty();
        }
        return instance.set() & Set(facts);
    }

    /// The read's cell, as names of its own. A subscript that is not affine may be anywhere in its axis.
    Set cells_read(const Instance& read, const std::vector<Expr>& cell) const {
        Set cells = may_agree(cell, read.indices());
        for (std::size_t axis = 0; axis < cell.size(); ++axis) {
            if (is_affine(read.access().expr->args[axis]) || !variable_.shape[axis]) continue;
            cells = cells & may_be(is_within(cell[axis], variable_.shape[axis]), true);
        }
        return cells;
    }

    /// Finds the innermost loop in each of whose iterations the read is sure to find its cell written. All that it
    /// reads then comes from that same iteration.
    void find_sources(std::size_t index) {
        const Instance read(kernel_, accesses_[index], "'r");
        std::vector<Expr> cell;
        for (std::size_t axis = 0; axis < variable_.shape.size(); ++axis)
            cell.push_back(ir::variable(cat("#cell{}", axis)));
        const Set wanted = cells_read(read, cell) & kernel_.context();
        const auto of_the_read = [](const std::string& name) { return !name.ends_with("'w"); };

        std::size_t depth = 0;
        for (const std::size_t write : writes_)
            depth = std::max(depth, shared_loops(instruction(write), read.instruction()));
        for (;; --depth) {
            Set unmet = executions(read, depth) & wanted;
            Set never_met = read.set() & may_agree(cell, read.indices()) & kernel_.context();
            std::vector<std::size_t> sources;
            const std::vector<Expr> prefix(read.stamp().begin(), read.stamp().begin() + 2 * static_cast<int>(depth));
            for (const std::size_t candidate : writes_) {
                if (shared_loops(instruction(candidate), read.instruction()) < depth) continue;
                const Instance write(kernel_, accesses_[candidate], "'w");
                const Set feeds =
                    may_agree(prefix, write.stamp()) & comes_first(write, read) & may_agree(cell, write.indices());
                if ((feeds & write.set() & read.set() & wanted).is_empty()) continue;
                sources.push_back(candidate);
                if (all_of(write.access().expr->args, ir::is_affine))
                    unmet = unmet - (feeds & executions(write, depth)).onto(of_the_read);
                if (depth == 0 && !unmet.is_empty()) never_met = never_met - (feeds & write.set()).onto(of_the_read);
            }
            const bool is_met = unmet.is_empty();
            if (!is_met && depth > 0) continue;
            are_reads_met_ = are_reads_met_ && is_met;
            if (!is_met && variable_.is_temporary()) refuse_if_unwritten(read, never_met, sources.empty());
            for (const std::size_t source : sources) join_groups(source, index, depth);
            return;
        }
    }

    /// Where only the data decides whether the read happens, or what it reads, `ref` and `emu` report it instead.
    void refuse_if_unwritten(const Instance& read, const Set& never_met, bool has_no_source) const {
        const Access& access = read.access();
        const bool is_exact =
            access.is_certain && read.instruction().bounds.empty() && all_of(access.expr->args, ir::is_affine);
        if ((!is_exact && !has_no_source) || never_met.is_empty()) return;
        const Example example(kernel_, never_met);
        Refusal refusal(access.expr->where,
                        cat("'{}' is read before it is written: {} reads {}{}", variable_.name, example.iteration(read),
                            example.cell(variable_.name, read.indices()), example.sizes()));
        if (writes_.empty()) refusal.note(variable_.where, cat("nothing writes '{}'", variable_.name)).raise();
        const Instruction& writer = instruction(writes_[0]);
        refusal.note(writer.where, "it is written here");
        if (shared_loops(writer, read.instruction()) > 0)
            refusal.help(
                "instructions with the same iname share its loop; to finish one loop first, give the other an iname of "
                "its own");
        refusal.raise();
    }

    const ir::Kernel& kernel_;
    const ir::AccessesByVariable& all_;
    const std::vector<Access>& accesses_;
    const ir::Variable& variable_;
    std::vector<std::size_t> writes_;
    std::vector<std::size_t> group_;  ///< A union-find forest over the accesses.
    std::vector<std::size_t> depth_;  ///< At each root, the number of loops in its version.
    bool are_reads_met_ = true;       ///< Whether each is sure to find its cell written.
};

}  // namespace

bool may_read_unwritten(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses, const std::string& argument) {
    return !Lifetimes(kernel, accesses, argument).are_reads_met();
}

void assign_versions(ir::Kernel& kernel, const ir::AccessesByVariable& accesses) {
    using Versions = std::map<std::string, std::vector<Expr>>;
    std::vector<Versions> reads(kernel.instructions.size());
    std::vector<Versions> writes(kernel.instructions.size());
    const ir::AccessesByVariable bundles = bundled(accesses);
    for (const auto& [name, uses] : bundles) {
        if (!kernel.variable(name).is_temporary()) continue;
        Lifetimes lifetimes(kernel, bundles, name);
        for (std::size_t i = 0; i < uses.size(); ++i)
            (uses[i].is_write ? writes : reads)[uses[i].instruction][name] = lifetimes.version(i);
    }
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        Instruction& instruction = kernel.instructions[i];
        instruction.rewrite_nodes([&](const Expr& node) {
            return node->op == Op::Element && reads[i].contains(node->name)
                       ? with_version(node, reads[i].at(node->name))
                       : node;
        });
        for (auto& target : instruction.targets)
            if (writes[i].contains(target->name)) target = with_version(target, writes[i].at(target->name));
    }
}

}  // namespace polyc::schedule
