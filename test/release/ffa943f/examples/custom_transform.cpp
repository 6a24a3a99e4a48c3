// Transforms of your own. They inspect a kernel and rearrange it freely: whatever they leave gets the same legality
// check as the built-in ones, when it is compiled.

#include <polyc/polyc.h>

#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace {

/// Runs each two-deep nest diagonal by diagonal, where a diagonal has one value of `slope * outer + inner`. The cells
/// of a diagonal go to the threads of a block.
polyc::Kernel wavefronts(const polyc::Kernel& kernel, int slope) {
    const auto skew = [&](const polyc::InstructionInfo& instruction) {
        if (instruction.inames.size() != 2) return polyc::InstructionChange{};
        const std::string& outer = instruction.inames[0];
        const std::string& inner = instruction.inames[1];
        return polyc::InstructionChange{.loops = "{ [" + outer + ", " + inner + "] -> [wave, cell] : cell = " + outer +
                                                 " and wave = " + std::to_string(slope) + " * cell + " + inner + " }"};
    };
    return polyc::split_iname(polyc::map_instructions(kernel, "", skew), "cell", 32, {.inner_tag = "l.0"});
}

void print_loops(const std::vector<polyc::LoopTreeNode>& nodes, const std::string& indent) {
    for (const auto& node : nodes) {
        std::cout << indent << (node.iname.empty() ? node.instruction : "for " + node.iname) << '\n';
        print_loops(node.body, indent + "    ");
    }
}

std::vector<float> sweep_on(polyc::Device device, const polyc::Kernel& kernel) {
    constexpr std::int64_t side = 40;
    std::vector<float> u(side * side);
    std::iota(u.begin(), u.end(), 0.0F);
    const polyc::Tensor grid{u.data(), polyc::Type::F32, {side, side}, {}, polyc::Memory::Host};
    const polyc::Function sweep(kernel);
    sweep({{"u", grid}}, {.device = device});
    return u;
}

}  // namespace

int main() {
    // Each cell needs new values from its left and from its upper right, so neither loop is parallel as it stands.
    const polyc::Kernel sweep = polyc::make_kernel("{ [i, j] : 1 <= i < n and 1 <= j < n - 1 }", R"(
        arg u : f32[n, n]
        u[i, j] = (u[i - 1, j + 1] + u[i, j - 1]) / 2 {id=relax}
    )");

    // The transform need not know which slopes are legal: it can ask.
    for (int slope = 0; slope < 4; ++slope) {
        const polyc::Kernel skewed = wavefronts(sweep, slope);
        try {
            polyc::generate_cuda(skewed);
        } catch (const polyc::Error& error) {
            if (error.kind() != polyc::Error::Kind::Refused) throw;
            std::cout << "slope " << slope << " is refused: " << error.diagnostics()[0].message << '\n';
            continue;
        }
        std::cout << "slope " << slope << " is legal:\n";
        print_loops(skewed.loop_tree(), "    ");
        const bool agrees = sweep_on(polyc::Device::Auto, skewed) == sweep_on(polyc::Device::Ref, sweep);
        std::cout << (agrees ? "it gives the plain sweep's values\n" : "its values differ\n");
        return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    return EXIT_FAILURE;
}
