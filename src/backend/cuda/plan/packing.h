#pragma once

#include <cstdint>
#include <map>

namespace tilefold {

struct Packing {
  std::map<int64_t, int64_t> offsets;
  int64_t bytes = 0;
};

/// Lays buffers out in one stretch of memory. Those that are never in use at the same step may share bytes.
class Lifetimes {
 public:
  /// Steps come in order.
  void note(int64_t buffer, int64_t bytes, int64_t step);
  Packing packed(int64_t alignment) const;

 private:
  struct Life {
    int64_t bytes = 0;
    int64_t first = 0;
    int64_t last = 0;
  };

  std::map<int64_t, Life> lives_;
};

}  // namespace tilefold
