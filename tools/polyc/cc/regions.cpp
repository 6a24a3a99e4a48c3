#include "cc/regions.h"

#include <numeric>

#include "import/lowering/c_queries.h"

namespace polyc::cli {
namespace {

using import::CNode;
using import::Id;
using import::no_id;
using NodeKind = CNode::Kind;

class RegionFinder {
  public:
    RegionFinder(import::CTree tree, const Preprocessed& file, bool has_openmp)
        : text_(std::exchange(tree.text, {})), tree_(std::move(tree)), file_(file), has_openmp_(has_openmp) {
        for (const auto& span : text_.spans)
            if (span.first != no_id && span.last != no_id) spans_[span.node] = with_semicolon({span.first, span.last});
    }

    Regions run(const std::vector<std::string>& wanted) {
        std::vector<std::string> unseen = marked_places(file_);
        std::set<Id> bodies;
        for (function_ = 0; function_ < std::ssize(tree_.functions); ++function_) {
            const auto& function = tree_.functions[function_];
            // The instances of a template have one text.
            if (!function.is_candidate || !bodies.insert(span_of(function.body).first).second) continue;
            const std::vector<Id> marked = marked_regions(function.body);
            for (const Id region : marked) {
                std::erase_if(unseen, [&](const auto& place) { return is_same_line(place, place_of(region)); });
                offload_marked(region);
            }
            if (!contains(mapped(wanted, plain_name), function.name)) continue;
            result_.functions_found.insert(function.name);
            if (!marked.empty()) continue;
            if (!has_loop(function.body))
                result_.report.push_back(
                    not_offloaded(place_at(function.range), cat("'{}' has no loop", function.name)));
            search(function.body);
        }
        for (const auto& place : unseen)
            result_.report.push_back(not_offloaded(place,
                                                   "a region must start and end in one block, and not in a method, a "
                                                   "lambda, a handler or an unused template"));
        return std::move(result_);
    }

  private:
    /// Some children of a node, which follow each other if it is a Block.
    struct Statements {
        Id parent = no_id;
        std::size_t first = 0;
        std::size_t last = 0;
    };

    static bool is_same_line(const std::string& a, const std::string& b) {
        return std::filesystem::path(a).filename() == std::filesystem::path(b).filename();
    }

    TokenSpan with_semicolon(TokenSpan span) const {
        const auto is_semicolon = [&](Id i) { return i < std::ssize(text_.tokens) && text_.tokens[i].text == ";"; };
        return {span.first, span.last + (!is_semicolon(span.last) && is_semicolon(span.last + 1) ? 1 : 0)};
    }

    /// A block that the C does not spell has the span of its statements.
    TokenSpan span_of(Id id) const {
        if (const auto known = spans_.find(id); known != spans_.end()) return known->second;
        TokenSpan whole;
        const CNode& node = tree_.node(id);
        for (const Id child :
             node.kind == NodeKind::Block || node.kind == NodeKind::Region ? node.children : std::vector<Id>()) {
            const TokenSpan part = span_of(child);
            if (whole.first == no_id) whole.first = part.first;
            whole.last = std::max(whole.last, part.last);
        }
        return whole;
    }

    std::string place_at(const import::CRange& range) const {
        if (range.file == no_id) return "polyc";
        const import::CFile& file = tree_.files.at(range.file);
        return cat("{}:{}", file.name, 1 + std::count(file.text.begin(), file.text.begin() + range.begin, '\n'));
    }

    std::string place_of(Id id) const { return place_at(tree_.node(id).range); }

    std::vector<Id> marked_regions(Id body) const {
        std::vector<Id> regions;
        walk(tree_, tree_.node(body), false, [&](const CNode& node) {
            if (node.kind == NodeKind::Region) regions.push_back(&node - tree_.nodes.data());
        });
        return regions;
    }

    bool has_loop(Id id) const {
        bool found = false;
        walk(tree_, tree_.node(id), true, [&](const CNode& node) { found = found || node.kind == NodeKind::For; });
        const TokenSpan span = span_of(id);
        // The tree does not have the insides of what cannot be imported.
        for (Id i = span.first; i != no_id && i <= span.last; ++i)
            found = found || (!text_.tokens[i].is_compilers && text_.tokens[i].text == "for");
        return found;
    }

