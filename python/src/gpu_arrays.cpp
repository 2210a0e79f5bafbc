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
#include "cuda_tensors.h"
#include "engine/devices.h"
#include "results.h"
#include "shape/dlpack.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

template <class Managed>
constexpr bool kIsVersioned = std::same_as<Managed, VersionedTensor>;
template <class Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
// In DLPack's numbering of streams. The driver takes both 0 and 1 for the first.
constexpr intptr_t kLegacyStream = 1;
constexpr intptr_t kNoStream = -1;

/// Another library's pool of memory, which frees in the order of a stream. It must outlive all arrays.
class LentPool final : public DeviceAllocator {
 public:
  LentPool(nb::handle take, nb::handle give_back) : take_(take.inc_ref()), give_back_(give_back.inc_ref()) {}

  std::shared_ptr<void> allocate(int64_t bytes, const Device& device) const override {
    const auto stream = reinterpret_cast<intptr_t>(device.stream);
    intptr_t address = 0;
    with_gil([&] { address = nb::cast<intptr_t>(take_(bytes, device.ordinal, stream == kLegacyStream ? 0 : stream)); });
    return {std::bit_cast<void*>(address), [this, address](void*) {
              with_gil([&] {
                const nb::error_scope pending;
                try {
                  give_back_(address);
                } catch (nb::python_error& error) {
                  error.discard_as_unraisable(give_back_);
                }
              });
            }};
  }

 private:
  nb::handle take_;
  nb::handle give_back_;
};

/// For memory whose owner would reuse it without regard to our stream.
std::shared_ptr<void> outlasting_the_stream(std::shared_ptr<void> owner, const Device& device) {
  cuda::Card& card = cuda::Card::get(device.ordinal);
  void* const address = owner.get();
  return {address, [&card, stream = device.stream, owner = std::move(owner)](void*) mutable {
            card.release_after(stream, std::move(owner));
          }};
}

/// Takes the tensor over from its capsule.
template <class Managed>
GpuArray array_in(nb::handle capsule) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Managed>));
  if (managed == nullptr) throw nb::python_error();
  GpuArray array;
  if constexpr (kIsVersioned<Managed>) {
    if (managed->major != Managed::kMajor)
      fail<TypeError>("the array's DLPack tensor has version {}; expected {}", managed->major, Managed::kMajor);
    array.is_read_only = (managed->flags & Managed::kReadOnly) != 0;
  }
  array.view = managed->dl_tensor;
  if (!array.view.device.is_cuda())
    throw TypeError("the array claims to be on a GPU, and its DLPack tensor is on the host");
  if (managed->dl_tensor.data == nullptr && array.view.size() > 0)
    throw TypeError("the array has no memory behind its elements: its DLPack tensor has a null address");
  PyCapsule_SetName(capsule.ptr(), kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor");
  array.owner = {managed, [](Managed* done) {
                   if (done->deleter != nullptr && Py_IsInitialized() != 0) done->deleter(done);
                 }};
  return array;
}

void import_capsule(GpuArray* self, nb::handle capsule, intptr_t stream, nb::handle pool, nb::object library,
                    nb::object source) {
  const bool is_versioned = PyCapsule_IsValid(capsule.ptr(), kCapsuleName<VersionedTensor>) != 0;
  GpuArray array = is_versioned ? array_in<VersionedTensor>(capsule) : array_in<DLManagedTensor>(capsule);
  array.view.device = device_of_stream(array.view.device.ordinal, stream, pool);
  if (pool.is_none()) array.owner = outlasting_the_stream(std::move(array.owner), array.view.device);
  array.library = std::move(library);
  array.source = std::move(source);
  new (self) GpuArray(std::move(array));
}

template <class Managed>
nb::object capsule_of(const GpuArray& array) {
  auto* const managed = to_dlpack<Managed>(array.view, array.owner);
  if constexpr (kIsVersioned<Managed>) managed->flags = array.is_read_only ? Managed::kReadOnly : 0;
  return owned(PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
    auto* const unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  }));
}

using Pair = std::pair<int, int>;

nb::object export_capsule(const GpuArray& array, std::optional<intptr_t> stream, std::optional<Pair> max_version,
                          std::optional<Pair> device, std::optional<bool> copy) {
  const Device& own = array.view.device;
  if (copy.value_or(false) || (device && *device != Pair(kDLCUDA, own.ordinal)))
    throw nb::buffer_error("the array is on a GPU, and makes no copy of itself; import it there first");
  if (stream != kNoStream)
    cuda::Card::get(own.ordinal).order(own.stream, std::bit_cast<void*>(stream.value_or(kLegacyStream)));
  const bool is_versioned = max_version && std::cmp_greater_equal(max_version->first, VersionedTensor::kMajor);
  return is_versioned ? capsule_of<VersionedTensor>(array) : capsule_of<DLManagedTensor>(array);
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

nb::tuple compile_for_gpu(const std::string& source, int architecture) {
  constexpr int kAnyDriver = 20;
  cuda::Nvrtc::Output output;
  without_gil([&] { output = cuda::Nvrtc(kAnyDriver, architecture).compile({source, {}, cuda::kit_files()}); });
  return nb::make_tuple(nb::bytes(output.image.data(), output.image.size()), output.log);
}

}  // namespace

Device device_of_stream(int32_t ordinal, intptr_t stream, nb::handle pool) {
  return {ordinal, std::bit_cast<void*>(stream == 0 ? kLegacyStream : stream), nb::cast<const LentPool*>(pool)};
}

const GpuArray* as_gpu_array(nb::handle object) {
  return nb::isinstance<GpuArray>(object) ? nb::inst_ptr<GpuArray>(object) : nullptr;
}

void Uploads::bring(View& view, const Device& device) {
  if (!device.is_cuda() || view.device.is_cuda() || (view.data == nullptr && view.size() > 0)) return;
  view = copies_.emplace_back(uploaded(view, device));
}

void bind_gpu_arrays(nb::module_& module) {
  nb::class_<LentPool>(module, "LentPool", "`take(bytes, ordinal, stream)` gives an address, which `give_back` takes.")
      .def(nb::init<nb::handle, nb::handle>(), "take"_a, "give_back"_a);
  nb::class_<GpuArray>(module, "GpuArray", "An array in a GPU's memory, which any library can take through DLPack.")
      .def("__init__", import_capsule, "capsule"_a, "stream"_a, "pool"_a.none(), "library"_a, "source"_a)
      .def("__dlpack__", export_capsule, "stream"_a.none() = nb::none(), "max_version"_a.none() = nb::none(),
           "dl_device"_a.none() = nb::none(), "copy"_a.none() = nb::none())
      .def(
          "__array__",
          [](const GpuArray&, const nb::args&, const nb::kwargs&) {
            throw TypeError("the array is on a GPU; pass it to the from_dlpack of a library that has arrays there");
          },
          nb::sig("def __array__(self, *args: object, **kwargs: object) -> None"))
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
  bind_cuda_tensors(module);
  module.def("compile_for_gpu", compile_for_gpu,
             "Compiles a plan's source with NVRTC, and gives the code and the log.");
  module.def("finish_gpu_releases", [] { without_gil(cuda::Card::finish_releases); });
  std::vector<std::string> folders;
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    if (std::string path; nb::try_cast(folder, path) && path.starts_with('/')) folders.push_back(path);
  }
  cuda::Nvrtc::search_packages(std::move(folders));
}

}  // namespace tilefold::python
