#include "transforms/staging/staging.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/index_math.h"
#include "parse/reductions.h"
#include "parse/text/lexer.h"
#include "schedule/bundles.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"
#include "transforms/staging/footprints.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

struct Use {
    std::size_t instruction;
    ir::Occurrence place;
    std::vector<Expr> coordinates;
    /// What must be the same for all uses: the rule's body, or the array's version.
    std::vector<Expr> essence;
};

/// Notes that each operation of `expr` is done by its twin in `twin`, or as index arithmetic if that is null.
void delegate(const Expr& expr, const Expr& twin, ir::Kernel& kernel) {
    if (expr == twin || expr->args.empty()) return;
    if (expr->origin.number != 0 && !expr->origin.is_stand_in)
        kernel.delegations.push_back({expr->origin.number, twin ? twin->origin.number : 0});
    for (std::size_t i = 0; i < expr->args.size(); ++i) delegate(expr->args[i], twin ? twin->args[i] : nullptr, kernel);
}

class Stager {
  public:
    Stager(ir::Kernel& kernel, StagingRequest request, Location at)
        : kernel_(kernel), request_(std::move(request)), sweep_(to_name_set(request_.sweep)), at_(std::move(at)) {}

    void run() {
        for (const auto& iname : request_.sweep) kernel_.require_iname(iname);
        find_uses();
        choose_outer_inames();
        check_value_can_move();
        add_tile();
        order_axes();
        give_names_to_loops();
        axes_.resize(order_.size());
        for (const std::size_t axis : order_) axes_[axis] = plan_axis(axis);

        if (!is_prefetch()) record_delegations();

        const std::vector<std::vector<Use>> groups = group_uses();
        Nestings wishes;
        for (const auto& use : uses_)
            for (const auto& iname : instruction(use).inames)
                for (const auto& outer : outer_)
                    if (!contains(outer_, iname)) wishes.emplace_back(outer, iname);
        // From the back, so that inserting a fill moves no use that is still to be handled.
        for (std::size_t group = groups.size(); group-- > 0;) stage(groups, group);
        remove_unread_reductions(kernel_, replaced_reads_);
        if (barriers_.size() == 1)
            apply_call(kernel_, make_call("add_barrier",
                                          {"id:" + barriers_[0], "reads:" + tile_,
                                           named("id_based_on", request_.default_instruction_id + "_barrier"),
                                           named("within_inames", Names())},
                                          at_));
        nest_loops(kernel_, wishes);
        for (const auto& [own, shared] : shared_inames_)
            rename_loops(kernel_, own, shared, {.existing_ok = true, .preserve_tags = false}, at_);
        if (!request_.tile_name.empty() && tile_ != request_.tile_name) share_storage_with(request_.tile_name);
    }

  private:
    bool is_prefetch() const { return request_.op == Op::Element; }
    const Instruction& instruction(const Use& use) const { return kernel_.instructions[use.instruction]; }
    bool matches(const Expr& node) const {
        return node->op == request_.op && node->name == request_.name && !parse::is_part_of_rule(node);
    }

    /// An array's subscripts or a rule's arguments, and then the swept inames that the rule's body uses directly.
    std::vector<Expr> coordinates_of(const Expr& node) const {
        std::vector<Expr> coordinates(node->args.begin() + (is_prefetch() ? 0 : 1), node->args.end());
        for (auto& coordinate : coordinates) coordinate = inline_rules(coordinate);
        for (const auto& iname : implicit_inames_) coordinates.push_back(ir::variable(iname));
        return coordinates;
    }

