#include "codegen/cuda/passes/tensor_cores.h"

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;

// The thread (x, y) of a warp holds columns 2x and 2x + 1 of two rows of sums. Of the left factor it holds step x of
// the same rows, and of the right one step x of column y.
constexpr std::int64_t threads_along_x = 4;
constexpr std::int64_t threads_along_y = 8;
constexpr std::int64_t columns_per_thread = 2;

struct Product {
    std::string x;  ///< The inames on l.0 and l.1.
    std::string y;
    Expr left;
    Expr right;
    FixedLoop reduced;
    FixedLoop rows;  ///< A step that only the left factor uses. They are taken in pairs.
};

bool has_length(const FixedLoop& loop, std::int64_t length) {
    return loop.first == 0 && loop.last == length - 1;
}

bool uses(const Expr& expr, const std::string& iname) {
    return variables_in(expr).contains(iname);
}

/// Whether any thread of the block can work it out for another.
bool is_common_knowledge(const Expr& factor, const FunctionState& state) {
    bool is_common = true;
    visit(factor, [&](const Expr& node) {
        if (node->op != Op::Element) return;
        const bool is_shared = state.kernel.variable(node->name).space == ir::AddressSpace::Local ||
                               !state.program.written.contains(node->name);
        is_common = is_common && is_shared && all_of(node->args, ir::is_affine);
    });
    return is_common;
}

std::optional<Product> as_product(std::size_t index, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
                                  const FunctionState& state) {
    const Instruction& update = state.kernel.instructions[index];
    const schedule::Launch& launch = state.function.launch;
    const auto& axes = state.plan.placements[index].axes;
    Product product{axes[schedule::first_thread_axis], axes[schedule::first_thread_axis + 1]};
    if (update.kind != Instruction::Kind::Update || update.step().reduction != ir::Reduction::Sum ||
        update.step().combiner || !update.predicates.empty() || !update.bounds.empty() || product.x.empty() ||
        product.y.empty())
        return std::nullopt;
    const Expr& sum = update.targets[0];
    if (state.kernel.variable(sum->name).type != Type::F64 || !state.plan.reduction_axes(sum->name).empty() ||
        launch.threads(0) != threads_along_x || launch.threads(1) % threads_along_y != 0 ||
        !is_integer(launch.bases.at(product.x), 0) || !is_integer(launch.bases.at(product.y), 0) ||
        !has_length(lanes, columns_per_thread) || !uses(sum, lanes.iname))
        return std::nullopt;

    const Expr value = state.typer.value_as(update.values[0], Type::F64);
    if (value->op != Op::Multiply || !is_common_knowledge(value, state)) return std::nullopt;
    const bool is_swapped = uses(value->args[0], product.x);
    product.left = value->args[is_swapped ? 1 : 0];
    product.right = value->args[is_swapped ? 0 : 1];
    if (uses(product.left, product.x) || uses(product.left, lanes.iname) || uses(product.right, product.y))
        return std::nullopt;
    for (const auto& step : steps) {
        if (!uses(sum, step.iname) && has_length(step, threads_along_x)) product.reduced = step;
        if (uses(sum, step.iname) && !uses(product.right, step.iname) && step.first == 0 && step.last % 2 == 1)
            product.rows = step;
    }
    if (product.reduced.iname.empty() || product.rows.iname.empty()) return std::nullopt;
    return product;
}

/// Where every thread has all of its steps and lanes to do. That is the same for the whole block.
Set where_whole(std::size_t index, std::vector<FixedLoop> loops, const FunctionState& state) {
    const schedule::Launch& launch = state.function.launch;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::string& iname = state.plan.placements[index].axes[schedule::first_thread_axis + axis];
        if (iname.empty()) continue;
        const std::int64_t base = launch.bases.at(iname)->integer;
        loops.push_back({iname, base, base + launch.threads(axis) - 1});
    }
    Set all;
    NameSet names;
    for (const auto& loop : loops) {
        all = all & between(loop.first, Affine::name(loop.iname), loop.last);
        names.insert(loop.iname);
    }
    return (Set() - (all - state.kernel.instructions[index].domain).without(names)).simplified();
}

Block lower_product(const Instruction& update, const Product& product, const FixedLoop& lanes, const Scope& scope) {
    FunctionState& state = scope.state();
    const auto at = [&](const Expr& typed, const ir::Substitution& values) {
        return polish(substitute(typed, values), update, scope);
    };
    const auto row = [&](std::int64_t which) {
        return ir::integer(2) * ir::variable(product.rows.iname) + ir::integer(which);
    };
    const Expr x = ir::variable(product.x);
    const Expr column = make(Op::Modulo, {ir::variable(product.y), ir::integer(threads_along_y)});
    const Expr width = ir::integer(columns_per_thread);

    std::vector<Expr> arguments;
    std::vector<Expr> sums;
    for (const std::int64_t which : {0, 1}) {
        arguments.push_back(at(product.left, {{product.rows.iname, row(which)}, {product.reduced.iname, x}}));
        for (std::int64_t lane = 0; lane < columns_per_thread; ++lane)
            sums.push_back(at(state.typer.cell(update.targets[0]),
                              {{product.rows.iname, row(which)}, {lanes.iname, ir::integer(lane)}}));
    }
    arguments.push_back(at(product.right, {{product.reduced.iname, x},
                                           {product.x, make(Op::FloorDivide, {column, width})},
                                           {lanes.iname, make(Op::Modulo, {column, width})}}));
    append(arguments, sums);
    const Storage results{state.new_name("sums"), Type::F64, {}, std::ssize(sums)};
    Block block = {{Declare{results, intrinsic(Intrinsic::WarpProduct, arguments, Type::F64)}}};
    for (std::int64_t i = 0; i < results.lanes; ++i)
        block.push_back({Assign{sums[i], ir::make({.op = Op::Lane,
                                                   .type = Type::F64,
                                                   .args = {local_cell(results.name, Type::F64), ir::integer(i)}})}});
    state.count_statements(scope.copies(), update.where);
    return block;
}

}  // namespace

std::optional<Block> multiply_on_tensor_cores(std::size_t instruction, const std::vector<FixedLoop>& steps,
                                              const FixedLoop& lanes, const Scope& scope) {
    const FunctionState& state = scope.state();
    const auto product = as_product(instruction, steps, lanes, state);
    if (!product) return std::nullopt;
    std::vector<FixedLoop> loops = steps;
    loops.push_back(lanes);
    const Set whole = where_whole(instruction, loops, state);
    if (!scope.is_possible(whole)) return std::nullopt;

    loops.pop_back();
    std::erase_if(loops, [&](const FixedLoop& loop) { return loop.iname == product->reduced.iname; });
    Scope inner = scope.where(whole);
    for (auto& loop : loops) {
        if (loop.iname == product->rows.iname) loop.last /= 2;
        inner = inner.inside(loop.iname, ir::integer(loop.first), ir::integer(loop.last), true);
    }
    Block block = lower_product(state.kernel.instructions[instruction], *product, lanes, inner);
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
        block = {{For{loop->iname, ir::integer(loop->first), ir::integer(loop->last + 1), true, std::move(block)}}};
    if (scope.is_certain(whole)) return block;
    return branch(scope.test(whole), std::move(block), vectorize(instruction, steps, lanes, scope));
}

}  // namespace polyc::codegen
