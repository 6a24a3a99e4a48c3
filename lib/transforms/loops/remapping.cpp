// Replaces inames by any one-to-one affine function of them. Each instruction keeps its iterations and their stamps,
// so whether the new order is legal is left to the check.

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "parse/text/expression_parser.h"
#include "support/integers.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

struct InameMap {
    /// An iname that is in both keeps its value, and may only change its place in the nest.
    Inames from;
    Inames to;
    /// Over those, and over parameters and other inames.
    Set relation;
    /// Old inames in terms of the new ones, where that is known. The rest are solved for.
    ir::Substitution inverse;
};

Inames those_not_in(const Inames& names, const Inames& others) {
    return filtered(names, [&](const std::string& name) { return !contains(others, name); });
}

/// `name` as a function of `known` and the parameters.
std::optional<Affine> solve(const ir::Kernel& kernel, const Set& relation, const Set& domain, const std::string& name,
                            Inames known) {
    known.push_back(name);
    // Without the domain, all instructions get the same answer, and a simpler one.
    if (auto value = projected(kernel, relation, known).solved_for(name)) return value;
    return projected(kernel, relation & domain, known).solved_for(name);
}

/// Whether `known` and the parameters leave `name` one value, which may take several cases to spell.
bool is_settled(const ir::Kernel& kernel, const Set& relation, const Set& domain, const std::string& name,
                const Inames& known) {
    if (solve(kernel, relation, domain, name, known)) return true;
    const Set values = projected(kernel, relation & domain, inserted(known, 0, name));
    const std::string other = name + "'";
    const Set twice = values & values.renamed([&](const std::string& any) { return any == name ? other : any; });
    return (twice & Set{at_most(Affine::name(name) + 1, Affine::name(other))}).is_empty();
}

/// Those of `replaced` that the others of `all` settle. isl finds no single expression for a middle digit, until the
/// digits around it are known.
ir::Substitution invert(const ir::Kernel& kernel, const Set& relation, const Set& domain, const Inames& replaced,
                        const Inames& all) {
    ir::Substitution values;
    for (std::size_t pass = 0; pass < replaced.size(); ++pass) {
        const Inames open = those_not_in(replaced, keys(values));
        for (const auto& iname : open)
            if (const auto value = solve(kernel, relation, domain, iname, those_not_in(all, open)))
                values.emplace(iname, simplify(substitute(ir::to_expr(*value), values)));
    }
    return values;
}

/// Returns what stands against it, or nothing. An instruction that has only some of the old inames gets those new ones
/// that they settle.
std::string try_to_map(const ir::Kernel& kernel, Instruction& instruction, const InameMap& map) {
    const Set domain = projected(kernel, instruction.domain & kernel.context(), instruction.inames);
    const Inames from = filtered(map.from, [&](const std::string& iname) { return instruction.has_iname(iname); });
    const Inames replaced = those_not_in(from, map.to);
    const Inames to = filtered(map.to, [&](const std::string& iname) {
        return instruction.has_iname(iname) ||
               (!contains(map.from, iname) &&
                (from.size() == map.from.size()
                     ? is_settled(kernel, map.relation, domain, iname, instruction.inames)
                     : solve(kernel, map.relation, domain, iname, instruction.inames).has_value()));
    });
    if (from.size() == map.from.size() && to.size() < map.to.size())
        return cat("it does not give '{}' a single value", those_not_in(map.to, to)[0]);
    Inames all = instruction.inames;
    append(all, to);
    const Set relation = projected(kernel, map.relation, all);
    if (!domain.implies(projected(kernel, relation, instruction.inames))) return "it leaves out some iterations";
    ir::Substitution values = map.inverse;
    if (values.empty() || from.size() < map.from.size()) values = invert(kernel, relation, domain, replaced, all);
    for (const auto& iname : replaced)
        if (!values.contains(iname)) return cat("the new inames do not give '{}' back, so it is not one-to-one", iname);
    instruction.domain = (instruction.domain & relation).without(to_name_set(replaced)).simplified();
    replace_inames(instruction, from, to, values);
    return "";
}

/// With `may_fuse`, a new iname may be that of other instructions.
void remap(ir::Kernel& kernel, const InameMap& map, const std::function<bool(const Instruction&)>& is_selected,
           const Location& at, bool may_fuse = false) {
    require_inames(kernel, map.from);
    if (map.from.empty() || map.to.empty()) refuse({}, "a map needs old inames and new ones");
    if (to_name_set(map.to).size() < map.to.size()) refuse({}, "an iname is listed twice");
    const Inames replaced = those_not_in(map.from, map.to);
    const Inames added = those_not_in(map.to, map.from);
    for (const auto& iname : replaced) require_replaceable(kernel, iname);
    for (const auto& iname : added) {
        if (iname.empty()) refuse({}, "a new iname needs a name");
        if (may_fuse && kernel.inames.contains(iname)) continue;
        const std::string name = new_name(kernel, iname, "");
        kernel.inames[name] = {.where = at};
    }
    Inames needed = map.from;
    for (const auto& name : map.relation.names()) {
        if (kernel.is_parameter(name) || contains(added, name)) continue;
        kernel.require_iname(name);
        needed.push_back(name);
    }
    bool is_used = false;
    for (auto& instruction : kernel.instructions) {
        const auto has = [&](const std::string& iname) { return instruction.has_iname(iname); };
        if (!is_selected(instruction) || !any_of(map.from, has)) continue;
        if (any_of(added, has)) refuse({}, cat("'{}' is already in one of {}", instruction.id, join(added)));
        // One that is only in some of the loops may have to stay in those.
        const std::string objection = try_to_map(kernel, instruction, map);
        if (!objection.empty() && all_of(needed, has))
            Refusal({}, cat("cannot map {} to {}: {}", join(map.from), join(map.to), objection))
                .note(instruction.where, "this instruction is in those loops")
                .raise();
        is_used = is_used || objection.empty();
    }
    if (!is_used) refuse({}, cat("no instruction is in all of {}", join(to_name_set(needed))));
    kernel.is_remapped = true;
    retire_inames(kernel, replaced, added);
}

