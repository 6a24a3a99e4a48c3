#include "files/npy.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>

#include "failure.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;
constexpr std::size_t highest_rank = 64;

/// What is wrong with a file. `read_npy` adds whose file it is.
struct Malformed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Header {
    Type type = Type::F32;
    bool is_untyped = false;
    bool is_big_endian = false;
    bool is_fortran_order = false;
    Shape shape;
};

/// Reads the Python dictionary `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
  public:
    explicit HeaderParser(std::string_view text) : rest_(text) {}

    Header parse() {
        std::set<std::string_view> keys;
        expect("{");
        while (!accept("}")) {
            const std::string_view key = quoted();
            expect(":");
            if (!keys.insert(key).second) damaged();
            parse_value(key);
            if (!accept(",") && !rest_.starts_with('}')) damaged();
        }
        skip_spaces();
        if (keys.size() != 3 || !rest_.empty()) damaged();
        return header_;
    }

  private:
    [[noreturn]] static void damaged() { throw Malformed("its header is damaged"); }

    void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

    bool accept(std::string_view token) {
        skip_spaces();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!accept(token)) damaged();
    }

    std::string_view quoted() {
        const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
        const std::size_t end = rest_.find(quote);
        if (quote == '\0' || end == std::string_view::npos) damaged();
        const std::string_view text = rest_.substr(0, end);
        rest_.remove_prefix(end + 1);
        return text;
    }

    void parse_value(std::string_view key) {
        if (key == "descr") {
            parse_element_type();
        } else if (key == "shape") {
            parse_shape();
        } else if (key == "fortran_order") {
            header_.is_fortran_order = accept("True");
            if (!header_.is_fortran_order) expect("False");
        } else {
            damaged();
        }
    }

    void parse_element_type() {
        if (accept("[") || accept("(")) throw Malformed("it holds a structured array, not plain numbers");
        const std::string_view description = quoted();
        std::string_view code = description;
        header_.is_big_endian = code.starts_with('>');
        if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
        if (code.starts_with('O')) throw Malformed("it holds Python objects, not plain numbers");
        // ml_dtypes saves its floats as raw bytes, and one of them as "f1".
        header_.is_untyped = code.starts_with('V') || code == "f1";
        const auto type =
            find_type(&TypeFacts::npy, header_.is_untyped ? cat("u{}", code.substr(1)) : std::string(code));
        if (!type || (header_.is_untyped && size_of(*type) > 2))
            throw Malformed(cat("its element type '{}' is not one of polyc's", description.substr(0, 40)));
        header_.type = *type;
    }

    void parse_shape() {
        expect("(");
        while (!accept(")")) {
            std::int64_t extent = 0;
            const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
            if (error == std::errc::result_out_of_range) throw Malformed("its shape is impossible");
            if (error != std::errc()) damaged();
            rest_.remove_prefix(end - rest_.data());
            accept("L");  // Python 2 wrote long integers so.
            header_.shape.push_back(extent);
            if (header_.shape.size() > highest_rank)
                throw Malformed(cat("its shape has more than {} axes", highest_rank));
            if (!accept(",") && !rest_.starts_with(')')) damaged();
        }
    }

    std::string_view rest_;
    Header header_;
};

std::size_t read_some(std::istream& stream, std::span<char> buffer) {
    stream.read(buffer.data(), static_cast<std::streamsize>(buffer.size()));
    return static_cast<std::size_t>(stream.gcount());
}

std::string read_header_bytes(std::istream& stream, std::size_t count) {
    std::string bytes(count, '\0');
    if (read_some(stream, bytes) != count) throw Malformed("it is truncated inside its header");
    return bytes;
}

Header read_header(std::istream& stream) {
    std::string start(magic.size(), '\0');
    start.resize(read_some(stream, start));
    if (start.empty()) throw Malformed("it is empty");
    if (start.starts_with("PK")) throw Malformed("it is a .npz archive, not a .npy file");
    if (!magic.starts_with(start)) throw Malformed("it is not a .npy file");

    const int version = static_cast<unsigned char>(read_header_bytes(stream, 2)[0]);
    if (version < 1 || version > 3) throw Malformed(cat("its format is version {}; polyc reads 1 to 3", version));
    const std::string length_bytes = read_header_bytes(stream, version == 1 ? 2 : 4);
    std::size_t length = 0;
    for (std::size_t i = 0; i < length_bytes.size(); ++i)
        length |= std::size_t{static_cast<unsigned char>(length_bytes[i])} << (8 * i);
    if (length > longest_header) throw Malformed("its header is damaged");
    const std::string text = read_header_bytes(stream, length);
    return HeaderParser(text).parse();
}

