#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "helpers.h"
#include "runtime/emu/emulator.h"

namespace polyc::runtime::test {

/// Named bodies of kernels, built as one module to save compile time. Each sees `in` (read-only, holding 0, 1, 2...),
/// `out` (zeros), the scalar `n`, and `t` for `threadIdx.x`.
class EmuCases {
  public:
    using Bodies = std::map<std::string, std::string>;
    static constexpr std::size_t length = 256;

    EmuCases(const Dim3& block, const Bodies& bodies, const std::string& prelude = "", std::size_t dynamic_bytes = 0)
        : bodies_(bodies), module_(source_of(bodies, prelude), entries_of(bodies, block, dynamic_bytes)) {}

    /// As `outcome_of` gives it.
    std::string run(const std::string& name, int n = 0, const Dim3& grid = {1, 1, 1}) {
        std::iota(in_.begin(), in_.end(), 0.0F);
        out_.fill(0);
        void* in = in_.data();
        void* out = out_.data();
        std::array<void*, 3> arguments = {&in, &out, &n};
        const std::array buffers = {Buffer{"in", in, sizeof in_, sizeof(float), false},
                                    Buffer{"out", out, sizeof out_, sizeof(float), true}};
        const auto entry = static_cast<std::size_t>(std::distance(bodies_.begin(), bodies_.find(name)));
        return outcome_of([&] { module_.launch({entry, grid, arguments.data()}, buffers); });
    }

    float out(std::size_t index) const { return out_.at(index); }

  private:
    static std::string source_of(const Bodies& bodies, std::string text) {
        for (const auto& [name, body] : bodies) {
            text.append("\nextern \"C\" __global__ void __launch_bounds__(1024) ").append(name);
            text.append("(const float* __restrict__ in, float* __restrict__ out, int n) {\n");
            text.append("const int t = threadIdx.x;\n").append(body).append("\n}\n");
        }
        return text;
    }

    static std::vector<EntryPoint> entries_of(const Bodies& bodies, const Dim3& block, std::size_t dynamic_bytes) {
        std::vector<EntryPoint> entries;
        for (const auto& named_body : bodies) entries.push_back({named_body.first, block, dynamic_bytes});
        return entries;
    }

    // The gaps keep an access just past one array from landing in the other.
    alignas(4096) std::array<float, length> in_{};
    alignas(4096) std::array<float, length> out_{};
    Bodies bodies_;
    EmulatedModule module_;
};

}  // namespace polyc::runtime::test
