#include "schedule/bundles.h"

#include <span>
#include <utility>

#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::schedule {
namespace {

/// Fewer reads cost little one by one, and a refusal can then point at the very one.
constexpr std::size_t fewest_to_bundle = 8;
/// Any two reads are evenly spaced, so a pair is no pattern.
constexpr std::size_t shortest_row = 3;
constexpr std::string_view member_prefix = "#member";

/// A constant for each component of a version, and then for each subscript.
using Offsets = std::vector<std::int64_t>;

/// The offsets `first + n0 * step0 + n1 * step1...`, for each `n` below its length.
struct Lattice {
    std::vector<std::pair<Offsets, std::int64_t>> steps_and_lengths;
    Offsets first;
    Location where;
};

/// Reads that differ only in their offsets.
struct Family {
    const ir::Access* model;
    std::vector<Lattice> lattices;
};

std::vector<ir::Expr> components_of(const ir::Expr& cell) {
    std::vector<ir::Expr> components = cell->version;
    append(components, cell->args);
    return components;
}

Offsets step_between(const Lattice& from, const Lattice& to) {
    Offsets step = to.first;
    for (std::size_t i = 0; i < step.size(); ++i) step[i] = checked_subtract(step[i], from.first[i]);
    return step;
}

Location covering(const Location& a, const Location& b) {
    return a.source == b.source ? Location{a.source, std::min(a.begin, b.begin), std::max(a.end, b.end)} : a;
}

/// Joins points into rows, or rows into planes, and so on.
std::vector<Lattice> joined_once(std::vector<Lattice> lattices) {
    const auto key = [](const Lattice& one) { return std::tie(one.steps_and_lengths, one.first); };
    std::stable_sort(lattices.begin(), lattices.end(), [&](const auto& a, const auto& b) { return key(a) < key(b); });
    lattices.erase(
        std::unique(lattices.begin(), lattices.end(), [&](const auto& a, const auto& b) { return key(a) == key(b); }),
        lattices.end());
    std::vector<Lattice> joined;
    for (std::span<const Lattice> rest = lattices; !rest.empty();) {
        std::size_t length = 1;
        while (length < rest.size() && rest[length].steps_and_lengths == rest[0].steps_and_lengths &&
               step_between(rest[length - 1], rest[length]) == step_between(rest[0], rest[1]))
            ++length;
        if (length < shortest_row) length = 1;
        Lattice& row = joined.emplace_back(rest[0]);
        if (length > 1) row.steps_and_lengths.emplace_back(step_between(rest[0], rest[1]), length);
        for (const auto& member : rest.first(length)) row.where = covering(row.where, member.where);
        rest = rest.subspan(length);
    }
    return joined;
}

ir::Access bundle_of(ir::Access model, const Lattice& lattice) {
    std::vector<ir::Expr> components = components_of(model.expr);
    auto offsets = mapped(lattice.first, [&](const std::int64_t offset) { return Affine::number(offset); });
    for (std::size_t level = 0; level < lattice.steps_and_lengths.size(); ++level) {
        const auto& [step, length] = lattice.steps_and_lengths[level];
        const Affine member = Affine::name(cat("{}{}", member_prefix, level));
        model.domain = model.domain & between(0, member, length - 1);
        for (std::size_t i = 0; i < offsets.size(); ++i)
            if (step[i] != 0) offsets[i] = offsets[i] + member * step[i];
    }
    for (std::size_t i = 0; i < components.size(); ++i) {
        auto value = to_affine(components[i]);
        if (!value) continue;
        value->constant = 0;
        components[i] = ir::to_expr(*value + offsets[i]);
    }
    const auto subscripts = components.begin() + static_cast<int>(model.expr->version.size());
    model.expr = with_version(ir::element(model.expr->name, {subscripts, components.end()}, lattice.where),
                              {components.begin(), subscripts});
    return model;
}

std::vector<Family> families_of(std::span<const ir::Access> reads) {
    std::vector<Family> families;
    std::map<std::string, std::vector<std::size_t>> by_spelling;
    for (const auto& read : reads) {
        Lattice point{.where = read.expr->where};
        std::string spelling;
        for (const auto& component : components_of(read.expr)) {
            auto value = to_affine(component);
            point.first.push_back(value ? std::exchange(value->constant, 0) : 0);
            spelling += to_string(value ? ir::to_expr(*value) : component) + ";";
        }
        std::vector<std::size_t>& alike = by_spelling[spelling];
        auto family = std::find_if(alike.begin(), alike.end(), [&](std::size_t index) {
            const ir::Access& model = *families[index].model;
            return model.is_certain == read.is_certain && model.domain.is_plainly_same(read.domain);
        });
        if (family == alike.end()) {
            family = alike.insert(family, families.size());
            families.push_back({&read, {}});
        }
        families[*family].lattices.push_back(std::move(point));
    }
    return families;
}

void add_bundles(std::span<const ir::Access> reads, std::vector<ir::Access>& result) {
    for (auto& [model, lattices] : families_of(reads)) {
        for (std::size_t before = 0; before != lattices.size();) {
            before = lattices.size();
            lattices = joined_once(std::move(lattices));
        }
        for (const auto& lattice : lattices) result.push_back(bundle_of(*model, lattice));
    }
}

}  // namespace

std::vector<ir::Access> bundled(const std::vector<ir::Access>& accesses) {
    std::vector<ir::Access> result;
    for (std::span<const ir::Access> rest = accesses; !rest.empty();) {
        std::size_t reads = 0;
        while (reads < rest.size() && !rest[reads].is_write && rest[reads].instruction == rest[0].instruction) ++reads;
        const auto run = rest.first(std::max<std::size_t>(reads, 1));
        if (reads >= fewest_to_bundle) {
            add_bundles(run, result);
        } else {
            append(result, run);
        }
        rest = rest.subspan(run.size());
    }
    return result;
}

ir::AccessesByVariable bundled(const ir::AccessesByVariable& accesses) {
    ir::AccessesByVariable result;
    for (const auto& [name, uses] : accesses) result.emplace_hint(result.end(), name, bundled(uses));
    return result;
}

bool picks_member(const std::string& name) {
    return name.starts_with(member_prefix);
}

}  // namespace polyc::schedule
