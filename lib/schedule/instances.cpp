#include "schedule/instances.h"

#include <limits>

#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::schedule {
namespace {

using Kind = ir::Instruction::Kind;

bool are_constants(const Expr& a, const Expr& b) {
    return a->op == Op::Integer && b->op == Op::Integer;
}

Affine affine_time(const Expr& component) {
    const auto value = to_affine(component);
    if (!value) fail_internal(cat("the time '{}' is not affine", to_string(component)));
    return *value;
}

/// The cell of the tile that a copy fills or stores.
Expr tile_cell(const ir::Instruction& copy) {
    if (copy.assignment().stored_buffer.empty()) return copy.targets[0];
    Expr cell;
    visit(copy.values[0], [&](const Expr& node) {
        if (node->op == Op::Element && node->name == copy.assignment().stored_buffer) cell = node;
    });
    if (!cell) fail_internal(cat("'{}' does not read the buffer that it stores", copy.id));
    return cell;
}

/// Where two promises do not keep their accesses apart.
Set promises_may_agree(const Expr& a, const Expr& b) {
    const auto is_same_loop = [](const Expr& one, const Expr& other) { return one->name == other->name; };
    if (!std::is_permutation(a->args.begin() + 1, a->args.end(), b->args.begin() + 1, b->args.end(), is_same_loop))
        return {};
    Set unpromised = may_agree({a->args[0]}, {b->args[0]});
    for (std::size_t i = 1; i < a->args.size(); ++i)
        for (std::size_t j = 1; j < b->args.size(); ++j)
            if (is_same_loop(a->args[i], b->args[j]))
                unpromised = unpromised | may_be(make(Op::NotEqual, {a->args[i]->args[0], b->args[j]->args[0]}), true);
    return unpromised;
}

}  // namespace

std::size_t shared_loops(const ir::Instruction& a, const ir::Instruction& b) {
    std::size_t count = 0;
    while (count < a.inames.size() && count < b.inames.size() && same(a.stamp.time[2 * count], b.stamp.time[2 * count]))
        ++count;
    return count;
}

Expr promise(const Expr& iteration, const OuterLoops& outer, const std::string& all_loops) {
    std::vector<Expr> parts = {iteration};
    for (const auto& [name, value] : outer)
        parts.push_back(ir::make({.op = Op::Keyword, .name = name, .args = {value}}));
    return ir::make({.op = Op::List, .name = all_loops, .args = std::move(parts)});
}

Expr stamp_iname(std::size_t depth) {
    return ir::variable(cat("@{}", depth));
}

Instance::Instance(const ir::Kernel& kernel, const ir::Access& access, std::string suffix)
    : kernel_(&kernel),
      access_(&access),
      source_(&instruction()),
      suffix_(std::move(suffix)),
      set_(own(access.domain)) {
    stamp_ = own(instruction().stamp.time);
    for (const auto& condition : instruction().stamp.conditions) set_ = set_ & may_be(own(condition), true);
}

std::vector<Instance> Instance::stamped(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses,
                                        const ir::Access& access, const std::string& suffix) {
    Instance plain(kernel, access, suffix);
    if (!plain.stamp_.empty() || kernel.variable(access.expr->name).role == ir::Variable::Role::Derived) return {plain};
    if (tile_cell(plain.instruction())->name == access.expr->name) {
        if (const Kind kind = plain.instruction().kind; kind != Kind::Assign) {
            // The steps of a copied reduction come in their order, and before whatever reads its result.
            plain.stamp_ = {ir::integer(kind == Kind::Start ? -3 : kind == Kind::Update ? -2 : -1)};
            return {plain};
        }
        // A buffer is filled before all of its uses, and stored after them.
        plain.stamp_ = {ir::integer(access.is_write ? -1 : std::numeric_limits<std::int32_t>::max())};
        return {plain};
    }
    // Follows the copies, each to the uses of its tile, until it reaches an instruction of the user's.
    std::vector<Instance> found;
    const std::function<void(const Instance&, Instance)> follow = [&](const Instance& copy, Instance so_far) {
        const Expr cell = tile_cell(copy.instruction());
        const bool is_buffer = kernel.variable(cell->name).role == ir::Variable::Role::Buffer;
        const bool is_store = !copy.instruction().assignment().stored_buffer.empty();
        if (is_buffer) so_far.buffered_[cell->name] = copy.own(cell->version);
        for (const auto& use : accesses.at(cell->name)) {
            const ir::Instruction& user = kernel.instructions[use.instruction];
            if ((use.is_write ? !is_buffer : is_store) || (user.stamp.empty() && tile_cell(user)->name == cell->name))
                continue;
            const Instance served(kernel, use, copy.suffix_ + "u");
            Instance linked = so_far;
            linked.set_ = so_far.set_ & served.set_ & may_agree(copy.own(cell->version), served.version());
            if (served.stamp_.empty()) {
                follow(served, std::move(linked));
            } else if (!linked.set_.is_empty()) {
                linked.stamp_ = served.stamp_;
                linked.source_ = served.source_;
                found.push_back(std::move(linked));
            }
        }
    };
    follow(plain, plain);
    return found;
}

