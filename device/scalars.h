// The scalar operations that C++ spells differently, or leaves undefined, for emitted code.

#pragma once

#ifdef __CUDACC_RTC__
// NVRTC has no standard headers.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#define INT8_MIN (-0x7F - 1)
#define INT16_MIN (-0x7FFF - 1)
#define INT32_MIN (-0x7FFFFFFF - 1)
#define INT64_MIN (-0x7FFFFFFFFFFFFFFF - 1)
#else
#include <math.h>
#include <stdint.h>
#include <string.h>
#endif

#ifdef __CUDACC__
#define TILEFOLD_ANYWHERE __host__ __device__
#else
#define TILEFOLD_ANYWHERE
#endif

namespace tilefold::op {

template <class T>
constexpr bool IS_SIGNED = static_cast<T>(-1) < static_cast<T>(0);

template <class To, class From>
TILEFOLD_ANYWHERE To Bitcast(From value) {
  To bits;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

template <class T>
TILEFOLD_ANYWHERE T Infinity() {
  return static_cast<T>(Bitcast<float>(0x7F800000U));
}
template <class T>
TILEFOLD_ANYWHERE T NaN() {
  return static_cast<T>(Bitcast<float>(0x7FC00000U));
}

/// From a float to an integer. It saturates, and NaN gives 0.
template <class T>
TILEFOLD_ANYWHERE T Saturate(double value) {
  constexpr uint64_t MAX_VALUE = ~uint64_t{0} >> (64 - 8 * sizeof(T) + (IS_SIGNED<T> ? 1 : 0));
  constexpr T MIN_VALUE = static_cast<T>(IS_SIGNED<T> ? ~MAX_VALUE : 0);
  if (value >= static_cast<double>(MAX_VALUE)) return static_cast<T>(MAX_VALUE);
  if (value <= static_cast<double>(MIN_VALUE)) return MIN_VALUE;
  return value != value ? 0 : static_cast<T>(value);
}

#ifndef __CUDACC_RTC__
/// Rounds to the nearest number of a float format with the given widths of fraction and exponent.
inline double RoundTo(int fractionBits, int exponentBits, double value) {
  if (value == 0 || value - value != 0) return value;
  const int bias = (1 << (exponentBits - 1)) - 1;
  const int unit = (ilogb(value) > -bias ? ilogb(value) : 1 - bias) - fractionBits;
  const double rounded = ldexp(nearbyint(ldexp(value, -unit)), unit);
  return fabs(rounded) >= ldexp(2, bias) ? value * INFINITY : rounded;
}
inline float ToFloat16(double value) { return static_cast<float>(RoundTo(10, 5, value)); }
inline float ToBFloat16(double value) { return static_cast<float>(RoundTo(7, 8, value)); }
#endif

/// Of unsigned integers.
template <class T>
TILEFOLD_ANYWHERE T Gcd(T a, T b) {
  while (b != 0) {
    const T rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// Integers wrap, and a divisor of 0 gives 0.
template <class T>
TILEFOLD_ANYWHERE T Add(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
template <class T>
TILEFOLD_ANYWHERE T Sub(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}
template <class T>
TILEFOLD_ANYWHERE T Mul(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}
template <class T>
TILEFOLD_ANYWHERE T Div(T a, T b) {
  return b == 0 || (IS_SIGNED<T> && b == static_cast<T>(-1)) ? Mul(a, b) : static_cast<T>(a / b);
}
template <class T>
TILEFOLD_ANYWHERE T Rem(T a, T b) {
  return b == 0 ? b : Sub(a, Mul(Div(a, b), b));
}

// Max and Min propagate a NaN. MaxNum and MinNum ignore it.
template <class T>
TILEFOLD_ANYWHERE T Max(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
TILEFOLD_ANYWHERE T Min(T a, T b) {
  return a < b || a != a ? a : b;
}
template <class T>
TILEFOLD_ANYWHERE T MaxNum(T a, T b) {
  return a < b || a != a ? b : a;
}
template <class T>
TILEFOLD_ANYWHERE T MinNum(T a, T b) {
  return b < a || a != a ? b : a;
}

}  // namespace tilefold::op
