#include "callee.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "../arguments.h"
#include "../arrays.h"
#include "../gil.h"
#include "engine/plan.h"
#include "flush.h"
#include "graph/shape_rules.h"
#include "runtime/process_lock.h"
#include "shape/indexing_map.h"
#include "shape/memory.h"

namespace tilefold::python::deferred {
namespace {

constexpr size_t kMaxStepsPerSignature = 32;

/// The axes from the outermost in memory to the innermost. An axis moves inside another only if every operand that
/// steps along both says so, so row-major order wins a disagreement.
Dims order_as_numpy(const std::vector<Dims>& strides, int64_t rank) {
  std::vector<int64_t> order;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    auto place = order.begin();
    for (auto other = order.begin(); other != order.end(); ++other) {
      const auto steps_along_both = [&](const Dims& x) { return x[axis] != 0 && x[*other] != 0; };
      const auto is_outside = [&](const Dims& x) {
        return steps_along_both(x) && std::abs(x[*other]) <= std::abs(x[axis]);
      };
      if (std::ranges::any_of(strides, is_outside)) break;
      if (std::ranges::any_of(strides, steps_along_both)) place = other + 1;
    }
    order.insert(place, axis);
  }
  return std::span<const int64_t>(order);
}

/// The result is laid out as NumPy's would be: in the order in which the operands lie in memory.
void infer_pointwise(const Step& step, const Values& arrays, Spec& result) {
  result.dtype = step.first_dtype;
  result.shape = arrays.empty() ? Dims() : arrays[0]->view.shape;
  bool is_row_major = true;
  bool has_grown = false;
  for (const Ref<Value>& array : arrays) {
    is_row_major = is_row_major && has_descending_strides(array->view);
    if (array->view.shape == result.shape) continue;
    result.shape = broadcast_shapes(result.shape, array->view.shape);
    has_grown = true;
  }
  if (has_grown) check_size(result.shape, result.dtype);
  if (is_row_major || step.traits.is_row_major) return make_row_major(result);
  std::vector<Dims> strides(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Spec& array = arrays[i]->view;
    for (int64_t axis = array.rank() - result.rank(); axis < array.rank(); ++axis)
      strides[i].push_back(axis < 0 || array.shape[axis] == 1 ? 0 : array.stride_bytes[axis]);
  }
  result = dense_in_order(result.dtype, result.shape, order_as_numpy(strides, result.rank()));
}

/// It has no specs if a guard fails.
Match::Results planned_results(const Step& step, const Values& arrays, std::span<const Number> numbers) {
  std::vector<View> views;
  for (const Ref<Value>& array : arrays) views.insert(views.end(), array->part_count(), View(nullptr, array->view));
  CallArguments arguments;
  for (const View& view : views) arguments.arrays.push_back(&view);
  for (const Number& number : numbers) arguments.scalars.push_back(number);
  const Graph& graph = *step.formula.graph();
  const std::optional<Binding> binding = binding_of(graph, arguments);
  if (!binding) return {};
  auto program = std::make_shared<const Program>(program_for(graph, *binding, arguments));
  Match::Results results;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Spec& spec = program->buffers[views.size() + i].spec;
    results.specs.push_back(step.traits.is_row_major ? Spec(spec.dtype, spec.shape) : spec);
  }
  for (const Kernel& kernel : program->kernels) {
    for (const auto& stage : kernel.stages) results.work += step.traits.is_view ? 0 : stage->work();
  }
  if (!program->checks.empty()) results.checks = std::move(program);
  return results;
}

std::shared_ptr<const Match::Results> infer(Scope& scope, const Step& step, const Values& arrays,
                                            std::span<const Number> numbers) {
  struct Inferences {
    BoundedCache<Match::Results> by_shapes{2048};
  };
  SmallVector<uint64_t, 64> words;
  words.push_back(step.formula.hash()[0]);
  words.push_back(step.formula.hash()[1] + (step.traits.is_row_major ? 1 : 0) + (step.traits.is_view ? 2 : 0));
  for (const int64_t pinned : step.formula.pinned_scalars()) words.push_back(numbers[pinned].bits);
  bool is_small = true;
  for (const Ref<Value>& array : arrays) {
    for (const int64_t extent : array->view.shape) words.push_back(extent);
    for (const int64_t stride : array->view.stride_bytes) words.push_back(stride);
    is_small = is_small && array->size() <= kSmallElements;
  }
  const std::string_view key(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t));
  BoundedCache<Match::Results>& cache = process_wide<Inferences>().by_shapes;
  std::shared_ptr<const Match::Results> results = cache.find(key);
  if (!results) results = cache.insert(key, std::make_shared<Match::Results>(planned_results(step, arrays, numbers)));
  if (results->specs.empty()) return nullptr;
  if (is_small) scope.count_small_plan(key, results->last_scope);
  if (results->checks) scalars_of(*results->checks, numbers);
  return results;
}

