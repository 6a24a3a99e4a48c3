#include <utility>

#include "domain/budget.h"
#include "import/lowering/lowering.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using Kind = CNode::Kind;

void push_children(const CTree& tree, const CNode& block, std::vector<const CNode*>& pending) {
    for (std::size_t i = block.children.size(); i > 0; --i) pending.push_back(&tree.child(block, i - 1));
}

bool ends_with_label(const CTree& tree, const CNode& block) {
    return !block.children.empty() && tree.node(block.children.back()).kind == Kind::Label;
}

/// On how many paths the statement after this one is lowered, or at least so many that it is too many.
std::size_t ways_through(const CTree& tree, const CNode& node) {
    constexpr std::size_t many = 1000;
    if (label_of(node) != no_id) return 0;
    if (open_jumps(tree, node).empty() || node.kind == Kind::For) return 1;
    if (node.kind == Kind::If) return ways_through(tree, tree.child(node, 1)) + ways_through(tree, tree.child(node, 2));
    std::size_t ways = 1;
    for (const Id line : node.children) ways = std::min(ways * ways_through(tree, tree.node(line)), many);
    const Ids own = labels_in(tree, node);
    walk(tree, node, false, [&](const CNode& inner) { ways += own.contains(label_of(inner)) ? 1 : 0; });
    return ways;
}

}  // namespace

/// A kernel has no jumps. So a statement that may jump takes those that it may skip into its arms, where a jump only
/// has to leave them out.
void Lowering::sequence(Nodes statements) {
    std::reverse(statements.begin(), statements.end());
    while (!statements.empty()) {
        const CNode& node = *statements.back();
        statements.pop_back();
        located_at(at(node), [&] {
            switch (node.kind) {
                case Kind::Label: return;
                case Kind::Block:
                    if (!ends_with_label(tree_, node)) return push_children(tree_, node, statements);
                    [[fallthrough]];
                case Kind::If: return fork(node, take_skippable(node, statements));
                case Kind::Comma:
                case Kind::Region: return push_children(tree_, node, statements);
                case Kind::Return:
                    if (!node.children.empty())
                        with_targets(node, [&] {
                            frame_.result.empty() ? discard(child(node, 0))
                                                  : store({frame_.result}, value(child(node, 0)), at(node));
                        });
                    [[fallthrough]];
                case Kind::Goto: return jump(node, statements);
                case Kind::For: {
                    const Nodes rest = take_skippable(node, statements);
                    sequence({&child(node, 0)});
                    return with_targets(node, [&] { follow_exits(loop(node), 0, rest); });
                }
                case Kind::Declare: return declare(node);
                default: return with_targets(node, [&] { discard(node); });
            }
        });
    }
}

/// Copies of `rest` keep their conditions affine, but multiply. Past a few, a flag says which jump was taken.
void Lowering::fork(const CNode& node, const Nodes& rest) {
    constexpr std::size_t most_copies = 4;
    const auto lower_before = [&](const Nodes& after) {
        if (node.kind == Kind::If) return conditional(node, after);
        Nodes lines = mapped(node.children, [&](Id line) { return &tree_.node(line); });
        append(lines, after);
        sequence(std::move(lines));
    };
    const std::size_t copies =
        copies_ *
        (rest.empty() || rest[0]->kind == Kind::Label ? 1 : std::max<std::size_t>(ways_through(tree_, node), 1));
    if (copies <= most_copies) {
        const std::size_t around = std::exchange(copies_, copies);
        lower_before(rest);
        copies_ = around;
        return;
    }
    Exits exits{.flag = program_.add_temporary("jumped", Type::I32, at(node)), .is_loop = false};
    escaped_.insert(exits.flag);
    store({exits.flag}, integer_value(0), at(node));
    Exits* const around = std::exchange(exits_, &exits);
    lower_before({});
    exits_ = around;
    follow_exits(exits, 0, rest);
}

/// Takes the statements up to the last label that `node` can reach, also by way of others among them.
Lowering::Nodes Lowering::take_skippable(const CNode& node, Nodes& pending) const {
    Nodes taken;
    for (Ids open = open_jumps(tree_, node); !open.empty() && !pending.empty(); pending.pop_back()) {
        taken.push_back(pending.back());
        for (const Id label : labels_in(tree_, *pending.back())) open.erase(label);
        open.merge(open_jumps(tree_, *pending.back()));
    }
    return taken;
}

