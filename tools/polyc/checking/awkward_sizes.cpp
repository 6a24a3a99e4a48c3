#include "checking/awkward_sizes.h"

#include <algorithm>
#include <array>
#include <map>

#include "checking/random_data.h"

namespace polyc::cli {
namespace {

constexpr std::size_t most_combinations = 48;
/// Each question may cost the compiler some work.
constexpr std::size_t most_questions = 6000;
constexpr std::int64_t largest_size = 1 << 18;

/// Three values around each tile. The smallest and the largest tiles come first, in case not all get their turn.
std::vector<std::int64_t> awkward_values(const std::vector<std::int64_t>& sorted_tiles) {
    std::vector<std::int64_t> values = {0, 1};
    for (std::size_t turn = 0; turn < sorted_tiles.size(); ++turn) {
        const std::int64_t tile = sorted_tiles[turn % 2 == 0 ? turn / 2 : sorted_tiles.size() - 1 - turn / 2];
        values.insert(values.end(), {tile + 1, tile - 1, tile});
    }
    values.push_back(2 * sorted_tiles.back() + 3);  // Has a tile that is neither the first nor the last.
    return values;
}

class Search {
  public:
    Search(std::size_t parameter_count, const std::function<bool(const Sizes&)>& usable)
        : parameter_count_(parameter_count), usable_(usable) {}

    const std::vector<Sizes>& chosen() const { return chosen_; }

    bool choose(const Sizes& sizes) {
        if (const auto known = answers_.find(sizes); known != answers_.end()) return known->second;
        if (chosen_.size() == most_combinations || answers_.size() == most_questions) return false;
        const bool is_usable = answers_[sizes] = usable_(sizes);
        if (is_usable) chosen_.push_back(sizes);
        return is_usable;
    }

    /// Gives `parameter` this value, or else the nearest multiples of a power of two on both sides.
    void choose_near(std::size_t parameter, std::int64_t value) {
        if (choose_with(parameter, value)) return;
        bool found_below = false;
        bool found_above = false;
        for (std::int64_t step = 2; step <= 128; step *= 2) {
            const std::int64_t below = value / step * step;
            found_below = found_below || choose_with(parameter, below);
            found_above = found_above || choose_with(parameter, below + step);
        }
    }

    /// For conditions that no size near a tile meets, such as `n > 30000`, `n = 100` or `m = 2n`.
    void choose_anything() {
        for (std::int64_t power = 64; power <= largest_size && !has_enough(); power *= 2)
            for (std::size_t parameter = 0; parameter < parameter_count_; ++parameter)
                if (!choose_with(parameter, power + 1)) choose_with(parameter, power);
        Random random(0, "sizes");
        for (std::int64_t value = 2; value <= 1024 && !has_enough(); ++value) {
            Sizes sizes(parameter_count_, value);
            choose(sizes);
            for (auto& size : sizes) size = random.integer(1, 2 + value / 8);
            choose(sizes);
            for (std::size_t parameter = 0; parameter < parameter_count_; ++parameter)
                choose(replaced(small_sizes(), parameter, value));
        }
    }

  private:
    static Sizes replaced(Sizes sizes, std::size_t parameter, std::int64_t value) {
        sizes[parameter] = value;
        return sizes;
    }

    bool has_enough() const { return chosen_.size() >= 4; }

    /// They differ, so that a confusion of two parameters shows.
    Sizes small_sizes() const {
        constexpr std::array<std::int64_t, 4> small = {3, 5, 7, 2};
        Sizes sizes(parameter_count_);
        for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = small[i % small.size()];
        return sizes;
    }

    /// Gives `parameter` this value, and looks for values of the others that go with it.
    bool choose_with(std::size_t parameter, std::int64_t value) {
        const Sizes small = replaced(small_sizes(), parameter, value);
        if (choose(small)) return true;
        // What worked before is likely to meet the conditions on the others again.
        if (!chosen_.empty() && choose(replaced(chosen_.back(), parameter, value))) return true;
        const std::array<std::int64_t, 6> companions = {value, value + 3, 1, 8, 32, 128};
        for (const std::int64_t companion : companions) {
            for (std::size_t other = 0; other < parameter_count_; ++other)
                if (other != parameter && choose(replaced(small, other, companion))) return true;
            if (choose(replaced(Sizes(parameter_count_, companion), parameter, value))) return true;
        }
        return false;
    }

    std::size_t parameter_count_;
    const std::function<bool(const Sizes&)>& usable_;
    std::map<Sizes, bool> answers_;
    std::vector<Sizes> chosen_;
};

}  // namespace

std::vector<Sizes> choose_awkward_sizes(std::size_t parameter_count, std::vector<std::int64_t> tiles,
                                        const std::function<bool(const Sizes&)>& usable) {
    std::erase_if(tiles, [](std::int64_t tile) { return tile < 2 || tile > largest_size; });
    if (tiles.empty()) tiles = {8, 32};
    std::sort(tiles.begin(), tiles.end());
    tiles.erase(std::unique(tiles.begin(), tiles.end()), tiles.end());

    Search search(parameter_count, usable);
    // Partial tiles on every axis at once, while the product of the sizes stays small.
    for (const std::int64_t tile : tiles)
        if (tile <= 32 && parameter_count <= 3) search.choose(Sizes(parameter_count, tile + 1));
    for (const std::int64_t value : awkward_values(tiles))
        for (std::size_t parameter = 0; parameter < parameter_count; ++parameter) search.choose_near(parameter, value);
    search.choose(Sizes(parameter_count, 1));
    search.choose_anything();
    return search.chosen();
}

}  // namespace polyc::cli
