#include "graph.h"

#include <algorithm>
#include <cstring>

#include "../arrays.h"
#include "../gpu_arrays.h"
#include "scalar/promotion.h"
#include "scope.h"
#include "shape/memory.h"

namespace tilefold::python::deferred {

Application::Application(Scope& scope, Ref<const Step> step) : scope(&scope), step(std::move(step)) {
  scope.pending_steps += this->step ? this->step->length : 1;
}

Application::~Application() {
  scope->pending_steps -= step ? step->length : 1;
  if (is_view() && operands.size() > 0) --first().pending_views;
  for (const Operand& operand : operands) intrusive_ptr_release(operand.value);
  for (PyObject* const number : number_objects) Py_DECREF(number);
}

void Application::add(Value& operand) {
  if (is_view() && operands.size() == 0) ++operand.pending_views;
  operands.push_back({&operand, operand.sample()});
  intrusive_ptr_add_ref(&operand);
}

Ref<Value> Value::of(nb::handle array) {
  Ref<Value> value(new Value);
  value->attach(array);
  return value;
}

Ref<Value> Value::copy_of(Value& original, Scope& scope) {
  Ref<Value> copy(new Value);
  copy->lay_out(dense_like(original.view),
                original.encoded_dtype ? original.encoded_dtype.attr("newbyteorder")("=") : nb::object());
  copy->view.byte_swapped = false;
  copy->library = original.library;
  copy->is_scalar = original.is_scalar;
  copy->source = new Application(scope, nullptr);
  copy->source->add(original);
  return copy;
}

Ref<Value> Value::outline_of(const Value& original) {
  static std::array<uint64_t, 2> zeros = {};
  Ref<Value> outline(new Value);
  outline->lay_out(Spec(original.view.dtype, original.view.shape), original.encoded_dtype);
  for (int64_t axis = 0; axis < outline->view.rank(); ++axis) outline->view.stride_bytes[axis] = 0;
  outline->view.data = zeros.data();
  return outline;
}

bool Value::is_unrounded() const {
  return is_pending() && !is_pending_view() && item_bytes == 2 && is_float(view.dtype);
}

bool Value::has_dtype_of(const Value& other) const {
  if (is_opaque || other.is_opaque || view.dtype != other.view.dtype) return false;
  if (!encoded_dtype || !other.encoded_dtype) return !encoded_dtype && !other.encoded_dtype;
  return encoding_of(encoded_dtype) == encoding_of(other.encoded_dtype);
}

nb::object Value::dtype() const {
  if (!owner || !PyArray_Check(owner.ptr())) return encoded_dtype ? encoded_dtype : numpy_dtype(view.dtype);
  return nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_ndarray(owner))));
}

MutableView Value::part(int64_t index) const {
  MutableView own = view;
  if (own.data != nullptr) own.data = static_cast<std::byte*>(own.data) + index * bytes_of(own.dtype);
  return own;
}

void Value::lay_out(const Spec& part, nb::handle encoded) {
  static_cast<Spec&>(view) = part;
  item_bytes = bytes_of(part.dtype);
  if (!encoded) return;
  encoded_dtype = nb::borrow(encoded);
  item_bytes = PyDataType_ELSIZE(reinterpret_cast<PyArray_Descr*>(encoded.ptr()));
  for (int64_t axis = 0; axis < view.rank(); ++axis) view.stride_bytes[axis] *= part_count();
}

int64_t Value::size() const {
  int64_t count = 1;
  for (const int64_t extent : view.shape) count *= extent;
  return count;
}

std::pair<intptr_t, intptr_t> address_range(const Value& value) {
  const MutableView& view = value.view;
  auto first = reinterpret_cast<intptr_t>(view.data);
  if (first == 0) return {};
  intptr_t last = first + value.item_bytes;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 0) return {};
    (view.stride_bytes[axis] < 0 ? first : last) += (view.shape[axis] - 1) * view.stride_bytes[axis];
  }
  return {first, last};
}

bool Value::may_overlap(const Value& other) const {
  const auto [first, last] = address_range(*this);
  const auto [other_first, other_last] = address_range(other);
  return first < other_last && other_first < last &&
         !are_interleaved(view, reinterpret_cast<intptr_t>(view.data), item_bytes, other.view,
                          reinterpret_cast<intptr_t>(other.view.data), other.item_bytes);
}

