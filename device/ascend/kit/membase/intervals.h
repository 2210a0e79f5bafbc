// Scans one tile, from `shell.states` to `shell.prefixes`, and takes the carry in `shell.root` past it.
//
// The Stage has the monoid `Interval`, whose prefixes may cover up to LONGEST_INTERVAL elements, and the functions
// `Finish(results, carry, prefix, ...)` and `Carry(next, carry, total, ...)`, with RESULT_PLANES and CARRY_PLANES.
// `shell.postWork` has a set of planes for a state, one more plane, and then those functions' spare planes.

#pragma once

#include "scans.h"

namespace tilefold::kit {

/// Each column is a sequence, so one row is done at a time.
template <class Stage, class Data>
__aicore__ inline void ScanColumns(Shell<Data>& shell) {
  using Monoid = typename Stage::Interval;
  const Block block = shell.tile.ScanBlock();
  const Planes& identity = shell.postWork;
  const Planes spare = shell.postWork.After(Monoid::PLANES + 1);
  if (Stage::IS_EXCLUSIVE) FillIdentity<Monoid>(identity, block.width);
  for (uint32_t row = 0; row < block.rows; ++row) {
    const uint32_t at = (Stage::IS_REVERSED ? block.rows - 1 - row : row) * block.pitch;
    const Planes element = shell.states.From(at);
    Stage::Finish(shell.prefixes.From(at), shell.root, Stage::IS_EXCLUSIVE ? identity : element, spare, block.width);
    Stage::Carry(shell.root, shell.root, element, spare, block.width);
  }
}

/// Scans one interval of all the rows by Kogge and Stone's network: at each level, every prefix is combined with the
/// one that lies twice as far back as at the level before.
template <class Stage, class Data>
class RowScan {
 public:
  __aicore__ inline RowScan(Shell<Data>& shell, uint32_t first, uint32_t width)
      : shell_(shell),
        first_(first),
        rows_(shell.tile.Outputs()),
        pitch_(CeilAlign(width, BLOCK_WORDS)),
        width_(width),
        count_(rows_ * pitch_),
        running_(shell.work),
        others_(shell.work.After(WORDS)),
        spare_(others_.After(MaxOf(WORDS + 1, Stage::CARRY_PLANES + Stage::RESULT_PLANES))) {}

  __aicore__ inline void Run() const {
    const uint32_t tilePitch = shell_.tile.Unit(R_AXES);
    for (uint32_t word = 0; word < WORDS; ++word)
      Move({rows_, width_}, {running_[word], pitch_}, {shell_.states[word][first_], tilePitch});
    for (uint32_t distance = 1; distance < width_; distance *= 2) CombineAt(distance);
    KeepTotals();
    if (Stage::IS_EXCLUSIVE) MakeExclusive();

    const Planes results = others_.After(Stage::CARRY_PLANES);
    for (uint32_t word = 0; word < Stage::CARRY_PLANES; ++word) {
      WithRows<Second>(others_[word], others_[word], shell_.root[word], {static_cast<uint16_t>(rows_), pitch_, width_},
                       shell_.copier.Bench(), Copier::BENCH_BLOCKS);
    }
    Stage::Finish(results, others_, running_, spare_, count_);
    for (uint32_t word = 0; word < Stage::RESULT_PLANES; ++word)
      Move({rows_, width_}, {shell_.prefixes[word][first_], tilePitch}, {results[word], pitch_});
    Stage::Carry(shell_.root, shell_.root, shell_.postWork, shell_.postWork.After(WORDS + 1), rows_);
  }

 private:
  using Monoid = typename Stage::Interval;
  static constexpr uint32_t WORDS = Monoid::PLANES;

  /// The rows are combined as one, and then only what did not cross from one row to the next is kept.
  __aicore__ inline void CombineAt(uint32_t distance) const {
    const bool isAligned = distance % BLOCK_WORDS == 0;
    if (!isAligned) {
      Shift(distance);
      Monoid::Combine(others_, others_, running_, spare_, count_);
    } else if (Stage::IS_REVERSED) {
      Monoid::Combine(others_, running_.From(distance), running_, spare_, count_ - distance);
    } else {
      Monoid::Combine(others_, running_, running_.From(distance), spare_, count_ - distance);
    }
    const uint32_t start = isAligned && !Stage::IS_REVERSED ? distance : 0;
    const uint32_t skipped = isAligned || Stage::IS_REVERSED ? 0 : distance;
    for (uint32_t word = 0; word < WORDS; ++word)
      Move({rows_, width_ - distance + skipped, skipped}, {running_[word][start], pitch_}, {others_[word], pitch_});
  }

  /// Gives `others_` the prefixes from less than a block back, which only a Gather can reach.
  __aicore__ inline void Shift(uint32_t distance) const {
    const Words offsets = others_[WORDS];
    Ramp(offsets, (Stage::IS_REVERSED ? distance : 0 - distance) * WORD_BYTES, WORD_BYTES, count_);
    const Words last = offsets[count_ - BLOCK_WORDS];
    if (Stage::IS_REVERSED) AscendC::Mins(last, last, static_cast<int32_t>((count_ - 1) * WORD_BYTES), BLOCK_WORDS);
    if (!Stage::IS_REVERSED) AscendC::Maxs(offsets, offsets, int32_t{0}, BLOCK_WORDS);
    Barrier();
    for (uint32_t word = 0; word < WORDS; ++word) Gather(others_[word], running_[word], offsets, 0, count_);
  }

  __aicore__ inline void KeepTotals() const {
    const Words offsets = shell_.postWork[WORDS];
    Ramp(offsets, (Stage::IS_REVERSED ? 0 : width_ - 1) * WORD_BYTES, pitch_ * WORD_BYTES, rows_);
    for (uint32_t word = 0; word < WORDS; ++word) Gather(shell_.postWork[word], running_[word], offsets, 0, rows_);
  }

  __aicore__ inline void MakeExclusive() const {
    const uint32_t head = Stage::IS_REVERSED ? width_ - 1 : 0;
    Shift(1);
    MoveStates<Monoid>(running_, others_, count_);
    for (uint32_t word = 0; word < WORDS; ++word)
      FillColumns(running_[word], Monoid::Identity(word), rows_, pitch_, head, head + 1);
  }

  Shell<Data>& shell_;
  uint32_t first_;
  uint32_t rows_;
  uint32_t pitch_;
  uint32_t width_;
  uint32_t count_;
  Planes running_;
  Planes others_;
  Planes spare_;
};

template <class Stage, class Data>
__aicore__ inline void ScanTile(Shell<Data>& shell) {
  if (!shell.tile.IsTailR()) return ScanColumns<Stage>(shell);
  const uint32_t width = shell.tile.RowLength();
  const uint32_t intervals = CeilDiv(width, Stage::LONGEST_INTERVAL);
  for (uint32_t i = 0; i < intervals; ++i) {
    const uint32_t first = (Stage::IS_REVERSED ? intervals - 1 - i : i) * Stage::LONGEST_INTERVAL;
    RowScan<Stage, Data>(shell, first, MinOf(width - first, Stage::LONGEST_INTERVAL)).Run();
  }
}

/// Takes each carry past a column of totals.
template <class Stage, class Data>
__aicore__ inline void CarryPast(Shell<Data>& shell, const Planes& totals, uint16_t rows) {
  for (uint32_t row = 0; row < rows; ++row)
    Stage::Carry(shell.root, shell.root, totals.From(row * shell.root.count), shell.postWork, shell.tile.Outputs());
}

}  // namespace tilefold::kit
