#pragma once

// Even copying or freeing an isl object writes to its context, so threads that shared one would have to take turns.
// Each outermost AnalysisBudget therefore has its own, and work outside any budget shares one more. A set stays in the
// context that made it, and keeps that alive. See ownership.h for how it is used elsewhere.

#include <isl/ctx.h>

#include <memory>
#include <mutex>

namespace polyc {

struct IslContext {
    IslContext();
    /// The one that this thread works in now.
    static const std::shared_ptr<IslContext>& current();

    std::unique_ptr<isl_ctx, decltype(&isl_ctx_free)> isl;
    /// Another thread takes it only to copy or to free a set.
    std::recursive_mutex mutex;
};

/// Holds a context's lock for one query, and gives that query a fresh quota of operations. While it lives, its thread
/// must not use or destroy a set of another context, or two threads could wait for each other.
class IslQuery {
  public:
    explicit IslQuery(IslContext& context = *IslContext::current());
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
    bool is_watched_;
};

template <auto Free>
struct Freer {
    template <class Object>
    void operator()(Object* object) const {
        Free(object);
    }
};

}  // namespace polyc
