#pragma once

#include <cstdint>
#include <string>

#include "platform/instruction_sets.h"

namespace tilefold::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

/// The processor that code is written for.
struct Target : InstructionSet {
  /// Names the processor, its features and the compiler.
  std::string identity = {};
};

/// This processor, or the older one that TILEFOLD_CPU names. The variable is read once.
const Target& host_target();

}  // namespace tilefold::cpu
