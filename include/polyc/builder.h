#pragma once

// Builds a kernel from parts, for programs that generate kernels. Each part means what its line does in a .knl file,
// and no name is ever read as more than a name. docs/building-kernels.md has an example.

#include <polyc/transforms.h>

namespace polyc {

namespace ir {
struct Node;
}

/// An expression of the kernel language. It is immutable and cheap to copy. Its names get their meaning in `build`.
class POLYC_API Expression {
  public:
    /// Parses text such as "a[i] + 1". Several expressions between commas are a tuple.
    Expression(const std::string& text);
    Expression(const char* text) : Expression(std::string(text)) {}
    /// As a literal in text, a number takes the type of what it meets.
    explicit Expression(const Scalar& number);
    Expression(int number) : Expression(Scalar(std::int64_t{number})) {}
    Expression(std::int64_t number) : Expression(Scalar(number)) {}
    Expression(double number) : Expression(Scalar(number)) {}

    /// An iname or a scalar.
    static Expression variable(const std::string& name);
    static Expression element(const std::string& array, const std::vector<Expression>& subscripts);
    /// Of a function, a type, a rule or a kernel, or of a reduction, whose first argument is its iname or a tuple.
    static Expression call(const std::string& name, const std::vector<Expression>& arguments);
    /// `symbol` is an operator of the language, such as "//", "<=" or "not", or one of these:
    ///   "if"  of a condition, the value where it holds, and the value elsewhere;
    ///   ","   a tuple of any length;
    ///   ":"   of a tuple of inames and a cell: the slice that a call of a kernel passes;
    ///   "::"  of a start, a stop and a step: a subscript of such a slice. An empty tuple leaves one out.
    static Expression operation(const std::string& symbol, const std::vector<Expression>& operands);

    /// For people to read.
    std::string to_string() const;

    friend Expression operator+(const Expression& a, const Expression& b) { return operation("+", {a, b}); }
    friend Expression operator-(const Expression& a, const Expression& b) { return operation("-", {a, b}); }
    friend Expression operator*(const Expression& a, const Expression& b) { return operation("*", {a, b}); }
    friend Expression operator/(const Expression& a, const Expression& b) { return operation("/", {a, b}); }

  private:
    friend struct ExpressionAccess;
    Expression() = default;
    std::shared_ptr<const ir::Node> node_;
};

struct ArrayOptions {
    bool has_batch_axes = false;  ///< The first extent stands for any number of leading axes.
    bool is_strided = false;
    std::string may_alias;  ///< The input that this output may be the same tensor as.
    /// Where its cells lie in a flat buffer, as `strides(...)` and `offset(...)` say in a .knl file.
    std::vector<Expression> strides;
    std::optional<Expression> offset;
};

struct InstructionOptions {
    std::string id;
    Names depends_on;                    ///< Ids or globs.
    bool depends_on_is_final = false;    ///< No dependency is inferred.
    Names inames;                        ///< Beyond those that it mentions.
    bool inames_are_final = false;       ///< No iname is inferred.
    std::vector<Expression> conditions;  ///< It runs only where all of them hold.
    Names tags;
    bool is_atomic = false;
};

/// Collects parts, and checks them in `build`. A `type` names a type or a type variable, and is inferred if it is
/// empty.
///
/// A call from another kernel takes the arguments in the order that they are declared. The generated function starts
/// with the scalars that have a type and the arrays that have a shape, and has the rest in the order of their first
/// use.
class POLYC_API KernelBuilder {
  public:
    explicit KernelBuilder(std::string name = "polyc") : name_(std::move(name)) {}

    /// The loops `inames`, over the points that meet all of the affine `constraints`.
    void domain(const Names& inames, const std::vector<Expression>& constraints);
    void assume(const Expression& constraint);

    void scalar(const std::string& name, const std::string& type = "");
    /// An argument whose shape is inferred.
    void array(const std::string& name, const std::string& type = "");
    void array(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
               const ArrayOptions& options = {});
    /// An empty shape is inferred. `address_space` is "private", "local", "global" or empty.
    void temporary(const std::string& name, const std::string& type = "", const std::vector<Expression>& shape = {},
                   const std::string& address_space = "");
    /// One that starts with these values, in C order, or with one value in all cells.
    void temporary(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
                   const std::string& address_space, const std::vector<Expression>& values);
    /// A read-only array, with its values in C order.
    void table(const std::string& name, const std::string& type, const std::vector<Expression>& shape,
               const std::vector<Expression>& values);

    void rule(const std::string& name, const Names& parameters, const Expression& body);
    /// `target` is a variable, a cell or a slice, or a tuple of them.
    void assign(const Expression& target, const Expression& value, const InstructionOptions& options = {});
    /// `kind` is "local" or "global".
    void barrier(const std::string& kind, const InstructionOptions& options = {});
    void nop(const InstructionOptions& options = {});
    /// Each instruction runs after the one that was added before it, whenever this is called.
    void seq_dependencies();
    /// The loops and the instruction of `make_einsum`.
    void einsum(const std::string& spec, const Names& arg_names);
    /// The arguments, the loops and the instruction of `make_copy_kernel`.
    void copy(const Names& new_dim_tags, const Names& old_dim_tags = {});
    /// CUDA that defines the kernel's `function`s.
    void preamble(const std::string& code);

    // Parts as text, which `make_kernel` takes too.

    void domains(const std::string& sets);
    void assumptions(const std::string& constraints);
    void lines(const std::string& text);

    Kernel build() const;

  private:
    struct Draft;
    std::string name_;
    std::vector<std::function<void(Draft&)>> parts_;
};

/// Computes `out` from the named arrays as NumPy's `einsum` does for a `spec` such as "ik,kj->ij". The loop of the
/// letter `i` is `i`, and its length is the parameter `Ni`.
POLYC_API Kernel make_einsum(const std::string& spec, const Names& arg_names, const KernelOptions& options = {});

/// Copies `input` to `output`, which may both have any strides. The tags are those of `tag_array_axes`, and nest the
/// loops `i0`, `i1`... in the order of the new layout.
POLYC_API Kernel make_copy_kernel(const Names& new_dim_tags, const Names& old_dim_tags = {});

}  // namespace polyc
