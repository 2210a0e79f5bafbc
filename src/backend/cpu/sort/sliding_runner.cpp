// Order statistics of moving windows. The keys of a piece lie in scratch with the window before it, and with gaps in
// place of what lies beyond the row's ends, so every window has the same length.

#include <algorithm>

#include "backend/cpu/plan/sort_tiling.h"
#include "backend/cpu/sort/rank_sets.h"
#include "backend/cpu/sort/row_sorter.h"

namespace tilefold::cpu {
namespace {

template <class Key>
class SlidingRunner final : public SortRunner {
 public:
  SlidingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        form_(sort_form_of(problem)),
        rank_(rank_function_of(sort().query)),
        window_(window_of(sort().query).value_or(Window()).length),
        before_(window_ - 1 - window_of(sort().query).value_or(Window()).lead),
        read_keys_(std::min(length(), piece_length() + window_ - 1)),
        pitch_(pitch_for(read_keys_ + window_ - 1)),
        slot_pitch_(pitch_for(piece_length())),
        key_step_(step_along(layout().axes[innermost_run_axis(layout())])),
        reader_(reader_of(read_keys_, pitch_)),
        writer_(writer_of(piece_length(), slot_pitch_)) {}

 private:
  /// Works through pieces on one thread.
  class Slider {
   public:
    Slider(const SlidingRunner& runner, const Task& task)
        : runner_(runner),
          task_(task),
          window_(runner.window_),
          steps_(runner.piece_length()),
          level_pitch_(runner.rows() * runner.slot_pitch_),
          keys_(runner.rows() * runner.pitch_),
          labels_(runner.sort().label ? runner.rows() * runner.pitch_ : 0),
          lower_(state_count()),
          upper_(state_count()),
          counts_(state_count()),
          ranks_(state_count()),
          sorted_((window_ + 1) * kMaxKeyLanes),
          order_(steps_ + window_ + 1),
          places_(steps_ + window_),
          ranks_by_count_(task.levels.size(), WorkVector<Key>(window_ + 1, -1)) {
      std::fill_n(keys_.at(), runner.rows() * runner.pitch_, kHighestKey<Key>);
      if (runner.sort().label) std::fill_n(labels_.at(), runner.rows() * runner.pitch_, -1);
    }

    /// For the slots from `first` on.
    uint64_t run(Cursor corner, int64_t first) {
      const int64_t first_read = std::clamp<int64_t>(first - runner_.before_, 0, runner_.length() - runner_.read_keys_);
      Cursor from = corner;
      from.advance(runner_.key_step_, first_read);
      runner_.reader_.run(from, {keys_.at(runner_.before_), labels_.at(runner_.before_)});
      start_ = first - first_read;
      for (int64_t row = 0; row < runner_.rows(); ++row) count_row(row);
      corner.advance(runner_.slot_step_, first);
      if (runner_.rank_ == nullptr) {
        for (int64_t row = 0; row < runner_.rows(); ++row) balance_row(row);
        return runner_.writer_.run(corner, {lower_.at(), counts_.at()}, task_.mode);
      }
      look_up_ranks();
      if (runner_.form_ == SortForm::SortedWindows) slide_sorted_windows();
      for (int64_t row = 0; runner_.form_ == SortForm::RankedWindows && row < runner_.rows(); ++row)
        select_by_ranks(row);
      return runner_.writer_.run(corner, {lower_.at(), upper_.at(), counts_.at()}, task_.mode);
    }

   private:
    int64_t state_count() const { return runner_.level_count() * level_pitch_; }
    /// The keys of a row's windows: window i starts at index i.
    const Key* keys_of(int64_t row) const { return keys_.at(row * runner_.pitch_ + start_); }

