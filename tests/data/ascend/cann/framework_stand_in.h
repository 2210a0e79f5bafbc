// Just enough of CANN's framework for a registered operator's own sources to be built and called.

#pragma once

#include <stdio.h>
#include <string.h>

#include <string>
#include <vector>

#include "tiling/platform/platform_ascendc.h"

namespace ge {
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = ~0U;
enum DataType {
  DT_BOOL,
  DT_INT8,
  DT_INT16,
  DT_INT32,
  DT_INT64,
  DT_UINT8,
  DT_UINT16,
  DT_UINT32,
  DT_UINT64,
  DT_FLOAT16,
  DT_BF16,
  DT_FLOAT,
  DT_DOUBLE
};
enum Format { FORMAT_ND };
}  // namespace ge

namespace gert {

struct Shape {
  size_t GetDimNum() const { return dims.size(); }
  int64_t GetDim(size_t axis) const { return dims.at(axis); }
  void SetDimNum(size_t rank) { dims.resize(rank); }
  void SetDim(size_t axis, int64_t extent) { dims.at(axis) = extent; }
  std::vector<int64_t> dims;
};

struct StorageShape {
  const Shape& GetStorageShape() const { return shape; }
  Shape shape;
};

/// It also serves as its own description, and as the value of an attribute.
struct Tensor : StorageShape {
  ge::DataType GetDataType() const { return dtype; }
  int64_t GetShapeSize() const {
    int64_t size = 1;
    for (const int64_t extent : shape.dims) size *= extent;
    return size;
  }
  template <class T>
  const T* GetData() const {
    return bytes.empty() ? nullptr : reinterpret_cast<const T*>(bytes.data());
  }
  ge::DataType dtype = ge::DT_FLOAT;
  std::vector<uint8_t> bytes;
  bool isGiven = false;
};

struct ContinuousVector : Tensor {
  const void* GetData() const { return bytes.data(); }
  size_t GetSize() const { return GetShapeSize(); }
};

struct Context {
  const char* GetNodeName() const { return "node"; }
  const Tensor* GetInputTensor(size_t i) const { return inputs[i].isGiven ? &inputs[i] : nullptr; }
  const Tensor* GetInputDesc(size_t i) const { return GetInputTensor(i); }
  const Tensor* GetOptionalInputDesc(size_t i) const { return GetInputTensor(i); }
  const Context* GetAttrs() const { return this; }
  template <class T>
  const T* GetAttrPointer(size_t i) const {
    if constexpr (__is_class(T)) return attributes[i].isGiven ? &attributes[i] : nullptr;
    return attributes[i].Tensor::GetData<T>();
  }
  Tensor inputs[8], outputs[8];
  ContinuousVector attributes[8];
};

struct InferDataTypeContext : Context {
  ge::DataType GetInputDataType(size_t i) const { return inputs[i].dtype; }
  void SetOutputDataType(size_t i, ge::DataType dtype) { outputs[i].dtype = dtype; }
};

struct InferShapeContext : Context {
  const Shape* GetInputShape(size_t i) const { return inputs[i].isGiven ? &inputs[i].shape : nullptr; }
  const Shape* GetOptionalInputShape(size_t i) const { return GetInputShape(i); }
  Shape* GetOutputShape(size_t i) { return &outputs[i].shape; }
};

struct TilingContext : Context {
  const StorageShape* GetInputShape(size_t i) const { return GetInputTensor(i); }
  const StorageShape* GetOptionalInputShape(size_t i) const { return GetInputTensor(i); }
  fe::PlatFormInfos* GetPlatformInfo() { return reinterpret_cast<fe::PlatFormInfos*>(this); }
  template <class T>
  T* GetTilingData() {
    data.resize(sizeof(T));
    return reinterpret_cast<T*>(data.data());
  }
  void SetTilingKey(uint64_t value) { key = value; }
  void SetBlockDim(uint32_t value) { blocks = value; }
  ge::graphStatus SetScheduleMode(uint32_t value) { return scheduleMode = value, ge::GRAPH_SUCCESS; }
  size_t* GetWorkspaceSizes(size_t) { return &workspace; }

  std::vector<uint8_t> data;
  uint64_t key = 3;
  uint32_t blocks = 0, scheduleMode = 0, cacheLine = 256;
  size_t workspace = 0;
};

struct TilingParseContext;

struct Registry {
  Registry& InferShape(ge::graphStatus (*f)(InferShapeContext*)) { return inferShape = f, *this; }
  Registry& InferDataType(ge::graphStatus (*f)(InferDataTypeContext*)) { return inferDataType = f, *this; }
  Registry& Tiling(ge::graphStatus (*f)(TilingContext*)) { return tiling = f, *this; }
  template <class CompileInfo>
  Registry& TilingParse(ge::graphStatus (*)(TilingParseContext*)) {
    return *this;
  }
  Registry& InputsDataDependency(std::initializer_list<int> inputs) { return shapeDependency = *inputs.begin(), *this; }
  Registry& TilingInputsDataDependency(std::initializer_list<int> inputs) {
    return tilingDependency = *inputs.begin(), *this;
  }

