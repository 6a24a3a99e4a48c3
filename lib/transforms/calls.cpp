#include "transforms/calls.h"

#include "transforms/call_arguments.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Op;

void drop_tags(ir::Kernel& kernel, const InameTags& tags) {
    for (auto& [name, iname] : kernel.inames)
        for (const auto& pair : tags.tags)
            if (matches_glob(pair.first, name)) iname.tag = {};
}

SplitOptions split_options(CallArguments& args) {
    // A tagged iname is refused either way.
    args.flag("do_tagged_check");
    return {args.text("outer_iname"),
            args.text("inner_iname"),
            args.text("outer_tag"),
            args.text("inner_tag"),
            args.slabs(),
            args.text("within")};
}

RenameOptions rename_options(CallArguments& args) {
    // Each instruction keeps its own domain, so those of fused loops may differ.
    args.flag("raise_on_domain_mismatch");
    return {args.flag("existing_ok"), args.text("within"), args.flag("preserve_tags", true)};
}

BufferOptions buffer_options(CallArguments& args) {
    // The footprint may have any form.
    args.flag("fetch_bounding_box");
    const Expr store = args.optional("store_expression");
    const bool stores = store->op != Op::Boolean || store->integer != 0;
    return {to_formula(args.optional("init_expression")),
            stores ? to_formula(store) : "",
            stores,
            args.text("within"),
            args.text("default_tag", BufferOptions().default_tag),
            args.text("temporary_scope")};
}

/// Of "f", or of uses such as ["f(i)", "f(i + 1)"], which must all be of one rule.
std::string rule_use(const Expr& value) {
    const std::vector<std::string> uses = to_texts(value);
    const auto rule = [](std::string_view use) { return trim(use.substr(0, use.find('('))); };
    if (uses.empty() || !all_of(uses, [&](const std::string& use) { return rule(use) == rule(uses[0]); }))
        refuse_value(value, "uses of one rule");
    return uses[0];
}

void call_add_dtypes(ir::Kernel& kernel, CallArguments& args) {
    add_dtypes(kernel, to_dictionary(args.required("dtype_dict")));
}

void call_set_address_space(ir::Kernel& kernel, CallArguments& args) {
    const Names names = args.required_names("temp_var_names");
    set_temporary_address_space(kernel, names, args.required_text("address_space"));
}

struct Transform {
    /// Loopy's parameters in Loopy's order. One that `apply` does not take may only be given as None.
    std::string_view signature;
    void (*apply)(ir::Kernel&, CallArguments&);
};

using Table = std::map<std::string, Transform>;

