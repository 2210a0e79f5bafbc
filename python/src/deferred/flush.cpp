#include "flush.h"

#include <algorithm>
#include <forward_list>

#include "../arrays.h"
#include "../gpu_arrays.h"
#include "../results.h"
#include "batch.h"
#include "engine/error_context.h"
#include "shape/memory.h"
#include "tilefold/options.h"

namespace tilefold::python::deferred {
namespace {

bool is_spec(const Value* value) {
  return value->owner && !PyArray_Check(value->owner.ptr()) && nb::isinstance<Spec>(value->owner) &&
         !value->is_delegated();
}

nb::object array_over_part(Value& value, int64_t index) {
  const std::shared_ptr<void> owner(value.owner.inc_ref().ptr(), [](PyObject* held) { Py_XDECREF(held); });
  return array_sharing(Array(value.part(index), owner));
}

void show(const Scope& scope, const Batch& batch, const TracedFormula& formula) {
  nb::list values;
  for (Value* input : batch.inputs()) {
    const bool is_whole = input->has_kernel_dtype() && (input->owner || input->is_scalar);
    for (int64_t i = 0; i < input->part_count(); ++i)
      values.append(is_whole ? nb::borrow(input->array()) : array_over_part(*input, i));
  }
  for (Number number : batch.numbers()) values.append(new_scalar(number.dtype, &number.bits));
  nb::list layouts;
  if (std::ranges::all_of(batch.results(), [](const Ref<Value>& x) { return !x->library && x->part_count() == 1; })) {
    for (const Ref<Value>& result : batch.results())
      layouts.append(nb::cast(static_cast<const Spec&>(result->view), nb::rv_policy::copy));
  }
  scope.on_flush(nb::cast(formula, nb::rv_policy::reference), nb::tuple(values), nb::tuple(layouts));
}

/// Runs one batch. The first results go to the targets, and the others get new memory.
class Launch {
 public:
  Launch(Scope& scope, const Batch& batch, const Values& targets)
      : scope_(scope), batch_(batch), targets_(targets), formula_(batch.formula()) {}

  void run() {
    batch_.check_inputs_are_unchanged();
    batch_.count_run();
    ++scope_.flush_count;
    if (scope_.on_flush) show(scope_, batch_, *formula_);
    if (scope_.on_flush && std::ranges::any_of(batch_.inputs(), is_spec)) return attach_specs();
    if (std::ranges::any_of(batch_.inputs(), &Value::is_delegated)) return delegate();
    gather_inputs();
    count_if_small();

    // In a finaliser, only this thread can still take the GIL to run a body.
    std::optional<ScopedOptions> alone;
    if (is_finalizing()) alone.emplace(Options{.threads = 1});
    std::optional<Call> call;
    // The parts of a complex result lie side by side, which no plan would choose for itself.
    const auto is_complex = [](const Ref<Value>& result) { return result->part_count() > 1; };
    if (targets_.empty() && std::ranges::none_of(batch_.results(), is_complex)) call.emplace(*formula_, arguments_);
    allocate(call ? &*call : nullptr);
    SmallVector<void*, 8> addresses;
    for (const Ref<Value>& out : outs_) {
      addresses.push_back(out->view.data);
      if (out->part_count() > 1) addresses.push_back(out->part(1).data);
    }
    if (!call || !fits(*call)) {
      gather_outs();
      call.emplace(*formula_, arguments_);
    }
    run_into(*call, addresses.data(), call->calls_bodies() ? all_arrays() : nb::object());
    for (size_t i = targets_.size(); i < outs_.size(); ++i) take_memory(*batch_.results()[i], *outs_[i]);
  }

 private:
  void attach_specs() const {
    for (size_t i = targets_.size(); i < batch_.results().size(); ++i) {
      Value& result = *batch_.results()[i];
      result.attach(nb::cast(static_cast<const Spec&>(result.view), nb::rv_policy::copy));
    }
  }

