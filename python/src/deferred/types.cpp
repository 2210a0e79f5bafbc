#include "types.h"

#include <structmember.h>

#include <algorithm>
#include <cstring>

#include "../arrays.h"
#include "../errors.h"
#include "../gil.h"
#include "entry.h"
#include "flush.h"
#include "indexing.h"
#include "scalar/promotion.h"
#include "tape.h"

namespace tilefold::python::deferred {
namespace {

PyTypeObject* array_type = nullptr;
PyTypeObject* scalar_type = nullptr;

Handle& self_of(PyObject* object) { return *reinterpret_cast<Handle*>(object); }

/// Runs the body of a slot on its operands, and turns an exception into Python's. `failed` is what it then returns.
template <class Result, class Body>
Result guarded(const auto& operands, Result failed, const Body& body) {
  try {
    return entering(operands, body);
  } catch (const std::exception&) {
    raise_in_python(std::current_exception());
    return failed;
  }
}

template <class Body>
PyObject* guarded(const auto& operands, const Body& body) {
  return guarded(operands, nb::object(), [&]() -> nb::object { return body(); }).release().ptr();
}

/// A slot may get the real array: a bound method such as `x.__len__` can outlive the call, and the call can end while
/// another thread waits for its turn.
bool has_become_real(PyObject* self) { return as_handle(self) == nullptr; }

/// What the caller's list answers, for a deferred array that stands for one. Null if it is to act as an array.
template <class... Arguments>
nb::object ask_list(PyObject* self, const char* operation, Arguments... arguments) {
  if (!self_of(self).value->is_list) return {};
  const nb::object answer = hooks().ask_list(nb::handle(self), operation, nb::handle(arguments)...);
  return answer.is(Py_NotImplemented) ? nb::object() : answer;
}

/// The name of a function of Python's `operator`, as a template argument.
template <size_t Size>
struct OperatorName {
  constexpr OperatorName(const char (&name)[Size]) { std::copy_n(name, Size, text.begin()); }  // NOLINT(*-c-arrays)
  std::array<char, Size> text = {};
};

template <OperatorName Name>
nb::handle callee_named() {
  return made_once([] { return operator_callee(Name.text.data()); });
}

template <OperatorName Name, class... Objects>
PyObject* operate(Objects... operands) {
  const std::array<PyObject*, sizeof...(operands)> arguments = {operands...};
  return guarded(arguments, [&] { return apply(callee_named<Name>(), {arguments}); });
}

template <OperatorName Name>
constexpr auto kUnary = operate<Name, PyObject*>;
template <OperatorName Name>
constexpr auto kBinary = operate<Name, PyObject*, PyObject*>;

template <OperatorName Name, OperatorName InPlace>
PyObject* operate_in_place(PyObject* self, PyObject* other) {
  return guarded(self, [&]() -> nb::object {
    const std::array arguments = {self, other};
    const Invocation call{arguments};
    if (has_become_real(self)) return apply(callee_named<InPlace>(), call);
    if (ask_list(self, InPlace.text.data(), other)) return nb::borrow(self);
    Refusal refusal;
    if (update(self_of(self), callee_named<Name>(), call, refusal)) return nb::borrow(self);
    const nb::handle library = self_of(self).value->library;
    if (library && nb::cast<bool>(library.attr("is_immutable"))) return nb::not_implemented();
    return run_in_library(*nb::inst_ptr<Callee>(callee_named<InPlace>()), call, Operands(call, Reading::Ordinary),
                          refusal);
  });
}

// `[0] * x.sum()` repeats the list.
PyObject* multiply(PyObject* a, PyObject* b) {
  const auto repeats = [](PyObject* items, PyObject* count) {
    return (PyList_Check(items) || PyTuple_Check(items)) && Py_IS_TYPE(count, scalar_type);
  };
  return repeats(a, b) || repeats(b, a) ? Py_NewRef(Py_NotImplemented) : operate<"mul">(a, b);
}

PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? operate<"pow">(base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* power_in_place(PyObject* self, PyObject* exponent, PyObject* /*modulus*/) {
  return operate_in_place<"pow", "ipow">(self, exponent);
}

PyObject* compare(PyObject* self, PyObject* other, int comparison) {
  constexpr std::array kByCode = {kBinary<"lt">, kBinary<"le">, kBinary<"eq">,
                                  kBinary<"ne">, kBinary<"gt">, kBinary<"ge">};
  return kByCode[comparison](self, other);
}

int truth(PyObject* self) {
  return guarded(self, -1, [&] {
    if (has_become_real(self)) return PyObject_IsTrue(self);
    const nb::object answer = ask_list(self, "truth");
    return PyObject_IsTrue((answer ? answer : read(self_of(self), "bool")).ptr());
  });
}

template <OperatorName Name, PyObject* (*Convert)(PyObject*)>
PyObject* converted(PyObject* self) {
  return guarded(
      self, [&] { return owned(Convert(has_become_real(self) ? self : read(self_of(self), Name.text.data()).ptr())); });
}

// Code asks for an index just to tell integers from arrays, which must not compute a large array.
PyObject* as_index(PyObject* self) {
  const Turn turn;
  if (has_become_real(self)) return PyNumber_Index(self);
  const Value& value = *self_of(self).value;
  if (!value.library && (value.view.rank() > 0 || !value.has_kernel_dtype() || !is_integer(value.view.dtype)))
    return PyErr_Format(PyExc_TypeError, "only integer scalar arrays can be converted to a scalar index");
  return converted<"index", PyNumber_Index>(self);
}

Py_ssize_t length(PyObject* self) {
  const Turn turn;
  if (has_become_real(self)) return PyObject_Length(self);
  const Spec& spec = self_of(self).value->view;
  if (spec.rank() > 0) return spec.shape[0];
  PyErr_SetString(PyExc_TypeError, "len() of unsized object");
  return -1;
}

PyObject* subscript(PyObject* self, PyObject* key) {
  return guarded(self, [&] {
    if (has_become_real(self)) return owned(PyObject_GetItem(self, key));
    nb::object answer = ask_list(self, "getitem", key);
    return answer ? std::move(answer) : get_item(self_of(self), key);
  });
}

PyObject* item_at(PyObject* self, Py_ssize_t index) { return subscript(self, nb::int_(index).ptr()); }

int assign_subscript(PyObject* self, PyObject* key, PyObject* value) {
  return guarded(self, -1, [&] {
    if (has_become_real(self))
      return value == nullptr ? PyObject_DelItem(self, key) : PyObject_SetItem(self, key, value);
    if (value == nullptr ? ask_list(self, "delitem", key) : ask_list(self, "setitem", key, value)) return 0;
    if (value == nullptr) throw ValueError("cannot delete array elements");
    set_item(self_of(self), key, value);
    return 0;
  });
}

/// The common case, `plain[i] = deferred`, which is much quicker to describe here than through an `ndarray`.
bool is_simple_buffer(const Value& value, int flags) {
  const bool is_float = value.view.dtype == DType::Float32 || value.view.dtype == DType::Float64;
  const bool is_new = value.is_all_of_owner && value.is_sole_owner() && PyArray_ISCARRAY(as_ndarray(value.owner));
  return flags == PyBUF_FULL_RO && is_float && value.has_kernel_dtype() && is_new;
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  return guarded(self, -1, [&] {
    if (has_become_real(self)) return PyObject_GetBuffer(self, buffer, flags);
    Handle& handle = self_of(self);
    // NumPy drops an error from here and tries `__array__`, which reports the break instead.
    if (handle.value->library || handle.scope->is_strict || is_tracked(handle)) {
      PyErr_SetString(PyExc_BufferError, "this deferred array has no buffer; pass numpy.asarray(...) of it");
      return -1;
    }
    handle.scope->report_break("numpy.asarray", "the code needs the array's memory");
    prepare_to_write(handle);
    const Ref<Value> value = handle.value;
    if (!is_simple_buffer(*value, flags) || handle.scope->is_closed)
      return PyObject_GetBuffer(lend(handle).ptr(), buffer, flags);
    *buffer = {.buf = value->view.data,
               .obj = handle.scope->begin_loan(value).release().ptr(),
               .len = value->bytes(),
               .itemsize = value->item_bytes,
               .readonly = 0,
               .ndim = static_cast<int>(value->view.rank()),
               .format = const_cast<char*>(value->view.dtype == DType::Float32 ? "f" : "d"),
               .shape = const_cast<Py_ssize_t*>(value->view.shape.data()),
               .strides = const_cast<Py_ssize_t*>(value->view.stride_bytes.data())};
    return 0;
  });
}

// It has nothing to do, but without it `numpy.frombuffer` would end the loan at once and keep the address.
void release_buffer(PyObject* /*self*/, Py_buffer* /*buffer*/) {}

/// Sends a call of one of NumPy's functions to its Callee. With `out`, it is a write.
nb::object call_numpy(nb::handle function, const Invocation& call) {
  const nb::object callee = as_callee(function) != nullptr ? nb::borrow(function) : callee_for(function);
  if (as_callee(callee) == nullptr) {
    return owned(
        PyObject_VectorcallDict(callee.ptr(), call.positional.data(), call.positional.size(), call.keywords.ptr()));
  }
  PyObject* out = call.keywords && PyDict_GET_SIZE(call.keywords.ptr()) > 0
                      ? PyDict_GetItemString(call.keywords.ptr(), "out")
                      : nullptr;
  if (out != nullptr && PyTuple_CheckExact(out) && PyTuple_GET_SIZE(out) == 1) out = PyTuple_GET_ITEM(out, 0);
  if (out != nullptr && PyTuple_CheckExact(out)) {
    nb::list operands;
    for (PyObject* const operand : call.positional) operands.append(nb::handle(operand));
    return hooks().call_with_outs(callee, nb::tuple(operands), call.keywords);
  }
  Handle* const target = out != nullptr ? as_handle(out) : nullptr;
  if (Refusal refusal; target != nullptr && update(*target, hooks().updated_out(callee), call, refusal))
    return nb::borrow(out);
  return apply(callee, call);
}

PyObject* array_ufunc(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  return guarded(self, [&] {
    const std::span<PyObject* const> all(arguments, count);
    if (all.size() < 2) throw TypeError("__array_ufunc__ takes a ufunc, a method and operands");
    nb::object keywords;
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      if (!keywords) keywords = nb::dict();
      keywords[nb::handle(PyTuple_GET_ITEM(names, i))] = nb::handle(arguments[count + i]);
    }
    const bool is_call = PyUnicode_Check(all[1]) && PyUnicode_CompareWithASCIIString(all[1], "__call__") == 0;
    return call_numpy(is_call ? nb::borrow(all[0]) : nb::getattr(all[0], all[1]), {all.subspan(2), keywords});
  });
}

PyObject* array_function(PyObject* self, PyObject* const* all, Py_ssize_t count) {
  return guarded(self, [&] {
    if (count != 4 || !PyTuple_Check(all[2]) || !PyDict_Check(all[3]))
      throw TypeError("__array_function__ takes a function, types, a tuple and a dict");
    return call_numpy(all[0], {{PySequence_Fast_ITEMS(all[2]), static_cast<size_t>(PyTuple_GET_SIZE(all[2]))}, all[3]});
  });
}

nb::object dtype_of_value(const Value& value) { return value.dtype(); }

nb::object library_dtype(const Value& value) {
  return value.library ? value.library.attr("own_dtype")(dtype_of_value(value)) : dtype_of_value(value);
}

nb::object shape_of_value(const Value& value) {
  return owned(PyArray_IntTupleFromIntp(static_cast<int>(value.view.rank()), value.view.shape.data()));
}

// PyTorch's C++ would trust a claim to be a tensor, and read ours as one.
nb::object class_of_value(const Value& value) {
  if (value.is_scalar) return dtype_of_value(value).attr("type");
  const bool is_numpy = !value.library || nb::cast<bool>(value.library.attr("passes_for_numpy"));
  return nb::borrow(reinterpret_cast<PyObject*>(is_numpy ? &PyArray_Type : array_type));
}

template <auto Get>
PyGetSetDef attribute(const char* name) {
  const getter get = [](PyObject* self, void* own_name) {
    return guarded(self, [&]() -> nb::object {
      if (has_become_real(self)) return nb::getattr(self, static_cast<const char*>(own_name));
      return Get(*self_of(self).value);
    });
  };
  return {name, get, nullptr, nullptr, const_cast<char*>(name)};
}

void release_value(Handle& handle) {
  handle.value->is_held = false;
  handle.value->hook.unlink();
  handle.hook.unlink();
  handle.value.reset();
  handle.scope.reset();
}

void deallocate(PyObject* self) {
  const Turn turn;
  if (Py_IS_TYPE(self, array_type) && reinterpret_cast<PyArrayObject_fields*>(self)->weakreflist != nullptr)
    PyObject_ClearWeakRefs(self);
  PyTypeObject* const type = Py_TYPE(self);
  if (has_become_real(self)) return type->tp_dealloc(self);
  release_value(self_of(self));
  PyObject_Free(self);
  Py_DECREF(type);
}

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

std::vector<PyType_Slot> common_slots() {
  static std::array attributes = {
      attribute<shape_of_value>("shape"),
      attribute<library_dtype>("dtype"),
      attribute<dtype_of_value>("_dtype"),
      attribute<class_of_value>("__class__"),
      attribute<[](const Value& value) { return nb::int_(value.view.rank()); }>("ndim"),
      attribute<[](const Value& value) { return nb::int_(value.size()); }>("_size"),
      attribute<[](const Value& value) { return tuple_of(value.view.stride_bytes); }>("_strides"),
      attribute<[](const Value& value) { return value.library ? value.library : nb::none(); }>("_library"),
      PyGetSetDef{}};
  static std::array methods = {
      PyMethodDef{"__array_ufunc__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(array_ufunc)),
                  METH_FASTCALL | METH_KEYWORDS, nullptr},
      PyMethodDef{"__array_function__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(array_function)),
                  METH_FASTCALL, nullptr},
      PyMethodDef{}};
  return {slot(Py_tp_dealloc, deallocate),
          slot(Py_tp_getset, attributes.data()),
          slot(Py_tp_methods, methods.data()),
          slot(Py_tp_richcompare, compare),
          slot(Py_nb_add, kBinary<"add">),
          slot(Py_nb_subtract, kBinary<"sub">),
          slot(Py_nb_multiply, multiply),
          slot(Py_nb_true_divide, kBinary<"truediv">),
          slot(Py_nb_floor_divide, kBinary<"floordiv">),
          slot(Py_nb_remainder, kBinary<"mod">),
          slot(Py_nb_matrix_multiply, kBinary<"matmul">),
          slot(Py_nb_and, kBinary<"and_">),
          slot(Py_nb_or, kBinary<"or_">),
          slot(Py_nb_xor, kBinary<"xor">),
          slot(Py_nb_lshift, kBinary<"lshift">),
          slot(Py_nb_rshift, kBinary<"rshift">),
          slot(Py_nb_power, power),
          slot(Py_nb_negative, kUnary<"neg">),
          slot(Py_nb_positive, kUnary<"pos">),
          slot(Py_nb_absolute, kUnary<"abs">),
          slot(Py_nb_invert, kUnary<"invert">),
          slot(Py_nb_bool, truth),
          slot(Py_nb_float, converted<"float", PyNumber_Float>),
          slot(Py_nb_int, converted<"int", PyNumber_Long>),
          slot(Py_nb_index, as_index),
          slot(Py_mp_subscript, subscript),
          slot(Py_mp_ass_subscript, assign_subscript)};
}

/// A scalar has none of these. NumPy would otherwise take it for a sequence or a buffer in `a[0] = x.sum()`.
std::vector<PyType_Slot> array_slots() {
  static std::array members = {
      PyMemberDef{"__weaklistoffset__", T_PYSSIZET, offsetof(PyArrayObject_fields, weakreflist), READONLY, nullptr},
      PyMemberDef{}};
  return {slot(Py_tp_members, members.data()),
          slot(Py_nb_inplace_add, operate_in_place<"add", "iadd">),
          slot(Py_nb_inplace_subtract, operate_in_place<"sub", "isub">),
          slot(Py_nb_inplace_multiply, operate_in_place<"mul", "imul">),
          slot(Py_nb_inplace_true_divide, operate_in_place<"truediv", "itruediv">),
          slot(Py_nb_inplace_floor_divide, operate_in_place<"floordiv", "ifloordiv">),
          slot(Py_nb_inplace_remainder, operate_in_place<"mod", "imod">),
          slot(Py_nb_inplace_matrix_multiply, operate_in_place<"matmul", "imatmul">),
          slot(Py_nb_inplace_and, operate_in_place<"and_", "iand">),
          slot(Py_nb_inplace_or, operate_in_place<"or_", "ior">),
          slot(Py_nb_inplace_xor, operate_in_place<"xor", "ixor">),
          slot(Py_nb_inplace_lshift, operate_in_place<"lshift", "ilshift">),
          slot(Py_nb_inplace_rshift, operate_in_place<"rshift", "irshift">),
          slot(Py_nb_inplace_power, power_in_place),
          slot(Py_mp_length, length),
          slot(Py_sq_length, length),
          slot(Py_sq_item, item_at),
          slot(Py_bf_getbuffer, get_buffer),
          slot(Py_bf_releasebuffer, release_buffer)};
}

PyTypeObject* add_type(nb::module_& module, const char* name, std::vector<PyType_Slot> slots) {
  std::ranges::copy(common_slots(), std::back_inserter(slots));
  slots.emplace_back();
  PyType_Spec spec{name, static_cast<int>(PyArray_Type.tp_basicsize), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  nb::object type = owned(PyType_FromSpec(&spec));
  module.attr(std::strrchr(name, '.') + 1) = type;
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace

Handle* as_handle(nb::handle object) {
  const PyTypeObject* const type = Py_TYPE(object.ptr());
  return type == array_type || type == scalar_type ? &self_of(object.ptr()) : nullptr;
}

Handle& new_handle(const Value& value) {
  PyTypeObject* const type = value.is_scalar ? scalar_type : array_type;
  void* const memory = PyObject_Malloc(type->tp_basicsize);
  if (memory == nullptr) throw std::bad_alloc();
  static_cast<PyArrayObject_fields*>(memory)->weakreflist = nullptr;
  auto* const handle = new (memory) Handle;
  PyObject_Init(&handle->base, type);
  return *handle;
}

// This relies on two facts of NumPy's ABI: nothing in an array or a scalar points back into its own struct, and both
// are freed by PyObject_Free.
void make_real(Handle& handle) {
  Value& value = *handle.value;
  if (!value.is_on_host() || value.library || (value.is_scalar && value.view.dtype == DType::Bool)) return;
  nb::object donor = value.is_scalar ? value.real() : owned(PyArray_View(as_ndarray(value.array()), nullptr, nullptr));
  PyTypeObject* const real_type = Py_TYPE(donor.ptr());
  if (PyType_HasFeature(real_type, Py_TPFLAGS_HEAPTYPE) != 0 || PyType_IS_GC(real_type)) return;
  PyObject* const self = &handle.base;
  const nb::object old_type = nb::steal(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  const Ref<Value> kept_value = handle.value;
  const Ref<Scope> kept_scope = handle.scope;
  release_value(handle);
  if (!value.is_scalar) {
    reinterpret_cast<PyArrayObject_fields*>(donor.ptr())->weakreflist =
        reinterpret_cast<PyArrayObject_fields*>(self)->weakreflist;
  }
  std::memcpy(static_cast<void*>(self + 1), donor.ptr() + 1, real_type->tp_basicsize - sizeof(PyObject));
  // A thread that sees the new type reads those fields without waiting for a turn.
  std::atomic_thread_fence(std::memory_order_release);
  Py_SET_TYPE(self, real_type);
  PyObject_Free(donor.release().ptr());
}

void bind_types(nb::module_& module) {
  static_assert(sizeof(Handle) <= offsetof(PyArrayObject_fields, weakreflist));
  if (PyArray_Type.tp_weaklistoffset != offsetof(PyArrayObject_fields, weakreflist) || PyType_IS_GC(&PyArray_Type))
    throw nb::import_error("this version of NumPy lays out its arrays in a way that Tilefold does not know");
  array_type = add_type(module, "tilefold._core.DeferredArray", array_slots());
  scalar_type = add_type(module, "tilefold._core.DeferredScalar", {});
  module.def("apply_numpy", [](nb::handle function, const nb::tuple& arguments, const nb::dict& keywords) {
    const Invocation call = Invocation::of(arguments, keywords);
    return entering(call.positional, [&] { return call_numpy(function, call); });
  });
}

}  // namespace tilefold::python::deferred
