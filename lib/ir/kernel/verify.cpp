#include "ir/kernel/verify.h"

#include <cstdlib>

#include "support/limits.h"

namespace polyc::ir {
namespace {

class Verifier {
  public:
    Verifier(const Kernel& kernel, Stage stage) : kernel_(kernel), stage_(stage) {
        const auto note = [&](const Expr& node) { last_origin_ = std::max(last_origin_, node->origin.number); };
        for (const auto& instruction : (kernel.unscheduled ? *kernel.unscheduled : kernel).instructions)
            for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
                for (const auto& expr : *list) visit(expr, note);
    }

    void run() {
        subject_ = "the kernel";
        for (const auto& name : kernel_.arguments)
            require(kernel_.variables.contains(name) && kernel_.variable(name).role == Variable::Role::Argument,
                    "lists what is no argument:", name);
        for (const auto& name : kernel_.context().names())
            require(kernel_.is_parameter(name), "assumes something of what is no parameter:", name);
        for (const auto& [name, variable] : kernel_.variables) check_variable(name, variable);
        for (const auto& instruction : kernel_.instructions) check_instruction(instruction);
        for (const auto& [accumulator, steps] : steps_) check_steps(accumulator, steps);
    }

  private:
    using Kind = Instruction::Kind;

    void require(bool holds, std::string_view complaint, std::string_view name = {}) const {
        if (holds) return;
        fail_internal(cat("the IR of '{}' is broken: {} {}{}", kernel_.name, subject_, complaint,
                          name.empty() ? "" : cat(" '{}'", name)));
    }

    void check_variable(const std::string& name, const Variable& variable) {
        subject_ = cat("the variable '{}'", name);
        const bool is_argument = variable.role == Variable::Role::Argument;
        require(variable.name == name, "calls itself", variable.name);
        require(!kernel_.inames.contains(name), "is also an iname");
        require(!is_argument || contains(kernel_.arguments, name), "is missing from the arguments");
        require((is_argument || !variable.payload.holds<ArgumentFacts>()) &&
                    (variable.is_temporary() || !variable.payload.holds<TemporaryFacts>()) &&
                    (variable.role == Variable::Role::Table) == variable.payload.holds<TableFacts>(),
                "has the payload of another role");
        require(variable.type_variable.empty() || kernel_.type_variables.contains(variable.type_variable),
                "has the unknown type variable", variable.type_variable);
        for (const auto& alias : variable.argument().may_alias)
            require(kernel_.variables.contains(alias), "may alias the unknown", alias);
        require(variable.axes.empty() || variable.axes.size() == variable.shape.size(), "has axes of another rank");
        require(variable.temporary().copy_axes <= variable.shape.size(), "has more axes of copies than axes");
        for (const auto& extent : variable.shape) {
            require(extent || variable.is_temporary(), "has an axis with no extent");
            if (!extent) continue;
            for (const auto& size : variables_in(extent))
                require(kernel_.is_parameter(size), "has a shape that uses what is no parameter:", size);
        }
    }

    void check_instruction(const Instruction& instruction) {
        subject_ = cat("the instruction '{}'", instruction.id);
        for (const auto& id : instruction.depends_on)
            require(earlier_.contains(id), "depends on what does not come before it:", id);
        require(earlier_.insert(instruction.id).second, "has the id of another");
        check_form(instruction);

        NameSet scope;
        for (const auto& iname : instruction.inames)
            require(kernel_.inames.contains(iname) && scope.insert(iname).second,
                    "has an unknown or repeated iname:", iname);
        for (const auto& bound : instruction.bounds) scope.insert(bound->name);
        for (const auto& name : instruction.domain.names()) check_index(name, scope);
        check_stamp(instruction, scope);

        // A version may speak of the inames of the stamp, by their depth. A copy takes the stamps of those it stands
        // for.
        const std::size_t loops =
            instruction.stamp.empty() ? limits::loops_around_an_instruction : instruction.stamp.time.size() / 2;
        for (std::size_t depth = 0; depth < loops; ++depth) scope.insert(cat("@{}", depth));
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates,
                                 &instruction.bounds, &instruction.turn})
            for (const auto& expr : *list) check_expression(expr, scope);
    }

