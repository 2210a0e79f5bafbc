#include "reductions.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "engine/error_context.h"
#include "engine/reductions.h"
#include "errors.h"
#include "gpu_arrays.h"
#include "results.h"
#include "runtime/float_mode.h"
#include "support/fail.h"

namespace tilefold::python {
namespace {

/// All the arrays are NumPy's, or GpuArrays.
nb::object reduce(Reduction reduction, const Arguments& arguments, nb::handle unless) {
  const View x = view_of(arguments[Arguments::X]);
  const nb::handle out = arguments[Arguments::Out];
  ReduceArgs args;
  arguments.convert_into(args);
  if (const nb::handle where = arguments[Arguments::Where]) args.where = view_of(where);
  Uploads uploads;
  if (args.where && args.where->rank() == 0) uploads.bring(*args.where, x.device);
  if (unless) args.unless = view_of(unless);
  if (out) args.out = writable_view_of(out);

  const ReductionRequest request(reduction, x, args);
  const Call call(request, request.arguments());
  if (!args.out) return run_for_result(call, arguments[Arguments::X]);
  run_into(call, &args.out->data);
  return nb::borrow(out);
}

bool is_plain(nb::handle array) { return !array || PyArray_CheckExact(array.ptr()); }

bool has_plain_arrays(const Arguments& arguments) {
  return is_plain(arguments[Arguments::X]) && is_plain(arguments[Arguments::Where]) &&
         is_plain(arguments[Arguments::Out]);
}

template <class Body>
auto naming(Reduction reduction, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_naming(info_of(reduction).name);
  }
}

/// Written against CPython directly, as a generic binding would cost more than a small reduction does.
PyObject* call_reduction(Reduction reduction, PyObject* const* values, Py_ssize_t positional, PyObject* keywords) {
  const DefaultFloatMode mode;
  const ReductionInfo& info = info_of(reduction);
  try {
    const nb::object result = naming(reduction, [&] {
      const Arguments arguments(info, values, positional, keywords);
      if (has_plain_arrays(arguments) && !arguments.has_unknown_keywords()) return reduce(reduction, arguments, {});
      static const nb::handle kDispatch =
          nb::object(nb::module_::import_("tilefold._dispatch").attr("dispatch")).release();
      const nb::dict by_name = arguments.by_name();
      return stopping_at_exit([&] { return kDispatch(info.name, by_name); });
    });
    return result.inc_ref().ptr();
  } catch (const std::exception&) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

template <size_t Index>
PyObject* entry_point(PyObject* /*module*/, PyObject* const* values, Py_ssize_t positional, PyObject* keywords) {
  return call_reduction(static_cast<Reduction>(Index), values, positional, keywords);
}

std::string_view summary_of(Statistic statistic) {
  switch (statistic) {
    case Statistic::Sum: return "The sum";
    case Statistic::Product: return "The product";
    case Statistic::Mean: return "The arithmetic mean";
    case Statistic::Variance: return "The variance";
    case Statistic::Deviation: return "The standard deviation";
    case Statistic::Min: return "The smallest element";
    case Statistic::Max: return "The largest element";
    case Statistic::ArgMin: return "The row-major index of the first smallest element";
    case Statistic::ArgMax: return "The row-major index of the first largest element";
    case Statistic::Any: return "Whether any element is true";
    case Statistic::All: return "Whether every element is true";
    case Statistic::Count: return "The number of elements that are not zero";
    case Statistic::Norm: return "The vector norm of order `ord`";
    case Statistic::LogSumExp: return "The logarithm of the sum of the exponentials";
  }
  unreachable();
}

std::string docstring_of(const ReductionInfo& info) {
  return fmt::format(
      "{}\n--\n\n{} of `x` along `axis`{}.\n\n"
      "`axis` is an int, a tuple, or None for all axes. Only elements where `where` is true count.\n"
      "`out` receives the result, and may overlap `x`.",
      text_signature(info), summary_of(info.statistic), info.skips_nan ? ", skipping NaN" : "");
}

template <size_t... Indices>
void add_entry_points(nb::module_& module, std::index_sequence<Indices...> /*indices*/) {
  static const std::array kDocstrings = {docstring_of(kReductions[Indices])...};
  static const std::array kNames = {std::string(kReductions[Indices].name)...};
  static std::array methods = {
      PyMethodDef{kNames[Indices].c_str(),
                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry_point<Indices>)),
                  METH_FASTCALL | METH_KEYWORDS, kDocstrings[Indices].c_str()}...,
      PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();
}

nb::object run_by_name(std::string_view name, const nb::dict& by_name, nb::handle unless) {
  const Reduction reduction = reduction_named(name);
  if (unless.is_none()) unless = {};
  return naming(reduction, [&] {
    const Arguments arguments(info_of(reduction), by_name);
    for (const nb::handle array :
         {arguments[Arguments::X], arguments[Arguments::Where], arguments[Arguments::Out], unless}) {
      if (array && !is_array(array)) throw TypeError("expected NumPy arrays");
    }
    return reduce(reduction, arguments, unless);
  });
}

}  // namespace

void bind_reductions(nb::module_& module) {
  add_entry_points(module, std::make_index_sequence<kReductions.size()>());
  module.def("run", run_by_name, nb::arg("name"), nb::arg("arguments"), nb::arg("unless").none());
}

}  // namespace tilefold::python
