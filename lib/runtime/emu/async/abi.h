#pragma once

// What the library and the shim for tensor cores and asynchronous copies know of each other. It includes nothing, as
// this text is also compiled into the modules that need that shim.

namespace polyc::runtime::emu {

enum class FactorType : int { F16, BF16, TF32, I8, F8E4M3, F8E5M2 };

/// In a thread's registers, or in shared memory if `words` is null.
struct FactorShare {
    const unsigned* words;
    unsigned long long descriptor;
    bool is_transposed;
};

/// What one thread gives to a product.
struct ProductShare {
    FactorType type;
    int columns;
    /// They are `int` for I8, and otherwise `float`. The steps lead 8 columns on, 8 rows down, and one column on.
    void* sums;
    int group_step, row_step, column_step;
    FactorShare left, right;
    bool overwrites;
};

/// A `site` is the place in the code from which a call comes. The lanes of a warp must agree on it.
struct AsyncHost {
    unsigned (*shared_address)(const void* cell);
    void (*fence_proxy)();
    void (*sync_warp)(unsigned mask);
    void (*sync_first)(const void* site, unsigned threads);

    void (*initialize)(void* barrier, unsigned arrivals);
    void (*arrive)(void* barrier);
    void (*expect)(void* barrier, unsigned bytes);
    void (*await)(void* barrier, unsigned parity);

    void (*join_cluster)(const void* site);
    void (*send)(void* cell, const void* value, Size bytes, void* barrier, unsigned block);

    void (*load_box)(void* tile, const void* map, void* barrier, const int* corner, unsigned rank);
    void (*store_box)(const void* tile, const void* map, const int* corner, unsigned rank);
    void (*await_box_reads)(unsigned pending);

    void (*load_matrices)(const void* site, unsigned* words, unsigned count, const void* row, bool transposes);
    void (*multiply_in_warp)(const void* site, const ProductShare* share);
    void (*multiply_in_group)(const void* site, const ProductShare* share);
    void (*begin_products)(const void* site);
    void (*commit_products)(const void* site);
    void (*await_products)(const void* site, unsigned pending);
};

}  // namespace polyc::runtime::emu
