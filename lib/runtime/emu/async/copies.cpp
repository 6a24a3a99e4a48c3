#include "runtime/emu/async/copies.h"

#include <algorithm>
#include <cstring>

#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

constexpr std::size_t plain_box_alignment = 128;

/// The part of a box's row that lies inside the array.
struct BoxRow {
    std::byte* cells;
    std::size_t offset;  ///< Within the box, before any swizzle.
    std::size_t bytes;
};

std::vector<BoxRow> rows_inside(const TensorMapSpec& spec, const int* corner) {
    const auto cell_bytes = static_cast<std::int64_t>(spec.cell_bytes);
    const std::int64_t begin = std::max(corner[0], 0);
    const std::int64_t end =
        std::min(std::int64_t{corner[0]} + spec.box[0], static_cast<std::int64_t>(spec.extents[0]));
    const std::size_t row_bytes = spec.box[0] * spec.cell_bytes;
    std::vector<BoxRow> rows;
    for (std::size_t row = 0, count = box_bytes(spec) / row_bytes; row < count && begin < end; ++row) {
        std::uint64_t offset = begin * cell_bytes;
        bool is_inside = true;
        for (std::size_t axis = 1, rest = row; axis < spec.rank; rest /= spec.box[axis++]) {
            // A negative one wraps, and so lies outside too.
            const std::uint64_t index = corner[axis] + static_cast<std::int64_t>(rest % spec.box[axis]);
            is_inside = is_inside && index < spec.extents[axis];
            offset += index * spec.strides[axis];
        }
        if (is_inside)
            rows.push_back({static_cast<std::byte*>(spec.data) + offset,
                            row * row_bytes + (begin - corner[0]) * cell_bytes,
                            static_cast<std::size_t>((end - begin) * cell_bytes)});
    }
    return rows;
}

/// Calls `move(cells, offset in the tile, bytes)` for each chunk of the row.
template <class Move>
void for_each_chunk(const BoxRow& row, bool is_swizzled, Move move) {
    for (std::size_t at = 0; at < row.bytes; at += chunk_bytes)
        move(row.cells + at, is_swizzled ? swizzled(row.offset + at) : row.offset + at,
             std::min<std::size_t>(chunk_bytes, row.bytes - at));
}

}  // namespace

void Copies::access(Moment operation, const void* address, std::size_t bytes, std::size_t alignment, AccessKind kind) {
    scheduler_->timeline().act_for(operation);
    scheduler_->memory().access(reinterpret_cast<std::uintptr_t>(address), bytes, alignment, kind);
    scheduler_->timeline().switch_to(scheduler_->running_thread());
}

void Copies::end_all_but(std::vector<Moment>& operations, unsigned pending) {
    if (operations.size() <= pending) return;
    const auto end = operations.end() - pending;
    for (auto operation = operations.begin(); operation != end; ++operation)
        if (*operation != 0) scheduler_->timeline().end_operation(*operation, scheduler_->timeline().now());
    operations.erase(operations.begin(), end);
}

void Copies::start(void* target, const void* source, Size bytes) {
    Moment& group = own().uncommitted;
    if (group == 0) group = scheduler_->timeline().begin_operation(OperationKind::Copy);
    scheduler_->memory().check_shared(target, bytes, "the target of a copy");
    access(group, source, bytes, bytes, AccessKind::CachedRead);
    access(group, target, bytes, bytes, AccessKind::Write);
    std::memcpy(target, source, bytes);
}

void Copies::commit() {
    own().groups.push_back(own().uncommitted);
    own().uncommitted = 0;
}

void Copies::await(unsigned pending) {
    end_all_but(own().groups, pending);
}

