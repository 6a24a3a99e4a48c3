#include "schedule/planning.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "schedule/layouts.h"
#include "schedule/pairs.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::schedule {
namespace {

using ir::Access;
using ir::AddressSpace;
using Role = ir::Variable::Role;

struct Layout {
    std::vector<StorageAxis> axes;

    std::vector<Expr> shape() const {
        return mapped(axes, [](const auto& axis) { return axis.extent; });
    }
};

class StoragePlanner {
  public:
    StoragePlanner(Plan& plan, ir::Variable& variable)
        : plan_(plan),
          kernel_(plan.kernel),
          variable_(variable),
          accesses_(plan.accesses.at(variable.name)),
          was_automatic_(variable.space == AddressSpace::Automatic) {}

    Layout run() {
        flows_ = dependences_of(plan_, variable_.name, true);
        find_enclosing_loops();
        if (was_automatic_) variable_.space = nearest_space();
        if (kernel_.saves_temporaries && variable_.role != Role::Accumulator &&
            any_of(flows_, [](const Dependence& flow) { return !across_launches(flow).is_empty(); })) {
            was_automatic_ = true;
            variable_.space = AddressSpace::Global;
        }
        Layout layout = lay_out();
        if (should_move_to_global(layout)) {
            variable_.space = AddressSpace::Global;
            layout = lay_out();
        }
        check_size(layout);
        return layout;
    }

  private:
    const Instruction& instruction(const Access& access) const { return kernel_.instructions[access.instruction]; }
    const Launch& launch(const Access& access) const {
        return plan_.launches[plan_.placements[access.instruction].launch];
    }

    /// Whether every value stays within one iteration of a loop.
    bool separates(const std::string& iname) {
        const auto [known, is_new] = separating_.try_emplace(iname);
        if (!is_new) return known->second;
        const Expr value = ir::variable(iname);
        return known->second =
                   all_of(accesses_, [&](const Access& access) { return instruction(access).has_iname(iname); }) &&
                   all_of(flows_, [&](const Dependence& flow) {
                       return (flow.points & must_differ({flow.first.own(value)}, {flow.second.own(value)})).is_empty();
                   });
    }

    void find_enclosing_loops() {
        const Path& path = plan_.placements[accesses_[0].instruction].path;
        std::size_t shared = path.size();
        for (const auto& access : accesses_)
            shared = std::min(shared, shared_steps(path, plan_.placements[access.instruction].path));
        for (std::size_t step = 0; step < shared; ++step) {
            if (path[step].parent->kind != LoopNode::Kind::Loop) continue;
            const std::string& iname = path[step].parent->iname;
            enclosing_.insert(iname);
            if (!separates(iname)) plan_.carried.insert(variable_.name);
            if (!plan_.carried.contains(variable_.name)) steady_.insert(iname);
        }
    }

    bool mentions_thread(const std::vector<Expr>& exprs) const {
        return any_of(exprs, [&](const Expr& expr) {
            return any_of(variables_in(expr), [&](const std::string& name) {
                return kernel_.inames.contains(name) && kernel_.tag(name).kind == ir::Tag::Kind::Thread;
            });
        });
    }

    static Set across_launches(const Dependence& flow) {
        return flow.points & must_differ(flow.first.launch(), flow.second.launch());
    }

    AddressSpace nearest_space() const {
        const auto any_flow = [&](auto crosses) {
            return any_of(flows_, [&](const Dependence& flow) { return !crosses(flow).is_empty(); });
        };
        if (any_flow([&](const Dependence& flow) {
                return across_launches(flow) | crossings(plan_, flow, 0, first_thread_axis);
            }))
            return variable_.role == Role::Derived ? AddressSpace::Local : AddressSpace::Global;
        // As in Loopy, a tile that the threads fill together is shared, even if each then reads only its own part.
        const bool is_filled_together =
            variable_.role == Role::Derived && any_of(accesses_, [&](const Access& access) {
                const auto& version = access.expr->version;
                return access.is_write && mentions_thread(access.expr->args) &&
                       !mentions_thread(
                           {version.begin(), version.end() - static_cast<int>(plan_.written_ranks.at(variable_.name))});
            });
        if (is_filled_together ||
            any_flow([&](const Dependence& flow) { return crossings(plan_, flow, first_thread_axis, axis_count); }))
            return AddressSpace::Local;
        return AddressSpace::Private;
    }