void Lowering::jump(const CNode& node, Nodes& pending) {
    if (node.text == "back") refuse(at(node), "a 'goto' that goes back cannot be modelled; write a loop");
    const Id label = label_of(node);
    while (label != end_of_function && !pending.empty()) {
        const CNode& next = *pending.back();
        pending.pop_back();
        if (next.kind == Kind::Label && next.number == label) return;
        if (next.kind == Kind::Declare) declare(next, true);
        if (next.kind == Kind::Block) {
            push_children(tree_, next, pending);
        } else if (labels_in(tree_, next).contains(label)) {
            if (next.kind != Kind::If) refuse(at(node), "a jump into a loop cannot be modelled");
            pending.push_back(&child(next, labels_in(tree_, child(next, 1)).contains(label) ? 1 : 2));
        }
    }
    pending.clear();
    if (exits_ != nullptr) return leave_loop(node);
    if (label != end_of_function || (callers_.size() == 1 && region_.kind == Kind::Region))
        refuse(at(node),
               "a jump that leaves the region, or goes from one arm of an 'if' to the other, cannot be modelled");
}

/// Whether it ends the program, or gives memory to a pointer that outlives the kernel.
bool Lowering::is_left_to_c(const CNode& arm) const {
    if (arm.kind == Kind::Block) return any_of(arm.children, [&](Id line) { return is_left_to_c(tree_.node(line)); });
    if (arm.kind == Kind::Call) return arm.number == no_id && contains(split("exit abort _Exit", ' '), arm.text);
    return lasting_pointers_.contains(variable_changed(tree_, arm)) && arm.kind == Kind::Assign &&
           child(arm, 1).kind == Kind::Reshape && child(child(arm, 1), 0).kind == Kind::Call;
}

void Lowering::conditional(const CNode& node, const Nodes& rest) {
    with_targets(child(node, 0), [&] {
        Expr condition = arithmetic_.condition(value(child(node, 0)));
        // Each launch checks that it would not take such an arm.
        for (const bool holds : {true, false})
            if (condition->op != Op::Boolean && is_left_to_c(child(node, holds ? 1 : 2)) &&
                ir::is_affine_condition(condition) &&
                arithmetic_.require(holds ? negation(condition) : condition, arithmetic_.known))
                condition = ir::boolean(!holds);
        branch(condition, node, [&](bool holds) {
            Nodes arm = {&child(node, holds ? 1 : 2)};
            append(arm, rest);
            sequence(std::move(arm));
        });
    });
}

/// Goes on after a loop, from where each of its jumps leads.
void Lowering::follow_exits(const Exits& exits, std::size_t first, const Nodes& rest) {
    if (first == exits.jumps.size()) return sequence(rest);
    const CNode& exit = *exits.jumps[first];
    if (exit.kind == Kind::For) return follow_exits(exits, first + 1, rest);
    const Expr is_taken = make(Op::Equal, {ir::element(exits.flag), ir::integer(static_cast<std::int64_t>(first) + 1)});
    branch(is_taken, exit, [&](bool holds) {
        if (!holds) return follow_exits(exits, first + 1, rest);
        Nodes pending(rest.rbegin(), rest.rend());
        jump(exit, pending);
        sequence({pending.rbegin(), pending.rend()});
    });
}