    void check_form(const Instruction& instruction) {
        const bool is_assignment = instruction.kind == Kind::Assign;
        require((is_assignment || !instruction.payload.holds<AssignmentFacts>()) &&
                    instruction.is_step() == instruction.payload.holds<StepFacts>(),
                "has the payload of another kind");
        require(instruction.targets.empty() != (is_assignment || instruction.is_step()),
                "has the wrong number of targets");
        require(instruction.values.size() ==
                    (is_assignment || instruction.kind == Kind::Update ? instruction.targets.size() : 0),
                "has the wrong number of values");
        for (const auto* list : {&instruction.targets, &instruction.bounds})
            for (const auto& cell : *list) require(cell->op == Op::Element, "has a target or a bound that is no cell");
        if (!instruction.is_step()) return;
        // The second half of a scan's targets only gets the total.
        const std::size_t accumulators = instruction.targets.size() / (instruction.step().is_scan ? 2 : 1);
        for (std::size_t i = 0; i < accumulators; ++i) steps_[instruction.targets[i]->name].insert(instruction.kind);
    }

    void check_stamp(const Instruction& instruction, NameSet scope) const {
        const Stamp& stamp = instruction.stamp;
        require(!stamp.empty() || kernel_.unscheduled, "has no stamp, though no transform made it");
        require(stamp.time.size() <= 2 * stamp.inames.size() + 1, "has a stamp that is longer than its loops");
        for (std::size_t i = 0; i < stamp.time.size(); i += 2)
            require(stamp.time[i]->op == Op::Integer, "has a stamp whose position is no number");
        for (const auto& condition : stamp.conditions) scope.merge(variables_in(condition));
        for (const auto& component : stamp.time) check_expression(component, scope);
    }

    void check_index(const std::string& name, const NameSet& scope) const {
        if (scope.contains(name) || is_rule_parameter(name)) return;
        require(kernel_.is_parameter(name), "uses what is neither its iname, its bound nor a parameter:", name);
        require(stage_ == Stage::Open || !kernel_.variable(name).argument().fixed_value, "still uses the fixed", name);
    }

    void check_expression(const Expr& expr, const NameSet& scope, bool is_version = false) const {
        visit(expr, [&](const Expr& node) {
            // That is how a version says which loops `assume_distinct` speaks of, if any.
            const bool is_promise =
                is_version && (node->op == Op::List || node->op == Op::Keyword || node->op == Op::None);
            require(is_promise || (node->op != Op::Reduce && node->op < Op::Exists),
                    "holds a node that belongs to another stage");
            require(node->origin.number <= last_origin_, "has an origin that the unscheduled kernel lacks");
            require(node->op == Op::Element || node->version.empty(), "has a version on what is no cell");
            if (node->op == Op::Variable) check_index(node->name, scope);
            if (node->op == Op::Element) check_cell(*node, scope);
            if (node->op != Op::Call || node->name.starts_with(user_function)) return;
            const LanguageFunction* function = find_function(node->name);
            require(function != nullptr && function->arity == node->args.size(), "has a wrong call of", node->name);
        });
        // An argument that its rule does not use is never read.
        visit(inline_rules(expr), [&](const Expr& node) {
            if (node->op == Op::Element && kernel_.variable(node->name).is_temporary())
                require(!node->version.empty(), "has no version for", node->name);
        });
    }

    void check_cell(const Node& cell, const NameSet& scope) const {
        require(kernel_.variables.contains(cell.name), "uses the unknown variable", cell.name);
        const Variable& variable = kernel_.variable(cell.name);
        require(cell.args.size() == variable.shape.size(), "has the wrong number of subscripts for", cell.name);
        for (const auto& part : cell.version) check_expression(part, scope, true);
    }

    void check_steps(const std::string& accumulator, const std::set<Kind>& steps) {
        subject_ = cat("the variable '{}'", accumulator);
        const Variable& variable = kernel_.variable(accumulator);
        require(variable.role == Variable::Role::Accumulator, "is reduced into, but is no accumulator");
        // A scan sets and reads its running accumulators in ways of its own.
        require(steps.size() == 3 || variable.temporary().is_running, "lacks a step of its reduction");
    }

    const Kernel& kernel_;
    Stage stage_;
    std::uint32_t last_origin_ = 0;
    std::string subject_;  ///< What is being checked.
    NameSet earlier_;      ///< The ids so far.
    std::map<std::string, std::set<Kind>> steps_;
};

}  // namespace

void verify(const Kernel& kernel, Stage stage) {
    if (!kernel.unlinked) Verifier(kernel, stage).run();
}

void verify_if_asked(const Kernel& kernel, Stage stage) {
    static const bool is_asked = [] {
        const char* value = std::getenv("POLYC_VERIFY");
        return value != nullptr && std::string_view(value) == "1";
    }();
    if (is_asked) verify(kernel, stage);
}

}  // namespace polyc::ir
