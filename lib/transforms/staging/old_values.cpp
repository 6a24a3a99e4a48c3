// read_from_copy: a loop that only overwrites what it has read is parallel once it reads a copy.

#include "transforms/staging/old_values.h"

#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/loops/written_loops.h"

namespace polyc::transforms {
namespace {

bool comes_in_earlier_iteration(const schedule::Instance& first, const schedule::Instance& second, const Set& pairs) {
    return any_of(schedule::ways_to_precede(first.stamp(), second.stamp()), [&](const schedule::Precedence& way) {
        return way.component % 2 == 1 && !(pairs & way.holds).is_empty();
    });
}

/// An instruction that copies the cells that the reads touch.
Instruction copy_for(ir::Kernel& kernel, const std::vector<ir::Access>& reads, const Inames& outer,
                     const std::string& copy, const Location& at) {
    const ir::Variable& array = kernel.variable(reads[0].expr->name);
    Instruction fill{.id = kernel.fresh_id(copy), .inames = outer, .domain = Set::empty(), .where = at};
    std::vector<Expr> cell = reads[0].expr->args;
    std::vector<Expr> shape(cell.size());
    Set in_array;
    for (std::size_t axis = 0; axis < cell.size(); ++axis) {
        const auto is_known = [&](const std::string& name) {
            return kernel.is_parameter(name) || contains(outer, name);
        };
        if (is_affine(cell[axis]) && all_of(variables_in(cell[axis]), is_known) &&
            all_of(reads, [&](const ir::Access& read) { return same(read.expr->args[axis], cell[axis]); }))
            continue;
        fill.inames.push_back(kernel.fresh_name(cat("{}_dim_{}", array.name, axis_label(array, axis))));
        kernel.inames[fill.inames.back()] = {.where = at};
        cell[axis] = ir::variable(fill.inames.back());
        shape[axis] = array.shape[axis];
        if (shape[axis]) in_array = in_array & may_be(is_within(cell[axis], shape[axis]), true);
    }
    for (const auto& read : reads)
        fill.domain =
            fill.domain | projected(kernel, read.domain & schedule::may_agree(cell, read.expr->args), fill.inames);
    fill.domain = (fill.domain.relaxed() & in_array).simplified();
    kernel.variables.at(copy).shape = shape;
    fill.targets = {element(copy, cell, at)};
    fill.values = {with_version(element(array.name, cell, at),
                                array.is_temporary() ? reads[0].expr->version : std::vector<Expr>())};
    return fill;
}

void read_from_copy(ir::Kernel& kernel, const Call& call) {
    const std::string array = require_variable(kernel, call.text("var_name")).name;
    const std::string iname = call.text("iname");
    WrittenLoop loop(kernel, iname);
    const std::vector<ir::Access> reads = reads_of_old_values(kernel, array, iname);
    if (reads.empty())
        Refusal({}, cat("no read of '{}' in the loop over '{}' would gain from a copy", array, iname))
            .help("that takes a read of cells that only later iterations write, and never earlier ones")
            .raise();

    const Inames outer = loop.outer_inames(kernel.instructions[reads[0].instruction]);
    const std::string copy = add_temporary_like(kernel, array, array + "_copy", Role::Temporary, call.where());
    Instruction fill = copy_for(kernel, reads, outer, copy, call.where());
    fill.targets[0] = with_version(fill.targets[0], version_of(outer));
    for (const auto& read : reads) {
        Instruction& reader = kernel.instructions[read.instruction];
        rewrite_reads(reader, [&](const Expr& expr) {
            return rewrite(inline_rules(expr), [&](const Expr& node) {
                return same(node, read.expr) ? with_version(with(node, &ir::Node::name, copy), version_of(outer))
                                             : node;
            });
        });
    }

    auto& all = kernel.instructions;
    // The loop may be a reduction's, whose steps stay together.
    const std::string statement =
        std::ranges::find_if(all, [&](const Instruction& one) { return loop.has(one); })->statement_id();
    const auto first = std::ranges::find(all, statement, &Instruction::statement_id);
    for (auto earlier = all.begin(); earlier != first; ++earlier)
        if (earlier->writes(array) || earlier->kind == Instruction::Kind::GlobalBarrier)
            fill.depends_on.push_back(earlier->id);
    for (auto& member : all)
        if (loop.has(member)) member.depends_on.push_back(fill.id);
    loop.make_room(kernel);
    fill.stamp = loop.stamp_before();
    all.insert(first, std::move(fill));
}

const Declaration declared_read_from_copy(
    "read_from_copy(var_name: text, iname: text)", read_from_copy,
    "Copies an array before a loop, for the reads of cells that later iterations overwrite.");

}  // namespace

std::vector<ir::Access> reads_of_old_values(const ir::Kernel& kernel, const std::string& array,
                                            const std::string& iname) {
    const WrittenLoop loop(kernel, iname);
    const std::vector<ir::Access> accesses = accesses_by_variable(kernel)[array];
    const auto instruction = [&](const ir::Access& access) -> const Instruction& {
        return kernel.instructions[access.instruction];
    };
    const ir::Variable& variable = kernel.variable(array);
    // A tile's or a buffer's copy has no stamp to say when it happens.
    if (variable.shape.empty() || (variable.role != Role::Argument && variable.role != Role::Temporary) ||
        variable.temporary().copy_axes > 0 ||
        any_of(accesses, [&](const ir::Access& access) { return instruction(access).stamp.empty(); }))
        return {};

    std::vector<ir::Access> overwritten;
    std::vector<ir::Access> unfit;
    for (const auto& read : accesses) {
        const Instruction& reader = instruction(read);
        if (read.is_write || !loop.has(reader)) continue;
        const schedule::Instance reading(kernel, read, "'b");
        bool is_fit = reader.has_iname(iname) && !(reader.assignment().is_atomic && reader.writes(array)) &&
                      same(loop.outer_values(reader.stamp.time), loop.outer_values());
        bool is_overwritten = false;
        for (const auto& write : accesses) {
            if (!is_fit || !write.is_write || !loop.has(instruction(write))) continue;
            const schedule::Instance writing(kernel, write, "'a");
            const Set pairs =
                schedule::may_agree(writing.indices(), reading.indices()) & writing.set() & reading.set() &
                kernel.context() &
                schedule::may_agree(loop.outer_values(writing.stamp()), loop.outer_values(reading.stamp()));
            is_fit = (pairs & comes_first(writing, reading)).is_empty();
            is_overwritten = is_overwritten || (is_fit && comes_in_earlier_iteration(reading, writing, pairs));
        }
        if (!is_fit) unfit.push_back(read);
        if (is_fit && is_overwritten) overwritten.push_back(read);
    }
    // Reads that are spelt alike change together, also where only one of them needs to.
    const auto has_twin_in = [](const std::vector<ir::Access>& list, const ir::Access& read) {
        return any_of(list, [&](const ir::Access& other) {
            return other.instruction == read.instruction && same(other.expr, read.expr);
        });
    };
    return filtered(accesses, [&](const ir::Access& read) {
        return !read.is_write && has_twin_in(overwritten, read) && !has_twin_in(unfit, read) &&
               (!variable.is_temporary() || same(read.expr->version, overwritten[0].expr->version));
    });
}

}  // namespace polyc::transforms
