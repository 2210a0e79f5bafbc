// What both chips' moves on the Cube have in common.

#pragma once

#include "boxes.h"
#include "product_tiling.h"

namespace tilefold::kit {

constexpr uint32_t FRACTAL_ROWS = kFractalRows;

/// The part of a factor that L1 holds. A *transposed* one is contiguous along its rows in global memory, and not along
/// the summed axis.
struct StagedMatrix {
  uint32_t rows;
  uint32_t depth;
  bool isTransposed;
};

/// For a copy of `rows` x `columns` elements to L1, whose lines are `pitch` apart in global memory.
template <class Params>
__aicore__ inline Params ToFractals(uint32_t rows, uint32_t columns, int64_t pitch) {
  Params params;
  params.nValue = rows;
  params.dValue = columns;
  params.srcDValue = pitch;
  params.dstNzC0Stride = CeilAlign(rows, FRACTAL_ROWS);
  params.dstNzNStride = 1;
  return params;
}

template <class T>
__aicore__ inline void CopyToFractals(const AscendC::LocalTensor<T>& l1, const AscendC::GlobalTensor<T>& gm,
                                      uint32_t rows, uint32_t columns, int64_t pitch) {
  AscendC::Nd2NzParams params = ToFractals<AscendC::Nd2NzParams>(rows, columns, pitch);
  params.ndNum = 1;
  AscendC::DataCopy(l1, gm, params);
}

/// For a Fixpipe to a row-major matrix of U.
template <class Params, class U>
__aicore__ inline Params ToRows(uint32_t rows, uint32_t columns, int64_t pitch) {
  Params params;
  params.mSize = rows;
  params.nSize = columns;
  params.srcStride = CeilAlign(rows, FRACTAL_ROWS);
  params.dstStride = pitch;
  if constexpr (sizeof(U) == 2) params.quantPre = __is_same(U, half) ? QuantMode_t::F322F16 : QuantMode_t::F322BF16;
  return params;
}

}  // namespace tilefold::kit
