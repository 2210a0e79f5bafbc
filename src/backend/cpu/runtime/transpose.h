#pragma once

#include <cstddef>
#include <cstdint>

namespace tilefold::cpu {

/// Dense runs of items, at equal distances.
struct Runs {
  std::byte* first;
  int64_t pitch;
  int64_t count;
};

/// Makes item j of run i of `from` item i of run j of `to`. An item has 1, 2, 4 or 8 bytes. It touches no other bytes.
void transpose(const Runs& from, const Runs& to, int64_t item_bytes);

}  // namespace tilefold::cpu
