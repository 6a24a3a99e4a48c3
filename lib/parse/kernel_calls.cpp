#include "parse/kernel_calls.h"

#include <utility>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/embedding.h"
#include "ir/index_math.h"
#include "ir/types/complex.h"
#include "ir/types/functions.h"
#include "ir/types/origins.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "parse/names.h"
#include "parse/subscripts.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

/// What a callee's argument is called until it is replaced.
std::string placeholder(const std::string& argument) {
    return "#" + argument;
}

/// A part of one of the caller's variables, as an array of the callee's.
struct View {
    Expr cell;
    std::vector<std::string> inames;  ///< One for each axis.
    std::vector<Expr> firsts;
    std::vector<Expr> lengths;  ///< Null where the array's shape is to be inferred.
    /// If the callee has another number of axes, its extents. Cells then match up in C order.
    std::vector<Expr> other_shape;

    /// At these subscripts of its own.
    Expr cell_at(const std::vector<Expr>& subscripts, const std::function<Expr(const Expr&)>& as_value) const {
        ir::Substitution swept;
        for (std::size_t axis = 0; axis < inames.size(); ++axis)
            swept[inames[axis]] = as_value(firsts[axis]) + subscripts[axis];
        return substitute(cell, swept);
    }
};

/// Each counter of a range in the subscripts becomes an axis.
void take_ranges(View& view) {
    std::map<std::int64_t, Expr> counters;
    view.cell = rewrite(view.cell, [&](const Expr& node) {
        if (node->op != Op::Slice) return node;
        counters[node->integer] = node;
        return ir::variable(cat(":{}", node->integer));
    });
    for (const auto& [axis, counter] : counters) {
        view.inames.push_back(cat(":{}", axis));
        view.firsts.push_back(ir::integer(0));
        const Expr length = counter->args.empty() ? nullptr : inline_rules(counter->args[0]);
        view.lengths.push_back(length && is_index(length) ? simplify(length) : length);
    }
}

/// Null unless all of them are indices.
Expr product_of(const std::vector<Expr>& lengths) {
    if (!all_of(lengths, [](const Expr& length) { return length && is_index(length); })) return nullptr;
    return simplify(ir::fold(Op::Multiply, lengths));
}

class Inliner {
  public:
    Inliner(const Instruction& call, const ir::Kernel& callee, ir::Kernel& kernel, DomainTree& domains,
            const UserLoops& loops, NameSet& used_ids)
        : call_(call), callee_(callee), kernel_(kernel), domains_(domains), loops_(loops), used_ids_(used_ids) {}

    void run() {
        match_arguments();
        for (const auto& [name, given] : given_)
            if (callee_.variable(name).is_array) views_[name] = view_of(callee_.variable(name), given);
        for (const auto& name : callee_.arguments)
            if (!callee_.variable(name).is_array) pass_scalar(callee_.variable(name));
        check_assumptions();
        for (auto& [name, view] : views_) match_shape(callee_.variable(name), view);
        for (const auto& [name, given] : given_again_) require_same_cells(callee_.variable(name), given);
        match_types();

        ir::Embedding embedding{.prefix = prefix()};
        for (const auto& name : callee_.arguments) embedding.names[name] = placeholder(name);
        std::vector<Instruction> body = embed(kernel_, callee_, embedding, used_ids_);
        for (const auto& [name, variable] : callee_.variables)
            if (variable.role != ir::Variable::Role::Argument) adopt(kernel_.variables.at(embedding.names.at(name)));
        kernel_.callees.insert(callee_.name);

        Instruction end = call_;
        end.kind = Instruction::Kind::Nop;
        end.targets = end.values = end.predicates = {};
        for (auto& instruction : body) {
            place(instruction);
            end.depends_on.push_back(instruction.id);
            kernel_.instructions.push_back(std::move(instruction));
        }
        kernel_.instructions.push_back(std::move(end));
    }

  private:
    /// Loopy's: the first four characters of the callee's name.
    std::string prefix() const {
        std::size_t length = std::min<std::size_t>(callee_.name.size(), 4);
        while (length < callee_.name.size() && (static_cast<unsigned char>(callee_.name[length]) & 0xc0U) == 0x80U)
            ++length;
        return callee_.name.substr(0, length) + "_";
    }

