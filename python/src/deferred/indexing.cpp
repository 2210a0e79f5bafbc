#include "indexing.h"

#include <opcode.h>

#include <algorithm>

#include "../arrays.h"
#include "../gil.h"
#include "flush.h"
#include "scalar/promotion.h"
#include "shape/memory.h"
#include "tape.h"

namespace tilefold::python::deferred {
namespace {

std::span<PyObject* const> parts_of(PyObject* const& key) {
  if (!PyTuple_CheckExact(key)) return {&key, 1};
  return {PySequence_Fast_ITEMS(key), static_cast<size_t>(PyTuple_GET_SIZE(key))};
}

bool is_integer_index(PyObject* part) {
  if (PyLong_CheckExact(part)) return true;
  if (PyArray_IsScalar(part, Integer)) return PyArray_IsScalar(part, Timedelta) == 0;
  const Handle* const handle = as_handle(part);
  return handle != nullptr && handle->value->is_scalar && handle->value->has_kernel_dtype() &&
         is_integer(handle->value->view.dtype);
}

int64_t clamped_index(PyObject* part) {
  int overflow = 1;
  const int64_t exact = PyLong_CheckExact(part) ? PyLong_AsLongLongAndOverflow(part, &overflow) : 0;
  if (overflow == 0) return exact;
  const int64_t index = PyNumber_AsSsize_t(part, nullptr);
  if (index == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return index;
}

/// The function may have changed the flag of the real array.
bool can_write(const Value& value) {
  const bool is_ndarray = value.is_all_of_owner && PyArray_Check(value.owner.ptr());
  return is_ndarray ? PyArray_ISWRITEABLE(as_ndarray(value.owner)) != 0 : value.is_writable;
}

/// The part of a computed array that integers, slices, None and `...` select.
class Selection {
 public:
  /// False for any other key, and for one that NumPy would refuse.
  bool parse(const Value& array, PyObject* key) {
    const std::span<PyObject* const> parts = parts_of(key);
    int64_t named = 0;
    int64_t ellipses = 0;
    for (PyObject* const part : parts) {
      const bool names_axis = PySlice_Check(part) || is_integer_index(part);
      if (!names_axis && part != Py_None && part != Py_Ellipsis) return false;
      named += names_axis ? 1 : 0;
      ellipses += part == Py_Ellipsis ? 1 : 0;
    }
    const int64_t rank = array.view.rank();
    if (named > rank || ellipses > 1 || rank + std::ssize(parts) - named > kMaxRank) return false;
    int64_t axis = 0;
    for (PyObject* const part : parts) {
      if (part == Py_None) {
        add(1, 0);
      } else if (part == Py_Ellipsis) {
        for (const int64_t end = axis + rank - named; axis < end; ++axis) keep(array, axis);
      } else if (!(PySlice_Check(part) ? slice(array, axis++, part) : pick(array, axis++, part))) {
        return false;
      }
    }
    for (; axis < rank; ++axis) keep(array, axis);
    is_element_ = shape_.empty() && ellipses == 0;
    return true;
  }

  bool is_element() const { return is_element_; }
  char* address_in(const Value& array) const { return static_cast<char*>(array.view.data) + offset_; }

  Ref<Value> view_of(const Value& array) const {
    Ref<Value> part(new Value);
    part->view.dtype = array.view.dtype;
    part->view.byte_swapped = array.view.byte_swapped;
    part->view.shape = shape_;
    part->view.stride_bytes = strides_;
    part->view.data = address_in(array);
    part->item_bytes = array.item_bytes;
    part->encoded_dtype = array.encoded_dtype;
    part->owner = array.owner;
    part->library = array.library;
    if (array.library) part->library_base = array.library_base ? array.library_base : array.library_array;
    part->argument = array.argument;
    part->is_opaque = array.is_opaque;
    part->is_writable = can_write(array);
    return part;
  }

 private:
  void add(int64_t extent, int64_t stride) {
    shape_.push_back(extent);
    strides_.push_back(stride);
  }
  void keep(const Value& array, int64_t axis) { add(array.view.shape[axis], array.view.stride_bytes[axis]); }

  bool slice(const Value& array, int64_t axis, PyObject* part) {
    const auto* const bounds = reinterpret_cast<PySliceObject*>(part);
    Py_ssize_t start = 0;
    Py_ssize_t stop = PY_SSIZE_T_MAX;
    Py_ssize_t step = 1;
    if (bounds->step == Py_None) {
      if (bounds->start != Py_None) start = clamped_index(bounds->start);
      if (bounds->stop != Py_None) stop = clamped_index(bounds->stop);
    } else if (PySlice_Unpack(part, &start, &stop, &step) != 0) {
      throw nb::python_error();
    }
    const int64_t count = PySlice_AdjustIndices(array.view.shape[axis], &start, &stop, step);
    const int64_t stride = array.view.stride_bytes[axis];
    if (count > 0) offset_ += start * stride;
    add(count, count > 1 ? stride * step : stride);
    return true;
  }

  bool pick(const Value& array, int64_t axis, PyObject* part) {
    const int64_t extent = array.view.shape[axis];
    const int64_t index = clamped_index(part);
    if (index < -extent || index >= extent) return false;
    offset_ += (index < 0 ? index + extent : index) * array.view.stride_bytes[axis];
    return true;
  }

  Dims shape_;
  Dims strides_;
  int64_t offset_ = 0;
  bool is_element_ = false;
};

bool is_numpy_memory(const Value& value) { return value.is_on_host() && !value.library && value.owner; }

PyArray_Descr* descr_of(const Value& value) { return PyArray_DESCR(as_ndarray(value.owner)); }

/// Computes a pending value into memory of the same shape and dtype.
void write(Scope& scope, const Ref<Value>& target, const Ref<Value>& value) {
  const Scope::Lock lock(scope);
  const bool is_movable = !value->is_pending_view() && value->pending_views == 0;
  settle_readers(scope, *target, is_movable ? value.get() : nullptr);
  compute_into(scope, {value}, {target});
  target->note_written();
  if (!is_movable || !value->is_pending() || !value->is_held) return;
  // The value's operands may just have been overwritten, but the target now has its elements.
  value->source = new Application(scope, nullptr);
  value->source->add(*target);
  value->result_index = 0;
  if (scope.is_lent(*target)) settle(scope, value);
}

bool is_spec_or_of_one(const Value& value) {
  return value.library && !nb::cast<bool>(value.library.attr("has_values"));
}

/// Gives an array new elements, which have its shape and dtype. False if it is read-only.
bool replace_elements(Handle& self, const Recorded& recorded) {
  Scope& scope = *self.scope;
  const Ref<Value>& value = recorded.results[0];
  const Value& old = *self.value;
  if (is_tracked(self) || is_tracked(scope, *value)) {
    rebind_tracked(self, value);
    if (recorded.is_urgent) settle(scope, value);
    return true;
  }
  if ((old.is_pending() && !old.is_pending_view() && old.pending_views == 0) || is_spec_or_of_one(old)) {
    value->view.stride_bytes = old.view.stride_bytes;
    if (!value->is_delegated()) value->library = old.library;
    value->is_scalar = false;
    value->updates = old.updates + 1;
    scope.rebind(self, value);
    if (recorded.is_urgent) settle(scope, value);
    return true;
  }
  if (value->is_delegated()) return false;
  settle(scope, self.value);
  if (!can_write(old) || may_overlap_itself(old.view)) return false;
  protect_argument(scope, *self.value);
  write(scope, self.value, value);
  return true;
}

bool is_bool_array(nb::handle key) {
  if (const Handle* const handle = as_handle(key))
    return !handle->value->is_opaque && handle->value->view.dtype == DType::Bool;
  return PyArray_CheckExact(key.ptr()) && PyArray_TYPE(as_ndarray(key)) == NPY_BOOL;
}

bool is_immutable(const Value& value) { return value.library && nb::cast<bool>(value.library.attr("is_immutable")); }

/// Whether an assignment to a part of the array is better computed with all the rest of it. That saves a pass over a
/// large array, as in `y = zeros_like(x); y[1:-1] = ...`, but a loop that fills it row by row must not rebuild it each
/// time.
bool takes_pending_update(const Scope& scope, const Value& array) {
  constexpr int32_t kMaxUpdates = 6;
  const bool is_free = array.is_pending() && !array.is_pending_view() && array.pending_views == 0;
  return is_spec_or_of_one(array) ||
         (is_free && array.updates < kMaxUpdates && (scope.is_strict || array.size() > kSmallElements));
}

bool has_arrays(PyObject* key) {
  return std::ranges::any_of(parts_of(key), [](PyObject* part) {
    return !is_integer_index(part) && (as_handle(part) != nullptr || PyArray_Check(part) || PyList_Check(part));
  });
}

/// Compiles an assignment as new elements for all of the array.
bool assign_all(Handle& self, const Invocation& call) {
  const Operands operands(call, Reading::Index);
  // A scatter rewrites all of the array, so it is compiled only where a break is not allowed.
  const bool scatters = has_arrays(call.positional[1]) && !is_bool_array(call.positional[1]);
  const bool is_in_part = has_tracked(operands) || (scatters ? self.scope->is_strict || is_spec_or_of_one(*self.value)
                                                             : takes_pending_update(*self.scope, *self.value));
  const Recorded recorded = record_call(*self.scope, is_in_part ? hooks().assigned_in_part : hooks().assigned, call,
                                        operands, !self.value->is_pending());
  return !recorded.results.empty() && replace_elements(self, recorded);
}

/// A list of integers among the parts of a key becomes an array, so that the key has a signature.
nb::object with_arrays_for_lists(nb::handle key) {
  const auto converted = [](PyObject* part) {
    const bool is_integers = PyList_CheckExact(part) && PyList_GET_SIZE(part) > 0 &&
                             std::ranges::all_of(std::span(PySequence_Fast_ITEMS(part), PyList_GET_SIZE(part)),
                                                 [](PyObject* item) { return PyLong_CheckExact(item); });
    return is_integers ? owned(PyArray_FROM_O(part)) : nb::borrow(part);
  };
  if (!PyTuple_CheckExact(key.ptr())) return converted(key.ptr());
  const std::span<PyObject* const> parts(PySequence_Fast_ITEMS(key.ptr()), PyTuple_GET_SIZE(key.ptr()));
  if (std::ranges::none_of(parts, [](PyObject* part) { return PyList_CheckExact(part); })) return nb::borrow(key);
  nb::list all;
  for (PyObject* const part : parts) all.append(converted(part));
  return nb::tuple(all);
}

/// Such as `x[x.argmax()]`, which a gather can do before the index is known.
bool picks_by_pending_index(const Value& array, PyObject* key) {
  const std::span<PyObject* const> parts = parts_of(key);
  const auto is_pending = [](PyObject* part) {
    return as_handle(part) != nullptr && as_handle(part)->value->is_pending();
  };
  return std::ranges::any_of(parts, is_pending) && std::ssize(parts) == array.view.rank() &&
         std::ranges::all_of(parts, is_integer_index);
}

/// Whether NumPy's assignment under this key is a plain copy, to the places that arrays of integers name.
bool has_integer_arrays(PyObject* key) {
  const auto dtype_of = [](PyObject* part) {
    if (const Handle* const handle = as_handle(part))
      return handle->value->has_kernel_dtype() ? std::optional(handle->value->view.dtype) : std::nullopt;
    return PyArray_CheckExact(part) ? known_dtype(PyArray_DESCR(as_ndarray(part))) : std::optional(DType::Int64);
  };
  return std::ranges::all_of(parts_of(key),
                             [&](PyObject* part) { return is_integer(dtype_of(part).value_or(DType::Bool)); });
}

bool is_assignment_statement() {
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return false;
  const nb::object code = owned(PyFrame_GetCode(frame));
  const nb::object bytes = owned(PyCode_GetCode(reinterpret_cast<PyCodeObject*>(code.ptr())));
  return static_cast<uint8_t>(PyBytes_AS_STRING(bytes.ptr())[std::max(PyFrame_GetLasti(frame), 0)]) == STORE_SUBSCR;
}

// NumPy's `shuffle` swaps the rows of a real array through a buffer, but takes a deferred one for a list, and runs
// `x[i], x[j] = x[j], x[i]`. Rows are views, so that would lose one of each pair. When compiled code is about to
// overwrite the row that it has just fetched, that row becomes a copy.
void keep_swapped_row(Scope& scope, const Value& target, const Handle& source) {
  Handle& last = scope.handles.back();
  refresh_view(scope, last.value);
  const Value& row = *last.value;
  if (&last == &source || Py_REFCNT(&last.base) > 1 || row.view.data != target.view.data ||
      row.view.shape != target.view.shape || row.is_pending() || is_assignment_statement()) {
    return;
  }
  scope.rebind(last, Value::of(owned(PyArray_NewCopy(as_ndarray(last.value->array()), NPY_KEEPORDER))));
}

void assign_part(Handle& self, const Selection& selection, nb::handle assigned) {
  Scope& scope = *self.scope;
  protect_argument(scope, *self.value);
  const Ref<Value> target = selection.view_of(*self.value);
  Handle* const source = as_handle(assigned);
  if (source != nullptr && source->scope == &scope) {
    refresh_view(scope, source->value);
    const Value& value = *source->value;
    const bool is_alike = value.has_dtype_of(*target) && value.view.shape == target->view.shape;
    if (is_alike && value.is_pending() && !value.library && !may_overlap_itself(target->view))
      return write(scope, target, source->value);
    // This is how `a[1:] += 1` ends.
    if (is_alike && value.view.data == target->view.data && value.view.stride_bytes == target->view.stride_bytes &&
        value.view.byte_swapped == target->view.byte_swapped) {
      return;
    }
    if (!value.is_pending() && value.may_overlap(*self.value) && value.view.rank() == self.value->view.rank() - 1)
      keep_swapped_row(scope, *target, *source);
    settle(scope, source->value);
  }
  nb::object real = nb::borrow(assigned);
  if (source != nullptr) real = source->scope == &scope ? source->value->real() : lend(*source);
  settle_readers(scope, *target);
  const int status = selection.is_element() ? PyArray_Pack(descr_of(*target), target->view.data, real.ptr())
                                            : PyArray_CopyObject(as_ndarray(target->array()), real.ptr());
  if (status != 0) throw nb::python_error();
}

// NumPy's scalars take no assignment, and array-api-extra copies them first. It takes ours for an array that it may
// change.
void assign_to_scalar(Handle& self, nb::handle key, nb::handle value) {
  const auto real = [](Handle& handle) { return read(handle, "assignment"); };
  const nb::object array = owned(PyArray_FromScalar(real(self).ptr(), nullptr));
  array[with_handles_replaced(key, real)] = with_handles_replaced(value, real);
  Ref<Value> changed = Value::of(array);
  changed->is_scalar = true;
  self.scope->rebind(self, std::move(changed));
}

}  // namespace

nb::object operator_callee(const char* name) { return callee_for(nb::module_::import_("operator").attr(name)); }

nb::object get_item(Handle& self, nb::handle key) {
  // SciPy probes one element of a large pending array, but a loop picks them all.
  constexpr int32_t kMaxPendingSubscripts = 64;
  const Ref<Value> array = self.value;
  if (array->is_pending() && !array->library && is_integer_index(key.ptr()) &&
      ++array->subscripts > kMaxPendingSubscripts)
    settle(*self.scope, array);
  refresh_view(*self.scope, array);
  const bool is_taped = is_tracked(self);
  if ((is_taped || array->is_delegated()) && !PyLong_CheckExact(key.ptr()) && !PySlice_Check(key.ptr())) {
    if (nb::object picked = hooks().index_for_gradient(nb::handle(&self.base), key); !picked.is_none()) return picked;
  }
  if (Selection selection; !is_taped && is_numpy_memory(*array) && !self.scope->is_closed &&
                           (self.scope->pending_steps == 0 || !picks_by_pending_index(*array, key.ptr())) &&
                           selection.parse(*array, key.ptr())) {
    if (!selection.is_element()) return self.scope->hold(selection.view_of(*array));
    return owned(PyArray_Scalar(selection.address_in(*array), descr_of(*array), array->owner.ptr()));
  }
  // An element of a tensor is a view too.
  if (Selection selection; !is_taped && array->library && array->is_on_host() && !self.scope->is_closed &&
                           selection.parse(*array, key.ptr()))
    return self.scope->hold(selection.view_of(*array));
  const nb::handle callee = made_once([] { return operator_callee("getitem"); });
  const nb::object signed_key = with_arrays_for_lists(key);
  const std::array arguments = {&self.base, signed_key.ptr()};
  return apply(callee, {arguments});
}

namespace {

void assign_selected(Handle& self, const Selection& selection, nb::handle value) {
  const Scope& scope = *self.scope;
  if (!selection.is_element() || as_handle(value) != nullptr || scope.pending_steps != 0 || scope.on_flush)
    return assign_part(self, selection, value);
  if (PyArray_Pack(descr_of(*self.value), selection.address_in(*self.value), value.ptr()) != 0)
    throw nb::python_error();
}

}  // namespace

void set_item(Handle& self, nb::handle key, nb::handle value) {
  Scope& scope = *self.scope;
  if (self.value->is_scalar && !scope.is_closed) return assign_to_scalar(self, key, value);
  const std::array arguments = {&self.base, key.ptr(), value.ptr()};
  const Invocation call{arguments};
  if (!scope.is_closed && !is_immutable(*self.value)) {
    refresh_view(scope, self.value);
    const bool is_taped = scope.tape && has_tracked(Operands(call, Reading::Index));
    const bool is_compiled =
        is_taped || !is_numpy_memory(*self.value) || is_bool_array(key) || (scope.is_strict && has_arrays(key.ptr()));
    if (is_compiled && assign_all(self, call)) return;
    if (const nb::object positions = is_taped ? hooks().positions_for_masks(nb::handle(&self.base), key) : nb::none();
        !positions.is_none())
      return set_item(self, positions, value);
    if (!self.value->library) settle(scope, self.value);
    if (Selection selection;
        !is_taped && is_numpy_memory(*self.value) && can_write(*self.value) && selection.parse(*self.value, key.ptr()))
      return assign_selected(self, selection, value);
  }
  const nb::handle callee = made_once([] { return operator_callee("setitem"); });
  const nb::handle no_kernel = made_once([] { return nb::str("no kernel assigns to such a part of an array"); });
  const nb::handle numpy_is_sooner =
      made_once([] { return nb::str("NumPy writes only the named elements, and a kernel all of them"); });
  // Such a key comes here only for speed, or for NumPy to raise its error.
  const bool is_compilable = !self.value->library && has_integer_arrays(key.ptr());
  run_in_library(*nb::inst_ptr<Callee>(callee), call, Operands(call, Reading::Index),
                 {nb::borrow(is_compilable && !scope.is_strict ? numpy_is_sooner : no_kernel), is_compilable});
}

bool update(Handle& self, nb::handle compute, const Invocation& call, Refusal& refusal) {
  Scope& scope = *self.scope;
  refresh_view(scope, self.value);
  const Value& target = *self.value;
  const Operands operands(call, nb::inst_ptr<Callee>(compute)->reading);
  if (target.is_opaque || target.is_scalar || is_immutable(target) || operands.scope() != &scope) return false;
  Recorded recorded = record_call(scope, compute, call, operands, !target.is_pending());
  refusal = recorded.refusal;
  if (recorded.results.size() != 1 || recorded.results[0]->view.shape != target.view.shape) return false;
  if (!recorded.results[0]->has_dtype_of(target)) {
    const nb::object wanted = target.encoded_dtype ? target.encoded_dtype : numpy_dtype(target.view.dtype);
    const auto as_descr = [](const nb::object& dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); };
    // NumPy takes bfloat16 for a kind of its own.
    const bool is_same_kind =
        (is_float(target.view.dtype) && recorded.results[0]->has_kernel_dtype()) ||
        PyArray_CanCastTypeTo(as_descr(recorded.results[0]->dtype()), as_descr(wanted), NPY_SAME_KIND_CASTING) != 0;
    if (!is_same_kind) return false;
    const nb::object uncast = scope.hold(recorded.results[0]);
    const std::array arguments = {uncast.ptr(), wanted.ptr()};
    const Invocation cast{arguments};
    recorded.results = record_call(scope, hooks().cast, cast, Operands(cast, Reading::Ordinary)).results;
    if (recorded.results.empty()) return false;
  }
  return replace_elements(self, recorded);
}

}  // namespace tilefold::python::deferred
