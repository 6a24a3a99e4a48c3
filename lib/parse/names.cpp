#include "parse/names.h"

#include <cctype>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/index_math.h"
#include "ir/types/combiners.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "parse/constants.h"
#include "parse/declarations.h"
#include "parse/subscripts.h"
#include "parse/text/expression_parser.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

using Role = ir::Variable::Role;

bool is_reduction(const std::string& name) {
    return name == "any" || name == "all" || ir::parse_reduction(name);
}

/// `any` is the maximum of its truth values, and `all` their minimum. That holds for the identities too.
Expr truth_reduction(const Expr& call, const Expr& inames, const Expr& value) {
    const Expr extreme = ir::make({.op = Op::Reduce,
                                   .name = call->name == "any" ? "max" : "min",
                                   .args = {inames, cast(value, Type::Bool)},
                                   .where = call->where});
    return make(Op::Greater, {extreme, ir::integer(0)}, call->where);
}

/// The inames that reductions bind around the Variable `name`.
NameSet reduced_around(const Expr& body, const std::string& name) {
    NameSet reduced;
    visit(body, [&](const Expr& node) {
        if (node->op == Op::Reduce && variables_in(node).contains(name)) reduced.merge(variables_in(node->args[0]));
        AnalysisBudget::check();
    });
    return reduced;
}

/// The names in constraints that no `exists` binds.
void free_names(const Expr& expr, NameSet bound, std::vector<Name>& names) {
    if (expr->op == Op::Exists) bound.merge(variables_in(expr->args[0]));
    if (expr->op == Op::Variable && !bound.contains(expr->name)) names.push_back({expr->name, expr->where});
    for (const auto& arg : expr->args) free_names(arg, bound, names);
}

/// `a[[i]]`
bool is_linear(const Expr& cell) {
    return cell->args.size() == 1 && cell->args[0]->op == Op::List && cell->args[0]->args.size() == 1;
}

/// A subscript that counts through a range, with the range's length in the counter's place.
Expr with_lengths(const Expr& subscript) {
    return rewrite(subscript, [](const Expr& node) {
        return node->op != Op::Slice ? node : node->args.empty() ? ir::integer(0) : node->args[0];
    });
}

class Resolver {
  public:
    Resolver(KernelSyntax& syntax, ir::Kernel& kernel, NameSet callees = {})
        : syntax_(syntax), kernel_(kernel), callees_(std::move(callees)) {}

    void run() {
        for (const auto& domain : syntax_.domains)
            for (const auto& iname : domain.inames) kernel_.inames[claim(iname)] = {.where = iname.where};
        for (const auto& rule : syntax_.rules) {
            kernel_.rules[claim(rule.name)] = {rule.parameters, rule.name.where};
            rules_[rule.name.text] = &rule;
        }
        for (const auto& reduction : syntax_.reductions)
            reductions_[claim_callable(reduction.function.name)] = &reduction;
        for (const auto& function : syntax_.functions) functions_[claim_callable(function.name)] = &function;
        for (const auto& constraint : syntax_.type_constraints) declare_type_variable(constraint);
        const std::vector<Declaration> shapeless = order_arguments();
        for (auto& declaration : syntax_.declarations) declare(declaration);
        kernel_.preambles = syntax_.preambles;
        if (!functions_.empty() && kernel_.preambles.empty())
            Refusal(syntax_.functions[0].name.where, cat("nothing defines '{}'", syntax_.functions[0].name.text))
                .help(
                    R"x(give its CUDA in a line such as: preamble "__device__ float twice(float x) { return 2 * x; }")x")
                .raise();
        for (const auto& statement : syntax_.statements)
            for (const auto& target : statement.targets)
                if (target.is_declaration) declare_temporary(target);
        note_ranks();
        for (auto& statement : syntax_.statements) resolve(statement);
        for (auto& branching : syntax_.branchings)
            for (auto& condition : branching.conditions) condition = resolve(condition, {});
        for (const auto& declaration : shapeless) type_shapeless_array(declaration);
        for (const auto& declaration : syntax_.declarations)
            if (declaration.role == Role::Temporary && declaration.values)
                add_initializer(syntax_, kernel_, declaration.name.text, declaration.values);
        find_parameters();
    }

