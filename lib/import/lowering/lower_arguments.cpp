#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/integers.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::import {

using Kind = CNode::Kind;

CSource::CSource(CTree parsed) : tree(std::move(parsed)) {
    for (const auto& file : tree.files) files.push_back(std::make_shared<const Source>(Source{file.name, file.text}));
}

Location CSource::locate(const CRange& range) const {
    return range.file == no_id ? Location() : Location{files.at(range.file), range.begin, range.end};
}

Lowering::Lowering(const CSource& source, const CFunction& function, const CNode& region)
    : source_(source), tree_(source.tree), function_(function), region_(region), callers_{&function} {}

Program Lowering::run() {
    program_.name = function_.name;
    program_.where = source_.locate(function_.range);
    survey_surroundings();
    for (const Id id : function_.parameters) bind_outer(id);
    for (const Id id : variables_mentioned(tree_, region_))
        if (!declared_inside_.contains(id) && !declared_inside_.contains(c_variable(id).root)) bind_outer(id);
    for (const Id id : declared_inside_)
        if (used_outside_.contains(id)) bind_outer(id);

    frame_ = {.function = &function_};
    const bool is_whole = region_.kind != Kind::Region;
    if (is_whole && function_.result) {
        frame_.result = program_.add_argument("result", {.type = *function_.result, .where = program_.where});
        escaped_.insert(frame_.result);
    }
    for (const Id id : is_whole ? function_.returned : std::vector<Id>()) {
        const CVariable& part = usable_variable(id, program_.where);
        if (part.is_pointer) {
            lasting_pointers_.insert(id);
        } else if (part.extents.empty()) {
            results_.emplace_back(program_.add_argument(part.name, {.type = part.type, .where = program_.where}), id);
        } else {
            refuse(program_.where, "a result that holds an array cannot be modelled");
        }
    }
    sequence({&region_});
    give_results();
    for (const auto& offset : late_offsets_)
        program_.body.push_front({.target = ir::element(offset), .value = ir::integer(0), .where = program_.where});
    return std::move(program_);
}

void Lowering::survey_surroundings() {
    assigned_inside_ = variables_assigned(tree_, region_);
    declared_inside_ = variables_declared(tree_, region_);
    addressed_inside_ = variables_addressed(tree_, region_);
    std::set<const CNode*> inside;
    walk(tree_, region_, false, [&](const CNode& node) { inside.insert(&node); });
    walk(tree_, tree_.node(function_.body), false, [&](const CNode& node) {
        if (inside.contains(&node)) return;
        if ((node.kind == Kind::For && encloses(tree_, node, region_)) || node.text == "back") region_repeats_ = true;
        if (node.kind == Kind::Declare) outer_declarations_[node.number] = &node;
        if (node.kind == Kind::Unsupported) assigned_outside_.merge(variables_mentioned(tree_, node));
        if (node.kind == Kind::Address || node.kind == Kind::Referent)
            addressed_outside_.insert(variable_of(child(node, 0)));
        assigned_outside_.insert(variable_changed(tree_, node));
        used_outside_.insert(variable_of(node));
    });
    used_outside_.erase(no_id);
    for (const CNode* node : inside)
        if (node->kind == Kind::Declare && used_outside_.contains(c_variable(node->number).root))
            used_outside_.insert(node->number);
    // Whatever is given a pointer to a struct can use its members.
    std::erase_if(outer_declarations_, [&](const auto& entry) { return c_variable(entry.first).root != no_id; });
}

/// Whether a variable that is declared before the region still has its first value there, and that can be computed.
bool Lowering::can_import_initializer(Id id) const {
    const auto is_steady = [&](Id other) {
        const CVariable& variable = c_variable(other);
        return !assigned_outside_.contains(other) && !addressed_outside_.contains(other) &&
               !addressed_inside_.contains(other) && !variable.is_static && variable.root == no_id &&
               variable.pointer_axes == 0 && variable.obstacle.empty() &&
               !(region_repeats_ && assigned_inside_.contains(other));
    };
    const auto declaration = outer_declarations_.find(id);
    if (declaration == outer_declarations_.end() || declaration->second->children.empty() || !is_steady(id))
        return false;
    if (!c_variable(id).is_pointer && !c_variable(id).extents.empty())
        return !used_outside_.contains(id) && !region_repeats_ &&
               variables_mentioned(tree_, *declaration->second).empty();
    bool can = true;
    walk(tree_, child(*declaration->second, 0), true, [&](const CNode& node) {
        const bool reads_memory = node.kind == Kind::Dereference && node.type;
        const bool is_opaque = node.kind == Kind::Call && (node.number != no_id || !node.type || !is_float(*node.type));
        can = can && !reads_memory && !is_opaque &&
              (node.kind != Kind::Variable || (node.number != id && is_steady(node.number)));
    });
    return can && is_pure(tree_, *declaration->second);
}

