#pragma once

/* The C interface: load or make a kernel, transform, inspect and call it. It is what the Python package is built on.
 *
 * A function that returns a status other than POLYC_OK has changed none of its results, and polyc_last_error() says
 * why. A polyc_function never changes, and any number of threads may use it at once. Text is UTF-8. */

#include <polyc/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C has no namespaces. */

/** The values are the exit statuses of the polyc command. */
typedef enum polyc_status {
    POLYC_OK = 0,
    POLYC_REFUSED = 1,      /**< The kernel, its schedule or its arguments are wrong. */
    POLYC_ENVIRONMENT = 3,  /**< Something is missing or failed: the GPU, NVRTC, the host compiler, memory. */
    POLYC_INTERNAL = 70,    /**< A bug in polyc. */
    POLYC_INTERRUPTED = 130 /**< Only after polyc_stop_on_sigint(). A call's outputs may hold part of a result. */
} polyc_status;

enum polyc_type {
    POLYC_BOOL,
    POLYC_I8,
    POLYC_I16,
    POLYC_I32,
    POLYC_I64,
    POLYC_U8,
    POLYC_U16,
    POLYC_U32,
    POLYC_U64,
    POLYC_F16,
    POLYC_BF16,
    POLYC_F32,
    POLYC_F64,
    POLYC_F8E4M3,
    POLYC_F8E5M2,
    POLYC_C64,
    POLYC_C128
};

/** As polyc::Device describes them. */
enum polyc_device { POLYC_DEVICE_AUTO, POLYC_DEVICE_CUDA, POLYC_DEVICE_EMU, POLYC_DEVICE_REF, POLYC_DEVICE_CPU };

enum polyc_value_kind {
    POLYC_ABSENT,
    POLYC_HOST_ARRAY,
    POLYC_DEVICE_ARRAY,
    POLYC_SIGNED,   /**< In `as.i64`. */
    POLYC_UNSIGNED, /**< In `as.u64`. */
    POLYC_REAL,     /**< In `as.f64`. */
    POLYC_TRUTH     /**< In `as.i64`, where 0 is false. */
};

/** What is passed for one argument. All zeros means absent. A scalar has only `kind` and `as`, but a complex one is a
 * POLYC_HOST_ARRAY of rank 0. */
typedef struct polyc_value {
    int32_t kind; /**< A polyc_value_kind. */
    int32_t type; /**< A polyc_type. */
    int32_t rank;
    int32_t read_only; /**< If not 0, the array is refused as an output. */
    const int64_t* shape;
    const int64_t* strides; /**< In elements. NULL means dense, in C order. */
    union {
        void* data;
        int64_t i64;
        uint64_t u64;
        double f64;
    } as;
} polyc_value;

enum polyc_argument_flag { POLYC_IS_ARRAY = 1, POLYC_IS_READ = 2, POLYC_IS_WRITTEN = 4 };

enum polyc_literal_kind {
    POLYC_NONE = POLYC_ABSENT,
    /* Numbers have the kinds POLYC_SIGNED to POLYC_TRUTH. */
    POLYC_TEXT = 16, /**< In `as.text`. */
    POLYC_LIST,      /**< Its `count` items follow it. */
    POLYC_DICT,      /**< Its `count` entries follow it, each a key and then a value. */
    POLYC_KEYWORD    /**< Names, in `as.text`, the argument that follows it. */
};

/** An argument of a transform or of the kernel builder, or a part of one. */
typedef struct polyc_literal {
    int32_t kind; /**< A polyc_literal_kind. */
    uint32_t count;
    union {
        const char* text;
        int64_t i64;
        uint64_t u64;
        double f64;
    } as;
} polyc_literal;

/** As polyc::Emit describes them. */
enum polyc_emit {
    POLYC_EMIT_CUDA,
    POLYC_EMIT_PTX,
    POLYC_EMIT_CUBIN,
    POLYC_EMIT_KERNEL,
    POLYC_EMIT_C,
    POLYC_EMIT_SCHEDULE
};

