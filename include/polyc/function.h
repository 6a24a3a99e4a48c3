#pragma once

#include <polyc/kernel.h>
#include <polyc/plan.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace polyc {

enum class Device {
    Auto,  ///< Cuda if there is a GPU, else Cpu, or Ref if there is no C compiler either.
    Cuda,  ///< The GPU. Tensors in host memory are copied there and back, and then the call waits.
    Emu,   ///< Runs the generated CUDA text on the CPU, and reports races and stray accesses.
    Ref,   ///< Interprets the unscheduled kernel.
    Cpu,   ///< Runs generated C, with SIMD and on all cores.
};

enum class Emit {
    Cuda,
    Ptx,
    Cubin,
    Kernel,  ///< The listing of the kernel after its schedule, as `Kernel::to_string` gives it.
    C,       ///< What `Device::Cpu` runs on this machine.
    /// The calls of the schedule `auto`, or of the one that was asked for, with the choices of `auto_schedule` in its
    /// place. It is a schedule named `proposed`, for the kernel's file.
    Schedule,
};

struct CompileOptions {
    /// A type variable that is declared with a list of types, and is left open here, gets the first of them.
    TypeNames types;
    /// They choose the schedule and the variant, as at a launch with dense, 16-byte aligned arrays.
    std::map<std::string, Scalar> parameters;
    Emit emit = Emit::Cuda;
    std::string arch = "sm_90";
};

struct LaunchOptions {
    Device device = Device::Auto;
    void* stream = nullptr;  ///< A CUstream or cudaStream_t.
    TypeNames types;         ///< For what the arguments leave open.
};

struct PrecompileOptions {
    Device device = Device::Auto;
    TypeNames types;    ///< For what the arguments leave open.
    unsigned jobs = 0;  ///< How many threads compile. 0 is one for each core.
};

/// The type and shape that an argument must have, given the others.
struct ResolvedArgument {
    std::string name;
    Type type = Type::F32;
    std::vector<std::int64_t> shape;
};

/// A kernel with its schedules, ready to be called. It compiles a variant the first time that a call needs it, and
/// keeps it. Copies share those variants. It is safe to call from several threads.
class POLYC_API Function {
  public:
    /// A kernel that the C++ transforms have scheduled.
    explicit Function(const Kernel& kernel);

    /// The kernel before any of `schedules()`.
    Kernel kernel() const;
    /// Their names, in the order that a launch tries them.
    std::vector<std::string> schedules() const;
    /// The same kernel with only that schedule, or with none for "none". Unless the file has a schedule "auto", that
    /// stands for `auto_schedule`, which is also what a GPU runs for a kernel with no schedule.
    Function with_schedule(const std::string& name) const;
    /// The same kernel with knobs set by hand, as in `{{"threads", "128"}}`, and with only the schedules that have all
    /// of them. A value is spelt as in the knob's list, and need not be in it.
    Function with_knobs(const std::map<std::string, std::string>& values) const;

    /// CUDA, PTX or C text, or the bytes of a cubin. Needs no GPU.
    std::string compile(const CompileOptions& options = {}) const;

    /// Describes every array of the kernel, those missing from `arguments` too, so that the caller can allocate them.
    /// The tensors' data is not looked at.
    std::vector<ResolvedArgument> resolve(const Arguments& arguments, const TypeNames& types = {}) const;
    /// The name of the schedule that a call would use, or "none". Refuses what that call would refuse for its sizes.
    std::string schedule_for(const Arguments& arguments, const TypeNames& types = {}) const;
    std::string schedule_for(const Arguments& arguments, const TypeNames& types, Device device) const;
    /// False if these sizes fail an assumption of the kernel, or an assumption or a condition of every schedule.
    /// Whether a schedule is legal is not looked at, nor is the tensors' data.
    bool accepts(const Arguments& arguments, const TypeNames& types = {}) const;
    bool accepts(const Arguments& arguments, const TypeNames& types, Device device) const;
    /// The lengths that the schedules split loops by, and their products. Sizes near them make the best tests.
    std::vector<std::int64_t> tile_sizes(const TypeNames& types = {}) const;
    /// What a call with these arguments is to be warned of, beyond `kernel().warnings()`.
    std::vector<Diagnostic> warnings_for(const Arguments& arguments, const TypeNames& types = {}) const;

    /// Needs every array, and each scalar that their shapes do not give. With tensors in device memory it returns
    /// once the work is queued on the stream, and after the first call it can be captured in a CUDA graph.
    void operator()(const Arguments& arguments, const LaunchOptions& options = {}) const;

    /// Does all of that call but the launch, and touches no array. `options.stream` is not used: each launch has its
    /// own.
    Plan plan(const Arguments& arguments, const LaunchOptions& options = {}) const;

    /// Compiles and loads all that these calls would, side by side, and fills the disk cache. It touches no array.
    /// A call needs only its sizes: an array that it leaves out counts as dense and aligned, and a scalar may be left
    /// out if its type is declared and its value shapes no code. Returns how many variants the function has gained.
    std::size_t precompile(const std::vector<Arguments>& calls, const PrecompileOptions& options = {}) const;

  private:
    struct State;
    friend struct FunctionAccess;
    explicit Function(std::shared_ptr<State> state) : state_(std::move(state)) {}
    std::shared_ptr<State> state_;
};

struct LoadOptions {
    std::string kernel;    ///< By default the first of the file.
    std::string schedule;  ///< By default the first that fits each call. "none" applies no schedule.
};

/// Reads a .knl file.
POLYC_API Function load(const std::filesystem::path& path, const LoadOptions& options = {});
/// Reads the text of a .knl file. Diagnostics call it `name`.
POLYC_API Function load_text(const std::string& text, const std::string& name = "<text>",
                             const LoadOptions& options = {});

/// The CUDA text of a kernel whose input types are known, for any sizes that 32-bit indices can reach.
POLYC_API std::string generate_cuda(const Kernel& kernel);
/// Its C text, likewise.
POLYC_API std::string generate_c(const Kernel& kernel);

/// Whether `Device::Cuda` can be used.
POLYC_API bool has_gpu();
/// Loaded code outlives its `Function` and its plans, because a CUDA graph may still replay it. This waits for the
/// current context, and frees the code in it that none of them holds. No graph may replay that code afterwards, and no
/// stream may be capturing.
POLYC_API void unload_unused_kernels();
/// Such as "0.1.0".
POLYC_API std::string version();

}  // namespace polyc
