#include <atomic>
#include <map>
#include <mutex>

#include "runtime/cuda.h"
#include "runtime/cuda_driver.h"
#include "runtime/nvrtc.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

using driver::api;

/// Every module that was ever loaded. None is unloaded, because a graph may replay its kernels at any later time
/// and nothing tells us. Equal text shares a module, so loading one kernel over and over costs no memory.
class LoadedModules {
  public:
    /// For the current context, whose id is `context_id`.
    std::vector<driver::Function> functions(unsigned long long context_id, const std::string& arch,
                                            const std::string& source, const std::vector<EntryPoint>& entries);

  private:
    std::mutex mutex_;
    std::map<std::pair<unsigned long long, std::string>, driver::Module> by_context_and_source_;
};

LoadedModules& loaded_modules() {
    // Never destroyed: the destructors of other static objects may still launch kernels.
    static auto* const modules = new LoadedModules;
    return *modules;
}

std::string compile_for_gpu(const std::string& source, const std::string& arch) {
    if (!nvrtc_supports(arch))
        fail_environment(cat("this NVRTC cannot compile for the GPU, an {}; set POLYC_NVRTC to one that can", arch));
    return compile_to_cubin(source, arch);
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

std::vector<driver::Function> LoadedModules::functions(unsigned long long context_id, const std::string& arch,
                                                       const std::string& source,
                                                       const std::vector<EntryPoint>& entries) {
    const driver::RelaxedCapture relaxed;
    std::unique_lock lock(mutex_);
    driver::Module& module = by_context_and_source_[{context_id, source}];
    if (module == nullptr) {
        lock.unlock();
        const std::string cubin = compile_for_gpu(source, arch);
        lock.lock();
        driver::Module loaded = module;
        if (loaded == nullptr) api().load_module(&loaded, cubin.data());
        module = loaded;
    }
    std::vector<driver::Function> found;
    for (const auto& entry : entries) {
        api().find_function(&found.emplace_back(), module, entry.name.c_str());
        if (entry.dynamic_shared_bytes > 0) allow_dynamic_shared(found.back(), entry);
    }
    return found;
}

/// It takes sm_90, and graphs can capture it since CUDA 12.3.
bool can_overlap_launches(const std::string& arch) {
    int version = 0;
    api().version(&version);
    return version >= 12030 && std::stoi(arch.substr(arch.find('_') + 1)) >= 90;
}

/// The entry points in one context. Nodes are only ever added at the front, so a launch reads the list with no lock.
struct Instance {
    unsigned long long context_id;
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

    const Instance* load(unsigned long long context_id, const std::string& arch) {
        const std::lock_guard lock(loading);
        if (const Instance* instance = find(context_id)) return instance;
        auto instance = std::make_unique<Instance>();
        instance->context_id = context_id;
        instance->functions = loaded_modules().functions(context_id, arch, source, entries);
        instance->can_overlap = can_overlap_launches(arch);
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

void CudaModule::launch(const ContextScope& scope, const Launch& launch, void* stream) const {
    const EntryPoint& entry = state_->entries.at(launch.entry);
    const Instance* instance = state_->find(scope.context_id_);
    if (instance == nullptr) instance = state_->load(scope.context_id_, scope.arch());
    const auto [x, y, z] = launch.grid;
    if (x == 0 || y == 0 || z == 0) return;
    static constexpr driver::OverlapAttribute overlap;
    const driver::LaunchConfig config{
        launch.grid, entry.block, static_cast<unsigned>(entry.dynamic_shared_bytes),
        stream,      &overlap,    instance->can_overlap && entry.awaits_previous_launch ? 1U : 0U};
    api().launch(&config, instance->functions[launch.entry], launch.arguments, nullptr);
}

}  // namespace polyc::runtime
