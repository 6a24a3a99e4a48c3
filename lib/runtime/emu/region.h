#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "runtime/emu/timeline.h"
#include "runtime/launch.h"

namespace polyc::runtime::emu {

/// "reads", "writes" or "atomically updates".
const char* verb_for(AccessKind kind);

/// One array in global or shared memory, and the history of each of its elements during a launch.
class Region {
  public:
    enum class Space { Global, Shared };

    Region(Buffer buffer, Space space, const Timeline& timeline);

    const Buffer& buffer() const { return buffer_; }
    std::uintptr_t begin() const { return reinterpret_cast<std::uintptr_t>(buffer_.data); }
    bool contains(std::uintptr_t address, std::size_t bytes) const {
        const std::uintptr_t offset = address - begin();
        return offset < buffer_.bytes && bytes <= buffer_.bytes - offset;
    }
    /// Such as "element 3 of shared 'tile'". The address may lie outside.
    std::string describe(std::uintptr_t address) const;

    /// Notes an access by the running thread. Fails if it races with an earlier one, or is not allowed.
    void access(std::uintptr_t address, std::size_t bytes, AccessKind kind);
    void begin_block();

  private:
    /// Stands for any number of accesses that do not conflict with one another: if an access is unordered with one
    /// of those, then it is with one of these two. Partial barriers can order any two and miss a third, so where
    /// there are such, `second` is the number of a Link instead.
    struct Witnesses {
        Moment first;
        Moment second;
    };
    /// Of a list of accesses in this block. Links never change, so elements share them.
    struct Link {
        Moment moment;
        std::uint64_t next;
    };

    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };
    /// One record for each element, or null until the first access of its kind.
    template <class Record>
    using History = std::unique_ptr<Record, Free>;

    template <class Record>
    Record& record(History<Record>& history, std::size_t element);
    void access_elements(std::size_t first, std::size_t count, AccessKind kind);
    void access_element(std::size_t element, AccessKind kind);
    void check_readable(std::size_t element, AccessKind kind, Moment written) const;
    bool is_unordered(Moment earlier) const;
    /// Null at the end of a list.
    const Link* link_at(std::uint64_t number) const {
        return number < first_link_ ? nullptr : &links_[number - first_link_];
    }
    void add_witness(Witnesses& witnesses);
    void check_witnesses(std::size_t element, AccessKind kind, Witnesses& witnesses, AccessKind earlier_kind);
    void check_order(std::size_t element, AccessKind kind, Moment earlier, AccessKind earlier_kind) const;
    [[noreturn]] void fail(std::size_t element, AccessKind kind, const std::string& fault) const;

    Buffer buffer_;
    Space space_;
    const Timeline* timeline_;
    History<Moment> writes_;
    History<Witnesses> reads_;
    History<Witnesses> atomics_;
    std::vector<Link> links_;
    std::uint64_t first_link_ = 1;
};

}  // namespace polyc::runtime::emu
