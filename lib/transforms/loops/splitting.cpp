// Splitting loops.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/integers.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/chunk_starts.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

constexpr std::int64_t longest_tile = std::int64_t{1} << 40;

struct Part {
    std::string name;
    std::optional<std::int64_t> length;
};

void require_length(std::int64_t length, const std::string& iname) {
    if (length < 1 || length > longest_tile)
        refuse({}, cat("cannot split '{}' by {}: a length must be from 1 to 2**40", iname, length));
}

void record_split(ir::Kernel& kernel, const std::string& iname, ir::Kernel::Split split) {
    const std::string origin = kernel.inames.at(iname).origin;
    for (const auto& part : split.parts)
        kernel.inames[part] = {.origin = origin.empty() ? iname : origin, .where = split.where};
    retire_inames(kernel, {iname}, split.parts);
    // Of two splits of one iname, each within other instructions, the longer decides the width of indices.
    ir::Kernel::Split& recorded = kernel.splits[iname];
    if (split.tiles >= recorded.tiles) recorded = std::move(split);
}

/// Replaces `iname` by its parts, outermost first, as the digits of `iname - origin + shift`. `shift` is a scalar or
/// null.
void replace_by_parts(ir::Kernel& kernel, const std::string& iname, const std::vector<Part>& parts, const Expr& shift,
                      const Location& at, const std::string& within = "", std::int64_t origin = 0) {
    const Selection selection(kernel, within);
    Affine value = shift ? Affine::name(shift->name) * -1 : Affine{};
    value = value + origin;
    Set digits;
    ir::Kernel::Split split{.where = at};
    std::int64_t step = 1;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
        value = value + Affine::name(part->name) * step;
        split.parts.insert(split.parts.begin(), part->name);
        if (!part->length) continue;
        digits = digits & between(0, Affine::name(part->name), *part->length - 1);
        step = checked_multiply(step, *part->length);
        split.tiles.push_back(step);
    }
    if (shift) digits = digits & between(0, Affine::name(shift->name), *parts.back().length - 1);

    const ir::Substitution substitution = {{iname, ir::to_expr(value)}};
    std::optional<std::pair<Set, Set>> last;  // Neighbours mostly share a domain.
    for (auto& instruction : kernel.instructions) {
        if (!instruction.has_iname(iname) || !selection.has(instruction)) continue;
        if (!last || !last->first.is_plainly_same(instruction.domain))
            last = {instruction.domain, instruction.domain.substituted(iname, value) & digits};
        instruction.domain = last->second;
        replace_inames(instruction, {iname}, split.parts, substitution);
        if (shift && !instruction.has_bound(shift->name)) instruction.bounds.push_back(shift);
    }
    record_split(kernel, iname, std::move(split));
    for (const auto& part : parts)
        if (kernel.inames.contains(part.name)) kernel.inames.at(part.name).length = part.length;
}

/// Where a row of `array` starts, in cells from the array's start. The row is the one that `inames` run along.
Expr row_start(const ir::Kernel& kernel, const std::string& array, const Names& inames) {
    if (!kernel.variables.contains(array) || !kernel.variable(array).is_array || kernel.variable(array).is_temporary())
        Refusal({}, cat("there is no array argument '{}' to align to", array)).suggest(array, kernel.arguments).raise();
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        for (const auto& access : accesses_of(kernel, i)) {
            std::vector<Expr> indices = access.expr->args;
            if (access.expr->name != array || indices.empty() || !all_of(indices, ir::is_index)) continue;
            for (const auto& iname : inames.names) {
                indices.back() = simplify(access.expr->args.back() - ir::variable(iname));
                Expr start = kernel.variable(array).offset(indices);
                if (!variables_in(start).contains(iname)) return start;
            }
        }
    }
    refuse({},
           cat("no subscript of '{}' ends in one of {}, so there is nothing to align to", array, join(inames.names)));
}

/// Adds an instruction that works out how far a row starts past a multiple of `lanes`, and returns its result.
Expr add_shift(ir::Kernel& kernel, const Expr& start, std::int64_t lanes, const Names& inames, const std::string& array,
               const Location& at) {
    const NameSet outer = filtered(variables_in(start), [&](const auto& name) { return !kernel.is_parameter(name); });
    const std::string name = kernel.fresh_name(array + "_shift");
    Instruction setter{.id = kernel.fresh_id(name),
                       .values = {make(Op::Modulo, {start, ir::integer(lanes)})},
                       .domain = Set::empty(),
                       .where = at};
    std::optional<std::size_t> first_user;
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        Instruction& user = kernel.instructions[i];
        if (!any_of(inames.names, [&](const std::string& iname) { return user.has_iname(iname); })) continue;
        for (const auto& iname : outer)
            if (!user.has_iname(iname) || contains(inames.names, iname))
                Refusal({}, cat("the rows of '{}' depend on '{}', which is not a loop around all of {}", array, iname,
                                join(inames.names)))
                    .note(user.where, "this is outside it")
                    .raise();
        if (!first_user)
            std::copy_if(user.inames.begin(), user.inames.end(), std::back_inserter(setter.inames),
                         [&](const auto& iname) { return outer.contains(iname); });
        first_user = first_user.value_or(i);
        setter.domain = (setter.domain | projected(kernel, user.domain, {outer.begin(), outer.end()})).simplified();
        user.depends_on.push_back(setter.id);
    }
    setter.targets = {with_version(ir::element(name, {}, at), version_of(setter.inames))};
    kernel.variables[name] = {.name = name,
                              .role = ir::Variable::Role::Derived,
                              .type = Type::I32,
                              .space = ir::AddressSpace::Private,
                              .where = at};
    kernel.instructions.insert(kernel.instructions.begin() + static_cast<int>(first_user.value_or(0)), setter);
    return setter.targets[0];
}