    void count_row(int64_t row) const {
      Key* const counts = counts_.at(row * runner_.slot_pitch_);
      const auto count_with = [&, steps = steps_, window = window_](const auto& is_present) {
        Key count = 0;
        for (int64_t i = 0; i < window - 1; ++i) count += is_present(i);
        for (int64_t i = 0; i < steps; ++i) {
          counts[i] = count + is_present(i + window - 1);
          count += is_present(i + window - 1) - is_present(i);
        }
      };
      const Key* const keys = keys_of(row);
      const Key* const labels = labels_.at(row * runner_.pitch_ + start_);
      if (labels != nullptr) return count_with([&](int64_t i) { return Key{labels[i] >= 0}; });
      const int64_t all = steps_ + window_ - 1;
      if (runner_.loops_.count_below(keys, all, kHighestKey<Key>) < all)
        return count_with([&](int64_t i) { return Key{keys[i] != kHighestKey<Key>}; });
      std::fill_n(counts, steps_, static_cast<Key>(window_));
    }

    void look_up_ranks() {
      const RankTable table(*runner_.rank_, task_.levels);
      for (size_t level = 0; level < task_.levels.size(); ++level) {
        Key* const by_count = ranks_by_count_[level].data();
        for (int64_t row = 0; row < runner_.rows(); ++row) {
          const Key* const counts = counts_.at(row * runner_.slot_pitch_);
          Key* const ranks = ranks_.at(level * level_pitch_ + row * runner_.slot_pitch_);
          for (int64_t i = 0, steps = steps_; i < steps; ++i) {
            if (by_count[counts[i]] < 0) by_count[counts[i]] = static_cast<Key>(table.rank_at(counts[i], level));
            ranks[i] = by_count[counts[i]];
          }
        }
        if (level > 0) std::copy_n(counts_.at(), level_pitch_, counts_.at(level * level_pitch_));
      }
    }

    /// With fewer rows than lanes, each row is cut into stretches. Spare lanes repeat the last stretch.
    void slide_sorted_windows() const {
      const int64_t lanes = runner_.loops_.lanes;
      const int64_t stretches = std::clamp<int64_t>(steps_ / window_, 1, ceil_div(lanes, runner_.rows()));
      const int64_t steps = ceil_div(steps_, stretches);
      std::array<const Key*, kMaxKeyLanes> starts = {};
      std::array<int64_t, kMaxKeyLanes> first_results = {};
      for (int64_t first = 0, all = runner_.rows() * stretches; first < all; first += lanes) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          const auto [row, stretch] = std::div(std::min(first + lane, all - 1), stretches);
          const int64_t offset = std::min(stretch * steps, steps_ - steps);
          starts[lane] = keys_of(row) + offset;
          first_results[lane] = row * runner_.slot_pitch_ + offset;
        }
        runner_.loops_.slide({starts.data(), first_results.data(), steps, window_, runner_.level_count(), level_pitch_,
                              ranks_.at(), lower_.at(), upper_.at(), sorted_.at()});
      }
    }

    /// From one window to the next, the wanted key nearly always stays or moves to a neighbour in the set. Which of
    /// these it does is unpredictable, so it is chosen without a branch.
    void select_by_ranks(int64_t row) {
      const Key* const keys = keys_of(row);
      const int64_t all = steps_ + window_ - 1;
      // One member below all others and two above them give every key its neighbours.
      int64_t* const order = order_.at();
      int64_t* const places = places_.at();
      sorter_.order(keys, all, order + 1);
      for (int64_t rank = 1; rank <= all; ++rank) places[order[rank]] = rank;
      order[all + 1] = order[all];
      for (int64_t first = row * runner_.slot_pitch_; first < state_count(); first += level_pitch_) {
        members_.reset(all + 3);
        for (const int64_t end : {int64_t{0}, all + 1, all + 2}) members_.flip(end);
        for (int64_t i = 0; i < window_ - 1; ++i) members_.flip(places[i]);
        for (int64_t i = 0, chosen = 1, below = 0, steps = steps_, last = window_ - 1; i < steps; ++i) {
          members_.flip(places[i + last]);
          int64_t moves = ranks_[first + i] - below - static_cast<int64_t>(places[i + last] < chosen);
          for (; moves < -1; ++moves) chosen = members_.previous(chosen - 1);
          for (; moves > 1; --moves) chosen = members_.next(members_.next(chosen) + 1);
          const int64_t here = members_.next(chosen);
          const std::array choices = {members_.previous(chosen - 1), here, members_.next(here + 1)};
          chosen = choices[moves + 1];
          lower_[first + i] = keys[order[chosen]];
          upper_[first + i] = keys[order[members_.next(chosen + 1)]];
          members_.flip(places[i]);
          below = ranks_[first + i] - static_cast<int64_t>(places[i] < chosen);
        }
      }
    }