    [[noreturn]] void refuse_argument(const ir::Variable& parameter, const Location& where, std::string message) const {
        Refusal(where, std::move(message))
            .note(parameter.where, cat("this is '{}' in '{}'", parameter.name, callee_.name))
            .raise();
    }

    void give(const std::string& name, const Expr& value) {
        const auto [entry, is_new] = given_.try_emplace(name, value);
        if (!is_new && !same(entry->second, value)) given_again_[name] = value;
    }

    /// The two sides of a call may spell the same cells differently.
    void require_same_cells(const ir::Variable& parameter, const Expr& given) {
        const View& written = views_.at(parameter.name);
        View read = view_of(parameter, given);
        std::vector<Expr> subscripts;
        for (std::size_t axis = 0; axis < read.inames.size(); ++axis)
            subscripts.push_back(ir::variable(cat("#{}", axis)));
        const auto agree = [&](const Expr& a, const Expr& b) {
            return same(a, b) ||
                   (call_.domain & kernel_.context() & may_be(make(Op::NotEqual, {a, b}), true)).is_empty();
        };
        const auto subscripts_of = [&](const View& view) {
            return view.cell_at(subscripts, [](const Expr& first) { return first; })->args;
        };
        if (read.cell->name == written.cell->name && read.inames.size() == written.inames.size() &&
            written.other_shape.empty()) {
            const std::vector<Expr> cell = subscripts_of(read);
            if (std::equal(cell.begin(), cell.end(), subscripts_of(written).begin(), agree))
                return match_shape(parameter, read);
        }
        refuse_argument(
            parameter, given->where,
            cat("'{}' is given twice; an array that is read and written is the same on both sides", parameter.name));
    }

    /// The targets are what the callee writes, and the arguments the rest of what it has, with what it also reads.
    void match_arguments() {
        const NameSet written = callee_.written_variables();
        NameSet read;
        for (const auto& instruction : callee_.instructions) read.merge(variables_read(instruction));
        std::vector<std::string> outputs;
        std::vector<std::string> inputs;
        for (const auto& name : arguments_in_call_order(callee_)) {
            if (callee_.variable(name).argument().formula)
                refuse_argument(callee_.variable(name), call_.where, "a kernel with a 'size' line cannot be called");
            if (written.contains(name)) outputs.push_back(name);
            if ((!written.contains(name) || read.contains(name)) && !callee_.variable(name).argument().fixed_value)
                inputs.push_back(name);
        }
        if (outputs.size() != call_.targets.size())
            refuse(call_.where, cat("'{}' writes ({}), so a call needs {} on its left, and not {}", callee_.name,
                                    join(outputs), outputs.size(), call_.targets.size()));
        for (std::size_t i = 0; i < outputs.size(); ++i) give(outputs[i], call_.targets[i]);

        std::vector<Expr> positional;
        std::vector<std::string> open = inputs;
        for (const auto& arg : call_.values[0]->args) {
            if (arg->op != Op::Keyword) {
                positional.push_back(arg);
            } else if (std::erase(open, arg->name) > 0) {
                give(arg->name, arg->args[0]);
            } else {
                Refusal(arg->where, contains(inputs, arg->name)
                                        ? cat("'{}' is given twice", arg->name)
                                        : cat("'{}' has no input '{}'", callee_.name, arg->name))
                    .suggest(arg->name, open)
                    .raise();
            }
        }
        for (const unsigned omitted : {0U, 1U, 2U, 3U}) {
            std::vector<std::string> listed = open;
            std::erase_if(listed, [&](const std::string& name) {
                return ((omitted & 1U) != 0 && callee_.variable(name).argument().is_size) ||
                       ((omitted & 2U) != 0 && written.contains(name));
            });
            if (listed.size() != positional.size()) continue;
            for (std::size_t i = 0; i < listed.size(); ++i) give(listed[i], positional[i]);
            return;
        }
        Refusal(call_.values[0]->where, cat("'{}' takes ({}), but this call has {} arguments", callee_.name,
                                            join(inputs), call_.values[0]->args.size()))
            .help("its sizes may be left out together, and so may the arrays that it also writes")
            .raise();
    }

