// The kernel of euclidean_norm. Emitted by Tilefold.
//
// Vector functions come first, then each stage's steps for one tile. The loops that call those steps are in
// tilefold/templates.h.

#pragma once

#include "euclidean_norm_tiling_data.h"
#include "tilefold/templates.h"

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

__simd_vf__ inline void CombineAddVf(__ubuf__ float* dst, __ubuf__ float* a, __ubuf__ float* b, uint16_t rows,
    uint32_t pitch, uint32_t width) {
  Reg::RegTensor<float> v0, v1, v2;
  const uint16_t vectors = kit::VectorCount(width);
  for (uint16_t row = 0; row < rows; ++row) {
    uint32_t left = width;
    for (uint16_t i = 0; i < vectors; ++i) {
      Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
      const uint32_t at = row * pitch + i * LANES;
      Reg::LoadAlign(v0, a + at);
      Reg::LoadAlign(v1, b + at);
      Reg::Add(v2, v0, v1, mask);
      Reg::StoreAlign(dst + at, v2, mask);
    }
  }
}

__simd_vf__ inline void ReduceAddVf(__ubuf__ float* dst, __ubuf__ float* src, uint32_t dstPitch, uint16_t rows,
    uint32_t pitch, uint32_t width) {
  Reg::RegTensor<float> v0, v1;
  Reg::MaskReg all = Reg::CreateMask<uint32_t>();
  uint32_t left = width;
  Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
  for (uint16_t row = 0; row < rows; ++row) {
    Reg::LoadAlign(v0, src + row * pitch);
    Reg::Reduce<Reg::ReduceType::SUM>(v1, v0, mask);
    Reg::StoreAlign<float, Reg::StoreDist::DIST_FIRST_ELEMENT_B32>(dst + row * dstPitch, v1, all);
  }
}

__simd_vf__ inline void CastMulVf(__ubuf__ float* dst0, __ubuf__ half* src0, uint32_t count) {
  Reg::RegTensor<half> v0;
  Reg::RegTensor<float> v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign<half, Reg::LoadDist::DIST_UNPACK_B16>(v0, src0 + i * LANES);
    Reg::Cast<float, half, kit::WIDEN>(v1, v0, mask);
    Reg::Mul(v2, v1, v1, mask);
    Reg::StoreAlign(dst0 + i * LANES, v2, mask);
  }
}

__simd_vf__ inline void AddSqrtCastVf(__ubuf__ half* dst0, __ubuf__ float* src0, uint32_t count) {
  Reg::RegTensor<half> v3;
  Reg::RegTensor<float> v0, v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Adds(v1, v0, 0.0f, mask);
    Reg::Sqrt<float, &kit::EXACT_SQRT>(v2, v1, mask);
    Reg::Cast<half, float, kit::NARROW>(v3, v2, mask);
    Reg::StoreAlign<half, Reg::StoreDist::DIST_PACK_B32>(dst0 + i * LANES, v3, mask);
  }
}

__simd_vf__ inline void CastMulVf2(__ubuf__ float* dst0, __ubuf__ bfloat16_t* src0, uint32_t count) {
  Reg::RegTensor<bfloat16_t> v0;
  Reg::RegTensor<float> v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign<bfloat16_t, Reg::LoadDist::DIST_UNPACK_B16>(v0, src0 + i * LANES);
    Reg::Cast<float, bfloat16_t, kit::WIDEN>(v1, v0, mask);
    Reg::Mul(v2, v1, v1, mask);
    Reg::StoreAlign(dst0 + i * LANES, v2, mask);
  }
}

__simd_vf__ inline void AddSqrtCastVf2(__ubuf__ bfloat16_t* dst0, __ubuf__ float* src0, uint32_t count) {
  Reg::RegTensor<bfloat16_t> v3;
  Reg::RegTensor<float> v0, v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Adds(v1, v0, 0.0f, mask);
    Reg::Sqrt<float, &kit::EXACT_SQRT>(v2, v1, mask);
    Reg::Cast<bfloat16_t, float, kit::NARROW>(v3, v2, mask);
    Reg::StoreAlign<bfloat16_t, Reg::StoreDist::DIST_PACK_B32>(dst0 + i * LANES, v3, mask);
  }
}

__simd_vf__ inline void MulVf(__ubuf__ float* dst0, __ubuf__ float* src0, uint32_t count) {
  Reg::RegTensor<float> v0, v1;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Mul(v1, v0, v0, mask);
    Reg::StoreAlign(dst0 + i * LANES, v1, mask);
  }
}

