#include "property/random_schedule.h"

#include <list>
#include <map>
#include <utility>

#include "property/random_rewrites.h"
#include "support/containers.h"
#include "support/text.h"

namespace polyc::property {
namespace {

/// Keeps a run on `emu` to some milliseconds.
constexpr std::int64_t most_iterations = 3000;
constexpr int most_threads = 128;
constexpr int most_copies = 32;

/// An iname that the calls so far have left.
struct Part {
    std::string iname;
    const Loop* loop = nullptr;
    int length = 0;  ///< 0 if it is no constant.
    std::string tag;
};

std::string quoted(const std::string& text) {
    return text.empty() ? "None" : cat("\"{}\"", text);
}

class ScheduleWriter {
  public:
    ScheduleWriter(std::uint64_t seed, const RandomKernel& kernel)
        : seed_(seed), dice_(seed, "schedule"), treats_alike_(dice_.percent(40)), as_written_(kernel), kernel_(kernel) {
        if (rewrites_) call(random_opening(rewrite_dice_, kernel_));
        for (const auto& loop : kernel_.loops)
            parts_.push_back({loop.iname, &loop, loop.has_constant_length ? loop.end.constant - loop.low : 0});
    }

    RandomSchedule run() {
        const bool has_vectors = dice_.percent(35);
        lane_tags_ =
            has_vectors ? std::vector<std::string>{"vec", "vec", "vec", "unr"} : std::vector<std::string>{"unr", "ilp"};
        // Each size can be a variant of its own where there are vectors.
        sizes_.resize(has_vectors ? 2 : 4);
        for (auto& sizes : sizes_) sizes = awkward_sizes();
        if (dice_.percent(25)) constrain_a_size();
        const int eagerness = dice_.one_of({40, 70, 90});
        for (const auto& loop : kernel_.loops)
            if (dice_.percent(eagerness)) transform_loop(loop);
        if (dice_.percent(20)) transform(dice_.one_of(parts_).iname);
        if (dice_.percent(25)) prioritize();
        split_reductions();
        for (int chance = 45; !kernel_.uses.empty() && dice_.percent(chance); chance -= 15) stage();
        if (rewrites_ && rewrite_dice_.percent(40)) buffer();
        if (dice_.percent(8)) prioritize();
        if (rewrites_) call(random_ending(rewrite_dice_, kernel_, tiles_));
        return {cat("schedule chosen for random\n{}end\n", calls_), sizes_};
    }

  private:
    void call(const std::string& text) { calls_ += cat("    {}\n", text); }
    void call(const std::vector<std::string>& texts) {
        for (const auto& text : texts) call(text);
    }

    std::int64_t iterations(const Sizes& sizes) const {
        std::int64_t most = 0;
        for (const auto& loop : as_written_.loops) {
            std::int64_t count = 1;
            for (const auto& other : as_written_.loops)
                if (&other == &loop || contains(loop.outer, other.iname))
                    count *= std::max(other.end.at(sizes) - other.low, 1);
            most = std::max(most, count);
        }
        return most;
    }

    Sizes awkward_sizes() {
        const auto pick = [&] {
            return dice_.one_of({0, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 63, 64, 65, 129});
        };
        Sizes sizes{pick(), pick()};
        while (iterations(sizes) > most_iterations && std::max(sizes.n, sizes.m) > 3)
            (sizes.n > sizes.m ? sizes.n : sizes.m) /= 2;
        return sizes;
    }

    void constrain_a_size() {
        const bool is_n = dice_.percent(50);
        const std::string name = is_n ? "n" : "m";
        int Sizes::*const size = is_n ? &Sizes::n : &Sizes::m;
        int Sizes::*const other_size = is_n ? &Sizes::m : &Sizes::n;
        const int first = sizes_[0].*size;
        const int kind = dice_.between(0, 3);
        call(std::vector{cat("fix_parameters({}={})", name, first), cat("assume(\"{} <= {}\")", name, first),
                         cat("assume(\"{} mod 4 = 0\")", name), cat("assume(\"{} >= 1\")", name)}[kind]);
        for (auto& sizes : sizes_) {
            const int old = sizes.*size;
            sizes.*size = std::vector{first, std::min(old, first), old / 4 * 4, std::max(old, 1)}[kind];
            if (iterations(sizes) > most_iterations) sizes.*other_size = sizes_[0].*other_size;
        }
        for (auto& part : parts_)
            if (const Extent& end = part.loop->end; kind <= 1 && (is_n ? end.per_n : end.per_m) > 0)
                part.length = std::max(first + end.constant - part.loop->low, 1);
    }

