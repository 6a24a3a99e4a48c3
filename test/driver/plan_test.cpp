#include <dlpack/dlpack.h>

#include <array>

#include "support/kernels.h"

namespace polyc::test {
namespace {

using Floats = std::array<float, 12>;

const std::string scaling = over_i + R"(
    arg a : f32[n]
    arg out : f32[n] may_alias a
    arg factor : f32
    arg shift : i8
    out[i] = factor * a[i] + shift)";
const std::string in_vectors = R"(split_iname("i", 4, outer_tag="g.0", inner_tag="vec"))";

Arguments arguments_for(float* a, float* out, double factor = 2) {
    const auto floats = [](float* data) { return Tensor{data, Type::F32, {8}, {}, Memory::Host}; };
    return {{"a", floats(a)}, {"out", floats(out)}, {"factor", factor}, {"shift", std::int64_t{0}}};
}

TEST_CASE("a complex scalar is passed by its address, to a call and to a plan") {
    const Function scale = load_text(R"(kernel scale
        domain { [i] : 0 <= i < n }
        arg a : c128
        y[i] = a * x[i]
    end)");
    using Number = std::array<double, 2>;
    alignas(16) Number x = {0, 1};
    alignas(16) Number y = {};
    const auto one_cell = [](Number& cell) {
        return Tensor{.data = cell.data(), .type = Type::C128, .shape = {1}, .memory = Memory::Host};
    };
    const std::array<float, 2> single = {2, 3};
    const Plan plan =
        scale.plan({{"a", complex_scalar(single)}, {"x", one_cell(x)}, {"y", one_cell(y)}}, {.device = Device::Ref});
    plan.launch();
    CHECK(y == Number{-3, 2});
    Number other = {0, -1};
    plan.launch({{"a", static_cast<void*>(other.data())}});
    CHECK(y == Number{1, 0});
    plan.launch({{"a", 5.0}});
    CHECK(y == Number{0, 5});
}

TEST_CASE("a plan launches as planned, or with updates") {
    const Device device = GENERATE(Device::Emu, Device::Ref);
    alignas(16) Floats a = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    alignas(16) Floats out = {};
    alignas(16) Floats other = {};
    const Plan plan = load_kernel(scaling, in_vectors).plan(arguments_for(a.data(), out.data()), {.device = device});
    CHECK(out == Floats{});
    plan.launch({{"out", other.data()}, {"factor", 3.0F}, {"shift", -1}});
    CHECK(other == Floats{2, 5, 8, 11, 14, 17, 20, 23});
    plan.launch();
    CHECK(out == Floats{2, 4, 6, 8, 10, 12, 14, 16});

    const auto refusal = [&](const Update& update) { return refusal_of([&] { plan.launch({update}); }); };
    CHECK_THAT(refusal({"a", &a[1]}), has_text("'a' at a multiple of 16 bytes"));
    CHECK_THAT(refusal({"out", &a[4]}), has_text("'a' and 'out' overlap"));
    CHECK_THAT(refusal({"out", a.data()}), has_text("'a' and 'out' overlap"));
    CHECK_THAT(refusal({"out", nullptr}), has_text("'out' has no data"));
    CHECK_THAT(refusal({"outt", a.data()}), has_text("did you mean 'out'?"));
    CHECK_THAT(refusal({"n", 4}), has_text("needs another plan"));
    CHECK_THAT(refusal({"a", 4}), has_text("'a' is an array"));
    CHECK_THAT(refusal({"factor", a.data()}), has_text("'factor' is a scalar"));
    CHECK_THAT(refusal({"shift", 128}), has_text("cannot hold 128"));
    CHECK_THAT(refusal({"shift", 0.5}), has_text("must be an integer"));
}

TEST_CASE("a plan keeps the alignment and the aliasing that it was made for") {
    alignas(16) Floats a = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    alignas(16) Floats other = {};
    const Plan plan = load_kernel(scaling, in_vectors).plan(arguments_for(&a[1], &a[1]), {.device = Device::Emu});
    plan.launch({{"a", &a[2]}, {"out", &a[2]}});
    CHECK(a == Floats{1, 2, 6, 8, 10, 12, 14, 16, 18, 20, 11});
    CHECK_THAT(refusal_of([&] { plan.launch({{"out", other.data()}}); }), has_text("in one tensor"));
}

TEST_CASE("a scalar that a schedule names is not free to change") {
    alignas(16) Floats a = {1};
    alignas(16) Floats out = {};
    const Function function = load_kernel(scaling, GENERATE("", "fix_parameters(factor=factor)"));
    for (const double factor : {2, 3}) {
        function(arguments_for(a.data(), out.data(), factor), {.device = Device::Emu});
        CHECK(out[0] == factor);
    }
    const Plan plan = function.plan(arguments_for(a.data(), out.data()), {.device = Device::Emu});
    CHECK_THAT(refusal_of([&] {
                   plan.launch({{"factor", 4}});
               }),
               has_text(function.schedules().empty() ? "accepted" : "needs another plan"));
}

TEST_CASE("an integer that index arithmetic uses is not free to change") {
    alignas(16) Floats a = {1};
    alignas(16) Floats out = {};
    const std::string use =
        GENERATE("out[i] = factor * a[i] if i < shift else 0", "if i + shift > 0\n out[i] = factor * a[i]\n end");
    const Plan plan = load_kernel(scaling.substr(0, scaling.find("out[i]")) + use)
                          .plan(arguments_for(a.data(), out.data()), {.device = Device::Ref});
    CHECK_THAT(refusal_of([&] { plan.launch({{"shift", 4}}); }), has_text("needs another plan"));
}

TEST_CASE("an undeclared scalar has the type of each call's value") {
    const Function function = load_kernel(over_i + "out[i] = a[i] * 0 + big");
    const auto out_for = [&](const Argument& big) {
        return run_on(Device::Ref, function, {{"a", {Type::I32, {0, 0, 0, 0}}}}, {{"big", big}}).at("out").values[0];
    };
    CHECK(out_for(std::int64_t{1}) == 1);
    CHECK(out_for(std::int64_t{1} << 40) == 0x1p40);
    CHECK(out_for(0.5) == 0.5);
}

TEST_CASE("DLPack tensors are viewed or refused") {
    Floats cells = {};
    std::array<std::int64_t, 2> shape = {2, 3};
    std::array<std::int64_t, 2> strides = {1, 2};
    DLManagedTensor managed = {{cells.data(), {kDLCUDA, 0}, 2, {kDLBfloat, 16, 1}, shape.data(), strides.data(), 8}};
    const Tensor view = from_dlpack(managed);
    CHECK((view.data == &cells[2] && view.type == Type::BF16 && view.memory == Memory::Device && !view.read_only));
    CHECK((view.shape == std::vector<std::int64_t>{2, 3} && view.strides == std::vector<std::int64_t>{1, 2}));

    DLTensor& tensor = managed.dl_tensor;
    tensor.device.device_type = kDLCPU;
    tensor.strides = nullptr;
    // Older headers have no names for these codes.
    tensor.dtype = {10, 8, 1};
    CHECK(from_dlpack(tensor).type == Type::F8E4M3);
    tensor.dtype = {12, 8, 1};
    CHECK(from_dlpack(tensor).type == Type::F8E5M2);
    tensor.dtype = {kDLUInt, 8, 1};
    CHECK((from_dlpack(tensor).memory == Memory::Host && from_dlpack(tensor).type == Type::U8));

    struct Versioned {
        struct {
            std::uint32_t major;
        } version;
        std::uint64_t flags;
        DLTensor dl_tensor;
    };
    CHECK(from_dlpack(Versioned{{1}, 1, tensor}).read_only);
    tensor.dtype = {kDLComplex, 128, 1};
    CHECK(from_dlpack(tensor).type == Type::C128);
    CHECK_THAT(refusal_of([&] { from_dlpack(Versioned{{2}, 0, tensor}); }), has_text("major version 1"));
    for (const DLDataType type : {DLDataType{kDLComplex, 32, 1}, {kDLFloat, 32, 4}, {kDLInt, 4, 1}}) {
        tensor.dtype = type;
        CHECK_THAT(refusal_of([&] { from_dlpack(tensor); }), has_text("polyc has no type"));
    }
    tensor.dtype = {kDLFloat, 32, 1};
    tensor.device.device_type = kDLROCM;
    CHECK_THAT(refusal_of([&] { from_dlpack(tensor); }), has_text("neither the CPU nor CUDA"));
}

}  // namespace
}  // namespace polyc::test