/// Where a kernel cannot work the value out, as from `drand48()`, it is passed like any other.
bool Lowering::import_initializer(Id id) {
    const CNode& declaration = *outer_declarations_.at(id);
    for (const Id other : variables_mentioned(tree_, declaration)) bind_outer(other);
    Snapshot before = snapshot();
    try {
        declare(declaration);
        return true;
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
    }
    restore(std::move(before));
    bindings_.erase(id);
    return false;
}

HostValue Lowering::host_value(Id id) {
    const CVariable& variable = c_variable(id);
    if (variable.is_column) return {};
    HostValue host{HostValue::Kind::Value,
                   variable.spelling.empty() ? variable.name : variable.spelling,
                   {variable.root != no_id ? variable.root : id},
                   static_cast<int>(variable.pointer_axes)};
    if (!variable.guard.empty() && !contains(mapped(program_.checks, &HostValue::text), variable.guard))
        program_.checks.push_back({HostValue::Kind::Value, variable.guard, host.variables});
    if (variable.is_static || variable.root != no_id || addressed_outside_.contains(id))
        host.kind = HostValue::Kind::Object;
    if (!variable.extents.empty())
        host.kind = variable.is_pointer || contains(variable.extents, no_id) ? HostValue::Kind::Pointer
                                                                             : HostValue::Kind::Array;
    return host;
}

void Lowering::bind_outer(Id id) {
    const CVariable& variable = c_variable(id);
    if (bindings_.contains(id) || !variable.obstacle.empty()) return;
    for (const Id extent : variable.extents)
        if (extent != no_id)
            for (const Id size : variables_mentioned(tree_, tree_.node(extent))) bind_outer(size);
    const bool may_change = assigned_inside_.contains(id) || (addressed_inside_.contains(id) && !variable.is_pointer);
    const auto outlives_region = [&] {
        return variable.is_static || (variable.root != no_id && region_.kind == Kind::Region) ||
               is_read_after(tree_, tree_.node(function_.body), region_, id);
    };
    const bool is_result = may_change ? addressed_outside_.contains(id) || outlives_region()
                                      : source_.passed_back.contains(id) && !variable.is_pointer && outlives_region();
    if (is_result && variable.is_pointer) lasting_pointers_.insert(id);
    if (!is_result && variable.table == no_id && can_import_initializer(id) && import_initializer(id)) return;
    if (!variable.extents.empty()) return bind_outer_array(id);
    if (!is_result) return bind_outer_scalar(id);
    const Location where = source_.locate(variable.range);
    const std::string argument =
        program_.add_argument(variable.name, {.type = variable.type, .where = where, .host = host_value(id)});
    const std::string copy = program_.add_temporary(variable.name, variable.type, where);
    escaped_.insert(argument);
    if (addressed_inside_.contains(id)) escaped_.insert(copy);
    bindings_[id] = {{copy}};
    store({copy}, read({argument}, where), where);
    results_.emplace_back(argument, id);
}

void Lowering::bind_outer_scalar(Id id) {
    const CVariable& variable = c_variable(id);
    const Location where = source_.locate(variable.range);
    const bool is_in_signature = contains(function_.parameters, id);
    const auto declaration = outer_declarations_.find(id);
    if (declaration != outer_declarations_.end() && declaration->second->children.empty() &&
        !used_outside_.contains(id))
        return declare(*declaration->second);

    const bool is_parameter = is_integer(variable.type);
    const std::string name = program_.add_argument(variable.name, {.type = variable.type,
                                                                   .is_parameter = is_parameter,
                                                                   .is_in_signature = is_in_signature,
                                                                   .where = where,
                                                                   .host = host_value(id)});
    bindings_[id] = {{name}};
    if (is_parameter) {
        arithmetic_.limit_parameter(name);
        values_[name] = {ir::variable(name), variable.type, ir::variable(name)};
    }
    if (!assigned_inside_.contains(id) && !addressed_inside_.contains(id)) return void(constants_.insert(name));
    const std::string copy = program_.add_temporary(name, variable.type, where);
    if (addressed_inside_.contains(id)) escaped_.insert(copy);
    bindings_[id] = {{copy}};
    store({copy}, read({name}, where), where);
}

