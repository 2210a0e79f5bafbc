// Multiplies matrices on a Cube core. A factor passes from global memory through L1 to L0A or L0B, and the sums from
// L0C back to global memory. Each of those memories has two halves, so that the four pipes all work at once.

#pragma once

#include "fractals.h"
#include "templates.h"

namespace tilefold::kit {

using AscendC::TPosition;

/// How much of each row L0A and L0B hold at a time.
constexpr uint32_t STEP_BYTES = 128;

/// The two halves of a memory, which one pipe fills and another drains. It takes the flags `id` and `id + 1`.
template <HardEvent FILLED, HardEvent DRAINED>
class PingPong {
 public:
  __aicore__ inline explicit PingPong(uint32_t id) : id_(id) { AscendC::SetFlag<DRAINED>(Flag(1)); }

  __aicore__ inline uint32_t Half() const { return half_; }
  /// Gives up the present half, and waits until the other may be filled.
  __aicore__ inline void Swap() {
    AscendC::SetFlag<DRAINED>(Flag(half_));
    half_ ^= 1;
    AscendC::WaitFlag<DRAINED>(Flag(half_));
  }
  __aicore__ inline void HandOver() {
    AscendC::SetFlag<FILLED>(Flag(half_));
    AscendC::WaitFlag<FILLED>(Flag(half_));
  }
  __aicore__ inline void Close() { AscendC::WaitFlag<DRAINED>(Flag(half_ ^ 1)); }

 private:
  __aicore__ inline event_t Flag(uint32_t half) const { return static_cast<event_t>(id_ + half); }

  uint32_t id_;
  uint32_t half_ = 0;
};

/// One factor's way to the multiplier.
template <class T, bool IS_LEFT>
class Factor {
 public:
  __aicore__ inline Factor(GM_ADDR address, const MatrixLayout& layout) : layout_(layout), staged_(IS_LEFT ? 0 : 2) {
    gm_.SetGlobalBuffer((__gm__ T*)address);
  }

  /// Brings `rows` x `depth` elements to L1, unless the last call has.
  __aicore__ inline void Stage(int64_t offset, uint32_t rows, uint32_t depth) {
    if (offset == offset_ && rows == rows_ && depth == depth_) return;
    offset_ = offset;
    rows_ = rows;
    depth_ = depth;
    staged_.Swap();
    StageMatrix(InL1(), gm_[offset], layout_, rows, depth);
    staged_.HandOver();
  }

  /// Moves `depth` elements of each staged row, from the element `first` on, to one half of L0A or L0B.
  __aicore__ inline AscendC::LocalTensor<T> Load(uint32_t half, uint32_t first, uint32_t depth) const {
    constexpr uint32_t BYTES = MAX_ROWS * STEP_BYTES;
    const AscendC::LocalTensor<T> tensor(IS_LEFT ? TPosition::A2 : TPosition::B2, half * BYTES, BYTES / sizeof(T));
    LoadFractals<IS_LEFT>(tensor, InL1(), {rows_, depth_, layout_.step != 1}, first, depth);
    return tensor;
  }

  __aicore__ inline void Close() { staged_.Close(); }

 private:
  static constexpr uint32_t MAX_ROWS = IS_LEFT ? kMaxTileRows : MAX_TILE_COLUMNS;

  __aicore__ inline AscendC::LocalTensor<T> InL1() const {
    constexpr uint32_t BYTES = MAX_ROWS * kStagedBytes;
    constexpr uint32_t START = IS_LEFT ? 0 : 2 * kMaxTileRows * kStagedBytes;
    return AscendC::LocalTensor<T>(IS_LEFT ? TPosition::A1 : TPosition::B1, START + staged_.Half() * BYTES,
                                   BYTES / sizeof(T));
  }

  AscendC::GlobalTensor<T> gm_;
  const MatrixLayout& layout_;
  PingPong<HardEvent::MTE2_MTE1, HardEvent::MTE1_MTE2> staged_;
  int64_t offset_ = -1;
  uint32_t rows_ = 0;
  uint32_t depth_ = 0;
};

/// Computes parts of a product. T is the factors' type, and U the result's. The sums are floats.
template <class T, class U>
class Multiplier {
 public:
  __aicore__ inline Multiplier(GM_ADDR first, GM_ADDR second, GM_ADDR result, const ProductTiling& tiling)
      : tiling_(tiling),
        left_(tiling.left == 0 ? first : second, tiling.arrays[tiling.left]),
        right_(tiling.left == 0 ? second : first, tiling.arrays[1 - tiling.left]) {
    result_.SetGlobalBuffer((__gm__ U*)result);
  }

