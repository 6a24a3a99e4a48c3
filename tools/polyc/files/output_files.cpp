#include "files/output_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <optional>
#include <random>

#include "failure.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path, int error_number) {
    fail_on_file(path == "-" ? "" : path, path == "-" ? "write to standard output" : "write this file", error_number);
}

/// Where a path leads, and how it has to be written.
struct Destination {
    fs::path path;                  ///< With links followed.
    std::optional<int> descriptor;  ///< For one that the process already has open.
    fs::path temporary;             ///< Empty for a device or a pipe.
    std::optional<mode_t> mode;     ///< Of the file that is replaced.
};

/// /dev/stdout and /dev/fd/N mean the open file, with its position, and not whichever file has its name.
std::optional<int> descriptor_named_by(const fs::path& path) {
    if (std::error_code absent; !fs::equivalent(path.parent_path(), "/proc/self/fd", absent)) return std::nullopt;
    const std::string name = path.filename();
    int descriptor = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), descriptor);
    return error == std::errc() && *end == '\0' ? std::optional(descriptor) : std::nullopt;
}

Destination locate(const std::string& given) {
    constexpr int most_links = 40;
    if (given == "-") return {.descriptor = STDOUT_FILENO};
    std::error_code error;
    fs::path path = fs::absolute(given, error);
    for (int links = 0; fs::is_symlink(path, error); ++links) {
        if (const auto descriptor = descriptor_named_by(path)) return {.descriptor = descriptor};
        if (links == most_links) fail_to_write(given, ELOOP);
        path = path.parent_path() / fs::read_symlink(path, error);
    }

    struct stat status = {};
    const bool exists = stat(path.c_str(), &status) == 0;
    if (!exists && errno != ENOENT) fail_to_write(given, errno);
    if (S_ISDIR(status.st_mode) || !path.has_filename()) fail_to_write(given, EISDIR);
    if (exists && access(path.c_str(), W_OK) != 0) fail_to_write(given, errno);
    if (exists && !S_ISREG(status.st_mode)) return {.path = path};

    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) fail_to_write(given, error.value());
    Destination destination = {.path = folder / path.filename(),
                               .temporary = folder / cat(".polyc-{}-{:08x}", getpid(), std::random_device()())};
    if (exists) destination.mode = status.st_mode & 0777U;
    return destination;
}

/// Returns 0, or the error number.
int write_contents(int descriptor, const OutputFile& file) {
    std::vector<std::span<const char>> parts = {file.head};
    for (const auto part : file.body) parts.push_back(part);
    for (auto rest : parts) {
        while (!rest.empty()) {
            const ssize_t written = write(descriptor, rest.data(), rest.size());
            if (written < 0 && errno != EINTR) return errno;
            if (written > 0) rest = rest.subspan(written);
        }
    }
    return 0;
}

void write_to(const Destination& destination, const OutputFile& file) {
    if (destination.descriptor) {
        if (const int error = write_contents(*destination.descriptor, file)) fail_to_write(file.path, error);
        return;
    }
    const int descriptor = destination.temporary.empty()
                               ? open(destination.path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC)
                               : open(destination.temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                      destination.mode.value_or(0666));
    if (descriptor < 0) fail_to_write(file.path, errno);
    // The umask applies to new files only. Some file systems have no modes, and that is no reason to fail.
    if (destination.mode) fchmod(descriptor, *destination.mode);
    int error = write_contents(descriptor, file);
    if (close(descriptor) != 0 && error == 0) error = errno;
    if (error != 0) fail_to_write(file.path, error);
}

/// Removes the temporary files at the end of its scope, or when the user interrupts the program before that.
class TemporaryCleanup {
  public:
    explicit TemporaryCleanup(const std::vector<Destination>& destinations) {
        current = &destinations;
        for (const int signal : interruptions)
            if (std::signal(signal, interrupted) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
    TemporaryCleanup(const TemporaryCleanup&) = delete;
    TemporaryCleanup& operator=(const TemporaryCleanup&) = delete;
    ~TemporaryCleanup() {
        remove_all();
        current = nullptr;
    }

  private:
    static void remove_all() {
        const auto* destinations = current.load();
        if (destinations == nullptr) return;
        for (const auto& destination : *destinations)
            if (!destination.temporary.empty()) unlink(destination.temporary.c_str());
    }

    static void interrupted(int signal) {
        remove_all();
        std::signal(signal, SIG_DFL);
        std::raise(signal);
    }

    static constexpr std::array<int, 3> interruptions = {SIGINT, SIGTERM, SIGHUP};
    static inline std::atomic<const std::vector<Destination>*> current = nullptr;
};

}  // namespace

void write_files(const std::vector<OutputFile>& files) {
    std::vector<Destination> destinations;
    for (const auto& file : files) {
        Destination destination = locate(file.path);
        for (const auto& earlier : destinations)
            if (!earlier.temporary.empty() && earlier.path == destination.path)
                refuse_file(file.path, "two outputs would be written to this file");
        destinations.push_back(std::move(destination));
    }

    const TemporaryCleanup cleanup(destinations);
    for (std::size_t i = 0; i < files.size(); ++i)
        if (!destinations[i].temporary.empty()) write_to(destinations[i], files[i]);
    for (std::size_t i = 0; i < files.size(); ++i)
        if (destinations[i].temporary.empty()) write_to(destinations[i], files[i]);
    for (std::size_t i = 0; i < files.size(); ++i) {
        const Destination& destination = destinations[i];
        if (!destination.temporary.empty() && rename(destination.temporary.c_str(), destination.path.c_str()) != 0)
            fail_to_write(files[i].path, errno);
    }
}

void print(const std::string& text) {
    write_to({.descriptor = STDOUT_FILENO}, {.path = "-", .head = text});
}

}  // namespace polyc::cli
