// The kernel of euclidean_norm. Emitted by Tilefold.
//
// Each stage has its steps for one tile. The loops that call those steps are in the headers below.

#pragma once

#include "euclidean_norm_tiling_data.h"
#include "tilefold/folds.h"

namespace NsEuclideanNorm {

namespace Reg = AscendC::Reg;
using AscendC::CMPMODE;
using AscendC::RoundMode;
using kit::LANES;
using kit::Planes;
using Shell = kit::Shell<StageData>;

struct Tensors {
  GM_ADDR xGm;
  GM_ADDR yGm;
  GM_ADDR workspace;
};

/// By the dtype of the first input, which is no part of the TilingKey.
template <class T>
struct Kernel;

/// Merges partial states of sum.
__simd_vf__ inline void MergeSumVf(__ubuf__ float* mergedUb, __ubuf__ float* earlierUb, __ubuf__ float* laterUb,
    uint16_t rows, uint32_t pitch, uint32_t width) {
  Reg::RegTensor<float> earlierReg, laterReg, sumReg;
  const uint16_t vectors = kit::VectorCount(width);
  for (uint16_t row = 0; row < rows; ++row) {
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign(earlierReg, earlierUb + at);
      Reg::LoadAlign(laterReg, laterUb + at);
      Reg::Add(sumReg, earlierReg, laterReg, mask);
      Reg::StoreAlign(mergedUb + at, sumReg, mask);
    }
  }
}

/// sum = sum(x * x)
__simd_vf__ inline void SumOfXRowsVf(__ubuf__ float* sumUb, __ubuf__ half* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps, uint16_t lines, uint32_t linePitch) {
  Reg::RegTensor<half> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint32_t inLeaves = leaves * steps * LANES;
  const uint16_t vectors = kit::VectorCount(width - inLeaves);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t line = 0; line < lines; ++line) {
      uint32_t left = width - inLeaves;
      for (uint16_t i = 0; i < vectors; ++i) {
        Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
        const uint32_t column = line * linePitch + inLeaves + i * LANES;
        const uint32_t at = row * pitch + column;
        Reg::LoadAlign<half, Reg::LoadDist::DIST_UNPACK_B16>(xReg, xUb + at);
        Reg::Cast<float, half, kit::WIDEN>(convertedReg, xReg, all);
        Reg::MulDstAdd(convertedReg, convertedReg, sumReg, all);
        Reg::Select(sumReg, convertedReg, sumReg, mask);
      }
      for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
        Reg::Duplicate(leafReg, -0.0f);
        for (uint16_t i = 0; i < steps; ++i) {
          const uint32_t column = line * linePitch + (leaf * steps + i) * LANES;
          const uint32_t at = row * pitch + column;
          Reg::LoadAlign<half, Reg::LoadDist::DIST_UNPACK_B16>(xReg2, xUb + at);
          Reg::Cast<float, half, kit::WIDEN>(convertedReg2, xReg2, all);
          Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
        }
        Reg::Add(sumReg, sumReg, leafReg, all);
      }
    }
    Reg::Reduce<Reg::ReduceType::SUM>(sumReg, sumReg, all);
    Reg::StoreAlign<float, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(sumUb + row, sumReg, all);
  }
}

/// The same, with an output in each lane.
__simd_vf__ inline void SumOfXColumnsVf(__ubuf__ float* sumUb, __ubuf__ half* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps) {
  Reg::RegTensor<half> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint16_t vectors = kit::VectorCount(width);
  const uint16_t rest = rows - leaves * steps;
  uint32_t left = width;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t row = 0; row < rest; ++row) {
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign<half, Reg::LoadDist::DIST_UNPACK_B16>(xReg, xUb + at);
      Reg::Cast<float, half, kit::WIDEN>(convertedReg, xReg, all);
      Reg::MulAddDst(sumReg, convertedReg, convertedReg, all);
    }
    for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
      Reg::Duplicate(leafReg, -0.0f);
      for (uint16_t row = 0; row < steps; ++row) {
        const uint32_t at = (rest + leaf * steps + row) * pitch + i * LANES;
        Reg::LoadAlign<half, Reg::LoadDist::DIST_UNPACK_B16>(xReg2, xUb + at);
        Reg::Cast<float, half, kit::WIDEN>(convertedReg2, xReg2, all);
        Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
      }
      Reg::Add(sumReg, sumReg, leafReg, all);
    }
    Reg::StoreAlign(sumUb + i * LANES, sumReg, mask);
  }
}

