#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;

bool is_data(const Expr& subscript) {
    return has_node(subscript, Op::Element) || has_node(subscript, Op::Cast) || has_node(subscript, Op::Call);
}

Value as_offset(const Expr& subscript) {
    return {subscript, Type::I64, is_data(subscript) ? nullptr : subscript};
}

}  // namespace

Lowering::Binding& Lowering::binding(const CNode& use) {
    const CVariable& variable = usable_variable(use.number, at(use));
    const auto found = bindings_.find(use.number);
    if (found != bindings_.end()) return found->second;
    refuse(at(use), variable.root != no_id
                        ? cat("'{}' cannot be modelled in a struct that is copied or local", variable.spelling)
                        : cat("'{}' is used before it is set", variable.name));
}

/// Nothing if it may be in several arrays here.
std::optional<std::int64_t> Lowering::target_of(const Binding& pointer) const {
    if (pointer.candidates.size() <= 1) return pointer.candidates.empty() ? no_id : pointer.candidates[0];
    const auto known = values_.find(pointer.which);
    if (known == values_.end() || !known->second.index) return std::nullopt;
    if (known->second.index->op == Op::Integer) return known->second.index->integer;
    for (const std::int64_t candidate : pointer.candidates)
        if (arithmetic_.proves(make(Op::Equal, {known->second.index, ir::integer(candidate)}))) return candidate;
    return std::nullopt;
}

/// Lowers a statement once for each array that its pointers may be in. A loop leaves that to the statements in it,
/// unless its own course depends on it.
void Lowering::with_targets(const CNode& mentions, const std::function<void()>& lower) {
    Ids pointers;
    const auto add_from = [&](const CNode& root) {
        const CNode* overwritten = root.kind == Kind::Assign && root.text.empty() ? &child(root, 0) : nullptr;
        walk(tree_, root, false, [&](const CNode& node) {
            if (&node != overwritten) pointers.insert(variable_of(node));
        });
    };
    if (mentions.kind == Kind::For) {
        for (const Id id : carried_by(mentions)) pointers.insert(id);
        add_from(child(mentions, 1));
    } else {
        add_from(mentions);
    }
    for (const Id id : pointers) {
        if (!bindings_.contains(id) || target_of(bindings_.at(id))) continue;
        const Binding bound = bindings_.at(id);
        // An offset that is right for one array would seem out of bounds in another.
        if (!read({bound.which}, {}).index)
            for (const auto& offset : bound.offsets)
                if (const Expr index = read({offset}, {}).index; index && !is_integer(index, 0)) values_.erase(offset);
        const std::function<void(std::size_t)> from_candidate = [&](std::size_t position) {
            const Value number = integer_value(bound.candidates[position]);
            Expr is_it =
                position + 1 == bound.candidates.size()
                    ? ir::boolean(true)
                    : arithmetic_.condition(arithmetic_.binary("==", read({bound.which}, at(mentions)), number));
            if (const auto where = ir::to_set(is_it)) is_it = ir::to_expr(where->simplified().given(arithmetic_.known));
            branch(is_it, mentions, [&](bool holds) {
                if (!holds) return from_candidate(position + 1);
                const Value before = read({bound.which}, at(mentions));
                values_[bound.which] = number;
                ++open_splits_;
                with_targets(mentions, lower);
                --open_splits_;
                // Unless the statement has set it, both arms then agree on it.
                if (values_.contains(bound.which) && values_.at(bound.which).expr == number.expr)
                    before.index ? void(values_[bound.which] = before) : void(values_.erase(bound.which));
            });
        };
        return from_candidate(0);
    }
    lower();
}

Place Lowering::place(const CNode& node) {
    if (node.kind == Kind::Unsupported) refuse(at(node), node.text);
    if (node.kind == Kind::Dereference) return pointer(child(node, 0));
    if (node.kind != Kind::Variable) refuse(at(node), "only a variable or a cell of an array can be modelled here");
    const Binding& bound = binding(node);
    if (c_variable(node.number).is_pointer) refuse(at(node), "the address of a pointer cannot be modelled");
    return bound.place;
}