    void find_uses() {
        const Selection selection(kernel_, request_.within, request_.within.find('>') != std::string::npos);
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            const Instruction& user = kernel_.instructions[i];
            const bool is_swept = request_.sweep.empty() || any_of(request_.sweep, [&](const std::string& iname) {
                                      return user.has_iname(iname);
                                  });
            if (!is_swept || (!selection.has(user) && !selection.has(user, {request_.name})) ||
                user.assignment().stored_buffer == request_.name ||
                any_of(user.bounds, [&](const Expr& bound) { return matches(bound); }))
                continue;
            visit_occurrences(user, [&](const ir::Occurrence& place) {
                if (!matches(place.expr) || (user.assignment().is_atomic && user.writes(request_.name))) return;
                uses_.push_back({i,
                                 place,
                                 {},
                                 is_prefetch() ? place.expr->version
                                               : std::vector{unfolded(kernel_, place.expr, place.domain)->args[0]}});
            });
        }
        keep_named_uses();
        if (uses_.empty())
            Refusal({}, cat("nothing {} '{}'{}", is_prefetch() ? "reads" : "uses", request_.name,
                            request_.sweep.empty() ? "" : cat(" inside {}", join(request_.sweep))))
                .help(is_prefetch() ? "an earlier prefetch may have taken all of its reads"
                                    : "an earlier precompute or expand_subst may have taken all of its uses")
                .raise();
        model_ = uses_[0].place.expr;
        essence_ = uses_[0].essence;
        keep_instructions_where([&](const Use& use) {
            return is_prefetch() ? same(use.essence, essence_) : same_unfolded(kernel_, use.essence[0], essence_[0]);
        });
        if (uses_.empty())
            refuse({}, cat("the uses of '{}' in one instruction differ in more than their arguments", request_.name));
        if (!is_prefetch()) {
            pass_inames_to_reductions();
            for (const auto& name : request_.sweep)
                if (ir::free_variables_in(inline_rules(essence_[0])).contains(name)) add_once(implicit_inames_, name);
        }
        for (auto& use : uses_) use.coordinates = coordinates_of(use.place.expr);
    }

    /// `cell` has no rule's parameters in it.
    bool is_named(const Expr& cell) const {
        for (std::size_t axis = 0; axis < request_.named_loops.size(); ++axis)
            for (const auto& name : is_whole(axis) ? NameSet() : variables_in(inline_rules(cell->args[axis])))
                if (kernel_.inames.contains(name) && !sweep_.contains(name) &&
                    !request_.named_loops[axis].contains(name))
                    return false;
        return true;
    }

    /// A subscript that names no read, as after its inames were renamed, only says which axes are whole.
    void keep_named_uses() {
        if (!any_of(uses_, [&](const Use& use) { return is_named(use.place.expr); })) request_.named_loops.clear();
        std::erase_if(uses_, [&](const Use& use) { return !is_named(use.place.expr); });
    }

    /// A reduction that was not written in the rule knows a swept iname only by its own name. Where every use passes
    /// just that iname, the parameter can stand for it, which saves the tile an axis.
    void pass_inames_to_reductions() {
        const NameSet used_directly = ir::free_variables_in(inline_rules(model_->args[0]));
        for (std::size_t i = 1; i < model_->args.size(); ++i) {
            const Expr& passed = model_->args[i];
            if (passed->op != Op::Variable || !sweep_.contains(passed->name) || used_directly.contains(passed->name) ||
                !has_node(essence_[0], Op::Reduce) ||
                !all_of(uses_, [&](const Use& use) { return same(use.place.expr->args[i], passed); }))
                continue;
            const std::string parameter = ir::rule_parameter(request_.name, i - 1);
            const std::function<Expr(const Expr&)> with_parameter = [&](const Expr& expr) {
                if (expr->op == Op::Variable && expr->name == passed->name) return ir::variable(parameter);
                if (expr->args.empty() ||
                    (expr->op == Op::Reduce && variables_in(expr->args[0]).contains(passed->name)))
                    return expr;
                return with_args(expr, mapped(expr->args, with_parameter));
            };
            essence_[0] = with_parameter(essence_[0]);
        }
    }

    /// Apart from the reads that the subscript does not name, an instruction's uses are staged all together or not at
    /// all.
    void keep_instructions_where(const std::function<bool(const Use&)>& can_be_staged) {
        std::set<std::size_t> dropped;
        for (const auto& use : uses_)
            if (!can_be_staged(use)) dropped.insert(use.instruction);
        std::erase_if(uses_, [&](const Use& use) { return dropped.contains(use.instruction); });
    }

    bool is_whole(std::size_t axis) const {
        return axis < request_.subscript.size() && request_.subscript[axis]->op == Op::Slice;
    }

    /// The inames that a use's value depends on, and the loops in which what it reads is written.
    NameSet loops_that_matter(const Use& use) const {
        std::vector<Expr> parts = use.essence;
        for (std::size_t axis = 0; axis < use.coordinates.size(); ++axis)
            if (!is_whole(axis)) parts.push_back(use.coordinates[axis]);
        NameSet loops;
        NameSet read = ir::variables_read({.values = parts});
        if (is_prefetch()) read.insert(request_.name);
        for (const auto& part : parts) {
            visit(inline_rules(part), [&](const Expr& node) {
                loops.insert(node->op == Op::Variable ? node->name : "");
                for (const auto& component : node->version) loops.merge(variables_in(component));
            });
        }
        for (const auto& bound : instruction(use).bounds)
            if (!request_.sweep.empty() || loops.contains(bound->name)) read.insert(bound->name);
        for (const auto& writer : kernel_.instructions)
            if (any_of(read, [&](const std::string& name) { return writer.writes(name); }))
                loops.insert(writer.inames.begin(), writer.inames.end());
        std::erase_if(
            loops, [&](const std::string& name) { return !instruction(use).has_iname(name) || sweep_.contains(name); });
        return loops;
    }

    void choose_outer_inames() {
        NameSet outer;
        const auto is_in_outer = [&](const Use& use) { return is_inside(instruction(use), outer); };
        if (request_.outer) {
            outer = to_name_set(request_.outer->names);
            for (const auto& iname : outer) kernel_.require_iname(iname);
            // The copy covers all of a swept loop, so it has no need to run in that.
            for (const auto& iname : sweep_) outer.erase(iname);
            // Threads that share a tile would all write the same values to it, so they fill it once.
            if (address_space(request_.space) == ir::AddressSpace::Local)
                std::erase_if(outer, [&](const std::string& iname) {
                    return kernel_.tag(iname).kind == TagKind::Thread &&
                           !any_of(uses_, [&](const Use& use) { return loops_that_matter(use).contains(iname); });
                });
        } else {
            for (const auto& use : uses_) outer.merge(loops_that_matter(use));
            if (!any_of(uses_, is_in_outer)) outer = loops_that_matter(uses_[0]);
            keep_instructions_where([&](const Use& use) {
                return all_of(loops_that_matter(use), [&](const std::string& iname) { return outer.contains(iname); });
            });
            if (uses_.empty())
                refuse({}, cat("the uses of '{}' have no loops in common to stage it in", request_.name));
            NameSet around = loops_that_stay_outside(kernel_, instruction(uses_[0]), outer, sweep_);
            if (request_.space == "local") around.merge(blocks_that_bound_loops(kernel_, instruction(uses_[0]), outer));
            for (const auto& iname : around)
                if (!sweep_.contains(iname) &&
                    all_of(uses_, [&](const Use& use) { return instruction(use).has_iname(iname); }))
                    outer.insert(iname);
        }
        keep_instructions_where(is_in_outer);
        if (uses_.empty()) refuse({}, cat("no use of '{}' is inside all of {}", request_.name, join(outer)));
        for (const auto& iname : instruction(uses_[0]).inames)
            if (outer.contains(iname)) outer_.push_back(iname);
        for (const auto& bound : instruction(uses_[0]).bounds) {
            const auto is_set_outside = [&](const Instruction& writer) {
                return !writer.writes(bound->name) ||
                       all_of(writer.inames, [&](const std::string& iname) { return outer.contains(iname); });
            };
            const auto has_it = [&](const Use& use) {
                return any_of(instruction(use).bounds, [&](const Expr& other) { return same(other, bound); });
            };
            if (all_of(kernel_.instructions, is_set_outside) && all_of(uses_, has_it)) bounds_.push_back(bound);
        }
    }

    bool is_known_at_fill(const std::string& name) const {
        return kernel_.is_parameter(name) || contains(outer_, name) ||
               any_of(bounds_, [&](const Expr& bound) { return bound->name == name; });
    }

    bool is_known_at_fill(const Expr& expr) const {
        bool known = true;
        rewrite(expr, [&](const Expr& node) {
            const bool is_placeholder = node->name.find_first_of("@#") != std::string::npos;
            if (node->op == Op::Variable && !is_placeholder && !is_known_at_fill(node->name)) known = false;
            return node;
        });
        return known;
    }

    void check_value_can_move() const {
        ir::Substitution swept;
        for (const auto& iname : implicit_inames_) swept[iname] = ir::integer(0);
        for (const auto& part : essence_) {
            visit(part, [&](const Expr& node) {
                if (node->op != Op::Reduce) return;
                for (const auto& iname : node->args[0]->args) swept[iname->name] = ir::integer(0);
            });
        }
        for (const auto& part : essence_)
            if (!is_known_at_fill(substitute(part, swept)))
                Refusal({}, cat("'{}' depends on a loop that is neither swept nor outside", request_.name))
                    .help("add that loop to the outer inames")
                    .raise();
        if (is_prefetch()) return;
        // The fill cannot test data, so it also evaluates what a condition on data would have skipped.
        const bool is_certain = all_of(uses_, [&](const Use& use) {
            return use.place.is_certain && instruction(use).bounds.size() == bounds_.size();
        });
        const bool can_fault = has_node(inline_rules(essence_[0]), [&](const Expr& node) {
            const bool divides =
                (node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op != Op::Integer;
            return divides || (node->op == Op::Element && !all_of(node->args, ir::is_affine));
        });
        if (can_fault && !is_certain)
            refuse(
                {},
                cat("'{}' is used only where data allows, and elsewhere its subscripts or divisions may not be valid",
                    request_.name));
    }

    void add_tile() {
        // The temporary can take the name of its rule.
        const bool takes_rule_name = !is_prefetch() && !kernel_.variables.contains(request_.name) &&
                                     (request_.tile_name.empty() || request_.tile_name == request_.name);
        const auto earlier = kernel_.variables.find(request_.tile_name);
        const bool is_reused =
            earlier != kernel_.variables.end() && earlier->second.role == ir::Variable::Role::Derived;
        tile_ = takes_rule_name ? request_.name
                : is_reused     ? kernel_.fresh_name(request_.tile_name)
                                : new_name(kernel_, request_.tile_name, request_.default_tile_name);
        kernel_.variables[tile_] = {.name = tile_,
                                    .role = ir::Variable::Role::Derived,
                                    .space = address_space(request_.space),
                                    .where = at_,
                                    .expected_type = request_.type};
    }

    /// A tile that is given the name of an earlier one takes turns with all those in its storage.
    void share_storage_with(const std::string& earlier) {
        const std::string storage = kernel_.variable(earlier).temporary().storage;
        Names tiles;
        for (auto& [name, variable] : kernel_.variables) {
            if (name != earlier && name != tile_ && (storage.empty() || variable.temporary().storage != storage))
                continue;
            variable.edit_temporary().storage.clear();
            tiles.names.push_back(name);
        }
        apply_call(kernel_, make_call("alias_temporaries", {tiles, storage.empty() ? earlier : storage}));
    }

    /// A rule's parameter, or a swept iname that its body uses.
    const std::string& axis_name(std::size_t axis) const {
        const std::size_t named = request_.default_axis_names.size();
        return axis < named ? request_.default_axis_names[axis] : implicit_inames_[axis - named];
    }

    void order_axes() {
        std::vector<std::string> names;
        for (std::size_t axis = 0; axis < uses_[0].coordinates.size(); ++axis) names.push_back(axis_name(axis));
        for (const auto& name : request_.storage_axes) {
            std::size_t axis = 0;
            while (axis < names.size() && name != names[axis] && name != cat("{}", axis)) ++axis;
            if (axis == names.size())
                refuse({}, cat("'{}' has no axis '{}'; it has: {}", request_.name, name, join(names)));
            add_once(order_, axis);
        }
        // As in Loopy, a swept iname that is in no argument comes first.
        const std::size_t named = request_.default_axis_names.size();
        for (std::size_t axis = named; axis < names.size(); ++axis) {
            const auto is_in_argument = [&](const Use& use) {
                return std::any_of(use.coordinates.begin(), use.coordinates.begin() + static_cast<int>(named),
                                   [&](const Expr& argument) { return variables_in(argument).contains(names[axis]); });
            };
            if (!any_of(uses_, is_in_argument)) add_once(order_, axis);
        }
        for (std::size_t axis = 0; axis < names.size(); ++axis) add_once(order_, axis);
        for (const auto& entry : request_.axis_tags)
            if (!any_of(order_, [&](std::size_t axis) { return is_called(axis, entry.first); }))
                refuse({}, cat("'{}' has no axis '{}'; it has: {}", request_.name, entry.first, join(names)));
    }

    /// Whether all uses have one coordinate there, which the fill knows.
    bool is_fixed(std::size_t axis) const {
        const Expr& first = uses_[0].coordinates[axis];
        return !is_whole(axis) && is_known_at_fill(first) &&
               all_of(uses_, [&](const Use& use) { return same(use.coordinates[axis], first); });
    }

    /// Names go with the axes in order, unless there are just enough of them for the axes that have loops.
    void give_names_to_loops() {
        const std::vector<std::string> names = request_.axis_names;
        if (names.size() != filtered(order_, [&](std::size_t axis) { return !is_fixed(axis); }).size()) return;
        auto next = names.begin();
        request_.axis_names =
            mapped(order_, [&](std::size_t axis) { return is_fixed(axis) ? std::string() : *next++; });
    }

    /// Empty if the call gives the axis's iname no name.
    std::string requested_iname(std::size_t axis) const {
        const std::size_t position = std::find(order_.begin(), order_.end(), axis) - order_.begin();
        return position < request_.axis_names.size() ? request_.axis_names[position] : "";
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
        if (is_shared) shared_inames_[iname] = requested;
        std::string tag = request_.tag;
        for (const auto& entry : request_.axis_tags)
            if (is_called(axis, entry.first)) tag = entry.second;
        kernel_.inames[iname] = {.tag = ir::parse_tag(tag), .where = at_, .tagged_at = at_};
        return iname;
    }

    Set known_part(const Set& set, const NameSet& also) const {
        return set.onto([&](const std::string& name) { return also.contains(name) || is_known_at_fill(name); });
    }

    TileAxis plan_axis(std::size_t axis) {
        const auto coordinate_is = [&](auto predicate) {
            return all_of(uses_, [&](const Use& use) { return predicate(use.coordinates[axis]); });
        };
        const Expr& first = uses_[0].coordinates[axis];
        if (is_fixed(axis)) {
            if (!is_affine(first) && !all_of(uses_, [](const Use& use) { return use.place.is_certain; }))
                refuse({}, cat("'{}' is used only where data allows, and elsewhere '{}' may not be valid",
                               request_.name, to_string(first)));
            return {"", first};
        }
        TileAxis planned{.base = ir::integer(0)};
        Expr extent;
        if (!is_whole(axis) && coordinate_is(ir::is_affine)) {
            std::vector<Touch> touches;
            for (const auto& use : uses_) touches.push_back({use.place.domain, use.coordinates[axis]});
            const auto [base, length] =
                best_base(kernel_, touches, [&](const std::string& name) { return is_known_at_fill(name); });
            planned.base = base;
            if (length == 1) {
                const std::string requested = requested_iname(axis);
                keep_loop_name(kernel_, requested.empty() ? kernel_.fresh_name(default_iname(axis)) : requested, at_);
                return planned;
            }
        } else {
            extent = is_prefetch() ? kernel_.variable(request_.name).shape[axis] : nullptr;
            if (!extent)
                refuse({}, cat("argument {} of '{}' is not affine, so its values cannot be listed", axis + 1,
                               request_.name));
        }
        planned.iname = add_iname(axis);
        kernel_.variables.at(tile_).shape.push_back(extent);
        whole_extents_[axis] = extent;
        return planned;
    }

    /// Uses share a fill unless they cannot share the loops around it, as with two reductions one after the other.
    std::vector<std::vector<Use>> group_uses() const {
        const ir::DependencyGraph graph(kernel_.instructions);
        std::vector<std::vector<Use>> groups;
        for (const auto& use : uses_) {
            bool is_cut_off = groups.empty();
            for (std::size_t between = is_cut_off ? use.instruction : groups.back()[0].instruction;
                 between < use.instruction && !is_cut_off; ++between) {
                const Instruction& other = kernel_.instructions[between];
                is_cut_off = (!is_inside(other, outer_) || other.kind == Instruction::Kind::GlobalBarrier) &&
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
        for (const std::size_t axis : order_)
            if (!axes_[axis].iname.empty()) indices.push_back(coordinates[axis] - axes_[axis].base);
        return with_version(simplify_subscripts(element(tile_, std::move(indices), where)),
                            version_of(outer_, static_cast<std::int64_t>(group)));
    }

    Set cells_of(const std::vector<ir::Access>& reads, const std::vector<Expr>& coordinates) const {
        NameSet own;
        for (const auto& axis : axes_) own.insert(axis.iname);
        Set cells = Set::empty();
        for (const auto& read : reads) {
            Set touched = read.domain;
            for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
                if (axes_[axis].iname.empty()) continue;
                const Expr& extent = whole_extents_.at(axis);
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
            return ir::Access{{element(tile_, use.coordinates), use.place.domain}};
        });
        const std::vector<ir::Access> bundles = schedule::bundled(reads);
        Set cells = cells_of(bundles, coordinates);
        // A stencil that skips cells leaves a pattern of gaps on the domain's edge, which costs more to test than to
        // fill.
        if (bundles.size() < reads.size() && cells.pieces().size() > cells.relaxed().pieces().size()) {
            const bool is_input = is_prefetch() && !kernel_.written_variables().contains(request_.name);
            cells = is_input ? cells.relaxed().simplified() : cells_of(reads, coordinates);
        }
        if (!is_prefetch()) return cells;
        const ir::Variable& array = kernel_.variable(request_.name);
        if (request_.takes_bounding_box && !array.is_temporary() && all_of(array.shape, ir::is_affine)) {
            // A hull loses a bound that no piece has in the same form, so it must still be a tile.
            const Set hull = cells.hull();
            const auto stays_bounded = [&](const TileAxis& axis) {
                return axis.iname.empty() ||
                       hull.range(Affine::name(axis.iname)).length() == cells.range(Affine::name(axis.iname)).length();
            };
            if (all_of(axes_, stays_bounded)) cells = hull;
        }
        return inside_array(kernel_, cells, coordinates, array);
    }

    Instruction make_fill(const std::vector<Use>& uses, std::size_t group) const {
        Instruction fill{.id = kernel_.fresh_id(request_.instruction_id.empty() ? request_.default_instruction_id
                                                                                : request_.instruction_id),
                         .inames = outer_,
                         .where = at_};
        const std::vector<Expr> coordinates = mapped(axes_, &TileAxis::coordinate);
        for (const std::size_t axis : order_)
            if (!axes_[axis].iname.empty()) fill.inames.push_back(axes_[axis].iname);
        fill.targets = {tile_cell(coordinates, group, at_)};
        fill.domain = footprint(uses, coordinates);
        fill.bounds = bounds_;
        if (is_prefetch()) {
            fill.values = {with_args(model_, coordinates)};
            return fill;
        }
        ir::Substitution arguments;
        const std::size_t named = request_.default_axis_names.size();
        for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
            arguments[axis < named ? ir::rule_parameter(request_.name, axis) : implicit_inames_[axis - named]] =
                keeps_argument(axis) ? coordinates[axis] : in_place_of(typical_argument(axis), coordinates[axis]);
        fill.values = {substitute(essence_[0], arguments)};
        return fill;
    }

    /// Whether the fill takes an argument as the first use has it, and does not count through its values.
    bool keeps_argument(std::size_t axis) const {
        return axes_[axis].base == uses_[0].coordinates[axis] && axes_[axis].iname.empty();
    }

    /// The argument whose type the fill computes with. A literal only sets it if all the uses have one.
    const Expr& typical_argument(std::size_t axis) const {
        const auto use = std::find_if(uses_.begin(), uses_.end(),
                                      [&](const Use& one) { return one.coordinates[axis]->op != Op::Integer; });
        return (use == uses_.end() ? uses_[0] : *use).coordinates[axis];
    }

    /// Tells the check of arithmetic that the fill does the operations of all the uses.
    void record_delegations() {
        for (const auto& use : uses_) {
            delegate(use.essence[0], essence_[0], kernel_);
            for (std::size_t axis = 0; axis < axes_.size(); ++axis)
                delegate(use.coordinates[axis], keeps_argument(axis) ? axes_[axis].base : nullptr, kernel_);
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
        if (!matches(node) ||
            (!request_.named_loops.empty() && !is_named(inline_rules(parse::as_part_of(rules, expr)))))
            return node;
        const Expr cell = tile_cell(coordinates_of(node), group, node->where);
        return is_prefetch() ? with_origin(cell, node->origin) : in_place_of(node, cell);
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
        const bool fills_whole_grid = outer_.empty() && kernel_.variable(tile_).space == ir::AddressSpace::Global;
        if (fills_whole_grid) barriers_.push_back(fill.id);
        kernel_.instructions.insert(kernel_.instructions.begin() + static_cast<int>(position), std::move(fill));
        fold_reductions(kernel_, position);
    }

    ir::Kernel& kernel_;
    StagingRequest request_;
    NameSet sweep_;
    Location at_;
    std::vector<Use> uses_;
    Expr model_;                 ///< The first use.
    std::vector<Expr> essence_;  ///< That of the first use.
    std::vector<std::string> implicit_inames_;
    std::vector<std::string> outer_;
    std::vector<Expr> bounds_;  ///< The scalars that bound the uses' loops, and that are set before the fill.
    std::string tile_;
    std::vector<std::string> barriers_;  ///< The fills that other blocks wait for.
    NameSet replaced_reads_;
    NameSet older_inames_ = to_name_set(keys(kernel_.inames));
    std::map<std::string, std::string> shared_inames_;  ///< From the fill's own.
    std::vector<TileAxis> axes_;
    std::vector<std::size_t> order_;             ///< Of those in the tile.
    std::map<std::size_t, Expr> whole_extents_;  ///< By axis with an iname: its extent if all of it is fetched.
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
