#include "codegen/cuda/matrices/tensor_cores.h"

#include "codegen/cuda/matrices/fragments.h"
#include "codegen/loop_ir/effects.h"
#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"
#include "schedule/planning.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::integer;

Set where_whole(std::size_t index, const FixedLoops& loops, const FunctionState& state) {
    return where_throughout(state.kernel.instructions[index].domain, index, loops, state);
}

/// A warp keeps all of its left fragments, and goes through the right ones.
Block multiply_in_warps(Product product, const Scope& outside) {
    FunctionState& state = outside.state();
    add_once(state.function.matrix_shapes, {product.factors->type});
    // One load brings the right fragments of two products.
    std::optional<FixedLoop> pair;
    if (!product.right_steps.empty() && product.right_steps.back().first == 0 &&
        product.right_steps.back().length() % 2 == 0) {
        FixedLoop& groups = product.right_steps.back();
        pair = {state.new_name(groups.iname + "_of_pair"), 0, 1};
        groups.last /= 2;
        for (Expr* expr : {&product.sum, &product.right})
            *expr = substitute(*expr,
                               {{groups.iname, integer(2) * ir::variable(groups.iname) + ir::variable(pair->iname)}});
    }
    const Scope scope = inside(outside, product.shared_steps);
    Block body;
    const Expr left = load_left_fragments(product, product.left_steps, scope, body);
    const Scope for_right = inside(scope, product.right_steps);
    Block with_right;
    const Expr right = load_right_fragment(product, pair, for_right, with_right);
    const Scope for_both = inside(for_right, product.left_steps);
    Block products;
    for (std::int64_t which = 0; which < (pair ? 2 : 1); ++which) {
        const Expr sums = product.strip({{pair ? pair->iname : "", integer(which)}}, "", for_both);
        products.push_back(perform(product.factors->needs ? Intrinsic::MultiplyInWarp : Intrinsic::MultiplyDoubles,
                                   {integer(which), sums, left, right}));
    }
    state.count_statements(for_both.copies(), product.update->where);
    append(with_right, unrolled(product.left_steps, std::move(products)));
    append(body, unrolled(product.right_steps, std::move(with_right)));
    return unrolled(product.shared_steps, std::move(body));
}

Block multiply_all_in_warps(const std::vector<Product>& products, const Scope& scope) {
    Block block;
    for (const auto& product : products) append(block, multiply_in_warps(product, scope));
    return block;
}

[[noreturn]] void refuse_groups(const Product& product, const std::string& reason) {
    Refusal({}, cat("this sum does not fit wgmma: {}", reason))
        .note(product.update->where, "this is the sum")
        .help(R"(mend that, or pass instruction="mma.sync", which takes any layout but is slower)")
        .raise();
}

/// The loop over the columns of one wgmma, which it takes out of the right factor's steps.
std::optional<FixedLoop> take_columns(Product& product, bool has_partial_sums, FunctionState& state) {
    constexpr std::int64_t most_columns = 256;
    if (product.right_steps.empty()) return std::nullopt;
    FixedLoop groups = product.right_steps.back();
    product.right_steps.pop_back();
    const std::int64_t columns = product_columns * groups.length();
    const bool is_integer_shape = columns <= 32 || columns % 16 == 0;
    if (columns > most_columns || groups.first != 0 || (product.factors->sums == Type::I32 && !is_integer_shape))
        refuse_groups(product, cat("it has no form with the {} columns of '{}'", columns, groups.iname));
    if (!has_partial_sums || columns <= most_columns / 2 || groups.length() % 2 != 0) return groups;
    // There is only room for half of the sums a second time.
    const FixedLoop half{state.new_name(groups.iname + "_half"), 0, 1};
    groups.last /= 2;
    for (Expr* expr : {&product.sum, &product.right})
        *expr = substitute(
            *expr, {{groups.iname, integer(groups.length()) * ir::variable(half.iname) + ir::variable(groups.iname)}});
    product.right_steps.push_back(half);
    return groups;
}