/// y = sqrt(sum + 0)
__simd_vf__ inline void YOfSumVf(__ubuf__ half* yUb, __ubuf__ float* sumUb, uint32_t count) {
  Reg::RegTensor<half> convertedReg;
  Reg::RegTensor<float> sumReg, sumReg2, rootReg;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(sumReg, sumUb + i * LANES);
    Reg::Adds(sumReg2, sumReg, 0.0f, mask);
    Reg::Sqrt(rootReg, sumReg2, mask);
    Reg::Cast<half, float, kit::NARROW>(convertedReg, rootReg, mask);
    Reg::StoreAlign<half, Reg::StoreDist::DIST_PACK_B32>(yUb + i * LANES, convertedReg, mask);
  }
}

/// sum = sum(x * x)
__simd_vf__ inline void SumOfXRowsVf2(__ubuf__ float* sumUb, __ubuf__ bfloat16_t* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps, uint16_t lines, uint32_t linePitch) {
  Reg::RegTensor<bfloat16_t> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint32_t inLeaves = leaves * steps * LANES;
  const uint16_t vectors = kit::VectorCount(width - inLeaves);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t line = 0; line < lines; ++line) {
      uint32_t left = width - inLeaves;
      for (uint16_t i = 0; i < vectors; ++i) {
        Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
        const uint32_t column = line * linePitch + inLeaves + i * LANES;
        const uint32_t at = row * pitch + column;
        Reg::LoadAlign<bfloat16_t, Reg::LoadDist::DIST_UNPACK_B16>(xReg, xUb + at);
        Reg::Cast<float, bfloat16_t, kit::WIDEN>(convertedReg, xReg, all);
        Reg::MulDstAdd(convertedReg, convertedReg, sumReg, all);
        Reg::Select(sumReg, convertedReg, sumReg, mask);
      }
      for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
        Reg::Duplicate(leafReg, -0.0f);
        for (uint16_t i = 0; i < steps; ++i) {
          const uint32_t column = line * linePitch + (leaf * steps + i) * LANES;
          const uint32_t at = row * pitch + column;
          Reg::LoadAlign<bfloat16_t, Reg::LoadDist::DIST_UNPACK_B16>(xReg2, xUb + at);
          Reg::Cast<float, bfloat16_t, kit::WIDEN>(convertedReg2, xReg2, all);
          Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
        }
        Reg::Add(sumReg, sumReg, leafReg, all);
      }
    }
    Reg::Reduce<Reg::ReduceType::SUM>(sumReg, sumReg, all);
    Reg::StoreAlign<float, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(sumUb + row, sumReg, all);
  }
}

/// The same, with an output in each lane.
__simd_vf__ inline void SumOfXColumnsVf2(__ubuf__ float* sumUb, __ubuf__ bfloat16_t* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps) {
  Reg::RegTensor<bfloat16_t> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint16_t vectors = kit::VectorCount(width);
  const uint16_t rest = rows - leaves * steps;
  uint32_t left = width;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t row = 0; row < rest; ++row) {
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign<bfloat16_t, Reg::LoadDist::DIST_UNPACK_B16>(xReg, xUb + at);
      Reg::Cast<float, bfloat16_t, kit::WIDEN>(convertedReg, xReg, all);
      Reg::MulAddDst(sumReg, convertedReg, convertedReg, all);
    }
    for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
      Reg::Duplicate(leafReg, -0.0f);
      for (uint16_t row = 0; row < steps; ++row) {
        const uint32_t at = (rest + leaf * steps + row) * pitch + i * LANES;
        Reg::LoadAlign<bfloat16_t, Reg::LoadDist::DIST_UNPACK_B16>(xReg2, xUb + at);
        Reg::Cast<float, bfloat16_t, kit::WIDEN>(convertedReg2, xReg2, all);
        Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
      }
      Reg::Add(sumReg, sumReg, leafReg, all);
    }
    Reg::StoreAlign(sumUb + i * LANES, sumReg, mask);
  }
}

