#include "batch.h"

#include <algorithm>

#include "flush.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "support/fail.h"
#include "transforms/rewrite.h"

namespace tilefold::python::deferred {
namespace {

/// A held value is stored if computing it costs as much as loading it this many times.
constexpr double kWorkWorthStoring = 16;

constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;

bool is_same_memory(const Value& first, const Value& second) {
  const MutableView& a = first.view;
  const MutableView& b = second.view;
  return first.item_bytes == second.item_bytes && a.data == b.data && a.data != nullptr &&
         a.device.ordinal == b.device.ordinal && a.dtype == b.dtype && a.byte_swapped == b.byte_swapped &&
         a.shape == b.shape && a.stride_bytes == b.stride_bytes;
}

/// Where a value that the walk has reached comes from: a step and one of its results, or an input.
std::array<int32_t, 2> place_of(const Value& value) {
  return value.is_pending() ? std::array{value.source->mark.slot, value.result_index} : std::array{value.mark.slot, -1};
}

bool is_same_work(const Application& a, const Application& b) {
  const auto place = [](const Application::Operand& operand) { return place_of(*operand.value); };
  return a.step == b.step && a.copy_dtype == b.copy_dtype && std::ranges::equal(a.numbers, b.numbers) &&
         std::ranges::equal(a.operands, b.operands, {}, place, place);
}

}  // namespace

void Batch::add_results(const Values& values, bool adds_extras) {
  results_.assign(values.begin(), values.end());
  for (const Ref<Value>& value : values) visit(*value, adds_extras);
  if (adds_extras) add_small_neighbours();
  for (const Ref<Value>& result : results_) note(place_of(*result));
  note(results_.size());
  sort_inputs();
  scope_.name.copy(key_.grow_by(std::ssize(scope_.name)), scope_.name.size());
}

// An insertion sort, since the inputs are few and nearly in order.
void Batch::sort_inputs() {
  for (int64_t i = 1; i < inputs_.size(); ++i) {
    for (int64_t j = i; j > 0 && inputs_[j]->argument < inputs_[j - 1]->argument; --j)
      std::swap(inputs_[j], inputs_[j - 1]);
  }
  for (const Value* input : inputs_) note(input->mark.slot);
}

bool Batch::may_store_unasked(const Value& value) const {
  return value.is_held && !value.is_pending_view() && !value.is_unrounded() &&
         (!results_[0]->is_delegated() || value.is_delegated());
}

nb::list Batch::custom_callees() const {
  nb::list callees;
  for (const Application* application : steps_) {
    if (application->callee) callees.append(application->callee);
  }
  return callees;
}

bool Batch::is_result(const Value& value) const { return std::ranges::count(results_, &value, &Ref<Value>::get) > 0; }

Cost Batch::visit(Value& value, bool adds_extras) {
  if (value.mark.walk == walk_) return value.mark.cost;
  value.mark = {walk_, 0, {}};
  if (!value.is_pending()) {
    add_input(value);
    return {};
  }
  visit(*value.source, adds_extras);
  const Cost& cost = value.source->mark.cost;
  const bool is_extra = adds_extras && may_store_unasked(value) &&
                        (cost.is_repeated || cost.work >= kWorkWorthStoring * static_cast<double>(value.bytes())) &&
                        !is_result(value);
  if (is_extra) results_.emplace_back(&value);
  return value.mark.cost = is_extra ? Cost() : cost;
}

void Batch::visit(Application& application, bool adds_extras) {
  if (application.mark.walk == walk_) return;
  Cost cost{application.work, application.runs >= Application::kWholeRun};
  for (const Application::Operand& operand : application.operands) {
    // An operand that is used twice is computed once.
    const bool is_counted = operand.value->mark.walk == walk_;
    const Cost operand_cost = visit(*operand.value, adds_extras);
    cost = {cost.work + (is_counted ? 0 : operand_cost.work), cost.is_repeated || operand_cost.is_repeated};
  }
  const Digest work = application.step
                          ? application.step->formula.hash()
                          : Digest{application.copy_dtype ? 1 + static_cast<uint64_t>(*application.copy_dtype) : 0, 0};
  uint64_t identity = work[0];
  for (const Application::Operand& operand : application.operands)
    identity = (identity ^ std::bit_cast<uint64_t>(place_of(*operand.value))) * kOddMultiplier;
  for (const Number& number : application.numbers) identity = (identity ^ number.bits) * kOddMultiplier;
  for (PyObject* const number : application.number_objects)
    identity = (identity ^ reinterpret_cast<uintptr_t>(number)) * kOddMultiplier;
  const int64_t twin = std::ranges::find(identities_, identity) - identities_.begin();
  const bool is_new = twin == identities_.size() || !is_same_work(*steps_[twin], application);
  application.mark = {walk_, static_cast<int32_t>(is_new ? steps_.size() : twin), cost};
  visited_.push_back(&application);
  if (!is_new) return;
  steps_.push_back(&application);
  identities_.push_back(identity);
  note('s');
  note(work);
  for (const Application::Operand& operand : application.operands) note(place_of(*operand.value));
  for (const Number& number : application.numbers)
    application.is_view() ? note(number.bits) : numbers_.push_back(number);
}

void Batch::add_input(Value& value) {
  const auto* const twin =
      std::ranges::find_if(inputs_, [&](const Value* input) { return is_same_memory(*input, value); });
  value.mark.slot = static_cast<int32_t>(twin - inputs_.begin());
  if (twin != inputs_.end()) return;
  inputs_.push_back(&value);
  note(std::array{'i', static_cast<char>(value.view.dtype), static_cast<char>(value.view.rank()),
                  static_cast<char>(value.part_count())});
}

// In `low, high = x.min(), x.max(); if low < 0: ...`, the pass that finds `low` can find `high` at no cost. The other
// results of a custom operation are stored whatever their size, so that its body runs once.
void Batch::add_small_neighbours() {
  constexpr int64_t kMinShrinkage = 16;
  if (scope_.pending().empty()) return;
  int64_t largest = 0;
  for (const Value* input : inputs_) largest = std::max(largest, input->size());
  for (const Ref<Value>& value : scope_.held_pending()) {
    if (value->mark.walk == walk_ || !may_store_unasked(*value)) continue;
    int64_t allowance = 64;
    const bool is_sibling = value->source->mark.walk == walk_;
    const bool is_small = value->size() * kMinShrinkage <= largest && value->source->work >= largest;
    if (!is_sibling && !(is_small && reads_only_our_inputs(*value, allowance))) continue;
    results_.push_back(value);
    visit(*value, false);
  }
}

bool Batch::reads_only_our_inputs(const Value& value, int64_t& allowance) const {
  if (value.mark.walk == walk_) return true;
  if (!value.is_pending())
    return std::ranges::any_of(inputs_, [&](const Value* input) { return is_same_memory(*input, value); });
  --allowance;
  return allowance > 0 && std::ranges::all_of(value.source->operands, [&](const Application::Operand& operand) {
           return reads_only_our_inputs(*operand.value, allowance);
         });
}

void Batch::check_inputs_are_unchanged() const {
  for (const Application* application : visited_) {
    for (const auto& [value, sample] : application->operands) {
      if (sample == 0 || value->sample() == sample) continue;
      fail<ValueError>(
          "an argument was changed through another name, such as a global, before an earlier operation had read it; "
          "write to it through the function's parameter");
    }
  }
}

void Batch::count_run() const {
  // Picking an element computes only that element, so the first few picks do not count as a run.
  const bool is_pick = results_.size() == 1 && results_[0]->size() == 1 && steps_.size() > 0 &&
                       steps_[steps_.size() - 1]->work <= kWorkWorthStoring &&
                       std::ranges::none_of(steps_, [](const Application* step) {
                         return step->step && !step->step->is_pointwise && step->work > kWorkWorthStoring;
                       });
  for (Application* application : visited_)
    application->runs = std::min(application->runs + (is_pick ? 1 : Application::kWholeRun), Application::kWholeRun);
}

Recording Batch::joined() const {
  Trace trace(scope_.name, Trace::Purpose::Rewrite);
  std::vector<Tensors> inputs(inputs_.size());
  for (const Value* input : inputs_) {
    for (int64_t i = 0; i < input->part_count(); ++i)
      inputs[input->mark.slot].push_back(trace.input("an argument", input->view));
  }
  std::vector<Tensors> results;
  const auto add_parts = [&](const Value& value, Tensors& tensors) {
    const auto first = value.is_pending() ? results[value.source->mark.slot].begin() + value.result_index
                                          : inputs[value.mark.slot].begin();
    tensors.insert(tensors.end(), first, first + value.part_count());
  };
  for (const Application* application : steps_) {
    Tensors arrays;
    Tensors numbers;
    for (const Application::Operand& operand : application->operands) add_parts(*operand.value, arrays);
    // The bounds of a view never reach a kernel's code, so as constants they cost no compilation.
    for (const Number& number : application->numbers)
      numbers.push_back(application->is_view() ? constant_tensor(number, true, trace.log()) : trace.scalar(number));
    if (application->copy_dtype) arrays[0] = unrounded_as(arrays[0], *application->copy_dtype);
    results.push_back(application->step ? inlined(application->step->recording, arrays, numbers, trace.log()) : arrays);
  }
  Tensors wanted;
  for (const Ref<Value>& result : results_) add_parts(*result, wanted);
  return std::move(trace).finish(wanted);
}

std::shared_ptr<const TracedFormula> Batch::formula() const {
  struct Formulas {
    BoundedCache<TracedFormula> by_key{1024};
  };
  BoundedCache<TracedFormula>& cache = process_wide<Formulas>().by_key;
  if (auto found = cache.find(key())) return found;
  constexpr int64_t kLongFormula = 32;
  const auto is_small = [](const Value* input) { return input->size() <= kSmallElements; };
  if (steps_.size() >= kLongFormula && std::ranges::all_of(inputs_, is_small)) scope_.count_long_formula();
  return cache.insert(key(), std::make_shared<const TracedFormula>(joined()));
}

}  // namespace tilefold::python::deferred
