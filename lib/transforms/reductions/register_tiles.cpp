// Tiles that lie in registers as the tensor cores' sums do: those that are made from sums, and those that are factors.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/edits.h"
#include "transforms/staging/tile_padding.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

std::string iname_tagged(const ir::Kernel& kernel, const Instruction& instruction, TagKind kind, int axis = -1) {
    for (const auto& iname : instruction.inames)
        if (const ir::Tag& tag = kernel.tag(iname); tag.kind == kind && (axis < 0 || tag.axis == axis)) return iname;
    return "";
}

/// Whether each row of threads has a tile of its own.
bool belongs_to_rows(const ir::Kernel& kernel, const Instruction& user, const Expr& cell) {
    const std::string rows = iname_tagged(kernel, user, TagKind::Thread, 1);
    const ir::Variable& tile = kernel.variable(cell->name);
    if (tile.role != Role::Derived || cell->args.empty() || rows.empty()) return false;
    return tile.space == ir::AddressSpace::Private ||
           (tile.space == ir::AddressSpace::Automatic &&
            any_of(cell->version, [&](const Expr& part) { return variables_in(part).contains(rows); }) &&
            all_of(kernel.instructions,
                   [&](const Instruction& other) { return other.has_iname(rows) || !touches(other, tile.name); }));
}

/// A lane hands the instruction the terms 2x and 2x + 1 of each 8, and needs no others. So that is what it reads, and
/// the check then proves that it has them.
void read_own_terms(ir::Kernel& kernel, Instruction& product, const std::string& terms) {
    const std::string lane = iname_tagged(kernel, product, TagKind::Thread, 0);
    if (lane.empty()) return;
    const Expr term = ir::variable(terms);
    const Expr own = ir::integer(8) * make(Op::FloorDivide, {term, ir::integer(8)}) +
                     ir::integer(2) * ir::variable(lane) + make(Op::Modulo, {term, ir::integer(2)});
    product.values[0] = rewrite(inline_rules(product.values[0]), [&](const Expr& node) {
        if (node->op != Op::Element || !belongs_to_rows(kernel, product, node)) return node;
        kernel.variables.at(node->name).space = ir::AddressSpace::Private;
        return with_args(node, mapped(node->args, [&](const Expr& index) {
                             return substitute(index, {{terms, own}});
                         }));
    });
}

bool is_staged(const ir::Kernel& kernel, const std::string& name) {
    return kernel.variable(name).space == ir::AddressSpace::Local && find_plain_fill(kernel, name) != nullptr;
}

/// Whether it reads only registers, scalars and tiles that can be padded, and gives some value whatever they hold.
bool cannot_fail(const ir::Kernel& kernel, const Expr& value) {
    return !has_node(inline_rules(value), [&](const Expr& node) {
        if (node->op == Op::FloorDivide || node->op == Op::Modulo) return node->args[1]->op != Op::Integer;
        if (node->op == Op::Call) return node->name.starts_with(ir::user_function);
        if (node->op != Op::Element) return false;
        const ir::Variable& read = kernel.variable(node->name);
        return !all_of(node->args, ir::is_affine) ||
               (read.space != ir::AddressSpace::Private && !is_staged(kernel, read.name) &&
                (!node->args.empty() || read.space != ir::AddressSpace::Automatic));
    });
}

/// Nobody reads the cells outside the domain, and guards would cost more than they do.
void fill_whole_tile(const ir::Kernel& kernel, Instruction& fill, NameSet& read) {
    read.merge(variables_read(fill));
    NameSet inner;
    Set box;
    for (const auto& iname : fill.inames) {
        if (kernel.tag(iname).kind != TagKind::Thread && !kernel.tag(iname).is_unrolled()) continue;
        const Interval range = (fill.domain & kernel.context()).range(Affine::name(iname));
        if (!range.low || !range.high) continue;
        inner.insert(iname);
        box = box & between(*range.low, Affine::name(iname), *range.high);
    }
    fill.domain = (fill.domain.without(inner) & box).simplified();
}

/// The rows of a product go through the same tiles, so the masked instructions around it do too.
void run_for_all_rows(const ir::Kernel& kernel, Instruction& masked, NameSet& read) {
    for (auto& value : masked.values)
        if (!cannot_fail(kernel, value))
            value = make(Op::Select, {ir::to_expr(masked.domain.given(kernel.context()).simplified()), value,
                                      ir::make({.op = Op::Float, .real = masked.idle_value.value_or(0)})});
    fill_whole_tile(kernel, masked, read);
}

}  // namespace

void keep_tiles_in_registers(ir::Kernel& kernel) {
    NameSet rows;
    for (const auto& one : kernel.instructions)
        if (!iname_tagged(kernel, one, TagKind::TensorCores).empty())
            rows.insert(iname_tagged(kernel, one, TagKind::Thread, 1));
    NameSet read;  // By the instructions that now run more often.
    NameSet held;  // The sums, and the tiles that are made of them.
    for (auto& one : kernel.instructions) {
        if (const std::string terms = iname_tagged(kernel, one, TagKind::TensorCores);
            !terms.empty() && !one.values.empty()) {
            read_own_terms(kernel, one, terms);
            held.insert(one.targets[0]->name);
        }
        if (one.kind != Instruction::Kind::Assign || !belongs_to_rows(kernel, one, one.targets[0]) ||
            !any_of(variables_read(one), [&](const std::string& name) { return held.contains(name); }))
            continue;
        const std::string& tile = one.targets[0]->name;
        held.insert(tile);
        kernel.variables.at(tile).space = ir::AddressSpace::Private;
        const auto fills =
            std::ranges::count_if(kernel.instructions, [&](const auto& other) { return other.writes(tile); });
        if (fills == 1 && !one.idle_value && one.predicates.empty() && cannot_fail(kernel, one.values[0]))
            fill_whole_tile(kernel, one, read);
    }
    const auto is_masked = [&](const Instruction& one) {
        return one.idle_value && any_of(one.inames, [&](const std::string& iname) { return rows.contains(iname); });
    };
    // They change nothing only if they see each other's real values, for which no idle value can stand.
    const bool share_registers = all_of(kernel.instructions, [&](const Instruction& one) {
        return !is_masked(one) || cannot_fail(kernel, one.targets[0]);
    });
    for (auto& one : kernel.instructions)
        if (share_registers && is_masked(one)) run_for_all_rows(kernel, one, read);
    for (const auto& tile : filtered(read, [&](const std::string& name) { return is_staged(kernel, name); })) {
        fill_all_that_is_read(kernel, tile, CellsToFill::ThatTheKernelReads);
        pad_tile(kernel, tile);
    }
}

}  // namespace polyc::transforms
