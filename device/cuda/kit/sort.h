// Order statistics. Each row's entries are sorted into the workspace, and a last kernel answers the query from there.
//
// A block sorts a *run* of a row, or several short rows, in shared memory. Each further launch merges pairs of runs. If
// only the lowest entries are wanted, no run keeps more than those, so the launches after the first read little.
// Moving windows sort nothing, and count within each window instead.

#pragma once

#include "map.h"

namespace tilefold::gpu {

enum class Query : uint8_t { Sorting, Selection, GroupSelection, WindowSelection, WindowStanding };

/// The entries that a thread merges in turn.
constexpr uint32_t kMergedTogether = 8;

template <class T>
constexpr T kHighest = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + (op::IS_SIGNED<T> ? 1 : 0)));

/// Entries are ordered by their *section* first: a group's label, or else 0. Gaps are in the highest section.
template <class S, bool kHasSection = S::kHasSections>
struct Entry {
  typename S::Key key;
  typename S::Index position;
  typename S::Key section;
};

template <class S>
struct Entry<S, false> {
  typename S::Key key;
  typename S::Index position;
  static constexpr typename S::Key section = 0;
};

template <class S>
TILEFOLD_INLINE bool comes_before(const Entry<S>& a, const Entry<S>& b) {
  if (a.section != b.section) return a.section < b.section;
  const auto tied = [](typename S::Key key) { return S::kTiesZeros && key == -1 ? 0 : key; };
  return tied(a.key) != tied(b.key) ? tied(a.key) < tied(b.key) : a.position < b.position;
}

/// One that is not live comes after all others.
template <class S>
TILEFOLD_INLINE Entry<S> entry_at(const Part<S>& part, uint64_t row, uint64_t position) {
  using Key = typename S::Key;
  using Index = typename S::Index;
  const bool is_live = row < part.kept_points() && position < part.reduced_points();
  Entry<S> entry;
  entry.key = kHighest<Key>;
  entry.position = kHighest<Index>;
  if constexpr (S::kHasSections) entry.section = kHighest<Key>;
  if (!is_live) return entry;
  const Place<S> place = part.at_reduced(part.at_kept(static_cast<Index>(row)), static_cast<Index>(position), true);
  const auto values = S::Elements::compute(S::Elements::load(part, place), 0, part.arguments.scalars);
  entry.key = S::key(values);
  entry.position = static_cast<Index>(position);
  if constexpr (S::kHasSections) {
    const bool is_gap = S::label(values) < 0 || (S::kHasGapKeys && entry.key == kHighest<Key>);
    if (!is_gap) entry.section = S::kQuery == Query::GroupSelection ? S::label(values) : 0;
  }
  return entry;
}

/// The sorted runs of all rows, in the workspace. A run covers `length` elements, and keeps at most `limit` entries.
template <class S>
struct Runs {
  TILEFOLD_INLINE Runs(const Part<S>& part, int64_t address, uint64_t run_length, uint64_t limit)
      : entries(pointer<Entry<S>>(address)),
        elements(part.reduced_points()),
        length(run_length),
        pitch(op::Min(run_length, limit)),
        per_row((elements + length - 1) / length) {}

  TILEFOLD_INLINE Entry<S>* at(uint64_t row, uint64_t run) const {
    return entries + (row * op::Min(elements, per_row * pitch) + run * pitch);
  }
  TILEFOLD_INLINE uint64_t size(uint64_t run) const {
    return run < per_row ? op::Min(pitch, elements - run * length) : 0;
  }

  Entry<S>* entries;
  uint64_t elements;
  uint64_t length;
  uint64_t pitch;
  uint64_t per_row;
};

/// Batcher's bitonic network, on each `length` of the block's `count` entries.
template <class S>
TILEFOLD_INLINE void sort_in_block(Entry<S>* entries, uint32_t count, uint32_t length) {
  for (uint32_t size = 2; size <= length; size *= 2) {
    for (uint32_t span = size / 2; span > 0; span /= 2) {
      for (uint32_t pair = threadIdx.x; pair < count / 2; pair += kThreads) {
        const uint32_t low = (pair & ~(span - 1)) * 2 + (pair & (span - 1));
        const uint32_t high = low ^ (span == size / 2 ? size - 1 : span);
        const auto a = read<Entry<S>>(entries + low);
        const auto b = read<Entry<S>>(entries + high);
        if (comes_before(b, a)) write(entries + low, b), write(entries + high, a);
      }
      __syncthreads();
    }
  }
}

