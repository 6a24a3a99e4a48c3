// make_sum: `c = c + term` in a loop becomes `c = c + sum(loop, term)`. The terms keep their stamps, so the check holds
// them to their inputs. That nothing needs the cell's values in between is proved here.

#include "transforms/reductions/accumulations.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/typing.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {
namespace {

class SumMaker {
  public:
    SumMaker(ir::Kernel& kernel, std::size_t index, Inames loops)
        : kernel_(kernel),
          index_(index),
          given_(kernel.instructions[index]),
          loops_(std::move(loops)),
          others_(filtered(given_.inames, [&](const auto& iname) { return !contains(loops_, iname); })) {}

    void run(const Location& at) {
        const auto side = side_of_term(given_);
        if (!side) refuse_because("it must have the form 'c = c + term' or 'c = c - term', with affine subscripts");
        const Expr& cell = given_.targets[0];
        for (const auto& loop : loops_)
            if (!given_.has_iname(loop) || inputs_of(given_, cell).contains(loop))
                refuse_because(cat("it does not update one cell all through '{}'", loop));
        require_own_type();
        require_no_use_between();

        const Expr sum = add_cells_like(kernel_, {cell}, "sum_" + join(loops_, "_"), Role::Accumulator, others_)[0];
        kernel_.variables.at(sum->name).where = at;
        Instruction start = at_end(false, Instruction::Kind::Start, "init");
        Instruction update = given_;
        update.kind = Instruction::Kind::Update;
        update.id = kernel_.fresh_id(given_.id + "_update");
        update.inames = others_;
        append(update.inames, filtered(given_.inames, [&](const auto& iname) { return contains(loops_, iname); }));
        update.values = {given_.values[0]->args[*side]};
        Instruction finish = at_end(true, Instruction::Kind::Finish, "finish");
        Instruction store = at_end(true, Instruction::Kind::Assign, "");
        std::vector<Expr> operands = given_.values[0]->args;
        operands[*side] = sum;
        store.id = given_.id;
        store.targets = {cell};
        store.values = {with_args(given_.values[0], operands)};
        for (Instruction* step : {&start, &update, &finish}) {
            step->targets = {sum};
            step->payload = ir::StepFacts{};
        }
        start.depends_on = given_.depends_on;

        std::vector<Instruction> steps = {start, update, finish, store};
        make_room_after(kernel_, given_.stamp, std::ssize(steps) - 1);
        for (std::size_t i = 0; i < steps.size(); ++i) {
            steps[i].statement = given_.id;
            steps[i].stamp.time.back() = ir::integer(given_.stamp.time.back()->integer + static_cast<std::int64_t>(i));
            if (i > 0) steps[i].depends_on = {steps[i - 1].id};
        }
        auto& all = kernel_.instructions;
        all.insert(all.erase(all.begin() + static_cast<std::ptrdiff_t>(index_)), steps.begin(), steps.end());
    }

  private:
    [[noreturn]] void refuse_because(const std::string& reason) const {
        Refusal({}, cat("'{}' cannot become a sum over {}: {}", given_.id, join(loops_), reason))
            .note(given_.where, "this is the instruction")
            .raise();
    }

    /// Otherwise each step would also round or truncate.
    void require_own_type() const {
        ir::Kernel typed = kernel_;
        infer_types(typed, Type::I32);
        const Instruction& own = typed.instructions[index_];
        const Type type = known_type(typed.variable(own.targets[0]->name).type);
        if (ir::Typer(typed, Type::I32).value_as(own.values[0], type)->op == Op::Cast)
            refuse_because(cat("each step is converted to {}", type_name(type)));
    }

    /// Where two executions add to one sum.
    Set in_one_sum(const schedule::Instance& a, const schedule::Instance& b) const {
        return schedule::may_agree(a.own(as_variables(others_)), b.own(as_variables(others_)));
    }