    /// Whether iterations of an iname that are alive together would share the storage, and may be given their own.
    bool wants_copies(const std::string& iname) const {
        const ir::Tag& tag = kernel_.tag(iname);
        if (tag.is_hardware())
            return (was_automatic_ || variable_.space == AddressSpace::Global) &&
                   axis_of(tag) >= owning_axes(variable_);
        return !enclosing_.contains(iname) && (tag.is_lane() || variable_.role != Role::Temporary);
    }

    /// Threads also take part in the all-reduces of iterations that are not theirs, which the check does not see.
    void require_no_all_reduce(const std::string& iname) const {
        if (variable_.role != Role::Accumulator || !plan_.is_all_reduce(variable_.name)) return;
        Refusal(variable_.where, cat("the reduction '{}' is spread over threads, and would need an accumulator for "
                                     "each '{}', whose length is not a constant",
                                     variable_.name, iname))
            .help(cat("keep '{}' outside the reduction's loops", iname))
            .raise();
    }

    Layout lay_out() {
        Layout layout;
        NameSet steady = steady_;
        for (const auto& iname : instruction(accesses_[0]).inames) {
            if (!wants_copies(iname) || !separates(iname)) continue;
            StorageAxis axis = fitted(std::vector(accesses_.size(), ir::variable(iname)));
            // If the copies cannot be counted, the check explains what goes wrong without them.
            if (!axis.extent || (axis.extent->op != Op::Integer && variable_.space != AddressSpace::Global)) {
                require_no_all_reduce(iname);
                lacks_copies_ = lacks_copies_ || axis.extent;
                continue;
            }
            if (!is_integer(axis.extent, 1)) layout.axes.push_back(std::move(axis));
            steady.insert(iname);
        }
        std::vector<std::vector<StorageAxis>> own;
        for (std::size_t axis = 0; axis < variable_.shape.size(); ++axis) own.push_back(lay_out_axis(axis, steady));
        append(layout.axes, arranged(variable_, own, accesses_.size()));
        return layout;
    }

    /// Moves the indices to start from 0, and finds their extent.
    StorageAxis fitted(std::vector<Expr> indices) const {
        const std::string cell = "#cell";
        Set cells = Set::empty();
        for (std::size_t i = 0; i < indices.size(); ++i) {
            const Set touched =
                accesses_[i].domain & plan_.context & may_be(make(Op::Equal, {ir::variable(cell), indices[i]}), true);
            cells = (cells | projected(kernel_, touched, {cell})).simplified();
        }
        const Interval range = cells.range(Affine::name(cell));
        const ir::Bounds bounds = range.low && range.high
                                      ? ir::Bounds{ir::integer(*range.low), ir::integer(*range.high)}
                                      : ir::bounds_of(cells, cell);
        if (!bounds.low || !bounds.high) return {indices, nullptr};
        for (auto& index : indices) index = is_index(index) ? simplify(index - bounds.low) : index - bounds.low;
        return {indices, simplify(bounds.high - bounds.low + ir::integer(1))};
    }

