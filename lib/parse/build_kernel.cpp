#include "parse/build_kernel.h"

#include <limits>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/shapes.h"
#include "parse/names.h"
#include "parse/reductions.h"

namespace polyc::parse {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

/// The inames that an expression mentions outside the reductions that bind them, and those that reductions bind.
struct Mentions {
    NameSet free;
    NameSet reduced;

    void add(const Expr& expr, const ir::Kernel& kernel) { walk(inline_rules(expr), kernel, {}); }

  private:
    void walk(const Expr& expr, const ir::Kernel& kernel, const NameSet& bound) {
        if (expr->op == Op::Variable && kernel.inames.contains(expr->name))
            (bound.contains(expr->name) ? reduced : free).insert(expr->name);
        NameSet inner;
        if (expr->op == Op::Reduce) {
            inner = variables_in(expr->args[0]);
            inner.insert(bound.begin(), bound.end());
        }
        for (const auto& arg : expr->args) walk(arg, kernel, expr->op == Op::Reduce ? inner : bound);
    }
};

class KernelBuilder {
  public:
    explicit KernelBuilder(const KernelSyntax& syntax)
        : kernel_{.name = syntax.name.text, .where = syntax.name.where},
          syntax_(resolve_names(syntax, kernel_)),
          domains_(syntax_.domains, kernel_) {}

    ir::Kernel build() {
        for (const auto& assumption : syntax_.assumptions)
            located_at(assumption.where, [&] {
                kernel_.add_assumption(constraints_to_set(assumption.constraints), assumption.where.text(),
                                       assumption.where);
            });
        ir::assume_declared_shapes(kernel_);
        draft_instructions();
        find_inames();
        find_dependencies();
        for (std::size_t i = 0; i < syntax_.branchings.size(); ++i) hold_conditions(static_cast<int>(i));
        nest_inames();
        for (auto& draft : drafts_) located_at(draft.instruction.where, [&] { finish(draft); });
        ir::infer_shapes(kernel_);
        return std::move(kernel_);
    }

  private:
    struct Draft {
        Instruction instruction;
        const Statement* statement = nullptr;
        NameSet inames;
        Mentions mentions;
        /// The branching and the arm whose condition it evaluates, if that is its job.
        std::optional<std::pair<int, int>> held_condition;
    };

    std::vector<Expr> conditions_of(const Draft& draft) const {
        std::vector<Expr> conditions;
        const auto add_arm = [&](int branching, int arm, bool enters_it) {
            const auto& tests = syntax_.branchings[branching].conditions;
            for (int earlier = 0; earlier < arm; ++earlier) conditions.push_back(negation(tests[earlier]));
            if (enters_it && arm < std::ssize(tests)) conditions.push_back(tests[arm]);
        };
        for (const auto& [branching, arm] : draft.instruction.arms) add_arm(branching, arm, true);
        if (draft.held_condition) add_arm(draft.held_condition->first, draft.held_condition->second, false);
        return conditions;
    }

    void draft_instructions() {
        for (const auto& statement : syntax_.statements) {
            const Name& id = statement.options.id;
            if (id.where && !ids_.insert(id.text).second)
                refuse(id.where, cat("another instruction has the id '{}'", id.text));
        }
        for (const auto& statement : syntax_.statements) {
            const Options& options = statement.options;
            Draft draft{.statement = &statement};
            Instruction& instruction = draft.instruction;
            instruction = {.id = options.id.where ? options.id.text : claim_id(options.id_prefix, ids_),
                           .kind = statement.kind,
                           .tags = options.tags,
                           .arms = statement.arms,
                           .where = statement.where};
            for (const auto& target : statement.targets) {
                instruction.targets.push_back(target.cell);
                add_once(writers_[target.cell->name], drafts_.size());
            }
            if (statement.value) instruction.values.push_back(statement.value);
            for (const auto& list : {instruction.targets, instruction.values, conditions_of(draft)})
                for (const auto& expr : list) draft.mentions.add(expr, kernel_);
            drafts_.push_back(std::move(draft));
        }
    }

    NameSet reads_of(const Draft& draft) const {
        Instruction conditional = draft.instruction;
        conditional.predicates = conditions_of(draft);
        NameSet reads = variables_read(conditional);
        reads.merge(domains_.bounds_of(draft.inames));
        reads.merge(domains_.bounds_of(draft.mentions.reduced));
        return reads;
    }

    /// The inames that all the instructions which give a scalar temporary a fresh value are in.
    NameSet inames_of_writers(const std::string& name) {
        const ir::Variable& variable = kernel_.variable(name);
        if (!variable.is_temporary() || !variable.shape.empty()) return {};
        std::optional<NameSet> common;
        for (const std::size_t writer : writers_[name]) {
            const Draft& draft = drafts_[writer];
            if (variables_read(draft.instruction).contains(name)) continue;
            if (!common) common = draft.inames;
            std::erase_if(*common, [&](const std::string& iname) { return !draft.inames.contains(iname); });
        }
        return common.value_or(NameSet());
    }

