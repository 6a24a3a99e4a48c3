#include "files/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "failure.h"
#include "support/containers.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::cli {
namespace {

using Json = nlohmann::json;
using LengthBytes = std::array<char, sizeof(std::uint64_t)>;

constexpr std::string_view metadata_key = "__metadata__";
/// Enough for 100,000 tensors. Parsed, a header can take 70 times its length.
constexpr std::uint64_t longest_header = 16 << 20;
constexpr std::uint64_t longest_index = 64 << 20;
constexpr std::size_t highest_rank = 64;

/// What is wrong with a file. `read_safetensor` adds whose file it is.
struct Unreadable : std::runtime_error {
    explicit Unreadable(const std::string& problem, std::string advice = "")
        : std::runtime_error(problem), help(std::move(advice)) {}
    std::string help;
};

struct Entry {
    std::string dtype;
    Shape shape;
    std::int64_t begin = 0;  ///< In bytes from the end of the header, as is `end`.
    std::int64_t end = 0;
};

using Entries = std::map<std::string, Entry>;

std::string read_header_text(std::istream& stream, std::uint64_t file_size) {
    if (file_size == 0) throw Unreadable("it is empty");
    LengthBytes length_bytes = {};
    if (!stream.read(length_bytes.data(), length_bytes.size())) throw Unreadable("it is truncated inside its header");
    if (stream.peek() != '{' && !stream.eof()) throw Unreadable("it is not a safetensors file");
    const auto length = std::bit_cast<std::uint64_t>(length_bytes);
    if (length > longest_header)
        throw Unreadable(cat("its header claims {} bytes; polyc reads up to {}", length, longest_header));
    std::string text(length, '\0');
    if (!stream.read(text.data(), std::ssize(text))) throw Unreadable("it is truncated inside its header");
    return text;
}

/// Absent unless `field` is a list of integers from 0 up.
std::optional<std::vector<std::int64_t>> parse_sizes(const Json& description, const char* field) {
    const auto list = description.find(field);
    if (list == description.end() || !list->is_array()) return std::nullopt;
    std::vector<std::int64_t> sizes;
    for (const Json& size : *list) {
        if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0) return std::nullopt;
        sizes.push_back(size.get<std::int64_t>());
    }
    return sizes;
}

Entry parse_entry(const std::string& key, const Json& description) {
    const auto damaged = [&](const char* field) {
        return Unreadable(cat("the tensor '{}' has no valid {}", key, field));
    };
    const auto dtype = description.find("dtype");
    if (dtype == description.end() || !dtype->is_string()) throw damaged("dtype");
    const auto shape = parse_sizes(description, "shape");
    if (!shape || shape->size() > highest_rank) throw damaged("shape");
    const auto offsets = parse_sizes(description, "data_offsets");
    if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) throw damaged("data_offsets");
    return {dtype->get<std::string>(), *shape, offsets->front(), offsets->back()};
}

Entries parse_header(const std::string& text) {
    const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!header.is_object()) throw Unreadable("its header is not valid JSON");
    Entries entries;
    for (const auto& item : header.items())
        if (item.key() != metadata_key) entries.emplace(item.key(), parse_entry(item.key(), item.value()));
    return entries;
}

/// The format has no checksum, so this is what exposes a wrong offset or a wrong length of the header.
void require_tensors_to_tile_the_data(const Entries& entries, std::int64_t data_size) {
    std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> ranges;
    for (const auto& [key, entry] : entries) ranges.emplace_back(entry.begin, entry.end, key);
    std::sort(ranges.begin(), ranges.end());
    std::int64_t covered = 0;
    for (const auto& [begin, end, key] : ranges) {
        if (begin < covered) throw Unreadable(cat("the tensor '{}' overlaps another", key));
        if (begin > covered) throw Unreadable(cat("there is a gap before the tensor '{}'", key));
        covered = end;
    }
    if (covered != data_size)
        throw Unreadable(cat("it is {}: its tensors take {} bytes, and {} are there",
                             covered > data_size ? "truncated" : "too long", covered, data_size));
}

