// Which instructions share a loop: renaming, duplicating and adding inames.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "support/limits.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

/// A temporary with no subscript for a loop only lasts for one iteration. If its users have just been put into
/// different loops, those that they still share have to be the outer ones.
Nestings nestings_for_temporaries(const ir::Kernel& kernel, const Inames& parted) {
    Nestings wishes;
    for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
        const ir::Variable& variable = kernel.variable(name);
        if (!variable.is_temporary()) continue;
        const auto is_shared = [&, &all = accesses](const std::string& iname) {
            return all_of(all,
                          [&](const ir::Access& one) { return kernel.instructions[one.instruction].has_iname(iname); });
        };
        for (const auto& access : accesses) {
            const Inames& nest = kernel.instructions[access.instruction].inames;
            const NameSet subscripts = variables_in(access.expr);
            for (const auto& inner : nest)
                for (const auto& outer : nest)
                    if (contains(parted, inner) && !is_shared(inner) && is_shared(outer) && !subscripts.contains(outer))
                        wishes.emplace_back(outer, inner);
        }
    }
    return wishes;
}

/// Whether the instructions only set temporaries, which nothing else writes, and whose readers are all in the loop.
bool can_repeat(const ir::Kernel& kernel, const std::vector<Instruction*>& moved, const NameSet& written,
                const std::string& iname) {
    for (const auto& name : written)
        if (!kernel.variable(name).is_temporary()) return false;
    return all_of(kernel.instructions, [&](const Instruction& other) {
        if (any_of(other.bounds, [&](const Expr& bound) { return written.contains(bound->name); })) return false;
        return contains(moved, &other) || all_of(written, [&](const std::string& name) {
                   return !other.writes(name) && (other.has_iname(iname) || !touches(other, name));
               });
    });
}

/// Just inside the last of its loops that another instruction has outside `iname`.
void insert_into_nest(const ir::Kernel& kernel, Instruction& instruction, const std::string& iname) {
    NameSet outside;
    for (const auto& other : kernel.instructions)
        if (other.has_iname(iname))
            outside.insert(other.inames.begin(), std::find(other.inames.begin(), other.inames.end(), iname));
    Inames& nest = instruction.inames;
    const auto last =
        std::find_if(nest.rbegin(), nest.rend(), [&](const auto& name) { return outside.contains(name); });
    nest.insert(last.base(), iname);
    ir::check_loop_count(nest.size());
}

void add_iname(ir::Kernel& kernel, const std::string& iname, const Selection& selection) {
    std::vector<Instruction*> moved;
    NameSet written;
    for (auto& instruction : kernel.instructions) {
        if (!selection.has(instruction) || instruction.has_iname(iname)) continue;
        moved.push_back(&instruction);
        for (const auto& target : instruction.targets) written.insert(target->name);
    }
    Set values = values_of(kernel, iname, Selection(kernel, ""));
    const bool repeats = can_repeat(kernel, moved, written, iname);
    // It must run even where the loop has no iteration, so this is a constant and not the loop's own first value.
    if (!repeats)
        values = {equal(Affine::name(iname),
                        Affine::number((values & kernel.context()).range(Affine::name(iname)).low.value_or(0)))};
    for (auto* instruction : moved) {
        insert_into_nest(kernel, *instruction, iname);
        instruction->domain = instruction->domain & values;
        instruction->has_idle_inames = instruction->has_idle_inames || !repeats;
    }
    if (!repeats) return;
    for (const auto& name : written)
        rewrite_all_cells(kernel, name, [&](const Expr& cell) {
            return with_version(cell, inserted(cell->version, cell->version.size(), ir::variable(iname)));
        });
}

RenameOptions rename_options(const Call& call) {
    return {call.flag("existing_ok"), call.text("within"), call.flag("preserve_tags")};
}

void rename_iname(ir::Kernel& kernel, const Call& call) {
    rename_loops(kernel, {call.text("old_iname")}, call.text("new_iname"), rename_options(call), call.where());
}

