#include "property/random_kernel.h"

#include <list>
#include <regex>

#include "property/dice.h"
#include "support/containers.h"
#include "support/text.h"

namespace polyc::property {
namespace {

/// The product of two values up to this, or their sum over a loop, is exact in f32.
constexpr int largest_operand = 2000;
constexpr std::size_t deepest_nest = 3;

std::string plus(const std::string& text, int offset) {
    return offset == 0 ? text : cat("{} {} {}", text, offset > 0 ? '+' : '-', std::abs(offset));
}

std::string extent_text(const Extent& extent) {
    std::vector<std::string> terms(extent.per_n, "n");
    terms.insert(terms.end(), extent.per_m, "m");
    return terms.empty() ? cat("{}", extent.constant) : plus(join(terms, " + "), extent.constant);
}

Extent operator+(const Extent& a, const Extent& b) {
    return {a.per_n + b.per_n, a.per_m + b.per_m, a.constant + b.constant};
}

Extent constant(int value) {
    return {0, 0, value};
}

bool fits_in(const Extent& a, const Extent& b) {
    return a.per_n <= b.per_n && a.per_m <= b.per_m && a.constant <= b.constant;
}

/// An expression from 0 to `largest`.
struct Value {
    std::string text;
    int largest = largest_cell;
};

Value at_most(int largest, const Value& value) {
    return value.largest <= largest ? value : Value{cat("({} % {})", value.text, largest_cell + 1)};
}

/// A subscript from 0 up to, but not including, `end`.
struct Index {
    std::string text;
    Extent end;
};

struct Array {
    std::string name;
    std::string type;
    /// An argument's grows to hold each subscript, and no further, so that a stray access leaves it.
    std::vector<Extent> shape;
    bool is_temporary = false;
    bool is_written = false;
    /// The subscripts of its first write. Using them again keeps loops parallel.
    std::vector<Index> home;
    std::vector<std::string> home_inames;
};

/// What an instruction can name.
struct Scope {
    std::vector<Loop> loops;
    std::vector<Value> scalars;
    std::vector<std::string> variables;  ///< The scalars that may be assigned again.
    std::vector<Array*> temporaries;
    bool is_conditional = false;
    bool is_in_rule = false;
    bool is_bounded_by_data = false;

    std::vector<std::string> inames() const {
        std::vector<std::string> names;
        names.reserve(loops.size());
        for (const auto& loop : loops) names.push_back(loop.iname);
        return names;
    }

    Scope inside(const Loop& loop) const {
        Scope inner = *this;
        inner.loops.push_back(loop);
        return inner;
    }
};

class KernelWriter {
  public:
    explicit KernelWriter(std::uint64_t seed)
        : dice_(seed, "kernel"),
          tangle_(dice_.one_of({0, 0, 10, 30, 60})),
          budget_(dice_.one_of({1, 1, 1, 2, 2, 2, 3, 4})) {}

    RandomKernel run() {
        Scope scope;
        if (dice_.percent(10)) scope = open(new_loop(scope, "i"), scope);
        do {
            if (instructions_ > 0 && dice_.percent(40)) instruction("... gbarrier");
            if (dice_.percent(15)) fill_temporary(scope);
            nest(scope);
        } while (budget_ > 0);
        if (!scope.loops.empty() && dice_.percent(50)) instruction("... gbarrier");
        if (!scope.loops.empty()) close();

        for (const auto& array : arrays_)
            if (!array.is_temporary)
                declarations_ +=
                    cat("    arg {} : {}[{}]\n", array.name, array.type, join(array.shape, ", ", extent_text));
        kernel_.text = cat("kernel random\n    assume n >= 0 and m >= 0\n{}\n{}end\n", declarations_, body_);
        return kernel_;
    }

  private:
    std::string fresh(std::string_view prefix) { return cat("{}{}", prefix, names_++); }
    void line(const std::string& text) { body_ += cat("{:{}}{}\n", "", 4 * depth_, text); }

    /// Each waits for the one before it.
    void instruction(const std::string& text) {
        const std::string previous = instructions_ == 0 ? "" : cat("s{}", instructions_ - 1);
        static const std::regex assignment(R"(^(?:<\w*> )?(\w+)[ \[])");
        std::smatch target;
        std::regex_search(text, target, assignment);
        kernel_.lines.push_back({cat("s{}", instructions_), open_loops_, target.str(1)});
        std::erase(kernel_.lines.back().inames, "");
        line(cat("{} {{id=s{}, dep=*{}}}", text, instructions_++, previous));
    }

