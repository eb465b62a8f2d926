// What the scalar unit computes, converts and prints.
#pragma once
#include "npusim/tensors.h"

namespace AscendC {

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

// The bits of a value, as the unsigned integer of its size or as a `U`.
template <class T, class U = npusim::Unsigned<sizeof(T)>>
U GetScalarBitcodeValue(T value) {
    return npusim::from_code<U>(npusim::code_of(value));
}

template <class T>
half GetScalarBitcodeToHalf(T value) {
    return GetScalarBitcodeValue<T, half>(value);
}

template <int BIT>
int64_t ScalarGetCountOfValue(uint64_t bits) {
    return __builtin_popcountll(BIT ? bits : ~bits);
}
template <int BIT>
int64_t ScalarGetSFFValue(uint64_t bits) {
    return __builtin_ffsll(BIT ? bits : ~bits) - 1;
}
inline int64_t ScalarCountLeadingZero(uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t bits) {
    return bits == 0 || bits == -1 ? -1 : __builtin_clrsbll(bits);
}
template <int BIT>
int64_t GetBitCount(uint64_t bits) {
    return ScalarGetCountOfValue<BIT>(bits);
}
template <int BIT>
int64_t GetSFFValue(uint64_t bits) {
    return ScalarGetSFFValue<BIT>(bits);
}
inline int64_t CountLeadingZero(uint64_t bits) { return ScalarCountLeadingZero(bits); }

template <class T, class U, RoundMode MODE>
U ScalarCast(T value) {
    int from = npusim::type_number<T>, to = npusim::type_number<U>;
    return npusim::from_code<U>(npusim::ask("ScalarCast", {npusim::code_of(value), from, to, MODE}));
}
template <class T, class U, RoundMode MODE>
U Cast(T value) {
    return ScalarCast<T, U, MODE>(value);
}
template <class T, class U = float, std::enable_if_t<std::is_class_v<T> && npusim::is_number<T>, int> = 0>
U Cast(T value) {
    return ScalarCast<T, U, RoundMode::CAST_NONE>(value);
}
inline bfloat16_t Cast(const float& value) { return ScalarCast<float, bfloat16_t, RoundMode::CAST_NONE>(value); }
inline bfloat16_t ToBfloat16(const float& value) { return Cast(value); }
template <class T>
float ToFloat(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, half>) {
        return value;
    } else {
        return Cast<T, float>(value);
    }
}

using ::printf;

template <class... Values>
void PRINTF(const char* format, const Values&... values) {
    npusim::print(format, npusim::printable(values)...);
}

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t tag, uint32_t count, const ShapeInfo& shape = {}) {
#if !defined(ASCENDC_DUMP) || ASCENDC_DUMP
    npusim::ask("DumpTensor", {tensor, tag, count, shape});
    fputs(static_cast<const char*>(npusim::answer().data), stdout);
#endif
}
template <class Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t tag, uint32_t offset, uint32_t count) {
    DumpTensor(tensor[offset], tag, count);
}

}  // namespace AscendC
