// How the 910B's Cube moves a matrix, as *fractals* of 16 rows by one block. L0A holds the fractals of the first 16
// rows, then those of the next 16, and so on. L0B holds the first fractals of all rows, then all the second ones.
//
// No copy to L1 transposes. So a transposed factor is staged as it lies, and turned on its way to L0A or L0B, in
// *squares* of 16 x 16 elements. A square of floats is two fractals, which must lie side by side.

#pragma once

#include "staged_matrix.h"

namespace tilefold::kit {

constexpr int64_t MAX_TILE_COLUMNS = kMaxMemBaseTileColumns;

template <class T>
__aicore__ inline void StageMatrix(const AscendC::LocalTensor<T>& l1, const AscendC::GlobalTensor<T>& gm,
                                   const MatrixLayout& layout, uint32_t rows, uint32_t depth) {
  if (layout.step == 1) return CopyToFractals(l1, gm, rows, depth, layout.row_stride);
  for (uint32_t first = 0; first < depth; first += FRACTAL_ROWS) {
    CopyToFractals(l1[first * CeilAlign(rows, FRACTAL_ROWS)], gm[first * layout.step],
                   MinOf(depth - first, FRACTAL_ROWS), rows, layout.step);
  }
}

/// Moves `depth` elements of each row, from the element `first` on. Each call takes 16 rows.
template <bool IS_LEFT, class T>
__aicore__ inline void LoadFractals(const AscendC::LocalTensor<T>& l0, const AscendC::LocalTensor<T>& l1,
                                    StagedMatrix staged, uint32_t first, uint32_t depth) {
  constexpr uint32_t COLUMNS = BLOCK_BYTES / sizeof(T);
  constexpr uint32_t PER_SQUARE = FRACTAL_ROWS / COLUMNS;
  const uint32_t bands = CeilDiv(staged.rows, FRACTAL_ROWS);
  const uint32_t squares = CeilDiv(depth, FRACTAL_ROWS);
  const uint32_t step = IS_LEFT ? 1 : bands;
  for (uint32_t band = 0; band < bands; ++band) {
    const AscendC::LocalTensor<T> dst = l0[band * (IS_LEFT ? squares * PER_SQUARE : 1) * FRACTAL_ROWS * COLUMNS];
    if (PER_SQUARE > 1 && staged.isTransposed) {
      AscendC::LoadData2dTransposeParams params;
      params.startIndex = first / FRACTAL_ROWS * bands + band;
      params.repeatTimes = squares;
      params.srcStride = bands;
      params.dstGap = PER_SQUARE * step - 1;
      params.dstFracGap = step - 1;
      AscendC::LoadDataWithTranspose(dst, l1, params);
    } else {
      AscendC::LoadData2DParams params;
      params.startIndex = first / COLUMNS * bands + band;
      params.repeatTimes = CeilDiv(depth, COLUMNS);
      params.srcStride = bands;
      params.dstGap = step - 1;
      params.ifTranspose = staged.isTransposed;
      AscendC::LoadData(dst, l1, params);
    }
  }
}

__aicore__ inline AscendC::MmadParams MmadOf(uint32_t rows, uint32_t columns, uint32_t depth) {
  AscendC::MmadParams params;
  // With one row, the Cube would read L0A as a vector, without fractals.
  params.m = rows == 1 ? FRACTAL_ROWS : rows;
  params.n = columns;
  params.k = depth;
  params.kDirectionAlign = true;
  return params;
}

/// This Fixpipe is not declared in the compiler's pass for the host.
template <class U>
__aicore__ inline void StoreSums([[maybe_unused]] const AscendC::GlobalTensor<U>& gm,
                                 [[maybe_unused]] const AscendC::LocalTensor<float>& sums,
                                 [[maybe_unused]] uint32_t rows, [[maybe_unused]] uint32_t columns,
                                 [[maybe_unused]] int64_t pitch) {
#ifdef __NPU_ARCH__
  AscendC::Fixpipe<U, float, AscendC::CFG_ROW_MAJOR>(gm, sums,
                                                     ToRows<AscendC::FixpipeParamsV220, U>(rows, columns, pitch));
#endif
}

}  // namespace tilefold::kit