const Declaration declared_rename_iname(
    "rename_iname(old_iname: text, new_iname: text, existing_ok: flag = False, within: text = None, "
    "preserve_tags: flag = True, unused raise_on_domain_mismatch: flag = None)",
    rename_iname, "Renames an iname. If the new one exists, that fuses the two loops.");

void rename_inames(ir::Kernel& kernel, const Call& call) {
    rename_loops(kernel, call.names("old_inames"), call.text("new_iname"), rename_options(call), call.where());
}

const Declaration declared_rename_inames(
    "rename_inames(old_inames: names, new_iname: text, existing_ok: flag = False, within: text = None, "
    "unused raise_on_domain_mismatch: flag = None, preserve_tags: flag = True)",
    rename_inames, "Gives inames one name, which fuses their loops.");

void rename_inames_in_batch(ir::Kernel& kernel, const Call& call) {
    for (const auto& [fused, inames] : to_name_lists(call.value("batches")))
        rename_loops(kernel, inames, fused, {.existing_ok = true}, call.where());
}

const Declaration declared_rename_inames_in_batch("rename_inames_in_batch(batches: name_lists)", rename_inames_in_batch,
                                                  "Fuses each list of inames under its key.");

void duplicate_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    const std::map<std::string, std::string> tags = to_dictionary(call.value("tags"));
    require_inames(kernel, inames);
    const Inames requested = call.names("new_inames").names;
    if (!requested.empty() && requested.size() != inames.names.size())
        refuse({}, cat("there are {} new names for {} inames", requested.size(), inames.names.size()));
    for (const auto& entry : tags)
        if (!contains(inames.names, entry.first))
            refuse({}, cat("'{}' has a tag here, but is not one of the inames to duplicate", entry.first));
    const Selection selection(kernel, call.text("within"));
    Inames parted = inames.names;
    for (std::size_t i = 0; i < inames.names.size(); ++i) {
        const std::string& iname = inames.names[i];
        const bool is_named = !requested.empty() && !requested[i].empty();
        const std::string copy =
            new_name(kernel, is_named ? requested[i] : kernel.fresh_name(iname + call.text("suffix")), "");
        const auto tag = tags.find(iname);
        kernel.inames[copy] = {.tag = ir::parse_tag(tag == tags.end() ? "" : tag->second),
                               .where = call.where(),
                               .tagged_at = call.where()};
        for (auto& instruction : kernel.instructions)
            if (instruction.has_iname(iname) && selection.has(instruction)) rename_iname_in(instruction, iname, copy);
        parted.push_back(copy);
    }
    nest_loops(kernel, nestings_for_temporaries(kernel, parted));
}

const Declaration declared_duplicate_inames(
    "duplicate_inames(inames: names, within: text, new_inames: names = None, suffix: text = None, "
    "tags: tag_dictionary = None)",
    duplicate_inames, "Gives the matching instructions loops of their own.");

void make_reduction_inames_unique(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    const Selection selection(kernel, call.text("within"));
    std::vector<std::pair<std::size_t, std::string>> loops;  // Each Update with each iname that it reduces over.
    std::map<std::string, std::size_t> counts;
    auto& all = kernel.instructions;
    for (std::size_t start = 0; start < all.size(); ++start) {
        if (all[start].kind != Instruction::Kind::Start) continue;
        for (std::size_t update = start; update < all.size(); ++update) {
            if (all[update].kind != Instruction::Kind::Update || !all[update].writes(all[start].targets[0]->name))
                continue;
            for (const auto& iname : all[update].inames) {
                if (all[start].has_iname(iname)) continue;
                ++counts[iname];
                if (selection.has(all[update]) && (inames.names.empty() || contains(inames.names, iname)))
                    loops.emplace_back(update, iname);
            }
        }
    }
    for (const auto& [update, iname] : loops) {
        if (counts.at(iname) < 2) continue;
        const std::string copy = kernel.fresh_name(iname);
        kernel.inames[copy] = {.where = call.where()};
        // What the update reads inside the loop, such as the results of inner reductions, goes with it.
        NameSet inputs = {all[update].targets[0]->name};
        for (std::size_t i = update + 1; i-- > 0;) {
            if (!all[i].has_iname(iname) || all[i].statement_id() != all[update].statement_id() ||
                !any_of(inputs, [&](const std::string& name) { return all[i].writes(name); }))
                continue;
            inputs.merge(variables_read(all[i]));
            rename_iname_in(all[i], iname, copy);
        }
    }
}

