#include "operands.h"

#include <algorithm>

#include "../arguments.h"
#include "../arrays.h"
#include "../gil.h"
#include "flush.h"
#include "scalar/promotion.h"

namespace tilefold::python::deferred {
namespace {

/// A list may contain itself.
constexpr int kMaxNesting = 8;

bool is_sequence(PyObject* object) { return PyTuple_CheckExact(object) || PyList_CheckExact(object); }

std::span<PyObject* const> items_of(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

std::array<PyObject*, 3> bounds_of_slice(PyObject* object) {
  const auto* const slice = reinterpret_cast<PySliceObject*>(object);
  return {slice->start, slice->stop, slice->step};
}

std::optional<int64_t> small_integer(PyObject* object) {
  int overflow = 0;
  const int64_t integer = PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflow) : 0;
  return PyLong_CheckExact(object) && overflow == 0 ? std::optional(integer) : std::nullopt;
}

bool is_few_integers(PyObject* object) {
  return is_sequence(object) && std::ssize(items_of(object)) <= kMaxRank &&
         std::ranges::all_of(items_of(object), [](PyObject* item) { return small_integer(item).has_value(); });
}

/// Nothing for a bool, which is a flag, or for a scalar of a dtype that no kernel takes.
std::optional<Number> operand_number(PyObject* object) {
  if (Py_IS_TYPE(object, &PyFloat_Type) || Py_IS_TYPE(object, &PyDoubleArrType_Type))
    return Number{DType::Float64, std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(object))};
  if (PyBool_Check(object)) return std::nullopt;
  if (PyArray_IsScalar(object, Generic)) {
    const nb::object descr = owned(PyArray_DescrFromScalar(object));
    const std::optional<DType> dtype = known_dtype(reinterpret_cast<PyArray_Descr*>(descr.ptr()));
    if (!dtype) return std::nullopt;
    if (*dtype != DType::BFloat16) {
      Number number{*dtype, 0};
      PyArray_ScalarAsCtype(object, &number.bits);
      return number;
    }
  }
  return number_from(object);
}

/// A complex number or a time, as the numbers that kernels take.
struct EncodedNumber {
  Encoding encoding;
  std::array<Number, 2> parts;
};

std::optional<EncodedNumber> encoded_number(PyObject* object) {
  const bool is_pythons = PyComplex_CheckExact(object);
  if (!is_pythons && !PyArray_IsScalar(object, Generic)) return std::nullopt;
  const nb::object array = owned(PyArray_FROM_O(object));
  const std::optional<Encoding> encoding = encoding_of(PyArray_DESCR(as_ndarray(array)));
  if (!encoding) return std::nullopt;
  EncodedNumber number{*encoding, {}};
  for (int64_t i = 0; i < encoding->part_count; ++i)
    number.parts[i] =
        Number::load(encoding->part, static_cast<std::byte*>(data_of(array)) + i * bytes_of(encoding->part), false);
  return number;
}

/// Such as the `range` of a histogram. Its numbers are operands, so that new ones need no new trace.
bool is_few_numbers(PyObject* object) {
  constexpr size_t kMaxNumbers = 8;
  const auto is_number = [](PyObject* item) { return operand_number(item).has_value(); };
  return PyTuple_CheckExact(object) && items_of(object).size() <= kMaxNumbers && !is_few_integers(object) &&
         std::ranges::all_of(items_of(object), is_number);
}

/// Whether the number is written in the code that is running, which has only so many.
bool is_literal(PyObject* number) {
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return false;
  const nb::object code = owned(PyFrame_GetCode(frame));
  return std::ranges::count(items_of(reinterpret_cast<PyCodeObject*>(code.ptr())->co_consts), number) > 0;
}

/// Whether the second argument is worth code of its own. Integer division and powers are ten times as quick with it.
bool has_cheaper_form(const Invocation& call, Reading reading) {
  if (reading != Reading::Power && reading != Reading::Division) return false;
  PyObject* const number = call.positional[1];
  const std::optional<int64_t> integer = small_integer(number);
  const Handle* const first = as_handle(call.positional[0]);
  if (integer && first != nullptr && is_integer(first->value->view.dtype) && is_literal(number)) return true;
  constexpr std::array kCheapExponents = {-2.0, -1.0, -0.5, 0.5, 1.0, 2.0, 3.0, 4.0};
  return reading == Reading::Power && (integer || PyFloat_CheckExact(number)) &&
         std::ranges::count(kCheapExponents, PyFloat_AsDouble(number)) > 0;
}

template <class Replace>
nb::object with_items_replaced(nb::handle container, const Replace& replace) {
  PyObject* const object = container.ptr();
  if (PySlice_Check(object)) {
    const auto [start, stop, step] = bounds_of_slice(object);
    const nb::object first = replace(start);
    const nb::object second = replace(stop);
    return owned(PySlice_New(first.ptr(), second.ptr(), replace(step).ptr()));
  }
  if (PyDict_Check(object)) {
    nb::dict copy;
    for (const auto [key, item] : nb::borrow<nb::dict>(container)) copy[key] = replace(item);
    return copy;
  }
  nb::list copy;
  for (const nb::handle item : container) copy.append(replace(item));
  return PyList_Check(object) ? nb::object(copy) : nb::tuple(copy);
}

nb::object without_handles(nb::handle object, int depth, const std::function<nb::object(Handle&)>& replace) {
  if (Handle* const handle = as_handle(object)) return replace(*handle);
  PyObject* const container = object.ptr();
  const auto is_atom = [](PyObject* item) {
    return PyLong_CheckExact(item) || PyFloat_CheckExact(item) || item == Py_None;
  };
  const bool is_container = (is_sequence(container) && !std::ranges::all_of(items_of(container), is_atom)) ||
                            (PySlice_Check(container) && !std::ranges::all_of(bounds_of_slice(container), is_atom)) ||
                            PyDict_CheckExact(container);
  if (!is_container || depth == kMaxNesting) return nb::borrow(object);
  bool has_changed = false;
  nb::object copy = with_items_replaced(object, [&](nb::handle item) {
    nb::object replacement = without_handles(item, depth + 1, replace);
    has_changed = has_changed || !replacement.is(item);
    return replacement;
  });
  return has_changed ? std::move(copy) : nb::borrow(object);
}

}  // namespace

