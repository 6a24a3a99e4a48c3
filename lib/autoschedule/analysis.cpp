#include "autoschedule/analysis.h"

#include <limits>
#include <numeric>

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "ir/types/atomics.h"
#include "schedule/bundles.h"
#include "schedule/instances.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {

using Role = ir::Variable::Role;

namespace {

/// The write to a tile has no stamp, and runs where it stands.
Set runs_before(const schedule::Instance& a, const schedule::Instance& b) {
    if (!a.stamp().empty() && !b.stamp().empty()) return comes_first(a, b);
    const Inames& loops = a.instruction().inames;
    std::vector<Expr> time = mapped(Inames(loops.begin(), std::ranges::mismatch(loops, b.instruction().inames).in1),
                                    [](const auto& loop) { return ir::variable(loop); });
    const auto time_of = [&](const schedule::Instance& one) {
        std::vector<Expr> own = one.own(time);
        own.push_back(ir::integer(static_cast<std::int64_t>(one.access().instruction)));
        return own;
    };
    return schedule::precedes(time_of(a), time_of(b), !a.access().is_write && b.access().is_write);
}

/// What is written twice is computed once. Subscripts are left out, since most of their arithmetic leaves the loops.
/// But a lookup in a table by data counts with its subscript, since each thread takes a cell of its own each time.
double count_operations(const ir::Kernel& kernel, const Instruction& instruction) {
    constexpr double lookup = 6;
    constexpr std::size_t most_compared = 256;
    std::vector<Expr> seen;
    const std::function<double(const Expr&)> count_in = [&](const Expr& node) -> double {
        const bool is_lookup = node->op == Op::Element && kernel.variable(node->name).role == Role::Table &&
                               !all_of(node->args, ir::is_affine);
        if ((node->op == Op::Element && !is_lookup) || node->args.empty()) return 0;
        if (any_of(seen, [&](const Expr& known) { return known->size == node->size && same(known, node); })) return 0;
        if (seen.size() < most_compared) seen.push_back(node);
        double sum = is_lookup ? lookup : cost_of_operation(node);
        for (const auto& argument : node->args) sum += count_in(argument);
        return sum;
    };
    // A sum's addition is fused with its term's last product.
    double count = instruction.kind == Instruction::Kind::Update ? 0.25 : 1;
    for (const auto& list : {instruction.values, instruction.predicates})
        for (const auto& value : list) count += count_in(inline_rules(value));
    return count;
}

/// As `first <= k < last and 0 <= k < count` is. One bound alone only places a loop, and a split gives it a length.
bool is_one_of_many_rows(const ir::Kernel& kernel, const Instruction& member, const std::string& iname) {
    return member.bounds.size() > 1 && !kernel.inames.at(iname).length &&
           !loops_moving_range(kernel, member, iname).empty();
}

}  // namespace

double cost_of_operation(const Expr& node) {
    static const NameSet single = {"abs", "ceil", "floor", "fma", "isinf", "isnan", "rint", "trunc"};
    if (node->op != Op::Call) return node->op == Op::Divide ? 8 : 0.75;
    return single.contains(node->name) ? 1 : node->name.starts_with("fast_") ? 3 : 10;
}

Set in_same_iteration(const Inames& loops) {
    Conjunction ties;
    for (const auto& loop : loops) ties.push_back(equal(Affine::name(loop + "'a"), Affine::name(loop + "'b")));
    return ties;
}

Analysis::Analysis(const Draft& draft, Span span)
    : kernel_(std::make_shared<const ir::Kernel>(draft.typed())),
      span_(span),
      calls_(draft.calls()),
      sizes_(draft.typical_sizes()),
      size_bounds_(draft.size_bounds()),
      divisors_(kernel_->parameter_divisors(gpu_vector_bytes)),
      accesses_(std::make_shared<const ir::AccessesByVariable>(accesses_by_variable(*kernel_))) {
    for (const auto& entry : *accesses_) find_dependences(entry.first);
    for (std::size_t index = span.first; index < span.end; ++index) {
        estimate_trips(index);
        operations_[index] = count_operations(*kernel_, instruction(index));
        std::vector<ir::Access>& arrays = arrays_[index];
        for (const auto& access : accesses_of(*kernel_, index)) {
            const ir::Variable& variable = kernel_->variable(access.expr->name);
            const auto repeats = [&](const ir::Access& other) {
                return other.is_write == access.is_write && same(other.expr, access.expr);
            };
            if (variable.role != Role::Table && (variable.is_array || !variable.shape.empty()) &&
                !any_of(arrays, repeats))
                arrays.push_back(access);
        }
    }
}

