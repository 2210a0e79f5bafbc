#include "transforms/backward.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <unordered_set>

#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "scalar/promotion.h"
#include "support/sequence.h"
#include "transforms/lower.h"
#include "transforms/rewrite.h"

namespace tilefold {
namespace {

/// A half as it is held, in float32. A half result has been rounded, and cannot stand in for what it was computed as.
struct UnroundedResidual {
  static constexpr std::string_view kName = "residual";

  TensorType infer() const { return {DType::Float32, shape_of(x)}; }
  Term lower(Lowering& to) const { return to.graph().cast(to[x], DType::Float32); }
  void pull_back(Pullback& back) const { back.add(x, back.cotangent()); }

  Tensor x;
};

/// Equal for two tensors of one trace that are computed alike.
std::pair<Digest, int64_t> structure_of(const Tensor& x) { return {Operation::of(x)->hash(), Operation::index_of(x)}; }

Tensors array_arguments_of(const Recording& recording) {
  Tensors arrays;
  for (const auto& operation : recording.operations) {
    if (is_array_argument(*operation)) arrays.push_back(Operation::result(operation, 0));
  }
  return arrays;
}

/// The arguments of an example call, in a new trace.
struct ExampleTrace {
  ExampleTrace(std::string name, const GradientRequest& request) : trace(std::move(name), Trace::Purpose::Rewrite) {
    for (const Spec& array : request.arrays) arrays.push_back(trace.input("an argument", array));
    for (const Number& number : request.numbers) numbers.push_back(trace.scalar(number));
  }

  Tensor input_like(const std::string& name, const Tensor& x) {
    return trace.input(name, Spec(x.dtype(), shape_of(x)));
  }

  Trace trace;
  Tensors arrays;
  Tensors numbers;
};

/// Keeps only the arguments, what the results need, and perhaps the guards.
Recording pruned(const Recording& recording, Tensors results, bool keeps_guards) {
  Operations roots;
  for (const auto& operation : recording.operations) {
    if (is_argument(*operation) || (keeps_guards && is_guard(*operation))) roots.push_back(operation);
  }
  for (const Tensor& result : results) roots.push_back(Operation::of(result));
  return {recording.name, with_dependencies(roots), std::move(results)};
}

/// Whether an operation compares two arrays of floats.
bool compares_floats(const Operation& operation) {
  int count = 0;
  operation.for_each_operand([&](const Tensor& x) { count += is_float(x.dtype()) && !x.is_weak() ? 1 : 0; });
  return count > 1 && operation.kind() == OperationKind::Pointwise && operation.types()[0].dtype == DType::Bool;
}

/// What a backward pass must not take from the forward pass. A sum that is computed again may differ in its last bits,
/// so a stored maximum of such values might equal none of them. All that leads to a comparison is computed afresh.
class Compared {
 public:
  explicit Compared(const Recording& backward) {
    Operations comparisons;
    for (const auto& operation : backward.operations) {
      if (compares_floats(*operation)) comparisons.push_back(operation);
    }
    const auto is_kept = [](const Tensor& x) { return Operation::of(x)->kind() == OperationKind::Call; };
    for (const auto& operation : with_dependencies(comparisons, is_kept)) hashes_.insert(operation->hash());
  }

  bool has(const Tensor& x) const { return is_float(x.dtype()) && hashes_.contains(Operation::of(x)->hash()); }

