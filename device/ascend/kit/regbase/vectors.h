// The vector functions that only move values about, and what all vector functions share.

#pragma once

#include "planes.h"

namespace tilefold::kit {

namespace Reg = AscendC::Reg;

constexpr uint16_t LANE_BITS = __builtin_ctz(LANES);
constexpr Reg::MaskMergeMode ZEROING = Reg::MaskMergeMode::ZEROING;
static constexpr Reg::CastTrait WIDEN = {Reg::RegLayout::ZERO, Reg::SatMode::UNKNOWN, ZEROING, RoundMode::CAST_NONE};
static constexpr Reg::CastTrait NARROW = {Reg::RegLayout::ZERO, Reg::SatMode::NO_SAT, ZEROING, RoundMode::CAST_RINT};
static constexpr Reg::CastTrait TO_INT = {Reg::RegLayout::UNKNOWN, Reg::SatMode::SAT, ZEROING, RoundMode::CAST_TRUNC};
static constexpr Reg::CastTrait TO_FLOAT = {Reg::RegLayout::UNKNOWN, Reg::SatMode::NO_SAT, ZEROING,
                                            RoundMode::CAST_RINT};

__simd_callee__ inline uint16_t VectorCount(uint32_t count, uint32_t lanes = LANES) {
  return static_cast<uint16_t>((count + lanes - 1) / lanes);
}

/// 0, 1, 2, ...
__simd_callee__ inline void LaneNumbers(Reg::RegTensor<uint32_t>& lanes) {
  Reg::Arange((Reg::RegTensor<int32_t>&)lanes, 0);
}

__simd_vf__ inline void FillVf(__ubuf__ uint32_t* dst, uint32_t word, uint32_t count) {
  Reg::RegTensor<uint32_t> words;
  Reg::Duplicate(words, word);
  const uint16_t vectors = VectorCount(count);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(count);
    Reg::StoreAlign(dst + i * LANES, words, mask);
  }
}

__simd_vf__ inline void MoveVf(__ubuf__ uint32_t* dst, __ubuf__ uint32_t* src, uint32_t count) {
  Reg::RegTensor<uint32_t> words;
  const uint16_t vectors = VectorCount(count);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(count);
    Reg::LoadAlign(words, src + i * LANES);
    Reg::StoreAlign(dst + i * LANES, words, mask);
  }
}

/// Moves elements between `tile`, which has `rows` rows of `width`, and `dense`, which is its transpose without
/// padding. T is uint16_t or uint32_t, and `Signed` its signed twin.
template <bool IS_LOAD, class T, class Signed>
__simd_vf__ inline void TransposeVf(__ubuf__ T* tile, __ubuf__ T* dense, uint16_t rows, uint32_t pitch,
                                    uint32_t width) {
  constexpr uint32_t ELEMENTS = VECTOR_BYTES / sizeof(T);
  Reg::RegTensor<T> columns, places, elements;
  Reg::MaskReg all = Reg::CreateMask<T>();
  Reg::Arange((Reg::RegTensor<Signed>&)columns, 0);
  Reg::Muls(columns, columns, static_cast<T>(rows), all);
  const uint16_t vectors = VectorCount(width, ELEMENTS);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<T>(width);
    for (uint16_t row = 0; row < rows; ++row) {
      Reg::Adds(places, columns, static_cast<T>(i * ELEMENTS * rows + row), mask);
      if constexpr (IS_LOAD) {
        Reg::Gather(elements, dense, places, mask);
        Reg::StoreAlign(tile + row * pitch + i * ELEMENTS, elements, mask);
      } else {
        Reg::LoadAlign(elements, tile + row * pitch + i * ELEMENTS);
        Reg::Scatter(dense, elements, places, mask);
      }
    }
  }
}

/// Fills each row with its first element.
template <class T, Reg::LoadDist BROADCAST>
__simd_vf__ inline void RepeatElementVf(__ubuf__ T* plane, uint16_t rows, uint32_t pitch, uint32_t width) {
  constexpr uint32_t ELEMENTS = VECTOR_BYTES / sizeof(T);
  Reg::RegTensor<T> element;
  const uint16_t vectors = VectorCount(width, ELEMENTS);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::LoadAlign<T, BROADCAST>(element, plane + row * pitch);
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<T>(left);
      Reg::StoreAlign(plane + row * pitch + i * ELEMENTS, element, mask);
    }
  }
}

