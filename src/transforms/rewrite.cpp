#include "transforms/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "ops/elementwise.h"
#include "support/fail.h"

namespace tilefold {
namespace {

using Replay = std::function<Tensors(const Operation& original, const std::shared_ptr<Operation>& copy)>;

Tensors replayed(const Recording& recording, const Replay& replay) {
  std::unordered_map<const Operation*, Tensors> copies;
  const auto copy_of = [&](const Tensor& x) { return copies.at(Operation::of(x).get())[Operation::index_of(x)]; };
  for (const auto& original : recording.operations)
    copies.emplace(original.get(), replay(*original, original->with_operands(copy_of)));
  Tensors results;
  results.reserve(recording.results.size());
  for (const Tensor& result : recording.results) results.push_back(copy_of(result));
  return results;
}

}  // namespace

Recording rewrite(const Recording& recording, const RewriteRule& rule) {
  Trace trace(recording.name, Trace::Purpose::Rewrite);
  const auto fits = [](const Tensor& x, const TensorType& type) {
    return x.dtype() == type.dtype && shape_of(x) == type.shape;
  };
  const Tensors results = replayed(recording, [&](const Operation& original, const std::shared_ptr<Operation>& copy) {
    std::optional<Tensors> replacement = rule(*copy);
    if (!replacement) replacement = Operation::record(copy, trace.log());
    if (!std::ranges::equal(*replacement, original.types(), fits))
      fail<InternalError>("a rewrite has changed the dtype or the shape of {}", original.name());
    return std::move(*replacement);
  });
  return std::move(trace).finish(results);
}

Recording substituted(const Recording& recording, const std::function<std::optional<Tensor>(const Tensor&)>& stand_in) {
  Trace trace(recording.name, Trace::Purpose::Rewrite);
  std::unordered_map<const Operation*, Tensors> copies;
  const auto copy_of = [&](const Tensor& x) {
    const Tensor own = stand_in(x).value_or(x);
    const Tensor& copy = copies.at(Operation::of(own).get())[Operation::index_of(own)];
    return copy.dtype() == x.dtype() ? copy : unrounded_as(copy, x.dtype());
  };
  const auto comes_first = [](const auto& operation) { return is_argument(*operation); };
  Operations ordered;
  std::ranges::copy_if(recording.operations, std::back_inserter(ordered), comes_first);
  std::ranges::remove_copy_if(recording.operations, std::back_inserter(ordered), comes_first);
  for (const auto& original : ordered)
    copies.emplace(original.get(), Operation::record(original->with_operands(copy_of), trace.log()));
  Tensors results(recording.results.size());
  std::ranges::transform(recording.results, results.begin(), copy_of);
  return std::move(trace).finish(results);
}

Tensors inlined(const Recording& recording, const Tensors& arrays, const Tensors& numbers,
                const std::shared_ptr<TraceLog>& trace) {
  size_t array_count = 0;
  size_t number_count = 0;
  return replayed(recording, [&](const Operation& original, const std::shared_ptr<Operation>& copy) {
    if (is_array_argument(original)) return Tensors{arrays.at(array_count++)};
    if (is_number_argument(original)) return Tensors{numbers.at(number_count++)};
    return Operation::record(copy, trace);
  });
}

}  // namespace tilefold
