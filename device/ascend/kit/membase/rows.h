// Broadcasts and float reductions on rows of words, in the forms of Huawei's own operators. The body of a custom
// operation may call them too.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

/// `dst = a Op b`, or with `Flipped<Op>` the other way round, or with `Second` just b.
template <class Op>
struct Flipped {};
struct Second {};

template <class Op, class T>
__aicore__ inline void ApplyTo(Op, Rectangle area, const Strided<T>& dst, const Strided<T>& a, const Strided<T>& b) {
  Apply<Op>(area, dst, a, b);
}
template <class Op, class T>
__aicore__ inline void ApplyTo(Flipped<Op>, Rectangle area, const Strided<T>& dst, const Strided<T>& a,
                               const Strided<T>& b) {
  Apply<Op>(area, dst, b, a);
}
template <class T>
__aicore__ inline void ApplyTo(Second, Rectangle area, const Strided<T>& dst, const Strided<T>& /*a*/,
                               const Strided<T>& b) {
  Move(area, {As<int32_t>(dst.tensor), dst.rowStep}, {As<int32_t>(b.tensor), b.rowStep, b.stripStep, b.blockStride});
}

/// Applies Op to each element and its column's value.
template <class Op, class T>
__aicore__ inline void WithColumns(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& elements,
                                   const AscendC::LocalTensor<T>& values, Block block) {
  ApplyTo(Op(), {block.rows, block.width}, Strided<T>{dst, block.pitch}, Strided<T>{elements, block.pitch},
          Strided<T>{values, 0});
}

/// Applies Op to each element and its row's value, which fills one of `blocks`.
template <class Op, class T>
__aicore__ inline void WithBlocks(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& elements,
                                  const Words& blocks, Block block) {
  ApplyTo(Op(), {block.rows, block.width}, Strided<T>{dst, block.pitch}, Strided<T>{elements, block.pitch},
          Strided<T>{As<T>(blocks), BLOCK_WORDS, 0, 0});
}

/// The same for dense values, which are read eight at a time. `spare` has room for `spareBlocks`, at least eight.
template <class Op, class T>
__aicore__ inline void WithRows(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& elements,
                                const AscendC::LocalTensor<T>& values, Block block, const Words& spare,
                                uint32_t spareBlocks) {
  const uint32_t batch = MinOf(spareBlocks, MAX_REPEATS) / BLOCK_WORDS * BLOCK_WORDS;
  for (uint32_t first = 0; first < block.rows; first += batch) {
    const uint32_t rows = MinOf(block.rows - first, batch);
    AscendC::Brcb(spare, As<int32_t>(values[first]), static_cast<uint8_t>(CeilDiv(rows, BLOCK_WORDS)), {1, 8});
    Barrier();
    WithBlocks<Op>(dst[first * block.pitch], elements[first * block.pitch], spare,
                   {static_cast<uint16_t>(rows), block.pitch, block.width});
  }
}

/// Folds the upper half of `count` slabs of `size` words onto the lower half, until at most `most` are left. Gives
/// their number.
template <class Op>
__aicore__ inline uint32_t Halve(const Floats& slabs, uint32_t count, uint32_t size, uint32_t most = 1) {
  for (; count > most; count -= count / 2) {
    Op::Call(slabs, slabs, slabs[(count - count / 2) * size], static_cast<int32_t>(count / 2 * size));
    Barrier();
  }
  return count;
}

/// Folds slabs that have a strip of each row onto the first. Few rows take fewer calls if each *accumulates*: the
/// target stays where it is while the source moves on. Rounding errors grow along such a run, so it is kept short.
template <class Op>
__aicore__ inline void FoldSlabs(const Floats& slabs, uint32_t count, uint32_t rows) {
  constexpr uint32_t RUN_HALVINGS = 5;
  const bool accumulates = rows < RUN_HALVINGS && count > 1U << rows;
  count = Halve<Op>(slabs, count, rows * LANES, accumulates ? 1U << RUN_HALVINGS : 1);
  if (!accumulates) return;
  const AscendC::BinaryRepeatParams strides(1, 1, 1, 0, static_cast<uint8_t>(rows * LANES / BLOCK_WORDS), 0);
  for (uint32_t row = 0; row < rows; ++row) {
    Op::Call(slabs[row * LANES], slabs[(rows + row) * LANES], slabs[row * LANES], uint64_t{LANES},
             static_cast<uint8_t>(count - 1), strides);
  }
  Barrier();
}

/// For rows of at most one repeat.
template <class Op>
__aicore__ inline void FoldShortRows(const Floats& totals, const Floats& values, Block block) {
  // Two calls that wrote into one block would need a barrier between them.
  constexpr uint32_t BATCH = MAX_REPEATS / BLOCK_WORDS * BLOCK_WORDS;
  for (uint32_t first = 0; first < block.rows; first += BATCH) {
    AscendC::ReduceRepeat<Op::REDUCTION>(totals[first], values[first * block.pitch], static_cast<int32_t>(block.width),
                                         static_cast<int32_t>(MinOf(block.rows - first, BATCH)), 1, 1,
                                         static_cast<int32_t>(block.pitch / BLOCK_WORDS),
                                         AscendC::ReduceOrder::ORDER_ONLY_VALUE);
  }
  Barrier();
}

/// Folds each row. The first halving goes to `spare`, which has room for the rows, and sorts their strips by
/// column. Each later one then takes all the rows in one call.
template <class Op>
__aicore__ inline void FoldRows(const Floats& totals, const Floats& values, const Floats& spare, Block block) {
  if (block.width <= LANES) return FoldShortRows<Op>(totals, values, block);
  const uint32_t strips = block.width / LANES;
  const uint32_t pairs = strips / 2;
  const uint32_t slab = block.rows * LANES;
  const Strided<float> slabs = {spare, LANES, slab};
  Apply<Op, float>({block.rows, pairs * LANES}, slabs, {values, block.pitch}, {values[pairs * LANES], block.pitch});
  if (strips % 2 == 1) {
    Move({block.rows, LANES}, {As<int32_t>(spare[pairs * slab]), LANES},
         {As<int32_t>(values[2 * pairs * LANES]), block.pitch});
  }
  if (block.width % LANES > 0)
    Apply<Op, float>({block.rows, block.width % LANES}, slabs, slabs, {values[strips * LANES], block.pitch});
  FoldSlabs<Op>(spare, strips - pairs, block.rows);
  FoldShortRows<Op>(totals, spare, {block.rows, LANES, LANES});
}

/// Folds each column, as a tree.
template <class Op>
__aicore__ inline void FoldColumns(const Floats& totals, const Floats& values, const Floats& spare, Block block) {
  if (block.rows == 1) return Move(As<int32_t>(totals), As<int32_t>(values), block.width);
  const uint32_t pairs = block.rows / 2;
  const uint32_t size = pairs * block.pitch;
  Op::Call(spare, values, values[block.rows * block.pitch - size], static_cast<int32_t>(size));
  Barrier();
  if (block.rows % 2 == 1) Move(As<int32_t>(spare[size]), As<int32_t>(values[size]), block.pitch);
  Halve<Op>(spare, block.rows - pairs, block.pitch);
  Move(As<int32_t>(totals), As<int32_t>(spare), block.width);
}

}  // namespace tilefold::kit