    /// The name under which a term is the same for all of an owner's accesses, or nothing if it varies.
    std::optional<std::string> steady_name(const std::string& name, const NameSet& steady) const {
        if (steady.contains(name) || kernel_.is_parameter(name)) return name;
        if (!kernel_.inames.contains(name))
            return kernel_.variable(name).role == Role::Derived && !kernel_.variable(name).temporary().chunk_length
                       ? std::optional(name)
                       : std::nullopt;
        const ir::Tag& tag = kernel_.tag(name);
        if (!tag.is_hardware() || axis_of(tag) >= owning_axes(variable_)) return std::nullopt;
        // A tile that is spread over blocks is filled in one loop along their axis, and read in others.
        const auto starts_at_constant = [&](const Launch& one) {
            return !one.bases.contains(name) || one.bases.at(name)->op == Op::Integer;
        };
        const bool is_spread = variable_.role == Role::Derived && all_of(plan_.launches, starts_at_constant);
        return tag.kind == ir::Tag::Kind::Thread || is_spread ? to_string(tag) : name;
    }

    /// Drops the terms that all the indices share, and that do not change while a value lives. Says if a thread's was.
    bool drop_steady_terms(std::vector<Affine>& indices, const NameSet& steady) const {
        std::map<std::pair<std::string, std::int64_t>, std::size_t> users;
        for (const auto& index : indices)
            for (const auto& [name, coefficient] : index.terms)
                if (const auto key = steady_name(name, steady)) ++users[{*key, coefficient}];
        bool is_spread = false;
        for (std::size_t i = 0; i < indices.size(); ++i) {
            for (const auto& [name, coefficient] : std::map(indices[i].terms)) {
                const auto key = steady_name(name, steady);
                if (!key || users[{*key, coefficient}] < indices.size()) continue;
                indices[i].terms.erase(name);
                if (*key == name) continue;
                indices[i] = indices[i] + checked_multiply(coefficient, launch(accesses_[i]).bases.at(name)->integer);
                is_spread = true;
            }
        }
        return is_spread;
    }

    std::vector<StorageAxis> lay_out_axis(std::size_t axis, const NameSet& steady) const {
        StorageAxis as_written{.extent = variable_.shape[axis], .kept = axis};
        std::vector<Affine> affine;
        for (const auto& access : accesses_) {
            as_written.indices.push_back(access.expr->args[axis]);
            if (const auto index = to_affine(access.expr->args[axis])) affine.push_back(*index);
        }
        const bool has_usable_extent =
            as_written.extent && (as_written.extent->op == Op::Integer || variable_.space == AddressSpace::Global);
        if (affine.size() < accesses_.size()) {
            if (has_usable_extent || !all_of(as_written.indices, ir::is_affine)) return {as_written};
            return {fitted(as_written.indices)};
        }
        const bool is_spread = drop_steady_terms(affine, steady);
        if (has_usable_extent && !is_spread) return {as_written};
        const std::vector<Expr> rest = mapped(affine, [&](const auto& index) { return ir::to_expr(index); });
        const StorageAxis whole = fitted(rest);
        if (whole.extent && is_integer(whole.extent, 1)) return {};
        if (variable_.space != AddressSpace::Private || !whole.extent || whole.extent->op != Op::Integer)
            return {whole};
        return as_digits(whole, affine);
    }

    /// `1024 * s + v` leaves gaps, which the two axes `[s][v]` do not.
    std::vector<StorageAxis> as_digits(const StorageAxis& whole, const std::vector<Affine>& indices) const {
        std::set<std::int64_t, std::greater<>> steps = {1};
        for (const auto& index : indices)
            for (const auto& term : index.terms) steps.insert(std::abs(term.second));
        std::vector<ir::Ranges> ranges(accesses_.size());
        for (std::size_t i = 0; i < accesses_.size(); ++i)
            for (const auto& term : indices[i].terms)
                ranges[i][term.first] = (accesses_[i].domain & plan_.context).range(Affine::name(term.first));
        std::vector<StorageAxis> digits;
        std::vector<Expr> rest = whole.indices;
        std::int64_t cells = 1;
        for (const std::int64_t step : steps) {
            std::vector<Expr> digit;
            for (std::size_t i = 0; i < rest.size(); ++i) {
                digit.push_back(simplify(make(Op::FloorDivide, {rest[i], ir::integer(step)}), ranges[i]));
                rest[i] = simplify(make(Op::Modulo, {rest[i], ir::integer(step)}), ranges[i]);
            }
            StorageAxis axis = fitted(digit);
            if (!axis.extent || axis.extent->op != Op::Integer) return {whole};
            cells = checked_multiply(cells, axis.extent->integer);
            if (axis.extent->integer > 1) digits.push_back(std::move(axis));
        }
        return cells <= whole.extent->integer ? digits : std::vector{whole};
    }

