#include "driver/composition.h"

#include "domain/budget.h"
#include "driver/pipeline.h"
#include "ir/embedding.h"
#include "ir/kernel/verify.h"
#include "parse/kernel_calls.h"
#include "schedule/meaning/reference.h"
#include "support/limits.h"

namespace polyc::ir {

struct Unlinked {
    parse::KernelSyntax syntax;
    transforms::Kernels merged;  ///< Those that it has been given so far.
    std::vector<std::function<void(Kernel&)>> changes;
    parse::Name missing;  ///< A callee that it lacks.
};

}  // namespace polyc::ir

namespace polyc::driver {
namespace {

KernelPointer share(ir::Kernel kernel) {
    return std::make_shared<const ir::Kernel>(std::move(kernel));
}

KernelPointer waiting(ir::Unlinked unlinked) {
    ir::Kernel kernel{.name = unlinked.syntax.name.text, .where = unlinked.syntax.name.where};
    kernel.unlinked = std::make_shared<const ir::Unlinked>(std::move(unlinked));
    return share(std::move(kernel));
}

KernelPointer fuse_as(const parse::Name& name, const transforms::Kernels& kernels, const FuseOptions& options,
                      const Location& at) {
    const AnalysisBudget budget;
    auto [sequence, namesakes] = transforms::concatenate(kernels, options);
    if (!name.text.empty()) sequence.name = name.text;
    sequence.where = name.where;
    KernelPointer meaning = share(schedule::define_meaning(std::move(sequence)));
    if (namesakes.empty()) return meaning;
    ir::Kernel fused = start_schedule(meaning);
    transforms::fuse_namesakes(fused, namesakes, at);
    ir::verify_if_asked(fused);
    return share(std::move(fused));
}

/// Builds kernels by name, each once, and each after those that it uses.
class Linker {
  public:
    struct Missing {
        parse::Name callee;
    };

    void add(const parse::KernelSyntax& syntax) { texts_[syntax.name.text] = &syntax; }

    void add(const KernelPointer& kernel) {
        const auto [entry, is_new] = given_.try_emplace(kernel->name, kernel);
        if (entry->second != kernel) refuse({}, cat("two of the kernels are called '{}'", kernel->name));
        if (!is_new || !kernel->unlinked) return;
        add(kernel->unlinked->syntax);
        for (const auto& other : kernel->unlinked->merged) add(other);
    }

    NameSet names() const {
        NameSet all = to_name_set(keys(texts_));
        all.merge(to_name_set(keys(given_)));
        return all;
    }

    /// Throws Missing.
    KernelPointer link(const parse::Name& name) {
        if (built_.contains(name.text)) return built_.at(name.text);
        if (!texts_.contains(name.text) && !given_.contains(name.text)) throw Missing{name};
        if (!texts_.contains(name.text)) return given_.at(name.text);
        if (contains(callers_, name.text))
            refuse(name.where, cat("a kernel cannot use itself: {} uses {}", join(callers_, " uses "), name.text));
        if (callers_.size() >= limits::nesting)
            refuse(name.where, cat("calls nest more than {} deep", limits::nesting));
        callers_.push_back(name.text);
        const parse::KernelSyntax& syntax = *texts_.at(name.text);
        KernelPointer kernel = syntax.fusion ? fusion_of(syntax) : with_callees(syntax);
        if (given_.contains(name.text))
            for (const auto& change : given_.at(name.text)->unlinked->changes) kernel = transformed(kernel, change);
        callers_.pop_back();
        return built_[name.text] = kernel;
    }

  private:
    KernelPointer part(const parse::Name& name) {
        const KernelPointer kernel = link(name);
        // What a fusion means does not depend on the loops that its parts share.
        const bool is_fusion = texts_.contains(name.text) && texts_.at(name.text)->fusion;
        return is_fusion && kernel->unscheduled ? kernel->unscheduled : kernel;
    }

