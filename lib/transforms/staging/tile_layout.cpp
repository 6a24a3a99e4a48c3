#include "transforms/staging/tile_layout.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

class TilePlanner {
  public:
    TilePlanner(ir::Kernel& kernel, const StagingRequest& request, const StagedUses& uses, Location at)
        : kernel_(kernel), request_(request), uses_(uses), at_(std::move(at)) {}

    TileLayout run() {
        add_tile();
        order_axes();
        give_names_to_loops();
        tile_.axes.resize(tile_.order.size());
        for (const std::size_t axis : tile_.order) tile_.axes[axis] = plan_axis(axis);
        return tile_;
    }

  private:
    void add_tile() {
        // The temporary can take the name of its rule.
        const bool takes_rule_name = !request_.is_prefetch() && !kernel_.variables.contains(request_.name) &&
                                     (request_.tile_name.empty() || request_.tile_name == request_.name);
        const auto earlier = kernel_.variables.find(request_.tile_name);
        const bool is_reused =
            earlier != kernel_.variables.end() && earlier->second.role == ir::Variable::Role::Derived;
        tile_.name = takes_rule_name ? request_.name
                     : is_reused     ? kernel_.fresh_name(request_.tile_name)
                                     : new_name(kernel_, request_.tile_name, request_.default_tile_name);
        kernel_.variables[tile_.name] = {.name = tile_.name,
                                         .role = ir::Variable::Role::Derived,
                                         .space = address_space(request_.space),
                                         .where = at_,
                                         .expected_type = request_.type};
    }

    /// A rule's parameter, or a swept iname that its body uses.
    const std::string& axis_name(std::size_t axis) const {
        const std::size_t named = request_.default_axis_names.size();
        return axis < named ? request_.default_axis_names[axis] : uses_.implicit_inames()[axis - named];
    }

    void order_axes() {
        std::vector<std::string> names;
        for (std::size_t axis = 0; axis < uses_.all()[0].coordinates.size(); ++axis) names.push_back(axis_name(axis));
        for (const auto& name : request_.storage_axes) {
            std::size_t axis = 0;
            while (axis < names.size() && name != names[axis] && name != cat("{}", axis)) ++axis;
            if (axis == names.size())
                refuse({}, cat("'{}' has no axis '{}'; it has: {}", request_.name, name, join(names)));
            add_once(tile_.order, axis);
        }
        // As in Loopy, a swept iname that is in no argument comes first.
        const std::size_t named = request_.default_axis_names.size();
        for (std::size_t axis = named; axis < names.size(); ++axis) {
            const auto is_in_argument = [&](const Use& use) {
                return std::any_of(use.coordinates.begin(), use.coordinates.begin() + static_cast<int>(named),
                                   [&](const Expr& argument) { return variables_in(argument).contains(names[axis]); });
            };
            if (!any_of(uses_.all(), is_in_argument)) add_once(tile_.order, axis);
        }
        for (std::size_t axis = 0; axis < names.size(); ++axis) add_once(tile_.order, axis);
        for (const auto& entry : request_.axis_tags)
            if (!any_of(tile_.order, [&](std::size_t axis) { return is_called(axis, entry.first); }))
                refuse({}, cat("'{}' has no axis '{}'; it has: {}", request_.name, entry.first, join(names)));
    }

    /// Whether all uses have one coordinate there, which the fill knows.
    bool is_fixed(std::size_t axis) const {
        const Expr& first = uses_.all()[0].coordinates[axis];
        return !request_.is_whole(axis) && uses_.is_known_at_fill(first) &&
               all_of(uses_.all(), [&](const Use& use) { return same(use.coordinates[axis], first); });
    }

    /// Names go with the axes in order, unless there are just enough of them for the axes that have loops.
    void give_names_to_loops() {
        const std::vector<std::string> names = axis_names_;
        if (names.size() != filtered(tile_.order, [&](std::size_t axis) { return !is_fixed(axis); }).size()) return;
        auto next = names.begin();
        axis_names_ = mapped(tile_.order, [&](std::size_t axis) { return is_fixed(axis) ? std::string() : *next++; });
    }

