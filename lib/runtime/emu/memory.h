#pragma once

#include <span>
#include <vector>

#include "runtime/emu/region.h"

namespace polyc::runtime::emu {

/// Where the 128-byte swizzle puts the byte that would be at this address.
inline std::uintptr_t swizzled(std::uintptr_t address) {
    return address ^ (address % swizzle_period / swizzle_row_bytes * chunk_bytes);
}

/// All that the threads of one launch may touch, apart from their own stacks.
class AddressSpace {
  public:
    AddressSpace(const Module& module, std::span<const Buffer> buffers, std::size_t dynamic_shared_bytes,
                 const Timeline& timeline);

    /// Fails unless the running thread may make this access.
    void access(std::uintptr_t address, std::size_t bytes, std::size_t alignment, AccessKind kind);

    bool is_table(const void* cell) const { return tables_.contains(reinterpret_cast<std::uintptr_t>(cell), 1); }

    /// The storage of a shared array, which is made when the first thread meets its declaration.
    void* shared(const SharedDeclaration& declaration);
    /// The same cell of shared memory in another block of the cluster.
    void* in_block(const void* cell, unsigned rank) const;
    /// Fills shared memory with poison.
    void begin_block();

    /// The number by which PTX knows a cell of shared memory. Fails for any other, in the name of `user`.
    std::uint32_t shared_address(const void* cell, const char* user);
    /// The cell that has this number, if `shared_address` has been asked about its array.
    std::byte* shared_cell(std::uint32_t address) const;
    /// Fails unless the cell is in shared memory, at a multiple of `alignment`.
    void check_shared(const void* cell, std::size_t alignment, const char* user) const;
    /// Such as "element 3 of shared 'tile'".
    std::string describe(const void* cell) const;

  private:
    struct SharedArray {
        int number;
        unsigned rank;                   ///< Of its block, in a cluster.
        std::vector<std::byte> storage;  ///< With a margin on each side, which no access may touch.
        std::span<std::byte> bytes;
        std::uint32_t address = 0;  ///< Zero until it is asked for.
    };

    void* allocate_shared(const SharedDeclaration& declaration, int number);
    std::size_t shared_array_of(const void* cell, const char* user) const;
    [[noreturn]] void fail_stray(std::uintptr_t address, std::size_t bytes, AccessKind kind) const;

    const Timeline* timeline_;
    std::vector<Region> regions_;
    Region tables_;
    std::vector<SharedArray> shared_arrays_;
    std::size_t dynamic_shared_bytes_;
    std::size_t static_shared_bytes_ = 0;
    std::uint32_t next_shared_address_ = swizzle_period;
};

}  // namespace polyc::runtime::emu