    void begin(const std::string& header) {
        line(header);
        open_loops_.push_back(header.starts_with("for ") ? header.substr(4) : "");
        ++depth_;
    }

    void close(const std::string& word = "end") {
        --depth_;
        if (word == "end") open_loops_.pop_back();
        line(word);
    }

    Scope open(const Loop& loop, const Scope& scope) {
        begin("for " + loop.iname);
        return scope.inside(loop);
    }

    std::string any_type() {
        return dice_.one_of({"i32", "i32", "i32", "f32", "f32", "u8", "i8", "i16", "u16", "i64", "f16", "bf16", "f64"});
    }

    Loop declare(Loop loop, const Scope& scope, const std::string& constraints) {
        loop.outer = scope.inames();
        declarations_ += cat("    domain {{ [{}] : {} }}\n", loop.iname, constraints);
        return kernel_.loops.emplace_back(loop);
    }

    Loop new_loop(const Scope& scope, std::string_view prefix) {
        Loop loop{.iname = fresh(prefix), .low = dice_.one_of({0, 0, 0, 0, 0, 1, 2, -1, -3})};
        if (scope.loops.size() >= 2 ? dice_.percent(60) : dice_.percent(25)) {
            loop.end = constant(loop.low + dice_.one_of({1, 2, 3, 4, 5, 7, 8, 12, 16, 33}));
            loop.has_constant_length = true;
        } else {
            const bool is_n = dice_.percent(scope.loops.empty() ? 80 : 25);
            loop.end = {is_n ? 1 : 0, is_n ? 0 : 1, dice_.one_of({0, 0, 0, 0, -1, 1, 2})};
        }
        std::string constraints = cat("{} <= {} < {}", loop.low, loop.iname, extent_text(loop.end));
        if (!scope.loops.empty() && dice_.percent(25)) {
            const std::string outer = dice_.one_of(scope.loops).iname;
            const std::string bound = plus(outer, dice_.between(-1, 2));
            const std::string scale = dice_.percent(15) ? "2*" : "";
            constraints += cat(" and {}{} {} {}", scale, loop.iname, dice_.percent(65) ? "<=" : ">=", bound);
        }
        if (dice_.percent(10)) {
            const int stride = dice_.between(2, 3);
            constraints += cat(" and {} mod {} = {}", loop.iname, stride, dice_.between(0, stride - 1));
        }
        return declare(loop, scope, constraints);
    }

    Loop loop_bounded_by_data(const Scope& scope, std::string_view prefix) {
        const Loop loop{.iname = fresh(prefix), .end = constant(9)};
        const auto bound = [&](int modulus) {
            std::string name = fresh("bound");
            instruction(cat("<> {} = {} % {}", name, integer_input(scope), modulus));
            return name;
        };
        const std::string low = dice_.percent(40) ? bound(4) : "0";
        const std::string limits = dice_.percent(50) ? cat(" and 0 <= {} < 9", loop.iname) : "";
        return declare(loop, scope, cat("{} <= {} < {}{}", low, loop.iname, bound(10), limits));
    }

    static Index from_zero(const Loop& loop, int shift = 0) {
        return {plus(loop.iname, shift - loop.low), loop.end + constant(shift - loop.low)};
    }

    Index any_index(const Scope& scope) {
        if (scope.loops.empty() || dice_.percent(6)) {
            const int cell = dice_.between(0, 2);
            return {cat("{}", cell), constant(cell + 1)};
        }
        const Loop loop = dice_.percent(40) ? scope.loops.back() : dice_.one_of(scope.loops);
        const Index plain = from_zero(loop);
        switch (dice_.between(0, 19)) {
            case 0: return {cat("2 * ({})", plain.text), plain.end + plain.end};
            case 1: return {cat("({}) // 2", plain.text), plain.end};
            case 2: return {cat("({}) % 4", plus(loop.iname, dice_.between(0, 2))), constant(4)};
            case 3: return {cat("{} - {}", extent_text(loop.end + constant(-1)), loop.iname), plain.end};
            case 4: {
                const Index other = from_zero(dice_.one_of(scope.loops));
                return {cat("{} + {}", plain.text, other.text), plain.end + other.end};
            }
            case 5: return {cat("{} % 8", integer_input(scope)), constant(8)};
            default: return from_zero(loop, dice_.one_of({0, 0, 0, 0, 1, 1, 2, 4}));
        }
    }

