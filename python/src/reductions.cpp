#include "reductions.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "api/reductions.h"
#include "arguments.h"
#include "arrays.h"
#include "cuda_tensors.h"
#include "encoding.h"
#include "engine/error_context.h"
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
  const nb::handle x = arguments[Arguments::X];
  return is_plain(x) && !(x && encoding_of(PyArray_DESCR(as_ndarray(x)))) && is_plain(arguments[Arguments::Where]) &&
         is_plain(arguments[Arguments::Out]);
}

/// Null unless the call has just a plain CUDA tensor, and perhaps its axes and `keepdims`.
nb::object reduce_plain_tensor(Reduction reduction, PyObject* const* values, Py_ssize_t positional,
                               PyObject* keywords) {
  const Py_ssize_t count = positional + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  const auto is_flag = [](PyObject* x) { return x == Py_None || PyLong_Check(x) || PyTuple_CheckExact(x); };
  if (positional == 0 || positional > 2 || count > 3 || !std::all_of(values + 1, values + count, is_flag) ||
      !may_run_at_once())
    return {};
  for (Py_ssize_t i = 0; i < count - positional; ++i) {
    const auto name = nb::cast<std::string_view>(nb::handle(PyTuple_GET_ITEM(keywords, i)));
    if (name != "axis" && name != "keepdims") return {};
  }
  const nb::object view = PlainTensors().view(values[0]);
  if (!view) return {};
  std::array<PyObject*, 3> viewed = {view.ptr()};
  std::copy(values + 1, values + count, viewed.begin() + 1);
  const nb::object result = reduce(reduction, Arguments(info_of(reduction), viewed.data(), positional, keywords), {});
  return nb::cast<const GpuArray&>(result).source;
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
    const nb::object result = naming(reduction, [&]() -> nb::object {
      const Arguments arguments(info, values, positional, keywords);
      if (has_plain_arrays(arguments) && !arguments.has_unknown_keywords()) return reduce(reduction, arguments, {});
      if (const nb::object on_gpu = reduce_plain_tensor(reduction, values, positional, keywords)) return on_gpu;
      const nb::handle dispatch =
          made_once([] { return nb::getattr(nb::module_::import_("tilefold._functions.reductions"), "dispatch"); });
      const nb::dict by_name = arguments.by_name();
      return stopping_at_exit([&] { return dispatch(info.name, by_name); });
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

std::string docstring_of(const ReductionInfo& info) {
  return fmt::format(
      "{}\n--\n\n{} of `x` along `axis`{}.\n\n"
      "`axis` is an int, a tuple, or None for all axes. Only elements where `where` is true count.\n"
      "`out` receives the result, and may overlap `x`.",
      text_signature(info), info.statistic.description, info.skips_nan ? ", skipping NaN" : "");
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

nb::tuple names_in(const auto& table) {
  nb::list names;
  for (const auto& row : table) names.append(row.name);
  return nb::tuple(names);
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
  module.attr("REDUCTIONS") = names_in(kReductions);
  module.attr("SCANS") = names_in(kCumulatives);
  module.attr("SUMMARIES") = names_in(kSummaries);
}

}  // namespace tilefold::python
