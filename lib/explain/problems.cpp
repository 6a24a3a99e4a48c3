// What is likely to make a schedule slow, and the transform to try.

#include "explain/explanation.h"
#include "performance/report.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::explanation {
namespace {

using performance::with_unit;
using TagKind = ir::Tag::Kind;

/// An access below this share of its launch's cost is not worth a change.
constexpr double least_share = 0.05;
constexpr double least_occupancy = 1.0 / 3;
constexpr double most_idle_share = 0.25;
constexpr double most_rereads = 4;
constexpr std::int64_t longest_tile_side = 256;

class ProblemFinder {
  public:
    ProblemFinder(const Explanation& explanation, const LaunchReport& launch, std::vector<Problem>& problems)
        : subject_(explanation.subject),
          kernel_(subject_.plan.kernel),
          card_(*explanation.card),
          launch_(launch),
          problems_(problems) {
        for (const auto& access : launch.accesses) total_cost_ += access.cost;
    }

    void run() {
        if (launch_.trace.blocks == 0 || launch_.accesses.empty()) return;
        // Nothing else matters until it has threads.
        if (launch_.threads() == 1) return add_serial();
        NameSet tiles;
        for (const auto& access : launch_.accesses) {
            if (access.instruction == nullptr) continue;
            if (access.is_uncoalesced() && access.cost >= least_share * launch_.sectors()) add_uncoalesced(access);
            if (access.bank_conflicts() >= least_share * total_cost_ && tiles.insert(access.array()).second)
                add_bank_conflicts(access.array());
        }
        check_stack();
        check_rereads();
        check_grid();
        check_lanes();
        check_occupancy();
        if (problems_.empty() && performance::Roofline{card_.rates}.bound(subject_.work) == "memory") check_widths();
    }

  private:
    void add(const char* kind, const Location& where, std::string message, std::string advice,
             std::string transform = "") {
        problems_.push_back(
            {kind, where ? where : subject_.choice.where, std::move(message), std::move(advice), std::move(transform)});
    }

    /// The iname that takes it from a cell to the next, or nothing.
    std::string walking_iname(const AccessReport& access) const {
        for (const auto& [iname, stride] : access.strides)
            if (stride <= 1 && stride > 0 && length_of(*access.instruction, iname) > 1) return iname;
        return "";
    }

    std::string iname_on_first_axis(const ir::Instruction& instruction) const {
        for (const auto& iname : instruction.inames)
            if (kernel_.tag(iname) == ir::Tag{TagKind::Thread, 0}) return iname;
        return "";
    }

    std::int64_t length_of(const ir::Instruction& instruction, const std::string& iname) const {
        return (instruction.domain & subject_.plan.context)
            .range(Affine::name(iname))
            .length()
            .value_or(std::numeric_limits<std::int64_t>::max());
    }

    /// Over the short loops of a block that move the access. Empty if there is none.
    std::string prefetch_call(const AccessReport& access) const {
        std::vector<std::string> sweep;
        for (const auto& iname : access.instruction->inames)
            if (access.strides.contains(iname) && kernel_.tag(iname).kind != TagKind::Block &&
                length_of(*access.instruction, iname) <= longest_tile_side)
                sweep.push_back(iname);
        if (sweep.empty() || access.has_data_address) return "";
        return cat(R"(add_prefetch("{}", "{}", default_tag="l.auto"))", access.array(), join(sweep));
    }

    const AccessReport& costliest() const {
        return *std::max_element(launch_.accesses.begin(), launch_.accesses.end(),
                                 [](const auto& a, const auto& b) { return a.cost < b.cost; });
    }

    void add_serial() {
        const bool has_grid = block_count(launch_.trace.largest_grid) > 1;
        if (total_cost_ < warp_size * launch_.trace.blocks && !has_grid) return;
        const bool can_propose = !has_grid && !subject_.choice.kernel->auto_scheduled_at;
        add("serial", {}, has_grid ? "each block has one thread" : "it all runs in one thread",
            cat("cut a loop whose iterations are independent with split_iname, and tag its parts g.0 and l.0{}",
                can_propose ? ", or let polyc choose" : ""),
            can_propose ? "auto_schedule()" : "");
    }