 private:
  std::set<Digest> hashes_;
};

/// The recording's first results are gradients, and the rest are the function's. Its arguments have the latter too,
/// after the request's arrays.
Recording reading_stored_results(const Recording& both, int64_t gradient_count, const GradientRequest& request) {
  const int64_t first_stored = std::ssize(request.arrays);
  const Tensors arrays = array_arguments_of(both);
  const Compared compared(pruned(both, slice(both.results, 0, gradient_count), false));
  std::map<std::pair<Digest, int64_t>, Tensor> stored;
  for (int64_t i = gradient_count; i < std::ssize(both.results); ++i) {
    Tensor result = both.results[i];
    const bool is_unrounded = Operation::of(result)->name() == UnroundedResidual::kName;
    if (is_half(result.dtype()) || (!request.is_lost.empty() && request.is_lost[i - gradient_count])) continue;
    if (is_unrounded) Operation::of(both.results[i])->for_each_operand([&](const Tensor& half) { result = half; });
    if (!result.is_known() && !is_argument(*Operation::of(result)) && !compared.has(result))
      stored.emplace(structure_of(result), arrays[first_stored + i - gradient_count]);
  }
  const Recording changed = substituted(both, [&](const Tensor& x) {
    const auto found = stored.find(structure_of(x));
    return found == stored.end() ? std::nullopt : std::optional(found->second);
  });
  return pruned(changed, slice(changed.results, 0, gradient_count), true);
}

/// The summaries that the gradients read, and that follow from the function's own arguments.
Tensors residuals_in(const Recording& backward, size_t own_array_count) {
  const Tensors arrays = array_arguments_of(backward);
  std::unordered_set<const Operation*> comes_late;
  for (size_t i = own_array_count; i < arrays.size(); ++i) comes_late.insert(Operation::of(arrays[i]).get());
  for (const auto& operation : backward.operations) {
    operation->for_each_operand([&](const Tensor& x) {
      if (comes_late.contains(Operation::of(x).get())) comes_late.insert(operation.get());
    });
  }
  const Compared compared(backward);
  Tensors residuals;
  std::set<std::pair<Digest, int64_t>> listed;
  const auto is_given = [&](const Tensor& x) {
    const Operation& source = *Operation::of(x);
    const bool is_worth_keeping = source.kind() == OperationKind::Summary || source.kind() == OperationKind::Call;
    const bool is_residual = is_worth_keeping && !comes_late.contains(&source) && !compared.has(x);
    if (is_residual && listed.insert(structure_of(x)).second) residuals.push_back(x);
    return is_residual || x.is_known();
  };
  Operations roots;
  for (const Tensor& gradient : backward.results) roots.push_back(Operation::of(gradient));
  with_dependencies(roots, is_given);
  return residuals;
}

}  // namespace

Backward backward_of(const Recording& forward, const GradientRequest& request) {
  ExampleTrace example(forward.name + " backward", request);
  const Tensors results = inlined(forward, example.arrays, example.numbers, example.trace.log());
  for (const Tensor& result : results) example.input_like("a result", result);
  Cotangents cotangents(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!request.has_cotangent[i]) continue;
    const Tensor cotangent = *(cotangents[i] = example.input_like("a cotangent", results[i]));
    for (int64_t axis = 0; axis < cotangent.rank(); ++axis)
      guard_equal(cotangent.extent(axis), results[i].extent(axis));
  }
  Tensors sources;
  std::vector<int64_t> places;
  for (int64_t i = 0; i < std::ssize(example.arrays); ++i) {
    if (!request.wanted[i]) continue;
    sources.push_back(example.arrays[i]);
    places.push_back(i);
  }
  Backward backward;
  Tensors gradients;
  for (size_t i = 0; const std::optional<Tensor>& gradient : pulled_back(results, cotangents, sources)) {
    if (gradient) gradients.push_back(unrounded_as(*gradient, sources[i].dtype()));
    if (gradient) backward.targets.push_back(places[i]);
    ++i;
  }
  const Recording both = spelled_out(std::move(example.trace).finish(concat(gradients, results)));
  backward.recording = reading_stored_results(both, std::ssize(gradients), request);
  return backward;
}

Recording with_residuals(const Recording& forward, const GradientRequest& request) {
  const Recording backward = backward_of(forward, request).recording;
  const Recording needed = pruned(backward, residuals_in(backward, request.arrays.size()), false);
  ExampleTrace example(forward.name, request);
  Tensors results = inlined(forward, example.arrays, example.numbers, example.trace.log());
  // No residual reads the arrays that come after the function's own.
  example.arrays.resize(array_arguments_of(needed).size());
  for (const Tensor& residual : inlined(needed, example.arrays, example.numbers, example.trace.log()))
    results.push_back(is_half(residual.dtype()) ? record(UnroundedResidual{residual}) : residual);
  return std::move(example.trace).finish(results);
}

std::vector<bool> arrays_behind_unread_operands(const Recording& backward) {
  Operations roots;
  std::ranges::copy_if(backward.operations, std::back_inserter(roots), &Operation::has_unread_operands);
  const Operations behind = with_dependencies(roots);
  std::vector<bool> is_behind;
  for (const Tensor& array : array_arguments_of(backward))
    is_behind.push_back(std::ranges::find(behind, Operation::of(array)) != behind.end());
  return is_behind;
}

std::vector<bool> differentiable_results(const Recording& forward, const std::vector<bool>& wanted) {
  Tensors sources;
  for (size_t i = 0; const Tensor& array : array_arguments_of(forward)) {
    if (wanted[i++]) sources.push_back(array);
  }
  return reaches_sources(forward.results, sources);
}

}  // namespace tilefold
