#include "schedule/planning.h"

#include <bit>
#include <numeric>
#include <utility>

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/integers.h"

namespace polyc::schedule {
namespace {

/// Dropping a stride alone can also move the ends, and with them the index at which each value runs.
Set without_gaps(const Set& values, const std::string& iname) {
    Set filled = values.relaxed();
    if (filled.implies(values)) return filled;
    const Affine value = Affine::name(iname);
    const Interval ends = values.range(value);
    if (ends.low) filled = filled & Set{at_most(Affine::number(*ends.low), value)};
    if (ends.high) filled = filled & Set{at_most(value, Affine::number(*ends.high))};
    return filled;
}

class LaunchPlanner {
  public:
    explicit LaunchPlanner(Plan& plan) : plan_(plan), kernel_(plan.kernel) {}

    void run() {
        for (const auto& [iname, where] : kernel_.hardware.clusters)
            if (!kernel_.inames.contains(iname) || kernel_.tag(iname) != ir::Tag{ir::Tag::Kind::Block, 0})
                refuse(where, cat("the blocks of a cluster lie along g.0, so '{}' must end up with that tag", iname));
        plan_.placements.resize(kernel_.instructions.size());
        cut(*plan_.root, {});
        std::vector<Path> paths = paths_in(*plan_.root, kernel_.instructions.size());
        for (std::size_t i = 0; i < paths.size(); ++i) plan_.placements[i].path = std::move(paths[i]);
        for (std::size_t launch = 0; launch < members_.size(); ++launch) {
            for (const std::size_t member : members_[launch]) place(member, launch);
            const Location* cluster = cluster_wish(members_[launch]);
            plan_.launches[launch].is_clustered = cluster != nullptr;
            size_axes(plan_.launches[launch], members_[launch]);
            if (cluster != nullptr) finish_cluster(plan_.launches[launch], members_[launch], *cluster);
        }
    }

  private:
    bool has_global_barrier(const LoopNode& node) const {
        return any_of(instructions_in(node),
                      [&](std::size_t i) { return kernel_.instructions[i].kind == Instruction::Kind::GlobalBarrier; });
    }

    /// Wraps each run of children that has no global barrier in a launch.
    void cut(LoopNode& host, const std::vector<std::string>& host_inames) {
        std::vector<LoopNode> children = std::exchange(host.body, {});
        bool is_open = false;
        for (auto& child : children) {
            if (has_global_barrier(child)) {
                is_open = false;
                if (child.kind == LoopNode::Kind::Statement) continue;
                std::vector<std::string> inside = host_inames;
                inside.push_back(child.iname);
                cut(host.body.emplace_back(std::move(child)), inside);
                continue;
            }
            if (!std::exchange(is_open, true)) {
                host.body.push_back({.kind = LoopNode::Kind::Launch, .index = plan_.launches.size()});
                plan_.launches.push_back({.host_inames = host_inames});
                members_.emplace_back();
            }
            append(members_.back(), instructions_in(child));
            host.body.back().body.push_back(std::move(child));
        }
    }

    void place(std::size_t index, std::size_t launch) {
        const Instruction& instruction = kernel_.instructions[index];
        Placement& placement = plan_.placements[index];
        placement.launch = launch;
        for (const auto& iname : instruction.inames) {
            const ir::Iname& loop = kernel_.inames.at(iname);
            if (!loop.tag.is_hardware()) continue;
            std::string& holder = placement.axes[axis_of(loop.tag)];
            if (!holder.empty())
                Refusal(loop.tagged_at, cat("'{}' and '{}' are both tagged {}, and one instruction is in both", holder,
                                            iname, to_string(loop.tag)))
                    .note(instruction.where, "this is the instruction")
                    .help("give one of them another axis")
                    .raise();
            holder = iname;
        }
    }