std::string advice_for_missing(const std::string& key, std::vector<std::string> present) {
    constexpr std::size_t most_shown = 8;
    if (const auto meant = closest_name(key, present)) return cat("did you mean '{}'?", *meant);
    const std::size_t count = present.size();
    present.resize(std::min(count, most_shown));
    return cat("add :KEY to the file's name; its keys are: {}{}", join(present),
               count > most_shown ? cat(" and {} more", count - most_shown) : "");
}

template <class ByKey>
const typename ByKey::value_type& choose(const ByKey& entries, const std::optional<std::string>& key,
                                         const std::string& argument) {
    if (entries.empty()) throw Unreadable("it holds no tensors");
    if (!key && entries.size() == 1) return *entries.begin();
    const std::string wanted = key.value_or(argument);
    const auto found = entries.find(wanted);
    if (found == entries.end())
        throw Unreadable(cat("it has no tensor '{}'", wanted), advice_for_missing(wanted, keys(entries)));
    return *found;
}

/// The width of an element, for the format's types that polyc lacks.
std::optional<std::int64_t> foreign_bits(const std::string& dtype) {
    if (dtype.starts_with("F8_")) return 8;
    if (dtype.starts_with("F6_")) return 6;
    if (dtype == "F4") return 4;
    return dtype == "C64" ? std::optional(64) : std::nullopt;
}

/// Rows stay rows if each ends on a byte.
Shape shape_in_bytes(const std::string& key, Shape shape, std::int64_t count, std::int64_t bits) {
    if (shape.empty() || shape.back() % 8 * bits % 8 != 0) shape = {count};
    const std::int64_t length = shape.back();
    if (length % 8 * bits % 8 != 0) throw Unreadable(cat("the tensor '{}' ends inside a byte", key));
    shape.back() = length / 8 * bits + length % 8 * bits / 8;
    return shape;
}

std::pair<Type, Shape> type_and_shape(const std::string& key, const Entry& entry, bool takes_bytes,
                                      const std::string& argument) {
    const auto count = count_elements(entry.shape);
    if (!count) throw Unreadable(cat("the tensor '{}' has the impossible shape ({})", key, join(entry.shape)));
    if (const auto type = find_type(&TypeFacts::safetensors, entry.dtype); type && !entry.dtype.empty())
        return {*type, entry.shape};
    const auto bits = foreign_bits(entry.dtype);
    if (!bits || !takes_bytes)
        throw Unreadable(cat("the tensor '{}' is {}, which is not one of polyc's types", key, entry.dtype),
                         bits ? cat("to take its bytes as u8, add --bytes {}", argument) : "");
    return {Type::U8, shape_in_bytes(key, entry.shape, static_cast<std::int64_t>(*count), *bits)};
}

HostArray read_tensor(std::istream& data, std::uint64_t file_size, const ArrayFile& file, const std::string& argument) {
    const Entries entries = parse_header(read_header_text(data, file_size));
    require_tensors_to_tile_the_data(entries, static_cast<std::int64_t>(file_size) - data.tellg());
    const auto& [key, entry] = choose(entries, file.key, argument);
    const auto [type, shape] = type_and_shape(key, entry, file.is_read_as_bytes, argument);
    const std::uint64_t size = count_elements(shape).value_or(SIZE_MAX / widest_cell_bytes()) * size_of(type);
    if (std::cmp_not_equal(size, entry.end - entry.begin))
        throw Unreadable(cat("the tensor '{}' is {}, which takes {} bytes, but its offsets span {}", key,
                             describe(type, shape), size, entry.end - entry.begin));

    HostArray array(argument, type, shape);
    if (!data.seekg(entry.begin, std::ios::cur).read(array.bytes().data(), entry.end - entry.begin))
        throw Unreadable("it is truncated");
    if (type == Type::Bool)
        for (char& byte : array.bytes()) byte = static_cast<char>(byte != 0);
    return array;
}

/// Returns `read(stream, file_size)`, and refuses in the name of the file what that finds `Unreadable`.
template <class Read>
auto with_open_file(const std::string& file, const std::string& argument, Read read) {
    const std::string action = cat("read '{}' from this file", argument);
    std::error_code error;
    const std::uint64_t file_size = std::filesystem::file_size(file, error);
    if (error == std::errc::not_supported) refuse_file(file, cat("cannot {}: it is a pipe or a device", action));
    if (error) fail_on_file(file, action, error.value());
    std::ifstream stream(file, std::ios::binary);
    if (!stream) fail_on_file(file, action, errno);
    try {
        return read(stream, file_size);
    } catch (const Unreadable& problem) {
        refuse_file(file, cat("cannot {}: {}", action, problem.what()), problem.help);
    }
}

