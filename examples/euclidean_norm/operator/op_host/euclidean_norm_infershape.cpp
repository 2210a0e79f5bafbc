// The shapes and dtypes of the outputs of EuclideanNorm. Emitted by Tilefold.

#include <iterator>

#include "euclidean_norm_arguments.h"
#include "util/shape_util.h"

namespace NsEuclideanNorm {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
  kit::Call call;
  call.allowsUnknown = true;
  Arguments args;
  bool hasRanks = true;
  for (const size_t input : {0}) {
    const gert::Shape* shape = context->GetInputShape(input);
    hasRanks = hasRanks && (shape == nullptr || !Ops::Base::IsUnknownRank(*shape));
  }
  hasRanks = hasRanks && ReadArguments(context, call, args);
  if (hasRanks) InferShapes(call, args);
  if (call.Failed()) return kit::LogFailure(context, call.error);

  for (size_t i = 0; i < std::size(args.outputs); ++i) {
    gert::Shape* shape = context->GetOutputShape(i);
    OP_CHECK_NULL_WITH_CONTEXT(context, shape);
    const kit::Dims& extents = args.outputs[i].shape;
    shape->SetDimNum(extents.rank);
    for (int32_t axis = 0; axis < extents.rank; ++axis) shape->SetDim(axis, extents[axis]);
    if (!hasRanks) Ops::Base::SetUnknownRank(*shape);
  }
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferDataType(gert::InferDataTypeContext* context) {
  const ge::DataType dtype = context->GetInputDataType(0);
  if (dtype == ge::DT_FLOAT16) {
    context->SetOutputDataType(0, ge::DT_FLOAT16);
    return ge::GRAPH_SUCCESS;
  }
  if (dtype == ge::DT_BF16) {
    context->SetOutputDataType(0, ge::DT_BF16);
    return ge::GRAPH_SUCCESS;
  }
  if (dtype == ge::DT_FLOAT) {
    context->SetOutputDataType(0, ge::DT_FLOAT);
    return ge::GRAPH_SUCCESS;
  }
  if (dtype == ge::DT_INT32) {
    context->SetOutputDataType(0, ge::DT_INT32);
    return ge::GRAPH_SUCCESS;
  }
  kit::Call call;
  call.RefuseDType({"x", kit::DTypeOf(dtype)}, "float16, bfloat16, float32, int32");
  return kit::LogFailure(context, call.error);
}

IMPL_OP_INFERSHAPE(EuclideanNorm).InferShape(InferShape).InferDataType(InferDataType).InputsDataDependency({1});

}  // namespace NsEuclideanNorm