    static bool are_nested(const Loop& a, const Loop& b) {
        return &a == &b || contains(a.outer, b.iname) || contains(b.outer, a.iname);
    }

    /// A hardware axis that no loop around or inside this one has, or now and then any.
    std::string free_axis(char kind, const Loop& loop) {
        for (int axis = dice_.percent(85) ? 0 : 1; axis < 3; ++axis) {
            std::string tag = cat("{}.{}", kind, axis);
            const auto holds_it = [&](const Part& part) { return part.tag == tag && are_nested(*part.loop, loop); };
            if (!any_of(parts_, holds_it) || dice_.percent(1)) return tag;
        }
        return "";
    }

    bool has_room_for_threads(const std::string& tag, int length) const {
        std::map<std::string, int> block = {{tag, length}};
        for (const auto& part : parts_)
            if (part.tag.starts_with("l.")) block[part.tag] = std::max(block[part.tag], part.length);
        int threads = 1;
        for (const auto& axis : block) threads *= axis.second;
        return threads <= most_threads;
    }

    bool has_room_for_copies(const Loop& loop, int length) const {
        for (const auto& part : parts_)
            if (contains(lane_tags_, part.tag) && are_nested(*part.loop, loop)) length *= std::max(part.length, 1);
        return length <= most_copies;
    }

    std::string thread_tag(const Loop& loop, int length) {
        const std::string tag = free_axis('l', loop);
        return has_room_for_threads(tag, length) ? tag : "";
    }

    std::string lane_tag(const Loop& loop, int length) {
        return has_room_for_copies(loop, length) ? dice_.one_of(lane_tags_) : "";
    }

    std::string outer_tag(const Loop& loop) {
        const bool is_reduction = loop.iname[0] == 'k';
        const int chance = is_reduction ? 2 : loop.outer.empty() ? 55 : 20;
        return dice_.percent(chance) ? free_axis('g', loop) : "";
    }

    std::string inner_tag(const Loop& loop, int length) {
        if (dice_.percent(4)) return "l.auto";
        if (dice_.percent(50)) return thread_tag(loop, length);
        return dice_.percent(70) ? lane_tag(loop, length) : "";
    }

    std::string slabs() {
        if (dice_.percent(75)) return "";
        return cat(", slabs={}", dice_.one_of({"(0, 1)", "(0, 1)", "(1, 1)", "(1, 0)", "(2, 1)"}));
    }

    void transform_loop(const Loop& loop) {
        if (!treats_alike_) return transform(loop.iname);
        const Dice own = std::exchange(dice_, Dice(seed_, cat("depth {}", loop.outer.size())));
        transform(loop.iname);
        dice_ = own;
    }

    void transform(const std::string& iname) {
        const auto found =
            std::find_if(parts_.begin(), parts_.end(), [&](const Part& part) { return part.iname == iname; });
        if (!found->tag.empty()) return;
        if (dice_.percent(found->length > 0 ? 40 : 10)) {
            found->tag = found->length > 0 && dice_.percent(85) ? inner_tag(*found->loop, found->length)
                                                                : outer_tag(*found->loop);
            if (!found->tag.empty()) call(cat("tag_inames(\"{}:{}\")", iname, found->tag));
            return;
        }
        const Part whole = *found;
        parts_.erase(found);
        if (rewrites_ && rewrite_dice_.percent(12)) return chunk(whole);
        if (whole.iname == whole.loop->iname && dice_.percent(40)) return distribute(whole);
        split(whole);
    }