Operands::Operands(const Invocation& call, Reading reading)
    : call_(call), reading_(reading), has_constant_(call.positional.size() > 1 && has_cheaper_form(call, reading)) {
  for (size_t i = 0; i < call.positional.size(); ++i) {
    if (has_constant_ && i == 1) {
      const std::optional<int64_t> integer = small_integer(call.positional[i]);
      integer ? signature_.add('p', *integer) : signature_.add('P', PyFloat_AS_DOUBLE(call.positional[i]));
    } else {
      add(call.positional[i], 0);
    }
  }
  if (call.keywords && PyDict_GET_SIZE(call.keywords.ptr()) > 0) add_entries(call.keywords, 0);
}

void Operands::add_entries(nb::handle dict, int depth) {
  signature_.add(depth == 0 ? '=' : '{', static_cast<uint32_t>(PyDict_GET_SIZE(dict.ptr())));
  for (const auto [key, value] : nb::borrow<nb::dict>(dict)) {
    if (!add_flag(key.ptr())) add_unknown(key.ptr());
    add(value.ptr(), depth);
  }
}

void Operands::add_unknown(PyObject* object) {
  has_unknown_ = true;
  signature_.add('?', reinterpret_cast<intptr_t>(Py_TYPE(object)));
}

// A list of numbers is an array's elements, which are no operands of their own.
bool Operands::is_taken_apart(PyObject* object, int depth) const {
  if (depth == kMaxNesting) return false;
  if (PySlice_Check(object) || PyDict_CheckExact(object) || (PyTuple_CheckExact(object) && reading_ == Reading::Index))
    return true;
  if (is_few_numbers(object)) return true;
  const auto is_array = [](PyObject* item) { return as_handle(item) != nullptr || PyArray_CheckExact(item); };
  const auto has_array = [&](PyObject* item) {
    return is_array(item) || (is_sequence(item) && is_taken_apart(item, depth + 1));
  };
  return is_sequence(object) && std::ranges::any_of(items_of(object), has_array);
}

void Operands::add(PyObject* object, int depth) {
  if (Handle* const handle = as_handle(object)) return add_handle(*handle);
  if (const std::optional<Number> number = operand_number(object)) {
    numbers_.push_back(*number);
    number_objects_.push_back(object);
    return signature_.add_number(number->dtype, is_weak(object));
  }
  if (const std::optional<EncodedNumber> number = encoded_number(object)) {
    for (int64_t i = 0; i < number->encoding.part_count; ++i) numbers_.push_back(number->parts[i]);
    number_objects_.push_back(object);
    return signature_.add(PyComplex_CheckExact(object) ? 'z' : 'Z', number->encoding);
  }
  if (PyArray_CheckExact(object)) {
    const std::optional<DType> dtype = known_dtype(PyArray_DESCR(as_ndarray(object)));
    const std::optional<Encoding> encoding = dtype ? std::nullopt : encoding_of(PyArray_DESCR(as_ndarray(object)));
    const int rank = PyArray_NDIM(as_ndarray(object));
    const bool is_usable = (dtype || encoding) && rank <= kMaxRank;
    has_opaque_array_ = has_opaque_array_ || !is_usable;
    arrays_.push_back(object);
    signature_.add(is_usable ? 'a' : 'o',
                   std::array{static_cast<char>(dtype.value_or(DType::Bool)), static_cast<char>(rank), '\0'});
    if (encoding) signature_.add('e', *encoding);
    return;
  }
  if (PyDict_CheckExact(object) && depth < kMaxNesting) return add_entries(object, depth + 1);
  if (is_taken_apart(object, depth)) {
    const auto bounds = PySlice_Check(object) ? bounds_of_slice(object) : std::array<PyObject*, 3>();
    const std::span<PyObject* const> items = PySlice_Check(object) ? bounds : items_of(object);
    signature_.add(Py_TYPE(object)->tp_name[0] == 's' ? ':' : Py_TYPE(object)->tp_name[0],
                   static_cast<uint32_t>(items.size()));
    for (PyObject* const item : items) add(item, depth + 1);
  } else if ((reading_ == Reading::Index && PyList_CheckExact(object)) || !add_flag(object)) {
    add_unknown(object);
  }
}

