#include "codegen/c/prelude.h"

#include "codegen/c/expressions.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

/// Such as `f32`, or `f32x8`.
struct Shape {
    Type type = Type::I32;
    int lanes = 0;  ///< 0 for a scalar.

    std::string name() const {
        return lanes == 0 ? std::string(type_name(type)) : cat("{}x{}", type_name(type), lanes);
    }
};

std::optional<Shape> parse_shape(const std::string& word) {
    const auto type = parse_type(word.substr(0, word.find('x')));
    for (const int lanes : {0, 2, 4, 8, 16})
        if (type && type != Type::Bool && Shape{*type, lanes}.name() == word) return Shape{*type, lanes};
    return std::nullopt;
}

void replace_all(std::string& text, std::string_view from, const std::string& to) {
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
        text.replace(at, from.size(), to);
}

/// Fills in what c_pieces.h lists.
std::string instantiate(std::string text, const Shape& shape) {
    const std::size_t bits = 8 * size_of(shape.type);
    replace_all(text, "$V", shape.name());
    replace_all(text, "$T", shape.lanes == 0 ? c_type(shape.type) : shape.name());
    replace_all(text, "$E", c_type(part_of(shape.type)));
    replace_all(text, "$I", cat("i{}x{}", bits, shape.lanes));
    replace_all(text, "$N", std::to_string(shape.lanes));
    replace_all(text, "$B", std::to_string(shape.lanes * bits / 8));
    replace_all(text, "$F", part_of(shape.type) == Type::F32 ? "f" : "");
    for (std::size_t at = text.find("$<"); at != std::string::npos; at = text.find("$<")) {
        const std::size_t end = text.find('>', at);
        std::vector<std::string> items(shape.lanes, text.substr(at + 2, end - at - 2));
        for (std::size_t lane = 0; lane < items.size(); ++lane) replace_all(items[lane], "$L", std::to_string(lane));
        text.replace(at, end + 1 - at, join(items));
    }
    if (const std::size_t at = text.find("$H"); at != std::string::npos) {
        const std::size_t start = text.rfind('\n', at) + 1;
        const std::string line = text.substr(start, text.find('\n', at) + 1 - start);
        std::string lines;
        for (int step = shape.lanes / 2; step > 0; step /= 2) {
            std::vector<int> partners(shape.lanes);
            for (int lane = 0; lane < shape.lanes; ++lane) partners[lane] = lane ^ step;
            replace_all(lines += line, "$H", join(partners));
        }
        text.replace(start, line.size(), lines);
    }
    return text;
}

bool is_for(const CPiece& piece, const Shape& shape) {
    return any_of(split(piece.types, ' '), [&](const std::string& pattern) {
        const bool is_vector = pattern.find('x') != std::string::npos;
        return is_vector == (shape.lanes > 0) && matches_glob(pattern, shape.name());
    });
}

/// A conversion that needs no care.
std::string plain_conversion(const Shape& from, const Shape& to) {
    // GCC widens a list of lanes with one instruction, and a whole vector with several.
    const bool widens = is_integer(from.type) && size_of(from.type) < 4;
    return cat("POLYC_FN $T $V_from_{0}({0} a) {{ return {1}; }}\n", from.name(),
               !widens             ? "__builtin_convertvector(a, $T)"
               : is_float(to.type) ? "__builtin_convertvector((i32x$N){$<a[$L]>}, $T)"
                                   : "($T){$<a[$L]>}");
}

/// A function of the C library, for which the C compiler may or may not know an instruction.
std::string function_by_lane(const std::string& name, std::size_t arity) {
    const auto each = [&](std::string_view pattern) {
        return join(std::string("abc", arity), ", ", [&](char operand) {
            std::string text(pattern);
            std::replace(text.begin(), text.end(), '?', operand);
            return text;
        });
    };
    return cat("POLYC_FN $T $V_{0}({1}) {{ return POLYC_EACH_LANE($T, lane, {0}$F({2})); }}\n", name, each("$T ?"),
               each("?[lane]"));
}

/// Empty if the word is none of the prelude's.
std::string definition_of(const std::string& word) {
    const std::size_t underscore = word.find('_');
    const auto shape = parse_shape(word.substr(0, underscore));
    const std::string name = !shape ? word : underscore == std::string::npos ? "" : word.substr(underscore + 1);
    for (const CPiece& piece : c_pieces()) {
        std::string wanted(piece.name);
        if (shape) wanted = instantiate(wanted, *shape);
        if (wanted != name || (shape ? !is_for(piece, *shape) : !piece.types.empty())) continue;
        const std::string text(piece.text.substr(1));
        return shape ? instantiate(text, *shape) : text;
    }
    if (shape && is_complex(shape->type) && ir::function_arity(name))
        return instantiate(cat("POLYC_FN $T $V_{0}($T a) {{ return __builtin_c{0}$F(a); }}\n", name), *shape);
    if (!shape || shape->lanes == 0) return "";
    if (const auto from = name.starts_with("from_") ? parse_shape(name.substr(5)) : std::nullopt)
        return instantiate(plain_conversion(*from, *shape), *shape);
    const auto arity = ir::function_arity(name);
    return arity ? instantiate(function_by_lane(name, *arity), *shape) : "";
}

class Prelude {
  public:
    /// Defines what the code needs, each after what it needs itself.
    void serve(const std::string& code) {
        const auto is_in_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
        for (auto at = code.begin(); at != code.end();) {
            const auto end = std::find_if_not(at, code.end(), is_in_word);
            if (end != at) {
                define({at, end});
                at = end;
                continue;
            }
            // Strings and comments hold the user's names as they were written.
            const bool is_comment = *at == '/' && at + 1 != code.end() && at[1] == '/';
            if (is_comment || *at == '"') at = std::find(at + 1, code.end(), is_comment ? '\n' : '"');
            if (at != code.end()) ++at;
        }
    }

    const std::string& text() const { return text_; }

  private:
    void define(const std::string& word) {
        if (!seen_.insert(word).second) return;
        const std::string definition = definition_of(word);
        serve(definition);
        text_ += definition;
    }

    NameSet seen_;
    std::string text_;
};

}  // namespace

std::string c_prelude_for(const std::string& code) {
    Prelude prelude;
    prelude.serve(code);
    return cat("#include <math.h>\n#include <stdbool.h>\n#include <stdint.h>\n#include <stdlib.h>\n\n{}{}",
               prelude.text(), prelude.text().empty() ? "" : "\n");
}

bool is_reserved_in_c(const std::string& name) {
    return name.ends_with("_t") || name.starts_with("POLYC") || name.starts_with("M_") || name == "free" ||
           name == "aligned_alloc" || name == "math_errhandling" || name == "typeof_unqual" ||
           parse_shape(name.substr(0, name.find('_')));
}

}  // namespace polyc::codegen