/// Part 1 of:
/// y = sqrt(sum + 0)
__simd_vf__ inline void ChoiceOfSumVf(__ubuf__ float* choiceUb, __ubuf__ float* sumUb, uint32_t count) {
  Reg::MaskReg isBelowMask;
  Reg::RegTensor<float> sumReg, sumReg2, productReg, choiceReg, rootReg, productReg2, choiceReg2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(sumReg, sumUb + i * LANES);
    Reg::Adds(sumReg2, sumReg, 0.0f, mask);
    Reg::Muls(productReg, sumReg2, 1.8446744e+19f, mask);
    Reg::Compares<float, CMPMODE::LT>(isBelowMask, sumReg2, 1.1754944e-38f, mask);
    Reg::Select(choiceReg, productReg, sumReg2, isBelowMask);
    Reg::Sqrt(rootReg, choiceReg, mask);
    Reg::Muls(productReg2, rootReg, 2.3283064e-10f, mask);
    Reg::Select(choiceReg2, productReg2, rootReg, isBelowMask);
    Reg::StoreAlign(choiceUb + i * LANES, choiceReg2, mask);
  }
}

/// Part 2 of:
/// y = sqrt(sum + 0)
__simd_vf__ inline void YOfChoiceVf(__ubuf__ bfloat16_t* yUb, __ubuf__ float* choiceUb, uint32_t count) {
  Reg::RegTensor<bfloat16_t> convertedReg;
  Reg::RegTensor<float> choiceReg;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(choiceReg, choiceUb + i * LANES);
    Reg::Cast<bfloat16_t, float, kit::NARROW>(convertedReg, choiceReg, mask);
    Reg::StoreAlign<bfloat16_t, Reg::StoreDist::DIST_PACK_B32>(yUb + i * LANES, convertedReg, mask);
  }
}

/// sum = sum(x * x)
__simd_vf__ inline void SumOfXRowsVf3(__ubuf__ float* sumUb, __ubuf__ float* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps, uint16_t lines, uint32_t linePitch) {
  Reg::RegTensor<float> sumReg, leafReg, xReg, xReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint32_t inLeaves = leaves * steps * LANES;
  const uint16_t vectors = kit::VectorCount(width - inLeaves);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t line = 0; line < lines; ++line) {
      uint32_t left = width - inLeaves;
      for (uint16_t i = 0; i < vectors; ++i) {
        Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
        const uint32_t column = line * linePitch + inLeaves + i * LANES;
        const uint32_t at = row * pitch + column;
        Reg::LoadAlign(xReg, xUb + at);
        Reg::MulDstAdd(xReg, xReg, sumReg, all);
        Reg::Select(sumReg, xReg, sumReg, mask);
      }
      for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
        Reg::Duplicate(leafReg, -0.0f);
        for (uint16_t i = 0; i < steps; ++i) {
          const uint32_t column = line * linePitch + (leaf * steps + i) * LANES;
          const uint32_t at = row * pitch + column;
          Reg::LoadAlign(xReg2, xUb + at);
          Reg::MulAddDst(leafReg, xReg2, xReg2, all);
        }
        Reg::Add(sumReg, sumReg, leafReg, all);
      }
    }
    Reg::Reduce<Reg::ReduceType::SUM>(sumReg, sumReg, all);
    Reg::StoreAlign<float, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(sumUb + row, sumReg, all);
  }
}

