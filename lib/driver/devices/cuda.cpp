// The `cuda` device: the GPU.

#include <list>

#include "driver/calls/backend.h"
#include "driver/calls/launches.h"
#include "driver/tuning/tuning.h"
#include "runtime/cuda/device.h"

namespace polyc::driver {
namespace {

/// The gaps between an output's cells may belong to another output, or to another thread.
void download_cells(const runtime::DeviceMemory& copy, std::size_t bytes, const BytePattern& pattern, void* host) {
    if (!pattern.has_gaps()) return copy.download(host);
    std::vector<std::byte> whole(bytes);
    copy.download(whole.data());
    pattern.copy(whole.data(), static_cast<std::byte*>(host));
}

std::int64_t multiprocessors_for(const Arguments& arguments) {
    const runtime::ContextScope context(device_pointer_in(arguments));
    return runtime::current_gpu().multiprocessors;
}

class GpuCall final : public PreparedCall {
  public:
    GpuCall(const CallRequest& request, std::shared_ptr<const Variant> variant)
        : PreparedCall(request, variant->compiled().parameters),
          variant_(std::move(variant)),
          module_(variant_->module<runtime::CudaModule>(variant_->compiled().entry_points())),
          launches_(variant_->compiled(), request, [&] { return multiprocessors_for(request.arguments); }) {}

    std::optional<runtime::ContextHandle> load(Values values) const override {
        const runtime::ContextScope context(first_device_array(values));
        load_into(context, values);
        return context.handle();
    }

  private:
    void execute(Values values, const Queue& queue) const override {
        if (queue.context) return run_in(runtime::ContextScope(*queue.context), values, queue);
        const runtime::ContextScope found(first_device_array(values));
        load_into(found, values);
        run_in(found, values, queue);
    }

    const void* first_device_array(Values values) const {
        for (std::size_t i = 0; i < values.size(); ++i)
            if (const Slot& slot = slots()[i]; slot.is_on_device && slot.bytes > 0)
                return pointer_at(values[i] - slot.bytes_below);
        return nullptr;
    }

    void load_into(const runtime::ContextScope& context, Values values) const {
        for (std::size_t i = 0; i < values.size(); ++i)
            if (const Slot& slot = slots()[i]; slot.is_on_device && slot.bytes > 0)
                context.check_reachable(pointer_at(values[i] - slot.bytes_below), slot.name);
        if (module_.is_loaded(context)) return;
        variant_->check_shared_memory(Target::gpu(context.arch()));
        module_.load(context);
    }

    void run_in(const runtime::ContextScope& context, Values values, const Queue& queue) const {
        const runtime::DeviceMemory own_workspace(queue.workspace == nullptr ? workspace_bytes() : 0, queue.stream);
        place_temporaries(values, queue.workspace == nullptr ? own_workspace.data() : queue.workspace);
        std::list<runtime::DeviceMemory> copies;
        std::vector<std::tuple<const runtime::DeviceMemory*, const Slot*, void*>> results;
        for (std::size_t i = 0; i < values.size(); ++i) {
            const Slot& slot = slots()[i];
            if (!slot.is_passed_memory() || slot.is_on_device) continue;
            void* const host = pointer_at(values[i] - slot.bytes_below);
            runtime::DeviceMemory& copy = copies.emplace_back(slot.bytes, queue.stream);
            copy.upload(host);
            if (slot.is_written) results.emplace_back(&copy, &slot, host);
            values[i] = address_of(copy.data()) + slot.bytes_below;
        }
        launches_.run(values, runtime::encode_for_gpu,
                      [&](const runtime::Launch& launch) { module_.launch(context, launch, queue.stream); });
        if (!copies.empty()) runtime::synchronize(queue.stream);
        for (const auto& [copy, slot, host] : results) download_cells(*copy, slot->bytes, slot->pattern, host);
    }

    std::shared_ptr<const Variant> variant_;
    const runtime::CudaModule& module_;
    Launches launches_;
};

bool suits_gpu(const Arguments& arguments) {
    const auto is_on_gpu = [](const auto& entry) {
        const auto* tensor = std::get_if<Tensor>(&entry.second);
        return tensor != nullptr && tensor->memory == Memory::Device;
    };
    return any_of(arguments, is_on_gpu) || runtime::gpu_available();
}

void describe_gpu(const Arguments& arguments, Binding& binding) {
    try {
        binding.target = Target::gpu(runtime::ContextScope(device_pointer_in(arguments)).arch());
    } catch (const Error&) {
        // The call is at fault, which a later check says better.
        return;
    }
}

std::shared_ptr<const PreparedCall> prepare_for_gpu(const CallRequest& untuned) {
    CallRequest request = untuned;
    auto tuned = tuned_choice(request.variants, request.choice, request.arguments, request.misaligned);
    request.choice = tuned ? std::move(*tuned) : request.variants.with_default_schedule(std::move(request.choice));
    return std::make_shared<const GpuCall>(request, request.variants.variant(request.choice, request.misaligned));
}

}  // namespace

extern constexpr Backend cuda_backend = {
    .device = Device::Cuda,
    .name = "cuda",
    .target = [] { return Target(); },
    .is_gpu = true,
    .suits = suits_gpu,
    .hardware_kind = [](const Arguments& arguments) { return runtime::gpu_kind_for(device_pointer_in(arguments)); },
    .describe_hardware = describe_gpu,
    .prepare = prepare_for_gpu,
};

}  // namespace polyc::driver
