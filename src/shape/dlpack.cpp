#include "shape/dlpack.h"

#include <vector>

#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr int kDLPackBool = 6;  // kDLBool, which dlpack.h gained only in version 0.8.

int dlpack_code(DType dtype) {
  switch (kind_of(dtype)) {
    case DTypeKind::Bool: return kDLPackBool;
    case DTypeKind::Signed: return kDLInt;
    case DTypeKind::Unsigned: return kDLUInt;
    case DTypeKind::Float: return dtype == DType::BFloat16 ? kDLBfloat : kDLFloat;
  }
  unreachable();
}

DType dlpack_dtype(int code, int bits, int lanes) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (code == dlpack_code(dtype) && bits == 8 * bytes_of(dtype) && lanes == 1) return dtype;
  }
  fail<TypeError>("the DLPack dtype with code {}, {} bits and {} lanes is not supported", code, bits, lanes);
}

}  // namespace

Device detail::dlpack_device(int type, int ordinal) {
  if (type == kDLCPU || type == kDLCUDAHost) return {};
  if ((type == kDLCUDA || type == kDLCUDAManaged) && ordinal >= 0) return Device::cuda(ordinal);
  fail<TypeError>("the tensor is on DLPack device type {}, number {}; expected the host or a CUDA GPU", type, ordinal);
}

Spec detail::dlpack_spec(int code, int bits, int lanes, int rank, const int64_t* shape, const int64_t* strides) {
  if (rank < 0) fail<ValueError>("the tensor claims {} dimensions", rank);
  Spec spec(dlpack_dtype(code, bits, lanes), std::span(shape, rank));
  for (int axis = 0; strides != nullptr && axis < rank; ++axis) {
    // CuPy divides a negative stride as an unsigned number, so its product is right only in that arithmetic.
    uint64_t bytes = 0;
    const bool overflows = __builtin_mul_overflow(static_cast<uint64_t>(strides[axis]), bytes_of(spec.dtype), &bytes);
    spec.stride_bytes[axis] =
        overflows ? checked_mul(strides[axis], bytes_of(spec.dtype)) : static_cast<int64_t>(bytes);
  }
  return spec;
}

template <class Managed>
Managed* to_dlpack(const MutableView& view, std::shared_ptr<void> owner) {
  struct Exported {
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    std::shared_ptr<void> owner;
    Managed managed = {};
  };
  auto* const exported = new Exported{{view.shape.begin(), view.shape.end()}, {}, std::move(owner)};
  for (const int64_t stride : view.stride_bytes) exported->strides.push_back(stride / bytes_of(view.dtype));
  const DLDevice device = view.device.is_cuda() ? DLDevice{kDLCUDA, view.device.ordinal} : DLDevice{kDLCPU, 0};
  const DLDataType dtype = {static_cast<uint8_t>(dlpack_code(view.dtype)),
                            static_cast<uint8_t>(8 * bytes_of(view.dtype)), 1};
  Managed& managed = exported->managed;
  managed.dl_tensor = {
      view.data, device, static_cast<int>(view.rank()), dtype, exported->shape.data(), exported->strides.data(), 0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* done) { delete static_cast<Exported*>(done->manager_ctx); };
  return &managed;
}

template DLManagedTensor* to_dlpack(const MutableView&, std::shared_ptr<void>);
template VersionedTensor* to_dlpack(const MutableView&, std::shared_ptr<void>);

}  // namespace tilefold
