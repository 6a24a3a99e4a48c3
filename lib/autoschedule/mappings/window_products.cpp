// Sums of products over one long loop and a small window of others, as in a convolution, on the tensor cores. The grid
// has the loops of the rows, the columns and the warps, and perhaps one more. The team has the long loop, and then the
// window.

#include <cmath>

#include "autoschedule/mappings/tensor_products.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

constexpr std::int64_t warps_over_window = 4;
// With the other side half as long, three blocks fit a multiprocessor, and one multiplies while the others copy.
constexpr std::int64_t long_side = 64;
// Of one multiprocessor.
constexpr double cycles_for_tiles = 8e3;
constexpr double terms_per_cycle = 510;

bool uses_loop(const Expr& factor, const std::string& loop) {
    return variables_in(inline_rules(factor)).contains(loop);
}

/// The input of which a factor is a cell, or else a rule that chooses between such a cell and zero.
const ir::Variable* input_of(const ir::Kernel& kernel, const Expr& factor) {
    const auto name = factor->op == Op::Element || factor->op == Op::RuleUse
                          ? ir::array_chosen_from(inline_rules(factor))
                          : std::nullopt;
    return name && !kernel.written_variables().contains(*name) &&
                   std::all_of(factor->args.begin() + (factor->op == Op::RuleUse ? 1 : 0), factor->args.end(),
                               ir::is_affine)
               ? &kernel.variable(*name)
               : nullptr;
}

/// Of the loops that `fits`, the one with the most iterations.
std::string longest_fitting(const Analysis& analysis, Span span, const Inames& loops,
                            const std::function<bool(const std::string&)>& fits) {
    std::string longest;
    for (const auto& loop : loops)
        if (fits(loop) && (longest.empty() || analysis.trips(span, loop) >= analysis.trips(span, longest)))
            longest = loop;
    return longest;
}

/// So that no tile is mostly surplus.
std::int64_t even_share(double count, std::int64_t longest, std::int64_t unit) {
    const double tiles = std::ceil(count / static_cast<double>(longest));
    return static_cast<std::int64_t>(std::ceil(count / tiles / static_cast<double>(unit))) * unit;
}

std::int64_t length_of(const ir::Kernel& kernel, const Set& domain, const std::string& loop) {
    return (domain & kernel.context()).range(Affine::name(loop)).length().value_or(std::numeric_limits<int>::max());
}

/// The cell of an input that a factor is, or chooses.
Expr cell_of_input(const Expr& factor) {
    Expr cell;
    visit(inline_rules(factor),
          [&](const Expr& node) { cell = node->op == Op::Element && !node->args.empty() ? node : cell; });
    return cell;
}

std::size_t axis_with(const Expr& cell, const std::string& loop) {
    const auto has_it = [&](const Expr& index) { return variables_in(index).contains(loop); };
    return static_cast<std::size_t>(std::ranges::find_if(cell->args, has_it) - cell->args.begin());
}

class WindowWriter {
  public:
    WindowWriter(const Site& site, Shape shape)
        : site_(site),
          draft_(site.draft()),
          shape_(std::move(shape)),
          update_(*std::ranges::find(site.members(), Instruction::Kind::Update, &Instruction::kind)),
          window_(shape_.team.begin() + 1, shape_.team.end()),
          cell_bytes_(bytes_in(cell_of_input(update_.values[0]->args[0])->name)) {}

    void run() {
        site_.describe("tiles that hold a window, which the tensor cores multiply");
        std::vector<Expr> factors = update_.values[0]->args;
        // The sliding one is copied last, while the other is on its way.
        if (uses_loop(factors[0], shape_.grid[2])) std::swap(factors[0], factors[1]);
        for (Expr& factor : factors)
            if (is_worth_turning_once(factor)) factor = turned_in_workspace(factor);
        place_loops();
        const Inames tiles = mapped(factors, [&](const Expr& factor) { return add_tile(factor); });
        draft_.call("use_tensor_cores", {innermost(terms()), named("instruction", "mma.sync")});
        for (std::size_t side = 0; side < tiles.size(); ++side) fill_with_terms_along_rows(tiles[side], factors[side]);
        gather_results();
    }

