#pragma once

// Between the code that `polyc cc` puts into a program, and the library that the program links. It is no public
// interface, so the library has a name of its own for each release.

namespace polyc::offload {

/// How a program passes an argument. `polyc_cc_launch` gets "NAME:LETTER" for each, between spaces. A digit in place
/// of the letter stands for a Pointer whose first subscripts, that many, each pick a pointer to the rest.
enum class Passing : char {
    Copy = 'c',     ///< The address of a copy of a scalar.
    Object = 'o',   ///< The address of the scalar itself.
    Array = 'a',    ///< An array whose extents are those of its memory.
    Pointer = 'p',  ///< The address of the first cell.
    Extent = 'e',   ///< Nothing: it is an extent that follows from the subscripts.
};

/// The functions below, as C and C++ of any standard declare them.
constexpr const char* declarations =
    "__attribute__((__visibility__(\"default\"))) int __polyc_launch(const char*, const char*, const char*, "
    "void* const*, const unsigned long*) __asm__(\"polyc_cc_launch\"); "
    "__attribute__((__visibility__(\"default\"))) void __polyc_decline(const char*, const char*) "
    "__asm__(\"polyc_cc_decline\");";

}  // namespace polyc::offload

extern "C" {

/// Runs the first kernel of the .knl text `source`, and returns 1. Else it returns 0 and has changed nothing.
/// `sizes` has `sizeof *x` for each address `x`. `place` is for messages.
[[gnu::visibility("default")]] int polyc_cc_launch(const char* place, const char* source, const char* arguments,
                                                   void* const* addresses, const unsigned long* sizes) noexcept;
/// Reports that the program runs its own code, since the C condition `check` is false.
[[gnu::visibility("default")]] void polyc_cc_decline(const char* place, const char* check) noexcept;
}
