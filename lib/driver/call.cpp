#include "driver/call.h"

#include <bit>
#include <cstring>
#include <list>
#include <numeric>

#include "domain/budget.h"
#include "driver/tuning.h"
#include "interp/arithmetic.h"
#include "interp/interpreter.h"
#include "ir/scalars.h"
#include "support/integers.h"
#include "support/limits.h"

namespace polyc::driver {
namespace {

constexpr std::uintptr_t widest_alignment = 16;

std::uintptr_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

std::int64_t alignment_of(const Tensor& tensor) {
    return std::int64_t{1} << std::countr_zero(address_of(tensor.data) | widest_alignment);
}

/// The first of the arguments that starts where this one does.
std::size_t first_at_address(const Arguments& arguments, const void* data) {
    std::size_t position = 0;
    for (const auto& entry : arguments) {
        if (const auto* tensor = std::get_if<Tensor>(&entry.second); tensor != nullptr && tensor->data == data) break;
        ++position;
    }
    return position;
}

const Tensor& tensor_of(const Arguments& arguments, const ir::Variable& array) {
    const auto found = arguments.find(array.name);
    if (found == arguments.end()) refuse(array.where, cat("the array '{}' was not passed", array.name));
    return std::get<Tensor>(found->second);
}

template <class Value>
void append_bytes(std::string& key, const Value& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

}  // namespace

std::string PreparedCall::key(const Arguments& arguments, const TypeNames& types, Device device) {
    std::string key;
    key.reserve(256);
    key += static_cast<char>(device);
    for (const auto& [name, argument] : arguments) {
        key.append(name.c_str(), name.size() + 1) += static_cast<char>(argument.index());
        const auto* tensor = std::get_if<Tensor>(&argument);
        if (tensor == nullptr) {
            std::visit(
                [&](const auto& value) {
                    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(value)>>) append_bytes(key, value);
                },
                argument);
            continue;
        }
        key += {static_cast<char>(tensor->type), static_cast<char>(tensor->memory),
                static_cast<char>(tensor->read_only), static_cast<char>(alignment_of(*tensor))};
        append_bytes(key, first_at_address(arguments, tensor->data));
        for (const auto* list : {&tensor->shape, &tensor->strides}) {
            append_bytes(key, list->size());
            for (const std::int64_t number : *list) append_bytes(key, number);
        }
    }
    for (const auto& [name, type] : types)
        key.append(name.c_str(), name.size() + 1).append(type.c_str(), type.size() + 1);
    return key;
}

PreparedCall::PreparedCall(Variants& variants, const ir::Kernel& kernel, const Arguments& arguments,
                           const TypeNames& types, Device device)
    : device_(device) {
    Choice choice = variants.choose(bind(kernel, arguments, types));
    require_scalars(kernel, choice.binding, true);
    sizes_ = choice.binding.sizes();
    const NameSet written = kernel.written_variables();
    std::map<std::string, std::int64_t> misaligned;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& array = kernel.variable(name);
        if (!array.is_array) continue;
        const Tensor& tensor = tensor_of(arguments, array);
        const bool is_empty = cell_count(tensor_shape(kernel, array, choice.binding)) == 0;

        if (tensor.memory == Memory::Device && device != Device::Cuda)
            refuse(array.where, cat("'{}' is in GPU memory, but the call runs on the CPU", name));
        const std::int64_t alignment = is_empty ? widest_alignment : alignment_of(tensor);
        if (alignment < static_cast<std::int64_t>(size_of(tensor.type)))
            refuse(array.where, cat("'{}' starts at an address that is not a multiple of its element size, {}", name,
                                    size_of(tensor.type)));
        // A host tensor's copy on the GPU has its lowest address aligned, and that need not be its first cell's.
        const std::int64_t below =
            choice.binding.layouts.at(name).lowest_offset() * static_cast<std::int64_t>(size_of(tensor.type));
        const bool is_copied = device == Device::Cuda && tensor.memory == Memory::Host;
        const std::int64_t usable =
            is_copied ? std::gcd<std::int64_t, std::int64_t>(below, widest_alignment) : alignment;
        if (usable < static_cast<std::int64_t>(widest_alignment)) misaligned[name] = usable;
    }

