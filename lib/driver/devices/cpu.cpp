// The `cpu` device: generated C, which runs its launches itself.

#include "runtime/cpu/cpu.h"

#include <cstdlib>

#include "driver/calls/backend.h"

namespace polyc::driver {
namespace {

class CpuCall final : public PreparedCall {
  public:
    CpuCall(const CallRequest& request, std::shared_ptr<const Variant> variant)
        : PreparedCall(request, variant->compiled().parameters), variant_(std::move(variant)) {}

    std::optional<runtime::ContextHandle> load(Values /*values*/) const override {
        code();
        return std::nullopt;
    }

  private:
    /// Null if it has no launch.
    const runtime::CpuModule* code() const {
        const auto& functions = variant_->compiled().functions;
        return functions.empty() ? nullptr : &variant_->module<runtime::CpuModule>(functions[0].entry.name);
    }

    void execute(Values values, const Queue& queue) const override {
        const bool needs_memory = queue.workspace == nullptr && workspace_bytes() > 0;
        const std::unique_ptr<void, void (*)(void*)> own_workspace(
            needs_memory ? std::aligned_alloc(temporary_alignment, workspace_bytes()) : nullptr, std::free);
        if (needs_memory && !own_workspace)
            fail_environment(cat("out of memory: the kernel's temporaries need {} bytes", workspace_bytes()));
        place_temporaries(values, needs_memory ? own_workspace.get() : queue.workspace);
        ShortList<void*> list(values.size());
        const auto pointers = list.items();
        for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
        if (const runtime::CpuModule* built = code()) built->run(pointers.data());
    }

    std::shared_ptr<const Variant> variant_;
};

std::shared_ptr<const PreparedCall> prepare_for_cpu(const CallRequest& request) {
    return std::make_shared<const CpuCall>(request, request.variant());
}

}  // namespace

extern constexpr Backend cpu_backend = {
    .device = Device::Cpu,
    .name = "cpu",
    .target = runtime::cpu_target,
    .suits = [](const Arguments&) { return runtime::cpu_available(); },
    .prepare = prepare_for_cpu,
};

}  // namespace polyc::driver
