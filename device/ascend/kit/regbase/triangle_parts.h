// What the vector unit does for a triangular scan.

#pragma once

#include "shell.h"

namespace tilefold::kit {

template <class Bits>
__simd_vf__ inline void StepVf(__ubuf__ Bits* row, Bits before, Bits after, uint32_t count, uint32_t width) {
  constexpr uint32_t ELEMENTS = VECTOR_BYTES / sizeof(Bits);
  Reg::RegTensor<Bits> earlier, later, both;
  Reg::Duplicate(earlier, before);
  Reg::Duplicate(later, after);
  const uint16_t vectors = VectorCount(width, ELEMENTS);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg isEarlier = Reg::UpdateMask<Bits>(count);
    Reg::MaskReg mask = Reg::UpdateMask<Bits>(width);
    Reg::Select(both, earlier, later, isEarlier);
    Reg::StoreAlign(row + i * ELEMENTS, both, mask);
  }
}

template <class Bits>
__simd_vf__ inline void LargestExponentVf(__ubuf__ Bits* largest, __ubuf__ Bits* values, Bits exponentMask,
                                          uint32_t count) {
  constexpr uint32_t ELEMENTS = VECTOR_BYTES / sizeof(Bits);
  Reg::RegTensor<Bits> field, exponents, most;
  Reg::MaskReg all = Reg::CreateMask<Bits>();
  Reg::MaskReg first = Reg::CreateMask<Bits, Reg::MaskPattern::VL1>();
  Reg::Duplicate(field, exponentMask);
  Reg::Duplicate(most, Bits{0});
  const uint16_t vectors = VectorCount(count, ELEMENTS);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<Bits>(count);
    Reg::LoadAlign(exponents, values + i * ELEMENTS);
    Reg::And(exponents, exponents, field, mask);
    Reg::Max(most, most, exponents, all);
  }
  Reg::Reduce<Reg::ReduceType::MAX>(most, most, all);
  Reg::StoreAlign(largest, most, first);
}

/// Writes `before` to the first `count` elements of a row, and `after` to the rest.
template <class Bits>
__aicore__ inline void FillStep(const AscendC::LocalTensor<Bits>& row, Bits before, Bits after, uint32_t count,
                                uint32_t width) {
  asc_vf_call<StepVf<Bits>>(AddressOf<Bits>(row), before, after, count, width);
}

template <class Bits, class T>
__aicore__ inline bool LacksExponent(const AscendC::LocalTensor<Bits>& spare, const AscendC::LocalTensor<T>& values,
                                     Bits exponent, uint32_t count, AscendC::TPipe& pipe) {
  asc_vf_call<LargestExponentVf<Bits>>(AddressOf<Bits>(spare), AddressOf<Bits>(values), exponent, count);
  Await<HardEvent::V_S>(pipe);
  return spare.GetValue(0) != exponent;
}

/// It overwrites `shell.root`.
template <class T, class Data>
__aicore__ inline bool AreFinite(Shell<Data>& shell, const AscendC::LocalTensor<T>& values, uint32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return LacksExponent<uint32_t>(shell.root.template Tensor<uint32_t>(0), values, 0x7F800000, count, shell.pipe);
  } else {
    constexpr uint16_t EXPONENT = __is_same(T, half) ? 0x7C00 : 0x7F80;
    return LacksExponent(shell.root.template Tensor<uint16_t>(0), values, EXPONENT, count, shell.pipe);
  }
}

}  // namespace tilefold::kit
