// float16 and bfloat16, which kernels hold as their bits.

#pragma once

#include "scalars.h"

namespace tilefold::op {

TILEFOLD_ANYWHERE inline float FromFloat16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7FFFU) << 13;
  return (bits & 0x7C00) == 0x7C00 ? Bitcast<float>(sign | rest | 0x7F800000) : Bitcast<float>(sign | rest) * 0x1p112F;
#endif
}

TILEFOLD_ANYWHERE inline uint16_t Float16Bits(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const auto bits = Bitcast<uint32_t>(ToFloat16(value) * 0x1p-112F);
  return static_cast<uint16_t>(value != value ? 0x7FFF : (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF));
#endif
}

TILEFOLD_ANYWHERE inline float FromBFloat16(uint16_t bits) { return Bitcast<float>(uint32_t{bits} << 16); }

TILEFOLD_ANYWHERE inline uint16_t BFloat16Bits(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const auto bits = Bitcast<uint32_t>(value);
  return static_cast<uint16_t>(value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#endif
}

}  // namespace tilefold::op