Block in_background(Block products, const Expr& sums) {
    const Statement pin = perform(Intrinsic::Pin, {local_cell(sums->name, type_of(sums))});
    Block block = {pin, perform(Intrinsic::BeginProducts)};
    append(block, products);
    append(block, Block{perform(Intrinsic::CommitProducts), perform(Intrinsic::AwaitProducts, {integer(0)}), pin});
    return block;
}

/// With 8-bit floats, wgmma keeps only about 14 bits of a running sum, which would lose most of a long sum's terms. So
/// each tile's terms are added up apart, and then join the sums in f32.
Block through_partial_sums(const Product& product, const FixedLoops& steps, const std::optional<FixedLoop>& groups,
                           const std::function<Statement(const Expr&)>& multiply, const Scope& scope) {
    const NameSet picks_sums = variables_in(product.sum);
    const FixedLoops outer = filtered(steps, [&](const FixedLoop& step) { return picks_sums.contains(step.iname); });
    const FixedLoops terms = filtered(steps, [&](const FixedLoop& step) { return !picks_sums.contains(step.iname); });
    const FixedLoops cells = {groups.value_or(FixedLoop{scope.state().new_name("group"), 0, 0}), product.row,
                              product.column};
    const Storage partial{scope.state().new_name("partial"), Type::F32, {cells[0].length(), 2, 2}};
    const Expr first = local_cell(partial.name, partial.type, {integer(0), integer(0), integer(0)});
    Block block = {{Declare{.storage = partial, .is_zeroed = true}}};
    append(block,
           in_background(
               unrolled(terms, {multiply(intrinsic(Intrinsic::Strip, {first, integer(4), integer(2), integer(1)}))}),
               first));
    const Expr sum = product.at(product.sum, {}, knowing(knowing(scope, outer), cells));
    const Expr part = with_args(first, mapped(cells, [](const FixedLoop& loop) { return ir::variable(loop.iname); }));
    append(block, unrolled(cells, {{Assign{sum, with_type(make(Op::Add, {sum, part}), Type::F32)}}}));
    return unrolled(outer, std::move(block));
}

/// Whether a sum gets nothing but the terms of these loops.
bool holds_all_terms(std::size_t update, const FixedLoops& loops, const FunctionState& state) {
    const ir::Instruction& product = state.kernel.instructions[update];
    return all_of(state.plan.accesses.at(product.targets[0]->name), [&](const ir::Access& access) {
        const ir::Instruction& step = state.kernel.instructions[access.instruction];
        if (!access.is_write || access.instruction == update) return true;
        return step.kind != ir::Instruction::Kind::Update && all_of(product.inames, [&](const std::string& iname) {
                   return step.has_iname(iname) || contains(mapped(loops, &FixedLoop::iname), iname);
               });
    });
}

/// The first instruction for a sum can overwrite it, which saves clearing its registers.
Expr is_past_first_terms(const Product& product, const FixedLoops& steps) {
    Expr done = integer(0);
    for (const auto& step : steps)
        if (!variables_in(product.sum).contains(step.iname))
            done = done + ir::variable(step.iname) - integer(step.first);
    return make(ir::Op::Greater, {done, integer(0)});
}

