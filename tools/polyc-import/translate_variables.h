#pragma once

// Types, variables and functions.

#include "support/scalar_types.h"
#include "translator.h"

namespace polyc::import {

inline CRange Translator::range(clang::SourceRange tokens) {
    const auto [file, begin] = sources_.getDecomposedLoc(sources_.getFileLoc(tokens.getBegin()));
    if (file.isInvalid()) return {};
    const auto [entry, is_new] = files_.try_emplace(file, tree_.files.size());
    if (is_new)
        tree_.files.push_back(
            {sources_.getBufferName(sources_.getLocForStartOfFile(file)).str(), sources_.getBufferData(file).str()});
    const clang::SourceLocation last = sources_.getFileLoc(tokens.getEnd());
    const auto [last_file, last_begin] = sources_.getDecomposedLoc(last);
    if (last_file != file || last_begin < begin) return {entry->second, begin, begin + 1};
    return {entry->second, begin,
            last_begin + clang::Lexer::MeasureTokenLength(last, sources_, context_.getLangOpts())};
}

inline std::optional<Type> Translator::number_type(clang::QualType type) const {
    if (type->isBooleanType()) return Type::Bool;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return Type::F32;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) return Type::F64;
    if (!type->isIntegralOrEnumerationType() || type->isBitIntType() || type->isIncompleteType()) return {};
    const bool is_signed = type->isSignedIntegerOrEnumerationType();
    switch (context_.getTypeSize(type)) {
        case 8: return is_signed ? Type::I8 : Type::U8;
        case 16: return is_signed ? Type::I16 : Type::U16;
        case 32: return is_signed ? Type::I32 : Type::U32;
        case 64: return is_signed ? Type::I64 : Type::U64;
        default: return {};
    }
}

/// A parameter that is a reference to a constant number stays a number, so that it can be a size.
inline bool Translator::is_pointer_in_disguise(const clang::VarDecl* declared) const {
    const clang::QualType target = declared->getType().getNonReferenceType();
    return declared->getType()->isReferenceType() &&
           !(llvm::isa<clang::ParmVarDecl>(declared) && target.isConstQualified() && number_type(target));
}

inline Id Translator::function(const clang::FunctionDecl* definition, const Aliases& aliases) {
    const auto is_same = [](const auto& a, const auto& b) {
        return a.first == b.first && a.second.root == b.second.root && a.second.spelling == b.second.spelling;
    };
    for (Id id = 0; id < std::ssize(instances_); ++id) {
        const Aliases& other = instances_[id].aliases;
        if (instances_[id].definition == definition &&
            std::equal(aliases.begin(), aliases.end(), other.begin(), other.end(), is_same))
            return id;
    }
    const clang::QualType returned = definition->getReturnType();
    CFunction made{.name = definition->getNameAsString(),
                   .result = number_type(returned.getNonReferenceType()),
                   .range = range(definition->getLocation())};
    const Id id = std::ssize(instances_);
    instances_.push_back({definition, aliases});
    tree_.functions.emplace_back();
    if (returned->isPointerType() || struct_of(returned) != nullptr) {
        const Object result = new_object("result", returned, definition->getLocation());
        instances_[id].result = result;
        for (const Leaf& leaf : leaves_of(returned)) {
            Object part = result;
            for (const auto* field : leaf.path) part = member_of(part, field);
            if (leaf.cell <= 0) made.returned.push_back(variable(part));
        }
    }
    for (const auto* parameter : definition->parameters())
        if (!aliases.contains(parameter) && struct_of(parameter->getType()) == nullptr)
            made.parameters.push_back(variable(parameter));
    tree_.functions[id] = std::move(made);
    return id;
}

