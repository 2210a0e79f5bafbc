#include "arrays.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "gpu_arrays.h"
#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes and strides pass between NumPy and us as they are");

/// In the order of DType. bfloat16 has no fixed number: ml_dtypes registers it.
constexpr std::array<int, kDTypes.size()> kTypeNumbers = {NPY_BOOL,   NPY_INT8,    NPY_INT16,  NPY_INT32,  NPY_INT64,
                                                          NPY_UINT8,  NPY_UINT16,  NPY_UINT32, NPY_UINT64, NPY_HALF,
                                                          NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};

PyArray_Descr* as_descr(nb::handle dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

DType dtype_of_descr(PyArray_Descr* descr) {
  if (const std::optional<DType> dtype = known_dtype(descr)) return *dtype;
  fail<TypeError>("dtype {} is not supported; expected bool, an integer, float16, bfloat16, float32 or float64",
                  nb::str(nb::handle(reinterpret_cast<PyObject*>(descr))).c_str());
}

nb::object descr_from(nb::handle dtype_like) {
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(dtype_like.ptr(), &descr) == NPY_FAIL) {
    PyErr_Clear();
    fail<TypeError>("dtype is {:.80}; expected a NumPy dtype", nb::repr(dtype_like).c_str());
  }
  return owned(descr);
}

nb::object array_over(const Spec& spec, void* data) {
  return owned(PyArray_NewFromDescr(&PyArray_Type, as_descr(numpy_dtype(spec.dtype).release()),
                                    static_cast<int>(spec.rank()), spec.shape.data(), spec.stride_bytes.data(), data,
                                    data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

/// An `ndarray` over the host memory of a DLPack capsule, which it keeps alive. `numpy.from_dlpack` takes no capsule
/// and no bfloat16.
nb::object array_from_capsule(nb::handle capsule) {
  const auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  const MutableView view = managed->dl_tensor;
  if (view.device.is_cuda()) throw TypeError("its memory is on a GPU");
  if (view.data == nullptr && view.size() > 0) throw TypeError("it has no memory");
  nb::object array = array_over(view, view.data);
  if (view.data != nullptr && PyArray_SetBaseObject(as_ndarray(array), capsule.inc_ref().ptr()) != 0)
    throw nb::python_error();
  return array;
}

/// Whether nested lists and tuples end only in numbers and exact `ndarray`s, so that no mask can hide in them.
bool is_plain_data(PyObject* value, int depth) {
  if (PyFloat_CheckExact(value) || PyLong_Check(value) || PyArray_CheckExact(value)) return true;
  if (!PyList_Check(value) && !PyTuple_Check(value)) return PyArray_IsScalar(value, Generic);
  // A list may contain itself.
  if (depth == NPY_MAXDIMS) throw ValueError("its lists are nested too deeply");
  return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(value), PySequence_Fast_GET_SIZE(value)),
                             [&](PyObject* item) { return is_plain_data(item, depth + 1); });
}

}  // namespace

std::optional<DType> known_dtype(PyArray_Descr* descr) {
  const int number = descr->type_num;
  if (number == NPY_FLOAT32) return DType::Float32;
  if (number == NPY_FLOAT64) return DType::Float64;
  if (number == NPY_HALF) return DType::Float16;
  if (number == NPY_BOOL) return DType::Bool;
  if (PyTypeNum_ISINTEGER(number)) return integer_dtype(PyTypeNum_ISSIGNED(number), PyDataType_ELSIZE(descr));
  if (std::string_view(descr->typeobj->tp_name).ends_with("bfloat16") && PyDataType_ELSIZE(descr) == 2)
    return DType::BFloat16;
  return std::nullopt;
}

DType dtype_from(nb::handle dtype_like) {
  // NumPy knows this name only once ml_dtypes has been imported.
  if (nb::isinstance<nb::str>(dtype_like) && dtype_like.equal(nb::str("bfloat16"))) return DType::BFloat16;
  return dtype_of_descr(as_descr(descr_from(dtype_like)));
}

nb::object numpy_dtype(DType dtype) {
  if (dtype == DType::BFloat16) return descr_from(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  return owned(PyArray_DescrFromType(kTypeNumbers[static_cast<size_t>(dtype)]));
}

nb::tuple tuple_of(const Dims& dims) { return nb::tuple(nb::cast(std::vector(dims.begin(), dims.end()))); }

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()) || as_gpu_array(object) != nullptr; }

MutableView view_of(nb::handle array) {
  if (!PyArray_Check(array.ptr())) return nb::cast<const GpuArray&>(array).view;
  PyArrayObject* const source = as_ndarray(array);
  const auto rank = static_cast<size_t>(PyArray_NDIM(source));
  MutableView view;
  view.dtype = dtype_of_descr(PyArray_DESCR(source));
  view.byte_swapped = PyArray_ISBYTESWAPPED(source);
  view.shape = std::span<const int64_t>(PyArray_DIMS(source), rank);
  view.stride_bytes = std::span<const int64_t>(PyArray_STRIDES(source), rank);
  view.data = PyArray_DATA(source);
  return view;
}

nb::object new_array(const Spec& spec, int64_t place) {
  const int64_t bytes = dense_bytes(spec);
  // NumPy's own memory is quicker to get, but starts anywhere in a cache line, which slows every store.
  constexpr int64_t kMinAlignedBytes = 8 << 10;
  if (bytes < kMinAlignedBytes) return array_over(spec, nullptr);

  const std::shared_ptr<void> memory = allocate(bytes, place);
  return array_sharing(Array({memory.get(), spec}, memory));
}

nb::object array_sharing(const Array& array) {
  using Owner = std::shared_ptr<void>;
  nb::object shared = array_over(array, array.data);
  nb::capsule owner(new Owner(array.owner()), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(as_ndarray(shared), owner.release().ptr()) != 0) throw nb::python_error();
  return shared;
}

void* data_of(nb::handle array) { return PyArray_DATA(as_ndarray(array)); }

nb::object new_scalar(DType dtype, void* value) {
  return owned(PyArray_Scalar(value, as_descr(numpy_dtype(dtype)), nullptr));
}

void bind_arrays(nb::module_& module) {
  module.def("array_from_capsule", array_from_capsule);
  module.def("is_plain_data", [](nb::handle value) { return is_plain_data(value.ptr(), 0); }, nb::arg().none());
}

}  // namespace tilefold::python
