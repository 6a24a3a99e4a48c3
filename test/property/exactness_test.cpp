// On affine kernels the check is exact: it accepts a schedule if and only if no pair of iterations is at fault.

#include <cstdio>

#include "property/brute_force.h"
#include "property/dice.h"
#include "property/trial.h"
#include "support/catch.h"
#include "support/containers.h"
#include "support/text.h"

namespace polyc::property {
namespace {

/// Subscripts stay within this distance of it.
constexpr int middle = 32;

std::string to_text(const Linear& linear) {
    std::string text = cat("{}", linear.constant);
    for (const auto& [iname, factor] : linear.terms)
        text += cat(" {} {}*{}", factor < 0 ? '-' : '+', std::abs(factor), iname);
    return text;
}

std::string cell_text(const Cell& cell) {
    return cat("{}[{}]", cell.array, join(cell.subscripts, ", ", to_text));
}

class CaseWriter {
  public:
    explicit CaseWriter(std::uint64_t seed) : dice_(seed, "affine") {
        add_nest({});
        if (case_.statements.size() < 3 && dice_.percent(40)) {
            if (dice_.percent(40)) {
                add_instruction("... gbarrier");
                ++launch_;
            }
            add_nest({});
        }
        if (dice_.percent(50)) {
            case_.digits = dice_.shuffled(case_.digits);
            calls_ += cat("prioritize_loops(\"{}\")\n",
                          join(case_.digits, ", ", [](const Digit& digit) { return digit.name; }));
        }
    }

    const AffineCase& model() const { return case_; }

    std::string text() const {
        return cat(
            "kernel affine\n{0}arg x : i32[{1}]\narg y : i32[{1}, {1}]\narg z : i32[{1}, {1}, {1}]\n{2}end\n"
            "schedule chosen for affine\n{3}end\n",
            domains_, 2 * middle, body_, calls_);
    }

  private:
    struct Scope {
        std::vector<AffineLoop> loops;
        std::vector<std::string> axes;  ///< The hardware axes that are taken.
    };

    void add_instruction(const std::string& text) {
        const std::string previous = instructions_ == 0 ? "" : cat("s{}", instructions_ - 1);
        body_ += cat("{} {{id=s{}, dep=*{}}}\n", text, instructions_++, previous);
    }

    void add_digit(Digit digit, Scope& scope) {
        const std::string tag = dice_.one_of({"unr", "ilp", "vec", "g.0", "g.1", "l.0", "l.0", "l.1"});
        if (dice_.percent(45) && !contains(scope.axes, tag)) {
            digit.tag = tag;
            if (tag[1] == '.') scope.axes.push_back(tag);
            calls_ += cat("tag_inames(\"{}:{}\")\n", digit.name, tag);
        }
        case_.digits.push_back(digit);
    }

    void add_loop(Scope& scope) {
        AffineLoop loop{cat("i{}", loops_++), dice_.between(-2, 1)};
        loop.high = loop.low + dice_.between(0, 4);
        if (!scope.loops.empty() && dice_.percent(30)) {
            const int sign = dice_.one_of({1, -1});
            loop.limit = {{{dice_.one_of(scope.loops).iname, sign}, {loop.iname, -sign}}, dice_.between(0, 2)};
        }
        const std::string& iname = loop.iname;
        domains_ += cat("domain {{ [{0}] : {1} <= {0} <= {2} and {3} >= 0 }}\n", iname, loop.low, loop.high,
                        to_text(loop.limit));
        scope.loops.push_back(loop);
        if (dice_.percent(65)) return add_digit({iname, iname}, scope);
        const int length = dice_.between(2, 3);
        calls_ += cat("split_iname(\"{}\", {})\n", iname, length);
        add_digit({iname + "_outer", iname, Digit::Kind::Outer, length}, scope);
        add_digit({iname + "_inner", iname, Digit::Kind::Inner, length}, scope);
    }

    Cell any_cell(const std::vector<AffineLoop>& loops) {
        const std::size_t rank = dice_.percent(80) ? loops.size() : dice_.between(1, 3);
        Cell cell{std::string(1, "xyz"[rank - 1])};
        for (std::size_t axis = 0; axis < rank; ++axis) {
            Linear subscript{.constant = middle + dice_.one_of({0, 0, 0, 0, 1, -1, 2, -3})};
            subscript.terms[loops[axis % loops.size()].iname] = dice_.percent(85) ? 1 : dice_.one_of({0, -1, 2});
            if (dice_.percent(10)) ++subscript.terms[dice_.one_of(loops).iname];
            cell.subscripts.push_back(subscript);
        }
        return cell;
    }

    void add_statement(const std::vector<AffineLoop>& loops) {
        AffineStatement statement{.loops = loops, .written = any_cell(loops), .launch = launch_};
        for (int count = dice_.between(1, 2); count > 0; --count) statement.read.push_back(any_cell(loops));
        const bool is_conditional = dice_.percent(20);
        if (is_conditional) {
            statement.condition = {{{dice_.one_of(loops).iname, dice_.one_of({1, -1})}}, dice_.between(0, 2)};
            body_ += cat("if {} >= 0\n", to_text(statement.condition));
        }
        add_instruction(cat("{} = 1 + {}", cell_text(statement.written), join(statement.read, " + ", cell_text)));
        if (is_conditional) body_ += "end\n";
        case_.statements.push_back(statement);
    }

    void add_nest(Scope scope) {
        add_loop(scope);
        body_ += cat("for {}\n", scope.loops.back().iname);
        do {
            const bool goes_deeper = scope.loops.size() < 3 && dice_.percent(scope.loops.size() == 1 ? 65 : 15);
            goes_deeper ? add_nest(scope) : add_statement(scope.loops);
        } while (case_.statements.size() < 3 && dice_.percent(35));
        body_ += "end\n";
    }

    Dice dice_;
    AffineCase case_;
    std::string domains_;
    std::string body_;
    std::string calls_;
    int loops_ = 0;
    int instructions_ = 0;
    int launch_ = 0;
};

/// Empty if there is none.
std::string refusal_of(const Function& function) {
    try {
        function.compile();
        return "";
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return error.diagnostics()[0].message;
    }
}

TEST_CASE("the check agrees with an enumeration of all pairs", "[property]") {
    const std::uint64_t count = setting("POLYC_RANDOM_SCHEDULES", 400);
    std::map<Verdict, std::uint64_t> verdicts;
    for (std::uint64_t i = 0; i < count; ++i) {
        const std::uint64_t seed = setting("POLYC_RANDOM_SEED", 1) + i;
        const CaseWriter writer(seed);
        INFO(cat("POLYC_RANDOM_SEED={}\n{}", seed, writer.text()));
        const Verdict verdict = enumerate_pairs(writer.model());
        ++verdicts[verdict];
        const std::string refusal = refusal_of(load_text(writer.text()));
        if (verdict == Verdict::Legal) {
            CHECK_THAT(refusal, Catch::Matchers::Equals(""));
        } else {
            CHECK_THAT(refusal, has_text("race on") || has_text("changes the order"));
        }
    }
    std::puts(cat("enumerated schedules: {} legal, {} reversed, {} across blocks, {} simultaneous",
                  verdicts[Verdict::Legal], verdicts[Verdict::Reversed], verdicts[Verdict::AcrossBlocks],
                  verdicts[Verdict::Simultaneous])
                  .c_str());
    if (count < 200) return;
    for (const auto& entry : verdicts) CHECK(entry.second >= count / 50);
}

}  // namespace
}  // namespace polyc::property
