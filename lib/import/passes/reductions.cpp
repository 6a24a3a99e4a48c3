#include "import/passes/accumulations.h"
#include "import/passes/dependences.h"
#include "import/passes/passes.h"
#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"

namespace polyc::import {
namespace {

/// One of the statements on the way from a loop down to an accumulation, and the body that it is in.
struct Step {
    Body* body;
    Body::iterator statement;
};
/// From the loop to the accumulation, both included.
using Path = std::vector<Step>;

/// Takes one accumulation out of one loop. The loops between them stay around it, as copies.
class Extraction {
  public:
    Extraction(Program& program, const Path& path, Accumulation accumulation, const Set& around)
        : program_(program),
          path_(path),
          loop_(*path.front().statement),
          sum_(std::move(accumulation)),
          around_(around) {}

    bool run() {
        if (!all_of(sum_.target->args, ir::is_affine) || variables_in(sum_.target).contains(loop_.iname)) return false;
        gather_term();
        if (has_node(sum_.term, [&](const Expr& node) { return same(node, sum_.target); })) return false;
        const std::optional<bool> goes_after = find_side();
        const std::map<std::string, Expr> domains = sunk_domains();
        if (!goes_after || !stays_in_bounds(domains)) return false;
        move_out(domains, *goes_after);
        return true;
    }

  private:
    /// Puts the conditions on the way into the term, and the values of the scalars that the iteration sets for it.
    void gather_term() {
        for_each_statement(program_.body, [&](const Statement& statement) {
            if (statement.target) ++writers_[statement.target->name];
            for (const Expr& expr : {statement.target, statement.value})
                if (expr) visit(expr, [&](const Expr& node) { ++mentions_[node->name]; });
        });
        for (const auto& inner : path_.back().statement->body) own_.insert(&inner);
        own_.insert(&*path_.back().statement);
        for (std::size_t depth = path_.size() - 1; depth > 0; --depth) {
            const auto& [body, statement] = path_[depth];
            for (auto earlier = std::make_reverse_iterator(statement); earlier != body->rend(); ++earlier)
                substitute_scalar(*earlier);
            const Statement& parent = *path_[depth - 1].statement;
            feeding_.insert(&parent);
            if (parent.kind == Statement::Kind::Loop && depth > 1) inner_.insert(inner_.begin(), parent.iname);
            if (parent.kind != Statement::Kind::If) continue;
            const Expr condition = body == &parent.body ? parent.value : negation(parent.value);
            // A flag may say whether the target is there at all.
            if (program_.has_only_parameters(condition) && ir::is_affine_condition(condition)) {
                guard_ = ir::conjunction({condition, guard_});
                around_ = around_ & ir::may_be(condition, true);
                continue;
            }
            sum_.term = make(Op::Select, {condition, sum_.term, neutral_term(program_, sum_)});
        }
    }

    void substitute_scalar(const Statement& assignment) {
        if (!assignment.target || !assignment.target->args.empty()) return;
        const std::string& name = assignment.target->name;
        const Variable& scalar = program_.variables.at(name);
        if (scalar.role != Variable::Role::Temporary || writers_[name] != 1 || !has_element(sum_.term, name)) return;
        if (any_of(program_.loops, [&](const auto& loop) { return variables_in(loop.second.domain).contains(name); }))
            return;
        // A reduction is too dear to be done twice, and a longer formula reads better with its names.
        constexpr std::uint32_t largest_term = 200;
        if ((has_node(assignment.value, Op::Reduce) && mentions_[name] > 2) ||
            sum_.term->size + assignment.value->size > largest_term)
            return;
        const Expr value = as_type(program_, assignment.value, scalar.type);
        sum_.term = rewrite(sum_.term, [&](const Expr& node) {
            if (node->op != Op::Element || node->name != name) return node;
            // A literal would adapt to what it meets.
            return scalar.type == Type::F32 || names_read(program_, value).size() + variables_in(value).size() > 0
                       ? value
                       : cast(value, scalar.type);
        });
        substituted_.insert(name);
        feeding_.insert(&assignment);
    }

    static bool has_element(const Expr& expr, const std::string& name) {
        return (expr->op == Op::Element && expr->name == name) ||
               any_of(expr->args, [&](const Expr& arg) { return has_element(arg, name); });
    }

