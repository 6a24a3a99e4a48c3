#pragma once

#include <bit>

#include "support/containers.h"
#include "translator.h"

namespace polyc::import {

inline Id Translator::add(CNode node, const clang::Stmt* origin) {
    if (origin != nullptr) node.range = range(origin->getSourceRange());
    if (const auto* value = llvm::dyn_cast_or_null<clang::Expr>(origin)) node.type = number_type(value->getType());
    tree_.nodes.push_back(std::move(node));
    return std::ssize(tree_.nodes) - 1;
}

inline Id Translator::add(Kind kind, Ids children, const clang::Stmt* origin, llvm::StringRef text) {
    return add({.kind = kind, .text = text.str(), .children = std::move(children)}, origin);
}

inline Id Translator::typed(Id id, std::optional<Type> type) {
    tree_.nodes[id].type = type;
    return id;
}

inline Id Translator::integer(std::int64_t value, Type type) {
    return add({.kind = Kind::Integer, .number = value, .type = type}, nullptr);
}

inline Id Translator::cell_at(Id address, Id offset, clang::QualType type, const clang::Stmt* origin) {
    const Id moved = typed(add(Kind::Offset, {address, offset}, origin, "+"), {});
    return typed(add(Kind::Dereference, {moved}, origin), number_type(type));
}

/// What the rest of the function has to know of code that is not translated: its variables and its jumps, and the
/// address of each scalar that it may keep a pointer or a reference to.
inline Translator::Ids Translator::mentions(const clang::Stmt* origin) {
    using llvm::dyn_cast;
    Ids found;
    std::set<const clang::Expr*> used_up;
    visit_all(origin, [&](const clang::Stmt* node) {
        if (const auto* exit = dyn_cast<clang::GotoStmt>(node)) found.push_back(translate_jump(exit));
        const auto* cast = dyn_cast<clang::CastExpr>(node);
        if (cast != nullptr && cast->getCastKind() == clang::CK_LValueToRValue)
            used_up.insert(cast->getSubExpr()->IgnoreParens());
        if (const auto* choice = dyn_cast<clang::ConditionalOperator>(node); used_up.contains(choice))
            used_up.insert({choice->getTrueExpr()->IgnoreParens(), choice->getFalseExpr()->IgnoreParens()});
        if (const clang::Expr* target = target_of(node)) used_up.insert(target);
        const auto* use = dyn_cast<clang::DeclRefExpr>(node);
        const auto* declared = use != nullptr ? dyn_cast<clang::VarDecl>(use->getDecl()) : nullptr;
        if (declared == nullptr) return;
        const auto alias = current_.aliases.find(declared);
        const Id id = alias != current_.aliases.end() ? alias->second.root : variable(declared);
        found.push_back(add({.kind = Kind::Variable, .number = id}, use));
        if (declared->getType()->isScalarType() && !used_up.contains(use) && use->isNonOdrUse() == clang::NOUR_None)
            found.back() = typed(add(Kind::Address, {found.back()}, use), {});
    });
    return found;
}

inline Id Translator::unsupported(const clang::Stmt* origin, const std::string& reason) {
    return add(Kind::Unsupported, mentions(origin), origin, reason);
}

/// Code that a kernel can do without. A region before it must still deliver the values that it reads.
inline Id Translator::left_out(const clang::Stmt* origin) {
    Ids reads = mentions(origin);
    for (Id& id : reads)
        if (tree_.node(id).kind == Kind::Address) id = tree_.node(id).children[0];
    return typed(add(Kind::Block, std::move(reads), origin), {});
}

inline std::string Translator::obstacle_of(const clang::Stmt* node) {
    using Class = clang::Stmt::StmtClass;
    switch (node->getStmtClass()) {
        case Class::IndirectGotoStmtClass: return "a computed 'goto' cannot be modelled";
        case Class::CXXForRangeStmtClass: return "a range-based 'for' cannot be imported; give it a counter";
        case Class::GCCAsmStmtClass: return "assembly code cannot be modelled";
        case Class::CXXTryStmtClass: return "a 'try' cannot be modelled";
        case Class::CXXThrowExprClass: return "a 'throw' cannot be modelled";
        case Class::StmtExprClass: return "statements inside an expression, as in '({ ... })', cannot be modelled";
        case Class::BinaryConditionalOperatorClass: return "'a ?: b' cannot be imported; write 'a ? a : b'";
        case Class::IfStmtClass:
        case Class::ForStmtClass:
        case Class::WhileStmtClass: return "a declaration in a condition cannot be imported; put it before";
        case Class::StringLiteralClass: return "a string cannot be modelled";
        default: return std::string("this cannot be modelled: Clang calls it a ") + node->getStmtClassName();
    }
}

inline std::optional<Id> Translator::constant(const clang::Expr* value, bool folds_floats) {
    const auto type = number_type(value->getType());
    const bool is_real = value->getType()->isFloatingType();
    clang::Expr::EvalResult result;
    if (!type || (is_real && !folds_floats) || !value->EvaluateAsRValue(result, context_) || result.HasSideEffects ||
        !(is_real ? result.Val.isFloat() : result.Val.isInt()))
        return std::nullopt;
    const std::uint64_t bits = is_real ? std::bit_cast<std::uint64_t>(result.Val.getFloat().convertToDouble())
                                       : result.Val.getInt().extOrTrunc(64).getZExtValue();
    return add({.kind = is_real ? Kind::Real : Kind::Integer, .number = static_cast<std::int64_t>(bits)}, value);
}

inline Id Translator::name(const clang::DeclRefExpr* use) {
    const auto* declared = llvm::dyn_cast<clang::VarDecl>(use->getDecl());
    if (declared == nullptr) return unsupported(use, "a pointer to a function cannot be modelled");
    if (current_.aliases.contains(declared))
        return add(Kind::Unsupported,
                   {add({.kind = Kind::Variable, .number = current_.aliases.at(declared).root}, use)}, use,
                   "this points to a single struct, and can only be used to reach its members");
    if (const auto folded = constant(use, declared->hasGlobalStorage())) return *folded;
    const Id id = add({.kind = Kind::Variable, .number = variable(declared)}, use);
    if (!is_pointer_in_disguise(declared)) return id;
    // A reference to an array stands for the address of its first element.
    return use->getType()->isArrayType() ? id : add(Kind::Dereference, {typed(id, {})}, use);
}

/// `pointer`, with the type that `origin` has.
inline Id Translator::reshape(Id pointer, const clang::Expr* origin) {
    if (origin->getType()->isVoidPointerType()) return pointer;
    CVariable like{.is_pointer = true};
    describe_type(origin->getType(), true, like);
    if (!like.obstacle.empty() || like.pointer_axes > 0)
        return unsupported(origin, "a conversion to '" + origin->getType().getAsString() + "' cannot be modelled");
    like.extents[0] = pointer;
    // A call converts its argument to `double (*)[*]`. The parameter's own extents are compared where it is set.
    if (contains(like.extents, no_id))
        return llvm::isa<clang::ImplicitCastExpr>(origin)
                   ? pointer
                   : unsupported(origin, "rows of no known length cannot be modelled");
    return add({.kind = Kind::Reshape, .computed = like.type, .children = like.extents}, origin);
}

inline Id Translator::conversion(const clang::CastExpr* cast) {
    const clang::Expr* operand = cast->getSubExpr();
    const bool is_pointer = cast->getType()->isPointerType();
    switch (cast->getCastKind()) {
        case clang::CK_NoOp:
        case clang::CK_ToVoid: return expression(operand);
        case clang::CK_LValueToRValue: {
            // A pointer in memory stands for a row of an array.
            const Id loaded = expression(operand);
            return is_pointer && tree_.node(loaded).kind == Kind::Dereference ? add(Kind::Decay, {loaded}, cast)
                                                                              : loaded;
        }
        case clang::CK_ArrayToPointerDecay: {
            const Id array = expression(operand);
            return tree_.node(array).kind == Kind::Offset ? reshape(array, cast) : add(Kind::Decay, {array}, cast);
        }
        case clang::CK_NullToPointer: return add(Kind::Null, {}, cast);
        case clang::CK_PointerToBoolean: return typed(truth(operand), Type::Bool);
        default: break;
    }
    if (number_type(cast->getType()) && number_type(operand->getType()))
        return add(Kind::Cast, {expression(operand)}, cast);
    if (is_pointer && operand->getType()->isPointerType()) return reshape(expression(operand), cast);
    return unsupported(cast, "a conversion from '" + operand->getType().getAsString() + "' to '" +
                                 cast->getType().getAsString() + "' cannot be modelled");
}

/// C tests a pointer with no conversion.
inline Id Translator::truth(const clang::Expr* value) {
    // As in `assert(x && "why")`.
    if (value != nullptr && llvm::isa<clang::StringLiteral>(value->IgnoreParenImpCasts())) return integer(1, Type::I32);
    if (value == nullptr || !value->getType()->isPointerType()) return expression(value);
    return typed(add(Kind::Binary, {expression(value), add(Kind::Null, {}, value)}, value, "!="), Type::I32);
}

/// Whether it is a value that C++ stores only to bind a reference to it.
inline bool Translator::is_temporary(const clang::Expr* value) {
    while (llvm::isa<clang::FullExpr, clang::ParenExpr, clang::ImplicitCastExpr>(value) && value->isLValue())
        value = llvm::cast<clang::Expr>(*value->child_begin());
    return !value->isLValue() || llvm::isa<clang::MaterializeTemporaryExpr>(value);
}

/// For `&`, and for what a reference is bound to. In C++ that may be more than a variable or a cell.
inline Id Translator::address_of(const clang::Expr* value) {
    const auto either = [&](Id test, const clang::Expr* a, const clang::Expr* b) {
        return typed(add(Kind::Conditional, {test, address_of(a), address_of(b)}, value), {});
    };
    const auto type = number_type(value->getType());
    if (type && is_temporary(value))
        return typed(add(Kind::Address, {add(Kind::Cast, {expression(value)}, value)}, value), {});
    const clang::Expr* bare = value->IgnoreImplicit()->IgnoreParenImpCasts();
    if (const auto* choice = llvm::dyn_cast<clang::ConditionalOperator>(bare); choice != nullptr && type)
        return either(truth(choice->getCond()), choice->getTrueExpr(), choice->getFalseExpr());
    const Id place = expression(value);
    const CNode node = tree_.node(place);
    if (type && node.kind == Kind::Call && node.number == no_id && (node.text == "min" || node.text == "max") &&
        node.children.size() == 2) {
        const auto* use = llvm::dyn_cast<clang::CallExpr>(bare);
        if (use != nullptr && !has_effect(use->getArg(0)) && !has_effect(use->getArg(1)))
            return either(typed(add(Kind::Binary, node.children, value, node.text == "min" ? ">" : "<"), Type::Bool),
                          use->getArg(1), use->getArg(0));
    }
    if (type && !contains(std::vector{Kind::Variable, Kind::Dereference, Kind::Integer, Kind::Real, Kind::Unsupported},
                          node.kind))
        return typed(unsupported(value, "only a reference to a variable or to a cell of an array can be modelled"), {});
    return node.kind == Kind::Unsupported ? typed(place, {}) : typed(add(Kind::Address, {place}, value), {});
}

/// Under -fwrapv, signed arithmetic is that of unsigned numbers. Absent for any other arithmetic.
inline std::optional<Type> Translator::wrapping_type(clang::QualType type) const {
    if (!context_.getLangOpts().isSignedOverflowDefined() || !type->isSignedIntegerType() ||
        context_.isPromotableIntegerType(type))
        return std::nullopt;
    return number_type(context_.getCorrespondingUnsignedType(type));
}

inline Id Translator::unary(const clang::UnaryOperator* op) {
    if (op->getOpcode() == clang::UO_AddrOf) return address_of(op->getSubExpr());
    const Id operand = op->getOpcode() == clang::UO_LNot ? truth(op->getSubExpr()) : expression(op->getSubExpr());
    const auto wrapping = wrapping_type(op->getType());
    if (op->isIncrementDecrementOp()) {
        CNode step{.kind = Kind::Step, .text = op->isPostfix() ? "post" : "", .children = {operand}};
        step.number = op->isIncrementOp() ? 1 : -1;
        step.computed = wrapping;
        return add(std::move(step), op);
    }
    if (wrapping && op->getOpcode() == clang::UO_Minus) {
        const Id bits = typed(add(Kind::Cast, {operand}, op), wrapping);
        return add(Kind::Cast, {typed(add(Kind::Unary, {bits}, op, "-"), wrapping)}, op);
    }
    switch (op->getOpcode()) {
        case clang::UO_Deref: return add(Kind::Dereference, {operand}, op);
        case clang::UO_Plus:
        case clang::UO_Extension: return operand;
        default: return add(Kind::Unary, {operand}, op, clang::UnaryOperator::getOpcodeStr(op->getOpcode()));
    }
}

inline Id Translator::binary(const clang::BinaryOperator* op) {
    if (op->isAssignmentOp() && op->getType()->isRecordType()) return assign_struct(op->getLHS(), op->getRHS(), op);
    const Id left = op->isLogicalOp() ? truth(op->getLHS()) : expression(op->getLHS());
    const Id right = op->isLogicalOp() ? truth(op->getRHS()) : expression(op->getRHS());
    if (op->isCommaOp()) return add(Kind::Comma, {left, right}, op);
    if (op->isAdditiveOp() && op->getType()->isPointerType()) {
        const bool starts_with_pointer = op->getLHS()->getType()->isPointerType();
        if (op->getType()->isVoidPointerType()) return unsupported(op, "arithmetic on 'void*' cannot be modelled");
        return add(Kind::Offset, {starts_with_pointer ? left : right, starts_with_pointer ? right : left}, op,
                   op->getOpcodeStr());
    }
    const auto* compound = llvm::dyn_cast<clang::CompoundAssignOperator>(op);
    const clang::QualType computed = compound != nullptr ? compound->getComputationResultType() : op->getType();
    const llvm::StringRef symbol = op->getOpcodeStr().drop_back(op->isAssignmentOp() ? 1 : 0);
    const bool wraps = wrapping_type(computed) && (symbol == "+" || symbol == "-" || symbol == "*" || symbol == "<<");
    const auto type = wraps ? wrapping_type(computed) : number_type(computed);
    if (wraps && compound == nullptr) {
        const Ids sides = mapped(Ids{left, right}, [&](Id side) { return typed(add(Kind::Cast, {side}, op), type); });
        return add(Kind::Cast, {typed(add(Kind::Binary, sides, op, symbol), type)}, op);
    }
    if (!op->isAssignmentOp()) return add(Kind::Binary, {left, right}, op, symbol);
    return add({.kind = Kind::Assign,
                .text = symbol.str(),
                .computed = compound != nullptr ? type : std::nullopt,
                .children = {left, right}},
               op);
}

/// `std::swap`, of two pointers or two numbers.
inline Id Translator::exchange(const clang::CallExpr* use) {
    const clang::QualType type = use->getArg(0)->getType();
    Ids sides;
    Ids lines;
    for (const clang::Expr* side : use->arguments()) {
        sides.push_back(expression(side));
        if (tree_.node(sides.back()).kind == Kind::Variable) continue;
        const Object address = new_object("side", context_.getPointerType(type), side->getSourceRange());
        const Id taken = address_of(side);
        lines.push_back(typed(add({.kind = Kind::Declare, .number = address.root, .children = {taken}}, side), {}));
        sides.back() = add(Kind::Dereference, {use_of(address, {}, side)}, side);
    }
    const Object held = new_object("held", type, use->getSourceRange());
    lines.push_back(add({.kind = Kind::Declare, .number = held.root, .children = {sides[0]}}, use));
    lines.push_back(typed(add(Kind::Assign, {sides[0], sides[1]}, use), number_type(type)));
    lines.push_back(typed(add(Kind::Assign, {sides[1], use_of(held, {}, use)}, use), number_type(type)));
    return add(Kind::Block, lines, use);
}

/// After the arguments come the statements that copy those that are structs.
inline Id Translator::own_call(const clang::CallExpr* use, const clang::FunctionDecl* definition) {
    Aliases aliases;
    Ids arguments;
    Ids copies;
    Ids declarations;
    for (unsigned i = 0; i < use->getNumArgs(); ++i) {
        const clang::ParmVarDecl* parameter = definition->getParamDecl(i);
        const clang::Expr* given = use->getArg(i);
        const std::string text = parameter->getNameAsString();
        const clang::QualType type = parameter->getType().getNonReferenceType();
        // A function that passes on `p->next` would have no last copy.
        constexpr std::size_t longest_way = 200;
        if (const auto found = referent(parameter, given); found && found->spelling.size() < longest_way) {
            aliases[parameter] = *found;
            copies.push_back(add({.kind = Kind::Variable, .number = found->root}, given));
        } else if (struct_of(parameter->getType()) != nullptr) {
            const Ids parts = held_parts(given, copies);
            append(declarations, declare_members({variable(parameter), type, text, text}, parts, given));
        } else if (struct_of(type) != nullptr &&
                   (given->IgnoreImplicit()->isPRValue() || !uses_.is_walked(parameter))) {
            const Ids parts = held_parts(given, copies);
            aliases[parameter] = new_object(text, type, given->getSourceRange());
            append(declarations, declare_members(aliases[parameter], parts, given));
            if (!type.isConstQualified()) copies.push_back(unsupported(given, "this reference cannot be modelled"));
        } else {
            arguments.push_back(initial_value(parameter, given));
        }
    }
    constexpr std::size_t most_instances = 4096;
    if (instances_.size() > most_instances && !aliases.empty()) return unsupported(use, "there are too many calls");
    append(arguments, copies);
    append(arguments, declarations);
    const Id callee = function(definition, aliases);
    const Id made =
        add({.kind = Kind::Call, .text = definition->getNameAsString(), .number = callee, .children = arguments}, use);
    if (!use->getType()->isPointerType() || !instances_[callee].result) return made;
    return add(Kind::Comma, {made, use_of(Object(*instances_[callee].result), {}, use)}, use);
}

inline Id Translator::call(const clang::CallExpr* use) {
    if (const auto folded = constant(use, true)) return *folded;
    const clang::FunctionDecl* callee = use->getDirectCallee();
    if (callee == nullptr) return unsupported(use, "a call through a pointer cannot be modelled");
    const clang::FunctionDecl* definition = callee->getDefinition();
    const std::string called = callee->getNameAsString();
    if (called == "operator=" && callee->isTrivial() && llvm::isa<clang::CXXOperatorCallExpr>(use))
        return assign_struct(use->getArg(0), use->getArg(1), use);
    if (llvm::isa<clang::CXXMethodDecl>(callee))
        return unsupported(use, "a call of the method '" + called + "' cannot be modelled");
    if (definition != nullptr && definition->hasBody() && !definition->isVariadic() &&
        definition->getNumParams() == use->getNumArgs() && !sources_.isInSystemHeader(definition->getLocation()))
        return own_call(use, definition);
    if (callee->getBuiltinID() == 0 && !sources_.isInSystemHeader(callee->getLocation()))
        return unsupported(use, "the call of '" + called + "' cannot be modelled: its definition is not in sight");
    if (called == "swap" && callee->isInStdNamespace() && use->getArg(0)->getType()->isScalarType())
        return exchange(use);
    Ids arguments;
    for (const clang::Expr* given : use->arguments()) {
        // A result that is no number may keep even a constant reference, as that of `std::cref` does.
        const bool may_change_or_keep = !given->getType().isConstQualified() || !number_type(use->getType());
        arguments.push_back(given->isLValue() && may_change_or_keep ? address_of(given) : expression(given));
    }
    return add({.kind = Kind::Call, .text = called, .number = no_id, .children = std::move(arguments)}, use);
}

/// `new T[n]` is a call like `calloc`.
inline Id Translator::allocation(const clang::CXXNewExpr* made) {
    const bool is_zeroed = llvm::isa_and_nonnull<clang::ImplicitValueInitExpr>(made->getInitializer());
    if (!made->isArray() || !made->getArraySize() || made->getNumPlacementArgs() > 0 ||
        (made->hasInitializer() && !is_zeroed))
        return unsupported(made, "only 'new T[n]' and 'new T[n]()' can be modelled");
    const Id cell = integer(context_.getTypeSizeInChars(made->getAllocatedType()).getQuantity());
    const Ids factors = {expression(*made->getArraySize()), cell};
    return reshape(
        add({.kind = Kind::Call, .text = is_zeroed ? "calloc" : "new", .number = no_id, .children = factors}, made),
        made);
}

inline Id Translator::translate_expression(const clang::Expr* value) {
    using llvm::dyn_cast;
    value = value->IgnoreParens();
    if (const auto folded = constant(value, llvm::isa<clang::FloatingLiteral>(value))) return *folded;
    if (value->getType()->isArithmeticType() && !number_type(value->getType()))
        return unsupported(value, "a kernel has no type like '" + value->getType().getAsString() + "'");
    if (const auto* use = dyn_cast<clang::DeclRefExpr>(value)) return name(use);
    if (const auto* use = dyn_cast<clang::MemberExpr>(value)) return member(use);
    if (const auto* cast = dyn_cast<clang::CastExpr>(value)) return conversion(cast);
    if (const auto* op = dyn_cast<clang::UnaryOperator>(value)) return unary(op);
    if (const auto* op = dyn_cast<clang::BinaryOperator>(value)) return binary(op);
    if (const auto* use = dyn_cast<clang::CallExpr>(value)) return call(use);
    if (const auto* cell = dyn_cast<clang::ArraySubscriptExpr>(value)) {
        const Id base = expression(cell->getBase());
        return cell_at(base, expression(cell->getIdx()), cell->getType(), cell);
    }
    if (const auto* op = dyn_cast<clang::ConditionalOperator>(value))
        return add(Kind::Conditional,
                   {truth(op->getCond()), expression(op->getTrueExpr()), expression(op->getFalseExpr())}, op);
    if (const auto* made = dyn_cast<clang::CXXNewExpr>(value)) return allocation(made);
    if (const auto* freed = dyn_cast<clang::CXXDeleteExpr>(value))
        return add(
            {.kind = Kind::Call, .text = "free", .number = no_id, .children = {expression(freed->getArgument())}},
            freed);
    if (const auto* full = dyn_cast<clang::FullExpr>(value)) return expression(full->getSubExpr());
    if (const auto* held = dyn_cast<clang::MaterializeTemporaryExpr>(value)) return expression(held->getSubExpr());
    if (const auto* omitted = dyn_cast<clang::CXXDefaultArgExpr>(value)) return expression(omitted->getExpr());
    if (const auto* omitted = dyn_cast<clang::CXXDefaultInitExpr>(value)) return expression(omitted->getExpr());
    if (const auto* braces = dyn_cast<clang::InitListExpr>(value); braces != nullptr && braces->getNumInits() == 1)
        return expression(braces->getInit(0));
    // The size of a variable-length array.
    const auto* size = dyn_cast<clang::UnaryExprOrTypeTraitExpr>(value);
    if (size != nullptr && size->getKind() == clang::UETT_SizeOf && size->isArgumentType()) {
        CVariable like;
        describe_type(size->getArgumentType(), true, like);
        const clang::QualType cell = context_.getBaseElementType(size->getArgumentType());
        if (!number_type(cell) || contains(like.extents, no_id)) return unsupported(value, obstacle_of(value));
        Id bytes = integer(context_.getTypeSizeInChars(cell).getQuantity(), Type::U64);
        for (const Id length : like.extents)
            bytes = add(Kind::Binary, {bytes, add(Kind::Cast, {length}, size)}, size, "*");
        return bytes;
    }
    if (const auto folded = constant(value, true)) return *folded;
    return unsupported(value, obstacle_of(value));
}

}  // namespace polyc::import
