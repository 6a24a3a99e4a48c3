#include "transforms/match.h"

#include "ir/accesses.h"
#include "support/limits.h"

namespace polyc::transforms {
namespace {

using Facts = Selection::Facts;
using Test = Selection::Test;

class MatchParser {
  public:
    explicit MatchParser(const std::string& text) : text_(text) {
        std::string spaced;
        for (const char c : text)
            spaced += c == '(' || c == ')' ? cat(" {} ", c) : std::string(1, c == '\n' || c == '\t' ? ' ' : c);
        words_ = split(spaced, ' ');
    }

    Test parse() {
        Test test = chain("or", 0);
        if (position_ < words_.size()) fail();
        return test;
    }

  private:
    [[noreturn]] void fail() const {
        Refusal({}, cat("'{}' is not a match expression", text_))
            .help(
                "it is made of id:, tag:, reads:, writes:, iname: and in_kernel:, each with a name or a glob, and of "
                "and, or, not and brackets")
            .raise();
    }

    bool take_if(std::string_view word) {
        const bool is_next = position_ < words_.size() && words_[position_] == word;
        position_ += is_next ? 1 : 0;
        return is_next;
    }

    Test chain(std::string_view word, int depth) {
        const bool needs_all = word == "and";
        std::vector<Test> tests;
        do {
            tests.push_back(needs_all ? operand(depth) : chain("and", depth));
        } while (take_if(word));
        return [tests = std::move(tests), needs_all](const Facts& facts) {
            const auto holds = [&](const Test& test) { return test(facts); };
            return needs_all ? all_of(tests, holds) : any_of(tests, holds);
        };
    }

    Test operand(int depth) {
        if (depth > limits::nesting) refuse({}, cat("a match nests more than {} deep", limits::nesting));
        if (take_if("not")) return [test = operand(depth + 1)](const Facts& facts) { return !test(facts); };
        if (take_if("(")) {
            Test test = chain("or", depth + 1);
            if (!take_if(")")) fail();
            return test;
        }
        static const std::vector<std::string> keywords = split("id tag reads writes iname in_kernel", ' ');
        const auto parts = position_ < words_.size() ? split(words_[position_++], ':') : std::vector<std::string>();
        if (parts.size() != 2 || !contains(keywords, parts[0])) fail();
        return [keyword = parts[0], glob = parts[1]](const Facts& facts) {
            const auto names = facts.find(keyword);
            return names != facts.end() &&
                   any_of(names->second, [&](const std::string& name) { return matches_glob(glob, name); });
        };
    }

    std::string text_;
    std::vector<std::string> words_;
    std::size_t position_ = 0;
};

void add_facts(const ir::Kernel& kernel, const ir::Instruction& instruction, Facts& facts) {
    facts["in_kernel"].insert(kernel.name);
    facts["id"].insert({instruction.id, instruction.statement_id()});
    facts["tag"].insert(instruction.tags.begin(), instruction.tags.end());
    facts["reads"].merge(variables_read(instruction));
    for (const auto& value : instruction.values)
        for (const auto& name : variables_in(inline_rules(value)))
            if (kernel.is_parameter(name)) facts["reads"].insert(name);
    for (const auto& target : instruction.targets) facts["writes"].insert(target->name);
    // Loopy calls the tile of a rule RULE_0.
    for (const char* keyword : {"reads", "writes"})
        for (const auto& name : NameSet(facts[keyword]))
            if (kernel.rules.contains(name) && !kernel.variables.contains(name + "_0"))
                facts[keyword].insert(name + "_0");
    // As in Loopy, an instruction is not in the loops of its own reductions.
    if (instruction.id == instruction.statement_id()) facts["iname"] = to_name_set(instruction.inames);
}

}  // namespace

Selection::Selection(const ir::Kernel& kernel, const std::string& text, bool may_be_empty) {
    std::string_view levels = trim(text);
    if (levels.empty()) return;
    const bool is_anchored = levels.ends_with('$');
    levels.remove_suffix(is_anchored ? 1 : 0);
    for (const auto& level : split(levels, '>'))
        levels_.push_back(level == "..." ? Test() : MatchParser(level).parse());
    if (!is_anchored) levels_.emplace_back();
    for (const auto& instruction : kernel.instructions)
        add_facts(kernel, instruction, statements_[instruction.statement_id()]);
    if (may_be_empty || any_of(kernel.instructions, [&](const ir::Instruction& one) { return has(one); })) return;
    std::vector<std::string> ids = keys(statements_);
    for (auto& id : ids) id.insert(0, "id:");
    Refusal({}, cat("no instruction matches '{}'", text)).suggest(text, ids).raise();
}

bool Selection::has(const ir::Instruction& instruction, const std::vector<std::string>& rules) const {
    if (levels_.empty()) return true;
    const auto statement = statements_.find(instruction.statement_id());
    if (statement == statements_.end()) return false;
    // For each number of frames, from the instruction inward, whether the levels so far can have taken that many.
    std::vector<bool> reached(rules.size() + 2);
    reached[0] = true;
    for (const auto& level : levels_) {
        std::vector<bool> next(reached.size());
        for (std::size_t taken = 0; taken < reached.size(); ++taken) {
            if (!level) {
                next[taken] = reached[taken] || (taken > 0 && next[taken - 1]);
            } else if (taken > 0 && reached[taken - 1]) {
                next[taken] = taken == 1 ? level(statement->second) : level({{"id", {rules[taken - 2]}}});
            }
        }
        reached = std::move(next);
    }
    return reached.back();
}

}  // namespace polyc::transforms