void Operands::add_handle(Handle& handle) {
  refresh_view(*handle.scope, handle.value);
  const Value& value = *handle.value;
  handles_.push_back(&handle);
  arrays_.push_back(&handle.base);
  const bool is_usable = !value.is_opaque;
  has_opaque_array_ = has_opaque_array_ || !is_usable;
  signature_.add(is_usable ? 'a' : 'o',
                 std::array{static_cast<char>(value.view.dtype), static_cast<char>(value.view.rank()),
                            static_cast<char>(value.is_scalar)});
  if (value.encoded_dtype) signature_.add('e', encoding_of(value.encoded_dtype).value_or(Encoding()));
  if (value.is_list) signature_.add('[', ']');
  if (!value.library) return;
  signature_.add('L', reinterpret_cast<intptr_t>(value.library.ptr()));
  const auto has_library = [&](const Handle* other) { return other->value->library.is(value.library); };
  if (std::ranges::count_if(handles_, has_library) > 1) return;
  const nb::handle autocast_dtype = made_once([] { return owned(PyUnicode_InternFromString("autocast_dtype")); });
  if (const nb::object dtype = value.library.attr(autocast_dtype)(); !dtype.is_none())
    signature_.add('A', reinterpret_cast<intptr_t>(dtype.ptr()));
}

bool Operands::add_flag(PyObject* object) {
  // These live as long as the process, so their addresses name them.
  const bool is_static_type =
      PyType_Check(object) && PyType_HasFeature(reinterpret_cast<PyTypeObject*>(object), Py_TPFLAGS_HEAPTYPE) == 0;
  const std::string_view type_name = Py_TYPE(object)->tp_name;
  if (object == Py_None || object == Py_Ellipsis || PyBool_Check(object) || is_static_type ||
      type_name == "_NoValueType" || type_name == "torch.dtype") {
    signature_.add('c', reinterpret_cast<intptr_t>(object));
  } else if (PyUnicode_CheckExact(object)) {
    Py_ssize_t size = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text == nullptr) throw nb::python_error();
    signature_.add_text({text, static_cast<size_t>(size)});
  } else if (PyArray_DescrCheck(object)) {
    auto* const descr = reinterpret_cast<PyArray_Descr*>(object);
    const std::optional<Encoding> encoding = encoding_of(descr);
    if ((!known_dtype(descr) && !encoding) || !PyArray_ISNBO(descr->byteorder)) return false;
    encoding ? signature_.add('D', *encoding) : signature_.add('d', descr->type_num);
  } else if (is_few_integers(object)) {
    signature_.add(PyList_Check(object) ? 'I' : 'J', static_cast<uint8_t>(items_of(object).size()));
    for (PyObject* const item : items_of(object)) signature_.add('i', small_integer(item).value_or(0));
  } else {
    return false;
  }
  return true;
}

nb::handle Operands::library() const {
  nb::handle found;
  for (const Handle* handle : handles_) {
    const Value& value = *handle->value;
    if (value.library && (!found || (!found.is(value.library) && value.is_delegated()))) found = value.library;
  }
  return found;
}

nb::object Operands::replaced(nb::handle object, int depth,
                              const std::function<nb::object(nb::handle)>& replace) const {
  if (as_handle(object) != nullptr || operand_number(object.ptr()) || encoded_number(object.ptr()) ||
      PyArray_CheckExact(object.ptr()))
    return replace(object);
  if (is_taken_apart(object.ptr(), depth))
    return with_items_replaced(object, [&](nb::handle item) { return replaced(item, depth + 1, replace); });
  // A view keeps its arguments for later, by when the function may have changed a list.
  return PyList_CheckExact(object.ptr()) ? owned(PySequence_List(object.ptr())) : nb::borrow(object);
}

std::pair<nb::tuple, nb::dict> Operands::with_operands(const std::function<nb::object(nb::handle)>& replace) const {
  nb::list positional;
  for (size_t i = 0; i < call_.positional.size(); ++i)
    positional.append(has_constant_ && i == 1 ? nb::borrow(call_.positional[i])
                                              : replaced(call_.positional[i], 0, replace));
  const nb::dict keywords;
  if (call_.keywords) {
    for (const auto [keyword, value] : nb::borrow<nb::dict>(call_.keywords))
      keywords[keyword] = replaced(value, 0, replace);
  }
  return {nb::tuple(positional), keywords};
}

nb::object with_handles_replaced(nb::handle object, const std::function<nb::object(Handle&)>& replace) {
  return without_handles(object, 0, replace);
}

}  // namespace tilefold::python::deferred
