#include "autoschedule/mappings/tensor_products.h"

#include <cmath>

#include "autoschedule/mappings/products/split_sums.h"
#include "codegen/cuda/matrices/matrix_instructions.h"
#include "codegen/cuda/swizzles.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

using codegen::product_columns;
using codegen::product_rows;
using codegen::swizzle::panel_bytes;
using ir::Expr;
using ir::Instruction;
using ir::Op;

// Of shared memory, beside the pipeline's.
constexpr std::int64_t bytes_for_vectors = 2560;
constexpr std::int64_t bytes_for_a_table = 1024;

// Of one multiprocessor in a pipelined product. Its tensor cores take a factor's bytes once for each term.
constexpr double factor_bytes_per_microsecond = 6.3e6;
constexpr double tile_bytes_per_microsecond = 85e3;
constexpr double computed_factors_per_microsecond = 22e3;
constexpr double results_per_microsecond = 25e3;

std::int64_t bytes_of(Type type) {
    return static_cast<std::int64_t>(size_of(type));
}

/// An array that a factor reads.
struct FactorArray {
    Expr cell;
    bool is_of_rows = false;
    bool is_plain = false;  ///< It is the whole factor.
    bool runs_along_terms = false;
    double bytes_a_term = 0;
};

/// The sums of a launch, for one choice of rows and columns.
class Products {
  public:
    Products(const ir::Kernel& kernel, const std::vector<Instruction>& members, const Shape& shape,
             const Target& target)
        : kernel_(kernel), rows_(shape.grid[0]), columns_(shape.grid[1]), terms_(shape.team[0]) {
        for (const auto& member : members) {
            for (const auto& target_cell : member.targets) written_.insert(target_cell->name);
        }
        for (const auto& member : members)
            if (member.has_iname(terms_)) fits = fits && add_sum(member, members, target);
        fits = fits && sums > 0 && !(has_ragged_terms && has_computed_factor());
    }

    bool fits = true;
    bool has_ragged_terms = false;
    std::int64_t sums = 0;
    std::int64_t factor_bytes = 0;
    std::vector<FactorArray> arrays;
    NameSet tables;

    bool has_computed_factor() const {
        return !all_of(arrays, [](const FactorArray& array) { return array.is_plain; });
    }

    /// Of one stage of the pipeline.
    std::int64_t tile_bytes(const Shape& shape) const {
        double bytes = 0;
        for (const auto& array : arrays)
            bytes += array.bytes_a_term * static_cast<double>(array.is_of_rows ? shape.y : shape.x);
        return static_cast<std::int64_t>(std::ceil(bytes * static_cast<double>(shape.depth)));
    }

  private:
    bool add_sum(const Instruction& update, const std::vector<Instruction>& members, const Target& target) {
        if (!is_plain_sum(update)) return false;
        // Zeros in the rows' factor can make up for terms that some rows lack.
        const Instruction& start =
            *std::ranges::find_if(members, [&](const Instruction& one) { return one.writes(update.targets[0]->name); });
        if (!(start.domain & update.domain.without({columns_})).implies(update.domain)) return false;
        has_ragged_terms =
            has_ragged_terms ||
            !(update.domain.without({terms_}) & update.domain.without({rows_, columns_})).implies(update.domain);
        const Expr product = inline_rules(update.values[0]);
        if (product->op != Op::Multiply) return false;
        const bool starts_with_rows = variables_in(product->args[0]).contains(rows_);
        const Expr& left = product->args[starts_with_rows ? 0 : 1];
        const Expr& right = product->args[starts_with_rows ? 1 : 0];
        const auto type = stated_type(left);
        if (!is_narrow_factor(type, target) || type != stated_type(right) || right->op != Op::Element) return false;
        ++sums;
        factor_bytes = bytes_of(*type);
        return add_factor(left, rows_, columns_) && add_factor(right, columns_, rows_);
    }

    std::optional<Type> stated_type(const Expr& factor) const {
        if (factor->op != Op::Element && factor->op != Op::Cast) return std::nullopt;
        return ir::Typer(kernel_, Type::I32).type_of(factor);
    }

    bool add_factor(const Expr& factor, const std::string& own, const std::string& other) {
        bool is_fit = variables_in(factor).contains(own) && !variables_in(factor).contains(other);
        visit(factor, [&](const Expr& node) {
            if (node->op == Op::Select) is_fit = false;
            if (node->op != Op::Element) return;
            const ir::Variable& array = kernel_.variable(node->name);
            // The rows and the columns are independent, so a factor reads other cells of an argument than are written.
            is_fit = is_fit && !(array.is_temporary() && written_.contains(array.name));
            if (array.role == ir::Variable::Role::Table && node != factor)
                tables.insert(array.name);
            else if (variables_in(node).contains(terms_))
                is_fit = is_fit && add_array(node, own, node == factor);
        });
        return is_fit;
    }