    void require_no_use_between() const {
        const Expr& cell = given_.targets[0];
        const std::vector<ir::Access> accesses = accesses_by_variable(kernel_).at(cell->name);
        const ir::Access& write = *std::ranges::find_if(
            accesses, [&](const ir::Access& access) { return access.is_write && access.instruction == index_; });
        const schedule::Instance before(kernel_, write, "'a");
        const schedule::Instance after(kernel_, write, "'b");
        const Set under_way = in_one_sum(before, after) & before.set() & after.set() & kernel_.context();
        for (const auto& access : accesses) {
            if (kernel_.instructions[access.instruction].stamp.empty())
                refuse_because(cat("an earlier call has staged '{}'", cell->name));
            const schedule::Instance use(kernel_, access, "'c");
            Set between = schedule::may_agree(use.indices(), before.indices()) & use.set() & under_way &
                          comes_first(before, use) & comes_first(use, after);
            if (access.instruction == index_ && same(access.expr, cell)) between = between - in_one_sum(before, use);
            if (between.is_empty()) continue;
            const schedule::Example example(kernel_, between);
            refuse_because(cat("{} {} {} while that is under way{}", example.iteration(use), verb(use),
                               example.cell(cell->name, before.indices()), example.sizes()));
        }
    }

    /// An instruction outside the loops, with the stamp of their first or their last iteration.
    Instruction at_end(bool is_last, Instruction::Kind kind, std::string_view job) const {
        const std::vector<Expr>& time = given_.stamp.time;
        const std::vector<Expr> other = primed(time, loops_);
        const Set is_passed = given_.domain & primed(given_.domain, loops_) &
                              (is_last ? schedule::precedes(time, other) : schedule::precedes(other, time));
        const Set end = given_.domain - is_passed.onto([](const std::string& name) { return !name.ends_with('\''); });
        ir::Substitution values;
        for (const auto& loop : loops_) {
            const auto value = projected(kernel_, end, inserted(others_, 0, loop)).solved_for(loop);
            if (!value) refuse_because(cat("no one expression says where '{}' {}", loop, is_last ? "ends" : "starts"));
            values[loop] = ir::to_expr(*value);
        }
        return {
            .id = kernel_.fresh_id(cat("{}_{}", given_.id, job)),
            .kind = kind,
            .inames = others_,
            .domain = projected(kernel_, given_.domain, others_).simplified(),
            .tags = given_.tags,
            .stamp = {mapped(time, [&](const Expr& part) { return substitute(part, values); }), given_.stamp.inames},
            .where = given_.where};
    }

    ir::Kernel& kernel_;
    std::size_t index_;
    Instruction given_;
    Inames loops_;
    Inames others_;
};

void make_sum(ir::Kernel& kernel, const Call& call) {
    const std::string id = call.text("insn_id");
    const Names loops = call.names("inames");
    require_inames(kernel, loops);
    if (loops.names.empty()) refuse({}, "there is no iname to sum over");
    const auto found = std::ranges::find(kernel.instructions, id, &Instruction::id);
    if (found == kernel.instructions.end()) refuse({}, cat("no instruction has the id '{}'", id));
    SumMaker(kernel, static_cast<std::size_t>(found - kernel.instructions.begin()), loops.names).run(call.where());
}

const Declaration declared_make_sum("make_sum(insn_id: text, inames: names)", make_sum,
                                    "Makes a sum over these inames of an instruction that adds a term to a cell.");

}  // namespace

std::optional<std::size_t> side_of_term(const Instruction& instruction) {
    if (instruction.kind != Instruction::Kind::Assign || instruction.stamp.empty() ||
        !instruction.stamp.conditions.empty() || instruction.assignment().is_atomic || !instruction.bounds.empty() ||
        instruction.has_idle_inames || !all_of(instruction.targets[0]->args, ir::is_affine))
        return std::nullopt;
    const Expr& value = instruction.values[0];
    std::size_t reads = 0;
    visit_occurrences(instruction,
                      [&](const ir::Occurrence& place) { reads += same(place.expr, instruction.targets[0]) ? 1 : 0; });
    if (reads != 1 || (value->op != Op::Add && value->op != Op::Subtract)) return std::nullopt;
    if (same(value->args[0], instruction.targets[0])) return 1;
    if (same(value->args[1], instruction.targets[0]) && value->op == Op::Add) return 0;
    return std::nullopt;
}

}  // namespace polyc::transforms