  void delegate() const {
    if (!targets_.empty()) throw ValueError("out is given, but its library must record how a result is computed");
    const nb::handle library = (*std::ranges::find_if(batch_.inputs(), &Value::is_delegated))->library;
    nb::list arrays;
    nb::list numbers;
    for (Value* input : batch_.inputs()) arrays.append(input->real());
    for (Number number : batch_.numbers()) numbers.append(new_scalar(number.dtype, &number.bits));
    const nb::object formula = nb::cast(*formula_, nb::rv_policy::copy);
    formula.attr("operations") = batch_.custom_callees();
    const nb::object results = stopping_at_exit([&] { return library.attr("run_formula")(formula, arrays, numbers); });
    for (size_t i = 0; const Ref<Value>& result : batch_.results()) {
      result->library = nb::borrow(library);
      result->library_array = results[i++];
      result->attach(library.attr("data_of")(result->library_array));
    }
  }

  void gather_inputs() {
    const auto inputs = batch_.inputs();
    const auto on_gpu = std::ranges::find_if(inputs, [](const Value* input) { return input->view.device.is_cuda(); });
    if (on_gpu != inputs.end()) first_on_gpu_ = *on_gpu;
    // The engine reads the views without the GIL, and another thread may reshape an array meanwhile.
    for (const Value* input : inputs) {
      View& view = views_.emplace_back(input->view);
      if (input->part_count() > 1) {
        views_.emplace_back(input->part(1));
        continue;
      }
      if (first_on_gpu_ == nullptr || (!input->is_constant && view.rank() > 0)) continue;
      uploads_.bring(view, first_on_gpu_->view.device);
      if (input->is_constant) view.device.stream = first_on_gpu_->view.device.stream;
    }
    for (const View& view : views_) arguments_.arrays.push_back(&view);
    arguments_.scalars = batch_.numbers();
  }

  void gather_outs() {
    for (const Ref<Value>& out : outs_) {
      arguments_.outs.push_back(&out->view);
      if (out->part_count() > 1) arguments_.outs.push_back(&second_parts_.emplace_front(out->part(1)));
    }
  }

  void count_if_small() const {
    SmallVector<uint64_t, 64> key;
    key.push_back(formula_->hash()[0]);
    for (const Value* input : batch_.inputs()) {
      if (input->size() > kSmallElements) return;
      for (const int64_t extent : input->view.shape) key.push_back(extent);
    }
    uint64_t unknown = 0;
    scope_.count_small_plan({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(uint64_t)}, unknown);
  }

  /// Other libraries' results have whatever layout the plan prefers.
  void allocate(const Call* call) {
    const Values& results = batch_.results();
    outs_.reserve(results.size());
    outs_.assign(targets_.begin(), targets_.end());
    for (int64_t i = std::ssize(targets_); i < std::ssize(results); ++i) {
      const Value& result = *results[i];
      const Spec& spec = result.library && call != nullptr ? call->result(i) : result.view;
      if (result.encoded_dtype) {
        outs_.push_back(Value::of(new_encoded_array(result.encoded_dtype, spec, i)));
      } else if (first_on_gpu_ != nullptr) {
        outs_.push_back(Value::of(new_gpu_array(first_on_gpu_->owner, spec)));
      } else if (result.is_scalar && (call == nullptr ? !has_bodies() : !call->calls_bodies())) {
        const Ref<Value>& scalar = outs_.emplace_back(new Value);
        scalar->view = {&scalar->scalar_bits, spec};
      } else {
        outs_.push_back(Value::of(new_array(spec, i)));
      }
    }
  }

  bool has_bodies() const { return !formula_->graph()->custom_operations().empty(); }

  bool fits(const Call& call) const {
    for (int64_t i = 0; i < std::ssize(outs_); ++i) {
      if (!has_same_layout(call.result(i), outs_[i]->view)) return false;
    }
    return true;
  }

  nb::object all_arrays() const {
    nb::list arrays;
    for (Value* input : batch_.inputs()) arrays.append(input->array());
    for (const Ref<Value>& out : outs_) arrays.append(out->array());
    return arrays;
  }

