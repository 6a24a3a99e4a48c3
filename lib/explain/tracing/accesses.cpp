#include "explain/tracing/accesses.h"

#include <cmath>
#include "codegen/lowering/atomics.h"

#include "support/scalar_types.h"

namespace polyc::explanation {
namespace {

using ir::Expr;

constexpr std::size_t longest_made_text = 40;

/// In one line, whatever it spans.
std::string text_at(const Location& where) {
    return join(split(where.text(), '\n'), " ", [](const std::string& line) {
        std::string code(trim(line.substr(0, line.find('#'))));
        std::replace_if(
            code.begin(), code.end(), [](unsigned char c) { return c < ' '; }, ' ');
        return code;
    });
}

std::map<std::string, double> strides_of(const Subject& subject, const ir::Instruction& instruction, const Expr& cell) {
    constexpr std::int64_t steps = 16;
    // Data stand still.
    std::vector<Expr> indices;
    for (const auto& index : cell->args)
        indices.push_back(
            rewrite(index, [](const Expr& node) { return node->op == ir::Op::Element ? ir::integer(0) : node; }));
    const Expr offset = subject.plan.kernel.variable(cell->name).offset(indices);
    ir::Values origin = subject.sizes;
    for (const auto& name : variables_in(offset)) origin.try_emplace(name, 0);
    std::map<std::string, double> strides;
    for (const auto& iname : instruction.inames) {
        ir::Values moved = origin;
        moved[iname] = steps;
        const auto from = evaluate(offset, origin);
        const auto to = evaluate(offset, moved);
        if (from && to && from != to)
            strides[iname] = std::abs(static_cast<double>(*to) - static_cast<double>(*from)) / steps;
    }
    return strides;
}

WidthLimit width_limit(const Subject& subject, const AccessReport& report, const ir::Access& access) {
    const ir::Kernel& kernel = subject.plan.kernel;
    const ir::Instruction& instruction = *report.instruction;
    const ir::Variable& array = kernel.variable(report.array());
    if (report.width() == widest_access) return WidthLimit::Hardware;
    if (report.bytes_by_width.rbegin()->first > report.width()) return WidthLimit::Edge;
    const std::string& lanes = subject.plan.placements[access.instruction].path.back().parent->iname;
    // Data that only pick the row leave its cells side by side.
    const auto picks_cell = [&](const Expr& index) {
        return has_node(index, [&](const Expr& node) {
            return node->op == ir::Op::Element &&
                   (&index == &access.expr->args.back() || variables_in(node).contains(lanes));
        });
    };
    if (any_of(access.expr->args, picks_cell)) return WidthLimit::Data;
    if (array.role == ir::Variable::Role::Table ||
        (report.kind == AccessKind::Atomic && !codegen::term_for_vector_atomic(kernel, instruction, Type::I32)))
        return WidthLimit::Kind;

    if (lanes.empty() || kernel.tag(lanes).kind != ir::Tag::Kind::Vector) return WidthLimit::NoVectorLoop;
    const auto stride = report.strides.find(lanes);
    if (stride == report.strides.end()) return WidthLimit::OneCell;
    if (stride->second > 1) return WidthLimit::Stride;
    const auto count = (instruction.domain & subject.plan.context).range(Affine::name(lanes)).length().value_or(1);
    const double cells = std::ceil(stride->second * static_cast<double>(count));
    if (cells <= 1) return WidthLimit::OneCell;
    if (cells * static_cast<double>(size_of(known_type(array.type))) < 2.0 * static_cast<double>(report.width()))
        return WidthLimit::FewLanes;
    const bool meets_other_cells = any_of(subject.plan.accesses.at(array.name), [&](const ir::Access& other) {
        return other.instruction == access.instruction && !same(other.expr->args, access.expr->args);
    });
    if (instruction.writes(array.name) && meets_other_cells) return WidthLimit::Overlap;
    return report.has_data_condition ? WidthLimit::Data : WidthLimit::Alignment;
}

}  // namespace

std::string_view to_string(WidthLimit limit) {
    static const std::map<WidthLimit, std::string_view> names = {
        {WidthLimit::Hardware, "hardware"},   {WidthLimit::NoVectorLoop, "no vec loop"},
        {WidthLimit::FewLanes, "few lanes"},  {WidthLimit::OneCell, "one cell"},
        {WidthLimit::Stride, "stride"},       {WidthLimit::Data, "data"},
        {WidthLimit::Alignment, "alignment"}, {WidthLimit::Edge, "edge"},
        {WidthLimit::Overlap, "overlap"},     {WidthLimit::Kind, "kind"}};
    return names.at(limit);
}

std::string_view to_string(AccessKind kind) {
    return kind == AccessKind::Load ? "load" : kind == AccessKind::Store ? "store" : "atomic";
}

std::string_view to_string(Level level) {
    return level == Level::Global ? "global" : level == Level::Shared ? "shared" : "constant";
}

AccessReport describe_access(const Subject& subject, std::size_t function, const AccessTrace& trace) {
    AccessReport report{trace, trace.cell->name};
    const schedule::Plan& plan = subject.plan;
    const auto accesses = plan.accesses.find(report.array());
    if (accesses == plan.accesses.end()) return report;
    const Location& where = trace.cell->where;
    for (const auto& access : accesses->second) {
        const Expr& cell = access.expr;
        if (cell->where.source != where.source || cell->where.begin != where.begin ||
            access.is_write != (trace.kind != AccessKind::Load) ||
            plan.placements[access.instruction].launch != function)
            continue;
        report.instruction = &plan.kernel.instructions[access.instruction];
        // What a transform adds has the place of its call.
        const std::string written = text_at(where);
        const bool is_written = !written.empty() && written.find_first_of("\"'") == std::string::npos;
        report.text = is_written ? written : to_string(cell);
        if (!is_written && report.text.size() > longest_made_text) report.text = cell->name + "[...]";
        report.strides = strides_of(subject, *report.instruction, cell);
        report.width_limit = width_limit(subject, report, access);
        break;
    }
    return report;
}

}  // namespace polyc::explanation
