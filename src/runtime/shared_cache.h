#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "runtime/process_lock.h"
#include "runtime/recent.h"
#include "support/bounded_cache.h"

namespace tilefold {

/// The process's one cache of `T`, for all threads.
template <class T, size_t Capacity>
class SharedCache {
 public:
  /// `make` runs without the lock, since it may compile. It gives a `shared_ptr`.
  template <class Make>
  static std::shared_ptr<const T> find_or(std::string_view key, const Make& make) {
    return recent_or<T>(version, key, [&] {
      if (const auto guard = lock(Shared::Plans); auto hit = process_wide<Table>().find(key)) return hit;
      std::shared_ptr<const T> made = make();
      const auto guard = lock(Shared::Plans);
      return process_wide<Table>().insert(key, std::move(made));
    });
  }

  static int64_t size() {
    const auto guard = lock(Shared::Plans);
    return process_wide<Table>().size();
  }

  static void clear() {
    const auto guard = lock(Shared::Plans);
    process_wide<Table>().clear();
    version.renew();
  }

 private:
  struct Table : BoundedCache<T> {
    Table() : BoundedCache<T>(Capacity) {}
  };

  static inline TableVersion version;
};

}  // namespace tilefold
