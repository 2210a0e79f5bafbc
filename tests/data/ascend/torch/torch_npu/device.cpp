// Just enough of torch_npu for tensors to live in the global memory of Tilefold's model. As in the real one, a copy to
// the device waits in a queue until someone asks for the stream.

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "acl/acl.h"
#include "torch_npu/csrc/core/npu/NPUFormat.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"

namespace {

constexpr c10::DeviceType kNpu = c10::DeviceType::PrivateUse1;

/// It never frees, since the machine may be gone before the last tensor is.
struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = nullptr;
    if (bytes > 0) aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
    return {memory, c10::Device(kNpu, 0)};
  }
  void copy_data(void*, const void*, size_t) const override { TORCH_CHECK(false, "no storage is cloned here"); }
} allocator;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kNpu; }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  c10::Device getDevice() const override { return {kNpu, 0}; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Stream getStream(c10::Device device) const override { return c10::Stream(c10::Stream::DEFAULT, device); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

std::vector<std::pair<void*, at::Tensor>> queued_uploads;

void send_queue() {
  for (const auto& [address, values] : std::exchange(queued_uploads, {}))
    aclrtMemcpy(address, values.nbytes(), values.data_ptr(), values.nbytes(), ACL_MEMCPY_HOST_TO_DEVICE);
}

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  send_queue();
  const size_t bytes = tensor.storage().nbytes();
  const at::Tensor all = at::empty(static_cast<int64_t>(bytes / tensor.itemsize()), tensor.scalar_type());
  if (bytes > 0) aclrtMemcpy(all.data_ptr(), bytes, tensor.storage().data(), bytes, ACL_MEMCPY_DEVICE_TO_HOST);
  return all.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
}

at::Tensor copy(const at::Tensor& source, const at::Tensor& target, bool) {
  if (target.is_cpu()) return target.copy_(on_host(source));
  TORCH_CHECK(target.is_contiguous(), "the stand-in copies only to contiguous tensors");
  const at::Tensor values = at::empty(target.sizes(), target.scalar_type()).copy_(on_host(source));
  if (target.numel() > 0) queued_uploads.emplace_back(target.data_ptr(), values);
  return target;
}

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &allocator, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(
      sizes, strides, &allocator, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), c10::dtype_or_default(dtype));
}

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  library.impl("empty.memory_format", &empty);
  library.impl("empty_strided", &empty_strided);
  library.impl("_copy_from", &copy);
  library.impl("as_strided", &at::native::as_strided_tensorimpl);
  library.impl("view", &at::native::view);
  library.impl("_reshape_alias", &at::native::_reshape_alias);
}

}  // namespace

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is a member in torch_npu.
void* c10_npu::NPUStream::stream() const {
  send_queue();
  return nullptr;
}

c10_npu::NPUStream c10_npu::getCurrentNPUStream() { return {}; }

int64_t at_npu::native::get_npu_format(const at::Tensor&) { return 2; }

at::Tensor at_npu::native::npu_format_cast(const at::Tensor&, int64_t) {
  TORCH_CHECK(false, "the stand-in has only row-major tensors");
}
