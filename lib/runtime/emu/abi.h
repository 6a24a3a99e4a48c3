#pragma once

// What the library and an emulated module know of each other. This text is also compiled into each module, ahead of
// the shim, so it includes nothing and keeps to namespace polyc.

namespace polyc::runtime::emu {

using Size = decltype(sizeof 0);
/// Holds a value of any integer type of a kernel.
using AnyInteger = __int128_t;

struct Index3 {
    unsigned x, y, z;
};

/// CUDA's built-in variables.
struct Builtins {
    Index3* thread_index;
    Index3* block_index;
    Index3* block_size;
    Index3* grid_size;
};

enum class AccessKind : int {
    Read,
    CachedRead,  ///< By `__ldg`, which need not see the writes of its own launch.
    Write,
    Atomic,
    Prefetch,  ///< It must stay inside an array, but sees no value.
};

struct SharedDeclaration {
    const char* name;
    int number;  ///< Tells the declarations of a module apart.
    bool is_dynamic;
    Size bytes;
    Size element_bytes;
    Size alignment;
};

struct AsyncHost;

/// The library's side. A call that finds a fault does not return.
struct Host {
    /// Comes before each load and store. A fault of alignment is one against `alignment`.
    void (*access)(const void* address, Size bytes, Size alignment, AccessKind kind);
    void* (*copy)(void* target, const void* source, Size bytes);
    void* (*fill)(void* target, int value, Size bytes);
    void* (*shared)(const SharedDeclaration* declaration);

    void (*barrier)(const void* call_site, int line);
    unsigned long long (*shuffle)(unsigned mask, unsigned long long value, unsigned source_lane);

    void (*start_copy)(void* target, const void* source, Size bytes);
    void (*commit_copies)();
    void (*await_copy_groups)(unsigned pending);

    void (*out_of_range)(AnyInteger index, AnyInteger extent, const char* array);
    void (*stop)(const char* message);
    void (*bad_division)(bool by_zero);
    /// A fault of the generated code itself, at a line of it.
    void (*bad_code)(const char* fault, int line);

    /// Comes before each iteration of a loop, and does not return if the launch is to stop.
    void (*iterate)();

    unsigned short (*to_half)(double value, bool is_bfloat);
    float (*from_f16)(unsigned short bits);

    const AsyncHost* async;
};

/// The module's side.
struct Module {
    const Host** host;
    Builtins builtins;
    /// All of its code and data, which includes the kernels' tables.
    const char* image_begin;
    const char* image_end;
    /// Runs one thread of an entry point.
    void (*run)(Size entry, void** arguments);
    /// Whether it has the twins whose barriers order only some of a block's threads.
    bool has_async_shim;
};

}  // namespace polyc::runtime::emu