    void add_uncoalesced(const AccessReport& access) {
        const auto report = [&](std::string advice, std::string transform = "") {
            add("uncoalesced", access.cell->where,
                cat("{} is uncoalesced: a warp's {} takes {:.3g} sectors where {:.3g} would do", access.text,
                    to_string(access.kind), access.cost_per_request(), access.least_per_request()),
                std::move(advice), std::move(transform));
        };
        if (access.has_data_address && walking_iname(access).empty())
            return report(
                cat("data choose its cells, taken here as random; sort them, or if '{}' is small, keep it in shared "
                    "memory with {}",
                    access.array(), access.kind == AccessKind::Load ? "add_prefetch" : "a local temporary"));
        const std::string walker = walking_iname(access);
        const std::string first = iname_on_first_axis(*access.instruction);
        if (walker.empty() || walker == first)
            return report(walker.empty()
                              ? "no loop reads or writes its cells in order; change the array's layout, or stage it "
                                "with add_prefetch"
                              : cat("make '{}' longer in its split_iname, so that a warp covers whole sectors", first));
        const ir::Tag& tag = kernel_.tag(walker);
        if (tag.is_unrolled() && access.width() < widest_access)
            return report(
                cat("a thread moves neighbouring cells along '{}' one at a time; tag it vec, with its rows aligned, "
                    "or put l.0 inside it",
                    walker));
        const bool is_first_needed = any_of(launch_.accesses, [&](const AccessReport& other) {
            return other.instruction == access.instruction && other.level == Level::Global &&
                   walking_iname(other) == first;
        });
        if (is_first_needed && access.kind == AccessKind::Load)
            return report(cat("its cells lie along '{}', but another access needs '{}' on l.0; read it through a tile "
                              "in shared memory",
                              walker, first),
                          contains(access.instruction->inames, walker) &&
                                  length_of(*access.instruction, walker) <= longest_tile_side
                              ? prefetch_call(access)
                              : "");
        if (tag.kind == TagKind::Thread && !first.empty())
            return report(cat("put '{}', along which its cells lie, on l.0{}", walker,
                              is_first_needed ? ", and then read the inputs through add_prefetch" : ""),
                          cat(R"(tag_inames("{}:l.0, {}:{}", force=True))", walker, first, to_string(tag)));
        report(cat(
            R"(its cells lie along '{0}', so spread that over a warp, as with split_iname("{0}", 32, inner_tag="l.0"){1})",
            walker, first.empty() ? "" : cat(", and move '{}' to l.1 or to the grid", first)));
    }

    /// About how many passes a tile would take with longer rows.
    double passes_with_padding(const std::string& tile, std::int64_t row_bytes, std::int64_t padding) const {
        double passes = 0;
        for (const auto& access : launch_.accesses) {
            if (access.array() != tile) continue;
            Request request = access.worst;
            // Wide accesses have to stay aligned.
            if (padding % request.width != 0) return std::numeric_limits<double>::infinity();
            for (int lane = 0; lane < warp_size; ++lane)
                if (has_lane(request.active, lane))
                    request.addresses[lane] += request.addresses[lane] / row_bytes * padding;
            passes +=
                access.cost * static_cast<double>(cost_of(request).actual) / static_cast<double>(access.worst_cost);
        }
        return passes;
    }

    /// The padding that saves most passes, unless none saves many.
    std::string padding_call(const ir::Variable& tile) const {
        const auto& written = subject_.choice.kernel->variables;
        if (tile.shape.size() < 2 || !written.contains(tile.name) || written.at(tile.name).shape.size() < 2) return "";
        const std::int64_t row_bytes =
            tile.shape.back()->integer * static_cast<std::int64_t>(size_of(known_type(tile.type)));
        std::int64_t best = 0;
        for (std::int64_t padding = 4; padding < 128; padding += 4)
            if (passes_with_padding(tile.name, row_bytes, padding) <
                0.9 * passes_with_padding(tile.name, row_bytes, best))
                best = padding;
        if (best == 0) return "";
        return cat(R"(add_padding("{}", {}, {}))", tile.name, written.at(tile.name).shape.size() - 2, row_bytes + best);
    }