    void find_inames() {
        for (auto& draft : drafts_) {
            const Options& options = draft.statement->options;
            for (const auto& iname : options.inames) draft.inames.insert(iname.text);
            for (const auto& [iname, block] : draft.statement->loops) {
                if (!options.inames_are_final) draft.inames.insert(iname.text);
                if (draft.inames.contains(iname.text)) draft.instruction.blocks[iname.text] = block;
            }
            for (const auto& iname : draft.mentions.free)
                if (draft.inames.insert(iname).second && options.inames_are_final)
                    refuse(draft.instruction.where,
                           cat("this instruction uses '{}', which its inames= leaves out", iname));
        }
        for (bool changed = true; changed;) {
            changed = false;
            for (auto& draft : drafts_) {
                if (!draft.statement->loops.empty() || draft.statement->options.inames_are_final) continue;
                AnalysisBudget::check();
                for (const auto& name : reads_of(draft))
                    for (const auto& iname : inames_of_writers(name))
                        if (!draft.mentions.reduced.contains(iname)) changed |= draft.inames.insert(iname).second;
            }
        }
    }

    static bool is_inside(const Draft& draft, int branching) {
        return any_of(draft.instruction.arms, [&](const auto& arm) { return arm.first == branching; });
    }

    static NameSet reads_of(const Expr& condition) { return ir::variables_read({.values = {condition}}); }

    void add_written_dependency(Instruction& instruction, const Name& pattern) {
        const bool is_glob = pattern.text.find_first_of("*?") != std::string::npos;
        if (!is_glob && ids_.contains(pattern.text)) return add_once(instruction.depends_on, pattern.text);
        bool matched = false;
        for (const auto& id : ids_) {
            if (!matches_glob(pattern.text, id)) continue;
            matched = true;
            if (id != instruction.id) instruction.depends_on.push_back(id);
        }
        AnalysisBudget::check();
        if (!matched)
            Refusal(pattern.where, cat("no instruction has the id '{}'", pattern.text))
                .suggest(pattern.text, {ids_.begin(), ids_.end()})
                .raise();
    }

    void find_dependencies() {
        for (auto& draft : drafts_) {
            Instruction& instruction = draft.instruction;
            for (const auto& pattern : draft.statement->options.dependencies)
                add_written_dependency(instruction, pattern);
            if (draft.statement->options.dependencies_are_final) continue;
            const NameSet own_reads = variables_read(instruction);
            for (const auto& name : reads_of(draft)) {
                if (writers_[name].size() != 1) continue;
                const Draft& writer = drafts_[writers_[name][0]];
                // A condition is tested before its arms run, so it does not wait for a writer in them.
                const bool only_tests_it = !own_reads.contains(name) && any_of(instruction.arms, [&](const auto& arm) {
                    return is_inside(writer, arm.first) &&
                           any_of(syntax_.branchings[arm.first].conditions,
                                  [&](const Expr& test) { return reads_of(test).contains(name); });
                });
                if (&writer != &draft && !only_tests_it) add_once(instruction.depends_on, writer.instruction.id);
            }
        }
    }

    /// Each instruction tests its conditions for itself. Where one could change between those tests, it is instead
    /// evaluated once, into a temporary.
    void hold_conditions(int index) {
        Branching& branching = syntax_.branchings[index];
        const auto may_change = [&](const std::string& name) {
            return writers_[name].size() > 1 ||
                   any_of(writers_[name], [&](std::size_t writer) { return is_inside(drafts_[writer], index); });
        };
        for (int arm = 0; arm < std::ssize(branching.conditions); ++arm) {
            const Expr& condition = branching.conditions[arm];
            const bool is_unstable = has_node(condition, Op::Reduce) || any_of(reads_of(condition), may_change);
            if (is_unstable && any_of(drafts_, [&](const Draft& draft) { return is_inside(draft, index); }))
                hold_condition(index, arm);
        }
    }

