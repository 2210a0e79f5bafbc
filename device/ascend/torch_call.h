// Calls a directly launched operator on PyTorch's tensors, through torch_npu.

#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "planner.h"
#include "torch_npu/csrc/core/npu/NPUFormat.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"

namespace tilefold::kit {

/// In the order of DType.
constexpr at::ScalarType TORCH_DTYPES[] = {at::kBool,   at::kChar,   at::kShort,  at::kInt,  at::kLong,     at::kByte,
                                           at::kUInt16, at::kUInt32, at::kUInt64, at::kHalf, at::kBFloat16, at::kFloat};

inline void Describe(const char* op, const at::Tensor& given, const at::Device& device, Tensor& input) {
  TORCH_CHECK_VALUE(given.device() == device && device.is_privateuseone(), op, ": ", input.name, " is on ",
                    given.device(), "; expected all tensors on one NPU");
  TORCH_CHECK_VALUE(given.dim() <= MAX_RANK, op, ": ", input.name, " has more than ", MAX_RANK, " axes");
  const auto* const dtype = std::find(std::begin(TORCH_DTYPES), std::end(TORCH_DTYPES), given.scalar_type());
  TORCH_CHECK_TYPE(dtype != std::end(TORCH_DTYPES), op, ": ", input.name, " has dtype ", given.scalar_type(),
                   ", which the operator does not take");
  input.dtype = static_cast<DType>(dtype - TORCH_DTYPES);
  for (const int64_t extent : given.sizes()) input.shape.Add(extent);
}

/// torch_npu may hold a tensor in one of the Cube's layouts, whatever its strides say.
inline at::Tensor RowMajor(const at::Tensor& tensor) {
  constexpr int64_t NCHW = 0, ND = 2, NCDHW = 30;
  const int64_t format = at_npu::native::get_npu_format(tensor);
  const bool isPlain = format == NCHW || format == ND || format == NCDHW;
  return (isPlain ? tensor : at_npu::native::npu_format_cast(tensor, ND)).contiguous();
}

inline void ThrowIfFailed(const char* op, const Call& call) {
  const Error& error = call.error;
  const std::string message =
      Join(op, ": ", error.parameter, error.value.length > 0 ? " is " : "", error.value.chars, ": ", error.reason.chars)
          .chars;
  TORCH_CHECK_TYPE(error.kind != Error::DTYPE, message);
  TORCH_CHECK_VALUE(!call.Failed(), message);
}

/// `Tile` and `Launch` are those in the namespace of the operator's Arguments.
template <class Plan, class Arguments>
std::vector<at::Tensor> CallOnTensors(const char* op, Call& call, Arguments& args,
                                      std::vector<std::optional<at::Tensor>> inputs, DeviceLimits (*query)(Call&)) {
  const at::Device device = inputs[0]->device();
  for (size_t i = 0; i < inputs.size(); ++i) {
    args.inputs[i].isAbsent = !inputs[i] || !inputs[i]->defined();
    if (!args.inputs[i].isAbsent) Describe(op, *inputs[i], device, args.inputs[i]);
  }
  const c10::DeviceGuard guard(device);
  Plan plan;
  Tile(call, args, query(call), plan);
  if (call.Failed()) ThrowIfFailed(op, call);

  std::vector<uint8_t*> arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!args.inputs[i].isAbsent) inputs[i] = RowMajor(*inputs[i]);
    arrays.push_back(args.inputs[i].isAbsent ? nullptr : static_cast<uint8_t*>(inputs[i]->data_ptr()));
  }
  std::vector<at::Tensor> results;
  for (const Tensor& output : args.outputs) {
    const at::IntArrayRef shape(output.shape.values, output.shape.rank);
    results.push_back(at::empty(shape, at::device(device).dtype(TORCH_DTYPES[static_cast<int>(output.dtype)])));
    arrays.push_back(static_cast<uint8_t*>(results.back().data_ptr()));
  }
  // The allocator frees in the order of the stream, so the workspace and the copies may go before the kernel has run.
  const at::Tensor workspace = at::empty({plan.workspaceBytes}, at::device(device).dtype(at::kByte));
  // torch_npu holds its own calls back in a queue. `stream()` sends them on, so it must come after the last of them.
  Launch(plan, args, arrays.data(), static_cast<uint8_t*>(workspace.data_ptr()),
         c10_npu::getCurrentNPUStream().stream());
  return results;
}

}  // namespace tilefold::kit
