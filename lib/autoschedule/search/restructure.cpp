#include "autoschedule/search/restructure.h"

#include "autoschedule/rewrites/rewrites.h"
#include "autoschedule/search/steps.h"

namespace polyc::autoschedule {
namespace {

using RewriteFamily = void (*)(const Analysis&, Rewrites&);

const std::vector<RewriteFamily> rewrite_families = {
    // clang-format off
    offer_invariants,
    offer_rounds,
    offer_own_bounds,
    offer_packed_rows,
    offer_copies,
    offer_fissions,
    offer_waves,
    offer_pivots,
    offer_scratch_copies,
    offer_sums,
    offer_plain_products,
    // clang-format on
};

/// A rewrite has to pay for a schedule that is harder to read, and for the error of the estimates.
constexpr double least_gain = 1.3;

Rewrites offers_for(const Analysis& part) {
    Rewrites offers;
    for (const RewriteFamily offer : rewrite_families) offer(part, offers);
    return offers;
}

/// A part of the kernel after some rewrites.
struct Rewritten {
    Draft draft;
    Analysis analysis;
    double microseconds;
    bool is_last = false;
};

std::optional<Rewritten> try_rewrite(const Rewritten& from, const Rewrite& rewrite) {
    try {
        Draft draft = from.draft;
        if (!rewrite.apply(draft)) return std::nullopt;
        Span span = from.analysis.span();
        span.end = span.end + draft.kernel().instructions.size() - from.draft.kernel().instructions.size();
        Analysis analysis(draft, span);
        const double microseconds = plan_steps(analysis).microseconds;
        return Rewritten{std::move(draft), std::move(analysis), microseconds, rewrite.is_last};
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return std::nullopt;
    }
}

/// A beam search. One rewrite may gain nothing until another follows it, so the beam keeps the best even if they lose.
bool restructure_part(Draft& draft, const Analysis& part) {
    constexpr std::size_t beam_width = 2;
    constexpr int longest_sequence = 4;
    constexpr int most_trials = 10;
    if (offers_for(part).empty()) return false;
    std::vector<Rewritten> beam = {{draft, part, plan_steps(part).microseconds}};
    double to_beat = beam[0].microseconds / least_gain;
    bool has_changed = false;
    for (int length = 0, trials = 0; length < longest_sequence; ++length) {
        std::vector<Rewritten> next;
        for (const Rewritten& state : beam)
            for (const Rewrite& rewrite : state.is_last ? Rewrites() : offers_for(state.analysis))
                if (std::max(rewrite.at_best, latencies::launch) < to_beat && ++trials <= most_trials)
                    if (auto result = try_rewrite(state, rewrite)) next.push_back(std::move(*result));
        if (next.empty()) break;
        std::ranges::stable_sort(next, {}, &Rewritten::microseconds);
        if (next[0].microseconds < to_beat) {
            to_beat = next[0].microseconds / least_gain;
            draft = next[0].draft;
            has_changed = true;
        }
        next.erase(next.begin() + static_cast<std::ptrdiff_t>(std::min(beam_width, next.size())), next.end());
        beam = std::move(next);
    }
    return has_changed;
}

}  // namespace

bool restructure(Draft& draft, const Analysis& whole) {
    const std::vector<Span> parts = separable_parts(whole, whole.span(), {});
    bool has_changed = false;
    // From the back, since a rewrite may add instructions.
    for (auto part = parts.rbegin(); part != parts.rend(); ++part)
        has_changed = restructure_part(draft, whole.within(*part)) || has_changed;
    return has_changed;
}

}  // namespace polyc::autoschedule
