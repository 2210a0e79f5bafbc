#include "fused.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "api/traced_function.h"
#include "arguments.h"
#include "arrays.h"
#include "encoding.h"
#include "engine/emit.h"
#include "engine/error_context.h"
#include "engine/plan.h"
#include "engine/plan_cache.h"
#include "gpu_arrays.h"
#include "report/explain.h"
#include "report/tune.h"
#include "results.h"
#include "tensors.h"
#include "tilefold/options.h"

namespace tilefold::python {
namespace {

/// The values of one call, sorted into arrays, numbers, and the signature that selects its traces.
class PlainValues {
 public:
  /// False if one is not *plain*: a NumPy array or scalar, a GpuArray, a Spec, an int of 64 bits, a float, a bool,
  /// None, a string, or a tuple of ints. The last four are part of the signature.
  bool add_all(const nb::tuple& values) {
    // NOLINTNEXTLINE(modernize-use-ranges): a tuple is no range.
    return std::all_of(values.begin(), values.end(), [&](nb::handle value) { return add(value); });
  }

  /// In a call on a GPU, captured arrays and those without dimensions may be on the host. One that was captured there
  /// long ago is taken to be ready on the call's own stream.
  void add_captured(const nb::tuple& values) {
    const size_t given = views_.size();
    add_all(values);
    if (!first_on_gpu_) return;
    const Device device = view_of(first_on_gpu_).device;
    for (size_t i = 0; i < views_.size(); ++i) {
      if (i >= given || views_[i].rank() == 0) uploads_.bring(views_[i], device);
      if (i >= given) views_[i].device.stream = device.stream;
    }
  }

  nb::handle first_on_gpu() const { return first_on_gpu_; }
  const CallSignature& signature() const { return signature_; }

  /// Good until another value is added.
  CallArguments arguments() const {
    CallArguments arguments{.scalars = scalars_};
    for (const View& view : views_) arguments.arrays.push_back(&view);
    return arguments;
  }

 private:
  bool add(nb::handle value) {
    PyObject* const object = value.ptr();
    if (PyArray_CheckExact(object)) return !encoding_of(PyArray_DESCR(as_ndarray(value))) && add_array(view_of(value));
    if (object == Py_None || PyBool_Check(object)) return note('c', reinterpret_cast<intptr_t>(object));
    if (const std::optional<Number> number = number_from(value)) {
      scalars_.push_back(*number);
      signature_.add_number(number->dtype, is_weak(value));
      return true;
    }
    if (PyUnicode_CheckExact(object)) return add_text(value);
    if (PyTuple_CheckExact(object)) return add_integers(nb::borrow<nb::tuple>(value));
    if (const GpuArray* array = as_gpu_array(value)) {
      if (!first_on_gpu_) first_on_gpu_ = value;
      return add_array(array->view);
    }
    return nb::isinstance<Spec>(value) && add_array({nullptr, nb::cast<const Spec&>(value)});
  }

  bool add_array(const View& view) {
    if (views_.empty()) views_.reserve(4);
    views_.push_back(view);
    signature_.add_array(view);
    return true;
  }

  bool add_text(nb::handle text) {
    Py_ssize_t size = 0;
    const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (bytes == nullptr) throw nb::python_error();
    signature_.add_text({bytes, static_cast<size_t>(size)});
    return true;
  }

  bool add_integers(const nb::tuple& items) {
    for (const nb::handle item : items) {
      int64_t integer = 0;
      if (!PyLong_CheckExact(item.ptr()) || !nb::try_cast(item, integer)) return false;
      note('i', integer);
    }
    return note('t', items.size());
  }

  template <class T>
  bool note(char kind, const T& detail) {
    signature_.add(kind, detail);
    return true;
  }