/// The same, with an output in each lane.
__simd_vf__ inline void SumOfXColumnsVf3(__ubuf__ float* sumUb, __ubuf__ float* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps) {
  Reg::RegTensor<float> sumReg, leafReg, xReg, xReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint16_t vectors = kit::VectorCount(width);
  const uint16_t rest = rows - leaves * steps;
  uint32_t left = width;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t row = 0; row < rest; ++row) {
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign(xReg, xUb + at);
      Reg::MulAddDst(sumReg, xReg, xReg, all);
    }
    for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
      Reg::Duplicate(leafReg, -0.0f);
      for (uint16_t row = 0; row < steps; ++row) {
        const uint32_t at = (rest + leaf * steps + row) * pitch + i * LANES;
        Reg::LoadAlign(xReg2, xUb + at);
        Reg::MulAddDst(leafReg, xReg2, xReg2, all);
      }
      Reg::Add(sumReg, sumReg, leafReg, all);
    }
    Reg::StoreAlign(sumUb + i * LANES, sumReg, mask);
  }
}

/// y = sqrt(sum + 0)
__simd_vf__ inline void YOfSumVf2(__ubuf__ float* yUb, __ubuf__ float* sumUb, uint32_t count) {
  Reg::MaskReg isBelowMask;
  Reg::RegTensor<float> sumReg, sumReg2, productReg, choiceReg, rootReg, productReg2, choiceReg2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(sumReg, sumUb + i * LANES);
    Reg::Adds(sumReg2, sumReg, 0.0f, mask);
    Reg::Muls(productReg, sumReg2, 1.8446744e+19f, mask);
    Reg::Compares<float, CMPMODE::LT>(isBelowMask, sumReg2, 1.1754944e-38f, mask);
    Reg::Select(choiceReg, productReg, sumReg2, isBelowMask);
    Reg::Sqrt(rootReg, choiceReg, mask);
    Reg::Muls(productReg2, rootReg, 2.3283064e-10f, mask);
    Reg::Select(choiceReg2, productReg2, rootReg, isBelowMask);
    Reg::StoreAlign(yUb + i * LANES, choiceReg2, mask);
  }
}

/// sum = sum(x * x)
__simd_vf__ inline void SumOfXRowsVf4(__ubuf__ float* sumUb, __ubuf__ int32_t* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps, uint16_t lines, uint32_t linePitch) {
  Reg::RegTensor<int32_t> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint32_t inLeaves = leaves * steps * LANES;
  const uint16_t vectors = kit::VectorCount(width - inLeaves);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t line = 0; line < lines; ++line) {
      uint32_t left = width - inLeaves;
      for (uint16_t i = 0; i < vectors; ++i) {
        Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
        const uint32_t column = line * linePitch + inLeaves + i * LANES;
        const uint32_t at = row * pitch + column;
        Reg::LoadAlign(xReg, xUb + at);
        Reg::Cast<float, int32_t, kit::TO_FLOAT>(convertedReg, xReg, all);
        Reg::MulDstAdd(convertedReg, convertedReg, sumReg, all);
        Reg::Select(sumReg, convertedReg, sumReg, mask);
      }
      for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
        Reg::Duplicate(leafReg, -0.0f);
        for (uint16_t i = 0; i < steps; ++i) {
          const uint32_t column = line * linePitch + (leaf * steps + i) * LANES;
          const uint32_t at = row * pitch + column;
          Reg::LoadAlign(xReg2, xUb + at);
          Reg::Cast<float, int32_t, kit::TO_FLOAT>(convertedReg2, xReg2, all);
          Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
        }
        Reg::Add(sumReg, sumReg, leafReg, all);
      }
    }
    Reg::Reduce<Reg::ReduceType::SUM>(sumReg, sumReg, all);
    Reg::StoreAlign<float, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(sumUb + row, sumReg, all);
  }
}

