#include "codegen/c/passes/passes.h"

#include <span>

#include "codegen/loop_ir/effects.h"
#include "codegen/lowering/instructions.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

bool is_meeting(const Statement& statement) {
    return effects_of(statement).meeting != Effects::Meeting::None;
}

bool holds_meeting(const Statement& statement) {
    bool found = false;
    visit_statements(statement, [&](const Statement& inner) { found = found || is_meeting(inner); });
    return found;
}

void drop_barriers(Block& block) {
    std::erase_if(block, is_meeting);
    for (auto& statement : block)
        for (Block* inner : inner_blocks(statement)) drop_barriers(*inner);
}

class ThreadLoops {
  public:
    explicit ThreadLoops(FunctionState& state) : state_(state), function_(state.function) {
        for (std::size_t axis = schedule::first_thread_axis; axis < schedule::axis_count; ++axis)
            if (function_.launch.uses(axis)) axes_.push_back(axis);
    }

    void run() {
        if (axes_.empty()) return drop_barriers(function_.body);
        uses_ = uses_in(function_.body);
        function_.body = split(std::move(function_.body));
    }

  private:
    using Counts = std::map<std::string, std::size_t>;

    static Counts uses_in(std::span<const Statement> statements) {
        Counts counts;
        const auto count = [&](const Expr& node) {
            if (node->op == Op::Variable || node->op == Op::Element) ++counts[node->name];
        };
        for (const auto& statement : statements)
            visit_statements(statement, [&](const Statement& inner) {
                visit_expressions(inner, [&](const Expr& expr) { visit(expr, count); });
            });
        return counts;
    }

    /// The first axis goes innermost.
    Block in_loops(const std::vector<std::size_t>& axes, Block body) const {
        for (const std::size_t axis : axes)
            if (!body.empty())
                body = {
                    {For{axis_index(axis), ir::integer(0), function_.launch.extents[axis], false, std::move(body)}}};
        return body;
    }

    Block split(Block block) {
        Block result;
        for (auto next = block.begin(); next != block.end();) {
            const auto meeting = std::find_if(next, block.end(), holds_meeting);
            append(result, in_loops(axes_, without_lasting_variables({next, meeting})));
            if (meeting == block.end()) break;
            if (const auto* reduce = std::get_if<AllReduce>(&meeting->action)) append(result, combine(*reduce));
            for (Block* inner : inner_blocks(*meeting)) *inner = split(std::move(*inner));
            if (!is_meeting(*meeting)) result.push_back(std::move(*meeting));
            next = meeting + 1;
        }
        return result;
    }

    Block without_lasting_variables(std::span<Statement> stretch) {
        Counts inside = uses_in(stretch);
        Block result;
        for (auto& statement : stretch) {
            const auto* declare = std::get_if<Declare>(&statement.action);
            if (declare == nullptr || inside[declare->storage.name] == uses_[declare->storage.name]) {
                result.push_back(std::move(statement));
                continue;
            }
            const Storage& storage = function_.per_thread.emplace_back(declare->storage);
            if (declare->value || declare->is_zeroed)
                result.push_back(
                    {Assign{local_cell(storage.name, storage.type), declare->value ? declare->value : ir::integer(0)}});
        }
        return result;
    }

    Block combine(const AllReduce& reduce) const {
        std::vector<std::size_t> members;
        std::vector<std::size_t> groups;
        for (const std::size_t axis : axes_)
            (variables_in(reduce.group.member).contains(axis_index(axis)) ? members : groups).push_back(axis);
        const Expr& own = reduce.cells[0];
        const Storage storage{state_.new_name(own->name + "_total"), known_type(own->type)};
        const Expr total = local_cell(storage.name, storage.type);
        const Expr folded =
            ir::make({.op = operator_of(reduce.step.reduction), .type = storage.type, .args = {total, own}});
        Block group = {{Declare{storage, identity(reduce.step.reduction, 0, storage.type)}}};
        append(group, in_loops(members, {{Assign{total, folded}}}));
        append(group, in_loops(members, {{Assign{own, total}}}));
        return in_loops(groups, std::move(group));
    }

    FunctionState& state_;
    DeviceFunction& function_;
    std::vector<std::size_t> axes_;  ///< Those with more than one thread.
    Counts uses_;                    ///< In the whole function.
};

}  // namespace

void run_threads_in_turn(FunctionState& state) {
    ThreadLoops(state).run();
}

}  // namespace polyc::codegen