    /// For a kernel that is complete.
    Expr resolve_alone(const Expr& expr, const ir::Substitution& parameters) {
        visit(expr, [&](const Expr& node) {
            if (node->op != Op::Variable && node->op != Op::Element && node->op != Op::Call) return;
            if (node->op == Op::Variable && parameters.contains(node->name)) return;
            if (kernel_.rules.contains(node->name) || (node->op == Op::Call && is_reduction(node->name)))
                refuse({}, cat("a rule or a reduction, such as '{}', cannot be used here", node->name));
            if (node->op == Op::Call || kernel_.variables.contains(node->name) || named_constant(node)) return;
            if (node->op == Op::Element || !kernel_.inames.contains(node->name))
                Refusal({}, cat("there is no variable or iname '{}'", node->name))
                    .suggest(node->name, keys(kernel_.variables))
                    .raise();
        });
        ranked_ = to_name_set(keys(kernel_.variables));
        return with_variables(resolve(expr, parameters), true);
    }

  private:
    const std::string& claim(const Name& name) {
        if (const auto [first, is_new] = claimed_.try_emplace(name.text, name.where); !is_new)
            Refusal(name.where, cat("'{}' is declared twice", name.text))
                .note(first->second, "the other declaration is here")
                .raise();
        return name.text;
    }

    const std::string& claim_callable(const Name& name) {
        if (is_reduction(name.text) || name.text == "reduce") refuse(name.where, cat("'{}' is built in", name.text));
        if (reductions_.contains(name.text) || functions_.contains(name.text) || rules_.contains(name.text))
            refuse(name.where, cat("'{}' is declared twice", name.text));
        return name.text;
    }

    ir::Variable& add_variable(const Name& name, Role role) {
        if (role == Role::Argument) kernel_.arguments.push_back(name.text);
        return kernel_.variables[claim(name)] = {.name = name.text, .role = role, .where = name.where};
    }

    static bool names_type_variable(const std::string& name) { return name[0] >= 'A' && name[0] <= 'Z'; }

    void declare_type_variable(const TypeConstraint& constraint) {
        const Name& name = constraint.name;
        if (!names_type_variable(name.text))
            refuse(name.where, "the name of a type variable starts with a capital letter");
        if (!kernel_.type_variables.try_emplace(name.text, ir::TypeVariable{constraint.allowed, {}, name.where}).second)
            refuse(name.where, cat("'{}' is declared twice", name.text));
    }

    void set_type(ir::Variable& variable, const Name& type) {
        variable.type = parse_type(type.text);
        if (variable.type) return;
        std::string lower_case = type.text;
        for (char& c : lower_case) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
        const bool is_misspelt = parse_type(lower_case) && !kernel_.type_variables.contains(type.text);
        if (is_misspelt || !names_type_variable(type.text))
            Refusal(type.where, cat("there is no type '{}'", type.text))
                .suggest(lower_case == "int"     ? "i32"
                         : lower_case == "float" ? "f32"
                                                 : lower_case,
                         all_type_names())
                .help(cat("the types are {}; a type variable starts with a capital",
                          join(all_types(), ", ", [](const TypeFacts& facts) { return std::string(facts.name); })))
                .raise();
        variable.type_variable = type.text;
        kernel_.type_variables.try_emplace(type.text, ir::TypeVariable{.where = type.where});
    }

    /// Drops the declarations that give no shape and are not of a scalar with a type. Returns those that give a type.
    std::vector<Declaration> order_arguments() {
        NameSet ordered;
        for (const auto& declaration : syntax_.declarations)
            if (declaration.role == Role::Argument && ordered.insert(declaration.name.text).second)
                kernel_.ordered_arguments.push_back(declaration.name.text);
        auto typed = filtered(syntax_.declarations,
                              [](const Declaration& one) { return one.infers_shape && !one.type.text.empty(); });
        std::erase_if(syntax_.declarations, [](const Declaration& one) {
            return one.role == Role::Argument && !one.shape && (one.type.text.empty() || one.infers_shape);
        });
        return typed;
    }

    /// One that nothing uses takes a tensor of any shape.
    void type_shapeless_array(const Declaration& declaration) {
        const std::string& name = declaration.name.text;
        if (!kernel_.variables.contains(name)) {
            ir::Variable& unused = add_variable(declaration.name, Role::Argument);
            unused.is_array = unused.edit_argument().has_batch_axes = unused.edit_argument().is_strided = true;
            unused.shape.resize(1);
        }
        ir::Variable& variable = kernel_.variables.at(name);
        if (variable.type || !variable.type_variable.empty()) claim(declaration.name);
        set_type(variable, declaration.type);
    }

    /// A call may pass a whole array before any subscripts have shown how many axes it has.
    void note_ranks() {
        const auto note = [&](const Expr& node) {
            if (node->op == Op::Element && !is_linear(node)) ranks_.emplace(node->name, node->args.size());
        };
        for_each_expression([&](Expr& expr) { visit(expr, note); });
    }