/// The same, with an output in each lane.
__simd_vf__ inline void SumOfXColumnsVf4(__ubuf__ float* sumUb, __ubuf__ int32_t* xUb, uint16_t rows, uint32_t pitch,
    uint32_t width, uint16_t leaves, uint16_t steps) {
  Reg::RegTensor<int32_t> xReg, xReg2;
  Reg::RegTensor<float> sumReg, leafReg, convertedReg, convertedReg2;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  const uint16_t vectors = kit::VectorCount(width);
  const uint16_t rest = rows - leaves * steps;
  uint32_t left = width;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::Duplicate(sumReg, -0.0f);
    for (uint16_t row = 0; row < rest; ++row) {
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign(xReg, xUb + at);
      Reg::Cast<float, int32_t, kit::TO_FLOAT>(convertedReg, xReg, all);
      Reg::MulAddDst(sumReg, convertedReg, convertedReg, all);
    }
    for (uint16_t leaf = 0; leaf < leaves; ++leaf) {
      Reg::Duplicate(leafReg, -0.0f);
      for (uint16_t row = 0; row < steps; ++row) {
        const uint32_t at = (rest + leaf * steps + row) * pitch + i * LANES;
        Reg::LoadAlign(xReg2, xUb + at);
        Reg::Cast<float, int32_t, kit::TO_FLOAT>(convertedReg2, xReg2, all);
        Reg::MulAddDst(leafReg, convertedReg2, convertedReg2, all);
      }
      Reg::Add(sumReg, sumReg, leafReg, all);
    }
    Reg::StoreAlign(sumUb + i * LANES, sumReg, mask);
  }
}

/// Part 1 of:
/// y = sqrt(sum + 0)
__simd_vf__ inline void BitsOfSumVf(__ubuf__ uint32_t* isBelowUb, __ubuf__ float* choiceUb, __ubuf__ uint32_t* bitsUb,
    __ubuf__ float* sumUb, uint32_t count) {
  Reg::MaskReg isBelowMask, isBelowMask2, differsMask, bitsMask;
  Reg::RegTensor<uint32_t> constantReg, constantReg2, choiceReg, choiceReg3;
  Reg::RegTensor<float> sumReg, sumReg2, rootReg, constantReg3, choiceReg2;
  Reg::Duplicate(constantReg, 1U);
  Reg::Duplicate(constantReg2, 0U);
  Reg::Duplicate(constantReg3, -2147483600.0f);
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(sumReg, sumUb + i * LANES);
    Reg::Adds(sumReg2, sumReg, 0.0f, mask);
    Reg::Sqrt(rootReg, sumReg2, mask);
    Reg::Compares<float, CMPMODE::GE>(isBelowMask, rootReg, 2147483600.0f, mask);
    Reg::Select(choiceReg, constantReg, constantReg2, isBelowMask);
    Reg::Compares<float, CMPMODE::LT>(isBelowMask2, rootReg, -2147483600.0f, mask);
    Reg::Select(choiceReg2, constantReg3, rootReg, isBelowMask2);
    Reg::Compare<float, CMPMODE::NE>(differsMask, rootReg, rootReg, mask);
    Reg::Or(bitsMask, isBelowMask, differsMask, mask);
    Reg::Select(choiceReg3, constantReg, constantReg2, bitsMask);
    Reg::StoreAlign(isBelowUb + i * LANES, choiceReg, mask);
    Reg::StoreAlign(choiceUb + i * LANES, choiceReg2, mask);
    Reg::StoreAlign(bitsUb + i * LANES, choiceReg3, mask);
  }
}

/// Part 2 of:
/// y = sqrt(sum + 0)
__simd_vf__ inline void YOfBitsVf(__ubuf__ int32_t* yUb, __ubuf__ uint32_t* bitsUb, __ubuf__ float* choiceUb,
    __ubuf__ uint32_t* isBelowUb, uint32_t count) {
  Reg::MaskReg differsMask, differsMask2;
  Reg::RegTensor<int32_t> convertedReg, constantReg2, choiceReg3;
  Reg::RegTensor<uint32_t> bitsReg, isBelowReg;
  Reg::RegTensor<float> choiceReg, constantReg, choiceReg2;
  Reg::Duplicate(constantReg, 0.0f);
  Reg::Duplicate(constantReg2, 2147483647);
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(bitsReg, bitsUb + i * LANES);
    Reg::LoadAlign(choiceReg, choiceUb + i * LANES);
    Reg::LoadAlign(isBelowReg, isBelowUb + i * LANES);
    Reg::Compares<uint32_t, CMPMODE::NE>(differsMask, bitsReg, 0U, mask);
    Reg::Select(choiceReg2, constantReg, choiceReg, differsMask);
    Reg::Cast<int32_t, float, kit::TO_INT>(convertedReg, choiceReg2, mask);
    Reg::Compares<uint32_t, CMPMODE::NE>(differsMask2, isBelowReg, 0U, mask);
    Reg::Select(choiceReg3, constantReg2, convertedReg, differsMask2);
    Reg::StoreAlign(yUb + i * LANES, choiceReg3, mask);
  }
}

