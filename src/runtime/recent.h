#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/per_thread.h"
#include "support/hash.h"

namespace tilefold {

/// Names the contents of a shared table. No two tables, and no two states of one, have the same number.
class TableVersion {
 public:
  TableVersion() = default;
  /// A table that has moved counts as a new one.
  TableVersion(TableVersion&& /*other*/) noexcept {}

  uint64_t number() const { return number_.load(std::memory_order_acquire); }
  /// Call it after an entry was removed or replaced.
  void renew() { number_ = fresh(); }

 private:
  static uint64_t fresh() {
    static constinit std::atomic<uint64_t> last = 0;
    return ++last;
  }

  std::atomic<uint64_t> number_ = fresh();
};

/// Gives what `look_up` gave this thread for the key a short while ago, and otherwise calls it. A repeated call thus
/// does not take the table's lock. The thread's notes keep no value alive.
template <class T, class LookUp>
std::shared_ptr<const T> recent_or(const TableVersion& table, std::string_view key, const LookUp& look_up) {
  struct Note {
    uint64_t version = 0;
    std::string key;
    std::weak_ptr<const T> value;
  };
  using Pair = std::array<Note, 2>;  // The newer comes first.
  auto& notes = per_thread<std::array<Pair, 64>>();
  const uint64_t version = table.number();
  Pair& pair = notes[(hash(key) + version) % notes.size()];
  for (const Note& note : pair) {
    if (note.version != version || note.key != key) continue;
    if (std::shared_ptr<const T> value = note.value.lock()) return value;
  }
  std::shared_ptr<const T> value = look_up();
  if (!value) return value;
  pair[1].key = key;
  pair[1].version = version;
  pair[1].value = value;
  std::swap(pair[0], pair[1]);
  return value;
}

}  // namespace tilefold
