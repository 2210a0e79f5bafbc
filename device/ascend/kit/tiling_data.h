// What the host's tiling tells a kernel. Axes alternate, A first, so an odd axis is reduced.

#pragma once

#include <stdint.h>

namespace tilefold::kit {

/// The offset of an optional input that was not given.
constexpr int64_t ABSENT = -1;

/// One 32-bit word of a scalar argument.
union Scalar {
  float f32;
  int32_t i32;
  uint32_t u32;
};

/// Where a stage finds one of its arrays, in elements.
template <int32_t RANK>
struct OperandData {
  int64_t offset;
  int64_t axisStride[RANK];
};

/// The tiling of one stage, for the Base and Group templates.
template <int32_t PATTERN_RANK, int32_t OPERAND_NUM, int32_t SCALAR_NUM>
struct StageData {
  static constexpr int32_t RANK = PATTERN_RANK;
  static constexpr int32_t OPERANDS = OPERAND_NUM;
  static constexpr int32_t SCALARS = SCALAR_NUM;

  int32_t axisNum;
  int64_t axisShape[RANK];
  OperandData<RANK> operands[OPERANDS];

  // The A chunks, or a map's tiles, of which each big core takes one more than a small core.
  int64_t aTotal;
  int64_t aLoopCntTotal;
  int64_t aSplitChunkCnt;
  int64_t aBigCoreLoopCnt;
  int64_t aSmallCoreLoopCnt;
  int32_t aBigCoreCnt;
  int32_t usedCoreNum;

  // One A axis and one R axis are split into chunks. A tile holds the whole of the axes inside those.
  int32_t aSplitIdx;
  int32_t rSplitIdx;
  int64_t aUbFactor;
  int64_t rUbFactor;
  int64_t rUbFactorAlign;
  int64_t innerAProdAlign;
  int64_t innerRProdAlign;
  int64_t rowPitch;       ///< The tile's last axis, with its padding.
  int64_t rLoopCntTotal;  ///< 0 if there is nothing to reduce.

  // In bytes. The first three are of one plane of words: for a tile's elements, its outputs, and one row of it.
  int64_t preBufSize;
  int64_t postBufSize;
  int64_t sharedBufSize;
  int64_t cacheBufUbSize;
  int32_t bufferNum;
  int32_t transposes;  ///< Whether there is a spare plane, for arrays that lie across the tile.

  int64_t rGroupCnt;      ///< 0 for Base.
  int64_t partialOffset;  ///< Where the groups' states are in the workspace, in 32-bit words.

  Scalar scalars[SCALARS];
};

/// The ways in which an operator may run. A *resident* stage does the work of several on tiles that hold whole rows.
enum Version : int32_t { STREAMING, RESIDENT, CUBE, CUBE_RESIDENT, TRIANGULAR };

template <class StageType, int32_t STAGE_NUM>
struct TilingData {
  using Stage = StageType;

  int32_t version;
  Stage stages[STAGE_NUM];
};

/// For an operator that has a version with products on the Cubes.
template <class StageType, int32_t STAGE_NUM, class Product, int32_t PRODUCT_NUM>
struct MixedTilingData {
  using Stage = StageType;

  int32_t version;
  Stage stages[STAGE_NUM];
  Product products[PRODUCT_NUM];
};

/// The tiling for the Empty template. With no outputs, no core is used.
template <int32_t SCALARS>
struct EmptyTilingData {
  int32_t usedCoreNum;
  int64_t aTotal;
  int64_t aUbFactor;
  int32_t aBigCoreCnt;
  int64_t aBigCoreLoopCnt;
  int64_t aSmallCoreLoopCnt;
  int64_t postBufSize;

  Scalar scalars[SCALARS];
};

}  // namespace tilefold::kit
