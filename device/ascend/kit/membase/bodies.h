// Helpers for the body of a custom operation. They let one body serve float, half and bfloat16_t, and compute in float.

#pragma once

#include "conversions.h"
#include "copies.h"
#include "rows.h"
#include "tile_view.h"

namespace tilefold::kit {

/// A body's last argument, since it has no registers to compute in. Each of its three planes has a float for every
/// element of the body's largest tile.
struct Spare {
  __aicore__ inline Floats operator[](uint32_t plane) const { return As<float>(planes[plane]); }

  Planes planes;
  Words bench;
};

template <class T>
__aicore__ inline Block BlockOf(const TileView<T, 2>& tile) {
  return {static_cast<uint16_t>(tile.shape[0]), tile.strides[0], tile.shape[1]};
}

/// With the padding between its rows.
template <class T, int32_t RANK>
__aicore__ inline uint32_t SizeOf(const TileView<T, RANK>& tile) {
  return tile.shape[0] * tile.strides[0];
}

/// The floats have the tile's strides.
template <class T, int32_t RANK>
__aicore__ inline void ToFloats(const Floats& dst, const TileView<T, RANK>& src) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Move(As<int32_t>(dst), As<int32_t>(src.tensor), SizeOf(src));
  } else {
    Convert(dst, src.tensor, RoundMode::CAST_NONE, SizeOf(src));
  }
}

template <class T, int32_t RANK>
__aicore__ inline void FromFloats(const TileView<T, RANK>& dst, const Floats& src) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Move(As<int32_t>(dst.tensor), As<int32_t>(src), SizeOf(dst));
  } else {
    Convert(dst.tensor, src, RoundMode::CAST_RINT, SizeOf(dst));
  }
}

template <class Op>
__aicore__ inline void WithRows(const Floats& dst, const Floats& elements, const Floats& values, Block block,
                                const Spare& spare) {
  WithRows<Op>(dst, elements, values, block, spare.bench, Copier::BENCH_BLOCKS);
}

}  // namespace tilefold::kit
