#include "tape.h"

#include <map>

#include "callee.h"
#include "flush.h"
#include "ops/elementwise.h"
#include "ops/pullback.h"
#include "support/bounded_cache.h"
#include "transforms/rewrite.h"

namespace tilefold::python::deferred {
namespace {

[[noreturn]] void refuse_write(const char* reason) {
  throw TypeError(nb::cast<std::string>(hooks().describe_crossing("this assignment", reason)));
}

/// The step that made the value as a view of another, or null.
Ref<Application> view_step_of(Scope& scope, const Ref<Value>& value) {
  Ref<Application> source =
      is_tracked(scope, *value) ? scope.tape->entries()[value->tape_entry].application : value->source;
  if (!source || !source->is_view()) return nullptr;
  const auto may_copy_or_repeat = [](const auto& operation) {
    return std::ranges::count(std::array<std::string_view, 4>{"reshape", "broadcast", "sliding windows", "gather"},
                              operation->name()) > 0;
  };
  if (value->library || std::ranges::none_of(source->step->recording.operations, may_copy_or_repeat)) return source;
  // Only NumPy knows whether that has copied, and whether it may be written.
  settle(scope, value);
  return value->may_overlap(source->first()) ? source : nullptr;
}

/// The array that a view is of, as it is after the view has been given these elements.
Ref<Value> embedded(Scope& scope, const Application& view, int64_t index, const Ref<Value>& elements) {
  Value& base = view.first();
  if (!base.has_kernel_dtype() || !is_float(base.view.dtype))
    refuse_write("it writes through a view of complex numbers");
  ArchiveWriter key;
  key("embed", view.step->formula.hash(), index, base.view.shape, std::span(view.numbers.begin(), view.numbers.end()));
  const Ref<const Step> step = written_step(key.bytes(), [&] {
    Trace trace(scope.name, Trace::Purpose::Rewrite);
    const Tensor old = trace.input("an argument", base.view);
    const Tensor part = trace.input("an argument", elements->view);
    Tensors numbers;
    for (const Number& number : view.numbers) numbers.push_back(trace.scalar(number));
    const Tensor viewed = inlined(view.step->recording, {old}, numbers, trace.log())[index];
    // A view's gradient puts each element back in its place.
    const auto put_back = [&](const Tensor& x) { return gradients_of({viewed}, {x}, {old})[0]; };
    const Tensor changed = where(put_back(working_zeros(part) + 1) != 0, put_back(part), old);
    return Ref<const Step>(new Step(std::move(trace).finish({changed})));
  });
  Ref<Value> result = value_like(base);
  applied(scope, step, {&base, elements}, &view, {result});
  return result;
}

/// Makes each view of one array again, of another.
class ViewReplay {
 public:
  ViewReplay(Scope& scope, const Ref<Value>& old, Ref<Value> changed) : scope_(scope), old_(old) {
    replayed_[old] = std::move(changed);
  }

  /// Null if the value is no view of that array.
  Ref<Value> of(const Ref<Value>& value) {
    if (const auto known = replayed_.find(value); known != replayed_.end()) return known->second;
    if (!descends(*value)) return nullptr;
    const Ref<Application> view = view_step_of(scope_, value);
    const Ref<Value> base = view ? of(&view->first()) : nullptr;
    if (!base) return nullptr;
    const Ref<Value> again = value_like(*value);
    again->result_index = value->result_index;
    again->is_writable = value->is_writable;
    applied(scope_, view->step, {base}, view.get(), {again})->make_view = view->make_view;
    return replayed_[value] = again;
  }

 private:
  /// A first test, which computes nothing.
  bool descends(const Value& value) const {
    if (&value == old_) return true;
    const Application* source =
        is_tracked(scope_, value) ? scope_.tape->entries()[value.tape_entry].application.get() : value.source.get();
    return source != nullptr && source->is_view() && descends(source->first());
  }

  Scope& scope_;
  Ref<Value> old_;
  std::map<Ref<Value>, Ref<Value>> replayed_;
};

}  // namespace

void Tape::write(Entry entry) {
  for (const Ref<Value>& result : entry.results) {
    if (!is_float(result->view.dtype) && !result->is_opaque) continue;
    result->tape = serial_;
    result->tape_entry = std::ssize(entries_);
  }
  entries_.push_back(std::move(entry));
}

Ref<Value> saved_copy(Scope& scope, Value& original) {
  return scope.saved.emplace_back(Value::copy_of(original, scope));
}

Ref<Application> applied(Scope& scope, Ref<const Step> step, const Values& operands, const Application* numbers_from,
                         const Values& results) {
  const auto is_on_tape = [&](const Ref<Value>& x) { return is_tracked(scope, *x); };
  const bool is_taped = scope.tape && !step->stops_gradients && std::ranges::any_of(operands, is_on_tape);
  Ref<Application> application(new Application(scope, std::move(step)));
  for (const Ref<Value>& operand : operands)
    application->add(!is_taped || is_on_tape(operand) ? *operand : *saved_copy(scope, *operand));
  if (numbers_from != nullptr) {
    application->numbers = numbers_from->numbers;
    application->callee = numbers_from->callee;
  }
  for (const Ref<Value>& result : results) {
    result->source = application;
    application->work += application->is_view() ? 0 : pointwise_work(result->bytes());
  }
  if (is_taped) scope.tape->write({application, results});
  return application;
}

Ref<const Step> written_step(std::string_view key, const std::function<Ref<const Step>()>& write) {
  struct WrittenSteps {
    BoundedCache<Ref<const Step>> by_key{2048};
  };
  if (const auto found = process_wide<WrittenSteps>().by_key.find(key)) return *found;
  auto made = std::make_shared<const Ref<const Step>>(write());
  return *process_wide<WrittenSteps>().by_key.insert(key, std::move(made));
}

Ref<Value> value_like(const Value& like) {
  Ref<Value> value(new Value);
  value->lay_out(dense_like(like.view), {});
  value->view.byte_swapped = false;
  value->library = like.library;
  value->is_scalar = like.is_scalar;
  return value;
}

void rebind_tracked(Handle& handle, Ref<Value> elements) {
  Scope& scope = *handle.scope;
  Ref<Value> old = handle.value;
  while (const Ref<Application> view = view_step_of(scope, old)) {
    if (!old->is_writable) throw ValueError("assignment destination is read-only");
    elements = embedded(scope, *view, old->result_index, elements);
    old = &view->first();
  }
  const auto shares_memory = [&](const Value& other) {
    return !old->is_pending() && !other.is_pending() && other.may_overlap(*old);
  };
  if (!is_tracked(scope, *old)) {
    const auto is_alias = [&](const Handle& other) { return other.value != old && shares_memory(*other.value); };
    if (std::ranges::any_of(scope.arguments, [&](const Ref<Value>& x) { return x == old || shares_memory(*x); }) ||
        std::ranges::any_of(scope.handles, is_alias) || scope.is_lent(*old)) {
      refuse_write(
          "it writes to memory that other arrays share; start from a copy, or from zeros_like of a differentiated "
          "array");
    }
  }
  elements->is_scalar = false;
  elements->view.stride_bytes = dense_like(old->view).stride_bytes;
  if (old->encoded_dtype) elements->lay_out(dense_like(old->view), old->encoded_dtype);
  ViewReplay replay(scope, old, std::move(elements));
  for (Handle& each : scope.handles) {
    if (Ref<Value> changed = replay.of(each.value)) scope.rebind(each, std::move(changed));
  }
}

void check_reading(const Handle& handle, const char* operation) {
  if (is_tracked(handle)) hooks().check_reading(operation);
}

}  // namespace tilefold::python::deferred