/// Writes `first + row * rowStep + column * step`.
__simd_vf__ inline void CountVf(__ubuf__ uint32_t* dst, uint32_t first, uint32_t rowStep, uint32_t step, uint16_t rows,
                                uint32_t pitch, uint32_t width) {
  Reg::RegTensor<uint32_t> steps, numbers;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  LaneNumbers(steps);
  Reg::Muls(steps, steps, step, all);
  const uint16_t vectors = VectorCount(width);
  for (uint16_t row = 0; row < rows; ++row) {
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
      Reg::Adds(numbers, steps, first + row * rowStep + i * LANES * step, mask);
      Reg::StoreAlign(dst + row * pitch + i * LANES, numbers, mask);
    }
  }
}

/// Splits 64-bit integers into their low and their high words.
__simd_vf__ inline void SplitVf(__ubuf__ uint32_t* low, __ubuf__ uint32_t* high, __ubuf__ uint32_t* src,
                                uint32_t count) {
  Reg::RegTensor<uint32_t> both, even, odd;
  Reg::MaskReg lower = Reg::CreateMask<uint32_t, Reg::MaskPattern::H>();
  const uint16_t vectors = VectorCount(2 * count);
  for (uint16_t i = 0; i < vectors; ++i) {
    uint32_t left = count - i * (LANES / 2);
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::And(mask, mask, lower, lower);
    Reg::LoadAlign(both, src + i * LANES);
    Reg::DeInterleave(even, odd, both, both);
    Reg::StoreAlign(low + i * (LANES / 2), even, mask);
    Reg::StoreAlign(high + i * (LANES / 2), odd, mask);
  }
}

__simd_vf__ inline void JoinVf(__ubuf__ uint32_t* dst, __ubuf__ uint32_t* low, __ubuf__ uint32_t* high,
                               uint32_t count) {
  Reg::RegTensor<uint32_t> both, unused, even, odd;
  uint32_t left = 2 * count;
  const uint16_t vectors = VectorCount(left);
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(even, low + i * (LANES / 2));
    Reg::LoadAlign(odd, high + i * (LANES / 2));
    Reg::Interleave(both, unused, even, odd);
    Reg::StoreAlign(dst + i * LANES, both, mask);
  }
}

template <class T, class U>
__aicore__ inline __ubuf__ T* AddressOf(const AscendC::LocalTensor<U>& tensor) {
  return (__ubuf__ T*)tensor.GetPhyAddr();
}

__aicore__ inline void Fill(const Words& plane, uint32_t word, uint32_t count) {
  asc_vf_call<FillVf>(AddressOf<uint32_t>(plane), word, count);
}

__aicore__ inline void Move(const Words& dst, const Words& src, uint32_t count) {
  asc_vf_call<MoveVf>(AddressOf<uint32_t>(dst), AddressOf<uint32_t>(src), count);
}

/// Writes each element's offset in global memory, for the first of which that is `first`.
__aicore__ inline void CountRows(const Words& dst, uint32_t first, Run rows, Run row) {
  asc_vf_call<CountVf>(AddressOf<uint32_t>(dst), first, static_cast<uint32_t>(rows.gmStride),
                       static_cast<uint32_t>(row.gmStride), static_cast<uint16_t>(rows.count), rows.ubStride,
                       row.count);
}

/// Element by element. Registers hold what is computed on the way, so it needs no spare planes.
template <class Monoid>
__aicore__ inline void Combine(const Planes& dst, const Planes& a, const Planes& b, const Planes& /*spare*/,
                               Block block) {
  Monoid::Combine(dst, a, b, block.rows, block.pitch, block.width);
}

/// In the control register.
constexpr int8_t SATURATION_BIT = 48;

/// Makes a result that is too large for a half an infinity, and keeps NaNs, whatever mode the core was left in. Gives
/// that mode, for RestoreSaturation.
__aicore__ inline int64_t StopSaturation() {
  int64_t mode = 0;
#ifdef __NPU_ARCH__
  mode = AscendC::GetCtrlSpr<SATURATION_BIT, SATURATION_BIT>();
  AscendC::SetCtrlSpr<SATURATION_BIT, SATURATION_BIT>(1);
#endif
  return mode;
}

__aicore__ inline void RestoreSaturation([[maybe_unused]] int64_t mode) {
#ifdef __NPU_ARCH__
  AscendC::SetCtrlSpr<SATURATION_BIT, SATURATION_BIT>(mode);
#endif
}

}  // namespace tilefold::kit
