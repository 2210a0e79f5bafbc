#include "cuda_tensors.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <bit>

#include "arguments.h"
#include "arrays.h"
#include "deferred/scope.h"
#include "gil.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

/// What is needed of PyTorch, as _arrays/gpu.py gives it. It is never freed.
struct Torch {
  explicit Torch(const nb::object& given)
      : tensor(given.attr("tensor")),
        parameter(given.attr("parameter")),
        current_stream(given.attr("current_stream")),
        is_unwatched(given.attr("is_unwatched")),
        is_grad_enabled(given.attr("is_grad_enabled")),
        library(given.attr("library")),
        pool(given.attr("pool")) {
    for (size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = given.attr("dtype_named")(name_of(static_cast<DType>(i)));
  }

  /// Null until PyTorch has been imported.
  static const Torch* get() {
    static constinit std::atomic<const Torch*> known = nullptr;
    if (known == nullptr && PyDict_GetItemString(PyImport_GetModuleDict(), "torch") != nullptr)
      known = new Torch(nb::module_::import_("tilefold._arrays.gpu").attr("torch_parts")());
    return known;
  }

  static nb::object interned(const char* name) { return owned(PyUnicode_InternFromString(name)); }

  nb::object tensor, parameter, current_stream, is_unwatched, is_grad_enabled, library, pool;
  std::array<nb::object, kDTypes.size()> dtypes;
  // The names of a tensor's attributes.
  nb::object is_cuda = interned("is_cuda"), requires_grad = interned("requires_grad"), is_neg = interned("is_neg"),
             dtype = interned("dtype"), shape = interned("shape"), stride = interned("stride"),
             data_ptr = interned("data_ptr"), storage_offset = interned("storage_offset"),
             get_device = interned("get_device"), new_empty_strided = interned("new_empty_strided");
};

bool is_true(const nb::object& flag) { return flag.ptr() == Py_True; }

/// `device` is that of an earlier tensor of the call, which saves asking for the stream again.
GpuArray array_beside(nb::handle tensor, const Device& device) {
  const Torch& torch = *Torch::get();
  const nb::object dtype = tensor.attr(torch.dtype);
  const auto* const known = std::ranges::find(torch.dtypes, dtype.ptr(), &nb::object::ptr);
  if (known == torch.dtypes.end()) throw TypeError("no kernel takes that dtype");
  GpuArray array{{}, owner_of(tensor), torch.library, nb::borrow(tensor)};
  MutableView& view = array.view;
  view.dtype = static_cast<DType>(known - torch.dtypes.begin());
  view.data = std::bit_cast<void*>(nb::cast<intptr_t>(tensor.attr(torch.data_ptr)()));
  const nb::object ordinal = tensor.attr(torch.get_device)();
  const auto number = nb::cast<int32_t>(ordinal);
  view.device = device.is_cuda() && device.ordinal == number
                    ? device
                    : device_of_stream(number, nb::cast<intptr_t>(torch.current_stream(ordinal)), torch.pool);
  for (const nb::handle extent : nb::borrow<nb::tuple>(tensor.attr(torch.shape)))
    view.shape.push_back(nb::cast<int64_t>(extent));
  for (const nb::handle stride : nb::borrow<nb::tuple>(tensor.attr(torch.stride)()))
    view.stride_bytes.push_back(checked_mul(nb::cast<int64_t>(stride), bytes_of(view.dtype)));
  return array;
}

GpuArray array_of_tensor(nb::handle tensor) { return array_beside(tensor, {}); }

GpuArray new_tensor_beside(const GpuArray& like, const Spec& spec) {
  const Torch* const torch = Torch::get();
  Dims strides;
  for (const int64_t bytes : spec.stride_bytes) strides.push_back(bytes / bytes_of(spec.dtype));
  const nb::object& dtype = torch->dtypes[static_cast<size_t>(spec.dtype)];
  const auto make = like.source.attr(torch->new_empty_strided);
  const nb::object tensor = dtype.is(like.source.attr(torch->dtype))
                                ? make(tuple_of(spec.shape), tuple_of(strides))
                                : make(tuple_of(spec.shape), tuple_of(strides), nb::arg("dtype") = dtype);
  void* const address = std::bit_cast<void*>(nb::cast<intptr_t>(tensor.attr(torch->data_ptr)()));
  return {{address, spec, like.view.device}, owner_of(tensor), like.library, tensor};
}

/// Gives (which are tensors, the values with views in their place), or None unless there are tensors, and all are
/// plain.
nb::object with_plain_tensors(const nb::tuple& values) {
  if (!may_run_at_once()) return nb::none();
  PlainTensors tensors;
  const auto count = static_cast<Py_ssize_t>(values.size());
  const nb::object are_tensors = owned(PyTuple_New(count));
  const nb::object viewed = owned(PyTuple_New(count));
  bool has_any = false;
  for (Py_ssize_t i = 0; const nb::handle value : values) {
    const nb::object view = tensors.view(value);
    const bool is_flag = value.is_none() || PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) ||
                         PyUnicode_Check(value.ptr()) || PyTuple_CheckExact(value.ptr());
    if (!view && !is_flag) return nb::none();
    has_any = has_any || view;
    PyTuple_SET_ITEM(are_tensors.ptr(), i, nb::bool_(view.is_valid()).release().ptr());
    PyTuple_SET_ITEM(viewed.ptr(), i++, (view ? nb::handle(view) : value).inc_ref().ptr());
  }
  return has_any ? nb::object(nb::make_tuple(are_tensors, viewed)) : nb::none();
}

}  // namespace

