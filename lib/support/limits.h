#pragma once

// Every limit on users' input but the hardware's, which are in target/target.h. docs/guarantees.md lists them.

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace polyc::limits {

constexpr std::size_t file_bytes = 8 << 20;
constexpr std::size_t file_tokens = 1'000'000;
/// Of inames or parameters, of an array's axes, and of what a `with` block hands down.
constexpr std::size_t list_length = 256;
/// Of one kernel.
constexpr std::size_t domains = 1000;
/// Of one `if`, with its `elif`s.
constexpr std::size_t branches = 1000;
/// Of brackets and of blocks.
constexpr int nesting = 100;
/// Of an expression's tree, in which a sum of n terms is n deep.
constexpr std::uint32_t expression_depth = 1200;
/// In nodes, after rules are expanded.
constexpr std::uint32_t expression_size = 200'000;
constexpr std::size_t instructions = 20'000;
constexpr std::size_t loops_around_an_instruction = 48;
/// Statements of one launch, counting each copy that unrolling and slabs make.
constexpr std::int64_t unrolled_statements = 65'536;
constexpr unsigned long isl_operations_per_query = 500'000;
constexpr std::chrono::seconds analysis_time{20};

}  // namespace polyc::limits
