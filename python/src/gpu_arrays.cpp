#include "gpu_arrays.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "arguments.h"
#include "arrays.h"
#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/driver/card.h"
#include "engine/devices.h"
#include "results.h"
#include "shape/dlpack.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

constexpr const char* kCapsuleName = "dltensor";
// In DLPack's numbering of streams. The driver takes both 0 and 1 for the first.
constexpr intptr_t kLegacyStream = 1;
constexpr intptr_t kNoStream = -1;

/// For memory whose owner would reuse it without regard to our stream.
std::shared_ptr<void> outlasting_the_stream(std::shared_ptr<void> owner, const Device& device) {
  cuda::Card& card = cuda::Card::get(device.ordinal);
  void* const address = owner.get();
  return {address, [&card, stream = device.stream, owner = std::move(owner)](void*) mutable {
            card.release_after(stream, std::move(owner));
          }};
}

void import_capsule(GpuArray* self, nb::handle capsule, intptr_t stream, bool is_stream_ordered, nb::object library,
                    nb::object source) {
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  if (managed == nullptr) throw nb::python_error();
  MutableView view = managed->dl_tensor;
  if (!view.device.is_cuda()) throw TypeError("the array claims to be on a GPU, and its DLPack tensor is on the host");
  view.device.stream = std::bit_cast<void*>(stream == 0 ? kLegacyStream : stream);
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  std::shared_ptr<void> owner(managed, [](DLManagedTensor* done) {
    if (done->deleter != nullptr && Py_IsInitialized() != 0) done->deleter(done);
  });
  if (!is_stream_ordered) owner = outlasting_the_stream(std::move(owner), view.device);
  new (self) GpuArray{view, std::move(owner), std::move(library), std::move(source)};
}

nb::object export_capsule(const GpuArray& array, std::optional<intptr_t> stream, const nb::kwargs& options) {
  if (options.contains("copy") && options["copy"].is(nb::handle(Py_True)))
    throw nb::buffer_error("a copy cannot be made");
  const MutableView& view = array.view;
  if (stream != kNoStream)
    cuda::Card::get(view.device.ordinal)
        .order(view.device.stream, std::bit_cast<void*>(stream.value_or(kLegacyStream)));
  return owned(PyCapsule_New(to_dlpack(view, array.owner), kCapsuleName, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
    auto* const unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
    unused->deleter(unused);
  }));
}

GpuArray allocated_beside(const GpuArray& array, const Spec& spec) {
  const Device& device = array.view.device;
  const std::shared_ptr<void> memory = allocate_for(spec, device);
  return {{memory.get(), spec, device}, memory, array.library, nb::none()};
}

GpuArray sliced(GpuArray array, int64_t axis, int64_t first, int64_t count) {
  MutableView& view = array.view;
  if (axis < 0 || axis >= view.rank() || first < 0 || count < 0 || first + count > view.shape[axis])
    throw ValueError("the slice is out of range");
  view.data = static_cast<std::byte*>(view.data) + first * view.stride_bytes[axis];
  view.shape[axis] = count;
  return array;
}

GpuArray transposed(const GpuArray& array, const std::vector<int64_t>& axes) {
  if (std::ssize(axes) != array.view.rank() ||
      !std::ranges::is_permutation(axes, std::views::iota(int64_t{0}, array.view.rank())))
    throw ValueError("the axes are no permutation");
  GpuArray result = array;
  for (int64_t i = 0; i < array.view.rank(); ++i) {
    result.view.shape[i] = array.view.shape[axes[i]];
    result.view.stride_bytes[i] = array.view.stride_bytes[axes[i]];
  }
  return result;
}

std::string compile_for_gpu(const std::string& source, int architecture) {
  constexpr int kAnyDriver = 20;
  std::string log;
  without_gil([&] { log = cuda::Nvrtc(kAnyDriver).compile({source, {}, cuda::kit_files()}, architecture).log; });
  return log;
}

}  // namespace

const GpuArray* as_gpu_array(nb::handle object) {
  return nb::isinstance<GpuArray>(object) ? nb::inst_ptr<GpuArray>(object) : nullptr;
}

void Uploads::bring(View& view, const Device& device) {
  if (!device.is_cuda() || view.device.is_cuda() || (view.data == nullptr && view.size() > 0)) return;
  view = copies_.emplace_back(uploaded(view, device));
}

void bind_gpu_arrays(nb::module_& module) {
  nb::class_<GpuArray>(module, "GpuArray", "An array in a GPU's memory, which any library can take through DLPack.")
      .def("__init__", import_capsule, "capsule"_a, "stream"_a, "is_stream_ordered"_a, "library"_a, "source"_a)
      .def("__dlpack__", export_capsule, "stream"_a.none() = nb::none(), "options"_a)
      .def("__dlpack_device__",
           [](const GpuArray& array) { return std::pair(int{kDLCUDA}, array.view.device.ordinal); })
      .def("allocate", allocated_beside, "An uninitialised array on the same GPU and stream.")
      .def("sliced", sliced, "axis"_a, "first"_a, "count"_a)
      .def("transposed", transposed, "axes"_a)
      .def_ro("library", &GpuArray::library)
      .def_rw("source", &GpuArray::source)
      .def_prop_ro("shape", [](const GpuArray& array) { return tuple_of(array.view.shape); })
      .def_prop_ro("ndim", [](const GpuArray& array) { return array.view.rank(); })
      .def_prop_ro("strides", [](const GpuArray& array) { return tuple_of(array.view.stride_bytes); })
      .def_prop_ro("dtype", [](const GpuArray& array) { return numpy_dtype(array.view.dtype); });
  module.def("compile_for_gpu", compile_for_gpu, "Compiles a plan's source with NVRTC, and gives the log.");
  module.def("finish_gpu_releases", [] { without_gil(cuda::Card::finish_releases); });
  std::vector<std::string> folders;
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    if (std::string path; nb::try_cast(folder, path) && path.starts_with('/')) folders.push_back(path);
  }
  cuda::Nvrtc::search_packages(std::move(folders));
}

}  // namespace tilefold::python
