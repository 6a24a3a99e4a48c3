#include "driver/tuning/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <mutex>

#include "runtime/system/descriptor.h"
#include "runtime/system/environment.h"

namespace polyc::driver {
namespace {

namespace fs = std::filesystem;
using runtime::Descriptor;

constexpr std::string_view signature = "polyc tuning ";
constexpr int format_version = 1;
constexpr off_t most_bytes = 16 << 20;
constexpr mode_t anyone = 0666;

[[noreturn]] void refuse_file(const fs::path& path, std::string message, std::string help) {
    throw Error(Error::Kind::Refused, {{.message = std::move(message), .file = path.string()},
                                       {.severity = Diagnostic::Severity::Help, .message = std::move(help)}});
}

[[noreturn]] void fail_to(std::string_view action, const fs::path& path) {
    const std::string reason = std::generic_category().message(errno);
    throw Error(Error::Kind::Environment, {{.message = cat("cannot {}: {}", action, reason), .file = path.string()}});
}

/// Empty if there is no such file.
std::string read_text(const fs::path& path) {
    // Without O_NONBLOCK, a pipe of that name would hang it.
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file && errno == ENOENT) return "";
    struct stat status = {};
    if (!file || fstat(file.number(), &status) != 0) fail_to("read the tuning records", path);
    if (!S_ISREG(status.st_mode) || status.st_size > most_bytes)
        refuse_file(path, "tuning records need a plain file of at most 16 MiB", "POLYC_TUNING can name another file");
    std::string text(static_cast<std::size_t>(status.st_size), '\0');
    const ssize_t length = read(file.number(), text.data(), text.size());
    if (length < 0) fail_to("read the tuning records", path);
    text.resize(static_cast<std::size_t>(length));
    return text;
}

struct RecordLine {
    int number;
    std::string text;
};

/// Those that are not blank, trimmed, whichever line ends and byte order mark an editor gave them.
std::vector<RecordLine> lines_in(std::string_view text, const fs::path& path) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
        text.substr(0, 2).find('\0') != std::string::npos)
        refuse_file(path, "the file is in UTF-16", "save it as UTF-8");
    constexpr std::string_view mark = "\xef\xbb\xbf";
    std::vector<RecordLine> lines;
    for (int number = 1; !text.empty(); ++number) {
        // Files that were joined have one mark each.
        if (text.starts_with(mark)) text.remove_prefix(mark.size());
        const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
        if (const auto line = trim(text.substr(0, end)); !line.empty()) lines.push_back({number, std::string(line)});
        text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    }
    return lines;
}

/// Those after the first, which says the format.
std::vector<RecordLine> read_lines(const fs::path& path) {
    std::vector<RecordLine> lines = lines_in(read_text(path), path);
    if (lines.empty()) return lines;
    int version = 0;
    if (const std::string& first = lines.front().text; first.starts_with(signature)) {
        const char* const end = first.data() + first.size();
        if (std::from_chars(first.data() + signature.size(), end, version).ptr != end) version = 0;
    }
    if (version > format_version)
        refuse_file(path, cat("these tuning records have format {}, which a newer polyc wrote", version),
                    "upgrade polyc, or let POLYC_TUNING name another file");
    if (version != format_version)
        refuse_file(path, cat("this is not a file of tuning records, which starts with '{}{}'", signature, 1),
                    "delete it, or let POLYC_TUNING name another file");
    lines.erase(lines.begin());
    return lines;
}

std::optional<TuningRecord> parse_record(const std::string& line) {
    constexpr std::size_t first_knob = 6;
    const std::vector<std::string> fields = split(line, '\t');
    if (line.starts_with('#') || fields.size() < first_knob) return std::nullopt;
    TuningRecord record{{fields[0], fields[1], fields[2], fields[3]}, {fields[5]}, fields[4]};
    for (std::size_t i = first_knob; i < fields.size(); ++i) {
        const std::size_t sign = fields[i].find('=');
        if (sign == std::string::npos) return std::nullopt;
        record.winner.knobs[fields[i].substr(0, sign)] = fields[i].substr(sign + 1);
    }
    return record;
}

