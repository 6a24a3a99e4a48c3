// `if (x[i] > best) { best = x[i]; where = i; }` has the effect of its last turn that passes. An `argmax` finds that
// turn, and the `if` then runs for it alone.

#include "import/passes/accumulations.h"
#include "import/passes/passes.h"
#include "import/passes/turn_values.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

class ExtremeFinder {
  public:
    /// `nest` has the loops to search, outermost first. Each holds only the next, and `loop` is the last.
    ExtremeFinder(Program& program, std::vector<std::string> nest, Statement& loop, const Statement& test)
        : program_(program), nest_(std::move(nest)), loop_(loop), test_(test), turn_(program, loop) {}

    /// What takes the test's place, after the loops. Empty if it is not of this kind.
    Body run() {
        if (!read_test() || !is_alone() || (takes_last() && guard_->op != Op::Boolean) || !measure_loops()) return {};
        const bool is_wide = nest_.size() > 1 || program_.loops.at(loop_.iname).is_wide;
        const Expr found = ir::element(
            program_.add_temporary(base_name(loop_.iname) + "_best", is_wide ? Type::I64 : Type::I32, test_.where));
        const Expr search = search_for_rank();

        const Expr held = ir::element(program_.add_temporary("candidate", type_of(program_, key_), test_.where));
        Body replay = {{.kind = Statement::Kind::If, .value = comparison_, .body = assignments_, .where = test_.where}};
        rewrite_all(replay, [&](const Expr& node) { return same(node, key_) ? held : node; });
        replay.push_front({.target = held, .value = key_, .where = test_.where});
        if (guard_->op != Op::Boolean)
            replay = Body{{.kind = Statement::Kind::If, .value = guard_, .body = replay, .where = test_.where}};
        const ir::Substitution winner = turn_with_rank(found);
        rewrite_all(replay, [&](const Expr& node) {
            return node->op == Op::Variable && winner.contains(node->name) ? winner.at(node->name) : node;
        });
        // Its other subscripts may be in bounds only where the loops have turns.
        std::vector<Expr> conditions;
        for (const auto& iname : nest_)
            if (program_.bounds_of(iname).empty())
                conditions.push_back(ir::to_expr(program_.points_of(iname).without({iname}).simplified()));
        conditions.push_back(make(Op::GreaterEqual, {found, ir::integer(0)}));
        return {
            {.target = found, .value = search, .where = test_.where},
            {.kind = Statement::Kind::If, .value = ir::conjunction(conditions), .body = replay, .where = test_.where}};
    }

  private:
    bool takes_last() const { return comparison_->op == Op::LessEqual || comparison_->op == Op::GreaterEqual; }

    bool moves(const Expr& expr) const {
        return any_of(variables_in(expr), [&](const std::string& name) { return contains(nest_, name); });
    }

    Expr as_value(const Expr& index) const {
        return rewrite(ir::simplify(index), [&](const Expr& node) {
            if (node->op != Op::Variable || !program_.variables.contains(node->name)) return node;
            return as_type(program_, program_.is_parameter(node->name) ? node : ir::element(node->name), Type::I64);
        });
    }

    /// False unless the turns fill a box, in which they can be numbered.
    bool measure_loops() {
        for (const auto& iname : nest_) {
            const Set points = program_.points_of(iname);
            ir::Bounds& ends = ends_[iname] = ir::bounds_of(points, iname);
            if (!ends.low || !ends.high || moves(ends.low) || moves(ends.high) ||
                any_of(nest_, [&](const std::string& other) { return other != iname && points.involves(other); }))
                return false;
            // A rank that is the iname itself shows `polyc cc` that the winner is in the loop's range.
            Set with_outer = points;
            for (const auto& name : points.names())
                if (program_.loops.contains(name)) with_outer = with_outer & program_.points_of(name);
            if (with_outer.implies({at_most(Affine(), Affine::name(iname))})) ends.low = ir::integer(0);
        }
        return true;
    }

    Expr length_of(const std::string& iname) const {
        return as_value(ends_.at(iname).high - ends_.at(iname).low + ir::integer(1));
    }

    /// Of equal values the reduction takes the lowest rank, and -1 stands for none.
    Expr search_for_rank() {
        Expr rank;
        ir::Substitution own;
        std::vector<Expr> inames;
        for (const auto& iname : nest_) {
            const Expr value = ir::variable(iname);
            const Expr digit = as_value(takes_last() ? ends_.at(iname).high - value : value - ends_.at(iname).low);
            rank = rank ? cast(rank, Type::I64) * length_of(iname) + digit : digit;
            inames.push_back(value);
            own[iname] = ir::variable(program_.fresh(iname));
            const Loop whole = program_.loops.at(iname);
            program_.loops[own[iname]->name] = {substitute(whole.domain, own),
                                                whole.counter ? substitute(whole.counter, own) : nullptr};
        }
        const Expr term =
            guard_->op == Op::Boolean
                ? key_
                : make(Op::Select,
                       {guard_, key_, neutral_term(program_, {nullptr, key_, wants_most_ ? "max" : "min"})});
        return substitute(ir::make({.op = Op::Reduce,
                                    .name = wants_most_ ? "argmax" : "argmin",
                                    .args = {make(Op::List, inames), term, rank}}),
                          own);
    }