    /// Each thread of a team would launch all of the work that they are to share.
    void check_openmp(TokenSpan span) const {
        bool has_team = false;
        bool has_parallel_loop = false;
        for (const auto& pragma : file_.pragmas()) {
            const auto& words = pragma.words;
            if (!has_openmp_ || pragma.next_token < span.first || pragma.next_token > span.last || words.size() < 2 ||
                words[0] != "omp" || words[1] == "simd")
                continue;
            if (words[1] == "parallel" || words[1] == "target") {
                (contains(words, "for") ? has_parallel_loop : has_team) = true;
            } else if (!has_team &&
                       !(has_parallel_loop && (words[1] == "atomic" || words[1].starts_with("critical")))) {
                refuse({}, cat("'#pragma omp {}' in line {} is for threads that start outside the region", words[1],
                               pragma.line));
            }
        }
    }

    TokenSpan find_in_file(TokenSpan span) const {
        const auto found = span.first == no_id ? std::nullopt : file_.find(text_, span);
        if (!found)
            Refusal({}, "Clang, which reads the code for polyc, sees other code here than the compiler does")
                .help("look for a macro or an #if that depends on the compiler")
                .raise();
        check_openmp(*found);
        return *found;
    }

    /// Imports the one region of a copy of the tree. Throws if it cannot be launched.
    Offload make_offload(import::CTree tree, Id region, TokenSpan span, const std::string& place) const {
        const auto is_twin = [&](const import::CFunction& other) {
            return other.is_candidate && span_of(other.body).first == span_of(tree_.functions[function_].body).first;
        };
        if (std::ranges::count_if(tree_.functions, is_twin) > 1)
            refuse({}, "it is in a template with several instances, which would each need their own kernel");
        std::vector<Id> callees;
        walk(tree, tree.node(region), true, [&](const CNode& node) {
            if (node.kind == NodeKind::Call && node.number != no_id) add_once(callees, node.number);
        });
        for (Id id = 0; id < std::ssize(tree.nodes); ++id)
            if (id != region && tree.nodes[id].kind == NodeKind::Region) tree.nodes[id].kind = NodeKind::Block;
        for (Id id = 0; id < std::ssize(tree.functions); ++id) tree.functions[id].is_candidate = id == function_;
        NameSet taken = to_name_set(mapped(result_.offloads, &Offload::name));
        const std::string name = tree.functions[function_].name =
            import::claim_name(tree.functions[function_].name, taken);

        import::Listing listing = import::import_c(std::move(tree), "", "", import::Caller::Generated).at(0);
        const Function function = load_imported(listing);
        Offload offload{name, place, span, find_in_file(span), std::move(listing), function};
        for (const Id callee : callees) find_in_file(span_of(tree_.functions[callee].body));
        check_surroundings(text_, offload);
        return offload;
    }

    Offload make_offload(const Statements& run) const {
        import::CTree tree = tree_;
        auto& siblings = tree.nodes[run.parent].children;
        const auto first = siblings.begin() + static_cast<std::ptrdiff_t>(run.first);
        const auto end = siblings.begin() + static_cast<std::ptrdiff_t>(run.last + 1);
        const CNode region{.kind = NodeKind::Region, .children = {first, end}, .range = tree.node(*first).range};
        TokenSpan span = span_of(*first);
        for (auto next = first + 1; next != end; ++next) {
            if (span_of(*next).first != span.last + 1) refuse({}, "a label divides these statements");
            span.last = span_of(*next).last;
        }
        const Id id = std::ssize(tree.nodes);
        siblings.insert(siblings.erase(first, end), id);
        tree.nodes.push_back(region);
        return make_offload(std::move(tree), id, span, place_at(region.range));
    }

    /// Returns why it has failed. Whatever that is, the original C is right.
    template <class Maker>
    static std::optional<Error> attempt(std::optional<Offload>& made, const Maker& make) {
        try {
            made = make();
            return std::nullopt;
        } catch (const Error& error) {
            return error;
        }
    }

