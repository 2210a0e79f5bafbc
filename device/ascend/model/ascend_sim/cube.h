// Ascend C on the Cube core: global memory to L1, L1 to L0A and L0B, their product in L0C, and that to global memory.

#pragma once

#include "ascend_sim/shell.h"

enum QuantMode_t : uint8_t { NoQuant, F322F16, F322BF16 };

namespace AscendC {

struct Nd2NzParams {
  uint16_t ndNum = 0;
  uint16_t nValue = 0;
  uint32_t dValue = 0;
  uint64_t srcNdMatrixStride = 0;
  uint64_t srcDValue = 0;
  uint16_t dstNzC0Stride = 0;
  uint16_t dstNzNStride = 0;
  uint32_t dstNzMatrixStride = 0;
};

struct Dn2NzParams {
  uint16_t dnNum = 0;
  uint16_t nValue = 0;
  uint32_t dValue = 0;
  uint64_t srcDnMatrixStride = 0;
  uint64_t srcDValue = 0;
  uint16_t dstNzC0Stride = 0;
  uint16_t dstNzNStride = 0;
  uint32_t dstNzMatrixStride = 0;
};

struct LoadData2DParamsV2 {
  uint32_t mStartPosition = 0;
  uint32_t kStartPosition = 0;
  uint16_t mStep = 0;
  uint16_t kStep = 0;
  int32_t srcStride = 0;
  uint16_t dstStride = 0;
};

struct LoadData2DParams {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint16_t dstGap = 0;
  bool ifTranspose = false;
};

struct LoadData2dTransposeParams {
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint16_t dstGap = 0;
  uint16_t dstFracGap = 0;
};

struct MmadParams {
  uint16_t m = 0;
  uint16_t n = 0;
  uint16_t k = 0;
  bool cmatrixInitVal = true;
  bool kDirectionAlign = false;
#if __NPU_ARCH__ == 3510
  bool disableGemv = false;
#endif
};

namespace detail {

template <class T, class Params>
void LoadMatrix(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params, bool is_transposed,
                int64_t count) {
  ascend_sim::core().cube().load_matrix({BytesOf(dst), BytesOf(src), sizeof(T), is_transposed, count, params.nValue,
                                         params.dValue, static_cast<int64_t>(params.srcDValue), params.dstNzC0Stride,
                                         params.dstNzNStride});
}

}  // namespace detail

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params) {
  detail::LoadMatrix(dst, src, params, false, params.ndNum);
}

#if __NPU_ARCH__ != 3510
template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params) {
  if (params.ifTranspose && sizeof(T) != 2) ascend_sim::core().refuse("LoadData transposes only 16-bit elements");
  ascend_sim::core().cube().load_squares({detail::BytesOf(dst), detail::BytesOf(src), sizeof(T), params.ifTranspose,
                                          params.startIndex, params.repeatTimes, params.srcStride, params.dstGap});
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params) {
  ascend_sim::core().cube().load_squares({detail::BytesOf(dst), detail::BytesOf(src), sizeof(T), true,
                                          params.startIndex, params.repeatTimes, params.srcStride, params.dstGap,
                                          params.dstFracGap});
}
#endif

#if __NPU_ARCH__ != 2201
template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParamsV2& params) {
  ascend_sim::core().cube().load_fractals({detail::BytesOf(dst), detail::BytesOf(src), params.mStartPosition,
                                           params.kStartPosition, params.mStep, params.kStep, params.srcStride,
                                           params.dstStride});
}
#endif

template <class T>
void Mmad(const LocalTensor<float>& dst, const LocalTensor<T>& left, const LocalTensor<T>& right,
          const MmadParams& params) {
  static_assert(ascend_sim::kIsFloat<T>, "the model's Mmad takes half, bfloat16_t or float");
  bool disables_gemv = false;
#if __NPU_ARCH__ == 3510
  disables_gemv = params.disableGemv;
#endif
  ascend_sim::core().cube().multiply({ascend_sim::type_of<T>(), detail::BytesOf(dst), detail::BytesOf(left),
                                      detail::BytesOf(right), params.m, params.n, params.k, !params.cmatrixInitVal,
                                      disables_gemv, params.kDirectionAlign});
}

enum class CO2Layout : uint8_t { ROW_MAJOR = 1 };

struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false;
};
constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};

struct FixpipeParamsV220 {
  uint16_t nSize = 0;
  uint16_t mSize = 0;
  uint16_t srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
};

// Huawei's headers do not declare it for the host.
#ifdef __NPU_ARCH__
template <class T, class U, const FixpipeConfig& kConfig = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params) {
  static_assert(ascend_sim::kIsFloat<T> && __is_same(U, float), "the model's Fixpipe takes floats to floats");
  constexpr QuantMode_t kHalfMode = __is_same(T, half) ? F322F16 : F322BF16;
  if (params.quantPre != (sizeof(T) == 4 ? NoQuant : kHalfMode))
    ascend_sim::core().refuse("Fixpipe's quantPre does not lead to the type of its target");
  ascend_sim::core().cube().store_result({ascend_sim::type_of<T>(), detail::BytesOf(dst), detail::BytesOf(src),
                                          params.mSize, params.nSize, params.srcStride, params.dstStride});
}
#endif

// For the 910B and for the host, Huawei's headers declare neither of these.
#if __NPU_ARCH__ == 3510

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Dn2NzParams& params) {
  detail::LoadMatrix(dst, src, params, true, params.dnNum);
}

template <CO2Layout kLayout = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 : FixpipeParamsV220 {};

#endif

}  // namespace AscendC
