#include "runtime/system/shared_library.h"

#include <dlfcn.h>

#include "support/diagnostics.h"

namespace polyc::runtime {

SharedLibrary::SharedLibrary(std::string file)
    : file_(std::move(file)), handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL), Closer{.closes = true}) {
    if (handle_) return;
    const char* reason = dlerror();
    error_ = reason != nullptr ? reason : file_;
}

void SharedLibrary::Closer::operator()(void* handle) const {
    if (closes) dlclose(handle);
}

void* SharedLibrary::look_up(const char* name) const {
    return dlsym(handle_.get(), name);
}

void* SharedLibrary::find(const char* name) const {
    void* symbol = look_up(name);
    if (symbol == nullptr)
        fail_environment(cat("{} has no function {}: it is too old, or the wrong file", file_, name));
    return symbol;
}

std::string file_holding(const void* address) {
    Dl_info info{};
    return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

}  // namespace polyc::runtime