/// The path of each tensor's shard.
std::map<std::string, std::string> parse_index(std::istream& stream, std::uint64_t file_size, const std::string& file) {
    if (file_size > longest_index)
        throw Unreadable(cat("it has {} bytes; polyc reads an index of up to {}", file_size, longest_index));
    const Json index = Json::parse(stream, nullptr, /*allow_exceptions=*/false);
    if (!index.is_object()) throw Unreadable("it is not a valid JSON object");
    const auto weight_map = index.find("weight_map");
    if (weight_map == index.end() || !weight_map->is_object()) throw Unreadable("it has no valid weight_map");
    std::map<std::string, std::string> shards;
    for (const auto& item : weight_map->items()) {
        // A checkpoint that was downloaded must not be able to name the user's other files.
        const std::filesystem::path shard = item.value().is_string() ? item.value().get<std::string>() : "";
        if (shard.empty() || shard.is_absolute() || std::find(shard.begin(), shard.end(), "..") != shard.end())
            throw Unreadable(cat("the shard of '{}' is not a file in the index's folder", item.key()));
        shards[item.key()] = std::filesystem::path(file).parent_path() / shard;
    }
    return shards;
}

ArrayFile find_shard(const ArrayFile& index, const std::string& argument) {
    return with_open_file(index.path, argument, [&](std::istream& stream, std::uint64_t file_size) {
        const auto shards = parse_index(stream, file_size, index.path);
        const auto& [key, path] = choose(shards, index.key, argument);
        return ArrayFile{path, ArrayFile::Format::Safetensors, key, index.is_read_as_bytes};
    });
}

}  // namespace

HostArray read_safetensor(const ArrayFile& file, const std::string& argument) {
    const ArrayFile shard = file.format == ArrayFile::Format::SafetensorsIndex ? find_shard(file, argument) : file;
    return with_open_file(shard.path, argument, [&](std::istream& stream, std::uint64_t file_size) {
        return read_tensor(stream, file_size, shard, argument);
    });
}

std::set<std::string> files_of_checkpoint(const ArrayFile& file, const std::string& argument) {
    std::set<std::string> paths = {file.path};
    if (file.format == ArrayFile::Format::SafetensorsIndex)
        with_open_file(file.path, argument, [&](std::istream& stream, std::uint64_t file_size) {
            for (const auto& entry : parse_index(stream, file_size, file.path)) paths.insert(entry.second);
        });
    return paths;
}

OutputFile safetensors_file(const std::string& path, const TensorsByKey& tensors) {
    // With the widest types first, each tensor is aligned for readers that map the file.
    std::vector<std::pair<std::string, const HostArray*>> ordered(tensors.begin(), tensors.end());
    std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
        return size_of(a.second->type()) > size_of(b.second->type());
    });

    OutputFile file = {.path = path};
    Json header;
    std::size_t offset = 0;
    for (const auto& [key, array] : ordered) {
        if (key == metadata_key) refuse_file(path, cat("the format reserves the key '{}'", key));
        if (facts_of(array->type()).safetensors.empty())
            refuse_file(path, cat("'{}' is {}, which safetensors lacks", key, type_name(array->type())),
                        "write it to a .npy file");
        header[key] = {{"dtype", facts_of(array->type()).safetensors},
                       {"shape", array->shape()},
                       {"data_offsets", {offset, offset + array->bytes().size()}}};
        offset += array->bytes().size();
        file.body.push_back(array->bytes());
    }

    std::string text;
    try {
        text = header.dump();
    } catch (const Json::type_error&) {
        refuse_file(path, "a tensor's key must be UTF-8");
    }
    text.append((8 - text.size() % 8) % 8, ' ');
    const auto length_bytes = std::bit_cast<LengthBytes>(std::uint64_t{text.size()});
    file.head = std::string(length_bytes.begin(), length_bytes.end()) + text;
    return file;
}

}  // namespace polyc::cli
