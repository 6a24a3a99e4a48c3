#include "driver/calls/byte_pattern.h"

#include <random>

#include "support/catch.h"

namespace polyc::test {
namespace {

using driver::BytePattern;

struct RandomView {
    explicit RandomView(std::mt19937& random) : cell_bytes(1 << random() % 4) {
        std::set<std::int64_t> cells = {0};
        for (auto axes = 1 + random() % 3; axes > 0; --axes) {
            const std::int64_t length = layout.shape.emplace_back(1 + random() % 5);
            const std::int64_t stride = layout.strides.emplace_back(static_cast<std::int64_t>(random() % 41) - 20);
            for (const std::int64_t cell : std::set(cells))
                for (std::int64_t index = 0; index < length; ++index) cells.insert(cell + index * stride);
        }
        for (const std::int64_t cell : cells)
            for (std::int64_t byte = 0; byte < cell_bytes; ++byte)
                bytes.insert((cell - *cells.begin()) * cell_bytes + byte);
    }

    BytePattern pattern() const { return {layout, cell_bytes}; }

    std::int64_t cell_bytes;
    driver::Layout layout;
    std::set<std::int64_t> bytes;  ///< From the lowest.
};

TEST_CASE("views share a byte exactly if a list of their bytes says so") {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases each time.
    std::array<int, 2> answers = {};
    for (int trial = 0; trial < 4000; ++trial) {
        const RandomView a(random);
        const RandomView b(random);
        const std::int64_t distance = static_cast<std::int64_t>(random() % 129) - 64;
        const bool share = any_of(b.bytes, [&](std::int64_t byte) { return a.bytes.contains(byte + distance); });
        REQUIRE(a.pattern().sharing(b.pattern(), distance) ==
                (share ? BytePattern::Sharing::Yes : BytePattern::Sharing::No));
        ++answers.at(share ? 1 : 0);
    }
    CHECK(std::min(answers[0], answers[1]) > 1000);
}

TEST_CASE("copying a view leaves its gaps alone") {
    std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases each time.
    for (int trial = 0; trial < 200; ++trial) {
        const RandomView view(random);
        const std::vector<std::byte> from(*view.bytes.rbegin() + 1, std::byte{1});
        std::vector<std::byte> to(from.size());
        std::vector<std::byte> expected(from.size());
        for (const std::int64_t byte : view.bytes) expected[byte] = std::byte{1};
        view.pattern().copy(from.data(), to.data());
        REQUIRE((to == expected));
    }
}

}  // namespace
}  // namespace polyc::test