    void hold_condition(int index, int arm) {
        Branching& branching = syntax_.branchings[index];
        Expr& condition = branching.conditions[arm];
        const std::string name = kernel_.fresh_name("condition");
        kernel_.variables[name] = {
            .name = name, .role = ir::Variable::Role::Temporary, .type = Type::Bool, .where = condition->where};
        Draft held{.held_condition = std::pair(index, arm)};
        held.instruction = {.id = claim_id(name, ids_),
                            .targets = {ir::element(name, {}, condition->where)},
                            .values = {condition},
                            .arms = branching.arms,
                            .blocks = branching.blocks,
                            .where = condition->where};
        held.inames = to_name_set(keys(branching.blocks));
        for (const auto& test : conditions_of(held)) held.mentions.add(test, kernel_);
        held.mentions.add(condition, kernel_);
        held.inames.insert(held.mentions.free.begin(), held.mentions.free.end());
        if (branching.blocks.empty())
            for (const auto& read : reads_of(held)) held.inames.merge(inames_of_writers(read));

        // It waits for all that the arms wait for from outside, and they wait for it.
        std::vector<Instruction> instructions;
        std::vector<std::size_t> body;
        for (const auto& draft : drafts_) {
            const bool holds_inner_test = draft.held_condition && draft.held_condition->first == index;
            if (holds_inner_test) held.instruction.depends_on.push_back(draft.instruction.id);
            if (is_inside(draft, index)) body.push_back(instructions.size());
            instructions.push_back({.id = draft.instruction.id,
                                    .depends_on = draft.instruction.depends_on,
                                    .where = draft.instruction.where});
        }
        AnalysisBudget::check();
        const ir::DependencyGraph graph(instructions);
        for (const std::size_t member : body) {
            for (const std::size_t earlier : graph.direct(member))
                if (!any_of(body,
                            [&](std::size_t other) { return other == earlier || graph.waits_for(earlier, other); }))
                    add_once(held.instruction.depends_on, instructions[earlier].id);
        }
        for (const std::size_t member : body) drafts_[member].instruction.depends_on.push_back(held.instruction.id);
        condition = held.instruction.targets[0];
        writers_[name] = {drafts_.size()};
        drafts_.push_back(std::move(held));
    }

    /// Outermost are an instruction's `for` blocks. Then an iname goes outside another if it has all of the other's
    /// instructions and more. The rest follow the order of the `for` blocks elsewhere, and then of the domains.
    void nest_inames() {
        std::map<std::string, std::vector<std::size_t>> members;
        std::map<std::string, std::size_t> block_order;
        for (std::size_t i = 0; i < drafts_.size(); ++i) {
            for (const auto& iname : drafts_[i].inames) members[iname].push_back(i);
            if (drafts_[i].statement == nullptr) continue;
            for (const auto& loop : drafts_[i].statement->loops)
                block_order.try_emplace(loop.first.text, block_order.size());
        }
        std::map<std::pair<std::string, std::string>, bool> known;
        const auto encloses = [&](const std::string& outer, const std::string& inner) {
            const auto [entry, is_new] = known.try_emplace({outer, inner});
            const auto& [all, some] = std::tie(members[outer], members[inner]);
            if (is_new)
                entry->second =
                    all.size() > some.size() && std::includes(all.begin(), all.end(), some.begin(), some.end());
            return entry->second;
        };
        const auto rank = [&](const std::string& iname) {
            return block_order.contains(iname) ? block_order.at(iname) : block_order.size() + domains_.position(iname);
        };
        for (auto& draft : drafts_) {
            std::vector<std::string>& nest = draft.instruction.inames;
            if (draft.statement != nullptr)
                for (const auto& loop : draft.statement->loops)
                    if (draft.inames.contains(loop.first.text)) nest.push_back(loop.first.text);
            std::vector<std::string> rest;
            std::copy_if(draft.inames.begin(), draft.inames.end(), std::back_inserter(rest),
                         [&](const auto& iname) { return !contains(nest, iname); });
            const auto key = [&](const std::string& iname) {
                const auto block = draft.instruction.blocks.find(iname);
                return std::pair(
                    block == draft.instruction.blocks.end() ? std::numeric_limits<int>::max() : block->second,
                    rank(iname));
            };
            std::sort(rest.begin(), rest.end(), [&](const auto& a, const auto& b) { return key(a) < key(b); });
            while (!rest.empty()) {
                const auto next = std::find_if(rest.begin(), rest.end(), [&](const std::string& iname) {
                    return draft.instruction.blocks.contains(iname) ||
                           !any_of(rest, [&](const std::string& other) { return encloses(other, iname); });
                });
                nest.push_back(*next);
                rest.erase(next);
            }
        }
    }

    void finish(Draft& draft) {
        Instruction& instruction = draft.instruction;
        add_points(instruction, domains_.points_of(draft.inames), kernel_);
        if (!instruction.targets.empty()) domains_.warn_of_dropped_points(draft.inames, instruction.where);
        for (const auto& condition : conditions_of(draft)) add_condition(instruction, condition);
        append_with_reductions(std::move(instruction), kernel_, domains_, ids_);
    }

    ir::Kernel kernel_;
    KernelSyntax syntax_;
    DomainTree domains_;
    std::vector<Draft> drafts_;
    NameSet ids_;
    std::map<std::string, std::vector<std::size_t>> writers_;
};

}  // namespace

ir::Kernel build_kernel(const KernelSyntax& syntax) {
    return KernelBuilder(syntax).build();
}

}  // namespace polyc::parse
