#include "backend/cpu/runtime/transpose.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilefold::cpu {
namespace {

/// No processor's own prefetcher follows this many short runs, so they are asked for this far ahead.
constexpr int64_t kRunsAhead = 32;

/// It works in vectors of 16 bytes, which every processor zips in one instruction.
template <class Item>
class Transposer {
 public:
  Transposer(const Runs& from, const Runs& to) : from_(from), to_(to) {}

  void run() const {
    if (to_.count < kLanes) return one_by_one(0);
    if (from_.count >= kLanes) return in_squares();
    if (to_.pitch != from_.count * kItemBytes) return one_by_one(0);
    if (from_.count <= 2) return interleave<2>();
    if (from_.count <= 4) return interleave<std::min<int64_t>(4, kLanes)>();
    from_.count <= 8 ? interleave<std::min<int64_t>(8, kLanes)>() : interleave<kLanes>();
  }

 private:
  static constexpr int64_t kItemBytes = sizeof(Item);
  static constexpr int64_t kLanes = 16 / kItemBytes;
  using Vector [[gnu::vector_size(16)]] = Item;

  template <size_t Half, size_t... Lane>
  static Vector zipped(Vector a, Vector b, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, ((Half * kLanes + Lane) / 2 + Lane % 2 * kLanes)...);
  }

  /// Loads a vector from each of some runs, and deals their items out in turn. The last run stands in for missing ones.
  template <int64_t Count>
  [[gnu::always_inline]] auto interleaved(int64_t run, int64_t item) const {
    struct {
      Vector at[Count];  // NOLINT(modernize-avoid-c-arrays): a template argument would lose the vector attribute.
    } vectors{}, zips{};
    const std::byte* const first = from_.first + run * from_.pitch + item * kItemBytes;
    const int64_t last = from_.count - 1 - run;
#pragma GCC unroll 16
    for (int64_t i = 0; i < Count; ++i) std::memcpy(&vectors.at[i], first + std::min(i, last) * from_.pitch, 16);
#pragma GCC unroll 4
    for (int64_t done = 1; done < Count; done *= 2) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < Count / 2; ++i) {
        zips.at[2 * i] = zipped<0>(vectors.at[i], vectors.at[i + Count / 2], std::make_index_sequence<kLanes>());
        zips.at[2 * i + 1] = zipped<1>(vectors.at[i], vectors.at[i + Count / 2], std::make_index_sequence<kLanes>());
      }
      vectors = zips;
    }
    return vectors;
  }

  /// The last square in each direction is moved back, and overlaps the one before.
  void in_squares() const {
    for (int64_t next_run = 0; next_run < from_.count; next_run += kLanes) {
      const int64_t run = std::min(next_run, from_.count - kLanes);
      prefetch(run + kRunsAhead);
      for (int64_t next_item = 0; next_item < to_.count; next_item += kLanes) {
        const int64_t item = std::min(next_item, to_.count - kLanes);
        const auto square = interleaved<kLanes>(run, item);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes; ++i)
          std::memcpy(to_.first + (item + i) * to_.pitch + run * kItemBytes, &square.at[i], 16);
      }
    }
  }

  void prefetch(int64_t first_run) const {
    const int64_t bytes = to_.count * kItemBytes;
    if (from_.pitch <= bytes + 64) return;
    for (int64_t run = first_run; run < first_run + kLanes; ++run) {
      for (int64_t offset = 0; offset < bytes + 63; offset += 64)
        __builtin_prefetch(from_.first + run * from_.pitch + std::min(offset, bytes - 1));
    }
  }

  /// For a few runs, whose items end up back to back. Each store has `Count` items, and the next overwrites those that
  /// are too many.
  template <int64_t Count>
  void interleave() const {
    int64_t item = 0;
    for (; item + kLanes < to_.count; item += kLanes) {
      const auto dealt = interleaved<Count>(0, item);
      std::byte* const target = to_.first + item * to_.pitch;
      if (from_.count == Count) {
        std::memcpy(target, &dealt, sizeof(dealt));
        continue;
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        std::memcpy(target + i * to_.pitch, reinterpret_cast<const std::byte*>(&dealt) + i * Count * kItemBytes,
                    Count * kItemBytes);
      }
    }
    one_by_one(item);
  }

  void one_by_one(int64_t first_item) const {
    for (int64_t item = first_item; item < to_.count; ++item) {
      for (int64_t run = 0; run < from_.count; ++run) {
        std::memcpy(to_.first + item * to_.pitch + run * kItemBytes,
                    from_.first + run * from_.pitch + item * kItemBytes, kItemBytes);
      }
    }
  }

  Runs from_;
  Runs to_;
};

}  // namespace

[[gnu::flatten]] void transpose(const Runs& from, const Runs& to, int64_t item_bytes) {
  switch (item_bytes) {
    case 1: return Transposer<uint8_t>(from, to).run();
    case 2: return Transposer<uint16_t>(from, to).run();
    case 4: return Transposer<uint32_t>(from, to).run();
    default: return Transposer<uint64_t>(from, to).run();
  }
}

}  // namespace tilefold::cpu
