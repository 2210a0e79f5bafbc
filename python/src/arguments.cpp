#include "arguments.h"

#include <algorithm>

#include "arrays.h"
#include "gil.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

struct Parameter {
  const char* name;
  const char* default_text;
};

/// In the order of Arguments::Name.
constexpr std::array<Parameter, Arguments::Count> kParameters = {{
    {"x", ""},
    {"axis", "None"},
    {"keepdims", "False"},
    {"where", "None"},
    {"out", "None"},
    {"dtype", "None"},
    {"initial", "None"},
    {"correction", "None"},
    {"ddof", "None"},
    {"min_count", "None"},
    {"ord", "2"},
}};

bool takes(const ReductionInfo& reduction, size_t name) {
  if (name == Arguments::Dtype) return reduction.takes_dtype();
  if (name == Arguments::Initial) return reduction.takes_initial();
  if (name == Arguments::Correction || name == Arguments::Ddof) return reduction.takes_correction();
  if (name == Arguments::MinCount) return reduction.takes_min_count();
  if (name == Arguments::Ord) return reduction.takes_ord();
  return name < Arguments::Count;
}

/// Arguments::Count if there is none of that name.
size_t find_parameter(PyObject* keyword) {
  // Keywords written in source code are interned, so comparing addresses nearly always finds them.
  const nb::handle names = made_once([] {
    nb::list interned;
    for (const Parameter& parameter : kParameters) interned.append(owned(PyUnicode_InternFromString(parameter.name)));
    return interned;
  });
  const std::span<PyObject* const> known(PySequence_Fast_ITEMS(names.ptr()), Arguments::Count);
  auto found = std::ranges::find(known, keyword);
  if (found == known.end())
    found = std::ranges::find_if(known, [&](PyObject* name) { return nb::handle(name).equal(nb::handle(keyword)); });
  return found - known.begin();
}

[[noreturn]] void refuse(std::string_view name, nb::handle value, std::string_view expected) {
  PyErr_Clear();
  fail<TypeError>("{} is {:.80}; expected {}", name, nb::repr(value).c_str(), expected);
}

double real_from(nb::handle value, std::string_view name) {
  if (PyArray_IsScalar(value.ptr(), ComplexFloating)) refuse(name, value, "a real number");
  if (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr()) &&
      nb::getattr(value, "requires_grad", nb::none()).is(Py_True)) {
    refuse(name, value, "a number without gradients, which Tilefold does not record");
  }
  const double real = PyFloat_AsDouble(value.ptr());
  if (real == -1 && PyErr_Occurred() != nullptr) refuse(name, value, "a real number");
  return real;
}

Scalar scalar_from(nb::handle value, std::string_view name) {
  if (const nb::object integer = nb::steal(PyNumber_Index(value.ptr()))) {
    if (int64_t as_signed = 0; nb::try_cast(integer, as_signed)) return as_signed;
    if (uint64_t as_unsigned = 0; nb::try_cast(integer, as_unsigned)) return as_unsigned;
  }
  PyErr_Clear();
  return real_from(value, name);
}

/// `LAST_AXIS` of _arrays/libraries.py: a -1 that Python can tell from one that the caller gave.
bool is_default_axis(PyObject* object) {
  return PyLong_Check(object) && std::string_view(Py_TYPE(object)->tp_name) == "_DefaultAxis";
}

void convert_axes(nb::handle axis, Axes& axes) {
  const auto add = [&](nb::handle item) {
    axes.list.push_back(int64_from(item, "axis", "an integer, a tuple of integers or None"));
  };
  axes.all = false;
  if (!PyTuple_Check(axis.ptr()) && !PyList_Check(axis.ptr())) return add(axis);
  for (const nb::handle item : nb::tuple(axis)) add(item);
}

}  // namespace

Arguments::Arguments(const ReductionInfo& reduction, PyObject* const* values, Py_ssize_t positional,
                     PyObject* keywords) {
  if (positional > 2) fail<TypeError>("{} positional arguments were given; only x and axis may be", positional);
  std::copy_n(values, positional, values_.begin());
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject* const keyword = PyTuple_GET_ITEM(keywords, i);
    if (const size_t name = find_parameter(keyword); name != Count) {
      set(reduction, name, keyword, values[positional + i]);
    } else {
      if (!unknown_) unknown_ = nb::dict();
      unknown_[nb::handle(keyword)] = nb::handle(values[positional + i]);
    }
  }
  if (values_[X] == nullptr) throw TypeError("the argument 'x' is missing");
}

