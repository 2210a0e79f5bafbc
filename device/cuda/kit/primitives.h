// What CUDA C++ has no plain name for. A stand-in for the GPU defines the same functions before it includes this.

#pragma once

#include "scalars.h"

#define TILEFOLD_INLINE __device__ __forceinline__

#ifdef __CUDACC__
namespace tilefold::gpu {

/// Whoever sees the value through `load_acquire` also sees all that this thread has stored before.
TILEFOLD_INLINE void store_release(uint32_t* address, uint32_t value) {
  asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

TILEFOLD_INLINE uint32_t load_acquire(const uint32_t* address) {
  uint32_t value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

/// `__syncthreads` for all the blocks of a cluster. Clusters need sm_90.
TILEFOLD_INLINE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

/// Loads from this address in the shared memory of one of the cluster's blocks, which must still be running.
template <class T>
TILEFOLD_INLINE T read_from_block(const T* address, uint32_t block) {
  const T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(address), "r"(block));
  return *mapped;
}

}  // namespace tilefold::gpu
#endif
