// Runs the body of a custom operation. All the threads of a block call it together, on one tile.

#pragma once

#include "halves.h"
#include "memory.h"

namespace tilefold::gpu {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

/// Converts float16 and bfloat16 to float, in which a body computes, and leaves other types as they are.
template <class T>
TILEFOLD_INLINE T widened(T value) {
  return value;
}
TILEFOLD_INLINE float widened(Float16 value) { return op::FromFloat16(value.bits); }
TILEFOLD_INLINE float widened(BFloat16 value) { return op::FromBFloat16(value.bits); }

template <class T>
TILEFOLD_INLINE void write_narrowed(T* address, decltype(widened(T())) value) {
  write(address, value);
}
TILEFOLD_INLINE void write_narrowed(Float16* address, float value) { write(address, Float16{op::Float16Bits(value)}); }
TILEFOLD_INLINE void write_narrowed(BFloat16* address, float value) {
  write(address, BFloat16{op::BFloat16Bits(value)});
}

/// An element that may be written.
template <class T>
struct Element {
  using Value = decltype(widened(T()));

  TILEFOLD_INLINE operator Value() const { return widened(read<T>(address)); }
  TILEFOLD_INLINE Element& operator=(Value value) {
    write_narrowed(address, value);
    return *this;
  }
  TILEFOLD_INLINE Element& operator=(const Element& other) { return *this = static_cast<Value>(other); }
  TILEFOLD_INLINE Element& operator+=(Value value) { return *this = static_cast<Value>(*this) + value; }
  TILEFOLD_INLINE Element& operator*=(Value value) { return *this = static_cast<Value>(*this) * value; }

  T* address;
};

template <class T>
TILEFOLD_INLINE Element<T> element_at(T* address) {
  return {address};
}
template <class T>
TILEFOLD_INLINE auto element_at(const T* address) {
  return widened(read<T>(address));
}

/// A body's part of one array, in shared or global memory. `T` is const for an input.
template <class T, int kRank>
struct Tile {
  template <class... Indices>
  TILEFOLD_INLINE auto operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == kRank, "expected an index for each letter of the map");
    const int64_t all[] = {static_cast<int64_t>(indices)..., 0};
    T* address = data;
    for (int i = 0; i < kRank; ++i) address += all[i] * strides[i];
    return element_at(address);
  }

  TILEFOLD_INLINE int64_t size() const {
    int64_t count = 1;
    for (int i = 0; i < kRank; ++i) count *= shape[i];
    return count;
  }
  /// In row-major order.
  TILEFOLD_INLINE T* address_of(int64_t index) const {
    T* address = data;
    for (int i = kRank - 1; i >= 0; index /= shape[i--]) address += index % shape[i] * strides[i];
    return address;
  }

  T* data;
  int64_t shape[kRank + (kRank == 0)];
  int64_t strides[kRank + (kRank == 0)];  ///< In elements. The last is 1.
};

template <class S>
TILEFOLD_INLINE int64_t extent_of(const Part<S>& part, int axis) {
  return axis == S::kCutAxis ? part.cut_steps : part.arguments.kept.axes[axis].steps.value;
}

/// A custom stage's axes are all kept axes, and are never merged. `batch` is a row-major index into the first
/// S::kBatchRank of them.
template <class T, int kOperand, bool kIsLocal, int... kAxes, class S>
TILEFOLD_INLINE Tile<T, sizeof...(kAxes)> tile_at(const Part<S>& part, int64_t batch) {
  const auto stride_bytes = [&](int axis) { return part.arguments.kept.axes[axis].stride_bytes[kOperand]; };
  const int64_t address = part.arguments.addresses[kOperand];
  char* first = (kIsLocal ? part.local + address : pointer<char>(address)) + as_signed(part.origin.offsets[kOperand]);
  for (int axis = S::kBatchRank - 1; axis >= 0; batch /= extent_of(part, axis--))
    first += batch % extent_of(part, axis) * stride_bytes(axis);
  Tile<T, sizeof...(kAxes)> tile = {reinterpret_cast<T*>(first),
                                    {extent_of(part, kAxes)...},
                                    {stride_bytes(kAxes) / static_cast<int64_t>(sizeof(T))...}};
  if constexpr (sizeof...(kAxes) > 0) tile.strides[sizeof...(kAxes) - 1] = 1;
  return tile;
}

template <class T, int kRank>
TILEFOLD_INLINE void copy_tile(const Tile<const T, kRank>& from, const Tile<T, kRank>& to) {
  for (int64_t i = threadIdx.x; i < to.size(); i += kThreads) write(to.address_of(i), read<T>(from.address_of(i)));
  __syncthreads();
}

TILEFOLD_INLINE void zero_tile(const Tile<int32_t, 1>& slots) {
  for (int64_t i = threadIdx.x; i < slots.size(); i += kThreads) slots(i) = 0;
  __syncthreads();
}

template <class S>
TILEFOLD_INLINE void custom(const Part<S>& part) {
  int64_t batches = 1;
  for (int axis = 0; axis < S::kBatchRank; ++axis) batches *= extent_of(part, axis);
  for (int64_t batch = 0; batch < batches; ++batch) {
    // The calls may share scratch, and the body's own shared memory.
    if (batch > 0) __syncthreads();
    S::call(part, batch);
  }
}

}  // namespace tilefold::gpu
