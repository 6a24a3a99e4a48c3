// Puts a file together with those that it imports.

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "parse/syntax.h"
#include "parse/text/lexer.h"
#include "shipped_files.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

using SharedRules = std::map<std::string, RuleSyntax>;

void check_names(const FileSyntax& file) {
    std::map<std::string, Location> kernels;
    for (const auto& kernel : file.kernels)
        if (const auto [first, is_new] = kernels.try_emplace(kernel.name.text, kernel.name.where); !is_new)
            Refusal(kernel.name.where, cat("there is already a kernel '{}'", kernel.name.text))
                .note(first->second, "it is here")
                .raise();
    std::map<std::pair<std::string, std::string>, Location> schedules;
    for (const auto& [name, kernel, lines, files] : file.schedules) {
        if (!kernels.contains(kernel.text))
            Refusal(kernel.where, cat("there is no kernel '{}'", kernel.text))
                .suggest(kernel.text, keys(kernels))
                .raise();
        if (name.text == "none") refuse(name.where, "the name 'none' stands for no schedule");
        if (const auto [first, is_new] = schedules.try_emplace({kernel.text, name.text}, name.where); !is_new)
            Refusal(name.where, cat("'{}' already has a schedule '{}'", kernel.text, name.text))
                .note(first->second, "it is here")
                .raise();
    }
}

/// Two files may both import a third, whose rules then come twice.
void add_shared_rule(SharedRules& rules, const RuleSyntax& rule) {
    const auto [first, is_new] = rules.try_emplace(rule.name.text, rule);
    if (!is_new && first->second.body != rule.body)
        Refusal(rule.name.where, cat("there is already a rule '{}'", rule.name.text))
            .note(first->second.name.where, "it is here")
            .raise();
}

/// The names that a kernel gives a meaning of its own, which hide shared rules.
std::map<std::string, Location> own_names(const KernelSyntax& kernel) {
    std::map<std::string, Location> names;
    const auto add = [&](const Name& name) { names.emplace(name.text, name.where); };
    for (const auto& domain : kernel.domains)
        for (const auto& iname : domain.inames) add(iname);
    for (const auto& declaration : kernel.declarations) add(declaration.name);
    for (const auto& rule : kernel.rules) add(rule.name);
    for (const auto& reduction : kernel.reductions) add(reduction.function.name);
    for (const auto& function : kernel.functions) add(function.name);
    for (const auto& statement : kernel.statements)
        for (const auto& target : statement.targets) add({target.cell->name, target.cell->where});
    return names;
}

/// What an expression names that could be a rule.
NameSet possible_rules(const Expr& expr, const std::vector<std::string>& parameters = {}) {
    NameSet names;
    visit(expr, [&](const Expr& node) {
        if (node->op == Op::Call || (node->op == Op::Variable && !contains(parameters, node->name)))
            names.insert(node->name);
    });
    return names;
}

NameSet possible_rules(const KernelSyntax& kernel) {
    NameSet names;
    for (const auto& statement : kernel.statements) {
        if (statement.value) names.merge(possible_rules(statement.value));
        for (const auto& target : statement.targets) names.merge(possible_rules(target.cell));
    }
    for (const auto& branching : kernel.branchings)
        for (const auto& condition : branching.conditions) names.merge(possible_rules(condition));
    for (const auto& declaration : kernel.declarations)
        if (declaration.formula) names.merge(possible_rules(declaration.formula));
    for (const auto& rule : kernel.rules) names.merge(possible_rules(rule.body, rule.parameters));
    for (const auto& reduction : kernel.reductions) {
        names.merge(possible_rules(reduction.function.body, reduction.function.parameters));
        for (const auto& value : reduction.identity) names.merge(possible_rules(value));
    }
    return names;
}

