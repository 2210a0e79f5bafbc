#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tilefold {

/// While it lives the thread rounds to nearest, keeps subnormals and never traps, whatever mode another library has
/// left it in. Otherwise a result's bits would depend on which thread computed them.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__)
  DefaultFloatMode() {
    if (differs()) _mm_setcsr(kDefaultControl);
  }
  ~DefaultFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDefaultControl = 0x1F80;
  static constexpr unsigned kStatusFlags = 0x3F;

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefaultControl; }

  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

struct RangeFlags {
  bool has_overflowed = false;
  bool has_underflowed = false;  ///< Set only if the tiny result was also inexact.
};

/// Reads and clears this thread's floating-point overflow and underflow flags.
inline RangeFlags take_range_flags() {
#if defined(__x86_64__)
  constexpr unsigned kRangeFlags = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW;
  const unsigned status = _mm_getcsr();
  if ((status & kRangeFlags) != 0) _mm_setcsr(status & ~kRangeFlags);
  return {(status & _MM_EXCEPT_OVERFLOW) != 0, (status & _MM_EXCEPT_UNDERFLOW) != 0};
#else
  const int status = std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
  if (status != 0) std::feclearexcept(status);
  return {(status & FE_OVERFLOW) != 0, (status & FE_UNDERFLOW) != 0};
#endif
}

}  // namespace tilefold
