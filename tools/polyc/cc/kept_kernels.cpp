#include "cc/kept_kernels.h"

#include "cc/text_files.h"
#include "driver/api/function_state.h"
#include "failure.h"
#include "files/output_files.h"

namespace polyc::cli {
namespace {

/// The text with this kernel in place of the one of its name. An editor may have changed the ends of its lines.
std::string with_kernel(const std::string& path, const std::string& text, const Offload& offload) {
    std::size_t start = std::string::npos;
    std::string old;
    for (std::size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0, end = 0; at < text.size(); at = end) {
        end = std::min(text.find('\n', at), text.size() - 1) + 1;
        std::string line = text.substr(at, end - at);
        line.erase(line.find_last_not_of(" \t\r\n") + 1);
        if (start == std::string::npos && line == "kernel " + offload.name) start = at;
        if (start == std::string::npos) continue;
        old += line + '\n';
        if (line != "end") continue;
        return old == offload.listing.text ? text : text.substr(0, start) + offload.listing.text + text.substr(end);
    }
    refuse_file(path, cat("it lacks the line 'kernel {}', or an 'end' at the start of a line after it", offload.name),
                "remove the file to have it written again");
}

void check_schedules(const std::string& path, const std::string& text, const Offload& offload) {
    const Function function = load_text(text, path);
    if (function.kernel().name() != offload.name) refuse_file(path, cat("'{}' must be its first kernel", offload.name));
    for (const auto& name : function.schedules()) {
        const Function one = function.with_schedule(name);
        if (FunctionAccess::state(one).kernel != FunctionAccess::state(one).as_written)
            refuse_file(path, cat("the schedule '{}' changes what a call passes, which the C settles", name));
    }
    // A schedule that is only for some sizes is checked when the program meets them.
    if (text.ends_with(offload.listing.text + "\n" + offload.listing.schedule) && function.schedules().size() == 1)
        return;
    if (function.accepts({}, {}, Device::Cuda)) function.compile();
    if (function.accepts({}, {}, Device::Cpu)) function.compile({.emit = Emit::C});
}

}  // namespace

std::string keep_kernel(const std::filesystem::path& path, const Offload& offload, std::vector<Diagnostic>& report) {
    const auto old = read_text(path);
    std::string text =
        old ? with_kernel(path, *old, offload)
            : "# polyc cc rewrites the kernel from the C, and keeps the schedules, which you may edit.\n" +
                  offload.listing.text + "\n" + offload.listing.schedule;
    if (text != old) {
        std::error_code error;
        std::filesystem::create_directories(path.parent_path(), error);
        if (error) fail_on_file(path.parent_path(), "make this folder", error.value());
        write_files({{.path = path, .head = text}});
    }
    check_schedules(path, text, offload);
    report.push_back({.severity = Diagnostic::Severity::Note,
                      .message = !old ? "written"
                                 : text == old
                                     ? "its schedules are used"
                                     : "its kernel differed from the C's and is rewritten; its schedules are used",
                      .file = path});
    return text;
}

}  // namespace polyc::cli
