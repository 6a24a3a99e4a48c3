#include "transforms/instructions/fusion.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/embedding.h"
#include "ir/shapes.h"
#include "ir/types/typing.h"
#include "parse/text/lexer.h"
#include "transforms/calls.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

/// As they are listed, except that each comes after those whose data flows into it.
std::vector<std::size_t> running_order(const Kernels& kernels, const std::vector<DataFlow>& flows) {
    for (const auto& [variable, from, to] : flows) {
        if (from >= kernels.size() || to >= kernels.size() || from == to)
            refuse({}, cat("data flows between two of the kernels 0 to {}, and not from {} to {}", kernels.size() - 1,
                           from, to));
        if (!contains(kernels[from]->arguments, variable) || !kernels[from]->written_variables().contains(variable))
            refuse({}, cat("'{}' writes no argument '{}'", kernels[from]->name, variable));
        if (!contains(kernels[to]->arguments, variable))
            refuse({}, cat("'{}' has no argument '{}'", kernels[to]->name, variable));
    }
    std::vector<std::size_t> order;
    const auto must_wait = [&](std::size_t kernel) {
        return any_of(flows, [&](const DataFlow& flow) { return flow.to == kernel && !contains(order, flow.from); });
    };
    while (order.size() < kernels.size()) {
        std::size_t next = 0;
        while (next < kernels.size() && (contains(order, next) || must_wait(next))) ++next;
        if (next == kernels.size()) refuse({}, "the data flows in a cycle");
        order.push_back(next);
    }
    return order;
}

void merge_argument(ir::Kernel& fused, const ir::Variable& other) {
    ir::Variable& own = fused.variables.at(other.name);
    const auto differ = [&](std::string_view what) {
        Refusal({}, cat("the kernels disagree on the {} of '{}'", what, own.name))
            .note(own.where, "one has it here")
            .note(other.where, "and the other here")
            .raise();
    };
    if (own.shape.size() != other.shape.size() || own.argument().has_batch_axes != other.argument().has_batch_axes ||
        (own.has_declared_shape && other.has_declared_shape && !same(own.shape, other.shape)))
        differ("shape");
    if ((own.type && other.type && own.type != other.type) ||
        (!own.type_variable.empty() && !other.type_variable.empty() && own.type_variable != other.type_variable))
        differ("type");
    if ((own.argument().fixed_value || other.argument().fixed_value) &&
        !(own.argument().fixed_value && other.argument().fixed_value &&
          same(own.argument().fixed_value, other.argument().fixed_value)))
        differ("fixed value");
    const auto is_spelt_out = [](const ir::Variable& one) {
        return one.argument().has_declared_strides || one.argument().formula;
    };
    if ((is_spelt_out(own) || is_spelt_out(other)) && to_string(own) != to_string(other)) differ("declaration");
    if (!own.has_declared_shape &&
        (other.has_declared_shape || contains(own.shape, nullptr) || !same(own.shape, other.shape))) {
        // Where neither declares it, the shape is inferred again from both.
        own.shape = other.has_declared_shape ? other.shape : std::vector<Expr>(own.shape.size());
        own.has_declared_shape = other.has_declared_shape;
    }
    own.is_array = own.is_array || other.is_array;
    own.edit_argument().is_index |= other.argument().is_index;
    own.edit_argument().is_size |= other.argument().is_size;
    own.edit_argument().is_strided |= other.argument().is_strided;
    if (own.is_array && own.argument().is_index)
        refuse({}, cat("one kernel writes '{}', which another takes as an integer parameter", own.name));
    if (own.type_variable.empty()) own.type_variable = other.type_variable;
    if (!own.type) own.type = other.type;
}

void merge_interface(ir::Kernel& fused, const ir::Kernel& kernel) {
    for (const auto& [name, shared] : kernel.type_variables) {
        auto& allowed = fused.type_variables.try_emplace(name, shared).first->second.allowed;
        if (allowed.empty()) allowed = shared.allowed;
        if (shared.allowed.empty()) continue;
        std::erase_if(allowed, [&, &other = shared](Type type) { return !contains(other.allowed, type); });
        if (allowed.empty()) refuse({}, cat("the kernels allow no type in common for '{}'", name));
    }
    for (const auto& name : kernel.arguments) {
        if (fused.variables.try_emplace(name, kernel.variable(name)).second) {
            fused.arguments.push_back(name);
        } else {
            merge_argument(fused, kernel.variable(name));
        }
    }
    append(fused.assumptions, kernel.assumptions);
    append(fused.hazards, kernel.hazards);
    if (fused.context().is_empty()) refuse({}, cat("the assumptions of '{}' contradict the others'", kernel.name));
}