    ir::Substitution turn_with_rank(Expr rank) const {
        ir::Substitution turn;
        for (auto iname = nest_.rbegin(); iname != nest_.rend(); ++iname) {
            const Expr digit = *iname == nest_[0] ? rank : make(Op::Modulo, {rank, length_of(*iname)});
            const ir::Bounds& ends = ends_.at(*iname);
            turn[*iname] = as_type(program_, takes_last() ? as_value(ends.high) - digit : digit + as_value(ends.low),
                                   program_.loops.at(*iname).is_wide ? Type::I64 : Type::I32);
            rank = make(Op::FloorDivide, {rank, length_of(*iname)});
        }
        return turn;
    }

    /// Whether a turn that passes leaves `best` equal to its key.
    bool keeps_key(const Expr& best) const {
        const Expr after = rewrite(best, [&](const Expr& node) {
            for (const Statement& one : assignments_)
                if (same(node, one.target) && type_of(program_, one.value) == type_of(program_, node)) return one.value;
            return node;
        });
        const auto tidy = [](const Expr& expr) { return ir::simplify_subscripts(expr); };
        return same(tidy(after), tidy(key_));
    }

    bool read_test() {
        if (test_.kind != Statement::Kind::If || !test_.otherwise.empty()) return false;
        for (const Statement& one : test_.body) {
            const Expr value = one.target ? turn_.formula_for(one.value, test_) : nullptr;
            if (!value || moves(one.target) || !all_of(one.target->args, ir::is_affine)) return false;
            assignments_.push_back({.target = one.target, .value = value, .where = one.where});
            targets_.insert(one.target->name);
        }
        comparison_ = turn_.formula_for(test_.value, test_, targets_);
        if (!comparison_) return false;
        if (comparison_->op == Op::And) {
            guard_ = comparison_->args[0];
            comparison_ = comparison_->args[1];
        }
        const auto reads_target = [&](const Expr& expr) {
            return any_of(names_read(program_, expr), [&](const std::string& name) { return targets_.contains(name); });
        };
        if (comparison_->op < Op::Less || comparison_->op > Op::GreaterEqual || reads_target(guard_)) return false;
        const std::size_t side = reads_target(comparison_->args[0]) ? 1 : 0;
        key_ = comparison_->args[side];
        wants_most_ = (comparison_->op == Op::Greater || comparison_->op == Op::GreaterEqual) == (side == 0);
        const Expr& best = comparison_->args[1 - side];
        const auto moves_with_turn = [&](const Expr& node) {
            return node->op == Op::List &&
                   any_of(node->args, [&](const Expr& inner) { return moves(program_.loops.at(inner->name).domain); });
        };
        return !reads_target(key_) && !moves(best) && keeps_key(best) && type_of(program_, key_) != Type::Bool &&
               !has_node(test_.value, moves_with_turn) && !has_node(comparison_, moves_with_turn) &&
               !has_node(guard_, moves_with_turn) &&
               !any_of(assignments_, [&](const Statement& one) { return has_node(one.value, moves_with_turn); });
    }

    /// Whether nothing else in the loop uses what it sets.
    bool is_alone() const {
        return all_of(loop_.body,
                      [&](const Statement& other) {
                          return &other == &test_ || !any_of(accesses_in(program_, other), [&](const Access& access) {
                              return targets_.contains(access.cell->name);
                          });
                      }) &&
               !any_of(nest_, [&](const std::string& iname) {
                   return any_of(program_.bounds_of(iname),
                                 [&](const std::string& bound) { return targets_.contains(bound); });
               });
    }

    Program& program_;
    std::vector<std::string> nest_;
    std::map<std::string, ir::Bounds> ends_;
    Statement& loop_;
    const Statement& test_;
    const TurnValues turn_;
    Body assignments_;
    NameSet targets_;
    Expr comparison_;
    Expr guard_ = ir::boolean(true);
    Expr key_;
    bool wants_most_ = true;
};

bool is_counted_loop(const Statement& statement) {
    return statement.kind == Statement::Kind::Loop && !statement.value;
}

/// Replaces the tests in the body of `loop` by searches over `nest`, which go after `place`.
void take_tests(Program& program, const std::vector<std::string>& nest, Statement& loop, Body& body,
                Body::iterator place) {
    for (auto test = loop.body.begin(); test != loop.body.end();) {
        Body made = test->kind == Statement::Kind::If ? ExtremeFinder(program, nest, loop, *test).run() : Body();
        test = made.empty() ? std::next(test) : loop.body.erase(test);
        body.splice(std::next(place), made);
    }
}

void find_in(Program& program, Body& body) {
    for (auto loop = body.begin(); loop != body.end(); ++loop) {
        std::vector<std::string> nest = {loop->iname};
        Statement* innermost = &*loop;
        while (is_counted_loop(*innermost) && innermost->body.size() == 1 && is_counted_loop(innermost->body.front())) {
            innermost = &innermost->body.front();
            nest.push_back(innermost->iname);
        }
        if (nest.size() > 1) take_tests(program, nest, *innermost, body, loop);
        find_in(program, loop->body);
        find_in(program, loop->otherwise);
        if (is_counted_loop(*loop)) take_tests(program, {loop->iname}, *loop, body, loop);
    }
}

}  // namespace

void find_extremes(Program& program) {
    find_in(program, program.body);
    remove_unused(program);
}

}  // namespace polyc::import
