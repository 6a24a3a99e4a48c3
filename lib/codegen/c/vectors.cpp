#include "codegen/c/expressions.h"

#include "codegen/c/passes/passes.h"
#include "codegen/c/passes/simd.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// A comparison of vectors gives -1 or 0 in each lane, in integers of its operands' size.
Type mask_type(Type type) {
    return size_of(type) == 8 ? Type::I64 : Type::I32;
}

bool has_part(const Expr& expr, const std::function<bool(const Expr&)>& predicate) {
    return predicate(expr) || any_of(expr->args, [&](const Expr& arg) { return has_part(arg, predicate); });
}

/// Subscripts are proved to be in range whatever such a condition says, since no proof can look at data.
bool is_all_data(const Expr& condition) {
    if (condition->op == Op::And || condition->op == Op::Or || condition->op == Op::Not)
        return all_of(condition->args, is_all_data);
    return has_node(condition, Op::Element);
}

/// Whether the lanes in which `condition` rules an expression out can compute it too.
bool is_harmless(const Expr& expr, const Expr& condition) {
    const bool may_load = is_all_data(condition);
    return !has_part(expr, [&](const Expr& node) {
        const bool divides = (node->op == Op::FloorDivide || node->op == Op::Modulo) &&
                             (node->args[1]->op != Op::Integer || node->args[1]->integer == 0);
        return divides || node->op == Op::InRange || node->op == Op::Checked ||
               (node->op == Op::Element && !node->args.empty() && !may_load);
    });
}

/// `print` leaves a scalar what all lanes share, which C's operators then spread. `vector` always gives a vector.
class VectorPrinter : InfixPrinter {
  public:
    VectorPrinter(const For& loop, CExpressions& scalars)
        : InfixPrinter(scalars.ranges), scalars_(scalars), lane_(loop.iname), lanes_(loop.end->integer) {}

    std::optional<std::string> statement(const Assign& assign) {
        static const std::map<ir::Reduction, std::string_view> combinations = {{ir::Reduction::Sum, "sum"},
                                                                               {ir::Reduction::Product, "product"},
                                                                               {ir::Reduction::Min, "lowest"},
                                                                               {ir::Reduction::Max, "highest"}};
        const auto distances = distances_of(assign.target);
        const auto reduction = are_spaced_by(distances, 0) ? reduction_step(assign) : std::nullopt;
        if (!reduction && !are_spaced_by(distances, 1)) return std::nullopt;
        const ir::Reduction kind = reduction.value_or(ir::Reduction::Sum);
        const Expr& value = reduction ? assign.value->args[1] : assign.value;
        const auto whole = varies(value) ? try_vector(value) : vector(value);
        if (!whole) return std::nullopt;
        if (!reduction) return cat("{} = {};", consecutive(assign.target).text, whole->text);

        const Type type = type_in_c(assign.target);
        const std::string target = scalars_(assign.target);
        const std::string combined = apply(type, combinations.at(kind), {*whole}).text;
        if (kind == ir::Reduction::Sum || kind == ir::Reduction::Product)
            return cat("{} {}= {};", target, operator_symbol(assign.value->op), combined);
        return cat("{0} = {1}_{2}({0}, {3});", target, type_name(type), to_string(kind), combined);
    }

  private:
    std::string vector_type(Type type) const { return cat("{}x{}", type_name(type), lanes_); }

    bool varies(const Expr& expr) {
        if (expr->args.empty()) return expr->op == Op::Variable && expr->name == lane_;
        if (const auto known = varying_.find(expr); known != varying_.end()) return known->second;
        return varying_[expr] = any_of(expr->args, [&](const Expr& arg) { return varies(arg); });
    }

    std::optional<std::vector<std::int64_t>> distances_of(const Expr& cell) const {
        return lane_distances(scalars_.kernel(), cell, lane_, lanes_, ranges);
    }

    std::string in_lane(const Expr& cell, std::int64_t lane) {
        return scalars_(simplify_subscripts(substitute(cell, {{lane_, ir::integer(lane)}}), ranges));
    }

    Text apply(Type type, std::string_view function, const std::vector<Text>& args) const {
        return {
            cat("{}_{}({})", vector_type(type), function, join(args, ", ", [](const Text& arg) { return arg.text; }))};
    }