/// Copies in only the rules that the kernel uses, so that the others take none of its names.
void give_shared_rules(KernelSyntax& kernel, const SharedRules& shared) {
    if (shared.empty()) return;
    const auto own = own_names(kernel);
    NameSet seen = filtered(possible_rules(kernel),
                            [&](const auto& name) { return shared.contains(name) && !own.contains(name); });
    for (std::vector<std::string> pending(seen.begin(), seen.end()); !pending.empty();) {
        const RuleSyntax& rule = shared.at(pending.back());
        pending.pop_back();
        kernel.rules.push_back(rule);
        for (const auto& name : possible_rules(rule.body, rule.parameters)) {
            if (!shared.contains(name)) continue;
            if (own.contains(name))
                Refusal(own.at(name), cat("this hides the rule '{}', which '{}' needs", name, rule.name.text))
                    .note(shared.at(name).name.where, "it is here")
                    .raise();
            if (seen.insert(name).second) pending.push_back(name);
        }
    }
}

class Importer {
  public:
    FileSyntax run(const std::shared_ptr<const Source>& source) {
        const bool shares = !add_file(source, identity_of(source->name)).empty() || !whole_.imported.empty();
        if (whole_.kernels.empty() && whole_.schedules.empty()) refuse({source, 0, 0}, "the file has no kernel");
        check_names(whole_);
        for (auto& schedule : whole_.schedules) {
            if (!shares) continue;
            schedule.files = whole_.imported;
            schedule.files.push_back(source);
        }
        return std::move(whole_);
    }

  private:
    static std::string identity_of(const std::filesystem::path& path) {
        std::error_code failure;
        const std::filesystem::path canonical = std::filesystem::canonical(path, failure);
        return (failure ? path : canonical).string();
    }

    /// Returns the rules that the file has, with those that it imports.
    const SharedRules& add_file(const std::shared_ptr<const Source>& source, const std::string& identity) {
        FileSyntax file = parse_sections(source);
        const std::size_t first = whole_.kernels.size();
        append(whole_.kernels, file.kernels);
        append(whole_.schedules, file.schedules);
        SharedRules rules;
        open_.push_back(identity);
        for (const auto& path : file.imports)
            for (const auto& entry : import_file(path, source->name)) add_shared_rule(rules, entry.second);
        open_.pop_back();
        for (const auto& rule : file.rules) add_shared_rule(rules, rule);
        for (std::size_t i = 0; i < file.kernels.size(); ++i) give_shared_rules(whole_.kernels[first + i], rules);
        return rules_by_file_[identity] = std::move(rules);
    }

    const SharedRules& import_file(const Name& name, const std::filesystem::path& importer) {
        if (!name.text.ends_with(".knl")) refuse(name.where, "only a .knl file can be imported");
        const bool is_shipped = shipped_files.contains(name.text);
        const std::string path = is_shipped ? name.text : (importer.parent_path() / name.text).string();
        const std::string identity = is_shipped ? path : identity_of(path);
        if (rules_by_file_.contains(identity)) return rules_by_file_.at(identity);
        if (contains(open_, identity)) refuse(name.where, cat("'{}' imports itself", path));
        if (open_.size() >= limits::nesting) refuse(name.where, cat("imports nest more than {} deep", limits::nesting));
        std::error_code failure;
        if (!is_shipped && !std::filesystem::is_regular_file(path, failure))
            Refusal(name.where, cat("there is no file '{}'", path))
                .help(
                    cat("a path starts at the importing file's folder; polyc itself has {}", join(keys(shipped_files))))
                .raise();
        const auto source = make_source(path, is_shipped ? std::string(shipped_files.at(path)) : read_file(path));
        whole_.imported.push_back(source);
        return add_file(source, identity);
    }

    FileSyntax whole_;
    std::map<std::string, SharedRules> rules_by_file_;
    std::vector<std::string> open_;  ///< The files that are being read, outermost first.
};

}  // namespace

std::string read_file(const std::string& path) {
    const auto close = [](std::FILE* file) { static_cast<void>(std::fclose(file)); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
    std::string text;
    std::array<char, 1 << 16> chunk;
    // One chunk past the limit is enough to refuse a file that never ends.
    while (file && text.size() <= limits::file_bytes && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
        text.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (!file || std::ferror(file.get()) != 0)
        throw Error(Error::Kind::Refused,
                    {{.message = cat("cannot read the file: {}", std::strerror(errno)), .file = path}});
    return text;
}

FileSyntax parse_file(const std::shared_ptr<const Source>& source) {
    return Importer().run(source);
}

}  // namespace polyc::parse