/// `[n] -> { [i, j] -> [k, l = j] : CONSTRAINTS }`, as a List of the old inames, the new ones and the constraints.
Expr parse_map(parse::TokenStream& tokens) {
    std::vector<Expr> constraints;
    const auto tuple = [&] {
        std::vector<Expr> names;
        if (!tokens.peek().is("[") && tokens.peek(1).is("[")) tokens.take();
        tokens.expect("[");
        while (!tokens.take_if("]")) {
            names.push_back(ir::variable(std::string(tokens.expect_name("an iname").text)));
            if (tokens.take_if("=")) constraints.push_back(make(Op::Equal, {names.back(), parse_expression(tokens)}));
            if (!tokens.peek().is("]")) tokens.expect(",");
        }
        return make(Op::List, std::move(names));
    };
    if (tokens.peek().is("[")) {
        tuple();
        tokens.expect("->");
    }
    tokens.expect("{");
    const Expr from = tuple();
    tokens.expect("->");
    const Expr to = tuple();
    if (tokens.take_if(":")) constraints.push_back(parse_constraints(tokens));
    tokens.expect("}");
    return make(Op::List, {from, to, ir::conjunction(constraints)});
}

InameMap read_map(const std::string& text) {
    const Expr parts = parse::parse_string(text, parse_map);
    return {mapped(parts->args[0]->args, &ir::Node::name), mapped(parts->args[1]->args, &ir::Node::name),
            constraints_to_set(parts->args[2])};
}

bool any_instruction(const Instruction& /*instruction*/) {
    return true;
}

void join_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    if (inames.names.empty()) refuse({}, "there is no iname to join");
    const Selection selection(kernel, call.text("within"));
    const std::string joined =
        new_name(kernel, call.text("new_iname"), join(Inames(inames.names.rbegin(), inames.names.rend()), "_and_"));
    Affine position;
    Set digits;
    std::vector<Interval> ranges;
    for (const auto& iname : inames.names) {
        const Affine value = Affine::name(iname);
        const Interval range = (values_of(kernel, iname, selection) & kernel.context()).range(value);
        const bool is_first = iname == inames.names[0];
        if (!is_first && !range.is_bounded())
            Refusal({},
                    cat("'{}' cannot be joined: only the first iname may have a length that is not a constant", iname))
                .help("bound its length with fix_parameters or assume")
                .raise();
        ranges.push_back(range);
        const std::int64_t low = range.low.value_or(0);
        if (!is_first) digits = digits & between(low, value, range.high.value_or(0));
        position = position * (is_first ? 1 : range.length().value_or(1)) + value + checked_subtract(0, low);
    }
    ir::Substitution inverse;
    std::int64_t step = 1;
    for (std::size_t i = ranges.size(); i-- > 0;) {
        const std::int64_t length = i == 0 ? 1 : ranges[i].length().value_or(1);
        Expr digit = make(Op::FloorDivide, {ir::variable(joined), ir::integer(step)});
        if (i > 0) digit = make(Op::Modulo, {digit, ir::integer(length)});
        inverse[inames.names[i]] = simplify(digit) + ir::integer(ranges[i].low.value_or(0));
        step = checked_multiply(step, length);
    }
    remap(
        kernel, {inames.names, {joined}, digits & Set{equal(Affine::name(joined), position)}, inverse},
        [&](const Instruction& one) { return selection.has(one); }, call.where());
    tag_iname(kernel, joined, call.text("tag"), call.where());
}

const Declaration declared_join_inames(
    "join_inames(inames: names, new_iname: text = None, tag: tag = None, within: text = None)", join_inames,
    "Replaces inames by one that counts from 0, with the last varying fastest.");

void affine_map_inames(ir::Kernel& kernel, const Call& call) {
    const Names new_inames = call.names("new_inames");
    Set relation;
    for (const auto& equation : to_texts(call.value("equations")))
        relation = relation & constraints_to_set(parse::parse_string(equation, parse::parse_constraints));
    for (const auto& iname : new_inames.names) new_name(kernel, iname, "");
    remap(kernel, {call.names("old_inames").names, new_inames.names, relation}, any_instruction, call.where());
}

const Declaration declared_affine_map_inames(
    "affine_map_inames(old_inames: names, new_inames: names, equations: texts)", affine_map_inames,
    "Replaces inames by those that one-to-one equations define.");

void map_domain(ir::Kernel& kernel, const Call& call) {
    remap(kernel, read_map(call.text("transform_map")), any_instruction, call.where());
}

const Declaration declared_map_domain("map_domain(transform_map: text)", map_domain,
                                      "Replaces inames by their images under a one-to-one isl map.");

}  // namespace

void map_instruction(ir::Kernel& kernel, const std::string& id, const std::string& map) {
    remap(
        kernel, read_map(map), [&](const Instruction& one) { return one.id == id; }, {}, true);
}

}  // namespace polyc::transforms
