// What the vector unit does for a triangular scan.

#pragma once

#include "shell.h"

namespace tilefold::kit {

/// Writes `before` to the first `count` elements of a row, and `after` to the rest.
template <class Bits>
__aicore__ inline void FillStep(const AscendC::LocalTensor<Bits>& row, Bits before, Bits after, uint32_t count,
                                uint32_t width) {
  AscendC::Duplicate(row, after, width);
  Barrier();
  AscendC::Duplicate(row, before, count);
  Barrier();
}

/// Zero times a value is a NaN unless that is finite. It overwrites `shell.work` and `shell.root`.
template <class T, class Data>
__aicore__ inline bool AreFinite(Shell<Data>& shell, const AscendC::LocalTensor<T>& values, uint32_t count) {
  const Floats zeros = As<float>(shell.work[0]);
  if constexpr (sizeof(T) < sizeof(float)) Convert(zeros, values, RoundMode::CAST_NONE, count);
  AscendC::Muls(zeros, sizeof(T) < sizeof(float) ? zeros : As<float>(values), 0.0F, count);
  Barrier();
  FoldRows<Plus>(As<float>(shell.root[0]), zeros, As<float>(shell.work[1]), {1, CeilAlign(count, BLOCK_WORDS), count});
  Await<HardEvent::V_S>(shell.pipe);
  return (shell.root[0].GetValue(0) & 0x7FFFFFFF) == 0;
}

}  // namespace tilefold::kit