Table loop_transforms() {
    return {
        {"split_iname",
         {"split_iname inner_length * outer_iname inner_iname outer_tag inner_tag slabs do_tagged_check within",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string iname = args.required_text("split_iname");
              split_iname(kernel, iname, to_integer(args.required("inner_length")), split_options(args), args.where());
          }}},
        {"chunk_iname",
         {"split_iname num_chunks outer_iname inner_iname outer_tag inner_tag slabs do_tagged_check within",
          [](ir::Kernel& kernel, CallArguments& args) {
              chunk_iname(kernel, args.required_text("split_iname"), to_integer(args.required("num_chunks")),
                          split_options(args), args.where());
          }}},
        {"unroll",
         {"iname factor",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string iname = args.required_text("iname");
              unroll(kernel, iname, to_integer(args.required("factor")), args.where());
          }}},
        {"distribute",
         {"inames levels * align slabs",
          [](ir::Kernel& kernel, CallArguments& args) {
              const Names inames = args.required_names("inames");
              std::vector<Level> levels;
              for (const auto& [length, tag] : to_pairs(args.required("levels"), "a list of (length, tag)"))
                  levels.push_back(
                      {length->op == Op::None ? std::nullopt : std::optional(to_integer(length)), to_text(tag)});
              distribute(kernel, inames, levels, {args.text("align"), args.slabs()}, args.where());
          }}},
        {"tag_inames",
         {"iname_to_tag force ignore_nonexistent",
          [](ir::Kernel& kernel, CallArguments& args) {
              InameTags tags = to_tags(args.required("iname_to_tag"));
              const auto matches_none = [&](const InameTags::Pair& pair) {
                  return !any_of(kernel.inames,
                                 [&](const auto& iname) { return matches_glob(pair.first, iname.first); });
              };
              if (args.flag("ignore_nonexistent")) std::erase_if(tags.tags, matches_none);
              if (args.flag("force")) drop_tags(kernel, tags);
              tag_inames(kernel, tags, args.where());
          }}},
        {"untag_inames",
         {"iname_to_untag tag_type",
          [](ir::Kernel& kernel, CallArguments& args) {
              untag_inames(kernel, args.required_names("iname_to_untag"));
          }}},
        {"prioritize_loops",
         {"loop_priority",
          [](ir::Kernel& kernel, CallArguments& args) {
              prioritize_loops(kernel, args.required_names("loop_priority"), args.where());
          }}},
        {"join_inames",
         {"inames new_iname tag within",
          [](ir::Kernel& kernel, CallArguments& args) {
              join_inames(kernel, args.required_names("inames"),
                          {args.text("new_iname"), args.text("tag"), args.text("within")}, args.where());
          }}},
        {"affine_map_inames",
         {"old_inames new_inames equations",
          [](ir::Kernel& kernel, CallArguments& args) {
              affine_map_inames(kernel, args.required_names("old_inames"), args.required_names("new_inames"),
                                to_texts(args.required("equations")), args.where());
          }}},
        {"map_domain",
         {"transform_map",
          [](ir::Kernel& kernel, CallArguments& args) {
              map_domain(kernel, args.required_text("transform_map"), args.where());
          }}},
        {"duplicate_inames",
         {"inames within new_inames suffix tags",
          [](ir::Kernel& kernel, CallArguments& args) {
              duplicate_inames(kernel, args.required_names("inames"), args.required_text("within"),
                               {args.names("new_inames"), args.text("suffix"), to_dictionary(args.optional("tags"))},
                               args.where());
          }}},
        {"rename_iname",
         {"old_iname new_iname existing_ok within preserve_tags raise_on_domain_mismatch",
          [](ir::Kernel& kernel, CallArguments& args) {
              rename_inames(kernel, {args.required_text("old_iname")}, args.required_text("new_iname"),
                            rename_options(args), args.where());
          }}},
        {"rename_inames",
         {"old_inames new_iname existing_ok within raise_on_domain_mismatch",
          [](ir::Kernel& kernel, CallArguments& args) {
              rename_inames(kernel, args.required_names("old_inames"), args.required_text("new_iname"),
                            rename_options(args), args.where());
          }}},
        {"rename_inames_in_batch",
         {"batches",
          [](ir::Kernel& kernel, CallArguments& args) {
              for (const auto& [fused, inames] : to_pairs(args.required("batches"), "a dictionary"))
                  rename_inames(kernel, to_names(inames), to_text(fused), {.existing_ok = true}, args.where());
          }}},
        {"make_reduction_inames_unique",
         {"inames within",
          [](ir::Kernel& kernel, CallArguments& args) {
              make_reduction_inames_unique(kernel, {args.names("inames"), args.text("within")}, args.where());
          }}},
        {"remove_unused_inames",
         {"inames",
          [](ir::Kernel& kernel, CallArguments& args) { remove_unused_inames(kernel, args.names("inames")); }}},
        {"add_inames_to_insn",
         {"inames insn_match",
          [](ir::Kernel& kernel, CallArguments& args) {
              add_inames_to_insn(kernel, args.required_names("inames"), args.required_text("insn_match"));
          }}},
        {"add_inames_for_unused_hw_axes",
         {"within", [](ir::Kernel& kernel,
                       CallArguments& args) { add_inames_for_unused_hw_axes(kernel, {args.text("within")}); }}},
    };
}