/// Four warps run each instruction together, on 64 rows and on all the columns of the innermost step.
Block multiply_in_groups(Product product, std::size_t index, const FixedLoops& loops, const Set& interior,
                         const Scope& outside) {
    FunctionState& state = outside.state();
    const schedule::Launch& launch = state.function.launch;
    const std::string& warp = state.plan.placements[index].axes[schedule::first_thread_axis + 2];
    if (launch.threads(1) != lanes_along_y || warp.empty() || launch.threads(2) % 4 != 0 ||
        !is_integer(launch.bases.at(warp), 0))
        refuse_groups(product,
                      cat("it needs {} threads along l.1, and a multiple of 4 warps along l.2", lanes_along_y));
    const bool has_partial_sums = is_float(product.factors->type) && product.factors->bytes() == 1;
    const std::optional<FixedLoop> groups = take_columns(product, has_partial_sums, state);
    const std::int64_t columns = product_columns * (groups ? groups->length() : 1);
    FixedLoops steps = product.shared_steps;
    append(steps, product.left_steps);
    const FixedLoops left_steps = steps;
    append(steps, product.right_steps);
    if (groups) product.right_steps.push_back(*groups);
    if (const std::string obstacle = obstacle_for_groups(product, Side::Right, groups, outside); !obstacle.empty())
        refuse_groups(product, cat("the factor that uses '{}' {}", product.x, obstacle));

    Block block;
    const Scope inner = inside(outside, steps);
    const bool is_in_registers = !obstacle_for_groups(product, Side::Left, groups, outside).empty();
    const Expr left = is_in_registers ? load_left_fragments(product, left_steps, outside, block, interior)
                                      : describe_factor(product, Side::Left, groups, inner);
    if (is_in_registers) block.push_back(perform(Intrinsic::Pin, {local_cell(left->name, product.factors->type)}));
    const Expr adds = has_partial_sums || !holds_all_terms(index, loops, state) ? ir::boolean(true)
                                                                                : is_past_first_terms(product, steps);
    const auto multiply = [&](const Expr& sums) {
        return perform(Intrinsic::MultiplyInGroup,
                       {integer(columns), sums, left, describe_factor(product, Side::Right, groups, inner), adds});
    };
    const std::string across = groups ? groups->iname : "";
    append(block, has_partial_sums
                      ? through_partial_sums(product, steps, groups, multiply, outside)
                      : in_background(unrolled(steps, {multiply(product.strip({{across, integer(0)}}, across, inner))}),
                                      product.sum));
    state.count_statements(inner.copies(), product.update->where);
    add_once(state.function.matrix_shapes, {product.factors->type, true, columns, is_in_registers});
    const bool has_many_sums = schedule::storage_bytes(state.kernel.variable(product.sum->name)) > 64 * 4;
    state.is_short_of_registers = state.is_short_of_registers ||
                                  (has_many_sums && (is_in_registers || has_partial_sums)) ||
                                  state.function.matrix_shapes.size() > 1;
    return block;
}

/// wgmma needs all of its sums in registers at once.
void check_room_for_sums(const FunctionState& state) {
    constexpr std::int64_t registers_of_a_multiprocessor = 65536;
    constexpr std::int64_t for_the_rest = 30;
    const DeviceFunction& function = state.function;
    const std::int64_t threads =
        ceil_divide(function.block_size() * std::max<std::int64_t>(function.resident_blocks, 1), 4 * warp_size) * 4 *
        warp_size;
    const std::int64_t available = registers_of_a_multiprocessor / threads / 8 * 8;
    for (const auto& shape : function.matrix_shapes) {
        if (!shape.is_for_group || shape.columns / 2 + for_the_rest <= available) continue;
        const auto terms = std::ranges::find_if(
            state.kernel.inames, [](const auto& entry) { return entry.second.tag.kind == ir::Tag::Kind::TensorCores; });
        Refusal(terms->second.tagged_at,
                cat("with {} threads on a multiprocessor each has {} registers, too few for the sums of {} columns",
                    threads, available, shape.columns))
            .help("take fewer columns, fewer warps or fewer resident blocks")
            .raise();
    }
}

void require_feature(const Target& target, Feature feature, std::string_view what) {
    if (!target.has(feature)) refuse({}, cat("{} has no {}", target.name(), what));
}

}  // namespace

std::string tensor_core_iname(const ir::Kernel& kernel, const ir::Instruction& instruction) {
    for (const auto& iname : instruction.inames)
        if (kernel.tag(iname).kind == ir::Tag::Kind::TensorCores) return iname;
    return "";
}

