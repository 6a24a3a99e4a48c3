#include "driver/launch/compiled_cache.h"

#include "domain/version.h"
#include "runtime/system/build_id.h"
#include "runtime/system/disk_cache.h"

namespace polyc::driver {
namespace {

// Only the build that wrote an entry reads it, so values are stored as they are in memory. Each struct is taken apart
// by a structured binding, which stops compiling when it gains a member.

template <class Archive>
void transfer(Archive& archive, runtime::EntryPoint& entry) {
    auto& [name, block, dynamic_shared_bytes, may_start_early, has_group_products] = entry;
    archive(name, block, dynamic_shared_bytes, may_start_early, has_group_products);
}

template <class Archive>
void transfer(Archive& archive, Parameter& parameter) {
    auto& [name, type, passed_type, is_array, is_temporary, is_written, is_promised_distinct, cells, workspace_bytes] =
        parameter;
    archive(name, type, passed_type, is_array, is_temporary, is_written, is_promised_distinct, cells, workspace_bytes);
}

template <class Archive>
void transfer(Archive& archive, CompiledMap& map) {
    auto& [array, extents, strides, box, is_swizzled] = map;
    archive(array, extents, strides, box, is_swizzled);
}

template <class Archive>
void transfer(Archive& archive, CompiledFunction& function) {
    auto& [entry, grid, host_inames, tensor_maps, shared_bytes, largest_shared, largest_shared_bytes] = function;
    archive(entry, grid, host_inames, tensor_maps, shared_bytes, largest_shared, largest_shared_bytes);
}

template <class Archive>
void transfer(Archive& archive, codegen::HostStep& step) {
    auto& [function, iname, low, high, body] = step;
    archive(function, iname, low, high, body);
}

template <class Archive>
void transfer(Archive& archive, Compiled& compiled) {
    auto& [text, parameters, functions, steps, is_wide, width_conditions] = compiled;
    archive(text, parameters, functions, steps, is_wide, width_conditions);
}

/// Moves values to bytes or back, so that the two directions cannot disagree.
template <bool reads>
class Archive {
  public:
    explicit Archive(std::string& bytes) : bytes_(bytes) {}

    template <class... Values>
    void operator()(Values&... values) {
        (one(values), ...);
    }

  private:
    void raw(void* data, std::size_t size) {
        if constexpr (reads) {
            position_ += bytes_.copy(static_cast<char*>(data), size, position_);
        } else {
            bytes_.append(static_cast<const char*>(data), size);
        }
    }

    template <class List>
    void length(List& list) {
        std::size_t size = list.size();
        one(size);
        list.resize(size);
    }

    template <class Value>
    void one(Value& value) {
        if constexpr (std::has_unique_object_representations_v<Value>) {
            raw(&value, sizeof(value));
        } else {
            transfer(*this, value);
        }
    }

    void one(std::string& text) {
        length(text);
        raw(text.data(), text.size());
    }

    template <class Item>
    void one(std::vector<Item>& items) {
        length(items);
        for (auto& item : items) one(item);
    }

    /// As much of it as evaluating an index needs.
    void one(ir::Expr& expr) {
        bool is_present = expr != nullptr;
        one(is_present);
        if (!is_present) return;
        ir::Node node = reads ? ir::Node() : *expr;
        (*this)(node.op, node.name, node.integer, node.args);
        if constexpr (reads) expr = ir::make(std::move(node));
    }

    std::string& bytes_;
    std::size_t position_ = 0;
};

}  // namespace

Compiled cached_or(const std::string& key, const std::function<Compiled()>& make) {
    const std::string full_key = cat("variant\n{}\n{}\n{}", runtime::build_id(), set_library_version(), key);
    Compiled compiled;
    if (auto bytes = runtime::read_cached(full_key)) {
        Archive<true> reader(*bytes);
        reader(compiled);
        return compiled;
    }
    compiled = make();
    std::string bytes;
    Archive<false> writer(bytes);
    writer(compiled);
    runtime::write_cached(full_key, bytes);
    return compiled;
}

}  // namespace polyc::driver