  nb::handle first_on_gpu_;
  Uploads uploads_;
  std::vector<View> views_;
  SmallVector<Number, 4> scalars_;
  CallSignature signature_;
};

/// A variant is (formula, captured values, a function that arranges the results or None for a single one).
/// Null if its guards fail.
nb::object run_variant(const TracedFormula& formula, const nb::tuple& variant, const nb::tuple& values,
                       const PlainValues& given, const nb::tuple& outs) {
  try {
    std::optional<PlainValues> extended;
    if (const auto captured = nb::borrow<nb::tuple>(variant[1]); !captured.empty() || given.first_on_gpu())
      extended.emplace(given).add_captured(captured);
    CallArguments arguments = (extended ? *extended : given).arguments();
    std::vector<MutableView> targets(outs.size());
    SmallVector<void*, 4> addresses;
    for (size_t i = 0; i < outs.size(); ++i) {
      if (!is_array(outs[i])) throw TypeError("out is no NumPy array");
      targets[i] = writable_view_of(outs[i]);
      arguments.outs.push_back(&targets[i]);
      addresses.push_back(targets[i].data);
    }

    // In a finaliser, only this thread can still take the GIL to run a body.
    std::optional<ScopedOptions> alone;
    if (is_finalizing()) alone.emplace(Options{.threads = 1});
    const Call call(formula, arguments);
    if (!call.holds()) return {};
    const nb::handle first = (extended ? *extended : given).first_on_gpu();
    const nb::object arrays = call.calls_bodies() ? nb::make_tuple(values, variant[1], outs) : nb::object();
    if (!outs.empty()) {
      run_into(call, addresses.data(), arrays);
      return nb::none();
    }
    if (const nb::handle arrange = variant[2]; !arrange.is_none()) {
      const nb::list results = run_for_results(call, first, arrays);
      return stopping_at_exit([&] { return arrange(results); });
    }
    return arrays ? nb::object(run_for_results(call, first, arrays)[0]) : run_for_result(call, first);
  } catch (const std::exception&) {
    rethrow_naming(formula.name());
  }
}

PlainValues plain(const nb::tuple& values) {
  PlainValues given;
  if (!given.add_all(values)) throw TypeError("expected arrays, numbers and flags");
  return given;
}

const nb::tuple& python_variant(const TracedFunction::Variant& variant) {
  return *static_cast<const nb::tuple*>(variant.context.get());
}

/// NotImplemented if a value is not plain, if no trace holds, or if the call belongs to a function that is being
/// traced.
nb::object run_traced(const TracedFunction& function, const nb::tuple& values, const nb::tuple& outs) {
  PlainValues given;
  try {
    if (active_trace() != nullptr || !given.add_all(values)) return nb::not_implemented();
  } catch (const Error&) {
    // Tracing meets the same fault, and can say where.
    return nb::not_implemented();
  }
  nb::object result = function.run(given.signature(), [&](const TracedFunction::Variant& variant) {
    return run_variant(*variant.formula, python_variant(variant), values, given, outs);
  });
  return result ? std::move(result) : nb::not_implemented();
}

/// A variant that holds for the values and has captured nothing, or None.
nb::object find_variant(const TracedFunction& function, const nb::tuple& values) {
  const PlainValues given = plain(values);
  nb::object found = function.run(given.signature(), [&](const TracedFunction::Variant& variant) {
    const bool holds = nb::borrow<nb::tuple>(python_variant(variant)[1]).empty() &&
                       binding_of(*variant.formula->graph(), given.arguments());
    return holds ? nb::object(python_variant(variant)) : nb::object();
  });
  return found ? std::move(found) : nb::none();
}

/// Gives a list of the results.
nb::object run_formula(const nb::handle formula, const nb::tuple& values) {
  const nb::tuple variant = nb::make_tuple(formula, nb::tuple(), nb::handle(reinterpret_cast<PyObject*>(&PyList_Type)));
  nb::object results =
      run_variant(nb::cast<const TracedFormula&>(formula), variant, values, plain(values), nb::tuple());
  if (!results) throw ValueError("it was traced for other shapes or numbers");
  return results;
}

void remember_variant(TracedFunction& function, const nb::tuple& values, const nb::tuple& variant) {
  const auto context = std::make_shared<const nb::tuple>(variant);
  // The tuple owns the formula.
  function.remember(plain(values).signature(), {{context, &nb::cast<const TracedFormula&>(variant[0])}, context});
}

// A trace may capture an object that refers to the function, so the garbage collector has to see the variants.

int visit_variants(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  for (const auto& variant : nb::inst_ptr<TracedFunction>(self)->variants()) Py_VISIT(python_variant(variant).ptr());
  return 0;
}

int clear_variants(PyObject* self) {
  nb::inst_ptr<TracedFunction>(self)->clear();
  return 0;
}

/// For `outs` that overlap nothing, and that the caller discards if the call fails. Any other `out` has to survive a
/// failure, which may take a copy of its size in memory.
void run_into_drafts(const TracedFormula& formula, const nb::tuple& values, const nb::tuple& outs) try {
  const PlainValues given = plain(values);
  CallArguments arguments = given.arguments();
  std::vector<MutableView> drafts(outs.size());
  std::vector<void*> addresses;
  for (size_t i = 0; i < outs.size(); ++i) {
    arguments.outs.push_back(&(drafts[i] = writable_view_of(outs[i])));
    addresses.push_back(drafts[i].data);
  }
  const Call call(plan_for(formula, arguments, Device()), arguments);
  if (!call.holds()) throw ValueError("it was traced for other arguments");
  run_into(call, addresses.data(), nb::make_tuple(values, outs));
} catch (const std::exception&) {
  rethrow_naming(formula.name());
}

std::vector<KernelPlan> plan_fused(const TracedFormula& formula, const nb::tuple& values, const Platform& platform,
                                   const std::vector<Spec>& layouts) try {
  const PlainValues given = plain(values);
  std::vector<KernelPlan> plans;
  without_gil([&] { plans = explain(*formula.graph(), given.arguments(), platform, layouts); });
  return plans;
} catch (const std::exception&) {
  rethrow_naming(formula.name());
}

TuneReport tune_fused(const TracedFormula& formula, const nb::tuple& values, nb::handle candidates, nb::handle samples,
                      const nb::callable& show) try {
  const auto progress = [&](double done) {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      show(done);
    });
  };
  const TuneArgs args{int64_from(candidates, "candidates"), int64_from(samples, "samples"), progress};
  const PlainValues given = plain(values);
  TuneReport report;
  without_gil([&] { report = tune(*formula.graph(), given.arguments(), args); });
  return report;
} catch (const Error&) {
  rethrow_naming(formula.name());
}

