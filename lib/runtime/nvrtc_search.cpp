#include "runtime/nvrtc_search.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <vector>

#include "runtime/environment.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::array library_names = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};

/// The shared library that holds this code, if there is one, and the program.
std::vector<fs::path> own_binaries() {
    std::vector<fs::path> binaries;
    Dl_info info{};
    if (dladdr(&library_names, &info) != 0 && info.dli_fname != nullptr) binaries.emplace_back(info.dli_fname);
    binaries.emplace_back("/proc/self/exe");
    return binaries;
}

/// The empty path stands for the loader's own search.
std::vector<fs::path> folders_to_search() {
    std::vector<fs::path> folders(1);
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
        const fs::path toolkit = environment_variable(variable);
        if (!toolkit.empty()) folders.insert(folders.end(), {toolkit / "lib64", toolkit / "lib"});
    }
    folders.emplace_back("/usr/local/cuda/lib64");
    for (const auto& binary : own_binaries()) {
        std::error_code error;
        const fs::path real = fs::canonical(binary, error);
        if (error) continue;
        // Where ./dev puts it, and where pip puts NVIDIA's packages for CUDA 13 and 12.
        for (const char* folder : {"nvrtc", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"})
            folders.push_back(real.parent_path().parent_path() / folder);
    }
    return folders;
}

/// NVRTC opens its builtins by bare name, which finds a library outside the loader's path only if already loaded.
void load_builtins_beside(const fs::path& nvrtc) {
    std::error_code error;
    for (const auto& entry : fs::directory_iterator(nvrtc.parent_path(), error))
        if (entry.path().filename().string().starts_with("libnvrtc-builtins.so."))
            SharedLibrary(entry.path()).keep_loaded();
}

SharedLibrary open_with_builtins(const fs::path& file) {
    SharedLibrary library(file);
    if (library && file.has_parent_path()) load_builtins_beside(file);
    return library;
}

}  // namespace

SharedLibrary open_nvrtc() {
    if (const auto chosen = environment_variable("POLYC_NVRTC"); !chosen.empty()) {
        auto library = open_with_builtins(chosen);
        if (!library) fail_environment(cat("cannot load the NVRTC that POLYC_NVRTC names: {}", library.error()));
        return library;
    }
    for (const auto& folder : folders_to_search())
        for (const char* name : library_names)
            if (auto library = open_with_builtins(folder / name)) return library;
    fail_environment(
        "cannot find NVRTC, NVIDIA's run-time compiler (libnvrtc.so.13 or .12). Run `./dev demo` in a checkout or "
        "`pip install nvidia-cuda-nvrtc` beside the Python package, or install the CUDA toolkit and set CUDA_HOME, or "
        "set POLYC_NVRTC to the library's path");
}

}  // namespace polyc::runtime