    View view_of(const ir::Variable& parameter, const Expr& given) {
        View view{.cell = is_slice(given) ? given->args[1] : given};
        if (view.cell->op != Op::Element)
            refuse_argument(parameter, given->where, cat("'{}' is an array, so it takes one", parameter.name));
        if (is_slice(given))
            for (const auto& iname : given->args[0]->args) view.inames.push_back(iname->name);
        for (const auto& name : ir::variables_read({.values = view.cell->args}))
            if (any_of(call_.targets,
                       [&](const Expr& one) { return (is_slice(one) ? one->args[1] : one)->name == name; }))
                refuse(given->where, cat("a subscript here reads '{}', which the call writes", name));
        if (has_node(view.cell, Op::Reduce)) refuse(given->where, "a subscript in a call cannot hold a reduction");
        for (const auto& iname : view.inames) add_axis(view, iname);
        take_ranges(view);
        const bool is_one_cell = all_of(parameter.shape, [](const Expr& extent) { return is_integer(extent, 1); });
        if (view.inames.empty() ? !is_one_cell : parameter.shape.empty()) refuse_rank(parameter, view);
        return view;
    }

    [[noreturn]] void refuse_rank(const ir::Variable& parameter, const View& view) const {
        Refusal(view.cell->where,
                cat("'{}' has {} axes, but this sweeps {} inames; a slice is written as in a[k, :], or "
                    "[i, j]: a[i, j]",
                    parameter.name, parameter.shape.size(), view.inames.size()))
            .note(parameter.where, cat("this is '{}' in '{}'", parameter.name, callee_.name))
            .help("a slice with another number of axes must have exactly as many cells")
            .raise();
    }

    void add_axis(View& view, const std::string& iname) {
        NameSet inames = to_name_set(call_.inames);
        if (!inames.insert(iname).second)
            refuse(view.cell->where, cat("this call is in the loop over '{}', so it cannot also sweep it", iname));
        const Set points = domains_.points_of(inames);
        ir::Bounds ends = ir::bounds_of(points.given(call_.domain), iname);
        if (!ends.low || !ends.high) ends = ir::bounds_of(points, iname);
        const Expr length = simplify(ends.high - ends.low + ir::integer(1));
        const Expr is_in_range = ir::conjunction({make(Op::LessEqual, {ends.low, ir::variable(iname)}),
                                                  make(Op::LessEqual, {ir::variable(iname), ends.high})});
        if (!(call_.domain & points.without({iname}) & may_be(is_in_range, true)).implies(points))
            refuse(view.cell->where, cat("the values of '{}' have gaps, so a slice cannot sweep it", iname));
        view.firsts.push_back(ends.low);
        view.lengths.push_back(length);
    }

    Expr size_from_shapes(const ir::Variable& size) const {
        for (const auto& name : callee_.arguments) {
            if (!views_.contains(name)) continue;
            const std::vector<Expr>& shape = callee_.variable(name).shape;
            std::vector<Expr> lengths = views_.at(name).lengths;
            if (shape.size() == 1 && lengths.size() > 1) lengths = {product_of(lengths)};
            for (std::size_t axis = 0; lengths.size() == shape.size() && axis < shape.size(); ++axis)
                if (lengths[axis] && shape[axis]->op == Op::Variable && shape[axis]->name == size.name)
                    return lengths[axis];
        }
        refuse_argument(size, call_.values[0]->where, cat("no shape gives '{0}'; pass it, as in {0}=16", size.name));
    }

    /// Sets name the temporaries that bound loops as Variables, but values read them as data.
    Expr as_value(const Expr& index) const {
        return rewrite(index, [&](const Expr& node) {
            const bool is_data =
                node->op == Op::Variable && !kernel_.inames.contains(node->name) && !kernel_.is_parameter(node->name);
            return is_data ? ir::element(node->name, {}, call_.where) : node;
        });
    }

