// `x` neighbours in the first grid loop along l.0, each with `lanes` cells, and a team of `y` threads along l.1 for
// each. Where that makes too few blocks, several share the team's loop.

#include "autoschedule/mappings/sharing/sharing.h"

namespace polyc::autoschedule {
namespace {

Load load_of_columns(const Parallelism& launch, const Shape& shape, std::int64_t blocks = 1) {
    ThreadLayout layout{shape.grid, {shape.grid[0]}, shape.team, shape.x, shape.y, shape.lanes, shape.depth, blocks};
    layout.unrolled_loop = shape.team[0];
    return load_of(launch, layout);
}

/// The cells of a vector of what the team reads. The results are few, and may be wider.
std::int64_t lanes_of_terms(const Parallelism& launch, const Shape& shape) {
    const Analysis& analysis = launch.analysis();
    std::int64_t widest = 0;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i))
            if (any_of(shape.team, [&](const auto& loop) { return launch.has(i, loop); }) &&
                analysis.stride(access, shape.grid[0]) == Stride::Unit)
                widest = std::max(widest, analysis.cell_bytes(access));
    return widest == 0 ? 1 : gpu_vector_bytes / widest;
}

void split_columns(Draft& draft, const std::string& columns, const Shape& shape, const char* tag) {
    draft.distribute(columns, {open_level(tag), level(shape.x, "l.0")}, vector_level(shape.lanes));
}

/// `outer` are the levels outside a block.
void split_team(const Site& site, const Shape& shape, Levels outer) {
    if (shape.depth > 1) outer.push_back(level(shape.depth, "ilp"));
    site.draft().distribute(join(shape.team), outer, {level(site.threads_knob(shape.y, shape.x), "l.1")});
}

void write_columns(const Site& site, const Shape& shape) {
    site.describe(cat("neighbours in {} side by side, each with a team for {}", shape.grid[0], join(shape.team)));
    split_columns(site.draft(), shape.grid[0], shape, "g.0");
    split_team(site, shape, {open_level("for")});
    site.place_grid(shape.grid, 1, 1);
}

void write_columns_in_cluster(const Site& site, const Shape& shape, std::int64_t blocks) {
    Draft& draft = site.draft();
    site.describe(
        cat("neighbours in {} side by side, and a cluster of blocks for {}", shape.grid[0], join(shape.team)));
    split_columns(draft, shape.grid[0], shape, "g.1");
    split_team(site, shape, {open_level("for"), level(cluster_knob(site, blocks), "g.0")});
    if (shape.grid.size() > 1) draft.call("tag_inames", {shape.grid[1] + ":g.2"});
    draft.call("cluster_blocks", {draft.kernel().splits.at(shape.team[0]).parts[1]});
}

void write_columns_in_parts(const Site& site, const Shape& shape, std::int64_t blocks) {
    Draft& draft = site.draft();
    site.describe(cat("many blocks share {}, and a second launch combines their parts", join(shape.team)));
    split_team(site, shape, {open_level("for"), level(draft.knob("blocks", {blocks, blocks / 2, 2 * blocks}), "g.0")});
    if (shape.grid.size() > 1) draft.call("tag_inames", {shape.grid[1] + ":g.2"});
    Inames statements;
    for (const auto& member : site.members())
        if (member.kind == Instruction::Kind::Update) add_once(statements, member.statement_id());
    const std::string parts = draft.kernel().fresh_id(statements[0] + "_parts");
    split_columns(draft, combine_columns(draft, statements, {shape.grid[0]}, parts)[0], shape, "g.1");
}