    KernelPointer with_callees(const parse::KernelSyntax& syntax) {
        parse::Callees callees;
        for (const auto& name : parse::called_kernels(syntax, names())) {
            const KernelPointer& callee = callees[name.text] = part(name);
            require_as_written(*callee);
            schedule::check_deferred_subscripts(*callee);
        }
        return share(make_unscheduled(syntax, callees));
    }

    KernelPointer fusion_of(const parse::KernelSyntax& syntax) {
        const Location& at = syntax.fusion->where;
        return located_at(at, [&] {
            const auto [parts, options] = transforms::fusion_arguments(syntax.fusion);
            transforms::Kernels kernels;
            for (const auto& name : parts.names) kernels.push_back(part({name, at}));
            return fuse_as(syntax.name, kernels, options, at);
        });
    }

    std::map<std::string, const parse::KernelSyntax*> texts_;
    std::map<std::string, KernelPointer> given_;
    std::map<std::string, KernelPointer> built_;
    std::vector<std::string> callers_;
};

}  // namespace

KernelPointer link_in_file(const parse::FileSyntax& file, const std::string& name) {
    const AnalysisBudget budget;
    Linker linker;
    for (const auto& kernel : file.kernels) linker.add(kernel);
    try {
        return linker.link({name});
    } catch (const Linker::Missing& missing) {
        const NameSet names = linker.names();
        Refusal(missing.callee.where, cat("the file has no kernel '{}'", missing.callee.text))
            .suggest(missing.callee.text, {names.begin(), names.end()})
            .raise();
    }
}

KernelPointer link_alone(parse::KernelSyntax syntax) {
    if (syntax.fusion) refuse(syntax.fusion->where, "outside a .knl file, fuse_kernels is a function of kernels");
    const std::vector<parse::Name> callees = parse::called_kernels(syntax, {});
    if (callees.empty()) return share(make_unscheduled(syntax));
    return waiting({.syntax = std::move(syntax), .missing = callees[0]});
}

KernelPointer merge(const transforms::Kernels& kernels) {
    const AnalysisBudget budget;
    Linker linker;
    for (const auto& kernel : kernels) linker.add(kernel);
    NameSet called;
    for (const auto& kernel : kernels)
        if (kernel->unlinked)
            for (const auto& name : parse::called_kernels(kernel->unlinked->syntax, linker.names()))
                called.insert(name.text);
    auto callers = filtered(kernels, [](const KernelPointer& kernel) { return kernel->unlinked != nullptr; });
    if (callers.empty()) refuse({}, "none of these kernels calls one that it lacks");
    // If all of them are called, there is a cycle, which linking any of them explains.
    std::stable_partition(callers.begin(), callers.end(), [&](const auto& one) { return !called.contains(one->name); });
    try {
        return linker.link({callers[0]->name});
    } catch (const Linker::Missing& missing) {
        ir::Unlinked unlinked = *callers[0]->unlinked;
        unlinked.missing = missing.callee;
        for (const auto& kernel : kernels)
            if (kernel != callers[0]) add_once(unlinked.merged, kernel);
        return waiting(std::move(unlinked));
    }
}

KernelPointer fuse(const transforms::Kernels& kernels, const FuseOptions& options) {
    for (const auto& kernel : kernels) require_linked(*kernel);
    return fuse_as({}, kernels, options, {});
}

KernelPointer transformed(const KernelPointer& kernel, std::function<void(ir::Kernel&)> change) {
    if (kernel->unlinked) {
        ir::Unlinked unlinked = *kernel->unlinked;
        unlinked.changes.push_back(std::move(change));
        return waiting(std::move(unlinked));
    }
    const AnalysisBudget budget;
    ir::Kernel copy = start_schedule(kernel);
    change(copy);
    ir::verify_if_asked(copy);
    return share(std::move(copy));
}

void require_linked(const ir::Kernel& kernel) {
    if (!kernel.unlinked) return;
    const parse::Name& callee = kernel.unlinked->missing;
    Refusal(callee.where, cat("'{}' needs the kernel '{}'", kernel.name, callee.text))
        .help("merge the two first")
        .raise();
}

}  // namespace polyc::driver
