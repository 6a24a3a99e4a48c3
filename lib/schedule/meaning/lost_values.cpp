// Many a sound kernel drops values: a default that is replaced, or all but the last value of a loop. So a lost value
// is not enough for a warning. The text must also show that it was wanted.

#include "schedule/meaning/lifetimes.h"

#include "ir/affine_conversion.h"
#include "schedule/instances.h"

namespace polyc::schedule {
namespace {

using ir::Access;

class LostValues {
  public:
    LostValues(ir::Kernel& kernel, const ir::AccessesByVariable& all) : kernel_(kernel), all_(all) {}

    void check(const std::vector<Access>& accesses, std::size_t position) {
        const Access& write = accesses[position];
        const Instruction& writer = instruction(write);
        if (!write.is_write || !write.is_certain || writer.kind != Instruction::Kind::Assign ||
            writer.assignment().is_atomic || !all_of(write.expr->args, ir::is_affine))
            return;
        if (position + 1 < accesses.size()) check_next_write(write, accesses[position + 1]);
        for (std::size_t depth = loops_with_a_read(accesses, position); depth < writer.inames.size(); ++depth)
            if (check_loop(write, depth)) return;
    }

  private:
    const Instruction& instruction(const Access& access) const { return kernel_.instructions[access.instruction]; }

    /// How many of the loops around a write also hold a read. The nearest read on either side shares the most.
    std::size_t loops_with_a_read(const std::vector<Access>& accesses, std::size_t position) const {
        const auto deepest = [&](auto from, auto end) -> std::size_t {
            const auto read = std::find_if(from, end, [](const Access& access) { return !access.is_write; });
            return read == end ? 0 : shared_loops(instruction(accesses[position]), instruction(*read));
        };
        const auto here = accesses.begin() + static_cast<int>(position);
        return std::max(deepest(here, accesses.end()), deepest(std::make_reverse_iterator(here), accesses.rend()));
    }

    /// A temporary gets a value from data, and the next use of it is a write of the same cell in the same iteration.
    void check_next_write(const Access& write, const Access& next) {
        const Instruction& first = instruction(write);
        const Instruction& second = instruction(next);
        const std::string& name = write.expr->name;
        if (!kernel_.variable(name).is_temporary() || !next.is_write || !next.is_certain || &first == &second ||
            first.targets.size() > 1 || first.inames != second.inames ||
            shared_loops(first, second) < first.inames.size() || !same(write.expr->args, next.expr->args) ||
            !same(first.bounds, second.bounds) || variables_read(first).empty() ||
            !(write.domain & kernel_.context()).implies(next.domain))
            return;
        warn(first.where, cat("this value of '{}' is never read: '{}' overwrites it first", name, second.id),
             cat("remove this instruction, or use '{}' in the one that overwrites it", name));
    }

    /// No `for` asked for a loop that keeps only its last value, and what is computed from that value is then used in
    /// each iteration of the same iname. The loop holds no read.
    bool check_loop(const Access& write, std::size_t depth) {
        const Instruction& writer = instruction(write);
        const std::string& iname = writer.inames[depth];
        const std::string& name = write.expr->name;
        if (writer.enclosure.blocks.contains(iname) || variables_in(write.expr).contains(iname) ||
            !varies_with(writer, iname))
            return false;
        const Instruction* user = later_user_in(write, depth);
        if (user == nullptr || !overwrites_itself(write, depth)) return false;
        warn(writer.where,
             cat("each iteration of '{0}' overwrites '{1}' before anything reads it, so '{2}' gets the values of the "
                 "last '{0}' for every '{0}'",
                 iname, name, user->targets.empty() ? user->statement_id() : user->targets[0]->name),
             cat("put the instructions that write and read '{1}' in one 'for {0}' block, or give '{1}' a subscript "
                 "for '{0}'",
                 iname, name));
        return true;
    }

    bool varies_with(const Instruction& writer, const std::string& iname) const {
        const auto is_set_in_loop = [&](const Access& access) {
            return access.is_write && instruction(access).has_iname(iname);
        };
        return any_of(writer.values,
                      [&](const Expr& value) { return variables_in(inline_rules(value)).contains(iname); }) ||
               any_of(variables_read(writer), [&](const auto& name) { return any_of(all_.at(name), is_set_in_loop); });
    }

    /// The first instruction in a later loop over the same iname that depends on what is written.
    const Instruction* later_user_in(const Access& write, std::size_t depth) const {
        const Instruction& writer = instruction(write);
        NameSet derived = {write.expr->name};
        for (std::size_t i = write.instruction + 1; i < kernel_.instructions.size() && !derived.empty(); ++i) {
            const Instruction& later = kernel_.instructions[i];
            const bool depends =
                any_of(variables_read(later), [&](const auto& name) { return derived.contains(name); });
            if (depends && later.has_iname(writer.inames[depth])) return &later;
            for (const auto& target : later.targets) {
                if (depends) derived.insert(target->name);
                if (!depends && later.kind == Instruction::Kind::Assign && shared_loops(writer, later) <= depth)
                    derived.erase(target->name);
            }
        }
        return nullptr;
    }

    bool overwrites_itself(const Access& write, std::size_t depth) const {
        const Instance a(kernel_, write, "'a");
        const Instance b(kernel_, write, "'b");
        const std::size_t component = 2 * depth + 1;
        const std::vector<Expr> outer(a.stamp().begin(), a.stamp().begin() + static_cast<int>(component));
        return !(may_agree(outer, b.stamp()) & precedes({a.stamp()[component]}, {b.stamp()[component]}) &
                 may_agree(a.indices(), b.indices()) & a.set() & b.set() & kernel_.context())
                    .is_empty();
    }

    /// A kernel that is called or fused has been here before.
    void warn(const Location& at, const std::string& message, const std::string& help) {
        const Diagnostic own = diagnose(Diagnostic::Severity::Warning, at, message);
        if (!any_of(kernel_.warnings, [&](const Diagnostic& earlier) {
                return earlier.message == message && earlier.file == own.file && earlier.line == own.line;
            }))
            kernel_.warn(at, message, help);
    }

    ir::Kernel& kernel_;
    const ir::AccessesByVariable& all_;
};

}  // namespace

void warn_of_lost_values(ir::Kernel& kernel, const ir::AccessesByVariable& accesses) {
    LostValues finder(kernel, accesses);
    for (const auto& entry : accesses)
        for (std::size_t position = 0; position < entry.second.size(); ++position) finder.check(entry.second, position);
}

}  // namespace polyc::schedule