/// A `typedef` fixes its extents once, but they are translated wherever it is used.
inline void Translator::find_outdated_extents(const clang::Stmt* body) {
    std::multimap<const clang::Decl*, const clang::Expr*> extents_by_variable;
    for (const auto* declaration : current_.definition->decls()) {
        const auto* alias = llvm::dyn_cast<clang::TypedefNameDecl>(declaration);
        clang::QualType type = alias != nullptr ? alias->getUnderlyingType() : clang::QualType();
        while (!type.isNull()) {
            const auto* array = context_.getAsArrayType(type);
            const auto* varying = llvm::dyn_cast_or_null<clang::VariableArrayType>(array);
            visit_all(varying != nullptr ? varying->getSizeExpr() : nullptr, [&](const clang::Stmt* part) {
                if (const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(part))
                    extents_by_variable.emplace(use->getDecl(), varying->getSizeExpr());
            });
            type = array != nullptr ? array->getElementType() : type->getPointeeType();
        }
    }
    visit_all(body, [&](const clang::Stmt* node) {
        if (const auto* use = llvm::dyn_cast_or_null<clang::DeclRefExpr>(target_of(node)))
            for (const auto& entry : llvm::make_range(extents_by_variable.equal_range(use->getDecl())))
                if (precedes(entry.second->getBeginLoc(), node->getBeginLoc())) outdated_extents_.insert(entry.second);
    });
}

inline void Translator::define(Id function) {
    current_ = instances_[function];
    labels_.clear();
    const clang::Stmt* source = current_.definition->getBody();
    find_outdated_extents(source);
    previous_ = source->getBeginLoc();
    const Id body = statement(source);
    if (current_.result) {
        const Ids declarations = declare_members(*current_.result, {}, source);
        Ids& lines = tree_.nodes[body].children;
        lines.insert(lines.begin(), declarations.begin(), declarations.end());
    }
    tree_.functions[function].body = body;
}

inline Id Translator::extent(const clang::ArrayType* array) {
    if (const auto* fixed = llvm::dyn_cast<clang::ConstantArrayType>(array)) return integer(fixed->getSExtSize());
    const auto* varying = llvm::dyn_cast<clang::VariableArrayType>(array);
    const clang::Expr* size = varying != nullptr ? varying->getSizeExpr() : nullptr;
    if (size == nullptr) return no_id;
    return outdated_extents_.contains(size) ? unsupported(size, "this extent's variables change after its 'typedef'")
                                            : expression(size);
}

/// A pointer is an axis with no extent. A struct in an array is one too, if all its members have one type.
inline void Translator::describe_type(clang::QualType type, bool is_walked, CVariable& variable) {
    const bool is_single = !is_walked && (type->isPointerType() || type->isReferenceType());
    if (type->isReferenceType()) {
        type = type->getPointeeType();
        if (variable.is_pointer && !type->isArrayType()) variable.extents.push_back(no_id);
    }
    while (type->isPointerType() || type->isArrayType()) {
        const auto* array = context_.getAsArrayType(type);
        if (array == nullptr) variable.pointer_axes = std::ssize(variable.extents);
        variable.extents.push_back(array != nullptr ? extent(array) : no_id);
        type = array != nullptr ? array->getElementType() : type->getPointeeType();
    }
    std::optional<Type> cell = number_type(type);
    if (type->isRecordType() && !variable.extents.empty() && !is_single && (cell = uniform_type(type)))
        variable.extents.push_back(integer(std::ssize(leaves_of(type))));
    variable.type = cell.value_or(plain_integer);
    const std::string text = type.getUnqualifiedType().getAsString();
    if (!cell && type->isRecordType() && !variable.extents.empty()) {
        variable.obstacle = is_single
                                ? "a pointer to a struct must keep its first value; pointer chasing cannot be modelled"
                                : "it is an array of '" + text + "', whose members are not numbers of one type";
    } else if (!cell) {
        variable.obstacle = "a kernel has no type like '" + text + "'";
    }
    if (type.isVolatileQualified()) variable.obstacle = "it is volatile";
}

