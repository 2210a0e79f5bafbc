#pragma once

#include <cstdint>
#include <vector>

namespace tilefold {

/// Concatenates vectors.
template <class T, class... Rest>
std::vector<T> concat(std::vector<T> first, const Rest&... rest) {
  (first.insert(first.end(), rest.begin(), rest.end()), ...);
  return first;
}

template <class T>
std::vector<T> slice(const std::vector<T>& items, int64_t first, int64_t count) {
  return {items.begin() + first, items.begin() + first + count};
}

}  // namespace tilefold