/// Makes the kernel assume that `iname + shift` stays within `[0, room)`.
void assume_it_fits(ir::Kernel& kernel, const std::string& iname, std::int64_t room, std::int64_t most_shift,
                    const Location& at) {
    for (const auto& instruction : kernel.instructions) {
        if (!instruction.has_iname(iname)) continue;
        const Set overflows =
            projected(kernel, instruction.domain - between(0, Affine::name(iname), room - 1 - most_shift));
        if ((overflows & kernel.context()).is_empty()) continue;
        const Set holds =
            (Set() - overflows.given(projected(kernel, instruction.domain) & kernel.context())).simplified();
        if ((holds & kernel.context()).is_empty())
            Refusal({}, cat("'{}' does not fit into the {} places from 0 that these levels have", iname, room))
                .help("make the length of the outermost level None")
                .raise();
        kernel.add_assumption(holds, ir::to_string(holds), at);
    }
}

std::string_view level_role(const std::string& tag) {
    const TagKind kind = ir::parse_tag(tag).kind;
    return kind == TagKind::Block    ? "block"
           : kind == TagKind::Thread ? "thread"
           : kind == TagKind::Vector ? "lane"
                                     : "step";
}

/// Names the outer and the inner part, has `replace` put them in, and tags them.
void split_in_two(ir::Kernel& kernel, const std::string& iname, const Call& call,
                  const std::function<void(const std::string&, const std::string&)>& replace) {
    const std::string outer = new_name(kernel, call.text("outer_iname"), iname + "_outer");
    kernel.inames[outer];
    const std::string inner = new_name(kernel, call.text("inner_iname"), iname + "_inner");
    kernel.inames[inner];
    replace(outer, inner);
    kernel.inames.at(outer).slabs = to_slabs(call.value("slabs"));
    tag_iname(kernel, outer, call.text("outer_tag"), call.where());
    tag_iname(kernel, inner, call.text("inner_tag"), call.where());
}

/// One of the ends that all hold, where there are several.
std::optional<Affine> affine_end(const Expr& end) {
    if (!end) return std::nullopt;
    return end->op == Op::Minimum || end->op == Op::Maximum ? affine_end(end->args[0]) : to_affine(end);
}

/// Replaces `iname` by `start + inner`. No set can multiply `outer` by a length that depends on parameters, so
/// instructions compute `start`, and the check is told how it grows.
void replace_by_chunks(ir::Kernel& kernel, const std::string& iname, const ir::Kernel::Split& split,
                       std::int64_t chunks, const Affine& low, const Affine& high, const std::string& within) {
    const Selection selection(kernel, within);
    const std::string& outer = split.parts[0];
    const Affine inner = Affine::name(split.parts[1]);
    const Affine length = (high - low + chunks).floor_divided(chunks);
    const std::string start = kernel.fresh_name(iname + "_start");
    kernel.variables[start] = {
        .name = start,
        .role = ir::Variable::Role::Derived,
        .space = ir::AddressSpace::Private,
        .where = split.where,
        .payload = ir::TemporaryFacts{.chunk_origin = ir::to_expr(low), .chunk_length = ir::to_expr(length)}};
    const Set all_chunks = between(0, Affine::name(outer), chunks - 1);
    const Set inside = {at_most(Affine{}, inner), at_most(inner * chunks, high - low),
                        at_most(low, Affine::name(start))};

    for (auto& user : kernel.instructions) {
        if (!user.has_iname(iname) || !selection.has(user)) continue;
        user.domain = user.domain.substituted(iname, Affine::name(start) + inner) & all_chunks & inside;
        replace_inames(user, {iname}, split.parts, {{iname, ir::variable(start) + ir::to_expr(inner)}});
        user.bounds.push_back(with_version(ir::element(start, {}, split.where), version_of({outer})));
    }
    place_chunk_start(kernel, start, ir::to_expr(high + 1));
    record_split(kernel, iname, split);
}

void split_iname(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("split_iname");
    const std::int64_t inner_length = call.integer("inner_length");
    require_replaceable(kernel, iname);
    require_length(inner_length, iname);
    split_in_two(kernel, iname, call, [&](const std::string& outer, const std::string& inner) {
        replace_by_parts(kernel, iname, {{outer}, {inner, inner_length}}, nullptr, call.where(), call.text("within"));
    });
}