/// Absent for a pipe.
std::optional<std::size_t> bytes_left(std::istream& stream) {
    const auto here = stream.tellg();
    if (here < 0) return std::nullopt;
    const auto end = stream.seekg(0, std::ios::end).tellg();
    stream.clear();
    stream.seekg(here);
    return end < here ? std::nullopt : std::optional(static_cast<std::size_t>(end - here));
}

HostArray from_fortran_order(const HostArray& source, const std::string& argument) {
    HostArray result(argument, source.type(), source.shape());
    const Shape& shape = source.shape();
    const std::size_t width = size_of(source.type());
    Shape source_strides(shape.size(), static_cast<std::int64_t>(width));
    for (std::size_t axis = 1; axis < shape.size(); ++axis)
        source_strides[axis] = source_strides[axis - 1] * shape[axis - 1];

    const char* from = source.bytes().data();
    char* to = result.bytes().data();
    Shape index(shape.size(), 0);
    std::int64_t offset = 0;
    for (std::size_t element = 0; element < result.size(); ++element) {
        std::copy_n(from + offset, width, to + element * width);
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            offset += source_strides[axis];
            if (++index[axis] < shape[axis]) break;
            offset -= source_strides[axis] * shape[axis];
            index[axis] = 0;
        }
    }
    return result;
}

NpyContents read_contents(std::istream& stream, const std::string& argument) {
    const Header header = read_header(stream);
    const auto count = count_elements(header.shape);
    if (!count) throw Malformed(cat("its shape ({}) is impossible", join(header.shape)));
    const std::size_t width = size_of(header.type);
    const auto require_data = [&](std::size_t present) {
        if (present < *count * width)
            throw Malformed(cat("it is truncated: {} takes {} bytes, and {} are there",
                                describe(header.type, header.shape), *count * width, present));
    };
    // Before allocating, so that a header that lies costs no memory.
    if (const auto left = bytes_left(stream)) require_data(*left);

    HostArray array(argument, header.type, header.shape);
    const std::span<char> bytes = array.bytes();
    require_data(read_some(stream, bytes));
    if (const std::size_t part = width / array.parts(); header.is_big_endian)
        for (std::size_t at = 0; at < bytes.size(); at += part) std::reverse(&bytes[at], &bytes[at] + part);
    if (header.type == Type::Bool)
        for (char& byte : bytes) byte = static_cast<char>(byte != 0);
    if (header.is_fortran_order && header.shape.size() > 1) array = from_fortran_order(array, argument);
    return {std::move(array), header.is_untyped};
}

}  // namespace

NpyContents read_npy(std::istream& stream, const std::string& file, const std::string& argument) {
    try {
        return read_contents(stream, argument);
    } catch (const Malformed& problem) {
        refuse_file(file, cat("cannot read '{}' from this file: {}", argument, problem.what()));
    }
}

NpyContents read_npy_file(const std::string& file, const std::string& argument) {
    const std::string action = cat("read '{}' from this file", argument);
    if (std::error_code unknown; std::filesystem::is_directory(file, unknown)) fail_on_file(file, action, EISDIR);
    std::ifstream stream(file, std::ios::binary);
    if (!stream) fail_on_file(file, action, errno);
    return read_npy(stream, file, argument);
}

std::string npy_header(const HostArray& array) {
    std::string dictionary =
        cat("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(array.type()) == 1 ? '|' : '<',
            facts_of(array.type()).npy, join(array.shape()), array.shape().size() == 1 ? "," : "");
    // The data starts at a multiple of 64 bytes: after the magic, the version, the length and a last newline.
    const std::size_t unpadded = magic.size() + 4 + dictionary.size() + 1;
    dictionary += std::string((64 - unpadded % 64) % 64, ' ') + '\n';
    const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size() & 0xffU),
                                            static_cast<char>(dictionary.size() >> 8U)};
    return std::string(magic) + version_and_length + dictionary;
}

}  // namespace polyc::cli