Analysis Analysis::within(Span span) const {
    Analysis part;
    part.divisors_ = divisors_;
    std::tie(part.kernel_, part.span_, part.calls_, part.sizes_, part.size_bounds_, part.accesses_,
             part.ragged_loops_) = std::tie(kernel_, span, calls_, sizes_, size_bounds_, accesses_, ragged_loops_);
    for (const auto& dependence : dependences_)
        if (span.has(dependence.first) && span.has(dependence.second)) part.dependences_.push_back(dependence);
    for (std::size_t i = span.first; i < span.end; ++i) {
        part.trips_[i] = trips_.at(i);
        part.arrays_[i] = arrays_.at(i);
        part.operations_[i] = operations_.at(i);
    }
    return part;
}

Analysis Analysis::with_followers(const std::string& loop, const Inames& followers) const {
    Analysis linear = *this;
    for (auto& [index, trips] : linear.trips_) {
        for (const auto& follower : followers) {
            if (!trips.contains(follower) || !trips.contains(loop)) continue;
            trips[follower] = 1;
            for (const auto& access : array_accesses(index)) {
                if (const Movement& own = movement(access, follower); own.stride > linear.stride(access, loop))
                    linear.movements_[{access.expr, index, loop}] = own;
                linear.movements_[{access.expr, index, follower}] = {};
            }
        }
    }
    return linear;
}

void Analysis::find_dependences(const std::string& variable) {
    std::vector<schedule::Instance> firsts;
    std::vector<schedule::Instance> seconds;
    if (!any_of(accesses_->at(variable), [](const ir::Access& access) { return access.is_write; })) return;
    const std::vector<ir::Access> accesses = schedule::bundled(accesses_->at(variable));
    for (const auto& access : accesses) {
        if (!span_.has(access.instruction)) continue;
        append(firsts, schedule::Instance::stamped(*kernel_, *accesses_, access, "'a"));
        append(seconds, schedule::Instance::stamped(*kernel_, *accesses_, access, "'b"));
    }
    const bool is_accumulator = kernel_->variable(variable).role == Role::Accumulator;
    const Set context = kernel_->context();
    for (const auto& a : firsts) {
        AnalysisBudget::check();
        for (const auto& b : seconds) {
            const ir::Access& first = a.access();
            const ir::Access& second = b.access();
            if ((!first.is_write && !second.is_write) ||
                schedule::plainly_differ(first.expr->args, second.expr->args) ||
                schedule::plainly_differ(first.expr->version, second.expr->version) ||
                (is_accumulator && (first.instruction == second.instruction || second.is_write)) ||
                updates_commute(*kernel_, variable, a.instruction(), b.instruction()))
                continue;
            const Set pairs = schedule::may_agree(a.version(), b.version()) &
                              schedule::may_agree(a.indices(), b.indices()) & a.set() & b.set() & context &
                              runs_before(a, b);
            if (!pairs.is_empty())
                dependences_.push_back({first.instruction, second.instruction, variable,
                                        first.is_write && !second.is_write,
                                        pairs.onto(std::not_fn(schedule::picks_member))});
        }
    }
}

Set Analysis::typical_points(std::size_t index) const {
    Set points = instruction(index).domain.relaxed();
    for (const auto& [name, size] : sizes_) points = points & Set{equal(Affine::name(name), Affine::number(size))};
    return points;
}

Set around_middle(const Set& points, const std::string& iname, const Interval& range) {
    if (!range.low || !range.high) return points;
    const std::int64_t middle = std::midpoint(*range.low, *range.high);
    // One step further, in case the loop has a stride.
    return points & between(middle, Affine::name(iname), middle + 1);
}

