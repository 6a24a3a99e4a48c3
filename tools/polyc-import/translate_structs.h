#pragma once

// A single struct comes apart into its members, and a pointer to one is followed here. In an array, a struct is a row.

#include "support/containers.h"
#include "translator.h"

namespace polyc::import {

/// Null for a union, a derived class, and whatever a copy of the members does not copy.
inline const clang::RecordDecl* Translator::struct_of(clang::QualType type) {
    const clang::RecordDecl* record = type->getAsRecordDecl();
    record = record != nullptr ? record->getDefinition() : nullptr;
    const auto* with_methods = llvm::dyn_cast_or_null<clang::CXXRecordDecl>(record);
    if (with_methods != nullptr && (with_methods->getNumBases() > 0 || !with_methods->isTriviallyCopyable()))
        return nullptr;
    return record == nullptr || record->isUnion() ? nullptr : record;
}

/// What a copy of a struct copies. A member that is left out is refused if the copy's is used.
inline std::vector<Translator::Leaf> Translator::leaves_of(clang::QualType type) const {
    constexpr std::uint64_t most_cells = 64;
    if (number_type(type) ||
        (type->isPointerType() && number_type(context_.getBaseElementType(type->getPointeeType()))))
        return {{.type = type}};
    std::vector<Leaf> leaves;
    if (const auto* array = context_.getAsConstantArrayType(type)) {
        const std::uint64_t cells = context_.getConstantArrayElementCount(array);
        const clang::QualType cell = context_.getBaseElementType(type);
        for (std::uint64_t i = 0; i < cells && cells <= most_cells && number_type(cell); ++i)
            leaves.push_back({.cell = static_cast<Id>(i), .type = cell});
    }
    if (const clang::RecordDecl* record = struct_of(type))
        for (const auto* field : record->fields())
            for (Leaf leaf : field->isBitField() ? std::vector<Leaf>() : leaves_of(field->getType())) {
                leaf.path.insert(leaf.path.begin(), field);
                leaves.push_back(std::move(leaf));
            }
    return leaves;
}

/// The type of which a struct is as good as an array.
inline std::optional<Type> Translator::uniform_type(clang::QualType type) const {
    const std::vector<Leaf> leaves = leaves_of(type);
    if (leaves.empty() || context_.getTypeSize(type) != leaves.size() * context_.getTypeSize(leaves[0].type)) return {};
    const auto cell = number_type(leaves[0].type);
    return all_of(leaves, [&](const Leaf& leaf) { return number_type(leaf.type) == cell; }) ? cell : std::nullopt;
}

inline Translator::Object Translator::member_of(Object whole, const clang::FieldDecl* field) const {
    whole.type = field->getType().withCVRQualifiers(whole.type.getCVRQualifiers());
    if (field->isAnonymousStructOrUnion()) return whole;
    whole.name += "_" + field->getNameAsString();
    whole.spelling += (std::exchange(whole.is_pointee, false) ? "->" : ".") + field->getNameAsString();
    return whole;
}

/// Nothing if it is in an array, or is no variable's.
inline std::optional<Translator::Object> Translator::object(const clang::Expr* value) {
    value = value->IgnoreParenImpCasts();
    if (const auto* op = llvm::dyn_cast<clang::UnaryOperator>(value);
        op != nullptr && op->getOpcode() == clang::UO_Deref)
        return pointee(op->getSubExpr());
    if (const auto* use = llvm::dyn_cast<clang::MemberExpr>(value)) {
        const auto* field = llvm::dyn_cast<clang::FieldDecl>(use->getMemberDecl());
        if (field == nullptr || field->isBitField() || field->getParent()->isUnion() ||
            field->getType()->isReferenceType())
            return {};
        const auto whole = use->isArrow() ? pointee(use->getBase()) : object(use->getBase());
        const bool is_own = whole && whole->type->getAsRecordDecl() != nullptr &&
                            whole->type->getAsRecordDecl()->getDefinition() == field->getParent();
        return is_own ? std::optional(member_of(*whole, field)) : std::nullopt;
    }
    const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(value);
    const auto* declared = use != nullptr ? llvm::dyn_cast<clang::VarDecl>(use->getDecl()) : nullptr;
    if (declared == nullptr) return {};
    const bool is_reference = declared->getType()->isReferenceType();
    if (is_reference && current_.aliases.contains(declared)) return current_.aliases.at(declared);
    if (is_reference && uses_.is_walked(declared)) return {};
    const std::string text = declared->getNameAsString();
    return Object{.root = variable(declared),
                  .type = value->getType(),
                  .name = text,
                  .spelling = text,
                  .outlives = is_reference || declared->hasGlobalStorage()};
}

/// Nothing unless it points to a single struct.
inline std::optional<Translator::Object> Translator::pointee(const clang::Expr* pointer) {
    if (!pointer->getType()->isPointerType() || !pointer->getType()->getPointeeType()->isRecordType()) return {};
    pointer = pointer->IgnoreParenImpCasts();
    if (const auto* op = llvm::dyn_cast<clang::UnaryOperator>(pointer))
        return op->getOpcode() == clang::UO_AddrOf ? object(op->getSubExpr()) : std::nullopt;
    const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(pointer);
    const auto* through = llvm::dyn_cast<clang::MemberExpr>(pointer);
    const auto* declared = use != nullptr ? llvm::dyn_cast<clang::VarDecl>(use->getDecl()) : nullptr;
    if (current_.aliases.contains(declared)) return current_.aliases.at(declared);
    if (!pointer->getType()->isPointerType() || !pointer->getType()->getPointeeType()->isRecordType() ||
        (declared == nullptr && through == nullptr) ||
        uses_.is_walked(declared != nullptr ? declared : through->getMemberDecl()))
        return {};
    auto found = object(pointer);
    if (!found) return {};
    found->type = pointer->getType()->getPointeeType();
    found->guard += (found->guard.empty() ? "" : " && ") + found->spelling + " != 0";
    found->is_pointee = found->outlives = true;
    found->is_steady = declared != nullptr && !declared->hasGlobalStorage() && !uses_.is_changed(declared);
    return found;
}

/// The single struct that a new pointer or reference stands for from then on.
inline std::optional<Translator::Object> Translator::referent(const clang::VarDecl* declared,
                                                              const clang::Expr* value) {
    const clang::QualType type = declared->getType();
    const clang::QualType target = type->getPointeeType();
    if (value == nullptr || target.isNull() || !target->isRecordType()) return {};
    if (type->isPointerType() && uses_.is_changed(declared)) return {};
    auto found = type->isReferenceType() ? object(value) : pointee(value);
    return found && context_.hasSameUnqualifiedType(found->type, target) ? found : std::nullopt;
}

inline Id Translator::variable(const Object& object, bool is_walked) {
    if (object.spelling == tree_.variables[object.root].name) return object.root;
    const auto [entry, is_new] = members_.try_emplace({object.root, object.spelling}, tree_.variables.size());
    if (!is_new) return entry->second;
    CVariable made{.name = object.name,
                   .is_pointer = object.type->isPointerType(),
                   .is_static = object.outlives,
                   .is_restricted = object.type.isRestrictQualified(),
                   .root = object.root,
                   .spelling = object.spelling,
                   .guard = object.guard,
                   .range = tree_.variables[object.root].range};
    tree_.variables.emplace_back();
    describe_type(object.type, is_walked, made);
    tree_.variables[entry->second] = std::move(made);
    return entry->second;
}

inline Id Translator::use_of(const Object& object, const Leaf& leaf, const clang::Stmt* origin) {
    Object part = object;
    for (const auto* field : leaf.path) part = member_of(part, field);
    Id node = typed(add({.kind = Kind::Variable, .number = variable(part)}, origin), number_type(part.type));
    std::int64_t rest = leaf.cell;
    for (clang::QualType type = part.type; const auto* array = context_.getAsConstantArrayType(type);) {
        type = array->getElementType();
        const auto* row = context_.getAsConstantArrayType(type);
        const auto step = static_cast<std::int64_t>(row != nullptr ? context_.getConstantArrayElementCount(row) : 1);
        node = cell_at(typed(add(Kind::Decay, {node}, origin), {}), integer(rest / step), type, origin);
        rest %= step;
    }
    return node;
}

/// The address that is so many cells into a struct in an array, or into a member of one.
inline Id Translator::member_in_array(const clang::Expr* value, std::int64_t cells) {
    const auto* use = llvm::dyn_cast<clang::MemberExpr>(value->IgnoreParenImpCasts());
    const auto* field = use != nullptr ? llvm::dyn_cast<clang::FieldDecl>(use->getMemberDecl()) : nullptr;
    Id row = no_id;
    if (field != nullptr) {
        const clang::QualType whole = context_.getRecordType(field->getParent());
        if (!uniform_type(whole))
            return unsupported(use,
                               "an array of structs with members of several types can only be used as in 'p[i].x'");
        cells +=
            static_cast<std::int64_t>(context_.getFieldOffset(field) / context_.getTypeSize(leaves_of(whole)[0].type));
        if (!use->isArrow()) return member_in_array(use->getBase(), cells);
        row = typed(add(Kind::Dereference, {expression(use->getBase())}, use), {});
    } else {
        row = expression(value);
    }
    return typed(add(Kind::Offset, {typed(add(Kind::Decay, {row}, value), {}), integer(cells)}, value, "+"), {});
}

/// Where the structs of an array have members of several types, `p[i].x` is `p_x[i]`. Nothing for any other struct.
inline std::optional<Id> Translator::in_column(const clang::Expr* value, Leaf leaf) {
    value = value->IgnoreParenImpCasts();
    if (const auto* use = llvm::dyn_cast<clang::MemberExpr>(value)) {
        const auto* field = llvm::dyn_cast<clang::FieldDecl>(use->getMemberDecl());
        if (use->isArrow() || field == nullptr || field->isBitField() || field->getParent()->isUnion()) return {};
        leaf.path.insert(leaf.path.begin(), field);
        return in_column(use->getBase(), leaf);
    }
    const auto* cell = llvm::dyn_cast<clang::ArraySubscriptExpr>(value);
    const auto array = cell != nullptr ? object(cell->getBase()) : std::nullopt;
    if (!array || struct_of(cell->getType()) == nullptr || uniform_type(cell->getType()) || leaf.cell != no_id ||
        !number_type(leaf.type))
        return {};
    Object column = *array;
    column.spelling += "[]";
    for (const auto* field : leaf.path) column = member_of(column, field);
    column.type = context_.getPointerType(leaf.type);
    const Id id = variable(column);
    tree_.variables[id].is_column = true;
    const Id first = typed(add({.kind = Kind::Variable, .number = id}, cell->getBase()), {});
    return cell_at(first, expression(cell->getIdx()), leaf.type, value);
}

inline Id Translator::member(const clang::MemberExpr* use) {
    const clang::QualType type = use->getType();
    if (const auto found = object(use))
        return add({.kind = Kind::Variable, .number = variable(*found, uses_.is_walked(use->getMemberDecl()))}, use);
    if (!use->isArrow() && llvm::isa<clang::CallExpr>(use->getBase()->IgnoreImplicit()->IgnoreParens())) {
        Ids before;
        const Ids parts = held_parts(use->getBase(), before);
        const std::vector<Leaf> leaves = leaves_of(use->getBase()->getType());
        for (std::size_t i = 0; i < leaves.size() && !type->isArrayType(); ++i)
            if (leaves[i].path.size() == 1 && leaves[i].path[0] == use->getMemberDecl())
                return add(Kind::Comma, {add(Kind::Block, before, nullptr), parts[i]}, use);
    }
    if (!llvm::isa<clang::FieldDecl>(use->getMemberDecl()) || !number_type(context_.getBaseElementType(type)))
        return unsupported(use, "this member cannot be modelled, nor can pointer chasing");
    if (const auto column = number_type(type) ? in_column(use, {.type = type}) : std::nullopt) return *column;
    // An array in it stands for the address of its first cell, which `conversion` knows.
    return type->isArrayType() ? member_in_array(use, 0) : add(Kind::Dereference, {member_in_array(use, 0)}, use);
}

/// Of a member that is no leaf.
inline void Translator::skip_initializer(const clang::Expr* value, Ids& before) {
    if (value == nullptr) return;
    const bool keeps_address = any_of(mentions(value), [&](Id id) { return tree_.node(id).kind == Kind::Address; });
    before.push_back(keeps_address || value->HasSideEffects(context_)
                         ? unsupported(value, "this member's initializer cannot be modelled")
                         : left_out(value));
}

/// Adds a node for each leaf of a value, which is null for zeros, and the statements that must run before them.
inline void Translator::add_parts(const clang::Expr* value, clang::QualType type, Ids& before, Ids& parts) {
    using llvm::dyn_cast_or_null;
    const std::vector<Leaf> leaves = leaves_of(type);
    if (leaves.empty()) return skip_initializer(value, before);
    if (value != nullptr && !type->isRecordType() && !type->isArrayType() &&
        !llvm::isa<clang::ImplicitValueInitExpr>(value))
        return parts.push_back(expression(value));
    if (value != nullptr) value = value->IgnoreImplicit()->IgnoreParens()->IgnoreImplicit();
    if (value == nullptr || llvm::isa<clang::ImplicitValueInitExpr>(value)) {
        for (const Leaf& leaf : leaves)
            parts.push_back(leaf.type->isPointerType()
                                ? add(Kind::Null, {}, nullptr)
                                : typed(add(Kind::Cast, {integer(0)}, nullptr), number_type(leaf.type)));
        return;
    }
    const auto* copy = dyn_cast_or_null<clang::CXXConstructExpr>(value);
    const auto* braces = dyn_cast_or_null<clang::InitListExpr>(value);
    const auto* choice = dyn_cast_or_null<clang::ConditionalOperator>(value);
    if (const auto* literal = dyn_cast_or_null<clang::CompoundLiteralExpr>(value))
        return add_parts(literal->getInitializer(), type, before, parts);
    if (const auto* cast = dyn_cast_or_null<clang::CXXFunctionalCastExpr>(value))
        return add_parts(cast->getSubExpr(), type, before, parts);
    if (copy != nullptr && copy->getConstructor()->isTrivial() && copy->getNumArgs() <= 1)
        return add_parts(copy->getNumArgs() == 1 ? copy->getArg(0) : nullptr, type, before, parts);
    if (braces != nullptr && braces->isTransparent()) return add_parts(braces->getInit(0), type, before, parts);
    if (braces != nullptr) {
        unsigned next = 0;
        const auto take = [&](clang::QualType part, bool is_kept) {
            const clang::Expr* given = next < braces->getNumInits() ? braces->getInit(next) : nullptr;
            ++next;
            is_kept ? add_parts(given, part, before, parts) : skip_initializer(given, before);
        };
        if (const auto* array = context_.getAsConstantArrayType(type)) {
            while (next < array->getSExtSize()) take(array->getElementType(), true);
        } else {
            for (const auto* field : struct_of(type)->fields())
                if (!field->isUnnamedBitField()) take(field->getType(), !field->isBitField());
        }
        return;
    }
    std::optional<Object> whole = object(value);
    if (choice != nullptr) {
        whole = new_object("choice", type, value->getSourceRange());
        append(before, declare_members(*whole, {}, value));
        Ids arms = {truth(choice->getCond())};
        for (const clang::Expr* arm : {choice->getTrueExpr(), choice->getFalseExpr()}) {
            Ids lines;
            const Ids chosen = held_parts(arm, lines);
            for (std::size_t i = 0; i < leaves.size(); ++i)
                lines.push_back(typed(add(Kind::Assign, {use_of(*whole, leaves[i], arm), chosen[i]}, arm),
                                      number_type(leaves[i].type)));
            arms.push_back(add(Kind::Block, lines, arm));
        }
        before.push_back(add(Kind::If, arms, value));
    } else if (llvm::isa<clang::CallExpr>(value)) {
        before.push_back(expression(value));
        const CNode made = tree_.node(before.back());
        if (made.kind == Kind::Call && made.number != no_id) whole = instances_[made.number].result;
    }
    const bool is_row = !whole && uniform_type(type) && value->isLValue() && !value->HasSideEffects(context_);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
        const auto column = whole || value->HasSideEffects(context_) ? std::nullopt : in_column(value, leaves[i]);
        const Id part = whole    ? use_of(*whole, leaves[i], value)
                        : column ? *column
                        : is_row ? add(Kind::Dereference, {member_in_array(value, static_cast<Id>(i))}, value)
                                 : unsupported(value, "this struct cannot be modelled");
        parts.push_back(typed(part, number_type(leaves[i].type)));
    }
    if (whole && !llvm::isa<clang::CallExpr>(value) && choice == nullptr) return;
    // The next call of that function would take its result away.
    const Ids fleeting(parts.end() - std::ssize(leaves), parts.end());
    parts.resize(parts.size() - leaves.size());
    const Object held = new_object("part", type, value->getSourceRange());
    append(before, declare_members(held, fleeting, value));
    for (const Leaf& leaf : leaves) parts.push_back(use_of(held, leaf, value));
}

