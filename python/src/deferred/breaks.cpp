#include <algorithm>
#include <cstring>

#include "../arrays.h"
#include "../gil.h"
#include "apply.h"
#include "flush.h"
#include "tape.h"

namespace tilefold::python::deferred {
namespace {

bool may_write(Callee& callee, const Operands& operands) {
  if (const auto known = callee.writes.find(operands.signature())) return *known;
  const auto [positional, keywords] = operands.with_operands([](nb::handle operand) { return nb::borrow(operand); });
  const bool writes = nb::cast<bool>(hooks().may_write(callee.function, callee.name, positional, keywords));
  callee.writes.replace(operands.signature(), writes);
  return writes;
}

/// Computes a break's operands. For a half that it only reads, it gets a rounded copy, and later steps see the
/// original.
class Inputs {
 public:
  Inputs(Scope& scope, const Operands& operands, bool writes) : scope_(scope) {
    Values pending;
    for (const Handle* handle : operands.handles()) {
      const Ref<Value>& value = handle->value;
      if (handle->scope != &scope || !value->is_pending() || std::ranges::count(halves_, value) > 0) continue;
      if (!writes && value->is_unrounded()) halves_.push_back(value);
      pending.push_back(!writes && value->is_unrounded() ? copies_.emplace_back(Value::copy_of(*value, scope)) : value);
    }
    if (!pending.empty()) settle(scope, pending);
  }

  nb::object real_of(const Ref<Value>& value) const {
    const auto half = std::ranges::find(halves_, value);
    const Ref<Value>& given = half == halves_.end() ? value : copies_[half - halves_.begin()];
    settle(scope_, given);
    return given->real();
  }

  /// If the break has kept a view of a copy, the copy must become the array.
  void adopt_viewed_copies() const {
    for (size_t i = 0; i < halves_.size(); ++i) {
      if (copies_[i]->is_delegated()) halves_[i]->library_array = copies_[i]->library_array;
      if (copies_[i]->owner && (copies_[i]->library || !copies_[i]->is_sole_owner()))
        halves_[i]->attach(copies_[i]->owner);
    }
  }

 private:
  Scope& scope_;
  Values halves_;
  Values copies_;
};

/// Defers the arrays in a break's result, unless they are plain arrays or views of those.
class ResultWrapper {
 public:
  ResultWrapper(Scope& scope, const Operands& operands) : scope_(scope), operands_(operands) {}

  nb::object wrapped(nb::object result, int depth = 0) const {
    for (Handle* const handle : operands_.handles()) {
      const Value& value = *handle->value;
      if (result.is(value.library_array) || (value.is_all_of_owner && result.is(value.owner)))
        return nb::borrow(&handle->base);
    }
    if (is_numeric_array(result)) return wrapped_array(std::move(result));
    if (PyTuple_Check(result.ptr()) || PyList_CheckExact(result.ptr())) return wrapped_items(std::move(result), depth);
    const nb::handle library = operands_.library();
    const nb::object found = library ? library.attr("deferred_result")(result, operands_.has_unknown()) : nb::none();
    if (found.is_none()) return result;
    Ref<Value> value = Value::of(nb::object(found[0]));
    value->library = found[1];
    value->library_array = std::move(result);
    return scope_.hold(std::move(value));
  }

 private:
  nb::object wrapped_array(nb::object array) const {
    // In a loop, a tiny new array is likely to meet plain ones, and would cost more deferred than it could gain.
    constexpr int64_t kTinyBytes = 4096;
    const bool is_new = Py_REFCNT(array.ptr()) == 1 && PyArray_BASE(as_ndarray(array)) == nullptr;
    if (is_new && scope_.is_looping() && PyArray_NBYTES(as_ndarray(array)) <= kTinyBytes) return array;
    Ref<Value> value = Value::of(array);
    array.reset();
    const auto is_viewed = [&](const Handle* handle) {
      return handle->scope == &scope_ && handle->value->may_overlap(*value);
    };
    if (value->is_sole_owner() || std::ranges::any_of(operands_.handles(), is_viewed))
      return scope_.hold(std::move(value));
    return value->owner;
  }

  /// A container that only we refer to is changed in place, so that it keeps its type.
  nb::object wrapped_items(nb::object container, int depth) const {
    if (Py_REFCNT(container.ptr()) > 1 || depth > 1) return container;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(container.ptr()); ++i) {
      PyObject*& item = PySequence_Fast_ITEMS(container.ptr())[i];
      if (PyFloat_CheckExact(item) || PyLong_CheckExact(item)) break;
      nb::object taken = nb::steal(std::exchange(item, Py_NewRef(Py_None)));
      Py_SETREF(item, wrapped(std::move(taken), depth + 1).release().ptr());
    }
    return container;
  }

