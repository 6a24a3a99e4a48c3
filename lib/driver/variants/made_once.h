#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace polyc::driver {

/// Values that take long to make, by their keys. A thread waits only for one that is making the very value it wants.
template <class Value>
class MadeOnce {
  public:
    /// The value lasts as long as this object. If `make` throws, the next thread to ask tries again.
    template <class Make>
    const Value& find_or(const std::string& key, const Make& make) {
        Entry& entry = entry_for(key);
        const std::lock_guard making(entry.mutex);
        if (!entry.value) {
            entry.value.emplace(make());
            ++count_;
        }
        return *entry.value;
    }

    std::size_t count() const { return count_; }

  private:
    struct Entry {
        std::mutex mutex;
        std::optional<Value> value;
    };

    Entry& entry_for(const std::string& key) {
        const std::lock_guard lock(mutex_);
        return entries_[key];
    }

    std::mutex mutex_;
    std::unordered_map<std::string, Entry> entries_;
    std::atomic<std::size_t> count_ = 0;
};

}  // namespace polyc::driver