/// Makes each instruction wait for those of earlier kernels that it could conflict with.
void append_after_conflicts(ir::Kernel& fused, std::vector<Instruction> instructions) {
    std::map<std::string, std::vector<std::string>> writers;
    std::map<std::string, std::vector<std::string>> readers;
    for (const auto& earlier : fused.instructions) {
        for (const auto& target : earlier.targets) writers[target->name].push_back(earlier.id);
        for (const auto& name : variables_read(earlier)) readers[name].push_back(earlier.id);
    }
    std::map<std::string, NameSet> awaited;  // By statement, since a reduction starts after all that it waits for.
    for (const auto& instruction : instructions) {
        AnalysisBudget::check();
        NameSet& ids = awaited[instruction.statement_id()];
        for (const auto& name : variables_read(instruction)) ids.merge(to_name_set(writers[name]));
        for (const auto& target : instruction.targets)
            for (auto* users : {&writers, &readers}) ids.merge(to_name_set((*users)[target->name]));
    }
    for (auto& instruction : instructions) {
        append(instruction.depends_on, awaited.at(instruction.statement_id()));
        // A scalar that only another kernel uses as an integer is a parameter in all of them.
        instruction.rewrite_nodes([&](const Expr& node) {
            return node->op == Op::Element && fused.is_parameter(node->name) ? ir::variable(node->name, node->where)
                                                                             : node;
        });
    }
    append(fused.instructions, instructions);
}

void inline_callable_kernel(ir::Kernel& kernel, const Call& call) {
    const std::string callee = call.text("function_name");
    if (!kernel.callees.contains(callee))
        Refusal({}, cat("'{}' calls no kernel '{}'", kernel.name, callee))
            .suggest(callee, {kernel.callees.begin(), kernel.callees.end()})
            .raise();
}

const Declaration declared_inline_callable_kernel(
    "inline_callable_kernel(function_name: text)", inline_callable_kernel,
    "Only checks that the kernel has called another, since every call is inlined.");

}  // namespace

Sequence concatenate(const Kernels& kernels, const FuseOptions& options) {
    if (kernels.empty()) refuse({}, "there is no kernel to fuse");
    const auto& suffixes = options.suffixes;
    if (!suffixes.empty() && suffixes.size() != kernels.size())
        refuse({}, cat("there are {} suffixes for {} kernels", suffixes.size(), kernels.size()));
    for (const auto& suffix : suffixes)
        if (!parse::is_identifier("_" + suffix)) refuse({}, cat("'{}' cannot end a name", suffix));

    Sequence sequence;
    ir::Kernel& fused = sequence.kernel;
    fused.name = join(kernels, "_and_", [](const auto& kernel) { return kernel->name; });
    for (const auto& kernel : kernels) {
        require_as_written(*kernel);
        merge_interface(fused, *kernel);
    }
    NameSet ids;
    ir::Renaming first_of_name;
    for (const std::size_t index : running_order(kernels, options.data_flow)) {
        ir::Embedding embedding{.suffix = suffixes.empty() ? "" : suffixes[index]};
        append_after_conflicts(fused, embed(fused, *kernels[index], embedding, ids));
        for (const auto& iname : keys(kernels[index]->inames))
            if (const auto [first, is_new] = first_of_name.try_emplace(iname, embedding.names.at(iname)); !is_new)
                sequence.namesakes[embedding.names.at(iname)] = first->second;
    }
    for (const auto& [name, variable] : fused.variables)
        if (variable.type && !variable.type_variable.empty()) bind_type(fused, name, *variable.type);
    infer_shapes(fused);
    return sequence;
}

void fuse_namesakes(ir::Kernel& kernel, const std::map<std::string, std::string>& namesakes, const Location& at) {
    for (const auto& [copy, iname] : namesakes) rename_loops(kernel, copy, iname, {.existing_ok = true}, at);
}

std::pair<Names, FuseOptions> fusion_arguments(const Expr& call) {
    const Call args(call, "fuse_kernels(kernels: names, suffixes: texts = None, data_flow: any = None)");
    FuseOptions options{.suffixes = to_texts(args.value("suffixes"))};
    const Expr& flows = args.value("data_flow");
    if (flows->op != Op::None && flows->op != Op::List) refuse_value(flows, "a list of (variable, from, to)");
    for (const auto& flow : flows->args) {
        if (flow->op != Op::List || flow->args.size() != 3) refuse_value(flow, "(variable, from, to)");
        options.data_flow.push_back({to_text(flow->args[0]), static_cast<std::size_t>(to_integer(flow->args[1])),
                                     static_cast<std::size_t>(to_integer(flow->args[2]))});
    }
    return {args.names("kernels"), options};
}

}  // namespace polyc::transforms
