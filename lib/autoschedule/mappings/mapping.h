#pragma once

// The ways in which one launch can go to blocks and threads. Each family offers those that it can write, with their
// loads, and the cost model ranks them all.

#include "autoschedule/parallelism.h"
#include "target/cost.h"

namespace polyc::autoschedule {

/// The loops and lengths that most families choose. Each says what they mean to it.
struct Shape {
    /// Loops whose iterations are independent, the first along the warps.
    Inames grid;
    /// Inner loops that threads share. No instruction is in two.
    Inames team;
    std::int64_t x = 1;
    std::int64_t y = 1;
    /// Cells in a vector.
    std::int64_t lanes = 1;
    /// How many steps of a loop are taken at once.
    std::int64_t depth = 1;
};

/// A launch as it is being written. It has loops of its own by then, which may have other names than in the analysis.
class Site {
  public:
    using Renaming = std::map<std::string, std::string>;

    Site(Draft& draft, const Analysis& analysis, Span span, Renaming names);

    Draft& draft() const { return draft_; }
    const Analysis& analysis() const { return analysis_; }
    Span span() const { return span_; }
    /// Its instructions, as the draft had them when the site was made.
    const std::vector<Instruction>& members() const { return members_; }

    // From the analysis's names to the draft's.
    std::string renamed(const std::string& loop) const;
    Inames renamed(const Inames& loops) const;
    Shape renamed(Shape shape) const;

    /// The argument that limits a call to its instructions, unless it has all of them.
    std::vector<Literal> within() const;
    /// Starts its lines with a comment.
    void describe(const std::string& what) const;
    /// A knob for the threads along one axis, where the block has `others` along the rest.
    Expr threads_knob(std::int64_t threads, std::int64_t others) const;
    /// Puts the loops from `first` on the grid's axes. `threads` of the first of them share a block, along l.1.
    void place_grid(const Inames& grid, std::size_t first, std::int64_t threads) const;

  private:
    Draft& draft_;
    const Analysis& analysis_;
    Span span_;
    Renaming names_;
    std::vector<Instruction> members_;
};

struct Mapping {
    /// If one is refused, so would the others of that name be.
    std::string family;
    /// Adds its calls to the draft. It may make several launches, and loops around them.
    std::function<void(const Site&)> write;
    /// One for each launch that it makes on a GPU.
    std::vector<Load> loads;
    /// If a thread takes one iteration of these loops and there are no others, so that a like launch can join it.
    Inames points;
    /// From the loads. A family for CPUs has none, and sets this itself.
    double microseconds = 0;
    /// The loop along which it makes scans of reductions, so that they repeat no work.
    std::string scanned;
};

using Mappings = std::vector<Mapping>;

/// The best few and the best of each family, fastest first. There is always one.
Mappings rank_mappings(const Parallelism& launch);

// The families.
void offer_points(const Parallelism& launch, Mappings& offers);
void offer_squares(const Parallelism& launch, Mappings& offers);
void offer_rows(const Parallelism& launch, Mappings& offers);
void offer_planes(const Parallelism& launch, Mappings& offers);
void offer_shared_factors(const Parallelism& launch, Mappings& offers);
void offer_columns(const Parallelism& launch, Mappings& offers);
void offer_blocks(const Parallelism& launch, Mappings& offers);
void offer_runs(const Parallelism& launch, Mappings& offers);
void offer_short_rows(const Parallelism& launch, Mappings& offers);
void offer_rows_and_columns(const Parallelism& launch, Mappings& offers);
void offer_partial_sums(const Parallelism& launch, Mappings& offers);
void offer_shared_tiles(const Parallelism& launch, Mappings& offers);
void offer_tensor_products(const Parallelism& launch, Mappings& offers);
void offer_window_products(const Parallelism& launch, Mappings& offers);
void offer_sequential_nests(const Parallelism& launch, Mappings& offers);
void offer_scans(const Parallelism& launch, Mappings& offers);
void offer_sequences(const Parallelism& launch, Mappings& offers);
void offer_cores(const Parallelism& launch, Mappings& offers);
void offer_cache_tiles(const Parallelism& launch, Mappings& offers);

std::int64_t power_of_two_above(double count);

}  // namespace polyc::autoschedule
