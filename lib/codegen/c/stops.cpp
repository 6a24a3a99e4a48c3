#include "codegen/c/stops.h"

#include "codegen/loop_ir/effects.h"

#include <limits>

namespace polyc::codegen {
namespace {

// In statements that are run.
constexpr double short_work = 1 << 22;
constexpr double light_iteration = 1 << 10;

/// Infinite if it is not known.
double most_iterations(const ir::Expr& low, const ir::Expr& end, const ir::Ranges& ranges) {
    const auto& args = end->args;
    if (end->op == ir::Op::Minimum)
        return std::min(most_iterations(low, args[0], ranges), most_iterations(low, args[1], ranges));
    const ir::Expr length = end - low;
    const auto most = range_of(is_index(length) ? simplify(length, ranges) : length, ranges).high;
    return most ? std::max(static_cast<double>(*most), 1.0) : std::numeric_limits<double>::infinity();
}

double most_work(const Block& block, const ir::Ranges& ranges) {
    double total = 0;
    for (const auto& statement : block) {
        double work = 1;
        for (const Block* inner : inner_blocks(statement)) work += most_work(*inner, ranges);
        const auto* loop = std::get_if<For>(&statement.action);
        total += loop == nullptr || loop->is_simd ? work : work * most_iterations(loop->low, loop->end, ranges);
    }
    return total;
}

/// Whether a subscript is the iname, scaled and shifted.
bool advances_with(const ir::Expr& index, const std::string& iname) {
    if (index->op == Op::Variable) return index->name == iname;
    const bool is_linear = index->op == Op::Add || index->op == Op::Subtract || index->op == Op::Multiply ||
                           index->op == Op::Negate || index->op == Op::Cast || index->op == Op::InRange ||
                           index->op == Op::Resized || index->op == Op::Checked;
    return is_linear && any_of(index->args, [&](const ir::Expr& arg) { return advances_with(arg, iname); });
}

bool walks_an_array(const For& loop) {
    bool found = false;
    const auto search = [&](const ir::Expr& node) {
        found = found || (node->op == ir::Op::Element &&
                          any_of(node->args, [&](const ir::Expr& index) { return advances_with(index, loop.iname); }));
    };
    for (const auto& statement : loop.body)
        visit_statements(statement, [&](const Statement& inner) {
            visit_expressions(inner, [&](const ir::Expr& expr) { visit(expr, search); });
        });
    return found;
}

}  // namespace

StopTest stop_test_for(const For& loop, const ir::Ranges& ranges) {
    const double iteration = most_work(loop.body, ranges);
    if (iteration * most_iterations(loop.low, loop.end, ranges) <= short_work) return StopTest::None;
    if (iteration > light_iteration) return StopTest::EachIteration;
    return loop.is_unrolled || walks_an_array(loop) ? StopTest::None : StopTest::EachStretch;
}

}  // namespace polyc::codegen
