#include "parse/kernel_calls/arguments.h"

#include "ir/accesses.h"
#include "ir/embedding.h"

namespace polyc::parse {

GivenArguments match_arguments(const CallSite& site) {
    GivenArguments given;
    const auto give = [&](const std::string& name, const Expr& value) {
        const auto [entry, is_new] = given.values.try_emplace(name, value);
        if (!is_new && !same(entry->second, value)) given.repeated[name] = value;
    };
    const NameSet written = site.callee.written_variables();
    NameSet read;
    for (const auto& instruction : site.callee.instructions) read.merge(variables_read(instruction));
    std::vector<std::string> outputs;
    std::vector<std::string> inputs;
    for (const auto& name : arguments_in_call_order(site.callee)) {
        if (site.callee.variable(name).argument().formula)
            site.refuse_argument(site.callee.variable(name), site.call.where,
                                 "a kernel with a 'size' line cannot be called");
        if (written.contains(name)) outputs.push_back(name);
        if ((!written.contains(name) || read.contains(name)) && !site.callee.variable(name).argument().fixed_value)
            inputs.push_back(name);
    }
    if (outputs.size() != site.call.targets.size())
        refuse(site.call.where, cat("'{}' writes ({}), so a call needs {} on its left, and not {}", site.callee.name,
                                    join(outputs), outputs.size(), site.call.targets.size()));
    for (std::size_t i = 0; i < outputs.size(); ++i) give(outputs[i], site.call.targets[i]);

    std::vector<Expr> positional;
    std::vector<std::string> open = inputs;
    for (const auto& arg : site.call.values[0]->args) {
        if (arg->op != Op::Keyword) {
            positional.push_back(arg);
        } else if (std::erase(open, arg->name) > 0) {
            give(arg->name, arg->args[0]);
        } else {
            Refusal(arg->where, contains(inputs, arg->name)
                                    ? cat("'{}' is given twice", arg->name)
                                    : cat("'{}' has no input '{}'", site.callee.name, arg->name))
                .suggest(arg->name, open)
                .raise();
        }
    }
    for (const unsigned omitted : {0U, 1U, 2U, 3U}) {
        std::vector<std::string> listed = open;
        std::erase_if(listed, [&](const std::string& name) {
            return ((omitted & 1U) != 0 && site.callee.variable(name).argument().is_size) ||
                   ((omitted & 2U) != 0 && written.contains(name));
        });
        if (listed.size() != positional.size()) continue;
        for (std::size_t i = 0; i < listed.size(); ++i) give(listed[i], positional[i]);
        return given;
    }
    Refusal(site.call.values[0]->where, cat("'{}' takes ({}), but this call has {} arguments", site.callee.name,
                                            join(inputs), site.call.values[0]->args.size()))
        .help("its sizes may be left out together, and so may the arrays that it also writes")
        .raise();
}

}  // namespace polyc::parse
