#include "parse/build_kernel.h"

#include <span>
#include <utility>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/shapes.h"
#include "parse/kernel_calls.h"
#include "parse/names.h"
#include "parse/nesting.h"
#include "parse/reductions.h"
#include "parse/text/lexer.h"

namespace polyc::parse {
namespace {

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
    KernelBuilder(const KernelSyntax& syntax, const Callees& callees)
        : kernel_{.name = syntax.name.text, .where = syntax.name.where},
          callees_(callees),
          syntax_(resolve_names(syntax, kernel_, callees)),
          domains_(syntax_.domains, kernel_) {}

    ir::Kernel build() {
        for (const auto& assumption : syntax_.assumptions)
            located_at(assumption.where, [&] {
                kernel_.add_assumption(constraints_to_set(assumption.constraints), assumption.where.text(),
                                       assumption.where);
                if (kernel_.context().is_empty())
                    refuse({}, cat("no value of the parameters meets '{}'{}", assumption.where.text(),
                                   kernel_.assumptions.size() > 1 ? " and the assumptions before it" : ""));
            });
        ir::assume_declared_shapes(kernel_);
        draft_instructions();
        find_inames();
        find_dependencies();
        for (std::size_t i = 0; i < syntax_.branchings.size(); ++i) hold_conditions(static_cast<int>(i));
        nest_inames();
        const UserLoops loops = user_loops();
        for (auto& draft : drafts_) located_at(draft.instruction.where, [&] { finish(draft, loops); });
        ir::infer_shapes(kernel_);
        return std::move(kernel_);
    }

    std::vector<std::string> indexed_arrays() const { return keys(syntax_.indexed_shapes); }

