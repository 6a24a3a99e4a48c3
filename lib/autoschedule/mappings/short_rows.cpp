// Rows that are too short and too odd for vectors of their own. A block copies many of them through shared memory as
// one run, and a thread takes each.

#include <cmath>
#include <numeric>

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

struct ShortArray {
    std::string name;
    std::int64_t cell_bytes = 0;
    std::int64_t row_cells = 1;
    bool is_read = false;
    bool is_written = false;
};

struct ShortRows {
    /// The leading subscripts of the arrays. A block takes `together` iterations of the first, and all of the others.
    Inames rows;
    Inames inner;
    Inames sizes;  ///< The parameters to fix.
    std::vector<ShortArray> arrays;
    std::int64_t rows_of_one = 1;  ///< In one iteration of the first.
    std::int64_t together = 1;

    std::int64_t threads() const { return together * rows_of_one; }
};

class ShortRowFinder {
  public:
    explicit ShortRowFinder(const Parallelism& launch) : launch_(launch), analysis_(launch.analysis()) {
        for (const auto& [name, range] : analysis_.calls().sizes)
            if (range.length() == 1 && range.high <= longest_short_row) exact_[name] = range.high.value_or(0);
    }

    std::optional<ShortRows> run() {
        for (const std::size_t i : launch_.members()) {
            if (!analysis_.instruction(i).bounds.empty()) return std::nullopt;
            for (const auto& access : analysis_.array_accesses(i)) {
                uses_[access.expr->name].push_back(&access);
                if (found_.rows.empty()) take_rows_of(access);
            }
        }
        if (found_.rows.empty()) return std::nullopt;
        for (const auto& [name, accesses] : uses_) stage_if_whole(analysis_.kernel().variable(name), accesses);
        found_.inner = filtered(launch_.loops(), [&](const auto& loop) { return !contains(found_.rows, loop); });
        if (found_.arrays.empty() || !all_of(launch_.members(), [&](std::size_t i) { return can_unroll(i); }))
            return std::nullopt;
        return found_;
    }

  private:
    /// 0 unless it is small, and the same in all calls.
    std::int64_t exact_length(const Expr& extent) {
        const std::int64_t length = extent ? evaluate(extent, exact_).value_or(0) : 0;
        if (length < 1 || length > longest_short_row) return 0;
        for (const auto& name : variables_in(extent)) add_once(found_.sizes, name);
        return length;
    }

    bool is_dense_argument(const ir::Variable& array) const {
        return !array.is_temporary() && array.argument().strides.empty() && array.shape.size() > 1;
    }

    void take_rows_of(const ir::Access& access) {
        const ir::Variable& array = analysis_.kernel().variable(access.expr->name);
        if (!is_dense_argument(array)) return;
        const std::int64_t row_bytes = exact_length(array.shape.back()) * analysis_.cell_bytes(access);
        if (row_bytes % gpu_vector_bytes == 0) return;
        for (std::size_t axis = 0; axis + 1 < array.shape.size(); ++axis) {
            const Expr& index = access.expr->args[axis];
            if (index->op != Op::Variable || !contains(launch_.outermost(), index->name) ||
                contains(found_.rows, index->name))
                return;
            const std::int64_t length = axis == 0 ? 1 : exact_length(array.shape[axis]);
            if (length == 0) return found_.rows.clear();
            if (axis > 0 && static_cast<double>(length) != launch_.trips(index->name)) return;
            found_.rows.push_back(index->name);
            found_.rows_of_one *= length;
        }
    }

    void stage_if_whole(const ir::Variable& array, const std::vector<const ir::Access*>& accesses) {
        const Inames& rows = found_.rows;
        if (!is_dense_argument(array) || array.shape.size() <= rows.size()) return;
        ShortArray staged{array.name, analysis_.cell_bytes(*accesses[0])};
        std::int64_t cells = 1;
        for (std::size_t axis = 1; axis < array.shape.size(); ++axis) cells *= exact_length(array.shape[axis]);
        if (cells == 0 || cells % found_.rows_of_one != 0) return;
        staged.row_cells = cells / found_.rows_of_one;
        for (const ir::Access* access : accesses) {
            const auto& indices = access->expr->args;
            for (std::size_t axis = 0; axis < rows.size(); ++axis)
                if (!same(indices[axis], ir::variable(rows[axis]))) return;
            if (!all_of(indices, ir::is_affine) || analysis_.instruction(access->instruction).assignment().is_atomic)
                return;
            (access->is_write ? staged.is_written : staged.is_read) = true;
        }
        found_.arrays.push_back(staged);
    }

    bool can_unroll(std::size_t i) {
        constexpr double most_copies = 4 * longest_short_row;
        const Instruction& one = analysis_.instruction(i);
        Inames around = found_.rows;
        append(around, launch_.host());
        if (analysis_.points(i, around) > most_copies) return false;
        Set points = one.domain & analysis_.kernel().context();
        for (const auto& name : found_.sizes)
            points = points & Set{equal(Affine::name(name), Affine::number(exact_.at(name)))};
        return all_of(one.inames, [&](const std::string& loop) {
            return loop == found_.rows[0] || contains(launch_.host(), loop) ||
                   points.range(Affine::name(loop)).is_bounded();
        });
    }

    const Parallelism& launch_;
    const Analysis& analysis_;
    ir::Values exact_;
    std::map<std::string, std::vector<const ir::Access*>> uses_;
    ShortRows found_;
};

