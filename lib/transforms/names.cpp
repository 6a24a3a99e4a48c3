#include "parse/text/lexer.h"
#include "transforms/transforms.h"

namespace polyc {

Names::Names(const std::string& comma_separated) : names(split(comma_separated, ',')) {}
Names::Names(const char* comma_separated) : Names(std::string(comma_separated)) {}

InameTags::InameTags(const std::string& comma_separated) {
    for (const auto& entry : split(comma_separated, ',')) {
        const auto parts = split(entry, ':');
        if (parts.size() != 2) refuse({}, cat("expected INAME:TAG, not '{}'", entry));
        tags.emplace_back(parts[0], parts[1]);
    }
}
InameTags::InameTags(const char* comma_separated) : InameTags(std::string(comma_separated)) {}

std::string transforms::new_name(const ir::Kernel& kernel, const std::string& requested, const std::string& fallback) {
    if (requested.empty()) return kernel.fresh_name(fallback);
    if (!parse::is_identifier(requested)) refuse({}, cat("'{}' cannot be a name", requested));
    if (kernel.has_name(requested)) refuse({}, cat("the name '{}' is already in use", requested));
    return requested;
}

}  // namespace polyc
