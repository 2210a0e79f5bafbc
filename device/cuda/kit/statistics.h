// Quicker forms of operations, for folds and scans, whose last bits need not be the CPU's.

#pragma once

#include "primitives.h"

namespace tilefold::gpu {

/// `op::MaxNum` in one instruction, which takes +0 for the larger zero.
TILEFOLD_INLINE float larger_number(float a, float b) {
#ifdef __CUDA_ARCH__
  return fmaxf(a, b);
#else
  return a == b ? op::Bitcast<float>(op::Bitcast<uint32_t>(a) & op::Bitcast<uint32_t>(b)) : op::MaxNum(a, b);
#endif
}

/// The same for `op::Max`.
TILEFOLD_INLINE float larger(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : larger_number(a, b);
#endif
}

TILEFOLD_INLINE float smaller_number(float a, float b) {
#ifdef __CUDA_ARCH__
  return fminf(a, b);
#else
  return -larger_number(-a, -b);
#endif
}

TILEFOLD_INLINE float smaller(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : smaller_number(a, b);
#endif
}

/// The exponential of a number that is not positive, through the hardware's power of two, which errs by at most 2 ulp.
/// What is lost in rounding that power's operand is multiplied back in, so the error does not grow with `x`.
TILEFOLD_INLINE float exp_by_hardware(float x) {
  x = larger(x, -200);
  const float power = x * 0x1.715476p0F;
  const float rest = fma(power, 0x1.05c61p-29F, fma(power, -0x1.62e43p-1F, x));
  float rough;
#ifdef __CUDA_ARCH__
  asm("ex2.approx.f32 %0, %1;" : "=f"(rough) : "f"(power));
#else
  rough = exp2f(power);
#endif
  return fma(rough, rest, rough);
}

}  // namespace tilefold::gpu
