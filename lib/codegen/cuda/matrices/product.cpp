#include "codegen/cuda/matrices/product.h"

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"

namespace polyc::codegen {
namespace {

using ir::Expr;
using ir::Op;

bool uses(const Expr& expr, const std::string& iname) {
    return variables_in(expr).contains(iname);
}

std::vector<Expr> summands_of(const Expr& value) {
    if (value->op != Op::Add) return {value};
    std::vector<Expr> summands = summands_of(value->args[0]);
    append(summands, summands_of(value->args[1]));
    return summands;
}

class ProductMatcher {
  public:
    ProductMatcher(std::size_t update, FixedLoops loops, std::string terms, const Scope& scope)
        : state_(scope.state()), index_(update), loops_(std::move(loops)), terms_(std::move(terms)) {
        product_.update = &state_.kernel.instructions[update];
    }

    /// The typed summands of a term.
    std::vector<Expr> summands() const {
        require_plain_sum();
        const ir::Instruction& update = *product_.update;
        return summands_of(state_.typer.value_as(update.values[0], type_of(state_.typer.cell(update.targets[0]))));
    }

    Product run(const Expr& summand) {
        match_factors(summand);
        match_threads();
        check_reach(product_.left, true);
        check_reach(product_.right, false);
        match_terms();
        match_columns();
        match_rows();
        for (const auto& loop : loops_) {
            const bool is_left = uses(product_.left, loop.iname);
            (is_left == uses(product_.right, loop.iname) ? product_.shared_steps
             : is_left                                   ? product_.left_steps
                                                         : product_.right_steps)
                .push_back(loop);
        }
        return product_;
    }

  private:
    [[noreturn]] void refuse_because(const std::string& reason, const std::string& remedy) const {
        Refusal(state_.kernel.inames.at(terms_).tagged_at,
                cat("the sum over '{}' does not fit the tensor cores: {}", terms_, reason))
            .note(product_.update->where, "this is the sum")
            .help(remedy)
            .raise();
    }

    [[noreturn]] void refuse_level(const std::string& reason) const {
        refuse_because(reason, R"(end the levels of the rows in (2, "ilp"), (8, "l.1"), and those of the columns in )"
                               R"((4, "l.0"), (2, "vec"))");
    }

    bool is_tf32(const Expr& value) const {
        if (value->op != Op::Element) return (value->op == Op::Call && value->name == "tf32") || is_integer(value, 0);
        return state_.kernel.variable(value->name).role == ir::Variable::Role::Derived &&
               all_of(state_.kernel.instructions, [&](const ir::Instruction& fill) {
                   return !fill.writes(value->name) || is_tf32(inline_rules(fill.values[0]));
               });
    }

    /// Without the conversion to the type of the sums. A float only goes as TF32 where the kernel has rounded it.
    Expr as_factor(const Expr& typed) const {
        const Expr& factor = typed->op == Op::Cast && typed->args[0]->type != typed->type && typed->args[0]->type &&
                                     find_factor_type(*typed->args[0]->type) != nullptr && typed->type != Type::F64
                                 ? typed->args[0]
                                 : typed;
        return factor->type == Type::F32 && !is_tf32(factor) ? nullptr : factor;
    }

    void require_plain_sum() const {
        const ir::Instruction& update = *product_.update;
        if (update.kind != ir::Instruction::Kind::Update || update.step().reduction != ir::Reduction::Sum ||
            update.step().combiner)
            refuse_because("an instruction in that loop is no sum", "give it a loop of its own, with duplicate_inames");
        const auto differs_by_thread = [&](const Expr& bound) {
            return any_of(state_.plan.accesses.at(bound->name), [&](const ir::Access& access) {
                const auto& axes = state_.plan.placements[access.instruction].axes;
                return access.is_write && std::any_of(axes.begin() + schedule::first_thread_axis, axes.end(),
                                                      [](const std::string& iname) { return !iname.empty(); });
            });
        };
        if (!update.predicates.empty() || any_of(update.bounds, differs_by_thread))
            refuse_because("data decides which terms it has",
                           "call speculate_reductions first, or multiply by a factor that is 0 instead");
    }

    void match_factors(const Expr& value) {
        product_.sum = state_.typer.cell(product_.update->targets[0]);
        if (value->op != Op::Multiply)
            refuse_because("its terms are not products of two factors", "move any other operation out of the sum");
        product_.left = as_factor(value->args[0]);
        product_.right = as_factor(value->args[1]);
        if (product_.left && product_.right && product_.left->type == product_.right->type)
            product_.factors = find_factor_type(type_of(product_.left));
        if (product_.factors == nullptr || product_.factors->sums != type_of(product_.sum))
            refuse_because(cat("both of its factors must have one of the types {}", factor_type_names()),
                           "call expose_products first, or convert a computed factor as in f16(...)");
        if (state_.plan.is_all_reduce(product_.sum->name))
            refuse_because("its terms are spread over threads",
                           "reduce over those threads afterwards, with split_reduction_outward");
    }

    /// A lane computes the left factor for its own rows, so that may come from its own registers.
    void check_reach(const Expr& factor, bool may_be_private) const {
        visit(factor, [&](const Expr& node) {
            if (node->op != Op::Element || !state_.program.written.contains(node->name)) return;
            const ir::Variable& array = state_.kernel.variable(node->name);
            const bool is_own = may_be_private && array.space == ir::AddressSpace::Private &&
                                (!uses(node, terms_) || (array.role == ir::Variable::Role::Derived &&
                                                         product_.factors->terms_in_a_register() == 2));
            if (array.space != ir::AddressSpace::Local && !is_own)
                refuse_because(cat("a lane would need values of '{}' that other threads have", node->name),
                               "stage it in local memory");
        });
    }

