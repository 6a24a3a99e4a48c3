#include "runtime/cuda/nvrtc_search.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <vector>

#include "runtime/system/disk_cache.h"
#include "runtime/system/environment.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::array library_names = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};

/// The shared library that holds this code, if there is one, and the program.
std::vector<fs::path> own_binaries() {
    return {file_holding(&library_names), "/proc/self/exe"};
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

std::string describe_search_now() {
    const std::string chosen = environment_variable("POLYC_NVRTC");
    std::string text = cat("{} {}\n{}\n", chosen, file_stamp(chosen), file_stamp("/etc/ld.so.cache"));
    std::vector<fs::path> folders = folders_to_search();
    for (const auto& folder : split(environment_variable("LD_LIBRARY_PATH"), ':')) folders.emplace_back(folder);
    for (const char* name : library_names) {
        for (const auto& folder : folders) text += cat("{} {}\n", (folder / name).native(), file_stamp(folder / name));
        // The loader takes one that the host program has loaded before any other.
        if (void* loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
            text += file_holding(dlsym(loaded, "nvrtcVersion")) + "\n";
            dlclose(loaded);
        }
    }
    return text;
}

}  // namespace

std::vector<std::string> nvrtc_candidates() {
    if (const auto chosen = environment_variable("POLYC_NVRTC"); !chosen.empty()) return {chosen};
    std::vector<std::string> files;
    for (const auto& folder : folders_to_search())
        for (const char* name : library_names) files.push_back(folder / name);
    return files;
}

SharedLibrary open_nvrtc(const std::string& file) {
    describe_nvrtc_search();
    SharedLibrary library(file);
    if (!library && file == environment_variable("POLYC_NVRTC"))
        fail_environment(cat("cannot load the NVRTC that POLYC_NVRTC names: {}", library.error()));
    if (library && fs::path(file).has_parent_path()) load_builtins_beside(file);
    return library;
}

void fail_for_want_of_nvrtc() {
    fail_environment(
        "cannot find NVRTC, NVIDIA's run-time compiler (libnvrtc.so.13 or .12). Run `./dev demo` in a checkout or "
        "`pip install nvidia-cuda-nvrtc` beside the Python package, or install the CUDA toolkit and set CUDA_HOME, or "
        "set POLYC_NVRTC to the library's path");
}

const std::string& describe_nvrtc_search() {
    static const auto* const text = new std::string(describe_search_now());
    return *text;
}

}  // namespace polyc::runtime
