#include <cmath>

#include "explain/explanation.h"
#include "performance/report.h"

namespace polyc::explanation {
namespace {

using performance::Json;
using performance::json_list;

Json line_json(const Location& where) {
    return line_of(where) > 0 ? Json(line_of(where)) : Json();
}

Json node_json(const TreeNode& node) {
    static const std::map<TreeNode::Kind, std::string_view> kinds = {{TreeNode::Kind::Launch, "launch"},
                                                                     {TreeNode::Kind::Loop, "loop"},
                                                                     {TreeNode::Kind::Instruction, "instruction"},
                                                                     {TreeNode::Kind::Barrier, "barrier"}};
    return Json::Object{{"kind", kinds.at(node.kind)},
                        {"name", node.name},
                        {"tag", node.tag},
                        {"conflicts", json_list(node.reasons)},
                        {"body", json_list(node.body, node_json)}};
}

Json instruction_json(const InstructionReport& instruction) {
    return Json::Object{{"id", instruction.id},
                        {"text", instruction.text},
                        {"line", line_json(instruction.where)},
                        {"depends_on", json_list(instruction.depends_on)},
                        {"domain", instruction.domain},
                        {"schedule", instruction.schedule},
                        {"iterations", instruction.iterations ? Json(instruction.iterations->value) : Json()}};
}

Json access_json(const AccessReport& access) {
    Json::Object members = {{"text", access.text},
                            {"line", line_json(access.cell->where)},
                            {"array", access.array()},
                            {"memory", to_string(access.level)},
                            {"kind", to_string(access.kind)},
                            {"width", access.width()},
                            {"width_limit", to_string(access.width_limit)},
                            {"requests", std::round(access.requests)},
                            {"bytes", std::round(access.bytes())},
                            {"depends_on_data", access.has_data_address || access.has_data_condition}};
    if (access.level == Level::Global)
        append(members, Json::Object{{"sectors", std::round(access.cost)},
                                     {"least_sectors", std::round(access.least_cost)},
                                     {"uncoalesced", access.is_uncoalesced()}});
    if (access.level == Level::Shared)
        append(members, Json::Object{{"passes", std::round(access.cost)},
                                     {"bank_conflicts", std::round(access.bank_conflicts())}});
    return members;
}

Json branch_json(const BranchTrace& branch) {
    return Json::Object{{"text", branch.text},
                        {"line", line_json(branch.where)},
                        {"runs", std::round(branch.runs)},
                        {"divergent_runs", std::round(branch.divergent_runs)},
                        {"depends_on_data", branch.depends_on_data}};
}

Json launch_json(const LaunchReport& launch) {
    const Trace& trace = launch.trace;
    const auto resource = [&](std::int64_t runtime::Resources::*member) {
        return launch.resources ? Json(*launch.resources.*member) : Json();
    };
    const auto total = [](const auto& counts) {
        double sum = 0;
        for (const auto& entry : counts) sum += entry.second;
        return std::round(sum);
    };
    return Json::Object{{"name", launch.name},
                        {"count", trace.launches},
                        {"grid", json_list(trace.largest_grid)},
                        {"block", json_list(launch.block)},
                        {"registers", resource(&runtime::Resources::registers)},
                        {"spill_bytes", resource(&runtime::Resources::spill_bytes)},
                        {"stack_bytes", resource(&runtime::Resources::stack_bytes)},
                        {"shared_bytes", launch.shared_bytes},
                        {"occupancy", launch.occupancy.share},
                        {"occupancy_limit", launch.occupancy.limit},
                        {"barriers", std::round(trace.barriers)},
                        {"tensor_core_operations", total(trace.tensor_operations)},
                        {"copy_engine_bytes", total(trace.box_loads) + total(trace.box_stores)},
                        {"estimated_microseconds", launch.estimate.microseconds()},
                        {"estimate_bound", launch.estimate.bound()},
                        {"idle_lanes", trace.idle_share()},
                        {"sectors", std::round(launch.sectors())},
                        {"bank_conflicts", std::round(launch.bank_conflicts())},
                        {"sampled", trace.is_sampled},
                        {"has_uncounted_loops", trace.has_data_loops},
                        {"accesses", json_list(launch.accesses, access_json)},
                        {"branches", json_list(trace.branches, branch_json)}};
}

Json traffic_json(const Traffic& traffic) {
    return Json::Object{{"array", traffic.array},
                        {"memory", to_string(traffic.level)},
                        {"bytes_read", std::round(traffic.bytes_read)},
                        {"bytes_written", std::round(traffic.bytes_written)},
                        {"sectors", std::round(traffic.sectors)}};
}

Json problem_json(const Problem& problem) {
    return Json::Object{{"kind", problem.kind},
                        {"line", line_json(problem.where)},
                        {"message", problem.message},
                        {"advice", problem.advice},
                        {"transform", problem.transform.empty() ? Json() : Json(problem.transform)}};
}

}  // namespace

std::string to_json(const Explanation& explanation) {
    const Subject& subject = explanation.subject;
    Json::Object report = {{"kernel", subject.plan.kernel.name}, {"card", explanation.card->name}};
    append(report, performance::to_json(subject.configuration()));
    append(report, Json::Object{{"sizes", Json::Object(subject.sizes.begin(), subject.sizes.end())},
                                {"assumed_sizes", json_list(subject.assumed)},
                                {"problems", json_list(explanation.problems, problem_json)},
                                {"roofline", performance::to_json(explanation.roofline(), subject.work)},
                                {"work", performance::to_json(subject.work)},
                                {"traffic", json_list(explanation.traffic, traffic_json)},
                                {"launches", json_list(explanation.launches, launch_json)},
                                {"loops", json_list(explanation.tree, node_json)},
                                {"instructions", json_list(explanation.instructions, instruction_json)}});
    return performance::json_report(report);
}

}  // namespace polyc::explanation