    void match_threads() {
        const schedule::Launch& launch = state_.function.launch;
        const auto& axes = state_.plan.placements[index_].axes;
        product_.x = axes[schedule::first_thread_axis];
        product_.y = axes[schedule::first_thread_axis + 1];
        if (product_.x.empty() || launch.threads(0) != lanes_along_x || !is_integer(launch.bases.at(product_.x), 0))
            refuse_level(cat("it needs {} threads from 0 along l.0, where the block has {}", lanes_along_x,
                             product_.x.empty() ? 0 : launch.threads(0)));
        if (product_.y.empty() || launch.threads(1) % lanes_along_y != 0 || !is_integer(launch.bases.at(product_.y), 0))
            refuse_level(cat("it needs {} threads from 0 along l.1, where the block has {}", lanes_along_y,
                             product_.y.empty() ? 0 : launch.threads(1)));
        if (const std::string& z = axes[schedule::first_thread_axis + 2];
            !z.empty() && launch.bases.at(z)->op != Op::Integer)
            refuse_level(cat("'{}' does not start at a constant", z));
        if (uses(product_.left, product_.x)) std::swap(product_.left, product_.right);
        if (uses(product_.left, product_.x)) refuse_level(cat("both factors use '{}'", product_.x));
        if (uses(product_.right, product_.y))
            refuse_level(cat("one factor uses both '{}' and '{}'", product_.x, product_.y));
    }

    /// Takes the innermost loop that `fits`, and splits off `length` of its iterations.
    std::optional<FixedLoop> take(std::int64_t length, const std::function<bool(const FixedLoop&)>& fits) {
        for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop) {
            if (loop->first != 0 || loop->length() % length != 0 || !fits(*loop)) continue;
            const FixedLoop inner{state_.new_name(loop->iname + "_within"), 0, length - 1};
            loop->last = loop->length() / length - 1;
            const Expr outer = loop->last == 0 ? ir::integer(0) : ir::variable(loop->iname);
            for (Expr* expr : {&product_.sum, &product_.left, &product_.right})
                *expr = substitute(*expr, {{loop->iname, ir::integer(length) * outer + ir::variable(inner.iname)}});
            if (loop->last == 0) loops_.erase(std::next(loop).base());
            return inner;
        }
        return std::nullopt;
    }

    void match_terms() {
        const auto term = take(product_.factors->terms, [&](const FixedLoop& loop) {
            return loop.iname == terms_ && !uses(product_.sum, loop.iname);
        });
        if (!term)
            refuse_because(cat("it must run from 0 over a multiple of {} terms", product_.factors->terms),
                           "split it by such a length, and name the inner part");
        product_.term = *term;
    }

    void match_columns() {
        const auto column = take(2, [&](const FixedLoop& loop) {
            return uses(product_.sum, loop.iname) && !uses(product_.left, loop.iname);
        });
        if (!column) refuse_level(cat("no unrolled loop gives each thread of '{}' two columns", product_.x));
        product_.column = *column;
    }

    void match_rows() {
        const auto row = take(2, [&](const FixedLoop& loop) {
            return uses(product_.sum, loop.iname) && !uses(product_.right, loop.iname);
        });
        if (!row) refuse_level(cat("no unrolled loop gives each thread of '{}' two rows", product_.y));
        product_.row = *row;
    }

    FunctionState& state_;
    std::size_t index_;
    FixedLoops loops_;  ///< Those that have no part yet.
    std::string terms_;
    Product product_;
};

}  // namespace

FixedLoops Product::all_loops() const {
    FixedLoops all = shared_steps;
    for (const auto* more : {&left_steps, &right_steps}) append(all, *more);
    append(all, FixedLoops{term, row, column});
    return all;
}

Expr Product::at(const Expr& expr, const ir::Substitution& values, const Scope& scope) const {
    return polish(substitute(expr, values), *update, scope);
}

Expr Product::strip(ir::Substitution values, const std::string& groups, const Scope& scope) const {
    const ir::Variable& sums = scope.state().kernel.variable(sum->name);
    const Expr offset = simplify(sums.offset(sum->args), knowing(scope, all_loops()).ranges());
    const auto stride = [&](const std::string& iname) {
        Expr step = simplify(substitute(offset, {{iname, ir::variable(iname) + ir::integer(1)}}) - offset);
        if (step->op != Op::Integer) refuse({}, cat("the sums of '{}' do not lie evenly along '{}'", sum->name, iname));
        return step;
    };
    values[row.iname] = values[column.iname] = ir::integer(0);
    return intrinsic(Intrinsic::Strip, {at(sum, values, scope), groups.empty() ? ir::integer(0) : stride(groups),
                                        stride(row.iname), stride(column.iname)});
}

std::vector<Product> as_products(std::size_t update, const FixedLoops& loops, const std::string& terms,
                                 const Scope& scope) {
    const ProductMatcher matcher(update, loops, terms, scope);
    return mapped(matcher.summands(), [&](const Expr& summand) { return ProductMatcher(matcher).run(summand); });
}

bool are_equal(const Expr& a, const Expr& b, const Scope& scope) {
    const auto agree = to_set(make(Op::Equal, {a, b}));
    return agree && scope.is_certain(*agree);
}

}  // namespace polyc::codegen