    bool is_assigned(const std::string& name) const {
        return any_of(syntax_.statements, [&](const Statement& statement) {
            return any_of(statement.targets, [&](const Target& target) { return target.cell->name == name; });
        });
    }

    void declare(Declaration& declaration) {
        if (declaration.values && declaration.values->op == Op::List && !is_assigned(declaration.name.text)) {
            declaration.role = Role::Table;
            declaration.space = ir::AddressSpace::Automatic;
        }
        if (declaration.values && declaration.values->op == Op::List && declaration.type.text.empty())
            refuse(declaration.name.where, cat("'{}' has a list of values, but no type", declaration.name.text));
        ir::Variable& variable = add_variable(declaration.name, declaration.role);
        if (!declaration.type.text.empty() || declaration.role == Role::Table) set_type(variable, declaration.type);
        variable.space = declaration.space;
        if (declaration.role == Role::Argument)
            variable.payload = ir::ArgumentFacts{.has_batch_axes = declaration.has_batch_axes,
                                                 .is_strided = declaration.is_strided,
                                                 .is_in_buffer = declaration.is_in_buffer,
                                                 .may_alias = mapped(declaration.may_alias, &Name::text)};
        variable.is_array = variable.has_declared_shape = declaration.shape.has_value();
        if (declaration.shape || declaration.role != Role::Temporary) ranked_.insert(variable.name);
        for (const auto& extent : declaration.shape.value_or(std::vector<Expr>()))
            variable.shape.push_back(resolve_extent(extent));
        if (declaration.role == Role::Table) fill_table(variable, declaration.values);
        if (declaration.strides || declaration.start) declare_strides(variable, declaration);
        if ((declaration.is_in_buffer || declaration.strides || declaration.start) &&
            (declaration.is_strided || declaration.has_batch_axes))
            refuse(variable.where, "an array with in_buffer, strides or offset cannot be strided or have '...'");
    }

    static void declare_strides(ir::Variable& array, const Declaration& declaration) {
        ir::ArgumentFacts& facts = array.edit_argument();
        facts.has_declared_strides = true;
        facts.strides.assign(array.shape.size(), ir::integer(1));
        for (std::size_t axis = array.shape.size(); axis > 1; --axis)
            facts.strides[axis - 2] = facts.strides[axis - 1] * array.shape[axis - 1];
        if (declaration.strides) facts.strides = mapped(*declaration.strides, resolve_size);
        if (declaration.start) facts.start = resolve_size(declaration.start);
        if (facts.strides.size() != array.shape.size() || array.shape.empty())
            refuse(array.where, cat("'{}' needs at least one axis, and one stride for each", array.name));
    }

    /// A formula may use the sizes that are declared before it, so a launch can work them out in order.
    void define_size(const Declaration& declaration, NameSet& undefined) {
        Expr formula = declaration.formula;
        mark_size(declaration.name, "a 'size' line");
        if (formula->op == Op::Call && formula->name == "given") {
            const Expr& array = expect_arguments(formula, formula->args, 1)[0];
            if (array->op != Op::Variable || !contains(kernel_.arguments, array->name) ||
                !kernel_.variable(array->name).has_declared_shape)
                refuse(array->where, "'given' takes the name of an argument that is declared with a shape");
            formula = ir::element(array->name);
        } else {
            formula = rewrite(inline_rules(resolve(formula, {})), [&](const Expr& node) {
                const bool is_name = node->op == Op::Element && node->args.empty();
                const bool is_operator = node->op >= Op::Select && node->op <= Op::Or && node->op != Op::Divide;
                if (!is_name && !is_operator && node->op != Op::Integer && node->op != Op::Boolean)
                    refuse(node->where, "a size is integer arithmetic on parameters, with conditions on them");
                if (!is_name) return node;
                if (undefined.contains(node->name))
                    refuse(node->where, cat("the size '{}' is used before its line", node->name));
                mark_size({node->name, node->where}, "a size");
                return ir::variable(node->name, node->where);
            });
        }
        kernel_.variables.at(declaration.name.text).edit_argument().formula = formula;
        undefined.erase(declaration.name.text);
    }

    void declare_temporary(const Target& target) {
        ir::Variable& variable = add_variable({target.cell->name, target.cell->where}, Role::Temporary);
        if (target.type) set_type(variable, *target.type);
    }