    std::optional<std::int64_t> bytes(const Layout& layout) const {
        ir::Variable laid_out = variable_;
        laid_out.shape = layout.shape();
        return storage_bytes(laid_out);
    }

    bool is_serial() const {
        return all_of(plan_.launches, [](const Launch& launch) { return launch.bases.empty(); });
    }

    /// A user's array whose size is not known, or that is large for one thread that works alone, is better off there.
    /// So is that thread's tile or accumulator, if its size is not known.
    bool should_move_to_global(const Layout& layout) const {
        constexpr std::int64_t most_for_one_thread = 4096;
        if (variable_.space == AddressSpace::Global) return false;
        if (variable_.role == Role::Accumulator) return lacks_copies_ && is_serial();
        if (variable_.role != Role::Temporary) return was_automatic_ && is_serial() && !bytes(layout);
        const auto size = bytes(layout);
        if (!size) return was_automatic_ || is_serial();
        return is_serial() && *size > (was_automatic_ ? most_for_one_thread : plan_.target.most_private_bytes()) &&
               variable_.space == AddressSpace::Private;
    }

    void check_size(const Layout& layout) const {
        const std::string& name = variable_.name;
        const bool is_derived = variable_.role == Role::Derived || variable_.role == Role::Buffer;
        if (contains(layout.shape(), nullptr))
            Refusal(variable_.where, cat("the size of '{}' depends on data", name))
                .help(is_derived ? "split the loops that it sweeps, and sweep only the inner parts"
                                 : cat("declare it, as in 'temp {} : f32[n]'", name))
                .raise();
        const auto size = bytes(layout);
        if (!size && variable_.space != AddressSpace::Global)
            Refusal(variable_.where, cat("'{}' is in {} memory, so its size must be a constant, but its shape is [{}]",
                                         name, to_string(variable_.space), to_string(layout.shape())))
                .help("split the loops that it spans, or bound their length with fix_parameters or assume")
                .raise();
        if (variable_.space == AddressSpace::Private && size > plan_.target.most_private_bytes())
            refuse(variable_.where, cat("'{}' takes {} bytes in each thread, over the limit of {}", name, *size,
                                        plan_.target.most_private_bytes()));
    }

    Plan& plan_;
    const ir::Kernel& kernel_;
    ir::Variable& variable_;
    const std::vector<Access>& accesses_;
    bool was_automatic_;
    bool lacks_copies_ = false;  ///< Only global memory could give it one for each iteration of some loop.
    std::vector<Dependence> flows_;
    std::map<std::string, bool> separating_;
    NameSet enclosing_;  ///< The loops around all of its accesses.
    NameSet steady_;     ///< Those of them that no value crosses.
};

void rewrite_temporaries(ir::Kernel& kernel, const std::function<Expr(std::size_t, const Expr&)>& rewriter) {
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        kernel.instructions[i].rewrite([&](const Expr& expr) {
            return rewrite(inline_rules(expr), [&](const Expr& node) {
                return node->op == Op::Element && kernel.variable(node->name).is_temporary() ? rewriter(i, node) : node;
            });
        });
    }
}

/// A subscript that reads data tells the check nothing, and would only be rewritten twice.
Expr for_identity(const Expr& index) {
    return is_affine(index) ? index : ir::make({.op = Op::None});
}

