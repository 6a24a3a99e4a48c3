// Prints the causal softmax of a 2 x 2 matrix of zeros. Takes the path of the kernel.

#include <polyc/polyc.h>

#include <array>
#include <iostream>

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    std::array<float, 4> x = {};
    std::array<float, 4> y = {};
    const auto matrix = [](float* data) {
        return polyc::Tensor{.data = data, .shape = {1, 2, 2}, .memory = polyc::Memory::Host};
    };
    polyc::load(argv[1])({{"x", matrix(x.data())}, {"y", matrix(y.data())}});
    std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n';
}
