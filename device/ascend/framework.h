// Reads a registered operator's arguments from CANN's contexts, and reports its errors through CANN's log.

#pragma once

#include "call.h"
#include "log/log.h"
#include "register/op_impl_registry.h"

namespace tilefold::kit {

/// In the order of DType.
constexpr ge::DataType GE_DTYPES[] = {ge::DT_BOOL,   ge::DT_INT8,    ge::DT_INT16,  ge::DT_INT32,
                                      ge::DT_INT64,  ge::DT_UINT8,   ge::DT_UINT16, ge::DT_UINT32,
                                      ge::DT_UINT64, ge::DT_FLOAT16, ge::DT_BF16,   ge::DT_FLOAT};

inline DType DTypeOf(ge::DataType dtype) {
  uint8_t i = 0;
  while (static_cast<DType>(i) != DType::OTHER && GE_DTYPES[i] != dtype) ++i;
  return static_cast<DType>(i);
}

// Shape inference and tiling are given shapes of different types.
inline const gert::Shape& Plain(const gert::Shape& shape) { return shape; }
inline const gert::Shape& Plain(const gert::StorageShape& shape) { return shape.GetStorageShape(); }

template <class Context>
void ReadInput(Context* context, size_t index, bool isOptional, Call& call, Tensor& input) {
  const auto* shape = isOptional ? context->GetOptionalInputShape(index) : context->GetInputShape(index);
  const auto* desc = isOptional ? context->GetOptionalInputDesc(index) : context->GetInputDesc(index);
  input.isAbsent = shape == nullptr || desc == nullptr;
  call.Require(isOptional || !input.isAbsent, input.name, "the input is required");
  if (!input.isAbsent) {
    const size_t rank = Plain(*shape).GetDimNum();
    call.Require(rank <= MAX_RANK, input.name, "the rank is above 32");
    input.dtype = DTypeOf(desc->GetDataType());
    for (size_t axis = 0; axis < rank && !call.Failed(); ++axis) input.shape.Add(Plain(*shape).GetDim(axis));
  }
  OP_LOGI(context->GetNodeName(), "input %s", Join(input).chars);
}

/// An attribute that is left out keeps its default. `Stored` is the type that CANN holds it as.
template <class Stored, class Context, class T>
void ReadAttribute(Context* context, size_t index, const char* name, T& value) {
  const auto* attrs = context->GetAttrs();
  const Stored* given = attrs == nullptr ? nullptr : attrs->template GetAttrPointer<Stored>(index);
  if (given != nullptr) value = static_cast<T>(*given);
  OP_LOGI(context->GetNodeName(), "attribute %s %.17g", name, static_cast<double>(value));
}

template <class Context, class T>
void SetAxes(Context* context, Call& call, const T* axes, int64_t count, const Tensor& first, bool noopWithEmptyAxes) {
  Text shown;
  for (int64_t i = 0; i < count; ++i) shown << (i > 0 ? ", " : "") << int64_t{axes[i]};
  OP_LOGI(context->GetNodeName(), "axes [%s]", shown.chars);
  call.SetAxes(axes, count, first.shape.rank, noopWithEmptyAxes);
}

template <class Context>
void ReadAxesAttribute(Context* context, size_t index, const Dims& byDefault, Call& call, const Tensor& first,
                       bool noopWithEmptyAxes) {
  const auto* attrs = context->GetAttrs();
  const auto* list = attrs == nullptr ? nullptr : attrs->template GetAttrPointer<gert::ContinuousVector>(index);
  if (list == nullptr) return SetAxes(context, call, byDefault.values, byDefault.rank, first, noopWithEmptyAxes);
  SetAxes(context, call, static_cast<const int64_t*>(list->GetData()), list->GetSize(), first, noopWithEmptyAxes);
}

/// Gives false if the tensor's values are not known yet.
template <class Context>
bool ReadAxesInput(Context* context, size_t index, Call& call, const Tensor& first, bool noopWithEmptyAxes) {
  const gert::Tensor* axes = context->GetInputTensor(index);
  if (axes == nullptr) return false;
  const auto read = [&](const auto* values) {
    const int64_t count = axes->GetShapeSize();
    if (count < 0 || (count > 0 && values == nullptr)) return false;
    SetAxes(context, call, values, count, first, noopWithEmptyAxes);
    return true;
  };
  if (axes->GetDataType() == ge::DT_INT32) return read(axes->GetData<int32_t>());
  if (axes->GetDataType() == ge::DT_INT64) return read(axes->GetData<int64_t>());
  call.RefuseDType({"axes", DTypeOf(axes->GetDataType())}, "int32, int64");
  return true;
}

/// Each kind of error has a log call of its own.
template <class Context>
ge::graphStatus LogFailure(Context* context, const Error& error) {
  const char* const node = context->GetNodeName();
  const char* const value = error.value.chars;
  const char* const reason = error.reason.chars;
  if (error.kind == Error::VALUE) {
    OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(node, error.parameter, value, reason);
  } else if (error.kind == Error::SHAPE) {
    OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(node, error.parameter, value, reason);
  } else if (error.kind == Error::SHAPE_DIM) {
    OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(node, error.parameter, value, reason);
  } else if (error.kind == Error::DTYPE) {
    OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(node, error.parameter, value, reason);
  } else {
    OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(node, error.parameter, reason);
  }
  return ge::GRAPH_FAILED;
}

}  // namespace tilefold::kit
