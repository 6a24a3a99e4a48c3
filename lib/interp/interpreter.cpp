// The kernel is first turned into closures, so that no name is looked up while it runs.

#include "interp/interpreter.h"

#include <unordered_map>

#include "interp/arithmetic.h"
#include "interp/complex_arithmetic.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/strides.h"
#include "ir/types/combiners.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "schedule/meaning/exits.h"
#include "support/guest.h"
#include "support/scalar_types.h"

namespace polyc::interp {
namespace {

using ir::Exact;
using schedule::LoopNode;
using Evaluator = std::function<Value()>;
using IndexEvaluator = std::function<Exact()>;
using Action = std::function<void()>;
using Setter = std::function<void(Value)>;

/// Untyped nodes are index arithmetic.
Type type_of(const Expr& expr) {
    return expr->type.value_or(exact_index);
}

struct Slot {
    Value value;
    bool is_set = false;
};

struct CellHash {
    std::size_t operator()(const std::vector<std::int64_t>& cell) const {
        std::size_t hash = 0;
        for (const std::int64_t index : cell) hash = hash * 1'000'003 + static_cast<std::size_t>(index);
        return hash;
    }
};

/// A temporary's extents may depend on data, so only the cells that are written exist.
using SparseArray = std::unordered_map<std::vector<std::int64_t>, Value, CellHash>;

/// The subscripts of one access.
struct Subscripts {
    Expr cell;
    std::vector<IndexEvaluator> indices;
    std::vector<std::optional<std::int64_t>> extents;
    std::vector<std::int64_t> strides;  ///< Empty if it is dense.
    std::vector<std::int64_t> batch_lengths;
    std::int64_t start = 0;
    mutable std::vector<std::int64_t> values;

    /// How far a subscript moves in an array that is not dense.
    std::int64_t distance(std::size_t axis, std::int64_t index) const {
        std::size_t digit = axis + batch_lengths.size();
        std::int64_t cells = 0;
        for (; axis == 0 && digit > 0; --digit) {
            cells += index % batch_lengths[digit - 1] * strides[digit];
            index /= batch_lengths[digit - 1];
        }
        return cells + index * strides[digit];
    }

    /// Also leaves the subscripts in `values`.
    std::int64_t offset() const {
        std::int64_t flat = start;
        for (std::size_t axis = 0; axis < indices.size(); ++axis) {
            const Exact exact = indices[axis]();
            const std::int64_t index = values[axis] = static_cast<std::int64_t>(exact);
            const auto& extent = extents[axis];
            if (extent && (exact < 0 || exact >= *extent))
                refuse(cell->where, cat("a subscript of '{}' is out of range: it is {} on axis {}, whose extent is {}",
                                        cell->name, exact, axis, *extent));
            flat = strides.empty()
                       ? static_cast<std::int64_t>(static_cast<std::uint64_t>(flat) * extent.value_or(0) + index)
                       : flat + distance(axis, index);
        }
        return flat;
    }
};

class Interpreter {
  public:
    Interpreter(const ir::Kernel& kernel, const Inputs& inputs)
        : kernel_(kernel), inputs_(inputs), typer_(kernel, inputs.iname_type) {
        for (const auto& [name, literal] : inputs.scalars) {
            slots_[name] = {value_of(literal), true};
            sizes_[name] = literal->integer;
        }
    }

    void run() {
        const Action all = compile(schedule::build_loop_tree(kernel_), {});
        const ForkAllowed allowed;
        all();
    }

  private:
    Subscripts subscripts(const Expr& cell) {
        Subscripts result{.cell = cell, .values = std::vector<std::int64_t>(cell->args.size())};
        for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
            const Expr& extent = kernel_.variable(cell->name).shape[axis];
            result.indices.push_back(compile_index(cell->args[axis]));
            result.extents.push_back(extent ? evaluate(extent, sizes_) : std::nullopt);
        }
        for (const auto& stride : kernel_.variable(cell->name).argument().strides)
            result.strides.push_back(evaluate(stride, sizes_).value_or(0));
        if (const Expr& start = kernel_.variable(cell->name).argument().start)
            result.start = evaluate(start, sizes_).value_or(0);
        for (const auto& length : kernel_.variable(cell->name).argument().batch_lengths)
            result.batch_lengths.push_back(evaluate(length, sizes_).value_or(1));
        return result;
    }

    [[noreturn]] static void refuse_unwritten(const Expr& cell, const std::vector<std::int64_t>& indices) {
        refuse(cell->where, cat("'{}'{} is read before it is written", cell->name,
                                indices.empty() ? "" : cat(" at [{}]", join(indices))));
    }

