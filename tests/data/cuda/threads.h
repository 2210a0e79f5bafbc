// CUDA C++ on the host's own threads, which really run at once. It owes nothing to the library's model.

#pragma once

#include <array>
#include <atomic>
#include <barrier>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <deque>
#include <optional>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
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
inline std::optional<std::barrier<>> block_meeting;
inline std::array<Warp, 32> warps;

inline void __syncthreads() { block_meeting->arrive_and_wait(); }
inline uint32_t __shfl_sync(unsigned /*mask*/, uint32_t value, int lane) {
  Warp& warp = warps[threadIdx.x / 32];
  warp.values[threadIdx.x % 32] = value;
  warp.meeting.arrive_and_wait();
  value = warp.values[lane & 31];
  warp.meeting.arrive_and_wait();
  return value;
}
template <std::same_as<float> T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return std::bit_cast<T>(__shfl_sync(mask, std::bit_cast<uint32_t>(value), lane));
}
inline uint32_t __shfl_down_sync(unsigned mask, uint32_t value, unsigned delta) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x + (threadIdx.x % 32 + delta < 32 ? delta : 0)));
}
inline uint32_t __ballot_sync(unsigned mask, bool vote) {
  uint32_t votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= __shfl_sync(mask, vote ? 1 : 0, lane) << lane;
  return votes;
}
inline uint32_t __match_any_sync(unsigned mask, long long value) {
  uint32_t peers = 0;
  for (int lane = 0; lane < 32; ++lane) {
    const uint64_t high = __shfl_sync(mask, value >> 32, lane);
    peers |= (high << 32 | __shfl_sync(mask, value, lane)) == static_cast<uint64_t>(value) ? 1U << lane : 0;
  }
  return peers;
}
inline int __syncthreads_and(bool vote) {
  static std::atomic<bool> are_all;
  __syncthreads();
  are_all = true;
  __syncthreads();
  if (!vote) are_all = false;
  __syncthreads();
  return are_all ? 1 : 0;
}
inline void __syncwarp() { __shfl_sync(~0U, 0, 0); }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline void atomicMax(long long* word, long long value) {
  for (long long seen = 0; seen < value && !__atomic_compare_exchange_n(word, &seen, value, false, 0, 0);) continue;
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
template <class T>
T atomicAdd(T* word, T amount) {
  return __sync_fetch_and_add(word, amount);
}
inline void store_release(uint32_t* address, uint32_t value) { __atomic_store_n(address, value, __ATOMIC_RELEASE); }
inline uint32_t load_acquire(const uint32_t* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
// There are no clusters here, so these are never defined.
void sync_cluster();
template <class T>
T read_from_block(const T* address, uint32_t block);
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline void atomicOr(unsigned long long* word, unsigned long long bits) { __sync_fetch_and_or(word, bits); }

template <class Parameter>
void run_grid(void (*kernel)(Parameter), unsigned blocks, unsigned block_threads, const void* parameter) {
  block_meeting.emplace(block_threads);
  std::deque<std::jthread> threads;
  for (unsigned thread = 0; thread < block_threads; ++thread) {
    threads.emplace_back([=] {
      threadIdx.x = thread;
      gridDim.x = blocks;
      for (; blockIdx.x < blocks; ++blockIdx.x, __syncthreads()) kernel(*static_cast<const Parameter*>(parameter));
    });
  }
}