    /// Its tile must be a box: one subscript follows `own`, and another the terms or a quotient of them.
    bool add_array(const Expr& cell, const std::string& own, bool is_plain) {
        for (const auto& known : arrays)
            if (known.cell->name == cell->name && known.is_of_rows == (own == rows_)) return same(known.cell, cell);
        std::vector<std::size_t> across;
        std::vector<std::size_t> along;
        for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
            if (!is_affine(cell->args[axis])) return false;
            if (variables_in(cell->args[axis]).contains(own)) across.push_back(axis);
            if (variables_in(cell->args[axis]).contains(terms_)) along.push_back(axis);
        }
        if (across.size() != 1 || along.size() != 1 || across == along || !steps_by_one(cell->args[across[0]], own))
            return false;
        const Expr& term = cell->args[along[0]];
        const bool is_quotient = !is_plain && term->op == Op::FloorDivide && steps_by_one(term->args[0], terms_) &&
                                 term->args[1]->op == Op::Integer;
        const std::int64_t bytes = bytes_of(known_type(kernel_.variable(cell->name).type));
        if ((!is_quotient && !steps_by_one(term, terms_)) ||
            (is_plain && bytes == 1 && along < across && own == columns_))
            return false;
        arrays.push_back({cell, own == rows_, is_plain, along > across,
                          static_cast<double>(bytes) / static_cast<double>(is_quotient ? term->args[1]->integer : 1)});
        return true;
    }

    static bool steps_by_one(const Expr& index, const std::string& loop) {
        const auto value = to_affine(index);
        return value && value->floors.empty() && value->coefficient(loop) == 1;
    }

    const ir::Kernel& kernel_;
    std::string rows_;
    std::string columns_;
    std::string terms_;
    NameSet written_;
};

/// The argument whose whole rows the launch's last instruction writes along the columns, if nothing else uses it.
std::optional<std::string> bulk_output(const ir::Kernel& kernel, const Instruction& store, const Shape& shape,
                                       const Target& target) {
    const Expr& cell = store.targets[0];
    const ir::Variable& array = kernel.variable(cell->name);
    const std::size_t rank = cell->args.size();
    if (!target.has(Feature::GroupProduct) || array.is_temporary() || rank < 2 ||
        store.kind != Instruction::Kind::Assign || !store.predicates.empty() || store.assignment().is_atomic ||
        accesses_by_variable(kernel).at(array.name).size() != 1 ||
        shape.x * bytes_of(known_type(array.type)) % panel_bytes != 0 || store.inames.size() != shape.grid.size())
        return std::nullopt;
    Set inside = store.domain.without({shape.grid[0], shape.grid[1]}) & kernel.context();
    for (std::size_t side = 0; side < 2; ++side) {
        const Expr loop = ir::variable(shape.grid[side]);
        if (!same(cell->args[rank - 2 + side], loop)) return std::nullopt;
        inside = inside & may_be(make(Op::LessEqual, {ir::integer(0), loop}), true) &
                 may_be(make(Op::Less, {loop, array.shape[rank - 2 + side]}), true);
    }
    return inside.implies(store.domain) ? std::optional(array.name) : std::nullopt;
}

std::int64_t stages_of(const Products& products, const Shape& shape, bool stores_in_bulk, const Target& target) {
    constexpr std::int64_t most_stages = 8;
    const std::int64_t for_the_rest =
        256 + bytes_for_vectors + static_cast<std::int64_t>(products.tables.size()) * bytes_for_a_table;
    const std::int64_t boxes = stores_in_bulk ? 2 * shape.y * panel_bytes : 0;
    return std::min(most_stages, (target.most_shared_bytes() - boxes - for_the_rest) / products.tile_bytes(shape));
}

double blocks_of(const Analysis& analysis, Span span, const Shape& shape) {
    double blocks = std::ceil(analysis.trips(span, shape.grid[0]) / static_cast<double>(shape.y)) *
                    std::ceil(analysis.trips(span, shape.grid[1]) / static_cast<double>(shape.x));
    if (shape.grid.size() > 2) blocks *= analysis.trips(span, shape.grid[2]);
    return blocks;
}

