#include "runtime/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "runtime/descriptor.h"
#include "runtime/environment.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

std::string last_error() {
    return std::generic_category().message(errno);
}

std::optional<pid_t> spawn(std::vector<std::string>& command, const Descriptor& output) {
    std::vector<char*> argv;
    argv.reserve(command.size() + 1);
    for (auto& word : command) argv.push_back(word.data());
    argv.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0) return std::nullopt;
    pid_t child = 0;
    const bool started = posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO) == 0 &&
                         posix_spawn_file_actions_adddup2(&actions, output.number(), STDERR_FILENO) == 0 &&
                         posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
                         posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return started ? std::optional(child) : std::nullopt;
}

std::string read_to_end(const Descriptor& input) {
    std::string text;
    std::array<char, 4096> chunk{};
    for (;;) {
        const ssize_t count = read(input.number(), chunk.data(), chunk.size());
        if (count > 0) {
            text.append(chunk.data(), count);
        } else if (count == 0 || errno != EINTR) {
            return text;
        }
    }
}

bool wait_for_success(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        // A host that ignores SIGCHLD loses the status. The caller then finds out from the program's products.
        if (errno != EINTR) return errno == ECHILD;
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
    const auto chosen = environment_variable("TMPDIR");
    const auto parent = std::filesystem::absolute(chosen.empty() ? "/tmp" : chosen);
    std::string name = parent / "polyc-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        const auto reason = last_error();
        fail_environment(cat("cannot create a folder in {}: {}; set TMPDIR to another", parent.string(), reason));
    }
    path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, const std::string& text) const {
    auto file = path_ / name;
    std::ofstream stream(file, std::ios::binary);
    stream << text;
    stream.close();
    if (!stream) fail_environment(cat("cannot write {}", file.string()));
    return file;
}

std::optional<ProgramResult> run_program(std::vector<std::string> command) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_environment("cannot create a pipe: " + last_error());
    const Descriptor reading(ends[0]);
    // The writing end closes with this statement, so the reading ends when the child does.
    const auto child = spawn(command, Descriptor(ends[1]));
    if (!child) return std::nullopt;
    auto output = read_to_end(reading);
    return ProgramResult{.succeeded = wait_for_success(*child), .output = std::move(output)};
}

}  // namespace polyc::runtime