Table staging_transforms() {
    return {
        {"add_prefetch",
         {"var_name sweep_inames dim_arg_names default_tag rule_name temporary_name temporary_address_space "
          "temporary_scope footprint_subscripts fetch_bounding_box fetch_outer_inames prefetch_insn_id within",
          [](ir::Kernel& kernel, CallArguments& args) {
              // No rule is made on the way, so its name only serves as the default id.
              const std::string id = args.text_or("prefetch_insn_id", "rule_name");
              add_prefetch(kernel, args.required_text("var_name"), args.names("sweep_inames"),
                           {args.names("dim_arg_names"), args.text("default_tag"), args.text("temporary_name"),
                            args.text_or("temporary_address_space", "temporary_scope"), args.flag("fetch_bounding_box"),
                            args.names_if_given("fetch_outer_inames"), args.text("within"), id,
                            to_texts(args.optional("footprint_subscripts"))},
                           args.where());
          }}},
        {"pad_tiles",
         {"tiles", [](ir::Kernel& kernel, CallArguments& args) { pad_tiles(kernel, args.required_names("tiles")); }}},
        {"double_buffer",
         {"tiles iname",
          [](ir::Kernel& kernel, CallArguments& args) {
              double_buffer(kernel, args.required_names("tiles"), args.required_text("iname"));
          }}},
        {"prefetch_to_cache",
         {"var_names * distance",
          [](ir::Kernel& kernel, CallArguments& args) {
              CachePrefetchOptions options;
              if (const Expr distance = args.optional("distance"); distance->op != Op::None)
                  options.distance = to_integer(distance);
              prefetch_to_cache(kernel, args.required_names("var_names"), options, args.where());
          }}},
        {"precompute",
         {"subst_use sweep_inames within storage_axes temporary_name precompute_inames precompute_outer_inames "
          "storage_axis_to_tag default_tag dtype fetch_bounding_box temporary_address_space compute_insn_id",
          [](ir::Kernel& kernel, CallArguments& args) {
              precompute(kernel, rule_use(args.required("subst_use")), args.names("sweep_inames"),
                         {args.text("temporary_name"), args.names("precompute_inames"),
                          args.names_if_given("precompute_outer_inames"), args.text("default_tag"),
                          args.flag("fetch_bounding_box"), args.text("temporary_address_space"), args.text("within"),
                          to_labels(args.optional("storage_axes")), to_dictionary(args.optional("storage_axis_to_tag")),
                          args.text("dtype"), args.text("compute_insn_id")},
                         args.where());
          }}},
        {"buffer_array",
         {"var_name buffer_inames init_expression store_expression within default_tag temporary_scope "
          "fetch_bounding_box",
          [](ir::Kernel& kernel, CallArguments& args) {
              buffer_array(kernel, args.required_text("var_name"), args.required_names("buffer_inames"),
                           buffer_options(args), args.where());
          }}},
        {"extract_subst",
         {"subst_name template parameters within",
          [](ir::Kernel& kernel, CallArguments& args) {
              extract_subst(kernel, args.required_text("subst_name"), args.required_text("template"),
                            args.names("parameters"), {args.text("within")}, args.where());
          }}},
        {"assignment_to_subst",
         {"lhs_name extra_arguments within force_retain_argument",
          [](ir::Kernel& kernel, CallArguments& args) {
              // An argument is retained either way.
              args.flag("force_retain_argument");
              assignment_to_subst(kernel, args.required_text("lhs_name"),
                                  {args.names("extra_arguments"), args.text("within")});
          }}},
        {"expand_subst",
         {"within", [](ir::Kernel& kernel, CallArguments& args) { expand_subst(kernel, {args.text("within")}); }}},
    };
}