    if (device == Device::Cuda)
        if (auto tuned = tuned_choice(variants, choice, arguments, misaligned)) choice = std::move(*tuned);
    // Ref runs no schedule, but it refuses one that the other devices would.
    if (device != Device::Ref || choice.kernel->unscheduled) variant_ = variants.variant(choice, misaligned);
    if (device != Device::Cuda && variant_) check_shared_memory(variant_->program(), "sm_90");
    if (device == Device::Ref) {
        const auto [typed, iname_type] = variants.typed(choice);
        reference_ = typed.unscheduled ? *typed.unscheduled : typed;
        iname_type_ = iname_type;
        reference_.arguments = typed.arguments;
        for (const auto& [name, variable] : typed.variables) {
            ir::Variable& original = reference_.variables.try_emplace(name, variable).first->second;
            original.type = variable.type;
            original.strides = variable.strides;
        }
        for (const auto& [input, output] : choice.binding.aliases) reference_.merge_arrays(input, output);
        for (const auto& name : reference_.arguments)
            add_slot(reference_.variable(name), reference_.variable(name).type.value_or(Type::I32), choice.binding,
                     written);
        return;
    }
    const codegen::Program& program = variant_->program();
    for (const ir::Variable* parameter : program.parameters())
        add_slot(*parameter, program.passed_type(*parameter), choice.binding, program.written);
    if (program.steps.size() == 1 && program.steps[0].iname.empty()) only_grid_ = grid_for(0, sizes_);
}

void PreparedCall::add_slot(const ir::Variable& variable, Type passed_type, const Binding& binding,
                            const NameSet& written) {
    Slot& slot = slots_.emplace_back(
        Slot{&variable, variable.is_array || variable.is_temporary(), written.contains(variable.name)});
    if (slot.is_array) {
        // An input that is also an output is only ever reached as that output.
        if (binding.aliases.contains(variable.name)) return;
        const Layout layout =
            variable.is_temporary() ? Layout{required_shape(variable, binding)} : binding.layouts.at(variable.name);
        slot.bytes = static_cast<std::size_t>(layout.span()) * size_of(passed_type);
        slot.bytes_below = static_cast<std::size_t>(-layout.lowest_offset()) * size_of(passed_type);
        return;
    }
    const ir::Expr literal = scalars_[variable.name] = located_at(variable.where, [&] {
        return literal_of_type(binding.scalars.at(variable.name), variable.type.value_or(passed_type), variable.name);
    });
    interp::store(&slot.bits, 0, passed_type, {literal->integer, literal->real});
}

std::vector<void*> PreparedCall::addresses(const Arguments& arguments) const {
    std::vector<void*> found(slots_.size());
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        if (!slot.is_array || slot.variable->is_temporary() || slot.bytes == 0) continue;
        void* const first_cell = tensor_of(arguments, *slot.variable).data;
        if (first_cell == nullptr) refuse(slot.variable->where, cat("'{}' has no data", slot.variable->name));
        found[i] = static_cast<char*>(first_cell) - slot.bytes_below;
        for (std::size_t j = 0; j < i; ++j) {
            const bool overlaps = found[j] != nullptr &&
                                  address_of(found[i]) < address_of(found[j]) + slots_[j].bytes &&
                                  address_of(found[j]) < address_of(found[i]) + slot.bytes;
            if (overlaps && (slot.is_written || slots_[j].is_written))
                refuse(slot.variable->where,
                       cat("'{}' and '{}' overlap in memory, and the kernel writes '{}'", slots_[j].variable->name,
                           slot.variable->name, (slot.is_written ? slot : slots_[j]).variable->name));
        }
    }
    return found;
}

runtime::Dim3 PreparedCall::grid_for(std::size_t function, const ir::Values& sizes) const {
    const codegen::Program& program = variant_->program();
    auto grid = grid_of(program.functions[function].launch, sizes).value_or(std::array<std::int64_t, 3>{});
    if (program.specialization.folds_grid && grid[0] > 0) {
        const std::int64_t blocks = located_at(program.kernel.where, [&] {
            return cell_count({grid.begin(), grid.end()});
        });
        const std::int64_t rows = ceil_divide(blocks, limits::blocks_along_x);
        grid = {ceil_divide(blocks, rows), rows, 1};
        if (!fits_cuda_limits(grid))
            refuse(program.kernel.where, cat("a grid of {} blocks is more than a GPU can launch", blocks));
    }
    return {static_cast<std::uint32_t>(grid[0]), static_cast<std::uint32_t>(grid[1]),
            static_cast<std::uint32_t>(grid[2])};
}

