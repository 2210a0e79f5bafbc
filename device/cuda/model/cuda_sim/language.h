// Lets the host's compiler build a CUDA kernel. It defines the parts of CUDA C++ that our kernels use, and a little
// more for custom bodies. It is included before the kernel's source.

#pragma once

// The C++ library's own <math.h> would take as long to compile as the kernel. Of its overloads, kernels need these.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

#include "machine.h"

namespace tilefold::gpu {

#define CUDA_SIM_OVERLOAD(name)         \
  template <class... Rest>              \
  float name(float x, Rest... rest) {   \
    return name##f(x, rest...);         \
  }                                     \
  template <class... Rest>              \
  double name(double x, Rest... rest) { \
    return ::name(x, rest...);          \
  }
CUDA_SIM_OVERLOAD(fabs)
CUDA_SIM_OVERLOAD(sqrt)
CUDA_SIM_OVERLOAD(floor)
CUDA_SIM_OVERLOAD(ceil)
CUDA_SIM_OVERLOAD(trunc)
CUDA_SIM_OVERLOAD(nearbyint)
CUDA_SIM_OVERLOAD(fma)
CUDA_SIM_OVERLOAD(fmod)
CUDA_SIM_OVERLOAD(fmax)
CUDA_SIM_OVERLOAD(fmin)
CUDA_SIM_OVERLOAD(exp)
CUDA_SIM_OVERLOAD(log)
CUDA_SIM_OVERLOAD(tanh)

}  // namespace tilefold::gpu

extern "C" {
cuda_sim::Machine* cuda_sim_machine = nullptr;
alignas(16) char block_memory[cuda_sim::kMaxSharedBytes];
}

#define __device__
#define __global__
// Blocks run one after another, so they can all use one static array.
#define __shared__ static
#define TILEFOLD_DYNAMIC_SHARED extern
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (cuda_sim_machine->thread)
#define blockIdx (cuda_sim_machine->block)
#define blockDim (cuda_sim_machine->block_size)
#define warpSize 32
#define gridDim (cuda_sim_machine->grid)
#define TILEFOLD_WATCH cuda_sim_machine->watch

inline void __syncthreads() { cuda_sim_machine->barrier(); }
inline int __syncthreads_and(bool vote) {
  static bool are_all;
  __syncthreads();
  are_all = true;
  __syncthreads();
  if (!vote) are_all = false;
  __syncthreads();
  return are_all ? 1 : 0;
}
inline void __syncwarp(uint32_t mask = ~0U) { cuda_sim_machine->shuffle(mask, 0, 0); }
template <class T>
T __shfl_sync(uint32_t mask, T value, int lane, int width = warpSize) {
  lane = (static_cast<int>(threadIdx.x) & -width) | (lane & (width - 1));
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (uint32_t& word : words) word = cuda_sim_machine->shuffle(mask, word, lane);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}
template <class T>
T __shfl_xor_sync(uint32_t mask, T value, int bits) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ bits);
}
template <class T>
T __shfl_down_sync(uint32_t mask, T value, uint32_t delta) {
  return __shfl_sync(mask, value,
                     static_cast<int>(threadIdx.x + (threadIdx.x % warpSize + delta < warpSize ? delta : 0)));
}
template <class T>
T __shfl_up_sync(uint32_t mask, T value, uint32_t delta) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x - (threadIdx.x % warpSize >= delta ? delta : 0)));
}
inline uint32_t __ballot_sync(uint32_t mask, bool vote) { return cuda_sim_machine->lanes_with(mask, vote ? 1 : 0, 1); }
inline uint32_t __match_any_sync(uint32_t mask, long long value) {
  const auto low = static_cast<uint32_t>(value);
  const auto high = static_cast<uint32_t>(value >> 32);
  return cuda_sim_machine->lanes_with(mask, low, low) & cuda_sim_machine->lanes_with(mask, high, high);
}
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return static_cast<uint32_t>(uint64_t{a} * b >> 32); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return static_cast<uint64_t>(__uint128_t{a} * b >> 64); }

// These need not be atomic, because only one simulated thread runs at a time.
template <class T>
T atomicAdd(T* word, T amount) {
  // Additions to one word do not race with each other, so each counts as a load.
  TILEFOLD_WATCH(word, sizeof(*word), sizeof(*word), false);
  return (*word += amount) - amount;
}
inline void atomicMax(long long* word, long long value) {
  TILEFOLD_WATCH(word, sizeof(*word), sizeof(*word), true);
  if (value > *word) *word = value;
}
inline void atomicOr(unsigned long long* word, unsigned long long bits) {
  TILEFOLD_WATCH(word, sizeof(*word), sizeof(*word), true);
  *word |= bits;
}

namespace tilefold::gpu {

// The primitives of kit/primitives.h.
inline void store_release(uint32_t* address, uint32_t value) { cuda_sim_machine->store_release(address, value); }
inline uint32_t load_acquire(const uint32_t* address) { return cuda_sim_machine->load_acquire(address); }
inline void sync_cluster() { cuda_sim_machine->cluster_barrier(); }
template <class T>
T read_from_block(const T* address, uint32_t block) {
  T value;
  cuda_sim_machine->read_from_block(block, address, sizeof(T), &value);
  return value;
}

}  // namespace tilefold::gpu

/// Lets the model call a kernel without knowing the type of its one parameter.
#define CUDA_SIM_ENTRY(kernel) \
  extern "C" void cuda_sim_##kernel(const void* words) { cuda_sim::call(kernel, words); }

namespace cuda_sim {

template <class Parameter>
void call(void (*kernel)(Parameter), const void* words) {
  kernel(*static_cast<const Parameter*>(words));
}

}  // namespace cuda_sim