Table array_transforms() {
    return {
        {"privatize_temporaries_with_inames",
         {"privatizing_inames only_var_names",
          [](ir::Kernel& kernel, CallArguments& args) {
              privatize_temporaries_with_inames(kernel, args.required_names("privatizing_inames"),
                                                {args.names("only_var_names")});
          }}},
        {"unprivatize_temporaries_with_inames",
         {"privatizing_inames only_var_names",
          [](ir::Kernel& kernel, CallArguments& args) {
              unprivatize_temporaries_with_inames(kernel, args.required_names("privatizing_inames"),
                                                  {args.names("only_var_names")});
          }}},
        {"set_temporary_address_space", {"temp_var_names address_space", call_set_address_space}},
        {"set_temporary_scope", {"temp_var_names address_space", call_set_address_space}},
        {"save_and_reload_temporaries",
         {"entrypoint", [](ir::Kernel& kernel, CallArguments& /*args*/) { save_and_reload_temporaries(kernel); }}},
        {"alias_temporaries",
         {"names base_name_prefix synchronize_for_exclusive_use",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string prefix = args.text("base_name_prefix");
              alias_temporaries(kernel, args.required_names("names"),
                                {prefix.empty() ? AliasOptions().base_name_prefix : prefix,
                                 args.flag("synchronize_for_exclusive_use", true)});
          }}},
        {"tag_array_axes",
         {"ary_names dim_tags",
          [](ir::Kernel& kernel, CallArguments& args) {
              tag_array_axes(kernel, args.required_names("ary_names"), args.required_names("dim_tags"));
          }}},
        {"set_array_axis_names",
         {"ary_names dim_names",
          [](ir::Kernel& kernel, CallArguments& args) {
              set_array_axis_names(kernel, args.required_names("ary_names"), args.required_names("dim_names"));
          }}},
        {"add_padding",
         {"variable axis align_bytes",
          [](ir::Kernel& kernel, CallArguments& args) {
              add_padding(kernel, args.required_text("variable"), to_integer(args.required("axis")),
                          to_integer(args.required("align_bytes")));
          }}},
        {"split_array_axis",
         {"array_names axis_nr count order",
          [](ir::Kernel& kernel, CallArguments& args) {
              split_array_axis(kernel, args.required_names("array_names"), to_integer(args.required("axis_nr")),
                               to_integer(args.required("count")), {args.text("order", "C")});
          }}},
    };
}

Table argument_transforms() {
    return {
        {"fix_parameters",
         {"**",
          [](ir::Kernel& kernel, CallArguments& args) {
              std::map<std::string, Scalar> values;
              for (const auto& [name, value] : args.take_rest()) values[name] = to_scalar(value);
              fix_parameters(kernel, values, args.where());
          }}},
        {"assume",
         {"assumptions", [](ir::Kernel& kernel,
                            CallArguments& args) { assume(kernel, args.required_text("assumptions"), args.where()); }}},
        {"assume_distinct",
         {"var_name inames",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string array = args.required_text("var_name");
              assume_distinct(kernel, array, args.required_names("inames"));
          }}},
        {"add_dtypes", {"dtype_dict", call_add_dtypes}},
        {"add_and_infer_dtypes", {"dtype_dict", call_add_dtypes}},
        {"rename_argument",
         {"old_name new_name existing_ok",
          [](ir::Kernel& kernel, CallArguments& args) {
              // A name that is in use is refused either way.
              args.flag("existing_ok");
              rename_argument(kernel, args.required_text("old_name"), args.required_text("new_name"));
          }}},
        {"set_argument_order",
         {"arg_names", [](ir::Kernel& kernel,
                          CallArguments& args) { set_argument_order(kernel, args.required_names("arg_names")); }}},
        {"to_batched",
         {"nbatches batch_varying_args batch_iname_prefix sequential",
          [](ir::Kernel& kernel, CallArguments& args) {
              to_batched(kernel, to_formula(args.required("nbatches")), args.required_names("batch_varying_args"),
                         {args.text("batch_iname_prefix", BatchOptions().batch_iname_prefix), args.flag("sequential")},
                         args.where());
          }}},
    };
}

