// Ascend C's type traits, and its part of the standard library.
#pragma once
#include <tuple>

#include "npusim/language.h"

namespace AscendC {

namespace Std {
using ::max, ::min, std::abs, std::sqrt;
using std::bool_constant, std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::false_type;
using std::decay, std::decay_t, std::declval, std::forward, std::integral_constant, std::move, std::true_type;
using std::get, std::make_tuple, std::tie, std::tuple, std::tuple_element, std::tuple_size, std::tuple_size_v;
using std::is_array, std::is_base_of, std::is_class, std::is_const, std::is_convertible, std::is_pointer;
using std::is_base_of_v, std::is_convertible_v, std::is_integral_v, std::is_pointer_v, std::is_same_v;
using std::is_integral, std::is_reference, std::is_same, std::is_signed, std::is_unsigned, std::is_void;
using std::is_signed_v, std::is_unsigned_v, std::index_sequence, std::make_index_sequence;
using std::remove_const, std::remove_const_t, std::remove_cv, std::remove_cv_t, std::remove_pointer;
using std::remove_pointer_t, std::remove_reference, std::remove_reference_t;

template <class T>
struct is_floating_point
    : bool_constant<std::is_floating_point_v<T> || is_same_v<T, half> || is_same_v<T, bfloat16_t>> {};
template <class T>
constexpr bool is_floating_point_v = is_floating_point<T>::value;
template <class T, class U>
constexpr auto ceil_div(T a, U b) {
    return (a + b - 1) / b;
}
template <class T, class U>
constexpr auto ceil_align(T a, U b) {
    return ceil_div(a, b) * b;
}
template <class T, class... Listed>
constexpr bool is_one_of_v = (is_same_v<T, Listed> || ...);
}  // namespace Std

template <class A, class B>
struct IsSameType : std::is_same<A, B> {};
template <bool CONDITION, class A, class B>
struct Conditional : std::conditional<CONDITION, A, B> {};
template <class T, class... Listed>
constexpr bool SupportType() {
    return Std::is_one_of_v<T, Listed...>;
}
template <class T, int... SIZES>
constexpr bool SupportBytes() {
    return ((sizeof(T) == SIZES) || ...);
}
template <class T>
using PrimT = T;

template <class T>
struct SizeOfBits : std::integral_constant<uint32_t, npusim::bits_of<T>> {};

template <class T>
struct NumericLimits {
#define NPUSIM_LIMIT(Name, value)                            \
    static constexpr T Name() { return value; }              \
    template <class Tensor>                                  \
    static void Name(const Tensor& dst, uint32_t count) {    \
        npusim::tell("Duplicate", {{}, dst, Name(), count}); \
    }
    NPUSIM_LIMIT(Max, std::numeric_limits<T>::max())
    NPUSIM_LIMIT(Min, std::numeric_limits<T>::min())
    NPUSIM_LIMIT(Lowest, std::numeric_limits<T>::lowest())
    NPUSIM_LIMIT(Infinity, std::numeric_limits<T>::infinity())
    NPUSIM_LIMIT(NegativeInfinity, -Infinity())
    NPUSIM_LIMIT(QuietNaN, std::numeric_limits<T>::quiet_NaN())
    NPUSIM_LIMIT(SignalingNaN, std::numeric_limits<T>::signaling_NaN())
    NPUSIM_LIMIT(DeNormMin, std::numeric_limits<T>::denorm_min())
#undef NPUSIM_LIMIT
};

}  // namespace AscendC
