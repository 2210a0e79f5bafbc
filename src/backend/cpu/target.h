#pragma once

#include <cstdint>
#include <string>

namespace tilefold::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

/// The processor that code is written for.
struct Target {
  /// Of all its vector registers together.
  int64_t register_bytes() const { return vector_bytes * (vector_bytes < 64 ? 16 : 32); }

  /// Names the processor, its features and the compiler.
  std::string identity;
  int64_t vector_bytes = 16;
  /// The size of the narrowest element that has masked loads and stores. It is 16 if none has.
  int64_t min_masked_bytes = 16;
  bool has_gather = false;
  bool converts_float16 = false;
};

/// This processor, or the older one that TILEFOLD_CPU names. The variable is read once.
const Target& host_target();

}  // namespace tilefold::cpu
