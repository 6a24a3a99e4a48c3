#include "explain/reports/tables.h"

#include "performance/report.h"

namespace polyc::explanation {
namespace {

using performance::with_unit;

std::string amount(double value, std::string_view unit = "") {
    return value > 0 ? with_unit({value}, unit) : "-";
}

std::string line_text(const Location& where) {
    return line_of(where) > 0 ? cat("{}", line_of(where)) : "";
}

std::string counted(double count, std::string_view noun, std::string_view plural = "s") {
    return cat("{} {}{}", with_unit({count}, ""), noun, count == 1 ? "" : plural);
}

std::string cost_text(const AccessReport& access) {
    const double cost = access.cost_per_request();
    const std::string number = cat("{:.3g}", cost);
    const bool is_one = number == "1";
    if (access.level == Level::Constant) return cat("{} address{}", number, is_one ? "" : "es");
    std::string text = access.level == Level::Global ? cat("{} sector{}", number, is_one ? "" : "s")
                                                     : cat("{} pass{}", number, is_one ? "" : "es");
    if (access.is_uncoalesced()) text += cat(", uncoalesced ({:.3g} would do)", access.least_per_request());
    if (access.level == Level::Shared)
        text += access.bank_conflicts() > 0
                    ? cat(", {:.3g} of them bank conflicts", access.bank_conflicts() / access.requests)
                    : ", no bank conflicts";
    if (access.has_data_address) return text + ", if its data are random";
    return text;
}

}  // namespace

std::string call_summary(const Subject& subject) {
    std::vector<std::string> parts;
    const ir::Kernel& kernel = subject.plan.kernel;
    for (const auto& name : kernel.arguments)
        if (const ir::Variable& array = kernel.variable(name); array.is_array && array.type)
            parts.push_back(cat("{}: {}", name, type_name(*array.type)));
    for (const auto& [name, value] : subject.sizes)
        if (contains(kernel.arguments, name))
            parts.push_back(cat("{}={}{}", name, value, contains(subject.assumed, name) ? " (assumed)" : ""));
    return join(parts);
}

std::string roofline_summary(const Explanation& explanation) {
    const performance::Work& work = explanation.subject.work;
    const performance::Roofline& roofline = explanation.roofline();
    std::string text = cat("{}, bound by {}: {} take {}", performance::duration(roofline.floor(work)),
                           roofline.bound(work), with_unit({work.bytes_read().value + work.bytes_written().value}, "B"),
                           performance::duration(roofline.memory_floor(work)));
    if (const double flops = work.flops(Type::F32).value + work.flops(Type::F64).value; flops > 0)
        text +=
            cat(", and {} take {}", with_unit({flops}, "FLOP"), performance::duration(roofline.arithmetic_floor(work)));
    return text + (work.has_data_bounds ? "; loops that data bound are not counted" : "");
}

Table traffic_table(const Explanation& explanation) {
    Table table{{"array", "memory", "footprint", "lanes read", "lanes write", "in sectors"}};
    for (const auto& traffic : explanation.traffic) {
        std::vector<std::string> parts;
        for (const auto& [array, read, written] : explanation.subject.work.footprints) {
            if (array == traffic.array && read.value > 0) parts.push_back(with_unit(read, "B") + " read");
            if (array == traffic.array && written.value > 0) parts.push_back(with_unit(written, "B") + " written");
        }
        table.rows.push_back({traffic.array, std::string(to_string(traffic.level)), parts.empty() ? "-" : join(parts),
                              amount(traffic.bytes_read, "B"), amount(traffic.bytes_written, "B"),
                              amount(traffic.sectors * sector_bytes, "B")});
    }
    return table;
}

Table operation_table(const Explanation& explanation) {
    std::map<Type, std::vector<std::string>> by_type;
    for (const auto& [kind, type, count] : explanation.subject.work.operations)
        by_type[type].push_back(cat("{} {}", with_unit(count, ""), kind));
    Table table{{"type", "operations"}};
    for (const auto& [type, parts] : by_type) table.rows.push_back({std::string(type_name(type)), join(parts)});
    return table;
}

Table launch_facts(const LaunchReport& launch) {
    const Trace& trace = launch.trace;
    Table table;
    table.rows.push_back(
        {"size",
         cat("grid ({}), block ({}){}", join(trace.largest_grid), join(launch.block),
             trace.launches == 1 ? "" : cat(", in the largest of {}", counted(trace.launches, "launch", "es")))});
    table.rows.push_back(
        {"registers", launch.resources ? cat("{} a thread, {} B of spills, {} B of stack", launch.resources->registers,
                                             launch.resources->spill_bytes, launch.resources->stack_bytes)
                                       : "not known without NVRTC"});
    table.rows.push_back({"shared memory", cat("{} B a block", launch.shared_bytes)});
    table.rows.push_back(
        {"occupancy", cat("{}{:.0f}%: {} on a multiprocessor, limited by {}", launch.resources ? "" : "at most ",
                          100 * launch.occupancy.share, counted(static_cast<double>(launch.occupancy.blocks), "block"),
                          launch.occupancy.limit)});
    table.rows.push_back(
        {"barriers", cat("{} a block", with_unit({trace.blocks > 0 ? trace.barriers / trace.blocks : 0}, ""))});
    for (const auto& [type, count] : trace.tensor_operations)
        table.rows.push_back({"tensor cores", cat("{} operations on {}", with_unit({count}, ""), type_name(type))});
    for (const bool is_load : {true, false})
        for (const auto& [array, bytes] : is_load ? trace.box_loads : trace.box_stores)
            table.rows.push_back(
                {"copy engine", cat("{} {} of {}", is_load ? "loads" : "stores", with_unit({bytes}, "B"), array)});
    table.rows.push_back({"estimate", cat("{}, bound by {}", performance::duration(launch.estimate.microseconds()),
                                          launch.estimate.bound())});
    table.rows.push_back({"idle lanes", cat("{:.0f}%", std::max(0.0, 100 * trace.idle_share()))});
    table.rows.push_back(
        {"counts", cat("from {}{}", trace.is_sampled ? "a sample of its warps and turns" : "every warp",
                       trace.has_data_loops ? ", with one turn of each loop that data bound" : "")});
    return table;
}

Table access_table(const LaunchReport& launch) {
    Table table{{"line", "access", "kind", "requests", "width", "limit", "each request of a warp"}};
    for (const auto& access : launch.accesses) {
        if (access.is_uncoalesced() || access.bank_conflicts() > 0) table.marked.insert(table.rows.size());
        const bool is_renamed = access.text.substr(0, access.text.find('[')) != access.array();
        table.rows.push_back({line_text(access.cell->where), access.text + (is_renamed ? " in " + access.array() : ""),
                              cat("{} {}", to_string(access.level), to_string(access.kind)),
                              (access.has_data_condition ? "up to " : "") + amount(access.requests),
                              cat("{} B", access.width()), std::string(to_string(access.width_limit)),
                              cost_text(access)});
    }
    return table;
}

Table branch_table(const LaunchReport& launch) {
    Table table{{"line", "diverges", "branch"}};
    for (const auto& branch : launch.trace.branches)
        table.rows.push_back({line_text(branch.where),
                              branch.depends_on_data ? "as data decide"
                                                     : cat("{:.3g}% of {}", 100 * branch.divergent_runs / branch.runs,
                                                           amount(branch.runs)),
                              branch.text});
    return table;
}

std::string tree_text(const std::vector<TreeNode>& nodes, const std::string& indent) {
    std::string text;
    for (const auto& node : nodes) {
        const std::string tag = node.tag.empty() ? "" : cat("  [{}]", node.tag);
        text += indent;
        switch (node.kind) {
            case TreeNode::Kind::Launch: text += "launch " + node.name; break;
            case TreeNode::Kind::Loop:
                text += cat("for {}{}{}{}", node.name, node.text.empty() ? "" : " in ", node.text, tag);
                break;
            case TreeNode::Kind::Instruction: text += cat("{}: {}{}", node.name, node.text, tag); break;
            case TreeNode::Kind::Barrier:
                text += cat("barrier{}{}", node.name.empty() ? "" : " ", node.name);
                for (const auto& reason : node.reasons) text += cat("\n{}  # {}", indent, reason);
                if (node.reasons.empty()) text += "  # no conflict needs this one alone";
        }
        text += "\n" + tree_text(node.body, indent + "  ");
    }
    return text;
}

std::string iterations_text(const InstructionReport& instruction) {
    return instruction.iterations ? with_unit(*instruction.iterations, "") : "as data decide";
}

}  // namespace polyc::explanation
