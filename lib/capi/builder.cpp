// polyc_build_kernel: each keyword calls the function of KernelBuilder that has its name.

#include <polyc/builder.h>

#include "capi/boundary.h"
#include "driver/api/expression_api.h"
#include "support/limits.h"
#include "transforms/calls.h"

namespace polyc::capi {
namespace {

using transforms::Call;
using transforms::refuse_value;
using transforms::to_text;

std::vector<Expression> to_expressions(const Expr& list, std::size_t first = 0);

Expression to_expression(const Expr& value) {
    if (value->op == Op::String) return value->name;
    if (value->op == Op::Integer || value->op == Op::Float || value->op == Op::Boolean)
        return ExpressionAccess::wrap(value);
    if (value->op != Op::List || value->args.empty()) refuse_value(value, "an expression");
    const std::string head = to_text(value->args[0]);
    if (head != "variable" && head != "element" && head != "call")
        return Expression::operation(head, to_expressions(value, 1));
    if (value->args.size() < 2 || (head == "variable" && value->args.size() > 2)) refuse_value(value, "an expression");
    const std::string name = to_text(value->args[1]);
    if (head == "variable") return Expression::variable(name);
    const std::vector<Expression> operands = to_expressions(value, 2);
    return head == "element" ? Expression::element(name, operands) : Expression::call(name, operands);
}

std::vector<Expression> to_expressions(const Expr& list, std::size_t first) {
    if (list->op != Op::List && list->op != Op::None) refuse_value(list, "a list of expressions");
    std::vector<Expression> expressions;
    for (std::size_t i = first; i < list->args.size(); ++i) expressions.push_back(to_expression(list->args[i]));
    return expressions;
}

InstructionOptions instruction_options(const Call& part) {
    return {part.text("id"),      part.names("depends_on"),      part.flag("depends_on_is_final"),
            part.names("inames"), part.flag("inames_are_final"), to_expressions(part.value("conditions")),
            part.names("tags"),   part.flag("is_atomic")};
}

void add_array(KernelBuilder& builder, const Call& part) {
    ArrayOptions options = {part.flag("has_batch_axes"), part.flag("is_strided"), part.text("may_alias"),
                            to_expressions(part.value("strides"))};
    if (part.value("offset")->op != Op::None) options.offset = to_expression(part.value("offset"));
    if (part.value("shape")->op != Op::None)
        return builder.array(part.text("name"), part.text("type"), to_expressions(part.value("shape")), options);
    if (options.has_batch_axes || options.is_strided || !options.may_alias.empty() || !options.strides.empty() ||
        options.offset)
        refuse({}, cat("'{}' needs a shape to have options", part.text("name")));
    builder.array(part.text("name"), part.text("type"));
}

void add_part(KernelBuilder& builder, const std::string& name, const Expr& call) {
    const auto matched = [&](const std::string& parameters) { return Call(call, cat("f({})", parameters).c_str()); };
    const std::string variable = "name: text, type: text = None, ";
    const std::string options =
        "id: text = None, depends_on: names = None, depends_on_is_final: flag = False, inames: names = None, "
        "inames_are_final: flag = False, conditions: any = None, tags: names = None, is_atomic: flag = False";
    if (name == "domain") {
        const Call part = matched("inames: names, constraints: any");
        builder.domain(part.names("inames"), to_expressions(part.value("constraints")));
    } else if (name == "assume") {
        builder.assume(to_expression(matched("constraint: any").value("constraint")));
    } else if (name == "scalar") {
        const Call part = matched(variable);
        builder.scalar(part.text("name"), part.text("type"));
    } else if (name == "array") {
        add_array(builder, matched(variable + "shape: any = None, has_batch_axes: flag = False, "
                                              "is_strided: flag = False, may_alias: text = None, "
                                              "strides: any = None, offset: any = None"));
    } else if (name == "temporary") {
        const Call part = matched(variable + "shape: any = None, address_space: text = None, values: any = None");
        const std::vector<Expression> shape = to_expressions(part.value("shape"));
        if (part.value("values")->op == Op::None)
            return builder.temporary(part.text("name"), part.text("type"), shape, part.text("address_space"));
        builder.temporary(part.text("name"), part.text("type"), shape, part.text("address_space"),
                          to_expressions(part.value("values")));
    } else if (name == "table") {
        const Call part = matched(variable + "shape: any, values: any");
        builder.table(part.text("name"), part.text("type"), to_expressions(part.value("shape")),
                      to_expressions(part.value("values")));
    } else if (name == "rule") {
        const Call part = matched("name: text, parameters: names, body: any");
        builder.rule(part.text("name"), part.names("parameters"), to_expression(part.value("body")));
    } else if (name == "assign") {
        const Call part = matched("target: any, value: any, " + options);
        builder.assign(to_expression(part.value("target")), to_expression(part.value("value")),
                       instruction_options(part));
    } else if (name == "barrier") {
        const Call part = matched("kind: text, " + options);
        builder.barrier(part.text("kind"), instruction_options(part));
    } else if (name == "nop") {
        builder.nop(instruction_options(matched(options)));
    } else if (name == "seq_dependencies") {
        matched("");
        builder.seq_dependencies();
    } else if (name == "einsum") {
        const Call part = matched("spec: text, arg_names: names");
        builder.einsum(part.text("spec"), part.names("arg_names"));
    } else if (name == "copy") {
        const Call part = matched("new_dim_tags: names, old_dim_tags: names = None");
        builder.copy(part.names("new_dim_tags"), part.names("old_dim_tags"));
    } else if (name == "preamble") {
        builder.preamble(matched("code: text").text("code"));
    } else if (name == "domains") {
        builder.domains(matched("sets: text").text("sets"));
    } else if (name == "assumptions") {
        builder.assumptions(matched("constraints: text").text("constraints"));
    } else if (name == "lines") {
        builder.lines(matched("text: text").text("text"));
    } else {
        refuse({}, cat("a kernel has no part '{}'", name));
    }
}

/// `NAME={"a": 1}` as `NAME(a=1)`.
Expr call_in(const Expr& part) {
    if (part->op != Op::Keyword || part->args[0]->op != Op::Dict) refuse_value(part, "a keyword with a dictionary");
    const std::vector<Expr>& entries = part->args[0]->args;
    std::vector<transforms::Literal> keywords;
    for (std::size_t i = 0; i < entries.size(); i += 2)
        keywords.push_back(transforms::named(to_text(entries[i]), entries[i + 1]));
    return make_call(part->name, keywords);
}

}  // namespace
}  // namespace polyc::capi

polyc_status polyc_build_kernel(const char* name, const polyc_literal* literals, size_t count,
                                polyc_function** result) {
    using namespace polyc::capi;
    return guarded([&] {
        require(static_cast<void*>(result), "result");
        polyc::KernelBuilder builder = name != nullptr ? polyc::KernelBuilder(name) : polyc::KernelBuilder();
        for (const auto& part : read_literals(literals, count, polyc::limits::expression_depth))
            add_part(builder, part->name, call_in(part));
        *result = wrap_function(polyc::Function(builder.build()));
    });
}