Block multiply_on_tensor_cores(std::size_t instruction, const FixedLoops& loops, const Scope& scope) {
    const FunctionState& state = scope.state();
    const std::string terms = tensor_core_iname(state.kernel, state.kernel.instructions[instruction]);
    const ir::Iname& loop = state.kernel.inames.at(terms);
    const Target& target = state.program.specialization.target;
    return located_at(loop.tagged_at, [&] {
        require_feature(target, Feature::Threads, "tensor cores");
        const std::vector<Product> products = as_products(instruction, loops, terms, scope);
        const Product& product = products[0];
        const Set whole = where_whole(instruction, loops, state);
        const Set entered = state.kernel.instructions[instruction].domain.onto(to_name_set(whole.names()));
        if (!scope.where(entered).is_certain(whole))
            Refusal({}, cat("the tensor cores multiply whole tiles, but the sum over '{}' has a whole one only if {}",
                            terms, ir::to_string(scope.where(entered).remainder(whole))))
                .help(
                    "prefetch both factors and call use_tensor_cores before their loops are split, so that it pads "
                    "them")
                .raise();
        const Scope inner = scope.where(whole);
        const auto form = static_cast<ir::TensorCoreForm>(loop.tag.axis);
        const bool has_groups = product.factors->has_group_form && target.has(Feature::GroupProduct);
        if (form == ir::TensorCoreForm::Groups && !has_groups)
            refuse({}, cat("{} has no wgmma for {}", target.name(), type_name(product.factors->type)));
        const bool is_in_groups = form != ir::TensorCoreForm::Warps && has_groups;
        if (is_in_groups && products.size() > 1) refuse_groups(product, "each of its terms has several products");
        for (const auto& one : products)
            if (!is_in_groups && one.factors->needs)
                require_feature(target, *one.factors->needs, cat("tensor cores for {}", type_name(one.factors->type)));
        const Set interior = where_throughout(guards_in(*product.update), instruction, loops, state);
        const auto in_warps = [&](const Scope& at) { return multiply_all_in_warps(products, at); };
        return branch(scope.test(whole), is_in_groups ? multiply_in_groups(product, instruction, loops, interior, inner)
                                                      : apart_where(interior, inner, in_warps));
    });
}

void fit_registers(FunctionState& state) {
    DeviceFunction& function = state.function;
    check_room_for_sums(state);
    // A register that is only set under a guard counts as taken from the function's start, so all start as zeros.
    if (all_of(function.matrix_shapes, [](const MatrixShape& shape) { return shape.type == Type::F64; })) return;
    replace_statements(function.body, [](Statement statement) {
        if (auto* declare = std::get_if<Declare>(&statement.action); declare != nullptr && !declare->value)
            declare->is_zeroed = true;
        return Block{std::move(statement)};
    });
}

std::optional<Block> multiply_doubles(std::size_t instruction, const FixedLoops& loops, const Scope& scope,
                                      const std::function<Block()>& otherwise) {
    const FunctionState& state = scope.state();
    const ir::Instruction& update = state.kernel.instructions[instruction];
    if (update.kind != ir::Instruction::Kind::Update ||
        state.kernel.variable(update.targets[0]->name).type != Type::F64 ||
        state.function.launch.threads(0) != lanes_along_x)
        return std::nullopt;
    const auto terms = std::find_if(loops.rbegin(), loops.rend(), [&](const FixedLoop& loop) {
        return loop.length() == find_factor_type(Type::F64)->terms &&
               !variables_in(update.targets[0]).contains(loop.iname);
    });
    const Set whole = where_whole(instruction, loops, state);
    if (terms == loops.rend() || !scope.is_possible(whole)) return std::nullopt;
    Block block;
    try {
        block = multiply_all_in_warps(as_products(instruction, loops, terms->iname, scope), scope.where(whole));
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return std::nullopt;
    }
    return scope.is_certain(whole) ? block : branch(scope.test(whole), std::move(block), otherwise());
}

}  // namespace polyc::codegen
