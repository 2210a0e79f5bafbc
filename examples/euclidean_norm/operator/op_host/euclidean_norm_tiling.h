// The host's part of euclidean_norm: it checks a call, and tiles it for any shape. Emitted by Tilefold.

#pragma once

#include "../op_kernel/arch35/euclidean_norm_tiling_data.h"
#include "../op_kernel/arch35/tilefold/planner.h"
#include "../op_kernel/arch35/tilefold/scalars.h"

namespace NsEuclideanNorm {

namespace op = tilefold::op;
using tilefold::StageNeeds;
using Plan = kit::Plan<TilingData>;
using Planner = kit::Planner<TilingData>;
using StageSpace = kit::StageSpace<StageData>;

/// The caller sets the inputs' dtypes and shapes, and any attribute that is not to have its default.
struct Arguments {
  kit::Tensor inputs[1] = {{"x"}};
  kit::Tensor outputs[1] = {{"y"}};
};

inline void InferShapesFloat16(kit::Call& call, Arguments& args) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  call.ExpectExtents(args.inputs[0], kit::DType::FLOAT16, space.Shape(kit::Span::ALL, false));
  call.Set(args.outputs[0], kit::DType::FLOAT16, space.Shape(kit::Span::KEPT, call.keepDims));
}

inline void TileFloat16([[maybe_unused]] kit::Call& call, const Arguments& args, Planner& planner) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  if (planner.Begin(kit::STREAMING)) {
    {
      // sum
      StageSpace stage(space.Shape(kit::Span::ALL), call.axes);
      stage.Add(space.Strides(kit::Span::ALL));
      stage.Add(space.Strides(kit::Span::KEPT));
      StageNeeds needs;
      needs.kind = StageNeeds::Kind::Fold;
      needs.elements = {/*copied=*/2, /*computed=*/0, /*narrowest=*/2};
      needs.outputs = {/*copied=*/2, /*computed=*/0, /*narrowest=*/2};
      needs.element_operands = 1;
      needs.state_bytes = 4;
      needs.item_bytes = 2;
      needs.operations = 6;
      planner.Add(stage, needs);
    }
    planner.End();
  }
  planner.Finish(args.outputs);
}

inline void InferShapesBfloat16(kit::Call& call, Arguments& args) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  call.ExpectExtents(args.inputs[0], kit::DType::BFLOAT16, space.Shape(kit::Span::ALL, false));
  call.Set(args.outputs[0], kit::DType::BFLOAT16, space.Shape(kit::Span::KEPT, call.keepDims));
}

inline void TileBfloat16([[maybe_unused]] kit::Call& call, const Arguments& args, Planner& planner) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  if (planner.Begin(kit::STREAMING)) {
    {
      // sum
      StageSpace stage(space.Shape(kit::Span::ALL), call.axes);
      stage.Add(space.Strides(kit::Span::ALL));
      stage.Add(space.Strides(kit::Span::KEPT));
      StageNeeds needs;
      needs.kind = StageNeeds::Kind::Fold;
      needs.elements = {/*copied=*/2, /*computed=*/0, /*narrowest=*/2};
      needs.outputs = {/*copied=*/2, /*computed=*/4, /*narrowest=*/2};
      needs.element_operands = 1;
      needs.state_bytes = 4;
      needs.item_bytes = 2;
      needs.operations = 6;
      planner.Add(stage, needs);
    }
    planner.End();
  }
  planner.Finish(args.outputs);
}

inline void InferShapesFloat32(kit::Call& call, Arguments& args) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  call.ExpectExtents(args.inputs[0], kit::DType::FLOAT32, space.Shape(kit::Span::ALL, false));
  call.Set(args.outputs[0], kit::DType::FLOAT32, space.Shape(kit::Span::KEPT, call.keepDims));
}

inline void TileFloat32([[maybe_unused]] kit::Call& call, const Arguments& args, Planner& planner) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  if (planner.Begin(kit::STREAMING)) {
    {
      // sum
      StageSpace stage(space.Shape(kit::Span::ALL), call.axes);
      stage.Add(space.Strides(kit::Span::ALL));
      stage.Add(space.Strides(kit::Span::KEPT));
      StageNeeds needs;
      needs.kind = StageNeeds::Kind::Fold;
      needs.elements = {/*copied=*/4, /*computed=*/0, /*narrowest=*/4};
      needs.outputs = {/*copied=*/4, /*computed=*/0, /*narrowest=*/4};
      needs.element_operands = 1;
      needs.state_bytes = 4;
      needs.operations = 5;
      planner.Add(stage, needs);
    }
    planner.End();
  }
  planner.Finish(args.outputs);
}

inline void InferShapesInt32(kit::Call& call, Arguments& args) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  call.ExpectExtents(args.inputs[0], kit::DType::INT32, space.Shape(kit::Span::ALL, false));
  call.Set(args.outputs[0], kit::DType::INT32, space.Shape(kit::Span::KEPT, call.keepDims));
}

inline void TileInt32([[maybe_unused]] kit::Call& call, const Arguments& args, Planner& planner) {
  const kit::Space space = {args.inputs[0].shape, call.axes};
  if (planner.Begin(kit::STREAMING)) {
    {
      // sum
      StageSpace stage(space.Shape(kit::Span::ALL), call.axes);
      stage.Add(space.Strides(kit::Span::ALL));
      stage.Add(space.Strides(kit::Span::KEPT));
      StageNeeds needs;
      needs.kind = StageNeeds::Kind::Fold;
      needs.elements = {/*copied=*/4, /*computed=*/0, /*narrowest=*/4};
      needs.outputs = {/*copied=*/4, /*computed=*/12, /*narrowest=*/4};
      needs.element_operands = 1;
      needs.state_bytes = 4;
      needs.operations = 6;
      planner.Add(stage, needs);
    }
    planner.End();
  }
  planner.Finish(args.outputs);
}

/// Checks the inputs, and sets the outputs' dtypes and shapes. Both functions report in `call.error`.
inline void InferShapes(kit::Call& call, Arguments& args) {
  if (args.inputs[0].dtype == kit::DType::FLOAT16) return InferShapesFloat16(call, args);
  if (args.inputs[0].dtype == kit::DType::BFLOAT16) return InferShapesBfloat16(call, args);
  if (args.inputs[0].dtype == kit::DType::FLOAT32) return InferShapesFloat32(call, args);
  if (args.inputs[0].dtype == kit::DType::INT32) return InferShapesInt32(call, args);
  call.RefuseDType(args.inputs[0], "float16, bfloat16, float32, int32");
}

/// To tune by profile, set `call.candidate` to each value below `plan.candidateNum`, and time the plans.
inline void Tile(kit::Call& call, Arguments& args, const tilefold::DeviceLimits& limits, Plan& plan) {
  InferShapes(call, args);
  if (call.Failed()) return;
  Planner planner(call, limits, plan);
  if (args.inputs[0].dtype == kit::DType::FLOAT16) TileFloat16(call, args, planner);
  if (args.inputs[0].dtype == kit::DType::BFLOAT16) TileBfloat16(call, args, planner);
  if (args.inputs[0].dtype == kit::DType::FLOAT32) TileFloat32(call, args, planner);
  if (args.inputs[0].dtype == kit::DType::INT32) TileInt32(call, args, planner);
}

}  // namespace NsEuclideanNorm