/** Text or a binary, which the caller releases with polyc_release_bytes(). A NUL follows its `size` bytes. */
typedef struct polyc_bytes {
    char* data;
    size_t size;
} polyc_bytes;

/** A kernel with its schedules. */
typedef struct polyc_function polyc_function;

/** Such as "0.1.0". */
POLYC_API const char* polyc_version(void);
/** 1 if POLYC_DEVICE_CUDA can be used, else 0. */
POLYC_API int polyc_has_gpu(void);
/** Some warnings only arise when a call is compiled. A process gives each once, on standard error, or else to this
 * handler, on whichever thread compiles. NULL restores the default. */
POLYC_API void polyc_set_warning_handler(void (*handler)(const char* text, void* context), void* context);
/** The diagnostics of this thread's last failure. The text lasts until its next one. */
POLYC_API const char* polyc_last_error(void);
/** For a host that handles SIGINT. Unless `is_wanted` is 0, that signal from now on ends this thread's compilations,
 * and its calls on the CPU, with POLYC_INTERRUPTED. The host's handler still runs. It is meant for one thread of a
 * process. */
POLYC_API void polyc_stop_on_sigint(int is_wanted);

/** Reads a .knl file. A NULL `kernel` means the first; a NULL `schedule`, the first that fits each call. */
POLYC_API polyc_status polyc_load(const char* path, const char* kernel, const char* schedule, polyc_function** result);
/** The same for the text of a .knl file. */
POLYC_API polyc_status polyc_load_text(const char* text, const char* kernel, const char* schedule,
                                       polyc_function** result);
/** As polyc::make_kernel. `name` and `assumptions` may be NULL. The function has no schedule. */
POLYC_API polyc_status polyc_make_kernel(const char* domains, const char* instructions, const char* name,
                                         const char* assumptions, polyc_function** result);
/** As polyc::KernelBuilder. Each part is a KEYWORD that names one of its functions, with a DICT from the names of that
 * function's parameters and options to their values. An expression is a number, a TEXT to parse, or a LIST that starts
 * with "variable", "element" or "call" and a name, or with an operator's symbol, and goes on with the operands.
 * docs/building-kernels.md has an example. `name` may be NULL. */
POLYC_API polyc_status polyc_build_kernel(const char* name, const polyc_literal* literals, size_t count,
                                          polyc_function** result);
/** A new function with the kernel of `function`, and none of its schedules. */
POLYC_API polyc_status polyc_without_schedules(const polyc_function* function, polyc_function** result);
/** The same, after one call of any transform that a schedule can call. `literals` has `count` entries in all. For
 * split_iname("i", 16, inner_tag="l.0") they are a TEXT, a SIGNED, a KEYWORD and a TEXT. */
POLYC_API polyc_status polyc_transform(const polyc_function* function, const char* name, const polyc_literal* literals,
                                       size_t count, polyc_function** result);
/** The kernel that computes the gradients, as polyc/gradient.h describes it. */
POLYC_API polyc_status polyc_gradient(const polyc_function* function, polyc_function** result);
/** The kernel among these that calls the others, with their instructions in place of the calls. */
POLYC_API polyc_status polyc_merge(const polyc_function* const* functions, size_t count, polyc_function** result);
/** Their kernels as one. `literals` are the arguments `suffixes` and `data_flow`, as for polyc_transform. */
POLYC_API polyc_status polyc_fuse_kernels(const polyc_function* const* functions, size_t count,
                                          const polyc_literal* literals, size_t literal_count, polyc_function** result);
/** A line for each transform: its name and then its parameters, between spaces. Those after `*` must be named, and
 * `**` stands for any name. */
POLYC_API polyc_status polyc_list_transforms(polyc_bytes* result);
/** A JSON object whose `transforms` each have a line of `help`, and a `signature` with each parameter's kind and
 * default, such as "untag_inames(iname_to_untag: names, tag_type: none = None)". `unused` marks one that has no effect.
 */