    /// Whether the reduction can go after the loop, or else before it.
    std::optional<bool> find_side() const {
        const std::vector<Access> all = accesses_in(program_, loop_, around_ & program_.context);
        bool may_follow = true;
        bool may_precede = true;
        for (const auto& moved : all) {
            const bool is_own = own_.contains(moved.statement);
            if (!is_own && (!feeding_.contains(moved.statement) || moved.is_write)) continue;
            if (substituted_.contains(moved.cell->name)) continue;
            for (const auto& other : all) {
                if (other.cell->name != moved.cell->name || (!moved.is_write && !other.is_write)) continue;
                const bool is_within_it = own_.contains(other.statement);
                if (is_within_it && same(moved.cell, sum_.target) && same(other.cell, sum_.target)) continue;
                const Set pairs = conflicts(moved, other);
                if (pairs.is_empty()) continue;
                if (is_within_it) return std::nullopt;
                may_follow = may_follow && (pairs & ordered(moved, other, true)).is_empty();
                may_precede = may_precede && (pairs & ordered(moved, other, false)).is_empty();
                if (!may_follow && !may_precede) return std::nullopt;
            }
        }
        return may_follow;
    }

    /// The domains of the inner loops and of the loop itself, once that is innermost.
    std::map<std::string, Expr> sunk_domains() const {
        std::map<std::string, Expr> domains = {{loop_.iname, program_.loops.at(loop_.iname).domain}};
        Set all = program_.points_of(loop_.iname);
        bool depends = false;
        for (const auto& iname : inner_) {
            domains[iname] = program_.loops.at(iname).domain;
            depends = depends || variables_in(domains[iname]).contains(loop_.iname);
            all = all & program_.points_of(iname);
        }
        if (!depends) return domains;
        std::vector<std::string> order = inner_;
        order.push_back(loop_.iname);
        for (auto iname = order.rbegin(); iname != order.rend(); ++iname) {
            const Set outer = all.without({*iname}).simplified();
            domains[*iname] = ir::to_expr(all.simplified().given(outer));
            all = outer;
        }
        // What is left says at which sizes there are any points.
        domains[order[0]] = ir::to_expr((ir::may_be(domains[order[0]], true) & all).simplified());
        return domains;
    }

    /// The target is now touched even where the loop is empty.
    bool stays_in_bounds(const std::map<std::string, Expr>& domains) const {
        Set points = around_ & program_.context;
        for (const auto& iname : inner_) points = points & ir::may_be(domains.at(iname), true);
        const auto& shape = program_.variables.at(sum_.target->name).shape;
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
            if (!(points & ir::may_be(is_within(sum_.target->args[axis], shape[axis]), false)).is_empty()) return false;
        return true;
    }

    /// Removes the assignment that gives the target its value before `position`, if it can be done there instead.
    Expr take_start(Body& body, Body::iterator position) const {
        NameSet written;
        while (position != body.begin()) {
            --position;
            if (position->target && same(position->target, sum_.target)) {
                if (any_of(names_read(program_, *position), [&](const auto& name) { return written.contains(name); }))
                    break;
                Expr start = as_type(program_, position->value, program_.variables.at(sum_.target->name).type);
                if (sum_.compares && start->op != Op::Float) break;
                body.erase(position);
                return start;
            }
            for (const auto& access : accesses_in(program_, *position)) {
                if (access.cell->name == sum_.target->name) return sum_.target;
                if (access.is_write) written.insert(access.cell->name);
            }
        }
        return sum_.target;
    }