    void resolve(Statement& statement) {
        for (const auto& loop : statement.loops)
            located_at(loop.first.where, [&] { kernel_.require_iname(loop.first.text); });
        for (const auto& iname : statement.options.inames)
            located_at(iname.where, [&] { kernel_.require_iname(iname.text); });
        const bool calls_kernel =
            statement.value && statement.value->op == Op::Call && callees_.contains(statement.value->name);
        for (auto& target : statement.targets) {
            const std::string& name = target.cell->name;
            if (kernel_.inames.contains(name) || kernel_.rules.contains(name))
                refuse(target.cell->where, cat("'{}' is {}, and cannot be assigned", name,
                                               kernel_.rules.contains(name) ? "a rule" : "an iname"));
            target.cell = calls_kernel && !target.swept ? resolve_part(target.cell) : resolve_access(target.cell, {});
            ir::Variable& variable = kernel_.variables.at(target.cell->name);
            if (variable.role == Role::Table)
                refuse(target.cell->where, cat("the table '{}' is read-only", variable.name));
            // A scalar that is written is an output with no axes.
            if (variable.role == Role::Argument) variable.is_array = true;
        }
        if (!statement.value) return;
        for (auto& target : statement.targets) {
            if (!target.swept) continue;
            if (!calls_kernel) refuse(target.swept->where, "only a call of a kernel can write a slice");
            require_swept_inames(target.swept);
        }
        if (!calls_kernel) {
            statement.value = resolve(statement.value, {});
            return;
        }
        std::vector<Expr> args = statement.value->args;
        for (auto& arg : args)
            arg = arg->op == Op::Keyword ? with_args(arg, {resolve_passed(arg->args[0])}) : resolve_passed(arg);
        statement.value = with_args(statement.value, std::move(args));
    }

    void require_swept_inames(const Expr& list) const {
        for (const auto& iname : list->args) {
            if (iname->op != Op::Variable) refuse(iname->where, "a slice sweeps inames, as in [i, j]: a[i, j]");
            located_at(iname->where, [&] { kernel_.require_iname(iname->name); });
        }
        if (variables_in(list).size() != list->args.size()) refuse(list->where, "an iname is listed twice");
    }

    std::size_t rank_of(const std::string& name) const {
        return ranked_.contains(name)  ? kernel_.variable(name).shape.size()
               : ranks_.contains(name) ? ranks_.at(name)
                                       : 0;
    }

    /// A cell, a cell with ranges among its subscripts, or a whole array.
    Expr resolve_part(const Expr& part) {
        if (part->op == Op::Element || rank_of(part->name) == 0) return resolve_access(part, {}, true);
        const Expr all = make_range(std::vector<Expr>(3), part->where);
        return resolve_access(element(part->name, std::vector(rank_of(part->name), all), part->where), {}, true);
    }

    Expr resolve_passed(const Expr& arg) {
        if (arg->op == Op::Element || (arg->op == Op::Variable && rank_of(arg->name) > 0)) return resolve_part(arg);
        if (!is_slice(arg)) return resolve(arg, {});
        require_swept_inames(arg->args[0]);
        const Expr& cell = arg->args[1];
        if (cell->op != Op::Element && cell->op != Op::Variable) refuse(cell->where, "only an array can be sliced");
        return with_args(arg, {arg->args[0], resolve_access(cell, {})});
    }

    std::vector<Expr> resolve_all(const std::vector<Expr>& exprs, const ir::Substitution& parameters) {
        return mapped(exprs, [&](const auto& expr) { return resolve(expr, parameters); });
    }

    Expr resolve(const Expr& expr, const ir::Substitution& parameters) {
        switch (expr->op) {
            case Op::Variable:
                if (parameters.contains(expr->name)) return parameters.at(expr->name);
                if (kernel_.inames.contains(expr->name)) return expr;
                if (kernel_.rules.contains(expr->name)) return use_rule(expr, {});
                if (!kernel_.variables.contains(expr->name) && named_constant(expr)) return named_constant(expr);
                return resolve_access(expr, parameters);
            case Op::None: return expr;
            case Op::Element: return resolve_access(expr, parameters);
            case Op::Call: return resolve_call(expr, parameters);
            case Op::Slice:
            case Op::Reduce: refuse(expr->where, "only a kernel takes a slice, and its call is a whole instruction");
            case Op::String:
            case Op::List:
            case Op::Dict:
            case Op::Keyword: refuse(expr->where, "this has no meaning in an instruction");
            default: return fold_constants(with_args(expr, resolve_all(expr->args, parameters)));
        }
    }

