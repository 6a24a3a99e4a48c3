#pragma once

#include <memory>
#include <string>

namespace polyc::runtime {

/// A library opened with dlopen, and closed with this object.
class SharedLibrary {
  public:
    /// `file` is a path, or a name for the loader to search. If it does not load, the result is false.
    explicit SharedLibrary(std::string file);

    explicit operator bool() const { return handle_ != nullptr; }
    /// The loader's reason for not loading it.
    const std::string& error() const { return error_; }

    /// Points `function` at a symbol, which must exist.
    template <class Function>
    void bind(Function*& function, const char* name) const {
        function = reinterpret_cast<Function*>(find(name));
    }

    /// A symbol of the library or of one that it needs. Null if there is none.
    void* look_up(const char* name) const;

    /// Leaves the library loaded for the rest of the process.
    void keep_loaded() { handle_.get_deleter().closes = false; }

  private:
    struct Closer {
        bool closes;
        void operator()(void* handle) const;
    };

    void* find(const char* name) const;

    std::string file_;
    std::unique_ptr<void, Closer> handle_;
    std::string error_;
};

/// The library or program that has this address. Empty if none has.
std::string file_holding(const void* address);

}  // namespace polyc::runtime