__simd_vf__ inline void AddSqrtVf(__ubuf__ float* dst0, __ubuf__ float* src0, uint32_t count) {
  Reg::RegTensor<float> v0, v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Adds(v1, v0, 0.0f, mask);
    Reg::Sqrt<float, &kit::EXACT_SQRT>(v2, v1, mask);
    Reg::StoreAlign(dst0 + i * LANES, v2, mask);
  }
}

__simd_vf__ inline void CastMulVf3(__ubuf__ float* dst0, __ubuf__ int32_t* src0, uint32_t count) {
  Reg::RegTensor<int32_t> v0;
  Reg::RegTensor<float> v1, v2;
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Cast<float, int32_t, kit::TO_FLOAT>(v1, v0, mask);
    Reg::Mul(v2, v1, v1, mask);
    Reg::StoreAlign(dst0 + i * LANES, v2, mask);
  }
}

__simd_vf__ inline void AddSqrtLeVf(__ubuf__ uint32_t* dst0, __ubuf__ float* dst1, __ubuf__ uint32_t* dst2,
    __ubuf__ float* src0, uint32_t count) {
  Reg::MaskReg m3, m7, m10, m11;
  Reg::RegTensor<uint32_t> v4, v5, v6, v12;
  Reg::RegTensor<float> v0, v1, v2, v8, v9;
  Reg::Duplicate(v4, 1U);
  Reg::Duplicate(v5, 0U);
  Reg::Duplicate(v8, -2147483600.0f);
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::Adds(v1, v0, 0.0f, mask);
    Reg::Sqrt<float, &kit::EXACT_SQRT>(v2, v1, mask);
    Reg::Compares<float, CMPMODE::GE>(m3, v2, 2147483600.0f, mask);
    Reg::Select(v6, v4, v5, m3);
    Reg::Compares<float, CMPMODE::LT>(m7, v2, -2147483600.0f, mask);
    Reg::Select(v9, v8, v2, m7);
    Reg::Compare<float, CMPMODE::NE>(m10, v2, v2, mask);
    Reg::Or(m11, m3, m10, mask);
    Reg::Select(v12, v4, v5, m11);
    Reg::StoreAlign(dst0 + i * LANES, v6, mask);
    Reg::StoreAlign(dst1 + i * LANES, v9, mask);
    Reg::StoreAlign(dst2 + i * LANES, v12, mask);
  }
}

__simd_vf__ inline void NeSelectCastVf(__ubuf__ int32_t* dst0, __ubuf__ uint32_t* src0, __ubuf__ float* src1,
    __ubuf__ uint32_t* src2, uint32_t count) {
  Reg::MaskReg m3, m7;
  Reg::RegTensor<int32_t> v6, v8, v9;
  Reg::RegTensor<uint32_t> v0, v2;
  Reg::RegTensor<float> v1, v4, v5;
  Reg::Duplicate(v4, 0.0f);
  Reg::Duplicate(v8, 2147483647);
  const uint16_t vectors = kit::VectorCount(count);
  uint32_t left = count;
  for (uint16_t i = 0; i < vectors; ++i) {
    Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);
    Reg::LoadAlign(v0, src0 + i * LANES);
    Reg::LoadAlign(v1, src1 + i * LANES);
    Reg::LoadAlign(v2, src2 + i * LANES);
    Reg::Compares<uint32_t, CMPMODE::NE>(m3, v0, 0U, mask);
    Reg::Select(v5, v4, v1, m3);
    Reg::Cast<int32_t, float, kit::TO_INT>(v6, v5, mask);
    Reg::Compares<uint32_t, CMPMODE::NE>(m7, v2, 0U, mask);
    Reg::Select(v9, v8, v6, m7);
    Reg::StoreAlign(dst0 + i * LANES, v9, mask);
  }
}

struct AddMonoid {
  static constexpr uint32_t PLANES = 1;
  static constexpr bool IS_ORDERED = false;

  static __aicore__ inline void FillIdentity(const Planes& planes, kit::Gap gap) {
    kit::Fill(planes.At<uint32_t>(0), 0x80000000U, gap);  // -0
  }
  static __aicore__ inline void Combine(const Planes& dst, const Planes& a, const Planes& b, uint16_t rows,
      uint32_t pitch, uint32_t width) {
    asc_vf_call<CombineAddVf>(dst.At<float>(0), a.At<float>(0), b.At<float>(0), rows, pitch, width);
  }
  static __aicore__ inline void ReduceLanes(const Planes& dst, uint32_t dstPitch, const Planes& src, uint16_t rows,
      uint32_t pitch, uint32_t width) {
    asc_vf_call<ReduceAddVf>(dst.At<float>(0), src.At<float>(0), dstPitch, rows, pitch, width);
  }
};

