#include "transforms/calls.h"

namespace polyc::transforms {
namespace {

void order_blocks(ir::Kernel& kernel, const Call& call) {
    constexpr std::int64_t widest_band = 1 << 16;
    constexpr std::int64_t most_resident = 32;
    const ir::BlockOrder order{call.integer("band"), call.integer("resident"), call.flag("paired"), call.where()};
    if (order.is_paired && order.band != 0) refuse({}, "blocks go in bands or in pairs, and not in both");
    if (order.band < 0 || order.band > widest_band)
        refuse({}, cat("a band has from 0 to {} blocks, not {}", widest_band, order.band));
    if (order.resident_blocks < 0 || order.resident_blocks > most_resident)
        refuse({}, cat("a multiprocessor holds from 0 to {} resident blocks, not {}", most_resident,
                       order.resident_blocks));
    kernel.require_iname(call.text("iname"));
    kernel.hardware.block_orders[call.text("iname")] = order;
}

const Declaration declared_order_blocks(
    "order_blocks(iname: text, *, band: integer = 0, resident: integer = 0, paired: flag = False)", order_blocks,
    "Runs the grid that has this iname in bands that share their inputs in the L2 "
    "cache, and on blocks that stay and take turns at it.");

}  // namespace
}  // namespace polyc::transforms
