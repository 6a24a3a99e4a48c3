#include "runtime/cuda/nvrtc_library.h"

#include <deque>
#include <mutex>

#include "runtime/cuda/nvrtc_search.h"
#include "support/containers.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

Nvrtc bind_nvrtc(SharedLibrary library) {
    Nvrtc nvrtc{};
    Nvrtc::Status (*version)(int* major, int* minor) = nullptr;
    Nvrtc::Status (*count_archs)(int*) = nullptr;
    Nvrtc::Status (*list_archs)(int*) = nullptr;
    library.bind(version, "nvrtcVersion");
    library.bind(nvrtc.error_string, "nvrtcGetErrorString");
    library.bind(count_archs, "nvrtcGetNumSupportedArchs");
    library.bind(list_archs, "nvrtcGetSupportedArchs");
    library.bind(nvrtc.create, "nvrtcCreateProgram");
    library.bind(nvrtc.destroy, "nvrtcDestroyProgram");
    library.bind(nvrtc.compile, "nvrtcCompileProgram");
    library.bind(nvrtc.log.size, "nvrtcGetProgramLogSize");
    library.bind(nvrtc.log.copy, "nvrtcGetProgramLog");
    library.bind(nvrtc.ptx.size, "nvrtcGetPTXSize");
    library.bind(nvrtc.ptx.copy, "nvrtcGetPTX");
    library.bind(nvrtc.cubin.size, "nvrtcGetCUBINSize");
    library.bind(nvrtc.cubin.copy, "nvrtcGetCUBIN");
    library.keep_loaded();

    nvrtc.file = file_holding(reinterpret_cast<const void*>(version));
    int major = 0;
    int minor = 0;
    nvrtc.check(version(&major, &minor), "tell its version");
    nvrtc.version = 1000 * major + 10 * minor;
    int count = 0;
    nvrtc.check(count_archs(&count), "count its architectures");
    nvrtc.archs.resize(count);
    nvrtc.check(list_archs(nvrtc.archs.data()), "list its architectures");
    return nvrtc;
}

class InstalledNvrtcs {
  public:
    const Nvrtc* at(std::size_t position) {
        const std::lock_guard lock(mutex_);
        if (loaded_.empty()) start_search();
        while (position >= loaded_.size() && tried_ < files_.size()) try_file(files_[tried_++]);
        if (loaded_.empty() && unusable_) std::rethrow_exception(unusable_);
        if (loaded_.empty()) fail_for_want_of_nvrtc();
        return position < loaded_.size() ? &loaded_[position] : nullptr;
    }

  private:
    /// A search that found nothing starts over, since the host may have installed or named a library since.
    void start_search() {
        files_ = nvrtc_candidates();
        tried_ = 0;
        unusable_ = nullptr;
    }

    void try_file(const std::string& file) {
        try {
            SharedLibrary library = open_nvrtc(file);
            if (!library) return;
            Nvrtc nvrtc = bind_nvrtc(std::move(library));
            if (!any_of(loaded_, [&](const Nvrtc& known) { return known.compile == nvrtc.compile; }))
                loaded_.push_back(std::move(nvrtc));
        } catch (const Error&) {
            if (!unusable_) unusable_ = std::current_exception();
        }
    }

    std::mutex mutex_;
    std::vector<std::string> files_;
    std::size_t tried_ = 0;
    std::deque<Nvrtc> loaded_;
    std::exception_ptr unusable_;  ///< What was wrong with the first file that is there but does not serve.
};

}  // namespace

void Nvrtc::check(Status status, const char* action) const {
    if (status != Status::Success) fail_environment(cat("NVRTC could not {}: {}", action, error_string(status)));
}

const Nvrtc* installed_nvrtc(std::size_t position) {
    // Never destroyed: the destructors of other static objects may still launch kernels.
    static auto* const installed = new InstalledNvrtcs;
    return installed->at(position);
}

std::string cuda_version_name(int version) {
    return cat("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace polyc::runtime
