#pragma once

// What the driver needs to know of a device. Each file of devices/ fills one in.

#include "driver/calls/call.h"

namespace polyc::driver {

struct Backend {
    Device device;
    std::string_view name;
    /// Whose schedules and code it takes. With none, it takes a schedule for any target.
    Target (*target)() = nullptr;
    /// It takes arrays in GPU memory, copies the others there, and only queues its work.
    bool is_gpu = false;
    /// Whether `Device::Auto` may stand for it. Null for never.
    bool (*suits)(const Arguments& arguments) = nullptr;
    /// For a device with several kinds of hardware: a quick number for the kind that a call would run on, and what a
    /// schedule has to know of that kind.
    int (*hardware_kind)(const Arguments& arguments) = nullptr;
    void (*describe_hardware)(const Arguments& arguments, Binding& binding) = nullptr;
    std::shared_ptr<const PreparedCall> (*prepare)(const CallRequest& request) = nullptr;
};

/// With the target of that device, if it has one.
Binding bind_on(const Backend& backend, const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types);

/// The schedule that a call gets on that device.
Choice choose_on(const Backend& backend, Variants& variants, Binding binding);

std::shared_ptr<const PreparedCall> prepare_call(const Backend& backend, Variants& variants, const Arguments& arguments,
                                                 const TypeNames& types);

}  // namespace polyc::driver
