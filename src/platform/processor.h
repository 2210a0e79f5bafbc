// What the runtime needs of the processor and C++ lacks, for each architecture.

#pragma once

#include <cstdint>
#include <string>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilefold {

/// The highest of kInstructionSets that this processor has.
int64_t host_level();

/// Text that tells this model of processor from others.
std::string processor_model();

/// Tells the processor that this is a spin loop.
inline void pause_briefly();

/// Non-temporal stores are sure to be visible to other threads only after this.
inline void complete_streamed_stores();

/// The register that says how this thread rounds, whether it flushes subnormals, and on what it traps.
inline uint64_t float_control();
inline void set_float_control(uint64_t control);

/// The register with this thread's floating-point flags.
inline uint64_t float_status();
inline void set_float_status(uint64_t status);

#if defined(__x86_64__)

// Both are one register, MXCSR.
inline constexpr uint64_t kDefaultFloatControl = 0x1F80;
inline constexpr uint64_t kFloatControlBits = 0xFFC0;
inline constexpr uint64_t kOverflowFlag = _MM_EXCEPT_OVERFLOW;
inline constexpr uint64_t kUnderflowFlag = _MM_EXCEPT_UNDERFLOW;

inline void pause_briefly() { _mm_pause(); }
inline void complete_streamed_stores() { _mm_sfence(); }
inline uint64_t float_control() { return _mm_getcsr(); }
inline void set_float_control(uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
inline uint64_t float_status() { return float_control(); }
inline void set_float_status(uint64_t status) { set_float_control(status); }

#elif defined(__aarch64__)

inline constexpr uint64_t kDefaultFloatControl = 0;
inline constexpr uint64_t kFloatControlBits = ~uint64_t{0};
inline constexpr uint64_t kOverflowFlag = 1 << 2;
inline constexpr uint64_t kUnderflowFlag = 1 << 3;

// On cores with one thread, `yield` takes no time at all.
inline void pause_briefly() { asm volatile("isb"); }
// A store with release order already waits for the non-temporal stores before it.
inline void complete_streamed_stores() {}

inline uint64_t float_control() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}
inline void set_float_control(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }

inline uint64_t float_status() {
  uint64_t status = 0;
  asm volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
  return status;
}
inline void set_float_status(uint64_t status) { asm volatile("msr fpsr, %0" : : "r"(status) : "memory"); }

#endif

}  // namespace tilefold
