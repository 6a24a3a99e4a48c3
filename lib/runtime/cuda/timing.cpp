#include "runtime/cuda/timing.h"

#include <memory>

#include "runtime/cuda/driver.h"

namespace polyc::runtime {
namespace {

using driver::api;

template <class Object>
using Owned = std::unique_ptr<Object, driver::Result (*)(Object*)>;

Owned<driver::OpaqueReplay> capture(const std::function<void()>& work, void* stream) {
    const auto end = [&](driver::Result& result) {
        driver::Graph graph = nullptr;
        result = api().end_capture.unchecked(stream, &graph);
        return Owned<driver::OpaqueGraph>(graph, api().destroy_graph.unchecked);
    };
    driver::Result result = {};
    api().begin_capture(stream, driver::CaptureMode::Relaxed);
    try {
        work();
    } catch (...) {
        end(result);
        throw;
    }
    const auto graph = end(result);
    api().end_capture.check(result);
    driver::Replay replay = nullptr;
    api().instantiate_graph(&replay, graph.get(), 0);
    return {replay, api().destroy_replay.unchecked};
}

Owned<driver::OpaqueEvent> record_event(void* stream) {
    driver::Event event = nullptr;
    api().create_event(&event, 0);
    Owned<driver::OpaqueEvent> owned(event, api().destroy_event.unchecked);
    api().record_event(event, stream);
    return owned;
}

}  // namespace

TimedStream::TimedStream() {
    constexpr unsigned non_blocking = 1;
    api().create_stream(&handle_, non_blocking);
}

TimedStream::~TimedStream() {
    // This fails only after a kernel's fault, which has been reported.
    api().destroy_stream.unchecked(handle_);
}

std::vector<double> TimedStream::time_replays(const std::function<void()>& work, std::size_t count,
                                              const std::function<void()>& between) const {
    const auto replay = capture(work, handle_);
    // All are queued before any is waited for, so that the GPU does not idle between an event and its replay.
    std::vector<Owned<driver::OpaqueEvent>> events;
    for (std::size_t i = 0; i < count; ++i) {
        if (between) between();
        events.push_back(record_event(handle_));
        api().launch_graph(replay.get(), handle_);
        events.push_back(record_event(handle_));
    }
    api().synchronize(handle_);
    std::vector<double> times(count);
    for (std::size_t i = 0; i < count; ++i) {
        float milliseconds = 0;
        api().elapsed_time(&milliseconds, events[2 * i].get(), events[2 * i + 1].get());
        times[i] = 1e3 * milliseconds;
    }
    return times;
}

void copy_on_device(void* target, const void* source, std::size_t bytes, void* stream) {
    if (bytes > 0) api().copy_on_device(driver::address_of(target), driver::address_of(source), bytes, stream);
}

}  // namespace polyc::runtime