void Lowering::declare(const CNode& node, bool is_skipped) {
    const Id id = node.number;
    if (node.text == "struct" || (is_skipped && !c_variable(id).obstacle.empty())) return;
    const CVariable& variable = usable_variable(id, at(node));
    const bool has_value = !node.children.empty() && !is_skipped;
    // What a region declares for the code after it is an argument already.
    const bool is_new = frame_.declared.insert(id).second &&
                        !(callers_.size() == 1 && used_outside_.contains(id) && bindings_.contains(id));
    if (variable.is_pointer) {
        if (is_new) bindings_[id] = {.which = program_.add_temporary(variable.name + "_array", Type::I32, at(node))};
        Binding& bound = bindings_.at(id);
        bound.rows.reset();
        if (has_value) return assign_pointer(bound, id, child(node, 0));
        return store({bound.which}, integer_value(no_id), at(node));
    }
    if (variable.pointer_axes > 0) refuse(at(node), "a local array of pointers cannot be modelled");
    std::vector<Expr> shape = shape_of(variable);
    if (is_new || !same(shape, program_.variables.at(bindings_.at(id).place.name).shape)) {
        const std::string name = program_.add_temporary(variable.name, variable.type, at(node));
        program_.variables.at(name).shape = std::move(shape);
        if (addressed_inside_.contains(id)) escaped_.insert(name);
        if (!addressed_inside_.contains(id) && !assigned_inside_.contains(id)) constants_.insert(name);
        bindings_[id] = {{name}};
    }
    const std::string name = bindings_.at(id).place.name;
    if (variable.extents.empty()) {
        emit({.target = ir::element(name), .where = at(node)});
        values_.erase(name);
    }
    if (!has_value) return;
    with_targets(node, [&] {
        variable.extents.empty() ? store({name}, value(child(node, 0)), at(node))
                                 : initialize_array(name, child(node, 0));
    });
}

void Lowering::initialize_array(const std::string& name, const CNode& list) {
    const Variable array = program_.variables.at(name);
    std::int64_t cells = 1;
    for (const auto& extent : array.shape) cells = checked_multiply(cells, extent->integer);
    const bool has_gaps = std::ssize(list.children) != cells;
    if (has_gaps) {
        std::vector<Expr> inames;
        for (const auto& extent : array.shape) {
            const Expr& iname = inames.emplace_back(ir::variable(program_.fresh(base_name(name) + "_cell")));
            program_.loops[iname->name] = {is_within(iname, extent)};
        }
        Statement fill{.target = ir::element(name, inames, at(list)),
                       .value = converted_literal(ir::integer(0), array.type),
                       .where = at(list)};
        for (auto iname = inames.rbegin(); iname != inames.rend(); ++iname)
            fill = {.kind = Statement::Kind::Loop, .iname = (*iname)->name, .body = {fill}, .where = at(list)};
        emit(std::move(fill));
    }
    for (const Id id : list.children) {
        const CNode& item = tree_.node(id);
        Place target{name, array.shape};
        std::int64_t rest = item.number;
        for (std::size_t axis = array.shape.size(); axis > 0; rest /= array.shape[--axis]->integer)
            target.subscripts[axis - 1] = ir::integer(rest % array.shape[axis - 1]->integer);
        const Value first = value(child(item, 0));
        if (!has_gaps || !same(first.expr, converted_literal(ir::integer(0), array.type)))
            store(target, first, at(item));
    }
}

Body Lowering::collect(const Location& where, const std::function<void()>& lower) {
    if (++depth_ >= limits::nesting) refuse(where, cat("loops and conditions nest more than {} deep", limits::nesting));
    Body body;
    Body* const around = std::exchange(output_, &body);
    lower();
    output_ = around;
    --depth_;
    return body;
}

void Lowering::branch(const Expr& test, const CNode& node, const std::function<void(bool)>& lower_arm) {
    const Expr condition = arithmetic_.decided(test);
    if (condition->op == Op::Boolean) return lower_arm(condition->integer != 0);
    const Set known = arithmetic_.known;
    const Values before = values_;
    const auto arm = [&](bool holds) {
        arithmetic_.known = known & ir::may_be(condition, holds);
        return collect(at(node), [&] { lower_arm(holds); });
    };
    Body body = arm(true);
    const bool first_has_left = std::exchange(has_left_, false);
    Values if_true = std::exchange(values_, before);
    Body otherwise = arm(false);
    arithmetic_.known = known;

    // What an arm that leaves the loop knows does not reach the next turn.
    if (first_has_left) if_true = values_;
    if (has_left_) values_ = if_true;
    has_left_ = has_left_ && first_has_left;
    for (const auto& [name, if_false] : std::exchange(values_, {})) {
        const auto other = if_true.find(name);
        if (other == if_true.end()) continue;
        if (other->second.expr == if_false.expr && other->second.index == if_false.index) {
            values_[name] = if_false;
        } else if (Value either = arithmetic_.select(condition, other->second, if_false); either.index) {
            either.expr = ir::element(name);
            values_[name] = either;
        }
    }
    if (body.empty() && otherwise.empty()) return;
    emit({.kind = Statement::Kind::If,
          .value = condition,
          .body = std::move(body),
          .otherwise = std::move(otherwise),
          .where = at(node)});
}

