#include "driver/variants/binding.h"

#include "driver/composition.h"
#include "ir/kernel/buffers.h"
#include "ir/types/complex.h"
#include "ir/types/scalars.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

std::string values_in(const std::vector<Expr>& exprs, const ir::Values& sizes) {
    NameSet names;
    for (const auto& expr : exprs) names.merge(variables_in(expr));
    std::erase_if(names, [&](const std::string& name) { return !sizes.contains(name); });
    return join(names, ", ", [&](const std::string& name) { return cat("{}={}", name, sizes.at(name)); });
}

/// The one value of `unknown` at which an extent has the length, if there is exactly one.
std::optional<std::int64_t> solve(const Expr& extent, const std::string& unknown, std::int64_t length,
                                  ir::Values sizes) {
    const bool divides_by_it = has_node(extent, [&](const Expr& node) {
        return (node->op == Op::FloorDivide || node->op == Op::Modulo) && variables_in(node->args[1]).contains(unknown);
    });
    if (divides_by_it) return std::nullopt;
    const auto at = [&](std::int64_t value) {
        sizes[unknown] = value;
        return evaluate(extent, sizes).value_or(-1);
    };
    // Most extents are lines. The others mostly grow, and are searched.
    const std::int64_t slope = checked_subtract(at(1), at(0));
    std::int64_t guess = slope != 0 ? floor_divide(checked_subtract(length, at(0)), slope) : 0;
    if (at(guess) != length) {
        constexpr std::int64_t farthest = std::int64_t{1} << 48;
        std::int64_t step = 1;
        while (step < farthest && at(step) < length) step *= 2;
        for (guess = 0; step > 0; step /= 2)
            if (at(guess + step - 1) < length) guess += step;
    }
    return at(guess) == length && at(guess - 1) != length && at(checked_add(guess, 1)) != length ? std::optional(guess)
                                                                                                 : std::nullopt;
}

NameSet unknown_in(const ir::Kernel& kernel, const Expr& expr, const Binding& binding) {
    NameSet unknown = variables_in(expr);
    std::erase_if(unknown, [&](const std::string& size) { return binding.scalars.contains(size); });
    // A size with a formula waits for those that it is made of.
    const auto has_formula = [&](const std::string& size) {
        return kernel.variable(size).argument().formula != nullptr;
    };
    return any_of(unknown, has_formula) ? NameSet() : unknown;
}

/// Whether a buffer's axes may be the array's own, as far as the sizes are known.
bool has_own_axes(const ir::Variable& array, const Layout::Buffer& buffer, const ir::Values& sizes) {
    const auto agrees = [&](const Expr& extent, std::int64_t length) {
        return evaluate(extent, sizes).value_or(length) == length;
    };
    return !array.argument().has_declared_strides &&
           std::equal(array.shape.begin(), array.shape.end(), buffer.shape.begin(), buffer.shape.end(), agrees);
}

/// One pass over the axes. Says whether it found anything.
bool infer_from_shapes(const ir::Kernel& kernel, Binding& binding, bool only_bare_names) {
    bool found = false;
    for (const auto& name : kernel.arguments) {
        const auto passed = binding.layouts.find(name);
        if (passed == binding.layouts.end() || passed->second.is_absent) continue;
        const auto& buffer = passed->second.buffer;
        if (buffer && !has_own_axes(kernel.variable(name), *buffer, binding.sizes())) continue;
        const std::vector<std::int64_t>& shape = buffer ? buffer->shape : passed->second.shape;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const Expr& extent = kernel.variable(name).shape[axis];
            if (only_bare_names && extent->op != Op::Variable) continue;
            const NameSet unknown = unknown_in(kernel, extent, binding);
            if (unknown.size() != 1) continue;
            const auto value = only_bare_names ? shape[axis] : located_at(extent->where, [&] {
                return solve(extent, *unknown.begin(), shape[axis], binding.sizes());
            });
            if (!value) continue;
            binding.scalars[*unknown.begin()] = ir::integer(*value);
            found = true;
        }
    }
    return found;
}

