#include "transforms/staging/staged_uses.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "parse/reductions.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/staging/footprints.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {

StagedUses::StagedUses(const ir::Kernel& kernel, const StagingRequest& request)
    : kernel_(kernel), request_(request), sweep_(to_name_set(request.sweep)), named_loops_(request.named_loops) {
    for (const auto& iname : request_.sweep) kernel_.require_iname(iname);
    find_uses();
    choose_outer_inames();
    check_value_can_move();
}

bool StagedUses::matches(const Expr& node) const {
    return node->op == request_.op && node->name == request_.name && !parse::is_part_of_rule(node);
}

bool StagedUses::is_left_alone(const Expr& read, const std::vector<Expr>& rules) const {
    return !named_loops_.empty() && !is_named(inline_rules(parse::as_part_of(rules, read)));
}

std::vector<Expr> StagedUses::coordinates_of(const Expr& node) const {
    std::vector<Expr> coordinates(node->args.begin() + (request_.is_prefetch() ? 0 : 1), node->args.end());
    for (auto& coordinate : coordinates) coordinate = inline_rules(coordinate);
    for (const auto& iname : implicit_inames_) coordinates.push_back(ir::variable(iname));
    return coordinates;
}

bool StagedUses::is_known_at_fill(const std::string& name) const {
    return kernel_.is_parameter(name) || contains(outer_, name) ||
           any_of(bounds_, [&](const Expr& bound) { return bound->name == name; });
}

bool StagedUses::is_known_at_fill(const Expr& expr) const {
    bool known = true;
    rewrite(expr, [&](const Expr& node) {
        const bool is_placeholder = node->name.find_first_of("@#") != std::string::npos;
        if (node->op == Op::Variable && !is_placeholder && !is_known_at_fill(node->name)) known = false;
        return node;
    });
    return known;
}

void StagedUses::find_uses() {
    const Selection selection(kernel_, request_.within, request_.within.find('>') != std::string::npos);
    for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
        const Instruction& user = kernel_.instructions[i];
        const bool is_swept = request_.sweep.empty() ||
                              any_of(request_.sweep, [&](const std::string& iname) { return user.has_iname(iname); });
        if (!is_swept || (!selection.has(user) && !selection.has(user, {request_.name})) ||
            user.assignment().stored_buffer == request_.name ||
            any_of(user.bounds, [&](const Expr& bound) { return matches(bound); }))
            continue;
        visit_occurrences(user, [&](const ir::Occurrence& place) {
            if (!matches(place.expr) || (user.assignment().is_atomic && user.writes(request_.name))) return;
            uses_.push_back({i,
                             place,
                             {},
                             request_.is_prefetch()
                                 ? place.expr->version
                                 : std::vector{unfolded(kernel_, place.expr, place.domain)->args[0]}});
        });
    }
    keep_named_uses();
    if (uses_.empty())
        Refusal({}, cat("nothing {} '{}'{}", request_.is_prefetch() ? "reads" : "uses", request_.name,
                        request_.sweep.empty() ? "" : cat(" inside {}", join(request_.sweep))))
            .help(request_.is_prefetch() ? "an earlier prefetch may have taken all of its reads"
                                         : "an earlier precompute or expand_subst may have taken all of its uses")
            .raise();
    model_ = uses_[0].place.expr;
    essence_ = uses_[0].essence;
    keep_instructions_where([&](const Use& use) {
        return request_.is_prefetch() ? same(use.essence, essence_)
                                      : same_unfolded(kernel_, use.essence[0], essence_[0]);
    });
    if (uses_.empty())
        refuse({}, cat("the uses of '{}' in one instruction differ in more than their arguments", request_.name));
    if (!request_.is_prefetch()) {
        pass_inames_to_reductions();
        for (const auto& name : request_.sweep)
            if (ir::free_variables_in(inline_rules(essence_[0])).contains(name)) add_once(implicit_inames_, name);
    }
    for (auto& use : uses_) use.coordinates = coordinates_of(use.place.expr);
}

/// `cell` has no rule's parameters in it.
bool StagedUses::is_named(const Expr& cell) const {
    for (std::size_t axis = 0; axis < named_loops_.size(); ++axis)
        for (const auto& name : request_.is_whole(axis) ? NameSet() : variables_in(inline_rules(cell->args[axis])))
            if (kernel_.inames.contains(name) && !sweep_.contains(name) && !named_loops_[axis].contains(name))
                return false;
    return true;
}

/// A subscript that names no read, as after its inames were renamed, only says which axes are whole.
void StagedUses::keep_named_uses() {
    if (!any_of(uses_, [&](const Use& use) { return is_named(use.place.expr); })) named_loops_.clear();
    std::erase_if(uses_, [&](const Use& use) { return !is_named(use.place.expr); });
}

/// A reduction that was not written in the rule knows a swept iname only by its own name. Where every use passes
/// just that iname, the parameter can stand for it, which saves the tile an axis.
void StagedUses::pass_inames_to_reductions() {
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
            if (expr->args.empty() || (expr->op == Op::Reduce && variables_in(expr->args[0]).contains(passed->name)))
                return expr;
            return with_args(expr, mapped(expr->args, with_parameter));
        };
        essence_[0] = with_parameter(essence_[0]);
    }
}

/// Apart from the reads that the subscript does not name, an instruction's uses are staged all together or not at
/// all.
void StagedUses::keep_instructions_where(const std::function<bool(const Use&)>& can_be_staged) {
    std::set<std::size_t> dropped;
    for (const auto& use : uses_)
        if (!can_be_staged(use)) dropped.insert(use.instruction);
    std::erase_if(uses_, [&](const Use& use) { return dropped.contains(use.instruction); });
}

/// The inames that a use's value depends on, and the loops in which what it reads is written.
NameSet StagedUses::loops_that_matter(const Use& use) const {
    std::vector<Expr> parts = use.essence;
    for (std::size_t axis = 0; axis < use.coordinates.size(); ++axis)
        if (!request_.is_whole(axis)) parts.push_back(use.coordinates[axis]);
    NameSet loops;
    NameSet read = ir::variables_read({.values = parts});
    if (request_.is_prefetch()) read.insert(request_.name);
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
    std::erase_if(loops,
                  [&](const std::string& name) { return !instruction(use).has_iname(name) || sweep_.contains(name); });
    return loops;
}

void StagedUses::choose_outer_inames() {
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
        if (uses_.empty()) refuse({}, cat("the uses of '{}' have no loops in common to stage it in", request_.name));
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

void StagedUses::check_value_can_move() const {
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
    if (request_.is_prefetch()) return;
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
        refuse({},
               cat("'{}' is used only where data allows, and elsewhere its subscripts or divisions may not be valid",
                   request_.name));
}

}  // namespace polyc::transforms
