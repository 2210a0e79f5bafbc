// When each temporary buffer is in use. The CPU allocates and frees by this, and CUDA lays out its workspace and shared
// memory by it. If step 0 writes a, step 1 reads a and writes b, and step 2 reads b and writes c, then a lives in steps
// 0 to 1, b in 1 to 2 and c in 2, so a and c may share bytes.

#pragma once

#include <cstdint>
#include <map>

namespace tilefold {

/// Where each buffer starts within one allocation, and the size of that allocation.
struct Packing {
  std::map<int64_t, int64_t> offsets;
  int64_t bytes = 0;
};

class Lifetimes {
 public:
  struct Life {
    int64_t bytes = 0;
    int64_t first = 0;  ///< The first and the last step that use the buffer.
    int64_t last = 0;
  };

  /// Records that `step` uses `buffer`. Steps must be noted in order.
  void note(int64_t buffer, int64_t bytes, int64_t step);
  const std::map<int64_t, Life>& by_buffer() const { return lives_; }
  /// Two buffers overlap only if no step has both alive.
  Packing packed(int64_t alignment) const;

 private:
  std::map<int64_t, Life> lives_;
};

}  // namespace tilefold
