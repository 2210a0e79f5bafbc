#include "backward_pass.h"

#include <nanobind/stl/vector.h>

#include <map>
#include <unordered_set>

#include "../gil.h"
#include "../gradients.h"
#include "engine/error_context.h"
#include "flush.h"
#include "tape.h"
#include "tilefold/elementwise.h"

namespace tilefold::python::deferred {
namespace {

/// One walk over a stretch of a tape, from its end.
class BackwardPass {
 public:
  BackwardPass(Scope& scope, const Tape& tape, size_t begin, size_t end, const Values& variables)
      : scope_(scope), tape_(tape), begin_(begin), end_(end) {
    for (const Ref<Value>& variable : variables) variables_.insert(variable.get());
    active_ = variables_;
    for (size_t i = begin; i < end; ++i) {
      const Tape::Entry& entry = tape.entries()[i];
      if (std::ranges::none_of(entry.application->operands, [&](const auto& x) { return active_.contains(x.value); }))
        continue;
      for (const Ref<Value>& result : entry.results) {
        if (tape.tracks(*result)) active_.insert(result.get());
      }
    }
  }

  void add(const Value& value, int64_t part, Ref<Value> gradient) {
    if (!active_.contains(&value)) return;
    nb::object& total = cotangents_[{&value, part}];
    if (total) gradient = sum_of(as_handle(total)->value, gradient);
    // A long pass is cut into pieces, between which only held values are stored.
    total = scope_.hold(gradient->is_held ? copied(*gradient) : gradient);
  }

  void run() {
    for (size_t i = end_; i-- > begin_;) {
      // For a gradient of this gradient, the tape grows meanwhile.
      const Tape::Entry entry = tape_.entries()[i];
      if (!variables_.contains(entry.results[0].get())) pull_back(entry);
    }
  }

  /// None for a gradient of zero.
  nb::object cotangent_of(const Value& variable) const {
    const auto found = cotangents_.find({&variable, 0});
    return found == cotangents_.end() ? nb::none() : found->second;
  }

 private:
  Ref<Value> copied(Value& value) const {
    Ref<Value> copy = Value::copy_of(value, scope_);
    if (is_tracked(scope_, value)) scope_.tape->write({copy->source, {copy}});
    return copy;
  }

  Ref<Value> sum_of(const Ref<Value>& a, const Ref<Value>& b) const {
    const std::string key = fmt::format("add {} {}", name_of(a->view.dtype), a->view.rank());
    const Ref<const Step> step = written_step(key, [&] {
      Trace trace("add");
      const Tensor first = trace.input("an argument", a->view);
      const Tensor sum = first + trace.input("an argument", b->view);
      return Ref<const Step>(new Step(std::move(trace).finish({sum})));
    });
    Ref<Value> sum = value_like(*a);
    if (b->is_delegated()) sum->library = b->library;
    applied(scope_, step, {a, b}, nullptr, {sum});
    return sum;
  }

  void pull_back(const Tape::Entry& entry) {
    const Application& forward = *entry.application;
    GradientRequest request{.numbers = {forward.numbers.begin(), forward.numbers.end()}};
    std::vector<nb::object> cotangents;
    for (const Ref<Value>& result : entry.results) {
      for (int64_t part = 0; part < result->part_count(); ++part) {
        auto found = cotangents_.extract({result.get(), part});
        if (found) cotangents.push_back(std::move(found.mapped()));
        request.has_cotangent.push_back(!found.empty());
        if (found && !forward.step && entry.obstacle.empty()) {
          const Ref<Value> gradient = as_handle(cotangents.back())->value;
          cotangents.pop_back();
          add(forward.first(), part, gradient);
        }
      }
    }
    if (cotangents.empty()) return;
    if (!entry.obstacle.empty()) throw TypeError(entry.obstacle);
    std::vector<std::pair<Value*, int64_t>> parts;
    for (const Application::Operand& operand : forward.operands) {
      for (int64_t part = 0; part < operand.value->part_count(); ++part) {
        parts.emplace_back(operand.value, part);
        request.arrays.emplace_back(operand.value->view.dtype, operand.value->view.shape);
        request.wanted.push_back(active_.contains(operand.value));
      }
    }
    const Ref<const Step> step = step_for(entry, request);
    if (!step) return;
    cut_if_long(scope_, *step);
    const Values operands = operands_for(*step, entry, cotangents);
    const auto delegated = std::ranges::find_if(operands, &Value::is_delegated);
    Values gradients;
    for (const int64_t target : step->targets) {
      gradients.push_back(value_like(*parts[target].first));
      gradients.back()->result_index = static_cast<int32_t>(gradients.size() - 1);
      if (delegated != operands.end()) gradients.back()->library = (*delegated)->library;
    }
    applied(scope_, step, operands, &forward, gradients)->work += forward.work;
    for (size_t i = 0; const int64_t target : step->targets)
      add(*parts[target].first, parts[target].second, gradients[i++]);
  }

  /// Null if all the gradients are zero.
  Ref<const Step> step_for(const Tape::Entry& entry, GradientRequest request) const try {
    const Step& forward = *entry.application->step;
    // A view that was made again is one of its step's results.
    Recording recording = forward.recording;
    std::string key = key_of(forward.formula, request);
    if (request.has_cotangent.size() < recording.results.size()) {
      recording.results = {recording.results[entry.results[0]->result_index]};
      key += std::to_string(entry.results[0]->result_index);
    }
    return written_step(key, [&]() -> Ref<const Step> {
      const Backward backward = backward_of(recording, request);
      if (backward.targets.empty()) return nullptr;
      const Ref<Step> step(new Step(backward.recording));
      step->targets = backward.targets;
      step->reads_input = inputs_read_by(*step->formula.graph());
      return step;
    });
  } catch (const Error&) {
    rethrow_naming(scope_.name);
  }

