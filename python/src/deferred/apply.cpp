#include "apply.h"

#include <algorithm>
#include <numeric>

#include "../arrays.h"
#include "../gil.h"
#include "engine/error_context.h"
#include "flush.h"
#include "handover.h"
#include "shape/memory.h"
#include "tape.h"

namespace tilefold::python::deferred {
namespace {

/// Copying a plain array of this size costs less than a flush.
constexpr int64_t kAlwaysCopiedBytes = 32 << 10;

constexpr int64_t kTinyEncodedBytes = 1024;

/// A plain array can change behind our back, and so can memory that has been lent. Either it is copied now, or the step
/// runs now, whichever writes less. Returns whether the step must run now, which it always does without `result_bytes`.
bool copy_unless_larger(Scope& scope, const Operands& operands, Values& arrays, std::optional<int64_t> result_bytes) {
  const auto is_exposed = [&](size_t i) {
    if (i >= operands.arrays().size()) return operands.has_unknown();
    return as_handle(operands.arrays()[i]) == nullptr || (!arrays[i]->is_pending() && scope.is_lent(*arrays[i]));
  };
  int64_t exposed_bytes = 0;
  bool can_copy = true;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!is_exposed(i)) continue;
    exposed_bytes += arrays[i]->bytes() + 1;
    can_copy = can_copy && arrays[i]->is_on_host();
  }
  if (exposed_bytes == 0) return false;
  if (!can_copy || !result_bytes || exposed_bytes > std::max(kAlwaysCopiedBytes, *result_bytes)) return true;
  if (exposed_bytes > kAlwaysCopiedBytes) limit_memory(scope);
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!is_exposed(i)) continue;
    arrays[i] = Value::of(owned(PyArray_NewCopy(as_ndarray(arrays[i]->array()), NPY_KEEPORDER)));
    arrays[i]->is_constant = true;
  }
  return false;
}

/// In a loop, a real scalar is much cheaper to compute with than a deferred one.
bool is_small_scalar_in_loop(const Scope& scope, const Value& result) {
  const auto is_small = [](const Application::Operand& x) { return x.value->size() <= kSmallElements; };
  return result.is_scalar && scope.is_looping() && std::ranges::all_of(result.source->operands, is_small);
}

/// Such as `a[i] @ b[:, j]` in an inner loop. It has nothing to fuse with, so it need not join the graph.
bool is_lone_scalar_in_loop(const Scope& scope, const Match& found, const Values& arrays) {
  const auto is_ready = [](const Ref<Value>& x) {
    return x->is_on_host() && x->has_kernel_dtype() && !x->library && x->size() <= kSmallElements;
  };
  const Step& step = *found.step;
  return scope.is_looping() && !scope.on_flush && found.results && found.results->specs[0].rank() == 0 &&
         step.arrange.is_none() && step.traits.gives_scalars && !step.calls_bodies && step.encoded_dtypes.empty() &&
         std::ranges::all_of(arrays, is_ready);
}

