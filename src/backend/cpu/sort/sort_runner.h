// What the runners of the sort forms (plan/sort_tiling.h) share.

#pragma once

#include <memory>

#include "backend/cpu/keys/key_loops.h"
#include "backend/cpu/runtime/schedule.h"
#include "backend/cpu/sort/box_map.h"
#include "backend/cpu/sort/ranks.h"
#include "runtime/allocator.h"

namespace tilefold::cpu {

/// Uninitialised, with room for a filter to write past the end.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) {
    // Arrays that are copied to each other should not start at the same place in a page.
    if (count > 0)
      memory_ =
          allocate(checked_mul(count + kMaxKeyLanes, sizeof(T)), reinterpret_cast<intptr_t>(this) / sizeof(*this) % 8);
  }
  /// Null if it is empty.
  T* at(int64_t index = 0) const { return memory_ ? static_cast<T*>(memory_.get()) + index : nullptr; }
  T& operator[](int64_t index) const { return static_cast<T*>(memory_.get())[index]; }

 private:
  std::shared_ptr<void> memory_;
};

/// Some of the chunks of a loop.
struct Share {
  /// Share `index` of `shares`.
  static Share of(int64_t count, int64_t shares, int64_t index) {
    return {count * index / shares, count * (index + 1) / shares};
  }

  int64_t first = 0;
  int64_t end = 0;
};

/// All tiles have the same number of rows and all pieces the same length, so that one BoxMap serves them all. The last
/// along an axis is therefore moved back, and overlaps the one before.
class SortRunner : public Runner {
 public:
  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const final;
  /// The forms allocate their own.
  int64_t scratch_bytes() const final { return 0; }

 protected:
  /// The work of one thread, or of all of them if they share each row.
  struct Task {
    const Cursor& origin;
    RunMode mode = RunMode::Store;
    const LevelValues& levels;
    Share tiles;
    int64_t threads = 1;
  };

  struct Piece {
    Cursor corner;
    int64_t first = 0;     ///< Its position in the row.
    int64_t repeated = 0;  ///< The piece before has so many of its keys too.
  };

  SortRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

  /// Gives the failed checks.
  virtual uint64_t run_task(const Task& task) const = 0;

  Cursor corner_of(const Task& task, int64_t tile) const;
  Piece piece_of(Cursor corner, int64_t piece) const;
  /// Calls `work(share, index)` for `share_count(task)` shares of the pieces, on the task's threads.
  void for_shares_of_pieces(const Task& task, const auto& work) const { run_shares(task, std::cref(work)); }
  int64_t share_count(const Task& task) const;
  /// Calls `work(piece)` for each piece of a tile, on the task's threads.
  void for_each_piece(const Task& task, const Cursor& corner, const auto& work) const {
    for_shares_of_pieces(task, [&](Share pieces, int64_t) {
      for (int64_t index = pieces.first; index < pieces.end; ++index) work(piece_of(corner, index));
    });
  }

  /// The map that writes a piece of each of a tile's rows, `pitch` keys apart.
  BoxMap reader_of_pieces(int64_t pitch) const;
  BoxMap::Sides box_of_pieces(int64_t pitch) const;
  /// The same for so many keys along the only R axis, or for one key.
  BoxMap reader_of(int64_t keys, int64_t pitch) const;
  /// The map that stores so many slots of a tile. A state of each is at `(level * rows + row) * pitch + slot`.
  BoxMap writer_of(int64_t slots, int64_t pitch) const;

  /// A little more than the count, so that the rows of a tile do not compete for the same sets of the cache.
  int64_t pitch_for(int64_t count) const;
  bool uses_state(int64_t state) const;
  const CodeSource& code() const { return code_; }
  const Stage& stage() const { return *problem_.stage; }
  const SortStage& sort() const { return *stage().as<SortStage>(); }
  const Layout& layout() const { return problem_.layout; }
  const Axis& slots() const { return problem_.order_as<SortOrder>().slots; }
  int64_t level_count() const { return problem_.order_as<SortOrder>().levels.extent; }
  int64_t length() const { return problem_.layout.reduced_count; }
  int64_t rows() const { return data_.a_chunk_length * data_.a_inner_size; }
  int64_t piece_length() const { return data_.r_chunk_length * data_.r_inner_size; }
  int64_t piece_count() const { return length() == 0 ? 0 : pieces_.chunk_count; }

 private:
  void run_shares(const Task& task, const std::function<void(Share, int64_t)>& work) const;
  BoxMap::Sides box_with(Cut keys, int64_t row_pitch) const;
  std::vector<int64_t> keys_and_labels() const;

  const CodeSource& code_;
  Problem problem_;
  TilingData data_;
  Levels levels_;
  ChunkedLoops tiles_;
  ChunkedLoops pieces_;
  int64_t threads_;
  bool shares_rows_;
  bool streams_stores_;
};

/// The states of a selection for all the levels of a tile, as `SortRunner::writer_of` takes them.
template <class Key>
struct SelectedKeys {
  explicit SelectedKeys(int64_t count) : lower(count), upper(count), present(count) {}

  /// Fills in one slot at each level, `pitch` apart. `found` has the keys of the wanted ranks.
  void set(int64_t slot, int64_t pitch, const WantedRanks& wanted, const Key* found, int64_t count) const {
    for (const int64_t place : wanted.places) {
      lower[slot] = found[place];
      upper[slot] = found[std::min(place + 1, std::ssize(wanted.ranks) - 1)];
      present[slot] = count;
      slot += pitch;
    }
  }

  uint64_t write(const BoxMap& writer, const Cursor& corner, RunMode mode) const {
    return writer.run(corner, {lower.at(), upper.at(), present.at()}, mode);
  }

  Scratch<Key> lower;
  Scratch<Key> upper;
  Scratch<int64_t> present;
};

/// How many of the keys are no gaps. `labels` may be null.
template <class Key>
int64_t present_among(const Key* keys, const Key* labels, int64_t count, Selection::Gaps gaps) {
  if (gaps == Selection::Gaps::None) return count;
  const auto count_below = key_loops<Key>().count_below;
  return labels != nullptr ? count - count_below(labels, count, 0) : count_below(keys, count, kHighestKey<Key>);
}

/// Instantiates a runner for the stage's keys.
template <template <class> class Form>
std::unique_ptr<Runner> runner_for_keys(const Problem& problem, const Tiling& tiling,
                                        const Surroundings& surroundings) {
  if (problem.stage->state_dtypes()[0] == DType::Int32)
    return std::make_unique<Form<int32_t>>(problem, tiling, surroundings);
  return std::make_unique<Form<int64_t>>(problem, tiling, surroundings);
}

// The parts of `sort_runner`.
std::unique_ptr<Runner> selecting_runner(const Problem& problem, const Tiling& tiling,
                                         const Surroundings& surroundings);
std::unique_ptr<Runner> group_selecting_runner(const Problem& problem, const Tiling& tiling,
                                               const Surroundings& surroundings);
std::unique_ptr<Runner> bracketing_runner(const Problem& problem, const Tiling& tiling,
                                          const Surroundings& surroundings);
std::unique_ptr<Runner> sorting_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> best_of_pieces_runner(const Problem& problem, const Tiling& tiling,
                                              const Surroundings& surroundings);
std::unique_ptr<Runner> sliding_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

}  // namespace tilefold::cpu
