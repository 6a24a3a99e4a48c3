// A prepared call on each device.

#include <cstdlib>
#include <list>

#include "driver/calls/call.h"
#include "interp/arithmetic.h"
#include "interp/interpreter.h"
#include "support/integers.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

// On a little-endian machine, a value of any type can be read from the start of 64 bits.
static_assert(std::endian::native == std::endian::little);

void* pointer_at(std::uint64_t address) {
    return reinterpret_cast<void*>(address);
}

std::uint64_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

/// The gaps between an output's cells may belong to another output, or to another thread.
void download_cells(const runtime::DeviceMemory& copy, std::size_t bytes, const BytePattern& pattern, void* host) {
    if (!pattern.has_gaps()) return copy.download(host);
    std::vector<std::byte> whole(bytes);
    copy.download(whole.data());
    pattern.copy(whole.data(), static_cast<std::byte*>(host));
}

}  // namespace

runtime::Dim3 PreparedCall::grid_for(std::size_t function, const ir::Values& sizes) const {
    const Compiled& compiled = variant_->compiled();
    Grid grid = grid_of(compiled.functions[function], sizes).value_or(Grid{});
    if (compiled.folds_grid && grid[0] > 0) {
        const std::int64_t blocks = located_at(where_, [&] { return cell_count({grid.begin(), grid.end()}); });
        const std::int64_t rows = ceil_divide(blocks, limits::blocks_along_x);
        grid = {ceil_divide(blocks, rows), rows, 1};
        if (!fits_cuda_limits(grid)) refuse(where_, cat("a grid of {} blocks is more than a GPU can launch", blocks));
    }
    return {static_cast<std::uint32_t>(grid[0]), static_cast<std::uint32_t>(grid[1]),
            static_cast<std::uint32_t>(grid[2])};
}

void PreparedCall::for_each_step(const std::function<void(const Step&)>& visitor) const {
    const Compiled& compiled = variant_->compiled();
    ir::Values sizes = sizes_;
    for_each_launch(compiled.steps, sizes, [&](std::size_t function) {
        Step step{function, grid_for(function, sizes)};
        for (const auto& iname : compiled.functions[function].host_inames) step.host_values.push_back(sizes.at(iname));
        visitor(step);
    });
}

template <class Launcher>
void PreparedCall::launch_all(Values values, const Launcher& launcher) const {
    ShortList<void*> list(values.size() + most_host_values_);
    const auto pointers = list.items();
    for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
    const auto launch = [&](const Step& step) {
        for (std::size_t i = 0; i < step.host_values.size(); ++i)
            pointers[values.size() + i] = const_cast<std::int64_t*>(&step.host_values[i]);
        launcher(runtime::Launch{step.function, step.grid, pointers.data()});
    };
    if (!steps_) return for_each_step(launch);
    for (const Step& step : *steps_) launch(step);
}

const void* PreparedCall::first_device_array(Values values) const {
    for (std::size_t i = 0; i < slots_.size(); ++i)
        if (slots_[i].is_on_device && slots_[i].bytes > 0) return pointer_at(values[i] - slots_[i].bytes_below);
    return nullptr;
}

void PreparedCall::load_into(const runtime::ContextScope& context, Values values) const {
    for (std::size_t i = 0; i < slots_.size(); ++i)
        if (slots_[i].is_on_device && slots_[i].bytes > 0)
            context.check_reachable(pointer_at(values[i] - slots_[i].bytes_below), slots_[i].name);
    if (variant_->on_gpu().is_loaded(context)) return;
    variant_->check_shared_memory(context.arch());
    variant_->on_gpu().load(context);
}

std::optional<runtime::ContextHandle> PreparedCall::load(Values values) const {
    if (device_ == Device::Cpu) variant_->on_cpu();
    if (device_ == Device::Emu) variant_->on_emulator();
    if (device_ != Device::Cuda) return std::nullopt;
    const runtime::ContextScope context(first_device_array(values));
    load_into(context, values);
    return context.handle();
}

void PreparedCall::check_workspace(Values values, const void* workspace) const {
    if (alignment_of(workspace) < widest_alignment)
        refuse(where_, cat("the workspace must start at a multiple of {} bytes", widest_alignment));
    const BytePattern pattern(static_cast<std::int64_t>(workspace_bytes_));
    for (std::size_t i = 0; i < slots_.size(); ++i)
        if (slots_[i].is_passed_memory() &&
            slots_[i].sharing(values[i], address_of(workspace), pattern) != BytePattern::Sharing::No)
            refuse(slots_[i].where, cat("'{}' overlaps the workspace", slots_[i].name));
}