const Declaration declared_split_iname(
    "split_iname(split_iname: text, inner_length: integer, *, outer_iname: text = None, inner_iname: text = None, "
    "outer_tag: tag = None, inner_tag: tag = None, slabs: slabs = (0, 0), unused do_tagged_check: flag = True, "
    "within: text = None)",
    split_iname, "Replaces an iname by an outer and an inner one, and keeps the order of iterations.");

void chunk_iname(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("split_iname");
    const std::int64_t chunks = call.integer("num_chunks");
    const std::string within = call.text("within");
    constexpr std::int64_t most_chunks = 1 << 29;
    require_replaceable(kernel, iname);
    if (chunks < 1 || chunks > most_chunks) refuse({}, cat("there must be from 1 to 2**29 chunks, not {}", chunks));
    const Set values = values_of(kernel, iname, Selection(kernel, within));
    const Interval range = (values & kernel.context()).range(Affine::name(iname));
    if (const auto length = range.length()) {
        const std::int64_t inner_length = ceil_divide(*length, chunks);
        require_length(inner_length, iname);
        return split_in_two(kernel, iname, call, [&](const std::string& outer, const std::string& inner) {
            replace_by_parts(kernel, iname, {{outer}, {inner, inner_length}}, nullptr, call.where(), within,
                             range.low.value_or(0));
        });
    }
    const ir::Bounds ends = ir::bounds_of(values.hull(), iname);
    const auto low = range.low ? Affine::number(*range.low) : affine_end(ends.low);
    const auto high = range.high ? Affine::number(*range.high) : affine_end(ends.high);
    if (!low || !high) refuse({}, cat("'{}' cannot be chunked: its ends must follow from the parameters", iname));
    split_in_two(kernel, iname, call, [&](const std::string& outer, const std::string& inner) {
        replace_by_chunks(kernel, iname, {.parts = {outer, inner}, .where = call.where()}, chunks, *low, *high, within);
    });
}

const Declaration declared_chunk_iname(
    "chunk_iname(split_iname: text, num_chunks: integer, outer_iname: text = None, inner_iname: text = None, "
    "outer_tag: tag = None, inner_tag: tag = None, slabs: slabs = (0, 0), unused do_tagged_check: flag = True, "
    "within: text = None)",
    chunk_iname, "Splits an iname into so many outer iterations, each as long as is needed.");

void unroll(ir::Kernel& kernel, const Call& call) {
    apply_call(kernel, make_call("split_iname", {call.text("iname"), call.integer("factor"), named("inner_tag", "unr")},
                                 call.where()));
}

const Declaration declared_unroll("unroll(iname: text, factor: integer)", unroll,
                                  "Splits an iname, and unrolls the inner loop.");

void distribute(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    const std::vector<Level> levels = to_levels(call.value("levels"));
    const std::string align = call.text("align");
    if (inames.names.empty() || levels.empty()) refuse({}, "distribute needs at least one iname and one level");
    if (to_name_set(inames.names).size() < inames.names.size()) refuse({}, "an iname is listed twice");
    for (const auto& iname : inames.names) require_replaceable(kernel, iname);
    std::int64_t room = 1;
    for (const auto& level : levels) {
        if (!level.length && &level != levels.data()) refuse({}, "only the outermost level may be without a length");
        require_length(level.length.value_or(1), inames.names[0]);
        require_length(room = checked_multiply(room, level.length.value_or(1)), inames.names[0]);
    }
    Expr shift;
    const std::int64_t lanes = levels.back().length.value_or(1);
    if (!align.empty()) {
        if (!is_power_of_two(lanes) || lanes > 1024)
            refuse({}, "to align, the length of the innermost level must be a power of two up to 1024");
        const Expr start = row_start(kernel, align, inames);
        if (known_divisor(start, lanes, kernel.parameter_divisors(lanes)) < lanes)
            shift = add_shift(kernel, start, lanes, inames, align, call.where());
    }
    for (const auto& iname : inames.names) {
        if (levels[0].length) assume_it_fits(kernel, iname, room, shift ? lanes - 1 : 0, call.where());
        std::vector<Part> parts;
        for (const auto& level : levels) {
            parts.push_back({kernel.fresh_name(cat("{}_{}", iname, level_role(level.tag))), level.length});
            kernel.inames[parts.back().name];
        }
        replace_by_parts(kernel, iname, parts, shift, call.where());
        kernel.inames.at(parts[0].name).slabs = to_slabs(call.value("slabs"));
        for (std::size_t i = 0; i < parts.size(); ++i) tag_iname(kernel, parts[i].name, levels[i].tag, call.where());
    }
}

const Declaration declared_distribute(
    "distribute(inames: names, levels: levels, *, align: text = None, slabs: slabs = (0, 0))", distribute,
    "Splits each iname into the same levels of (length, tag), outermost first.");

}  // namespace
}  // namespace polyc::transforms
