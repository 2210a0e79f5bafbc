#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "support/hash.h"

namespace tilefold {

/// A map from bytes to shared values that keeps the recently used ones. Entries live in two generations; when the
/// young one is full the old one is dropped, so a hit needs no bookkeeping. Not thread-safe.
template <class T>
class BoundedCache {
 public:
  using Pointer = std::shared_ptr<const T>;

  explicit BoundedCache(size_t capacity) : capacity_(capacity) {}

  /// Null on a miss.
  Pointer find(std::string_view key) {
    if (const auto hit = young_.find(key); hit != young_.end()) return hit->second;
    const auto hit = old_.find(key);
    if (hit == old_.end()) return nullptr;
    Pointer value = std::move(hit->second);
    old_.erase(hit);
    return insert(key, std::move(value));
  }

  /// Returns the cached value: the existing one if the key was already present.
  Pointer insert(std::string_view key, Pointer value) {
    if (2 * young_.size() >= capacity_) old_ = std::exchange(young_, {});
    return young_.emplace(key, std::move(value)).first->second;
  }

  void replace(std::string_view key, Pointer value) {
    if (find(key)) young_.erase(young_.find(key));
    insert(key, std::move(value));
  }

  void clear() {
    young_.clear();
    old_.clear();
  }

  int64_t size() const { return std::ssize(young_) + std::ssize(old_); }

 private:
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
    size_t operator()(std::string_view key) const { return hash(key); }
  };
  using Map = std::unordered_map<std::string, Pointer, Hash, std::equal_to<>>;

  size_t capacity_;
  Map young_;
  Map old_;
};

}  // namespace tilefold
