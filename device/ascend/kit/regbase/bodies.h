// Helpers for the body of a custom operation. They let one body serve float, half and bfloat16_t, and compute in float.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

template <class T>
__simd_callee__ inline void LoadFloats(Reg::RegTensor<float>& values, __ubuf__ T* src, Reg::MaskReg& mask) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Reg::LoadAlign(values, src);
  } else {
    Reg::RegTensor<T> halves;
    Reg::LoadAlign<T, Reg::LoadDist::DIST_UNPACK_B16>(halves, src);
    Reg::Cast<float, T, WIDEN>(values, halves, mask);
  }
}

/// Broadcasts one element to every lane.
template <class T>
__simd_callee__ inline void SpreadFloat(Reg::RegTensor<float>& values, __ubuf__ T* src, Reg::MaskReg& mask) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Reg::LoadAlign<T, Reg::LoadDist::DIST_BRC_B32>(values, src);
  } else {
    Reg::RegTensor<T> halves;
    Reg::LoadAlign<T, Reg::LoadDist::DIST_BRC_B16>(halves, src);
    Reg::Cast<float, T, WIDEN>(values, halves, mask);
  }
}

template <class T>
__simd_callee__ inline void StoreFloats(__ubuf__ T* dst, Reg::RegTensor<float>& values, Reg::MaskReg& mask) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Reg::StoreAlign(dst, values, mask);
  } else {
    Reg::RegTensor<T> halves;
    Reg::Cast<T, float, NARROW>(halves, values, mask);
    Reg::StoreAlign<T, Reg::StoreDist::DIST_PACK_B32>(dst, halves, mask);
  }
}

/// Stores the first lane to one element.
template <class T>
__simd_callee__ inline void StoreFirstFloat(__ubuf__ T* dst, Reg::RegTensor<float>& values) {
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  if constexpr (sizeof(T) == sizeof(float)) {
    Reg::StoreAlign<T, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(dst, values, all);
  } else {
    Reg::RegTensor<T> halves;
    Reg::Cast<T, float, NARROW>(halves, values, all);
    Reg::StoreAlign<T, Reg::StoreDist::DIST_FIRST_ELEMENT_B16>(dst, halves, all);
  }
}

}  // namespace tilefold::kit
