#pragma once

// The one isl context. Even copying or freeing an isl object writes to it, so all of that happens under its lock.

#include <isl/ctx.h>

#include <mutex>

namespace polyc {

std::recursive_mutex& isl_mutex();

/// Holds the lock for one query, and gives that query a fresh quota of operations.
class IslQuery {
  public:
    IslQuery();
    ~IslQuery();
    IslQuery(const IslQuery&) = delete;
    IslQuery& operator=(const IslQuery&) = delete;

    isl_ctx* context() const { return context_; }
    /// Throws the cause of a failed call.
    [[noreturn]] void fail() const;

    template <class Object>
    Object* checked(Object* result) const {
        if (result == nullptr) fail();
        return result;
    }
    bool checked(isl_bool result) const {
        if (result == isl_bool_error) fail();
        return result == isl_bool_true;
    }

  private:
    std::lock_guard<std::recursive_mutex> lock_;
    isl_ctx* context_;
};

}  // namespace polyc
