#include "runtime/cpu/threads.h"

#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <vector>

#include "runtime/system/environment.h"

namespace polyc::runtime {
namespace {

/// LLVM's library starts afresh after a fork by itself.
bool is_gnu_openmp_loaded() {
    const auto is_it = [](dl_phdr_info* binary, std::size_t /*size*/, void* /*data*/) {
        return std::strstr(binary->dlpi_name, "libgomp") != nullptr ? 1 : 0;
    };
    return dl_iterate_phdr(is_it, nullptr) != 0;
}

/// Whether this process is a fork that has not run another program since.
bool is_a_fork() {
    constexpr unsigned long forked_without_exec = 0x40;
    constexpr int fields_between_name_and_flags = 6;
    std::string status;
    std::getline(std::ifstream("/proc/self/stat"), status, '\0');
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    for (int i = 0; i < fields_between_name_and_flags; ++i) fields >> status;
    unsigned long flags = 0;
    fields >> flags;
    return (flags & forked_without_exec) != 0;
}

/// Each thread has a team of its own, so only the one that forked is affected, which is the child's main thread. polyc
/// may have been loaded only after the fork.
std::atomic<bool> may_have_lost_team = is_gnu_openmp_loaded() && is_a_fork();
std::atomic<bool> had_openmp_at_fork = false;

[[maybe_unused]] const int team_registration =
    pthread_atfork([] { had_openmp_at_fork = is_gnu_openmp_loaded(); }, nullptr,
                   [] { may_have_lost_team = had_openmp_at_fork.load(); });

/// What OMP_STACKSIZE asks for, or 0.
std::size_t openmp_stack_bytes() {
    std::istringstream text(environment_variable("OMP_STACKSIZE"));
    std::size_t count = 0;
    unsigned char unit = 'k';
    text >> count >> unit;
    const std::size_t power = std::string_view("bkmg").find(static_cast<char>(std::tolower(unit)));
    return power == std::string_view::npos ? 0 : count << (10 * power);
}

/// How many threads like OpenMP's can run at once beside this one, up to `wanted`.
int count_startable_threads(int wanted) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (const std::size_t bytes = openmp_stack_bytes()) pthread_attr_setstacksize(&attributes, bytes);
    const auto wait = [](void* mutex) -> void* {
        const std::lock_guard lock(*static_cast<std::mutex*>(mutex));
        return nullptr;
    };
    std::vector<pthread_t> threads(wanted);
    int started = 0;
    std::mutex counting;
    counting.lock();
    while (started < wanted && pthread_create(&threads[started], &attributes, wait, &counting) == 0) ++started;
    counting.unlock();
    for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
    pthread_attr_destroy(&attributes);
    return started;
}

int possible_team(int wanted) {
    if (may_have_lost_team && syscall(SYS_gettid) == getpid()) return 1;
    thread_local int largest_tried = 1;
    thread_local int possible = 1;
    if (wanted > largest_tried) {
        const int started = count_startable_threads(wanted - 1);
        // At a limit, half of the room is left to the host.
        possible = started == wanted - 1 ? wanted : std::max(possible, 1 + started / 2);
        largest_tried = wanted;
    }
    return std::min(wanted, possible);
}

}  // namespace

constexpr std::string_view openmp_epilogue = R"(
#ifdef _OPENMP
int omp_get_max_threads(void);
void omp_set_num_threads(int);
const struct { int (*max_threads)(void); void (*set_threads)(int); } POLYC_openmp = {omp_get_max_threads, omp_set_num_threads};
#endif
)";

const OpenMp* openmp_of(const SharedLibrary& kernel) {
    const auto* openmp = static_cast<const OpenMp*>(kernel.look_up("POLYC_openmp"));
    if (openmp != nullptr)
        SharedLibrary(file_holding(reinterpret_cast<const void*>(openmp->set_threads))).keep_loaded();
    return openmp;
}

ThreadLimit::ThreadLimit(const OpenMp* openmp) : openmp_(openmp) {
    if (openmp == nullptr) return;
    const int wanted = openmp->max_threads();
    const int possible = possible_team(wanted);
    if (possible == wanted) return;
    openmp->set_threads(possible);
    setting_to_restore_ = wanted;
}

ThreadLimit::~ThreadLimit() {
    if (setting_to_restore_ != 0) openmp_->set_threads(setting_to_restore_);
}

}  // namespace polyc::runtime
