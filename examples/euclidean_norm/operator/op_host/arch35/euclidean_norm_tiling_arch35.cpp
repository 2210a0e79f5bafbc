// The tiling function of EuclideanNorm. Emitted by Tilefold.

#include "../../op_kernel/arch35/euclidean_norm_tiling_key.h"
#include "../euclidean_norm_arguments.h"
#include "tiling/platform/platform_ascendc.h"
#include "util/platform_util.h"

namespace NsEuclideanNorm {

struct CompileInfo {};

template <class Data>
static void Hand(gert::TilingContext* context, kit::Call& call, const Data& data) {
  Data* const room = context->GetTilingData<Data>();
  call.Require(room != nullptr, "tilingData", "GetTilingData has no room for it");
  if (room != nullptr) *room = data;
}

static ge::graphStatus Tiling(gert::TilingContext* context) {
  OP_CHECK_NULL_WITH_CONTEXT(context, context->GetPlatformInfo());
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  uint64_t ubSize = 0;
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubSize);
  kit::Call call;
  const tilefold::DeviceLimits limits = kit::LimitsOf(call, platform.GetCoreNumAiv(), ubSize,
      Ops::Base::GetUbBlockSize(context), Ops::Base::GetCacheLineSize(context), Ops::Base::GetVRegSize(context));

  Arguments args;
  call.Require(ReadArguments(context, call, args), "axes", "tiling needs their values");
  Plan plan;
  Tile(call, args, limits, plan);
  if (call.Failed()) return kit::LogFailure(context, call.error);
  kit::VisitFields(plan, [&](int32_t stage, const char* name, int64_t value) {
    OP_LOGI(context->GetNodeName(), "stage %d %s", stage, kit::Join(name, "=", value).chars);
  });

  plan.isEmptyTensor ? Hand(context, call, plan.empty) : Hand(context, call, plan.data);
  context->SetTilingKey(GET_TPL_TILING_KEY(uint64_t{plan.isGroup}, uint64_t{plan.isEmptyTensor}));
  context->SetBlockDim(plan.blockDim);
  // Cores that meet at SyncAll must all start together.
  call.Require(!plan.meetsAtSyncAll || context->SetScheduleMode(1) == ge::GRAPH_SUCCESS, "scheduleMode",
      "SetScheduleMode failed");
  size_t* const workspace = context->GetWorkspaceSizes(1);
  OP_CHECK_NULL_WITH_CONTEXT(context, workspace);
  workspace[0] = platform.GetLibApiWorkSpaceSize() + plan.workspaceBytes;
  return call.Failed() ? kit::LogFailure(context, call.error) : ge::GRAPH_SUCCESS;
}

static ge::graphStatus Parse(gert::TilingParseContext*) { return ge::GRAPH_SUCCESS; }

IMPL_OP_OPTILING(EuclideanNorm).Tiling(Tiling).TilingParse<CompileInfo>(Parse).TilingInputsDataDependency({1});

}  // namespace NsEuclideanNorm
