#include "driver/variants/schedules.h"

#include <bit>
#include <span>

#include "ir/index_math.h"
#include "parse/constants.h"
#include "support/integers.h"

namespace polyc::driver {
namespace {

/// Thrown at a parameter or a type that has no value yet.
struct Unknown {
    Expr name;
};

class Evaluator {
  public:
    Evaluator(const ir::Kernel& kernel, const Scalars& scalars, const std::map<std::string, Layout>& layouts,
              const Target& target)
        : kernel_(kernel), scalars_(scalars), layouts_(layouts), target_(target) {}

    void define(const parse::ScheduleLine& line, const Expr& defined) {
        if (kernel_.variables.contains(line.name) || kernel_.type_variables.contains(line.name) ||
            lets_.contains(line.name))
            refuse(line.where, cat("'{}' already has a meaning", line.name));
        lets_[line.name] = defined;
    }

    /// Defines a knob. Its value is empty if the wanted one is not among its options.
    Knob turn(const parse::ScheduleLine& line, const KnobValues& wanted) {
        const auto wish = wanted.find(line.name);
        Knob knob{line.name};
        Expr chosen;
        for (const auto& listed : line.value->args) {
            Expr option;
            try {
                option = value(listed);
            } catch (const Unknown&) {
                // Compiling ahead of a launch needs only the default.
                if (knob.options.empty()) throw;
                continue;
            }
            const std::string spelling = to_string(option);
            add_once(knob.options, spelling);
            if (!chosen && (wish == wanted.end() || wish->second == spelling)) chosen = option;
        }
        if (!chosen) return knob;
        define(line, chosen);
        knob.value = to_string(chosen);
        return knob;
    }

    bool truth(const Expr& expr) const { return whole(expr) != 0; }

    /// A literal, at the place of `expr`.
    Expr value(const Expr& expr) const {
        Expr result = unplaced(expr);
        const Location& at = result->where;
        if (at.source == expr->where.source && at.begin == expr->where.begin && at.end == expr->where.end)
            return result;
        return with(result, &ir::Node::where, expr->where);
    }

  private:
    /// Each call with a new size comes here, so what no message will point to is not copied to give it a place.
    Expr unplaced(const Expr& expr) const {
        return located_at(expr->where, [&] { return compute(expr); });
    }

    static Expr text(std::string_view value) { return ir::make({.op = Op::String, .name = std::string(value)}); }

    std::int64_t whole(const Expr& expr) const {
        const Expr result = unplaced(expr);
        if (result->op != Op::Integer && result->op != Op::Boolean)
            refuse(expr->where, cat("expected an integer, not {}", to_string(result)));
        return result->integer;
    }

    Type type_of(const Expr& name) const {
        const auto array = kernel_.variables.find(name->name);
        if (name->op == Op::Variable && array != kernel_.variables.end()) {
            if (const auto& type = array->second.type) return *type;
            throw Unknown{name};
        }
        const auto type = parse_type(value(name)->name);
        if (!type) refuse(name->where, "expected a type, a type variable or an argument");
        return *type;
    }

    Expr named(const Expr& name) const {
        const std::string& word = name->name;
        if (lets_.contains(word)) return lets_.at(word);
        if (const auto scalar = scalars_.find(word); scalar != scalars_.end()) return scalar->second;
        if (const auto shared = kernel_.type_variables.find(word); shared != kernel_.type_variables.end()) {
            if (const auto& type = shared->second.type) return text(type_name(*type));
            throw Unknown{name};
        }
        if (contains(kernel_.arguments, word) && !kernel_.variable(word).is_array) throw Unknown{name};
        if (word == "device") return text(target_.is_cpu() ? "cpu" : "cuda");
        if (word == "vector_bytes") return ir::integer(target_.vector_bytes());
        if (word == "sm") return ir::integer(target_.number());
        if (word == "shared_bytes") return ir::integer(target_.most_shared_bytes());
        if (word == "None") return ir::make({.op = Op::None});
        if (const auto type = parse_type(word)) return text(type_name(*type));
        Refusal refusal(name->where, cat("'{}' is neither a scalar argument nor defined by 'let'", word));
        if (word == "cpu" || word == "cuda") refusal.help(cat("a device's name is a string: \"{}\"", word)).raise();
        if (kernel_.has_name(word)) refusal.help(cat("a call takes names as strings: \"{}\"", word)).raise();
        if (word == kernel_.name) refusal.help("a call leaves out its first argument, the kernel").raise();
        std::vector<std::string> known = keys(lets_);
        append(known, kernel_.arguments);
        refusal.suggest(word, known).raise();
    }