/// `details` are where the runs go, their length, which is a power of two, their limit, and the runs of a block.
template <class S>
TILEFOLD_INLINE void sort_runs(const SlottedArguments<S>& arguments) {
  const Part<S> part = whole(arguments.stage);
  const Runs<S> runs(part, arguments.details[0], arguments.details[1], arguments.details[2]);
  const auto length = static_cast<uint32_t>(runs.length);
  const auto in_block = static_cast<uint32_t>(arguments.details[3]);
  const uint64_t first_row = blockIdx.x / runs.per_row * in_block;
  const uint64_t run = blockIdx.x % runs.per_row;
  auto* const entries = reinterpret_cast<Entry<S>*>(block_memory);
  for (uint32_t i = threadIdx.x; i < in_block * length; i += kThreads) {
    // Neighbouring threads load neighbours in memory.
    const uint32_t row = S::kRunsAlongRows ? i / length : i % in_block;
    const uint32_t place = S::kRunsAlongRows ? i % length : i / in_block;
    write(entries + (row * length + place), entry_at(part, first_row + row, run * length + place));
  }
  __syncthreads();
  if (S::kQuery < Query::WindowSelection) sort_in_block(entries, in_block * length, length);
  for (uint32_t i = threadIdx.x; i < in_block * length; i += kThreads) {
    if (const uint64_t row = first_row + i / length; row < part.kept_points() && i % length < runs.size(run))
      write(runs.at(row, run) + i % length, read<Entry<S>>(entries + i));
  }
}