/// Finds the step. If shapes or numbers are wrong, NumPy gets to raise its own error, as in the plain function.
Refusal match_or_leave_error(Scope& scope, Callee& callee, const Operands& operands, Values& arrays, Match& found) {
  const bool raises_ours = callee.is_ours || operands.library();
  try {
    match(scope, callee, operands, arrays, found);
    return {found.refusal};
  } catch (const ValueError& error) {
    if (raises_ours) rethrow_naming(scope.name);
    return {nb::str(error.what()), true};
  } catch (const nb::python_error& error) {
    if (callee.is_ours || !error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    if (operands.library() && !nb::cast<bool>(operands.library().attr("has_values"))) throw;
    return {nb::str(error.value()), true};
  }
}

Values values_of(const Operands& operands) {
  Values arrays;
  for (PyObject* const array : operands.arrays()) {
    const Handle* const handle = as_handle(array);
    arrays.push_back(handle != nullptr ? handle->value : Value::of(array));
    if (handle == nullptr) arrays.back()->is_constant = true;
  }
  return arrays;
}

/// NumPy makes the views of its computed arrays itself. A pending view is made real from its first argument alone.
bool can_defer_view(const Scope& scope, const Invocation& call, const Values& arrays) {
  const bool is_of_first = arrays.size() == 1 && !call.positional.empty() && as_handle(call.positional[0]) != nullptr;
  return is_of_first && (arrays[0]->is_pending() || arrays[0]->library || is_tracked(scope, *arrays[0]));
}

bool is_library_with(nb::handle library, const char* trait) { return library && nb::cast<bool>(library.attr(trait)); }

/// Adds the results, still without their source. Returns their size in bytes.
int64_t add_results(const Match& found, nb::handle library, Values& results) {
  const Step::Traits& traits = found.step->traits;
  const std::span<const Spec> specs = found.results ? found.results->specs : std::span<const Spec>(&found.spec, 1);
  if (traits.drops_library && !is_library_with(library, "is_on_gpu") && !is_library_with(library, "runs_formulas"))
    library = {};
  int64_t bytes = 0;
  const nb::tuple& dtypes = found.step->encoded_dtypes;
  for (size_t part = 0; part < specs.size(); part += results.back()->part_count()) {
    const nb::handle encoded = dtypes.empty() ? Py_None : PyTuple_GET_ITEM(dtypes.ptr(), results.size());
    Value& result = *results.emplace_back(new Value);
    result.lay_out(specs[part], encoded.is_none() ? nb::handle() : encoded);
    result.result_index = static_cast<int32_t>(part);
    result.library = nb::borrow(library);
    result.is_scalar = result.view.rank() == 0 && traits.gives_scalars && !library;
    bytes += result.bytes();
  }
  return bytes;
}

/// NumPy's order "K", which sorts the axes by their strides alone.
void lay_out_like(const Spec& like, Value& result) {
  if (like.rank() != result.view.rank() || like.rank() < 2) return;
  std::vector<int64_t> order(like.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return std::pair(-std::abs(like.stride_bytes[axis]), axis); });
  result.lay_out(dense_in_order(result.view.dtype, result.view.shape, std::span<const int64_t>(order)),
                 result.encoded_dtype);
}

Ref<Application> application_of(Scope& scope, nb::handle callee, const Match& found, const Operands& operands,
                                const Values& arrays, const Values& results) {
  Ref<Application> application = applied(scope, found.step, arrays, nullptr, results);
  application->numbers = numbers_for(*found.step, operands);
  for (PyObject* const number : operands.number_objects()) application->number_objects.push_back(Py_NewRef(number));
  if (found.step->calls_bodies) application->callee = nb::borrow(callee);
  if (found.step->traits.is_view) {
    const auto [positional, keywords] = operands.with_operands([](nb::handle operand) { return nb::borrow(operand); });
    application->make_view = hooks().bind_view(nb::inst_ptr<Callee>(callee)->function, positional, keywords);
  }
  return application;
}

/// Runs a step's check. An operand whose elements that ignores is not computed for it.
bool preconditions_hold(Scope& scope, const Step& step, const Operands& operands, const Values& arrays) {
  const Ref<Application> application(new Application(scope, step.check));
  size_t part = 0;
  for (const Ref<Value>& array : arrays) {
    const bool is_read = step.check->reads_input[part] || step.check->reads_input[part + array->part_count() - 1];
    application->add(is_read ? *array : *Value::outline_of(*array));
    part += array->part_count();
  }
  application->numbers = numbers_for(step, operands);
  Values verdicts;
  while (verdicts.size() < step.check->recording.results.size()) {
    Value& verdict = *verdicts.emplace_back(new Value);
    verdict.lay_out(Spec(DType::Bool, Dims()), {});
    verdict.result_index = static_cast<int32_t>(verdicts.size() - 1);
    verdict.is_scalar = true;
    verdict.source = application;
  }
  settle(scope, verdicts);
  return std::ranges::all_of(verdicts,
                             [](const Ref<Value>& x) { return *static_cast<const uint8_t*>(x->view.data) != 0; });
}