    Evaluator compile_read(const Expr& cell) {
        const ir::Variable& variable = kernel_.variable(cell->name);
        if (variable.role == ir::Variable::Role::Table) {
            std::vector<Value>& table = tables_[cell->name];
            for (std::size_t i = table.size(); i < variable.table().values.size(); ++i)
                table.push_back(compile(typer_.value_as(variable.table().values[i], type_of(cell)))());
            return [&table, at = subscripts(cell)] { return table[at.offset()]; };
        }
        if (const auto array = inputs_.arrays.find(cell->name); array != inputs_.arrays.end())
            return [data = array->second, type = type_of(cell), at = subscripts(cell)] {
                return load(data, at.offset(), type);
            };
        if (cell->args.empty())
            return [cell, &slot = slots_[cell->name]] {
                if (!slot.is_set) refuse_unwritten(cell, {});
                return slot.value;
            };
        return [&cells = temporaries_[cell->name], at = subscripts(cell)] {
            at.offset();
            const auto found = cells.find(at.values);
            if (found == cells.end()) refuse_unwritten(at.cell, at.values);
            return found->second;
        };
    }

    Setter compile_write(const Expr& cell) {
        if (const auto array = inputs_.arrays.find(cell->name); array != inputs_.arrays.end())
            return [data = array->second, type = type_of(cell), at = subscripts(cell)](Value value) {
                store(data, at.offset(), type, value);
            };
        if (cell->args.empty()) return [&slot = slots_[cell->name]](Value value) { slot = {value, true}; };
        return [&cells = temporaries_[cell->name], at = subscripts(cell)](Value value) {
            at.offset();
            cells[at.values] = value;
        };
    }

    static Evaluator compile_call(const Expr& call, std::vector<Evaluator> args) {
        const Type type = type_of(call->args[0]);
        if (call->name == ir::found_index.name)
            return [index = args[0], none = identity(ir::Reduction::ArgMin, 1, type), type] {
                const Value value = index();
                const bool is_none = is_float(type) ? value.real == none->real : value.integer == none->integer;
                return is_none ? convert({-1}, Type::I64, type) : value;
            };
        if (call->name == ir::bit_cast.name)
            return [operand = args[0], type, to = type_of(call)] { return bit_cast(operand(), type, to); };
        if (is_made_of_parts(call))
            return [args] { return Value{.real = args[0]().real, .imaginary = args[1]().real}; };
        if (is_complex(type))
            return [operand = args[0], function = complex_function(call->name), result = type_of(call)] {
                const Value value = function(operand());
                return result == Type::Bool ? value : convert(value, Type::F64, result);
            };
        if (!is_float(type))
            return [operand = args[0], type] {
                const Value value = operand();
                return value.integer < 0 && !is_unsigned(type) ? apply(Op::Negate, type, value, {}) : value;
            };
        args.resize(3, [] { return Value(); });
        return [args, function = math_function(call->name), result = type_of(call)] {
            return convert({.real = function(args[0]().real, args[1]().real, args[2]().real)}, Type::F64, result);
        };
    }

    IndexEvaluator compile_variable(const std::string& name) {
        if (kernel_.inames.contains(name)) return [&counter = counters_[name]] { return counter; };
        return [&slot = slots_[name]] { return Exact{slot.value.integer}; };
    }

    /// Also takes an integer that has a type.
    IndexEvaluator compile_index(const Expr& expr) {
        if (expr->op == Op::Variable) return compile_variable(expr->name);
        if (expr->op == Op::Integer) return [value = Exact{expr->integer}] { return value; };
        if (!ir::is_index_arithmetic(expr)) return [value = compile(expr)] { return Exact{value().integer}; };
        const auto& args = expr->args;
        if (expr->op == Op::Call)  // It is `abs`.
            return compile_index(make(Op::Maximum, {args[0], make(Op::Negate, args)}));
        if (expr->op == Op::Select)
            return [holds = compile(args[0]), yes = compile_index(args[1]), no = compile_index(args[2])] {
                return holds().integer != 0 ? yes() : no();
            };
        return compile_index_operator(expr);
    }

    IndexEvaluator compile_index_operator(const Expr& expr) {
        return [expr, left = compile_index(expr->args[0]),
                right = compile_index(expr->args.size() > 1 ? expr->args[1] : ir::integer(0))] {
            const Exact first = left();
            const Exact second = right();
            return located_at(expr->where, [&] { return apply_exactly(expr->op, first, second); });
        };
    }

    Evaluator compile_index_conversion(const Expr& index, Type type) {
        NameSet inames = variables_in(index);
        std::erase_if(inames, [&](const std::string& name) { return !kernel_.inames.contains(name); });
        if (type != inputs_.iname_type || inames.empty())
            return [get = compile_index(index), type] { return convert_index(get(), type); };
        return [get = compile_index(index), type, where = index->where, iname = *inames.begin()] {
            const Exact exact = get();
            const Value value = convert_index(exact, type);
            if (value.integer != exact) refuse(where, ir::iname_overflow_message(iname, type));
            return value;
        };
    }

