#pragma once

// Lets a call that is like an earlier one skip all but its launch.

#include <shared_mutex>
#include <unordered_map>

#include "driver/calls/backend.h"

namespace polyc::driver {

/// The scalar arguments whose values can shape no code, such as a time step.
NameSet free_scalars(const ir::Kernel& kernel, const std::vector<parse::ScheduleSyntax>& schedules);

/// Equal for calls that differ only in their addresses, at equal alignments and on like GPUs, and in their free
/// scalars. It is written on the stack, since a string would take longer than the rest of a warm call.
class CallKey {
  public:
    CallKey(const Arguments& arguments, const TypeNames& types, const Backend& backend, const NameSet& free);

    std::string_view text() const { return size_ <= start_.size() ? std::string_view(start_.data(), size_) : whole_; }

  private:
    void append(const void* data, std::size_t size);
    template <class... Values>
    void add(const Values&... values);
    template <class List>
    void add_list(const List& list);

    std::array<char, 1024> start_;
    std::string whole_;  ///< Once `start_` is too short.
    std::size_t size_ = 0;
};

/// It has a lock of its own, so that a warm call never waits for another thread's compile.
template <class Value>
class CallCache {
  public:
    template <class Make>
    std::shared_ptr<const Value> find_or(const CallKey& key, const Make& make) {
        {
            const std::shared_lock lock(mutex_);
            if (const auto known = values_.find(key.text()); known != values_.end()) return known->second;
        }
        std::shared_ptr<const Value> value = make();
        const std::lock_guard lock(mutex_);
        if (values_.size() >= most_values) values_.clear();
        values_.emplace(key.text(), value);
        return value;
    }

  private:
    static constexpr std::size_t most_values = 4096;
    struct Hash : std::hash<std::string_view> {
        using is_transparent = void;  // NOLINT(readability-identifier-naming)
    };

    std::shared_mutex mutex_;
    std::unordered_map<std::string, std::shared_ptr<const Value>, Hash, std::equal_to<>> values_;
};

}  // namespace polyc::driver
