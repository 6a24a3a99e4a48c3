// Compiling ahead takes each call down the path of a real one, up to its launch, so the two cannot disagree.

#include <sched.h>

#include <numeric>
#include <thread>
#include <unordered_set>

#include "driver/api/function_state.h"
#include "driver/devices/devices.h"
#include "support/guest.h"

namespace polyc {
namespace {

unsigned usable_cores() {
    cpu_set_t cores;
    const bool is_known = sched_getaffinity(0, sizeof(cores), &cores) == 0;
    return std::max(is_known ? static_cast<unsigned>(CPU_COUNT(&cores)) : std::thread::hardware_concurrency(), 1U);
}

/// Calls `work` with each number below `count`, in this thread and in others. None is started after one has failed, and
/// the failure of the lowest is thrown. The caller must not be a guest, since it waits for threads that will be.
void run_side_by_side(std::size_t count, unsigned jobs, const std::function<void(std::size_t)>& work) {
    const StopFlag& stop = stop_flag();
    std::atomic<std::size_t> next = 0;
    std::vector<std::exception_ptr> failures(count);
    const auto take_turns = [&] {
        for (std::size_t index = next++; index < count; index = next++) {
            try {
                check_interruption(stop);
                as_brief_guest([&] { work(index); });
            } catch (...) {
                failures[index] = std::current_exception();
                next = count;
            }
        }
    };
    {
        std::vector<std::jthread> others;
        try {
            while (others.size() + 1 < std::min<std::size_t>(jobs, count)) others.emplace_back(take_turns);
        } catch (const std::system_error&) {
            // The threads that did start do all of the work.
        }
        take_turns();
    }
    check_interruption(stop);
    for (const auto& failure : failures)
        if (failure) std::rethrow_exception(failure);
}

/// Adds what is left out and shapes no code: dense arrays with no data, and scalars whose type is declared.
Arguments completed(const Function& function, Arguments arguments, const TypeNames& types) {
    auto& state = FunctionAccess::state(function);
    for (const auto& name : state.free_scalars)
        if (const ir::Variable& scalar = state.kernel->variable(name);
            scalar.type || !scalar.type_variable.empty() || types.contains(name))
            arguments.try_emplace(name, std::int64_t{0});
    for (auto& array : state.resolve(arguments, types))
        arguments.try_emplace(array.name, Tensor{nullptr, array.type, std::move(array.shape), {}, Memory::Host});
    return arguments;
}

/// Returns `work()`. A refusal says which call it was.
template <class Work>
auto for_call(const Arguments& arguments, const Work& work) {
    try {
        return work();
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        const auto spell = [](const auto& value) {
            if constexpr (std::is_same_v<decltype(value), const Tensor&>) {
                return cat("[{}]", join(value.shape));
            } else {
                return cat("{}", value);
            }
        };
        const auto given = [&](const auto& entry) {
            return cat("{}={}", entry.first, std::visit(spell, entry.second));
        };
        std::vector<Diagnostic> diagnostics = error.diagnostics();
        if (!arguments.empty())
            diagnostics.push_back(
                {Diagnostic::Severity::Note, cat("in the call with {}", join(arguments, ", ", given))});
        throw Error(error.kind(), std::move(diagnostics));
    }
}

}  // namespace

std::size_t Function::precompile(const std::vector<Arguments>& calls, const PrecompileOptions& options) const {
    if (calls.empty()) return 0;
    const SigintWatch watch;
    driver::Variants& variants = state_->variants;
    const std::size_t known = variants.count();
    const unsigned jobs = options.jobs > 0 ? options.jobs : usable_cores();
    // Where no array says which GPU it is, the other threads take this one's.
    std::optional<runtime::ContextHandle> context;
    const driver::Backend& backend = *as_brief_guest([&] {
        const driver::Backend& found = driver::backend_for(options.device, calls[0]);
        if (found.is_gpu) context = runtime::ContextScope(driver::device_pointer_in(calls[0])).handle();
        return &found;
    });
    const auto for_each_call = [&](const std::vector<std::size_t>& order, const auto& work) {
        run_side_by_side(order.size(), jobs, [&](std::size_t turn) {
            std::optional<runtime::ContextScope> scope;
            if (context) scope.emplace(*context);
            for_call(calls[order[turn]], [&] { work(order[turn]); });
        });
    };

    // Neighbours mostly share a variant, and would only wait for each other. So one call of each kind goes first.
    std::vector<std::size_t> order(calls.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<std::string> kinds(calls.size());
    for_each_call(order, [&](std::size_t index) {
        kinds[index] = variants.likeness(bind_on(backend, variants.kernel(), calls[index], options.types));
    });
    std::unordered_set<std::string_view> seen;
    std::vector<std::size_t> others;
    order.clear();
    for (std::size_t index = 0; index < calls.size(); ++index)
        (seen.insert(kinds[index]).second ? order : others).push_back(index);
    append(order, others);

    for_each_call(order, [&](std::size_t index) {
        const Arguments arguments = completed(*this, calls[index], options.types);
        const auto call = prepare_call(backend, variants, arguments, options.types);
        std::vector<driver::PreparedCall::Bits> values(call->value_count());
        call->read(arguments, values);
        located_at(state_->kernel->where, [&] { call->load(values); });
    });
    return variants.count() - known;
}

}  // namespace polyc
