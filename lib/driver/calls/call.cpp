#include "driver/calls/call.h"

#include "interp/arithmetic.h"
#include "ir/types/scalars.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

// On a little-endian machine, a value of any type can be read from the start of its bits.
static_assert(std::endian::native == std::endian::little);
using Bits = PreparedCall::Bits;

Bits bits_of(interp::Value value, const Parameter& scalar) {
    Bits bits = 0;
    interp::store(&bits, 0, scalar.passed_type, value);
    return bits;
}

Bits bits_of_literal(const ir::Expr& literal, const Parameter& scalar, const Location& where) {
    const ir::Expr typed = located_at(where, [&] { return literal_of_type(literal, scalar.type, scalar.name); });
    return bits_of(interp::value_of(typed), scalar);
}

/// The same, with no allocation for a value that plainly fits.
template <class Number>
Bits bits_of_number(Number number, const Parameter& scalar, const Location& where) {
    if (is_inexact(scalar.type)) return bits_of({.real = round_to(static_cast<double>(number), scalar.type)}, scalar);
    if constexpr (std::is_integral_v<Number>) {
        const auto whole = static_cast<std::int64_t>(number);
        if (std::is_unsigned_v<Number> && whole < 0 ? scalar.type == Type::U64 : fits(whole, scalar.type))
            return bits_of({whole}, scalar);
    }
    return bits_of_literal(ir::to_literal(number), scalar, where);
}

Bits bits_of_complex(const void* number, Type type, const Parameter& scalar, const Location& where) {
    if (number == nullptr) refuse(where, cat("'{}' has no data", scalar.name));
    return bits_of(interp::load(number, 0, type), scalar);
}

}  // namespace

std::shared_ptr<const Variant> CallRequest::variant() const {
    auto made = variants.variant(choice, misaligned);
    made->check_shared_memory(choice.binding.target);
    return made;
}

PreparedCall::PreparedCall(const CallRequest& request, const std::vector<Parameter>& parameters)
    : where_(request.variants.kernel().where) {
    for (const auto& parameter : parameters) add_slot(parameter, request.arguments, request.choice);
}

void PreparedCall::add_slot(const Parameter& parameter, const Arguments& arguments, const Choice& choice) {
    const Binding& binding = choice.binding;
    Slot& slot = slots_.emplace_back(Slot{parameter, where_of(*choice.kernel, parameter.name)});
    const std::size_t cell_bytes = size_of(slot.passed_type);
    if (slot.is_temporary) {
        const ir::Values sizes = binding.sizes();
        slot.bits = workspace_bytes_;
        located_at(slot.where, [&] {
            slot.bytes = static_cast<std::size_t>(temporary_cells(slot, sizes)) * cell_bytes;
            workspace_bytes_ =
                checked_add(static_cast<std::int64_t>(slot.bits), evaluate(slot.workspace_bytes, sizes).value_or(0));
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
        const auto convert = [&](const auto& value) -> Bits {
            if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
                return slot.is_array ? address_of(value.data)
                                     : bits_of_complex(value.data, value.type, slot, slot.where);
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
    if (std::holds_alternative<void*>(update.value) != slot->is_array && (slot->is_array || !is_complex(slot->type)))
        refuse(slot->where,
               cat("'{}' is {}", slot->name,
                   slot->is_array ? "an array, but was given a number" : "a scalar, but was given an address"));
    const auto convert = [&](auto value) -> Bits {
        if constexpr (std::is_pointer_v<decltype(value)>) {
            return slot->is_array ? address_of(value) : bits_of_complex(value, slot->type, *slot, slot->where);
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
            if (slots_[j].is_passed_memory() && must_be_apart(slot, slots_[j])) check_apart(j, i, values);
    }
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

void PreparedCall::place_temporaries(Values values, const void* workspace) const {
    for (std::size_t i = 0; workspace_bytes_ > 0 && i < slots_.size(); ++i)
        if (slots_[i].is_temporary) values[i] += address_of(workspace);
}

void PreparedCall::run(Values values, const Queue& queue) const {
    if (queue.workspace != nullptr && workspace_bytes_ > 0) check_workspace(values, queue.workspace);
    execute(values, queue);
}

}  // namespace polyc::driver
