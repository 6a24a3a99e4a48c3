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
    ExtremeFinder(Program& program, Statement& loop, const Statement& test)
        : program_(program), loop_(loop), test_(test), turn_(program, loop) {}

    /// What takes the test's place, after the loop. Empty if it is not of this kind.
    Body run() {
        if (!read_test() || !is_alone()) return {};
        const Expr iname = ir::variable(loop_.iname);
        const Set points = program_.points_of(loop_.iname);
        const bool takes_last = comparison_->op == Op::LessEqual || comparison_->op == Op::GreaterEqual;
        // Of equal values the reduction takes the lowest index, and -1 stands for none.
        const ir::Bounds ends = ir::bounds_of(points, loop_.iname);
        if (!ends.low || !ends.high || (takes_last && guard_->op != Op::Boolean)) return {};
        const auto as_value = [&](const Expr& index) {
            return rewrite(ir::simplify(index), [&](const Expr& node) {
                if (node->op != Op::Variable || !program_.variables.contains(node->name)) return node;
                return as_type(program_, program_.is_parameter(node->name) ? node : ir::element(node->name), Type::I64);
            });
        };
        const Expr first = points.implies({at_most(Affine(), Affine::name(loop_.iname))}) ? ir::integer(0) : ends.low;
        const Expr rank = as_value(takes_last ? ends.high - iname : iname - first);
        const bool is_wide = program_.loops.at(loop_.iname).is_wide;
        const Expr found = ir::element(
            program_.add_temporary(base_name(loop_.iname) + "_best", is_wide ? Type::I64 : Type::I32, test_.where));
        const Expr winner = as_type(program_, takes_last ? as_value(ends.high) - found : found + as_value(first),
                                    type_of(program_, found));

        const Expr own = ir::variable(program_.fresh(loop_.iname));
        const Loop& whole = program_.loops.at(loop_.iname);
        program_.loops[own->name] = {substitute(whole.domain, {{loop_.iname, own}}),
                                     whole.counter ? substitute(whole.counter, {{loop_.iname, own}}) : nullptr};
        const Expr term =
            guard_->op == Op::Boolean
                ? key_
                : make(Op::Select,
                       {guard_, key_, neutral_term(program_, {nullptr, key_, wants_most_ ? "max" : "min"})});
        const Expr search = ir::make({.op = Op::Reduce,
                                      .name = wants_most_ ? "argmax" : "argmin",
                                      .args = {make(Op::List, {iname}), term, rank}});

        const Expr held = ir::element(program_.add_temporary("candidate", type_of(program_, key_), test_.where));
        Body replay = {{.kind = Statement::Kind::If, .value = comparison_, .body = assignments_, .where = test_.where}};
        rewrite_all(replay, [&](const Expr& node) { return same(node, key_) ? held : node; });
        replay.push_front({.target = held, .value = key_, .where = test_.where});
        if (guard_->op != Op::Boolean)
            replay = Body{{.kind = Statement::Kind::If, .value = guard_, .body = replay, .where = test_.where}};
        rewrite_all(replay, [&](const Expr& node) { return same(node, iname) ? winner : node; });
        // Its other subscripts may be in bounds only where the loop has turns.
        const Expr has_turns = program_.bounds_of(loop_.iname).empty()
                                   ? ir::to_expr(points.without({loop_.iname}).simplified())
                                   : ir::boolean(true);
        return {{.target = found, .value = substitute(search, {{loop_.iname, own}}), .where = test_.where},
                {.kind = Statement::Kind::If,
                 .value = ir::conjunction({has_turns, make(Op::GreaterEqual, {found, ir::integer(0)})}),
                 .body = replay,
                 .where = test_.where}};
    }

  private:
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
            if (!value || variables_in(one.target).contains(loop_.iname) || !all_of(one.target->args, ir::is_affine))
                return false;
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
            return node->op == Op::List && any_of(node->args, [&](const Expr& inner) {
                       return variables_in(program_.loops.at(inner->name).domain).contains(loop_.iname);
                   });
        };
        return !reads_target(key_) && !variables_in(best).contains(loop_.iname) && keeps_key(best) &&
               type_of(program_, key_) != Type::Bool && !has_node(test_.value, moves_with_turn) &&
               !has_node(comparison_, moves_with_turn) && !has_node(guard_, moves_with_turn) &&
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
               !any_of(program_.bounds_of(loop_.iname),
                       [&](const std::string& bound) { return targets_.contains(bound); });
    }

    Program& program_;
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

void find_in(Program& program, Body& body) {
    for (auto loop = body.begin(); loop != body.end(); ++loop) {
        find_in(program, loop->body);
        find_in(program, loop->otherwise);
        if (loop->kind != Statement::Kind::Loop || loop->value) continue;
        for (auto test = loop->body.begin(); test != loop->body.end();) {
            Body made = test->kind == Statement::Kind::If ? ExtremeFinder(program, *loop, *test).run() : Body();
            test = made.empty() ? std::next(test) : loop->body.erase(test);
            body.splice(std::next(loop), made);
        }
    }
}

}  // namespace

void find_extremes(Program& program) {
    find_in(program, program.body);
    remove_unused(program);
}

}  // namespace polyc::import