/// Records only make calls faster, so no call fails for want of them. It says which ones it goes without.
std::vector<TuningRecord> read_records(const fs::path& path) {
    std::vector<TuningRecord> records;
    std::vector<Diagnostic> warning;
    try {
        for (const auto& [number, line] : read_lines(path)) {
            if (auto record = parse_record(line)) {
                records.push_back(std::move(*record));
            } else if (warning.empty() && !line.starts_with('#') && !line.starts_with(signature)) {
                warning = {{.message = cat("line {} is skipped: a tuning record has six fields and then NAME=VALUE for "
                                           "each knob, with tabs between them",
                                           number),
                            .file = path.string()}};
            }
        }
    } catch (const Error& error) {
        warning = error.diagnostics();
        warning[0].message.insert(0, "no tuning record is used: ");
    }
    if (warning.empty()) return records;
    warning[0].severity = Diagnostic::Severity::Warning;
    const std::string text = cat("{}\n", trim(render(warning)));
    static_cast<void>(std::fputs(text.c_str(), stderr));
    return records;
}

std::string to_line(const TuningRecord& record) {
    const auto& [gpu, kernel, digest, shape_class] = record.key;
    std::vector fields = {gpu, kernel, digest, shape_class, record.microseconds, record.winner.schedule};
    for (const auto& [name, value] : record.winner.knobs) fields.push_back(cat("{}={}", name, value));
    for (const auto& field : fields)
        if (field.empty() || field.find_first_of("\t\r\n") != std::string::npos)
            refuse({}, cat("a tuning record cannot hold '{}', which is empty or has a tab or a line break", field));
    return join(fields, "\t");
}

/// Keeps other writers out while it lives. The lock is on a file of its own, since the records' file gets replaced.
class Writer {
  public:
    explicit Writer(const fs::path& path) : path_(settle(path)), lock_(open_lock(path_)) {
        if (!lock_) fail_to("write the tuning records", path_);
        while (flock(lock_.number(), LOCK_EX) != 0)
            if (errno != EINTR) fail_to("lock the tuning records", path_);
    }

    void replace(const std::string& text) const {
        // Only the holder of the lock uses this name, so a draft that a killed writer left is simply replaced.
        const std::string draft = path_.native() + ".new";
        unlink(draft.c_str());
        const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, anyone));
        if (!file) fail_to("write the tuning records", path_);
        if (struct stat old = {}; stat(path_.c_str(), &old) == 0) fchmod(file.number(), old.st_mode & anyone);
        std::string_view rest = text;
        for (ssize_t written = 1; !rest.empty() && written > 0; rest.remove_prefix(std::max<ssize_t>(written, 0)))
            written = write(file.number(), rest.data(), rest.size());
        if (rest.empty() && fsync(file.number()) == 0 && rename(draft.c_str(), path_.c_str()) == 0) return;
        const int cause = errno;
        unlink(draft.c_str());
        errno = cause;
        fail_to("write the tuning records", path_);
    }

  private:
    /// Follows symbolic links, and makes the folder. What fails here fails again, with its reason, at the lock.
    static fs::path settle(const fs::path& path) {
        std::error_code error;
        fs::path target = fs::weakly_canonical(path, error);
        if (error) target = path;
        fs::create_directories(target.parent_path(), error);
        return target;
    }

    static int open_lock(const fs::path& path) {
        return open((path.native() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, anyone);
    }

    fs::path path_;
    Descriptor lock_;
};

}  // namespace

fs::path tuning_path() {
    const std::string chosen = runtime::environment_variable("POLYC_TUNING");
    if (!chosen.empty()) return chosen == "off" ? "" : chosen;
    const fs::path data = runtime::environment_variable("XDG_DATA_HOME");
    const fs::path home = runtime::environment_variable("HOME");
    if (!data.is_absolute() && home.empty()) return {};
    return (data.is_absolute() ? data : home / ".local/share") / "polyc/tuning.txt";
}

std::shared_ptr<const std::vector<TuningRecord>> read_tuning(const fs::path& path) {
    struct Memory {
        std::mutex mutex;
        std::string stamp;
        std::shared_ptr<const std::vector<TuningRecord>> records;
    };
    // Never destroyed: the destructors of other static objects may still launch kernels.
    static auto* const last = new Memory;
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) status = {};
    const std::string stamp = cat("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                  status.st_ctim.tv_nsec);
    const std::lock_guard lock(last->mutex);
    if (stamp == last->stamp) return last->records;
    last->records = std::make_shared<const std::vector<TuningRecord>>(read_records(path));
    last->stamp = stamp;
    return last->records;
}

void check_tuning_writable(const fs::path& path) {
    read_lines(path);
    const Writer writer(path);
}

void write_tuning(const fs::path& path, const TuningRecord& record) {
    const std::string added = to_line(record);
    const Writer writer(path);
    std::string text = cat("{}{}\n", signature, format_version);
    for (const auto& line : read_lines(path))
        if (const auto old = parse_record(line.text); !old || old->key != record.key) text += line.text + "\n";
    writer.replace(text + added + "\n");
}

}  // namespace polyc::driver
