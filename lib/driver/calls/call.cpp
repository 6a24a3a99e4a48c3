// What a call works out once, and what it checks each time. call_run.cpp has the rest.

#include "driver/calls/call.h"

#include <numeric>

#include "driver/tuning/tuning.h"
#include "interp/arithmetic.h"
#include "ir/types/scalars.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

constexpr std::size_t most_kept_steps = 4096;

const Tensor& tensor_of(const Arguments& arguments, const ir::Variable& array) {
    const auto found = arguments.find(array.name);
    if (found == arguments.end()) refuse(array.where, cat("the array '{}' was not passed", array.name));
    return std::get<Tensor>(found->second);
}

/// The arrays that the generated code must not take to be aligned to 16 bytes, and to how many they are.
std::map<std::string, std::int64_t> check_arrays(const ir::Kernel& kernel, const Arguments& arguments,
                                                 const Binding& binding, Device device) {
    std::map<std::string, std::int64_t> misaligned;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& array = kernel.variable(name);
        if (!array.is_array) continue;
        const Tensor& tensor = tensor_of(arguments, array);
        const bool is_empty = cell_count(tensor_shape(kernel, array, binding)) == 0;

        if (tensor.memory == Memory::Device && device != Device::Cuda)
            refuse(array.where, cat("'{}' is in GPU memory, but the call runs on the CPU", name));
        const std::int64_t alignment = is_empty ? widest_alignment : alignment_of(tensor.data);
        if (alignment < static_cast<std::int64_t>(size_of(tensor.type)))
            refuse(array.where, cat("'{}' starts at an address that is not a multiple of its element size, {}", name,
                                    size_of(tensor.type)));
        // A host tensor's copy on the GPU has its lowest address aligned, and that need not be its first cell's.
        const std::int64_t below =
            binding.layouts.at(name).lowest_offset() * static_cast<std::int64_t>(size_of(tensor.type));
        const bool is_copied = device == Device::Cuda && tensor.memory == Memory::Host;
        const std::int64_t usable = is_copied ? std::gcd(below, widest_alignment) : alignment;
        if (usable < widest_alignment) misaligned[name] = usable;
    }
    return misaligned;
}

/// Nothing if the call is at fault, which a later check says better.
std::optional<std::string> gpu_arch(const Arguments& arguments) {
    try {
        return runtime::ContextScope(device_pointer_in(arguments)).arch();
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::uint64_t bits_of(interp::Value value, const Parameter& scalar) {
    std::uint64_t bits = 0;
    interp::store(&bits, 0, scalar.passed_type, value);
    return bits;
}

std::uint64_t bits_of_literal(const ir::Expr& literal, const Parameter& scalar, const Location& where) {
    const ir::Expr typed = located_at(where, [&] { return literal_of_type(literal, scalar.type, scalar.name); });
    return bits_of({typed->integer, typed->real}, scalar);
}

/// The same, with no allocation for a value that plainly fits.
template <class Number>
std::uint64_t bits_of_number(Number number, const Parameter& scalar, const Location& where) {
    if (is_float(scalar.type)) return bits_of({.real = round_to(static_cast<double>(number), scalar.type)}, scalar);
    if constexpr (std::is_integral_v<Number>) {
        const auto whole = static_cast<std::int64_t>(number);
        if (std::is_unsigned_v<Number> && whole < 0 ? scalar.type == Type::U64 : fits(whole, scalar.type))
            return bits_of({whole}, scalar);
    }
    return bits_of_literal(ir::to_literal(number), scalar, where);
}

}  // namespace

PreparedCall::PreparedCall(Variants& variants, const ir::Kernel& kernel, const Arguments& arguments,
                           const TypeNames& types, Device device)
    : device_(device), where_(kernel.where) {
    Binding binding = bind(kernel, arguments, types, target_of(device));
    if (device == Device::Cuda) binding.arch = gpu_arch(arguments).value_or(binding.arch);
    Choice choice = device == Device::Ref ? variants.choose_for_either(binding) : variants.choose(binding);
    require_scalars(kernel, choice.binding, true);
    sizes_ = choice.binding.sizes();
    const auto misaligned = check_arrays(kernel, arguments, choice.binding, device);

    if (device == Device::Cuda) {
        auto tuned = tuned_choice(variants, choice, arguments, misaligned);
        choice = tuned ? std::move(*tuned) : variants.with_default_schedule(std::move(choice));
    }
    // Ref runs no schedule, but it refuses one that the other devices would.
    if (device != Device::Ref || choice.kernel->unscheduled) variant_ = variants.variant(choice, misaligned);
    if (device != Device::Cuda && variant_) variant_->check_shared_memory("sm_90");
    if (device == Device::Ref) {
        prepare_reference(variants, choice);
        const NameSet written = kernel.written_variables();
        for (const auto& name : reference_.arguments) {
            const ir::Variable& argument = reference_.variable(name);
            add_slot(describe_parameter(argument, argument.type.value_or(Type::I32), written), arguments, choice);
        }
        return;
    }
    const Compiled& compiled = variant_->compiled();
    for (const auto& parameter : compiled.parameters) add_slot(parameter, arguments, choice);
    for (const auto& function : compiled.functions)
        most_host_values_ = std::max(most_host_values_, function.host_inames.size());
    std::vector<Step> steps;
    for_each_step([&](const Step& step) {
        if (steps.size() <= most_kept_steps) steps.push_back(step);
    });
    if (steps.size() <= most_kept_steps) steps_ = std::move(steps);
}

void PreparedCall::prepare_reference(Variants& variants, const Choice& choice) {
    const auto [typed, iname_type] = variants.typed(choice);
    reference_ = typed.unscheduled ? *typed.unscheduled : typed;
    iname_type_ = iname_type;
    reference_.arguments = typed.arguments;
    for (const auto& [name, variable] : typed.variables) {
        ir::Variable& original = reference_.variables.try_emplace(name, variable).first->second;
        original.type = variable.type;
        original.strides = variable.strides;
        original.batch_lengths = variable.batch_lengths;
    }
    for (const auto& [input, output] : choice.binding.aliases) reference_.merge_arrays(input, output);
}

void PreparedCall::add_slot(const Parameter& parameter, const Arguments& arguments, const Choice& choice) {
    const Binding& binding = choice.binding;
    Slot& slot = slots_.emplace_back(Slot{parameter, where_of(*choice.kernel, parameter.name)});
    const std::size_t cell_bytes = size_of(slot.passed_type);
    if (slot.is_temporary) {
        const std::int64_t cells = located_at(slot.where, [&] { return temporary_cells(slot, sizes_); });
        slot.bytes = static_cast<std::size_t>(cells) * cell_bytes;
        slot.bits = workspace_bytes_;
        const std::int64_t lines = ceil_divide(static_cast<std::int64_t>(slot.bytes), temporary_alignment);
        workspace_bytes_ = located_at(slot.where, [&] {
            return checked_add(static_cast<std::int64_t>(slot.bits), checked_multiply(lines, temporary_alignment));
        });
        return;
    }
    const auto given = arguments.find(slot.name);
    if (given != arguments.end()) slot.position = std::distance(arguments.begin(), given);
    if (!slot.is_array) {
        slot.bits = bits_of_literal(binding.scalars.at(slot.name), slot, slot.where);
        return;
    }
    if (const auto output = binding.aliases.find(slot.name); output != binding.aliases.end()) {
        slot.alias = output->second;
        return;
    }
    const auto& tensor = std::get<Tensor>(given->second);
    const Layout& layout = binding.layouts.at(slot.name);
    slot.bytes = static_cast<std::size_t>(layout.span()) * cell_bytes;
    slot.bytes_below = static_cast<std::size_t>(-layout.lowest_offset()) * cell_bytes;
    if (slot.bytes > 0) slot.pattern = BytePattern(layout, static_cast<std::int64_t>(cell_bytes));
    slot.alignment = alignment_of(tensor.data);
    slot.is_on_device = tensor.memory == Memory::Device;
}

void PreparedCall::read(const Arguments& arguments, Values values) const {
    ShortList<const Argument*> list(arguments.size());
    const auto given = list.items();
    std::transform(arguments.begin(), arguments.end(), given.begin(), [](const auto& entry) { return &entry.second; });
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        const auto convert = [&](const auto& value) -> std::uint64_t {
            if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
                return reinterpret_cast<std::uintptr_t>(value.data);
            } else {
                return bits_of_number(value, slot, slot.where);
            }
        };
        values[i] = slot.position ? std::visit(convert, *given[*slot.position]) : slot.bits;
    }
}

