#pragma once

// Each transform is declared once, after its implementation. A .knl schedule, C++, C, Python and the compiler itself
// all reach it through that declaration, with a call whose arguments are literals.

#include "ir/kernel.h"
#include "transforms/literals.h"

namespace polyc::transforms {

/// As in Python, those after one that is named `*` take only keywords, and `**` gathers all other keywords.
struct Parameter {
    std::string name;
    std::string kind;        ///< One of the table in calls.cpp.
    ir::Expr fallback;       ///< Null if it is required. None stands for it too, except that it is no tag.
    bool is_unused = false;  ///< It is Loopy's, and makes no difference here.
};

/// Of a signature such as "f(iname: text, *, slabs: slabs = (0, 0), unused force: flag = False)".
std::vector<Parameter> parameters_of(const char* signature);

/// A call's arguments, matched to parameters as Python would. Those that are left out have their defaults.
class Call {
  public:
    /// Refuses an argument that is unknown, repeated or missing.
    Call(const ir::Expr& call, const char* signature);

    /// The schedule's line. What a transform makes remembers it, since most refusals come only later.
    const Location& where() const { return call_->where; }

    /// Refuses a literal that is not of its parameter's kind.
    void check_kinds() const;
    /// The tags of inames in its arguments.
    std::vector<std::string> tags() const;

    /// literals.h reads the kinds that have no function here.
    const ir::Expr& value(std::string_view name) const;
    std::string text(std::string_view name) const { return to_text(value(name)); }
    std::int64_t integer(std::string_view name) const { return to_integer(value(name)); }
    bool flag(std::string_view name) const { return to_flag(value(name)); }
    Names names(std::string_view name) const { return to_names(value(name)); }
    std::optional<Names> names_if_given(std::string_view name) const;

  private:
    ir::Expr call_;
    std::vector<std::pair<Parameter, ir::Expr>> arguments_;
};

/// What the driver has to know of a call before it is applied.
struct Traits {
    bool changes_signature = false;  ///< It changes what a call of the kernel passes.
    const char* reshapes = nullptr;  ///< The same, if this parameter lists an argument of the kernel.
    bool chooses_tags = false;       ///< It may tag a loop `vec` although none of its arguments says so.
};

/// Defining one at namespace scope adds a transform to the language, to the C interface and to Python.
struct Declaration {
    /// Changes a kernel that the caller has copied.
    using Implementation = void (*)(ir::Kernel&, const Call&);

    /// The signature has Loopy's parameters in Loopy's order.
    Declaration(const char* signature, Implementation implementation, const char* help, Traits traits = {});

    const char* signature;
    Implementation implementation;
    const char* help;
    Traits traits;
};

/// By name.
const std::map<std::string, Declaration>& declarations();
/// Refuses a call of a transform that does not exist.
const Declaration& require_transform(const ir::Expr& call);

ir::Expr make_call(const std::string& name, const std::vector<Literal>& arguments, const Location& at = {});
void apply_call(ir::Kernel& kernel, const ir::Expr& call);

/// Whether a call renames, batches or reshapes arguments. Its own arguments need not be literals yet.
bool changes_signature(const ir::Kernel& kernel, const ir::Expr& call);
bool may_tag_vectors(const ir::Expr& call);

}  // namespace polyc::transforms
