// The `emu` device: CUDA text, run on the CPU and checked.

#include <list>

#include "driver/calls/backend.h"
#include "driver/calls/launches.h"
#include "runtime/emu/emulator.h"

namespace polyc::driver {
namespace {

/// So few that a persistent block takes several turns even in a small test, and not all blocks equally many.
constexpr std::int64_t emulated_multiprocessors = 3;

class EmulatedCall final : public PreparedCall {
  public:
    EmulatedCall(const CallRequest& request, std::shared_ptr<const Variant> variant)
        : PreparedCall(request, variant->compiled().parameters),
          variant_(std::move(variant)),
          entry_points_(variant_->compiled().entry_points()),
          launches_(variant_->compiled(), request, [] { return emulated_multiprocessors; }) {}

    std::optional<runtime::ContextHandle> load(Values /*values*/) const override {
        code();
        return std::nullopt;
    }

  private:
    const runtime::EmulatedModule& code() const { return variant_->module<runtime::EmulatedModule>(entry_points_); }

    void execute(Values values, const Queue& /*queue*/) const override {
        struct alignas(widest_alignment) Poison {
            std::array<std::uint64_t, 2> words = {~std::uint64_t{0}, ~std::uint64_t{0}};
        };
        std::list<std::vector<Poison>> scratch;
        std::vector<runtime::Buffer> buffers;
        for (std::size_t i = 0; i < values.size(); ++i) {
            const Slot& slot = slots()[i];
            if (slot.bytes == 0) continue;
            if (slot.is_temporary) values[i] = address_of(scratch.emplace_back(slot.bytes / sizeof(Poison) + 1).data());
            buffers.push_back({slot.name, pointer_at(values[i] - slot.bytes_below), slot.bytes, size_of(slot.type),
                               slot.is_written, slot.is_promised_distinct});
        }
        // Interleaved arrays are watched as the first of them, whose elements must not span two of another's.
        std::ranges::sort(buffers, {}, &runtime::Buffer::element_bytes);
        launches_.run(values, runtime::encode_for_emulator,
                      [&](const runtime::Launch& launch) { code().launch(launch, buffers); });
    }

    std::shared_ptr<const Variant> variant_;
    std::vector<runtime::EntryPoint> entry_points_;
    Launches launches_;
};

std::shared_ptr<const PreparedCall> prepare_for_emulator(const CallRequest& request) {
    return std::make_shared<const EmulatedCall>(request, request.variant());
}

}  // namespace

extern constexpr Backend emu_backend = {
    .device = Device::Emu,
    .name = "emu",
    .target = [] { return emulated_gpu; },
    .prepare = prepare_for_emulator,
};

}  // namespace polyc::driver
