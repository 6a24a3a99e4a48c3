#include "runtime/system/build_id.h"

#include <link.h>

#include <cstdint>
#include <span>

#include "support/containers.h"
#include "support/text.h"

namespace polyc::runtime {
namespace {

using Segment = ElfW(Phdr);

std::string id_among_notes(const char* notes, const Segment& segment) {
    const std::size_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto aligned = [&](std::size_t offset) { return (offset + alignment - 1) / alignment * alignment; };
    for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
        const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
        const std::string_view owner(notes + at + sizeof(note), note.n_namesz);
        at = aligned(at + sizeof(note) + note.n_namesz);
        if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
            return join(std::string_view(notes + at, note.n_descsz), "",
                        [](char byte) { return cat("{:02x}", static_cast<unsigned char>(byte)); });
        at = aligned(at + note.n_descsz);
    }
    return "";
}

/// Returns 1, which ends the search, at the binary that holds this function.
int visit_binary(dl_phdr_info* binary, std::size_t /*size*/, void* result) {
    const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
    const std::uintptr_t here = reinterpret_cast<std::uintptr_t>(&visit_binary) - binary->dlpi_addr;
    const auto holds_this = [&](const Segment& segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
    };
    if (!any_of(segments, holds_this)) return 0;
    for (const Segment& segment : segments)
        if (segment.p_type == PT_NOTE)
            *static_cast<std::string*>(result) +=
                id_among_notes(reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr), segment);
    return 1;
}

}  // namespace

const std::string& build_id() {
    // Never destroyed: the destructors of other static objects may still compile kernels.
    static const auto* const id = [] {
        auto* found = new std::string;
        dl_iterate_phdr(visit_binary, found);
        return found;
    }();
    return *id;
}

}  // namespace polyc::runtime
