// Selections from whole rows, and from the groups of a row.

#include <algorithm>
#include <numeric>

#include "backend/cpu/sort/sort_runner.h"

namespace tilefold::cpu {
namespace {

template <class Key>
class SelectingRunner final : public SortRunner {
 public:
  SelectingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        pitch_(pitch_for(length())),
        reader_(reader_of_pieces(pitch_)),
        writer_(writer_of(slots().extent, slots().extent)) {}

 private:
  /// Selects for one slot at a time, on one thread.
  class Selector {
   public:
    Selector(const SelectingRunner& runner, const Task& task, const SelectedKeys<Key>& states)
        : loops_(runner.loops_),
          ranks_(*rank_function_of(runner.sort().query), task.levels),
          states_(states),
          level_pitch_(runner.rows() * runner.slots().extent),
          found_(2 * task.levels.size()) {}

    /// The ranks are those for `ranked` keys. The others are gaps.
    void select(int64_t slot, Key* keys, Key* spare, int64_t count, int64_t ranked, int64_t present) {
      if (ranked != std::exchange(last_ranked_, ranked)) wanted_ = &ranks_.wanted(std::max<int64_t>(ranked, 1));
      if (ranked > 0)
        loops_.select(keys, spare, count, wanted_->ranks.data(), std::ssize(wanted_->ranks), found_.data());
      states_.set(slot, level_pitch_, *wanted_, found_.data(), present);
    }

   private:
    const KeyLoops<Key>& loops_;
    RankTable ranks_;
    const SelectedKeys<Key>& states_;
    int64_t level_pitch_;
    std::vector<Key> found_;
    int64_t last_ranked_ = -1;
    const WantedRanks* wanted_ = nullptr;
  };

  uint64_t run_task(const Task& task) const override {
    const Scratch<Key> keys(rows() * pitch_);
    const Scratch<Key> labels(sort().label ? rows() * pitch_ : 0);
    const Scratch<Key> spare(length());
    const SelectedKeys<Key> states(level_count() * rows() * slots().extent);
    Selector selector(*this, task, states);
    std::vector<int64_t> ends;
    uint64_t failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      for_shares_of_pieces(task, [&](Share pieces, int64_t) {
        for (int64_t index = pieces.first; index < pieces.end; ++index) {
          const Piece piece = piece_of(corner, index);
          reader_.run(piece.corner, {keys.at(piece.first), labels.at(piece.first)});
        }
      });
      for (int64_t row = 0; row < rows(); ++row) {
        Key* const own = keys.at(row * pitch_);
        if (const auto* selection = std::get_if<Selection>(&sort().query)) {
          const int64_t present = present_among(own, labels.at(row * pitch_), selection->gaps);
          selector.select(row, own, spare.at(), length(),
                          selection->gaps == Selection::Gaps::Skipped ? present : length(), present);
        } else {
          gather_groups(own, labels.at(row * pitch_), spare.at(), ends);
          select_in_groups(task, selector, states, row, spare.at(), own, ends);
        }
      }
      failed |= states.write(writer_, corner, task.mode);
    }
    return failed;
  }

  int64_t present_among(const Key* keys, const Key* labels, Selection::Gaps gaps) const {
    if (gaps == Selection::Gaps::None) return length();
    return labels != nullptr ? length() - loops_.count_below(labels, length(), 0)
                             : loops_.count_below(keys, length(), kHighestKey<Key>);
  }

  /// A counting sort by label. The gaps come first and end at `ends[0]`, and group g ends at `ends[g + 1]`.
  void gather_groups(const Key* keys, const Key* labels, Key* gathered, std::vector<int64_t>& ends) const {
    const int64_t count = length();
    ends.assign(slots().extent + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++ends[labels[i] + 1];
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) gathered[ends[labels[i] + 1]++] = keys[i];
  }

  void select_in_groups(const Task& task, Selector& selector, const SelectedKeys<Key>& states, int64_t row, Key* keys,
                        Key* spare, const std::vector<int64_t>& ends) const {
    const int64_t groups = slots().extent;
    const auto select = [&](Selector& own, Share share) {
      for (int64_t group = share.first; group < share.end; ++group) {
        const int64_t count = ends[group + 1] - ends[group];
        own.select(row * groups + group, keys + ends[group], spare + ends[group], count, count, count);
      }
    };
    if (piece_count() <= 1) return select(selector, {0, groups});
    const int64_t shares = std::min({groups, piece_count(), 16 * task.threads});
    parallel_for(shares, task.threads, [&](int64_t index) {
      Selector own(*this, task, states);
      select(own, Share::of(groups, shares, index));
    });
  }

  const KeyLoops<Key>& loops_ = key_loops<Key>();
  int64_t pitch_;
  BoxMap reader_;
  BoxMap writer_;
};

}  // namespace

std::unique_ptr<Runner> selecting_runner(const Problem& problem, const Tiling& tiling,
                                         const Surroundings& surroundings) {
  return runner_for_keys<SelectingRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
