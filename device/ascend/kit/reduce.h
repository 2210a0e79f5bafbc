// Reduces the states of a tile's elements to one state per output, and merges the results of many tiles.
//
// A Monoid has PLANES words of state, says whether it IS_ORDERED, and has:
//   FillIdentity(planes, gap)
//   Combine(dst, a, b, rows, pitch, width)               element by element
//   ReduceLanes(dst, dstPitch, src, rows, pitch, width)  each row, of at most one vector, to one state

#pragma once

#include "shell.h"

namespace tilefold::kit {

/// Fills the tile's padding, which holds garbage, with the identity. Call it after the element-wise step, which would
/// turn an identity into something else.
template <class Monoid, class Data>
__aicore__ inline void Pad(const Tile<Data>& tile, const Planes& states) {
  const uint32_t aUnit = tile.Unit(A_AXES);
  const uint32_t rUnit = tile.Unit(R_AXES);
  if (!tile.IsTailR()) return Monoid::FillIdentity(states, {1, 0, tile.Valid(R_AXES) * aUnit, rUnit * aUnit});
  const uint32_t pitch = tile.RowPitch();
  Monoid::FillIdentity(states, {tile.Elements() / pitch, pitch, tile.RowLength(), pitch});
  if (pitch < rUnit) Monoid::FillIdentity(states, {tile.Outputs(), rUnit, tile.Valid(R_AXES), rUnit});
}

/// For a tile laid out as [R][A]: combines the rows pairwise, into the first.
template <class Monoid>
__aicore__ inline void ReduceRows(const Planes& states, uint32_t rows, uint32_t width) {
  for (uint32_t pitch = width; rows > 1; rows -= rows / 2, pitch *= 2) {
    if constexpr (Monoid::IS_ORDERED) {
      Monoid::Combine(states, states, states.From(pitch), rows / 2, 2 * pitch, width);
    } else {
      // Combining the upper half with the lower keeps all lanes busy, however short a row is.
      Monoid::Combine(states, states, states.From((rows - rows / 2) * width), 1, 0, rows / 2 * width);
    }
  }
}

/// For a tile laid out as [A][R]: folds each row down to one vector, and then reduces that vector's lanes.
template <class Monoid>
__aicore__ inline void ReduceColumns(const Planes& dst, Planes states, Planes spare, uint32_t rows, uint32_t pitch) {
  uint32_t width = pitch;
  while (width > LANES) {
    if constexpr (Monoid::IS_ORDERED) {
      const uint32_t vectors = CeilDiv(width, LANES);
      const uint32_t sparePitch = CeilAlign(vectors, BLOCK_WORDS);
      for (uint32_t i = 0; i < vectors; ++i)
        Monoid::ReduceLanes(spare.From(i), sparePitch, states.From(i * LANES), rows, pitch,
                            MinOf(width - i * LANES, LANES));
      const Planes used = states;
      states = spare;
      spare = used;
      width = vectors;
      pitch = sparePitch;
    } else {
      const uint32_t kept = CeilAlign(width / 2, LANES);
      Monoid::Combine(states, states, states.From(kept), rows, pitch, width - kept);
      width = kept;
    }
  }
  Monoid::ReduceLanes(dst, 1, states, rows, pitch, width);
}

template <class Monoid>
__aicore__ inline void Move(const Planes& dst, const Planes& src, uint32_t count) {
  for (uint32_t plane = 0; plane < Monoid::PLANES; ++plane)
    asc_vf_call<RepeatRowVf>(dst.At<uint32_t>(plane), src.At<uint32_t>(plane), uint16_t{1}, count);
}

/// The states must have been padded, and are overwritten.
template <class Monoid, class Data>
__aicore__ inline void ReduceTile(Shell<Data>& shell, const Planes& dst) {
  const Tile<Data>& tile = shell.tile;
  if (tile.IsTailR()) return ReduceColumns<Monoid>(dst, shell.states, shell.pair, tile.Outputs(), tile.Unit(R_AXES));
  ReduceRows<Monoid>(shell.states, tile.Unit(R_AXES), tile.Unit(A_AXES));
  Move<Monoid>(dst, shell.states, tile.Outputs());
}

/// For a tile that holds all of R.
template <class Monoid, class Data>
__aicore__ inline void Reduce(Shell<Data>& shell) {
  Pad<Monoid>(shell.tile, shell.states);
  ReduceTile<Monoid>(shell, shell.root);
}

/// The binary cache tree. Level k holds the states of 2^k chunks, so a sum's error grows with the logarithm of their
/// number.
template <class Monoid>
class CacheTree {
 public:
  __aicore__ inline CacheTree(const Planes& cache, uint32_t outputs) : cache_(cache), outputs_(outputs) {}

  /// Where the next chunk's states are to be put, before `Push`.
  __aicore__ inline Planes Next() const { return Level(TrailingOnes()); }

  __aicore__ inline void Push() {
    const Planes next = Next();
    for (uint32_t level = 0; level < TrailingOnes(); ++level) Monoid::Combine(next, Level(level), next, 1, 0, outputs_);
    ++chunks_;
  }

  /// Leaves the states of all chunks in the first level.
  __aicore__ inline void Finish() const {
    const Planes root = Level(0);
    if (chunks_ == 0) return Monoid::FillIdentity(root, {1, 0, 0, outputs_});
    uint32_t level = 0;
    while (!Holds(level)) ++level;
    if (level > 0) Move<Monoid>(root, Level(level), outputs_);
    while (chunks_ >> ++level != 0) {
      if (Holds(level)) Monoid::Combine(root, Level(level), root, 1, 0, outputs_);
    }
  }

 private:
  __aicore__ inline Planes Level(uint32_t level) const { return cache_.From(level * Monoid::PLANES * cache_.words); }
  __aicore__ inline bool Holds(uint32_t level) const { return (chunks_ >> level & 1) != 0; }
  __aicore__ inline uint32_t TrailingOnes() const {
    uint32_t ones = 0;
    while (Holds(ones)) ++ones;
    return ones;
  }

  Planes cache_;
  uint32_t outputs_;
  uint64_t chunks_ = 0;
};

}  // namespace tilefold::kit
