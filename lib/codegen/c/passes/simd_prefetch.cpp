#include "codegen/c/passes/passes.h"

#include "codegen/loop_ir/effects.h"

namespace polyc::codegen {
namespace {

struct Reader {
    Expr next_cell;  ///< The first one that it reads in the next block.
    std::int64_t work = 0;
};

std::int64_t work_of(const Expr& expr) {
    constexpr std::int64_t work_of_a_function = 16;
    if (!expr->type || expr->op == Op::Element) return 0;
    std::int64_t work = expr->op == Op::Call ? work_of_a_function : expr->args.empty() ? 0 : 1;
    for (const auto& arg : expr->args) work += work_of(arg);
    return work;
}

std::optional<Reader> as_reader(const Statement& statement, const ir::Kernel& kernel) {
    const auto* loop = std::get_if<For>(&statement.action);
    if (loop == nullptr || !loop->is_simd) return std::nullopt;
    const Expr& value = std::get<Assign>(loop->body[0].action).value;
    std::optional<Reader> reader;
    visit(value, [&](const Expr& cell) {
        if (reader || cell->op != Op::Element || !kernel.hardware.cache_prefetch.arrays.contains(cell->name) ||
            !all_of(cell->args, ir::is_index))
            return;
        const NameSet names = variables_in(cell);
        for (const auto& name : names) {
            if (!names.contains(loop->iname) || !kernel.inames.contains(name) ||
                kernel.tag(name) != ir::Tag{ir::Tag::Kind::Block, 0})
                continue;
            const ir::Substitution next = {{loop->iname, loop->low}, {name, ir::variable(name) + ir::integer(1)}};
            reader = {ir::simplify_subscripts(substitute(cell, next)), work_of(value)};
        }
    });
    return reader;
}

void insert_prefetches(Block& block, const ir::Kernel& kernel, std::int64_t most_work) {
    Block result;
    for (auto& statement : block) {
        for (Block* inner : inner_blocks(statement)) insert_prefetches(*inner, kernel, most_work);
        if (const auto reader = as_reader(statement, kernel); reader && reader->work == most_work)
            for (const auto& array : kernel.hardware.cache_prefetch.arrays)
                if (same(kernel.variable(array).shape, kernel.variable(reader->next_cell->name).shape))
                    result.push_back({Prefetch{ir::element(array, reader->next_cell->args), ir::integer(1)}});
        result.push_back(std::move(statement));
    }
    block = std::move(result);
}

}  // namespace

void prefetch_in_simd_loops(FunctionState& state) {
    std::int64_t most_work = 0;
    for (const auto& outer : state.function.body)
        visit_statements(outer, [&](const Statement& statement) {
            most_work = std::max(most_work, as_reader(statement, state.kernel).value_or(Reader()).work);
        });
    // A loop that only copies is the hardware's to serve.
    if (most_work > 0) insert_prefetches(state.function.body, state.kernel, most_work);
}

}  // namespace polyc::codegen