/// A step of a block waits for the tensor cores, for the L2 cache, or for the threads that compute a factor.
Load load_of_products(const Analysis& analysis, Span span, const Products& products, const Shape& shape,
                      bool stores_along_rows) {
    const auto rows = static_cast<double>(shape.y);
    const auto columns = static_cast<double>(shape.x);
    const auto depth = static_cast<double>(shape.depth);
    const auto sums = static_cast<double>(products.sums);
    const double multiplying =
        sums * rows * columns * depth * static_cast<double>(products.factor_bytes) / factor_bytes_per_microsecond;
    const double loading = static_cast<double>(products.tile_bytes(shape)) / tile_bytes_per_microsecond;
    const double computing = products.has_computed_factor() ? sums * 128 * depth / computed_factors_per_microsecond : 0;
    const double steps = std::ceil(analysis.trips(span, shape.team[0]) / depth);
    const double storing = (stores_along_rows ? 1 : 4) * rows * columns / results_per_microsecond;
    return {.blocks = blocks_of(analysis, span, shape),
            .threads = 2 * shape.y,
            .cycles = (steps * std::max({multiplying, loading, computing}) + storing) * analysis.card().megahertz};
}

/// wgmma stacks its warps along the rows. With mma.sync each warp takes a square, so that it loads fewer fragments.
void spread_results(Draft& draft, const Shape& shape, bool has_computed_factor) {
    const Levels column_lanes = {level(4, "l.0"), level(2, "vec")};
    if (draft.calls().target.has(Feature::GroupProduct) || has_computed_factor || shape.x < 64) {
        draft.distribute(shape.grid[0], {open_level("g.0"), level(shape.y / product_rows, "l.2")},
                         {level(2, "ilp"), level(8, "l.1")});
        draft.distribute(shape.grid[1], {open_level("g.1"), level(shape.x / product_columns, "ilp")}, column_lanes);
        return;
    }
    draft.distribute(shape.grid[0], {open_level("g.0")}, {level(shape.y / product_rows, "ilp"), level(16, "l.1")});
    draft.distribute(shape.grid[1], {open_level("g.1"), level(4, "l.2"), level(shape.x / product_columns / 4, "ilp")},
                     column_lanes);
}

/// The copy engine can only bring zeros from outside an array, so the producers copy a tile that needs others.
void copy_by_producers(Draft& draft, const std::string& tile, std::int64_t cell_bytes) {
    const auto is_fill = [&](const Instruction& one) { return one.writes(tile); };
    const std::vector<Expr> loops = std::ranges::find_if(draft.kernel().instructions, is_fill)->targets[0]->args;
    draft.distribute(loops.front()->name, {open_level("unr")}, {level(4, "l.2"), level(8, "l.1")});
    draft.distribute(loops.back()->name, {open_level("unr")},
                     {level(4, "l.0"), level(gpu_vector_bytes / cell_bytes, "vec")});
}

/// Each thread looks up cells of its own, which shared memory serves fastest.
void stage_table(Draft& draft, const std::string& table) {
    const ir::Variable values = draft.kernel().variable(table);
    if (values.shape.size() != 1 || values.shape[0]->integer * bytes_of(known_type(values.type)) > bytes_for_a_table)
        return;
    const std::string loop = draft.kernel().fresh_name(table + "_cell");
    draft.call("add_prefetch",
               {table + "[:]", named("dim_arg_names", Inames{loop}), named("temporary_address_space", "local")});
    draft.distribute(loop, {open_level("for")}, {level(8, "l.1"), level(4, "l.0")});
}

/// A bulk store would wait for a row's or a column's scale anew in each box, so the block fetches them all at once.
void stage_vectors(Draft& draft, const ir::Kernel& typed, const Instruction& store, const Shape& shape) {
    std::int64_t room = bytes_for_vectors;
    const auto accesses = accesses_by_variable(typed);
    for (const auto& name : variables_read(store)) {
        const ir::Variable& array = typed.variable(name);
        const Expr cell = inline_rules(accesses.at(name)[0].expr);
        const std::vector<Expr>& indices = cell->args;
        const auto is_alike = [&](const ir::Access& access) {
            return !access.is_write && typed.instructions[access.instruction].id == store.id &&
                   same(inline_rules(access.expr), cell);
        };
        if (array.is_temporary() || !all_of(accesses.at(name), is_alike) || indices.size() != 1 ||
            indices[0]->op != Op::Variable)
            continue;
        const std::size_t side = indices[0]->name == shape.grid[0] ? 0 : 1;
        const std::int64_t bytes = (side == 0 ? shape.y : shape.x) * bytes_of(known_type(array.type));
        if (indices[0]->name != shape.grid[side] || bytes > room) continue;
        room -= bytes;
        const std::string loop = draft.kernel().fresh_name(name + "_cell");
        draft.call("add_prefetch", {name, join(inner_parts(draft, shape.grid[side])), Inames{loop},
                                    named("temporary_address_space", "local")});
        draft.distribute(loop, {open_level("unr"), level(shape.y / product_rows, "l.2")},
                         {level(8, "l.1"), level(4, "l.0")});
    }
}

