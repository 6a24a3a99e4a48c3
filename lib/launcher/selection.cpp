#include "launcher/selection.h"

#include "driver/tuning/tuning.h"
#include "runtime/cuda/nvrtc.h"
#include "support/scalar_types.h"

namespace polyc::launcher {
namespace {

using ir::Expr;
using ir::Op;

/// One call, and all that follows from its values.
struct Point {
    ScalarValues values;
    driver::Choice choice;
    ir::Values sizes;
    Conditions conditions;
    /// On the types of undeclared index scalars.
    std::vector<Expr> type_tests;
    ir::Kernel typed;
    Type iname_type = Type::I32;
};

Expr fits_i32(const std::string& name) {
    return ir::conjunction({make(Op::GreaterEqual, {ir::variable(name), ir::integer(lowest_integer(Type::I32))}),
                            make(Op::LessEqual, {ir::variable(name), ir::integer(highest_integer(Type::I32))})});
}

/// The arrays, the sizes as their shapes name them, and then the other scalars. A host passes them by position, so the
/// order should be the one that it would guess.
std::vector<std::string> order_for_hosts(const ir::Kernel& kernel) {
    std::vector<std::string> order = kernel.arguments;
    std::erase_if(order, [&](const std::string& name) { return !kernel.variable(name).is_array; });
    for (const auto& name : kernel.arguments)
        for (const auto& extent : kernel.variable(name).shape)
            visit(extent, [&](const Expr& node) {
                if (node->op == Op::Variable) add_once(order, node->name);
            });
    for (const auto& name : kernel.arguments) add_once(order, name);
    return order;
}

/// Whether no call would get past the one to the other.
bool hides(const Candidate& earlier, const Candidate& later) {
    return earlier.variant == later.variant && (earlier.made_for == later.made_for || later.made_for.empty()) &&
           same(earlier.conditions.tests, later.conditions.tests) && earlier.conditions.pinned.empty();
}

class Selector {
  public:
    Selector(const Function& function, const Request& request)
        : variants_(driver::variants_of(function)),
          kernel_(variants_.kernel()),
          types_(driver::with_default_types(kernel_, request.types)),
          target_(Target::ahead_of_time(request.arch)) {}

    Selection run(const std::vector<ScalarValues>& wanted) {
        std::vector<Point> points;
        for (const auto& values : wanted) {
            if (values.empty()) continue;
            points.push_back(point_at(values));
            keep_scalar_types(points.back().typed);
        }
        // The code for a larger size often fits a smaller one too, and must not hide that one's.
        std::stable_sort(points.begin(), points.end(),
                         [](const Point& a, const Point& b) { return a.sizes < b.sizes; });
        const bool has_catch_all = add_general_point(points);
        settle_signature(points);
        for (const Point& point : points) {
            const bool is_last_resort = &point == &points.back() || !has_catch_all;
            add_candidates(point, is_last_resort);
            if (selection_.aliases.empty()) continue;
            Point in_place = point_at(point.values, selection_.aliases);
            in_place.type_tests = point.type_tests;
            add_candidates(in_place, is_last_resort);
        }
        selection_.width = variants_.width();
        return std::move(selection_);
    }

  private:
    Point point_at(const ScalarValues& values, const std::map<std::string, std::string>& aliases = {}) {
        Arguments arguments;
        for (const auto& entry : values) std::visit([&](auto value) { arguments[entry.first] = value; }, entry.second);
        driver::Binding binding = driver::bind(kernel_, arguments, types_, target_);
        binding.aliases = aliases;
        Point point{.values = values,
                    .choice = variants_.with_default_schedule(variants_.choose(binding)),
                    .sizes = binding.sizes()};
        std::erase_if(point.sizes, [&](const auto& entry) { return !kernel_.is_parameter(entry.first); });
        variants_.variant(point.choice, {})->check_shared_memory(target_);
        point.conditions = conditions_of(variants_, variants_.without_schedule(binding), point.choice);
        std::tie(point.typed, point.iname_type) = variants_.typed(point.choice);
        return point;
    }

    /// An undeclared scalar has the type of its first value in all variants.
    void keep_scalar_types(const ir::Kernel& typed) {
        for (const auto& name : kernel_.arguments)
            if (const ir::Variable& scalar = typed.variable(name); !scalar.is_array && !scalar.argument().is_index)
                types_.try_emplace(name, type_name(known_type(scalar.type)));
    }

