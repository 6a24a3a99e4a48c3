// A turn is a first product, arithmetic, and a last product. That last one moves into the next turn, and runs in the
// background until the arithmetic there first needs its registers:
//
//     first; await; arithmetic                                     the first turn
//     first; last; await first; arithmetic; await last; the rest   each further turn
//     last; await                                                  after the loop
//
// It only passes statements that name none of what it reads or writes, so the result is that of the checked order.

#include "codegen/cuda/matrices/early_products.h"

#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

class EarlyProducts {
  public:
    EarlyProducts(const For& loop, const FunctionState& state) : loop_(loop), body_(loop.body), state_(state) {}

    Block run() {
        find_products();
        const Block first(body_.begin(), first_wait_);
        const Block last(last_start_, last_wait_);
        in_flight_ = names_of_last_product();
        if (any_of(first, [&](const Statement& one) { return names_in_flight(one); }))
            refuse_loop("its first product needs the last one's registers or ring");
        Block outside;  // The registers that a turn hands to the next.
        Block between;
        for (auto statement = first_wait_ + 1; statement != last_start_; ++statement) {
            const auto* declare = std::get_if<Declare>(&statement->action);
            const bool is_handed_on = declare != nullptr && in_flight_.contains(declare->storage.name);
            if (is_handed_on && (declare->value || state_.kernel.variables.contains(declare->storage.name)))
                refuse_loop("the last product's sums do not outlive a turn");
            (is_handed_on ? outside : between).push_back(*statement);
        }

        For opening{loop_.iname, loop_.low, simplify(loop_.low + ir::integer(1)), true, first};
        opening.body.push_back(*first_wait_);
        append(opening.body, between);
        For further{loop_.iname, simplify(loop_.low + ir::integer(loop_.step)), loop_.end, false, first, false, loop_.step};
        append(further.body, last);
        further.body.push_back(perform(Intrinsic::AwaitProducts, {ir::integer(1)}));
        between.insert(std::ranges::find_if(between, [&](const Statement& one) { return needs_last_product(one); }), last_wait_, body_.end());
        append(further.body, between);
        append(outside, Block{{std::move(opening)}, {std::move(further)}});
        outside.insert(outside.end(), last_start_, body_.end());
        return branch(make(ir::Op::Less, {loop_.low, loop_.end}), std::move(outside));
    }

  private:
    using Position = Block::const_iterator;

    [[noreturn]] void refuse_loop(const std::string& reason) const {
        Refusal({}, cat("the products of '{}' cannot run ahead: {}", loop_.iname, reason))
            .help("it takes a loop that starts and ends with a product by wgmma, with a pipeline for each one's tiles")
            .raise();
    }

    bool names_in_flight(const Statement& statement) const {
        return any_of(names_in(statement), [&](const std::string& name) { return in_flight_.contains(name); });
    }

    bool needs_last_product(const Statement& statement) const {
        bool waits = false;
        visit_statements(statement, [&](const Statement& one) {
            waits = waits || effects_of(one).meeting == Effects::Meeting::Block || performs(one, Intrinsic::BeginProducts) ||
                    performs(one, Intrinsic::Acquire);
        });
        return waits || names_in_flight(statement);
    }

    void find_products() {
        const auto is = [](Intrinsic wanted) { return [wanted](const Statement& one) { return performs(one, wanted); }; };
        if (std::ranges::count_if(body_, is(Intrinsic::AwaitProducts)) < 2) refuse_loop("a turn has no two of them");
        first_wait_ = std::ranges::find_if(body_, is(Intrinsic::AwaitProducts));
        last_wait_ = std::find_if(body_.rbegin(), body_.rend(), is(Intrinsic::AwaitProducts)).base() - 1;
        last_start_ = std::find_if(body_.rbegin(), body_.rend(), is(Intrinsic::BeginProducts)).base() - 1;
        while (is(Intrinsic::Pin)(last_start_[-1]) || is(Intrinsic::Acquire)(last_start_[-1])) --last_start_;
        if (!std::all_of(last_wait_ + 1, body_.cend(), [&](const Statement& one) {
                return performs(one, Intrinsic::Pin) || performs(one, Intrinsic::Release);
            }))
            refuse_loop("a turn does not end with one");
    }

    /// Its registers and its ring. Its tiles must be that ring's, which nothing overwrites while it holds a slot.
    NameSet names_of_last_product() const {
        NameSet names;
        NameSet acquired;
        for (auto statement = last_start_; statement != body_.end(); ++statement) {
            names.merge(names_in(*statement));
            if (performs(*statement, Intrinsic::Acquire)) acquired.merge(names_in(*statement));
        }
        if (names.contains(loop_.iname)) refuse_loop("the last product uses that iname");
        std::erase_if(names, [&](const std::string& name) {
            const auto variable = state_.kernel.variables.find(name);
            if (variable == state_.kernel.variables.end() || variable->second.space != ir::AddressSpace::Local)
                return state_.kernel.inames.contains(name) || state_.kernel.is_parameter(name);
            if (!any_of(state_.function.rings, [&](const Ring& ring) {
                    return ring.tiles.contains(name) && acquired.contains(ring.name) && ring.stages > 1;
                }))
                refuse_loop(cat("'{}' has no pipeline of its own, with two stages or more", name));
            return false;
        });
        return names;
    }

    const For& loop_;
    const Block& body_;
    const FunctionState& state_;
    Position first_wait_, last_start_, last_wait_;
    NameSet in_flight_;
};

}  // namespace

void start_products_early(FunctionState& state) {
    for (const auto& entry : state.kernel.hardware.early_products) {
        const std::string& iname = entry.first;
        if (!state.kernel.inames.contains(iname) || state.kernel.tag(iname).is_hardware() || state.kernel.tag(iname).is_unrolled())
            refuse(entry.second, cat("'{}' must end up a sequential loop, for its products to run ahead", iname));
        const auto in_loops = [&](Statement statement) {
            const auto* loop = std::get_if<For>(&statement.action);
            if (loop == nullptr || loop->iname != iname) return Block{std::move(statement)};
            return located_at(entry.second, [&] { return EarlyProducts(*loop, state).run(); });
        };
        Block& body = state.function.body;
        const auto consumers = std::ranges::find_if(body, [](const Statement& one) { return std::holds_alternative<Produce>(one.action); });
        const auto first = consumers == body.end() ? body.begin() : consumers + 1;
        Block changed(first, body.end());
        replace_statements(changed, in_loops);
        body.erase(first, body.end());
        append(body, changed);
    }
}

}  // namespace polyc::codegen
