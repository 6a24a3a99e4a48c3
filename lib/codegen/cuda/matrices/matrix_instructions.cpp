#include "codegen/cuda/matrices/matrix_instructions.h"

#include "codegen/text/names.h"
#include "support/scalar_types.h"

namespace polyc::codegen {
namespace {

const std::vector<FactorType>& factor_types() {
    static const std::vector<FactorType> table = {
        {Type::F16, Type::F32, "f16", 16, Feature::WarpProduct},
        {Type::BF16, Type::F32, "bf16", 16, Feature::WarpProduct},
        {Type::F8E4M3, Type::F32, "e4m3", 32, Feature::EightBitFloatProduct},
        {Type::F8E5M2, Type::F32, "e5m2", 32, Feature::EightBitFloatProduct},
        {Type::I8, Type::I32, "s8", 32, Feature::WarpProduct},
        {Type::F32, Type::F32, "tf32", 8, Feature::WarpProduct},
        {Type::F64, Type::F64, "f64", 4, std::nullopt, false},
    };
    return table;
}

/// Such as "{%4, %5}".
std::string registers(std::int64_t first, std::int64_t count) {
    std::string text;
    for (std::int64_t i = first; i < first + count; ++i) text += cat("{}%{}", i == first ? "" : ", ", i);
    return cat("{{{}}}", text);
}

std::string_view name_of_sums(const FactorType& factors) {
    return is_float(factors.sums) ? "f32" : "s32";
}

std::string sum_operands(const FactorType& factors, std::int64_t count) {
    std::string text;
    for (std::int64_t i = 0; i < count; ++i)
        text += cat("{}\"+{}\"(s[{}])", i == 0 ? "" : ", ", is_float(factors.sums) ? 'f' : 'r', i);
    return text;
}

std::string warp_form(const FactorType& factors) {
    return cat(R"(template <> struct WarpProduct<{0}> {{
    template <class Sums> static POLYC_FN void add(Sums s, const unsigned* a, const unsigned* b) {{
        asm("mma.sync.aligned.m16n8k{1}.row.col.{2}.{3}.{3}.{2} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
            : {4} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }}
}};
)",
               cuda_type(factors.type), factors.terms, name_of_sums(factors), factors.name, sum_operands(factors, 4));
}

std::string group_form(const FactorType& factors, const MatrixShape& shape) {
    const std::int64_t sums = shape.columns / 2;
    const std::int64_t right = sums + (shape.has_left_in_registers ? 4 : 1);
    std::string options = is_float(factors.sums) ? "adds, 1, 1" : "adds";
    if (factors.can_transpose() && !shape.has_left_in_registers) options += cat(", %{}", right + 3);
    if (factors.can_transpose()) options += cat(", %{}", right + 2);
    return cat(R"(template <> struct GroupProduct<{0}, {1}, {2}> {{
    template <class Sums, class Left, bool TRANSPOSED> static POLYC_FN void add(Sums s, const Left& a, Factor<{0}, TRANSPOSED> b, int adds) {{
        asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{13}, 0; wgmma.mma_async.sync.aligned.m64n{1}k{3}.{4}.{5}.{5} {6}, {7}, %{8}, {9}; }}"
            : {10}
            : {11}, "l"(b.descriptor), "r"(adds), "n"(int(TRANSPOSED)){12});
    }}
}};
)",
               cuda_type(factors.type), shape.columns, shape.has_left_in_registers, factors.terms,
               name_of_sums(factors), factors.name, registers(0, sums),
               shape.has_left_in_registers ? registers(sums, 4) : cat("%{}", sums), right, options,
               sum_operands(factors, sums),
               shape.has_left_in_registers ? R"("r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]))"
                                           : R"("l"(a.descriptor))",
               shape.has_left_in_registers ? "" : R"(, "n"(int(Left::is_transposed)))", right + 1);
}

}  // namespace

const FactorType* find_factor_type(Type type) {
    for (const FactorType& factors : factor_types())
        if (factors.type == type) return &factors;
    return nullptr;
}

std::string factor_type_names() {
    return join(factor_types(), ", ", [](const FactorType& factors) {
        return factors.type == Type::F32 ? "tf32(...)" : type_name(factors.type);
    });
}

std::string definition_of(const MatrixShape& shape) {
    const FactorType& factors = *find_factor_type(shape.type);
    if (!factors.needs) return "";
    return cat("\n#ifndef POLYC_EMULATED\n{}#endif\n",
               shape.is_for_group ? group_form(factors, shape) : warp_form(factors));
}

}  // namespace polyc::codegen
