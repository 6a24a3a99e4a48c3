#include "domain/context.h"

#include <isl/options.h>
#include <isl/version.h>
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <system_error>
#include <thread>

#include "domain/budget.h"
#include "domain/memo.h"
#include "domain/version.h"
#include "support/diagnostics.h"
#include "support/interruption.h"
#include "support/limits.h"

namespace polyc {

/// isl's count of operations is no clock, so a second thread interrupts a query that outlasts the budget, or that
/// the user no longer wants.
struct AnalysisBudget::Watchdog {
    std::mutex mutex;
    std::condition_variable wake;
    bool finished = false;
    int open_queries = 0;
    std::atomic<bool> expired = false;
    std::thread thread;
    const std::shared_ptr<IslContext> context = std::make_shared<IslContext>();
    Memo memo;  ///< Only for the thread that it watches.

    void watch(clockid_t clock, std::chrono::nanoseconds deadline, const StopFlag& stop);
};

namespace {

thread_local AnalysisBudget::Watchdog* active_watchdog = nullptr;

std::chrono::nanoseconds time_on(clockid_t clock) {
    timespec time = {};
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

[[noreturn]] void refuse_as_too_complex(const std::string& limit) {
    Refusal({}, cat("this is too complex to analyse: it takes more than the limit of {}", limit))
        .help("use fewer loops, alternatives and divisions in its domains, conditions and subscripts")
        .raise();
}

}  // namespace

std::string_view set_library_version() {
    return isl_version();
}

IslContext::IslContext() : isl(isl_ctx_alloc(), isl_ctx_free) {
    if (!isl) throw std::bad_alloc();
    isl_options_set_on_error(isl.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(isl.get(), limits::isl_operations_per_query);
}

const std::shared_ptr<IslContext>& IslContext::current() {
    if (active_watchdog != nullptr) return active_watchdog->context;
    // Never freed, since kernels in static storage may outlive any other static.
    static const auto* const common = new std::shared_ptr(std::make_shared<IslContext>());
    return *common;
}

void AnalysisBudget::Watchdog::watch(clockid_t clock, std::chrono::nanoseconds deadline, const StopFlag& stop) {
    std::unique_lock lock(mutex);
    while (time_on(clock) < deadline && stop == 0)
        if (wake.wait_for(lock, std::chrono::milliseconds(100), [&] { return finished; })) return;
    expired = true;
    if (open_queries > 0) isl_ctx_abort(context->isl.get());
}

AnalysisBudget::AnalysisBudget() {
    if (active_watchdog != nullptr) return;
    check_interruption();
    watchdog_ = std::make_unique<Watchdog>();
    // It counts this thread's own work, so that a busy machine or a wait for a lock refuses nothing.
    clockid_t clock = CLOCK_MONOTONIC;
    pthread_getcpuclockid(pthread_self(), &clock);
    try {
        watchdog_->thread = std::thread(&Watchdog::watch, watchdog_.get(), clock,
                                        time_on(clock) + limits::analysis_time, std::cref(stop_flag()));
    } catch (const std::system_error& error) {
        fail_environment(cat("cannot start a thread: {}", error.code().message()));
    }
    active_watchdog = watchdog_.get();
}

AnalysisBudget::~AnalysisBudget() {
    if (!watchdog_) return;
    active_watchdog = nullptr;
    {
        const std::lock_guard lock(watchdog_->mutex);
        watchdog_->finished = true;
    }
    watchdog_->wake.notify_one();
    watchdog_->thread.join();
}

Memo* Memo::active() {
    return active_watchdog == nullptr ? nullptr : &active_watchdog->memo;
}

void AnalysisBudget::check() {
    if (active_watchdog == nullptr || !active_watchdog->expired) return;
    check_interruption();
    refuse_as_too_complex(cat("{} seconds", limits::analysis_time.count()));
}

IslQuery::IslQuery(IslContext& context)
    : lock_(context.mutex),
      context_(context.isl.get()),
      is_watched_(active_watchdog != nullptr && active_watchdog->context.get() == &context) {
    isl_ctx_resume(context_);
    isl_ctx_reset_error(context_);
    isl_ctx_reset_operations(context_);
    if (!is_watched_) return;
    const std::lock_guard lock(active_watchdog->mutex);
    AnalysisBudget::check();
    ++active_watchdog->open_queries;
}

IslQuery::~IslQuery() {
    if (!is_watched_) return;
    const std::lock_guard lock(active_watchdog->mutex);
    --active_watchdog->open_queries;
}

void IslQuery::fail() const {
    AnalysisBudget::check();
    // An exhausted quota can surface as another error, but it also fails the next allocation.
    const isl_error error = isl_ctx_last_error(context_);
    const char* message = isl_ctx_last_error_msg(context_);
    void* probe = isl_malloc_or_die(context_, 1);
    const bool exhausted = probe == nullptr || error == isl_error_quota;
    free(probe);
    if (exhausted) refuse_as_too_complex(cat("{} set operations in one step", limits::isl_operations_per_query));
    if (error == isl_error_alloc) throw std::bad_alloc();
    fail_internal(cat("a set operation failed: {}", message != nullptr ? message : "no reason given"));
}

}  // namespace polyc