bool may_run_at_once() { return active_trace() == nullptr && deferred::Scope::current() == nullptr; }

nb::object PlainTensors::view(nb::handle value) {
  // Any other class is told apart without a look at the modules.
  const std::string_view name = Py_TYPE(value.ptr())->tp_name;
  const Torch* const torch = name == "Tensor" || name == "Parameter" ? Torch::get() : nullptr;
  if (torch == nullptr || !(value.type().is(torch->tensor) || value.type().is(torch->parameter))) return {};
  return stopping_at_exit([&]() -> nb::object {
    if (!is_true(value.attr(torch->is_cuda))) return {};
    if (!is_unwatched_) is_unwatched_ = is_true(torch->is_unwatched());
    if (!*is_unwatched_ || (is_true(value.attr(torch->requires_grad)) && is_true(torch->is_grad_enabled())) ||
        is_true(value.attr(torch->is_neg)()))
      return {};
    try {
      GpuArray array = array_beside(value, device_);
      device_ = array.view.device;
      // If a tensor's storage has been freed, its address is just its offset in bytes. No GPU has enough memory for an
      // offset above this limit, so only a lower address is compared with the offset.
      constexpr intptr_t kMaxOffset = intptr_t{1} << 42;
      const auto address = reinterpret_cast<intptr_t>(array.view.data);
      const bool has_memory =
          address > kMaxOffset || (address != 0 && address != nb::cast<int64_t>(value.attr(torch->storage_offset)()) *
                                                                  bytes_of(array.view.dtype));
      return has_memory ? nb::cast(std::move(array)) : nb::object();
    } catch (const std::exception&) {
      // A sparse or a nested tensor has no address or no strides.
      return {};
    }
  });
}

nb::handle PlainTensors::deferred_library() {
  return made_once([] { return nb::getattr(nb::module_::import_("tilefold._deferred.libraries"), "TORCH_ON_GPU"); });
}

void bind_cuda_tensors(nb::module_& module) {
  module.def("array_of_tensor", array_of_tensor, "Views a CUDA tensor that has memory of its own.");
  module.def("new_tensor_beside", new_tensor_beside);
  module.def("with_plain_tensors", with_plain_tensors);
}

}  // namespace tilefold::python