/// Finds one size from the length of a buffer. One that only counts its rows counts a partial one too, which is then
/// refused: data might point into it.
bool infer_from_buffers(const ir::Kernel& kernel, Binding& binding) {
    for (const auto& [name, layout] : binding.layouts) {
        const ir::Variable& array = kernel.variable(name);
        if (!layout.buffer || array.argument().has_declared_strides) continue;
        const Expr cells = ir::buffer_cells(array);
        const NameSet unknown = unknown_in(kernel, cells, binding);
        if (unknown.size() != 1) continue;
        const std::string& size = *unknown.begin();
        const std::int64_t length = cell_count(layout.buffer->shape);
        const bool only_counts_rows =
            (array.argument().is_in_buffer || layout.is_absent) && same(array.shape[0], ir::variable(size)) &&
            !any_of(kernel.instructions, [&](const Instruction& one) { return one.domain.involves(size); });
        ir::Values sizes = binding.sizes();
        auto value = layout.is_absent ? std::nullopt
                                      : located_at(array.where, [&] { return solve(cells, size, length, sizes); });
        if (!value && only_counts_rows) {
            sizes[size] = 1;
            const std::int64_t row = evaluate(cells, sizes).value_or(0);
            value = row > 0 ? (length + row - 1) / row : 0;
        }
        if (!value) continue;
        binding.scalars[size] = ir::integer(*value);
        return true;
    }
    return false;
}

bool infer_from_formulas(const ir::Kernel& kernel, Binding& binding) {
    bool found = false;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& size = kernel.variable(name);
        if (!size.argument().formula || binding.scalars.contains(name)) continue;
        std::optional<std::int64_t> value;
        if (const std::string array = ir::array_asked_for(size); !array.empty()) {
            // With no data at all, a kernel is compiled for the call that passes everything.
            const auto passed = binding.layouts.find(array);
            value = passed == binding.layouts.end() ? binding.layouts.empty() : !passed->second.is_absent;
        } else {
            value = located_at(size.where, [&] { return evaluate(size.argument().formula, binding.sizes()); });
        }
        if (!value) continue;
        located_at(size.where, [&] { literal_of_type(ir::integer(*value), known_type(size.type), name); });
        binding.scalars[name] = ir::integer(*value);
        found = true;
    }
    return found;
}

bool is_absent(const ir::Kernel& kernel, const std::string& array, const Binding& binding) {
    const auto presence = binding.scalars.find(ir::presence_of(kernel, array));
    return presence != binding.scalars.end() && presence->second->integer == 0;
}

void shape_buffers(const ir::Kernel& kernel, Binding& binding) {
    const ir::Values sizes = binding.sizes();
    for (auto& [name, layout] : binding.layouts) {
        // A caller can say that an array is given, although it has no cells.
        if (layout.is_absent) layout.is_absent = is_absent(kernel, name, binding);
        if (!layout.buffer || layout.is_absent) continue;
        const ir::Variable& array = kernel.variable(name);
        const auto length_of = [&](const Expr& expr) {
            return std::max<std::int64_t>(located_at(array.where, [&] { return evaluate(expr, sizes); }).value_or(0),
                                          0);
        };
        layout.shape = mapped(array.shape, length_of);
        layout.buffer->cells_used = length_of(ir::buffer_cells(array));
    }
}

void check_buffer(const ir::Variable& array, const Layout& layout, const ir::Values& sizes) {
    const ir::ArgumentFacts& facts = array.argument();
    const std::vector<std::int64_t>& shape = layout.buffer->shape;
    const std::int64_t needed = layout.buffer->cells_used;
    // As many axes as the array has, but other rows, are more likely a mistake than a longer buffer.
    const bool has_other_rows = !facts.has_declared_strides && shape.size() == layout.shape.size() && !shape.empty() &&
                                !std::equal(shape.begin() + 1, shape.end(), layout.shape.begin() + 1);
    const bool may_be_longer = (facts.is_in_buffer || facts.has_declared_strides) && !has_other_rows;
    if (may_be_longer ? cell_count(shape) >= needed : cell_count(shape) == needed) return;
    const std::string values = values_in({ir::buffer_cells(array)}, sizes);
    refuse(array.where, cat("'{}' has the shape [{}], but must have {}{} cells to hold [{}]{}", array.name, join(shape),
                            may_be_longer ? "at least " : "", needed, to_string(array.shape),
                            values.empty() ? "" : " with " + values));
}

