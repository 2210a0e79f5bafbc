// The calls that only move words about. The 910B has no vector registers: each call reads and writes the Unified
// Buffer.

#pragma once

#include "rectangles.h"

/// It lets the body of a custom operation tell the chips apart, in the pass for the host too.
#define TILEFOLD_MEMBASE 1

namespace tilefold::kit {

__aicore__ inline void Fill(const Words& plane, uint32_t word, uint32_t count) {
  AscendC::Duplicate(plane, static_cast<int32_t>(word), count);
  Barrier();
}

__aicore__ inline void Move(const Words& dst, const Words& src, uint32_t count) {
  AscendC::Adds(dst, src, int32_t{0}, count);
  Barrier();
}

/// Keeps the even words of `src`, or the odd ones. `count` is how many that leaves.
__aicore__ inline void TakeEveryOther(const Words& dst, const Words& src, bool takesOdd, uint32_t count) {
  uint64_t taken = 0;
  AscendC::GatherMask(dst, src, static_cast<uint8_t>(takesOdd ? 2 : 1), /*reduceMode=*/true, 2 * count, {1, 1, 8, 0},
                      taken);
  Barrier();
}

/// `offsets` and `base` are in bytes.
template <class T>
__aicore__ inline void Gather(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src,
                              const Words& offsets, uint32_t base, uint32_t count) {
  AscendC::Gather(dst, src, As<uint32_t>(offsets), base, count);
  Barrier();
}

/// Extends a table whose first `period` words are set, so that each is `step` more than the one a period before it.
__aicore__ inline void Extend(const Words& table, uint32_t period, uint32_t step, uint32_t count) {
  for (; period < count; period *= 2, step *= 2) {
    AscendC::Adds(table[period], table, static_cast<int32_t>(step), MinOf(period, count - period));
    Barrier();
  }
}

/// Writes `first + i * step`. CreateVecIndex would make a call for every repeat, so it only gives the first block.
__aicore__ inline void Ramp(const Words& table, uint32_t first, uint32_t step, uint32_t count) {
  const uint32_t seeds = MinOf(count, BLOCK_WORDS);
  AscendC::CreateVecIndex(table, int32_t{0}, seeds);
  Barrier();
  AscendC::Muls(table, table, static_cast<int32_t>(step), seeds);
  Barrier();
  AscendC::Adds(table, table, static_cast<int32_t>(first), seeds);
  Barrier();
  Extend(table, BLOCK_WORDS, BLOCK_WORDS * step, count);
}

/// Writes `i / period * rowStep + i % period * step`. It overwrites `spare`, unless the period is of whole blocks.
__aicore__ inline void Grid(const Words& table, const Words& spare, uint32_t period, uint32_t rowStep, uint32_t step,
                            uint32_t count) {
  if (period % BLOCK_WORDS == 0) {
    Ramp(table, 0, step, MinOf(period, count));
    return Extend(table, period, rowStep, count);
  }
  // Eight periods end on a block. There is no integer division, but a float's is exact for so few.
  const uint32_t seeds = MinOf(BLOCK_WORDS * period, count);
  const Floats rows = As<float>(spare);
  Ramp(spare, 1, 2, seeds);
  AscendC::Cast(rows, spare, RoundMode::CAST_RINT, seeds);
  Barrier();
  AscendC::Muls(rows, rows, 0.5F / static_cast<float>(static_cast<int32_t>(period)), seeds);
  Barrier();
  AscendC::Cast(spare, rows, RoundMode::CAST_FLOOR, seeds);
  Barrier();
  AscendC::Muls(spare, spare, static_cast<int32_t>(rowStep - period * step), seeds);
  Ramp(table, 0, step, seeds);
  AscendC::Add(table, table, spare, seeds);
  Barrier();
  Extend(table, BLOCK_WORDS * period, BLOCK_WORDS * rowStep, count);
}

/// Writes each element's offset in global memory, for the first of which that is `first`.
__aicore__ inline void CountRows(const Words& dst, uint32_t first, Run rows, Run row) {
  const bool isOneRow = rows.count == 1;
  Ramp(dst, first, static_cast<uint32_t>(row.gmStride), isOneRow ? row.count : rows.ubStride);
  if (isOneRow) return;
  Extend(dst, rows.ubStride, static_cast<uint32_t>(rows.gmStride), (rows.count - 1) * rows.ubStride + row.count);
}

/// Element by element. `spare` takes what is computed on the way.
template <class Monoid>
__aicore__ inline void Combine(const Planes& dst, const Planes& a, const Planes& b, const Planes& spare, Block block) {
  for (uint32_t row = 0, at = 0; row < block.rows; ++row, at += block.pitch)
    Monoid::Combine(dst.From(at), a.From(at), b.From(at), spare, block.width);
}

/// Makes a result that is too large for a half an infinity, and keeps NaNs, whatever mode the core was left in. Gives
/// that mode, for RestoreSaturation.
__aicore__ inline int64_t StopSaturation() {
  const bool saturates = AscendC::GetSaturationFlag<AscendC::SaturationMode::FLOAT>();
  AscendC::SetSaturationFlag<AscendC::SaturationMode::FLOAT>(false);
  return saturates ? 1 : 0;
}

__aicore__ inline void RestoreSaturation(int64_t mode) {
  AscendC::SetSaturationFlag<AscendC::SaturationMode::FLOAT>(mode != 0);
}

}  // namespace tilefold::kit
