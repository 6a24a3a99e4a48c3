#include "ir/kernel.h"

#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/limits.h"

namespace polyc::ir {
namespace {

template <class Enum, std::size_t count>
using Spelling = std::array<std::pair<Enum, std::string_view>, count>;

constexpr Spelling<AddressSpace, 4> space_names = {{{AddressSpace::Automatic, "auto"},
                                                    {AddressSpace::Private, "private"},
                                                    {AddressSpace::Local, "local"},
                                                    {AddressSpace::Global, "global"}}};
constexpr Spelling<Reduction, 6> reduction_names = {{{Reduction::Sum, "sum"},
                                                     {Reduction::Product, "product"},
                                                     {Reduction::Min, "min"},
                                                     {Reduction::Max, "max"},
                                                     {Reduction::ArgMin, "argmin"},
                                                     {Reduction::ArgMax, "argmax"}}};

template <class Enum, std::size_t count>
std::optional<Enum> find_name(const Spelling<Enum, count>& names, std::string_view name) {
    for (const auto& [value, known] : names)
        if (known == name) return value;
    return std::nullopt;
}

template <class Enum, std::size_t count>
std::string_view name_of(const Spelling<Enum, count>& names, Enum value) {
    for (const auto& [known, name] : names)
        if (known == value) return name;
    fail_internal("a table of names lacks a row");
}

const std::vector<std::pair<std::string, Tag>>& tag_names() {
    using Kind = Tag::Kind;
    static const std::vector<std::pair<std::string, Tag>> names = {
        {"", {}},
        {"for", {Kind::For}},
        {"ord", {Kind::For}},
        {"unr_hint", {Kind::For}},
        {"g.0", {Kind::Block, 0}},
        {"g.1", {Kind::Block, 1}},
        {"g.2", {Kind::Block, 2}},
        {"l.0", {Kind::Thread, 0}},
        {"l.1", {Kind::Thread, 1}},
        {"l.2", {Kind::Thread, 2}},
        {"l.auto", {Kind::AnyThread}},
        {"unr", {Kind::Unroll}},
        {"ilp", {Kind::Ilp}},
        {"ilp.unr", {Kind::Ilp}},
        {"ilp.seq", {Kind::Ilp}},
        {"vec", {Kind::Vector}},
        {"mma", {Kind::TensorCores, static_cast<int>(TensorCoreForm::Best)}},
        {"mma.sync", {Kind::TensorCores, static_cast<int>(TensorCoreForm::Warps)}},
        {"wgmma", {Kind::TensorCores, static_cast<int>(TensorCoreForm::Groups)}},
    };
    return names;
}

template <class IsTaken>
std::string first_free(const std::string& base, IsTaken is_taken) {
    std::string name = base;
    for (int number = 0; is_taken(name); ++number) name = cat("{}_{}", base, number);
    return name;
}

}  // namespace

std::string_view to_string(AddressSpace space) {
    return name_of(space_names, space);
}

std::optional<AddressSpace> parse_address_space(std::string_view name) {
    return find_name(space_names, name);
}

std::string_view to_string(Reduction reduction) {
    return name_of(reduction_names, reduction);
}

Op operator_of(Reduction reduction) {
    switch (reduction) {
        case Reduction::Sum: return Op::Add;
        case Reduction::Product: return Op::Multiply;
        case Reduction::Min:
        case Reduction::ArgMin: return Op::Minimum;
        case Reduction::Max:
        case Reduction::ArgMax: return Op::Maximum;
    }
    fail_internal("an unknown reduction");
}

std::optional<Reduction> parse_reduction(std::string_view name) {
    return find_name(reduction_names, name);
}

std::string to_string(const Tag& tag) {
    for (const auto& [name, known] : tag_names())
        if (known == tag) return name;
    return "";
}

Tag parse_tag(const std::string& text) {
    for (const auto& [name, tag] : tag_names())
        if (name == text) return tag;
    Refusal({}, cat("there is no tag '{}'", text))
        .suggest(text, split("g.0 g.1 g.2 l.0 l.1 l.2 l.auto unr ilp vec for", ' '))
        .help("the tags are g.0 to g.2, l.0 to l.2, l.auto, unr, ilp, vec and for")
        .raise();
}

void Variable::rewrite_sizes(const std::function<Expr(const Expr&)>& rewriter) {
    const auto replace = [&](Expr& size) { size = size ? rewriter(size) : size; };
    for (auto& extent : shape) replace(extent);
    if (!payload.holds<ArgumentFacts>()) return;
    ArgumentFacts& facts = edit_argument();
    for (auto& stride : facts.strides) replace(stride);
    replace(facts.start);
    replace(facts.formula);
}

Expr Variable::offset(const std::vector<Expr>& indices) const {
    const auto& strides = argument().strides;
    const auto& batch_lengths = argument().batch_lengths;
    std::vector<Expr> digits = indices;
    for (auto length = batch_lengths.rbegin(); length != batch_lengths.rend(); ++length) {
        digits.insert(digits.begin() + 1, make(Op::Modulo, {digits[0], *length}));
        digits[0] = make(Op::FloorDivide, {digits[0], *length});
    }
    Expr sum = argument().start ? argument().start : integer(0);
    for (std::size_t axis = 0; axis < digits.size(); ++axis)
        sum = strides.empty() ? sum * shape[axis] + digits[axis] : sum + digits[axis] * strides[axis];
    return sum;
}

bool Instruction::writes(const std::string& name) const {
    return any_of(targets, [&](const Expr& target) { return target->name == name; });
}

void Instruction::rewrite(const std::function<Expr(const Expr&)>& rewriter) {
    for (auto* list : {&targets, &values, &predicates, &bounds, &stamp.time, &stamp.conditions, &turn})
        for (auto& expr : *list) expr = rewriter(expr);
}

void Instruction::rewrite_nodes(const std::function<Expr(const Expr&)>& rewriter) {
    rewrite([&](const Expr& expr) { return ir::rewrite(expr, rewriter); });
}

void check_loop_count(std::size_t loops, const Location& where) {
    if (loops > limits::loops_around_an_instruction)
        refuse(where, cat("an instruction may be in at most {} loops", limits::loops_around_an_instruction));
}

bool Kernel::is_parameter(const std::string& variable_name) const {
    const auto found = variables.find(variable_name);
    return found != variables.end() && found->second.argument().is_index;
}

bool Kernel::has_name(const std::string& any_name) const {
    return variables.contains(any_name) || inames.contains(any_name) || rules.contains(any_name) ||
           splits.contains(any_name);
}

std::string Kernel::fresh_name(const std::string& base) const {
    return first_free(base, [&](const std::string& candidate) { return has_name(candidate); });
}

std::string Kernel::fresh_id(const std::string& base) const {
    return first_free(base, [&](const std::string& id) {
        return any_of(instructions, [&](const Instruction& instruction) { return instruction.id == id; });
    });
}

NameSet Kernel::written_variables() const {
    NameSet written;
    for (const auto& instruction : instructions)
        for (const auto& target : instruction.targets) written.insert(target->name);
    return written;
}

NameSet Kernel::bounding_scalars() const {
    NameSet names;
    for (const auto& instruction : instructions)
        for (const auto& bound : instruction.bounds) names.insert(bound->name);
    return names;
}

Set projected(const Kernel& kernel, const Set& set, const std::vector<std::string>& kept) {
    return set.onto([&](const std::string& name) { return contains(kept, name) || kernel.is_parameter(name); });
}

Set Kernel::context() const {
    Set all;
    for (const auto& assumption : assumptions) all = all & assumption.holds;
    return all;
}

std::map<std::string, std::int64_t> Kernel::parameter_divisors(std::int64_t limit) const {
    const Set known = context();
    std::map<std::string, std::int64_t> divisors;
    for (const auto& parameter : known.names()) {
        const Affine value = Affine::name(parameter);
        for (std::int64_t divisor = 2; divisor <= limit; divisor *= 2) {
            if (!known.implies({equal(value, value.floor_divided(divisor) * divisor)})) break;
            divisors[parameter] = divisor;
        }
    }
    return divisors;
}

void Kernel::add_assumption(const Set& holds, std::string text, const Location& at, Assumption::Origin origin) {
    assumptions.push_back({holds, to_expr(holds), std::move(text), at, origin});
}

void Kernel::warn(const Location& at, std::string message, std::string help) {
    constexpr std::size_t most_messages = 40;
    if (warnings.size() >= most_messages) return;
    warnings.push_back(diagnose(Diagnostic::Severity::Warning, at, std::move(message)));
    warnings.push_back(diagnose(Diagnostic::Severity::Help, {}, std::move(help)));
}

std::int64_t Kernel::longest_tile(const std::string& iname) const {
    const auto split = splits.find(iname);
    if (split == splits.end() || split->second.tiles.empty()) return 1;
    return checked_multiply(split->second.tiles.back(), longest_tile(split->second.parts[0]));
}

void Kernel::merge_arrays(const std::string& input, const std::string& output) {
    const auto renamed = [&](const Expr& node) {
        if (node->op != Op::Element || (node->name != input && node->name != output)) return node;
        // This drops any promise about one array's subscripts, which says nothing of the other's.
        return with_origin(element(output, node->args, node->where), node->origin);
    };
    for (auto& instruction : instructions) instruction.rewrite_nodes(renamed);
    hardware.rename_array(input, output);
}

void Kernel::require_iname(const std::string& iname) const {
    if (inames.contains(iname)) return;
    Refusal refusal({}, cat("there is no iname '{}'", iname));
    if (const auto split = splits.find(iname); split != splits.end())
        refusal.note(split->second.where, cat("'{}' was split into {}", iname, join(split->second.parts))).raise();
    refusal.suggest(iname, keys(inames)).help(cat("the inames are: {}", join(keys(inames)))).raise();
}

}  // namespace polyc::ir
