#pragma once

#include "platform/processor.h"

namespace tilefold {

/// While it lives the thread rounds to nearest, keeps subnormals and never traps, whatever mode another library has
/// left it in. Otherwise a result's bits would depend on which thread computed them.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (differs()) set_float_control(kDefaultFloatControl);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (differs()) set_float_control(saved_);
  }

 private:
  bool differs() const { return (saved_ & kFloatControlBits) != kDefaultFloatControl; }

  uint64_t saved_ = float_control();
};

struct RangeFlags {
  bool has_overflowed = false;
  bool has_underflowed = false;  ///< Set only if the tiny result was also inexact.
};

/// Reads and clears this thread's floating-point overflow and underflow flags.
inline RangeFlags take_range_flags() {
  constexpr uint64_t kRangeFlags = kOverflowFlag | kUnderflowFlag;
  const uint64_t status = float_status();
  if ((status & kRangeFlags) != 0) set_float_status(status & ~kRangeFlags);
  return {(status & kOverflowFlag) != 0, (status & kUnderflowFlag) != 0};
}

}  // namespace tilefold
