#include "backend/plan/lifetimes.h"

#include <algorithm>
#include <vector>

#include "support/arithmetic.h"

namespace tilefold {

void Lifetimes::note(int64_t buffer, int64_t bytes, int64_t step) {
  lives_.try_emplace(buffer, Life{bytes, step}).first->second.last = step;
}

Packing Lifetimes::packed(int64_t alignment) const {
  std::vector<std::pair<int64_t, Life>> largest_first(lives_.begin(), lives_.end());
  std::ranges::sort(largest_first, {}, [](const auto& entry) { return std::pair(-entry.second.bytes, entry.first); });
  Packing packing;
  std::multimap<int64_t, Life> by_offset;
  for (const auto& [buffer, life] : largest_first) {
    int64_t offset = 0;
    for (const auto& [taken, other] : by_offset) {
      if (other.first <= life.last && life.first <= other.last && taken < offset + life.bytes)
        offset = std::max(offset, ceil_align(taken + other.bytes, alignment));
    }
    by_offset.emplace(packing.offsets[buffer] = offset, life);
    packing.bytes = std::max(packing.bytes, ceil_align(offset + life.bytes, alignment));
  }
  return packing;
}

}  // namespace tilefold