    /// A complex number times a real one, or divided by it.
    Evaluator compile_scaling(const Expr& expr) {
        return [number = compile(expr->args[0]), factor = compile(expr->args[1]), op = expr->op,
                part = type_of(expr->args[1])] {
            const Value value = number();
            const Value by = factor();
            return Value{.real = apply(op, part, {.real = value.real}, by).real,
                         .imaginary = apply(op, part, {.real = value.imaginary}, by).real};
        };
    }

    Evaluator compile(const Expr& expr) {
        if (const Expr scaling = with_real_factor(expr); scaling != expr) return compile_scaling(scaling);
        if (expr->op == Op::Element) return compile_read(expr);
        if (expr->op == Op::Cast) {
            const Expr& value = expr->args[0];
            const Expr& index = ir::is_iname_value(value, inputs_.iname_type) ? value->args[0] : value;
            if (ir::is_index_arithmetic(index)) return compile_index_conversion(index, type_of(expr));
        }
        if (is_comparison(expr->op) && !expr->type)
            return [holds = compile_index_operator(expr)] { return Value{static_cast<std::int64_t>(holds())}; };
        // An index that stands for a condition.
        if (ir::is_index_arithmetic(expr)) return compile(make(Op::NotEqual, {expr, ir::integer(0)}));
        if (expr->op == Op::Call && expr->name.starts_with(ir::user_function))
            Refusal(expr->where, cat("the device ref cannot run '{}', which is written in CUDA",
                                     expr->name.substr(ir::user_function.size())))
                .help("use the device emu, with no schedule")
                .raise();
        if (expr->args.empty()) return [value = Value{expr->integer, expr->real}] { return value; };
        std::vector<Evaluator> args = mapped(expr->args, [&](const auto& arg) { return compile(arg); });
        const Type type = type_of(expr->args[0]);
        switch (expr->op) {
            case Op::Call: return compile_call(expr, std::move(args));
            case Op::Cast:
                return [args = std::move(args), type, to = type_of(expr)] { return convert(args[0](), type, to); };
            case Op::Select: return [args = std::move(args)] { return args[0]().integer != 0 ? args[1]() : args[2](); };
            case Op::And:
                return [args = std::move(args)] {
                    return Value{args[0]().integer != 0 && args[1]().integer != 0 ? 1 : 0};
                };
            case Op::Or:
                return [args = std::move(args)] {
                    return Value{args[0]().integer != 0 || args[1]().integer != 0 ? 1 : 0};
                };
            default:
                return [args = std::move(args), expr, type] {
                    const Value first = args[0]();
                    const Value second = args.size() > 1 ? args[1]() : Value();
                    return located_at(expr->where, [&] { return apply(expr->op, type, first, second); });
                };
        }
    }

    Action compile_assignment(const Expr& target, const Expr& value) {
        return [set = compile_write(target), get = compile(value)] { set(get()); };
    }

    Action compile_argument_update(const Instruction& instruction) {
        const Expr best = typer_.cell(instruction.targets[0]);
        const Expr best_index = typer_.cell(instruction.targets[1]);
        return [&value = slots_[best->name].value, &index = slots_[best_index->name].value, type = type_of(best),
                index_type = type_of(best_index),
                better = instruction.step().reduction == ir::Reduction::ArgMax ? Op::Greater : Op::Less,
                next_value = compile(typer_.value_as(instruction.values[0], type_of(best))),
                next_index = compile(typer_.value_as(instruction.values[1], type_of(best_index)))] {
            const Value candidate = next_value();
            const Value at = next_index();
            const bool wins_tie = apply(Op::Equal, type, candidate, value).integer != 0 &&
                                  apply(Op::Less, index_type, at, index).integer != 0;
            if (apply(better, type, candidate, value).integer == 0 && !wins_tie) return;
            value = candidate;
            index = at;
        };
    }

    Action compile_tuple_update(const Instruction& instruction) {
        std::vector<Expr> so_far;
        std::vector<Expr> next;
        std::vector<Setter> setters;
        for (const auto& target : instruction.targets) {
            so_far.push_back(typer_.cell(target));
            next.push_back(cast(instruction.values[next.size()], type_of(so_far.back())));
            setters.push_back(compile_write(so_far.back()));
        }
        std::vector<Evaluator> results;
        for (const auto& result : combined(instruction, so_far, next))
            results.push_back(compile(typer_.value_as(result, type_of(so_far[results.size()]))));
        return [setters, results, values = std::vector<Value>(results.size())]() mutable {
            for (std::size_t i = 0; i < values.size(); ++i) values[i] = results[i]();
            for (std::size_t i = 0; i < values.size(); ++i) setters[i](values[i]);
        };
    }