    /// The call that makes a cluster of the launch of these instructions, or null.
    const Location* cluster_wish(const std::vector<std::size_t>& members) const {
        for (const auto& wish : kernel_.hardware.clusters)
            if (any_of(members, [&](std::size_t member) { return plan_.placements[member].axes[0] == wish.first; }))
                return &wish.second;
        return nullptr;
    }

    /// Its blocks get a few idle threads if they have no whole warps.
    void finish_cluster(Launch& launch, const std::vector<std::size_t>& members, const Location& where) const {
        if (!plan_.target.has(Feature::Cluster))
            Refusal(where, cat("clusters need sm_{} or later, and this is for {}",
                               first_architecture_with(Feature::Cluster), plan_.target.name()))
                .help("add 'when sm >= 90' to this schedule, and let another use realize_reduction()")
                .raise();
        if (launch.cluster_blocks() > most_cluster_blocks)
            refuse(where, cat("a cluster has at most {} blocks, but this one needs {}", most_cluster_blocks,
                              launch.cluster_blocks()));
        const std::int64_t unit = warp_size / std::gcd(warp_size, launch.threads(1) * launch.threads(2));
        launch.extents[first_thread_axis] = ir::integer(ceil_divide(launch.threads(0), unit) * unit);
        if (launch.block_size() > plan_.target.most_threads())
            refuse(where, cat("the blocks of a cluster must have whole warps, and these would then have {} threads",
                              launch.block_size()));
        const auto is_here = [&](const std::string& iname) {
            return any_of(members, [&](std::size_t member) { return kernel_.instructions[member].has_iname(iname); });
        };
        if (any_of(kernel_.hardware.pipelines, [&](const auto& wish) { return is_here(wish.iname); }) ||
            any_of(keys(kernel_.hardware.block_orders), is_here))
            refuse(where, "a cluster cannot go with a pipeline or with order_blocks");
    }

    ir::Bounds bounds_of_iname(const std::string& iname, const Set& values, bool is_clustered) const {
        const ir::Iname& loop = kernel_.inames.at(iname);
        if (loop.tag.kind == ir::Tag::Kind::Block && (!is_clustered || loop.tag.axis > 0)) {
            ir::Bounds bounds = ir::bounds_of(values, iname);
            if (bounds.low && bounds.high) return bounds;
            refuse(loop.tagged_at, cat("'{}' cannot be tagged {}: its length is not known before the launch", iname,
                                       to_string(loop.tag)));
        }
        const Interval range = values.range(Affine::name(iname));
        if (range.low && range.high) return {ir::integer(*range.low), ir::integer(*range.high)};
        Refusal(loop.tagged_at, cat("'{}' cannot be tagged {}: the size of a {} must be a constant", iname,
                                    to_string(loop.tag), loop.tag.kind == ir::Tag::Kind::Block ? "cluster" : "block"))
            .help(cat("split '{}' and tag the inner part, or bound its length with fix_parameters or assume", iname))
            .raise();
    }

