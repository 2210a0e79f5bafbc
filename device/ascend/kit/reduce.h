// Merges the states of many tiles, or of many cores.
//
// A Monoid has PLANES words of state, and has:
//   FillIdentity(planes, count)
//   Combine(dst, a, b, rows, pitch, width)   element by element

#pragma once

#include "shell.h"

namespace tilefold::kit {

/// Combines the rows pairwise and in order, into the first.
template <class Monoid>
__aicore__ inline void MergeRows(const Planes& states, uint32_t rows, uint32_t pitch, uint32_t width) {
  for (; rows > 1; rows -= rows / 2, pitch *= 2)
    Monoid::Combine(states, states, states.From(pitch), rows / 2, 2 * pitch, width);
}

template <class Monoid>
__aicore__ inline void Move(const Planes& dst, const Planes& src, uint32_t count) {
  for (uint32_t plane = 0; plane < Monoid::PLANES * WORD_BYTES; plane += WORD_BYTES)
    asc_vf_call<MoveVf>(dst.At<uint32_t>(plane), src.At<uint32_t>(plane), count);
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
    if (chunks_ == 0) return Monoid::FillIdentity(root, outputs_);
    uint32_t level = 0;
    while (!Holds(level)) ++level;
    if (level > 0) Move<Monoid>(root, Level(level), outputs_);
    while (chunks_ >> ++level != 0) {
      if (Holds(level)) Monoid::Combine(root, Level(level), root, 1, 0, outputs_);
    }
  }

 private:
  __aicore__ inline Planes Level(uint32_t level) const { return cache_.From(level * Monoid::PLANES * cache_.count); }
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