/// Deals the copies that are new out to all threads, each as one run.
void spread_copies(Draft& draft, const ir::Kernel& before, const ShortArray& array, const Levels& threads) {
    for (const auto& copy : std::vector(draft.kernel().instructions)) {
        const Inames axes = filtered(copy.inames, [&](const auto& loop) { return !before.inames.contains(loop); });
        if (axes.empty() || copy.domain.is_empty()) continue;
        const std::string run = draft.kernel().fresh_name(array.name + (copy.writes(array.name) ? "_out" : "_in"));
        draft.call("join_inames", {join(axes), run});
        Levels levels = {open_level("unr")};
        append(levels, threads);
        draft.distribute(run, levels, vector_level(gpu_vector_bytes / array.cell_bytes));
    }
}

void write_short_rows(const Site& site, const ShortRows& found) {
    Draft& draft = site.draft();
    Inames rows = site.renamed(found.rows);
    const Inames inner = site.renamed(found.inner);
    site.describe(cat("a thread for each {}, whose short rows pass through shared memory together", join(rows)));
    for (const auto& name : found.sizes)
        if (!draft.kernel().variable(name).argument().fixed_value)
            draft.call("fix_parameters", {named(name, ir::variable(name))});
    const std::string first = rows[0];
    draft.call("split_iname", {first, found.together, named("outer_tag", "g.0"), last_slab()});
    rows[0] = draft.kernel().splits.at(first).parts[1];
    Inames sweep = rows;
    append(sweep, inner);
    const bool has_planes = rows.size() > 1;
    const Levels threads = has_planes ? Levels{level(found.together, "l.1"), level(found.rows_of_one, "l.0")}
                                      : Levels{level(found.together, "l.0")};
    for (const auto& array : found.arrays) {
        const ir::Kernel before = draft.kernel();
        const Inames whole(before.variable(array.name).shape.size() - 1, ":");
        std::vector<Literal> arguments =
            array.is_written ? std::vector<Literal>{array.name, join(sweep), named("default_tag", Literal()),
                                                    named("temporary_scope", "local")}
                             : std::vector<Literal>{cat("{}[{}, {}]", array.name, first, join(whole)), join(sweep),
                                                    named("temporary_address_space", "local")};
        append(arguments, site.within());
        draft.call(array.is_written ? "buffer_array" : "add_prefetch", arguments);
        spread_copies(draft, before, array, threads);
    }
    draft.call("tag_inames", {rows[0] + (has_planes ? ":l.1" : ":l.0")});
    if (rows.size() == 2) draft.call("tag_inames", {rows[1] + ":l.0"});
    if (rows.size() > 2)
        draft.call("join_inames",
                   {join(Inames(rows.begin() + 1, rows.end())), draft.kernel().fresh_name("row"), named("tag", "l.0")});
    if (!inner.empty()) draft.call("tag_inames", {join(inner, ", ", [](const auto& loop) { return loop + ":unr"; })});
}

Load load_of_short_rows(const Parallelism& launch, const ShortRows& found) {
    constexpr double schedulers = 4;
    constexpr double for_a_vector = 8;
    const Analysis& analysis = launch.analysis();
    Load load{.blocks = std::ceil(launch.trips(found.rows[0]) / static_cast<double>(found.together)),
              .threads = found.threads()};
    Inames around = found.rows;
    append(around, launch.host());
    double instructions = 0;
    double accessing = 0;
    for (const std::size_t i : launch.members()) {
        instructions += analysis.points(i, around) * analysis.operations(i);
        for (const auto& access : analysis.array_accesses(i)) {
            const auto staged = std::ranges::find(found.arrays, access.expr->name, &ShortArray::name);
            const bool is_staged = staged != found.arrays.end();
            const bool is_scattered = !is_staged && analysis.stride(access, found.rows.back()) == Stride::Scattered;
            // Rows of an even number of words start in the same banks.
            const std::int64_t conflicts = is_staged ? std::gcd(staged->row_cells * staged->cell_bytes, 128) / 4 : 1;
            instructions += analysis.points(i, around);
            accessing += analysis.points(i, around) *
                         static_cast<double>(is_scattered ? warp_size : std::max<std::int64_t>(conflicts, 1));
        }
    }
    for (const auto& array : found.arrays) {
        const std::int64_t bytes = found.threads() * array.row_cells * array.cell_bytes;
        load.shared_bytes += bytes;
        load.cache_bytes += static_cast<double>(array.is_read && array.is_written ? 2 * bytes : bytes);
    }
    const auto threads = static_cast<double>(found.threads());
    instructions += load.cache_bytes / threads / gpu_vector_bytes * for_a_vector;
    load.memory_bytes = load.cache_bytes * load.blocks;
    load.cycles = std::ceil(threads / warp_size) * std::max(instructions / schedulers, accessing);
    load.chain_microseconds =
        latencies::memory + 2 * latencies::all_reduce + instructions * latencies::arithmetic / schedulers;
    return load;
}

}  // namespace

void offer_short_rows(const Parallelism& launch, Mappings& offers) {
    constexpr std::int64_t most_threads = 512;
    constexpr double least_rows = 1 << 14;
    double rows = 1;
    for (const auto& loop : launch.outermost()) rows *= launch.trips(loop);
    auto found = rows < least_rows ? std::nullopt : ShortRowFinder(launch).run();
    if (!found || launch.trips(found->rows[0]) * static_cast<double>(found->rows_of_one) < least_rows) return;
    for (; found->threads() <= most_threads; found->together *= 2) {
        const auto starts_aligned = [&](const ShortArray& array) {
            return found->threads() * array.row_cells * array.cell_bytes % gpu_vector_bytes == 0;
        };
        const Load load = load_of_short_rows(launch, *found);
        if (found->threads() >= 4 * warp_size && all_of(found->arrays, starts_aligned) &&
            load.shared_bytes <= launch.analysis().calls().target.most_static_shared_bytes())
            offers.push_back(
                {"short rows", [rows = *found](const Site& site) { write_short_rows(site, rows); }, {load}});
    }
}

}  // namespace polyc::autoschedule
