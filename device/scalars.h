// The scalar operations that C++ spells differently, or leaves undefined, for emitted host code.

#pragma once

#include <math.h>
#include <stdint.h>

namespace tilefold::op {

template <class T>
constexpr bool IS_SIGNED = static_cast<T>(-1) < static_cast<T>(0);

template <class To, class From>
To Bitcast(From value) {
  To bits;
  __builtin_memcpy(&bits, &value, sizeof(bits));
  return bits;
}

/// From a float to an integer. It saturates, and NaN gives 0.
template <class T>
T Saturate(double value) {
  constexpr uint64_t MOST = ~uint64_t{0} >> (64 - 8 * sizeof(T) + (IS_SIGNED<T> ? 1 : 0));
  constexpr T LEAST = static_cast<T>(IS_SIGNED<T> ? ~MOST : 0);
  if (value >= static_cast<double>(MOST)) return static_cast<T>(MOST);
  if (value <= static_cast<double>(LEAST)) return LEAST;
  return value != value ? 0 : static_cast<T>(value);
}

/// To the nearest number with so many bits of fraction and of exponent.
inline double RoundTo(int fractionBits, int exponentBits, double value) {
  if (value == 0 || value - value != 0) return value;
  const int bias = (1 << (exponentBits - 1)) - 1;
  const int unit = (ilogb(value) > -bias ? ilogb(value) : 1 - bias) - fractionBits;
  const double rounded = ldexp(nearbyint(ldexp(value, -unit)), unit);
  return fabs(rounded) >= ldexp(2, bias) ? value * INFINITY : rounded;
}
inline float ToFloat16(double value) { return static_cast<float>(RoundTo(10, 5, value)); }
inline float ToBFloat16(double value) { return static_cast<float>(RoundTo(7, 8, value)); }

// Integers wrap, and a divisor of 0 gives 0.
template <class T>
T Add(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
template <class T>
T Sub(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}
template <class T>
T Mul(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}
template <class T>
T Div(T a, T b) {
  return b == 0 || (IS_SIGNED<T> && b == static_cast<T>(-1)) ? Mul(a, b) : static_cast<T>(a / b);
}
template <class T>
T Rem(T a, T b) {
  return b == 0 ? b : Sub(a, Mul(Div(a, b), b));
}

// A NaN wins in the first two, and loses in the others.
template <class T>
T Max(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
T Min(T a, T b) {
  return a < b || a != a ? a : b;
}
template <class T>
T MaxNum(T a, T b) {
  return a < b || a != a ? b : a;
}
template <class T>
T MinNum(T a, T b) {
  return b < a || a != a ? b : a;
}

}  // namespace tilefold::op
