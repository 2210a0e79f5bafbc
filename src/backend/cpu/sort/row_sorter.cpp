#include "backend/cpu/sort/row_sorter.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

namespace tilefold::cpu {
namespace {

struct Listed {
  int64_t operator()(int64_t index) const { return positions[index]; }

  const int64_t* positions;
};

/// A part of a long sort that is still to be done.
template <class Key>
struct Unsorted {
  Key* keys;
  Key* spare;
  Key* result;
  int64_t count;
};

/// Splits a part at the median of a sample. If that is its lowest key, the equals go in front, and may be all.
template <class Key>
std::array<Unsorted<Key>, 2> halves_of(const Unsorted<Key>& part, const KeyLoops<Key>& loops) {
  std::array<Key, 511> sample = {};
  std::mt19937_64 random(part.count);
  for (Key& key : sample) key = part.keys[random() % part.count];
  std::ranges::nth_element(sample, sample.begin() + sample.size() / 2);
  const Key pivot = sample[sample.size() / 2];
  int64_t front = loops.partition(part.keys, part.spare, part.count, pivot);
  if (front == 0 && pivot < kHighestKey<Key>) front = loops.partition(part.keys, part.spare, part.count, pivot + 1);
  return {{{part.spare, part.keys, part.result, front},
           {part.spare + front, part.keys + front, part.result + front, part.count - front}}};
}

/// Halves a long row until every thread has some parts, and none is so long that an interrupt must wait for it.
template <class Key>
void sort_on_threads(const KeyLoops<Key>& loops, Key* keys, Key* spare, int64_t count, int64_t threads) {
  constexpr int64_t kMinSharedKeys = 1 << 14;
  constexpr int64_t kMaxPartKeys = 1 << 22;
  const int64_t part_keys = threads == 1 ? kMaxPartKeys : std::clamp(count / threads / 6, kMinSharedKeys, kMaxPartKeys);
  if (count <= part_keys) return loops.sort(keys, spare, count, keys);
  WorkVector<Unsorted<Key>> parts = {{keys, spare, keys, count}};
  for (int64_t longest = count; longest > part_keys; longest /= 2) {
    poll_caller();
    WorkVector<Unsorted<Key>> halves(2 * parts.size());
    parallel_for(std::ssize(parts), threads, [&](int64_t i) {
      halves[2 * i] = parts[i];
      if (parts[i].count > part_keys) std::ranges::copy(halves_of(parts[i], loops), halves.begin() + 2 * i);
    });
    std::erase_if(halves, [](const Unsorted<Key>& half) { return half.count == 0; });
    parts = std::move(halves);
  }
  parallel_for(std::ssize(parts), threads,
               [&](int64_t i) { loops.sort(parts[i].keys, parts[i].spare, parts[i].count, parts[i].result); });
}

}  // namespace

template <class Key>
void RowSorter<Key>::sort(Key* keys, int64_t count) {
  // Equal keys are alike but for the zeros, which are put back in their order.
  int64_t position = 0;
  const bool keeps_zeros = ties_zeros_ && loops_.find(keys, count, {-1, -1}, 1, &position) > 0;
  const Filtered zeros =
      keeps_zeros ? loops_.filter(keys, count, {-1, 0}, kept_keys_.with_room_for(count)) : Filtered();
  sort_on_threads(loops_, keys, spare_keys_.with_room_for(count), count, threads_);
  std::copy_n(kept_keys_.memory.at(), zeros.kept, keys + zeros.below);
}

/// Sorts 64-bit words that have a key above its position. If the two do not fit, the key loses its lowest bits, and
/// the few runs that then tie are sorted again.
template <class Key>
template <class Position>
void RowSorter<Key>::order_by_keys(const Key* keys, int64_t count, int position_bits, const Position& position_at,
                                   int64_t* positions) {
  const auto key_at = [&](int64_t i) { return int64_t{tied(keys[position_at(i)])}; };
  KeyRange<int64_t> range{key_at(0), key_at(0)};
  for (int64_t i = 1; i < count; ++i) range = {std::min(range.low, key_at(i)), std::max(range.high, key_at(i))};
  const auto above_lowest = [&](int64_t key) { return static_cast<uint64_t>(key) - static_cast<uint64_t>(range.low); };
  const uint64_t span = above_lowest(range.high);

  constexpr uint64_t kMaxCountedKeys = 1 << 12;
  if (span < std::min<uint64_t>(count, kMaxCountedKeys)) {
    int64_t* const counted = spare_words_.with_room_for(count + static_cast<int64_t>(span) + 1);
    int64_t* const ends = counted + count;
    std::fill_n(ends, span + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++ends[above_lowest(key_at(i))];
    std::exclusive_scan(ends, ends + span + 1, ends, int64_t{0});
    for (int64_t i = 0; i < count; ++i) counted[ends[above_lowest(key_at(i))]++] = position_at(i);
    std::copy_n(counted, count, positions);
    return;
  }

  const int lost_bits = std::max(static_cast<int>(std::bit_width(span)) + position_bits - 63, 0);
  for (int64_t i = 0; i < count; ++i)
    positions[i] = static_cast<int64_t>(above_lowest(key_at(i)) >> lost_bits << position_bits) | position_at(i);
  sort_on_threads(word_loops_, positions, spare_words_.with_room_for(count), count, threads_);
  const int64_t mask = (int64_t{1} << position_bits) - 1;
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    const int64_t last_of_run = positions[first] | mask;
    positions[first] &= mask;
    while (lost_bits > 0 && end < count && positions[end] <= last_of_run) positions[end++] &= mask;
    if (end - first > 1) order_by_keys(keys, end - first, position_bits, Listed{positions + first}, positions + first);
  }
}

template <class Key>
void RowSorter<Key>::order(const Key* keys, int64_t count, int64_t* positions) {
  if (count > 0) order_by_keys(keys, count, std::bit_width(static_cast<uint64_t>(count)), std::identity(), positions);
}

template <class Key>
Key RowSorter<Key>::select_from_copy(const Key* keys, int64_t count, int64_t rank) {
  Key* const copy = spare_keys_.with_room_for(2 * count);
  std::copy_n(keys, count, copy);
  Key found = 0;
  loops_.select(copy, copy + count, count, &rank, 1, &found);
  return found;
}

/// Lists all the keys below the bound, and then as many of its equals as are still wanted.
template <class Key>
int64_t RowSorter<Key>::find_lowest(const Key* keys, int64_t count, Key bound, int64_t wanted,
                                    int64_t* positions) const {
  const KeyRange<Key> equals = ties_zeros_ && tied(bound) == 0 ? KeyRange<Key>{-1, 0} : KeyRange<Key>{bound, bound};
  const int64_t below =
      equals.low == kLowestKey<Key> ? 0 : loops_.find(keys, count, {.high = equals.low - 1}, count, positions);
  return below + loops_.find(keys, count, equals, wanted - below, positions + below);
}

template <class Key>
void RowSorter<Key>::order_lowest(const Key* keys, int64_t count, int64_t wanted, int64_t* positions) {
  int64_t* const candidates = candidates_.with_room_for(count);
  // Seen as a table, the row has at least `wanted` keys that are no higher than so many of its columns' minima. With
  // four columns for each key that is wanted, about a seventh more than that lie below this bound.
  const int64_t columns = floor_align(std::min(4 * wanted + 16, count / 4), kMaxKeyLanes);
  int64_t found = count;
  if (columns >= 2 * wanted) {
    Key* const minima = kept_keys_.with_room_for(columns);
    loops_.column_minima(keys, count / columns, columns, minima);
    found = find_lowest(keys, count, select_from_copy(minima, columns, wanted), wanted, candidates);
  }
  if (found > 3 * wanted + 16)
    found = find_lowest(keys, count, select_from_copy(keys, count, wanted - 1), wanted, candidates);
  if (found == count) std::iota(candidates, candidates + count, 0);
  order_by_keys(keys, found, std::bit_width(static_cast<uint64_t>(count)), Listed{candidates}, candidates);
  std::copy_n(candidates, wanted, positions);
}

template <class Key>
void RowSorter<Key>::partition(const Key* keys, int64_t count, int64_t rank, Key* parted, int64_t* positions) {
  const Key pivot = select_from_copy(keys, count, rank);
  int64_t done = 0;
  const auto append = [&](KeyRange<Key> range) {
    if (positions != nullptr) loops_.find(keys, count, range, count, positions + done);
    done += loops_.filter(keys, count, range, (parted != nullptr ? parted : spare_keys_.memory.at()) + done).kept;
  };
  if (pivot > kLowestKey<Key>) append({.high = pivot - 1});
  append({pivot, pivot});
  if (pivot < kHighestKey<Key>) append({.low = pivot + 1});
}

template class RowSorter<int32_t>;
template class RowSorter<int64_t>;

}  // namespace tilefold::cpu
