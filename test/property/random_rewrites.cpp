#include "property/random_rewrites.h"

#include <optional>

#include "support/containers.h"
#include "support/text.h"

namespace polyc::property {
namespace {

using Calls = std::vector<std::string>;

bool sets_temporary(const Line& line) {
    return line.target.starts_with("t");
}

/// Each method gives no calls if the kernel has nothing for it.
class Opening {
  public:
    Opening(Dice& dice, RandomKernel& kernel) : dice_(dice), kernel_(kernel) {}

    Calls any() {
        const auto way = dice_.one_of({&Opening::remap, &Opening::remap, &Opening::join_nest, &Opening::fuse,
                                       &Opening::part, &Opening::part, &Opening::sink, &Opening::to_rule,
                                       &Opening::to_rule, &Opening::extract, &Opening::privatize, &Opening::partition});
        return (this->*way)();
    }

  private:
    Loop& any_loop() { return kernel_.loops[dice_.below(kernel_.loops.size())]; }

    template <class Item, class Predicate>
    std::optional<Item> any_where(std::vector<Item> items, Predicate predicate) {
        std::erase_if(items, [&](const Item& item) { return !predicate(item); });
        return items.empty() ? std::nullopt : std::optional(dice_.one_of(items));
    }

    void merge_into(const std::string& kept, const std::string& gone) {
        std::erase_if(kernel_.loops, [&](const Loop& loop) { return loop.iname == gone; });
        const auto update = [&](std::vector<std::string>& inames) {
            if (std::erase(inames, gone) > 0) add_once(inames, kept);
        };
        for (auto& loop : kernel_.loops) {
            if (loop.iname == kept) loop.has_constant_length = false;
            update(loop.outer);
            std::erase(loop.outer, loop.iname);
        }
        for (auto& use : kernel_.uses) update(use.inames);
        for (auto& line : kernel_.lines) update(line.inames);
    }

    Calls remap() {
        Loop& loop = any_loop();
        const std::string& i = loop.iname;
        const std::string outer = loop.outer.empty() ? "n" : dice_.one_of(loop.outer);
        const std::string value = dice_.one_of(
            {cat("{} + 3", i), cat("m - {}", i), cat("{} + {}", i, outer), cat("{} - 2*{}", i, outer), cat("2*{}", i)});
        loop.has_constant_length = loop.has_constant_length && value.ends_with("+ 3");
        return {dice_.percent(50) ? cat(R"(affine_map_inames("{}", "mapped", "mapped = {}"))", i, value)
                                  : cat(R"(map_domain("{{ [{}] -> [mapped] : mapped = {} }}"))", i, value),
                cat(R"(rename_iname("mapped", "{}", existing_ok=True))", i)};
    }

    Calls join_nest() {
        const auto inner =
            any_where(kernel_.loops, [](const Loop& loop) { return loop.has_constant_length && !loop.outer.empty(); });
        if (!inner) return {};
        const std::string outer = inner->outer.back();
        const std::string joined = cat("{}_and_{}", inner->iname, outer);
        kernel_.loops.push_back({joined, {inner->outer.begin(), inner->outer.end() - 1}});
        merge_into(joined, inner->iname);
        merge_into(joined, outer);
        return {cat(R"(join_inames("{}, {}"))", outer, inner->iname)};
    }

    Calls fuse() {
        const Loop kept = any_loop();
        const auto other = any_where(kernel_.loops, [&](const Loop& loop) {
            return loop.iname != kept.iname && !contains(loop.outer, kept.iname) && !contains(kept.outer, loop.iname);
        });
        if (!other) return {};
        merge_into(kept.iname, other->iname);
        return {cat(R"(rename_iname("{}", "{}", existing_ok=True))", other->iname, kept.iname)};
    }

    Calls part() {
        const auto line = any_where(kernel_.lines, [](const Line& one) { return !one.inames.empty(); });
        if (!line) return {};
        const std::string iname = dice_.one_of(line->inames);
        auto copy = any_where(kernel_.loops, [&](const Loop& loop) { return loop.iname == iname; });
        if (!copy) return {};
        copy->iname += cat("_copy{}", kernel_.loops.size());
        kernel_.loops.push_back(*copy);
        Calls calls;
        if (dice_.percent(30)) calls.push_back(cat(R"(privatize_temporaries_with_inames("{}"))", iname));
        calls.push_back(cat(R"(duplicate_inames("{}", "id:{}", "{}"))", iname, line->id, copy->iname));
        return calls;
    }

    Calls sink() {
        const Loop loop = any_loop();
        const auto line = any_where(kernel_.lines, [&](const Line& one) { return one.inames == loop.outer; });
        if (!line) return {};
        return {cat(R"(add_inames_to_insn("{}", "id:{}"))", loop.iname, line->id)};
    }

