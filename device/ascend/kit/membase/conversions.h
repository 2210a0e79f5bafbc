// Between planes of words and dense arrays of integers of other sizes. A byte converts only to and from a half.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

/// Compare takes only whole repeats, so it reads some words past the last.
__aicore__ inline uint32_t InRepeats(uint32_t count) { return CeilAlign(count, LANES); }

/// And, Or and Not take only 16-bit integers. This is how many of those hold a bit for each element.
__aicore__ inline uint32_t MaskHalves(uint32_t count) { return CeilDiv<uint32_t>(count, 16); }

/// Keeps the low `bits` of each word. The rest become zeros if T is uint32_t, and copies of the sign if it is int32_t.
template <class T>
__aicore__ inline void KeepLowBits(const Words& dst, const Words& src, uint32_t bits, uint32_t count) {
  AscendC::ShiftLeft(As<T>(dst), As<T>(src), static_cast<T>(32 - bits), count);
  Barrier();
  AscendC::ShiftRight(As<T>(dst), As<T>(dst), static_cast<T>(32 - bits), count);
  Barrier();
}

template <class To, class From>
__aicore__ inline void Convert(const AscendC::LocalTensor<To>& dst, const AscendC::LocalTensor<From>& src,
                               RoundMode mode, uint32_t count) {
  AscendC::Cast(dst, src, mode, count);
  Barrier();
}

/// Both extend with zeros. The first needs one spare plane.
__aicore__ inline void Widen(const Words& dst, const AscendC::LocalTensor<uint8_t>& src, const Planes& spare,
                             uint32_t count) {
  Convert(As<half>(spare[0]), src, RoundMode::CAST_NONE, count);
  Convert(dst, As<half>(spare[0]), RoundMode::CAST_RINT, count);
}
__aicore__ inline void Widen(const Words& dst, const AscendC::LocalTensor<uint16_t>& src, uint32_t count) {
  Convert(As<float>(dst), As<int16_t>(src), RoundMode::CAST_NONE, count);
  Convert(dst, As<float>(dst), RoundMode::CAST_RINT, count);
  KeepLowBits<uint32_t>(dst, dst, 16, count);
}

/// Both wrap, where a Cast alone would saturate. They need two spare planes, and one.
__aicore__ inline void Narrow(const AscendC::LocalTensor<uint8_t>& dst, const Words& src, const Planes& spare,
                              uint32_t count) {
  KeepLowBits<uint32_t>(spare[0], src, 8, count);
  Convert(As<float>(spare[0]), spare[0], RoundMode::CAST_RINT, count);
  Convert(As<half>(spare[1]), As<float>(spare[0]), RoundMode::CAST_RINT, count);
  Convert(dst, As<half>(spare[1]), RoundMode::CAST_RINT, count);
}
__aicore__ inline void Narrow(const AscendC::LocalTensor<uint16_t>& dst, const Words& src, const Planes& spare,
                              uint32_t count) {
  KeepLowBits<int32_t>(spare[0], src, 16, count);
  Convert(As<int16_t>(dst), spare[0], RoundMode::CAST_NONE, count);
}

/// Interleaves the words of 64-bit integers, one plane's worth at a time. It needs four spare planes.
__aicore__ inline void JoinWords(const Words& dst, const Words& low, const Words& high, const Planes& spare,
                                 uint32_t count) {
  const uint32_t piece = CeilAlign(count, BLOCK_WORDS);
  Move(spare[0], low, count);
  Move(spare[1], high, count);
  Grid(spare[2], spare[3], 2, WORD_BYTES, spare.count * WORD_BYTES, piece);
  for (uint32_t first = 0; first < 2 * count; first += piece)
    Gather(dst[first], spare[0], spare[2], first / 2 * WORD_BYTES, MinOf(piece, 2 * count - first));
}

}  // namespace tilefold::kit
