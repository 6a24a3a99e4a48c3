#include "runtime/emu/async/products.h"

#include <array>
#include <cstring>
#include <tuple>

#include "runtime/emu/async/factors.h"
#include "runtime/emu/build.h"
#include "support/diagnostics.h"

namespace polyc::runtime::emu {
namespace {

constexpr unsigned word_bytes = 4;
constexpr unsigned left_words = 4;
constexpr unsigned right_words = 2;

struct MatrixRow {
    unsigned* words;
    std::array<std::uint16_t, 8> cells;
};

/// What all threads of a wgmma must agree on.
auto common_part(const ProductShare& share) {
    return std::tuple(share.type, share.columns, share.left.words == nullptr, share.left.descriptor,
                      share.left.is_transposed, share.right.descriptor, share.right.is_transposed);
}

}  // namespace

void Products::load_matrices(const void* site, unsigned* words, unsigned count, const void* row, bool transposes) {
    const unsigned thread = scheduler_->running_thread();
    MatrixRow offer = {words, {}};
    if (thread % warp_size < 8 * count) {
        scheduler_->memory().check_shared(row, chunk_bytes, "a row of a matrix");
        scheduler_->access(row, chunk_bytes, chunk_bytes, AccessKind::Read);
        std::memcpy(offer.cells.data(), row, chunk_bytes);
    }
    scheduler_->access(words, std::size_t{count} * word_bytes, word_bytes, AccessKind::Write);
    if (!meetings_->meet("load_matrices", warp_size, site, &offer)) return;

    const unsigned first = thread / warp_size * warp_size;
    for (unsigned matrix = 0; matrix < count; ++matrix) {
        const auto cell = [&](unsigned line, unsigned place) -> unsigned {
            if (transposes) std::swap(line, place);
            return meetings_->offer_of<MatrixRow>(first + 8 * matrix + line).cells[place];
        };
        for (unsigned lane = 0; lane < warp_size; ++lane)
            meetings_->offer_of<MatrixRow>(first + lane).words[matrix] =
                cell(lane / 4, lane % 4 * 2) | cell(lane / 4, lane % 4 * 2 + 1) << 16U;
    }
}

void Products::multiply_in_warp(const void* site, const ProductShare* share) {
    scheduler_->access(share->left.words, std::size_t{left_words} * word_bytes, word_bytes, AccessKind::Read);
    scheduler_->access(share->right.words, std::size_t{right_words} * word_bytes, word_bytes, AccessKind::Read);
    for (int value = 0; value < share->columns / 2; ++value)
        scheduler_->access(sum_at(*share, value), word_bytes, word_bytes, AccessKind::Write);
    if (!meetings_->meet("multiply_in_warp", warp_size, site, share)) return;

    const unsigned first = scheduler_->running_thread() / warp_size * warp_size;
    FactorValues left(share->type, rows_per_warp);
    FactorValues right(share->type, share->columns);
    for (unsigned lane = 0; lane < warp_size; ++lane) {
        left.take_words(0, lane, meetings_->offer_of<ProductShare>(first + lane).left.words, left_words);
        right.take_words(0, lane, meetings_->offer_of<ProductShare>(first + lane).right.words, right_words);
    }
    const auto product = left.times(right);
    for (unsigned lane = 0; lane < warp_size; ++lane)
        add_to_sums(meetings_->offer_of<ProductShare>(first + lane), lane, product);
}

void Products::begin(const void* site) {
    ++own().begun;
    scheduler_->watch_stack();
    meetings_->meet("begin_products", group_size, site);
}

void Products::multiply_in_group(const void* site, const ProductShare* share) {
    claim_registers(*share);
    for (int value = 0; value < share->columns / 2 && share->overwrites; ++value)
        std::memset(sum_at(*share, value), 0, word_bytes);
    if (meetings_->meet("multiply_in_group", group_size, site, share))
        start_in_group(scheduler_->running_thread() / group_size * group_size);
}

Products::Register& Products::register_at(const void* address) {
    const std::size_t depth = scheduler_->stack_depth(scheduler_->running_thread(), address);
    if (depth >= thread_stack_bytes)
        scheduler_->fail("gives a product sums or a factor that are not its own variables");
    auto& registers = own().registers;
    const std::size_t index = (depth + word_bytes - 1) / word_bytes;
    if (index >= registers.size()) registers.resize(index + 1);
    return registers[index];
}

void Products::claim_registers(const ProductShare& share) {
    Progress& progress = own();
    if (progress.begun == 0) scheduler_->fail("starts a product with no begin_products() before it: a missing fence");
    progress.last_group = progress.committed + 1;
    for (int value = 0; value < share.columns / 2; ++value) {
        Register& sum = register_at(sum_at(share, value));
        if (sum.used == progress.begun)
            scheduler_->fail("starts a product with no begin_products() since it used the sums: a missing fence");
        if (sum.sum_of > progress.ended && sum.columns != share.columns)
            scheduler_->fail(
                "starts a product on sums that one of another shape still adds to: an operation in flight");
        sum.sum_of = progress.last_group;
        sum.columns = share.columns;
    }
    for (unsigned word = 0; word < left_words && share.left.words != nullptr; ++word) {
        Register& factor = register_at(share.left.words + word);
        if (factor.written == progress.begun)
            scheduler_->fail(
                "starts a product with no begin_products() since it wrote the left factor: a missing fence");
        factor.factor_of = progress.last_group;
    }
}

void Products::check_agreement(unsigned first) const {
    const auto common = common_part(meetings_->offer_of<ProductShare>(first));
    for (unsigned thread = first + 1; thread < first + group_size; ++thread)
        if (common_part(meetings_->offer_of<ProductShare>(thread)) != common)
            fail_internal(cat("{} and {} start one product with different shapes or descriptors: a divergent warpgroup",
                              scheduler_->describe(first), scheduler_->describe(thread)));
}

void Products::start_in_group(unsigned first) {
    check_agreement(first);
    Timeline& timeline = scheduler_->timeline();
    timeline.switch_to(first);
    const Moment operation = timeline.begin_operation(OperationKind::Product);
    for (unsigned lane = first; lane < first + group_size; lane += warp_size)
        threads_[lane].in_flight.push_back({operation, threads_[lane].last_group});

    const auto& share = meetings_->offer_of<ProductShare>(first);
    FactorValues left(share.type, group_size / warp_size * rows_per_warp);
    FactorValues right(share.type, share.columns);
    timeline.act_for_group(operation, first);
    if (share.left.words == nullptr) left.take_shared(scheduler_->memory(), timeline, share.left);
    right.take_shared(scheduler_->memory(), timeline, share.right);
    timeline.switch_to(scheduler_->running_thread());
    for (unsigned member = 0; member < group_size && share.left.words != nullptr; ++member)
        left.take_words(member / warp_size * rows_per_warp, member % warp_size,
                        meetings_->offer_of<ProductShare>(first + member).left.words, left_words);

    const auto product = left.times(right);
    for (unsigned member = 0; member < group_size; ++member)
        add_to_sums(meetings_->offer_of<ProductShare>(first + member), member, product);
}

void Products::commit(const void* site) {
    ++own().committed;
    meetings_->meet("commit_products", warp_size, site);
}

/// Each warp waits only for its own part of the products.
void Products::await(const void* site, unsigned pending) {
    Progress& progress = own();
    if (progress.committed > progress.ended + pending) progress.ended = progress.committed - pending;
    if (!meetings_->meet("await_products", warp_size, site)) return;
    const unsigned first = scheduler_->running_thread() / warp_size * warp_size;
    Timeline& timeline = scheduler_->timeline();
    auto& in_flight = threads_[first].in_flight;
    auto product = in_flight.begin();
    for (; product != in_flight.end() && product->group <= progress.ended; ++product)
        timeline.end_operation(product->operation, timeline.now_in(first));
    in_flight.erase(in_flight.begin(), product);
}

void Products::touch(const void* address, std::size_t bytes, AccessKind kind) {
    const Progress& progress = own();
    const bool writes = kind == AccessKind::Write || kind == AccessKind::Atomic;
    for (std::size_t at = 0; at < bytes; at += word_bytes) {
        Register& touched = register_at(static_cast<const std::byte*>(address) + at);
        if (touched.sum_of > progress.ended)
            scheduler_->fail(cat("{} a sum that a product still adds to: an operation in flight", verb_for(kind)));
        if (writes && touched.factor_of > progress.ended)
            scheduler_->fail("writes a left factor that a product still reads: an operation in flight");
        touched.used = progress.begun;
        if (writes) touched.written = progress.begun;
    }
}

void Products::end_thread() {
    Progress& progress = own();
    if (progress.last_group > progress.ended)
        scheduler_->fail("exits before it has waited for its products: an operation in flight");
    if (progress.begun > 0 || progress.committed > 0) progress = {};
}

}  // namespace polyc::runtime::emu