Arguments::Arguments(const ReductionInfo& reduction, const nb::dict& by_name) {
  for (const auto& [keyword, value] : by_name)
    set(reduction, find_parameter(keyword.ptr()), keyword.ptr(), value.ptr());
  if (values_[X] == nullptr) throw TypeError("the argument 'x' is missing");
}

void Arguments::set(const ReductionInfo& reduction, size_t name, PyObject* keyword, PyObject* value) {
  if (!takes(reduction, name)) fail<TypeError>("there is no argument {}", nb::repr(keyword).c_str());
  if (values_[name] != nullptr) fail<TypeError>("the argument '{}' was given twice", kParameters[name].name);
  values_[name] = value;
}

nb::dict Arguments::by_name() const {
  nb::dict given;
  for (size_t name = 0; name < Count; ++name) {
    if (values_[name] != nullptr) given[kParameters[name].name] = nb::handle(values_[name]);
  }
  if (unknown_) given.update(unknown_);
  return given;
}

void Arguments::convert_into(ReduceArgs& args) const {
  const Arguments& given = *this;
  if (given[Axis]) convert_axes(given[Axis], args.axis);
  if (given[Keepdims]) args.keepdims = static_cast<bool>(nb::bool_(given[Keepdims]));
  if (given[Dtype]) args.dtype = dtype_from(given[Dtype]);
  if (given[Initial]) args.initial = scalar_from(given[Initial], "initial");
  if (given[Correction] && given[Ddof]) throw ValueError("correction and ddof were both given; they are one argument");
  if (given[Correction]) args.correction = real_from(given[Correction], "correction");
  if (given[Ddof]) args.correction = real_from(given[Ddof], "ddof");
  if (given[MinCount]) args.min_count = int64_from(given[MinCount], "min_count");
  if (given[Ord]) args.ord = real_from(given[Ord], "ord");
}

int64_t int64_from(nb::handle value, std::string_view name, std::string_view expected) {
  const Py_ssize_t integer = PyNumber_AsSsize_t(value.ptr(), PyExc_OverflowError);
  const bool has_failed = integer == -1 && PyErr_Occurred() != nullptr;
  if (has_failed && PyErr_ExceptionMatches(PyExc_OverflowError) != 0) {
    PyErr_Clear();
    fail<ValueError>("{} is {:.80}, which overflows 64 bits", name, nb::repr(value).c_str());
  }
  if (has_failed || PyBool_Check(value.ptr())) refuse(name, value, expected);
  return integer;
}

Axes axes_from(nb::handle axis) {
  Axes axes;
  if (!axis.is_none()) convert_axes(axis, axes);
  return axes;
}

std::optional<Number> number_from(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyFloat_CheckExact(object)) return number_of(PyFloat_AS_DOUBLE(object));
  if (PyBool_Check(object)) return Number{DType::Bool, object == Py_True ? 1U : 0U};
  if (PyLong_CheckExact(object) || is_default_axis(object)) {
    if (int64_t as_signed = 0; nb::try_cast(value, as_signed)) return number_of(as_signed);
    if (uint64_t as_unsigned = 0; nb::try_cast(value, as_unsigned)) return number_of(as_unsigned);
  }
  if (!PyArray_IsScalar(object, Generic)) return std::nullopt;
  const nb::object array = owned(PyArray_FromScalar(object, nullptr));
  return Number::load(view_of(array).dtype, data_of(array), false);
}

bool is_weak(nb::handle number) { return !PyArray_IsScalar(number.ptr(), Generic); }

Reduction reduction_named(std::string_view name) { return row_named(kReductions, name, "reduction").key; }

std::string text_signature(const ReductionInfo& reduction) {
  std::string text = fmt::format("{}(x, axis=None, *", reduction.name);
  for (size_t name = Arguments::Keepdims; name < Arguments::Count; ++name) {
    if (takes(reduction, name)) text += fmt::format(", {}={}", kParameters[name].name, kParameters[name].default_text);
  }
  return text + ')';
}

}  // namespace tilefold::python