    /// Whether a value may change on its way into a parameter of a narrow or an unsigned type. A size has to fit.
    bool may_wrap(const ir::Variable& parameter, const Expr& value) const {
        if (parameter.argument().is_size || !parameter.type || parameter.type == Type::I32 ||
            parameter.type == Type::I64)
            return false;
        if (value->op == Op::Integer) return wrap(value->integer, *parameter.type) != value->integer;
        return value->op != Op::Variable || !kernel_.variables.contains(value->name) ||
               kernel_.variable(value->name).type != parameter.type;
    }

    void pass_scalar(const ir::Variable& parameter) {
        const std::string name = placeholder(parameter.name);
        if (parameter.argument().fixed_value) {
            indices_[name] = values_[name] = ir::integer(parameter.argument().fixed_value->integer);
            passed_sizes_[parameter.name] = indices_.at(name);
            return;
        }
        const Expr value = given_.contains(parameter.name) ? given_.at(parameter.name) : size_from_shapes(parameter);
        if (is_slice(value) || has_node(value, Op::Slice))
            refuse_argument(parameter, value->where, cat("'{}' is a scalar, and not an array", parameter.name));
        if (parameter.argument().is_index) passed_sizes_[parameter.name] = inline_rules(value);
        if (parameter.argument().is_index && is_affine(value) && !may_wrap(parameter, value)) {
            indices_[name] = inline_rules(value);
            values_[name] = as_value(indices_.at(name));
        } else if (!parameter.argument().is_index && !parameter.type && parameter.type_variable.empty() &&
                   (value->op == Op::Integer || value->op == Op::Float || is_complex_literal(value))) {
            values_[name] = value;
        } else {
            hold(parameter, value);
        }
    }

    /// A scalar is passed by value, so it is evaluated once, before the callee writes anything.
    void hold(const ir::Variable& parameter, const Expr& value) {
        const std::string name = kernel_.fresh_name(prefix() + parameter.name);
        kernel_.variables[name] = {.name = name,
                                   .role = ir::Variable::Role::Temporary,
                                   .type = parameter.type,
                                   .where = value->where ? value->where : call_.where};
        held_[parameter.name] = name;
        Instruction setter = call_;
        setter.id = claim_id(name, used_ids_);
        setter.targets = {ir::element(name, {}, call_.where)};
        setter.values = {value};
        setters_.push_back(setter.id);
        values_[placeholder(parameter.name)] = setter.targets[0];
        if (parameter.argument().is_index) indices_[placeholder(parameter.name)] = ir::variable(name);
        append_with_reductions(std::move(setter), kernel_, domains_, loops_, used_ids_);
    }

    /// Of a set whose parameters are placeholders.
    Set with_indices(Set set) const {
        for (const auto& [name, value] : indices_)
            if (set.involves(name))
                set = (set & may_be(make(Op::Equal, {ir::variable(name), value}), true)).without({name});
        return set;
    }

    void check_assumptions() {
        for (const auto& assumption : callee_.assumptions) {
            if (assumption.origin != ir::Assumption::Origin::Stated) continue;
            const Set holds = with_indices(assumption.holds.renamed(placeholder));
            const Set calls = call_.domain & kernel_.context();
            if (calls.implies(holds)) continue;
            const bool is_of_sizes =
                all_of(holds.names(), [&](const auto& name) { return kernel_.is_parameter(name); });
            if (!is_of_sizes || (calls & holds).is_empty())
                Refusal(call_.where,
                        cat("'{}' assumes {}, which this call may not meet", callee_.name, assumption.text))
                    .note(assumption.where, "it is assumed here")
                    .raise();
            kernel_.add_assumption(holds, ir::to_string(holds), call_.where);
        }
    }

