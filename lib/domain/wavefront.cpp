#include "domain/wavefront.h"

#include <isl/aff.h>
#include <isl/map.h>
#include <isl/options.h>
#include <isl/schedule.h>
#include <isl/schedule_node.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <isl/val.h>

#include "domain/formula.h"
#include "support/text.h"

namespace polyc {

struct SetAccess {
    static void make_local(Set& set) {
        set.formula_ = std::make_shared<Formula>(Formula::local(set.formula_)->in_isl());
    }

    /// A local set, with `loops` as its dimensions, in that order.
    static isl_set* over(const Set& points, const std::vector<std::string>& loops) {
        isl_set* set = isl_set_drop_unused_params(isl_set_copy(points.formula_->in_isl().get()));
        for (unsigned i = 0; i < loops.size(); ++i) {
            const int position = isl_set_find_dim_by_name(set, isl_dim_param, loops[i].c_str());
            set = position < 0 ? isl_set_add_dims(set, isl_dim_set, 1)
                               : isl_set_move_dims(set, isl_dim_set, i, isl_dim_param, position, 1);
        }
        return set;
    }
};

namespace {

template <class Object>
using Owned = std::unique_ptr<Object, Object* (*)(Object*)>;

std::string tuple_name(std::size_t nest) {
    return cat("S{}", nest);
}

Affine suffixed(const Affine& time, const std::vector<std::string>& loops, const char* suffix) {
    Affine result = Affine::number(time.constant);
    for (const auto& [name, coefficient] : time.terms)
        result.terms[contains(loops, name) ? name + suffix : name] = coefficient;
    return result;
}

isl_schedule_constraints* constraints_of(const IslQuery& query, const std::vector<LoopNest>& nests,
                                         const std::vector<NestDependence>& dependences) {
    isl_union_set* domain = isl_union_set_empty(isl_space_params_alloc(query.context(), 0));
    for (std::size_t i = 0; i < nests.size(); ++i)
        domain = isl_union_set_add_set(
            domain,
            isl_set_set_tuple_name(SetAccess::over(nests[i].iterations, nests[i].loops), tuple_name(i).c_str()));
    isl_union_map* order = isl_union_map_empty(isl_space_params_alloc(query.context(), 0));
    for (const auto& [first, second, pairs] : dependences) {
        std::vector<std::string> loops;
        for (const auto& loop : nests[first].loops) loops.push_back(loop + "'a");
        for (const auto& loop : nests[second].loops) loops.push_back(loop + "'b");
        isl_map* map = isl_map_move_dims(isl_map_from_range(SetAccess::over(pairs, loops)), isl_dim_in, 0, isl_dim_out,
                                         0, nests[first].loops.size());
        map = isl_map_set_tuple_name(map, isl_dim_in, tuple_name(first).c_str());
        order = isl_union_map_add_map(order, isl_map_set_tuple_name(map, isl_dim_out, tuple_name(second).c_str()));
    }
    return isl_schedule_constraints_set_validity(isl_schedule_constraints_on_domain(domain),
                                                 isl_union_map_coalesce(order));
}

/// Nothing unless it is one expression without divisions.
std::optional<Affine> to_time(const IslQuery& query, isl_pw_aff* pieces, const LoopNest& nest) {
    if (isl_pw_aff_n_piece(pieces) != 1) return std::nullopt;
    Owned<isl_aff> aff(nullptr, isl_aff_free);
    const auto keep = [](isl_set* domain, isl_aff* piece, void* kept) {
        isl_set_free(domain);
        static_cast<Owned<isl_aff>*>(kept)->reset(piece);
        return isl_stat_ok;
    };
    isl_pw_aff_foreach_piece(pieces, keep, &aff);
    bool is_plain = isl_aff_dim(query.checked(aff.get()), isl_dim_div) == 0;
    const auto number = [&](isl_val* taken) {
        const Owned<isl_val> value(query.checked(taken), isl_val_free);
        is_plain = is_plain && isl_val_is_int(value.get()) == isl_bool_true;
        return isl_val_get_num_si(value.get());
    };
    Affine time = Affine::number(number(isl_aff_get_constant_val(aff.get())));
    for (int i = 0; i < isl_aff_dim(aff.get(), isl_dim_param); ++i)
        time = time + Affine::name(isl_aff_get_dim_name(aff.get(), isl_dim_param, i)) *
                          number(isl_aff_get_coefficient_val(aff.get(), isl_dim_param, i));
    for (int i = 0; i < isl_aff_dim(aff.get(), isl_dim_in); ++i)
        time = time + Affine::name(nest.loops.at(i)) * number(isl_aff_get_coefficient_val(aff.get(), isl_dim_in, i));
    return is_plain ? std::optional(time) : std::nullopt;
}

/// The outermost level of Feautrier's schedule, which orders as many dependences as one level can.
std::optional<std::vector<Affine>> outermost_times(std::vector<LoopNest> nests,
                                                   std::vector<NestDependence> dependences) {
    for (auto& nest : nests) SetAccess::make_local(nest.iterations);
    for (auto& dependence : dependences) SetAccess::make_local(dependence.pairs);
    const IslQuery query;
    isl_options_set_schedule_algorithm(query.context(), ISL_SCHEDULE_ALGORITHM_FEAUTRIER);
    isl_options_set_schedule_carry_self_first(query.context(), 0);
    isl_options_set_schedule_split_scaled(query.context(), 0);
    const Owned<isl_schedule> schedule(
        isl_schedule_constraints_compute_schedule(constraints_of(query, nests, dependences)), isl_schedule_free);
    // Those are how isl says that the dependences allow no affine schedule, or none within the rows that it expects.
    const isl_error error = isl_ctx_last_error(query.context());
    if (!schedule && (error == isl_error_unknown || error == isl_error_internal)) {
        isl_ctx_reset_error(query.context());
        return std::nullopt;
    }
    query.checked(schedule.get());
    const Owned<isl_schedule_node> top(query.checked(isl_schedule_node_child(isl_schedule_get_root(schedule.get()), 0)),
                                       isl_schedule_node_free);
    if (isl_schedule_node_get_type(top.get()) != isl_schedule_node_band) return std::nullopt;
    const Owned<isl_multi_union_pw_aff> band(query.checked(isl_schedule_node_band_get_partial_schedule(top.get())),
                                             isl_multi_union_pw_aff_free);
    const Owned<isl_union_pw_aff> level(query.checked(isl_multi_union_pw_aff_get_union_pw_aff(band.get(), 0)),
                                        isl_union_pw_aff_free);
    const Owned<isl_pw_aff_list> list(query.checked(isl_union_pw_aff_get_pw_aff_list(level.get())),
                                      isl_pw_aff_list_free);
    std::vector<Affine> times(nests.size());
    for (int i = 0; i < isl_pw_aff_list_size(list.get()); ++i) {
        const Owned<isl_pw_aff> pieces(query.checked(isl_pw_aff_list_get_at(list.get(), i)), isl_pw_aff_free);
        const Owned<isl_space> space(query.checked(isl_pw_aff_get_domain_space(pieces.get())), isl_space_free);
        const std::size_t nest = std::stoul(isl_space_get_tuple_name(space.get(), isl_dim_set) + 1);
        const auto time = to_time(query, pieces.get(), nests[nest]);
        if (!time) return std::nullopt;
        times[nest] = *time;
    }
    return times;
}

}  // namespace

std::optional<std::vector<Affine>> find_wavefront(const std::vector<LoopNest>& nests,
                                                  const std::vector<NestDependence>& dependences) {
    auto times = outermost_times(nests, dependences);
    if (!times) return std::nullopt;
    for (const auto& [first, second, pairs] : dependences)
        if (!pairs.implies({less(suffixed((*times)[first], nests[first].loops, "'a"),
                                 suffixed((*times)[second], nests[second].loops, "'b"))}))
            return std::nullopt;
    return times;
}

}  // namespace polyc
