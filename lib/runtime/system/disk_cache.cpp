#include "runtime/system/disk_cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "runtime/system/deferred_signals.h"
#include "runtime/system/descriptor.h"
#include "runtime/system/environment.h"
#include "support/text.h"

namespace polyc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t default_megabytes = 128;
constexpr std::size_t digest_length = 16;
constexpr std::string_view extension = ".entry";

struct Settings {
    fs::path folder;
    std::uint64_t most_bytes = 0;
};

fs::path chosen_folder() {
    if (fs::path folder = environment_variable("POLYC_CACHE_DIR"); !folder.empty()) return folder;
    // XDG's specification says to ignore a relative path.
    if (const fs::path base = environment_variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "polyc";
    if (const fs::path home = environment_variable("HOME"); home.is_absolute()) return home / ".cache" / "polyc";
    return {};
}

/// Nothing if the cache is off.
std::optional<Settings> settings() {
    const std::string text = environment_variable("POLYC_CACHE_MB");
    std::uint32_t megabytes = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
    if (error != std::errc() || end != text.data() + text.size()) megabytes = default_megabytes;
    Settings found{chosen_folder(), std::uint64_t{megabytes} << 20U};
    if (found.folder.empty() || megabytes == 0) return std::nullopt;
    return found;
}

std::string digest(std::string_view bytes) {
    return cat("{:0{}x}", std::hash<std::string_view>()(bytes), digest_length);
}

fs::path entry_path(const Settings& cache, const std::string& key) {
    return cache.folder / cat("{}{}", digest(key), extension);
}

/// An entry is this, its value, and the digest of both. It holds its whole key, so two keys with one digest only evict
/// each other.
std::string entry_head(const std::string& key) {
    return cat("polyc cache 1\n{}\n{}", key.size(), key);
}

/// An entry, or a part of one that a killed process left. The folder may hold other files, which are left alone.
bool is_ours(std::string_view name) {
    return name.find_first_not_of("0123456789abcdef") == digest_length &&
           name.substr(digest_length).starts_with(extension);
}

/// Entries hold code, so those that another user could have written are not read.
bool is_trusted(const struct stat& status) {
    return S_ISREG(status.st_mode) && (status.st_uid == geteuid() || status.st_uid == 0) &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_private_folder(const fs::path& folder) {
    if (mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT || !folder.has_relative_path()) return;
    make_private_folder(folder.parent_path());
    mkdir(folder.c_str(), S_IRWXU);
}

/// A write past this limit is a signal, which would end the host program.
bool fits_file_size_limit(std::size_t bytes) {
    rlimit limit = {};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

void evict(const Settings& cache) {
    struct Entry {
        std::pair<std::int64_t, std::int64_t> used_at;
        std::uint64_t bytes;
        fs::path path;
    };
    std::vector<Entry> entries;
    std::uint64_t total = 0;
    std::error_code error;
    for (fs::directory_iterator at(cache.folder, error), end; !error && at != end; at.increment(error)) {
        struct stat status = {};
        if (!is_ours(at->path().filename().native()) || lstat(at->path().c_str(), &status) != 0) continue;
        entries.push_back(
            {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, static_cast<std::uint64_t>(status.st_size), at->path()});
        total += entries.back().bytes;
    }
    if (total <= cache.most_bytes) return;
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used_at < b.used_at; });
    for (auto oldest = entries.begin(); total > cache.most_bytes; total -= (oldest++)->bytes)
        unlink(oldest->path.c_str());
}

}  // namespace

std::optional<std::string> read_cached(const std::string& key) {
    const auto cache = settings();
    if (!cache) return std::nullopt;
    // Without O_NONBLOCK, a pipe of that name would hang it.
    const Descriptor file(open(entry_path(*cache, key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status = {};
    if (!file || fstat(file.number(), &status) != 0 || !is_trusted(status)) return std::nullopt;
    const std::string head = entry_head(key);
    const auto size = static_cast<std::size_t>(status.st_size);
    if (size < head.size() + digest_length || size > cache->most_bytes) return std::nullopt;
    std::string bytes(size, '\0');
    if (read(file.number(), bytes.data(), size) != status.st_size) return std::nullopt;
    const std::string_view body(bytes.data(), size - digest_length);
    if (!body.starts_with(head) || !bytes.ends_with(digest(body))) return std::nullopt;
    futimens(file.number(), nullptr);
    return std::string(body.substr(head.size()));
}

void write_cached(const std::string& key, const std::string& value) {
    const auto cache = settings();
    if (!cache) return;
    std::string bytes = entry_head(key) + value;
    bytes += digest(bytes);
    if (bytes.size() > cache->most_bytes || !fits_file_size_limit(bytes.size())) return;
    make_private_folder(cache->folder);
    // It takes its name only when it is whole. There is no fsync: the digest catches what a power cut tears.
    const fs::path path = entry_path(*cache, key);
    const DeferredSignals deferred;
    std::string draft = path.native() + ".XXXXXX";
    const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
    if (!file) return;
    // The folder says who may read, so that an image can ship a cache that another user has filled.
    fchmod(file.number(), S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
    if (write(file.number(), bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size()) ||
        rename(draft.c_str(), path.c_str()) != 0)
        unlink(draft.c_str());
    evict(*cache);
}

std::string file_stamp(const std::string& path) {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) return "";
    return cat("{} {}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace polyc::runtime