Table instruction_transforms() {
    return {
        {"add_dependency",
         {"insn_match depends_on",
          [](ir::Kernel& kernel, CallArguments& args) {
              add_dependency(kernel, args.required_text("insn_match"), args.required_text("depends_on"));
          }}},
        {"add_barrier",
         {"insn_before insn_after id_based_on tags synchronization_kind mem_kind within_inames",
          [](ir::Kernel& kernel, CallArguments& args) {
              // A barrier orders both kinds of memory.
              if (const std::string kind = args.text("mem_kind"); !kind.empty() && kind != "global" && kind != "local")
                  refuse({}, cat(R"(mem_kind is "global" or "local", not '{}')", kind));
              add_barrier(kernel, args.text("insn_before"), args.text("insn_after"),
                          {args.text("id_based_on"), args.names("tags"), args.text("synchronization_kind", "global"),
                           args.names_if_given("within_inames")},
                          args.where());
          }}},
        {"tag_instructions",
         {"new_tag within",
          [](ir::Kernel& kernel, CallArguments& args) {
              tag_instructions(kernel, args.required_text("new_tag"), {args.text("within")});
          }}},
        {"set_instruction_priority",
         {"insn_match priority",
          [](ir::Kernel& kernel, CallArguments& args) {
              set_instruction_priority(kernel, args.required_text("insn_match"), to_integer(args.required("priority")));
          }}},
        {"add_nosync",
         {"scope source sink bidirectional force empty_ok",
          [](ir::Kernel& kernel, CallArguments& args) {
              for (const char* name : {"bidirectional", "force", "empty_ok"}) args.flag(name);
              add_nosync(kernel, args.required_text("scope"), args.required_text("source"), args.required_text("sink"));
          }}},
        {"partition_instruction",
         {"insn_id conditions",
          [](ir::Kernel& kernel, CallArguments& args) {
              partition_instruction(kernel, args.required_text("insn_id"), to_texts(args.required("conditions")));
          }}},
        {"auto_schedule",
         {"", [](ir::Kernel& kernel, CallArguments& args) { kernel.auto_scheduled_at = args.where(); }}},
        {"split_reduction_inward",
         {"inames within",
          [](ir::Kernel& kernel, CallArguments& args) {
              split_reduction_inward(kernel, args.required_names("inames"), {args.text("within")});
          }}},
        {"split_reduction_outward",
         {"inames within",
          [](ir::Kernel& kernel, CallArguments& args) {
              split_reduction_outward(kernel, args.required_names("inames"), {args.text("within")});
          }}},
        {"realize_reduction",
         {"insn_id_filter unknown_types_ok automagic_scans_ok force_scan force_outer_iname_for_scan",
          [](ir::Kernel& kernel, CallArguments& args) {
              // Types are inferred after all transforms.
              args.flag("unknown_types_ok");
              realize_reduction(kernel,
                                {args.names("insn_id_filter"), args.flag("automagic_scans_ok"), args.flag("force_scan"),
                                 args.text("force_outer_iname_for_scan")},
                                args.where());
          }}},
        {"inline_callable_kernel",
         {"function_name",
          [](ir::Kernel& kernel, CallArguments& args) {
              inline_callable_kernel(kernel, args.required_text("function_name"));
          }}},
        {"remove_instructions",
         {"insn_ids", [](ir::Kernel& kernel,
                         CallArguments& args) { remove_instructions(kernel, args.required_names("insn_ids")); }}},
    };
}

const Table& transforms() {
    static const Table table = [] {
        Table all;
        for (auto* group :
             {loop_transforms, staging_transforms, array_transforms, argument_transforms, instruction_transforms})
            all.merge(group());
        return all;
    }();
    return table;
}

}  // namespace

std::map<std::string, std::string_view> signatures() {
    std::map<std::string, std::string_view> all;
    for (const auto& [name, transform] : transforms()) all[name] = transform.signature;
    return all;
}

void require_transform(const Expr& call) {
    if (transforms().contains(call->name)) return;
    const Location name{call->where.source, call->where.begin,
                        call->where.begin + static_cast<std::uint32_t>(call->name.size())};
    Refusal(name, cat("there is no transform '{}'", call->name)).suggest(call->name, keys(transforms())).raise();
}

void apply_call(ir::Kernel& kernel, const Expr& call) {
    const Transform& transform = transforms().at(call->name);
    CallArguments arguments(call, transform.signature);
    located_at(call->where, [&] { transform.apply(kernel, arguments); });
    for (const auto& [name, value] : arguments.take_rest())
        if (value->op != Op::None) refuse(value->where, cat("polyc's {} does not support '{}'", call->name, name));
}

}  // namespace polyc::transforms
