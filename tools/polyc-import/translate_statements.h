#pragma once

// Every loop becomes a For, and every jump but `return` a Goto.

#include "support/containers.h"
#include "support/limits.h"
#include "translator.h"

namespace polyc::import {

inline bool Translator::precedes(clang::SourceLocation a, clang::SourceLocation b) const {
    return sources_.isBeforeInTranslationUnit(sources_.getExpansionLoc(a), sources_.getExpansionLoc(b));
}

inline Id Translator::declaration(const clang::VarDecl* declared, const clang::Stmt* line) {
    const clang::Expr* value = declared->getInit();
    const Id id = variable(declared);
    // Between here and a region, code that is not imported might point the way to a struct elsewhere.
    if (const auto found = referent(declared, value); found && (found->is_steady || takes_whole_)) {
        current_.aliases[declared] = *found;
        return add({.kind = Kind::Variable, .number = found->root}, line);
    }
    CNode node{.kind = Kind::Declare, .number = id, .range = range(declared->getSourceRange())};
    if (struct_of(declared->getType()) == nullptr) {
        const auto* made = llvm::dyn_cast_or_null<clang::CXXConstructExpr>(value);
        const bool is_left_open = made != nullptr && made->getNumArgs() == 0 && made->getConstructor()->isTrivial();
        if (value != nullptr && !is_left_open) node.children = {initial_value(declared, value)};
        return add(std::move(node), nullptr);
    }
    Ids lines;
    Ids parts;
    if (value != nullptr) add_parts(value, declared->getType(), lines, parts);
    const std::string text = declared->getNameAsString();
    append(lines, declare_members({id, declared->getType(), text, text}, parts, line));
    return add(Kind::Block, std::move(lines), line);
}

inline Id Translator::block(const clang::CompoundStmt* braces) {
    const auto holds = [&](const clang::Stmt* outer, clang::SourceLocation place) {
        return precedes(outer->getBeginLoc(), place) && precedes(place, outer->getEndLoc());
    };
    const auto is_directly_inside = [&](clang::SourceLocation place) {
        return holds(braces, place) &&
               llvm::none_of(braces->body(), [&](const clang::Stmt* line) { return holds(line, place); });
    };
    Ids lines;
    const auto* next = braces->body_begin();
    const auto take_until = [&](clang::SourceLocation end, Ids& taken) {
        for (; next != braces->body_end() && precedes((*next)->getBeginLoc(), end); ++next)
            taken.push_back(statement(*next));
    };
    for (const auto& region : std::vector(regions_)) {
        if (!is_directly_inside(region.getBegin()) || !is_directly_inside(region.getEnd())) continue;
        std::erase(regions_, region);
        take_until(region.getBegin(), lines);
        CNode node{.kind = Kind::Region, .range = range(region.getBegin())};
        take_until(region.getEnd(), node.children);
        lines.push_back(add(std::move(node), nullptr));
    }
    for (; next != braces->body_end(); ++next) lines.push_back(statement(*next));
    return add(Kind::Block, std::move(lines), braces);
}

inline Id Translator::label_for(const void* key) {
    return labels_.try_emplace(key, label_count_++).first->second;
}

inline Id Translator::jump(Id* label, const clang::Stmt* origin) {
    if (label == nullptr) return add(Kind::Unsupported, {}, origin, "this jump cannot be modelled");
    if (*label == no_id) *label = label_count_++;
    return add({.kind = Kind::Goto, .number = *label}, origin);
}

inline Id Translator::followed_by(Id label, Id first, const clang::Stmt* origin) {
    return label == no_id ? first
                          : add(Kind::Block, {first, add({.kind = Kind::Label, .number = label}, nullptr)}, origin);
}

inline Id Translator::loop(const clang::Stmt* whole, const clang::Stmt* start, const clang::Expr* test,
                           const clang::Expr* step, const clang::Stmt* body) {
    const int promised = std::max(promised_loops_, openmp_.promised_loops(whole, previous_));
    const bool is_do = llvm::isa<clang::DoStmt>(whole);
    previous_ = whole->getBeginLoc();
    Ids parts = {statement(start), is_do ? no_id : truth(test), expression(step)};
    Id end = no_id;
    Id next_turn = no_id;
    const Jumps around = std::exchange(jumps_, {&end, &next_turn});
    promised_loops_ = std::max(promised - 1, 0);
    const Id inside = statement(body);
    promised_loops_ = 0;
    jumps_ = around;
    parts.push_back(followed_by(next_turn, inside, body));
    if (is_do) parts[1] = truth(test);
    // Macros are wrapped in `do { ... } while (0)`.
    const CNode& condition = tree_.node(parts[1]);
    if (is_do && condition.kind == Kind::Integer && condition.number == 0)
        return followed_by(end, add(Kind::Block, {parts[3]}, whole), whole);
    const Id made =
        add({.kind = Kind::For, .text = is_do ? "do" : "", .number = promised > 0 ? 1 : 0, .children = parts}, whole);
    return followed_by(end, made, whole);
}

/// Tests that jump to the cases, and then the body.
inline Id Translator::multiway(const clang::SwitchStmt* choice) {
    const clang::Expr* tested = choice->getCond();
    const auto type = number_type(tested->getType());
    if (!type || choice->getConditionVariable() != nullptr)
        return unsupported(choice, "this 'switch' cannot be modelled");
    const Object held = new_object("choice", tested->getType(), tested->getSourceRange());
    Ids lines = {statement(choice->getInit())};
    append(lines, declare_members(held, {expression(tested)}, tested));
    Id end = no_id;
    Id otherwise = no_id;
    for (const auto* one = choice->getSwitchCaseList(); one != nullptr; one = one->getNextSwitchCase())
        if (llvm::isa<clang::DefaultStmt>(one)) otherwise = label_for(one);
    Id tests = jump(otherwise != no_id ? &otherwise : &end, choice);
    // The list runs from the last case to the first.
    for (const auto* one = choice->getSwitchCaseList(); one != nullptr; one = one->getNextSwitchCase()) {
        const auto* numbered = llvm::dyn_cast<clang::CaseStmt>(one);
        if (numbered == nullptr) continue;
        const auto compared = [&](const char* op, const clang::Expr* limit) {
            const Id converted = typed(add(Kind::Cast, {expression(limit)}, limit), type);
            return typed(add(Kind::Binary, {use_of(held, {}, tested), converted}, limit, op), Type::I32);
        };
        const Id matches =
            numbered->getRHS() == nullptr
                ? compared("==", numbered->getLHS())
                : typed(add(Kind::Binary, {compared(">=", numbered->getLHS()), compared("<=", numbered->getRHS())}, one,
                            "&&"),
                        Type::I32);
        Id label = label_for(one);
        tests = add(Kind::If, {matches, jump(&label, one), tests}, one);
    }
    lines.push_back(tests);
    const Jumps around = std::exchange(jumps_, {&end, jumps_.to_next_turn});
    lines.push_back(statement(choice->getBody()));
    jumps_ = around;
    return followed_by(end, add(Kind::Block, std::move(lines), choice), choice);
}

inline Id Translator::leave(const clang::ReturnStmt* exit) {
    const clang::Expr* value = exit->getRetValue();
    // Only a use of a returned reference to a struct is refused, so that `a += b` can have its usual operator.
    if (value != nullptr && !current_.result && value->getType()->isRecordType() && value->isLValue() &&
        !has_effect(value))
        return add(Kind::Block, {left_out(value), add(Kind::Return, {}, exit)}, exit);
    if (value == nullptr || !current_.result)
        return add(Kind::Return, value != nullptr ? Ids{expression(value)} : Ids(), exit);
    const Object result = *current_.result;
    const std::vector<Leaf> leaves = leaves_of(result.type);
    if (leaves.empty()) return unsupported(exit, "a result of this type cannot be modelled");
    Ids lines;
    Ids parts;
    add_parts(value, result.type, lines, parts);
    for (std::size_t i = 0; i < leaves.size(); ++i)
        lines.push_back(
            typed(add(Kind::Assign, {use_of(result, leaves[i], value), parts[i]}, value), number_type(leaves[i].type)));
    lines.push_back(add(Kind::Return, {}, exit));
    return add(Kind::Block, std::move(lines), exit);
}

/// `no_id` if it is no jump and no label.
inline Id Translator::translate_jump(const clang::Stmt* node) {
    using llvm::dyn_cast;
    if (const auto* exit = dyn_cast<clang::ReturnStmt>(node)) return leave(exit);
    if (llvm::isa<clang::ContinueStmt>(node)) return jump(jumps_.to_next_turn, node);
    if (llvm::isa<clang::BreakStmt>(node)) return jump(jumps_.to_end, node);
    if (const auto* exit = dyn_cast<clang::GotoStmt>(node)) {
        const clang::LabelStmt* target = exit->getLabel()->getStmt();
        const bool goes_back = !sources_.isBeforeInTranslationUnit(exit->getBeginLoc(), target->getBeginLoc());
        return add({.kind = Kind::Goto, .text = goes_back ? "back" : "", .number = label_for(target)}, exit);
    }
    const auto* named = dyn_cast<clang::LabelStmt>(node);
    const auto* numbered = dyn_cast<clang::SwitchCase>(node);
    if (named == nullptr && numbered == nullptr) return no_id;
    const Id label = add({.kind = Kind::Label, .number = label_for(node)}, node);
    return add(Kind::Block, {label, statement(named != nullptr ? named->getSubStmt() : numbered->getSubStmt())}, node);
}

/// Whether it may store anything. Clang's own test takes every call of a method for a store.
inline bool Translator::has_effect(const clang::Expr* value) const {
    bool found = false;
    visit_all(value, [&](const clang::Stmt* node) {
        const auto* use = llvm::dyn_cast<clang::CallExpr>(node);
        const auto* method =
            llvm::dyn_cast_or_null<clang::CXXMethodDecl>(use != nullptr ? use->getCalleeDecl() : nullptr);
        found |= target_of(node) != nullptr ||
                 (use != nullptr && (method == nullptr || !method->isConst()) && use->HasSideEffects(context_));
    });
    return found;
}

/// A kernel does not test it, but does what its condition does.
inline Id Translator::assertion(const clang::Expr* whole) {
    const clang::Expr* condition = nullptr;
    visit_all(whole, [&](const clang::Stmt* node) {
        if (condition != nullptr) return;
        if (const auto* test = llvm::dyn_cast<clang::IfStmt>(node)) condition = test->getCond();
        if (const auto* test = llvm::dyn_cast<clang::ConditionalOperator>(node)) condition = test->getCond();
        if (const auto* test = llvm::dyn_cast<clang::BinaryOperator>(node); test != nullptr && test->isLogicalOp())
            condition = test->getLHS();
    });
    if (condition == nullptr || !has_effect(condition)) return left_out(whole);
    return add(Kind::Block, {truth(condition)}, whole);
}

inline Id Translator::declarations(const clang::DeclStmt* line) {
    Ids all;
    for (const auto* one : line->decls()) {
        const auto* declared = llvm::dyn_cast<clang::VarDecl>(one);
        if (declared == nullptr) continue;
        if (declared->hasGlobalStorage()) {
            if (const clang::Expr* value = declared->getInit()) all.push_back(left_out(value));
        } else if (const Id id = variable(declared); tree_.variables[id].table == no_id) {
            all.push_back(declaration(declared, line));
        }
    }
    // The extents of variable-length arrays.
    for (const clang::Stmt* part : line->children())
        if (llvm::none_of(line->decls(), [&](const clang::Decl* one) {
                return llvm::isa<clang::VarDecl>(one) && llvm::cast<clang::VarDecl>(one)->getInit() == part;
            }))
            all.push_back(left_out(part));
    return all.size() == 1 ? all[0] : add(Kind::Block, std::move(all), line);
}

/// A statement that cannot be modelled, but whose body may hold regions. As a loop that cannot be imported, it lets
/// them rely on nothing about what runs before or after.
inline Id Translator::enclosure(const clang::Stmt* whole, const clang::Stmt* body) {
    Ids around;
    for (const clang::Stmt* part : whole->children())
        if (part != body) append(around, mentions(part));
    const Id test = add(Kind::Unsupported, std::move(around), whole, obstacle_of(whole));
    const Jumps jumps = std::exchange(jumps_, {});
    const Ids parts = {statement(nullptr), test, statement(nullptr), statement(body)};
    jumps_ = jumps;
    return add(Kind::For, parts, whole);
}

inline Id Translator::translate_statement(const clang::Stmt* node) {
    using llvm::dyn_cast;
    if (const auto* value = dyn_cast<clang::Expr>(node)) {
        const clang::SourceLocation begin = value->getBeginLoc();
        const bool is_assertion =
            value->getType()->isVoidType() && begin.isMacroID() &&
            clang::Lexer::getImmediateMacroName(begin, sources_, context_.getLangOpts()) == "assert";
        return is_assertion ? assertion(value) : translate_expression(value);
    }
    if (const auto* one = dyn_cast<clang::ForStmt>(node); one != nullptr && !one->getConditionVariable())
        return loop(one, one->getInit(), one->getCond(), one->getInc(), one->getBody());
    previous_ = node->getBeginLoc();
    if (const auto* braces = dyn_cast<clang::CompoundStmt>(node)) return block(braces);
    promised_loops_ = 0;
    if (const auto* line = dyn_cast<clang::DeclStmt>(node)) return declarations(line);
    if (const auto* one = dyn_cast<clang::CXXTryStmt>(node)) return enclosure(one, one->getTryBlock());
    if (const auto* one = dyn_cast<clang::CXXForRangeStmt>(node)) return enclosure(one, one->getBody());
    if (const auto* one = dyn_cast<clang::WhileStmt>(node); one != nullptr && !one->getConditionVariable())
        return loop(one, nullptr, one->getCond(), nullptr, one->getBody());
    if (const auto* one = dyn_cast<clang::DoStmt>(node))
        return loop(one, nullptr, one->getCond(), nullptr, one->getBody());
    if (const auto* test = dyn_cast<clang::IfStmt>(node); test != nullptr && !test->getConditionVariable()) {
        const Id start = test->hasInitStorage() ? statement(test->getInit()) : no_id;
        const Id branching =
            add(Kind::If, {truth(test->getCond()), statement(test->getThen()), statement(test->getElse())}, test);
        return start != no_id ? add(Kind::Block, {start, branching}, test) : branching;
    }
    if (const auto* choice = dyn_cast<clang::SwitchStmt>(node)) return multiway(choice);
    if (llvm::isa<clang::NullStmt>(node)) return add(Kind::Block, {}, node);
    if (const auto* hinted = dyn_cast<clang::AttributedStmt>(node)) return statement(hinted->getSubStmt());
    const Id exit = translate_jump(node);
    return exit != no_id ? exit : unsupported(node, obstacle_of(node));
}

/// OpenMP's `private` leaves the variable itself as it was.
inline Id Translator::with_private_copies(const clang::Stmt* node) {
    Ids lines;
    std::map<const clang::VarDecl*, Id> originals;
    for (const auto& entry : openmp_.copies_in(node, previous_)) {
        const Id original = originals[entry.first] = variable(entry.first);
        CVariable copy = tree_.variables[original];
        copy.is_static = false;
        CNode line{.kind = Kind::Declare, .number = std::ssize(tree_.variables), .range = copy.range};
        if (entry.second)
            line.children = {
                typed(add({.kind = Kind::Variable, .number = original}, node), number_type(entry.first->getType()))};
        tree_.variables.push_back(std::move(copy));
        private_copies_.emplace_back(variables_[entry.first] = line.number, node);
        lines.push_back(add(std::move(line), nullptr));
    }
    lines.push_back(translate_statement(node));
    for (const auto& entry : originals) variables_[entry.first] = entry.second;
    return lines.size() == 1 ? lines[0] : add(Kind::Block, std::move(lines), node);
}

inline Id Translator::statement(const clang::Stmt* node) {
    if (node == nullptr) return add(Kind::Block, {}, nullptr);
    if (depth_ == limits::expression_depth / 2) return unsupported(node, "this nests too deeply to be imported");
    ++depth_;
    const Id id = llvm::isa<clang::Expr>(node) ? translate_statement(node) : with_private_copies(node);
    --depth_;
    // The extent in a type is translated where the type is used.
    if (previous_.isValid() && node->getEndLoc().isValid() && precedes(previous_, node->getEndLoc()))
        previous_ = node->getEndLoc();
    statements_.emplace_back(node, id);
    return id;
}

}  // namespace polyc::import
