// The `ref` device: the unscheduled kernel, interpreted.

#include "driver/calls/backend.h"
#include "interp/arithmetic.h"
#include "interp/interpreter.h"
#include "support/scalar_types.h"

namespace polyc::driver {
namespace {

std::vector<Parameter> arguments_of(const ir::Kernel& kernel, const NameSet& written) {
    std::vector<Parameter> parameters;
    for (const auto& name : kernel.arguments) {
        const ir::Variable& argument = kernel.variable(name);
        parameters.push_back(describe_parameter(argument, known_type(argument.type), written));
    }
    return parameters;
}

class InterpretedCall final : public PreparedCall {
  public:
    InterpretedCall(const CallRequest& request, ir::Kernel reference, Type iname_type)
        : PreparedCall(request, arguments_of(reference, request.variants.kernel().written_variables())),
          reference_(std::move(reference)),
          iname_type_(iname_type) {}

  private:
    void execute(Values values, const Queue& /*queue*/) const override {
        interp::Inputs inputs{.iname_type = iname_type_};
        for (std::size_t i = 0; i < values.size(); ++i) {
            const Slot& slot = slots()[i];
            if (slot.is_array) {
                inputs.arrays[slot.name] = pointer_at(values[i]);
                continue;
            }
            inputs.scalars[slot.name] = interp::literal_of(interp::load(&values[i], 0, slot.type), slot.type);
        }
        interp::interpret(reference_, inputs);
    }

    ir::Kernel reference_;
    Type iname_type_;
};

std::shared_ptr<const PreparedCall> prepare_for_interpreter(const CallRequest& request) {
    const Choice& choice = request.choice;
    // It runs no schedule, but it refuses one that the other devices would.
    if (choice.kernel->unscheduled) request.variant();
    const auto [typed, iname_type] = request.variants.typed(choice);
    ir::Kernel reference = typed.unscheduled ? *typed.unscheduled : typed;
    reference.arguments = typed.arguments;
    for (const auto& [name, variable] : typed.variables) {
        ir::Variable& original = reference.variables.try_emplace(name, variable).first->second;
        original.type = variable.type;
        if (variable.argument().strides.empty()) continue;
        original.edit_argument().strides = variable.argument().strides;
        original.edit_argument().start = variable.argument().start;
        original.edit_argument().batch_lengths = variable.argument().batch_lengths;
    }
    for (const auto& [input, output] : choice.binding.aliases) reference.merge_arrays(input, output);
    return std::make_shared<const InterpretedCall>(request, std::move(reference), iname_type);
}

}  // namespace

extern constexpr Backend ref_backend = {
    .device = Device::Ref,
    .name = "ref",
    .suits = [](const Arguments&) { return true; },
    .prepare = prepare_for_interpreter,
};

}  // namespace polyc::driver