/// A place that holds one number.
Place Lowering::cell(const CNode& node) {
    Place found = place(node);
    if (found.name.empty()) {
        if (open_splits_ == 0 || !node.type) refuse(at(node), "this goes through a null pointer");
        // The C has some other way of knowing that the pointer is not null here.
        found = {program_.add_temporary("nowhere", *node.type, at(node))};
        emit({.target = ir::element(found.name),
              .value = converted_literal(ir::integer(0), *node.type),
              .where = at(node)});
    }
    const Variable& variable = program_.variables.at(found.name);
    if (found.subscripts.size() != variable.shape.size() || !found.rows.empty() || node.type != variable.type)
        refuse(at(node), cat("'{}' is used through a pointer of another type", base_name(found.name)));
    return found;
}

/// With subscripts that later stores do not change.
Place Lowering::pinned(Place place, const CNode& node) {
    for (auto& subscript : place.subscripts)
        if (has_node(subscript, Op::Element)) subscript = hold("offset", {subscript, Type::I64}, at(node)).expr;
    return place;
}

Place Lowering::pointed_to(const Binding& pointer, const CNode& node) {
    const auto which = target_of(pointer);
    const std::string name = base_name(pointer.which).substr(0, base_name(pointer.which).rfind('_'));
    if (!which)
        refuse(at(node), cat("it is not known which array '{}' is in here; set it in a statement of its own", name));
    if (*which == no_id) refuse(at(node), cat("'{}' is used before it is set", name));
    Place target = targets_.at(*which);
    for (std::size_t axis = 0; axis < target.subscripts.size(); ++axis)
        target.subscripts[axis] = arithmetic_.subscript(read({pointer.offsets[axis]}, at(node)));
    return target;
}