    void add_bank_conflicts(const std::string& tile) {
        const auto conflicts = [&](const AccessReport& each) {
            return each.array() == tile ? each.bank_conflicts() : 0;
        };
        const AccessReport& access =
            *std::max_element(launch_.accesses.begin(), launch_.accesses.end(),
                              [&](const auto& a, const auto& b) { return conflicts(a) < conflicts(b); });
        const std::string padding = access.has_data_address ? "" : padding_call(kernel_.variable(tile));
        add("bank conflicts", access.cell->where,
            cat("{} has bank conflicts: a warp's {} of '{}' takes {:.3g} passes where {:.3g} would do", access.text,
                to_string(access.kind), tile, access.cost_per_request(), access.least_per_request()),
            access.has_data_address ? "data choose its cells, taken here as random; sort them"
            : padding.empty()
                ? "with split_iname and tag_inames, give neighbouring threads neighbouring cells or vectors of it"
                : "pad its rows, so that they start in different banks",
            padding);
    }

    void check_stack() {
        const runtime::Resources resources = launch_.resources.value_or(runtime::Resources());
        if (resources.spill_bytes > 0) {
            add("spills", {},
                cat("a thread spills {} bytes past its {} registers", resources.spill_bytes, resources.registers),
                "shorten the unr, ilp and vec loops in split_iname or distribute, or give a block fewer threads");
        } else if (resources.stack_bytes > 64) {  // Some math functions take a few words.
            add("stack", {},
                cat("a thread keeps {} bytes of private arrays in memory, and not in registers", resources.stack_bytes),
                "tag the loops that index them unr, with tag_inames, so that their subscripts are constants");
        }
    }

    void check_rereads() {
        for (const auto& footprint : subject_.work.footprints) {
            const AccessReport* worst = nullptr;
            double bytes = 0;
            for (const auto& access : launch_.accesses) {
                if (access.array() != footprint.array || access.kind != AccessKind::Load ||
                    access.instruction == nullptr)
                    continue;
                bytes += access.least_cost * sector_bytes / launch_.trace.launches;
                if (worst == nullptr || access.cost > worst->cost) worst = &access;
            }
            const double needed = subject_.work.bytes_read().value + subject_.work.bytes_written().value;
            if (worst == nullptr || bytes <= most_rereads * needed || worst->has_data_address) continue;
            const bool is_staged =
                kernel_.variable(worst->instruction->targets[0]->name).role == ir::Variable::Role::Derived;
            if (is_staged &&
                bytes / card_.rates.read * 1e6 < most_rereads * performance::Roofline{card_.rates}.floor(subject_.work))
                continue;
            add("rereads", worst->cell->where,
                cat("warps ask for {} of '{}', which is {:.0f} times its size", with_unit({bytes}, "B"),
                    footprint.array, bytes / footprint.bytes_read.value),
                is_staged
                    ? "give each block a larger tile, with split_iname and an ilp loop"
                    : cat(R"(cut its loops into tiles with split_iname, and share each tile with add_prefetch("{}", ...))",
                          footprint.array));
        }
    }

    void check_grid() {
        const double blocks = block_count(launch_.trace.largest_grid);
        // A launch with little work is as fast as it can be.
        constexpr double least_work = 1e4;
        if (2 * blocks > static_cast<double>(card_.multiprocessors) ||
            total_cost_ < least_work * launch_.trace.launches)
            return;
        add("few blocks", {}, cat("{} of the card's {} multiprocessors get a block", blocks, card_.multiprocessors),
            "give each block less, with a smaller split_iname, or tag another loop g.*");
    }

