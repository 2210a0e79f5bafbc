#pragma once

#include <vector>

namespace tilefold {

/// Puts the smaller of two keys at `low`, and the larger at `high`.
struct Comparator {
  int low = 0;
  int high = 0;
};

/// Batcher's merge exchange (Knuth's algorithm 5.2.2M), which sorts any number of keys without a branch. It takes 19
/// comparators for 8 keys, 191 for 32 and 543 for 64.
constexpr std::vector<Comparator> sorting_network(int keys) {
  std::vector<Comparator> network;
  int half = 1;
  while (2 * half < keys) half *= 2;
  for (int bit = half; bit > 0; bit /= 2) {
    for (int span = half, distance = bit, wanted = 0; distance > 0; distance = span - bit, span /= 2, wanted = bit) {
      for (int i = 0; i + distance < keys; ++i) {
        if ((i & bit) == wanted) network.push_back({i, i + distance});
      }
    }
  }
  return network;
}

}  // namespace tilefold
