// The element types that C++ lacks, and the number by which the simulator knows each type.
#pragma once

#include <limits>
#include <utility>

#include "npusim/numbers_by_type.h"

namespace npusim {

template <class T, class = void>
constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
constexpr bool is_number<T, std::void_t<typename T::NpusimNumber>> = true;

// The language's own conversions of a 16-bit float, which must work in constant expressions. They round to even.
template <int FRACTION_BITS>
struct Float16 {
    using NpusimNumber = float;
    static constexpr int BIAS = (1 << (14 - FRACTION_BITS)) - 1;
    static constexpr uint16_t INFINITE = 0x7FFF >> FRACTION_BITS << FRACTION_BITS;
    uint16_t val;

    Float16() = default;
    Float16(const Float16&) = default;
    Float16& operator=(const Float16&) = default;
    // g++ would store a call's result straight to its place, where the check of raw accesses does not see it.
    template <class = void>
    constexpr Float16& operator=(Float16&& other) {
        val = other.val;
        return *this;
    }
    template <class T, std::enable_if_t<is_number<T>, int> = 0>
    constexpr Float16(T value) : val(encode(static_cast<double>(value))) {}

    static constexpr Float16 from_bits(uint16_t bits) {
        Float16 result = 0;
        result.val = bits;
        return result;
    }

    operator float() const volatile { return from_bits(val); }
    constexpr operator float() const {
        uint32_t code = val;  // one load, if it lies in UB or GM
        uint32_t magnitude = code & 0x7FFFu;
        uint32_t bits = magnitude << (23 - FRACTION_BITS);
        if (magnitude >= INFINITE) {
            bits |= 0x7F800000u;
        } else if (magnitude >> FRACTION_BITS) {
            bits += (127u - BIAS) << 23;
        } else {
            float scale = __builtin_bit_cast(float, (254u - BIAS) << 23);
            bits = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, bits) * scale);
        }
        return __builtin_bit_cast(float, bits | (code & 0x8000u) << 16);
    }

    constexpr Float16 operator-() const { return from_bits(val ^ 0x8000); }
    constexpr Float16& operator+=(float other) { return *this = float(*this) + other; }
    constexpr Float16& operator-=(float other) { return *this = float(*this) - other; }
    constexpr Float16& operator*=(float other) { return *this = float(*this) * other; }
    constexpr Float16& operator/=(float other) { return *this = float(*this) / other; }
    constexpr Float16& operator++() { return *this += 1; }
    constexpr Float16& operator--() { return *this -= 1; }
    constexpr Float16 operator++(int) { return from_bits(std::exchange(val, (*this + 1).val)); }
    constexpr Float16 operator--(int) { return from_bits(std::exchange(val, (*this - 1).val)); }

private:
    static constexpr uint16_t encode(double value) {
        uint64_t bits = __builtin_bit_cast(uint64_t, value);
        uint16_t sign = bits >> 48 & 0x8000;
        if (value != value) return 0x7FFF;
        int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023 + BIAS;
        if (exponent > 2 * BIAS) return sign | INFINITE;
        int dropped = 52 - FRACTION_BITS + (exponent < 1 ? 1 - exponent : 0);
        if (dropped > 53) return sign;
        uint64_t significand = (bits & ((1ull << 52) - 1)) | 1ull << 52;
        uint64_t kept = (significand + (1ull << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
        return sign | (kept + (exponent < 1 ? 0 : (exponent - 1) << FRACTION_BITS));
    }
};

// As with a built-in type, an integer operand is converted to it, and a wider float is not.
#define NPUSIM_FLOAT16_OPERATOR(op)                                             \
    template <int F>                                                            \
    constexpr Float16<F> operator op(Float16<F> a, Float16<F> b) {              \
        return static_cast<float>(a) op static_cast<float>(b);                  \
    }                                                                           \
    template <int F, class I, std::enable_if_t<std::is_integral_v<I>, int> = 0> \
    constexpr Float16<F> operator op(Float16<F> a, I b) {                       \
        return a op Float16<F>(b);                                              \
    }                                                                           \
    template <int F, class I, std::enable_if_t<std::is_integral_v<I>, int> = 0> \
    constexpr Float16<F> operator op(I a, Float16<F> b) {                       \
        return Float16<F>(a) op b;                                              \
    }
NPUSIM_FLOAT16_OPERATOR(+)
NPUSIM_FLOAT16_OPERATOR(-)
NPUSIM_FLOAT16_OPERATOR(*)
NPUSIM_FLOAT16_OPERATOR(/)
#undef NPUSIM_FLOAT16_OPERATOR

double decode_byte(int type, uint8_t code);
uint8_t encode_byte(int type, double value);

// A byte of one 8-bit or two 4-bit floats, whose conversions the simulator does.
template <int TYPE>
struct FloatByte {
    using NpusimNumber = float;
    uint8_t val;

    FloatByte() = default;
    template <class T, std::enable_if_t<is_number<T>, int> = 0>
    constexpr FloatByte(T value) : val(static_cast<double>(value) == 0 ? 0 : encode_byte(TYPE, value)) {}
    operator float() const { return decode_byte(TYPE, val); }
};

template <class T>
struct Complex {
    using EleType = T;
    T real, imag;

    Complex() = default;
    template <class R, class I = int, std::enable_if_t<is_number<R>, int> = 0>
    constexpr Complex(R re, I im = 0) : real(re), imag(im) {}
    void npusim_put() const { put({real, imag}); }
};

}  // namespace npusim