  private:
    const std::string& terms() const { return shape_.team[0]; }
    const std::string& across(const Expr& factor) const {
        return shape_.grid[uses_loop(factor, shape_.grid[0]) ? 0 : 1];
    }
    std::string innermost(const std::string& loop) const { return draft_.kernel().splits.at(loop).parts.back(); }
    std::int64_t bytes_in(const std::string& array) const {
        return static_cast<std::int64_t>(size_of(known_type(site_.analysis().kernel().variable(array).type)));
    }
    const Instruction& with_id(const std::string& id) const {
        return *std::ranges::find(draft_.kernel().instructions, id, &Instruction::id);
    }
    static Levels all_threads() { return {level(warps_over_window, "l.2"), level(8, "l.1"), level(4, "l.0")}; }

    /// The loops within a block's tile that a factor uses.
    Inames sweep_of(const Expr& factor) const {
        Inames sweep = filtered(window_, [&](const auto& loop) { return uses_loop(factor, loop); });
        for (const auto& loop : {shape_.grid[0], shape_.grid[1], shape_.grid[2], terms()})
            if (uses_loop(factor, loop)) append(sweep, inner_parts(draft_, loop));
        return sweep;
    }

    std::string joined(const Inames& loops, const std::string& tile) {
        if (loops.size() == 1) return loops[0];
        std::string name = draft_.kernel().fresh_name(tile + "_cell");
        draft_.call("join_inames", {join(loops), named("new_iname", name)});
        return name;
    }

    void order_axes(const std::string& array, std::size_t rank, std::size_t along, std::size_t down) {
        Inames levels;
        for (std::size_t axis = 0, outer = rank; axis < rank; ++axis)
            levels.push_back(cat("N{}", axis == along ? 0 : axis == down ? 1 : --outer));
        draft_.call("tag_array_axes", {array, join(levels)});
    }

    /// Whether it is one that all the windows share, and whose terms are no neighbours in memory.
    bool is_worth_turning_once(const Expr& factor) const {
        Inames loops = shape_.team;
        loops.push_back(across(factor));
        std::ranges::sort(loops);
        Inames subscripts =
            mapped(factor->args, [](const Expr& index) { return index->op == Op::Variable ? index->name : ""; });
        std::ranges::sort(subscripts);
        return factor->op == Op::Element && subscripts == loops && axis_with(factor, terms()) + 1 < loops.size() &&
               update_.inames.size() == shape_.grid.size() + shape_.team.size();
    }

    /// A launch of its own copies it, so that the blocks can fetch their tiles in vectors.
    Expr turned_in_workspace(const Expr& factor) {
        const std::string copy = draft_.kernel().fresh_name(factor->name + "_turned");
        const Inames loops = mapped(factor->args, [&](const Expr& index) {
            return draft_.kernel().fresh_name(cat("{}_{}", copy, index->name));
        });
        draft_.call("add_prefetch",
                    {factor->name, join(mapped(factor->args, &ir::Node::name)), named("temporary_name", copy),
                     named("temporary_address_space", "global"), named("dim_arg_names", join(loops)),
                     named("within", "id:" + update_.statement_id())});
        const std::size_t along = axis_with(factor, terms());
        const std::size_t down = axis_with(factor, across(factor));
        order_axes(copy, loops.size(), along, down);
        draft_.distribute(loops[along], {open_level("g.0")}, {level(2 * warp_size, "l.0")});
        Inames tags;
        for (std::size_t axis = 0; axis < loops.size(); ++axis)
            if (axis != along) tags.push_back(loops[axis] + (axis == down ? ":g.1" : ":ilp"));
        draft_.call("tag_inames", {join(tags)});
        turned_ = copy;
        return with(factor, &ir::Node::name, copy);
    }

    void place_loops() {
        const auto& grid = shape_.grid;
        draft_.distribute(grid[0], {open_level("g.0")}, {level(shape_.y / 8, "ilp"), level(8, "l.1")});
        draft_.distribute(grid[1], {open_level(grid.size() > 3 ? "for" : "g.2")},
                          {level(shape_.x / 8, "ilp"), level(4, "l.0"), level(2, "vec")});
        draft_.distribute(grid[2], {open_level("g.1")}, {level(warps_over_window, "l.2")});
        Inames tags = mapped(window_, [](const std::string& loop) { return loop + ":unr"; });
        if (grid.size() > 3) tags.push_back(grid[3] + ":g.2");
        if (!tags.empty()) draft_.call("tag_inames", {join(tags)});
        draft_.call("split_iname", {terms(), shape_.depth});
        const auto outermost = [&](const std::string& loop) { return draft_.kernel().splits.at(loop).parts[0]; };
        Inames nest = {outermost(grid[1]), outermost(terms())};
        append(nest, window_);
        nest.push_back(innermost(terms()));
        draft_.call("prioritize_loops", {join(nest)});
    }

