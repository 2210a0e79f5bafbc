// Selections from whole rows, and from the groups of a row.

#include <algorithm>

#include "backend/cpu/sort/sort_runner.h"

namespace tilefold::cpu {
namespace {

/// Selects for one slot at a time, on one thread.
template <class Key>
class Selector {
 public:
  Selector(const SortQuery& query, const LevelValues& levels, const SelectedKeys<Key>& states, int64_t level_pitch)
      : ranks_(*rank_function_of(query), levels),
        states_(states),
        level_pitch_(level_pitch),
        found_(2 * levels.size()) {}

  /// The ranks are those for `ranked` keys.
  void select(int64_t slot, Key* keys, Key* spare, int64_t count, int64_t ranked, int64_t present) {
    if (ranked != std::exchange(last_ranked_, ranked)) wanted_ = &ranks_.wanted(std::max<int64_t>(ranked, 1));
    if (ranked > 0) loops_.select(keys, spare, count, wanted_->ranks.data(), std::ssize(wanted_->ranks), found_.data());
    states_.set(slot, level_pitch_, *wanted_, found_.data(), present);
  }

 private:
  const KeyLoops<Key>& loops_ = key_loops<Key>();
  RankTable ranks_;
  const SelectedKeys<Key>& states_;
  int64_t level_pitch_;
  WorkVector<Key> found_;
  int64_t last_ranked_ = -1;
  const WantedRanks* wanted_ = nullptr;
};

template <class Key>
class SelectingRunner final : public SortRunner {
 public:
  SelectingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        gaps_(std::get<Selection>(sort().query).gaps),
        pitch_(pitch_for(length())),
        reader_(reader_of_pieces(pitch_)),
        writer_(writer_of(1, 1)) {}

 private:
  uint64_t run_task(const Task& task) const override {
    const Scratch<Key> keys(rows() * pitch_);
    const Scratch<Key> labels(sort().label ? rows() * pitch_ : 0);
    const Scratch<Key> spare(length());
    const SelectedKeys<Key> states(level_count() * rows());
    Selector<Key> selector(sort().query, task.levels, states, rows());
    uint64_t failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      for_each_piece(task, corner, [&](const Piece& piece) {
        reader_.run(piece.corner, {keys.at(piece.first), labels.at(piece.first)});
      });
      for (int64_t row = 0; row < rows(); ++row) {
        const int64_t present = present_among(keys.at(row * pitch_), labels.at(row * pitch_), length(), gaps_);
        selector.select(row, keys.at(row * pitch_), spare.at(), length(),
                        gaps_ == Selection::Gaps::Skipped ? present : length(), present);
      }
      failed |= states.write(writer_, corner, task.mode);
    }
    return failed;
  }

  Selection::Gaps gaps_;
  int64_t pitch_;
  BoxMap reader_;
  BoxMap writer_;
};

/// Puts a row's keys in the order of their labels by counting, and selects from each group's run.
template <class Key>
class GroupSelectingRunner final : public SortRunner {
 public:
  GroupSelectingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        gaps_(std::get<GroupSelection>(sort().query).has_gap_keys ? Selection::Gaps::Skipped : Selection::Gaps::None),
        groups_(slots().extent),
        pitch_(pitch_for(length())),
        shares_labels_(layout().output_count > 1 && has_one_row_of_labels()),
        key_reader_(BoxMap::of_elements(code(), stage(), {sort().key}, box_of_pieces(pitch_))),
        label_reader_(BoxMap::of_elements(code(), stage(), {sort().label.value_or(0)},
                                          box_of_pieces(shares_labels_ ? 0 : pitch_))),
        writer_(writer_of(groups_, groups_)) {}

 private:
  bool has_one_row_of_labels() const {
    const auto varies = [&](const Source& source) {
      for (int64_t axis = 0; source.kind == Source::Kind::Operand && axis < layout().rank(); axis += 2) {
        if (layout().axes[axis].extent > 1 && layout().axes[axis].stride_bytes[source.index] != 0) return true;
      }
      return false;
    };
    return std::ranges::none_of(stage().elements.with_results({sort().label.value_or(0)}).sources, varies);
  }