void Lowering::emit(Statement statement) {
    AnalysisBudget::check();
    if (++statement_count_ > limits::instructions)
        refuse(statement.where, cat("this grows past the limit of {} instructions", limits::instructions));
    output_->push_back(std::move(statement));
}

void Lowering::store(const Place& place, const Value& value, const Location& where) {
    const Variable variable = program_.variables.at(place.name);
    if (variable.role == Variable::Role::Table) refuse(where, cat("'{}' is constant", base_name(place.name)));
    Value stored = arithmetic_.convert(value, variable.type);
    const bool is_tracked = place.subscripts.empty() && !escaped_.contains(place.name);
    // The subscripts that use `k = row[i] * n + j` must still show their rows.
    const auto scales_data = [&](const Expr& node) {
        const auto is_size = [&](const Expr& side) {
            return has_node(side, Op::Variable) && program_.has_only_parameters(side);
        };
        return node->op == Op::Multiply && has_node(node, Op::Element) && any_of(node->args, is_size);
    };
    constexpr std::uint32_t largest_form = 40;
    const bool keeps_form =
        is_tracked && !stored.index && has_node(stored.expr, scales_data) && stored.expr->size < largest_form &&
        (variable.type == Type::I32 || variable.type == Type::I64 || variable.type == Type::U64) &&
        is_exact_sum(program_, stored.expr) && size_of(type_of(program_, stored.expr)) <= size_of(variable.type) &&
        !names_read(program_, stored.expr).contains(place.name);
    if (keeps_form)
        stored.expr = rewrite_terms(program_, stored.expr, [&](const Expr& data) {
            if (data->op == Op::Element && data->args.empty() && constants_.contains(data->name)) return data;
            const std::string held =
                program_.add_temporary(base_name(place.name) + "_part", type_of(program_, data), where);
            emit({.target = ir::element(held), .value = data, .where = where});
            constants_.insert(held);
            return ir::element(held);
        });
    emit({.target = ir::element(place.name, place.subscripts, where),
          .value = for_conversion_to(program_, stored.expr, variable.type),
          .where = where});
    if (!place.subscripts.empty()) return;
    values_.erase(place.name);
    if (!keeps_form) stored.expr = ir::element(place.name, {}, where);
    if (is_tracked && (stored.index || keeps_form)) values_[place.name] = arithmetic_.named(stored, place.name);
}

/// Keeps a value from the statements that follow.
Value Lowering::hold(const std::string& like, const Value& value, const Location& where) {
    const Place held{program_.add_temporary(like, value.type, where)};
    store(held, value, where);
    return read(held, where);
}

Lowering::Snapshot Lowering::snapshot() const {
    return {values_,
            arithmetic_.known,
            arithmetic_.loops,
            program_.context,
            program_.assumptions,
            output_,
            output_->size(),
            frame_,
            exits_,
            callers_,
            step_in_test_,
            depth_,
            open_splits_,
            copies_,
            statement_count_};
}

void Lowering::restore(Snapshot earlier) {
    values_ = std::move(earlier.values);
    arithmetic_.known = earlier.known;
    arithmetic_.loops = earlier.loops;
    copies_ = earlier.copies;
    program_.context = earlier.context;
    program_.assumptions = std::move(earlier.assumptions);
    output_ = earlier.output;
    output_->resize(earlier.output_size);
    frame_ = std::move(earlier.frame);
    exits_ = earlier.exits;
    has_left_ = false;
    callers_ = std::move(earlier.callers);
    step_in_test_ = earlier.step_in_test;
    depth_ = earlier.depth;
    open_splits_ = earlier.open_splits;
    statement_count_ = earlier.statement_count;
}

}  // namespace polyc::import