    std::string add_tile(const Expr& factor) {
        Inames swept;
        for (const Expr& either : update_.values[0]->args) append(swept, sweep_of(either));
        const Inames around =
            filtered(with_id(update_.id).inames, [&](const auto& loop) { return !contains(swept, loop); });
        const bool is_rule = factor->op == Op::RuleUse;
        std::string tile = draft_.kernel().fresh_name(cell_of_input(factor)->name + "_tile");
        draft_.call(is_rule ? "precompute" : "add_prefetch",
                    {factor->name, join(sweep_of(factor)), named("temporary_name", tile),
                     named("temporary_address_space", "local"), named("default_tag", Literal()),
                     named(is_rule ? "precompute_outer_inames" : "fetch_outer_inames", join(around)),
                     named("within", "id:" + update_.statement_id())});
        return tile;
    }

    /// With its rows in different banks too, a warp loads its fragments whole wherever the window is. Where the terms
    /// are no neighbours in memory, the threads are, and each packs a vector from single cells.
    void fill_with_terms_along_rows(const std::string& tile, const Expr& factor) {
        Expr cell;
        visit(with_id(update_.id).values[0],
              [&](const Expr& node) { cell = node->op == Op::Element && node->name == tile ? node : cell; });
        const std::size_t along = axis_with(cell, innermost(terms()));
        const std::size_t down = axis_with(cell, inner_parts(draft_, across(factor))[0]);
        const auto fill =
            std::ranges::find_if(draft_.kernel().instructions, [&](const auto& one) { return one.writes(tile); });
        const Inames loops = mapped(fill->targets[0]->args, &ir::Node::name);
        const bool is_turned = factor->name == turned_;
        Inames others = filtered(
            loops, [&](const auto& loop) { return loop != loops.at(along) && (!is_turned || loop != loops.at(down)); });
        if (is_turned) others.push_back(loops[down]);
        const std::string rows = joined(others, tile);
        const Expr source = cell_of_input(factor);
        if (is_turned || axis_with(source, terms()) + 1 == source->args.size()) {
            draft_.distribute(loops[along], {level(4, "l.0")}, {level(shape_.depth / 4, "vec")});
            draft_.distribute(rows, {open_level("ilp")}, {level(warps_over_window, "l.2"), level(8, "l.1")});
        } else {
            draft_.distribute(loops[along], {open_level("ilp")}, {level(gpu_vector_bytes / cell_bytes_, "vec")});
            draft_.distribute(rows, {open_level("for")}, all_threads());
        }
        order_axes(tile, loops.size(), along, down);
        draft_.call("add_padding", {tile, static_cast<int>(down), shape_.depth * cell_bytes_ + gpu_vector_bytes});
    }