  /// What the step does not read need not be computed or kept for it.
  static Values operands_for(const Step& step, const Tape::Entry& entry, const std::vector<nb::object>& cotangents) {
    Values operands;
    for (const Application::Operand& operand : entry.application->operands) operands.emplace_back(operand.value);
    operands.insert(operands.end(), entry.results.begin(), entry.results.end());
    for (int64_t part = 0; Ref<Value> & operand : operands) {
      const int64_t first = std::exchange(part, part + operand->part_count());
      if (!operand->library && !step.reads_input[first] && !step.reads_input[part - 1])
        operand = Value::outline_of(*operand);
    }
    for (const nb::object& cotangent : cotangents) operands.push_back(as_handle(cotangent)->value);
    return operands;
  }

  Scope& scope_;
  const Tape& tape_;
  size_t begin_;
  size_t end_;
  std::unordered_set<const Value*> variables_;
  std::unordered_set<const Value*> active_;                            ///< The values that depend on a variable.
  std::map<std::pair<const Value*, int64_t>, nb::object> cotangents_;  ///< Deferred arrays, by value and part.
};

Scope& current_scope() {
  if (Scope::current() == nullptr) throw InternalError("a gradient is taken outside a fused call");
  return *Scope::current();
}

/// A deferred array of this call, or a copy of a plain one.
Ref<Value> value_in(Scope& scope, nb::handle array) {
  const Handle* const handle = as_handle(array);
  if (handle != nullptr && handle->scope == &scope) return handle->value;
  Ref<Value> value = Value::of(nb::module_::import_("numpy").attr("array")(array));
  value->is_constant = true;
  value->is_scalar = !PyArray_Check(array.ptr()) && value->view.rank() == 0;
  return value;
}

/// The stretch of a tape on which one function has been recorded.
class TapedFunction {
 public:
  TapedFunction() : scope_(&current_scope()) {
    if (!scope_->tape) scope_->tape = std::make_shared<Tape>();
    tape_ = scope_->tape;
    ++tape_->recorders;
    begin_ = tape_->entries().size();
    first_saved_ = scope_->saved.size();
  }
  TapedFunction(const TapedFunction&) = delete;
  TapedFunction& operator=(const TapedFunction&) = delete;
  ~TapedFunction() {
    const Turn turn;
    results_.clear();
    variables_.clear();
    tape_.reset();
    scope_.reset();
  }

  nb::object variable_for(nb::handle array) {
    const Ref<Value> original = value_in(*scope_, array);
    const Ref<Value> variable =
        is_tracked(*scope_, *original) ? Value::copy_of(*original, *scope_) : saved_copy(*scope_, *original);
    tape_->write({variable->source, {variable}});
    variables_.push_back(variable);
    return scope_->hold(variable);
  }

  /// Gives a copy, which the caller may write to.
  nb::object add_result(nb::handle array) {
    const Ref<Value> result = results_.emplace_back(value_in(*scope_, array));
    const Ref<Value> copy = Value::copy_of(*result, *scope_);
    if (tape_->recorders > 1 && tape_->tracks(*result)) tape_->write({copy->source, {copy}});
    return scope_->hold(copy);
  }

  void stop() {
    end_ = tape_->entries().size();
    if (--tape_->recorders == 0) scope_->tape.reset();
  }

  /// For a backward pass after the call: stores the arrays that could change by then, and what is costly for its size.
  void outlive_call() {
    constexpr double kWorkWorthKeeping = 16;
    Values kept(scope_->saved.begin() + static_cast<int64_t>(first_saved_), scope_->saved.end());
    for (size_t i = begin_; i < end_; ++i) {
      for (const Ref<Value>& result : tape_->entries()[i].results) {
        if (result->is_pending() && !result->is_unrounded() &&
            result->source->work >= kWorkWorthKeeping * static_cast<double>(result->bytes()))
          kept.push_back(result);
      }
    }
    for (const Ref<Value>& held : scope_->held_pending()) kept.push_back(held);
    settle(*scope_, kept);
  }

  /// Takes a cotangent or None for each result, in its shape and dtype. Gives a gradient or None for each variable.
  std::vector<nb::object> pull_back(const std::vector<nb::handle>& cotangents) const {
    Scope& scope = current_scope();
    BackwardPass pass(scope, *tape_, begin_, end_, variables_);
    for (size_t i = 0; i < results_.size(); ++i) {
      if (!cotangents[i].is_none()) pass.add(*results_[i], 0, value_in(scope, cotangents[i]));
    }
    pass.run();
    std::vector<nb::object> gradients;
    for (const Ref<Value>& variable : variables_) gradients.push_back(pass.cotangent_of(*variable));
    return gradients;
  }

 private:
  Ref<Scope> scope_;
  std::shared_ptr<Tape> tape_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t first_saved_ = 0;
  Values variables_;
  Values results_;
};

}  // namespace

void bind_backward_pass(nb::module_& module) {
  nb::class_<TapedFunction>(module, "TapedFunction")
      .def(nb::init<>(), kInTurn)
      .def("variable_for", &TapedFunction::variable_for, kInTurn)
      .def("add_result", &TapedFunction::add_result, kInTurn)
      .def("stop", &TapedFunction::stop, kInTurn)
      .def("outlive_call", &TapedFunction::outlive_call, kInTurn)
      .def("pull_back", &TapedFunction::pull_back, kInTurn);
  module.def("is_taping", [] { return Scope::current() != nullptr && Scope::current()->tape; });
  module.def(
      "is_tracked", [](nb::handle x) { return as_handle(x) != nullptr && is_tracked(*as_handle(x)); }, nb::arg().none(),
      kInTurn);
}

}  // namespace tilefold::python::deferred