bool PreparedCall::update(const Update& update, Values values) const {
    const auto slot = std::find_if(slots_.begin(), slots_.end(), [&](const Slot& candidate) {
        return candidate.name == update.name && !candidate.is_temporary;
    });
    if (slot == slots_.end()) return false;
    if (std::holds_alternative<void*>(update.value) != slot->is_array)
        refuse(slot->where,
               cat("'{}' is {}", slot->name,
                   slot->is_array ? "an array, but was given a number" : "a scalar, but was given an address"));
    const auto convert = [&](auto value) -> std::uint64_t {
        if constexpr (std::is_pointer_v<decltype(value)>) {
            return reinterpret_cast<std::uintptr_t>(value);
        } else {
            return bits_of_number(value, *slot, slot->where);
        }
    };
    values[slot - slots_.begin()] = std::visit(convert, update.value);
    return true;
}

void PreparedCall::check_apart(std::size_t earlier, std::size_t later, Values values) const {
    const Slot& slot = slots_[later];
    const Slot& other = slots_[earlier];
    const auto sharing = slot.sharing(values[later], values[earlier] - other.bytes_below, other.pattern);
    if (sharing == BytePattern::Sharing::No) return;
    Refusal refusal(slot.where,
                    cat("'{}' and '{}' {}overlap in memory, and the kernel writes '{}'", other.name, slot.name,
                        sharing == BytePattern::Sharing::Yes ? "" : "may ", (slot.is_written ? slot : other).name));
    if (sharing == BytePattern::Sharing::Undecided)
        refusal.help("their strides are too entangled to tell; pass a copy of one");
    refusal.raise();
}

void PreparedCall::check(Values values) const {
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const Slot& slot = slots_[i];
        for (std::size_t j = 0; !slot.alias.empty() && j < slots_.size(); ++j)
            if (slots_[j].name == slot.alias && values[j] != values[i])
                refuse(slot.where, cat("the plan is for '{}' and '{}' in one tensor, but their addresses differ",
                                       slot.name, slot.alias));
        if (!slot.is_passed_memory()) continue;
        if (values[i] == 0) refuse(slot.where, cat("'{}' has no data", slot.name));
        if ((values[i] & (slot.alignment - 1)) != 0)
            Refusal(slot.where, cat("the plan is for '{}' at a multiple of {} bytes, but its address is {:#x}",
                                    slot.name, slot.alignment, values[i]))
                .help("make the plan with the least aligned array that it will be given")
                .raise();
        for (std::size_t j = 0; j < i; ++j)
            if (slots_[j].is_passed_memory() && (slot.is_written || slots_[j].is_written)) check_apart(j, i, values);
    }
}

}  // namespace polyc::driver