    const ir::Variable& array_named(const Expr& name) const {
        if (name->op != Op::Variable || !contains(kernel_.arguments, name->name) ||
            !kernel_.variable(name->name).is_array)
            Refusal(name->where, "expected the name of an array argument, without quotes")
                .suggest(name->name, kernel_.arguments)
                .raise();
        return kernel_.variable(name->name);
    }

    /// In cells.
    std::int64_t stride_of(const ir::Variable& array, std::size_t axis, const Location& where) const {
        if (array.argument().has_declared_strides) return length_of(array.argument().strides[axis], where);
        const auto passed = layouts_.find(array.name);
        if (passed != layouts_.end() && !passed->second.strides.empty()) return passed->second.stride(axis);
        std::int64_t cells = 1;
        while (++axis < array.shape.size())
            cells = checked_multiply(
                cells, passed != layouts_.end() ? passed->second.shape[axis] : length_of(array.shape[axis], where));
        return cells;
    }

    std::int64_t length_of(const Expr& extent, const Location& where) const {
        ir::Values sizes;
        for (const auto& name : variables_in(extent)) sizes[name] = whole(ir::variable(name, where));
        return evaluate(extent, sizes).value_or(0);
    }

    Expr stride(const Expr& call) const {
        const ir::Variable& array = array_named(call->args[0]);
        const auto rank = static_cast<std::int64_t>(array.shape.size());
        const std::int64_t axis = whole(call->args[1]);
        if (axis < -rank || axis >= rank)
            refuse(call->args[1]->where,
                   cat("'{}' has {} {}, so it has no axis {}", array.name, rank, rank == 1 ? "axis" : "axes", axis));
        return ir::integer(stride_of(array, static_cast<std::size_t>(axis < 0 ? axis + rank : axis), call->where));
    }

    /// Whether every row starts at a multiple of so many bytes.
    Expr aligned(const Expr& call) const {
        const ir::Variable& array = array_named(call->args[0]);
        const std::int64_t bytes = whole(call->args[1]);
        if (bytes < 1 || bytes > Layout().alignment || !is_power_of_two(bytes))
            refuse(call->args[1]->where, "an alignment is 1, 2, 4, 8 or 16 bytes");
        const auto passed = layouts_.find(array.name);
        if (passed != layouts_.end() && passed->second.alignment < bytes) return ir::boolean(false);
        const bool is_dense = passed == layouts_.end() || passed->second.strides.empty();
        // In a dense array, the other strides are multiples of the rows'.
        const std::size_t first = is_dense && array.shape.size() > 2 ? array.shape.size() - 2 : 0;
        for (std::size_t axis = first; axis + 1 < array.shape.size(); ++axis) {
            const auto cell = static_cast<std::int64_t>(size_of(type_of(call->args[0])));
            if (stride_of(array, axis, call->where) % bytes * cell % bytes != 0) return ir::boolean(false);
        }
        return ir::boolean(true);
    }

    Expr call(const Expr& expr) const {
        const auto& args = expr->args;
        const auto is = [&](std::string_view name, std::size_t count) {
            return expr->name == name && args.size() == count;
        };
        if (expr->name == "dict" && all_of(args, [](const Expr& arg) { return arg->op == Op::Keyword; })) {
            std::vector<Expr> entries;
            for (const auto& arg : args) append(entries, std::vector{text(arg->name), value(arg->args[0])});
            return make(Op::Dict, std::move(entries));
        }
        if (is("sizeof", 1)) return ir::integer(static_cast<std::int64_t>(size_of(type_of(args[0]))));
        if (is("stride", 2)) return stride(expr);
        if (is("aligned", 2)) return aligned(expr);
        if (is("cdiv", 2)) return ir::integer(ceil_divide(whole(args[0]), whole(args[1])));
        if (is("pow2_ceil", 1)) {
            const std::int64_t least = std::max<std::int64_t>(whole(args[0]), 1);
            return ir::integer(is_power_of_two(least) ? least
                                                      : checked_multiply(2, static_cast<std::int64_t>(std::bit_floor(
                                                                                static_cast<std::uint64_t>(least)))));
        }
        if (args.size() < 2 || (expr->name != "min" && expr->name != "max"))
            refuse(expr->where,
                   "a schedule can compute with sizeof(T), cdiv(a, b), pow2_ceil(a), min(a, b, ...), "
                   "max(a, b, ...), stride(array, axis) and aligned(array, bytes)");
        std::int64_t result = whole(args[0]);
        for (const auto& arg : std::span(args).subspan(1))
            result = expr->name == "min" ? std::min(result, whole(arg)) : std::max(result, whole(arg));
        return ir::integer(result);
    }