    void balance_row(int64_t row) {
      const Key* const keys = keys_of(row);
      Key* const balances = lower_.at(row * runner_.slot_pitch_);
      const Key* const counts = counts_.at(row * runner_.slot_pitch_);
      if (runner_.form_ == SortForm::CountedWindows) {
        runner_.loops_.balance(keys, steps_, window_, runner_.before_, balances);
      } else {
        balance_by_ranks(keys, balances);
      }
      // The gaps have been counted as higher keys.
      for (int64_t i = 0; i < steps_; ++i)
        balances[i] += keys[i + runner_.before_] != kHighestKey<Key> ? static_cast<Key>(window_) - counts[i] : 0;
    }

    void balance_by_ranks(const Key* keys, Key* balances) {
      const int64_t all = steps_ + window_ - 1;
      sorter_.order(keys, all, order_.at());
      int64_t distinct = 0;
      for (int64_t i = 0; i < all; ++i)
        places_[order_[i]] = distinct += int64_t{i > 0 && keys[order_[i]] != keys[order_[i - 1]]};
      tally_.reset(distinct + 1);
      for (int64_t i = 0; i < window_ - 1; ++i) tally_.add(places_[i], 1);
      for (int64_t i = 0; i < steps_; ++i) {
        tally_.add(places_[i + window_ - 1], 1);
        const int64_t own = places_[i + runner_.before_];
        balances[i] = static_cast<Key>(tally_.below(own) - (window_ - tally_.below(own + 1)));
        tally_.add(places_[i], -1);
      }
    }

    const SlidingRunner& runner_;
    const Task& task_;
    int64_t window_;
    int64_t steps_;
    int64_t level_pitch_;
    int64_t start_ = 0;  ///< Where the piece's first window starts in a row of scratch.
    Scratch<Key> keys_;
    Scratch<Key> labels_;
    Scratch<Key> lower_;
    Scratch<Key> upper_;
    Scratch<Key> counts_;
    Scratch<Key> ranks_;
    Scratch<Key> sorted_;
    Scratch<int64_t> order_;
    Scratch<int64_t> places_;                     ///< The inverse of `order_`.
    WorkVector<WorkVector<Key>> ranks_by_count_;  ///< For each level. It is -1 until it is needed.
    RowSorter<Key> sorter_{false};
    RankBits members_;
    RankCounts tally_;
  };

  uint64_t run_task(const Task& task) const override {
    std::atomic<uint64_t> failed = 0;
    for_shares_of_pieces(task, [&](Share pieces, int64_t) {
      Slider slider(*this, task);
      for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
        const Cursor corner = corner_of(task, tile);
        for (int64_t index = pieces.first; index < pieces.end; ++index)
          failed |= slider.run(corner, piece_of(corner, index).first);
      }
    });
    return failed;
  }

  const KeyLoops<Key>& loops_ = key_loops<Key>();
  SortForm form_;
  const Function* rank_;  ///< Null for a standing.
  int64_t window_;
  int64_t before_;  ///< The keys of a window that come before its own.
  int64_t read_keys_;
  int64_t pitch_;
  int64_t slot_pitch_;
  Cursor key_step_;
  Cursor slot_step_ = step_along(slots());
  BoxMap reader_;
  BoxMap writer_;
};

}  // namespace

std::unique_ptr<Runner> sliding_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  return runner_for_keys<SlidingRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
