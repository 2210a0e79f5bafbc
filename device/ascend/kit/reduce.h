// Merges the states of many tiles, or of many cores.
//
// A Monoid has PLANES words of state. `Identity(word)` gives each word of its identity, and the chip's `Combine` calls
// its function of that name.

#pragma once

#include "shell.h"

namespace tilefold::kit {

/// Combines the rows pairwise and in order, into the first.
template <class Monoid>
__aicore__ inline void MergeRows(const Planes& states, const Planes& spare, uint32_t rows, uint32_t pitch,
                                 uint32_t width) {
  for (; rows > 1; rows -= rows / 2, pitch *= 2)
    Combine<Monoid>(states, states, states.From(pitch), spare, {static_cast<uint16_t>(rows / 2), 2 * pitch, width});
}

template <class Monoid>
__aicore__ inline void MoveStates(const Planes& dst, const Planes& src, uint32_t count) {
  for (uint32_t word = 0; word < Monoid::PLANES; ++word) Move(dst[word], src[word], count);
}

template <class Monoid>
__aicore__ inline void FillIdentity(const Planes& states, uint32_t count) {
  for (uint32_t word = 0; word < Monoid::PLANES; ++word) Fill(states[word], Monoid::Identity(word), count);
}

/// The binary cache tree. Level k holds the states of 2^k chunks, so a sum's error grows with the logarithm of their
/// number.
template <class Monoid>
class CacheTree {
 public:
  __aicore__ inline CacheTree(const Planes& cache, const Planes& spare, uint32_t outputs)
      : cache_(cache), spare_(spare), outputs_(outputs) {}

  /// Where the next chunk's states are to be put, before `Push`.
  __aicore__ inline Planes Next() const { return Level(TrailingOnes()); }

  __aicore__ inline void Push() {
    const Planes next = Next();
    for (uint32_t level = 0; level < TrailingOnes(); ++level) Prepend(level, next);
    ++chunks_;
  }

  /// Leaves the states of all chunks in the first level.
  __aicore__ inline void Finish() const {
    const Planes root = Level(0);
    if (chunks_ == 0) return FillIdentity<Monoid>(root, outputs_);
    uint32_t level = 0;
    while (!Holds(level)) ++level;
    if (level > 0) MoveStates<Monoid>(root, Level(level), outputs_);
    while (chunks_ >> ++level != 0) {
      if (Holds(level)) Prepend(level, root);
    }
  }

 private:
  __aicore__ inline Planes Level(uint32_t level) const { return cache_.After(level * Monoid::PLANES); }
  __aicore__ inline void Prepend(uint32_t level, const Planes& states) const {
    Combine<Monoid>(states, Level(level), states, spare_, {1, 0, outputs_});
  }
  __aicore__ inline bool Holds(uint32_t level) const { return (chunks_ >> level & 1) != 0; }
  __aicore__ inline uint32_t TrailingOnes() const {
    uint32_t ones = 0;
    while (Holds(ones)) ++ones;
    return ones;
  }

  Planes cache_;
  Planes spare_;
  uint32_t outputs_;
  uint64_t chunks_ = 0;
};

}  // namespace tilefold::kit