/// Null unless it is arithmetic on parameters.
Expr Lowering::extent_of(const CNode& node) {
    const Value size = value(node);
    const bool is_known = size.index && program_.has_only_parameters(size.index) &&
                          all_of(Arithmetic::conditions_of(size), [&](const Expr& condition) {
                              return !ir::is_affine_condition(condition) || arithmetic_.require(condition, {});
                          });
    if (!is_known) return nullptr;
    return ir::is_index(size.index) ? ir::simplify(size.index) : program_.add_size("extent", size.index, Type::I64);
}

std::vector<Expr> Lowering::shape_of(const CVariable& variable) {
    std::vector<Expr> shape;
    for (const Id extent : variable.extents) {
        shape.push_back(extent == no_id ? nullptr : extent_of(tree_.node(extent)));
        // C itself makes nothing of a parameter's first extent.
        if (extent != no_id && !shape.back() && !(shape.size() == 1 && variable.is_pointer))
            refuse(at(tree_.node(extent)),
                   cat("an extent of '{}' must be arithmetic on the function's integer parameters", variable.name));
    }
    return shape;
}

void Lowering::bind_outer_array(Id id) {
    const CVariable& variable = c_variable(id);
    Variable array{.type = variable.type,
                   .shape = shape_of(variable),
                   .is_in_signature = contains(function_.parameters, id) && variable.pointer_axes == 0,
                   .is_in_buffer = variable.is_pointer && variable.pointer_axes == 0 && !variable.is_column,
                   .is_strided = variable.is_column,
                   .can_alias = variable.is_pointer && variable.pointer_axes == 0 && !variable.is_restricted &&
                                !variable.is_column,
                   .where = source_.locate(variable.range),
                   .host = host_value(id)};
    const auto declaration = outer_declarations_.find(id);
    const bool is_scratch = declaration != outer_declarations_.end() && declaration->second->children.empty() &&
                            !used_outside_.contains(id) && (variable.is_pointer || !region_repeats_);
    if (is_scratch) return declare(*declaration->second);

    if (variable.table != no_id) {
        std::int64_t cells = 1;
        for (const auto& extent : array.shape) cells = checked_multiply(cells, extent->integer);
        if (cells > limits::expression_size / 2)
            refuse(array.where, cat("the table '{}' is too large for a kernel; make it an argument", variable.name));
        array.role = Variable::Role::Table;
        array.table.assign(cells, converted_literal(ir::integer(0), array.type));
        for (const Id item : tree_.node(variable.table).children)
            array.table.at(tree_.node(item).number) = arithmetic_.settled(value(child(tree_.node(item), 0)));
        bindings_[id] = {{program_.fresh(variable.name)}};
        program_.variables[bindings_[id].place.name] = std::move(array);
        return;
    }
    if (array.is_in_signature)
        for (const auto& extent : array.shape)
            if (extent && ir::to_affine(extent))
                program_.context = program_.context & Set{at_most(Affine(), *ir::to_affine(extent))};
    const std::string name = program_.add_argument(variable.name, std::move(array));
    bindings_[id] = {{name}};
    if (!variable.is_pointer) return;
    bindings_[id] = {.which = program_.add_temporary(variable.name + "_array", Type::I32, program_.where)};
    point(bindings_[id], id, {name, {ir::integer(0)}}, region_);
}

const CVariable& Lowering::usable_variable(Id id, const Location& use) const {
    const CVariable& variable = c_variable(id);
    if (!variable.obstacle.empty()) refuse(use, cat("'{}' cannot be imported: {}", variable.name, variable.obstacle));
    return variable;
}

}  // namespace polyc::import
