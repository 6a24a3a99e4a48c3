#include "transforms/calls.h"

namespace polyc::transforms {
namespace {

void cluster_blocks(ir::Kernel& kernel, const Call& call) {
    kernel.require_iname(call.text("iname"));
    kernel.hardware.clusters[call.text("iname")] = call.where();
}

const Declaration declared_cluster_blocks(
    "cluster_blocks(iname: text)", cluster_blocks,
    "Runs the blocks along this iname of g.0 side by side, so that they can share a reduction within one launch.");

}  // namespace
}  // namespace polyc::transforms
