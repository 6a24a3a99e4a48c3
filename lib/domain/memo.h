#pragma once

// The instructions of a kernel mostly share their domains and subscripts, so the same questions about the same sets
// come up again and again. Their answers are kept for as long as an AnalysisBudget lives, by the sets' addresses.

#include <unordered_map>
#include <variant>

#include "domain/budget.h"
#include "domain/formula.h"

namespace polyc {

class Memo {
  public:
    enum class Question {
        Local,
        Build,
        And,
        Or,
        Minus,
        IsEmpty,
        Implies,
        IsSame,
        Names,
        Dimensions,
        Onto,
        Renamed,
        Simplified,
        Given,
        Range,
        Pieces
    };

    struct Key {
        Question question;
        /// Holding them keeps their addresses from being used again.
        SharedFormula first;
        SharedFormula second;
        std::string detail;

        bool operator==(const Key&) const = default;
    };

    /// This thread's, or null outside a budget.
    static Memo* active();

    /// What `work()` gave for this key before, or else gives now.
    template <class Work>
    static auto recall(Key key, Work work) -> decltype(work()) {
        using Result = decltype(work());
        Memo* memo = active();
        if (memo == nullptr) return work();
        AnalysisBudget::check();
        if (const auto known = memo->answers_.find(key); known != memo->answers_.end())
            return std::get<Result>(known->second);
        Result result = work();
        if (memo->answers_.size() >= most_answers) memo->answers_.clear();
        memo->answers_.emplace(std::move(key), result);
        return result;
    }

  private:
    /// Questions repeat soon or not at all, and more answers would push the working set out of the CPU's caches.
    static constexpr std::size_t most_answers = 1 << 11;

    using Answer = std::variant<bool, Set, SharedFormula, Interval, std::vector<std::string>, std::vector<Conjunction>>;

    struct Hash {
        std::size_t operator()(const Key& key) const {
            constexpr std::size_t mixer = 1'000'003;
            const std::hash<SharedFormula> address;
            return ((address(key.first) * mixer + address(key.second)) * mixer +
                    static_cast<std::size_t>(key.question)) ^
                   std::hash<std::string>()(key.detail);
        }
    };

    std::unordered_map<Key, Answer, Hash> answers_;
};

}  // namespace polyc