    void match_shape(const ir::Variable& parameter, View& view) const {
        if (!view.lengths.empty() && view.lengths.size() != parameter.shape.size()) {
            view.other_shape = mapped(parameter.shape, [&](const Expr& one) { return substitute(one, passed_sizes_); });
            const Expr cells = product_of(view.lengths);
            const Expr wanted = product_of(view.other_shape);
            if (!cells || !wanted || !same(cells, wanted)) refuse_rank(parameter, view);
            return;
        }
        ir::Substitution sizes;
        for (const auto& [name, value] : indices_) sizes[name.substr(1)] = value;
        for (std::size_t axis = 0; axis < view.lengths.size(); ++axis) {
            const Expr extent = substitute(parameter.shape[axis], sizes);
            const Expr& length = view.lengths[axis];
            // Where data decides, the subscripts are still checked against the whole array.
            if (!length || has_node(as_value(extent), Op::Element) || has_node(as_value(length), Op::Element)) continue;
            const Set too_short = call_.domain & kernel_.context() & may_be(make(Op::Less, {length, extent}), true) &
                                  may_be(make(Op::Less, {ir::integer(0), extent}), true);
            if (!too_short.is_empty())
                refuse_argument(
                    parameter, view.cell->where,
                    cat("axis {} of '{}' is {} long, but {} sweeps only {} values", axis, parameter.name,
                        to_string(simplify(extent)),
                        view.inames[axis][0] == ':' ? "the slice" : cat("'{}'", view.inames[axis]), to_string(length)));
        }
    }

    /// A callee's type variable means the type of the first array that it is passed for, and that has one.
    void match_types() {
        for (const auto& name : callee_.arguments) {
            const ir::Variable& parameter = callee_.variable(name);
            if (!views_.contains(name) || parameter.type || parameter.type_variable.empty()) continue;
            const ir::Variable& passed = kernel_.variable(views_.at(name).cell->name);
            if (passed.type || !passed.type_variable.empty()) models_.try_emplace(parameter.type_variable, &passed);
        }
        const NameSet written = callee_.written_variables();
        for (const bool is_output : {false, true})
            for (const auto& [name, view] : views_)
                if (written.contains(name) == is_output)
                    match_type(callee_.variable(name), kernel_.variables.at(view.cell->name), is_output);
        for (const auto& [name, temporary] : held_) take_type(kernel_.variables.at(temporary), callee_.variable(name));
    }

    void match_type(const ir::Variable& parameter, ir::Variable& passed, bool is_output) {
        const Location& where = views_.at(parameter.name).cell->where;
        const std::string& shared = parameter.type_variable;
        const bool is_open = !passed.type && passed.type_variable.empty();
        if (!parameter.type && !shared.empty() && !models_.contains(shared) && is_open && !is_output &&
            !loops_.written.contains(passed.name)) {
            // The data will say.
            passed.type_variable = cat("Type_of_{}", passed.name);
            kernel_.type_variables.try_emplace(passed.type_variable, callee_.type_variables.at(shared));
            models_[shared] = &passed;
        }
        const auto wanted = parameter.type             ? parameter.type
                            : models_.contains(shared) ? models_.at(shared)->type
                                                       : std::nullopt;
        if (passed.type && !shared.empty())
            if (const auto& allowed = callee_.type_variables.at(shared).allowed;
                !allowed.empty() && !contains(allowed, *passed.type))
                refuse_argument(parameter, where, cat("'{}' cannot be {}", parameter.name, type_name(*passed.type)));
        if (passed.type && wanted && passed.type != wanted)
            refuse_argument(parameter, where,
                            cat("'{}' is {}, but '{}' is {}", passed.name, type_name(*passed.type), parameter.name,
                                type_name(*wanted)));
        if (is_open && !is_output && loops_.written.contains(passed.name)) {
            passed.expected_type = wanted;
        } else if (wanted) {
            bind_type(kernel_, passed.name, *wanted);
        } else if (is_open && is_output) {
            take_type(passed, parameter);
        }
    }

    void take_type(ir::Variable& variable, const ir::Variable& declared) const {
        const std::string shared = declared.type_variable;
        const bool has_type = declared.type.has_value();
        variable.type_variable.clear();
        if (shared.empty() || has_type) return;
        if (!models_.contains(shared))
            Refusal(call_.where, cat("nothing in this call says which type '{}' is in '{}'", shared, callee_.name))
                .help("declare the type of an array that is passed for it")
                .raise();
        variable.type = models_.at(shared)->type;
        variable.type_variable = models_.at(shared)->type_variable;
    }