struct SumMonoid {
  static constexpr uint32_t PLANES = 1;
  static __aicore__ inline uint32_t Identity(uint32_t word) {
    // -0
    const uint32_t words[PLANES] = {0x80000000U};
    return words[word];
  }
  static __aicore__ inline void Combine(const Planes& dst, const Planes& a, const Planes& b, uint16_t rows,
      uint32_t pitch, uint32_t width) {
    asc_vf_call<MergeSumVf>(dst.At<float>(0), a.At<float>(0), b.At<float>(0), rows, pitch, width);
  }
};

/// sum
struct Float16SumStage {
  using Monoid = SumMonoid;
  static __aicore__ inline kit::Footprint Bytes() {
    kit::Footprint bytes;
    bytes.in = 2;
    bytes.root = 4;
    bytes.postOut = 2;
    return bytes;
  }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint16_t>(shell.in, /*plane=*/0, gm.xGm, /*operand=*/0);
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void CopyInShared(Shell&, const Tensors&) {}
  static __aicore__ inline void Reduce(Shell& shell, const Planes& states) {
    __ubuf__ float* sumUb = states.At<float>(0);
    __ubuf__ half* xUb = shell.in.At<half>(0);
    kit::ReduceTile<SumOfXRowsVf, SumOfXColumnsVf>(shell.tile, sumUb, xUb);
  }
  static __aicore__ inline void ComputePost(Shell& shell) {
    __ubuf__ half* yUb = shell.postOut.At<half>(0);
    __ubuf__ float* sumUb = shell.root.At<float>(0);
    asc_vf_call<YOfSumVf>(yUb, sumUb, shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint16_t>(shell.postOut, /*plane=*/0, gm.yGm, /*operand=*/1);
  }
};

template <>
struct Kernel<half> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunFold<Float16SumStage, isGroup>(gm, tiling.stages[0], pipe);
    kit::RestoreSaturation(saturation);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunEmpty<Float16SumStage, StageData>(gm, tiling, pipe);
    kit::RestoreSaturation(saturation);
  }
};

/// sum
struct Bfloat16SumStage {
  using Monoid = SumMonoid;
  static __aicore__ inline kit::Footprint Bytes() {
    kit::Footprint bytes;
    bytes.in = 2;
    bytes.postWork = 4;
    bytes.root = 4;
    bytes.postOut = 2;
    return bytes;
  }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint16_t>(shell.in, /*plane=*/0, gm.xGm, /*operand=*/0);
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void CopyInShared(Shell&, const Tensors&) {}
  static __aicore__ inline void Reduce(Shell& shell, const Planes& states) {
    __ubuf__ float* sumUb = states.At<float>(0);
    __ubuf__ bfloat16_t* xUb = shell.in.At<bfloat16_t>(0);
    kit::ReduceTile<SumOfXRowsVf2, SumOfXColumnsVf2>(shell.tile, sumUb, xUb);
  }
  static __aicore__ inline void ComputePost(Shell& shell) {
    __ubuf__ float* choiceUb = shell.postWork.At<float>(0);
    __ubuf__ float* sumUb = shell.root.At<float>(0);
    asc_vf_call<ChoiceOfSumVf>(choiceUb, sumUb, shell.tile.Outputs());
    __ubuf__ bfloat16_t* yUb = shell.postOut.At<bfloat16_t>(0);
    asc_vf_call<YOfChoiceVf>(yUb, choiceUb, shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint16_t>(shell.postOut, /*plane=*/0, gm.yGm, /*operand=*/1);
  }
};

template <>
struct Kernel<bfloat16_t> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunFold<Bfloat16SumStage, isGroup>(gm, tiling.stages[0], pipe);
    kit::RestoreSaturation(saturation);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunEmpty<Bfloat16SumStage, StageData>(gm, tiling, pipe);
    kit::RestoreSaturation(saturation);
  }
};