TensorMapSpec Copies::checked_box(const void* tile, const void* map, const int* corner, unsigned rank) const {
    const auto spec = decode_for_emulator(map);
    if (!spec) scheduler_->fail("copies a box with a tensor map that was not made for emu");
    if (spec->rank != rank)
        scheduler_->fail(cat("copies a box of rank {} with a tensor map of rank {}", rank, spec->rank));
    scheduler_->memory().check_shared(tile, spec->is_swizzled ? swizzle_period : plain_box_alignment, "a box");
    if (corner[0] * static_cast<std::int64_t>(spec->cell_bytes) % chunk_bytes != 0)
        scheduler_->fail(
            cat("copies a box from column {} of the array at {}, which is not at a multiple of 16 bytes: a misaligned "
                "access",
                corner[0], scheduler_->memory().describe(spec->data)));
    return *spec;
}

void Copies::load_box(void* tile, const void* map, void* barrier, const int* corner, unsigned rank) {
    const TensorMapSpec spec = checked_box(tile, map, corner, rank);
    const Moment load = scheduler_->timeline().begin_operation(OperationKind::BoxLoad);
    access(load, tile, box_bytes(spec), 1, AccessKind::Write);
    std::memset(tile, 0, box_bytes(spec));
    for (const BoxRow& row : rows_inside(spec, corner)) {
        // fence_proxy() covers only shared memory, so nothing lets the load see this launch's writes.
        access(load, row.cells, row.bytes, 1, AccessKind::CachedRead);
        for_each_chunk(row, spec.is_swizzled, [&](const std::byte* cells, std::size_t offset, std::size_t bytes) {
            std::memcpy(static_cast<std::byte*>(tile) + offset, cells, bytes);
        });
    }
    mbarriers_->add_load(barrier, load, box_bytes(spec));
}

void Copies::store_box(const void* tile, const void* map, const int* corner, unsigned rank) {
    const TensorMapSpec spec = checked_box(tile, map, corner, rank);
    if (std::any_of(corner, corner + rank, [](int index) { return index < 0; }))
        scheduler_->fail(cat("stores a box at a negative corner of the array at {}: out of bounds",
                             scheduler_->memory().describe(spec.data)));
    const Moment reads = scheduler_->timeline().begin_operation(OperationKind::BoxStore);
    // A kernel can wait only for the reads, so the writes stay in flight.
    const Moment writes = scheduler_->timeline().begin_operation(OperationKind::BoxStore);
    scheduler_->memory().check_shared(static_cast<const std::byte*>(tile) + box_bytes(spec) - 1, 1, "the end of a box");
    for (const BoxRow& row : rows_inside(spec, corner)) {
        access(writes, row.cells, row.bytes, 1, AccessKind::Write);
        for_each_chunk(row, spec.is_swizzled, [&](std::byte* cells, std::size_t offset, std::size_t bytes) {
            const std::byte* source = static_cast<const std::byte*>(tile) + offset;
            access(reads, source, bytes, 1, AccessKind::Read);
            std::memcpy(cells, source, bytes);
        });
    }
    own().stores.push_back(reads);
}

void Copies::send(void* cell, const void* value, Size bytes, void* barrier, unsigned block) {
    AddressSpace& memory = scheduler_->memory();
    void* target = memory.in_block(cell, block);
    const Moment operation = scheduler_->timeline().begin_operation(OperationKind::Copy);
    access(operation, target, bytes, sizeof(unsigned), AccessKind::Write);
    std::memcpy(target, value, bytes);
    mbarriers_->add_sent(memory.in_block(barrier, block), operation, bytes);
}

void Copies::await_box_reads(unsigned pending) {
    end_all_but(own().stores, pending);
}

void Copies::end_thread() {
    Started& started = own();
    if (started.uncommitted != 0 || std::ranges::any_of(started.groups, [](Moment group) { return group != 0; }))
        scheduler_->fail("exits before it has waited for its copies: an operation in flight");
    if (!started.stores.empty())
        scheduler_->fail("exits before it has waited for its box stores: an operation in flight");
    started.groups.clear();
}

}  // namespace polyc::runtime::emu
