#include "import/import.h"

#include "domain/budget.h"
#include "import/lowering/lowering.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;
using Functions = std::vector<const CFunction*>;

[[noreturn]] void refuse_choice(const std::string& file, const std::string& message, const std::string& help) {
    throw Error(Error::Kind::Refused,
                {{.message = message, .file = file}, {.severity = Diagnostic::Severity::Help, .message = help}});
}

/// Leaves out `main`, then the functions that have no loop, then those that others call, as long as any is left.
Functions likeliest(const CTree& tree, Functions functions) {
    const auto drop = [&](const std::function<bool(const CFunction*)>& is_unlikely) {
        if (!all_of(functions, is_unlikely)) std::erase_if(functions, is_unlikely);
    };
    drop([](const CFunction* function) { return function->name == "main"; });
    std::set<const CFunction*> called;
    std::set<const CFunction*> looping;
    for (const CFunction* function : functions)
        walk(tree, tree.node(function->body), true, [&](const CNode& node) {
            if (node.kind == Kind::For) looping.insert(function);
            if (node.kind == Kind::Call && node.number != no_id) called.insert(&tree.functions.at(node.number));
        });
    drop([&](const CFunction* function) { return !looping.contains(function); });
    drop([&](const CFunction* function) { return called.contains(function); });
    return functions;
}

std::vector<std::pair<const CFunction*, const CNode*>> choose_regions(const CTree& tree, const std::string& file,
                                                                      const std::string& name) {
    Functions functions;
    std::vector<std::pair<const CFunction*, const CNode*>> regions;
    for (const auto& function : tree.functions) {
        if (!function.is_candidate) continue;
        functions.push_back(&function);
        walk(tree, tree.node(function.body), false, [&](const CNode& node) {
            if (node.kind == Kind::Region) regions.emplace_back(&function, &node);
        });
    }
    if (!regions.empty()) return regions;
    if (functions.empty())
        refuse_choice(file, name.empty() ? "it defines no function" : cat("it does not define a function '{}'", name),
                      "a method cannot be imported, and a template needs an instantiation");
    // Overloads and instances of a template each give a kernel.
    if (name.empty()) functions = likeliest(tree, functions);
    if (!all_of(functions, [&](const CFunction* function) { return function->name == functions[0]->name; }))
        refuse_choice(file,
                      "it has several functions that could be meant: " +
                          join(functions, ", ", [](const CFunction* function) { return function->name; }),
                      "choose one with --function, or mark loops with '#pragma scop' and '#pragma endscop'");
    for (const CFunction* function : functions) regions.emplace_back(function, &tree.node(function->body));
    return regions;
}

}  // namespace

std::vector<Listing> import_c(CTree tree, const std::string& file, const std::string& function, Caller caller) {
    CSource source(std::move(tree));
    if (caller == Caller::User) source.passed_back = escaped_variables(source.tree);
    std::vector<Listing> kernels;
    NameSet names;
    for (const auto& chosen : choose_regions(source.tree, file, function)) {
        const AnalysisBudget budget;
        kernels.push_back(located_at(source.locate(chosen.first->range), [&] {
            Program program = Lowering(source, *chosen.first, *chosen.second).run();
            program.name = claim_name(program.name, names);
            separate_scalars(program);
            if (program.body.empty())
                refuse(program.where, "there is nothing to import: this code has no effect that outlasts it");
            untie_turns(program);
            expose_rows(program);
            infer_shapes(program);
            const Aliases aliases = possible_aliases(program);
            form_reductions(program);
            find_extremes(program);
            allow_aliases(program, aliases);
            repeat_guards(program);
            set_outside_loops(program);
            return print_kernel(std::move(program));
        }));
    }
    return kernels;
}

}  // namespace polyc::import
