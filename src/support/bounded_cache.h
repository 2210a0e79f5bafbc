#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "support/hash.h"

namespace tilefold {

/// A map from bytes to shared values. When it is full, a new entry replaces the less recently used of two random ones.
/// Replacing the oldest of all would make a program that cycles through more keys than fit miss every time. Most
/// entries go to a small part of the places, so the rest stay long enough for such a program to meet them again. Not
/// thread-safe.
template <class T>
class BoundedCache {
 public:
  using Pointer = std::shared_ptr<const T>;

  /// `capacity` is at least 2.
  explicit BoundedCache(size_t capacity) : capacity_(capacity) {}

  /// Null on a miss.
  Pointer find(std::string_view key) {
    const auto hit = entries_.find(key);
    if (hit == entries_.end()) return nullptr;
    hit->second.last_use = ++uses_;
    return hit->second.value;
  }

  /// Returns the cached value: the existing one if the key was already present.
  Pointer insert(std::string_view key, Pointer value) {
    if (Pointer known = find(key)) return known;
    // It is freed last, since that may run code which uses the cache.
    typename Map::node_type evicted;
    Item*& place = places_.size() < capacity_ ? places_.emplace_back() : place_to_reuse();
    if (place != nullptr) evicted = entries_.extract(std::exchange(place, nullptr)->first);
    place = &*entries_.emplace(key, Entry{value, ++uses_}).first;
    return value;
  }

  void replace(std::string_view key, Pointer value) {
    insert(key, value);
    if (const auto known = entries_.find(key); known != entries_.end()) known->second.value.swap(value);
  }

  void clear() {
    places_.clear();
    entries_.clear();
  }

  int64_t size() const { return std::ssize(entries_); }

 private:
  static constexpr size_t kInsertionsPerLastingOne = 4;
  static constexpr size_t kPassingShare = 16;

  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
    size_t operator()(std::string_view key) const { return hash(key); }
  };
  struct Entry {
    Pointer value;
    uint64_t last_use = 0;
  };
  using Map = std::unordered_map<std::string, Entry, Hash, std::equal_to<>>;
  using Item = Map::value_type;

  /// A place is null if an insertion has failed.
  Item*& place_to_reuse() {
    const size_t count = random_() % kInsertionsPerLastingOne == 0 ? capacity_ : capacity_ / kPassingShare + 2;
    const size_t first = random_() % count;
    Item*& a = places_[first];
    Item*& b = places_[(first + 1 + random_() % (count - 1)) % count];
    return a == nullptr || (b != nullptr && a->second.last_use < b->second.last_use) ? a : b;
  }

  size_t capacity_;
  Map entries_;
  std::vector<Item*> places_;
  uint64_t uses_ = 0;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): any sequence will do.
};

}  // namespace tilefold