  Scope& scope_;
  const Operands& operands_;
};

/// Gives a break's result with its floats on the tape, as an obstacle for any gradient that comes to them.
class ObstacleWriter {
 public:
  ObstacleWriter(Scope& scope, const Callee& callee, const Operands& operands, const Refusal& refusal)
      : scope_(scope),
        callee_(callee),
        operands_(operands),
        message_(nb::cast<std::string>(
            hooks().describe_crossing(callee.name, refusal.reason ? refusal.reason : nb::str("NumPy runs it")))) {}

  [[noreturn]] void refuse() const { throw TypeError(message_); }

  nb::object written(nb::object result) const {
    PyObject* const object = result.ptr();
    if (PyTuple_Check(object) || PyList_CheckExact(object)) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
        PyObject*& item = PySequence_Fast_ITEMS(object)[i];
        Py_SETREF(item, written(nb::borrow(item)).release().ptr());
      }
      return result;
    }
    if (PyArray_IsScalar(object, Inexact) || is_numeric_array(result)) {
      Ref<Value> value = Value::of(owned(PyArray_FROM_O(object)));
      value->is_scalar = !PyArray_Check(object);
      result = scope_.hold(std::move(value));
    }
    const Handle* const handle = as_handle(result);
    if (handle == nullptr) {
      if (!result.is_none() && PyIndex_Check(object) == 0 && !PyUnicode_Check(object) &&
          !PyArray_IsScalar(object, Bool))
        hooks().check_reading(callee_.name);
      return result;
    }
    if (std::ranges::count(operands_.handles(), handle) > 0) return result;
    const Ref<Application> application(new Application(scope_, nullptr));
    for (const Handle* operand : operands_.handles()) application->add(*operand->value);
    scope_.tape->write({application, {handle->value}, message_});
    return result;
  }

 private:
  Scope& scope_;
  const Callee& callee_;
  const Operands& operands_;
  std::string message_;
};

/// For an index or an integer out of range, NumPy raises its own errors and Tilefold's functions a ValueError.
[[noreturn]] void raise_as_value_error_too() {
  nb::python_error error;
  PyObject* const both = PyDict_GetItem(hooks().range_errors.ptr(), error.type().ptr());
  if (both == nullptr) throw std::move(error);
  PyErr_SetObject(both, error.value().attr("args").ptr());
  throw nb::python_error();
}

bool is_view_of_too_many_axes(nb::handle result) {
  return PyArray_Check(result.ptr()) && PyArray_NDIM(as_ndarray(result)) > kMaxRank &&
         PyArray_BASE(as_ndarray(result)) != nullptr;
}

nb::object call_on(nb::handle function, const Invocation& call, const std::function<nb::object(Handle&)>& real_of) {
  constexpr size_t kInlineArguments = 4;
  std::array<nb::object, kInlineArguments> few;
  std::vector<nb::object> many(call.positional.size() > kInlineArguments ? call.positional.size() : 0);
  SmallVector<PyObject*, kInlineArguments> positional;
  for (size_t i = 0; i < call.positional.size(); ++i)
    positional.push_back(
        ((many.empty() ? few[i] : many[i]) = with_handles_replaced(call.positional[i], real_of)).ptr());
  const nb::object keywords = call.keywords ? with_handles_replaced(call.keywords, real_of) : nb::object();
  PyObject* const result = stopping_at_exit(
      [&] { return PyObject_VectorcallDict(function.ptr(), positional.data(), positional.size(), keywords.ptr()); });
  if (result == nullptr) raise_as_value_error_too();
  return nb::steal(result);
}

/// Widens a range of addresses to all the arguments that it touches, directly or through others.
std::pair<intptr_t, intptr_t> with_arguments_around(const Scope& scope, std::pair<intptr_t, intptr_t> range) {
  for (const Ref<Value>& argument : scope.arguments) {
    const auto [first, last] = address_range(*argument);
    if (first >= range.second || range.first >= last || (first >= range.first && last <= range.second)) continue;
    return with_arguments_around(scope, {std::min(first, range.first), std::max(last, range.second)});
  }
  return range;
}

void prepare_operands_to_write(Scope& scope, const Operands& operands) {
  for (PyObject* const array : operands.arrays()) {
    if (Handle* const handle = as_handle(array)) {
      prepare_to_write(*handle);
    } else if (is_numeric_array(array)) {
      // It may be an argument under another name.
      settle_readers(scope, *Value::of(array));
    }
  }
}

/// A call that writes may also have changed a shape or a flag in place.
void take_note_of_writes(const Operands& operands) {
  for (const Handle* handle : operands.handles()) {
    Value& value = *handle->value;
    if (value.library_base) value.note_written();
    if (value.library_array) {
      // A tensor comes to require gradients if one that does is written to it.
      const auto is_alias = [&](const Handle& other) { return &other != handle && other.value->may_overlap(value); };
      const bool is_shared = value.library_base || std::ranges::any_of(handle->scope->handles, is_alias);
      value.library = value.library.attr("after_write")(value.library_array, is_shared);
      value.attach(value.library.attr("data_of")(value.library_array));
    }
    if (!value.library && !value.is_scalar) value.attach(nb::borrow(value.array()));
  }
}

}  // namespace

