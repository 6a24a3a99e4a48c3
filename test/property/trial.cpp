#include "property/trial.h"

#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>

#include "driver/variants/binding.h"
#include "property/dice.h"
#include "runtime/cuda/cuda.h"
#include "runtime/system/environment.h"
#include "support/scalar_types.h"

namespace polyc::property {
namespace {

constexpr std::size_t margin_cells = 16;

Arguments size_arguments(const Sizes& sizes) {
    return {{"n", std::int64_t{sizes.n}}, {"m", std::int64_t{sizes.m}}};
}

class ThreadOrder {
  public:
    explicit ThreadOrder(const char* order) { setenv(variable, order, 1); }
    ~ThreadOrder() { setenv(variable, before_.c_str(), 1); }

  private:
    static constexpr const char* variable = "POLYC_EMU_ORDER";
    std::string before_ = runtime::environment_variable(variable);
};

/// Nothing if the schedule is accepted, or is not for these sizes. Running out of analysis time is no verdict on
/// kernels this small.
std::optional<std::string> refusal_of(const Function& function, const Arguments& arguments, Device device) {
    try {
        if (function.accepts(arguments, {}, device)) function.schedule_for(arguments, {}, device);
        return std::nullopt;
    } catch (const Error& error) {
        const std::string& message = error.diagnostics()[0].message;
        if (error.kind() != Error::Kind::Refused || message.find("too complex") != std::string::npos) throw;
        return message;
    }
}

std::optional<std::string> compare(const Function& function, Device device, const std::function<CallData()>& make_data,
                                   const CallData& expected) {
    const auto run = [&] {
        CallData got = make_data();
        got.run(function, device);
        return got.difference_from(expected);
    };
    if (device != Device::Emu) return run();
    for (const char* order : {"up", "down"}) {
        const ThreadOrder chosen(order);
        if (const auto difference = run()) return cat("{}, with threads running {}", *difference, order);
    }
    return std::nullopt;
}

}  // namespace

CallData::CallData(const Function& function, const Sizes& sizes, std::uint64_t seed, bool is_misaligned)
    : sizes_(sizes) {
    for (const auto& argument : function.resolve(size_arguments(sizes))) {
        Dice dice(seed, argument.name);
        const std::size_t offset = margin_cells + (is_misaligned ? dice.below(4) : 0);
        const auto cells = driver::cell_count(argument.shape) + static_cast<std::int64_t>(offset + margin_cells);
        cli::HostArray memory(argument.name, argument.type, {cells});
        const bool holds_floats = is_float(argument.type);
        // A long array repeats a stretch whose length is prime, which no stride of a schedule can match.
        const std::size_t stretch = std::min<std::size_t>(memory.size(), 1009);
        for (std::size_t i = 0; i < stretch; ++i) {
            const int value = dice.between(0, largest_cell);
            holds_floats ? memory.set_float(i, value) : memory.set_integer(i, value);
        }
        const std::span<char> bytes = memory.bytes();
        const std::size_t step = stretch * size_of(argument.type);
        for (std::size_t at = step; at < bytes.size(); at += step)
            std::memcpy(&bytes[at], bytes.data(), std::min(step, bytes.size() - at));
        arrays_.push_back({argument, offset, std::move(memory)});
    }
}

Arguments CallData::arguments() {
    Arguments arguments = size_arguments(sizes_);
    for (auto& [argument, offset, memory] : arrays_)
        arguments[argument.name] = Tensor{.data = &memory.bytes()[offset * size_of(argument.type)],
                                          .type = argument.type,
                                          .shape = argument.shape,
                                          .memory = Memory::Host};
    return arguments;
}

void CallData::run(const Function& function, Device device) {
    if (device == Device::Cuda) return run_on_gpu(function);
    function(arguments(), {.device = device});
}

/// The copies that polyc makes of host tensors would lose both the misalignment and the margins.
void CallData::run_on_gpu(const Function& function) {
    const runtime::ContextScope context(nullptr);
    Arguments on_gpu = arguments();
    std::list<runtime::DeviceMemory> copies;
    for (auto& [argument, offset, memory] : arrays_) {
        runtime::DeviceMemory& copy = copies.emplace_back(memory.bytes().size(), nullptr);
        copy.upload(memory.bytes().data());
        auto& tensor = std::get<Tensor>(on_gpu.at(argument.name));
        tensor.data = static_cast<char*>(copy.data()) + offset * size_of(argument.type);
        tensor.memory = Memory::Device;
    }
    function(on_gpu, {.device = Device::Cuda});
    runtime::synchronize(nullptr);
    auto array = arrays_.begin();
    for (const auto& copy : copies) copy.download((array++)->memory.bytes().data());
    runtime::synchronize(nullptr);
}

std::optional<std::string> CallData::difference_from(const CallData& expected) const {
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
        const auto& [argument, offset, got] = arrays_[i];
        const cli::HostArray& wanted = expected.arrays_[i].memory;
        if (std::memcmp(got.bytes().data(), wanted.bytes().data(), got.bytes().size()) == 0) continue;
        const auto first = std::mismatch(got.bytes().begin(), got.bytes().end(), wanted.bytes().begin()).first;
        const std::size_t cell = static_cast<std::size_t>(first - got.bytes().begin()) / size_of(argument.type);
        return cat("cell {} of '{}' is {}, but ref has {}", static_cast<std::int64_t>(cell - offset), argument.name,
                   got.format(cell), wanted.format(cell));
    }
    return std::nullopt;
}

Outcome try_schedule(const std::string& text, const std::vector<Sizes>& all_sizes, Device device, std::uint64_t seed) {
    std::string stage = "while loading";
    try {
        const Function function = load_text(text);
        const Function unscheduled = function.with_schedule("none");
        const bool is_misaligned = Dice(seed, "alignment").percent(20);
        Outcome outcome{Outcome::Kind::Refused, "its assumptions rule out these sizes"};
        for (const auto& sizes : all_sizes) {
            stage = cat("with n={}, m={}", sizes.n, sizes.m);
            const auto make_data = [&] { return CallData(unscheduled, sizes, seed, is_misaligned); };
            CallData expected = make_data();
            // Sizes pick variants, and a variant may assume enough to be legal where another is not.
            if (const auto refusal = refusal_of(function, expected.arguments(), device))
                return outcome.kind == Outcome::Kind::Accepted ? outcome : Outcome{outcome.kind, *refusal};
            if (!function.accepts(expected.arguments(), {}, device)) continue;
            expected.run(unscheduled, Device::Ref);
            if (const auto difference = compare(function, device, make_data, expected))
                return {Outcome::Kind::Failed, cat("{}: {}", stage, *difference)};
            outcome = {};
        }
        return outcome;
    } catch (const std::exception& error) {
        return {Outcome::Kind::Failed, cat("{}: {}", stage, error.what())};
    }
}

std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
    const std::string text = runtime::environment_variable(variable);
    return text.empty() ? otherwise : std::stoull(text);
}

}  // namespace polyc::property