    void size_axes(Launch& launch, const std::vector<std::size_t>& members) {
        std::map<std::string, Set> values;
        std::map<std::string, Set> last_domain;
        std::array<bool, axis_count> is_missed = {};
        for (const std::size_t member : members) {
            const Instruction& instruction = kernel_.instructions[member];
            for (std::size_t axis = 0; axis < axis_count; ++axis) {
                const std::string& iname = plan_.placements[member].axes[axis];
                if (iname.empty()) is_missed[axis] = is_missed[axis] || writes_lasting_memory(instruction);
                if (iname.empty() ||
                    (last_domain.contains(iname) && last_domain.at(iname).is_plainly_same(instruction.domain)))
                    continue;
                last_domain[iname] = instruction.domain;
                Set& all = values.try_emplace(iname, Set::empty()).first->second;
                // That is cheaper to ask than where a projection has gaps.
                if ((instruction.domain & plan_.context).implies(all)) continue;
                const Set own = (instruction.domain & plan_.context).onto([&](const std::string& name) {
                    return name == iname || kernel_.is_parameter(name) || contains(launch.host_inames, name);
                });
                all = (all | without_gaps(own, iname)).simplified();
            }
        }
        std::array<std::vector<Expr>, axis_count> lengths;
        std::array<std::string, axis_count> longest;
        for (const auto& [iname, set] : values) {
            const ir::Bounds bounds = bounds_of_iname(iname, set, launch.is_clustered);
            const Expr length = simplify(bounds.high - bounds.low + ir::integer(1));
            const std::size_t axis = axis_of(kernel_.tag(iname));
            launch.bases[iname] = bounds.low;
            if (all_of(lengths[axis], [&](const Expr& other) { return other->integer < length->integer; }))
                longest[axis] = iname;
            if (!any_of(lengths[axis], [&](const Expr& other) { return same(other, length); }))
                lengths[axis].push_back(length);
        }
        for (std::size_t axis = 0; axis < axis_count; ++axis) {
            Expr& extent = launch.extents[axis];
            if (lengths[axis].empty() || is_missed[axis]) extent = ir::integer(1);
            for (const auto& length : lengths[axis])
                extent = extent ? simplify(make(Op::Maximum, {extent, length})) : length;
        }
        check_block(launch, longest);
        fill_warps(launch, members);
    }

    /// Such an instruction has to run even if the loops on an axis that it does not use are empty.
    bool writes_lasting_memory(const Instruction& instruction) const {
        return any_of(instruction.targets, [&](const Expr& target) {
            const ir::Variable& variable = kernel_.variable(target->name);
            return !variable.is_temporary() ||
                   (plan_.launches.size() > 1 && variable.role != ir::Variable::Role::Accumulator);
        });
    }

    void check_block(const Launch& launch, const std::array<std::string, axis_count>& longest) const {
        std::vector<std::string> sides;
        double threads = 1;
        Location last;
        for (std::size_t axis = first_thread_axis; axis < axis_count; ++axis) {
            if (longest[axis].empty()) continue;
            sides.push_back(cat("{} for '{}'", launch.extents[axis]->integer, longest[axis]));
            threads *= static_cast<double>(launch.extents[axis]->integer);
            const Location& tagged_at = kernel_.inames.at(longest[axis]).tagged_at;
            if (!last || tagged_at.begin > last.begin) last = tagged_at;
        }
        if (threads > static_cast<double>(plan_.target.most_threads()))
            Refusal(last, cat("a block has at most {} threads, but this one needs {}", plan_.target.most_threads(),
                              join(sides, " times ")))
                .help("split by a smaller factor")
                .raise();
        if (launch.threads(2) > plan_.target.most_threads(2))
            refuse(kernel_.inames.at(longest.back()).tagged_at,
                   cat("l.2 has at most {} threads, but needs {}", plan_.target.most_threads(2), sides.back()));
    }

    /// Shuffles reduce over whole warps or aligned parts of one, so a row that is neither gets a few idle threads.
    void fill_warps(Launch& launch, const std::vector<std::size_t>& members) const {
        const bool reduces_rows = any_of(members, [&](std::size_t member) {
            const Instruction& instruction = kernel_.instructions[member];
            return instruction.kind == Instruction::Kind::Finish &&
                   plan_.reduction_axes(instruction.targets[0]->name) == std::vector<std::size_t>{0};
        });
        const std::int64_t row = launch.threads(0);
        const std::int64_t padded = row > warp_size
                                        ? ceil_divide(row, warp_size) * warp_size
                                        : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(row)));
        if (reduces_rows && launch.block_size() / row * padded <= plan_.target.most_threads())
            launch.extents[first_thread_axis] = ir::integer(padded);
    }

    Plan& plan_;
    const ir::Kernel& kernel_;
    std::vector<std::vector<std::size_t>> members_;  ///< By launch.
};

}  // namespace

void plan_launches(Plan& plan) {
    LaunchPlanner(plan).run();
}

}  // namespace polyc::schedule
