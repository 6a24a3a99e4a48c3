#include "support/kernels.h"

#include "interp/arithmetic.h"

namespace polyc::test {
namespace {

/// Aligned as a GPU allocation is, as far as a vector can tell.
using Memory16 = std::vector<long double>;

Memory16 to_memory(const Cells& cells) {
    Memory16 memory(cells.values.size() + 1);
    for (std::size_t i = 0; i < cells.values.size(); ++i)
        interp::store(memory.data(), static_cast<std::int64_t>(i), cells.type,
                      interp::convert({.real = cells.values[i]}, Type::F64, cells.type));
    return memory;
}

void read_back(const Memory16& memory, Cells& cells) {
    for (std::size_t i = 0; i < cells.values.size(); ++i)
        cells.values[i] = interp::convert(interp::load(memory.data(), static_cast<std::int64_t>(i), cells.type),
                                          cells.type, Type::F64)
                              .real;
}

}  // namespace

Function load_kernel(const std::string& body, const std::string& schedule) {
    const std::string scheduled = schedule.empty() ? "" : "schedule s for k\n" + schedule + "\nend\n";
    return load_text("kernel k\n" + body + "\nend\n" + scheduled, "test.knl");
}

NamedCells run_on(Device device, const Function& function, const NamedCells& inputs, Arguments scalars) {
    Arguments arguments = std::move(scalars);
    for (const auto& argument : function.kernel().arguments())
        if (argument.name == "n") arguments.try_emplace("n", std::int64_t{4});
    for (const auto& [name, cells] : inputs)
        arguments[name] = Tensor{.type = cells.type,
                                 .shape = cells.shape.empty() ? std::vector{std::ssize(cells.values)} : cells.shape};

    NamedCells arrays = inputs;
    std::map<std::string, Memory16> memory;
    for (const auto& array : function.resolve(arguments)) {
        std::size_t count = 1;
        for (const std::int64_t length : array.shape) count *= length;
        const Cells& cells =
            arrays.try_emplace(array.name, Cells{array.type, Values(count), array.shape}).first->second;
        memory[array.name] = to_memory(cells);
        arguments[array.name] = Tensor{memory[array.name].data(), array.type, array.shape, {}, Memory::Host};
    }
    function(arguments, {.device = device});
    for (auto& [name, cells] : arrays) read_back(memory.at(name), cells);
    return arrays;
}

NamedCells run(const Function& function, const NamedCells& inputs, const Arguments& scalars) {
    NamedCells arrays = run_on(Device::Ref, function, inputs, scalars);
    for (const auto& entry : run_on(Device::Emu, function, inputs, scalars)) {
        INFO("emu against ref: " << entry.first);
        if (!inputs.contains(entry.first)) CHECK(entry.second.values == arrays.at(entry.first).values);
    }
    return arrays;
}

Values out_of(const std::string& body, const std::string& schedule) {
    return run(load_kernel(body, schedule)).at("out").values;
}

std::string cuda_of(const std::string& body, const std::string& schedule) {
    return load_kernel(body, schedule).compile();
}

std::string refusal_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return error.what();
    }
    return "accepted";
}

std::string refusal_of(const std::string& body, const std::string& schedule) {
    return refusal_of([&] { cuda_of(body, schedule); });
}

std::string repeated(const std::string& text, int count) {
    std::string all;
    for (int copy = 0; copy < count; ++copy) all += text;
    return all;
}

std::string numbered(const std::string& text, int count) {
    std::string all;
    for (int copy = 0; copy < count; ++copy)
        for (const char c : text) all += c == '@' ? std::to_string(copy) : std::string(1, c);
    return all;
}

}  // namespace polyc::test