/// Each loop's length is taken in the middle of the loops around it.
void Analysis::estimate_trips(std::size_t index) {
    const ir::Instruction& own = instruction(index);
    if (index > span_.first && instruction(index - 1).inames == own.inames &&
        instruction(index - 1).domain.is_plainly_same(own.domain)) {
        trips_[index] = trips_.at(index - 1);
        return;
    }
    auto& trips = trips_[index];
    Set points = typical_points(index);
    for (const auto& iname : own.inames) {
        const Interval range = points.range(Affine::name(iname));
        // Sizes that bound all rows together say little of one.
        if (!range.low || !range.high || is_one_of_many_rows(*kernel_, own, iname)) {
            if (!ragged_loops_.contains(iname))
                ragged_loops_[iname] = guess_ragged_loop(*kernel_, *accesses_, own, iname, sizes_, trips);
            trips[iname] = finds_one_value(iname) ? 1 : ragged_loops_.at(iname).trips;
            continue;
        }
        if (finds_one_value(iname)) {
            trips[iname] = 1;
            continue;
        }
        trips[iname] = static_cast<double>(*range.high) - static_cast<double>(*range.low) + 1;
        points = around_middle(points, iname, range);
    }
}

Inames Analysis::loops_in(Span span, const Inames& outer) const {
    Inames loops;
    for (std::size_t i = span.first; i < span.end; ++i)
        for (const auto& iname : instruction(i).inames)
            if (!contains(outer, iname)) add_once(loops, iname);
    return loops;
}

bool Analysis::holds_within(const Dependence& dependence, const Inames& outer) const {
    const auto [answer, is_new] = dependence.answers->try_emplace(join(outer));
    if (is_new) answer->second = !(dependence.pairs & in_same_iteration(outer)).is_empty();
    return answer->second;
}

bool Analysis::crosses(const Dependence& dependence, const Inames& outer, const std::string& from,
                       const std::string& to) const {
    const auto [answer, is_new] = dependence.answers->try_emplace(cat("{};{};{}", join(outer), from, to));
    if (is_new)
        answer->second = !(dependence.pairs & in_same_iteration(outer))
                              .implies({equal(Affine::name(from + "'a"), Affine::name(to + "'b"))});
    return answer->second;
}

bool Analysis::carries(const std::string& loop, const Dependence& dependence) const {
    const Inames& nest = instruction(dependence.first).inames;
    const Instruction& second = instruction(dependence.second);
    if (!contains(nest, loop) || !second.has_iname(loop)) return false;
    const Inames outer = filtered(Inames(nest.begin(), std::ranges::find(nest, loop)),
                                  [&](const std::string& other) { return second.has_iname(other); });
    return crosses(dependence, outer, loop, loop);
}

bool Analysis::carries(const std::string& loop) const {
    return any_of(dependences_, [&](const Dependence& dependence) { return carries(loop, dependence); });
}

const RaggedLoop* Analysis::as_ragged(const std::string& iname) const {
    const auto found = ragged_loops_.find(iname);
    return found == ragged_loops_.end() ? nullptr : &found->second;
}

bool Analysis::can_outlive_launch(const std::string& variable, const Inames& outer) const {
    if (!kernel_->variable(variable).is_temporary()) return true;
    const auto is_bounded_by_it = [&](const ir::Access& access) {
        return instruction(access.instruction).has_bound(variable);
    };
    const auto has_one_copy = [&](const ir::Access& access) {
        // A privatized temporary has a cell for each iteration of these loops.
        const auto& cell = access.expr->args;
        const std::vector<Expr> copies(cell.end() - static_cast<int>(kernel_->variable(variable).temporary().copy_axes),
                                       cell.end());
        const auto is_copied = [&](const std::string& name) {
            return any_of(copies, [&](const Expr& index) { return variables_in(index).contains(name); });
        };
        return all_of(schedule::Instance(*kernel_, access, "").version(), [&](const Expr& component) {
            return all_of(variables_in(component), [&](const std::string& name) {
                return kernel_->is_parameter(name) || contains(outer, name) || is_copied(name);
            });
        });
    };
    const auto& accesses = accesses_->at(variable);
    // A write that nothing reads has a lifetime of its own, and so has a read that never happens.
    const auto passes_no_value = [&](const ir::Access& access) {
        const auto& lifetime = access.expr->version;
        return !lifetime.empty() && lifetime[0]->op == Op::Integer && all_of(accesses, [&](const ir::Access& other) {
            return other.is_write == access.is_write ||
                   (!other.expr->version.empty() && !same(other.expr->version[0], lifetime[0]));
        });
    };
    return kernel_->variable(variable).role != Role::Accumulator && !any_of(accesses, is_bounded_by_it) &&
           all_of(accesses, [&](const ir::Access& access) { return has_one_copy(access) || passes_no_value(access); });
}

