// Any bytes must be read or refused, and what is read must survive being written and read again.

#include <polyc/error.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "files/npy.h"

namespace {

using polyc::cli::HostArray;

std::optional<HostArray> read_or_refuse(const std::string& bytes) {
    std::istringstream stream(bytes);
    try {
        return polyc::cli::read_npy(stream, "fuzz.npy", "a").array;
    } catch (const polyc::Error& error) {
        if (error.kind() != polyc::Error::Kind::Refused) std::abort();
        return std::nullopt;
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const auto array = read_or_refuse(std::string(data, data + size));
    if (!array) return 0;
    const auto bytes = array->bytes();
    const auto again = read_or_refuse(polyc::cli::npy_header(*array) + std::string(bytes.begin(), bytes.end()));
    if (!again || again->type() != array->type() || again->shape() != array->shape() ||
        !std::equal(bytes.begin(), bytes.end(), again->bytes().begin()))
        std::abort();
    return 0;
}
