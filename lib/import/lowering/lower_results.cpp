// What outlives a region. Numbers are outputs of the kernel. A kernel cannot return a pointer, so C moves those itself.

#include "import/lowering/lowering.h"
#include "support/scalar_types.h"

namespace polyc::import {

void Lowering::give_results() {
    for (const auto& [argument, id] : results_) {
        const Location where = source_.locate(c_variable(id).range);
        store({argument}, read(bindings_.at(id).place, where), where);
    }
    leave_pointers();
}

/// Arithmetic on parameters, as C has to spell it. Adds the variables that it names to `host`.
std::string Lowering::in_c(const Expr& index, HostValue& host) const {
    const auto part = [&](std::size_t i) { return in_c(index->args[i], host); };
    const auto remainder = [&] { return cat("(({0} % {1} + {1}) % {1})", part(0), part(1)); };
    switch (index->op) {
        case Op::Integer:
        case Op::Boolean: return cat("({}LL)", index->integer);
        case Op::Variable: {
            const Variable& parameter = program_.variables.at(index->name);
            if (parameter.host.kind == HostValue::Kind::Derived) return in_c(parameter.formula, host);
            append(host.variables, parameter.host.variables);
            return cat("(long long)({})", parameter.host.text);
        }
        case Op::Call: return cat("({} {} {})", part(0), index->name == "c_div" ? '/' : '%', part(1));
        case Op::Select: return cat("({} ? {} : {})", part(0), part(1), part(2));
        case Op::Not: return "!" + part(0);
        case Op::Negate: return cat("(-{})", part(0));
        case Op::Modulo: return remainder();
        case Op::FloorDivide: return cat("(({} - {}) / {})", part(0), remainder(), part(1));
        case Op::Minimum:
        case Op::Maximum:
            return cat("({0} {2} {1} ? {0} : {1})", part(0), part(1), index->op == Op::Minimum ? '<' : '>');
        case Op::And:
        case Op::Or: return cat("({} {} {})", part(0), index->op == Op::And ? "&&" : "||", part(1));
        default: return cat("({} {} {})", part(0), operator_symbol(index->op), part(1));
    }
}

/// The kernel moves a copy of the pointer, so no other name may stand for it.
void Lowering::require_unshared(Id pointer) {
    const CVariable& moved = c_variable(pointer);
    if (!moved.is_static && moved.root == no_id && !addressed_outside_.contains(pointer)) return;
    const HostValue own = host_value(pointer);
    for (const auto& entry : bindings_) {
        const Id id = entry.first;
        const CVariable& other = c_variable(id);
        const bool may_be_it = other.is_pointer && other.root != no_id && moved.root != no_id &&
                               other.root != moved.root && (other.is_static || moved.is_static);
        if ((!may_be_it && other.pointer_axes == 0) || id == pointer || declared_inside_.contains(id)) continue;
        HostValue check = host_value(id);
        if (check.text.empty()) continue;
        check.text = cat("(void*){}{} != (void*)&{}", may_be_it ? "&" : "", check.text, own.text);
        append(check.variables, own.variables);
        program_.checks.push_back(std::move(check));
    }
}

void Lowering::leave_pointers() {
    HostValue epilogue{HostValue::Kind::Value};
    std::string assignments;
    for (const Id id : lasting_pointers_) {
        const CVariable& variable = c_variable(id);
        const auto bound = bindings_.find(id);
        if (bound == bindings_.end()) continue;
        const bool is_returned = contains(function_.returned, id);
        const auto refuse_it = [&](std::string_view reason) {
            refuse(
                source_.locate(variable.range),
                cat("a kernel cannot return a pointer, and {} {}",
                    is_returned ? "this function's" : cat("'{}', which is used afterwards,", variable.name), reason));
        };
        const auto index_of = [&](const std::string& scalar) {
            Expr index = arithmetic_.exact_index(read({scalar}, {}));
            if (!index || !program_.has_only_parameters(index)) refuse_it("depends on data");
            return index;
        };
        const auto only = target_of(bound->second);
        std::string choice = "0";
        std::vector<std::string> arrays;
        for (const std::int64_t candidate : bound->second.candidates) {
            const Place& target = targets_[candidate];
            if (target.name.empty() || (only && candidate != *only)) continue;
            const Variable& array = program_.variables.at(target.name);
            if (array.role != Variable::Role::Argument || array.host.pointer_axes > 0 ||
                target.subscripts.size() != 1 || array.shape.size() != 1)
                refuse_it(array.role != Variable::Role::Argument ? "may point to memory that the kernel allocates"
                                                                 : "is not a subscript of an argument");
            append(epilogue.variables, array.host.variables);
            arrays.push_back(target.name);
            const std::string address = cat("(void*)((char*)({}) + {} * {})", array.host.text, size_of(array.type),
                                            in_c(index_of(bound->second.offsets[0]), epilogue));
            choice = only ? address
                          : cat("{} == {} ? {} : {}", in_c(index_of(bound->second.which), epilogue), candidate, address,
                                choice);
        }
        program_.remarks.push_back(cat("C leaves {} pointing into {}.", is_returned ? "its result" : variable.name,
                                       arrays.empty() ? "nothing" : join(arrays, " or ")));
        if (is_returned) continue;
        require_unshared(id);
        const HostValue own = host_value(id);
        append(epilogue.variables, own.variables);
        epilogue.text += cat("void* polyc_pointer_{} = {}; ", id, choice);
        assignments += cat("{0} = (__typeof__({0}))polyc_pointer_{1}; ", own.text, id);
    }
    if (assignments.empty()) return;
    epilogue.text = cat("{{ {}{}}}", epilogue.text, assignments);
    program_.epilogue.push_back(std::move(epilogue));
}

}  // namespace polyc::import
