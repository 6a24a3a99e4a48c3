#include "property/brute_force.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace polyc::property {
namespace {

using Point = std::map<std::string, int>;
using Time = std::vector<int>;

int value_of(const Linear& linear, const Point& point) {
    int value = linear.constant;
    for (const auto& [iname, factor] : linear.terms) value += factor * point.at(iname);
    return value;
}

int value_of(const Digit& digit, const Point& point) {
    const int whole = point.at(digit.iname);
    const auto tile = static_cast<int>(std::floor(static_cast<double>(whole) / digit.length));
    return digit.kind == Digit::Kind::Whole   ? whole
           : digit.kind == Digit::Kind::Outer ? tile
                                              : whole - tile * digit.length;
}

/// The loops of a statement, outermost first.
struct Nest {
    std::vector<Digit> shared;
    std::vector<Digit> own;
    std::vector<int> positions;  ///< In the body of the kernel, and then in that of each shared loop.
};

std::vector<Nest> nests_of(const std::vector<AffineStatement>& statements,
                           const std::function<Nest(const AffineStatement&)>& loops_of) {
    std::vector<Nest> nests;
    for (std::size_t i = 0; i < statements.size(); ++i) {
        Nest nest = loops_of(statements[i]);
        if (i > 0) {
            const Nest& previous = nests.back();
            const auto parting =
                std::mismatch(nest.shared.begin(), nest.shared.end(), previous.shared.begin(), previous.shared.end(),
                              [](const Digit& a, const Digit& b) { return a.name == b.name; });
            const auto depth = parting.first - nest.shared.begin();
            nest.positions.assign(previous.positions.begin(), previous.positions.begin() + depth + 1);
            ++nest.positions.back();
        }
        nest.positions.resize(nest.shared.size() + 1);
        nests.push_back(nest);
    }
    return nests;
}

Time time_in(const Nest& nest, const Point& point) {
    Time time = {nest.positions[0]};
    for (std::size_t depth = 0; depth < nest.shared.size(); ++depth)
        time.insert(time.end(), {value_of(nest.shared[depth], point), nest.positions[depth + 1]});
    for (const auto& digit : nest.own) time.push_back(value_of(digit, point));
    return time;
}

Nest reference_loops(const AffineStatement& statement) {
    Nest nest;
    for (const auto& loop : statement.loops) nest.shared.push_back({loop.iname, loop.iname});
    return nest;
}

/// Hardware axes are no loops. A statement has its `ilp` loops to itself, and inside them its `vec` loops.
Nest scheduled_loops(const AffineStatement& statement, const std::vector<Digit>& digits) {
    Nest nest;
    for (const auto& digit : digits) {
        if (std::none_of(statement.loops.begin(), statement.loops.end(),
                         [&](const AffineLoop& loop) { return loop.iname == digit.iname; }))
            continue;
        if (digit.tag.empty() || digit.tag == "unr") nest.shared.push_back(digit);
        if (digit.tag == "ilp" || digit.tag == "vec") nest.own.push_back(digit);
    }
    std::stable_partition(nest.own.begin(), nest.own.end(), [](const Digit& digit) { return digit.tag == "ilp"; });
    return nest;
}

std::vector<Point> points_of(const AffineStatement& statement) {
    std::vector<Point> points = {{}};
    for (const auto& loop : statement.loops) {
        std::vector<Point> deeper;
        for (Point point : points) {
            for (int value = loop.low; value <= loop.high; ++value) {
                point[loop.iname] = value;
                if (value_of(loop.limit, point) >= 0) deeper.push_back(point);
            }
        }
        points = deeper;
    }
    std::erase_if(points, [&](const Point& point) { return value_of(statement.condition, point) < 0; });
    return points;
}

struct Iteration {
    const AffineStatement* statement;
    Point point;
    Time reference;
    Time scheduled;
    /// By tag, the axes on which its index is not 0.
    std::map<std::string, int> block;
    std::map<std::string, int> thread;
};

/// An iname's lowest value goes to index 0 of its axis, as does a statement that has no iname there.
void assign_threads(std::vector<Iteration>& iterations, const std::vector<Digit>& digits) {
    for (const auto& digit : digits) {
        if (!digit.tag.starts_with("g.") && !digit.tag.starts_with("l.")) continue;
        std::vector<int> values;
        for (const auto& iteration : iterations)
            if (iteration.point.contains(digit.iname)) values.push_back(value_of(digit, iteration.point));
        if (values.empty()) continue;
        const int lowest = *std::min_element(values.begin(), values.end());
        for (auto& iteration : iterations)
            if (iteration.point.contains(digit.iname) && value_of(digit, iteration.point) > lowest)
                (digit.tag[0] == 'g' ? iteration.block : iteration.thread)[digit.tag] =
                    value_of(digit, iteration.point) - lowest;
    }
}

/// `first` comes first in the unscheduled kernel.
Verdict judge(const Iteration& first, const Iteration& second) {
    if (first.statement->launch != second.statement->launch) return Verdict::Legal;
    if (first.block != second.block) return Verdict::AcrossBlocks;
    if (first.scheduled == second.scheduled && first.thread != second.thread) return Verdict::Simultaneous;
    return second.scheduled < first.scheduled ? Verdict::Reversed : Verdict::Legal;
}

}  // namespace

Verdict enumerate_pairs(const AffineCase& scheduled) {
    const auto& statements = scheduled.statements;
    const std::vector<Nest> before = nests_of(statements, reference_loops);
    const std::vector<Nest> after = nests_of(
        statements, [&](const AffineStatement& statement) { return scheduled_loops(statement, scheduled.digits); });
    std::vector<Iteration> iterations;
    for (std::size_t i = 0; i < statements.size(); ++i)
        for (const auto& point : points_of(statements[i]))
            iterations.push_back({&statements[i], point, time_in(before[i], point), time_in(after[i], point)});
    assign_threads(iterations, scheduled.digits);
    std::sort(iterations.begin(), iterations.end(),
              [](const Iteration& a, const Iteration& b) { return a.reference < b.reference; });

    struct Touch {
        const Iteration* iteration;
        bool is_write;
    };
    std::map<std::pair<std::string, std::vector<int>>, std::vector<Touch>> history;
    for (const auto& iteration : iterations) {
        std::vector<Cell> cells = iteration.statement->read;
        cells.push_back(iteration.statement->written);
        for (const auto& cell : cells) {
            const bool is_write = &cell == &cells.back();
            std::vector<int> subscripts;
            subscripts.reserve(cell.subscripts.size());
            for (const auto& subscript : cell.subscripts) subscripts.push_back(value_of(subscript, iteration.point));
            std::vector<Touch>& touches = history[{cell.array, subscripts}];
            for (const auto& earlier : touches)
                if (is_write || earlier.is_write)
                    if (const Verdict verdict = judge(*earlier.iteration, iteration); verdict != Verdict::Legal)
                        return verdict;
            touches.push_back({&iteration, is_write});
        }
    }
    return Verdict::Legal;
}

}  // namespace polyc::property