void check_bounds_are_private(const ir::Kernel& kernel) {
    for (const auto& instruction : kernel.instructions) {
        for (const auto& bound : instruction.bounds) {
            const ir::Variable& variable = kernel.variable(bound->name);
            if (!is_integer(known_type(variable.type)) || variable.type == Type::U64)
                refuse(variable.where, cat("'{}' bounds a loop, so it must be an integer that fits i64, but it is {}",
                                           variable.name, type_name(*variable.type)));
            if (variable.role == Role::Derived && !variable.shape.empty())
                Refusal(variable.where,
                        variable.temporary().chunk_length
                            ? "a chunk whose length is not a constant cannot start inside this nest of unrolled loops"
                            : "to align a loop to the rows of an array, the loops that pick the row must be outside it")
                    .help(variable.temporary().chunk_length
                              ? "tag the ilp and vec loops around it unr"
                              : "move them out with prioritize_loops, or leave out 'align'")
                    .raise();
            if (variable.space != AddressSpace::Private || !variable.shape.empty())
                refuse(variable.where,
                       cat("'{}' bounds a loop, so each thread that runs the loop must compute it for itself",
                           variable.name));
        }
    }
}

}  // namespace

std::optional<std::int64_t> storage_bytes(const ir::Variable& variable) {
    auto bytes = static_cast<std::int64_t>(size_of(known_type(variable.type)));
    for (const auto& extent : variable.shape) {
        if (!extent || extent->op != Op::Integer) return std::nullopt;
        bytes = checked_multiply(bytes, std::max<std::int64_t>(extent->integer, 1));
    }
    return bytes;
}

void plan_storage(Plan& plan) {
    ir::Kernel& kernel = plan.kernel;
    rewrite_temporaries(kernel, [&](std::size_t, const Expr& cell) {
        std::vector<Expr> identity = cell->version;
        for (std::size_t axis = 0; axis + kernel.variable(cell->name).temporary().copy_axes < cell->args.size(); ++axis)
            identity.push_back(for_identity(cell->args[axis]));
        return with_version(cell, std::move(identity));
    });
    for (const auto& [name, variable] : kernel.variables)
        if (variable.is_temporary()) plan.written_ranks[name] = variable.shape.size() - variable.temporary().copy_axes;
    plan.find_accesses();

    std::map<std::string, Layout> layouts;
    for (auto& [name, variable] : kernel.variables)
        if (variable.is_temporary() && plan.accesses.contains(name))
            layouts[name] = located_at(variable.where,
                                       [&, &temporary = variable] { return StoragePlanner(plan, temporary).run(); });
    rewrite_temporaries(kernel, [&](std::size_t instruction, const Expr& cell) {
        const auto& accesses = plan.accesses.at(cell->name);
        const auto first = std::partition_point(accesses.begin(), accesses.end(),
                                                [&](const Access& access) { return access.instruction < instruction; });
        const auto access = std::find_if(first, accesses.end(), [&](const Access& candidate) {
            const auto copies = static_cast<int>(kernel.variable(cell->name).temporary().copy_axes);
            return same(candidate.expr->version, cell->version) &&
                   ir::same({candidate.expr->args.end() - copies, candidate.expr->args.end()},
                            {cell->args.end() - copies, cell->args.end()});
        });
        if (access == accesses.end() || access->instruction != instruction)
            fail_internal(cat("'{}' has no storage", to_string(cell)));
        std::vector<Expr> indices;
        for (const auto& axis : layouts.at(cell->name).axes)
            indices.push_back(axis.kept ? cell->args[*axis.kept] : axis.indices[access - accesses.begin()]);
        return with_args(cell, std::move(indices));
    });
    for (const auto& [name, layout] : layouts) kernel.variables.at(name).shape = layout.shape();
    check_bounds_are_private(kernel);
    share_storage(plan);
    plan.find_accesses();
}

}  // namespace polyc::schedule