/// The same, in variables that no later statement changes.
inline Translator::Ids Translator::held_parts(const clang::Expr* value, Ids& before) {
    Ids parts;
    add_parts(value, value->getType(), before, parts);
    if (llvm::isa<clang::CallExpr>(value->IgnoreImplicit())) return parts;
    const Object held = new_object("copy", value->getType(), value->getSourceRange());
    append(before, declare_members(held, parts, value));
    return mapped(leaves_of(value->getType()), [&](const Leaf& leaf) { return use_of(held, leaf, value); });
}

/// With no parts, they get no values.
inline Translator::Ids Translator::declare_members(const Object& whole, const Ids& parts, const clang::Stmt* origin) {
    const std::vector<Leaf> leaves = leaves_of(whole.type);
    Ids lines;
    for (std::size_t i = 0; i < leaves.size(); ++i) {
        const Leaf& leaf = leaves[i];
        Object part = whole;
        for (const auto* field : leaf.path) part = member_of(part, field);
        const Ids value = parts.empty() || leaf.cell != no_id ? Ids() : Ids{parts[i]};
        if (leaf.cell <= 0)
            lines.push_back(
                typed(add({.kind = Kind::Declare, .number = variable(part), .children = value}, origin), {}));
        if (leaf.cell != no_id && !parts.empty())
            lines.push_back(
                typed(add(Kind::Assign, {use_of(whole, leaf, origin), parts[i]}, origin), number_type(leaf.type)));
    }
    if (whole.type->isRecordType())
        lines.push_back(typed(add({.kind = Kind::Declare, .text = "struct", .number = whole.root}, origin), {}));
    return lines;
}

