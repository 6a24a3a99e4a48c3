#include "driver/calls/call_cache.h"

#include <cstring>

#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

bool may_name(const ir::Expr& expr, const std::string& name) {
    return has_node(expr, [&](const Expr& node) {
        return node->name == name || (node->op == Op::String && node->name.find(name) != std::string::npos);
    });
}

/// Whether an integer takes part in index arithmetic, whose width depends on its value, or is only ever data.
bool steers(const ir::Kernel& kernel, const std::string& name) {
    using ir::Op;
    bool found = kernel.variable(name).argument().is_size || kernel.context().involves(name);
    const auto search = [&](const ir::Expr& node) {
        const bool is_test =
            is_comparison(node->op) || node->op == Op::And || node->op == Op::Or || node->op == Op::Not;
        for (std::size_t i = 0; i < node->args.size(); ++i) {
            const ir::Expr& arg = node->args[i];
            const bool is_place = node->op == Op::Element || (node->op == Op::RuleUse && i > 0);
            const bool is_condition = is_test ? !has_node(node, Op::Element)
                                              : node->op == Op::Select && i == 0 && !has_node(arg, Op::Element);
            found = found || ((is_place || is_condition) && variables_in(arg).contains(name));
        }
    };
    for (const auto& instruction : kernel.instructions) {
        found = found || instruction.domain.involves(name);
        for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
            for (const auto& expr : *list) {
                visit(expr, search);
                visit(inline_rules(expr), search);
            }
    }
    return found || (kernel.unscheduled && kernel.unscheduled->is_parameter(name) && steers(*kernel.unscheduled, name));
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

/// All that the type of an undeclared scalar depends on.
template <class Number>
char width_of(Number number) {
    if constexpr (std::is_integral_v<Number>) {
        const auto whole = static_cast<std::int64_t>(number);
        return std::is_unsigned_v<Number> && whole < 0 ? 'u' : fits(whole, Type::I32) ? 'i' : 'l';
    }
    return 'f';
}

}  // namespace

NameSet free_scalars(const ir::Kernel& kernel, const std::vector<parse::ScheduleSyntax>& schedules) {
    NameSet free;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& scalar = kernel.variable(name);
        if (scalar.is_array || scalar.argument().fixed_value) continue;
        const bool is_named = any_of(schedules, [&](const parse::ScheduleSyntax& schedule) {
            return any_of(schedule.lines, [&](const parse::ScheduleLine& line) { return may_name(line.value, name); });
        });
        if (!is_named && !(scalar.argument().is_index && steers(kernel, name))) free.insert(name);
    }
    return free;
}

[[gnu::always_inline]] inline void CallKey::append(const void* data, std::size_t size) {
    if (size_ + size <= start_.size()) {
        std::memcpy(start_.data() + size_, data, size);
    } else {
        if (whole_.empty()) whole_.assign(start_.data(), size_);
        whole_.append(static_cast<const char*>(data), size);
    }
    size_ += size;
}

template <class... Values>
void CallKey::add(const Values&... values) {
    (append(&values, sizeof(values)), ...);
}

template <class List>
void CallKey::add_list(const List& list) {
    add(static_cast<std::uint32_t>(list.size()));
    if (!list.empty()) append(list.data(), list.size() * sizeof(list[0]));
}

CallKey::CallKey(const Arguments& arguments, const TypeNames& types, const Backend& backend, const NameSet& free) {
    add(backend.device, arguments.size());
    // The proposed schedule and the tuning record depend on the GPU.
    if (backend.hardware_kind != nullptr) add(backend.hardware_kind(arguments));
    for (const auto& entry : arguments) {
        add_list(entry.first);
        add(static_cast<char>(entry.second.index()));
        const auto add_value = [&](const auto& value) {
            if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
                add(value.type, value.memory, value.read_only, static_cast<char>(alignment_of(value.data)),
                    value.data == nullptr, first_at_address(arguments, value.data));
                add_list(value.shape);
                add_list(value.strides);
            } else if (free.contains(entry.first)) {
                add(width_of(value));
            } else {
                add(value);
            }
        };
        std::visit(add_value, entry.second);
    }
    for (const auto& [name, type] : types) {
        add_list(name);
        add_list(type);
    }
}

}  // namespace polyc::driver