/// False if the step's guards fail.
bool try_step(Scope& scope, Ref<const Step> step, const Operands& operands, Values& arrays, Match& found) {
  const size_t given = arrays.size();
  for (size_t i = 0; i < step->captured.size(); ++i) {
    const nb::handle captured = PyTuple_GET_ITEM(step->captured.ptr(), i);
    if (!is_array(captured)) continue;
    arrays.push_back(Value::of(captured));
    arrays.back()->is_constant = true;
  }
  if (step->is_pointwise) {
    infer_pointwise(*step, arrays, found.spec);
  } else {
    const SmallVector<Number, 2> numbers = numbers_for(*step, operands);
    found.results = infer(scope, *step, arrays, {numbers.begin(), numbers.end()});
  }
  if (step->is_pointwise || found.results) {
    found.step = std::move(step);
  } else {
    arrays.resize(given);
  }
  return found.step != nullptr;
}

/// Adds the order of each table's axes, and which of them have only one element.
std::string with_layouts(std::string_view signature, const Values& arrays) {
  std::string extended(signature);
  for (const Ref<Value>& array : arrays) {
    const Spec& spec = array->view;
    for (const int64_t stride : spec.stride_bytes)
      extended += static_cast<char>(stride == 0 ? -1 : std::ranges::count_if(spec.stride_bytes, [&](int64_t other) {
        return std::abs(other) > std::abs(stride);
      }));
    for (const int64_t extent : spec.shape) extended += static_cast<char>(extent <= 1);
  }
  return extended;
}

}  // namespace

Hooks& hooks() { return process_wide<Hooks>(); }

Callee* as_callee(nb::handle object) {
  const nb::handle type = made_once([] { return nb::borrow(nb::type<Callee>()); });
  return object.type().is(type) ? nb::inst_ptr<Callee>(object) : nullptr;
}

nb::object callee_for(nb::handle function) {
  const nb::handle callees = made_once([] { return nb::dict(); });
  if (PyObject* const known = PyDict_GetItemWithError(callees.ptr(), function.ptr())) return nb::borrow(known);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  // A program may make any number of ufuncs.
  constexpr Py_ssize_t kMaxKnown = 4096;
  if (PyDict_GET_SIZE(callees.ptr()) == kMaxKnown) PyDict_Clear(callees.ptr());
  nb::object callee = hooks().callee_for(function);
  // A tuple marks the Callee of a function that must not be kept alive.
  if (PyTuple_Check(callee.ptr())) return callee[0];
  callees[function] = callee;
  return callee;
}

SmallVector<Number, 2> numbers_for(const Step& step, const Operands& operands) {
  SmallVector<Number, 2> numbers = operands.numbers();
  for (const nb::handle captured : step.captured) {
    if (const std::optional<Number> number = number_from(captured)) numbers.push_back(*number);
  }
  return numbers;
}

void match(Scope& scope, Callee& callee, const Operands& operands, Values& arrays, Match& found) {
  const std::string extended = callee.follows_layouts ? with_layouts(operands.signature(), arrays) : std::string();
  const std::string_view signature = callee.follows_layouts ? std::string_view(extended) : operands.signature();
  if (const auto known = callee.traces.find(signature)) {
    found.refusal = known->refusal;
    const auto holds = [&](const auto& step) { return try_step(scope, step, operands, arrays, found); };
    if (found.refusal || std::ranges::any_of(known->steps, holds)) return;
  }

  const nb::object fill = nb::cpp_function([&](const nb::callable& tracer_for) {
    return operands.with_operands([&](nb::handle operand) { return tracer_for(operand); });
  });
  const nb::object traced = stopping_at_exit(
      [&] { return hooks().trace_step(scope.name, callee.function, callee.name, callee.is_ours, fill); });
  Traces traces;
  if (nb::isinstance<nb::str>(traced)) {
    traces.refusal = found.refusal = traced;
  } else {
    traces.steps = {new Step(nb::cast<const Step&>(traced))};
    if (!try_step(scope, traces.steps[0], operands, arrays, found))
      throw InternalError("a guard fails for the arguments that were traced");
    // A function among the arguments may read variables that change, so such a call is traced every time.
    if (operands.has_unknown()) return;
    const auto known = callee.traces.find(signature);
    const size_t kept = known != nullptr ? std::min(known->steps.size(), kMaxStepsPerSignature - 1) : 0;
    if (known != nullptr) std::copy_n(known->steps.begin(), kept, std::back_inserter(traces.steps));
  }
  callee.traces.replace(signature, std::move(traces));
}

}  // namespace tilefold::python::deferred