/// Of a tensor that is passed with the array's own shape.
void check_declared_strides(const ir::Variable& array, const Layout& layout, const ir::Values& sizes) {
    std::vector<Expr> cell(array.shape.size(), ir::integer(0));
    bool agrees = evaluate(array.offset(cell), sizes) == 0;
    std::int64_t dense = 1;
    for (std::size_t axis = layout.shape.size(); axis-- > 0; dense *= layout.shape[axis])
        agrees = agrees && (layout.shape[axis] == 1 || evaluate(array.argument().strides[axis], sizes) ==
                                                           (layout.strides.empty() ? dense : layout.strides[axis]));
    if (!agrees && cell_count(layout.shape) > 0)
        Refusal(array.where, cat("'{}' does not have the strides and the offset that it is declared with", array.name))
            .help("pass a tensor that has them, or a flat buffer")
            .raise();
}

void bind_argument(const ir::Kernel& kernel, const std::string& name, const Argument& argument, bool is_written,
                   Binding& binding) {
    const ir::Variable& variable = kernel.variable(name);
    const auto* tensor = std::get_if<Tensor>(&argument);
    if (tensor != nullptr && !variable.is_array && is_complex(tensor->type) && tensor->shape.empty()) {
        if (tensor->memory != Memory::Host) refuse({}, cat("the scalar '{}' must be in host memory", name));
        if (variable.argument().is_index) refuse({}, cat("'{}' must be an integer, not a complex number", name));
        // Its value shapes no code, and is only read for a launch.
        binding.scalars[name] = ir::complex_literal(0, 0, tensor->type);
        return;
    }
    if ((tensor != nullptr) != variable.is_array)
        refuse({}, cat("'{}' is {}, but was given {}", name, variable.is_array ? "an array" : "a scalar",
                       variable.is_array ? "a scalar" : "an array"));
    if (tensor != nullptr) {
        if (is_written && tensor->read_only) refuse({}, cat("the kernel writes '{}', but it is read-only", name));
        binding.layouts[name] = layout_of(variable, *tensor, is_written, !ir::presence_of(kernel, name).empty());
        binding.types.emplace_back(name, tensor->type);
        return;
    }
    Expr literal = std::visit(
        [](const auto& value) -> Expr {
            if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
                return nullptr;
            } else {
                return ir::to_literal(value);
            }
        },
        argument);
    binding.scalars[name] =
        variable.argument().is_index ? ir::integer(literal_of_type(literal, Type::I64, name)->integer) : literal;
}

bool are_one_tensor(const Arguments& arguments, const Binding& binding, const std::string& a, const std::string& b) {
    const auto& first = std::get<Tensor>(arguments.at(a));
    const auto& second = std::get<Tensor>(arguments.at(b));
    return first.data != nullptr && first.data == second.data && first.type == second.type &&
           first.memory == second.memory && binding.layouts.at(a).strides == binding.layouts.at(b).strides &&
           binding.layouts.at(a).batch_lengths == binding.layouts.at(b).batch_lengths;
}

}  // namespace

ir::Values Binding::sizes() const {
    ir::Values values;
    for (const auto& [name, literal] : scalars)
        if (literal->op == Op::Integer) values[name] = literal->integer;
    return values;
}

Binding bind(const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types, Target target) {
    require_linked(kernel);
    Binding binding{.target = target};
    for (const auto& [name, text] : types) {
        const auto type = parse_type(text);
        if (!type) Refusal(kernel.where, cat("there is no type '{}'", text)).suggest(text, all_type_names()).raise();
        binding.types.emplace_back(name, *type);
    }
    for (const auto& entry : arguments)
        if (!contains(kernel.arguments, entry.first))
            Refusal(kernel.where, cat("'{}' has no argument '{}'", kernel.name, entry.first))
                .suggest(entry.first, kernel.arguments)
                .help(cat("its arguments are: {}", join(kernel.arguments)))
                .raise();
    const NameSet written = kernel.written_variables();
    for (const auto& name : kernel.arguments)
        if (const auto given = arguments.find(name); given != arguments.end())
            located_at(kernel.variable(name).where,
                       [&] { bind_argument(kernel, name, given->second, written.contains(name), binding); });
    for (const auto& entry : binding.layouts)
        for (const auto& input : kernel.variable(entry.first).argument().may_alias)
            if (binding.layouts.contains(input) && are_one_tensor(arguments, binding, input, entry.first))
                binding.aliases[input] = entry.first;
    infer_scalars(kernel, binding);
    return binding;
}