/// A block has `y` rows of the first grid loop and `x` columns of the second.
/// With a `chunk`, blocks share each sum, and take so many of its terms.
void write_tensor_product(const Site& site, Shape shape, bool has_waves, std::int64_t chunk) {
    Draft& draft = site.draft();
    std::vector<Instruction> members = site.members();
    site.describe("a pipeline of tiles, which the tensor cores multiply");
    if (chunk > 0) {
        const auto [loops, chunks] = split_sum(draft, {shape.grid[0], shape.grid[1], shape.team[0]}, chunk);
        shape.grid = {loops.rows, loops.columns, chunks};
        shape.team = {loops.terms};
        members = filtered(draft.kernel().instructions, [&](const auto& one) { return one.has_iname(shape.grid[2]); });
    }
    const Target& target = draft.calls().target;
    const ir::Kernel typed = draft.typed();
    const Instruction& store = members.back();
    const Products products(typed, members, shape, target);
    if (!products.fits) refuse({}, "the factors' tiles are no boxes once the sum is split");
    const auto output = bulk_output(typed, store, shape, target);
    const auto parts_of = [&](const std::string& loop) { return draft.kernel().splits.at(loop).parts; };
    if (products.sums > 1) draft.call("fuse_reductions", {shape.team[0]});
    spread_results(draft, shape, products.has_computed_factor());
    if (shape.grid.size() > 2) draft.call("tag_inames", {shape.grid[2] + ":g.2"});
    draft.call("split_iname", {shape.team[0], shape.depth});
    const Inames terms = parts_of(shape.team[0]);

    // Left to itself, a copy could leave a loop of the host, or join the loops that write its array.
    Inames around;
    const Instruction& update =
        *std::ranges::find_if(members, [&](const auto& one) { return one.has_iname(shape.team[0]); });
    const auto is_written = [&](const FactorArray& array) {
        return any_of(members, [&](const auto& one) { return one.writes(array.cell->name); });
    };
    if (update.inames.size() > shape.grid.size() + 1 || any_of(products.arrays, is_written)) {
        around = update.inames;
        for (auto& loop : around)
            if (draft.kernel().splits.contains(loop) && !draft.kernel().inames.contains(loop)) loop = parts_of(loop)[0];
    }

    Inames tiles;
    for (const auto& array : products.arrays) {
        Inames sweep = inner_parts(draft, shape.grid[array.is_of_rows ? 0 : 1]);
        sweep.push_back(terms[1]);
        const std::string tile = tiles.emplace_back(draft.kernel().fresh_name(array.cell->name + "_tile"));
        const auto is_alike = [&](const FactorArray& other) { return other.cell->name == array.cell->name; };
        const bool is_both_factors = std::ranges::count_if(products.arrays, is_alike) > 1;
        std::vector<Literal> arguments = {is_both_factors ? to_string(array.cell) : array.cell->name, join(sweep),
                                          named("temporary_name", tile), named("temporary_address_space", "local")};
        if (!around.empty()) arguments.push_back(named("fetch_outer_inames", join(around)));
        draft.call("add_prefetch", arguments);
        if (!array.is_plain && array.runs_along_terms &&
            std::fmod(array.bytes_a_term * static_cast<double>(shape.depth), panel_bytes) == 0)
            draft.call("swizzle_tiles", {tile});
    }
    for (const auto& table : products.tables) stage_table(draft, table);
    if (output) stage_vectors(draft, typed, store, shape);
    draft.call("use_tensor_cores", {terms[1]});
    if (products.has_ragged_terms)
        for (const auto& tile : tiles) copy_by_producers(draft, tile, products.factor_bytes);
    const std::int64_t stages = stages_of(products, shape, output.has_value(), target);
    draft.call("pipeline",
               {join(tiles), terms[0], draft.knob("stages", {stages, std::max<std::int64_t>(stages / 2, 3)})});
    if (output) draft.call("store_in_bulk", {*output});
    if (has_waves)
        draft.call("order_blocks",
                   {parts_of(shape.grid[0])[0], named("band", draft.knob("band", {12, 16, 8})), named("resident", 1)});
}

