#include "transforms/staging/staging.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/index_math.h"
#include "parse/text/lexer.h"
#include "schedule/bundles.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"
#include "transforms/staging/footprints.h"
#include "transforms/staging/staged_uses.h"
#include "transforms/staging/tile_layout.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

/// Notes that each operation of `expr` is done by its twin in `twin`, or as index arithmetic if that is null.
void delegate(const Expr& expr, const Expr& twin, ir::Kernel& kernel) {
    if (expr == twin || expr->args.empty()) return;
    if (expr->origin.number != 0 && !expr->origin.is_stand_in)
        kernel.delegations.push_back({expr->origin.number, twin ? twin->origin.number : 0});
    for (std::size_t i = 0; i < expr->args.size(); ++i) delegate(expr->args[i], twin ? twin->args[i] : nullptr, kernel);
}

/// Makes the instructions that fill the tile, and points the uses at it.
class Stager {
  public:
    Stager(ir::Kernel& kernel, StagingRequest request, Location at)
        : kernel_(kernel),
          request_(std::move(request)),
          at_(std::move(at)),
          uses_(kernel, request_),
          tile_(lay_out_tile(kernel, request_, uses_, at_)) {}

    void run() {
        if (!request_.is_prefetch()) record_delegations();

        const std::vector<std::vector<Use>> groups = group_uses();
        Nestings wishes;
        for (const auto& use : uses_.all())
            for (const auto& iname : uses_.instruction(use).inames)
                for (const auto& outer : uses_.outer())
                    if (!contains(uses_.outer(), iname)) wishes.emplace_back(outer, iname);
        // From the back, so that inserting a fill moves no use that is still to be handled.
        for (std::size_t group = groups.size(); group-- > 0;) stage(groups, group);
        remove_unread_reductions(kernel_, replaced_reads_);
        if (barriers_.size() == 1)
            apply_call(kernel_, make_call("add_barrier",
                                          {"id:" + barriers_[0], "reads:" + tile_.name,
                                           named("id_based_on", request_.default_instruction_id + "_barrier"),
                                           named("within_inames", Names())},
                                          at_));
        nest_loops(kernel_, wishes);
        for (const auto& [own, shared] : tile_.shared_inames)
            rename_loops(kernel_, own, shared, {.existing_ok = true, .preserve_tags = false}, at_);
        if (!request_.tile_name.empty() && tile_.name != request_.tile_name) share_storage_with(request_.tile_name);
    }

  private:
    /// A tile that is given the name of an earlier one takes turns with all those in its storage.
    void share_storage_with(const std::string& earlier) {
        const std::string storage = kernel_.variable(earlier).temporary().storage;
        Names tiles;
        for (auto& [name, variable] : kernel_.variables) {
            if (name != earlier && name != tile_.name && (storage.empty() || variable.temporary().storage != storage))
                continue;
            variable.edit_temporary().storage.clear();
            tiles.names.push_back(name);
        }
        apply_call(kernel_, make_call("alias_temporaries", {tiles, storage.empty() ? earlier : storage}));
    }

    /// Uses share a fill unless they cannot share the loops around it, as with two reductions one after the other.
    std::vector<std::vector<Use>> group_uses() const {
        const ir::DependencyGraph graph(kernel_.instructions);
        std::vector<std::vector<Use>> groups;
        for (const auto& use : uses_.all()) {
            bool is_cut_off = groups.empty();
            for (std::size_t between = is_cut_off ? use.instruction : groups.back()[0].instruction;
                 between < use.instruction && !is_cut_off; ++between) {
                const Instruction& other = kernel_.instructions[between];
                is_cut_off = (!is_inside(other, uses_.outer()) || other.kind == Instruction::Kind::GlobalBarrier) &&
                             graph.waits_for(use.instruction, between) &&
                             any_of(groups.back(),
                                    [&](const Use& earlier) { return graph.waits_for(between, earlier.instruction); });
            }
            if (is_cut_off) groups.emplace_back();
            groups.back().push_back(use);
        }
        return groups;
    }