const void* device_pointer_in(const Arguments& arguments) {
    for (const auto& entry : arguments)
        if (const auto* tensor = std::get_if<Tensor>(&entry.second);
            tensor != nullptr && tensor->memory == Memory::Device && !contains(tensor->shape, 0))
            return tensor->data;
    return nullptr;
}

TypeNames with_default_types(const ir::Kernel& kernel, TypeNames types) {
    NameSet bound;
    for (const auto& entry : types)
        bound.insert(kernel.variables.contains(entry.first) ? kernel.variable(entry.first).type_variable : entry.first);
    for (const auto& [name, shared] : kernel.type_variables)
        if (!shared.type && !shared.allowed.empty() && !bound.contains(name))
            types[name] = type_name(shared.allowed[0]);
    return types;
}

void infer_scalars(const ir::Kernel& kernel, Binding& binding) {
    for (const auto& name : kernel.arguments)
        if (const Expr& fixed = kernel.variable(name).argument().fixed_value) binding.scalars.try_emplace(name, fixed);
    infer_from_formulas(kernel, binding);
    infer_from_shapes(kernel, binding, true);
    while (infer_from_formulas(kernel, binding) || infer_from_shapes(kernel, binding, false) ||
           infer_from_buffers(kernel, binding)) {
    }
    // What is left out has no rows.
    for (const auto& name : kernel.arguments) {
        const std::string array = ir::array_asked_for(kernel.variable(name));
        if (array.empty() || binding.layouts.contains(array) || !is_absent(kernel, array, binding)) continue;
        binding.layouts[array] = layout_of(kernel.variable(array), {.shape = {0}}, false, true);
        while (infer_from_buffers(kernel, binding)) continue;
    }
    shape_buffers(kernel, binding);
}

std::optional<Diagnostic> broken_assumption(const ir::Kernel& kernel, const Binding& binding) {
    constexpr auto error = Diagnostic::Severity::Error;
    for (const auto& [name, literal] : binding.scalars) {
        const ir::Variable& scalar = kernel.variable(name);
        const Expr& fixed = scalar.argument().fixed_value;
        if (fixed && is_complex_literal(literal) && literal != fixed)
            return diagnose(error, scalar.argument().fixed_at,
                            cat("'{}' is fixed at {}, but here it is a complex number", name, to_string(fixed)));
        if (fixed && (scalar.argument().is_index
                          ? literal->integer != fixed->integer
                          : !same(literal_of_type(literal, fixed->type.value_or(plain_integer), name), fixed)))
            return diagnose(error, scalar.argument().fixed_at,
                            cat("'{}' is fixed at {}, but here it is {}", name, to_string(fixed), to_string(literal)));
    }
    const ir::Values sizes = binding.sizes();
    const NameSet written = kernel.written_variables();
    for (const auto& name : kernel.arguments) {
        const ir::Variable& argument = kernel.variable(name);
        const Expr& formula = argument.argument().formula;
        const auto value = formula ? evaluate(formula, sizes) : std::nullopt;
        if (value && sizes.contains(name) && *value != sizes.at(name))
            return diagnose(error, argument.where, cat("'{}' is {} here, and not {}", name, *value, sizes.at(name)));
        for (const auto& [condition, failure] : ir::demands_on_strides(argument, written.contains(name)))
            if (evaluate(condition, sizes) == 0 && !is_absent(kernel, name, binding))
                return diagnose(error, argument.where, cat("{}; here {}", failure, values_in({condition}, sizes)));
    }
    for (const auto& assumption : kernel.assumptions)
        if (evaluate(assumption.condition, sizes) == 0)
            return diagnose(
                error, assumption.where,
                cat("{} {}, but here {}",
                    assumption.origin == ir::Assumption::Origin::Shape ? "this shape needs" : "this assumes",
                    assumption.text, values_in({assumption.condition}, sizes)));
    return std::nullopt;
}