const Declaration declared_make_reduction_inames_unique(
    "make_reduction_inames_unique(inames: names = None, within: text = None)", make_reduction_inames_unique,
    "Gives each of the reductions that share an iname a copy of it.");

void remove_unused_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    // An iname that a transform has emptied may be gone already.
    for (const auto& iname : inames.names)
        if (!kernel.splits.contains(iname) && !(kernel.unscheduled && kernel.unscheduled->inames.contains(iname)))
            kernel.require_iname(iname);
    for (const auto& iname : inames.names.empty() ? keys(kernel.inames) : inames.names)
        if (!any_of(kernel.instructions, [&](const Instruction& one) { return one.has_iname(iname); }))
            retire_inames(kernel, {iname}, {});
}

const Declaration declared_remove_unused_inames("remove_unused_inames(inames: names = None)", remove_unused_inames,
                                                "Frees the names of inames that no instruction has.");

void add_inames_to_insn(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    const Selection selection(kernel, call.text("insn_match"));
    for (const auto& iname : inames.names)
        if (!kernel.tag(iname).is_hardware()) add_iname(kernel, iname, selection);
    nest_loops(kernel, {});
}

const Declaration declared_add_inames_to_insn("add_inames_to_insn(inames: names, insn_match: text)", add_inames_to_insn,
                                              "Moves the matching instructions into more loops.");

void add_inames_for_unused_hw_axes(ir::Kernel& kernel, const Call& call) {
    const Selection well_formed(kernel, call.text("within"));
}

const Declaration declared_add_inames_for_unused_hw_axes(
    "add_inames_for_unused_hw_axes(within: text = None)", add_inames_for_unused_hw_axes,
    "Changes nothing, since an instruction need not use every hardware axis.");

}  // namespace

void rename_loops(ir::Kernel& kernel, const Names& old_inames, const std::string& new_iname,
                  const RenameOptions& options, const Location& at) {
    require_inames(kernel, old_inames);
    if (old_inames.names.empty()) refuse({}, "there is no iname to rename");
    const Selection selection(kernel, options.within);
    if (!kernel.inames.contains(new_iname)) {
        if (new_iname.empty()) refuse({}, "the new iname needs a name");
        const std::string name = new_name(kernel, new_iname, "");
        kernel.inames[name] = {.slabs = kernel.inames.at(old_inames.names[0]).slabs};
    } else if (!options.existing_ok) {
        Refusal({}, cat("there is already an iname '{}'", new_iname))
            .help("to fuse the loops, pass existing_ok=True")
            .raise();
    }
    kernel.inames.at(new_iname).where = at;
    Nestings wishes;  // The loop is only shared if those around it nest alike.
    for (const auto& instruction : kernel.instructions)
        for (auto inner = instruction.inames.begin();
             instruction.has_iname(new_iname) && inner != instruction.inames.end(); ++inner)
            for (auto outer = instruction.inames.begin(); outer != inner; ++outer)
                if (*outer == new_iname || *inner == new_iname) add_once(wishes, std::pair(*outer, *inner));
    for (const auto& iname : old_inames.names) {
        if (iname == new_iname) continue;
        for (auto& instruction : kernel.instructions) {
            if (!instruction.has_iname(iname) || !selection.has(instruction)) continue;
            if (instruction.has_iname(new_iname))
                refuse({}, cat("'{}' cannot become '{}': '{}' is in both loops", iname, new_iname, instruction.id));
            rename_iname_in(instruction, iname, new_iname);
        }
        if (options.preserve_tags) tag_iname(kernel, new_iname, to_string(kernel.tag(iname)), at);
        retire_inames(kernel, {iname}, {new_iname});
    }
    nest_loops(kernel, wishes);
}

}  // namespace polyc::transforms