    /// Empty if the call gives the axis's iname no name.
    std::string requested_iname(std::size_t axis) const {
        const std::size_t position = std::find(tile_.order.begin(), tile_.order.end(), axis) - tile_.order.begin();
        return position < axis_names_.size() ? axis_names_[position] : "";
    }

    bool is_called(std::size_t axis, const std::string& name) const {
        return name == axis_name(axis) || name == cat("{}", axis) || name == requested_iname(axis);
    }

    std::string default_iname(std::size_t axis) const {
        return axis < request_.default_axis_names.size() ? axis_name(axis)
                                                         : cat("{}_{}", request_.name, axis_name(axis));
    }

    std::string add_iname(std::size_t axis) {
        const std::string requested = requested_iname(axis);
        // An iname that exists is shared: the fill first gets one of its own, which then takes that name.
        const bool is_shared = older_inames_.contains(requested);
        std::string iname = new_name(kernel_, is_shared ? "" : requested, new_loop_name(kernel_, default_iname(axis)));
        if (is_shared) tile_.shared_inames[iname] = requested;
        std::string tag = request_.tag;
        for (const auto& entry : request_.axis_tags)
            if (is_called(axis, entry.first)) tag = entry.second;
        kernel_.inames[iname] = {.tag = ir::parse_tag(tag), .where = at_, .tagged_at = at_};
        return iname;
    }

    TileAxis plan_axis(std::size_t axis) {
        const auto coordinate_is = [&](auto predicate) {
            return all_of(uses_.all(), [&](const Use& use) { return predicate(use.coordinates[axis]); });
        };
        const Expr& first = uses_.all()[0].coordinates[axis];
        if (is_fixed(axis)) {
            if (!is_affine(first) && !all_of(uses_.all(), [](const Use& use) { return use.place.is_certain; }))
                refuse({}, cat("'{}' is used only where data allows, and elsewhere '{}' may not be valid",
                               request_.name, to_string(first)));
            return {"", first};
        }
        TileAxis planned{.base = ir::integer(0)};
        Expr extent;
        if (!request_.is_whole(axis) && coordinate_is(ir::is_affine)) {
            std::vector<Touch> touches;
            for (const auto& use : uses_.all()) touches.push_back({use.place.domain, use.coordinates[axis]});
            const auto [base, length] =
                best_base(kernel_, touches, [&](const std::string& name) { return uses_.is_known_at_fill(name); });
            planned.base = base;
            if (length == 1) {
                const std::string requested = requested_iname(axis);
                keep_loop_name(kernel_, requested.empty() ? kernel_.fresh_name(default_iname(axis)) : requested, at_);
                return planned;
            }
        } else {
            extent = request_.is_prefetch() ? kernel_.variable(request_.name).shape[axis] : nullptr;
            if (!extent)
                refuse({}, cat("argument {} of '{}' is not affine, so its values cannot be listed", axis + 1,
                               request_.name));
        }
        planned.iname = add_iname(axis);
        kernel_.variables.at(tile_.name).shape.push_back(extent);
        tile_.whole_extents[axis] = extent;
        return planned;
    }

    ir::Kernel& kernel_;
    const StagingRequest& request_;
    const StagedUses& uses_;
    Location at_;
    std::vector<std::string> axis_names_ = request_.axis_names;  ///< By position in the tile; some may be empty.
    NameSet older_inames_ = to_name_set(keys(kernel_.inames));
    TileLayout tile_;
};

}  // namespace

TileLayout lay_out_tile(ir::Kernel& kernel, const StagingRequest& request, const StagedUses& uses, const Location& at) {
    return TilePlanner(kernel, request, uses, at).run();
}

}  // namespace polyc::transforms