Place Lowering::pointer(const CNode& node) {
    switch (node.kind) {
        case Kind::Unsupported: refuse(at(node), node.text);
        case Kind::Null: return {};
        case Kind::Variable: return pointed_to(binding(node), node);
        case Kind::Decay: {
            const CNode& array = child(node, 0);
            if (array.kind == Kind::Variable && c_variable(array.number).is_pointer) return pointer(array);
            Place first = place(array);
            first.rows.empty() ? first.subscripts.push_back(ir::integer(0))
                               : void(first.rows.erase(first.rows.begin()));
            return first.name.empty() ? Place() : first;
        }
        case Kind::Address: {
            const CNode& operand = child(node, 0);
            if (operand.kind == Kind::Variable || operand.kind == Kind::Dereference || !operand.type) {
                Place found = place(operand);
                if (!found.name.empty() && program_.variables.at(found.name).is_strided)
                    refuse(at(node),
                           "the address of a member in an array of structs of several types cannot be modelled");
                // `&a[0][0]` is how C passes all of an array as one row.
                if (found.subscripts.size() > 1 &&
                    all_of(found.subscripts, [](const Expr& e) { return is_integer(e, 0); }))
                    program_.variables.at(found.name).is_walked_flat = true;
                return found;
            }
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
        case Kind::Reshape: {
            const CNode& operand = child(node, 0);
            const Place start = operand.kind == Kind::Call && operand.number == no_id
                                    ? allocate(operand, *node.computed)
                                    : pointer(operand);
            std::vector<Expr> rows;
            for (std::size_t i = 1; i < node.children.size(); ++i)
                if (!rows.emplace_back(extent_of(child(node, i))))
                    refuse(at(child(node, i)),
                           "a row's length must be arithmetic on the function's integer parameters");
            return reshaped(start, *node.computed, rows, node);
        }
        case Kind::Assign:
        case Kind::Step: {
            Place before = node.text == "post" ? pointer(child(node, 0)) : Place();
            if (&node == step_in_test_) return pointer(child(node, 0));
            if (!before.subscripts.empty() && is_data(before.subscripts.back()))
                before.subscripts.back() = hold("offset_before", {before.subscripts.back(), Type::I64}, at(node)).expr;
            move_pointer(node);
            return node.text == "post" ? before : pointer(child(node, 0));
        }
        case Kind::Comma: discard(child(node, 0)); return pointer(child(node, 1));
        case Kind::Conditional: {
            const Expr condition = arithmetic_.condition(value(child(node, 0)));
            if (condition->op == Op::Boolean) return pointer(child(node, condition->integer != 0 ? 1 : 2));
            refuse(at(node), "a choice between pointers can only be assigned to a variable, or passed to a function");
        }
        case Kind::Dereference: place(node); refuse(at(node), "pointer chasing cannot be modelled");
        case Kind::Call:
            if (node.number == no_id) library_call(node);
            refuse(at(node), cat("what '{}' returns cannot be modelled", node.text));
        default: refuse(at(node), "this cannot be modelled: a pointer must stay within one array");
    }
}

Place Lowering::moved(Place pointer, const Value& distance, bool backward, const CNode& node) {
    Expr offset = arithmetic_.subscript(distance);
    if (is_integer(offset, 0) || pointer.name.empty()) return pointer;
    if (pointer.subscripts.empty())
        refuse(at(node), cat("'{}' is not in an array, so a pointer to it cannot move", base_name(pointer.name)));
    Expr& last = pointer.subscripts.back();
    const bool is_alone = is_integer(last, 0) && !backward && pointer.rows.empty();
    if (is_data(offset) && !is_alone && (is_unsigned(distance.type) || !pointer.rows.empty()))
        offset = as_type(program_, offset, Type::I64);
    for (const auto& length : pointer.rows) offset = offset * length;
    last = is_integer(last, 0) && !backward ? offset : make(backward ? Op::Subtract : Op::Add, {last, offset});
    if (!is_alone && ir::is_index(last)) last = ir::simplify(last);
    return pointer;
}

/// The same address, as a pointer to rows of these extents. A null extent is that of a row behind a pointer.
Place Lowering::reshaped(Place pointer, Type type, const std::vector<Expr>& rows, const CNode& node) {
    if (pointer.name.empty()) return pointer;
    Variable& array = program_.variables.at(pointer.name);
    std::vector<Expr> own = pointer.rows;
    own.insert(own.end(), array.shape.begin() + std::ssize(pointer.subscripts), array.shape.end());
    const auto are_alike = [&](const Expr& a, const Expr& b) {
        return a && b ? same(a, b) || arithmetic_.proves(make(Op::Equal, {a, b})) : a == b;
    };
    if (type == array.type && std::equal(own.begin(), own.end(), rows.begin(), rows.end(), are_alike)) return pointer;
    if (type != array.type || contains(own, nullptr) || contains(rows, nullptr) || array.shape.empty())
        refuse(at(node),
               cat("this points into '{}' with another type, which cannot be modelled", base_name(pointer.name)));
    array.is_walked_flat = true;
    pointer.subscripts.resize(array.shape.size(), ir::integer(0));
    pointer.rows = rows;
    return pointer;
}

/// For `p = ...`, `p += ...` and `p++`.
void Lowering::move_pointer(const CNode& node) {
    const CNode& target = child(node, 0);
    if (target.kind != Kind::Variable) {
        place(target);
        refuse(at(node), "an assignment to a pointer in memory cannot be modelled");
    }
    Binding& bound = binding(target);
    if (node.kind == Kind::Assign && node.text.empty()) return assign_pointer(bound, target.number, child(node, 1));
    const Value distance = node.kind == Kind::Step ? integer_value(1) : value(child(node, 1));
    point(bound, target.number, moved(pointer(target), distance, node.number < 0 || node.text == "-", node), node);
}

void Lowering::assign_pointer(Binding& bound, Id id, const CNode& source) {
    if (source.kind == Kind::Comma) {
        with_targets(child(source, 0), [&] { discard(child(source, 0)); });
        return assign_pointer(bound, id, child(source, 1));
    }
    if (source.kind != Kind::Conditional)
        return with_targets(source, [&] { point(bound, id, pointer(source), source); });
    with_targets(child(source, 0), [&] {
        branch(arithmetic_.condition(value(child(source, 0))), source,
               [&](bool holds) { assign_pointer(bound, id, child(source, holds ? 1 : 2)); });
    });
}

void Lowering::point(Binding& bound, Id id, Place target, const CNode& node) {
    const CVariable& variable = c_variable(id);
    if (!bound.rows) {
        CVariable pointee = variable;
        pointee.extents[0] = no_id;
        const std::vector<Expr> shape = shape_of(pointee);
        bound.rows.emplace(shape.begin() + 1, shape.end());
    }
    target = reshaped(std::move(target), variable.type, *bound.rows, node);
    const auto is_alike = [&](const Place& other) {
        return other.name == target.name && other.subscripts.size() == target.subscripts.size() &&
               same(other.rows, target.rows);
    };
    const std::int64_t which = std::find_if(targets_.begin(), targets_.end(), is_alike) - targets_.begin();
    if (which == std::ssize(targets_)) targets_.push_back(target);
    if (contains(allocations_, target.name) && program_.variables.at(target.name).label.empty())
        program_.variables.at(target.name).label = variable.name;
    add_once(bound.candidates, which);
    store({bound.which}, integer_value(which), at(node));
    for (std::size_t axis = 0; axis < std::max<std::size_t>(target.subscripts.size(), 1); ++axis) {
        if (axis == bound.offsets.size()) {
            bound.offsets.push_back(program_.add_temporary(variable.name + "_offset", Type::I64, at(node)));
            if (bound.candidates.size() > 1) late_offsets_.push_back(bound.offsets.back());
        }
        store({bound.offsets[axis]}, as_offset(target.subscripts.empty() ? ir::integer(0) : target.subscripts[axis]),
              at(node));
    }
}

/// Of a Binary. Pointers into one array give their subscripts, and a test for null gives whether the array is there.
std::pair<Value, Value> Lowering::operands(const CNode& node) {
    if (child(node, 0).type) {
        const Value left = value(child(node, 0));
        return {left, value(child(node, 1))};
    }
    const Place left = pointer(child(node, 0));
    const Place right = pointer(child(node, 1));
    if (left.name.empty() || right.name.empty()) {
        const auto presence = [&](const Place& side) {
            if (side.name.empty() || program_.variables.at(side.name).host.kind != HostValue::Kind::Pointer)
                return integer_value(side.name.empty() ? 0 : 1);
            if (std::ssize(side.subscripts) > 1 && program_.variables.at(side.name).host.pointer_axes > 0)
                refuse(at(node), "a test of a pointer in memory cannot be modelled");
            const Expr given = program_.presence_of(side.name);
            return Value{given, Type::I32, given};
        };
        return {presence(left), presence(right)};
    }
    const auto leading = [](const Place& side) {
        return std::vector(side.subscripts.begin(), side.subscripts.end() - 1);
    };
    if (left.name != right.name || left.subscripts.empty() || right.subscripts.empty() ||
        !same(leading(left), leading(right)) || (node.text == "-" && !left.rows.empty()))
        refuse(at(node), "pointers can only be compared or subtracted within one row of one array");
    const auto position = [&](const Place& side) {
        Value offset = as_offset(side.subscripts.back());
        offset.expr = offset.index ? index_value(offset.index, Type::I64).expr : offset.expr;
        return offset;
    };
    return {position(left), position(right)};
}

/// The temporaries that change when the variable is assigned.
std::vector<std::string> Lowering::scalars_of(Id id) const {
    const auto found = bindings_.find(id);
    if (found == bindings_.end()) return {};
    if (!c_variable(id).is_pointer) return {found->second.place.name};
    std::vector<std::string> names = found->second.offsets;
    names.push_back(found->second.which);
    return names;
}

}  // namespace polyc::import
