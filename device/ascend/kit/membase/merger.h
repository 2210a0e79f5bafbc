// Reductions that the chip has no call for.

#pragma once

#include "sweeps.h"

namespace tilefold::kit {

/// Folds a tile by any monoid, as a tree and in order: it sorts neighbours into two sets of planes, and combines those.
/// `work` has three sets of planes, of which the first has the elements' states, and then the monoid's spare ones.
template <class Monoid, class Data>
class Merger {
 public:
  __aicore__ inline Merger(const Tile<Data>& tile, const Planes& work)
      : tile_(tile),
        states_(work),
        even_(work.After(WORDS)),
        odd_(work.After(2 * WORDS)),
        spare_(work.After(3 * WORDS)) {}

  /// Leaves a state for each output at the start of the first set of planes.
  __aicore__ inline void Run() const { tile_.IsTailR() ? MergeRows() : MergeColumns(); }

 private:
  static constexpr uint32_t WORDS = Monoid::PLANES;

  /// Rows of whole blocks can be halved three times before one of them starts at an odd word.
  __aicore__ inline void MergeRows() const {
    Block block = RowsOf(tile_);
    for (uint32_t word = 0; word < WORDS && block.width > tile_.RowLength(); ++word)
      PadLines(tile_, states_[word], Monoid::Identity(word));
    while (true) {
      for (uint32_t word = 0; word < WORDS; ++word)
        FillColumns(states_[word], Monoid::Identity(word), block.rows, block.pitch, block.width, block.pitch);
      for (uint32_t part = 2; part <= BLOCK_WORDS; part *= 2) MergeNeighbours(block.rows * block.pitch / part);
      block.width = block.pitch / BLOCK_WORDS;
      if (block.width == 1) return;
      block.pitch = CeilAlign(block.width, BLOCK_WORDS);
      AlignRows(block);
    }
  }

  __aicore__ inline void MergeNeighbours(uint32_t pairs) const {
    for (uint32_t word = 0; word < WORDS; ++word) {
      TakeEveryOther(even_[word], states_[word], false, pairs);
      TakeEveryOther(odd_[word], states_[word], true, pairs);
    }
    Monoid::Combine(states_, even_, odd_, spare_, pairs);
  }

  /// Moves dense rows apart, to the block's pitch.
  __aicore__ inline void AlignRows(Block block) const {
    if (block.rows == 1 || block.pitch == block.width) return;
    const uint32_t count = block.rows * block.pitch;
    Grid(odd_[0], even_[0], block.pitch, block.width * WORD_BYTES, WORD_BYTES, count);
    for (uint32_t word = 0; word < WORDS; ++word) {
      Gather(even_[0], states_[word], odd_[0], 0, count);
      Move(states_[word], even_[0], count);
    }
  }

  __aicore__ inline void MergeColumns() const {
    const uint32_t pitch = tile_.Unit(A_AXES);
    for (uint32_t rows = tile_.Valid(R_AXES); rows > 1; rows -= rows / 2) {
      const Rectangle pairs = {rows / 2, pitch};
      for (uint32_t word = 0; word < WORDS; ++word) {
        Move(pairs, {even_[word], pitch}, {states_[word], 2 * pitch});
        Move(pairs, {odd_[word], pitch}, {states_[word][pitch], 2 * pitch});
      }
      Monoid::Combine(states_, even_, odd_, spare_, pairs.rows * pitch);
      for (uint32_t word = 0; word < WORDS && rows % 2 == 1; ++word)
        Move(states_[word][pairs.rows * pitch], states_[word][(rows - 1) * pitch], pitch);
    }
  }

  const Tile<Data>& tile_;
  Planes states_;
  Planes even_;
  Planes odd_;
  Planes spare_;
};

}  // namespace tilefold::kit
