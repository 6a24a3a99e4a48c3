#include "codegen/text/names.h"

#include "ir/types/typing.h"

namespace polyc::codegen {
namespace {

const NameSet& reserved_words() {
    static const NameSet words = [] {
        NameSet all = to_name_set(split(
            "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
            "class "
            "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
            "decltype "
            "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if "
            "inline "
            "int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
            "register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast "
            "struct switch template this thread_local throw true try typedef typeid typename typeof union unsigned "
            "using "
            "virtual void volatile wchar_t while xor xor_eq threadIdx blockIdx blockDim gridDim warpSize assert "
            "offsetof "
            "defined linux unix i386 errno va_arg va_copy va_end va_start pow powf atomicMin atomicMax atomicAnd "
            "atomicOr atomicXor I L_ctermid L_cuserid L_tmpnam L_tmpnam_s P_tmpdir math_errhandling sched_priority "
            "stderr stdin stdout complex",
            ' '));
        for (const auto& function : ir::function_names()) all.insert({function, function + "f"});
        return all;
    }();
    return words;
}

/// Macros are mostly in capitals, and NVRTC predefines many. One or two capitals are safe, and common in kernels.
/// nvcc also includes the C library, which has families in mixed case, such as M_PIf and SYS_read.
bool may_be_macro(const std::string& name) {
    const auto is_lower_case = [](char c) { return c >= 'a' && c <= 'z'; };
    const bool is_math_constant = name.size() > 2 && name.starts_with("M_") && !is_lower_case(name[2]);
    constexpr std::array prefixes = {"cuda", "CU", "NV_", "SYS_", "polyc", "POLYC"};
    return (!any_of(name, is_lower_case) && name.size() > 2) || is_math_constant ||
           any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

const std::string& Spellings::operator()(const std::string& name) {
    const auto [entry, is_new] = spellings_.try_emplace(name);
    if (!is_new) return entry->second;
    std::string plain;
    for (const char c : name) {
        // Double and leading underscores belong to the implementation.
        if (c == '_' && (plain.empty() || plain.back() == '_')) plain += 'u';
        plain +=
            static_cast<unsigned char>(c) < 0x80 ? std::string(1, c) : cat("x{:02x}", static_cast<unsigned char>(c));
    }
    if (reserved_words().contains(plain) || may_be_macro(plain) ||
        (is_also_reserved_ != nullptr && is_also_reserved_(plain)))
        plain += plain.back() == '_' ? "v" : "_v";
    std::string spelling = plain;
    for (int number = 2; (spelling != name && kernel_.has_name(spelling)) || !taken_.insert(spelling).second; ++number)
        spelling = cat("{}{}", plain, number);
    return entry->second = spelling;
}

}  // namespace polyc::codegen
