#include "codegen/lowering/passes.h"

#include "codegen/loop_ir/effects.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// The way to a statement: each block around it, and its position there.
using Way = std::vector<std::pair<Block*, std::size_t>>;

class Declarer {
  public:
    explicit Declarer(FunctionState& state) : state_(state), kernel_(state.kernel) {}

    void run() {
        Way way;
        find_uses(state_.function.body, way);
        for (const auto& name : in_order_) {
            const ir::Variable& variable = kernel_.variable(name);
            if (variable.space == ir::AddressSpace::Local) state_.function.shared.push_back(storage_of(variable));
            if (variable.space != ir::AddressSpace::Private) continue;
            const auto [block, position] =
                state_.plan.carried.contains(name) ? first_uses_.at(name).front() : first_uses_.at(name).back();
            pending_[block].emplace(position, &variable);
        }
        insert(state_.function.body);
    }

  private:
    /// Keeps the way to each temporary's first use, cut off where a later use leaves it.
    void find_uses(Block& block, Way& way) {
        for (std::size_t position = 0; position < block.size(); ++position) {
            way.emplace_back(&block, position);
            visit_expressions(block[position], [&](const Expr& expr) {
                visit(expr, [&](const Expr& node) {
                    const auto found = node->op == Op::Element || node->op == Op::Variable
                                           ? kernel_.variables.find(node->name)
                                           : kernel_.variables.end();
                    if (found != kernel_.variables.end() && found->second.is_temporary()) note_use(node->name, way);
                });
            });
            for (Block* inner : inner_blocks(block[position])) find_uses(*inner, way);
            way.pop_back();
        }
    }

    void note_use(const std::string& name, const Way& way) {
        const auto [entry, is_new] = first_uses_.try_emplace(name, way);
        if (is_new) in_order_.push_back(name);
        Way& first = entry->second;
        std::size_t shared = 0;
        while (shared < first.size() && shared < way.size() && first[shared].first == way[shared].first) ++shared;
        first.resize(shared);
    }

    Storage storage_of(const ir::Variable& variable) const {
        Storage storage{variable.name, known_type(variable.type)};
        for (const auto& extent : variable.shape) storage.extents.push_back(std::max<std::int64_t>(extent->integer, 1));
        if (state_.packed.contains(variable.name)) {
            storage.lanes = storage.extents.back();
            storage.extents.pop_back();
        }
        storage.is_swizzled = state_.swizzled.contains(variable.name);
        for (const Ring& ring : state_.function.rings)
            if (ring.tiles.contains(variable.name)) add_slots(storage, ring.stages);
        return storage;
    }

    /// The copy engine needs each of them to start at a multiple of 128 bytes.
    static void add_slots(Storage& tile, std::int64_t stages) {
        tile.alignment = 128;
        while (!tile.extents.empty() && tile.bytes() % tile.alignment != 0) ++tile.extents[0];
        tile.extents.insert(tile.extents.begin(), stages);
    }

    static const Assign* as_initializer(const Statement& statement, const ir::Variable& variable) {
        const auto* assign = std::get_if<Assign>(&statement.action);
        if (assign == nullptr || !variable.shape.empty() || assign->target->op != Op::Element ||
            assign->target->name != variable.name)
            return nullptr;
        const bool reads_itself =
            has_node(assign->value, [&](const Expr& node) { return node->name == variable.name; });
        return reads_itself ? nullptr : assign;
    }

    void insert(Block& block) {
        // Inner blocks first: they are known by their addresses, which this changes.
        for (auto& statement : block) {
            for (Block* inner : inner_blocks(statement)) insert(*inner);
            // A temporary that nothing reads is declared where it is set, and that is no plain assignment any more.
            if (auto* loop = std::get_if<For>(&statement.action); loop != nullptr && loop->is_simd)
                loop->is_simd = std::holds_alternative<Assign>(loop->body[0].action);
        }
        const auto due = pending_.extract(&block);
        if (!due) return;
        Block result;
        for (std::size_t position = 0; position < block.size(); ++position) {
            const auto [first, last] = due.mapped().equal_range(position);
            for (auto entry = first; entry != last; ++entry) {
                const ir::Variable& variable = *entry->second;
                if (const Assign* assign = as_initializer(block[position], variable)) {
                    block[position] = {Declare{storage_of(variable), Expr(assign->value)}};
                } else {
                    // Guards test a bound even in threads that never set it.
                    result.push_back(
                        {Declare{.storage = storage_of(variable), .is_zeroed = bounds_.contains(variable.name)}});
                }
            }
            result.push_back(std::move(block[position]));
        }
        block = std::move(result);
    }

    FunctionState& state_;
    const ir::Kernel& kernel_;
    const NameSet bounds_ = kernel_.bounding_scalars();
    std::vector<std::string> in_order_;
    std::map<std::string, Way> first_uses_;
    std::map<const Block*, std::multimap<std::size_t, const ir::Variable*>> pending_;
};

}  // namespace

void declare_temporaries(FunctionState& state) {
    Declarer(state).run();
}

}  // namespace polyc::codegen
