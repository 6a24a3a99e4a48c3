#include "interp/complex_arithmetic.h"

#include <cmath>
#include <complex>
#include <numbers>

#include "support/scalar_types.h"

namespace polyc::interp {
namespace {

using Complex = std::complex<double>;

Complex as_complex(Value value) {
    return {value.real, value.imaginary};
}

Value as_value(Complex number) {
    return {.real = number.real(), .imaginary = number.imag()};
}

/// By the schoolbook, as on the other devices. C++ would also recover infinities from NaN.
Complex product_of(Complex a, Complex b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex power_of(Complex base, Complex exponent) {
    const double count = std::fabs(exponent.real());
    if (exponent.imag() != 0 || !(count < 100) || count != std::floor(count)) {
        if (base == 0.0) return exponent.real() > 0 ? Complex() : Complex(NAN, NAN);
        return std::exp(product_of(exponent, std::log(base)));
    }
    if (count == 0) return 1;
    Complex result = base;
    for (int done = 1; done < count; ++done) result = product_of(result, base);
    return exponent.real() < 0 ? Complex(1) / result : result;
}

}  // namespace

Value apply_to_complex(Op op, Type type, Value a, Value b) {
    const Complex x = as_complex(a);
    const Complex y = as_complex(b);
    const auto rounded = [&](Complex result) { return convert(as_value(result), Type::C128, type); };
    switch (op) {
        case Op::Equal: return {x == y ? 1 : 0};
        case Op::NotEqual: return {x != y ? 1 : 0};
        case Op::Negate: return rounded(-x);
        case Op::Add: return rounded(x + y);
        case Op::Subtract: return rounded(x - y);
        case Op::Multiply: return rounded(product_of(x, y));
        case Op::Divide: return rounded(x / y);
        case Op::Power: return rounded(power_of(x, y));
        default: fail_internal("an operator has no meaning for complex numbers");
    }
}

ComplexFunction complex_function(const std::string& name) {
    // clang-format off
#define POLYC_COMPLEX(function) {#function, [](Value z) { return as_value(std::function(as_complex(z))); }}
    static const std::map<std::string, ComplexFunction> functions = {
        POLYC_COMPLEX(real), POLYC_COMPLEX(imag), POLYC_COMPLEX(conj), POLYC_COMPLEX(abs), POLYC_COMPLEX(sqrt),
        POLYC_COMPLEX(exp), POLYC_COMPLEX(log), POLYC_COMPLEX(log10), POLYC_COMPLEX(sin), POLYC_COMPLEX(cos),
        POLYC_COMPLEX(tan), POLYC_COMPLEX(asin), POLYC_COMPLEX(acos), POLYC_COMPLEX(atan), POLYC_COMPLEX(sinh),
        POLYC_COMPLEX(cosh), POLYC_COMPLEX(tanh), POLYC_COMPLEX(asinh), POLYC_COMPLEX(acosh), POLYC_COMPLEX(atanh),
        {"log2", [](Value z) { return as_value(std::log(as_complex(z)) / std::numbers::ln2); }},
        {"angle", [](Value z) { return as_value(std::arg(as_complex(z))); }},
        {"isnan", [](Value z) { return Value{std::isnan(z.real) || std::isnan(z.imaginary) ? 1 : 0}; }},
        {"isinf", [](Value z) { return Value{std::isinf(z.real) || std::isinf(z.imaginary) ? 1 : 0}; }},
    };
    // clang-format on
#undef POLYC_COMPLEX
    return functions.at(name);
}

}  // namespace polyc::interp