    /// Adds the point that is given no value, if there is code for it. Says whether that code fits every call.
    bool add_general_point(std::vector<Point>& points) {
        try {
            points.push_back(point_at({}));
        } catch (const Error& error) {
            if (points.empty() || error.kind() != Error::Kind::Refused) throw;
            return false;
        }
        return points.back().conditions.tests.empty() && points.back().conditions.pinned.empty();
    }

    /// An undeclared index scalar is i64 exactly where i32 cannot hold it, and arithmetic on it wraps accordingly.
    void settle_index_type(ir::Variable& scalar, std::vector<Point>& points) {
        const auto is_wide = [&](const Point& point) { return point.typed.variable(scalar.name).type == Type::I64; };
        const bool is_declared = variants_.without_schedule(driver::bind(kernel_, {}, types_))
                                     .kernel->variable(scalar.name)
                                     .type.has_value();
        if (is_declared || !any_of(points, is_wide)) return;
        scalar.type = Type::I64;
        for (Point& point : points)
            point.type_tests.push_back(is_wide(point) ? negation(fits_i32(scalar.name)) : fits_i32(scalar.name));
    }

    void settle_signature(std::vector<Point>& points) {
        selection_.kernel = kernel_;
        selection_.kernel.arguments = order_for_hosts(kernel_);
        selection_.written = kernel_.written_variables();
        for (const auto& name : kernel_.arguments) {
            ir::Variable& argument = selection_.kernel.variables.at(name);
            argument.type = points[0].typed.variable(name).type;
            if (argument.argument().is_index) {
                settle_index_type(argument, points);
                continue;
            }
            for (const Point& point : points)
                if (point.typed.variable(name).type != argument.type)
                    Refusal(argument.where, cat("'{}' does not have the same type in all variants", name))
                        .help(cat("give it one, as in --type {}=i64", name))
                        .raise();
        }
        for (const auto& name : kernel_.arguments) {
            const ir::Variable& output = selection_.kernel.variable(name);
            const auto& inputs = output.argument().may_alias;
            if (!inputs.empty() && selection_.kernel.variable(inputs[0]).type == output.type)
                selection_.aliases.try_emplace(inputs[0], name);
        }
    }

    void add_candidate(const Point& point, bool is_aligned, bool is_unbounded) {
        std::map<std::string, std::int64_t> misaligned;
        for (const auto& name : kernel_.arguments)
            if (const ir::Variable& array = selection_.kernel.variable(name); array.is_array && !is_aligned)
                misaligned[name] = static_cast<std::int64_t>(size_of(known_type(array.type)));
        const ir::Kernel& scheduled = *point.choice.kernel;
        Candidate candidate{.variant = variants_.variant(point.choice, misaligned, is_unbounded),
                            .schedule = point.choice.schedule,
                            .made_for = point.sizes,
                            .conditions = point.conditions,
                            .has_wide_inames = point.iname_type == Type::I64,
                            .needs_aligned_arrays = is_aligned && driver::depends_on_alignment(scheduled),
                            .is_in_place = !point.choice.binding.aliases.empty()};
        append(candidate.conditions.tests, point.type_tests);
        append(candidate.conditions.tests, candidate.variant->compiled().width_conditions);
        candidate.variant->check_shared_memory(target_);
        located_at(point.choice.where,
                   [&] { return runtime::arch_for(candidate.variant->compiled().entry_points(), target_.name()); });
        if (any_of(selection_.candidates, [&](const Candidate& earlier) { return hides(earlier, candidate); })) return;
        if (!candidate.variant->compiled().is_wide) candidate.own_width = driver::width_after_schedule(scheduled);
        selection_.candidates.push_back(std::move(candidate));
    }

    /// With `is_last_resort`, also for any length and any alignment.
    void add_candidates(const Point& point, bool is_last_resort) {
        add_candidate(point, true, false);
        if (!is_last_resort) return;
        add_candidate(point, true, true);
        add_candidate(point, false, true);
    }

    driver::Variants variants_;
    const ir::Kernel& kernel_;
    TypeNames types_;
    Target target_;
    Selection selection_;
};

}  // namespace

Selection select_variants(const Function& function, const Request& request) {
    return Selector(function, request).run(request.variants);
}

}  // namespace polyc::launcher