uint64_t Value::sample() const {
  if (!is_on_host()) return 0;
  const auto* const first = static_cast<const std::byte*>(view.data);
  const std::byte* middle = first;
  const std::byte* last = first;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 0) return 0;
    middle += view.shape[axis] / 2 * view.stride_bytes[axis];
    last += (view.shape[axis] - 1) * view.stride_bytes[axis];
  }
  const auto hash_of = [&]<class Item>(Item item) {
    uint64_t hashed = 0;
    for (const std::byte* address : {first, middle, last}) {
      std::memcpy(&item, address, sizeof(item));
      hashed = (hashed ^ (hashed >> 32) ^ item) * 0x9e3779b97f4a7c15;
    }
    return hashed == 0 ? 1 : hashed;
  };
  if (item_bytes >= 4) return item_bytes == 4 ? hash_of(uint32_t{}) : hash_of(uint64_t{});
  return item_bytes == 2 ? hash_of(uint16_t{}) : hash_of(uint8_t{});
}

bool Value::is_sole_owner() const {
  if (!owner || Py_REFCNT(owner.ptr()) > 1 || (library_array && Py_REFCNT(library_array.ptr()) > 2)) return false;
  if (!PyArray_Check(owner.ptr())) return true;
  PyObject* const base = PyArray_BASE(as_ndarray(owner));
  return base == nullptr || (Py_REFCNT(base) == 1 && !PyMemoryView_Check(base));
}

void Value::attach(nb::handle array) {
  owner = nb::borrow(array);
  is_all_of_owner = true;
  if (PyArray_Check(array.ptr())) {
    PyArrayObject* const ndarray = as_ndarray(array);
    std::optional<DType> dtype = known_dtype(PyArray_DESCR(ndarray));
    const std::optional<Encoding> encoding = dtype ? std::nullopt : encoding_of(PyArray_DESCR(ndarray));
    if (encoding) dtype = encoding->part;
    encoded_dtype = encoding ? this->dtype() : nb::object();
    const auto rank = static_cast<size_t>(PyArray_NDIM(ndarray));
    is_opaque = !dtype;
    is_writable = PyArray_ISWRITEABLE(ndarray);
    item_bytes = PyArray_ITEMSIZE(ndarray);
    view.dtype = dtype.value_or(DType::UInt8);
    view.byte_swapped = PyArray_ISBYTESWAPPED(ndarray);
    view.shape = std::span<const int64_t>(PyArray_DIMS(ndarray), rank);
    view.stride_bytes = std::span<const int64_t>(PyArray_STRIDES(ndarray), rank);
    view.data = PyArray_DATA(ndarray);
  } else {
    const GpuArray* const on_gpu = as_gpu_array(array);
    view = on_gpu != nullptr ? on_gpu->view : MutableView(nullptr, nb::cast<const Spec&>(array));
    item_bytes = bytes_of(view.dtype);
    if (on_gpu != nullptr && on_gpu->is_read_only) is_writable = false;
  }
  hook.unlink();
  source.reset();
}

nb::handle Value::array() {
  if (is_all_of_owner) return owner;
  nb::object descr = dtype();
  nb::object made =
      owned(PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(descr.release().ptr()),
                                 static_cast<int>(view.rank()), view.shape.data(), view.stride_bytes.data(),
                                 owner ? view.data : nullptr, owner && is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!owner) {
    view.data = std::memcpy(data_of(made), &scalar_bits, item_bytes);
  } else if (PyArray_SetBaseObject(as_ndarray(made), owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  owner = std::move(made);
  is_all_of_owner = true;
  return owner;
}

nb::object Value::real() {
  if (library) {
    if (!library_array) library_array = library.attr("export")(array());
    return library_array;
  }
  if (!is_scalar || !is_on_host()) return nb::borrow(array());
  return owned(PyArray_Scalar(view.data, reinterpret_cast<PyArray_Descr*>(dtype().ptr()), nullptr));
}

void Value::note_written() {
  if (const nb::handle array = library_base ? library_base : library_array) library.attr("note_written")(array);
}

bool has_descending_strides(const Spec& spec) {
  int64_t inner = 0;
  for (int64_t axis = spec.rank() - 1; axis >= 0; --axis) {
    if (spec.shape[axis] == 1 || spec.stride_bytes[axis] == 0) continue;
    if (std::abs(spec.stride_bytes[axis]) < inner) return false;
    inner = std::abs(spec.stride_bytes[axis]);
  }
  return true;
}

void make_row_major(Spec& spec) {
  spec.stride_bytes = spec.shape;
  for (int64_t axis = spec.rank() - 1, stride = bytes_of(spec.dtype); axis >= 0; --axis)
    spec.stride_bytes[axis] = std::exchange(stride, stride * std::max<int64_t>(spec.shape[axis], 1));
}

bool is_numeric_array(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr()) || PyArray_NDIM(as_ndarray(object)) > kMaxRank) return false;
  PyArray_Descr* const descr = PyArray_DESCR(as_ndarray(object));
  return PyTypeNum_ISNUMBER(descr->type_num) || PyTypeNum_ISDATETIME(descr->type_num) || known_dtype(descr);
}

}  // namespace tilefold::python::deferred