    void check_lanes() {
        const Trace& trace = launch_.trace;
        if (trace.idle_share() <= most_idle_share) return;
        const std::string idle = cat("{:.0f}% of lanes are idle", 100 * trace.idle_share());
        const std::int64_t full = ceil_divide(launch_.threads(), warp_size) * warp_size;
        if (trace.branches.empty() ||
            static_cast<double>(full - launch_.threads()) > most_idle_share * static_cast<double>(full))
            return add("idle lanes", {}, cat("{}, as a block has {} threads", idle, launch_.threads()),
                       "choose lengths in split_iname that make a block a multiple of 32 threads");
        const BranchTrace& worst =
            *std::max_element(trace.branches.begin(), trace.branches.end(),
                              [](const auto& a, const auto& b) { return a.divergent_runs < b.divergent_runs; });
        add("divergence", worst.where, cat("{}; warps diverge most at '{}'", idle, worst.text),
            "with split_iname or tag_inames, put a loop on l.0 that the condition does not use, or one that fills "
            "whole warps");
    }

    void check_occupancy() {
        const Occupancy& occupancy = launch_.occupancy;
        const bool has_blocks_to_spare =
            block_count(launch_.trace.largest_grid) > static_cast<double>(occupancy.blocks * card_.multiprocessors);
        // A few warps keep the tensor cores or the copy engine busy.
        const bool has_helpers = !launch_.trace.tensor_operations.empty() || !launch_.trace.box_loads.empty();
        if (occupancy.share >= least_occupancy || !has_blocks_to_spare || has_helpers) return;
        add("occupancy", {},
            cat("{} limit occupancy to {:.0f}%",
                occupancy.limit == "shared memory" ? "the bytes of shared memory" : occupancy.limit,
                100 * occupancy.share),
            occupancy.limit == "registers" ? "unless each thread has much independent work, shorten its unr, ilp and "
                                             "vec loops in split_iname or distribute"
            : occupancy.limit == "shared memory"
                ? "sweep shorter loops in add_prefetch or precompute, or give a block more threads with split_iname"
                : "give a block more threads, with split_iname");
    }

    void check_widths() {
        const AccessReport& access = costliest();
        if (access.level != Level::Global || access.instruction == nullptr || access.width() > 4) return;
        const std::string message = cat("{} moves {} bytes a lane, and could move 16", access.text, access.width());
        const std::string walker = walking_iname(access);
        if (access.width_limit == WidthLimit::Alignment) {
            add("narrow", access.cell->where, message + " if it were aligned",
                cat(R"(make its rows multiples of 16 bytes, or shift them with distribute(..., align="{}"))",
                    access.array()));
        } else if (!walker.empty() &&
                   (access.width_limit == WidthLimit::NoVectorLoop || access.width_limit == WidthLimit::FewLanes)) {
            const std::string& origin = kernel_.inames.at(walker).origin;
            const auto cell_bytes =
                static_cast<std::int64_t>(size_of(known_type(kernel_.variable(access.array()).type)));
            add("narrow", access.cell->where, message,
                cat(R"(make the innermost part of '{}' a vector, as with distribute("{}", [..., (32, "l.0"), ({}, "vec")]))",
                    origin.empty() ? walker : origin, origin.empty() ? walker : origin, widest_access / cell_bytes));
        }
    }

    const Subject& subject_;
    const ir::Kernel& kernel_;
    const Card& card_;
    const LaunchReport& launch_;
    std::vector<Problem>& problems_;
    double total_cost_ = 0;
};

}  // namespace

std::vector<Problem> find_problems(const Explanation& explanation) {
    std::vector<Problem> all;
    const driver::Choice& choice = explanation.subject.choice;
    for (const auto& warning : choice.warnings) {
        const auto& instructions = choice.kernel->instructions;
        const auto there =
            std::ranges::find(instructions, warning[0].line, [](const auto& one) { return line_of(one.where); });
        all.push_back({"cliff", there != instructions.end() ? there->where : choice.where, warning[0].message,
                       warning[1].message});
    }
    for (const auto& launch : explanation.launches) {
        std::vector<Problem> problems;
        ProblemFinder(explanation, launch, problems).run();
        for (auto& problem : problems)
            if (explanation.launches.size() > 1) problem.message = cat("in {}, {}", launch.name, problem.message);
        append(all, problems);
    }
    return all;
}

}  // namespace polyc::explanation
