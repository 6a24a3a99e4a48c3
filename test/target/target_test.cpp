#include "target/target.h"

#include "support/catch.h"
#include "target/cards.h"

namespace polyc {

TEST_CASE("each architecture has its own instructions and shared memory", "[target]") {
    const auto having = [](Feature feature) {
        std::string names = Target::cpu(32).has(feature) ? "cpu " : "";
        for (const char* name : {"sm_75", "sm_80", "sm_89", "sm_90a", "sm_100"})
            if (const Target target = Target::gpu(name); target.has(feature)) names += target.name() + ' ';
        return names;
    };
    CHECK(having(Feature::Threads) == "sm_75 sm_80 sm_89 sm_90a sm_100 ");
    CHECK(having(Feature::WarpProduct) == "sm_80 sm_89 sm_90a sm_100 ");
    CHECK(having(Feature::EightBitFloatProduct) == "sm_89 sm_90a sm_100 ");
    CHECK(having(Feature::BoxCopy) == "sm_90a sm_100 ");
    CHECK(having(Feature::GroupProduct) == "sm_90a ");

    CHECK(Target::gpu("sm_90") == emulated_gpu);
    CHECK(Target::cpu(32).key() != Target::cpu(64).key());
    CHECK(Target::gpu("sm_121").most_shared_bytes() == 99 << 10);
    for (const Card& card : cards)
        CHECK(card.target().most_shared_bytes() == card.shared_bytes - card.reserved_shared_bytes);
}

}  // namespace polyc