  uint64_t run_task(const Task& task) const override {
    const Scratch<Key> keys(rows() * pitch_);
    const Scratch<Key> labels((shares_labels_ ? 1 : rows()) * pitch_);
    const Scratch<Key> gathered(length());
    const Scratch<int64_t> order(shares_labels_ ? length() : 0);
    const SelectedKeys<Key> states(level_count() * rows() * groups_);
    Selector<Key> selector(sort().query, task.levels, states, rows() * groups_);
    WorkVector<int64_t> ends;
    uint64_t failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      const bool needs_labels = !shares_labels_ || tile == task.tiles.first;
      for_each_piece(task, corner, [&](const Piece& piece) {
        key_reader_.run(piece.corner, {keys.at(piece.first)});
        if (needs_labels) label_reader_.run(piece.corner, {labels.at(piece.first)});
      });
      if (shares_labels_ && needs_labels) ends = distribute(task, labels.at(), order.at(), std::identity());
      for (int64_t row = 0; row < rows(); ++row) {
        Key* const own = keys.at(row * pitch_);
        if (shares_labels_) {
          std::transform(order.at(ends[0]), order.at(length()), gathered.at(ends[0]),
                         [own](int64_t i) { return own[i]; });
        } else {
          ends = distribute(task, labels.at(row * pitch_), gathered.at(), [own](int64_t i) { return own[i]; });
        }
        for_shares_of_groups(task, selector, states, [&](Selector<Key>& one, int64_t group) {
          const int64_t first = ends[group];
          const int64_t count = ends[group + 1] - first;
          const int64_t present = present_among<Key>(gathered.at(first), nullptr, count, gaps_);
          one.select(row * groups_ + group, gathered.at(first), own + first, count, present, present);
        });
      }
      failed |= states.write(writer_, corner, task.mode);
    }
    return failed;
  }

  /// Stores `item_at(i)` for each element in the order of the labels. Those without a group come first and end at
  /// `ends[0]`, and group g ends at `ends[g + 1]`.
  template <class Item>
  WorkVector<int64_t> distribute(const Task& task, const Key* labels, Item* to, const auto& item_at) const {
    const int64_t parts = std::clamp<int64_t>(length() / (groups_ + 1) / 8, 1, share_count(task));
    WorkVector<WorkVector<int64_t>> places(parts, WorkVector<int64_t>(groups_ + 1));
    const auto for_each_element = [&](const auto& work) {
      parallel_for(parts, task.threads, [&](int64_t part) {
        int64_t* const by_label = places[part].data() + 1;
        for (auto [i, end] = Share::of(length(), parts, part); i < end; ++i) work(by_label[labels[i]], i);
      });
    };
    for_each_element([](int64_t& count, int64_t) { ++count; });
    for (int64_t label = 0, first = 0; label <= groups_; ++label) {
      for (WorkVector<int64_t>& part : places) first += std::exchange(part[label], first);
    }
    for_each_element([&](int64_t& place, int64_t i) { to[place++] = item_at(i); });
    return std::move(places.back());
  }

  void for_shares_of_groups(const Task& task, Selector<Key>& selector, const SelectedKeys<Key>& states,
                            const auto& work) const {
    const auto work_on = [&](Selector<Key>& own, Share share) {
      for (int64_t group = share.first; group < share.end; ++group) work(own, group);
    };
    if (piece_count() <= 1) return work_on(selector, {0, groups_});
    const int64_t shares = std::min({groups_, piece_count(), 16 * task.threads});
    parallel_for(shares, task.threads, [&](int64_t index) {
      Selector<Key> own(sort().query, task.levels, states, rows() * groups_);
      work_on(own, Share::of(groups_, shares, index));
    });
  }

  Selection::Gaps gaps_;
  int64_t groups_;
  int64_t pitch_;
  bool shares_labels_;  ///< They are the same in all rows, so their order is found once.
  BoxMap key_reader_;
  BoxMap label_reader_;
  BoxMap writer_;
};

}  // namespace

std::unique_ptr<Runner> selecting_runner(const Problem& problem, const Tiling& tiling,
                                         const Surroundings& surroundings) {
  return runner_for_keys<SelectingRunner>(problem, tiling, surroundings);
}

std::unique_ptr<Runner> group_selecting_runner(const Problem& problem, const Tiling& tiling,
                                               const Surroundings& surroundings) {
  return runner_for_keys<GroupSelectingRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