    /// A warp holds 8 neighbours of a row. With 16 bits each they are half a sector, so they meet in shared memory
    /// first.
    void gather_results() {
        const auto stores = filtered(site_.members(), [&](const Instruction& one) {
            return any_of(one.targets,
                          [&](const Expr& cell) { return !draft_.kernel().variable(cell->name).is_temporary(); });
        });
        if (stores.size() != 1) return;
        const Expr& cell = stores[0].targets[0];
        const std::string& output = cell->name;
        if (bytes_in(output) != 2 || variables_read(stores[0]).contains(output) || !stores[0].predicates.empty() ||
            stores[0].assignment().is_atomic || cell->args.size() != shape_.grid.size() ||
            !all_of(cell->args, [](const Expr& index) { return index->op == Op::Variable; }))
            return;
        const Expr& row = draft_.kernel().variable(output).shape.back();
        if (!row || row->op != Op::Integer || 2 * row->integer % gpu_vector_bytes != 0) return;
        Inames sweep;
        std::vector<std::int64_t> lengths;
        std::size_t down = 0;
        for (const auto& index : cell->args) {
            const auto place = std::ranges::find(shape_.grid, index->name) - shape_.grid.begin();
            if (place > 2) continue;
            if (place == 0) down = lengths.size();
            lengths.push_back(place == 0 ? shape_.y : place == 1 ? shape_.x : warps_over_window);
            append(sweep, inner_parts(draft_, index->name));
        }
        const Draft before = draft_;
        const std::string buffer = draft_.kernel().fresh_name(output + "_buf");
        const Inames loops = draft_.call_for_loops(
            "buffer_array", {output, join(sweep), named("init_expression", "0"), named("default_tag", Literal()),
                             named("temporary_scope", "local"), named("within", "id:" + stores[0].statement_id())});
        if (loops.size() != 2 * lengths.size()) {
            draft_ = before;  // The tile is flat.
            return;
        }
        std::int64_t pitch = 2;
        for (std::size_t axis = down + 1; axis < lengths.size(); ++axis) pitch *= lengths[axis];
        draft_.call("add_padding",
                    {buffer, static_cast<int>(down),
                     ceil_divide(pitch, 2 * gpu_vector_bytes) * 2 * gpu_vector_bytes + gpu_vector_bytes});
        for (const auto& one : {Inames(loops.begin(), loops.begin() + 3), Inames(loops.begin() + 3, loops.end())}) {
            draft_.distribute(one[0], {open_level("ilp")}, {level(warps_over_window, "l.2")});
            draft_.distribute(joined({one[1], one[2]}, buffer), {open_level("ilp")},
                              {level(8, "l.1"), level(4, "l.0"), level(8, "vec")});
        }
    }

    const Site& site_;
    Draft& draft_;
    Shape shape_;
    const Instruction& update_;  ///< As it was before any call.
    Inames window_;
    std::int64_t cell_bytes_;
    std::string turned_;
};

}  // namespace

NameSet sizes_of_convolutions(const ir::Kernel& kernel) {
    const auto is_narrow_input = [&](const Expr& factor) {
        const ir::Variable* input = input_of(kernel, factor);
        return input != nullptr && input->is_array && input->type && size_of(*input->type) <= 2;
    };
    NameSet sizes;
    for (const auto& update : kernel.instructions) {
        if (!is_plain_sum(update) || update.values[0]->op != Op::Multiply ||
            !all_of(update.values[0]->args, is_narrow_input))
            continue;
        const auto slides = [&](const Expr& index) {
            return std::ranges::count_if(variables_in(index),
                                         [&](const auto& name) { return update.has_iname(name); }) > 1;
        };
        const auto sliding_axes = [&](const Expr& cell) {
            return cell ? std::ranges::count_if(cell->args, slides) : 0;
        };
        std::vector<Expr> cells = mapped(update.values[0]->args, cell_of_input);
        std::ranges::sort(cells, {}, sliding_axes);
        const Expr& filter = cells[0];
        const Expr& signal = cells[1];
        if (!filter || filter->args.size() < 3 || sliding_axes(filter) > 0 || sliding_axes(signal) == 0 ||
            all_of(variables_in(filter), [&](const auto& loop) { return uses_loop(signal, loop); }))
            continue;
        std::vector<Expr> extents = kernel.variable(filter->name).shape;
        const std::vector<Expr>& image = kernel.variable(signal->name).shape;
        if (sliding_axes(signal) > 1)
            extents.insert(extents.end(), image.begin() + (image.size() > 3 ? 1 : 0), image.end());
        for (const Expr& extent : extents)
            if (extent) sizes.merge(variables_in(extent));
    }
    return sizes;
}

