#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

constexpr auto alone = Effects::Meeting::None;
constexpr auto warp = Effects::Meeting::Warp;

constexpr IntrinsicFacts intrinsics[] = {
    {Intrinsic::Shuffle, "#shuffle", "polyc::shuffle<{2}, {3}>({0}, {1})", warp},
    {Intrinsic::Rounded, "#rounded", "polyc::rounded<{type}>({0})"},
    {Intrinsic::Post, "#post", "polyc::post(&{0}, {1})", alone, 0},
    {Intrinsic::AwaitPost, "#await_post", "polyc::await_post({0}, &{1})", alone, 0},
    {Intrinsic::FromWords, "#from_words", "polyc::from_words<{type}>(&{0})"},
    {Intrinsic::LoadMatrices, "#load_matrices", "polyc::load_matrices<{0}>({1}, &{2})", warp, 1},
    {Intrinsic::LookUp, "#look_up", "{0}.words[{1}] = polyc::look_up(&{2}, {3}.words[{4}], {5})", alone, 0},
    {Intrinsic::Strip, "#strip", "polyc::strip<{1}, {2}, {3}>(&{0})"},
    {Intrinsic::Factor, "#factor", "polyc::factor<{1}, {2}>(&{0})"},
    {Intrinsic::MultiplyInWarp, "#multiply_in_warp", "polyc::multiply_in_warp<{0}>({1}, {2}, {3})", warp, 1},
    {Intrinsic::MultiplyDoubles, "#multiply_doubles", "polyc::multiply_doubles<{0}>({1}, {2}, {3})", warp, 1},
    {Intrinsic::MultiplyInGroup, "#multiply_in_group", "polyc::multiply_in_group<{0}>({1}, {2}, {3}, {4})", warp, 1},
    {Intrinsic::BeginProducts, "#begin_products", "polyc::begin_products()", warp},
    {Intrinsic::CommitProducts, "#commit_products", "polyc::commit_products()", warp},
    {Intrinsic::AwaitProducts, "#await_products", "polyc::await_products<{0}>()", warp},
    {Intrinsic::Pin, "#pin", "polyc::pin({0})"},
    {Intrinsic::Slot, "#slot", "{0}.slot"},
    {Intrinsic::Claim, "#claim", "{0}.claim()", alone, 0},
    {Intrinsic::Publish, "#publish", "{0}.publish<{1}>()", alone, 0},
    {Intrinsic::Acquire, "#acquire", "{0}.acquire()", alone, 0},
    {Intrinsic::Release, "#release", "{0}.release()", warp, 0},
    {Intrinsic::ReleaseOlder, "#release_older", "{0}.release<{1}>()", warp, 0},
    {Intrinsic::BeginExchange, "#begin_exchange", "polyc_cluster.begin()", Effects::Meeting::Block},
    {Intrinsic::ExpectBytes, "#expect_bytes", "polyc_cluster.expect({0})"},
    {Intrinsic::Send, "#send", "polyc_cluster.send({0}, {1}, {2})", alone, 0},
    {Intrinsic::AwaitExchange, "#await_exchange", "polyc_cluster.await()", Effects::Meeting::Block},
    {Intrinsic::ExchangeSide, "#exchange_side", "polyc_cluster.side()"},
    {Intrinsic::ClusterRank, "#cluster_rank", "polyc_cluster.rank()"},
    {Intrinsic::CommitCopies, "#commit_copies", "polyc::commit_copies()"},
    {Intrinsic::AwaitCopyGroups, "#await_copy_groups", "polyc::await_copy_groups<{0}>()"},
    {Intrinsic::FenceProxy, "#fence_proxy", "polyc::fence_proxy()"},
    {Intrinsic::LoadBox, "#load_box", "polyc::load_box<{0}>(&{1}, {2}, {3}, {4})", alone, 1},
    {Intrinsic::StoreBox, "#store_box", "polyc::store_box({0}, &{1}, {2})", warp, 0},
    {Intrinsic::AwaitBoxReads, "#await_box_reads", "polyc::await_box_reads<{0}>()", warp},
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
