// What a schedule can say about a kernel's arguments.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "parse/text/expression_parser.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

std::vector<std::string> scalar_arguments(const ir::Kernel& kernel) {
    return filtered(kernel.arguments, [&](const std::string& name) { return !kernel.variable(name).is_array; });
}

void add_stated_assumption(ir::Kernel& kernel, const Set& holds, const std::string& text, const Location& at) {
    Set all = holds;
    for (const auto& earlier : kernel.assumptions) {
        // A clash with what one launch found only means that this schedule is not for that launch.
        if (earlier.origin == ir::Assumption::Origin::Variant) continue;
        all = all & earlier.holds;
        if (all.is_empty())
            Refusal({}, cat("'{}' contradicts '{}'", text, earlier.text))
                .note(earlier.where, "that is assumed here")
                .raise();
    }
    kernel.add_assumption(holds, text, at);
}

void put_fixed_value(ir::Kernel& kernel, const ir::Variable& parameter) {
    const std::string& name = parameter.name;
    const Expr& value = parameter.argument().fixed_value;
    const Expr literal =
        parameter.argument().is_index ? with_type(value, ir::widened(value->type.value_or(plain_integer))) : value;
    const auto put_value = [&](const Expr& node) {
        const bool is_it = (node->op == Op::Variable || node->op == Op::Element) && node->name == name;
        return is_it ? in_place_of(node, literal) : node;
    };
    const Affine constant = Affine::number(value->integer);
    for (auto& instruction : kernel.instructions) {
        instruction.rewrite_nodes(put_value);
        if (parameter.argument().is_index) instruction.domain = instruction.domain.substituted(name, constant);
    }
    if (!parameter.argument().is_index) return;
    for (auto& entry : kernel.variables)
        entry.second.rewrite_sizes([&](const Expr& size) {
            const Expr fixed = substitute(size, {{name, ir::integer(value->integer)}});
            return is_index(fixed) ? located_at(entry.second.where, [&] { return simplify(fixed); }) : fixed;
        });
}

void fix_parameter(ir::Kernel& kernel, const std::string& name, Expr value, const Location& at) {
    const auto scalars = scalar_arguments(kernel);
    if (!contains(scalars, name)) Refusal({}, cat("there is no parameter '{}'", name)).suggest(name, scalars).raise();
    ir::Variable& parameter = kernel.variables.at(name);
    // If it has no type yet, a call may still give it one. The literals then get that, as all stand-ins do.
    const Type natural = parameter.argument().is_index && value->op != Op::Integer ? Type::I32 : natural_type(value);
    if (!parameter.type && !parameter.type_variable.empty())
        refuse({}, cat("'{}' needs its type before it can be fixed", name));
    value = literal_of_type(value, parameter.type.value_or(natural), name);
    if (parameter.argument().fixed_value && !same(parameter.argument().fixed_value, value))
        refuse({}, cat("'{}' is already fixed at {}", name, to_string(parameter.argument().fixed_value)));
    parameter.edit_argument().fixed_value = value;
    parameter.edit_argument().fixed_at = at;

    put_fixed_value(kernel, parameter);
    if (!parameter.argument().is_index) return;
    const Set is_fixed{equal(Affine::name(name), Affine::number(value->integer))};
    add_stated_assumption(kernel, is_fixed, cat("{} = {}", name, value->integer), at);
}

void fix_parameters(ir::Kernel& kernel, const Call& call) {
    for (const auto& [name, value] : to_numbers(call.value("**")))
        fix_parameter(kernel, name, ir::to_literal(value), call.where());
}

const Declaration declared_fix_parameters("fix_parameters(**: numbers)", fix_parameters,
                                          "Replaces scalar arguments by constants.");

void assume(ir::Kernel& kernel, const Call& call) {
    const std::string assumptions = call.text("assumptions");
    const Set holds = constraints_to_set(parse::parse_string(assumptions, parse::parse_assumed));
    for (const auto& name : holds.names())
        if (!kernel.is_parameter(name))
            Refusal({}, cat("there is no integer parameter '{}'", name))
                .suggest(name, scalar_arguments(kernel))
                .raise();
    add_stated_assumption(kernel, holds, std::string(trim(assumptions)), call.where());
}

const Declaration declared_assume("assume(assumptions: text)", assume,
                                  "Adds isl constraints on the parameters, which each launch checks.");

void add_dtypes(ir::Kernel& kernel, const Call& call) {
    for (const auto& [names, text] : to_dictionary(call.value("dtype_dict"))) {
        const auto type = parse_type(text);
        if (!type) Refusal({}, cat("there is no type '{}'", text)).suggest(text, all_type_names()).raise();
        for (const auto& name : split(names, ',')) bind_type(kernel, name, *type);
    }
}

const Declaration declared_add_dtypes("add_dtypes(dtype_dict: dictionary)", add_dtypes,
                                      "Gives types to arguments, temporaries or type variables.");
const Declaration declared_add_and_infer_dtypes("add_and_infer_dtypes(dtype_dict: dictionary)", add_dtypes,
                                                "Another name for add_dtypes.");

}  // namespace

void put_fixed_values(ir::Kernel& kernel) {
    for (const auto& [name, parameter] : kernel.variables) {
        const auto names_it = [&, &fixed = name](const ir::Instruction& instruction) {
            return instruction.domain.involves(fixed) || variables_read(instruction).contains(fixed) ||
                   any_of(instruction.values, [&](const Expr& value) { return variables_in(value).contains(fixed); });
        };
        if (parameter.argument().fixed_value && any_of(kernel.instructions, names_it))
            put_fixed_value(kernel, parameter);
    }
}

}  // namespace polyc::transforms
