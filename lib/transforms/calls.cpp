#include "transforms/calls.h"

#include <utility>

#include "support/scalar_types.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Op;

[[noreturn]] void refuse_value(const Expr& value, std::string_view expected) {
    refuse(value->where, cat("expected {}, not {}", expected, to_string(value)));
}

std::string to_text(const Expr& value) {
    if (value->op == Op::None) return "";
    if (value->op != Op::String) refuse_value(value, "a string");
    return value->name;
}

std::int64_t to_integer(const Expr& value) {
    if (value->op != Op::Integer || value->type) refuse_value(value, "an integer");
    return value->integer;
}

Names to_names(const Expr& value) {
    if (value->op == Op::String || value->op == Op::None) return to_text(value);
    if (value->op != Op::List) refuse_value(value, "a name or a list of names");
    Names names;
    for (const auto& item : value->args) names.names.push_back(to_text(item));
    return names;
}

/// A dictionary, or a list of pairs.
std::vector<std::pair<Expr, Expr>> to_pairs(const Expr& value, std::string_view expected) {
    std::vector<std::pair<Expr, Expr>> pairs;
    if (value->op != Op::Dict && value->op != Op::List) refuse_value(value, expected);
    for (std::size_t i = 0; i < value->args.size(); i += value->op == Op::Dict ? 2 : 1) {
        const Expr& item = value->args[i];
        if (value->op == Op::List && (item->op != Op::List || item->args.size() != 2)) refuse_value(item, "a pair");
        pairs.push_back(value->op == Op::Dict ? std::pair(item, value->args[i + 1])
                                              : std::pair(item->args[0], item->args[1]));
    }
    return pairs;
}

InameTags to_tags(const Expr& value) {
    if (value->op == Op::String) return value->name;
    const auto is_text = [](const Expr& item) { return item->op == Op::String; };
    if (value->op == Op::List && all_of(value->args, is_text)) return join(value->args, ",", to_text);
    std::vector<InameTags::Pair> tags;
    for (const auto& [iname, tag] : to_pairs(value, "\"INAME:TAG\" or a dictionary"))
        tags.emplace_back(to_text(iname), to_text(tag));
    return tags;
}

void drop_tags(ir::Kernel& kernel, const InameTags& tags) {
    for (auto& [name, iname] : kernel.inames)
        for (const auto& pair : tags.tags)
            if (matches_glob(pair.first, name)) iname.tag = {};
}

Scalar to_scalar(const Expr& value) {
    if (value->op == Op::Float) return value->real;
    if (value->op == Op::Boolean) return value->integer != 0;
    if (value->op != Op::Integer) refuse_value(value, "a number");
    return value->type == Type::U64 ? Scalar(static_cast<std::uint64_t>(value->integer)) : Scalar(value->integer);
}

/// A call's arguments, matched to the parameters as Python would.
class CallArguments {
  public:
    /// In `signature`, the parameters after `*` take only keywords, and `**` takes any keyword.
    CallArguments(const Expr& call, std::string_view signature) : call_(call), parameters_(split(signature, ' ')) {
        std::size_t position = 0;
        for (const auto& arg : call->args) {
            const bool is_named = arg->op == Op::Keyword;
            if (!is_named &&
                (position >= parameters_.size() || parameters_[position][0] == '*' || position != given_.size()))
                refuse(arg->where, cat("{} takes no argument in this position; name it", call->name));
            const std::string& name = is_named ? arg->name : parameters_[position++];
            if (!contains(parameters_, name) && !contains(parameters_, "**"))
                Refusal(arg->where, cat("{} has no argument '{}'", call->name, name))
                    .suggest(name, parameters_)
                    .raise();
            if (!given_.try_emplace(name, is_named ? arg->args[0] : arg).second)
                refuse(arg->where, cat("'{}' is given twice", name));
        }
    }

    const Location& where() const { return call_->where; }

    Expr optional(const std::string& name) {
        auto entry = given_.extract(name);
        return entry ? entry.mapped() : ir::make({.op = Op::None});
    }

    Expr required(const std::string& name) {
        if (!given_.contains(name)) refuse(call_->where, cat("{} needs its argument '{}'", call_->name, name));
        return optional(name);
    }

    std::string text(const std::string& name) { return to_text(optional(name)); }
    Names names(const std::string& name) { return to_names(optional(name)); }

    std::optional<Names> names_if_given(const std::string& name) {
        const Expr value = optional(name);
        return value->op == Op::None ? std::nullopt : std::optional(to_names(value));
    }

    bool flag(const std::string& name) {
        const Expr value = optional(name);
        if (value->op != Op::Boolean && value->op != Op::None) refuse_value(value, "True or False");
        return value->integer != 0;
    }

    std::pair<int, int> slabs() {
        const Expr value = optional("slabs");
        if (value->op == Op::None) return {0, 0};
        const auto is_count = [](const Expr& item) {
            return item->op == Op::Integer && fits(item->integer, Type::U16);
        };
        if (value->op != Op::List || value->args.size() != 2 || !all_of(value->args, is_count))
            refuse_value(value, "a pair of small counts");
        return {static_cast<int>(value->args[0]->integer), static_cast<int>(value->args[1]->integer)};
    }

    std::map<std::string, Expr> take_rest() { return std::exchange(given_, {}); }