nb::object run_in_library(Callee& callee, const Invocation& call, const Operands& operands, const Refusal& refusal) {
  const Ref<Scope> scope = operands.scope();
  if (!scope || scope->is_closed) {
    return call_on(callee.function, call, [](Handle& handle) {
      settle(*handle.scope, handle.value);
      return handle.value->real();
    });
  }
  const Scope::Busy busy(*scope);
  ++scope->flush_count;
  if (refusal.reason && !refusal.expects_error) scope->report_break(callee.name, refusal.reason);
  const bool writes = may_write(callee, operands);
  std::optional<ObstacleWriter> obstacles;
  if (has_tracked(operands)) obstacles.emplace(*scope, callee, operands, refusal);
  if (obstacles && writes && !refusal.expects_error) obstacles->refuse();
  const Inputs inputs(*scope, operands, writes);
  if (refusal.reason) limit_memory(*scope);
  if (writes) prepare_operands_to_write(*scope, operands);
  // Another library's object may keep what it is given, and a function may write to it.
  nb::object result = call_on(callee.function, call, [&](Handle& handle) {
    if (handle.scope != scope || (writes && operands.has_unknown())) return lend(handle);
    return inputs.real_of(handle.value);
  });
  if (scope->is_closed) return result;
  // A view with too many axes stays a plain array, through which anything may be written. So it must view a loan.
  if (!writes && is_view_of_too_many_axes(result)) return call_on(callee.function, call, lend);
  inputs.adopt_viewed_copies();
  if (writes) take_note_of_writes(operands);
  if (refusal.expects_error) scope->report_break(callee.name, refusal.reason);
  if (obstacles && writes) obstacles->refuse();
  result = ResultWrapper(*scope, operands).wrapped(std::move(result));
  return obstacles ? obstacles->written(std::move(result)) : result;
}

nb::object read(Handle& handle, const char* operation) {
  Scope& scope = *handle.scope;
  check_reading(handle, operation);
  if (handle.value->is_pending() || handle.value->library) scope.report_break(operation, "Python needs the values");
  const Ref<Value> value = handle.value->is_unrounded() ? Value::copy_of(*handle.value, scope) : handle.value;
  settle(scope, value);
  return value->real();
}

void prepare_to_write(Handle& handle) {
  settle(*handle.scope, handle.value);
  if (handle.value->is_scalar) return;
  settle_readers(*handle.scope, *handle.value);
  protect_argument(*handle.scope, *handle.value);
}

nb::object lend(Handle& handle) {
  check_reading(handle, "numpy.asarray");
  prepare_to_write(handle);
  Value& value = *handle.value;
  const bool is_plain = !value.library && !value.is_scalar && PyArray_Check(value.array().ptr());
  return is_plain && !handle.scope->is_closed ? handle.scope->loan_of(value) : value.real();
}

void protect_argument(Scope& scope, Value& value) {
  if (!scope.on_flush) return;
  const auto is_touched = [&](const Ref<Value>& argument) { return argument->may_overlap(value); };
  if (std::ranges::none_of(scope.arguments, is_touched)) return;
  if (!value.is_on_host()) throw TypeError("it writes to an argument on a GPU; pass a spec in its place");
  const auto [first, last] = with_arguments_around(scope, address_range(value));
  const nb::object copy = new_array(Spec(DType::UInt8, {last - first}), 0);
  const intptr_t shift = reinterpret_cast<intptr_t>(data_of(copy)) - first;
  std::memcpy(data_of(copy), reinterpret_cast<const void*>(first), last - first);  // NOLINT(*-int-to-ptr)
  for (const Handle& handle : scope.handles) {
    Value& moved = *handle.value;
    const auto address = reinterpret_cast<intptr_t>(moved.view.data);
    if (!moved.is_on_host() || address < first || address >= last) continue;
    PyArrayObject* const old = as_ndarray(moved.array());
    const nb::object array = owned(PyArray_NewFromDescr(
        &PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(PyArray_DESCR(old))), PyArray_NDIM(old),
        PyArray_DIMS(old), PyArray_STRIDES(old), static_cast<std::byte*>(moved.view.data) + shift,
        PyArray_FLAGS(old) & NPY_ARRAY_WRITEABLE, nullptr));
    if (PyArray_SetBaseObject(as_ndarray(array), copy.inc_ref().ptr()) != 0) throw nb::python_error();
    moved.attach(array);
    moved.library_array.reset();
    moved.library_base.reset();
  }
}

}  // namespace tilefold::python::deferred