    Text helper(std::string_view function, const std::vector<Expr>& args) {
        const std::vector<Text> vectors = mapped(args, [&](const auto& arg) { return vector(arg); });
        return apply(type_in_c(args[0]), function, vectors);
    }

    Text converted(const Text& value, Type from, Type to) const {
        return from == to ? value : apply(to, "from_" + vector_type(from), {value});
    }

    Text each_lane(Type type, const std::string& scalar) {
        return {cat("POLYC_EACH_LANE({}, {}, {})", vector_type(type), scalars_.name(lane_), scalar)};
    }

    Text print(const Expr& expr) override {
        if (!varies(expr)) return scalars_.print(expr);
        const auto whole = try_vector(expr);
        return whole ? *whole : each_lane(type_in_c(expr), scalars_(expr));
    }

    Text vector(const Expr& expr) {
        return varies(expr) ? print(expr) : apply(type_in_c(expr), "splat", {print(expr)});
    }

    Text consecutive(const Expr& cell) { return apply(type_in_c(cell), "at", {{in_lane(cell, 0)}}); }

    /// The cells as `type`, which is theirs or one that they convert to.
    std::optional<Text> load(const Expr& cell, Type type) {
        const Type stored = type_in_c(cell);
        const auto distances = distances_of(cell);
        if (!distances) return look_up(cell, type);
        if (are_spaced_by(distances, 1)) return converted(consecutive(cell), stored, type);
        // Lanes that share cells, or run backwards, take them from one short load.
        const auto lowest = std::min_element(distances->begin(), distances->end());
        const std::int64_t cells = *std::max_element(distances->begin(), distances->end()) - *lowest + 1;
        if (cells != std::ssize(std::set(distances->begin(), distances->end()))) return std::nullopt;
        const Text loaded =
            apply(stored, "load_first", {{"&" + in_lane(cell, lowest - distances->begin())}, {cat("{}", cells)}});
        return apply(type, "shuffle",
                     {converted(loaded, stored, type),
                      {join(*distances, ", ", [&](std::int64_t distance) { return cat("{}", distance - *lowest); })}});
    }

    std::optional<Text> look_up(const Expr& cell, Type type) {
        const auto& variables = scalars_.kernel().variables;
        const auto table = variables.find(cell->name);
        if (table == variables.end() || cell->args.size() != 1 || !table->second.argument().strides.empty() ||
            cell->args[0]->type != Type::I32)
            return std::nullopt;
        const Type stored = type_in_c(cell);
        const Expr& extent = table->second.shape[0];
        const bool fits_registers =
            size_of(stored) == 4 && (is_integer(extent, lanes_) || is_integer(extent, 2 * lanes_));
        std::vector<Text> args = {{scalars_.name(cell->name)}, vector(cell->args[0])};
        if (fits_registers) args.push_back({to_string(extent)});
        return converted(apply(stored, fits_registers ? "look_up" : "gather", args), stored, type);
    }

    Text mask(const Expr& condition, Type type) {
        const auto& args = condition->args;
        const Op op = condition->op;
        if (!varies(condition)) return apply(type, "splat", {{"-" + scalars_.atom(condition)}});
        if (condition->type && is_comparison(op)) {
            const Type compared = mask_type(type_in_c(args[0]));
            const Text raw = {cat("({})({})", vector_type(compared), plain_operator(condition).text), Unary};
            return converted(raw, compared, type);
        }
        if (condition->type && op == Op::Not) return {"~" + mask(args[0], type).within(Unary), Unary};
        const bool is_lazy = op == Op::And || op == Op::Or;
        if (condition->type && (is_lazy ? is_harmless(args[1], args[0]) : op >= Op::BitAnd && op <= Op::BitXor)) {
            const std::string_view symbol = op == Op::And ? "&" : op == Op::Or ? "|" : operator_symbol(op);
            return {cat("{} {} {}", mask(args[0], type).within(Unary), symbol, mask(args[1], type).within(Unary)),
                    Bitwise};
        }
        return each_lane(type, "-" + scalars_.atom(condition));
    }