    /// For one of the callee's temporaries and tables.
    void adopt(ir::Variable& variable) const {
        take_type(variable, variable);
        for (auto& extent : variable.shape) {
            if (!extent) continue;
            extent = simplify(substitute(extent, indices_));
            if (all_of(variables_in(extent), [&](const std::string& name) { return kernel_.is_parameter(name); }))
                continue;
            extent = nullptr;
            variable.has_declared_shape = false;
        }
    }

    /// Conversions to the callee's type variables become ones to what those mean in this call.
    Expr with_types(const Expr& expr) const {
        return rewrite(expr, [&](const Expr& node) {
            if (node->op != Op::Cast || !node->name.starts_with(ir::to_type_variable)) return node;
            ir::Variable meant;
            meant.type_variable = node->name.substr(ir::to_type_variable.size());
            meant.type = callee_.type_variables.at(meant.type_variable).type;
            take_type(meant, meant);
            ir::Node cast = *node;
            cast.type = meant.type;
            cast.name = meant.type ? "" : cat("{}{}", ir::to_type_variable, meant.type_variable);
            return ir::make(std::move(cast));
        });
    }

    Expr with_arguments(const Expr& expr) const {
        const bool is_argument = (expr->op == Op::Variable || expr->op == Op::Element) && expr->name[0] == '#';
        if (is_argument && values_.contains(expr->name)) return scalar(expr);
        std::vector<Expr> args = mapped(expr->args, [&](const Expr& arg) { return with_arguments(arg); });
        if (!is_argument) return args == expr->args ? expr : with_args(expr, std::move(args));
        const View& view = views_.at(expr->name.substr(1));
        const auto value_of = [&](const Expr& index) { return as_value(index); };
        if (!view.other_shape.empty())
            args = subscripts_at(position_of(args, mapped(view.other_shape, value_of)), mapped(view.lengths, value_of));
        return ir::element(view.cell->name, view.cell_at(args, value_of)->args, expr->where);
    }

    /// As a value, an integer parameter keeps the type that it has in the callee.
    Expr scalar(const Expr& use) const {
        const Expr& value = values_.at(use->name);
        const ir::Variable& parameter = callee_.variable(use->name.substr(1));
        if (use->origin.typed_like) return typed_like(value, use->origin.typed_like);
        if (!indices_.contains(use->name)) return value;
        if (held_.contains(parameter.name)) return as_data(parameter, value);
        // The caller's own sizes get their types from the call, as the callee's would.
        if (!parameter.type && value->op != Op::Integer && undeclared_type(value) == Type::I32) return value;
        const Type type = parameter.type ? ir::widened(*parameter.type) : undeclared_type(value);
        const bool is_alike = value->op == Op::Variable && kernel_.is_parameter(value->name) &&
                              kernel_.variable(value->name).type == type;
        return is_alike ? value : typed_like(value, with_type(ir::integer(0), type));
    }

    /// The callee would take it as i32 unless it were too large, which one with a wider type may be.
    Type undeclared_type(const Expr& value) const {
        const bool is_wide = has_node(value, [&](const Expr& node) {
            const auto found = kernel_.variables.find(node->name);
            const Type type = node->op == Op::Integer            ? natural_type(node)
                              : found == kernel_.variables.end() ? Type::I32
                                                                 : found->second.type.value_or(plain_integer);
            return ir::widened(type) != Type::I32;
        });
        return is_wide ? Type::I64 : Type::I32;
    }

    /// The callee's integer parameter that a read gives the value of, or null.
    Expr held_index(const Expr& read) const {
        for (const auto& [parameter, temporary] : held_)
            if (temporary == read->name && callee_.variable(parameter).argument().is_index)
                return ir::variable(temporary);
        return nullptr;
    }