inline Id Translator::assign_struct(const clang::Expr* target, const clang::Expr* value, const clang::Stmt* origin) {
    const clang::QualType type = target->getType();
    const std::vector<Leaf> leaves = leaves_of(type);
    const auto whole = object(target);
    std::uint64_t covered = 0;
    for (const Leaf& leaf : leaves) covered += context_.getTypeSize(leaf.type);
    const std::function<std::uint64_t(clang::QualType)> unpadded = [&](clang::QualType part) {
        if (struct_of(part) == nullptr) return part->isIncompleteType() ? 1 : context_.getTypeSize(part);
        std::uint64_t bits = 0;
        for (const auto* field : struct_of(part)->fields()) bits += unpadded(field->getType());
        return bits;
    };
    Ids cells;
    for (const Leaf& leaf : leaves)
        if (const auto cell = whole ? std::optional(use_of(*whole, leaf, target)) : in_column(target, leaf))
            cells.push_back(*cell);
    const bool is_row = cells.size() != leaves.size();
    // A store into the first member must not change which struct the second goes to.
    bool may_move = target->HasSideEffects(context_);
    visit_all(whole || is_row ? nullptr : target, [&](const clang::Stmt* node) {
        const auto* use = llvm::dyn_cast<clang::MemberExpr>(node);
        may_move |= use != nullptr && number_type(use->getType()) && !object(use);
        may_move |= llvm::isa<clang::CallExpr>(node);
    });
    if (covered != unpadded(type) || may_move || (is_row && !uniform_type(type)))
        return unsupported(origin, "an assignment of this struct cannot be modelled; assign its members");
    Ids lines;
    const Ids parts = held_parts(value, lines);
    if (is_row) {
        cells.clear();
        const Object address = new_object("target", context_.getPointerType(leaves[0].type), target->getSourceRange());
        append(lines, declare_members(address, {member_in_array(target, 0)}, target));
        for (const Leaf& leaf : leaves)
            cells.push_back(cell_at(use_of(address, {}, target), integer(std::ssize(cells)), leaf.type, target));
    }
    for (std::size_t i = 0; i < leaves.size(); ++i)
        lines.push_back(typed(add(Kind::Assign, {cells[i], parts[i]}, origin), number_type(leaves[i].type)));
    return add(Kind::Block, lines, origin);
}

}  // namespace polyc::import