    Expr resolve_access(const Expr& expr, const ir::Substitution& parameters, bool takes_ranges = false) {
        const std::string& name = expr->name;
        if (kernel_.inames.contains(name) || kernel_.rules.contains(name) || parameters.contains(name))
            refuse(expr->where, cat("'{}' is not an array", name));
        if (!kernel_.variables.contains(name)) add_variable({name, expr->where}, Role::Argument);
        ir::Variable& variable = kernel_.variables.at(name);
        if (ranked_.insert(name).second) {
            variable.shape.resize(is_linear(expr) && ranks_.contains(name) ? ranks_.at(name) : expr->args.size());
            variable.is_array = expr->op == Op::Element;
        }
        const std::vector<Expr>& shape = variable.shape;
        if (is_linear(expr) && !shape.empty()) {
            if (shape.size() > 1 && contains(shape, nullptr))
                refuse(expr->where, cat("'{0}[[...]]' counts through the cells of '{0}', so declare its shape", name));
            return element(name, subscripts_at(resolve(expr->args[0]->args[0], parameters), shape), expr->where);
        }
        if (shape.size() != expr->args.size())
            Refusal(expr->where,
                    cat("'{}' takes {}, not {}", name, count_of(shape.size(), "subscript"), expr->args.size()))
                .note(variable.where, "it gets its shape here")
                .raise();
        std::vector<Expr> subscripts;
        for (const auto& subscript : expr->args) {
            if (subscript->op != Op::Slice || !takes_ranges) {
                subscripts.push_back(resolve(subscript, parameters));
                continue;
            }
            const Expr range = with_args(subscript, resolve_all(subscript->args, parameters));
            subscripts.push_back(counted_range(range, subscripts.size(), shape[subscripts.size()]));
        }
        return element(name, std::move(subscripts), expr->where);
    }

    Expr resolve_indexof(const Expr& call, const ir::Substitution& parameters) {
        const Expr& cell = expect_arguments(call, call->args, 1)[0];
        if (cell->op != Op::Element) refuse(cell->where, "indexof takes a cell of an array, as in indexof(a[i, j])");
        const std::vector<Expr> subscripts = resolve_access(cell, parameters)->args;
        std::vector<Expr> shape = kernel_.variable(cell->name).shape;
        if (shape.size() > 1 && contains(shape, nullptr)) {
            if (kernel_.variable(cell->name).is_temporary())
                refuse(cell->where, cat("indexof needs the shape of '{}', so declare it", cell->name));
            shape = syntax_.indexed_shapes.try_emplace(cell->name, shape).first->second;
            // The kernel is built again once the shape is known.
            if (contains(shape, nullptr)) return subscripts.back();
        }
        return position_of(subscripts, shape);
    }

    Expr resolve_call(const Expr& call, const ir::Substitution& parameters) {
        const std::string& name = call->name;
        if (is_complex_literal(call)) return call;
        if (kernel_.rules.contains(name)) return use_rule(call, resolve_all(call->args, parameters));
        if ((name == "reduce" || name == "simul_reduce") && !call->args.empty())
            return resolve_reduction(ir::make({.op = Op::Call,
                                               .name = reduction_named(call->args[0]),
                                               .args = {call->args.begin() + 1, call->args.end()},
                                               .where = call->where}),
                                     parameters);
        if (is_reduction(name) || reductions_.contains(name)) return resolve_reduction(call, parameters);

        if (name == "indexof" && !functions_.contains(name)) return resolve_indexof(call, parameters);
        if (name == ir::bit_cast.name && !functions_.contains(name)) {
            const Expr& type = expect_arguments(call, call->args, 2)[0];
            if (type->op != Op::Variable || !names_type(type->name))
                refuse(type->where, "bitcast takes a type first, as in bitcast(u32, x)");
            return with_args(
                call, {resolve_all({call->args[1]}, parameters)[0], cast_to(type->name, ir::integer(0), type->where)});
        }

        const std::vector<Expr> args = resolve_all(call->args, parameters);
        if (functions_.contains(name)) return call_function(call, *functions_.at(name), args);
        static const std::map<std::string, Op> operators = {
            {"minimum", Op::Minimum}, {"maximum", Op::Maximum}, {"pow", Op::Power}};
        if (operators.contains(name)) return make(operators.at(name), expect_arguments(call, args, 2), call->where);
        if (name == "if") return make(Op::Select, expect_arguments(call, args, 3), call->where);
        if (name == "complex" || is_made_of_parts(call))
            return fold_constants(
                with(with_args(call, expect_arguments(call, args, 2)), &ir::Node::name, ir::complex_of_parts.name));
        if (names_type(name)) return cast_to(name, expect_arguments(call, args, 1)[0], call->where);
        if (const auto arity = ir::function_arity(name)) return with_args(call, expect_arguments(call, args, *arity));

        Refusal refusal(call->where, cat("there is no function or rule '{}'", name));
        if (callees_.contains(name)) refusal.help("a call of a kernel is a whole instruction").raise();
        if (kernel_.variables.contains(name)) refusal.help(cat("an array is indexed as {}[...]", name)).raise();
        std::vector<std::string> known = ir::function_names();
        append(known, keys(kernel_.rules));
        append(known,
               split("bitcast complex indexof minimum maximum pow sum product min max argmin argmax any all", ' '));
        refusal.suggest(name, known).raise();
    }