    void split(const Part& whole) {
        const Loop& loop = *whole.loop;
        const int length = dice_.one_of({1, 2, 2, 3, 4, 4, 4, 5, 8, 8, 16, 32, 33, 64});
        const std::string outer = outer_tag(loop);
        const std::string inner = inner_tag(loop, length);
        parts_.push_back({whole.iname + "_outer", &loop, 0, outer});
        parts_.push_back({whole.iname + "_inner", &loop, length, inner});
        if (outer.empty() && inner == "unr" && dice_.percent(50))
            return call(cat("unroll(\"{}\", {})", whole.iname, length));
        call(cat("split_iname(\"{}\", {}, outer_tag={}, inner_tag={}{})", whole.iname, length, quoted(outer),
                 quoted(inner), slabs()));
    }

    void chunk(const Part& whole) {
        const int count = dice_.between(1, 5);
        const std::string outer = dice_.percent(50) ? outer_tag(*whole.loop) : inner_tag(*whole.loop, count);
        parts_.push_back({whole.iname + "_outer", whole.loop, count, outer});
        parts_.push_back({whole.iname + "_inner", whole.loop});
        call(cat("chunk_iname(\"{}\", {}, outer_tag={})", whole.iname, count, quoted(outer)));
    }

    void distribute(const Part& whole) {
        const Loop& loop = *whole.loop;
        std::vector<std::string> levels;
        std::map<std::string, int> repeats;
        const auto add_level = [&](int length, const std::string& tag) {
            const std::string role = tag.starts_with("g.")   ? "block"
                                     : tag.starts_with("l.") ? "thread"
                                     : tag == "vec"          ? "lane"
                                                             : "step";
            const int earlier = repeats[role]++;
            const std::string suffix = earlier == 0 ? "" : cat("_{}", earlier - 1);
            parts_.push_back({cat("{}_{}{}", whole.iname, role, suffix), &loop, length, tag});
            levels.push_back(cat("({}, \"{}\")", length == 0 ? "None" : cat("{}", length), tag.empty() ? "for" : tag));
        };
        if (loop.low >= 0 && loop.iname[0] != 'j' && dice_.percent(25)) {
            const int steps = dice_.one_of({2, 4, 9});
            add_level(steps, lane_tag(loop, steps));
        } else {
            add_level(0, outer_tag(loop));
        }
        if (dice_.percent(30)) add_level(2, lane_tag(loop, 2).empty() ? "" : "unr");
        const int threads = dice_.one_of({2, 3, 4, 8, 16, 32, 64});
        if (dice_.percent(80)) add_level(threads, thread_tag(loop, threads));
        const int lanes = dice_.one_of({2, 4, 4, 8});
        add_level(lanes, lane_tag(loop, lanes));

        std::vector<Row> rows = kernel_.rows;
        std::erase_if(rows, [&](const Row& row) { return row.iname != whole.iname; });
        const std::string align =
            !rows.empty() && dice_.percent(60) ? cat(", align=\"{}\"", dice_.one_of(rows).array) : "";
        call(cat("distribute(\"{}\", [{}]{}{})", whole.iname, join(levels), align, slabs()));
    }

    std::vector<Part> parts_of(const std::vector<std::string>& inames) const {
        std::vector<Part> found;
        for (const auto& iname : inames)
            for (const auto& part : parts_)
                if (part.loop->iname == iname) found.push_back(part);
        return found;
    }

    void split_reductions() {
        Dice dice(seed_, "reductions");
        bool realizes = dice.percent(10);
        for (const auto& loop : kernel_.loops) {
            const std::vector<Part> parts = parts_of({loop.iname});
            if (loop.iname[0] != 'k' || parts.size() < 2) continue;
            if (dice.percent(35))
                call(cat("split_reduction_{}(\"{}\")", dice.one_of({"inward", "outward"}), dice.one_of(parts).iname));
            if (!parts[0].tag.empty() || !dice.percent(20)) continue;
            call(cat("tag_inames(\"{}:g.2\", force=True)", parts[0].iname));
            realizes = true;
        }
        if (realizes) call(cat("realize_reduction(automagic_scans_ok={})", dice.one_of({"True", "False"})));
    }

