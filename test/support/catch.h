#pragma once

// Catch2 v2 or v3, whichever the build found. Tests that need a GPU carry the tag "[.gpu]".

#if POLYC_CATCH_VERSION >= 3
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

#if POLYC_CATCH_VERSION >= 3
using Catch::Approx;
#endif

/// Matches a string that has `part` in it: `CHECK_THROWS_WITH(work(), has_text("part"))`.
inline auto has_text(const std::string& part) {
#if POLYC_CATCH_VERSION >= 3
    return Catch::Matchers::ContainsSubstring(part);
#else
    return Catch::Matchers::Contains(part);
#endif
}
