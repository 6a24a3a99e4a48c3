// KernelBuilder of polyc/builder.h. It fills in the syntax tree that the parser does.

#include "domain/budget.h"
#include "driver/api/expression_api.h"
#include "driver/api/kernel_access.h"
#include "driver/composition.h"
#include "parse/text/generators.h"
#include "parse/text/lexer.h"
#include "support/limits.h"
#include "transforms/calls.h"
#include "transforms/edits.h"

namespace polyc {
namespace {

/// A part has no place in any text, so diagnostics show a line that is printed from it.
class Caption {
  public:
    explicit Caption(const std::string& line)
        : where_{std::make_shared<const Source>(Source{"<builder>", line + '\n'}), 0,
                 static_cast<std::uint32_t>(line.size())} {}

    const Location& where() const { return where_; }

    parse::Name name(const std::string& text) const {
        return {located_at(where_, [&] { return parse::checked_name(text); }), where_};
    }

    std::vector<parse::Name> names(const Names& list) const {
        if (list.names.size() > limits::list_length)
            refuse(where_, cat("this is over the limit of {} names in one list", limits::list_length));
        return mapped(list.names, [&](const auto& text) { return name(text); });
    }

    /// Each cell gets its own part of the line, since `explain` tells accesses apart by their places.
    ir::Expr placed(const ir::Expr& expr) const {
        return rewrite(expr, [&](const ir::Expr& node) {
            return with(node, &ir::Node::where, node->op == Op::Element ? place_of(to_string(node)) : where_);
        });
    }

  private:
    Location place_of(const std::string& part) const {
        AnalysisBudget::check();
        const std::size_t begin = where_.source->text.find(part);
        if (begin == std::string::npos) return where_;
        return {where_.source, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(begin + part.size())};
    }