  __aicore__ inline void Compute(int64_t batch, Share rows, Share columns) {
    for (int64_t row = rows.begin; row < rows.end; row += tiling_.tile_rows) {
      for (int64_t column = columns.begin; column < columns.end; column += tiling_.tile_columns) {
        ComputeTile(batch, row, column, static_cast<uint32_t>(MinOf(tiling_.tile_rows, rows.end - row)),
                    static_cast<uint32_t>(MinOf(tiling_.tile_columns, columns.end - column)));
      }
    }
  }

  __aicore__ inline void Close() {
    left_.Close();
    right_.Close();
    factors_.Close();
    sums_.Close();
  }

 private:
  __aicore__ inline int64_t OffsetIn(int32_t array, int64_t batch, int64_t row, int64_t element) const {
    const MatrixLayout& layout = tiling_.arrays[array];
    int64_t offset = layout.offset + row * layout.row_stride + element * layout.step;
    for (int32_t axis = 0; batch > 0; batch /= tiling_.batch_shape[axis++])
      offset += batch % tiling_.batch_shape[axis] * layout.batch_strides[axis];
    return offset;
  }

  __aicore__ inline AscendC::LocalTensor<float> Sums() const {
    constexpr uint32_t COUNT = kMaxTileRows * MAX_TILE_COLUMNS;
    return AscendC::LocalTensor<float>(TPosition::CO1, sums_.Half() * COUNT * sizeof(float), COUNT);
  }

  __aicore__ inline void ComputeTile(int64_t batch, int64_t row, int64_t column, uint32_t rows, uint32_t columns) {
    constexpr int64_t STAGED = kStagedBytes / sizeof(T);
    constexpr uint32_t STEP = STEP_BYTES / sizeof(T);
    sums_.Swap();
    for (int64_t start = 0; start < tiling_.depth; start += STAGED) {
      const auto depth = static_cast<uint32_t>(MinOf(STAGED, tiling_.depth - start));
      left_.Stage(OffsetIn(tiling_.left, batch, row, start), rows, depth);
      right_.Stage(OffsetIn(1 - tiling_.left, batch, column, start), columns, depth);
      for (uint32_t first = 0; first < depth; first += STEP)
        Accumulate(rows, columns, first, MinOf(STEP, depth - first), start + first == 0);
    }
    sums_.HandOver();
    StoreSums(result_[OffsetIn(2, batch, row, column)], Sums(), rows, columns, tiling_.arrays[2].row_stride);
  }

  __aicore__ inline void Accumulate(uint32_t rows, uint32_t columns, uint32_t first, uint32_t depth, bool isFirst) {
    // The hardware keeps successive sums into one tile in order by itself only if the tile has this many fractals.
    constexpr uint32_t MIN_ORDERED_FRACTALS = 10;
    factors_.Swap();
    const AscendC::LocalTensor<T> left = left_.Load(factors_.Half(), first, depth);
    const AscendC::LocalTensor<T> right = right_.Load(factors_.Half(), first, depth);
    factors_.HandOver();
    AscendC::MmadParams params = MmadOf(rows, columns, depth);
    params.cmatrixInitVal = isFirst;
    AscendC::Mmad(Sums(), left, right, params);
    if (rows / FRACTAL_ROWS * (columns / FRACTAL_ROWS) >= MIN_ORDERED_FRACTALS) return;
    AscendC::PipeBarrier<PIPE_M>();
  }

  const ProductTiling& tiling_;
  Factor<T, true> left_;
  Factor<T, false> right_;
  PingPong<HardEvent::MTE1_M, HardEvent::M_MTE1> factors_{0};
  PingPong<HardEvent::M_FIX, HardEvent::FIX_M> sums_{0};
  AscendC::GlobalTensor<U> result_;
};

}  // namespace tilefold::kit
