#include "fused_call.h"

#include <algorithm>

#include "../arrays.h"
#include "../cuda_tensors.h"
#include "../gil.h"
#include "../results.h"
#include "../tensors.h"
#include "apply.h"
#include "engine/error_context.h"
#include "flush.h"
#include "support/fail.h"
#include "types.h"

namespace tilefold::python::deferred {

// An array without dimensions is a number in all but name, and NumPy's rules for it are its own.
bool is_deferrable(nb::handle object) {
  return is_numeric_array(object) && PyArray_NDIM(as_ndarray(object)) > 0 &&
         (known_dtype(PyArray_DESCR(as_ndarray(object))) || encoding_of(PyArray_DESCR(as_ndarray(object))));
}

FusedCall::FusedCall(const FusedFunction& function, bool is_strict, nb::object on_break, nb::object on_flush)
    : scope_(new Scope), outer_(Scope::current()) {
  scope_->name = function.name;
  scope_->is_strict = is_strict;
  scope_->has_real_scalars = function.needs_real_scalars;
  scope_->long_formulas = function.long_formulas;
  if (!on_break.is_none()) scope_->on_break = std::move(on_break);
  if (!on_flush.is_none()) scope_->on_flush = std::move(on_flush);
  scope_->check_history();
  if (!function.array_finder.is_none()) {
    for (const nb::handle array : function.array_finder()) expose(array);
  }
  Scope::current() = scope_.get();
}

FusedCall::~FusedCall() {  // NOLINT(bugprone-exception-escape): it is closed already, unless memory has run out.
  const Turn turn;
  close();
  scope_.reset();
}

nb::object FusedCall::defer(nb::handle array, nb::handle library, nb::handle original) {
  const nb::handle given = library.is_none() ? array : original;
  // In `f(x, x)`, both parameters are one object. Two specs may be equal, and still stand for two arrays.
  if (scope_->arguments.size() < 16 && is_array(array)) {
    for (Handle& handle : scope_->handles) {  // NOLINT(misc-const-correctness): its count changes.
      if (given.is(handle.value->library ? handle.value->library_array : handle.value->owner))
        return nb::borrow(&handle.base);
    }
  }
  Ref<Value> value = Value::of(array);
  value->argument = static_cast<int32_t>(scope_->arguments.size());
  value->is_list = PyList_Check(original.ptr());
  if (!library.is_none()) value->library = nb::borrow(library);
  if (!library.is_none() && !original.is_none()) value->library_array = nb::borrow(original);
  // `protect_argument` moves held values, so under `explain` the caller's memory needs a value of its own.
  scope_->arguments.push_back(scope_->on_flush ? Value::of(array) : value);
  return scope_->hold(std::move(value));
}

void FusedCall::expose(nb::handle array) {
  if (PyArray_Check(array.ptr()) && PyArray_NDIM(as_ndarray(array)) <= kMaxRank)
    scope_->lasting_loans.push_back(scope_->begin_loan(Value::of(array)));
}

nb::object FusedCall::defer_all(const nb::tuple& arguments) {
  const auto is_simple = [](PyObject* x) {
    return PyArray_CheckExact(x) || PyFloat_Check(x) || PyLong_Check(x) || x == Py_None || PyUnicode_Check(x);
  };
  PlainTensors tensors;
  std::vector<nb::object> views;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_simple(PyTuple_GET_ITEM(arguments.ptr(), i))) continue;
    views.resize(arguments.size());
    views[i] = tensors.view(arguments[i]);
    if (!views[i]) return nb::none();
  }
  nb::object deferred = owned(PyTuple_New(static_cast<Py_ssize_t>(arguments.size())));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const nb::handle argument = arguments[i];
    nb::object item = is_deferrable(argument) ? defer(argument, nb::none(), nb::none()) : nb::borrow(argument);
    if (!views.empty() && views[i]) item = defer(views[i], PlainTensors::deferred_library(), argument);
    if (item.is(argument)) expose(argument);
    PyTuple_SET_ITEM(deferred.ptr(), i, item.release().ptr());
  }
  return deferred;
}

void FusedCall::add_result(nb::handle result) {
  Handle* const handle = as_handle(result);
  if (handle != nullptr && handle->scope == scope_) {
    refresh_view(*scope_, handle->value);
    results_.push_back(handle->value);
  } else {
    results_.push_back(
        Value::of(handle != nullptr ? nb::module_::import_("numpy").attr("asarray")(result) : nb::borrow(result)));
    results_.back()->is_constant = true;
  }
}

bool FusedCall::is_new_memory(size_t index) const {
  // Results are compared in pairs, which takes too long for a list of thousands.
  constexpr size_t kMaxCompared = 64;
  const Value& result = *results_[index];
  if (result.is_opaque) return true;
  if (result.is_pending_view() || !result.is_writable || (result.is_constant && !result.is_sole_owner())) return false;
  const auto is_shared = [&](const Ref<Value>& other) { return other == &result || other->may_overlap(result); };
  const size_t compared = std::min(index, kMaxCompared);
  return std::ranges::none_of(scope_->arguments, is_shared) &&
         std::ranges::none_of(std::span(results_.data() + index - compared, compared), is_shared);
}

