#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

constexpr IntrinsicFacts intrinsics[] = {
    {Intrinsic::Shuffle, "#shuffle", "polyc::shuffle<{2}, {3}>({0}, {1})"},
    {Intrinsic::WarpProduct, "#warp_product", "polyc::warp_product({0}, {1}, {2}, {3}, {4}, {5}, {6})"},
};

}  // namespace

ir::Expr intrinsic(Intrinsic id, std::vector<ir::Expr> operands, std::optional<Type> type) {
    for (const IntrinsicFacts& facts : intrinsics)
        if (facts.id == id)
            return ir::make(
                {.op = ir::Op::Call, .name = std::string(facts.name), .type = type, .args = std::move(operands)});
    fail_internal("an intrinsic is missing from the table");
}

const IntrinsicFacts* as_intrinsic(const ir::Expr& expr) {
    if (expr->op != ir::Op::Call) return nullptr;
    for (const IntrinsicFacts& facts : intrinsics)
        if (facts.name == expr->name) return &facts;
    return nullptr;
}

}  // namespace polyc::codegen
