#include "runtime/system/disk_cache.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "helpers.h"

namespace polyc::runtime::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const fs::path& folder) {
    return {fs::directory_iterator(folder), fs::directory_iterator()};
}

struct Cache {
    TemporaryFolder folder;
    ScopedVariable place{"POLYC_CACHE_DIR", folder.path()};
    ScopedVariable size{"POLYC_CACHE_MB", "1"};
};

}  // namespace

TEST_CASE_METHOD(Cache, "a damaged cache entry is a miss", "[cache]") {
    const std::string value("a\0b", 3);
    write_cached("key", value);
    REQUIRE(read_cached("key") == value);
    CHECK_FALSE(read_cached("other"));
    const fs::path entry = files_in(folder.path()).at(0);
    const std::size_t bytes = fs::file_size(entry);
    for (std::size_t at = 0; at < bytes; ++at) {
        write_cached("key", value);
        std::fstream(entry, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(at)).put('\xff');
        CHECK_FALSE(read_cached("key"));
        write_cached("key", value);
        fs::resize_file(entry, at);
        CHECK_FALSE(read_cached("key"));
    }
    SECTION("and so is one that others may write") {
        write_cached("key", value);
        fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
    }
    SECTION("and so is a pipe") {
        fs::remove(entry);
        REQUIRE(mkfifo(entry.c_str(), 0600) == 0);
    }
    SECTION("and so is another key's entry") {
        fs::remove(entry);
        write_cached("kez", value);
        fs::rename(files_in(folder.path()).at(0), entry);
    }
    CHECK_FALSE(read_cached("key"));
    write_cached("key", value);
    CHECK(read_cached("key") == value);
}

TEST_CASE_METHOD(Cache, "the cache drops what was used longest ago, and nothing of others", "[cache]") {
    const std::string third(300'000, 'x');
    const fs::path stranger = folder.write("notes.entry", third + third + third + third);
    const fs::path torn = folder.write("0123456789abcdef.entry.AbCdEf", third);
    for (const char* key : {"a", "b", "c", "d"}) {
        for (const auto& file : files_in(folder.path()))
            fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
        read_cached("a");
        write_cached(key, third);
    }
    CHECK((read_cached("a") && !read_cached("b") && read_cached("c") && read_cached("d")));
    CHECK((fs::exists(stranger) && !fs::exists(torn)));
    write_cached("too large", std::string(2'000'000, 'x'));
    CHECK((read_cached("a") && !read_cached("too large")));
}

TEST_CASE_METHOD(Cache, "the cache's folder follows the environment", "[cache]") {
    const ScopedVariable unset("POLYC_CACHE_DIR", "");
    const ScopedVariable home("HOME", folder.path() / "home");
    const auto write_with = [](const char* name, const std::string& value) {
        const ScopedVariable variable(name, value);
        write_cached("key", "value");
        return read_cached("key").has_value();
    };
    CHECK_FALSE(write_with("POLYC_CACHE_MB", "0"));
    CHECK(files_in(folder.path()).empty());
    CHECK(write_with("XDG_CACHE_HOME", folder.path() / "xdg"));
    CHECK(fs::status(folder.path() / "xdg/polyc").permissions() == fs::perms::owner_all);
    CHECK(write_with("XDG_CACHE_HOME", "relative"));
    CHECK(files_in(folder.path() / "home/.cache/polyc").size() == 1);
    // Not even root can write below a file.
    CHECK_FALSE(write_with("POLYC_CACHE_DIR", folder.write("file", "") / "below"));
}

TEST_CASE_METHOD(Cache, "writers that race and are killed leave whole entries", "[cache]") {
    const auto value_of = [](int writer) { return std::string(200'000, static_cast<char>('a' + writer)); };
    write_cached("key", value_of(0));
    for (int round = 0; round < 20; ++round) {
        std::vector<pid_t> writers;
        for (int writer = 0; writer < 2; ++writer) {
            const pid_t child = fork();
            REQUIRE(child >= 0);
            if (child == 0) alarm(60);
            while (child == 0) write_cached("key", value_of(writer));
            writers.push_back(child);
        }
        const auto is_whole_or_evicted = [&] {
            const auto value = read_cached("key");
            return !value || value == value_of(0) || value == value_of(1);
        };
        for (int read = 0; read < 10 + round; ++read) CHECK(is_whole_or_evicted());
        for (const pid_t child : writers) {
            kill(child, SIGKILL);
            waitpid(child, nullptr, 0);
        }
        CHECK(is_whole_or_evicted());
        write_cached("key", value_of(round % 2));
        CHECK((read_cached("key") == value_of(round % 2)));
    }
    std::size_t total = 0;
    for (const auto& file : files_in(folder.path())) total += fs::file_size(file);
    CHECK(total <= 1U << 20U);
}

}  // namespace polyc::runtime::test