double Analysis::trips(Span span, const std::string& iname) const {
    double most = 1;
    for (std::size_t i = span.first; i < span.end; ++i)
        if (instruction(i).has_iname(iname)) most = std::max(most, trips(i, iname));
    return most;
}

double Analysis::points(std::size_t index, const Inames& outer) const {
    double points = 1;
    for (const auto& loop : instruction(index).inames) points *= contains(outer, loop) ? 1 : trips(index, loop);
    return points;
}

double Analysis::array_bytes(const std::string& array) const {
    const ir::Variable& variable = kernel_->variable(array);
    auto bytes = static_cast<double>(size_of(known_type(variable.type)));
    for (const auto& extent : variable.shape) {
        const auto length = extent && !variable.is_temporary() ? evaluate(extent, sizes_) : std::nullopt;
        if (!length) return std::numeric_limits<double>::infinity();
        bytes *= static_cast<double>(*length);
    }
    return bytes;
}

Stride Analysis::stride(const ir::Access& access, const std::string& iname) const {
    return movement(access, iname).stride;
}

double Analysis::step(const ir::Access& access, const std::string& iname) const {
    return movement(access, iname).cells;
}

const Analysis::Movement& Analysis::movement(const ir::Access& access, const std::string& iname) const {
    const auto [known, is_new] = movements_.try_emplace({access.expr, access.instruction, iname});
    if (is_new) known->second = find_movement(access, iname);
    return known->second;
}

Analysis::Movement Analysis::find_movement(const ir::Access& access, const std::string& iname) const {
    constexpr double far = std::numeric_limits<double>::infinity();
    constexpr std::int64_t steps = 32;
    // Neighbouring cells lie along the last axis, unless the call's strides say otherwise, as in column order.
    const auto& strides = kernel_->variable(access.expr->name).argument().strides;
    const auto unit =
        std::find_if(strides.rbegin(), strides.rend(), [](const Expr& one) { return is_integer(one, 1); });
    const std::ptrdiff_t later_axes = unit == strides.rend() ? 0 : unit - strides.rbegin();
    const auto& shape = kernel_->variable(access.expr->name).shape;
    Movement movement;
    for (const auto& subscript : access.expr->args) {
        // Data that stay the same along the loop only say where it starts.
        bool follows_data = false;
        const Expr index = rewrite(inline_rules(subscript), [&](const Expr& node) {
            if (const RaggedLoop* ragged = node->op == Op::Variable ? as_ragged(node->name) : nullptr)
                follows_data = follows_data || ragged->starts_with.contains(iname);
            const bool is_bound = node->op == Op::Variable && instruction(access.instruction).has_bound(node->name);
            if (node->op != Op::Element && !is_bound) return node;
            follows_data = follows_data || loops_behind(*kernel_, node).contains(iname);
            return ir::integer(0);
        });
        const NameSet names = variables_in(index);
        if ((follows_data || (!is_index(index) && names.contains(iname))) &&
            instruction(access.instruction).has_iname(iname))
            return {Stride::Scattered, far};
        if (!names.contains(iname)) continue;
        ir::Values values = sizes_;
        for (const auto& name : names) values.try_emplace(name, 2 * steps);
        const std::int64_t before = evaluate(index, values).value_or(0);
        values[iname] += steps;
        const std::int64_t distance = std::abs(evaluate(index, values).value_or(0) - before);
        if (distance < steps / 4) continue;
        const std::ptrdiff_t later = &access.expr->args.back() - &subscript;
        double cells = static_cast<double>(distance) / steps;
        for (auto extent = shape.end() - later; later != later_axes && extent != shape.end(); ++extent) {
            const auto length = *extent && strides.empty() ? evaluate(*extent, sizes_) : std::nullopt;
            cells *= length ? static_cast<double>(std::max<std::int64_t>(*length, 1)) : far;
        }
        movement.cells += later < later_axes ? far : cells;
        movement.stride =
            std::max(movement.stride, distance > 2 * steps || later != later_axes ? Stride::Scattered : Stride::Unit);
    }
    return movement;
}

std::int64_t Analysis::divisor(const Expr& index, std::int64_t limit) const {
    return known_divisor(index, limit, divisors_);
}

std::int64_t Analysis::cell_bytes(const ir::Access& access) const {
    return static_cast<std::int64_t>(size_of(known_type(kernel_->variable(access.expr->name).type)));
}

}  // namespace polyc::autoschedule