/// Whether a step's check would have to read a value that its library has yet to compute, or never will.
bool checks_delegated(const Step& step, const Values& arrays) {
  for (size_t i = 0; step.check && i < arrays.size(); ++i) {
    if (arrays[i]->is_delegated() && step.check->reads_input[i]) return true;
  }
  return false;
}

/// The same call with deferred arrays for the captured ones that their library differentiates or traces. Null if there
/// are none.
nb::object apply_with_captures(nb::handle callee, Scope& scope, const Operands& operands) {
  const auto [positional, keywords] = operands.with_operands([](nb::handle operand) { return nb::borrow(operand); });
  const nb::object defer = nb::cpp_function([&](nb::handle spec, nb::handle library, nb::handle original) {
    Ref<Value> value = Value::of(spec);
    value->library = nb::borrow(library);
    value->library_array = nb::borrow(original);
    return scope.hold(std::move(value));
  });
  const nb::object changed = hooks().with_captures_deferred(positional, keywords, defer);
  if (changed.is_none()) return {};
  const auto arguments = nb::cast<nb::tuple>(changed[0]);
  return apply(callee, {{PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()}, changed[1]});
}

/// Why a step that has been traced cannot run here and now, if it cannot.
Refusal refusal_of_step(Scope& scope, const Callee& callee, const Step& step, const Operands& operands,
                        const Values& arrays) {
  const nb::handle library = operands.library();
  if (is_library_with(library, "runs_formulas") && !nb::cast<bool>(library.attr("is_recording")()))
    return {nb::str("its library is not recording gradients here")};
  if (!step.traits.is_view && !callee.is_ours && !library && !has_tracked(operands) && is_watching_float_errors())
    return {nb::str("numpy.errstate asks for floating-point errors, which kernels do not report")};
  if ((step.needs_host || step.check) && is_library_with(library, "is_on_gpu") && !callee.is_ours)
    return {nb::str("it is compiled only for a CPU")};
  const bool has_values = !library || is_library_with(library, "has_values");
  if (step.check && has_values && !preconditions_hold(scope, step, operands, arrays))
    return {nb::str("its values are out of the range that kernels take"), true};
  return {};
}

void lay_out_as_numpy(const Step& step, const Values& arrays, Value& result) {
  if (step.traits.is_like_operand && !step.traits.is_row_major) lay_out_like(arrays[0]->view, result);
  if (!step.traits.order.empty())
    result.lay_out(dense_in_order(result.view.dtype, result.view.shape, step.traits.order), result.encoded_dtype);
}

}  // namespace

bool is_watching_float_errors() {
  static PyObject* last_state = nullptr;
  static bool is_watching = false;
  PyObject* state = nullptr;
  if (PyContextVar_Get(hooks().float_error_state.ptr(), nullptr, &state) != 0) throw nb::python_error();
  nb::object current = nb::steal(state);
  if (state == last_state) return is_watching;
  const bool raises = is_watching = nb::cast<bool>(hooks().raises_on_float_errors());
  Py_XSETREF(last_state, current.release().ptr());
  return raises;
}

