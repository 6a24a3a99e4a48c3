// Splitting and tagging.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/integers.h"
#include "transforms/chunk_starts.h"
#include "transforms/edits.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;
using TagKind = ir::Tag::Kind;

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
        if (shift && !any_of(instruction.bounds, [&](const Expr& bound) { return bound->name == shift->name; }))
            instruction.bounds.push_back(shift);
    }
    record_split(kernel, iname, std::move(split));
}

void set_slabs(ir::Kernel& kernel, const std::string& iname, const std::pair<int, int>& slabs) {
    if (slabs.first < 0 || slabs.second < 0) refuse({}, "a slab cannot have a negative length");
    kernel.inames.at(iname).slabs = slabs;
}

void tag_iname(ir::Kernel& kernel, const std::string& iname, const std::string& text, const Location& at) {
    ir::Iname& loop = kernel.inames.at(iname);
    const ir::Tag tag = ir::parse_tag(text);
    if (tag == ir::Tag{} || tag == loop.tag) return;
    if (loop.tag != ir::Tag{} && loop.tag.kind != TagKind::AnyThread)
        Refusal({}, cat("'{}' is already tagged {}", iname, to_string(loop.tag)))
            .note(loop.tagged_at, "it is tagged here")
            .raise();
    loop.tag = tag;
    loop.tagged_at = at;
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
    NameSet outer = variables_in(start);
    std::erase_if(outer, [&](const std::string& name) { return kernel.is_parameter(name); });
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
        setter.domain = (setter.domain | user.domain.onto([&](const std::string& other) {
                            return outer.contains(other) || kernel.is_parameter(other);
                        })).simplified();
        user.depends_on.push_back(setter.id);
    }
    std::vector<Expr> version = {ir::integer(0)};
    for (const auto& iname : setter.inames) version.push_back(ir::variable(iname));
    setter.targets = {with_version(ir::element(name, {}, at), version)};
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
    const auto only_parameters = [&](const std::string& name) { return kernel.is_parameter(name); };
    for (const auto& instruction : kernel.instructions) {
        if (!instruction.has_iname(iname)) continue;
        const Set overflows =
            (instruction.domain - between(0, Affine::name(iname), room - 1 - most_shift)).onto(only_parameters);
        if ((overflows & kernel.context()).is_empty()) continue;
        const Set holds =
            (Set() - overflows.given(instruction.domain.onto(only_parameters) & kernel.context())).simplified();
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

std::optional<std::int64_t> length_of(const ir::Kernel& kernel, const Instruction& instruction,
                                      const std::string& iname) {
    return (instruction.domain & kernel.context()).range(Affine::name(iname)).length();
}

/// Names the outer and the inner part, has `replace` put them in, and tags them.
void split_in_two(ir::Kernel& kernel, const std::string& iname, const SplitOptions& options, const Location& at,
                  const std::function<void(const std::string&, const std::string&)>& replace) {
    const std::string outer = new_name(kernel, options.outer_iname, iname + "_outer");
    kernel.inames[outer];
    const std::string inner = new_name(kernel, options.inner_iname, iname + "_inner");
    kernel.inames[inner];
    replace(outer, inner);
    set_slabs(kernel, outer, options.slabs);
    tag_iname(kernel, outer, options.outer_tag, at);
    tag_iname(kernel, inner, options.inner_tag, at);
}

/// One of the ends that all hold, where there are several.
std::optional<Affine> affine_end(const Expr& end) {
    if (!end) return std::nullopt;
    return end->op == Op::Minimum || end->op == Op::Maximum ? affine_end(end->args[0]) : to_affine(end);
}

/// Replaces `iname` by `start + inner`. No set can multiply `outer` by a length that depends on parameters, so
/// instructions compute `start`, and the check is told how it grows.
void replace_by_chunks(ir::Kernel& kernel, const std::string& iname, const ir::Kernel::Split& split,
                       std::int64_t chunks, const Affine& low, const Affine& high, const SplitOptions& options) {
    const Selection selection(kernel, options.within);
    const std::string& outer = split.parts[0];
    const Affine inner = Affine::name(split.parts[1]);
    const Affine length = (high - low + chunks).floor_divided(chunks);
    const std::string start = kernel.fresh_name(iname + "_start");
    kernel.variables[start] = {.name = start,
                               .role = ir::Variable::Role::Derived,
                               .space = ir::AddressSpace::Private,
                               .where = split.where,
                               .chunk_origin = ir::to_expr(low),
                               .chunk_length = ir::to_expr(length)};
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

}  // namespace

void require_replaceable(const ir::Kernel& kernel, const std::string& iname) {
    kernel.require_iname(iname);
    const ir::Iname& loop = kernel.inames.at(iname);
    if (loop.tag.kind != TagKind::None && loop.tag.kind != TagKind::For && loop.tag.kind != TagKind::AnyThread)
        Refusal({}, cat("'{}' is tagged {}, so it cannot be split, joined or mapped", iname, to_string(loop.tag)))
            .note(loop.tagged_at, "it is tagged here")
            .raise();
}

void split_iname(ir::Kernel& kernel, const std::string& iname, std::int64_t inner_length, const SplitOptions& options,
                 const Location& at) {
    require_replaceable(kernel, iname);
    require_length(inner_length, iname);
    split_in_two(kernel, iname, options, at, [&](const std::string& outer, const std::string& inner) {
        replace_by_parts(kernel, iname, {{outer}, {inner, inner_length}}, nullptr, at, options.within);
    });
}

void chunk_iname(ir::Kernel& kernel, const std::string& iname, std::int64_t chunks, const SplitOptions& options,
                 const Location& at) {
    constexpr std::int64_t most_chunks = 1 << 29;
    require_replaceable(kernel, iname);
    if (chunks < 1 || chunks > most_chunks) refuse({}, cat("there must be from 1 to 2**29 chunks, not {}", chunks));
    const Set values = values_of(kernel, iname, Selection(kernel, options.within));
    const Interval range = (values & kernel.context()).range(Affine::name(iname));
    if (const auto length = range.length()) {
        const std::int64_t inner_length = ceil_divide(*length, chunks);
        require_length(inner_length, iname);
        return split_in_two(kernel, iname, options, at, [&](const std::string& outer, const std::string& inner) {
            replace_by_parts(kernel, iname, {{outer}, {inner, inner_length}}, nullptr, at, options.within,
                             range.low.value_or(0));
        });
    }
    const ir::Bounds ends = ir::bounds_of(values.hull(), iname);
    const auto low = range.low ? Affine::number(*range.low) : affine_end(ends.low);
    const auto high = range.high ? Affine::number(*range.high) : affine_end(ends.high);
    if (!low || !high) refuse({}, cat("'{}' cannot be chunked: its ends must follow from the parameters", iname));
    split_in_two(kernel, iname, options, at, [&](const std::string& outer, const std::string& inner) {
        replace_by_chunks(kernel, iname, {.parts = {outer, inner}, .where = at}, chunks, *low, *high, options);
    });
}

void unroll(ir::Kernel& kernel, const std::string& iname, std::int64_t factor, const Location& at) {
    split_iname(kernel, iname, factor, {.inner_tag = "unr"}, at);
}

void distribute(ir::Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                const DistributeOptions& options, const Location& at) {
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
    if (!options.align.empty()) {
        if (!is_power_of_two(lanes) || lanes > 1024)
            refuse({}, "to align, the length of the innermost level must be a power of two up to 1024");
        const Expr start = row_start(kernel, options.align, inames);
        if (known_divisor(start, lanes, kernel.parameter_divisors(lanes)) < lanes)
            shift = add_shift(kernel, start, lanes, inames, options.align, at);
    }
    for (const auto& iname : inames.names) {
        if (levels[0].length) assume_it_fits(kernel, iname, room, shift ? lanes - 1 : 0, at);
        std::vector<Part> parts;
        for (const auto& level : levels) {
            parts.push_back({kernel.fresh_name(cat("{}_{}", iname, level_role(level.tag))), level.length});
            kernel.inames[parts.back().name];
        }
        replace_by_parts(kernel, iname, parts, shift, at);
        set_slabs(kernel, parts[0].name, options.slabs);
        for (std::size_t i = 0; i < parts.size(); ++i) tag_iname(kernel, parts[i].name, levels[i].tag, at);
    }
}

void tag_inames(ir::Kernel& kernel, const InameTags& tags, const Location& at) {
    for (const auto& [pattern, tag] : tags.tags) {
        std::vector<std::string> matches = keys(kernel.inames);
        std::erase_if(matches, [&, &glob = pattern](const std::string& iname) { return !matches_glob(glob, iname); });
        if (matches.empty()) kernel.require_iname(pattern);
        for (const auto& iname : matches) tag_iname(kernel, iname, tag, at);
    }
}

void untag_inames(ir::Kernel& kernel, const Names& inames) {
    for (const auto& iname : inames.names) {
        kernel.require_iname(iname);
        kernel.inames.at(iname).tag = {};
    }
}

void assign_automatic_axes(ir::Kernel& kernel) {
    if (!any_of(kernel.inames, [](const auto& entry) { return entry.second.tag.kind == TagKind::AnyThread; })) return;
    std::array<std::int64_t, 3> block = {1, 1, 1};
    for (const auto& instruction : kernel.instructions)
        for (const auto& iname : instruction.inames)
            if (const ir::Tag& tag = kernel.tag(iname); tag.kind == TagKind::Thread)
                block.at(tag.axis) = std::max(block.at(tag.axis), length_of(kernel, instruction, iname).value_or(1));
    const auto is_free = [&](const std::string& iname, int axis) {
        return block.at(axis) > 1 && !any_of(kernel.instructions, [&](const Instruction& instruction) {
                   return instruction.has_iname(iname) && any_of(instruction.inames, [&](const std::string& other) {
                              return kernel.tag(other) == ir::Tag{TagKind::Thread, axis};
                          });
               });
    };
    for (const auto& instruction : kernel.instructions) {
        // The innermost loop goes along l.0, so that neighbouring threads touch neighbouring cells.
        for (const auto& iname : std::vector(instruction.inames.rbegin(), instruction.inames.rend())) {
            ir::Iname& loop = kernel.inames.at(iname);
            if (loop.tag.kind != TagKind::AnyThread) continue;
            loop.tag = {};
            int axis = 0;
            while (axis < 3 && !is_free(iname, axis)) ++axis;
            if (axis == 3) continue;
            const auto length = length_of(kernel, instruction, iname);
            if (length && *length <= block.at(axis)) {
                loop.tag = {TagKind::Thread, axis};
            } else {
                split_iname(kernel, iname, block.at(axis), {.inner_tag = cat("l.{}", axis)}, Location(loop.tagged_at));
            }
        }
    }
}

void finish_schedule(ir::Kernel& kernel) {
    put_fixed_values(kernel);
    leave_idle_axes(kernel);
    assign_automatic_axes(kernel);
    move_chunk_starts(kernel);
}

}  // namespace polyc::transforms
