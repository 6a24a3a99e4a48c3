#include "runtime/cuda/nvrtc.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/cuda/nvrtc_choice.h"
#include "runtime/cuda/nvrtc_search.h"
#include "runtime/system/disk_cache.h"
#include "support/containers.h"
#include "support/diagnostics.h"
#include "support/preamble.h"

// Null unless the process runs under LeakSanitizer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __lsan_disable();
[[gnu::weak, gnu::visibility("default")]] void __lsan_enable();
}
// NOLINTEND(readability-identifier-naming)

namespace polyc::runtime {
namespace {

using Status = Nvrtc::Status;

std::string fetch(const Nvrtc& nvrtc, Nvrtc::Program program, const Nvrtc::Product& product) {
    std::size_t size = 0;
    nvrtc.check(product.size(program, &size), "measure its output");
    std::string bytes(size, '\0');
    nvrtc.check(product.copy(program, bytes.data()), "return its output");
    return bytes;
}

std::string without_terminator(std::string text) {
    while (!text.empty() && text.back() == '\0') text.pop_back();
    return text;
}

/// The line of the log that says so, if the text is sound but too large for the GPU.
std::optional<std::string> exhausted_resource(const std::string& log) {
    constexpr std::array signs = {"uses too much", "too much global constant data", "parameter space overflowed"};
    for (const auto& line : split(log, '\n'))
        if (std::ranges::any_of(signs, [&](const char* sign) { return line.find(sign) != std::string::npos; }))
            return line;
    return std::nullopt;
}

[[noreturn]] void report_failure(const NvrtcChoice& choice, Status status, const std::string& log,
                                 const std::string& source) {
    const std::string& arch = choice.arch;
    // The list of architectures does not say which of them take a suffix.
    if (status == Status::InvalidOption || log.find("--nv_arch") != std::string::npos) refuse_unknown_arch(arch);
    if (const auto line = exhausted_resource(log)) refuse({}, cat("the kernel is too large for {}: {}", arch, *line));
    if (status == Status::Compilation && source.find(preamble_opening) != std::string::npos)
        refuse({}, cat("NVRTC rejects the kernel with its preamble:\n{}", trim(log)));
    if (status == Status::Compilation) fail_internal(cat("NVRTC rejects the generated code:\n{}", trim(log)));
    fail_environment(cat("NVRTC failed with {}:\n{}", choice.nvrtc->error_string(status), trim(log)));
}

/// NVRTC accepts any amount of it, and then the launch fails with no word of why.
void check_local_memory(const std::string& ptx, const std::string& arch) {
    constexpr std::size_t limit = std::size_t{512} * 1024;
    for (auto at = ptx.find("\t.local "); at != std::string::npos; at = ptx.find("\t.local ", at + 1)) {
        const auto bracket = ptx.find_first_of("[;", at);
        if (bracket == std::string::npos || ptx[bracket] != '[') continue;
        const auto bytes = std::strtoull(&ptx[bracket + 1], nullptr, 10);
        if (bytes > limit)
            refuse({}, cat("the kernel is too large for {}: its private arrays take {} bytes, and a thread has {}",
                           arch, bytes, limit));
    }
}

Status run_compiler(const NvrtcChoice& choice, Nvrtc::Program program, std::vector<std::string> texts) {
    texts.insert(texts.end(), {"--gpu-architecture=" + choice.arch, "-std=c++17", "--device-int128"});
    // From 12.9 on NVRTC has a cache of its own, for which it starts the driver. A hit there also reports nothing.
    if (choice.nvrtc->version >= 12090) texts.emplace_back("--no-cache");
    const auto options = mapped(texts, [](const std::string& text) { return text.c_str(); });
    // NVRTC leaks, and a sanitized program would take the blame.
    if (__lsan_disable != nullptr) __lsan_disable();
    const Status status = choice.nvrtc->compile(program, static_cast<int>(options.size()), options.data());
    if (__lsan_enable != nullptr) __lsan_enable();
    return status;
}

constexpr const char* group_product_arch = "sm_90a";

/// The assembler's remarks, such as C7510, that products which were meant to overlap will not.
std::string warnings_in(const std::string& log) {
    std::vector<Diagnostic> warnings;
    for (const auto& line : split(log, '\n'))
        if (line.find("wgmma") != std::string::npos && line.find("serialized") != std::string::npos)
            warnings.push_back(diagnose(Diagnostic::Severity::Warning, {},
                                        cat("the tensor cores will run below their speed: {}", trim(line))));
    return warnings.empty() ? "" : cat("{}\n", trim(render(warnings)));
}

void print_warnings(const std::string& text) {
    static_cast<void>(std::fputs(text.c_str(), stderr));
}

struct Output {
    std::string bytes;
    std::string warnings;  ///< They have been printed.
};

/// Goes all the way to machine code even for PTX, so that both are refused for the same kernels.
Output compile(const NvrtcChoice& choice, const std::string& source, Nvrtc::Product Nvrtc::*product,
               const std::vector<std::string>& more_options = {}) {
    const Nvrtc& nvrtc = *choice.nvrtc;
    Nvrtc::Program program = nullptr;
    nvrtc.check(nvrtc.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "create a program");
    const std::unique_ptr<Nvrtc::Program, Status (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

    const Status status = run_compiler(choice, program, more_options);
    const std::string log = without_terminator(fetch(nvrtc, program, nvrtc.log));
    if (status != Status::Success) report_failure(choice, status, log, source);
    check_local_memory(fetch(nvrtc, program, nvrtc.ptx), choice.arch);
    Output output{fetch(nvrtc, program, nvrtc.*product), warnings_in(log)};
    print_warnings(output.warnings);
    return output;
}

/// What it makes, then the stamp and the name of its NVRTC's file, which tell patch releases apart.
std::string identity_of(const NvrtcChoice& choice) {
    const std::string& file = choice.nvrtc->file;
    return cat("{} {} {}\n{}\n{}", choice.nvrtc->version, choice.arch, choice.is_ptx ? "ptx" : "cubin",
               file_stamp(file), file);
}

/// That of the choice which was made last time, if its NVRTC's file is as it was. Loading that would take longer than
/// all the rest of a hit.
std::optional<std::string> remembered_identity(const std::string& choice_key) {
    auto identity = read_cached(choice_key);
    const auto lines = split(identity.value_or(""), '\n');
    return lines.size() == 3 && file_stamp(lines[2]) == lines[1] ? identity : std::nullopt;
}

/// Through the disk cache. `target` is all that `choose` depends on, apart from the search.
std::string compile_image(const std::string& source, const std::string& target,
                          const std::function<NvrtcChoice()>& choose) {
    const auto key_for = [&](const std::string& identity) { return cat("cubin\n{}\n{}", identity, source); };
    const auto cached = [&](const std::string& identity) {
        auto image = read_cached(key_for(identity));
        if (image && target.starts_with(group_product_arch))
            print_warnings(read_cached("warnings of " + key_for(identity)).value_or(""));
        return image;
    };
    const std::string choice_key = cat("nvrtc\n{}{}", describe_nvrtc_search(), target);
    const auto remembered = remembered_identity(choice_key);
    if (auto image = remembered ? cached(*remembered) : std::nullopt) return *image;

    const NvrtcChoice choice = choose();
    const std::string identity = identity_of(choice);
    if (remembered != identity) write_cached(choice_key, identity);
    if (auto image = cached(identity)) return *image;
    Output output = compile(choice, source, choice.is_ptx ? &Nvrtc::ptx : &Nvrtc::cubin);
    if (!output.warnings.empty()) write_cached("warnings of " + key_for(identity), output.warnings);
    write_cached(key_for(identity), output.bytes);
    return std::move(output.bytes);
}

}  // namespace

std::string arch_for(const std::vector<EntryPoint>& entries, const std::string& arch) {
    const auto entry = std::ranges::find_if(entries, &EntryPoint::has_group_products);
    if (entry == entries.end()) return arch;
    if (arch != "sm_90" && arch != group_product_arch)
        refuse({}, cat("'{}' multiplies in warp groups, which sm_90 can and {} cannot", entry->name, arch));
    return group_product_arch;
}

std::string compile_to_ptx(const std::string& source, const std::string& arch) {
    return without_terminator(compile(choose_nvrtc(arch), source, &Nvrtc::ptx).bytes);
}

std::map<std::string, Resources> compiled_resources(const std::string& source, const std::string& arch) {
    std::map<std::string, Resources> found;
    std::string function;
    for (const auto& line :
         split(compile(choose_nvrtc(arch), source, &Nvrtc::log, {"--ptxas-options=-v"}).bytes, '\n')) {
        if (line.find("Function properties for ") != std::string::npos) function = split(line, ' ').back();
        const auto read = [&](std::string_view unit, std::int64_t Resources::*member) {
            if (const auto end = line.find(unit); end != std::string::npos)
                found[function].*member =
                    std::strtoll(&line[line.find_last_not_of("0123456789", end - 1) + 1], nullptr, 10);
        };
        read(" registers", &Resources::registers);
        read(" bytes stack frame", &Resources::stack_bytes);
        read(" bytes spill stores", &Resources::spill_bytes);
    }
    return found;
}

std::string compile_to_cubin(const std::string& source, const std::string& arch) {
    return compile_image(source, arch, [&] { return choose_nvrtc(arch); });
}

std::string compile_for_gpu(const std::string& source, const std::string& arch, int driver_version) {
    return compile_image(source, cat("{} with driver {}", arch, driver_version),
                         [&] { return choose_nvrtc_for_gpu(arch, driver_version); });
}

}  // namespace polyc::runtime