POLYC_API polyc_status polyc_describe_transforms(polyc_bytes* result);
/** A line for each type, with its polyc_type, its name and NumPy's name, such as "11 f32 float32". */
POLYC_API polyc_status polyc_list_types(polyc_bytes* result);
/** A new function in which an argument or a type variable has the type named `type`, such as "bf16". The two share
 * their compiled code. Both names are checked when it is used. */
POLYC_API polyc_status polyc_with_type(const polyc_function* function, const char* name, const char* type,
                                       polyc_function** result);
/** Takes NULL too. */
POLYC_API void polyc_release(polyc_function* function);
/** Leaves it empty, which it may be already. */
POLYC_API void polyc_release_bytes(polyc_bytes* bytes);

/** A JSON object, to which later releases may add members. It has the kernel's `name`, its `listing`, the names of its
 * `schedules`, and `arguments`, `inames` and `instructions` with the members that polyc/kernel.h gives them. An
 * argument also has `has_batch_axes`, `is_overwritten` if each call writes all of its tensor's cells and reads none,
 * and `is_updated_in_place` if it is an output and a call may read a value that was passed in it. An iname has
 * `has_constant_ends` in place of its ends. `temporaries` and `rules` list those that the kernel has. */
POLYC_API polyc_status polyc_describe(const polyc_function* function, polyc_bytes* result);

/* The text that these return lasts as long as the function. */

/** The kernel's warnings, or "". */
POLYC_API const char* polyc_warnings(const polyc_function* function);
POLYC_API size_t polyc_argument_count(const polyc_function* function);
/** NULL past the last argument. */
POLYC_API const char* polyc_argument_name(const polyc_function* function, size_t index);
/** A sum of polyc_argument_flag. */
POLYC_API int polyc_argument_flags(const polyc_function* function, size_t index);
/** How many axes the argument has; 0 for a scalar. */
POLYC_API size_t polyc_argument_rank(const polyc_function* function, size_t index);

/* `values` has `count` entries, one for each argument, in order. */

/** The type and shape that the array at `index` must have, given the values that are present. On entry `*rank` is the
 * room in `shape`, and on return the number of axes, which batch axes can make differ from polyc_argument_rank(). The
 * arrays' data is not looked at. */
POLYC_API polyc_status polyc_resolve(const polyc_function* function, const polyc_value* values, size_t count,
                                     size_t index, int32_t* type, size_t* rank, int64_t* shape);
/** The name of the schedule that a call on `device` would use, or "none". Refuses what that call would refuse for its
 * sizes. */
POLYC_API polyc_status polyc_schedule_for(const polyc_function* function, const polyc_value* values, size_t count,
                                          int32_t device, polyc_bytes* result);
/** Generates code, and needs no GPU. Only scalars may be present: they choose the schedule and the variant, as at a
 * launch with dense, 16-byte aligned arrays. `emit` is a polyc_emit. A NULL `arch` means "sm_90". */
POLYC_API polyc_status polyc_compile(const polyc_function* function, const polyc_value* values, size_t count,
                                     int32_t emit, const char* arch, polyc_bytes* result);
/** As polyc::explain. `format` is "text", "json" or "html". NULL means "text", and for `card` "h200". */
POLYC_API polyc_status polyc_explain(const polyc_function* function, const polyc_value* values, size_t count,
                                     const char* format, const char* card, polyc_bytes* result);
/** Needs every array, and each scalar that their shapes do not give. `device` is a polyc_device. With arrays in device
 * memory it returns once the work is queued on `stream`, a CUstream or a cudaStream_t. */
POLYC_API polyc_status polyc_call(const polyc_function* function, const polyc_value* values, size_t count,
                                  int32_t device, void* stream);
/** As polyc::Function::precompile. `values` has `count` entries for each of `calls` calls. With `jobs` 0, each core
 * compiles. `gained` may be NULL. */
POLYC_API polyc_status polyc_precompile(const polyc_function* function, const polyc_value* values, size_t count,
                                        size_t calls, int32_t device, uint32_t jobs, size_t* gained);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
