#include <polyc/polyc.h>
#include <pthread.h>

#include <algorithm>
#include <functional>
#include <future>

#include "support/catch.h"

namespace polyc::small_stack_test {

/// Passes the thread's exception on.
void run_on_small_stack(const std::function<void()>& work) {
    std::packaged_task<void()> task(work);
    const auto start = [](void* own) -> void* {
        (*static_cast<std::packaged_task<void()>*>(own))();
        return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, std::max<std::size_t>(64 << 10, PTHREAD_STACK_MIN));
    pthread_t thread{};
    auto result = task.get_future();
    REQUIRE(pthread_create(&thread, &attributes, start, &task) == 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
    result.get();
}

Kernel sum_of(int terms) {
    std::string lines = "arg a : f32[n]\nout[i] = a[i]";
    for (int i = 1; i < terms; ++i) lines += " + a[i]";
    return make_kernel("{ [i] : 0 <= i < n }", lines);
}

TEST_CASE("a thread with a small stack compiles, launches and releases a deep expression", "[stack]") {
    float a = 1;
    float out = 0;
    const Arguments arguments = {
        {"a", Tensor{.data = &a, .type = Type::F32, .shape = {1}, .memory = Memory::Host}},
        {"out", Tensor{.data = &out, .type = Type::F32, .shape = {1}, .memory = Memory::Host}}};
    std::vector<float> results;
    std::size_t text_bytes = 0;
    run_on_small_stack([&] {
        std::vector<Plan> plans;
        {
            const Kernel kernel = tag_inames(sum_of(1100), {{"i", "g.0"}});
            text_bytes = std::min(
                {kernel.to_string().size(), kernel.instructions().at(0).text.size(), generate_cuda(kernel).size()});
            const Function function(kernel);
            for (const Device device : {Device::Ref, Device::Cpu})
                plans.push_back(function.plan(arguments, {.device = device}));
        }
        for (const Plan& plan : plans) {
            out = 0;
            plan.launch();
            results.push_back(out);
        }
    });
    CHECK(text_bytes > 4400);
    CHECK(results == std::vector<float>{1100, 1100});
}

TEST_CASE("a refusal reaches a thread with a small stack", "[stack]") {
    CHECK_THROWS_WITH(run_on_small_stack([] { sum_of(1300); }), has_text("operations deep"));
}

}  // namespace polyc::small_stack_test