void offer_window_products(const Parallelism& launch, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    const Span span = launch.span();
    const Inames& independent = launch.outermost();
    constexpr std::int64_t largest_window = 25;
    const ir::Kernel& kernel = analysis.kernel();
    const Target& target = analysis.calls().target;
    if (!target.has(Feature::MemoryBarrier) || target.is_portable()) return;
    Inames outer = launch.host();
    append(outer, independent);
    const Inames inner = analysis.loops_in(span, outer);
    std::vector<const Instruction*> inside;
    for (std::size_t i = span.first; i < span.end; ++i)
        if (any_of(inner, [&](const auto& loop) { return analysis.instruction(i).has_iname(loop); }))
            inside.push_back(&analysis.instruction(i));
    if (independent.size() < 3 || independent.size() > 4 || inside.size() != 1 || !is_plain_sum(*inside[0]) ||
        inside[0]->values[0]->op != Op::Multiply)
        return;
    const Instruction& update = *inside[0];
    std::vector<Expr> factors = update.values[0]->args;
    const ir::Variable* first = input_of(kernel, factors[0]);
    const ir::Variable* second = input_of(kernel, factors[1]);
    if (first == nullptr || second == nullptr || first == second || first->type != second->type ||
        !is_narrow_factor(first->type, analysis.calls().target))
        return;

    const auto longest = [&](const Inames& loops, const auto& fits) {
        return longest_fitting(analysis, span, loops, fits);
    };
    const std::string terms =
        longest(inner, [&](const auto& loop) { return uses_loop(factors[0], loop) && uses_loop(factors[1], loop); });
    const std::string columns = longest(independent, [&](const auto& loop) {
        return any_of(analysis.array_accesses(span.end - 1), [&](const ir::Access& access) {
            return access.is_write && analysis.stride(access, loop) == Stride::Unit;
        });
    });
    if (uses_loop(factors[0], columns)) std::swap(factors[0], factors[1]);
    const auto is_only_in = [&](std::size_t side, const std::string& loop) {
        return uses_loop(factors[side], loop) && !uses_loop(factors[1 - side], loop);
    };
    const std::string rows = longest(independent, [&](const auto& loop) { return is_only_in(0, loop); });
    const auto suits_warps = [&](const std::string& loop) {
        return loop != rows && loop != columns && (is_only_in(0, loop) || is_only_in(1, loop));
    };
    // Along a loop that the window slides over, the warps share most of their cells.
    std::string warps = longest(independent, [&](const auto& loop) {
        const Expr cell = cell_of_input(factors[is_only_in(0, loop) ? 0 : 1]);
        return cell && suits_warps(loop) && analysis.trips(span, loop) >= warps_over_window &&
               any_of(inner, [&](const auto& tap) { return axis_with(cell, tap) == axis_with(cell, loop); });
    });
    if (warps.empty()) warps = longest(independent, suits_warps);
    if (warps.empty() || !is_only_in(1, columns) ||
        any_of(
            Inames{terms, rows, columns},
            [&](const auto& loop) { return loop.empty() || analysis.trips(span, loop) < (loop == terms ? 16 : 7); }) ||
        !(update.domain.without(to_name_set(inner)) & update.domain.without(to_name_set(independent)))
             .implies(update.domain))
        return;

    Shape shape{{rows, columns, warps}, {terms}};
    for (const auto& loop : independent) add_once(shape.grid, loop);
    double window = 1;
    for (const auto& loop : inner) {
        if (loop != terms) window *= static_cast<double>(length_of(kernel, update.domain, loop));
        add_once(shape.team, loop);
    }
    if (window > largest_window) return;
    const bool slides_down = uses_loop(factors[0], warps);
    const bool is_narrow = 2 * analysis.trips(span, slides_down ? rows : columns) <= long_side;
    const auto longest_side = [&](std::size_t side) {
        return is_narrow || slides_down == (side == 0) ? long_side : long_side / 2;
    };
    shape.y = even_share(analysis.trips(span, rows), longest_side(0), 16);
    shape.x = even_share(analysis.trips(span, columns), longest_side(1), 8);
    shape.depth = (window > 9 ? 32 : 64) / static_cast<std::int64_t>(size_of(known_type(first->type)));
    double products = window * analysis.trips(span, terms);
    for (const auto& loop : independent) {
        const auto tile = static_cast<double>(loop == rows      ? shape.y
                                              : loop == columns ? shape.x
                                              : loop == warps   ? warps_over_window
                                                                : 1);
        products *= std::ceil(analysis.trips(span, loop) / tile) * tile;
    }
    const auto blocks = static_cast<double>(analysis.card().multiprocessors);
    const Load load{.blocks = blocks,
                    .threads = warps_over_window * warp_size,
                    .cycles = cycles_for_tiles + products / blocks / terms_per_cycle};
    offers.push_back({"windows", [shape](const Site& site) { WindowWriter(site, site.renamed(shape)).run(); }, {load}});
}

}  // namespace polyc::autoschedule
