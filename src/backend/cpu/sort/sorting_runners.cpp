// Sorts, partitions and the lowest keys of rows.

#include "backend/cpu/sort/row_sorter.h"

namespace tilefold::cpu {
namespace {

template <class Key>
class SortingRunner final : public SortRunner {
 public:
  SortingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        sorting_(std::get_if<Sorting>(&sort().query)),
        is_whole_(slots().extent == length()),
        gives_positions_(uses_state(1) || !is_whole_),
        is_in_place_(sorting_ != nullptr && !gives_positions_),
        pitch_(pitch_for(length())),
        slot_pitch_(pitch_for(slots().extent)),
        reader_(reader_of_pieces(pitch_)),
        writer_(writer_of(is_whole_ ? piece_length() : slots().extent, slot_pitch_)) {}

 private:
  uint64_t run_task(const Task& task) const override {
    const Scratch<Key> keys(rows() * pitch_);
    const Scratch<Key> sorted = is_in_place_ ? keys : Scratch<Key>(uses_state(0) ? rows() * slot_pitch_ : 0);
    const Scratch<int64_t> positions(gives_positions_ ? rows() * slot_pitch_ : 0);
    RowSorter<Key> sorter(sorting_ != nullptr && sorting_->ties_zeros, task.threads);
    std::atomic<uint64_t> failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      const auto write = [&](int64_t first) {
        Cursor at = corner;
        at.advance(slot_step_, first);
        if (const uint64_t own = writer_.run(at, {sorted.at(first), positions.at(first)}, task.mode)) failed |= own;
      };
      for_each_piece(task, corner, [&](const Piece& piece) { reader_.run(piece.corner, {keys.at(piece.first)}); });
      for (int64_t row = 0; row < rows(); ++row)
        sort_row(task, sorter, keys.at(row * pitch_), sorted.at(row * slot_pitch_), positions.at(row * slot_pitch_));
      is_whole_ ? for_each_piece(task, corner, [&](const Piece& piece) { write(piece.first); }) : write(0);
    }
    return failed;
  }

  void sort_row(const Task& task, RowSorter<Key>& sorter, Key* keys, Key* sorted, int64_t* positions) const {
    if (sorting_ == nullptr) return sorter.partition(keys, length(), task.levels[0].as_signed(), sorted, positions);
    if (is_in_place_) return sorter.sort(keys, length());
    const int64_t wanted = slots().extent;
    is_whole_ ? sorter.order(keys, wanted, positions) : sorter.order_lowest(keys, length(), wanted, positions);
    for (int64_t i = 0; sorted != nullptr && i < wanted; ++i) sorted[i] = keys[positions[i]];
  }

  const Sorting* sorting_;  ///< Null for a partition.
  bool is_whole_;
  bool gives_positions_;
  bool is_in_place_;
  int64_t pitch_;
  int64_t slot_pitch_;
  Cursor slot_step_ = step_along(slots());
  BoxMap reader_;
  BoxMap writer_;
};

template <class Key>
class BestOfPiecesRunner final : public SortRunner {
 public:
  BestOfPiecesRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        ties_zeros_(std::get<Sorting>(sort().query).ties_zeros),
        wanted_(slots().extent),
        pitch_(pitch_for(piece_length())),
        reader_(reader_of_pieces(pitch_)),
        writer_(writer_of(wanted_, wanted_)) {}

 private:
  /// Equal keys are in the order of their positions.
  struct Candidates {
    WorkVector<Key> keys;
    WorkVector<int64_t> positions;
  };

  uint64_t run_task(const Task& task) const override {
    const Scratch<Key> best(rows() * wanted_);
    const Scratch<int64_t> positions(rows() * wanted_);
    RowSorter<Key> sorter(ties_zeros_);
    uint64_t failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      WorkVector<WorkVector<Candidates>> shares(share_count(task), WorkVector<Candidates>(rows()));
      for_shares_of_pieces(task, [&](Share pieces, int64_t share) { search(corner, pieces, shares[share]); });
      for (int64_t row = 0; row < rows(); ++row) {
        Candidates all;
        for (const WorkVector<Candidates>& share : shares) {
          std::ranges::copy(share[row].keys, std::back_inserter(all.keys));
          std::ranges::copy(share[row].positions, std::back_inserter(all.positions));
        }
        keep_best(sorter, all);
        std::ranges::copy(all.keys, best.at(row * wanted_));
        std::ranges::copy(all.positions, positions.at(row * wanted_));
      }
      failed |= writer_.run(corner, {best.at(), positions.at()}, task.mode);
    }
    return failed;
  }

  /// Once a row has enough candidates, only keys below the worst of them matter, and most vectors have none.
  void search(const Cursor& corner, Share pieces, WorkVector<Candidates>& candidates) const {
    const Scratch<Key> keys(rows() * pitch_);
    const int64_t limit = 4 * wanted_;
    const Scratch<int64_t> found(limit);
    RowSorter<Key> sorter(ties_zeros_);
    for (int64_t index = pieces.first; index < pieces.end; ++index) {
      const Piece piece = piece_of(corner, index);
      reader_.run(piece.corner, {keys.at()});
      const int64_t length = piece_length() - piece.repeated;
      for (int64_t row = 0; Candidates & own : candidates) {
        const Key* const fresh = keys.at(row++ * pitch_ + piece.repeated);
        int64_t count = limit;
        if (std::ssize(own.keys) >= wanted_) {
          const Key worst = own.keys[wanted_ - 1];
          count = worst == kLowestKey<Key> ? 0 : loops_.find(fresh, length, {.high = worst - 1}, limit, found.at());
        }
        if (count == limit) sorter.order_lowest(fresh, length, count = std::min(wanted_, length), found.at());
        for (const int64_t position : std::span(found.at(), count)) {
          own.keys.push_back(fresh[position]);
          own.positions.push_back(piece.first + piece.repeated + position);
        }
        if (std::ssize(own.keys) >= 2 * wanted_) keep_best(sorter, own);
      }
    }
  }

  /// Leaves them sorted.
  void keep_best(RowSorter<Key>& sorter, Candidates& all) const {
    Candidates best{WorkVector<Key>(wanted_), WorkVector<int64_t>(wanted_)};
    sorter.order_lowest(all.keys.data(), std::ssize(all.keys), wanted_, best.positions.data());
    for (int64_t i = 0; i < wanted_; ++i) {
      best.keys[i] = all.keys[best.positions[i]];
      best.positions[i] = all.positions[best.positions[i]];
    }
    all = std::move(best);
  }

  const KeyLoops<Key>& loops_ = key_loops<Key>();
  bool ties_zeros_;
  int64_t wanted_;
  int64_t pitch_;
  BoxMap reader_;
  BoxMap writer_;
};

}  // namespace

std::unique_ptr<Runner> sorting_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  return runner_for_keys<SortingRunner>(problem, tiling, surroundings);
}

std::unique_ptr<Runner> best_of_pieces_runner(const Problem& problem, const Tiling& tiling,
                                              const Surroundings& surroundings) {
  return runner_for_keys<BestOfPiecesRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
