#include "runtime/cuda/nvrtc_choice.h"

#include <array>
#include <optional>
#include <set>

#include "runtime/cuda/nvrtc.h"
#include "support/containers.h"
#include "support/diagnostics.h"
#include "target/target.h"

namespace polyc::runtime {
namespace {

/// Older GPUs lack the compare-and-swap of 16 bits that generated code may use.
constexpr int oldest_arch = 70;
/// Those of Tegra boards. Machine code moves neither to them nor from them.
constexpr std::array embedded_archs = {72, 87, 101, 110};

std::string too_old(const std::string& arch) {
    return cat("{} is too old: polyc needs sm_{} or later", arch, oldest_arch);
}

std::vector<const Nvrtc*> all_nvrtcs() {
    std::vector<const Nvrtc*> all;
    while (const Nvrtc* nvrtc = installed_nvrtc(all.size())) all.push_back(nvrtc);
    return all;
}

/// A driver loads the machine code of its own major version of CUDA, and of older ones.
bool loads_cubins_of(const Nvrtc& nvrtc, int driver_version) {
    return nvrtc.version / 1000 <= driver_version / 1000;
}

/// It loads no more of them than it must.
const Nvrtc* first_to_know(int arch, std::optional<int> driver_version = std::nullopt) {
    for (std::size_t position = 0; const Nvrtc* nvrtc = installed_nvrtc(position); ++position)
        if (contains(nvrtc->archs, arch) && (!driver_version || loads_cubins_of(*nvrtc, *driver_version))) return nvrtc;
    return nullptr;
}

/// Machine code runs on the later minor versions of its architecture, and PTX on all later GPUs.
std::optional<NvrtcChoice> nearest_older(int gpu, int driver_version) {
    // From sm_90 on a launch may start early, so the code must be one that waits.
    int best = (gpu >= 90 ? 90 : oldest_arch) - 1;
    std::optional<NvrtcChoice> choice;
    for (const Nvrtc* nvrtc : all_nvrtcs()) {
        for (const int arch : nvrtc->archs) {
            const bool is_ptx = arch / 10 != gpu / 10 || contains(embedded_archs, gpu);
            const bool loads = is_ptx ? nvrtc->version <= driver_version : loads_cubins_of(*nvrtc, driver_version);
            if (!loads || arch <= best || arch > gpu || contains(embedded_archs, arch)) continue;
            best = arch;
            choice = {nvrtc, cat("sm_{}", arch), is_ptx};
        }
    }
    return choice;
}

[[noreturn]] void fail_to_serve_gpu(const std::string& arch, int driver_version) {
    const auto describe = [&](const Nvrtc* nvrtc) {
        return cat("{} is version {}, which {}", nvrtc->file, cuda_version_name(nvrtc->version),
                   loads_cubins_of(*nvrtc, driver_version) ? "does not know " + arch : "is newer than the driver");
    };
    const int wanted = Target::gpu(arch).number() < 75 ? 12 : driver_version / 1000;
    fail_environment(
        cat("no NVRTC can compile for this GPU, an {} with a driver for CUDA {}: {}. Install the NVRTC of CUDA {}, or "
            "set POLYC_NVRTC to its path",
            arch, cuda_version_name(driver_version), join(all_nvrtcs(), "; ", describe), wanted));
}

}  // namespace

void refuse_unknown_arch(const std::string& arch) {
    std::set<int> known;
    for (const Nvrtc* nvrtc : all_nvrtcs()) known.insert(nvrtc->archs.begin(), nvrtc->archs.end());
    known.erase(known.begin(), known.lower_bound(oldest_arch));
    Refusal({}, Target::gpu(arch).number() < oldest_arch ? too_old(arch)
                                                         : cat("NVRTC does not know the architecture '{}'", arch))
        .help("the installed NVRTC compiles for " + join(known, ", ", [](int number) { return cat("sm_{}", number); }))
        .raise();
}

bool nvrtc_supports(const std::string& arch) {
    const auto number = architecture_number(arch);
    return number && *number >= oldest_arch && first_to_know(*number) != nullptr;
}

NvrtcChoice choose_nvrtc(const std::string& arch) {
    const int number = Target::gpu(arch).number();
    if (!nvrtc_supports(arch)) refuse_unknown_arch(arch);
    return {first_to_know(number), arch};
}

NvrtcChoice choose_nvrtc_for_gpu(const std::string& arch, int driver_version) {
    const int number = Target::gpu(arch).number();
    if (number < oldest_arch) fail_environment("this GPU's architecture " + too_old(arch));
    if (const Nvrtc* nvrtc = first_to_know(number, driver_version)) return {nvrtc, arch};
    if (auto choice = nearest_older(number, driver_version)) return *choice;
    fail_to_serve_gpu(arch, driver_version);
}

}  // namespace polyc::runtime