using half = npusim::Float16<10>;
using bfloat16_t = npusim::Float16<7>;
using float32_t = float;
using complex32 = npusim::Complex<half>;
using complex64 = npusim::Complex<float>;
using hifloat8_t = npusim::FloatByte<npusim::TYPE_HIFLOAT8>;
using float8_e5m2_t = npusim::FloatByte<npusim::TYPE_FLOAT8_E5M2>;
using float8_e4m3_t = npusim::FloatByte<npusim::TYPE_FLOAT8_E4M3FN>;
using float8_e8m0_t = npusim::FloatByte<npusim::TYPE_FLOAT8_E8M0>;
using float4_e2m1x2_t = npusim::FloatByte<npusim::TYPE_FLOAT4_E2M1>;
using float4_e1m2x2_t = npusim::FloatByte<npusim::TYPE_FLOAT4_E1M2>;
#ifdef NPUSIM_REGISTERS
using fp8_e5m2_t = float8_e5m2_t;
using fp8_e4m3fn_t = float8_e4m3_t;
using fp8_e8m0_t = float8_e8m0_t;
using fp4x2_e2m1_t = float4_e2m1x2_t;
using fp4x2_e1m2_t = float4_e1m2x2_t;
#else
using fp8_e5m2_t = uint8_t;
using fp8_e4m3fn_t = uint8_t;
using fp8_e8m0_t = uint8_t;
using fp4x2_e2m1_t = uint8_t;
using fp4x2_e1m2_t = uint8_t;
#endif

struct int4b_t {
    using NpusimNumber = int8_t;
    uint8_t storage;

    int4b_t() = default;
    constexpr int4b_t(int32_t value) : storage(value & 0xF) {}
    constexpr operator int8_t() const { return static_cast<int8_t>(storage << 4) >> 4; }
};

struct int4x2_t {
    uint8_t data;
};

namespace npusim {

template <>
inline constexpr int type_number<half> = TYPE_FLOAT16;
template <>
inline constexpr int type_number<bfloat16_t> = TYPE_BFLOAT16;
template <>
inline constexpr int type_number<int4b_t> = TYPE_INT4;
template <>
inline constexpr int type_number<int4x2_t> = TYPE_INT4;
template <>
inline constexpr int type_number<complex32> = TYPE_COMPLEX32;
template <>
inline constexpr int type_number<complex64> = TYPE_COMPLEX64;
template <int TYPE>
inline constexpr int type_number<FloatByte<TYPE>> = TYPE;

template <class T>
inline constexpr int64_t bits_of = type_number<T> == TYPE_INT4 || type_number<T> >= TYPE_FLOAT4_E2M1 ? 4
                                                                                                     : 8 * sizeof(T);

template <class T>
uint64_t code_of(T value) {
    uint64_t code = 0;
    copy_unrecorded(&code, &value, sizeof(T) < 8 ? sizeof(T) : 8);
    return code;
}

template <class T>
T from_code(uint64_t code) {
    std::remove_const_t<T> value{};
    copy_unrecorded(&value, &code, sizeof(T) < 8 ? sizeof(T) : 8);
    return value;
}

}  // namespace npusim

template <int F>
struct std::numeric_limits<npusim::Float16<F>> {
    using T = npusim::Float16<F>;
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true;
    static constexpr T max() { return T::from_bits(T::INFINITE - 1); }
    static constexpr T min() { return T::from_bits(1 << F); }
    static constexpr T lowest() { return -max(); }
    static constexpr T denorm_min() { return T::from_bits(1); }
    static constexpr T epsilon() { return 1.0 / (1 << F); }
    static constexpr T infinity() { return T::from_bits(T::INFINITE); }
    static constexpr T quiet_NaN() { return T::from_bits(0x7FFF); }
    static constexpr T signaling_NaN() { return T::from_bits(T::INFINITE | 1 << (F - 2)); }
};

template <int F, class T>
struct std::common_type<npusim::Float16<F>, T> {
    using type = decltype(npusim::Float16<F>() + T());
};
template <int F, class T>
struct std::common_type<T, npusim::Float16<F>> : std::common_type<npusim::Float16<F>, T> {};
template <int F, int G>
struct std::common_type<npusim::Float16<F>, npusim::Float16<G>> : std::conditional<F == G, npusim::Float16<F>, float> {
};