    std::string cell(Array& array, std::vector<Index> indices, const Scope& scope) {
        for (std::size_t axis = 0; axis < indices.size(); ++axis) {
            Extent& extent = array.shape[axis];
            Index& index = indices[axis];
            if (!array.is_temporary) {
                extent = {std::max(extent.per_n, index.end.per_n), std::max(extent.per_m, index.end.per_m),
                          std::max(extent.constant, index.end.constant)};
            } else if (!fits_in(index.end, extent)) {
                index.text = cat("({}) % {}", index.text, extent.constant);
            }
        }
        for (const auto& loop : scope.loops)
            if (!array.is_temporary && indices.back().text == from_zero(loop).text)
                kernel_.rows.push_back({array.name, loop.iname});
        return cat("{}[{}]", array.name, join(indices, ", ", [](const Index& index) { return index.text; }));
    }

    std::string any_cell(Array& array, const Scope& scope) {
        const auto is_open = [&](const std::string& iname) { return contains(scope.inames(), iname); };
        if (!array.home.empty() && all_of(array.home_inames, is_open) && !dice_.percent(tangle_))
            return cell(array, array.home, scope);
        std::vector<Index> indices;
        // Whole rows are what vectors and tiles are made for.
        if (array.shape.size() <= scope.loops.size() && dice_.percent(35))
            for (auto loop = scope.loops.end() - std::ssize(array.shape); loop != scope.loops.end(); ++loop)
                indices.push_back(from_zero(*loop, dice_.one_of({0, 0, 0, 0, 1, 4})));
        while (indices.size() < array.shape.size()) indices.push_back(any_index(scope));
        return cell(array, indices, scope);
    }

    Array& new_array(std::string_view prefix, const std::string& type, std::size_t rank) {
        return arrays_.emplace_back(Array{fresh(prefix), type, std::vector<Extent>(rank)});
    }

    std::string integer_input(const Scope& scope) {
        Array& array = new_array("ix", dice_.one_of({"i32", "i32", "u8", "i16", "i64"}), 1);
        return cell(array, {scope.loops.empty() ? Index{"0", constant(1)} : from_zero(dice_.one_of(scope.loops))},
                    scope);
    }

    /// An argument that the kernel writes, or one that it only reads. Null if there is none yet.
    Array* existing_array(bool is_written) {
        std::vector<Array*> found;
        for (auto& array : arrays_)
            if (!array.is_temporary && array.is_written == is_written) found.push_back(&array);
        return found.empty() ? nullptr : dice_.one_of(found);
    }

    Value read(const Scope& scope) {
        Array* array = nullptr;
        if (!scope.temporaries.empty() && dice_.percent(60)) {
            array = dice_.one_of(scope.temporaries);
        } else if (dice_.percent(10 + tangle_)) {
            array = existing_array(true);
        } else if (dice_.percent(35)) {
            array = existing_array(false);
        }
        if (array == nullptr) {
            const std::size_t rank = scope.loops.size() > 1 && dice_.percent(50) ? 2 : 1;
            array = &new_array("a", any_type(), rank);
        }
        if (!scope.is_in_rule)
            kernel_.uses.push_back(
                {array->name, false, scope.inames(), cat("{}_dim_{}", array->name, array->shape.size() - 1)});
        return {any_cell(*array, scope)};
    }

    std::string affine_condition(const Scope& scope) {
        if (scope.loops.empty()) return cat("n > {}", dice_.between(0, 4));
        const std::string iname = dice_.one_of(scope.loops).iname;
        const std::string other = dice_.one_of(scope.loops).iname;
        const int number = dice_.between(0, 3);
        return dice_.one_of({cat("{} % 2 == {}", iname, number % 2), cat("{} >= {}", iname, number),
                             cat("{} + {} < n", iname, number), cat("{} <= {}", iname, plus(other, number - 1)),
                             cat("{} != {}", iname, number), cat("({} < {} or {} > m - 2)", iname, number, other),
                             cat("({} > 0 and {} % 3 != 1)", iname, other)});
    }

    std::string condition(const Scope& scope) {
        if (dice_.percent(60)) return affine_condition(scope);
        const std::string test = cat("{} > {}", leaf(scope).text, largest_cell / 2);
        return dice_.percent(75) ? test : cat("({} and {})", affine_condition(scope), test);
    }