/// sum
struct Float16Stage0 {
  using Monoid = AddMonoid;
  static __aicore__ inline kit::PlaneCounts Counts() { return {1, 0, 1, 1, 0, 0, 0, 1, 1}; }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint16_t>(shell.in, 0, gm.xGm, 0);
  }
  static __aicore__ inline void Compute(Shell& shell) {
    asc_vf_call<CastMulVf>(shell.states.At<float>(0), shell.in.At<half>(0), shell.tile.Elements());
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void ComputePost(Shell& shell) {
    asc_vf_call<AddSqrtCastVf>(shell.postOut.At<half>(0), shell.root.At<float>(0), shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint16_t>(gm.yGm, 1, shell.postOut, 0);
  }
};

template <>
struct Kernel<half> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunFold<Float16Stage0, isGroup>(gm, tiling.stages[0], pipe);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunEmpty<Float16Stage0, StageData>(gm, tiling, pipe);
  }
};

/// sum
struct Bfloat16Stage0 {
  using Monoid = AddMonoid;
  static __aicore__ inline kit::PlaneCounts Counts() { return {1, 0, 1, 1, 0, 0, 0, 1, 1}; }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint16_t>(shell.in, 0, gm.xGm, 0);
  }
  static __aicore__ inline void Compute(Shell& shell) {
    asc_vf_call<CastMulVf2>(shell.states.At<float>(0), shell.in.At<bfloat16_t>(0), shell.tile.Elements());
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void ComputePost(Shell& shell) {
    asc_vf_call<AddSqrtCastVf2>(shell.postOut.At<bfloat16_t>(0), shell.root.At<float>(0), shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint16_t>(gm.yGm, 1, shell.postOut, 0);
  }
};

template <>
struct Kernel<bfloat16_t> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunFold<Bfloat16Stage0, isGroup>(gm, tiling.stages[0], pipe);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunEmpty<Bfloat16Stage0, StageData>(gm, tiling, pipe);
  }
};

/// sum
struct Float32Stage0 {
  using Monoid = AddMonoid;
  static __aicore__ inline kit::PlaneCounts Counts() { return {1, 0, 1, 1, 0, 0, 0, 1, 1}; }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint32_t>(shell.in, 0, gm.xGm, 0);
  }
  static __aicore__ inline void Compute(Shell& shell) {
    asc_vf_call<MulVf>(shell.states.At<float>(0), shell.in.At<float>(0), shell.tile.Elements());
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void ComputePost(Shell& shell) {
    asc_vf_call<AddSqrtVf>(shell.postOut.At<float>(0), shell.root.At<float>(0), shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint32_t>(gm.yGm, 1, shell.postOut, 0);
  }
};

template <>
struct Kernel<float> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunFold<Float32Stage0, isGroup>(gm, tiling.stages[0], pipe);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunEmpty<Float32Stage0, StageData>(gm, tiling, pipe);
  }
};

/// sum
struct Int32Stage0 {
  using Monoid = AddMonoid;
  static __aicore__ inline kit::PlaneCounts Counts() { return {1, 0, 1, 1, 0, 0, 3, 1, 1}; }
  static __aicore__ inline void CopyIn(Shell& shell, const Tensors& gm) {
    shell.Load<uint32_t>(shell.in, 0, gm.xGm, 0);
  }
  static __aicore__ inline void Compute(Shell& shell) {
    asc_vf_call<CastMulVf3>(shell.states.At<float>(0), shell.in.At<int32_t>(0), shell.tile.Elements());
  }
  static __aicore__ inline void CopyInPost(Shell&, const Tensors&) {}
  static __aicore__ inline void ComputePost(Shell& shell) {
    asc_vf_call<AddSqrtLeVf>(shell.postWork.At<uint32_t>(0), shell.postWork.At<float>(1),
        shell.postWork.At<uint32_t>(2), shell.root.At<float>(0), shell.tile.Outputs());
    asc_vf_call<NeSelectCastVf>(shell.postOut.At<int32_t>(0), shell.postWork.At<uint32_t>(2),
        shell.postWork.At<float>(1), shell.postWork.At<uint32_t>(0), shell.tile.Outputs());
  }
  static __aicore__ inline void CopyOutPost(Shell& shell, const Tensors& gm) {
    shell.Store<uint32_t>(gm.yGm, 1, shell.postOut, 0);
  }
};

template <>
struct Kernel<int32_t> {
  template <bool isGroup>
  static __aicore__ inline void Process(const Tensors& gm, const TilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunFold<Int32Stage0, isGroup>(gm, tiling.stages[0], pipe);
  }
  static __aicore__ inline void ProcessEmpty(const Tensors& gm, const EmptyTilingData& tiling, AscendC::TPipe& pipe) {
    kit::RunEmpty<Int32Stage0, StageData>(gm, tiling, pipe);
  }
};

}  // namespace NsEuclideanNorm
