#include "import/c_tree.h"

#include <iomanip>
#include <istream>
#include <ostream>
#include <type_traits>

namespace polyc::import {
namespace {

/// To be changed with the tree.
constexpr std::string_view format = "polyc C tree 4";

/// Writes to an output stream and reads from an input stream, so that each record lists its fields once.
template <class Stream>
class Archive {
  public:
    explicit Archive(Stream& stream) : stream_(stream) {}

    template <class... Fields>
    void operator()(Fields&... fields) {
        (exchange(fields), ...);
    }

  private:
    template <class Word>
    void word(Word&& value) {
        if constexpr (std::is_same_v<Stream, std::ostream>) {
            stream_ << value << '\n';
        } else {
            stream_ >> value;
        }
    }

    template <class Number>
    void exchange(Number& value) {
        auto wide = static_cast<std::int64_t>(value);
        word(wide);
        value = static_cast<Number>(wide);
    }

    template <class Item>
    void exchange(std::vector<Item>& items) {
        std::size_t count = items.size();
        exchange(count);
        for (std::size_t i = 0; i < count && stream_; ++i) exchange(i < items.size() ? items[i] : items.emplace_back());
    }

    void exchange(std::optional<Type>& type) {
        bool is_present = type.has_value();
        Type value = is_present ? *type : Type();
        (*this)(is_present, value);
        if (is_present) type = value;
    }

    void exchange(std::string& text) { word(std::quoted(text)); }
    void exchange(CRange& x) { (*this)(x.file, x.begin, x.end); }
    void exchange(CFile& x) { (*this)(x.name, x.text); }
    void exchange(CNode& x) { (*this)(x.kind, x.text, x.number, x.type, x.computed, x.children, x.range); }
    void exchange(CFunction& x) {
        (*this)(x.name, x.parameters, x.result, x.returned, x.body, x.is_candidate, x.range);
    }
    void exchange(CVariable& x) {
        (*this)(x.name, x.type, x.extents, x.is_pointer, x.is_static, x.is_restricted, x.is_column, x.pointer_axes,
                x.root, x.spelling, x.guard, x.table, x.obstacle, x.range);
    }
    void exchange(CText::Token& x) { (*this)(x.text, x.line, x.is_compilers); }
    void exchange(CText::Span& x) { (*this)(x.node, x.first, x.last); }
    void exchange(CText::Name& x) { (*this)(x.text, x.variable, x.qualified, x.first, x.last); }
    void exchange(CText& x) { (*this)(x.tokens, x.spans, x.names); }
    void exchange(CTree& x) { (*this)(x.has_errors, x.files, x.nodes, x.variables, x.functions, x.text); }

    Stream& stream_;
};

}  // namespace

void write_tree(std::ostream& stream, CTree tree) {
    stream << format << '\n';
    Archive archive(stream);
    archive(tree);
}

std::optional<CTree> read_tree(std::istream& stream) {
    std::string first_line;
    if (!std::getline(stream, first_line) || first_line != format) return std::nullopt;
    CTree tree;
    Archive archive(stream);
    archive(tree);
    return stream ? std::optional(std::move(tree)) : std::nullopt;
}

}  // namespace polyc::import
