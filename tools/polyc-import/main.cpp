// Parses a C file with Clang and writes its functions as a `CTree`. `polyc import` starts it, and does the rest.

#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/Pragma.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Tooling/Tooling.h>

#include <filesystem>
#include <fstream>

#include "compiler_command.h"
#include "text_log.h"
#include "translate_expressions.h"
#include "translate_statements.h"
#include "translate_structs.h"
#include "translate_variables.h"

namespace polyc::import {
namespace {

struct Request {
    std::string source;
    std::string function;  ///< Empty for all of the file's, and "*" for those of its own headers too.
    std::string database;  ///< Empty to look for one, if there are no flags.
    std::vector<std::string> flags;
};

void report(clang::DiagnosticsEngine& diagnostics, clang::SourceLocation place, const char* message) {
    diagnostics.Report(place, diagnostics.getCustomDiagID(clang::DiagnosticsEngine::Error, "%0")) << message;
}

/// `#pragma scop` starts a region, and `#pragma endscop` gives it its end.
class RegionPragma : public clang::PragmaHandler {
  public:
    RegionPragma(llvm::StringRef name, std::vector<clang::SourceRange>& regions)
        : PragmaHandler(name), regions_(regions) {}

    void HandlePragma(clang::Preprocessor& preprocessor, clang::PragmaIntroducer pragma, clang::Token&) override {
        const bool is_open = !regions_.empty() && regions_.back().getEnd().isInvalid();
        if (is_open != (getName() == "endscop")) {
            report(preprocessor.getDiagnostics(), pragma.Loc,
                   is_open ? "a '#pragma scop' is already open" : "this '#pragma endscop' has no '#pragma scop'");
        } else if (is_open) {
            regions_.back().setEnd(pragma.Loc);
        } else {
            regions_.emplace_back(pragma.Loc, clang::SourceLocation());
        }
    }

  private:
    std::vector<clang::SourceRange>& regions_;
};

class Reader : public clang::ASTConsumer {
  public:
    Reader(clang::Preprocessor& preprocessor, const Request& request, CTree& tree)
        : request_(request), tree_(tree), log_(preprocessor, tree.text) {
        // The preprocessor owns its handlers.
        for (const char* name : {"scop", "endscop"}) preprocessor.AddPragmaHandler(new RegionPragma(name, regions_));
        auto openmp = std::make_unique<OpenMpPragmas>(preprocessor);
        openmp_ = openmp.get();
        preprocessor.addPPCallbacks(std::move(openmp));
    }

    void HandleTranslationUnit(clang::ASTContext& context) override {
        clang::DiagnosticsEngine& diagnostics = context.getDiagnostics();
        if (!regions_.empty() && regions_.back().getEnd().isInvalid())
            report(diagnostics, regions_.back().getBegin(), "this '#pragma scop' has no '#pragma endscop'");
        if (context.getTypeSize(context.IntTy) != 32 || context.getTypeSize(context.DoubleTy) != 64)
            report(diagnostics, {}, "polyc imports only for targets with an int of 32 bits and a double of 64");
        if (diagnostics.hasErrorOccurred()) return;
        const clang::SourceManager& sources = context.getSourceManager();
        find_candidates(context.getTranslationUnitDecl(), sources);
        const Translator translator(context, regions_, *openmp_, candidates_,
                                    regions_.empty() && request_.function != "*", tree_);
        log_.add_places(translator, candidates_);
        // `polyc cc` warns of such a region, and offloads the others.
        if (request_.function == "*") return;
        for (const auto& region : regions_)
            for (const auto* candidate : candidates_)
                if (sources.isPointWithin(region.getBegin(), candidate->getBeginLoc(), candidate->getEndLoc()))
                    report(diagnostics, region.getBegin(),
                           "a region must start and end in one block, inside statements that can be modelled");
    }

  private:
    void find_candidates(const clang::DeclContext* scope, const clang::SourceManager& sources) {
        for (const clang::Decl* declaration : scope->decls()) {
            if (sources.isInSystemHeader(declaration->getLocation())) continue;
            if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration))
                find_candidates(llvm::cast<clang::DeclContext>(declaration), sources);
            if (const auto* generic = llvm::dyn_cast<clang::FunctionTemplateDecl>(declaration))
                for (const auto* instance : generic->specializations()) consider(instance, sources);
            if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration)) consider(function, sources);
        }
    }

    void consider(const clang::FunctionDecl* function, const clang::SourceManager& sources) {
        if (!function->doesThisDeclarationHaveABody() || function->isTemplated() ||
            llvm::isa<clang::CXXMethodDecl>(function))
            return;
        const std::string& wanted = request_.function;
        if (wanted.empty() ? sources.isInMainFile(sources.getExpansionLoc(function->getLocation()))
                           : wanted == "*" || function->getNameAsString() == wanted ||
                                 function->getQualifiedNameAsString() == wanted)
            candidates_.push_back(function);
    }

    const Request& request_;
    CTree& tree_;
    TextLog log_;
    const OpenMpPragmas* openmp_ = nullptr;
    std::vector<clang::SourceRange> regions_;
    std::vector<const clang::FunctionDecl*> candidates_;
};

class Action : public clang::ASTFrontendAction {
  public:
    Action(const Request& request, CTree& tree) : request_(request), tree_(tree) {}

    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, llvm::StringRef) override {
        return std::make_unique<Reader>(compiler.getPreprocessor(), request_, tree_);
    }

  private:
    const Request& request_;
    CTree& tree_;
};

bool parse(const Request& request, CTree& tree) {
    const auto command = find_compiler_command(request.source, request.database, request.flags);
    if (!command) return false;
    const std::string own_headers = "/polyc/include";
    std::vector<std::string> words = command->words;
    words.insert(words.begin() + 1, {"-fsyntax-only", "-w", "-resource-dir=" POLYC_CLANG_RESOURCES});
    words.insert(words.end(), {"-fno-openmp", "-isystem", own_headers, "--", command->source});
    if (std::error_code error; !command->directory.empty()) {
        std::filesystem::current_path(command->directory, error);
        if (error) llvm::errs() << command->directory << ": warning: the command's folder: " << error.message() << '\n';
    }
    const auto in_memory = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
    const auto disk = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
    disk->pushOverlay(in_memory);
    in_memory->addFile(own_headers + "/omp.h", 0, llvm::MemoryBuffer::getMemBuffer(openmp_header));
    const llvm::IntrusiveRefCntPtr<clang::FileManager> files(new clang::FileManager({command->directory}, disk));
    return clang::tooling::ToolInvocation(words, std::make_unique<Action>(request, tree), files.get()).run();
}

}  // namespace
}  // namespace polyc::import

int main(int argc, char** argv) {
    using namespace polyc::import;
    const std::vector<std::string> words(argv, argv + argc);
    if (words.size() < 5) {
        llvm::errs() << "polyc-import is a part of 'polyc import', which starts it.\n";
        return 2;
    }
    std::ofstream output(words[1], std::ios::binary);
    CTree tree;
    if (!parse({words[2], words[3], words[4], {words.begin() + 5, words.end()}}, tree)) tree = {.has_errors = true};
    write_tree(output, std::move(tree));
    return output.flush() ? 0 : 1;
}
