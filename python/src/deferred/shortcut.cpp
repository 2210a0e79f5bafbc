#include "shortcut.h"

#include <algorithm>

#include "../arrays.h"
#include "apply.h"
#include "flush.h"

namespace tilefold::python::deferred {
namespace {

bool is_ordinary_array(const Handle& handle) {
  const Value& value = *handle.value;
  return value.has_kernel_dtype() && !value.library && !value.is_list && value.view.rank() > 0 &&
         (value.is_pending() ? !value.source->is_view() : !handle.scope->is_lent(value)) &&
         has_descending_strides(value.view);
}

/// The arguments of a call that may have a shortcut.
struct SimpleCall {
  static constexpr size_t kMaxArguments = 3;
  static constexpr uint64_t kNumpyScalar = 0xffff;

  /// False for any other call.
  bool parse(const Invocation& call) {
    if (call.positional.size() > kMaxArguments || (call.keywords && PyDict_GET_SIZE(call.keywords.ptr()) > 0))
      return false;
    return std::ranges::all_of(call.positional, [&](PyObject* argument) { return add(argument); }) && first != nullptr;
  }

  bool add(PyObject* argument) {
    const Handle* const handle = as_handle(argument);
    if (handle == nullptr) return add_number(argument);
    if (first == nullptr) first = handle;
    const Spec& spec = handle->value->view;
    kinds = kinds << 16 | spec.rank() << 8 | static_cast<uint64_t>(spec.dtype);
    return is_ordinary_array(*handle) &&
           (handle == first || (handle->scope == first->scope && spec.shape == first->value->view.shape));
  }

  bool add_number(PyObject* argument) {
    int overflow = 0;
    const bool is_numpys = Py_IS_TYPE(argument, &PyDoubleArrType_Type);
    if (is_numpys || PyFloat_CheckExact(argument)) {
      numbers.push_back({DType::Float64, std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(argument))});
    } else if (PyLong_CheckExact(argument)) {
      numbers.push_back({DType::Int64, static_cast<uint64_t>(PyLong_AsLongLongAndOverflow(argument, &overflow))});
    } else {
      return false;
    }
    kinds = kinds << 16 | (is_numpys ? kNumpyScalar : static_cast<uint64_t>(numbers[numbers.size() - 1].dtype));
    return overflow == 0;
  }

  const Handle* first = nullptr;  ///< Of the arrays.
  uint64_t kinds = 1;
  SmallVector<Number, 2> numbers;
};

}  // namespace

nb::object Shortcuts::take(const Invocation& call) const {
  SimpleCall simple;
  if (turn_ == 0 || !simple.parse(call)) return {};
  const auto* const entry = std::ranges::find(entries_, simple.kinds, &Entry::kinds);
  if (entry == entries_.end()) return {};
  const Ref<const Step> step = entry->step;
  Scope& scope = *simple.first->scope;
  if (scope.is_closed || scope.tape || scope.has_churn() || is_watching_float_errors()) return {};
  cut_if_long(scope, *step);

  Ref<Value> result(new Value);
  result->view.dtype = step->first_dtype;
  result->view.shape = simple.first->value->view.shape;
  result->item_bytes = bytes_of(step->first_dtype);
  make_row_major(result->view);
  Application& application = *(result->source = new Application(scope, step));
  for (PyObject* const argument : call.positional) {
    const Handle* const handle = as_handle(argument);
    handle != nullptr ? application.add(*handle->value) : application.number_objects.push_back(Py_NewRef(argument));
  }
  application.numbers = simple.numbers;
  application.work = pointwise_work(result->bytes());
  return scope.hold(std::move(result));
}

void Shortcuts::learn(const Invocation& call, const Ref<const Step>& step) {
  const Step::Traits& traits = step->traits;
  const bool is_plain = step->is_pointwise && !step->check && step->captured.empty() && step->arrange.is_none() &&
                        step->encoded_dtypes.empty() && !traits.is_view && !traits.is_like_operand &&
                        traits.order.empty();
  SimpleCall simple;
  if (is_plain && simple.parse(call) && std::ranges::count(entries_, simple.kinds, &Entry::kinds) == 0)
    entries_[turn_++ % entries_.size()] = {simple.kinds, step};
}

}  // namespace tilefold::python::deferred
