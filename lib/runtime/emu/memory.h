#pragma once

#include <span>
#include <vector>

#include "runtime/emu/region.h"

namespace polyc::runtime::emu {

/// All that the threads of one launch may touch, apart from their own stacks.
class AddressSpace {
  public:
    AddressSpace(const Module& module, std::span<const Buffer> buffers, std::size_t dynamic_shared_bytes,
                 const Timeline& timeline);

    /// Fails unless the running thread may make this access.
    void access(std::uintptr_t address, std::size_t bytes, std::size_t alignment, AccessKind kind);

    /// The storage of a shared array, which is made when the first thread meets its declaration.
    void* shared(const SharedDeclaration& declaration);
    void poison_shared();

  private:
    struct SharedArray {
        int number;
        std::vector<std::byte> storage;  ///< With a margin on each side, which no access may touch.
        std::span<std::byte> bytes;
    };

    void* allocate_shared(const SharedDeclaration& declaration, int number);
    [[noreturn]] void fail_stray(std::uintptr_t address, std::size_t bytes, AccessKind kind) const;

    const Timeline* timeline_;
    std::vector<Region> regions_;
    Region tables_;
    std::vector<SharedArray> shared_arrays_;
    std::size_t dynamic_shared_bytes_;
    std::size_t static_shared_bytes_ = 0;
};

}  // namespace polyc::runtime::emu