    Expr tile_cell(const std::vector<Expr>& coordinates, std::size_t group, const Location& where) const {
        std::vector<Expr> indices;
        for (const std::size_t axis : tile_.order)
            if (!tile_.axes[axis].iname.empty()) indices.push_back(coordinates[axis] - tile_.axes[axis].base);
        return with_version(simplify_subscripts(element(tile_.name, std::move(indices), where)),
                            version_of(uses_.outer(), static_cast<std::int64_t>(group)));
    }

    Set known_part(const Set& set, const NameSet& also) const {
        return set.onto([&](const std::string& name) { return also.contains(name) || uses_.is_known_at_fill(name); });
    }

    Set cells_of(const std::vector<ir::Access>& reads, const std::vector<Expr>& coordinates) const {
        NameSet own;
        for (const auto& axis : tile_.axes) own.insert(axis.iname);
        Set cells = Set::empty();
        for (const auto& read : reads) {
            Set touched = read.domain;
            for (std::size_t axis = 0; axis < tile_.axes.size(); ++axis) {
                if (tile_.axes[axis].iname.empty()) continue;
                const Expr& extent = tile_.whole_extents.at(axis);
                touched =
                    touched & (extent ? may_be(is_within(coordinates[axis], extent), true)
                                      : may_be(make(Op::Equal, {coordinates[axis], read.expr->args[axis]}), true));
            }
            cells = (cells | known_part(touched, own)).simplified();
        }
        return cells;
    }

    Set footprint(const std::vector<Use>& uses, const std::vector<Expr>& coordinates) const {
        const auto reads = mapped(uses, [&](const Use& use) {
            return ir::Access{{element(tile_.name, use.coordinates), use.place.domain}};
        });
        const std::vector<ir::Access> bundles = schedule::bundled(reads);
        Set cells = cells_of(bundles, coordinates);
        // A stencil that skips cells leaves a pattern of gaps on the domain's edge, which costs more to test than to
        // fill.
        if (bundles.size() < reads.size() && cells.pieces().size() > cells.relaxed().pieces().size()) {
            const bool is_input = request_.is_prefetch() && !kernel_.written_variables().contains(request_.name);
            cells = is_input ? cells.relaxed().simplified() : cells_of(reads, coordinates);
        }
        if (!request_.is_prefetch()) return cells;
        const ir::Variable& array = kernel_.variable(request_.name);
        if (request_.takes_bounding_box && !array.is_temporary() && all_of(array.shape, ir::is_affine)) {
            // A hull loses a bound that no piece has in the same form, so it must still be a tile.
            const Set hull = cells.hull();
            const auto stays_bounded = [&](const TileAxis& axis) {
                return axis.iname.empty() ||
                       hull.range(Affine::name(axis.iname)).length() == cells.range(Affine::name(axis.iname)).length();
            };
            if (all_of(tile_.axes, stays_bounded)) cells = hull;
        }
        return inside_array(kernel_, cells, coordinates, array);
    }

    Instruction make_fill(const std::vector<Use>& uses, std::size_t group) const {
        Instruction fill{.id = kernel_.fresh_id(request_.instruction_id.empty() ? request_.default_instruction_id
                                                                                : request_.instruction_id),
                         .inames = uses_.outer(),
                         .where = at_};
        const std::vector<Expr> coordinates = mapped(tile_.axes, &TileAxis::coordinate);
        for (const std::size_t axis : tile_.order)
            if (!tile_.axes[axis].iname.empty()) fill.inames.push_back(tile_.axes[axis].iname);
        fill.targets = {tile_cell(coordinates, group, at_)};
        fill.domain = footprint(uses, coordinates);
        fill.bounds = uses_.bounds();
        if (request_.is_prefetch()) {
            fill.values = {with_args(uses_.model(), coordinates)};
            return fill;
        }
        ir::Substitution arguments;
        const std::size_t named = request_.default_axis_names.size();
        for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
            arguments[axis < named ? ir::rule_parameter(request_.name, axis) : uses_.implicit_inames()[axis - named]] =
                keeps_argument(axis) ? coordinates[axis] : in_place_of(typical_argument(axis), coordinates[axis]);
        fill.values = {substitute(uses_.essence()[0], arguments)};
        return fill;
    }

    /// Whether the fill takes an argument as the first use has it, and does not count through its values.
    bool keeps_argument(std::size_t axis) const {
        return tile_.axes[axis].base == uses_.all()[0].coordinates[axis] && tile_.axes[axis].iname.empty();
    }