/// Takes a formula and its values for each instance.
std::vector<std::filesystem::path> emit_fused(const std::vector<std::pair<const TracedFormula*, nb::tuple>>& instances,
                                              const std::vector<std::string>& arrays,
                                              const std::vector<std::string>& numbers, const EmitArgs& args) try {
  std::deque<PlainValues> given;
  std::vector<TracedCall> calls;
  calls.reserve(instances.size());
  for (const auto& [formula, values] : instances)
    calls.push_back({formula, given.emplace_back(plain(values)).arguments()});
  return emit(calls, {arrays, numbers}, args);
} catch (const Error&) {
  rethrow_naming(instances.at(0).first->name());
}

}  // namespace

Binding binding_for(const TracedFormula& formula, const nb::tuple& values) try {
  return checked_binding(*formula.graph(), plain(values).arguments());
} catch (const Error&) {
  rethrow_naming(formula.name());
}

void visit_arguments(const nb::tuple& values, const std::function<void(const CallArguments&)>& visit) {
  PlainValues given = plain(values);
  given.add_captured(nb::tuple());
  visit(given.arguments());
}

void bind_fused(nb::module_& module) {
  static const std::array kSlots = {PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(visit_variants)},
                                    PyType_Slot{Py_tp_clear, reinterpret_cast<void*>(clear_variants)}, PyType_Slot{}};
  nb::class_<TracedFunction>(module, "TracedFunction", nb::type_slots(kSlots.data()))
      .def(nb::init<>())
      .def("run", run_traced)
      .def("find", find_variant)
      .def("remember", remember_variant);
  module.def("run_formula", run_formula);
  module.def("run_into_drafts", run_into_drafts);
  module.def("tune_fused", tune_fused);
  module.def("emit_fused", emit_fused);
  module.def("plan_fused", plan_fused);
}

}  // namespace tilefold::python
