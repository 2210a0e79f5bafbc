// Quicksort and quickselect on vectors. Each partition copies from one array to the other, which needs no branch.

#pragma once

#include <numeric>

#include "backend/cpu/keys/register_sort.h"

namespace tilefold::cpu {
namespace {  // NOLINT(misc-anonymous-namespace-in-header,google-build-namespaces,cert-dcl59-cpp)

/// The vectors that a loop takes at a time, if it stores them at addresses that depend on their keys.
inline constexpr int kBatch = 8;

/// Needs at least two vectors of keys.
template <class Key>
[[gnu::flatten]] int64_t partition_keys(const Key* keys, Key* to, int64_t count, Key pivot) {
  using Vector = KeyVector<Key>;
  constexpr int64_t kLanes = Vector::kLanes;
  const Vector bound = Vector::all(pivot);
  // Each vector is stored whole at both ends of the gap. The odd keys go first, so that the gap is always a number of
  // whole vectors, and no store harms the other end.
  const int64_t odd = count % kLanes;
  const Vector head = Vector::load(keys);
  const unsigned odd_lanes = (1U << odd) - 1;
  const unsigned low_lanes = head.below(bound) & odd_lanes;
  head.chosen_first(low_lanes).store(to);
  head.chosen_first(low_lanes | (((1U << kLanes) - 1) & ~odd_lanes)).store(to + count - kLanes);
  Key* front = to + std::popcount(low_lanes);
  int64_t left = count - odd;
  const auto part = [&]<int Count> {
    // A load may have to wait for the address of an earlier store, so a batch does all its loads first.
    std::array<Vector, Count> parted = {};
    std::array<unsigned, Count> bits = {};
    unrolled<Count>([&]<int I> {
      const Vector next = Vector::load(keys + count - left + I * kLanes);
      bits[I] = next.below(bound);
      parted[I] = next.chosen_first(bits[I]);
    });
    unrolled<Count>([&]<int I> {
      parted[I].store(front);
      parted[I].store(front + left - (I + 1) * kLanes);
      front += std::popcount(bits[I]);
    });
  };
  for (; left >= kBatch * kLanes; left -= kBatch * kLanes) part.template operator()<kBatch>();
  for (; left > 0; left -= kLanes) part.template operator()<1>();
  return front - to;
}

/// Chooses pivots from scattered samples, so that no common pattern gives bad ones.
template <class Key>
class Pivots {
 public:
  /// Aims at the key of this rank.
  Key choose(const Key* keys, int64_t count, int64_t rank) {
    if (++depth_ > kMaxSampledDepth) return middle_of_range(keys, count);
    if (count < kMinSampledKeys) {
      const Key a = draw(keys, count);
      const Key b = draw(keys, count);
      return std::max(std::min(a, b), std::min(std::max(a, b), draw(keys, count)));
    }
    std::array<Key, kSamples> samples = {};
    for (Key& sample : samples) sample = draw(keys, count);
    sort_in_registers(samples.data(), kSamples, samples.data());
    return samples[rank * kSamples / count];
  }

  static constexpr int64_t kSamples = 16;

 private:
  static constexpr int64_t kMinSampledKeys = 96 * KeyVector<Key>::kLanes;
  /// Only keys that were arranged against the samples get deeper. Halving their range then ends within 64 steps.
  static constexpr int kMaxSampledDepth = 64;

  Key draw(const Key* keys, int64_t count) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return keys[static_cast<int64_t>((__extension__ static_cast<unsigned __int128>(state_) * count) >> 64)];
  }

  static Key middle_of_range(const Key* keys, int64_t count) {
    KeyRange<Key> range{keys[0], keys[0]};
    for (int64_t i = 1; i < count; ++i) range = {std::min(range.low, keys[i]), std::max(range.high, keys[i])};
    return std::midpoint(range.high, range.low);
  }

  uint64_t state_ = 0;
  int depth_ = 0;
};

/// The front part of a partition.
struct Front {
  int64_t count = 0;
  bool equals_pivot = false;  ///< All its keys do, so it is sorted.
};

/// If the pivot is the smallest key, its equals go in front. That settles any number of ties in two passes.
template <class Key>
Front split_at(const Key* keys, Key* to, int64_t count, Key pivot) {
  if (const int64_t below = partition_keys(keys, to, count, pivot); below > 0) return {below, false};
  return {pivot == kHighestKey<Key> ? count : partition_keys<Key>(keys, to, count, pivot + 1), true};
}

template <class Key>
void quicksort(Key* keys, Key* spare, int64_t count, Key* result, Pivots<Key> pivots) {
  while (count > kRegisterKeys<Key>) {
    const Front front = split_at(keys, spare, count, pivots.choose(keys, count, count / 2));
    std::swap(keys, spare);
    if (!front.equals_pivot) quicksort(keys, spare, front.count, result, pivots);
    if (front.equals_pivot && result != keys) std::memcpy(result, keys, front.count * sizeof(Key));
    keys += front.count;
    spare += front.count;
    result += front.count;
    count -= front.count;
  }
  sort_in_registers(keys, count, result);
}

/// `ranks` ascend, and count from `first`.
template <class Key>
void quickselect(Key* keys, Key* spare, int64_t count, int64_t first, const int64_t* ranks, int64_t rank_count,
                 Key* found, Pivots<Key> pivots) {
  constexpr int64_t kMaxSortedKeys = 32;
  while (count > kMaxSortedKeys && rank_count > 0) {
    // Aiming a little towards the middle leaves the ranks in the smaller part, most of the time.
    const int64_t margin = 2 * count / Pivots<Key>::kSamples;
    const int64_t aim = std::clamp(count / 2, ranks[0] - first - margin, ranks[rank_count - 1] - first + margin);
    const Key pivot = pivots.choose(keys, count, aim);
    const Front front = split_at(keys, spare, count, pivot);
    std::swap(keys, spare);
    int64_t in_front = 0;
    while (in_front < rank_count && ranks[in_front] - first < front.count) found[in_front++] = pivot;
    if (in_front == rank_count && !front.equals_pivot) {
      count = front.count;
      continue;
    }
    if (in_front > 0 && !front.equals_pivot)
      quickselect(keys, spare, front.count, first, ranks, in_front, found, pivots);
    keys += front.count;
    spare += front.count;
    first += front.count;
    count -= front.count;
    ranks += in_front;
    found += in_front;
    rank_count -= in_front;
  }
  if (rank_count > 0) sort_in_registers(keys, count, keys);
  for (int64_t i = 0; i < rank_count; ++i) found[i] = keys[ranks[i] - first];
}

}  // namespace
}  // namespace tilefold::cpu