inline Id Translator::variable(const clang::VarDecl* declared) {
    const auto [entry, is_new] = variables_.try_emplace(declared->getCanonicalDecl(), tree_.variables.size());
    if (!is_new) return entry->second;
    tree_.variables.emplace_back();
    CVariable result{.name = declared->getNameAsString(),
                     .is_pointer = declared->getType()->isPointerType() || is_pointer_in_disguise(declared),
                     .is_static = declared->hasGlobalStorage(),
                     .is_restricted = declared->getType().isRestrictQualified(),
                     .range = range(declared->getLocation())};
    const auto* parameter = llvm::dyn_cast<clang::ParmVarDecl>(declared);
    const clang::QualType type = parameter != nullptr ? parameter->getOriginalType() : declared->getType();
    describe_type(type, uses_.is_walked(declared), result);
    if (type->isReferenceType() && !result.is_pointer) result.is_static = true;
    if (declared->hasAttr<clang::CleanupAttr>()) result.obstacle = "it has a function to clean it up";
    if (is_pointer_in_disguise(declared) && !type->getPointeeType()->isArrayType()) result.spelling = "&" + result.name;
    const clang::Expr* initializer = parameter != nullptr ? nullptr : declared->getAnyInitializer();
    const clang::QualType cell = context_.getBaseElementType(type);
    if (initializer != nullptr && type->isArrayType() && cell.isConstQualified() && number_type(cell) &&
        initializer->isConstantInitializer(context_, false))
        result.table = list(initializer, true);
    tree_.variables[entry->second] = std::move(result);
    return entry->second;
}

/// A variable that the C does not have.
inline Translator::Object Translator::new_object(const std::string& name, clang::QualType type,
                                                 clang::SourceRange place) {
    CVariable made{.name = name, .is_pointer = type->isPointerType(), .range = range(place)};
    describe_type(type, true, made);
    tree_.variables.push_back(std::move(made));
    return {.root = std::ssize(tree_.variables) - 1, .type = type, .name = name, .spelling = name};
}

inline void Translator::add_items(const clang::Expr* value, std::int64_t first, bool folds_floats, Ids& items) {
    if (llvm::isa<clang::ImplicitValueInitExpr>(value)) return;
    const auto* braces = llvm::dyn_cast<clang::InitListExpr>(value);
    const auto* array = context_.getAsConstantArrayType(value->getType());
    if (braces == nullptr || array == nullptr) {
        const auto folded = constant(value, folds_floats);
        const Id item = folded ? *folded
                        : value->getType()->isRecordType()
                            ? unsupported(value, "an array of structs cannot have an initializer")
                            : expression(value);
        items.push_back(add({.kind = Kind::Item, .number = first, .children = {item}}, value));
        return;
    }
    const auto* row = context_.getAsConstantArrayType(array->getElementType());
    const auto step = static_cast<std::int64_t>(row != nullptr ? context_.getConstantArrayElementCount(row) : 1);
    for (unsigned i = 0; i < braces->getNumInits(); ++i)
        add_items(braces->getInit(i), first + i * step, folds_floats, items);
}

inline Id Translator::list(const clang::Expr* initializer, bool folds_floats) {
    Ids items;
    add_items(initializer, 0, folds_floats, items);
    return add(Kind::List, std::move(items), initializer);
}

/// What a parameter or a new variable gets from `value`.
inline Id Translator::initial_value(const clang::VarDecl* declared, const clang::Expr* value) {
    if (declared->getType()->isArrayType()) return list(value, false);
    if (is_pointer_in_disguise(declared))
        return value->getType()->isArrayType() ? add(Kind::Decay, {expression(value)}, value) : address_of(value);
    const Id given = expression(value);
    const bool is_in_memory =
        contains(std::vector{Kind::Variable, Kind::Dereference, Kind::Conditional, Kind::Call}, tree_.node(given).kind);
    return declared->getType()->isReferenceType() && is_in_memory && !is_temporary(value)
               ? add(Kind::Referent, {given}, value)
               : given;
}

}  // namespace polyc::import
