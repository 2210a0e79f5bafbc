// Ascend C's own keywords and types, for the host's compiler.

#pragma once

#include "ascend_sim/machine.h"

#define __global__
#define __aicore__
#define __vector__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define __simd_vf__
#define __simd_callee__
#define __gm__
#define __ubuf__
#define GM_ADDR uint8_t*
#define ASCEND_IS_AIC (ascend_sim::core().is_cube())
#define ASCEND_IS_AIV (!ascend_sim::core().is_cube())

// On Arm, GCC has `_Float16` in C++ only from version 13 on.
#if defined(__aarch64__) && !defined(__clang__) && __GNUC__ < 13
using half = __fp16;
#else
using half = _Float16;
#endif

struct bfloat16_t {
  bfloat16_t() = default;
  bfloat16_t(float value) {
    const auto wide = __builtin_bit_cast(uint32_t, value);
    bits = value != value ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, uint32_t{bits} << 16); }

  uint16_t bits = 0;
};

enum pipe_t : uint8_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_M, PIPE_MTE1, PIPE_FIX, PIPE_ALL };
enum event_t : uint8_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class RoundMode : uint8_t { CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_NONE, UNKNOWN };

}  // namespace AscendC

/// Set by whoever loads the program.
extern "C" __attribute__((weak)) ascend_sim::Machine* ascend_sim_machine;
ascend_sim::Machine* ascend_sim_machine = nullptr;

namespace ascend_sim {

/// An .asc file is compiled twice. Only the pass for the device defines `__NPU_ARCH__`.
#ifdef __NPU_ARCH__
constexpr bool kIsDevicePass = true;
#else
constexpr bool kIsDevicePass = false;
#endif

inline Machine& machine() { return *ascend_sim_machine; }
inline Core& core() { return machine().core(); }

template <class T, class... Choices>
constexpr bool kIsOneOf = (__is_same(T, Choices) || ...);
template <class T>
constexpr bool kIsInteger = kIsOneOf<T, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>;
template <class T>
constexpr bool kIsFloat = kIsOneOf<T, half, bfloat16_t, float>;

template <class T>
constexpr Type type_of() {
  if constexpr (kIsFloat<T>) {
    if (sizeof(T) == 4) return Type::Float;
    return __is_same(T, half) ? Type::Half : Type::BFloat16;
  } else {
    static_assert(kIsInteger<T> || __is_same(T, bool), "the device has no such element type");
    return static_cast<Type>(2 * __builtin_ctz(sizeof(T)) + (kIsOneOf<T, int8_t, int16_t, int32_t, int64_t> ? 1 : 0));
  }
}

template <class T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

/// What `kernel<<<blocks, bytes, stream>>>(...)` is rewritten to, since no host compiler parses that.
struct Launch {
  template <class Bytes, class Stream>
  Launch(KernelKind kind, int64_t blocks, Bytes, Stream) : kind(kind), blocks(blocks) {}

  template <class Call>
  void run(const Call& call) const {
    machine().launch(kind, blocks, [](const void* closure) { (*static_cast<const Call*>(closure))(); }, &call);
  }

  KernelKind kind;
  int64_t blocks;
};

}  // namespace ascend_sim
