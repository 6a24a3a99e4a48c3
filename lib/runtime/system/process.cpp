#include "runtime/system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>

#include "runtime/system/descriptor.h"
#include "runtime/system/environment.h"
#include "support/containers.h"
#include "support/diagnostics.h"
#include "support/interruption.h"

namespace polyc::runtime {
namespace {

std::string last_error() {
    return std::generic_category().message(errno);
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers = mapped(words, [](std::string& word) { return word.data(); });
    pointers.push_back(nullptr);
    return pointers;
}

/// Of all the variables that choose the language of messages, LANGUAGE counts most.
std::vector<std::string> environment_in_english() {
    std::vector<std::string> variables = {"LANGUAGE=C"};
    for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable)
        if (!std::string_view(*variable).starts_with("LANGUAGE=")) variables.emplace_back(*variable);
    return variables;
}

/// The child leads a process group of its own, so that one signal reaches all that it starts.
std::optional<pid_t> spawn(std::vector<std::string>& command, const Descriptor& output) {
    std::vector<std::string> variables = environment_in_english();
    const std::vector<char*> argv = pointers_to(command);
    const std::vector<char*> envp = pointers_to(variables);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    if (posix_spawnattr_init(&attributes) != 0 || posix_spawn_file_actions_init(&actions) != 0) return std::nullopt;
    pid_t child = 0;
    const bool started = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) == 0 &&
                         posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO) == 0 &&
                         posix_spawn_file_actions_adddup2(&actions, output.number(), STDERR_FILENO) == 0 &&
                         posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
                         posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), envp.data()) == 0;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return started ? std::optional(child) : std::nullopt;
}

/// Returns false if it gives up first.
template <class GivesUp>
bool read_to_end(const Descriptor& input, std::string& text, const GivesUp& gives_up) {
    constexpr int patience_ms = 50;
    std::array<char, 4096> chunk{};
    while (!gives_up()) {
        if (pollfd ready = {.fd = input.number(), .events = POLLIN}; poll(&ready, 1, patience_ms) <= 0) continue;
        const ssize_t count = read(input.number(), chunk.data(), chunk.size());
        if (count > 0) {
            text.append(chunk.data(), count);
        } else if (count == 0 || errno != EINTR) {
            return true;
        }
    }
    return false;
}

/// A compiler that is asked first removes its own temporary files.
void end_process_group(pid_t leader, const Descriptor& output) {
    kill(-leader, SIGTERM);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    if (std::string ignored; !read_to_end(output, ignored, [&] { return std::chrono::steady_clock::now() > deadline; }))
        kill(-leader, SIGKILL);
}

void wait_for(pid_t child, ProgramResult& result) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        // A host that ignores SIGCHLD loses the status. The caller then finds out from the program's products.
        result.succeeded = errno == ECHILD;
        if (errno != EINTR) return;
    }
    result.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    // A shell reports the signal that ended its command in this way.
    constexpr int signal_base = 128;
    const int relayed = WIFEXITED(status) ? WEXITSTATUS(status) - signal_base : 0;
    result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : relayed > 0 && relayed < NSIG ? relayed : 0;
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
    const DeferredSignals deferred;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_environment("cannot create a pipe: " + last_error());
    const Descriptor reading(ends[0]);
    // The writing end closes with this statement, so the reading ends when the child does.
    const auto child = spawn(command, Descriptor(ends[1]));
    if (!child) return std::nullopt;
    ProgramResult result;
    const auto is_to_stop = [] { return stop_flag() != 0 || DeferredSignals::is_one_waiting(); };
    const bool has_ended = read_to_end(reading, result.output, is_to_stop);
    if (!has_ended) end_process_group(*child, reading);
    wait_for(*child, result);
    check_interruption();
    if (!has_ended) fail_environment(cat("a signal has stopped '{}'", command[0]));
    return result;
}

}  // namespace polyc::runtime
