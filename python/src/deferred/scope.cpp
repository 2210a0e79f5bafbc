#include "scope.h"

#include <chrono>
#include <thread>

#include "../arrays.h"
#include "../gil.h"
#include "types.h"

namespace tilefold::python::deferred {

Scope::Lock::Lock(Scope& scope) : scope_(&scope) {
  const unsigned long thread = PyThread_get_thread_ident();
  while (scope.lock_depth_ > 0 && scope.lock_owner_ != thread) {
    const Busy busy(scope);
    without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(50)); });
  }
  scope.lock_owner_ = thread;
  ++scope.lock_depth_;
}

Scope*& Scope::current() {
  static constinit thread_local Scope* innermost = nullptr;
  return innermost;
}

nb::object Scope::hold(Ref<Value> value) {
  Handle& handle = new_handle(*value);
  handle.scope = this;
  handles.push_back(handle);
  rebind(handle, std::move(value));
  return nb::steal(&handle.base);
}

void Scope::rebind(Handle& handle, Ref<Value> value) {
  if (handle.value) {
    handle.value->is_held = false;
    handle.value->hook.unlink();
  }
  value->is_held = true;
  list_pending(*value);
  handle.value = std::move(value);
}

void Scope::list_pending(Value& value) {
  if (value.is_pending() && !value.hook.is_linked()) pending_.push_back(value);
}

Values Scope::held_pending() const {
  Values values;
  for (const Value& value : pending_) values.emplace_back(const_cast<Value*>(&value));
  return values;
}

nb::object Scope::begin_loan(Ref<Value> value) {
  auto* const loan = new Loan{this, std::move(value), {}};
  loans_.push_back(*loan);
  return nb::capsule(loan, [](void* ended) noexcept {
    const Turn turn;
    delete static_cast<Loan*>(ended);
  });
}

nb::object Scope::loan_of(Value& value) {
  const nb::handle array = value.array();
  const nb::object lent = owned(PyArray_View(as_ndarray(array), nullptr, nullptr));
  nb::object end = begin_loan(Value::of(array));
  // NumPy has no call that replaces a base. Views of the loan keep it alive, since its base is no array.
  Py_SETREF(reinterpret_cast<PyArrayObject_fields*>(lent.ptr())->base, end.release().ptr());
  return lent;
}

bool Scope::overlaps_loan(const Value& value) const {
  // With more loans than this, every array counts as lent, so that a step never costs a long search.
  constexpr int64_t kMaxSearched = 64;
  int64_t searched = 0;
  return std::ranges::any_of(
      loans_, [&](const Loan& loan) { return ++searched > kMaxSearched || loan.value->may_overlap(value); });
}

void Scope::count_small_plan(std::string_view key, uint64_t& last_scope) {
  constexpr int64_t kUncounted = 32;
  constexpr int64_t kMaxPlans = 128;
  constexpr int64_t kMinUsesPerPlan = 8;
  if (++small_plan_lookups_ <= kUncounted || is_strict || has_churn_ || std::exchange(last_scope, serial_) == serial_)
    return;
  small_plans_.insert(hash(key));
  const int64_t plans = std::ssize(small_plans_);
  has_churn_ = plans > kMaxPlans && plans * kMinUsesPerPlan > small_plan_lookups_;
  if (has_churn_) report_break("small operations", "the loop keeps changing their shapes, so NumPy runs the rest");
}

void Scope::count_tiny_encoded_step() {
  constexpr int64_t kMaxSteps = 256;
  if (is_strict || has_churn_ || !is_looping() || ++tiny_encoded_steps_ < kMaxSteps) return;
  has_churn_ = true;
  report_break("small operations", "the loop works on a few complex numbers or times, so NumPy runs the rest");
}

void Scope::count_long_formula() {
  if (long_formulas) ++*long_formulas;
}

// A function that picks its steps at random has another formula in each call, and would compile for ever.
void Scope::check_history() {
  constexpr int64_t kMaxLongFormulas = 32;
  has_churn_ = !is_strict && long_formulas && *long_formulas > kMaxLongFormulas;
  if (has_churn_) report_break("small operations", "the function keeps changing its steps, so NumPy runs them");
}

}  // namespace tilefold::python::deferred
