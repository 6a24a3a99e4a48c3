#pragma once

// The `emu` device: runs CUDA text on the CPU, more strictly than a GPU does.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/launch.h"

namespace polyc::runtime {

/// Whether there is a host compiler.
bool emulator_available();

/// Safe to use from several threads.
class EmulatedModule {
  public:
    /// Builds the text with the host compiler.
    EmulatedModule(const std::string& source, std::vector<EntryPoint> entries);
    ~EmulatedModule();

    /// Runs to the end. `buffers` is all the memory that the arguments point to.
    void launch(const Launch& launch, std::span<const Buffer> buffers) const;

  private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace polyc::runtime