void require_scalars(const ir::Kernel& kernel, const Binding& binding, bool needs_data) {
    for (const auto& name : kernel.arguments) {
        const ir::Variable& scalar = kernel.variable(name);
        if (scalar.is_array || binding.scalars.contains(name) || (!needs_data && !scalar.argument().is_size)) continue;
        if (scalar.argument().formula) continue;  // One that it is made of has none either.
        Refusal refusal(scalar.where, cat("'{}' has no value", name));
        for (const auto& [array, variable] : kernel.variables)
            if (!variable.has_declared_shape && name.starts_with(array + "_shape_"))
                refusal.note({}, cat("it is an extent of '{}', which its subscripts do not settle; declare the shape, "
                                     "or pass the array",
                                     array));
        for (const auto& [array, layout] : binding.layouts)
            if (const auto& extents = kernel.variable(array).shape;
                !layout.buffer &&
                any_of(extents, [&](const Expr& extent) { return variables_in(extent).contains(name); }))
                refusal.note(kernel.variable(array).where,
                             cat("no single value makes the shape of '{}', [{}], equal [{}]", array, to_string(extents),
                                 join(layout.shape)));
        refusal.help(cat("give it, as in --param {}=VALUE", name)).raise();
    }
}

std::vector<std::int64_t> required_shape(const ir::Variable& array, const Binding& binding) {
    const ir::Values sizes = binding.sizes();
    std::vector<std::int64_t> shape;
    for (const auto& extent : array.shape) {
        const std::int64_t length = located_at(array.where, [&] { return evaluate(extent, sizes); }).value_or(0);
        if (length < 0 && array.has_declared_shape && !array.is_temporary())
            refuse(array.where, cat("'{}' would have an axis of length {}", array.name, length));
        shape.push_back(std::max<std::int64_t>(length, 0));
    }
    const auto passed = binding.layouts.find(array.name);
    if (passed != binding.layouts.end() && passed->second.buffer) {
        if (!passed->second.is_absent) check_buffer(array, passed->second, sizes);
    } else if (passed != binding.layouts.end() && passed->second.shape != shape) {
        const std::string values = values_in(array.shape, sizes);
        refuse(array.where,
               cat("'{}' has the shape [{}], but must have [{}]{}", array.name, join(passed->second.shape), join(shape),
                   values.empty() ? "" : cat(", which is [{}] with {}", to_string(array.shape), values)));
    } else if (passed != binding.layouts.end() && array.argument().has_declared_strides) {
        check_declared_strides(array, passed->second, sizes);
    }
    located_at(array.where, [&] { return checked_multiply(cell_count(shape), widest_cell_bytes()); });
    return shape;
}

std::vector<std::int64_t> tensor_shape(const ir::Kernel& kernel, const ir::Variable& array, const Binding& binding) {
    std::vector<std::int64_t> shape = required_shape(array, binding);
    const auto own = binding.layouts.find(array.name);
    if (own != binding.layouts.end() && own->second.buffer) return own->second.buffer->shape;
    if (own == binding.layouts.end() && array.argument().has_declared_strides)
        return {
            located_at(array.where, [&] { return evaluate(ir::buffer_cells(array), binding.sizes()); }).value_or(0)};
    if (!array.argument().has_batch_axes) return shape;
    for (const auto& [name, layout] : binding.layouts) {
        const ir::Variable& other = kernel.variable(name);
        if (!other.argument().has_batch_axes || layout.buffer || !same(other.shape[0], array.shape[0])) continue;
        if (own != binding.layouts.end() && own->second.batch_shape != layout.batch_shape)
            refuse(array.where, cat("'{}' has the leading axes [{}], but '{}' has [{}]", array.name,
                                    join(own->second.batch_shape), name, join(layout.batch_shape)));
        shape.insert(shape.erase(shape.begin()), layout.batch_shape.begin(), layout.batch_shape.end());
        break;
    }
    return shape;
}

}  // namespace polyc::driver
