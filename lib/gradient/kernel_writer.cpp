// The declarations of the derived kernel, and its text as a whole.

#include "gradient/steps.h"
#include "ir/affine_conversion.h"
#include "ir/kernel/buffers.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

class KernelWriter {
  public:
    KernelWriter(System& system, const Body& body) : system_(system), kernel_(system.kernel), used_(body.mentioned) {}

    Names declarations() {
        const NameSet written = kernel_.written_variables();
        for (const auto& name : kernel_.arguments) {
            const ir::Variable& argument = kernel_.variable(name);
            if (!argument.is_array) continue;
            if (used_.contains(name) || !ir::presence_of(kernel_, name).empty()) add_array(argument, name, true);
            if (written.contains(name) && is_float(system_.types.at(name))) add_seed(argument);
        }
        for (const auto& name : system_.inputs)
            if (!written.contains(name)) add_array(kernel_.variable(name), gradient_name(name), false);
        for (const auto& name : kernel_.arguments) {
            const ir::Variable& argument = kernel_.variable(name);
            if (argument.argument().formula) used_.merge(variables_in(argument.argument().formula));
        }
        Names lines;
        for (const auto& assumption : kernel_.assumptions) {
            if (assumption.origin == ir::Assumption::Origin::Stated) {
                lines.push_back("assume " + constraints_text(assumption.holds, {}));
            } else if (!all_of(assumption.holds.names(), [&](const auto& name) { return used_.contains(name); })) {
                continue;
            }
            for (const auto& name : assumption.holds.names()) used_.insert(name);
        }
        for (const auto& name : kernel_.arguments)
            if (!written.contains(name) && tells_more(kernel_.variable(name)))
                add_array(kernel_.variable(name), name, true);
        for (const auto& name : kernel_.arguments)
            if (!is_float(system_.types.at(name)) && tells_more(kernel_.variable(name)))
                add_array(kernel_.variable(name), name, true);
        for (const auto& [name, allowed] : allowed_types())
            if (used_.contains(name) && !allowed.empty())
                lines.push_back(cat("type {} in {}", name, join(allowed, ", ", type_name)));
        append(lines, arrays_);
        append(lines, scalars_and_tables());
        return lines;
    }

  private:
    /// An array with no type gets a type variable, which its gradient shares.
    std::string type_variable_of(const ir::Variable& array) {
        if (array.type) return "";
        if (!array.type_variable.empty()) return array.type_variable;
        if (!own_types_.contains(array.name)) own_types_[array.name] = system_.claim("Type_of_" + array.name);
        return own_types_.at(array.name);
    }

    std::map<std::string, std::vector<Type>> allowed_types() const {
        std::map<std::string, std::vector<Type>> allowed;
        for (const auto& [name, shared] : kernel_.type_variables) allowed[name] = shared.allowed;
        for (const auto& [array, name] : own_types_)
            if (contains(system_.inputs, array)) allowed[name] = {Type::F16, Type::BF16, Type::F32, Type::F64};
        return allowed;
    }

    void add_array(ir::Variable array, const std::string& name, bool is_passed) {
        if (!declared_.insert(name).second) return;
        array.type_variable = type_variable_of(array);
        array.name = name;
        array.edit_argument().may_alias.clear();
        array.rewrite_sizes([&](const Expr& size) {
            used_.merge(variables_in(size));
            return size;
        });
        used_.insert(array.type_variable);
        if (is_passed) {
            given_.insert(array.type_variable);
            for (const auto& extent : array.shape) given_.insert(to_string(extent));
        }
        arrays_.push_back(to_string(array));
    }

    /// The gradient of an output that may be left out is given when that is.
    void add_seed(const ir::Variable& output) {
        const std::string seed = gradient_name(output.name);
        add_array(output, seed, true);
        const std::string presence = ir::presence_of(kernel_, output.name);
        if (presence.empty()) return;
        const std::string own = system_.claim("has_" + seed);
        arrays_.push_back(cat("size {} : i32 = given({})", own, seed));
        arrays_.push_back(cat("assume {} = {}", own, presence));
    }

    /// Whether an array that is not read is still needed, for a size or a type that nothing else gives.
    bool tells_more(const ir::Variable& array) {
        if (!array.is_array) return false;
        const auto is_lacking = [&](const std::string& name) { return used_.contains(name) && !given_.contains(name); };
        const auto gives_size = [&](const Expr& extent) {
            return !given_.contains(to_string(extent)) && any_of(variables_in(extent), is_lacking);
        };
        return any_of(array.shape, gives_size) || (!array.type && is_lacking(type_variable_of(array)));
    }

    Names scalars_and_tables() const {
        Names lines;
        for (const auto& name : kernel_.arguments) {
            ir::Variable scalar = kernel_.variable(name);
            if (scalar.is_array || (!used_.contains(name) && !scalar.argument().formula)) continue;
            scalar.rewrite_sizes(ir::inline_rules);
            if (scalar.type || !scalar.type_variable.empty()) lines.push_back(to_string(scalar));
        }
        for (const auto& [name, table] : kernel_.variables)
            if (table.role == ir::Variable::Role::Table && used_.contains(name)) lines.push_back(to_string(table));
        return lines;
    }

    System& system_;
    const ir::Kernel& kernel_;
    NameSet used_;
    NameSet given_;  ///< The extents and type variables of the arrays that a call passes.
    NameSet declared_;
    std::map<std::string, std::string> own_types_;
    Names arrays_;
};

}  // namespace

std::string constraints_text(const Set& set, const Names& inames) {
    std::vector<Conjunction> pieces = set.simplified().pieces();
    Names parts;
    for (const auto& iname : pieces.size() == 1 ? inames : Names()) {
        const auto end = [&](std::int64_t sign) {
            return std::find_if(pieces[0].begin(), pieces[0].end(), [&](const Constraint& one) {
                return !one.is_equality && one.value.floors.empty() && one.value.coefficient(iname) == sign;
            });
        };
        if (end(1) == pieces[0].end() || end(-1) == pieces[0].end()) continue;
        const Affine low = Affine::name(iname) - end(1)->value;
        const Affine high = Affine::name(iname) + end(-1)->value;
        const bool is_inclusive = !high.is_constant() && high.constant >= 0;
        parts.push_back(cat("{} <= {} {} {}", to_string(ir::to_expr(low)), iname, is_inclusive ? "<=" : "<",
                            to_string(ir::to_expr(is_inclusive ? high : high + 1))));
        pieces[0].erase(end(1));
        pieces[0].erase(end(-1));
    }
    if (parts.empty() || !pieces[0].empty()) {
        const std::string rest = ir::domain_to_string({.domain = parts.empty() ? set.simplified() : Set(pieces[0])});
        const std::size_t first = rest.find(" : ") + 3;
        parts.push_back(rest.substr(first, rest.rfind(" }") - first));
    }
    return join(parts, " and ");
}

std::string write_kernel(System& system, const Body& body) {
    Names lines = body.domains;
    append(lines, KernelWriter(system, body).declarations());
    append(lines, body.temporaries);
    std::string text = cat("kernel {}\n", gradient_name(system.kernel.name));
    for (const auto& line : lines) text += cat("    {}\n", line);
    text += "\n    in_order\n";
    for (const auto& line : body.statements) text += cat("        {}\n", line);
    return text + "    end\nend\n";
}

}  // namespace polyc::autodiff
