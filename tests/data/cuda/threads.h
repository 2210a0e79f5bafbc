// CUDA C++ on the host's own threads, which really run at once. It owes nothing to the library's model.

#pragma once

#include <array>
#include <barrier>
#include <cmath>
#include <cstdint>
#include <deque>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct Dimension {
  unsigned x = 0;
};
inline thread_local Dimension threadIdx, blockIdx, gridDim;
alignas(16) char block_memory[227 << 10];

struct Warp {
  std::barrier<> meeting{32};
  std::array<uint32_t, 32> values = {};
};
inline std::barrier<> block_meeting(256);
inline std::array<Warp, 8> warps;

inline void __syncthreads() { block_meeting.arrive_and_wait(); }
inline uint32_t __shfl_sync(unsigned /*mask*/, uint32_t value, int lane) {
  Warp& warp = warps[threadIdx.x / 32];
  warp.values[threadIdx.x % 32] = value;
  warp.meeting.arrive_and_wait();
  value = warp.values[lane];
  warp.meeting.arrive_and_wait();
  return value;
}
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline void atomicOr(unsigned long long* word, unsigned long long bits) { __sync_fetch_and_or(word, bits); }

template <class Parameter>
void run_grid(void (*kernel)(Parameter), unsigned blocks, const void* parameter) {
  std::deque<std::jthread> threads;
  for (unsigned thread = 0; thread < 256; ++thread) {
    threads.emplace_back([=] {
      threadIdx.x = thread;
      gridDim.x = blocks;
      for (; blockIdx.x < blocks; ++blockIdx.x, __syncthreads()) kernel(*static_cast<const Parameter*>(parameter));
    });
  }
}