Set Instance::apart_from(const Instance& other) const {
    Set apart;
    for (const auto& [buffer, version] : buffered_)
        if (other.buffered_.contains(buffer)) apart = apart & must_differ(version, other.buffered_.at(buffer));
    return apart;
}

std::string Instance::own_name(const std::string& name) const {
    return kernel_->is_parameter(name) ? name : name + suffix_;
}

Expr Instance::own(const Expr& expr) const {
    return rewrite(expr, [&](const Expr& node) {
        if (node->op != Op::Variable) return node;
        if (node->name[0] != '@') return ir::variable(own_name(node->name));
        // An instance with no stamp leaves the version open.
        const std::size_t component = 2 * std::stoul(node->name.substr(1)) + 1;
        return component < stamp_.size() ? stamp_[component] : ir::variable(node->name + suffix_);
    });
}

std::vector<Expr> Instance::own(const std::vector<Expr>& exprs) const {
    return mapped(exprs, [&](const auto& expr) { return own(expr); });
}

Set Instance::own(const Set& set) const {
    return set.renamed([&](const std::string& name) { return own_name(name); });
}

bool plainly_differ(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i)
        if (are_constants(a[i], b[i]) && a[i]->integer != b[i]->integer) return true;
    return false;
}

Set may_agree(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    if (plainly_differ(a, b)) return Set::empty();
    Conjunction simple;
    Set with_cases;
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
        if (are_constants(a[i], b[i])) continue;
        if (is_promise(a[i]) || is_promise(b[i])) {
            if (a[i]->op == b[i]->op) with_cases = with_cases & promises_may_agree(a[i], b[i]);
        } else if (const auto difference = to_affine(make(Op::Subtract, {a[i], b[i]}))) {
            simple.push_back({*difference, true});
        } else {
            with_cases = with_cases & may_be(make(Op::Equal, {a[i], b[i]}), true);
        }
    }
    return simple.empty() ? with_cases : Set(simple) & with_cases;
}

Set must_differ(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    if (plainly_differ(a, b)) return {};
    Set differ = Set::empty();
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i)
        if (!same(a[i], b[i])) differ = differ | to_set(make(Op::NotEqual, {a[i], b[i]})).value_or(Set::empty());
    return differ;
}

std::vector<Precedence> ways_to_precede(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    std::vector<Precedence> ways;
    Conjunction tied;
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
        if (are_constants(a[i], b[i])) {
            if (a[i]->integer < b[i]->integer) ways.push_back({tied, i});
            if (a[i]->integer != b[i]->integer) break;
            continue;
        }
        const Affine first = affine_time(a[i]);
        const Affine second = affine_time(b[i]);
        tied.push_back(less(first, second));
        ways.push_back({tied, i});
        tied.back() = equal(first, second);
    }
    return ways;
}

Set precedes(const std::vector<Expr>& a, const std::vector<Expr>& b, bool or_ties) {
    Set result = or_ties ? may_agree(a, b) : Set::empty();
    for (const auto& way : ways_to_precede(a, b)) result = result | way.holds;
    return result;
}

Set comes_first(const Instance& a, const Instance& b) {
    return precedes(a.stamp(), b.stamp(), !a.access().is_write && b.access().is_write);
}

Example::Example(const ir::Kernel& kernel, const Set& points) {
    std::vector<std::string> others;
    for (const auto& name : points.names()) (kernel.is_parameter(name) ? parameters_ : others).push_back(name);
    std::sort(parameters_.begin(), parameters_.end());
    std::vector<std::string> order = parameters_;
    append(order, others);
    values_ = points.sample(order);
}

std::int64_t Example::value(const Expr& expr) const {
    ir::Values values = values_;
    for (const auto& name : variables_in(expr)) values.try_emplace(name, 0);
    return evaluate(expr, values).value_or(0);
}

std::string Example::iteration(const Instance& instance) const {
    const auto& inames = instance.source().stamp.inames;
    std::vector<std::string> parts;
    for (std::size_t depth = 0; depth < inames.size() && 2 * depth + 1 < instance.stamp().size(); ++depth)
        parts.push_back(cat("{}={}", inames[depth], value(instance.stamp()[2 * depth + 1])));
    std::string user = parts.empty() ? cat("'{}'", instance.source().id) : cat("iteration {}", join(parts));
    if (&instance.source() == &instance.instruction()) return user;
    return cat("the copy into '{}' for {}", instance.instruction().targets[0]->name, user);
}

std::string Example::cell(const std::string& array, const std::vector<Expr>& indices) const {
    if (indices.empty()) return array;
    return cat("{}[{}]", array,
               join(indices, ",", [&](const Expr& index) { return is_affine(index) ? cat("{}", value(index)) : "?"; }));
}

std::string Example::sizes() const {
    if (parameters_.empty()) return "";
    return cat(" (with {})",
               join(parameters_, ", ", [&](const std::string& name) { return cat("{}={}", name, values_.at(name)); }));
}

}  // namespace polyc::schedule
