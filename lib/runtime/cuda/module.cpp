#include <atomic>
#include <map>
#include <mutex>

#include "runtime/cuda/cuda.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc.h"
#include "support/diagnostics.h"
#include "target/target.h"

namespace polyc::runtime {
namespace {

using driver::api;

using SharedModule = std::shared_ptr<const driver::Module>;

/// The loaded modules. None is unloaded unasked, because a graph may replay its kernels at any later time and nothing
/// tells us. Equal text shares a module, so loading one kernel over and over costs no memory.
class LoadedModules {
  public:
    SharedModule find_or_load(const ContextScope& scope, const std::string& source, const std::string& arch);
    void unload_unused(const ContextScope& scope);

  private:
    std::mutex mutex_;
    std::map<std::pair<unsigned long long, std::string>, SharedModule> by_context_and_source_;
};

LoadedModules& loaded_modules() {
    // Never destroyed: the destructors of other static objects may still launch kernels.
    static auto* const modules = new LoadedModules;
    return *modules;
}

int cuda_driver_version() {
    int version = 0;
    api().version(&version);
    return version;
}

/// A function gets 48 KiB, less its static shared memory, unless it asks for more.
void allow_dynamic_shared(driver::Function function, const EntryPoint& entry) {
    constexpr auto attribute = driver::FunctionAttribute::MaxDynamicSharedBytes;
    int allowed = 0;
    api().function_attribute(&allowed, attribute, function);
    if (entry.dynamic_shared_bytes <= static_cast<std::size_t>(allowed)) return;
    const auto wanted = static_cast<int>(std::min<std::size_t>(entry.dynamic_shared_bytes, 1U << 30U));
    const auto result = api().set_function_attribute.unchecked(function, attribute, wanted);
    if (result == driver::Result::InvalidValue)
        refuse({}, cat("'{}' needs {} bytes of shared memory, which is more than this GPU gives a block", entry.name,
                       entry.dynamic_shared_bytes));
    api().set_function_attribute.check(result);
}

SharedModule LoadedModules::find_or_load(const ContextScope& scope, const std::string& source,
                                         const std::string& arch) {
    const std::pair key(scope.handle().id, source);
    std::unique_lock lock(mutex_);
    if (by_context_and_source_.contains(key)) return by_context_and_source_.at(key);
    lock.unlock();
    const std::string image = compile_for_gpu(source, arch, cuda_driver_version());
    lock.lock();
    if (by_context_and_source_.contains(key)) return by_context_and_source_.at(key);
    driver::Module module = nullptr;
    api().load_module(&module, image.c_str());
    return by_context_and_source_[key] = std::make_shared<const driver::Module>(module);
}

void LoadedModules::unload_unused(const ContextScope& scope) {
    std::vector<driver::Module> unused;
    {
        const std::lock_guard lock(mutex_);
        std::erase_if(by_context_and_source_, [&](const auto& entry) {
            const bool is_unused = entry.first.first == scope.handle().id && entry.second.use_count() == 1;
            if (is_unused) unused.push_back(*entry.second);
            return is_unused;
        });
    }
    // Only now can nothing queue any more of their kernels.
    api().synchronize_context();
    for (const driver::Module module : unused) api().unload_module(module);
}

bool can_overlap_launches(const std::string& arch) {
    return cuda_driver_version() >= first_cuda_to_start_early && Target::gpu(arch).has(Feature::EarlyStart);
}

/// The entry points in one context. Nodes are only ever added at the front, so a launch reads the list with no lock.
struct Instance {
    unsigned long long context_id;
    SharedModule module;
    std::vector<driver::Function> functions;
    bool can_overlap = false;
    std::unique_ptr<const Instance> older;
};

}  // namespace

struct CudaModule::State {
    std::string source;
    std::vector<EntryPoint> entries;
    std::mutex loading;
    std::unique_ptr<const Instance> instances;
    std::atomic<const Instance*> published = nullptr;

    const Instance* find(unsigned long long context_id) const {
        const Instance* instance = published.load(std::memory_order_acquire);
        while (instance != nullptr && instance->context_id != context_id) instance = instance->older.get();
        return instance;
    }

    const Instance* load(const ContextScope& scope) {
        if (const Instance* instance = find(scope.handle().id)) return instance;
        const std::lock_guard lock(loading);
        if (const Instance* instance = find(scope.handle().id)) return instance;
        const driver::RelaxedCapture relaxed;
        auto instance = std::make_unique<Instance>();
        instance->context_id = scope.handle().id;
        instance->module = loaded_modules().find_or_load(scope, source, arch_for(entries, scope.arch()));
        for (const auto& entry : entries) {
            api().find_function(&instance->functions.emplace_back(), *instance->module, entry.name.c_str());
            if (entry.dynamic_shared_bytes > 0) allow_dynamic_shared(instance->functions.back(), entry);
        }
        instance->can_overlap = can_overlap_launches(scope.arch());
        instance->older = std::move(instances);
        instances = std::move(instance);
        published.store(instances.get(), std::memory_order_release);
        return instances.get();
    }
};

CudaModule::CudaModule(std::string source, std::vector<EntryPoint> entries) : state_(std::make_unique<State>()) {
    state_->source = std::move(source);
    state_->entries = std::move(entries);
}

CudaModule::~CudaModule() = default;

bool CudaModule::is_loaded(const ContextScope& scope) const {
    return state_->find(scope.handle().id) != nullptr;
}

void CudaModule::load(const ContextScope& scope) const {
    state_->load(scope);
}

void CudaModule::launch(const ContextScope& scope, const Launch& launch, void* stream) const {
    const EntryPoint& entry = state_->entries.at(launch.entry);
    const Instance* instance = state_->load(scope);
    const auto [x, y, z] = launch.grid;
    if (x == 0 || y == 0 || z == 0) return;
    static constexpr driver::OverlapAttribute overlap;
    const driver::LaunchConfig config{
        launch.grid, entry.block, static_cast<unsigned>(entry.dynamic_shared_bytes),
        stream,      &overlap,    instance->can_overlap && entry.may_start_early ? 1U : 0U};
    api().launch(&config, instance->functions[launch.entry], launch.arguments, nullptr);
}

void unload_unused_modules(const ContextScope& scope) {
    loaded_modules().unload_unused(scope);
}

}  // namespace polyc::runtime
