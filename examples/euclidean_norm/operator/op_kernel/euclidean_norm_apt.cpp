// The entry point of EuclideanNorm. Emitted by Tilefold.

#include "arch35/euclidean_norm_kernel.h"
#include "arch35/euclidean_norm_tiling_key.h"

template <bool isGroup, bool isEmptyTensor>
__global__ __aicore__ void euclidean_norm(GM_ADDR xGm, GM_ADDR axesGm, GM_ADDR yGm, GM_ADDR workspace, GM_ADDR tiling) {
  REGISTER_NONE_TILING;
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);
  using Kernel = NsEuclideanNorm::Kernel<DTYPE_X>;
  const NsEuclideanNorm::Tensors gm = {xGm, yGm, AscendC::GetUserWorkspace(workspace)};
  AscendC::TPipe pipe;
  if constexpr (isEmptyTensor) {
    GET_TILING_DATA_WITH_STRUCT(NsEuclideanNorm::EmptyTilingData, data, tiling);
    Kernel::ProcessEmpty(gm, data, pipe);
  } else {
    GET_TILING_DATA_WITH_STRUCT(NsEuclideanNorm::TilingData, data, tiling);
    Kernel::template Process<isGroup>(gm, data, pipe);
  }
}