    Value leaf(const Scope& scope) {
        if (!scope.scalars.empty() && dice_.percent(45)) return dice_.one_of(scope.scalars);
        if (scope.loops.empty() || dice_.percent(85)) return read(scope);
        const Loop loop = dice_.one_of(scope.loops);
        return dice_.one_of({Value{cat("({})", from_zero(loop).text), largest_size + 5},
                             Value{cat("({} % 5)", loop.iname), 4}, Value{cat("({} // 2 % 3)", loop.iname), 2}});
    }

    Value reduction(const Scope& scope, int depth) {
        const Loop loop = new_loop(scope, "k");
        const std::string& k = loop.iname;
        const Value term = at_most(largest_operand, expression(scope.inside(loop), depth - 1));
        // The clamps keep the identity of an empty reduction in range.
        switch (dice_.between(0, 6)) {
            case 0: return {cat("maximum(max({}, {}), 0)", k, term.text), term.largest};
            case 1: return {cat("minimum(min({}, {}), {})", k, term.text, largest_cell)};
            case 2: return {cat("product({0}, (1 + {1} % 3) if {0} < {2} else 1)", k, term.text, loop.low + 4)};
            default: return {cat("sum({}, {})", k, term.text), term.largest * (largest_size + 5)};
        }
    }

    Value rule_use(const Scope& scope) {
        const Loop loop = dice_.one_of(scope.loops);
        const std::string name = fresh("f");
        const Loop parameter{.iname = fresh("x"), .low = loop.low, .end = loop.end + constant(1)};
        Scope inner = dice_.percent(60) ? Scope() : scope;
        inner.is_in_rule = true;
        const Value body = at_most(largest_operand, expression(inner.inside(parameter), 1));
        declarations_ += cat("    {}({}) := {}\n", name, parameter.iname, body.text);
        kernel_.uses.push_back({name, true, scope.inames(), parameter.iname});
        if (dice_.percent(50)) return {cat("{}({})", name, loop.iname), body.largest};
        return {cat("({0}({1}) + {0}({1} + 1))", name, loop.iname), 2 * body.largest};
    }

    Value expression(const Scope& scope, int depth) {
        if (depth <= 0 || dice_.percent(15)) return leaf(scope);
        if (!scope.is_in_rule && scope.loops.size() <= deepest_nest && dice_.percent(22))
            return reduction(scope, depth);
        if (!scope.is_in_rule && !scope.loops.empty() && dice_.percent(15)) return rule_use(scope);
        const Value a = at_most(largest_operand, expression(scope, depth - 1));
        const Value b = at_most(largest_operand, expression(scope, depth - 2));
        switch (dice_.between(0, 7)) {
            case 0: return {cat("({} * {})", a.text, b.text), a.largest * b.largest};
            case 1: return {cat("maximum({}, {})", a.text, b.text), std::max(a.largest, b.largest)};
            case 2: return {cat("abs({} - {})", a.text, b.text), std::max(a.largest, b.largest)};
            case 3:
            case 4:
                return {cat("({} if {} else {})", a.text, condition(scope), b.text), std::max(a.largest, b.largest)};
            default: return {cat("(3 * {} + {})", a.text, b.text), 3 * a.largest + b.largest};
        }
    }

    std::string stored_value(const Scope& scope) {
        return at_most(largest_cell, expression(scope, dice_.one_of({0, 1, 1, 2, 2}))).text;
    }

    std::string new_output(const Scope& scope) {
        std::vector<Loop> loops = dice_.percent(80) ? scope.loops : dice_.shuffled(scope.loops);
        if (!loops.empty() && dice_.percent(tangle_ / 2)) loops.pop_back();
        Array& array = new_array("out", any_type(), std::max<std::size_t>(loops.size(), 1));
        array.is_written = true;
        for (const auto& loop : loops) {
            array.home.push_back(from_zero(loop, dice_.percent(tangle_) ? 1 : 0));
            array.home_inames.push_back(loop.iname);
        }
        if (loops.empty()) array.home = {{"0", constant(1)}};
        return cell(array, array.home, scope);
    }

    void store(const Scope& scope) {
        --budget_;
        Array* array = dice_.percent(tangle_) ? existing_array(true) : nullptr;
        if (!scope.temporaries.empty() && dice_.percent(15)) array = dice_.one_of(scope.temporaries);
        const std::string target = array != nullptr ? any_cell(*array, scope) : new_output(scope);
        instruction(cat("{} = {}", target, stored_value(scope)));
    }

