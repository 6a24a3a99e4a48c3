#pragma once

/// A rough CPU. Times are in microseconds.
namespace polyc::autoschedule::cpu {

constexpr double cores = 8;
constexpr double call_time = 0.05;
constexpr double fork_time = 3;
constexpr double access_time = 0.0005;
constexpr double scattered_access_time = 0.004;
/// Of a multiplication and an addition, in registers.
constexpr double arithmetic_time = 0.0002;

}  // namespace polyc::autoschedule::cpu