  private:
    Expr call_;
    std::vector<std::string> parameters_;
    std::map<std::string, Expr> given_;
};

/// Runs a transform that adds copies, and gives them the id that its call asks for, if any.
void with_copies_named(ir::Kernel& kernel, const std::string& id, const std::function<void()>& transform) {
    NameSet older;
    for (const auto& instruction : kernel.instructions) older.insert(instruction.id);
    if (older.contains(id)) refuse({}, cat("another instruction has the id '{}'", id));
    transform();
    for (auto& copy : kernel.instructions) {
        if (id.empty() || older.contains(copy.id) || copy.id == id) continue;
        const std::string replaced = std::exchange(copy.id, kernel.fresh_id(id));
        for (auto& user : kernel.instructions)
            std::replace(user.depends_on.begin(), user.depends_on.end(), replaced, copy.id);
    }
}

struct Transform {
    /// Loopy's parameters in Loopy's order. One that `apply` does not take may only be given as None.
    std::string_view signature;
    void (*apply)(ir::Kernel&, CallArguments&);
};

const std::map<std::string, Transform>& transforms() {
    static const std::map<std::string, Transform> table = {
        {"split_iname",
         {"split_iname inner_length * outer_iname inner_iname outer_tag inner_tag slabs do_tagged_check within",
          [](ir::Kernel& kernel, CallArguments& args) {
              // A tagged iname is refused either way.
              args.flag("do_tagged_check");
              const std::string iname = to_text(args.required("split_iname"));
              split_iname(kernel, iname, to_integer(args.required("inner_length")),
                          {args.text("outer_iname"), args.text("inner_iname"), args.text("outer_tag"),
                           args.text("inner_tag"), args.slabs()},
                          args.where());
          }}},
        {"unroll",
         {"iname factor",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string iname = to_text(args.required("iname"));
              unroll(kernel, iname, to_integer(args.required("factor")), args.where());
          }}},
        {"distribute",
         {"inames levels * align slabs",
          [](ir::Kernel& kernel, CallArguments& args) {
              const Names inames = to_names(args.required("inames"));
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
        {"prioritize_loops",
         {"loop_priority",
          [](ir::Kernel& kernel, CallArguments& args) {
              prioritize_loops(kernel, to_names(args.required("loop_priority")), args.where());
          }}},
        {"fix_parameters",
         {"**",
          [](ir::Kernel& kernel, CallArguments& args) {
              std::map<std::string, Scalar> values;
              for (const auto& [name, value] : args.take_rest()) values[name] = to_scalar(value);
              fix_parameters(kernel, values, args.where());
          }}},
        {"assume",
         {"assumptions",
          [](ir::Kernel& kernel, CallArguments& args) {
              assume(kernel, to_text(args.required("assumptions")), args.where());
          }}},
        {"assume_distinct",
         {"var_name inames",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string array = to_text(args.required("var_name"));
              assume_distinct(kernel, array, to_names(args.required("inames")));
          }}},
        {"add_dtypes",
         {"dtype_dict",
          [](ir::Kernel& kernel, CallArguments& args) {
              TypeNames types;
              for (const auto& [name, type] : to_pairs(args.required("dtype_dict"), "a dictionary"))
                  types[to_text(name)] = to_text(type);
              add_dtypes(kernel, types);
          }}},
        {"add_prefetch",
         {"var_name sweep_inames dim_arg_names default_tag rule_name temporary_name temporary_address_space "
          "temporary_scope "
          "footprint_subscripts fetch_bounding_box fetch_outer_inames prefetch_insn_id within",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string array = to_text(args.required("var_name"));
              // No rule is made on the way, so its name only serves as the default id.
              const std::string rule = args.text("rule_name");
              const std::string id = args.text("prefetch_insn_id");
              with_copies_named(kernel, id.empty() ? rule : id, [&] {
                  add_prefetch(kernel, array, args.names("sweep_inames"),
                               {args.names("dim_arg_names"), args.text("default_tag"), args.text("temporary_name"),
                                args.text("temporary_address_space"), args.flag("fetch_bounding_box"),
                                args.names_if_given("fetch_outer_inames")},
                               args.where());
              });
          }}},
        {"prefetch_to_cache",
         {"var_names * distance",
          [](ir::Kernel& kernel, CallArguments& args) {
              CachePrefetchOptions options;
              if (const Expr distance = args.optional("distance"); distance->op != Op::None)
                  options.distance = to_integer(distance);
              prefetch_to_cache(kernel, to_names(args.required("var_names")), options, args.where());
          }}},
        {"precompute",
         {"subst_use sweep_inames within storage_axes temporary_name precompute_inames precompute_outer_inames "
          "storage_axis_to_tag "
          "default_tag dtype fetch_bounding_box temporary_address_space compute_insn_id",
          [](ir::Kernel& kernel, CallArguments& args) {
              const std::string rule = to_text(args.required("subst_use"));
              with_copies_named(kernel, args.text("compute_insn_id"), [&] {
                  precompute(kernel, rule, args.names("sweep_inames"),
                             {args.text("temporary_name"), args.names("precompute_inames"),
                              args.names_if_given("precompute_outer_inames"), args.text("default_tag"),
                              args.flag("fetch_bounding_box"), args.text("temporary_address_space")},
                             args.where());
              });
          }}},
    };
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
