#include "ir/kernel/verify.h"

#include "driver/api/kernel_access.h"
#include "support/kernels.h"

namespace polyc::test {
namespace {

/// Its instructions are the start, the update and the finish of the sum, and then the store.
ir::Kernel split_row_sums() {
    const Kernel sums = make_kernel("{ [i, k] : 0 <= i < n and 0 <= k < m }", "out[i] = sum(k, a[i, k])");
    return *KernelAccess::unwrap(split_iname(sums, "i", 4));
}

std::string complaint_after(const std::function<void(ir::Kernel&)>& damage, ir::Stage stage = ir::Stage::Open) {
    ir::Kernel kernel = split_row_sums();
    damage(kernel);
    try {
        verify(kernel, stage);
    } catch (const Error& error) {
        CHECK(error.kind() == Error::Kind::Internal);
        return error.what();
    }
    return "none";
}

std::string complaint_about_value(const ir::Expr& value) {
    return complaint_after([&](ir::Kernel& kernel) { kernel.instructions[3].values = {value}; });
}

TEST_CASE("the verifier accepts a kernel that a transform made") {
    CHECK(complaint_after([](ir::Kernel&) {}, ir::Stage::Finished) == "none");
}

TEST_CASE("the verifier finds a broken expression") {
    CHECK_THAT(complaint_about_value(ir::element("b")), has_text("unknown variable 'b'"));
    CHECK_THAT(complaint_about_value(ir::element("a", {ir::integer(0)})), has_text("number of subscripts for 'a'"));
    CHECK_THAT(complaint_about_value(ir::variable("k")), has_text("nor a parameter: 'k'"));
    CHECK_THAT(complaint_about_value(ir::element("sum_k")), has_text("no version for 'sum_k'"));
    CHECK_THAT(complaint_about_value(with_origin(ir::integer(1), {.number = 999})), has_text("has an origin"));
    CHECK_THAT(complaint_about_value(ir::make({.op = ir::Op::Call, .name = "sin"})), has_text("wrong call of 'sin'"));
}

TEST_CASE("the verifier finds a broken instruction") {
    CHECK_THAT(complaint_after([](ir::Kernel& kernel) { kernel.instructions[3].id = kernel.instructions[0].id; }),
               has_text("the id of another"));
    CHECK_THAT(complaint_after([](ir::Kernel& kernel) { std::swap(kernel.instructions[0], kernel.instructions[1]); }),
               has_text("does not come before it"));
    CHECK_THAT(
        complaint_after([](ir::Kernel& kernel) { kernel.instructions[3].domain = kernel.instructions[1].domain; }),
        has_text("nor a parameter: 'k'"));
    CHECK_THAT(complaint_after([](ir::Kernel& kernel) { kernel.instructions[3].stamp.time[0] = ir::variable("n"); }),
               has_text("position is no number"));
    CHECK_THAT(complaint_after([](ir::Kernel& kernel) { kernel.instructions[1].edit_assignment().is_atomic = true; }),
               has_text("payload of another kind"));
    CHECK_THAT(complaint_after([](ir::Kernel& kernel) { kernel.instructions[2].kind = ir::Instruction::Kind::Start; }),
               has_text("lacks a step"));
}

TEST_CASE("a fixed parameter may be named only until the schedule is finished") {
    const auto fix = [](ir::Kernel& kernel) { kernel.variables.at("m").edit_argument().fixed_value = ir::integer(3); };
    CHECK(complaint_after(fix) == "none");
    CHECK_THAT(complaint_after(fix, ir::Stage::Finished), has_text("still uses the fixed 'm'"));
}

}  // namespace
}  // namespace polyc::test
