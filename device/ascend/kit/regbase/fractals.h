// How the 950's Cube moves a matrix. L0A and L0B both hold it as L1 does: the first blocks of all its rows, then all
// the second ones, and so on. What is under `__NPU_ARCH__` is not declared in the compiler's pass for the host.

#pragma once

#include "staged_matrix.h"

namespace tilefold::kit {

constexpr int64_t MAX_TILE_COLUMNS = kMaxTileColumns;

template <class T>
__aicore__ inline void StageMatrix(const AscendC::LocalTensor<T>& l1, const AscendC::GlobalTensor<T>& gm,
                                   const MatrixLayout& layout, uint32_t rows, uint32_t depth) {
  if (layout.step == 1) return CopyToFractals(l1, gm, rows, depth, layout.row_stride);
#ifdef __NPU_ARCH__
  AscendC::Dn2NzParams params = ToFractals<AscendC::Dn2NzParams>(rows, depth, layout.step);
  params.dnNum = 1;
  AscendC::DataCopy(l1, gm, params);
#endif
}

/// Moves `depth` elements of each row, from the element `first` on.
template <bool IS_LEFT, class T>
__aicore__ inline void LoadFractals(const AscendC::LocalTensor<T>& l0, const AscendC::LocalTensor<T>& l1,
                                    StagedMatrix staged, uint32_t first, uint32_t depth) {
  AscendC::LoadData2DParamsV2 params;
  params.kStartPosition = first * sizeof(T) / BLOCK_BYTES;
  params.kStep = CeilDiv<uint32_t>(depth * sizeof(T), BLOCK_BYTES);
  params.mStep = params.dstStride = CeilDiv(staged.rows, FRACTAL_ROWS);
  params.srcStride = params.mStep;
  AscendC::LoadData(l0, l1, params);
}

__aicore__ inline AscendC::MmadParams MmadOf(uint32_t rows, uint32_t columns, uint32_t depth) {
  AscendC::MmadParams params;
  params.m = rows;
  params.n = columns;
  params.k = depth;
#ifdef __NPU_ARCH__
  params.disableGemv = true;
#endif
  return params;
}

template <class U>
__aicore__ inline void StoreSums([[maybe_unused]] const AscendC::GlobalTensor<U>& gm,
                                 [[maybe_unused]] const AscendC::LocalTensor<float>& sums,
                                 [[maybe_unused]] uint32_t rows, [[maybe_unused]] uint32_t columns,
                                 [[maybe_unused]] int64_t pitch) {
#ifdef __NPU_ARCH__
  using Params = AscendC::FixpipeParamsArch3510<AscendC::CO2Layout::ROW_MAJOR>;
  AscendC::Fixpipe<U, float, AscendC::CFG_ROW_MAJOR>(gm, sums, ToRows<Params, U>(rows, columns, pitch));
#endif
}

}  // namespace tilefold::kit