Recorded record_call(Scope& scope, nb::handle callee_object, const Invocation& call, const Operands& operands,
                     bool is_stored_at_once) {
  Callee& callee = *nb::inst_ptr<Callee>(callee_object);
  if (scope.is_closed) return {};
  const auto is_foreign = [&](const Handle* handle) { return handle->scope != &scope; };
  if (std::ranges::any_of(operands.handles(), is_foreign))
    return {.refusal = {nb::str("an operand belongs to another fused call")}};
  const nb::handle no_kernel = made_once([] { return nb::str("no kernel takes an operand's dtype"); });
  if (operands.has_opaque_array() && !callee.is_ours) return {.refusal = {nb::borrow(no_kernel)}};
  const bool is_taped = has_tracked(operands);
  if (!callee.is_ours && !is_taped && is_better_left_to_numpy(scope, callee, operands)) return {};

  Values arrays = values_of(operands);
  Match found;
  const Refusal refusal = match_or_leave_error(scope, callee, operands, arrays, found);
  if (!found.step) return {.refusal = refusal};
  if (checks_delegated(*found.step, arrays)) found.step = found.step->self_checking;
  const Step& step = *found.step;
  if (step.traits.is_view && !can_defer_view(scope, call, arrays)) return {};
  if (step.traits.is_like_operand && arrays[0]->view.byte_swapped) return {};
  if (Refusal late = refusal_of_step(scope, callee, step, operands, arrays); late.reason)
    return {.refusal = std::move(late)};
  if (!is_stored_at_once && !is_taped && is_lone_scalar_in_loop(scope, found, arrays))
    return {.scalar = run_alone(scope, step, arrays, numbers_for(step, operands))};

  Recorded recorded{.arrange = step.arrange, .is_urgent = step.runs_at_once};
  const int64_t bytes = add_results(found, operands.library(), recorded.results);
  lay_out_as_numpy(step, arrays, *recorded.results[0]);
  if (!step.encoded_dtypes.empty() && bytes <= kTinyEncodedBytes) scope.count_tiny_encoded_step();
  cut_if_long(scope, step);
  const bool runs_anyway =
      !is_taped && (is_stored_at_once || step.runs_at_once || (scope.is_looping() && recorded.results[0]->is_scalar));
  if (copy_unless_larger(scope, operands, arrays, runs_anyway ? std::nullopt : std::optional(bytes)))
    recorded.is_urgent = true;

  const Ref<Application> application = application_of(scope, callee_object, found, operands, arrays, recorded.results);
  application->work = found.results ? found.results->work : pointwise_work(bytes);
  return recorded;
}

namespace {

/// Some scalars are better computed at once.
nb::object held_or_real(Scope& scope, const Ref<Value>& result) {
  const bool is_real =
      (result->is_scalar && scope.has_real_scalars) ||
      (result->is_pending() ? is_small_scalar_in_loop(scope, *result) : result->is_scalar && scope.is_looping());
  if (!is_real || is_tracked(scope, *result)) return scope.hold(result);
  settle(scope, result);
  return result->is_on_host() ? result->real() : scope.hold(result);
}

}  // namespace

nb::object apply(nb::handle callee, const Invocation& call) {
  Callee& own = *nb::inst_ptr<Callee>(callee);
  if (nb::object result = own.shortcuts.take(call)) return result;
  const Operands operands(call, own.reading);
  const Ref<Scope> scope = operands.scope() != nullptr ? operands.scope() : Scope::current();
  if (scope && !scope->is_closed && !scope->on_flush && operands.has_unknown()) {
    if (nb::object result = apply_with_captures(callee, *scope, operands)) return result;
  }
  const Recorded recorded = scope ? record_call(*scope, callee, call, operands) : Recorded();
  if (recorded.scalar) return recorded.scalar;
  if (recorded.results.empty()) {
    return own.is_ours ? nb::not_implemented() : run_in_library(own, call, operands, recorded.refusal);
  }
  // Any other reading may have taken a number for a constant of the step.
  if (own.reading == Reading::Ordinary && !own.is_ours && !own.only_moves && !own.follows_layouts)
    own.shortcuts.learn(call, recorded.results[0]->source->step);
  if (recorded.is_urgent) settle(*scope, recorded.results);
  if (recorded.arrange.is_none()) return held_or_real(*scope, recorded.results[0]);
  nb::list results;
  for (const Ref<Value>& result : recorded.results) results.append(scope->hold(result));
  return recorded.arrange(results);
}

}  // namespace tilefold::python::deferred