    /// Puts one of the callee's instructions where the call is.
    void place(Instruction& instruction) const {
        AnalysisBudget::check();
        const auto put_first = [](auto& list, const auto& first) {
            list.insert(list.begin(), first.begin(), first.end());
        };
        instruction.rewrite([&](const Expr& expr) { return with_arguments(with_types(expr)); });
        if (instruction.step().combiner) {
            ir::Combiner combiner = *instruction.step().combiner;
            for (auto* list : {&combiner.identity, &combiner.results})
                for (auto& expr : *list) expr = with_types(expr);
            instruction.edit_step().combiner = std::make_shared<const ir::Combiner>(std::move(combiner));
        }
        if (!held_.empty()) keep_exact(instruction, [&](const Expr& read) { return held_index(read); });
        add_points(instruction, (with_indices(std::exchange(instruction.domain, {})) & call_.domain).simplified(),
                   kernel_);
        put_first(instruction.inames, call_.inames);
        put_first(instruction.enclosure.arms, call_.enclosure.arms);
        const bool frames_reduction =
            instruction.kind == Instruction::Kind::Start || instruction.kind == Instruction::Kind::Finish;
        if (!frames_reduction) put_first(instruction.predicates, call_.predicates);
        instruction.enclosure.blocks = call_.enclosure.blocks;
        append(instruction.tags, call_.tags);
        append(instruction.depends_on, call_.depends_on);
        append(instruction.depends_on, setters_);
        ir::check_loop_count(instruction.inames.size(), call_.where);
    }

    const Instruction& call_;
    const ir::Kernel& callee_;
    ir::Kernel& kernel_;
    DomainTree& domains_;
    const UserLoops& loops_;
    NameSet& used_ids_;
    std::map<std::string, Expr> given_;
    std::map<std::string, Expr> given_again_;  ///< On the right side, and in other words than on the left.
    std::map<std::string, View> views_;
    ir::Substitution passed_sizes_;  ///< By the callee's names.
    ir::Substitution values_;        ///< Of the scalars, by placeholder.
    ir::Substitution indices_;       ///< The same for integers, as sets speak of them.
    std::map<std::string, std::string> held_;
    std::vector<std::string> setters_;
    std::map<std::string, const ir::Variable*> models_;  ///< By the callee's type variable.
};

}  // namespace

std::vector<Name> called_kernels(const KernelSyntax& syntax, const NameSet& kernels) {
    NameSet own;
    for (const auto& rule : syntax.rules) own.insert(rule.name.text);
    for (const auto& reduction : syntax.reductions) own.insert(reduction.function.name.text);
    for (const auto& function : syntax.functions) own.insert(function.name.text);
    NameSet arrays;
    for (const auto& declaration : syntax.declarations)
        if (declaration.shape && !declaration.shape->empty()) arrays.insert(declaration.name.text);
    const auto is_part = [&](const Expr& node) {
        return is_slice(node) || node->op == Op::Slice || (node->op == Op::Variable && arrays.contains(node->name));
    };
    std::vector<Name> called;
    for (const auto& statement : syntax.statements) {
        const Expr& call = statement.value;
        if (!call || call->op != Op::Call || own.contains(call->name)) continue;
        // These functions came after the first release, so a kernel may have their name.
        const bool may_be_kernel = contains(split("real imag conj angle complex ldexp indexof", ' '), call->name) &&
                                   call->name != syntax.name.text &&
                                   (kernels.contains(call->name) || (!call->args.empty() && is_slice(call->args[0])));
        if (is_built_in(call->name) && !may_be_kernel) continue;
        if (kernels.contains(call->name) || has_node(call, is_part) ||
            any_of(statement.targets, [&](const Target& one) { return one.swept || has_node(one.cell, is_part); }))
            called.push_back({call->name, call->where});
    }
    return called;
}

void append_call(const Instruction& call, const ir::Kernel& callee, ir::Kernel& kernel, DomainTree& domains,
                 const UserLoops& loops, NameSet& used_ids) {
    if (call.assignment().is_atomic) refuse(call.where, "a call cannot be atomic; the callee's own instructions can");
    Inliner(call, callee, kernel, domains, loops, used_ids).run();
}

}  // namespace polyc::parse
