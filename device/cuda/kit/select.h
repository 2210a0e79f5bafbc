// Quantiles of long rows, by a radix selection. It finds each wanted key a byte at a time, from the highest: one kernel
// counts the next byte of all the keys that start with those found so far, and another picks the byte at the wanted
// rank.
//
// That reads a row once for each byte of a key, and stores nothing of it. The counts are integers, so the order of the
// atomic additions changes no result.

#pragma once

#include "sort.h"
#include "team.h"

namespace tilefold::gpu {

constexpr uint32_t kDigitValues = 256;
/// The elements that each thread counts.
constexpr uint32_t kCountedTogether = 32;
static_assert(kDigitValues == kThreads, "each thread adds up one of its block's counts");

/// The searches of one row. A quantile lies between two neighbouring keys, so each level has two. Their memory must
/// start as zeros.
template <class S>
class Searches {
 public:
  using Count = unsigned long long;
  static constexpr int kBits = 8 * sizeof(typename S::Key);

  struct Search {
    uint64_t digits;  ///< Those found so far.
    Count below;      ///< The keys that start with lower ones.
    Count counts[kDigitValues];
  };

  /// `details` are where the searches are, and how many digits they have found.
  TILEFOLD_INLINE Searches(const SlottedArguments<S>& arguments, uint64_t row)
      : count(2 * static_cast<uint32_t>(arguments.slots.axes[0].steps.value)),
        found(static_cast<int>(arguments.details[1])),
        own_(pointer<Search>(arguments.details[0]) + row * (count + 1)) {}

  /// As an unsigned number of the same order. A gap comes last.
  static TILEFOLD_INLINE uint64_t digits_of(const Entry<S>& entry) {
    const auto key = static_cast<uint64_t>(entry.section == 0 ? entry.key : kHighest<typename S::Key>);
    return (key ^ kSignBit) & (2 * kSignBit - 1);
  }
  TILEFOLD_INLINE typename S::Key key(uint32_t search) const {
    return static_cast<typename S::Key>(read<uint64_t>(&at(search)->digits) ^ kSignBit);
  }

  TILEFOLD_INLINE Search* at(uint32_t search) const { return own_ + search; }
  /// All the searches have the same counts of the first digit, which lie in a spare one. That counts the gaps too.
  TILEFOLD_INLINE Count* counts(uint32_t search) const { return at(found == 0 ? count : search)->counts; }
  TILEFOLD_INLINE Count* gaps() const { return &at(count)->below; }

  uint32_t count;
  int found;

 private:
  static constexpr uint64_t kSignBit = uint64_t{1} << (kBits - 1);

  Search* own_;
};

/// Each block counts a part of a row in shared memory, and then adds its counts to the row's.
template <class S>
TILEFOLD_INLINE void count_digits(const SlottedArguments<S>& arguments) {
  using Count = typename Searches<S>::Count;
  constexpr uint64_t kPartLength = uint64_t{kThreads} * kCountedTogether;
  const Part<S> part = whole(arguments.stage);
  const uint64_t parts = (part.reduced_points() + kPartLength - 1) / kPartLength;
  const uint64_t row = blockIdx.x / parts;
  const Searches<S> searches(arguments, row);
  const uint32_t distinct = searches.found == 0 ? 1 : searches.count;
  auto* const counts = reinterpret_cast<uint32_t*>(block_memory);
  auto* const wanted = reinterpret_cast<uint64_t*>(counts + searches.count * kDigitValues);
  for (uint32_t i = 0; i < distinct; ++i) write(counts + (i * kDigitValues + threadIdx.x), 0U);
  if (threadIdx.x < distinct) write(wanted + threadIdx.x, read<uint64_t>(&searches.at(threadIdx.x)->digits));
  __syncthreads();

  Entry<S> entries[kCountedTogether];
  const uint64_t first = blockIdx.x % parts * kPartLength + threadIdx.x;
#pragma unroll
  for (uint32_t step = 0; step < kCountedTogether; ++step) entries[step] = entry_at(part, row, first + step * kThreads);
  const int shift = Searches<S>::kBits - 8 * (searches.found + 1);
  uint32_t gaps = 0;
  for (uint32_t i = 0; i < distinct; ++i) {
    const auto start = read<uint64_t>(wanted + i);
#pragma unroll
    for (uint32_t step = 0; step < kCountedTogether; ++step) {
      const uint64_t digits = Searches<S>::digits_of(entries[step]) >> shift;
      if (first + step * kThreads >= part.reduced_points() || digits / kDigitValues != start) continue;
      atomicAdd(counts + (i * kDigitValues + digits % kDigitValues), 1U);
      gaps += entries[step].section != 0 ? 1 : 0;
    }
  }
  if (searches.found == 0) {
    for (uint32_t span = 1; S::kHasSections && span < kWarp; span *= 2)
      gaps += __shfl_down_sync(kWholeWarp, gaps, span);
    if (threadIdx.x % kWarp == 0 && gaps > 0) atomicAdd(searches.gaps(), Count{gaps});
  }
  __syncthreads();
  for (uint32_t i = 0; i < distinct; ++i) {
    if (const Count own = read<uint32_t>(counts + (i * kDigitValues + threadIdx.x)); own > 0)
      atomicAdd(searches.counts(i) + threadIdx.x, own);
  }
}

/// Each thread takes one search, finds its next digit, and clears its counts.
template <class S>
TILEFOLD_INLINE void choose_digits(const SlottedArguments<S>& arguments) {
  using Count = typename Searches<S>::Count;
  const Part<S> part = whole(arguments.stage);
  const uint64_t thread = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint64_t row = thread / (2 * arguments.slots.points);
  if (row >= part.kept_points()) return;
  const Searches<S> searches(arguments, row);
  const auto index = static_cast<uint32_t>(thread % searches.count);
  const uint64_t size = part.reduced_points();
  const uint64_t ranked = S::kRanksGaps ? size : size - read<Count>(searches.gaps());
  const uint64_t rank = op::Min<uint64_t>(S::rank(ranked, level_at(arguments, row, index / 2)) + index % 2, size - 1);

  auto* const search = searches.at(index);
  auto below = read<Count>(&search->below);
  uint64_t digit = 0;
  Count so_far = below;
#pragma unroll 16
  for (uint32_t value = 0; value < kDigitValues; ++value) {
    so_far += read<Count>(searches.counts(index) + value);
    if (so_far <= rank) below = so_far, digit = value + 1;
  }
  for (uint32_t value = 0; value < kDigitValues; ++value) write(search->counts + value, Count{0});
  write(&search->below, below);
  write(&search->digits, read<uint64_t>(&search->digits) * kDigitValues + digit);
}

/// Stores the results, once all the digits are found.
template <class S>
TILEFOLD_INLINE void answer_searches(const SlottedArguments<S>& arguments) {
  store_slots(arguments, [&](uint64_t row, uint64_t level, uint64_t /*slot*/) -> typename S::Results {
    const Searches<S> searches(arguments, row);
    const auto first = static_cast<uint32_t>(2 * level);
    const auto gaps = static_cast<int64_t>(read<typename Searches<S>::Count>(searches.gaps()));
    return {searches.key(first), searches.key(first + 1), arguments.stage.reduced.points - gaps};
  });
}

}  // namespace tilefold::gpu