    void move_out(std::map<std::string, Expr> domains, bool goes_after) {
        visit(sum_.term, [&](const Expr& node) {
            if (node->op == Op::List)
                for (const auto& iname : node->args) domains[iname->name] = program_.loops.at(iname->name).domain;
        });
        ir::Substitution copies;
        for (const auto& entry : domains) copies[entry.first] = ir::variable(program_.fresh(entry.first));
        for (const auto& [iname, domain] : domains) {
            const Expr counter = program_.loops.at(iname).counter;
            program_.loops[copies.at(iname)->name] = {substitute(domain, copies),
                                                      counter ? substitute(counter, copies) : nullptr};
        }
        sum_.target = substitute(sum_.target, copies);
        sum_.term = substitute(sum_.term, copies);
        const bool nests = sum_.term->op == Op::Reduce && sum_.term->name == sum_.reduction;
        std::vector<Expr> reduced = {copies.at(loop_.iname)};
        if (nests) append(reduced, sum_.term->args[0]->args);
        Expr total = ir::make({.op = Op::Reduce,
                               .name = sum_.reduction,
                               .args = {make(Op::List, reduced), nests ? sum_.term->args[1] : sum_.term}});

        const Location where = path_.back().statement->where;
        path_.back().body->erase(path_.back().statement);
        Body& body = *path_.front().body;
        const auto position = goes_after ? std::next(path_.front().statement) : path_.front().statement;
        const Expr start = inner_.empty() && guard_->op == Op::Boolean ? take_start(body, position) : sum_.target;
        Body made;
        if (combined(program_, sum_, start, total)->op == Op::Select) {
            const Expr held = ir::element(program_.add_temporary(
                cat("{}_{}", base_name(sum_.target->name), sum_.reduction), type_of(program_, total), where));
            made.push_back({.target = held, .value = total, .where = where});
            total = held;
        }
        made.push_back({.target = sum_.target, .value = combined(program_, sum_, start, total), .where = where});
        for (auto iname = inner_.rbegin(); iname != inner_.rend(); ++iname)
            made = Body{
                {.kind = Statement::Kind::Loop, .iname = copies.at(*iname)->name, .body = made, .where = loop_.where}};
        if (guard_->op != Op::Boolean)
            made = Body{{.kind = Statement::Kind::If, .value = guard_, .body = made, .where = where}};
        body.splice(position, made);
    }

    Program& program_;
    const Path& path_;
    const Statement& loop_;
    Accumulation sum_;
    Set around_;
    Expr guard_ = ir::boolean(true);
    std::vector<std::string> inner_;
    std::set<const Statement*> own_;
    std::set<const Statement*> feeding_;  ///< Those whose reads the reduction repeats.
    NameSet substituted_;
    std::map<std::string, int> writers_;
    std::map<std::string, int> mentions_;
};

class Search {
  public:
    explicit Search(Program& program) : program_(program) {}

    /// Forms one reduction, in an innermost loop that has one.
    bool extract_one(Body& body, const Set& around) {
        for (auto statement = body.begin(); statement != body.end(); ++statement) {
            if (statement->kind == Statement::Kind::If &&
                (extract_one(statement->body, around & ir::may_be(statement->value, true)) ||
                 extract_one(statement->otherwise, around & ir::may_be(statement->value, false))))
                return true;
            if (statement->kind != Statement::Kind::Loop || exhausted_.contains(statement->iname)) continue;
            Path path = {{&body, statement}};
            if (extract_one(statement->body, around & program_.points_of(statement->iname)) ||
                extract_below(path, around))
                return true;
            exhausted_.insert(statement->iname);
        }
        return false;
    }

  private:
    bool extract_below(Path& path, const Set& around) {
        Statement& parent = *path.back().statement;
        // A reduction cannot end on data.
        if (parent.kind == Statement::Kind::Loop && parent.value) return false;
        for (Body* body : {&parent.body, &parent.otherwise}) {
            for (auto statement = body->begin(); statement != body->end(); ++statement) {
                path.push_back({body, statement});
                const auto accumulation = as_accumulation(program_, *statement);
                if (accumulation && Extraction(program_, path, *accumulation, around).run()) return true;
                if (extract_below(path, around)) return true;
                path.pop_back();
            }
        }
        return false;
    }

    Program& program_;
    NameSet exhausted_;
};

}  // namespace

void form_reductions(Program& program) {
    for (Search search(program); search.extract_one(program.body, {});) remove_unused(program);
    // What adds to a cell that is not affine cannot be a reduction, but needs no order either.
    for_each_statement(program.body, [&](Statement& statement) {
        if (!statement.target || all_of(statement.target->args, ir::is_affine)) return;
        const auto accumulation = as_accumulation(program, statement);
        statement.is_atomic = accumulation && accumulation->reduction == "sum";
    });
}

}  // namespace polyc::import