    Location where_;
};

/// With the items of a tuple in its place.
std::vector<ir::Expr> flattened(const std::vector<Expression>& expressions) {
    std::vector<ir::Expr> items;
    for (const auto& node : ExpressionAccess::unwrap(expressions))
        append(items, node->op == ir::Op::List ? node->args : std::vector{node});
    return items;
}

parse::Declaration declaration_of(ir::Variable::Role role, const std::string& name, const std::string& type,
                                  const std::vector<Expression>* shape = nullptr) {
    const std::vector<ir::Expr> extents = shape != nullptr ? flattened(*shape) : std::vector<ir::Expr>();
    const Caption caption(cat("{}{}{}{}", name, type.empty() ? "" : " : ", type,
                              shape != nullptr ? cat("[{}]", to_string(extents)) : ""));
    parse::Declaration declaration{role, caption.name(name),
                                   type.empty() ? parse::Name{"", caption.where()} : caption.name(type)};
    if (shape != nullptr) declaration.shape = caption.placed(make(ir::Op::List, extents))->args;
    return declaration;
}

parse::Statement statement_of(ir::Instruction::Kind kind, const InstructionOptions& given, const Caption& caption) {
    parse::Statement statement{.kind = kind, .where = caption.where()};
    parse::Options& options = statement.options;
    if (!given.id.empty()) options.id = caption.name(given.id);
    for (const auto& pattern : given.depends_on.names) options.dependencies.push_back({pattern, caption.where()});
    options.dependencies_are_final = given.depends_on_is_final;
    options.inames = caption.names(given.inames);
    options.inames_are_final = given.inames_are_final;
    for (const auto& tag : caption.names(given.tags)) options.tags.push_back(tag.text);
    options.is_atomic = given.is_atomic;
    for (const auto& condition : ExpressionAccess::unwrap(given.conditions))
        options.conditions.push_back(Caption(to_string(condition)).placed(condition));
    return statement;
}

parse::Target target_of(const ir::Expr& expr) {
    parse::Target target = parse::is_slice(expr) ? parse::Target{expr->args[1], expr->args[0]} : parse::Target{expr};
    if (target.cell->op != ir::Op::Variable && target.cell->op != ir::Op::Element)
        refuse(expr->where, "only a variable or a cell of an array can be assigned");
    return target;
}

ir::Expr line_calling(const std::string& name, const std::vector<transforms::Literal>& arguments) {
    const ir::Expr call = transforms::make_call(name, arguments);
    return Caption(to_string(call)).placed(call);
}

Kernel built_with(KernelBuilder builder, const KernelOptions& options) {
    builder.assumptions(options.assumptions);
    if (options.seq_dependencies) builder.seq_dependencies();
    return builder.build();
}

}  // namespace

struct KernelBuilder::Draft : parse::KernelSyntax {
    bool is_in_order = false;
};

void KernelBuilder::domain(const Names& inames, const std::vector<Expression>& constraints) {
    parts_.emplace_back([=](Draft& draft) {
        const ir::Expr all = ir::conjunction(flattened(constraints));
        const Caption caption(cat("{{ [{}] : {} }}", join(inames.names), to_string(all)));
        add_domain(draft, {caption.names(inames), caption.placed(all), caption.where()});
    });
}

void KernelBuilder::assume(const Expression& constraint) {
    parts_.emplace_back([=](Draft& draft) {
        const Caption caption(constraint.to_string());
        draft.assumptions.push_back({caption.placed(ExpressionAccess::unwrap(constraint)), caption.where()});
    });
}

void KernelBuilder::scalar(const std::string& name, const std::string& type) {
    parts_.emplace_back(
        [=](Draft& draft) { draft.declarations.push_back(declaration_of(ir::Variable::Role::Argument, name, type)); });
}

void KernelBuilder::array(const std::string& name, const std::string& type) {
    parts_.emplace_back([=](Draft& draft) {
        draft.declarations.push_back(declaration_of(ir::Variable::Role::Argument, name, type));
        draft.declarations.back().infers_shape = true;
    });
}

void KernelBuilder::array(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
                          const ArrayOptions& options) {
    parts_.emplace_back([=](Draft& draft) {
        parse::Declaration array = declaration_of(ir::Variable::Role::Argument, name, type, &shape);
        if (options.has_batch_axes && array.shape->empty()) refuse(array.name.where, "batch axes need an extent");
        array.has_batch_axes = options.has_batch_axes;
        array.is_strided = options.is_strided;
        if (!options.may_alias.empty()) array.may_alias = {{options.may_alias, array.name.where}};
        const Caption caption(array.name.where.text());
        if (!options.strides.empty())
            array.strides = caption.placed(make(ir::Op::List, flattened(options.strides)))->args;
        if (options.offset) array.start = caption.placed(ExpressionAccess::unwrap(*options.offset));
        draft.declarations.push_back(std::move(array));
    });
}

void KernelBuilder::temporary(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
                              const std::string& address_space) {
    parts_.emplace_back([=](Draft& draft) {
        parse::Declaration temporary =
            declaration_of(ir::Variable::Role::Temporary, name, type, shape.empty() ? nullptr : &shape);
        temporary.space = located_at(temporary.name.where, [&] { return transforms::address_space(address_space); });
        draft.declarations.push_back(std::move(temporary));
    });
}

void KernelBuilder::temporary(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
                              const std::string& address_space, const std::vector<Expression>& values) {
    temporary(name, type, shape, address_space);
    parts_.emplace_back([=](Draft& draft) {
        parse::Declaration& declared = draft.declarations.back();
        const ir::Expr list = Caption(declared.name.where.text()).placed(make(ir::Op::List, flattened(values)));
        declared.values = list->args.size() == 1 ? list->args[0] : list;
    });
}

void KernelBuilder::table(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
                          const std::vector<Expression>& values) {
    parts_.emplace_back([=](Draft& draft) {
        parse::Declaration table = declaration_of(ir::Variable::Role::Table, name, type, &shape);
        table.values = Caption(table.name.where.text()).placed(make(ir::Op::List, flattened(values)));
        draft.declarations.push_back(std::move(table));
    });
}

void KernelBuilder::rule(const std::string& name, const Names& parameters, const Expression& body) {
    parts_.emplace_back([=](Draft& draft) {
        const Caption caption(cat("{}({}) := {}", name, join(parameters.names), body.to_string()));
        if (caption.names(parameters).size() > to_name_set(parameters.names).size())
            refuse(caption.where(), "a parameter is listed twice");
        draft.rules.push_back({caption.name(name), parameters.names, caption.placed(ExpressionAccess::unwrap(body))});
    });
}

void KernelBuilder::assign(const Expression& target, const Expression& value, const InstructionOptions& options) {
    parts_.emplace_back([=](Draft& draft) {
        const std::vector<ir::Expr> targets = flattened({target});
        const Caption caption(cat("{} = {}", to_string(targets), value.to_string()));
        if (targets.empty()) refuse(caption.where(), "an assignment needs a target");
        parse::Statement statement = statement_of(ir::Instruction::Kind::Assign, options, caption);
        for (const auto& each : targets) statement.targets.push_back(target_of(caption.placed(each)));
        statement.value = caption.placed(ExpressionAccess::unwrap(value));
        add_statement(draft, std::move(statement));
    });
}

void KernelBuilder::barrier(const std::string& kind, const InstructionOptions& options) {
    parts_.emplace_back([=](Draft& draft) {
        using Kind = ir::Instruction::Kind;
        if (kind != "global" && kind != "local") refuse({}, cat(R"(a barrier is "global" or "local", not '{}')", kind));
        add_statement(draft, statement_of(kind == "global" ? Kind::GlobalBarrier : Kind::LocalBarrier, options,
                                          Caption(cat("... {}barrier", kind[0]))));
    });
}

void KernelBuilder::nop(const InstructionOptions& options) {
    parts_.emplace_back([=](Draft& draft) {
        add_statement(draft, statement_of(ir::Instruction::Kind::Nop, options, Caption("... nop")));
    });
}

void KernelBuilder::seq_dependencies() {
    parts_.emplace_back([](Draft& draft) { draft.is_in_order = true; });
}

void KernelBuilder::einsum(const std::string& spec, const Names& arg_names) {
    parts_.emplace_back([=](Draft& draft) { add_generated(draft, line_calling("make_einsum", {spec, arg_names})); });
}

void KernelBuilder::copy(const Names& new_dim_tags, const Names& old_dim_tags) {
    parts_.emplace_back([=](Draft& draft) {
        add_generated(draft, line_calling("make_copy_kernel", {new_dim_tags, old_dim_tags}));
    });
}

void KernelBuilder::preamble(const std::string& code) {
    parts_.emplace_back([=](Draft& draft) { add_once(draft.preambles, parse::make_source("<preamble>", code)->text); });
}

void KernelBuilder::domains(const std::string& sets) {
    parts_.emplace_back([=](Draft& draft) { parse_domains(draft, sets); });
}

void KernelBuilder::assumptions(const std::string& constraints) {
    parts_.emplace_back([=](Draft& draft) { parse_assumptions(draft, constraints); });
}

void KernelBuilder::lines(const std::string& text) {
    parts_.emplace_back([=](Draft& draft) { parse_kernel_lines(draft, text); });
}

Kernel KernelBuilder::build() const {
    return as_guest([&] {
        if (!parse::is_identifier(name_)) refuse({}, cat("'{}' cannot be the name of a kernel", name_));
        const AnalysisBudget budget;
        Draft draft{{.name = {name_}}};
        for (const auto& add : parts_) add(draft);
        for (auto& statement : draft.statements)
            if (draft.is_in_order) statement.sequence = 1;
        return KernelAccess::wrap(driver::link_alone(std::move(draft)));
    });
}

Kernel make_kernel(const std::string& domains, const std::string& instructions, const KernelOptions& options) {
    KernelBuilder builder(options.name);
    builder.domains(domains);
    builder.lines(instructions);
    return built_with(std::move(builder), options);
}

Kernel make_einsum(const std::string& spec, const Names& arg_names, const KernelOptions& options) {
    KernelBuilder builder(options.name);
    builder.einsum(spec, arg_names);
    return built_with(std::move(builder), options);
}

Kernel make_copy_kernel(const Names& new_dim_tags, const Names& old_dim_tags) {
    KernelBuilder builder;
    builder.copy(new_dim_tags, old_dim_tags);
    return builder.build();
}

}  // namespace polyc
