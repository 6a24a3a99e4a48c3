#pragma once

// The library warns on any thread and without the GIL, so its warnings wait here until a call returns to Python.

namespace polyc::python {

void collect_warnings();
/// Each becomes a KernelWarning.
void issue_collected_warnings();

}  // namespace polyc::python