    std::optional<Text> selection(const Expr& expr) {
        const auto& args = expr->args;
        const Type type = type_in_c(expr);
        if (!varies(args[0])) {
            // To GCC, cells in memory have another type than a vector in a register, and the arms must agree.
            const auto arm = [&](const Expr& value) {
                return cat("({}){}", vector_type(type), vector(value).within(Unary));
            };
            return Text{cat("{} ? {} : {}", operand(args[0], LogicalOr), arm(args[1]), arm(args[2])), Conditional};
        }
        if (size_of(type) < 4 || !is_harmless(args[1], args[0]) || !is_harmless(args[2], args[0])) return std::nullopt;
        return apply(type, "select", {mask(args[0], mask_type(type)), vector(args[1]), vector(args[2])});
    }

    std::optional<Text> conversion(const Expr& expr) {
        const Type type = type_in_c(expr);
        const Expr& value = expr->args[0];
        const Type from = type_in_c(value);
        if (value->op == Op::Variable) return converted(apply(Type::I32, "lane_numbers", {}), Type::I32, type);
        if (is_rounded_product(expr)) return helper("rounded", {value});
        if (!value->type || (is_narrow_float(type) && from != Type::F32)) return std::nullopt;
        if (from == Type::Bool)
            return converted({"-" + mask(value, Type::I32).within(Tightest), Unary}, Type::I32, type);
        if (is_float(from) && is_integer(type) && size_of(type) < 4)
            return converted(converted(vector(value), from, Type::I32), Type::I32, type);
        if (value->op == Op::Element)
            if (auto loaded = load(value, type)) return loaded;
        return converted(vector(value), from, type);
    }

    std::optional<Text> function(const Expr& expr) {
        const std::string& name = expr->name;
        if (name == ir::bit_cast.name)
            return Text{cat("({}){}", vector_type(type_in_c(expr)), vector(expr->args[0]).within(Unary)), Unary};
        if (name == "fabs" || name == "fmin" || name == "fmax") return helper(name.substr(1), expr->args);
        return ir::function_arity(name) ? std::optional(helper(name, expr->args)) : std::nullopt;
    }

    /// Partial results, the only arrays that the kernel does not have, start from an infinity and never become NaN.
    Text extreme(const Expr& expr) {
        const Expr& so_far = expr->args[0];
        if (so_far->op == Op::Element && !scalars_.kernel().variables.contains(so_far->name))
            return helper(expr->op == Op::Minimum ? "lower" : "higher", {expr->args[1], so_far});
        return helper(expr->op == Op::Minimum ? "min" : "max", expr->args);
    }

    std::optional<Text> shift(const Expr& expr) {
        const auto& args = expr->args;
        const bool has_like_count = args[1]->op == Op::Integer || args[1]->type == args[0]->type;
        if (!has_like_count || !has_plain_count(expr, type_in_c(expr))) return std::nullopt;
        return Text{cat("{} {} {}", vector(args[0]).within(Unary), operator_symbol(expr->op), operand(args[1], Unary)),
                    Bitwise};
    }

    /// Of an expression that varies.
    std::optional<Text> try_vector(const Expr& expr) {
        const auto& args = expr->args;
        if (!expr->type || expr->type == Type::Bool) return std::nullopt;
        switch (expr->op) {
            case Op::Element: return load(expr, type_in_c(expr));
            case Op::Cast: return conversion(expr);
            case Op::Select: return selection(expr);
            case Op::Call: return function(expr);
            case Op::Minimum:
            case Op::Maximum: return extreme(expr);
            case Op::ShiftLeft:
            case Op::ShiftRight: return shift(expr);
            case Op::FloorDivide:
            case Op::Modulo: return args[1]->op == Op::Integer ? plain_division(expr) : std::nullopt;
            case Op::Power:
                if (const auto exponent = small_exponent(expr))
                    return apply(type_in_c(expr), "small_power", {vector(args[0]), {cat("{}", *exponent)}});
                return std::nullopt;
            default: return plain_operator(expr);
        }
    }

    CExpressions& scalars_;
    const std::string& lane_;
    std::int64_t lanes_;
    std::map<Expr, bool> varying_;
};

}  // namespace

std::optional<std::string> print_simd_loop(const For& loop, CExpressions& scalars) {
    return VectorPrinter(loop, scalars).statement(std::get<Assign>(loop.body[0].action));
}

}  // namespace polyc::codegen
