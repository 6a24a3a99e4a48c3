#pragma once

namespace polyc::runtime {

/// While any lives, a SIGINT, SIGTERM or SIGHUP that would end the process is put off, so that temporary files can be
/// removed first. The last one to go lets it end the process. A second signal does not wait, and a host's own handlers
/// are left alone.
class DeferredSignals {
  public:
    DeferredSignals();
    ~DeferredSignals();
    DeferredSignals(const DeferredSignals&) = delete;
    DeferredSignals& operator=(const DeferredSignals&) = delete;

    static bool is_one_waiting();
};

}  // namespace polyc::runtime
