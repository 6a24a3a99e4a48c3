// What a warp has others do: the tensor cores, the copy engine and a pipeline's producers.

#include "codegen/cuda/matrices/matrix_instructions.h"
#include "codegen/cuda/swizzles.h"
#include "codegen/loop_ir/intrinsics.h"
#include "explain/tracing/warp.h"
#include "support/integers.h"

namespace polyc::explanation {

using codegen::Intrinsic;
using ir::Expr;

void WarpTracer::run(const codegen::Perform& action) {
    const std::vector<Expr>& operands = action.call->args;
    switch (codegen::as_intrinsic(action.call)->id) {
        case Intrinsic::LoadMatrices: {
            constexpr std::int64_t row_bytes = codegen::swizzle::chunk_bytes;
            count_work();
            touch(operands[2], AccessKind::Load, row_bytes / arrays_.at(operands[2]->name).cell_bytes, row_bytes);
            return;
        }
        case Intrinsic::LookUp:
            count_work();
            touch(operands[2], AccessKind::Load, 2, 4);
            return;
        case Intrinsic::MultiplyInWarp:
        case Intrinsic::MultiplyDoubles: return count_product(known_type(operands[3]->type), codegen::product_columns);
        case Intrinsic::MultiplyInGroup:
            return count_product(known_type(operands[3]->args[0]->type), operands[0]->integer);
        case Intrinsic::LoadBox: return count_box(operands[2]->name, AccessKind::Load, operands[4]);
        case Intrinsic::StoreBox: return count_box(operands[0]->name, AccessKind::Store, operands[2]);
        case Intrinsic::Acquire: return loaded_.clear();
        default: return;
    }
}

void WarpTracer::count_product(Type factors, std::int64_t columns) {
    count_work();
    const std::int64_t terms = codegen::product_rows * columns * codegen::find_factor_type(factors)->terms;
    trace_.tensor_operations[factors] += warp_.weight * turn_weight_ * 2 * static_cast<double>(terms);
}

void WarpTracer::count_box(const std::string& map_name, AccessKind kind, const Expr& corner) {
    const codegen::TensorMap& map = *std::ranges::find(function_.tensor_maps, map_name, &codegen::TensorMap::name);
    const int lane = std::countr_zero(active_);
    auto bytes = static_cast<double>(arrays_.at(map.array).cell_bytes);
    for (std::size_t axis = 0; axis < map.box.size(); ++axis) {
        const std::int64_t first = evaluate(corner->args[map.box.size() - 1 - axis]).lanes[lane];
        const std::int64_t end = std::min(first + map.box[axis], evaluate(map.shape[axis]).lanes[lane]);
        bytes *= static_cast<double>(std::max<std::int64_t>(end - std::max<std::int64_t>(first, 0), 0));
    }
    (kind == AccessKind::Load ? trace_.box_loads : trace_.box_stores)[map.array] += warp_.weight * turn_weight_ * bytes;
}

/// Each warp of consumers also stands for its share of the producers' warps.
void WarpTracer::run(const codegen::Produce& produce) {
    const std::int64_t producers = function_.producers.threads;
    for (std::int64_t warp = warp_.number; warp * warp_size < producers;
         warp += function_.launch.block_size() / warp_size) {
        become_warp(warp, producers);
        registers_[produce.thread][0] = thread_;
        run(produce.body);
    }
    become_warp(warp_.number, function_.launch.block_size());
}

}  // namespace polyc::explanation