    std::vector<Action> compile_actions(const Instruction& instruction) {
        if (instruction.kind == Instruction::Kind::Update && instruction.step().combiner)
            return {compile_tuple_update(instruction)};
        if (instruction.kind == Instruction::Kind::Update && instruction.targets.size() > 1)
            return {compile_argument_update(instruction)};
        std::vector<Action> actions;
        for (std::size_t i = 0; i < instruction.targets.size() && instruction.kind != Instruction::Kind::Finish; ++i) {
            const Expr target = typer_.cell(instruction.targets[i]);
            const Expr value =
                instruction.kind == Instruction::Kind::Start ? typer_.start_value(instruction, i, type_of(target))
                : instruction.kind == Instruction::Kind::Update
                    ? typer_.fold(instruction.step().reduction, instruction.targets[i], instruction.values[i])
                    : typer_.value_as(instruction.values[i], type_of(target));
            actions.push_back(compile_assignment(target, value));
        }
        return actions;
    }

    Action compile_statement(const Instruction& instruction) {
        std::vector<Expr> conditions = {ir::to_expr(instruction.domain)};
        for (const auto& predicate : instruction.predicates) conditions.push_back(typer_.condition(predicate));
        return [runs = compile(ir::conjunction(conditions)), actions = compile_actions(instruction)] {
            if (runs().integer == 0) return;
            for (const auto& action : actions) action();
        };
    }

    /// They hold every iteration of each instruction inside, which then tests its own domain.
    std::pair<ir::Bounds, ir::Stride> iterations_of_loop(const LoopNode& loop, const NameSet& open) const {
        NameSet written;
        const auto members = instructions_in(loop);
        for (const std::size_t member : members)
            for (const auto& target : kernel_.instructions[member].targets) written.insert(target->name);
        const auto is_known = [&](const std::string& name) {
            return open.contains(name) || (!kernel_.inames.contains(name) && !written.contains(name));
        };
        Set iterations = Set::empty();
        for (const std::size_t member : members)
            iterations = (iterations | kernel_.instructions[member].domain.onto(is_known)).simplified();
        ir::Bounds bounds = ir::bounds_of(iterations, loop.iname);
        if (!bounds.low || !bounds.high)
            Refusal(kernel_.inames.at(loop.iname).where,
                    cat("the length of the loop over '{}' is not known where it starts", loop.iname))
                .help("the temporaries that bound it must be set outside it")
                .raise();
        return {bounds, stride_of(kernel_, members, loop.iname, is_known)};
    }

    Action compile(const LoopNode& node, NameSet open) {
        if (node.kind == LoopNode::Kind::Statement) {
            const Instruction& instruction = kernel_.instructions[node.index];
            return located_at(instruction.where, [&] { return compile_statement(instruction); });
        }
        if (node.kind == LoopNode::Kind::Loop) open.insert(node.iname);
        std::vector<Action> children = mapped(node.body, [&](const auto& child) { return compile(child, open); });
        Action body = [children = std::move(children)] {
            for (const auto& child : children) child();
        };
        if (node.kind != LoopNode::Kind::Loop) return body;
        const auto [bounds, stride] = iterations_of_loop(node, open);
        const auto exit = exit_of(kernel_, node);
        std::vector<Expr> conditions;
        if (exit) conditions = {ir::to_expr(exit->points)};
        for (const auto& predicate : exit ? exit->predicates : std::vector<Expr>())
            conditions.push_back(typer_.condition(predicate));
        return
            [body = std::move(body), goes_on = exit ? compile(ir::conjunction(conditions)) : Evaluator(),
             low = compile_index(stride.first_from(bounds.low)), high = compile_index(bounds.high),
             step = exit && exit->is_endless ? 0 : stride.step, &index = counters_[node.iname], &stop = stop_flag()] {
                const Exact last = high();
                for (index = low(); index <= last && (!goes_on || goes_on().integer != 0); index += step) {
                    check_interruption(stop);
                    body();
                }
            };
    }

    const ir::Kernel& kernel_;
    const Inputs& inputs_;
    ir::Typer typer_;
    ir::Values sizes_;
    std::map<std::string, Slot> slots_;      ///< Scalars.
    std::map<std::string, Exact> counters_;  ///< Inames.
    std::map<std::string, SparseArray> temporaries_;
    std::map<std::string, std::vector<Value>> tables_;
};

}  // namespace

void interpret(const ir::Kernel& kernel, const Inputs& inputs) {
    as_guest([&] { Interpreter(kernel, inputs).run(); });
}

}  // namespace polyc::interp
