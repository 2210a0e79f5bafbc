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

/// Whether arithmetic on this thread has overflowed, or lost digits to underflow, since the last call.
inline bool take_range_flags() {
#if defined(__x86_64__)
  constexpr unsigned kRangeFlags = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW;
  const unsigned status = _mm_getcsr();
  if ((status & kRangeFlags) == 0) return false;
  _mm_setcsr(status & ~kRangeFlags);
#else
  if (std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) == 0) return false;
  std::feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
#endif
  return true;
}

}  // namespace tilefold