void PreparedCall::launch_all(const std::vector<void*>& addresses, const Launcher& launcher) const {
    // On a little-endian machine, a value of any type can be read from the start of 64 bits.
    static_assert(std::endian::native == std::endian::little);
    std::vector<std::uint64_t> values(slots_.size());
    for (std::size_t i = 0; i < slots_.size(); ++i)
        values[i] = slots_[i].is_array ? address_of(addresses[i]) + slots_[i].bytes_below : slots_[i].bits;
    std::vector<void*> pointers;
    const auto launch = [&](std::size_t function, const runtime::Dim3& grid) {
        pointers.resize(values.size());
        for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = &values[i];
        launcher({function, grid, pointers.data()});
    };
    if (only_grid_) return launch(0, *only_grid_);
    const codegen::Program& program = variant_->program();
    ir::Values sizes = sizes_;
    for_each_launch(program.steps, sizes, [&](std::size_t function) {
        values.resize(slots_.size());
        for (const auto& iname : program.functions[function].launch.host_inames)
            values.push_back(static_cast<std::uint64_t>(sizes.at(iname)));
        launch(function, grid_for(function, sizes));
    });
}

void PreparedCall::run_on_gpu(const Arguments& arguments, std::vector<void*> addresses, void* stream) const {
    const auto is_on_device = [&](std::size_t i) {
        return addresses[i] != nullptr && tensor_of(arguments, *slots_[i].variable).memory == Memory::Device;
    };
    std::size_t first = 0;
    while (first < slots_.size() && !is_on_device(first)) ++first;
    const runtime::ContextScope context(first < slots_.size() ? addresses[first] : nullptr);
    check_shared_memory(variant_->program(), context.arch());

    std::list<runtime::DeviceMemory> owned;
    std::vector<std::pair<const runtime::DeviceMemory*, void*>> results;
    bool has_host_tensors = false;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        if (slots_[i].bytes == 0) continue;
        if (is_on_device(i)) {
            context.check_reachable(addresses[i], slots_[i].variable->name);
            continue;
        }
        runtime::DeviceMemory& memory = owned.emplace_back(slots_[i].bytes, stream);
        if (addresses[i] != nullptr) {
            has_host_tensors = true;
            memory.upload(addresses[i]);
            if (slots_[i].is_written) results.emplace_back(&memory, addresses[i]);
        }
        addresses[i] = memory.data();
    }
    launch_all(addresses, [&](const runtime::Launch& launch) { variant_->on_gpu().launch(context, launch, stream); });
    if (has_host_tensors) runtime::synchronize(stream);
    for (const auto& [memory, host] : results) memory->download(host);
}

void PreparedCall::run_on_emulator(std::vector<void*> addresses) const {
    struct alignas(widest_alignment) Poison {
        std::array<std::uint64_t, 2> words = {~std::uint64_t{0}, ~std::uint64_t{0}};
    };
    std::list<std::vector<Poison>> scratch;
    std::vector<runtime::Buffer> buffers;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        if (slot.bytes == 0) continue;
        if (slot.variable->is_temporary()) addresses[i] = scratch.emplace_back(slot.bytes / sizeof(Poison) + 1).data();
        buffers.push_back({slot.variable->name, addresses[i], slot.bytes,
                           size_of(slot.variable->type.value_or(Type::I32)), slot.is_written,
                           slot.variable->is_promised_distinct});
    }
    launch_all(addresses, [&](const runtime::Launch& launch) { variant_->on_emulator().launch(launch, buffers); });
}

void PreparedCall::interpret(const std::vector<void*>& addresses) const {
    interp::Inputs inputs{.scalars = scalars_, .iname_type = iname_type_};
    for (std::size_t i = 0; i < slots_.size(); ++i)
        if (slots_[i].is_array)
            inputs.arrays[slots_[i].variable->name] = static_cast<char*>(addresses[i]) + slots_[i].bytes_below;
    interp::interpret(reference_, inputs);
}

void PreparedCall::run(const Arguments& arguments, void* stream) const {
    std::vector<void*> found = addresses(arguments);
    if (device_ == Device::Cuda) return run_on_gpu(arguments, std::move(found), stream);
    if (device_ == Device::Emu) return run_on_emulator(std::move(found));
    interpret(found);
}

}  // namespace polyc::driver
