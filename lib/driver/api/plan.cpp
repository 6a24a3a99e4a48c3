#include "driver/api/function_state.h"

#include "support/guest.h"

namespace polyc {

struct __attribute__((visibility("hidden"))) Plan::State {
    std::shared_ptr<const driver::PreparedCall> call;
    std::shared_ptr<const ir::Kernel> kernel;
    std::vector<std::string> changeable;
    std::vector<driver::PreparedCall::Bits> values;
    std::optional<runtime::ContextHandle> context;

    [[noreturn]] void refuse_update(const std::string& name) const {
        const bool is_argument = contains(kernel->arguments, name);
        Refusal refusal(driver::where_of(*kernel, name),
                        is_argument ? cat("'{}' shapes the code or the grid, so another value needs another plan", name)
                                    : cat("'{}' has no argument '{}'", kernel->name, name));
        if (!is_argument) refusal.suggest(name, changeable);
        refusal.help(cat("a launch can change: {}", join(changeable))).raise();
    }
};

Plan PlanAccess::make(std::shared_ptr<const driver::PreparedCall> call, const Arguments& arguments,
                      std::shared_ptr<const ir::Kernel> kernel, const NameSet& free_scalars) {
    Plan::State state{.call = std::move(call), .kernel = std::move(kernel)};
    for (const auto& name : state.kernel->arguments)
        if (state.kernel->variable(name).is_array || free_scalars.contains(name)) state.changeable.push_back(name);
    state.values.resize(state.call->value_count());
    state.call->read(arguments, state.values);
    state.call->check(state.values);
    state.context = located_at(state.kernel->where, [&] { return state.call->load(state.values); });
    return Plan(std::make_shared<const Plan::State>(std::move(state)));
}

void Plan::launch(std::span<const Update> updates, void* stream, void* workspace) const {
    const driver::PreparedCall& call = *state_->call;
    driver::ShortList<driver::PreparedCall::Bits> list(state_->values.size());
    const auto values = list.items();
    std::copy(state_->values.begin(), state_->values.end(), values.begin());
    for (const Update& update : updates)
        if (!contains(state_->changeable, update.name) || !call.update(update, values))
            state_->refuse_update(std::string(update.name));
    if (!updates.empty()) call.check(values);
    as_brief_guest([&] {
        located_at(state_->kernel->where, [&] { call.run(values, {stream, workspace, state_->context}); });
    });
}

std::size_t Plan::workspace_bytes() const {
    return state_->call->workspace_bytes();
}

}  // namespace polyc