    void accept(Offload offload) {
        const std::string& end = text_.tokens.at(offload.in_clang.last).line;
        result_.report.push_back({.severity = Diagnostic::Severity::Note,
                                  .message = cat("offloaded up to line {}, as the kernel '{}'",
                                                 end.substr(end.rfind(':') + 1), offload.name),
                                  .file = offload.place});
        result_.offloads.push_back(std::move(offload));
    }

    void decline(const std::string& place, const Error& error) {
        std::vector<Diagnostic> causes = error.diagnostics();
        result_.report.push_back(not_offloaded(place, causes[0].message));
        causes[0].severity = Diagnostic::Severity::Note;
        causes[0].message = "this is the cause";
        result_.report.insert(result_.report.end(), causes.begin() + (causes[0].line > 0 ? 0 : 1), causes.end());
    }

    void offload_marked(Id region) {
        std::optional<Offload> made;
        const auto failure =
            attempt(made, [&] { return make_offload(tree_, region, span_of(region), place_of(region)); });
        if (made) return accept(std::move(*made));
        decline(place_of(region), *failure);
    }

    /// Offloads the loops in a statement that cannot be offloaded as a whole.
    void search(Id id) {
        const CNode& node = tree_.node(id);
        if (node.kind == NodeKind::For) return search_among(id, {3});
        if (node.kind == NodeKind::If)
            for (const std::size_t arm : {1, 2}) search_among(id, {arm});
        if (node.kind != NodeKind::Block) return;
        std::vector<std::size_t> all(node.children.size());
        std::iota(all.begin(), all.end(), 0);
        search_among(id, all);
    }

    void search_among(Id parent, const std::vector<std::size_t>& positions) {
        const auto& children = tree_.node(parent).children;
        const auto loops = filtered(positions, [&](std::size_t position) { return has_loop(children[position]); });
        for (std::size_t start = 0, end = 0; start < loops.size(); start = end) {
            end = start + 1;
            const Id head = children[loops[start]];
            const bool is_braces = tree_.node(head).kind == NodeKind::Block && spans_.contains(head) &&
                                   text_.tokens[spans_.at(head).first].text == "{";
            if (!spans_.contains(head) || (is_braces && tree_.node(parent).kind != NodeKind::Block)) {
                search(head);
                continue;
            }
            std::optional<Offload> made;
            const auto take_until = [&](std::size_t last) {
                return attempt(made, [&] { return make_offload({parent, loops[start], loops[last]}); });
            };
            // One region for all keeps the data on the device between them.
            if (end < loops.size() && start == 0 && !take_until(loops.size() - 1)) {
                end = loops.size();
            } else if (const auto failure = take_until(start)) {
                if (!is_braces) decline(place_of(head), *failure);
                search(head);
                continue;
            }
            while (end < loops.size() && !take_until(end)) ++end;
            accept(std::move(*made));
        }
    }

    const import::CText text_;
    const import::CTree tree_;
    const Preprocessed& file_;
    bool has_openmp_;
    std::map<Id, TokenSpan> spans_;
    Id function_ = no_id;
    Regions result_;
};

}  // namespace

Regions find_regions(import::CTree tree, const Preprocessed& file, const std::vector<std::string>& functions,
                     bool has_openmp) {
    return RegionFinder(std::move(tree), file, has_openmp).run(functions);
}

std::vector<std::string> marked_places(const Preprocessed& file) {
    std::vector<std::string> places;
    for (const auto& pragma : file.pragmas())
        if (!pragma.words.empty() && pragma.words[0] == "scop")
            places.push_back(cat("{}:{}", pragma.file, pragma.line));
    return places;
}

Diagnostic not_offloaded(const std::string& place, const std::string& reason) {
    return {.severity = Diagnostic::Severity::Warning, .message = "not offloaded: " + reason, .file = place};
}

std::string plain_name(const std::string& function) {
    return function.substr(function.rfind(':') + 1);
}

}  // namespace polyc::cli