/// `whole` is the load without them.
void offer_chunks(const Parallelism& launch, const Shape& shape, Load whole, Mappings& offers) {
    const SumLoops loops = {shape.grid[0], shape.grid[1], shape.team[0]};
    const std::int64_t chunk = terms_in_chunk(launch, loops, whole.blocks, shape.depth);
    if (chunk == 0) return;
    const double chunks = std::ceil(launch.trips(loops.terms) / static_cast<double>(chunk));
    const double storing = static_cast<double>(shape.x * shape.y) / results_per_microsecond;
    whole.blocks *= chunks;
    whole.cycles = whole.cycles / chunks + 2 * storing * launch.analysis().card().megahertz;
    offers.push_back(
        {"tensor cores for chunks",
         [shape, chunk](const Site& site) { write_tensor_product(site, site.renamed(shape), false, chunk); },
         {whole, load_of_adding_chunks(launch, loops, chunk)}});
}

}  // namespace

bool is_narrow_factor(const std::optional<Type>& type, const Target& target) {
    const codegen::FactorType* facts = type && bytes_of(*type) <= 2 ? codegen::find_factor_type(*type) : nullptr;
    return facts != nullptr && facts->needs && target.has(*facts->needs);
}

Inames inner_parts(const Draft& draft, const std::string& loop) {
    const Inames& parts = draft.kernel().splits.at(loop).parts;
    return {parts.begin() + 1, parts.end()};
}

bool is_plain_sum(const Instruction& update) {
    return update.kind == Instruction::Kind::Update && update.step().reduction == ir::Reduction::Sum &&
           !update.step().combiner && update.predicates.empty() && update.bounds.empty();
}

bool may_use_tensor_cores(const ir::Kernel& kernel, const Target& target) {
    return target.has(Feature::MemoryBarrier) && !target.is_portable() &&
           any_of(kernel.variables, [&](const auto& entry) { return is_narrow_factor(entry.second.type, target); }) &&
           any_of(kernel.instructions, [](const Instruction& one) {
               return one.kind == Instruction::Kind::Update && inline_rules(one.values[0])->op == Op::Multiply;
           });
}

void offer_tensor_products(const Parallelism& launch, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    const Span span = launch.span();
    const Inames& independent = launch.outermost();
    constexpr std::int64_t most_columns = 256;
    const Target& target = analysis.calls().target;
    if (!target.has(Feature::MemoryBarrier) || target.is_portable()) return;
    Inames outer = launch.host();
    append(outer, independent);
    const Inames inner = analysis.loops_in(span, outer);
    if (independent.size() < 2 || independent.size() > 3 || inner.size() != 1) return;
    const auto first = analysis.kernel().instructions.begin();
    const std::vector members(first + static_cast<std::ptrdiff_t>(span.first),
                              first + static_cast<std::ptrdiff_t>(span.end));
    Shape shape{independent, inner};
    std::sort(shape.grid.begin(), shape.grid.end());
    do {
        const Products products(analysis.kernel(), members, shape, target);
        if (!products.fits || analysis.trips(span, inner[0]) * static_cast<double>(products.factor_bytes) < 64)
            continue;
        const bool stores_along_rows = all_of(analysis.array_accesses(span.end - 1), [&](const ir::Access& access) {
            return !access.is_write || analysis.stride(access, shape.grid[1]) != Stride::Scattered;
        });
        // A tile's rows must be whole panels.
        const bool has_turned_columns = any_of(
            products.arrays, [](const FactorArray& array) { return !array.is_of_rows && !array.runs_along_terms; });
        for (shape.y = 128; shape.y >= 64; shape.y /= 2) {
            for (shape.x = most_columns; shape.x >= (has_turned_columns ? 64 : product_columns); shape.x /= 2) {
                // Few columns leave room for deep tiles, in which a packed array has whole panels too.
                shape.depth = panel_bytes / products.factor_bytes *
                              (shape.x > 64                     ? 1
                               : products.has_computed_factor() ? 4
                                                                : 2);
                const bool in_bulk = bulk_output(analysis.kernel(), members.back(), shape, target).has_value();
                if (shape.x * products.sums > most_columns || stages_of(products, shape, in_bulk, target) < 3) continue;
                const Load load = load_of_products(analysis, span, products, shape, stores_along_rows);
                const bool has_waves = load.blocks > static_cast<double>(analysis.card().multiprocessors);
                offers.push_back({"tensor cores",
                                  [shape, has_waves](const Site& site) {
                                      write_tensor_product(site, site.renamed(shape), has_waves, 0);
                                  },
                                  {load}});
                if (!products.has_ragged_terms) offer_chunks(launch, shape, load, offers);
            }
        }
    } while (std::next_permutation(shape.grid.begin(), shape.grid.end()));
}

}  // namespace polyc::autoschedule