    void prioritize() {
        const Loop loop = dice_.one_of(kernel_.loops);
        std::vector<std::string> nest = loop.outer;
        nest.push_back(loop.iname);
        std::vector<Part> order = dice_.shuffled(parts_of(nest));
        order.resize(std::min<std::size_t>(order.size(), dice_.between(2, 5)));
        call(cat("prioritize_loops(\"{}\")", join(order, ", ", [](const Part& part) { return part.iname; })));
    }

    void stage() {
        Use use = dice_.one_of(kernel_.uses);
        for (const auto& other : kernel_.uses)
            if (other.is_rule && dice_.percent(50)) use = other;
        if (!staged_.insert(use.name).second) return;
        std::vector<std::string> sweep;
        std::vector<std::string> outer;
        for (const auto& part : parts_of(use.inames)) {
            const bool is_short = part.length > 0 && !part.tag.starts_with("g.");
            (dice_.percent(is_short ? 75 : 3) ? sweep : outer).push_back(part.iname);
        }
        const bool splits_fill = !sweep.empty() && !use.last_axis.empty() && dice_.percent(30);
        const auto tag = dice_.one_of<std::string>({"", "l.auto", "l.auto", "l.auto", "l.0", lane_tags_[0]});
        std::string options = cat("default_tag={}", quoted(splits_fill ? "" : tag));
        if (dice_.percent(25))
            options += cat(", temporary_address_space=\"{}\"", dice_.one_of({"private", "local", "local", "global"}));
        if (dice_.percent(20)) options += ", fetch_bounding_box=True";
        if (dice_.percent(20))
            options += cat(", {}=\"{}\"", use.is_rule ? "precompute_outer_inames" : "fetch_outer_inames", join(outer));
        const bool is_named = dice_.percent(10);
        if (is_named) options += cat(", temporary_name=\"{}_tile\"", use.name);
        const std::string tile = use.name + (is_named ? "_tile" : use.is_rule ? "" : "_fetch");
        if (!sweep.empty()) tiles_.push_back({tile, use.last_axis.ends_with("_dim_1") ? 2 : 1});
        call(
            cat("{}(\"{}\", \"{}\", {})", use.is_rule ? "precompute" : "add_prefetch", use.name, join(sweep), options));
        if (!sweep.empty() && dice_.percent(8)) call(cat("pad_tiles({})", quoted(tile)));
        if (!sweep.empty() && !outer.empty() && dice_.percent(25))
            call(cat(R"(double_buffer("{}", "{}"))", tile, outer.back()));
        if (!splits_fill) return;
        const Loop& fill = fills_.emplace_back(Loop{use.last_axis, {use.inames.begin(), use.inames.end() - 1}});
        parts_.push_back({fill.iname, &fill});
        transform_loop(fill);
    }

    void buffer() {
        if (kernel_.lines.empty()) return;
        const Line line = dice_.one_of(kernel_.lines);
        if (!line.target.starts_with("out") && !line.target.starts_with("tmp")) return;
        std::vector<std::string> sweep;
        for (const auto& part : parts_of(line.inames))
            if (part.length > 0 && !part.tag.starts_with("g.") && dice_.percent(70)) sweep.push_back(part.iname);
        call(cat("buffer_array(\"{}\", \"{}\", default_tag={})", line.target, join(sweep),
                 quoted(dice_.one_of<std::string>({"", "l.auto", lane_tags_[0]}))));
    }

    std::uint64_t seed_;
    Dice dice_;
    bool treats_alike_;  ///< Whether loops at one depth roll the same numbers, and so tend to get the same threads.
    Dice rewrite_dice_{seed_, "rewrites"};
    bool rewrites_ = rewrite_dice_.percent(50);  ///< Whether it does more than split, tag and stage.
    const RandomKernel& as_written_;
    RandomKernel kernel_;  ///< After the opening.
    std::vector<Tile> tiles_;
    std::vector<Part> parts_;
    std::vector<std::string> lane_tags_;
    std::vector<Sizes> sizes_;
    std::list<Loop> fills_;
    NameSet staged_;
    std::string calls_;
};

}  // namespace

RandomSchedule random_schedule(std::uint64_t seed, const RandomKernel& kernel) {
    return ScheduleWriter(seed, kernel).run();
}

}  // namespace polyc::property