    bool names_type(const std::string& name) const { return parse_type(name) || kernel_.type_variables.contains(name); }

    static Expr cast_to(const std::string& name, const Expr& value, const Location& where) {
        const auto type = parse_type(name);
        return ir::make({.op = Op::Cast,
                         .name = type ? "" : cat("{}{}", ir::to_type_variable, name),
                         .type = type,
                         .args = {value},
                         .where = where});
    }

    static const std::vector<Expr>& expect_arguments(const Expr& call, const std::vector<Expr>& args,
                                                     std::size_t count) {
        if (args.size() != count)
            refuse(call->where, cat("'{}' takes {}, not {}", call->name, count_of(count, "argument"), args.size()));
        return args;
    }

    static Expr call_function(const Expr& call, const FunctionSyntax& function, std::vector<Expr> args) {
        expect_arguments(call, args, function.parameters.size());
        for (std::size_t i = 0; i < args.size(); ++i) args[i] = cast(args[i], function.parameters[i]);
        return ir::make({.op = Op::Call,
                         .name = cat("{}{}", ir::user_function, call->name),
                         .type = function.result,
                         .args = std::move(args),
                         .where = call->where});
    }

    /// Of the first argument of `reduce`.
    std::string reduction_named(const Expr& operation) {
        if (operation->op == Op::Variable && (is_reduction(operation->name) || reductions_.contains(operation->name)))
            return operation->name;
        const std::string text = to_string(operation);
        const bool adds = text == "segmented(sum)";
        if (!adds && text != "segmented(product)") refuse(operation->where, cat("there is no reduction '{}'", text));
        std::string name = adds ? "segmented_sum" : "segmented_product";
        if (reductions_.contains(name)) refuse(operation->where, cat("this hides the reduction '{}'", name));
        const auto part = [&](std::size_t i) { return ir::variable(ir::rule_parameter(name, i)); };
        const Expr continued = make(adds ? Op::Add : Op::Multiply, {part(0), part(2)});
        kernel_.combiners[name] = ir::make_combiner(
            name, {ir::integer(adds ? 0 : 1), ir::integer(0)},
            {make(Op::Select, {part(3), part(2), continued}), make(Op::BitOr, {part(1), part(3)})}, false);
        return name;
    }

    void define_combiner(const ReductionSyntax& reduction) {
        const auto& [name, names, body] = reduction.function;
        if (contains(expanding_, name.text)) refuse(name.where, cat("the reduction '{}' uses itself", name.text));
        expanding_.push_back(name.text);
        if (expanding_.size() > limits::nesting) refuse(name.where, "reductions nest too deeply here");
        ir::Substitution parameters;
        for (std::size_t i = 0; i < names.size(); ++i)
            parameters[names[i]] = ir::variable(ir::rule_parameter(name.text, i));
        const auto closed = [&](const std::vector<Expr>& exprs, const ir::Substitution& known) {
            std::vector<Expr> resolved = resolve_all(exprs, known);
            for (auto& expr : resolved) {
                expr = inline_rules(expr);
                visit(expr, [&](const Expr& node) {
                    if (node->op == Op::Element || node->op == Op::Reduce ||
                        (node->op == Op::Variable && kernel_.inames.contains(node->name)))
                        Refusal(node->where,
                                cat("a reduction can only use its own parameters, and not '{}'", node->name))
                            .help("pass the value as one more component of the tuple")
                            .raise();
                });
            }
            return resolved;
        };
        kernel_.combiners[name.text] = ir::make_combiner(name.text, closed(reduction.identity, {}),
                                                         closed(body->args, parameters), reduction.is_commutative);
        expanding_.pop_back();
    }