/// Whether each statement is one reduction over the team's loop, which needs nothing from the others.
bool are_plain_reductions(const Parallelism& launch, const Shape& shape) {
    const Analysis& analysis = launch.analysis();
    NameSet written;
    for (const std::size_t i : launch.members())
        if (analysis.instruction(i).kind == Instruction::Kind::Assign)
            written.insert(analysis.instruction(i).targets[0]->name);
    return all_of(launch.members(), [&](std::size_t i) {
        const Instruction& one = analysis.instruction(i);
        const bool is_update = one.kind == Instruction::Kind::Update;
        const auto is_written = [&](const std::string& name) { return written.contains(name); };
        return one.bounds.empty() && one.inames.size() == shape.grid.size() + (is_update ? 1 : 0) &&
               !(is_update && any_of(variables_read(one), is_written));
    });
}

void offer_shared_columns(const Parallelism& launch, const Shape& shape, Mappings& offers) {
    constexpr double least_steps = 2;
    const Analysis& analysis = launch.analysis();
    const Load alone = load_of_columns(launch, shape);
    const double most =
        std::min(threads_of(analysis.card()) / static_cast<double>(alone.threads) / alone.blocks,
                 longest_of(launch, shape.team) / least_steps / static_cast<double>(shape.y * shape.depth));
    if (most < 2 || shape.grid.size() > 2 || !blocks_can_share(launch, shape.grid, shape.team)) return;
    if (has_clusters(analysis)) {
        const std::int64_t blocks = std::min(most_cluster_blocks, power_of_two_above(most + 1) / 2);
        offers.push_back(
            {"columns in clusters",
             [shape, blocks](const Site& site) { write_columns_in_cluster(site, site.renamed(shape), blocks); },
             {with_exchanges(load_of_columns(launch, shape, blocks), launch)}});
    }
    if (most < 4 || !launch.host().empty() || !are_plain_reductions(launch, shape)) return;
    const auto blocks = static_cast<std::int64_t>(most);
    double columns = 1;
    for (const auto& loop : shape.grid) columns *= launch.trips(loop);
    const double parts_bytes = 4 * columns * static_cast<double>(blocks * count_reductions(launch));
    offers.push_back({"columns in parts",
                      [shape, blocks](const Site& site) { write_columns_in_parts(site, site.renamed(shape), blocks); },
                      {load_of_columns(launch, shape, blocks), combining_columns(columns, parts_bytes)}});
}

void offer_each_shape(const Parallelism& launch, Shape shape, Mappings& offers) {
    const std::int64_t most_threads = launch.analysis().calls().target.most_threads();
    const double height = longest_of(launch, shape.team);
    const bool may_share = count_reductions(launch) > 0 && launch.count_accesses(shape.grid[0], Stride::Unit) > 0;
    for (const std::int64_t x : {32, 16, 8}) {
        shape.x = x;
        for (shape.y = 8; shape.y <= power_of_two_above(height) && x * shape.y <= most_threads; shape.y *= 2) {
            shape.depth = shape.lanes > 1 && height >= 4.0 * static_cast<double>(shape.y) ? 4 : 1;
            offers.push_back({shape.lanes > 1 ? "columns in vectors" : "columns",
                              [shape](const Site& site) { write_columns(site, site.renamed(shape)); },
                              {load_of_columns(launch, shape)}});
            if (may_share && (x * shape.y == 256 || x * shape.y == 512)) offer_shared_columns(launch, shape, offers);
        }
    }
}

}  // namespace

void offer_columns(const Parallelism& launch, Mappings& offers) {
    for (const auto& loop : launch.outermost()) {
        Shape shape{.grid = grid_of(launch.outermost(), loop)};
        shape.team = choose_team(launch, shape.grid, false);
        if (shape.team.empty()) continue;
        offer_each_shape(launch, shape, offers);
        Inames parallel = shape.grid;
        append(parallel, shape.team);
        // Lanes go innermost, which only loops that are all parallel allow.
        if (parallel.size() < launch.loops().size() || launch.count_accesses(loop, Stride::Scattered) > 0) continue;
        shape.lanes = lanes_along(launch, {loop}, parallel) > 1 ? lanes_of_terms(launch, shape) : 1;
        if (shape.lanes > 1) offer_each_shape(launch, shape, offers);
    }
}

}  // namespace polyc::autoschedule