  private:
    struct Draft {
        Instruction instruction;
        const Statement* statement = nullptr;
        ForBlocks loops;
        NameSet inames;
        Mentions mentions;
        NameSet own_reads;  ///< Without those of its conditions.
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
        for (const auto& [branching, arm] : draft.instruction.enclosure.arms) add_arm(branching, arm, true);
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
            Draft draft{.statement = &statement, .loops = statement.loops};
            AnalysisBudget::check();
            Instruction& instruction = draft.instruction;
            instruction = {.id = options.id.where ? options.id.text : claim_id(options.id_prefix, ids_),
                           .kind = statement.kind,
                           .tags = options.tags,
                           .enclosure = {.arms = statement.arms},
                           .where = statement.where};
            if (options.is_atomic && statement.kind == Instruction::Kind::Assign)
                instruction.edit_assignment().is_atomic = true;
            for (const auto& target : statement.targets) {
                instruction.targets.push_back(target.swept ? make_slice(target.swept, target.cell, target.cell->where)
                                                           : target.cell);
                if (statement.is_initializer) initializers_[target.cell->name] = instruction.id;
                if (!statement.is_initializer) add_once(writers_[target.cell->name], drafts_.size());
            }
            if (statement.value) instruction.values.push_back(statement.value);
            draft.own_reads = variables_read(instruction);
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
        if (!variable.is_temporary() || !variable.shape.empty() || initializers_.contains(name)) return {};
        std::optional<NameSet> common;
        for (const std::size_t writer : writers_[name]) {
            const Draft& draft = drafts_[writer];
            if (draft.own_reads.contains(name)) continue;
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
                if (draft.inames.contains(iname.text)) draft.instruction.enclosure.blocks[iname.text] = block;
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
        return any_of(draft.instruction.enclosure.arms, [&](const auto& arm) { return arm.first == branching; });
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

    /// The instruction that a reader of the variable waits for by itself, if there is one. To those outside it, an
    /// `in_order` block is one writer.
    const Draft* single_writer(const std::string& name, const Draft& reader) {
        const std::vector<std::size_t>& writers = writers_[name];
        if (writers.empty()) return nullptr;
        const Draft& last = drafts_[writers.back()];
        const int sequence = last.statement->sequence;
        if (sequence == 0) return writers.size() == 1 ? &last : nullptr;
        const auto is_in_it = [&](std::size_t writer) { return drafts_[writer].statement->sequence == sequence; };
        return reader.statement->sequence != sequence && all_of(writers, is_in_it) ? &last : nullptr;
    }

    void wait_for_initializers(Draft& draft) const {
        if (initializers_.empty() || draft.statement->is_initializer) return;
        NameSet used = reads_of(draft);
        for (const auto& target : draft.statement->targets) used.insert(target.cell->name);
        for (const auto& name : used)
            if (initializers_.contains(name)) draft.instruction.depends_on.push_back(initializers_.at(name));
    }

    void find_dependencies() {
        std::map<int, std::string> latest;  // By `in_order` block.
        for (auto& draft : drafts_) {
            Instruction& instruction = draft.instruction;
            if (const int sequence = draft.statement->sequence; sequence != 0)
                if (const std::string before = std::exchange(latest[sequence], instruction.id); !before.empty())
                    instruction.depends_on.push_back(before);
            wait_for_initializers(draft);
            for (const auto& pattern : draft.statement->options.dependencies)
                add_written_dependency(instruction, pattern);
            if (draft.statement->options.dependencies_are_final) continue;
            AnalysisBudget::check();
            for (const auto& name : reads_of(draft)) {
                const Draft* found = single_writer(name, draft);
                if (found == nullptr) continue;
                const Draft& writer = *found;
                // A condition is tested before its arms run, so it does not wait for a writer in them.
                const bool only_tests_it =
                    !draft.own_reads.contains(name) && any_of(instruction.enclosure.arms, [&](const auto& arm) {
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
        AnalysisBudget::check();
        Branching& branching = syntax_.branchings[index];
        const auto may_change = [&](const std::string& name) {
            return writers_[name].size() > 1 ||
                   any_of(writers_[name], [&](std::size_t writer) { return is_inside(drafts_[writer], index); });
        };
        for (int arm = 0; arm < std::ssize(branching.conditions); ++arm) {
            const Expr& condition = branching.conditions[arm];
            const bool is_unstable = branching.loop_end != ir::LoopEnd::None || has_node(condition, Op::Reduce) ||
                                     any_of(reads_of(condition), may_change);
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
        Draft held{.loops = branching.loops, .held_condition = std::pair(index, arm)};
        held.instruction = {.id = claim_id(name, ids_),
                            .targets = {ir::element(name, {}, condition->where)},
                            .values = {condition},
                            .enclosure = {.arms = branching.arms},
                            .where = condition->where};
        for (const auto& [iname, block] : branching.loops) {
            held.instruction.enclosure.blocks[iname.text] = block;
            held.inames.insert(iname.text);
        }
        for (const auto& test : conditions_of(held)) held.mentions.add(test, kernel_);
        held.mentions.add(condition, kernel_);
        held.inames.insert(held.mentions.free.begin(), held.mentions.free.end());
        if (branching.loops.empty())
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
        if (branching.loop_end != ir::LoopEnd::None) {
            add_latch(branching, held);
            for (const std::size_t member : body)
                drafts_[member].instruction.depends_on.push_back(drafts_.back().instruction.id);
        }
        writers_[name] = {drafts_.size()};
        drafts_.push_back(std::move(held));
    }

    /// Keeps the condition of a `while` false once it has failed. See schedule/meaning/exits.h.
    void add_latch(const Branching& branching, Draft& test) {
        const Location where = test.instruction.where;
        const std::string& iname = branching.loops.back().first.text;
        const auto names_turn = [&](const Draft& draft) { return draft.mentions.free.contains(iname); };
        if (branching.loop_end == ir::LoopEnd::Endless && any_of(drafts_, names_turn))
            refuse(where, cat("'{}' is this loop's own; to count its turns, write 'for INAME while ...'", iname));
        const std::string name = kernel_.fresh_name("going");
        kernel_.variables[name] = {.name = name,
                                   .role = ir::Variable::Role::Temporary,
                                   .type = Type::Bool,
                                   .where = where,
                                   .payload = ir::TemporaryFacts{.loop_end = branching.loop_end}};
        const Expr going = ir::element(name, {}, where);
        Draft start = test;
        start.instruction.id = claim_id(name, ids_);
        start.instruction.targets = {going};
        start.instruction.values = {ir::boolean(true)};
        start.instruction.enclosure.blocks.erase(iname);
        start.inames.erase(iname);
        start.loops.pop_back();
        Draft latch = test;
        latch.instruction.id = claim_id(name, ids_);
        latch.instruction.targets = {going};
        latch.instruction.values = test.instruction.targets;
        latch.instruction.depends_on = {test.instruction.id};
        test.instruction.depends_on.push_back(start.instruction.id);
        test.instruction.values = {make(Op::And, {going, test.instruction.values[0]}, where)};
        writers_[name] = {drafts_.size(), drafts_.size() + 1};
        drafts_.push_back(std::move(start));
        drafts_.push_back(std::move(latch));
    }

    void nest_inames() {
        std::vector<LoopUser> users;
        for (const auto& draft : drafts_) {
            AnalysisBudget::check();
            LoopUser& user = users.emplace_back(LoopUser{.inames = draft.inames});
            for (const auto& name : reads_of(draft))
                if (NameSet loops = inames_of_writers(name); !loops.empty()) user.scalar_loops.insert(std::move(loops));
            for (const auto& loop : draft.loops)
                if (draft.inames.contains(loop.first.text)) user.blocks.push_back(loop.first.text);
        }
        const auto nests = nest_loops(users, domains_);
        for (std::size_t i = 0; i < drafts_.size(); ++i) drafts_[i].instruction.inames = nests[i];
    }

    UserLoops user_loops() {
        UserLoops loops;
        for (const auto& draft : drafts_) loops.of_instruction[draft.instruction.id] = draft.inames;
        for (const auto& name : keys(kernel_.variables)) loops.of_scalar[name] = inames_of_writers(name);
        for (const auto& [name, writers] : writers_)
            if (!writers.empty()) loops.written.insert(name);
        return loops;
    }

    void finish(Draft& draft, const UserLoops& loops) {
        AnalysisBudget::check();
        Instruction& instruction = draft.instruction;
        add_points(instruction, domains_.points_of(draft.inames), kernel_);
        if (!instruction.targets.empty()) domains_.warn_of_dropped_points(draft.inames, instruction.where);
        for (const auto& condition : conditions_of(draft)) add_condition(instruction, condition);
        const std::size_t first = kernel_.instructions.size();
        if (const Expr value = draft.statement != nullptr ? draft.statement->value : nullptr;
            value && value->op == Op::Call && callees_.contains(value->name)) {
            append_call(instruction, *callees_.at(value->name), kernel_, domains_, loops, ids_);
        } else {
            append_with_reductions(std::move(instruction), kernel_, domains_, loops, ids_);
        }
        if (draft.statement == nullptr) return;
        for (const auto& item : draft.statement->options.duplicates)
            if (!is_swept(item.text.substr(0, item.text.find("->")), *draft.statement)) duplicate_iname(item, first);
    }

    /// Such an iname opens no loop, so there is none to duplicate.
    static bool is_swept(const std::string& iname, const Statement& statement) {
        const auto lists_it = [&](const Expr& inames) { return inames && variables_in(inames).contains(iname); };
        return any_of(statement.targets, [&](const Target& target) { return lists_it(target.swept); }) ||
               (statement.value &&
                has_node(statement.value, [&](const Expr& node) { return is_slice(node) && lists_it(node->args[0]); }));
    }

    /// Gives the instructions from `first` on a loop of their own, as an item of `dup=` asks.
    void duplicate_iname(const Name& item, std::size_t first) {
        const std::size_t arrow = item.text.find("->");
        const std::string iname = item.text.substr(0, arrow);
        const std::string copy = arrow == std::string::npos ? kernel_.fresh_name(iname) : item.text.substr(arrow + 2);
        const std::span own = std::span(kernel_.instructions).subspan(first);
        if (!any_of(own, [&](const Instruction& one) { return one.has_iname(iname); }))
            refuse(item.where, cat("this instruction has no iname '{}' to duplicate", iname));
        if (!is_identifier(copy) || kernel_.has_name(copy))
            refuse(item.where, cat("'{}' cannot be a name, or is already in use", copy));
        kernel_.inames[copy] = {.where = item.where};
        for (auto& instruction : own) {
            std::replace(instruction.inames.begin(), instruction.inames.end(), iname, copy);
            instruction.enclosure.blocks.erase(iname);
            instruction.domain =
                instruction.domain.renamed([&](const auto& name) { return name == iname ? copy : name; });
            instruction.rewrite([&](const Expr& expr) { return substitute(expr, {{iname, ir::variable(copy)}}); });
        }
    }

    ir::Kernel kernel_;
    const Callees& callees_;
    KernelSyntax syntax_;
    DomainTree domains_;
    std::vector<Draft> drafts_;
    NameSet ids_;
    std::map<std::string, std::vector<std::size_t>> writers_;  ///< Without the initializers.
    std::map<std::string, std::string> initializers_;          ///< Ids, by variable.
};

}  // namespace

ir::Kernel build_kernel(const KernelSyntax& syntax, const Callees& callees) {
    KernelBuilder builder(syntax, callees);
    ir::Kernel kernel = builder.build();
    if (builder.indexed_arrays().empty()) return kernel;
    KernelSyntax shaped = syntax;
    for (const auto& name : builder.indexed_arrays()) {
        const ir::Variable& array = kernel.variable(name);
        shaped.indexed_shapes[name] = array.shape;
        if (std::any_of(array.shape.begin() + 1, array.shape.end(),
                        [&](const Expr& extent) { return extent->name.starts_with(name + "_shape_"); }))
            refuse(array.where, cat("indexof needs the shape of '{}', so declare it", name));
    }
    kernel = KernelBuilder(shaped, callees).build();
    for (const auto& [name, shape] : shaped.indexed_shapes)
        if (!same(shape, kernel.variable(name).shape))
            refuse(kernel.variable(name).where, cat("the shape of '{}' depends on indexof, so declare it", name));
    return kernel;
}

}  // namespace polyc::parse