void FusedCall::store_results(const nb::tuple& outs) {
  Values targets;
  try {
    if (outs.size() != results_.size())
      fail<ValueError>("out has {} arrays; expected {}", outs.size(), results_.size());
    for (const nb::handle out : outs) {
      if (!is_array(out)) throw TypeError("out is no NumPy array");
      const Value& result = *results_[targets.size()];
      const Value& target = *targets.emplace_back(Value::of(out));
      if (result.is_opaque) throw TypeError("out is given, but no kernel takes the dtype of a result");
      if (!result.encoded_dtype) writable_view_of(out);
      if (!target.is_writable) throw ValueError("out is read-only");
      if (result.encoded_dtype && !result.has_dtype_of(target) && result.part_count() + target.part_count() < 4)
        fail<TypeError>("out has dtype {}, which cannot hold a {} result", nb::str(target.dtype()).c_str(),
                        nb::str(result.dtype()).c_str());
    }
  } catch (const Error&) {
    rethrow_naming(scope_->name);
  }
  settle(*scope_, scope_->held_pending());
  compute_into(*scope_, results_, targets);
}

Values FusedCall::results_and_survivors() {
  for (size_t i = results_.size(); i-- > 0;) {
    if (!is_new_memory(i)) results_[i] = Value::copy_of(*results_[i], *scope_);
  }
  Values pending;
  std::ranges::copy_if(results_, std::back_inserter(pending), &Value::is_pending);
  for (Ref<Value>& survivor : scope_->held_pending()) {
    if (std::ranges::count(results_, survivor) == 0) pending.push_back(std::move(survivor));
  }
  return pending;
}

nb::list FusedCall::finish(const nb::tuple& outs) {
  const Scope::Lock lock(*scope_);
  nb::list results;
  if (!outs.empty()) {
    store_results(outs);
  } else if (const Values pending = results_and_survivors(); !scope_->on_flush) {
    settle(*scope_, pending);
    for (const Ref<Value>& result : results_)
      results.append((result->is_scalar && result->is_on_host()) || result->is_delegated()
                         ? result->real()
                         : nb::borrow(result->array()));
  } else if (!pending.empty()) {
    plan_only(*scope_, pending);
  }
  scope_->has_finished = !scope_->on_flush;
  close();
  return results;
}

void FusedCall::abandon(bool computes) {
  results_.clear();
  if (computes && !scope_->is_closed && !scope_->on_flush) try_to_settle_the_rest();
  close();
}

void FusedCall::try_to_settle_the_rest() {
  try {
    settle(*scope_, scope_->held_pending());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The function's own result or error is the one to report. An array that is left pending says so when it is used.
  }
}

void FusedCall::close() {
  if (std::exchange(scope_->is_closed, true)) return;
  if (Scope::current() == scope_) Scope::current() = outer_;
  results_.clear();
  // Other threads may have recorded more while the results were computed.
  if (scope_->has_finished && !scope_->pending().empty()) try_to_settle_the_rest();
  while (!scope_->handles.empty()) {
    Handle& handle = scope_->handles.front();
    scope_->handles.pop_front();
    if (scope_->busy_threads == 0) make_real(handle);
  }
  scope_->arguments.clear();
  scope_->saved.clear();
  scope_->tape.reset();
  scope_->lasting_loans.clear();
  scope_->on_break.reset();
  scope_->on_flush.reset();
}

nb::object call_simply(nb::handle function, const FusedFunction& shared, const nb::tuple& arguments,
                       nb::handle finish_result) {
  if (Scope::current() != nullptr || active_trace() != nullptr) return nb::borrow(finish_result);
  // The user's function runs between turns.
  FusedCall call = in_turn([&] { return FusedCall(shared, false, nb::none(), nb::none()); });
  nb::object deferred = in_turn([&] { return call.defer_all(arguments); });
  if (deferred.is_none()) return nb::borrow(finish_result);
  try {
    nb::object result = owned(stopping_at_exit([&] { return PyObject_Call(function.ptr(), deferred.ptr(), nullptr); }));
    deferred.reset();
    if (as_handle(result) == nullptr) {
      nb::list box;
      box.append(std::exchange(result, {}));
      return stopping_at_exit([&] { return finish_result(nb::cast(call, nb::rv_policy::reference), box); });
    }
    const Turn turn;
    call.add_result(std::exchange(result, {}));
    const nb::object computed = call.finish(nb::tuple())[0];
    const GpuArray* const on_gpu = as_gpu_array(computed);
    return on_gpu != nullptr ? on_gpu->library.attr("export")(computed) : computed;
  } catch (const nb::python_error& error) {
    in_turn([&] { call.abandon(error.matches(PyExc_Exception)); });
    throw;
  }
}

}  // namespace tilefold::python::deferred