  static void take_memory(Value& result, const Value& out) {
    if (out.owner) return result.attach(out.owner);
    result.scalar_bits = out.scalar_bits;
    result.view.data = &result.scalar_bits;
    result.hook.unlink();
    result.source.reset();
  }

  Scope& scope_;
  const Batch& batch_;
  const Values& targets_;
  std::shared_ptr<const TracedFormula> formula_;
  const Value* first_on_gpu_ = nullptr;
  Uploads uploads_;
  boost::container::small_vector<View, 6> views_;
  CallArguments arguments_;
  Values outs_;
  std::forward_list<MutableView> second_parts_;
};

/// For a pending half, a float32 value that it is a copy of from now on. A flush can store that, and round nothing.
Value& widened(Scope& scope, Value& half) {
  if (half.source->copy_dtype) return half.source->first();
  const Ref<Value> original(new Value);
  original->view = half.view;
  original->item_bytes = half.item_bytes;
  original->library = half.library;
  original->source = half.source;
  original->result_index = std::exchange(half.result_index, 0);
  const Ref<Value> wide = Value::copy_of(*original, scope);
  wide->source->copy_dtype = wide->view.dtype = DType::Float32;
  wide->item_bytes = bytes_of(DType::Float32);
  for (int64_t axis = 0; axis < wide->view.rank(); ++axis) wide->view.stride_bytes[axis] *= 2;
  wide->is_held = true;
  half.source = new Application(scope, nullptr);
  half.source->copy_dtype = half.view.dtype;
  half.source->add(*wide);
  return *wide;
}

void flush(Scope& scope, const Values& values, const Values& targets) try {
  for (const Value& held : scope.pending()) {
    if (held.is_unrounded() && std::ranges::count(values, &held, &Ref<Value>::get) == 0)
      widened(scope, const_cast<Value&>(held));
  }
  Batch batch(scope);
  batch.add_results(values, true);
  Launch(scope, batch, targets).run();
} catch (const std::exception&) {
  rethrow_naming(scope.name);
}

/// The array that a pending view is ultimately of.
Value& base_of(Value& value) { return value.is_pending_view() ? base_of(value.source->first()) : value; }

/// The library makes the view, and so decides whether a reshape has to copy.
void make_real_view(Scope& scope, Value& view) {
  if (!view.is_pending_view()) return;
  const Ref<Application> source = view.source;
  Value& base = source->first();
  make_real_view(scope, base);
  if (is_spec(&base)) return view.attach(nb::cast(static_cast<const Spec&>(view.view), nb::rv_policy::copy));
  const nb::object several =
      source->step->arrange.is_none() ? nb::none() : nb::object(nb::int_(view.result_index / view.part_count()));
  if (!base.library) return view.attach(source->make_view(base.real(), several));
  const nb::object made = base.library.attr("make_view")(source->make_view, base.real(), several);
  if (made.is_none()) return flush(scope, {&view}, {});
  view.attach(made[0]);
  if (view.library && !made[1].is_none()) view.library_array = made[1];
  if (view.library && made[1].is_none()) view.library_base = base.library_base ? base.library_base : base.library_array;
}

/// For a flush that the function has not asked for.
void settle_all(Scope& scope) {
  Values values = scope.held_pending();
  for (Ref<Value>& value : values) {
    if (value->is_unrounded()) value = &widened(scope, *value);
  }
  settle(scope, values);
}

bool reads(const Value& value, const Value& target, uint64_t walk) {
  // A delegated value may share any memory.
  if (!value.is_pending())
    return value.may_overlap(target) || &value == &target || value.is_delegated() || target.is_delegated();
  Mark& mark = value.source->mark;
  if (mark.walk != walk) {
    const bool is_reader = std::ranges::any_of(value.source->operands, [&](const Application::Operand& operand) {
      return reads(*operand.value, target, walk);
    });
    mark = {walk, is_reader ? 1 : 0, {}};
  }
  return mark.slot != 0;
}

}  // namespace

void settle(Scope& scope, const Values& values) {
  const Scope::Lock lock(scope);
  Values bases;
  for (const Ref<Value>& value : values) {
    Value& base = base_of(*value);
    if (base.is_pending() && std::ranges::count(bases, &base, &Ref<Value>::get) == 0) bases.emplace_back(&base);
  }
  if (!bases.empty()) {
    if (scope.is_closed && !scope.has_finished)
      throw ValueError("this array was never computed, since the fused function did not finish");
    // A library that runs formulas gives only its own arrays.
    Values delegated;
    std::ranges::copy_if(bases, std::back_inserter(delegated), &Value::is_delegated);
    bases.erase(std::ranges::remove_if(bases, &Value::is_delegated).begin(), bases.end());
    if (!bases.empty()) flush(scope, bases, {});
    if (!delegated.empty()) flush(scope, delegated, {});
  }
  for (const Ref<Value>& value : values) make_real_view(scope, *value);
}

void refresh_view(Scope& scope, const Ref<Value>& value) {
  if (value->is_pending_view() && !value->library && !base_of(*value).is_pending()) settle(scope, value);
}

void compute_into(Scope& scope, const Values& values, const Values& targets) {
  const Scope::Lock lock(scope);
  flush(scope, values, targets);
}

nb::object run_alone(const Scope& scope, const Step& step, const Values& arrays,
                     const SmallVector<Number, 2>& numbers) try {
  boost::container::small_vector<View, 4> views;
  views.reserve(arrays.size());
  CallArguments arguments;
  for (const Ref<Value>& array : arrays) arguments.arrays.push_back(&views.emplace_back(array->view));
  for (const Number& number : numbers) arguments.scalars.push_back(number);
  return run_for_result(Call(step.formula, arguments), {});
} catch (const std::exception&) {
  rethrow_naming(scope.name);
}

void plan_only(Scope& scope, const Values& values) try {
  const Scope::Lock lock(scope);
  Batch batch(scope);
  batch.add_results(values, false);
  show(scope, batch, *batch.formula());
} catch (const std::exception&) {
  rethrow_naming(scope.name);
}

void settle_readers(Scope& scope, const Value& target, const Value* spared) {
  if (scope.pending_steps == 0) return;
  const Scope::Lock lock(scope);
  Values readers;
  const uint64_t walk = ++Batch::walk_count;
  for (const Value& value : scope.pending()) {
    if (&value != spared && reads(value, target, walk)) readers.emplace_back(const_cast<Value*>(&value));
  }
  for (const Ref<Value>& value : scope.saved) {
    if (value->is_pending() && reads(*value, target, walk)) readers.push_back(value);
  }
  if (!readers.empty()) settle(scope, readers);
}

void limit_memory(Scope& scope) {
  constexpr int64_t kSlackBytes = 256 << 10;
  if (scope.pending().empty()) return;
  const Scope::Lock lock(scope);
  const Values pending = scope.held_pending();
  Batch batch(scope);
  int64_t excess = 0;
  for (const Ref<Value>& value : pending) {
    batch.reach(*value);
    if (!value->is_pending_view()) excess -= value->bytes();
  }
  for (const Value* input : batch.inputs()) {
    if (!input->is_held && input->is_sole_owner()) excess += input->bytes();
  }
  if (excess > kSlackBytes) settle_all(scope);
}

// A loop must be cut at the same place in its body each time, or every piece would be a new formula. So once a cut has
// been made, the next one waits for the same few steps to come round again.
void cut_if_long(Scope& scope, const Step& next) {
  constexpr int64_t kMinSteps = 128;
  constexpr int64_t kMaxSteps = 256;
  scope.recent_steps = (scope.recent_steps << 8) ^ next.formula.hash()[0];
  scope.taped_steps = std::min(scope.taped_steps, scope.pending_steps);
  if (scope.pending_steps - scope.taped_steps < (scope.recent_steps == scope.steps_at_cut ? kMinSteps : kMaxSteps))
    return;
  scope.steps_at_cut = scope.recent_steps;
  settle_all(scope);
  scope.taped_steps = scope.pending_steps;
}

}  // namespace tilefold::python::deferred