    Expr resolve_reduction(const Expr& call, const ir::Substitution& parameters) {
        if (reductions_.contains(call->name) && !kernel_.combiners.contains(call->name))
            define_combiner(*reductions_.at(call->name));
        const auto combiner = kernel_.combiners.find(call->name);
        const bool has_combiner = combiner != kernel_.combiners.end();
        const bool has_index = call->name == "argmin" || call->name == "argmax";
        if (!has_index || call->args.size() != 2)
            expect_arguments(call, call->args, has_combiner ? combiner->second->results.size() : has_index ? 3 : 2);
        const Expr& head = call->args[0];
        std::vector<Expr> inames = head->op == Op::List ? head->args : std::vector{head};
        if (inames.empty() && (has_index || call->args.size() > 2))
            refuse(head->where, "this reduction needs an iname");
        if (inames.empty()) return resolve(call->args[1], parameters);
        for (const auto& iname : inames) {
            if (iname->op == Op::Variable && kernel_.inames.contains(iname->name) && !parameters.contains(iname->name))
                continue;
            Refusal refusal(iname->where,
                            cat("'{}' is a reduction, and '{}' is not an iname", call->name, to_string(iname)));
            if (call->name == "min" || call->name == "max")
                refusal.help(cat("for two values, use {}imum(a, b)", call->name));
            refusal.suggest(iname->name, keys(kernel_.inames)).raise();
        }
        if (variables_in(head).size() != inames.size()) refuse(head->where, "an iname is listed twice");
        std::vector<Expr> args = {make(Op::List, inames, head->where)};
        append(args, resolve_all({call->args.begin() + 1, call->args.end()}, parameters));
        if (call->name == "any" || call->name == "all") return truth_reduction(call, args[0], args[1]);
        if (call->name == "min" || call->name == "max") warn_if_meant_as_scalar(call, inames, args[1]);
        if (has_combiner) args.push_back(ir::integer(1));
        if (has_index && args.size() == 2) {
            if (inames.size() > 1) expect_arguments(call, call->args, 3);
            args.push_back(inames[0]);
        }
        return ir::make({.op = Op::Reduce, .name = call->name, .args = std::move(args), .where = call->where});
    }

    /// In `min(i, n - 1)`, few mean a loop over i.
    void warn_if_meant_as_scalar(const Expr& call, const std::vector<Expr>& inames, const Expr& value) {
        const auto is_temporary = [&](const std::string& name) { return kernel_.variable(name).is_temporary(); };
        if (inames.size() > 1 || variables_in(value).contains(inames[0]->name) ||
            any_of(ir::variables_read({.values = {value}}), is_temporary))
            return;
        kernel_.warn(call->where,
                     cat("'{}' is a reduction over '{}', which its value does not use", call->name, inames[0]->name),
                     cat("for two values, use {}imum(a, b)", call->name));
    }

    /// Put into the body, such an argument would mean the reduction's own loop.
    static void refuse_captured_inames(const Expr& applied) {
        for (std::size_t i = 1; i < applied->args.size(); ++i)
            for (const auto& iname :
                 reduced_around(inline_rules(applied->args[0]), ir::rule_parameter(applied->name, i - 1)))
                if (ir::free_variables_in(inline_rules(applied->args[i])).contains(iname))
                    Refusal(applied->where,
                            cat("the rule '{}' reduces over '{}', which its argument uses too", applied->name, iname))
                        .help("give the rule's reduction an iname of its own")
                        .raise();
    }

    Expr use_rule(const Expr& use, const std::vector<Expr>& arguments) {
        const RuleSyntax& rule = *rules_.at(use->name);
        expect_arguments(use, arguments, rule.parameters.size());
        if (contains(expanding_, use->name)) refuse(use->where, cat("the rule '{}' uses itself", use->name));
        if (!rule_bodies_.contains(use->name)) {
            expanding_.push_back(use->name);
            expanding_depth_ += rule.body->depth;
            if (expanding_.size() > limits::nesting || expanding_depth_ > limits::expression_depth)
                refuse(use->where, "rules nest too deeply here");
            ir::Substitution parameters;
            for (std::size_t i = 0; i < rule.parameters.size(); ++i)
                parameters[rule.parameters[i]] = ir::variable(ir::rule_parameter(use->name, i));
            rule_bodies_[use->name] = resolve(rule.body, parameters);
            expanding_depth_ -= rule.body->depth;
            expanding_.pop_back();
        }
        std::vector<Expr> args = {rule_bodies_.at(use->name)};
        append(args, arguments);
        Expr applied = ir::make({.op = Op::RuleUse, .name = use->name, .args = std::move(args), .where = use->where});
        AnalysisBudget::check();
        if (has_node(applied, Op::Reduce)) refuse_captured_inames(applied);
        return applied;
    }

    /// `use` says what the name is wanted for.
    void mark_size(const Name& name, std::string_view use) {
        if (!kernel_.has_name(name.text)) add_variable(name, Role::Argument);
        const auto found = kernel_.variables.find(name.text);
        if (found == kernel_.variables.end() || found->second.role != Role::Argument || found->second.is_array ||
            !found->second.type_variable.empty() || !is_integer(found->second.type.value_or(plain_integer)))
            Refusal(name.where, cat("'{}' cannot be in {}: it is not an integer parameter", name.text, use))
                .note(claimed_.at(name.text), "it gets its meaning here")
                .raise();
        found->second.edit_argument().is_index = found->second.edit_argument().is_size = true;
    }