    /// A misspelt one would quietly rule its schedule out.
    void check_device_name(const Expr& comparison, const std::vector<Expr>& values) const {
        for (std::size_t side = 0; side < 2; ++side) {
            const Expr& name = comparison->args[side];
            const Expr& other = values[1 - side];
            if (name->op == Op::Variable && name->name == "device" && !lets_.contains("device") &&
                other->op == Op::String && other->name != "cpu" && other->name != "cuda")
                Refusal(other->where, cat("'device' is \"cpu\" or \"cuda\", and never {}", to_string(other)))
                    .help("emu and ref take the schedules for \"cuda\"")
                    .raise();
        }
    }

    Expr compute(const Expr& expr) const {
        switch (expr->op) {
            case Op::Integer:
            case Op::String: return expr;
            case Op::Variable: return named(expr);
            case Op::Call: return call(expr);
            case Op::Select: return unplaced(expr->args[truth(expr->args[0]) ? 1 : 2]);
            case Op::And: return ir::boolean(truth(expr->args[0]) && truth(expr->args[1]));
            case Op::Or: return ir::boolean(truth(expr->args[0]) || truth(expr->args[1]));
            case Op::Not: return ir::boolean(!truth(expr->args[0]));
            case Op::Element: refuse(expr->where, "a schedule cannot read arrays");
            default: break;
        }
        const bool is_arithmetic = expr->op >= Op::Negate && expr->op <= Op::BitXor;
        const std::vector<Expr> args =
            mapped(expr->args, [&](const Expr& arg) { return is_arithmetic ? unplaced(arg) : value(arg); });
        if (is_comparison(expr->op)) check_device_name(expr, args);
        const auto is_whole = [](const Expr& arg) { return arg->op == Op::Integer || arg->op == Op::Boolean; };
        if (is_comparison(expr->op) && all_of(args, is_whole))
            return ir::boolean(ir::apply_operator(expr->op, args[0]->integer, args[1]->integer) == 1);
        if ((expr->op == Op::Equal || expr->op == Op::NotEqual) && args[0]->op == args[1]->op)
            return ir::boolean(same(args[0], args[1]) == (expr->op == Op::Equal));
        Expr result = parse::fold_constants(args == expr->args ? expr : with_args(expr, args));
        if (result->op < Op::Negate || result->op > Op::NotEqual) return result;
        Refusal refusal(expr->where, cat("cannot compute {}", to_string(result)));
        if (expr->op == Op::Divide) refusal.help("'//' divides integers");
        refusal.raise();
    }

    const ir::Kernel& kernel_;
    const Scalars& scalars_;
    const std::map<std::string, Layout>& layouts_;
    Target target_;
    std::map<std::string, Expr> lets_;
};

}  // namespace

EvaluatedSchedule evaluate_schedule(const parse::ScheduleSyntax& schedule, const ir::Kernel& kernel,
                                    const Scalars& scalars, const std::map<std::string, Layout>& layouts,
                                    const KnobValues& wanted, const Target& target) {
    using Kind = parse::ScheduleLine::Kind;
    Evaluator evaluator(kernel, scalars, layouts, target);
    EvaluatedSchedule result;
    const auto object = [&](const Location& where, const std::string& reason) {
        return EvaluatedSchedule{.objection = diagnose(Diagnostic::Severity::Error, where,
                                                       cat("the schedule '{}' {}", schedule.name.text, reason)),
                                 .knobs = result.knobs};
    };
    try {
        for (const auto& line : schedule.lines) {
            if (line.kind == Kind::Let) evaluator.define(line, evaluator.value(line.value));
            if (line.kind == Kind::Tune && result.knobs.emplace_back(evaluator.turn(line, wanted)).value.empty())
                return object(line.where, cat("has no value {} for '{}'", wanted.at(line.name), line.name));
            if (line.kind == Kind::When && !evaluator.truth(line.value))
                return object(line.where, cat("needs {}", to_string(line.value)));
            if (line.kind != Kind::Call) continue;
            auto args = mapped(line.value->args, [&](const Expr& arg) { return evaluator.value(arg); });
            result.calls.push_back(with_args(line.value, std::move(args)));
        }
    } catch (const Unknown& unknown) {
        return object(unknown.name->where, cat("depends on '{}', which is not given", unknown.name->name));
    }
    return result;
}

}  // namespace polyc::driver
