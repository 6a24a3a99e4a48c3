// Tagging loops, or leaving that to polyc.

#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

void tag_inames(ir::Kernel& kernel, const Call& call) {
    std::vector<InameTags::Pair> tags;
    for (const auto& [pattern, tag] : to_tags(call.value("iname_to_tag")).tags) {
        const std::size_t known = tags.size();
        for (const auto& iname : keys(kernel.inames))
            if (matches_glob(pattern, iname)) tags.emplace_back(iname, tag);
        if (tags.size() == known && !call.flag("ignore_nonexistent")) kernel.require_iname(pattern);
    }
    if (call.flag("force"))
        for (const auto& entry : tags) kernel.inames.at(entry.first).tag = {};
    for (const auto& [iname, tag] : tags) tag_iname(kernel, iname, tag, call.where());
}

const Declaration declared_tag_inames(
    "tag_inames(iname_to_tag: iname_tags, force: flag = False, ignore_nonexistent: flag = False)", tag_inames,
    "Puts inames on blocks, threads or vector lanes, or unrolls them.");

void untag_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("iname_to_untag");
    for (const auto& iname : inames.names) {
        kernel.require_iname(iname);
        kernel.inames.at(iname).tag = {};
    }
}

const Declaration declared_untag_inames("untag_inames(iname_to_untag: names, tag_type: none = None)", untag_inames,
                                        "Takes the tags off inames.");

void auto_schedule(ir::Kernel& kernel, const Call& call) {
    const std::int64_t rank = call.integer("rank");
    if (rank < 1) refuse({}, cat("the ranks start at 1, so there is no rank {}", rank));
    kernel.auto_rank = static_cast<std::size_t>(rank);
    kernel.auto_scheduled_at = call.where() ? call.where() : kernel.where;
}

const Declaration declared_auto_schedule(
    "auto_schedule(*, rank: integer = 1)", auto_schedule,
    "Leaves launches, threads and tiles to polyc, which chooses them for each call.", {.chooses_tags = true});

}  // namespace

void require_replaceable(const ir::Kernel& kernel, const std::string& iname) {
    kernel.require_iname(iname);
    const ir::Iname& loop = kernel.inames.at(iname);
    if (loop.tag.kind != TagKind::None && loop.tag.kind != TagKind::For && loop.tag.kind != TagKind::AnyThread)
        Refusal({}, cat("'{}' is tagged {}, so it cannot be split, joined or mapped", iname, to_string(loop.tag)))
            .note(loop.tagged_at, "it is tagged here")
            .raise();
}

void tag_iname(ir::Kernel& kernel, const std::string& iname, const std::string& text, const Location& at) {
    kernel.require_iname(iname);
    ir::Iname& loop = kernel.inames.at(iname);
    const ir::Tag tag = ir::parse_tag(text);
    if (tag == ir::Tag{} || tag == loop.tag) return;
    if (loop.tag != ir::Tag{} && loop.tag.kind != TagKind::AnyThread)
        Refusal({}, cat("'{}' is already tagged {}", iname, to_string(loop.tag)))
            .note(loop.tagged_at, "it is tagged here")
            .raise();
    loop.tag = tag;
    loop.tagged_at = at;
}

}  // namespace polyc::transforms
