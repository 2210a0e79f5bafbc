#include "reductions.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "engine/call.h"
#include "engine/error_context.h"
#include "errors.h"
#include "support/fail.h"
#include "tilefold/explain.h"

namespace tilefold::python {
namespace {

/// Less work than this is over before another thread could do anything with the GIL.
constexpr int64_t kLeastElementsWithoutGil = 1 << 16;

void run_without_gil(const Call& call, void* result) {
  // Not a scope guard: taking the GIL back ends a daemon thread during exit, which a destructor must not do.
  std::exception_ptr error;
  PyThreadState* const thread = PyEval_SaveThread();
  try {
    call.run(result);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (error) std::rethrow_exception(error);
}

MutableView writable_view_of(nb::handle out) {
  if (!PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(out.ptr()))) throw ValueError("out is read-only");
  return view_of(out);
}

/// All the arrays are NumPy's.
nb::object reduce(Reduction reduction, const Arguments& arguments, nb::handle unless) {
  const View x = view_of(arguments[Arguments::X]);
  const nb::handle out = arguments[Arguments::Out];
  ReduceArgs args;
  arguments.convert_into(args);
  if (const nb::handle where = arguments[Arguments::Where]) args.where = view_of(where);
  if (unless) args.unless = view_of(unless);
  if (out) args.out = writable_view_of(out);

  const Call call(reduction, x, args);
  const bool is_large = std::max(x.size(), call.result().size()) >= kLeastElementsWithoutGil;
  const auto run = [&](void* result) { is_large ? run_without_gil(call, result) : call.run(result); };
  if (!out && call.result().rank() == 0) {
    uint64_t value = 0;
    run(&value);
    return new_scalar(call.result().dtype, &value);
  }
  nb::object result = out ? nb::borrow(out) : new_array(call.result());
  run(data_of(result));
  return result;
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
  const ReductionInfo& info = info_of(reduction);
  try {
    const nb::object result = naming(reduction, [&] {
      const Arguments arguments(info, values, positional, keywords);
      if (has_plain_arrays(arguments)) return reduce(reduction, arguments, {});
      static const nb::handle kDispatch =
          nb::object(nb::module_::import_("tilefold._dispatch").attr("dispatch")).release();
      return kDispatch(info.name, arguments.by_name());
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
    case Statistic::Norm: return "The vector norm of order `ord` (0, 1, 2, inf or -inf)";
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

Reduction reduction_named(std::string_view name) {
  const auto* found = std::ranges::find(kReductions, name, &ReductionInfo::name);
  if (found == kReductions.end()) fail<ValueError>("there is no reduction '{}'", name);
  return static_cast<Reduction>(found - kReductions.begin());
}

nb::object run_by_name(std::string_view name, const nb::dict& by_name, nb::handle unless) {
  const Reduction reduction = reduction_named(name);
  const Arguments arguments(info_of(reduction), by_name);
  if (unless.is_none()) unless = {};
  return naming(reduction, [&] {
    if (!has_plain_arrays(arguments) || !is_plain(unless)) throw TypeError("expected NumPy arrays");
    return reduce(reduction, arguments, unless);
  });
}

/// All the arrays are Specs.
KernelPlan plan_by_name(std::string_view name, const nb::dict& by_name, nb::handle unless, const Platform& platform) {
  const Reduction reduction = reduction_named(name);
  const Arguments arguments(info_of(reduction), by_name);
  const auto without_data = [](nb::handle spec) { return MutableView(nullptr, nb::cast<Spec>(spec)); };
  ReduceArgs args;
  naming(reduction, [&] { arguments.convert_into(args); });
  if (const nb::handle where = arguments[Arguments::Where]) args.where = without_data(where);
  if (const nb::handle out = arguments[Arguments::Out]) args.out = without_data(out);
  if (!unless.is_none()) args.unless = without_data(unless);
  return explain(reduction, without_data(arguments[Arguments::X]), args, platform);
}

}  // namespace

void bind_reductions(nb::module_& module) {
  add_entry_points(module, std::make_index_sequence<kReductions.size()>());
  module.def("run", run_by_name, nb::arg("name"), nb::arg("arguments"), nb::arg("unless").none());
  module.def("plan", plan_by_name, nb::arg("name"), nb::arg("arguments"), nb::arg("unless").none(),
             nb::arg("platform"));
}

}  // namespace tilefold::python
