#pragma once

// Where C text looks whether it has been asked to stop: often enough for Ctrl-C, and never in a hot loop.

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

enum class StopTest {
    None,           ///< The loop is short, or is light and walks an array, whose size then bounds its time.
    EachIteration,  ///< An iteration takes far longer than the test.
    EachStretch,    ///< After every `stretch_length` iterations.
};

constexpr std::int64_t stretch_length = std::int64_t{1} << 14;

StopTest stop_test_for(const For& loop, const ir::Ranges& ranges);

}  // namespace polyc::codegen
