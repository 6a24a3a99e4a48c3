#pragma once

#include <polyc/error.h>
#include <polyc/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace polyc {

namespace ir {
struct Kernel;
}

struct ArgumentInfo {
    std::string name;
    bool is_array = false;
    bool is_read = false;
    bool is_written = false;
    bool is_size = false;            ///< An integer scalar that a domain, an assumption or a shape uses.
    std::optional<Type> type;        ///< Absent until it is given or inferred.
    std::vector<std::string> shape;  ///< One expression for each axis.
    bool is_optional = false;        ///< A `size` asks whether it is given. A tensor with no cells leaves it out.
};

struct InameInfo {
    std::string name;
    std::string tag;  ///< As `tag_inames` takes it; empty if there is none.
    /// Its lowest and its highest value, where those are constants.
    std::optional<std::int64_t> first;
    std::optional<std::int64_t> last;
};

struct InstructionInfo {
    std::string id;
    std::string text;
    std::vector<std::string> inames;  ///< Outermost first.
    std::vector<std::string> depends_on;
    std::string domain;  ///< An isl set.
    std::vector<std::string> tags;
    std::vector<std::string> reads;  ///< Arrays and scalars, without the integer parameters.
    std::vector<std::string> writes;
};

/// A loop with its body, or else an instruction.
struct LoopTreeNode {
    std::string iname;
    std::string instruction;  ///< An id.
    std::vector<LoopTreeNode> body;
};

/// A computation and the transforms applied to it so far. It is immutable, cheap to copy and safe to share
/// between threads.
class POLYC_API Kernel {
  public:
    std::string name() const;
    std::vector<ArgumentInfo> arguments() const;
    std::vector<InameInfo> inames() const;
    /// A reduction appears as three instructions: its start, its update and its end.
    std::vector<InstructionInfo> instructions() const;
    /// The ids of the instructions that a match expression, such as "writes:out and iname:i", selects.
    std::vector<std::string> find_instructions(const std::string& match) const;
    /// What each thread runs, in order. Inames on hardware axes are no loops, and so are not in it.
    std::vector<LoopTreeNode> loop_tree() const;
    std::vector<Diagnostic> warnings() const;
    /// A listing for people to read. Its form may change.
    std::string to_string() const;

  private:
    friend struct KernelAccess;
    explicit Kernel(std::shared_ptr<const ir::Kernel> kernel) : kernel_(std::move(kernel)) {}
    std::shared_ptr<const ir::Kernel> kernel_;
};

struct KernelOptions {
    std::string name = "polyc";
    std::string assumptions;        ///< isl constraints on the parameters.
    bool seq_dependencies = false;  ///< Each instruction runs after the one before it, as in an `in_order` block.
};

/// `domains` holds any number of isl sets. `instructions` holds any other lines of a .knl kernel, `arg`, `temp`
/// and `const` included.
POLYC_API Kernel make_kernel(const std::string& domains, const std::string& instructions,
                             const KernelOptions& options = {});

}  // namespace polyc