    void define_scalar(Scope& scope) {
        const std::string name = fresh("t");
        const std::string type = any_type();
        instruction(cat("<{}> {} = {}", type, name, stored_value(scope)));
        scope.scalars.push_back({name});
        scope.variables.push_back(name);
    }

    void find_extreme(Scope& scope) {
        const Loop loop = new_loop(scope, "k");
        const std::string best = fresh("best");
        const std::string where = fresh("where");
        const std::string kind = dice_.one_of({"argmax", "argmin"});
        // Few values, so that there are ties.
        instruction(cat("<> {0}, <> {1} = {2}({3}, {4} % 7, {3})", best, where, kind, loop.iname,
                        read(scope.inside(loop)).text));
        scope.scalars.push_back({cat("minimum(maximum({}, 0), 7)", best), 7});
        scope.scalars.push_back({cat("({} + 3)", where), largest_size + 5});
    }

    void fill_temporary(Scope& scope) {
        const Extent length = dice_.percent(75) ? constant(dice_.one_of({2, 4, 8, 12, 16, 35})) : Extent{1, 0, 2};
        Array& array = new_array("tmp", any_type(), 1);
        array.is_temporary = true;
        array.shape = {length};
        declarations_ += cat("    temp {} : {}[{}] {}\n", array.name, array.type, extent_text(length),
                             dice_.one_of({"", "", "", "", "", "local", "private", "global"}));
        const std::string iname = fresh("i");
        const Loop loop = declare({.iname = iname, .end = length, .has_constant_length = length.is_constant()}, scope,
                                  cat("0 <= {} < {}", iname, extent_text(length)));
        instruction(cat("{}[{}] = {}", array.name, iname, stored_value(open(loop, scope))));
        close();
        if (dice_.percent(15)) instruction(scope.loops.empty() ? "... gbarrier" : "... lbarrier");
        scope.temporaries.push_back(&array);
    }

    void branch(Scope scope) {
        scope.is_conditional = true;
        begin("if " + condition(scope));
        block(scope);
        if (dice_.percent(50)) {
            close("else");
            ++depth_;
            store(scope);
        }
        close();
    }

    void nest(Scope scope) {
        const bool is_bounded_by_data = !scope.loops.empty() && !scope.is_conditional && dice_.percent(15);
        const Loop loop = is_bounded_by_data ? loop_bounded_by_data(scope, "j") : new_loop(scope, "i");
        scope.is_bounded_by_data = scope.is_bounded_by_data || is_bounded_by_data;
        block(open(loop, scope));
        close();
    }

    void block(Scope scope) {
        const bool can_nest = scope.loops.size() < deepest_nest;
        const bool can_meet = !scope.is_conditional && !scope.is_bounded_by_data;
        if (dice_.percent(20)) define_scalar(scope);
        if (can_nest && dice_.percent(5)) find_extreme(scope);
        if (can_nest && !scope.is_conditional && dice_.percent(7)) fill_temporary(scope);
        do {
            if (!scope.variables.empty() && dice_.percent(10 + tangle_ / 2)) {
                const std::string name = dice_.one_of(scope.variables);
                instruction(cat("{0} = (2 * {0} + {1}) % {2}", name, leaf(scope).text, largest_cell + 1));
            }
            if (can_nest && dice_.percent(scope.loops.size() == 1 ? 50 : 15)) {
                nest(scope);
            } else if (!scope.is_conditional && dice_.percent(15)) {
                branch(scope);
            } else {
                store(scope);
            }
            if (can_meet && dice_.percent(3)) instruction("... lbarrier");
        } while (budget_ > 0 && dice_.percent(60));
    }

    Dice dice_;
    int tangle_;  ///< In percent, how often an access goes out of its way to carry a dependence.
    int budget_;  ///< About how many more stores to write.
    RandomKernel kernel_;
    std::list<Array> arrays_;
    std::string declarations_;
    std::string body_;
    std::vector<std::string> open_loops_;  ///< Empty for an `if`.
    int depth_ = 1;
    int names_ = 0;
    int instructions_ = 0;
};

}  // namespace

RandomKernel random_kernel(std::uint64_t seed) {
    return KernelWriter(seed).run();
}

}  // namespace polyc::property
