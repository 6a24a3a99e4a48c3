#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;

bool is_data(const Expr& subscript) {
    return has_node(subscript, Op::Element) || has_node(subscript, Op::Cast) || has_node(subscript, Op::Call);
}

}  // namespace

Lowering::Binding& Lowering::binding(const CNode& use) {
    const CVariable& variable = usable_variable(use.number, at(use));
    const auto found = bindings_.find(use.number);
    if (found == bindings_.end() || found->second.place.name.empty())
        refuse(at(use), cat("'{}' is used before it is set", variable.name));
    return found->second;
}

Place Lowering::place(const CNode& node) {
    if (node.kind == Kind::Unsupported) refuse(at(node), node.text);
    if (node.kind == Kind::Dereference) return pointer(child(node, 0));
    if (node.kind != Kind::Variable) refuse(at(node), "only a variable or a cell of an array can be modelled here");
    if (c_variable(node.number).is_pointer) refuse(at(node), "a pointer to a pointer cannot be modelled");
    return binding(node).place;
}

/// A place that holds one number.
Place Lowering::cell(const CNode& node) {
    Place found = place(node);
    const Variable& variable = program_.variables.at(found.name);
    if (found.subscripts.size() != variable.shape.size() || node.type != variable.type)
        refuse(at(node), cat("'{}' is used through a pointer of another type", base_name(found.name)));
    return found;
}

Place Lowering::pointer(const CNode& node) {
    switch (node.kind) {
        case Kind::Unsupported: refuse(at(node), node.text);
        case Kind::Variable: {
            const Binding bound = binding(node);
            Place target = bound.place;
            for (std::size_t axis = 0; axis < bound.offsets.size(); ++axis)
                target.subscripts[axis] = arithmetic_.subscript(read({bound.offsets[axis]}, at(node)));
            return target;
        }
        case Kind::Decay: {
            const CNode& array = child(node, 0);
            if (array.kind == Kind::Variable && c_variable(array.number).is_pointer) return pointer(array);
            Place first = place(array);
            first.subscripts.push_back(ir::integer(0));
            return first;
        }
        case Kind::Address: {
            const CNode& operand = child(node, 0);
            if (operand.kind == Kind::Variable || operand.kind == Kind::Dereference || !operand.type)
                return place(operand);
            // C++ binds a reference to a temporary.
            const Value held = value(operand);
            Place temporary{program_.add_temporary("held", held.type, at(node))};
            escaped_.insert(temporary.name);
            store(temporary, held, at(node));
            return temporary;
        }
        case Kind::Offset: {
            const Place start = pointer(child(node, 0));
            return moved(start, value(child(node, 1)), node.text == "-", node);
        }
        case Kind::Assign:
        case Kind::Step: return move_pointer(node);
        case Kind::Comma: discard(child(node, 0)); return pointer(child(node, 1));
        case Kind::Dereference: place(node); refuse(at(node), "pointer chasing cannot be modelled");
        case Kind::Call:
            if (node.number == no_id) library_call(node);
            refuse(at(node), cat("'{}' returns a pointer, which cannot be modelled", node.text));
        default: refuse(at(node), "this cannot be modelled: a pointer must stay within one array");
    }
}

Place Lowering::moved(Place pointer, const Value& distance, bool backward, const CNode& node) {
    Expr offset = arithmetic_.subscript(distance);
    if (is_integer(offset, 0)) return pointer;
    if (pointer.subscripts.empty())
        refuse(at(node), cat("'{}' is a scalar, so a pointer to it cannot move", base_name(pointer.name)));
    Expr& last = pointer.subscripts.back();
    if (is_integer(last, 0) && !backward) {
        last = offset;
        return pointer;
    }
    if (is_data(offset) && is_unsigned(distance.type)) offset = as_type(program_, offset, Type::I64);
    last = make(backward ? Op::Subtract : Op::Add, {last, offset});
    if (ir::is_index(last)) last = ir::simplify(last);
    return pointer;
}

/// For `p = ...`, `p += ...` and `p++`.
Place Lowering::move_pointer(const CNode& node) {
    const CNode& target = child(node, 0);
    if (target.kind != Kind::Variable) {
        place(target);
        refuse(at(node), "an assignment to a pointer in memory cannot be modelled");
    }
    usable_variable(target.number, at(target));
    Place before;
    if (node.kind == Kind::Step) {
        before = pointer(target);
        if (!before.subscripts.empty() && is_data(before.subscripts.back()))
            before.subscripts.back() = hold("offset_before", {before.subscripts.back(), Type::I64}, at(node)).expr;
        point(target.number, moved(pointer(target), integer_value(1), node.number < 0, node), node);
    } else if (node.text.empty()) {
        point(target.number, pointer(child(node, 1)), node);
    } else {
        const Value distance = value(child(node, 1));
        point(target.number, moved(pointer(target), distance, node.text == "-", node), node);
    }
    return node.text == "post" ? before : pointer(target);
}

void Lowering::point(Id id, const Place& target, const CNode& node) {
    const CVariable& variable = c_variable(id);
    const Variable array = program_.variables.at(target.name);
    const std::vector<Expr> shape = shape_of(variable);
    const std::size_t depth = target.subscripts.size();
    bool fits = variable.type == array.type && shape.size() + depth == array.shape.size() + 1;
    for (std::size_t axis = 1; fits && axis < shape.size(); ++axis)
        fits = same(shape[axis], array.shape[depth + axis - 1]) ||
               arithmetic_.proves(make(Op::Equal, {shape[axis], array.shape[depth + axis - 1]}));
    if (!fits)
        refuse(at(node), cat("'{}' points into '{}' with another type or other extents, which cannot be modelled",
                             variable.name, base_name(target.name)));

    Binding& bound = bindings_[id];
    if (bound.place.name.empty()) {
        bound.place = target;
        for (std::size_t axis = 0; axis < depth; ++axis)
            bound.offsets.push_back(program_.add_temporary(variable.name + "_offset", Type::I64, at(node)));
    } else if (bound.place.name != target.name) {
        Refusal(at(node), cat("'{}' points now into '{}' and now into '{}', which cannot be modelled", variable.name,
                              base_name(bound.place.name), base_name(target.name)))
            .help("to alternate between two arrays, write two steps in each iteration, or index one array by 't % 2'")
            .raise();
    }
    for (std::size_t axis = 0; axis < depth; ++axis) {
        const Expr& offset = target.subscripts[axis];
        store({bound.offsets[axis]}, {offset, Type::I64, is_data(offset) ? nullptr : offset}, at(node));
    }
}

/// The temporaries that change when the variable is assigned.
std::vector<std::string> Lowering::scalars_of(Id id) const {
    const auto found = bindings_.find(id);
    if (found == bindings_.end()) return {};
    return c_variable(id).is_pointer ? found->second.offsets : std::vector{found->second.place.name};
}

}  // namespace polyc::import
