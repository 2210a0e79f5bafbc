// Folds into groups, with no atomic operation on a state, so that the order is fixed and any monoid will do.
//
// A row is cut into parts, and each part is folded into a table of its own by one *owner*: a warp, or one thread if
// neighbouring threads can take neighbouring columns. A second kernel merges the tables in order. Where tables are too
// large to have many, several owners share a part, and each takes only the labels of one *class*.

#pragma once

#include "fold.h"

namespace tilefold::gpu {

/// The bit among a stage's failures that says a label is too large. The next word has the largest label.
constexpr int kBadLabel = 62;

/// Merges the states of the warp's lanes that have the same label, in their order. True for the first of each.
template <class Monoid>
TILEFOLD_INLINE bool merge_equal_labels(int64_t label, typename Monoid::State& state) {
  const uint32_t earlier_lanes = (1U << threadIdx.x % kWarp) - 1;
  const uint32_t peers = __match_any_sync(kWholeWarp, static_cast<long long>(label));
  uint32_t rank = __popc(peers & earlier_lanes);
  uint32_t later = label < 0 ? 0 : peers & ~(earlier_lanes * 2 + 1);
  // In each round, those of even rank take in their successors, which then drop out.
  for (; __ballot_sync(kWholeWarp, later != 0) != 0; rank /= 2) {
    const typename Monoid::State next = from_lane(state, __ffs(static_cast<int>(later)) - 1);
    if (later != 0) state = Monoid::combine(state, next);
    later &= ~__ballot_sync(kWholeWarp, rank % 2 == 1);
  }
  return (peers & earlier_lanes) == 0;
}

/// Tables lie in the workspace by part, then by group, then by row.
template <class S>
class TableOwner {
 public:
  using Index = typename S::Index;
  using State = typename S::Merge::State;

  TILEFOLD_INLINE TableOwner(const Part<S>& part, const SlottedArguments<S>& arguments)
      : part_(part), groups_(arguments.slots.points), classes_(arguments.details[0]) {
    const uint64_t owner = (uint64_t{blockIdx.x} * kThreads + threadIdx.x) / S::kTeam;
    const uint64_t row = owner % part.kept_points();
    const uint64_t share = owner / part.kept_points();
    class_ = static_cast<int64_t>(share % classes_);
    exists = share / classes_ < static_cast<uint64_t>(part.arguments.groups);
    row_ = part.at_kept(static_cast<Index>(row));
    range_ = Range<S>::of_group(part, static_cast<Index>(share / classes_));
    table_ = pointer<State>(part.arguments.partials) + (share / classes_ * groups_ * part.kept_points() + row);
  }

  TILEFOLD_INLINE void fold() {
    const uint32_t member = threadIdx.x % S::kTeam;
    for (int64_t group = class_ + member * classes_; group < groups_; group += S::kTeam * classes_)
      write(entry(group), S::Merge::identity());
    for (; range_.begin < range_.end; range_.begin += S::kSteps * S::kTeam) {
      Place<S> places[S::kSteps];
      typename S::Elements::Loaded loaded[S::kSteps];
#pragma unroll
      for (int step = 0; step < S::kSteps; ++step) {
        const Index point = range_.begin + step * S::kTeam + member;
        places[step] = part_.at_reduced(row_, point, point < range_.end);
        loaded[step] = S::Elements::load(part_, places[step]);
      }
#pragma unroll
      for (int step = 0; step < S::kSteps; ++step)
        add(S::Elements::compute(loaded[step], 0, part_.arguments.scalars), places[step].is_live);
    }
    flush();
  }

  bool exists;

 private:
  TILEFOLD_INLINE State* entry(int64_t group) const { return table_ + group * part_.kept_points(); }

  TILEFOLD_INLINE void add(const typename S::Elements::Values& values, bool is_live) {
    int64_t label = is_live ? S::label(values) : -1;
    if (label >= groups_) {
      atomicOr(pointer<unsigned long long>(part_.arguments.failures), 1ULL << kBadLabel);
      atomicMax(pointer<long long>(part_.arguments.failures) + 1, static_cast<long long>(label));
    }
    if (label >= groups_ || (label & (classes_ - 1)) != class_) label = -1;
    State state = S::element(values);
    if constexpr (S::kTeam > 1) {
      const bool is_first = merge_equal_labels<typename S::Merge>(label, state);
      // Another lane may have stored this entry last.
      __syncwarp();
      if (is_first && label >= 0) write(entry(label), S::Merge::combine(read<State>(entry(label)), state));
    } else if (label >= 0) {
      if (label != latest_label_) {
        flush();
        latest_ = read<State>(entry(latest_label_ = label));
      }
      latest_ = S::Merge::combine(latest_, state);
    }
  }

  TILEFOLD_INLINE void flush() const {
    if (latest_label_ >= 0) write(entry(latest_label_), latest_);
  }

  const Part<S>& part_;
  int64_t groups_;
  int64_t classes_;  ///< A power of two.
  int64_t class_;
  Place<S> row_;
  Range<S> range_;
  State* table_;
  /// A lone thread keeps one entry in its registers, since labels often come in runs.
  int64_t latest_label_ = -1;
  State latest_ = {};
};

template <class S>
TILEFOLD_INLINE void fold_tables(const SlottedArguments<S>& arguments) {
  const Part<S> part = whole(arguments.stage);
  TableOwner<S> owner(part, arguments);
  if (owner.exists) owner.fold();
}

/// A team merges one entry of all the tables, and stores its results.
template <class S>
TILEFOLD_INLINE void merge_tables(const SlottedArguments<S>& arguments) {
  using Index = typename S::Index;
  using Mergers = Team<S, S::kMergeTeam>;
  const Part<S> part = whole(arguments.stage);
  const uint64_t entries = uint64_t{part.kept_points()} * arguments.slots.points;
  const uint64_t entry = uint64_t{blockIdx.x} * Mergers::kPerBlock + Mergers::in_block();
  const Range<S> all = {0, entry < entries ? static_cast<Index>(part.arguments.groups) : 0};
  Range<S> tables = all.template piece<Mergers>();
  States<S> states = merged_in_runs(tables, [&] {
    return read<States<S>>(pointer<States<S>>(part.arguments.partials) + (tables.begin++ * entries + entry));
  });
  states.template merge<Mergers>();
  if (Mergers::member() != 0 || entry >= entries) return;
  const Place<S> row = part.at_kept(static_cast<Index>(entry % part.kept_points()));
  finish_row(
      part,
      part.template moved<Kind::Slots>(row, arguments.slots, static_cast<Index>(entry / part.kept_points()), true),
      states);
}

}  // namespace tilefold::gpu
