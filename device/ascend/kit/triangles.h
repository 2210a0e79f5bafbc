// A cumulative sum of short rows, as their product with a triangle of ones on the Cube.
//
// The triangle's zeros turn an infinity or a NaN into NaNs all along its row, where a scan leaves the earlier results
// as they are. So the sub-blocks look at one result of each row, and scan the chunks that have such a row themselves.

#pragma once

#include "mixed.h"
#include "scans.h"
#include "triangle_parts.h"

namespace tilefold::kit {

/// The bits of a floating-point type.
template <class T>
struct FloatBits {
  using Type = uint16_t;
  static constexpr Type ONE = __is_same(T, half) ? 0x3C00 : 0x3F80;
};

template <>
struct FloatBits<float> {
  using Type = uint32_t;
  static constexpr Type ONE = 0x3F800000;
};

/// Row j has ones for the elements that result j adds up. The vector cores share the rows.
template <class Stage, class T, class Data>
__aicore__ inline void WriteTriangle(GM_ADDR triangle, uint32_t length, const Data& data, AscendC::TPipe& pipe) {
  using Bits = typename FloatBits<T>::Type;
  constexpr Bits BEFORE = Stage::IS_REVERSED ? 0 : FloatBits<T>::ONE;
  constexpr Bits AFTER = Stage::IS_REVERSED ? FloatBits<T>::ONE : 0;
  if (IsIdle(data)) return;
  const Copier copier(pipe);
  Queued<TPosition::VECOUT> row;
  row.Init(pipe, sizeof(T), CeilAlign(length, BLOCK_BYTES) * WORD_BYTES, 2);
  for (auto j = static_cast<uint32_t>(AscendC::GetBlockIdx()); j < length; j += data.usedCoreNum) {
    row.Alloc();
    const uint32_t count = Stage::IS_REVERSED == Stage::IS_EXCLUSIVE ? j + 1 : j;
    FillStep(row.Tensor<Bits>(0), BEFORE, AFTER, count, length);
    row.HandOver();
    Box box;
    box.offset = int64_t{j} * length;
    box.Add({length, 1, 1});
    copier.Copy<false>(row.Tensor<Bits>(0), triangle, box);
    row.Free();
  }
}

/// Whether the first result of each of the tile's rows is finite.
template <class T, class Data>
__aicore__ inline bool IsFinite(Shell<Data>& shell, GM_ADDR result) {
  using Bits = typename FloatBits<T>::Type;
  shell.tile.Seek(R_AXES, 0);
  shell.in.Alloc();
  shell.copier.template Copy<true>(shell.in.template Tensor<Bits>(0), result,
                                   shell.tile.OutputsOf(shell.data.operands[1]));
  shell.in.HandOver();
  const bool isFinite = AreFinite(shell, shell.in.template Tensor<T>(0), shell.tile.Outputs());
  shell.in.Free();
  return isFinite;
}

template <class Stage, class T, class Tensors, class Data>
__aicore__ inline void RescanNonFinite(const Tensors& gm, GM_ADDR result, const Data& data, AscendC::TPipe& pipe,
                                       Halves deal) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Bytes());
  for (Share own; HasMore(deal, data, own); ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    if (IsFinite<T>(shell, result)) continue;
    BeginCarry<Stage>(shell, gm, own.begin);
    ScanChunks<Stage>(shell, gm, {0, data.rLoopCntTotal});
  }
}

}  // namespace tilefold::kit
