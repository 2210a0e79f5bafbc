// The steps that must know which output each element of a tile belongs to: broadcasts and reductions. If the last axis
// is reduced, each row of the tile is an output's; otherwise each column is.

#pragma once

#include "conversions.h"
#include "copies.h"
#include "rows.h"
#include "tile.h"

namespace tilefold::kit {

template <class Data>
__aicore__ inline Block RowsOf(const Tile<Data>& tile) {
  const int32_t inner = tile.IsTailR() ? R_AXES : A_AXES;
  return {static_cast<uint16_t>(tile.Valid(1 - inner)), tile.Unit(inner), tile.Valid(inner)};
}

/// Applies Op to each element and its output's value.
template <class Op, class Shell, class T>
__aicore__ inline void WithOutputs(const Shell& shell, const AscendC::LocalTensor<T>& dst,
                                   const AscendC::LocalTensor<T>& elements, const AscendC::LocalTensor<T>& values) {
  if (!shell.tile.IsTailR()) return WithColumns<Op>(dst, elements, values, RowsOf(shell.tile));
  WithRows<Op>(dst, elements, values, RowsOf(shell.tile), shell.copier.Bench(), Copier::BENCH_BLOCKS);
}

/// Applies Op to each element and the shared value for its step along R.
template <class Op, class Shell, class T>
__aicore__ inline void WithShared(const Shell& shell, const AscendC::LocalTensor<T>& dst,
                                  const AscendC::LocalTensor<T>& elements, const AscendC::LocalTensor<T>& values) {
  const Block block = RowsOf(shell.tile);
  if (shell.tile.IsTailR()) return WithColumns<Op>(dst, elements, values, block);
  // The values are SHARED_PITCH apart, which Brcb cannot take.
  constexpr uint32_t BATCH = Copier::BENCH_BLOCKS / 2;
  const Words blocks = shell.copier.Bench();
  const Words offsets = blocks[BATCH * BLOCK_WORDS];
  Fill(offsets, 0, BLOCK_WORDS);
  Extend(offsets, BLOCK_WORDS, SHARED_PITCH * WORD_BYTES, MinOf<uint32_t>(block.rows, BATCH) * BLOCK_WORDS);
  for (uint32_t first = 0; first < block.rows; first += BATCH) {
    const uint32_t rows = MinOf(block.rows - first, BATCH);
    Gather(blocks, As<int32_t>(values), offsets, first * SHARED_PITCH * WORD_BYTES, rows * BLOCK_WORDS);
    WithBlocks<Op>(dst[first * block.pitch], elements[first * block.pitch], blocks,
                   {static_cast<uint16_t>(rows), block.pitch, block.width});
  }
}

/// An output with several reduced axes has several *lines*, with padding after each. This sets that padding.
template <class Data>
__aicore__ inline void PadLines(const Tile<Data>& tile, const Words& plane, uint32_t word) {
  const uint32_t lines = tile.Outputs() * tile.Unit(R_AXES) / tile.RowPitch();
  FillColumns(plane, word, lines, tile.RowPitch(), tile.RowLength(), tile.RowPitch());
}

/// A sum, maximum or minimum of floats, whose identity has the bits `identity`.
template <class Op, class Data>
__aicore__ inline void FoldFloats(const Tile<Data>& tile, const Floats& totals, const Floats& values,
                                  const Planes& spare, uint32_t identity) {
  if (!tile.IsTailR()) return FoldColumns<Op>(totals, values, spare.Tensor<float>(0), RowsOf(tile));
  if (tile.Valid(R_AXES) > tile.RowLength()) PadLines(tile, As<int32_t>(values), identity);
  FoldRows<Op>(totals, values, spare.Tensor<float>(0), RowsOf(tile));
}

/// Whether no padding lies between the tile's outputs.
template <class Data>
__aicore__ inline bool HasDenseOutputs(const Tile<Data>& tile) {
  return tile.IsTailR() || tile.Outputs() == tile.RowLength();
}

/// Whether each output's flag is 1. The outputs must be dense. The scalar unit waits here for the vector unit.
template <class Shell>
__aicore__ inline bool AreAllSet(const Shell& shell, const Floats& flags, const Planes& spare) {
  const uint32_t count = shell.tile.Outputs();
  const Floats least = count == 1 ? flags : As<float>(shell.copier.Bench());
  if (count > 1) FoldRows<Smaller>(least, flags, spare.Tensor<float>(0), {1, CeilAlign(count, BLOCK_WORDS), count});
  Await<HardEvent::V_S>(shell.pipe);
  return least.GetValue(0) == 1.0F;
}

/// The number of elements that each output has in this tile.
template <class Data>
__aicore__ inline float LengthOf(const Tile<Data>& tile) {
  const uint32_t valid = tile.Valid(R_AXES);
  const uint32_t length = tile.IsTailR() ? CeilDiv(valid, tile.RowPitch()) * tile.RowLength() : valid;
  return static_cast<float>(static_cast<int32_t>(length));
}

}  // namespace tilefold::kit