void PreparedCall::run_on_gpu(const runtime::ContextScope& context, Values values, void* stream,
                              void* workspace) const {
    const runtime::DeviceMemory own_workspace(workspace == nullptr ? workspace_bytes_ : 0, stream);
    std::list<runtime::DeviceMemory> copies;
    std::vector<std::tuple<const runtime::DeviceMemory*, const Slot*, void*>> results;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        if (slot.is_temporary) values[i] += address_of(workspace == nullptr ? own_workspace.data() : workspace);
        if (!slot.is_passed_memory() || slot.is_on_device) continue;
        void* const host = pointer_at(values[i] - slot.bytes_below);
        runtime::DeviceMemory& copy = copies.emplace_back(slot.bytes, stream);
        copy.upload(host);
        if (slot.is_written) results.emplace_back(&copy, &slot, host);
        values[i] = address_of(copy.data()) + slot.bytes_below;
    }
    launch_all(values, [&](const runtime::Launch& launch) { variant_->on_gpu().launch(context, launch, stream); });
    if (!copies.empty()) runtime::synchronize(stream);
    for (const auto& [copy, slot, host] : results) download_cells(*copy, slot->bytes, slot->pattern, host);
}

void PreparedCall::run_on_cpu(Values values, void* workspace) const {
    const bool needs_memory = workspace == nullptr && workspace_bytes_ > 0;
    const std::unique_ptr<void, void (*)(void*)> own_workspace(
        needs_memory ? std::aligned_alloc(temporary_alignment, workspace_bytes_) : nullptr, std::free);
    if (needs_memory && !own_workspace)
        fail_environment(cat("out of memory: the kernel's temporaries need {} bytes", workspace_bytes_));
    ShortList<void*> list(values.size());
    const auto pointers = list.items();
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        if (slots_[i].is_temporary) values[i] += address_of(needs_memory ? own_workspace.get() : workspace);
        pointers[i] = &values[i];
    }
    if (const runtime::CpuModule* code = variant_->on_cpu()) code->run(pointers.data());
}

void PreparedCall::run_on_emulator(Values values) const {
    struct alignas(widest_alignment) Poison {
        std::array<std::uint64_t, 2> words = {~std::uint64_t{0}, ~std::uint64_t{0}};
    };
    std::list<std::vector<Poison>> scratch;
    std::vector<runtime::Buffer> buffers;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        if (slot.bytes == 0) continue;
        if (slot.is_temporary) values[i] = address_of(scratch.emplace_back(slot.bytes / sizeof(Poison) + 1).data());
        buffers.push_back({slot.name, pointer_at(values[i] - slot.bytes_below), slot.bytes, size_of(slot.type),
                           slot.is_written, slot.is_promised_distinct});
    }
    // Interleaved arrays are watched as the first of them, whose elements must not span two of another's.
    std::ranges::sort(buffers, {}, &runtime::Buffer::element_bytes);
    launch_all(values, [&](const runtime::Launch& launch) { variant_->on_emulator().launch(launch, buffers); });
}

void PreparedCall::interpret(Values values) const {
    interp::Inputs inputs{.iname_type = iname_type_};
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        if (slot.is_array) {
            inputs.arrays[slot.name] = pointer_at(values[i]);
            continue;
        }
        const auto [integer, real] = interp::load(&values[i], 0, slot.type);
        const ir::Op op = is_float(slot.type)     ? ir::Op::Float
                          : is_integer(slot.type) ? ir::Op::Integer
                                                  : ir::Op::Boolean;
        inputs.scalars[slot.name] = ir::make({.op = op, .integer = integer, .real = real, .type = slot.type});
    }
    interp::interpret(reference_, inputs);
}

void PreparedCall::run(Values values, void* stream, void* workspace,
                       const std::optional<runtime::ContextHandle>& context) const {
    if (workspace != nullptr && workspace_bytes_ > 0) check_workspace(values, workspace);
    if (device_ == Device::Cpu) return run_on_cpu(values, workspace);
    if (device_ == Device::Emu) return run_on_emulator(values);
    if (device_ == Device::Ref) return interpret(values);
    if (context) return run_on_gpu(runtime::ContextScope(*context), values, stream, workspace);
    const runtime::ContextScope found(first_device_array(values));
    load_into(found, values);
    run_on_gpu(found, values, stream, workspace);
}

}  // namespace polyc::driver
