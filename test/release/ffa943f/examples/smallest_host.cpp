// Makes a kernel, schedules it and runs it: on the GPU if there is one, else on the CPU.

#include <polyc/polyc.h>

#include <iostream>
#include <vector>

int main() try {
    auto kernel = polyc::make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2*a[i]");
    kernel = polyc::split_iname(kernel, "i", 128, {.outer_tag = "g.0", .inner_tag = "l.0"});
    const polyc::Function twice(kernel);

    std::vector<float> a = {1, 2, 3};
    std::vector<float> out(3);
    const auto view = [](std::vector<float>& values) {
        return polyc::Tensor{.data = values.data(), .shape = {std::ssize(values)}, .memory = polyc::Memory::Host};
    };
    twice({{"a", view(a)}, {"out", view(out)}});
    std::cout << out[0] << ' ' << out[1] << ' ' << out[2] << '\n';
} catch (const polyc::Error& error) {
    std::cerr << error.what();
    return 1;
}
