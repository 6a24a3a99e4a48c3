#include "transforms/variables/turns.h"

#include "ir/accesses.h"
#include "ir/dependencies.h"
#include "transforms/edits.h"

namespace polyc::transforms {
namespace {

/// Those that share their storage, in the order that they are first written.
std::vector<std::string> sharing_tiles(const ir::Kernel& kernel) {
    std::vector<std::string> tiles;
    for (const auto& instruction : kernel.instructions)
        for (const auto& target : instruction.targets)
            if (const ir::Variable& tile = kernel.variable(target->name);
                tile.role == Role::Derived && !tile.temporary().storage.empty())
                add_once(tiles, tile.name);
    return tiles;
}

bool share_storage(const ir::Kernel& kernel, const std::string& a, const std::string& b) {
    return a != b && kernel.variable(a).temporary().storage == kernel.variable(b).temporary().storage;
}

/// A fill keeps waiting for what it reads.
void forget_turns(ir::Kernel& kernel, const std::string& earlier, const std::string& later) {
    for (auto& fill : kernel.instructions) {
        if (!fill.writes(later)) continue;
        const NameSet read = variables_read(fill);
        for (const auto& user : kernel.instructions)
            if (touches(user, earlier) && !any_of(read, [&](const std::string& name) { return user.writes(name); }))
                std::erase(fill.depends_on, user.id);
    }
}

bool has_cycle(const ir::Kernel& kernel) {
    try {
        const ir::DependencyGraph graph(kernel.instructions);
        return false;
    } catch (const Error&) {
        return true;
    }
}

}  // namespace

bool order_users(ir::Kernel& kernel, const std::string& earlier, const std::string& later) {
    std::vector<std::size_t> firsts;
    std::vector<std::size_t> seconds;
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        if (touches(kernel.instructions[i], earlier)) firsts.push_back(i);
        if (kernel.instructions[i].writes(later)) seconds.push_back(i);
    }
    const ir::DependencyGraph graph(kernel.instructions);
    for (const std::size_t second : seconds)
        if (any_of(firsts, [&](std::size_t first) { return first == second || graph.waits_for(first, second); }))
            return false;
    for (const std::size_t second : seconds)
        for (const std::size_t first : firsts)
            add_once(kernel.instructions[second].depends_on, kernel.instructions[first].id);
    sort_instructions(kernel);
    return true;
}

void add_dependencies(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& add, const Location& at) {
    std::vector<std::string> tiles = sharing_tiles(kernel);
    const std::vector<Instruction> before = tiles.empty() ? std::vector<Instruction>() : kernel.instructions;
    add(kernel);
    if (tiles.empty() || !has_cycle(kernel)) return sort_instructions(kernel);

    kernel.instructions = before;
    for (const auto& earlier : tiles)
        for (const auto& later : tiles)
            if (share_storage(kernel, earlier, later)) forget_turns(kernel, earlier, later);
    add(kernel);
    sort_instructions(kernel);
    tiles = sharing_tiles(kernel);
    for (std::size_t later = 1; later < tiles.size(); ++later) {
        for (std::size_t earlier = 0; earlier < later; ++earlier) {
            if (!share_storage(kernel, tiles[earlier], tiles[later]) ||
                order_users(kernel, tiles[earlier], tiles[later]))
                continue;
            kernel.variables.at(tiles[later]).edit_temporary().storage.clear();
            kernel.warn(at, cat("'{}' and '{}' are now needed at the same time", tiles[earlier], tiles[later]),
                        "they get storage of their own");
            break;
        }
    }
}

}  // namespace polyc::transforms