    void mark_sizes(const Expr& expr, std::string_view use) {
        std::vector<Name> names;
        free_names(expr, {}, names);
        for (const auto& name : names) {
            const auto found = kernel_.variables.find(name.text);
            const bool is_bound = found != kernel_.variables.end() && found->second.role == Role::Temporary &&
                                  found->second.shape.empty();
            if (use != "a domain" || (!kernel_.inames.contains(name.text) && !is_bound)) mark_size(name, use);
        }
    }

    bool may_be_index(const std::string& name) const {
        const ir::Variable& variable = kernel_.variable(name);
        const Type type = variable.type.value_or(plain_integer);
        return variable.role == Role::Argument && !variable.is_array && variable.type_variable.empty() &&
               is_integer(type) && type != Type::U64;
    }

    Expr with_variables(const Expr& expr, bool only_known) const {
        return rewrite(expr, [&](const Expr& node) {
            if (node->op != Op::Element || !(only_known ? kernel_.is_parameter(node->name) : may_be_index(node->name)))
                return node;
            return ir::variable(node->name, node->where);
        });
    }

    void for_each_expression(const std::function<void(Expr&)>& action) {
        for (auto& statement : syntax_.statements) {
            for (auto& target : statement.targets) action(target.cell);
            if (statement.value) action(statement.value);
        }
        for (auto& branching : syntax_.branchings)
            for (auto& condition : branching.conditions) action(condition);
    }

    /// Decides which scalar arguments are integers that sets can speak of, and turns those into Variables.
    void find_parameters() {
        for (const auto& domain : syntax_.domains) mark_sizes(domain.constraints, "a domain");
        NameSet undefined;
        for (const auto& declaration : syntax_.declarations) {
            if (declaration.formula) undefined.insert(declaration.name.text);
            kernel_.variables.at(declaration.name.text).rewrite_sizes([&](const Expr& size) {
                mark_sizes(size, "a shape");
                return size;
            });
        }
        for (const auto& declaration : syntax_.declarations)
            if (declaration.formula) define_size(declaration, undefined);
        for (const auto& assumption : syntax_.assumptions) mark_sizes(assumption.constraints, "an assumption");
        for_each_expression([&](Expr& expr) {
            AnalysisBudget::check();
            visit(inline_rules(expr), [&](const Expr& node) {
                if (node->op != Op::Element) return;
                for (const auto& subscript : node->args)
                    if (const Expr index = with_variables(with_lengths(subscript), false); is_index(index))
                        for (const auto& name : variables_in(index))
                            if (!kernel_.inames.contains(name)) mark_size({name, node->where}, "a subscript");
            });
        });
        for (auto& [name, variable] : kernel_.variables)
            if (variable.type && may_be_index(name)) variable.edit_argument().is_index = true;
        for_each_expression([&](Expr& expr) { expr = with_variables(expr, true); });
    }

    KernelSyntax& syntax_;
    ir::Kernel& kernel_;
    NameSet callees_;
    std::map<std::string, Location> claimed_;
    NameSet ranked_;                            ///< The variables whose number of axes is settled.
    std::map<std::string, std::size_t> ranks_;  ///< As the first subscripts in the statements have it.
    std::map<std::string, const RuleSyntax*> rules_;
    std::map<std::string, const ReductionSyntax*> reductions_;
    std::map<std::string, const FunctionSyntax*> functions_;
    std::map<std::string, Expr> rule_bodies_;
    std::vector<std::string> expanding_;
    std::uint32_t expanding_depth_ = 0;
};

}  // namespace

Expr resolve_expression(const std::string& text, const ir::Kernel& kernel, const ir::Substitution& parameters) {
    KernelSyntax syntax;
    ir::Kernel scratch = kernel;
    return Resolver(syntax, scratch).resolve_alone(parse_string(text, parse_expression), parameters);
}

bool is_built_in(const std::string& name) {
    return is_reduction(name) || ir::function_arity(name) || parse_type(name) || name == ir::complex_of_parts.name ||
           contains(split("reduce simul_reduce minimum maximum pow if bitcast complex indexof", ' '), name);
}

KernelSyntax resolve_names(KernelSyntax syntax, ir::Kernel& kernel, const Callees& callees) {
    Resolver(syntax, kernel, to_name_set(keys(callees))).run();
    return syntax;
}

}  // namespace polyc::parse