    /// The argument whose type the fill computes with. A literal only sets it if all the uses have one.
    const Expr& typical_argument(std::size_t axis) const {
        const auto use = std::find_if(uses_.all().begin(), uses_.all().end(),
                                      [&](const Use& one) { return one.coordinates[axis]->op != Op::Integer; });
        return (use == uses_.all().end() ? uses_.all()[0] : *use).coordinates[axis];
    }

    /// Tells the check of arithmetic that the fill does the operations of all the uses.
    void record_delegations() {
        for (const auto& use : uses_.all()) {
            delegate(use.essence[0], uses_.essence()[0], kernel_);
            for (std::size_t axis = 0; axis < tile_.axes.size(); ++axis)
                delegate(use.coordinates[axis], keeps_argument(axis) ? tile_.axes[axis].base : nullptr, kernel_);
        }
    }

    /// With the tile in place of the uses. `rules` are the uses whose bodies `expr` is in, outermost first.
    Expr redirected(const Expr& expr, const std::vector<Expr>& rules, std::size_t group) const {
        std::vector<Expr> args = expr->args;
        for (std::size_t i = 0; i < args.size(); ++i) {
            const bool is_body = i == 0 && expr->op == Op::RuleUse;
            args[i] = is_body ? redirected(args[i], inserted(rules, rules.size(), expr), group)
                              : redirected(args[i], rules, group);
        }
        Expr node = args == expr->args ? expr : with_args(expr, std::move(args));
        if (!uses_.matches(node) || uses_.is_left_alone(expr, rules)) return node;
        const Expr cell = tile_cell(uses_.coordinates_of(node), group, node->where);
        return request_.is_prefetch() ? with_origin(cell, node->origin) : in_place_of(node, cell);
    }

    void stage(const std::vector<std::vector<Use>>& groups, std::size_t group) {
        const std::vector<Use>& uses = groups[group];
        Instruction fill = make_fill(uses, group);
        const std::size_t position = uses[0].instruction;
        const NameSet read = variables_read(fill);
        const ir::DependencyGraph graph(kernel_.instructions);
        for (std::size_t i = 0; i < position; ++i) {
            const Instruction& earlier = kernel_.instructions[i];
            const bool is_barrier = earlier.kind == Instruction::Kind::GlobalBarrier && graph.waits_for(position, i);
            const bool used_the_tile =
                group > 0 && any_of(groups[group - 1], [&](const Use& use) { return use.instruction == i; });
            if (is_barrier || used_the_tile ||
                any_of(read, [&](const std::string& name) { return earlier.writes(name); }))
                fill.depends_on.push_back(earlier.id);
        }
        for (const auto& use : uses) {
            replaced_reads_.merge(ir::variables_read({.values = {use.place.expr}}));
            Instruction& user = kernel_.instructions[use.instruction];
            if (contains(user.depends_on, fill.id)) continue;
            user.depends_on.push_back(fill.id);
            rewrite_reads(user, [&](const Expr& expr) { return redirected(expr, {}, group); });
        }
        const bool fills_whole_grid =
            uses_.outer().empty() && kernel_.variable(tile_.name).space == ir::AddressSpace::Global;
        if (fills_whole_grid) barriers_.push_back(fill.id);
        kernel_.instructions.insert(kernel_.instructions.begin() + static_cast<int>(position), std::move(fill));
        fold_reductions(kernel_, position);
    }

    ir::Kernel& kernel_;
    StagingRequest request_;
    Location at_;
    StagedUses uses_;
    TileLayout tile_;
    std::vector<std::string> barriers_;  ///< The fills that other blocks wait for.
    NameSet replaced_reads_;
};

}  // namespace

void stage(ir::Kernel& kernel, StagingRequest request, const Location& at) {
    if (const std::string& id = request.instruction_id; !id.empty()) {
        if (!parse::is_identifier(id)) refuse({}, cat("'{}' cannot be an id", id));
        if (kernel.fresh_id(id) != id) refuse({}, cat("another instruction has the id '{}'", id));
    }
    Stager(kernel, std::move(request), at).run();
}

}  // namespace polyc::transforms