/// sum
struct Float32SumStage {
  using Monoid = SumMonoid;
  static __aicore__ inline kit::Footprint Bytes() {
    kit::Footprint bytes;
    bytes.in = 4;
    bytes.root = 4;
    bytes.postOut = 4;
    return bytes;
  }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint32_t>(shell.in, /*plane=*/0, gm.xGm, /*operand=*/0);
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void CopyInShared(Shell&, const Tensors&) {}
  static __aicore__ inline void Reduce(Shell& shell, const Planes& states) {
    __ubuf__ float* sumUb = states.At<float>(0);
    __ubuf__ float* xUb = shell.in.At<float>(0);
    kit::ReduceTile<SumOfXRowsVf3, SumOfXColumnsVf3>(shell.tile, sumUb, xUb);
  }
  static __aicore__ inline void ComputePost(Shell& shell) {
    __ubuf__ float* yUb = shell.postOut.At<float>(0);
    __ubuf__ float* sumUb = shell.root.At<float>(0);
    asc_vf_call<YOfSumVf2>(yUb, sumUb, shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint32_t>(shell.postOut, /*plane=*/0, gm.yGm, /*operand=*/1);
  }
};

template <>
struct Kernel<float> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunFold<Float32SumStage, isGroup>(gm, tiling.stages[0], pipe);
    kit::RestoreSaturation(saturation);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunEmpty<Float32SumStage, StageData>(gm, tiling, pipe);
    kit::RestoreSaturation(saturation);
  }
};

/// sum
struct Int32SumStage {
  using Monoid = SumMonoid;
  static __aicore__ inline kit::Footprint Bytes() {
    kit::Footprint bytes;
    bytes.in = 4;
    bytes.postWork = 12;
    bytes.root = 4;
    bytes.postOut = 4;
    return bytes;
  }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint32_t>(shell.in, /*plane=*/0, gm.xGm, /*operand=*/0);
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void CopyInShared(Shell&, const Tensors&) {}
  static __aicore__ inline void Reduce(Shell& shell, const Planes& states) {
    __ubuf__ float* sumUb = states.At<float>(0);
    __ubuf__ int32_t* xUb = shell.in.At<int32_t>(0);
    kit::ReduceTile<SumOfXRowsVf4, SumOfXColumnsVf4>(shell.tile, sumUb, xUb);
  }
  static __aicore__ inline void ComputePost(Shell& shell) {
    __ubuf__ uint32_t* isBelowUb = shell.postWork.At<uint32_t>(0);
    __ubuf__ float* choiceUb = shell.postWork.At<float>(4);
    __ubuf__ uint32_t* bitsUb = shell.postWork.At<uint32_t>(8);
    __ubuf__ float* sumUb = shell.root.At<float>(0);
    asc_vf_call<BitsOfSumVf>(isBelowUb, choiceUb, bitsUb, sumUb, shell.tile.Outputs());
    __ubuf__ int32_t* yUb = shell.postOut.At<int32_t>(0);
    asc_vf_call<YOfBitsVf>(yUb, bitsUb, choiceUb, isBelowUb, shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint32_t>(shell.postOut, /*plane=*/0, gm.yGm, /*operand=*/1);
  }
};

template <>
struct Kernel<int32_t> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunFold<Int32SumStage, isGroup>(gm, tiling.stages[0], pipe);
    kit::RestoreSaturation(saturation);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    const int64_t saturation = kit::StopSaturation();
    kit::RunEmpty<Int32SumStage, StageData>(gm, tiling, pipe);
    kit::RestoreSaturation(saturation);
  }
};

}  // namespace NsEuclideanNorm