    Calls to_rule() {
        const auto line = any_where(kernel_.lines, sets_temporary);
        if (!line) return {};
        const auto reader = any_where(kernel_.uses, [&](const Use& use) { return use.name == line->target; });
        std::erase_if(kernel_.uses, [&](const Use& use) { return use.name == line->target; });
        std::erase_if(kernel_.lines, [&](const Line& one) { return one.target == line->target; });
        if (const auto& inames = reader ? reader->inames : line->inames; !inames.empty())
            kernel_.uses.push_back({line->target + "_subst", true, inames, ""});
        return {cat(R"(assignment_to_subst("{}"))", line->target)};
    }

    Calls extract() {
        const auto use = any_where(kernel_.uses, [](const Use& one) { return one.last_axis.ends_with("_dim_0"); });
        if (!use) return {"expand_subst()"};
        kernel_.uses.push_back({use->name + "_rule", true, use->inames, ""});
        return {cat(R"(extract_subst("{0}_rule", "{0}[p]", "p"))", use->name)};
    }

    Calls privatize() {
        const auto line =
            any_where(kernel_.lines, [](const Line& one) { return sets_temporary(one) && !one.inames.empty(); });
        if (!line) return {};
        const std::string arguments = cat(R"(("{}", "{}"))", dice_.one_of(line->inames), line->target);
        Calls calls;
        if (dice_.percent(80)) calls.push_back("privatize_temporaries_with_inames" + arguments);
        if (dice_.percent(30)) calls.push_back("unprivatize_temporaries_with_inames" + arguments);
        return calls;
    }

    Calls partition() {
        const auto line = any_where(kernel_.lines, [](const Line& one) { return !one.inames.empty(); });
        if (!line) return {};
        const std::string i = dice_.one_of(line->inames);
        const std::string conditions = dice_.one_of({cat(R"("{} < 3")", i), cat(R"("{0} = 0", "{0} >= n - 2")", i),
                                                     cat(R"("{} <= {}")", line->inames.front(), line->inames.back())});
        return {cat(R"(partition_instruction("{}", [{}]))", line->id, conditions)};
    }

    Dice& dice_;
    RandomKernel& kernel_;
};

std::string random_layout(Dice& dice, const Tile& tile) {
    const int axis = dice.percent(70) ? 0 : tile.rank - 1;
    const int count = dice.between(2, 5);
    return dice.one_of(
        {cat(R"(add_padding("{}", {}, {}))", tile.name, axis, 12 * count),
         cat(R"(split_array_axis("{}", {}, {}, "{}"))", tile.name, axis, count, count % 2 == 0 ? 'C' : 'F'),
         cat(R"(tag_array_axes("{}", "{}"))", tile.name, join(std::vector<std::string>(tile.rank, "f"))),
         cat(R"(set_temporary_address_space("{}", "{}"))", tile.name, count < 4 ? "local" : "global")});
}

std::string random_ordering(Dice& dice, const std::vector<Line>& lines) {
    const std::size_t first = dice.below(lines.size() - 1);
    const std::string& before = lines[first].id;
    const std::string& after = lines[first + 1].id;
    return dice.one_of({cat(R"(add_barrier("id:{}", "id:{}"))", before, after),
                        cat(R"(add_barrier("id:{}", "id:{}", synchronization_kind="local"))", before, after),
                        cat(R"(add_dependency("id:{}", "id:{}"))", lines.back().id, before),
                        cat(R"(set_instruction_priority("id:{}", 1))", after)});
}

}  // namespace

Calls random_opening(Dice& dice, RandomKernel& kernel) {
    Calls calls;
    for (int chance = 90; dice.percent(chance); chance -= 20) append(calls, Opening(dice, kernel).any());
    return calls;
}

Calls random_ending(Dice& dice, const RandomKernel& kernel, std::vector<Tile> tiles) {
    Calls calls;
    std::vector<std::string> temporaries;
    for (const auto& tile : tiles) add_once(temporaries, tile.name);
    for (const auto& line : kernel.lines) {
        if (!sets_temporary(line) || contains(temporaries, line.target)) continue;
        temporaries.push_back(line.target);
        if (line.target.starts_with("tmp")) tiles.push_back({line.target});
    }
    for (const auto& tile : tiles)
        if (dice.percent(35)) calls.push_back(random_layout(dice, tile));
    if (temporaries.size() > 1 && dice.percent(40)) {
        temporaries = dice.shuffled(temporaries);
        calls.push_back(cat(R"(alias_temporaries("{}, {}"))", temporaries[0], temporaries[1]));
    }
    if (kernel.lines.size() > 1 && dice.percent(30)) calls.push_back(random_ordering(dice, kernel.lines));
    if (dice.percent(20)) calls.emplace_back("save_and_reload_temporaries()");
    return calls;
}

}  // namespace polyc::property