  ge::graphStatus (*inferShape)(InferShapeContext*) = nullptr;
  ge::graphStatus (*inferDataType)(InferDataTypeContext*) = nullptr;
  ge::graphStatus (*tiling)(TilingContext*) = nullptr;
  int shapeDependency = -1, tilingDependency = -1;
};
inline Registry registry;

}  // namespace gert

#define IMPL_OP_INFERSHAPE(op) static gert::Registry& inference = gert::registry
#define IMPL_OP_OPTILING(op) static gert::Registry& tiler = gert::registry

namespace Ops::Base {
inline bool IsUnknownRank(const gert::Shape& shape) { return shape.dims == std::vector<int64_t>{-2}; }
inline void SetUnknownRank(gert::Shape& shape) { shape.dims = {-2}; }
inline uint32_t GetUbBlockSize(gert::TilingContext*) { return 32; }
inline uint32_t GetCacheLineSize(gert::TilingContext* context) { return context->cacheLine; }
inline uint32_t GetVRegSize(gert::TilingContext*) { return 256; }
}  // namespace Ops::Base

namespace ops {

enum Option { REQUIRED, OPTIONAL };

/// Prints each call, so that a test can read the definition.
struct Described {
#define DESCRIBES(name, Type) \
  Described& name(Type) { return printf(" " #name), *this; }
  DESCRIBES(Format, const std::vector<ge::Format>&)
  DESCRIBES(UnknownShapeFormat, const std::vector<ge::Format>&)
  DESCRIBES(AttrType, Option)
  DESCRIBES(ValueDepend, Option)
  DESCRIBES(Bool, bool)
  DESCRIBES(Int, int64_t)
  DESCRIBES(Float, float)
  DESCRIBES(ListInt, const std::vector<int64_t>&)
  DESCRIBES(DynamicCompileStaticFlag, bool)
  DESCRIBES(DynamicFormatFlag, bool)
  DESCRIBES(NeedCheckSupportFlag, bool)
  DESCRIBES(DynamicRankSupportFlag, bool)
  DESCRIBES(DynamicShapeSupportFlag, bool)
  Described& ParamType(Option option) { return printf(option == REQUIRED ? " required" : " optional"), *this; }
  Described& DataType(const std::vector<ge::DataType>& dtypes) { return printf(" %zu dtypes", dtypes.size()), *this; }
  void ExtendCfgInfo(const char*, const char* value) { printf(" %s", value); }
  void AddConfig(const char* chip, Described&) { printf(" %s\n", chip); }
};
using OpAICoreConfig = Described;

struct OpDef {
  explicit OpDef(const char* name) { printf("operator %s", name); }
  Described Input(const char* name) { return printf("\ninput %s", name), Described(); }
  Described Output(const char* name) { return printf("\noutput %s", name), Described(); }
  Described Attr(const char* name) { return printf("\nattribute %s", name), Described(); }
  Described AICore() { return {}; }
};

}  // namespace ops

#define OP_ADD(op) static op definition(#op)

#define OP_LOGI(node, format, ...) printf("%s: INFO " format "\n", node, __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(node, name, reason) printf("%s: ARGUMENT %s: %s\n", node, name, reason)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(node, ...) printf("%s: VALUE %s %s: %s\n", node, __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(node, ...) printf("%s: SHAPE %s %s: %s\n", node, __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(node, ...) printf("%s: SHAPEDIM %s %s: %s\n", node, __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(node, ...) printf("%s: DTYPE %s %s: %s\n", node, __VA_ARGS__)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
  if ((pointer) == nullptr) return ge::GRAPH_FAILED

inline uint64_t TilingKeyOf(uint64_t isGroup, uint64_t isEmptyTensor, uint64_t isMixed = 0) {
  return isGroup | isEmptyTensor << 1 | isMixed << 2;
}

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) TilingKeyOf(__VA_ARGS__)
#define REGISTER_NONE_TILING
#define KERNEL_TASK_TYPE_DEFAULT(type)
#define GET_TILING_DATA_WITH_STRUCT(Type, name, address) const Type name = *reinterpret_cast<Type*>(address)

namespace AscendC {
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) {
  return workspace + platform_ascendc::PlatformAscendC::GetLibApiWorkSpaceSize();
}
}  // namespace AscendC