/// The first index from `low` on, and below `high`, for which `is_before` is false.
template <class IsBefore>
TILEFOLD_INLINE uint64_t bisected(uint64_t low, uint64_t high, const IsBefore& is_before) {
  while (low < high) {
    const uint64_t middle = (low + high) / 2;
    is_before(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

/// Each thread finds where its few results start in both runs (the merge path of Odeh and others, 2012). `details` are
/// where the runs are, their length, their limit, and where the merged ones go.
template <class S>
TILEFOLD_INLINE void merge_runs(const SlottedArguments<S>& arguments) {
  const Part<S> part = whole(arguments.stage);
  const Runs<S> from(part, arguments.details[0], arguments.details[1], arguments.details[2]);
  const Runs<S> to(part, arguments.details[3], 2 * from.length, arguments.details[2]);
  const uint64_t per_run = (to.size(0) + kMergedTogether - 1) / kMergedTogether;
  const uint64_t thread = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint64_t first = thread % per_run * kMergedTogether;
  const uint64_t run = thread / per_run % to.per_row;
  const uint64_t row = thread / per_run / to.per_row;
  if (row >= part.kept_points() || first >= to.size(run)) return;

  const auto left = [&](uint64_t i) { return read<Entry<S>>(from.at(row, 2 * run) + i); };
  const auto right = [&](uint64_t i) { return read<Entry<S>>(from.at(row, 2 * run + 1) + i); };
  const uint64_t left_size = from.size(2 * run);
  const uint64_t right_size = from.size(2 * run + 1);
  uint64_t taken = bisected(first - op::Min(first, right_size), op::Min(first, left_size),
                            [&](uint64_t i) { return comes_before(left(i), right(first - i - 1)); });
  for (uint64_t i = first; i < op::Min<uint64_t>(first + kMergedTogether, to.size(run)); ++i) {
    const bool takes_left =
        i - taken == right_size || (taken < left_size && comes_before(left(taken), right(i - taken)));
    write(to.at(row, run) + i, takes_left ? left(taken++) : right(i - taken));
  }
}

/// Answers a query about one row's entries.
template <class S>
struct Answerer {
  using Key = typename S::Key;
  using Values = typename S::Elements::Values;

  TILEFOLD_INLINE Entry<S> at(uint64_t index) const { return read<Entry<S>>(entries + index); }
  TILEFOLD_INLINE uint64_t start_of(Key section) const {
    return bisected(0, size, [&](uint64_t i) { return at(i).section < section; });
  }

  TILEFOLD_INLINE typename S::Results selected(uint64_t first, uint64_t end, uint64_t present,
                                               const Values& level) const {
    if (first == end) return {};
    const uint64_t index = first + S::rank(S::kRanksGaps ? end - first : present, level);
    return {at(index).key, at(op::Min(index + 1, end - 1)).key, static_cast<int64_t>(present)};
  }

  /// Of the window's keys that are no gaps.
  template <class IsCounted>
  TILEFOLD_INLINE Key count_in(uint64_t first, uint64_t end, const IsCounted& is_counted) const {
    Key count = 0;
    for (uint64_t i = first; i < end; ++i) count += at(i).section == 0 && is_counted(at(i).key) ? 1 : 0;
    return count;
  }

  /// Finds a key from its highest bit down, as the largest that at most `rank` keys are below.
  TILEFOLD_INLINE Key key_of_rank(uint64_t first, uint64_t end, int64_t rank) const {
    Key found = ~kHighest<Key>;
    for (int bit = 8 * sizeof(Key); bit-- > 0;) {
      const Key tried = op::Add(found, static_cast<Key>(uint64_t{1} << bit));
      if (count_in(first, end, [&](Key key) { return key < tried; }) <= rank) found = tried;
    }
    return found;
  }

  TILEFOLD_INLINE typename S::Results in_window(uint64_t slot, uint64_t length, uint64_t lead,
                                                const Values& level) const {
    const uint64_t end = op::Min(slot + lead + 1, size);
    const uint64_t first = slot + lead + 1 - op::Min(slot + lead + 1, length);
    const Key count = count_in(first, end, [](Key) { return true; });
    if constexpr (S::kQuery == Query::WindowStanding) {
      const Key own = at(slot).key;
      return {static_cast<Key>(count_in(first, end, [&](Key key) { return key < own; }) -
                               count_in(first, end, [&](Key key) { return key > own; })),
              count};
    } else {
      if (count == 0) return {};
      const int64_t rank = S::rank(count, level);
      const Key found = key_of_rank(first, end, rank);
      Key next = kHighest<Key>;
      const Key up_to = count_in(first, end, [&](Key key) {
        if (key > found) next = op::Min(next, key);
        return key <= found;
      });
      return {found, up_to > rank + 1 || up_to == count ? found : next, count};
    }
  }

  const Entry<S>* entries;
  uint64_t size;
};

/// The values of a row's first element at one level, among which is the level itself.
template <class S>
TILEFOLD_INLINE typename S::Elements::Values level_at(const SlottedArguments<S>& arguments, uint64_t row,
                                                      uint64_t level) {
  using Index = typename S::Index;
  const Part<S> part = whole(arguments.stage);
  if (part.reduced_points() == 0) return {};
  const auto point = static_cast<Index>(level * arguments.slots.axes[1].steps.value);
  const Place<S> first =
      part.template moved<Kind::Slots>(part.at_kept(static_cast<Index>(row)), arguments.slots, point, true);
  return S::Elements::compute(S::Elements::load(part, first), 0, part.arguments.scalars);
}

/// Each thread stores one slot of one row at one level, from `results_at(row, level, slot)`.
template <class S, class ResultsAt>
TILEFOLD_INLINE void store_slots(const SlottedArguments<S>& arguments, const ResultsAt& results_at) {
  using Index = typename S::Index;
  const Part<S> part = whole(arguments.stage);
  const uint64_t thread = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint64_t row = thread / arguments.slots.points;
  if (row >= part.kept_points()) return;
  const auto point = static_cast<Index>(thread % arguments.slots.points);
  const auto slots = static_cast<Index>(arguments.slots.axes[1].steps.value);
  const typename S::Results results[] = {results_at(row, point / slots, point % slots)};
  const Place<S> place =
      part.template moved<Kind::Slots>(part.at_kept(static_cast<Index>(row)), arguments.slots, point, true);
  store_results(part, place, S::Outputs::load(part, place), results);
}

/// `details` are where the sorted rows are, their limit, and a window's length and lead.
template <class S>
TILEFOLD_INLINE void answer(const SlottedArguments<S>& arguments) {
  store_slots(arguments, [&](uint64_t row, uint64_t level, uint64_t slot) -> typename S::Results {
    using Key = typename S::Key;
    const uint64_t size = op::Min<uint64_t>(arguments.stage.reduced.points, arguments.details[1]);
    const Answerer<S> answerer{pointer<Entry<S>>(arguments.details[0]) + row * size, size};
    if constexpr (S::kQuery == Query::Sorting) {
      return {answerer.at(slot).key, static_cast<decltype(S::Results::f1)>(answerer.at(slot).position)};
    } else if constexpr (S::kQuery == Query::Selection) {
      return answerer.selected(0, size, S::kHasSections ? answerer.start_of(1) : size, level_at(arguments, row, level));
    } else if constexpr (S::kQuery == Query::GroupSelection) {
      const uint64_t first = answerer.start_of(static_cast<Key>(slot));
      const uint64_t end = answerer.start_of(static_cast<Key>(slot + 1));
      return answerer.selected(first, end, end - first, level_at(arguments, row, level));
    } else {
      return answerer.in_window(slot, arguments.details[2], arguments.details[3], level_at(arguments, row, level));
    }
  });
}

}  // namespace tilefold::gpu
