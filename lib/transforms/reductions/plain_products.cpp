#include "transforms/reductions/plain_products.h"

#include "ir/accesses.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"
#include "transforms/reductions/speculation.h"

namespace polyc::transforms {
namespace {

/// A term as `left * right`, and what is then left to do to the sum.
struct PlainProduct {
    std::vector<Expr> factors;
    /// Each is a Multiply or a Divide, with its second operand.
    std::vector<std::pair<Op, Expr>> scales;
};

class ProductFinder {
  public:
    ProductFinder(const ir::Kernel& typed, const std::string& accumulator)
        : kernel_(typed),
          typer_(typed, Type::I32),
          steps_(steps_of(typed, accumulator)),
          sums_(known_type(typed.variable(accumulator).type)) {}

    /// Nothing if the term is plain already, or cannot be made so.
    std::optional<PlainProduct> run() {
        const Instruction& update = kernel_.instructions[steps_.update];
        if (update.step().reduction != ir::Reduction::Sum || update.step().combiner ||
            !kernel_.instructions[steps_.start].values.empty() || (sums_ != Type::F32 && sums_ != Type::I32))
            return std::nullopt;
        const Expr term = inline_rules(update.values[0]);
        take_apart(term);
        std::vector<Expr>& factors = found_.factors;
        if (factors.size() != 2) return std::nullopt;
        // A float of 16 bits holds each value of 8 bits.
        for (const std::size_t side : {0, 1})
            if (const Type other = type_of(factors[1 - side]);
                size_of(type_of(factors[side])) == 1 && is_float(other) && size_of(other) == 2)
                factors[side] = ir::make({.op = Op::Cast, .type = other, .args = {factors[side]}});
        const Type type = type_of(factors[0]);
        const bool suits =
            type == type_of(factors[1]) && (sums_ == Type::F32 ? is_narrow_float(type) : type == Type::I8);
        return suits && !same(term, make(Op::Multiply, factors)) ? std::optional(found_) : std::nullopt;
    }

  private:
    Type type_of(const Expr& value) const { return typer_.type_of(value); }

    bool is_scale(const Expr& part) const {
        const auto is_loop = [&](const std::string& name) { return contains(steps_.loops, name); };
        return sums_ == Type::F32 && !any_of(variables_in(part), is_loop) &&
               is_harmless(kernel_, part, kernel_.instructions[steps_.finish].domain & kernel_.context());
    }

    void take_apart(const Expr& part) {
        const bool is_like_sums = type_of(part) == sums_;
        if (is_scale(part)) {
            found_.scales.emplace_back(Op::Multiply, part);
        } else if (is_like_sums && part->op == Op::Multiply) {
            for (const Expr& factor : part->args) take_apart(factor);
        } else if (is_like_sums && part->op == Op::Divide && is_scale(part->args[1])) {
            take_apart(part->args[0]);
            found_.scales.emplace_back(Op::Divide, part->args[1]);
        } else if (is_like_sums && part->op == Op::Cast && size_of(type_of(part->args[0])) <= size_of(sums_) &&
                   (type_of(part->args[0]) == sums_ || size_of(type_of(part->args[0])) <= 2)) {
            take_apart(part->args[0]);
        } else {
            found_.factors.push_back(part);
        }
    }

    const ir::Kernel& kernel_;
    ir::Typer typer_;
    ReductionSteps steps_;
    Type sums_;
    PlainProduct found_;
};

std::optional<PlainProduct> find_plain_product(const ir::Kernel& typed, const std::string& accumulator) {
    const auto is_step = [&](const Instruction& one) { return one.writes(accumulator); };
    if (std::ranges::count_if(typed.instructions, is_step) != 3) return std::nullopt;
    return ProductFinder(typed, accumulator).run();
}

void scale_reads(ir::Kernel& kernel, const std::string& accumulator, const PlainProduct& product) {
    const auto scaled = [&](Expr node) {
        if (node->op != Op::Element || node->name != accumulator) return node;
        for (const auto& [op, scale] : product.scales) node = make(op, {node, scale});
        return node;
    };
    for (Instruction& reader : kernel.instructions)
        if (!reader.writes(accumulator) && variables_read(reader).contains(accumulator))
            // A rule's parameters could capture the names in a scale.
            rewrite_reads(reader, [&](const Expr& value) { return rewrite(inline_rules(value), scaled); });
}

void expose_products(ir::Kernel& kernel, const Call& call) {
    ir::Kernel typed = kernel;
    infer_types(typed, Type::I32);
    bool has_changed = false;
    for (const auto& name : reductions_in(kernel, Selection(kernel, call.text("within")))) {
        const auto product = find_plain_product(typed, name);
        if (!product) continue;
        for (ir::Kernel* each : {&kernel, &typed}) {
            each->instructions[steps_of(*each, name).update].values = {make(Op::Multiply, product->factors)};
            if (!product->scales.empty()) scale_reads(*each, name, *product);
        }
        has_changed = true;
    }
    if (!has_changed)
        Refusal({}, "no sum has terms that could become plain products of two narrow factors, and are not yet")
            .help("any further factor must be the same for all terms, and be made of inputs")
            .raise();
}

const Declaration declared_expose_products(
    "expose_products(within: text = None)", expose_products,
    "Brings the terms of sums to the form that the tensor cores take, a product of two factors of one narrow type.");

}  // namespace

bool hides_product(const ir::Kernel& typed, const std::string& accumulator) {
    return find_plain_product(typed, accumulator).has_value();
}

}  // namespace polyc::transforms
