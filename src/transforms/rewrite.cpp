#include "transforms/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "support/fail.h"

namespace tilefold {

Recording rewrite(const Recording& recording, const RewriteRule& rule) {
  Trace trace(recording.name, Trace::Purpose::Rewrite);
  std::unordered_map<const Operation*, Tensors> copies;
  const auto copy_of = [&](const Tensor& x) { return copies.at(Operation::of(x).get())[Operation::index_of(x)]; };
  const auto fits = [](const Tensor& x, const TensorType& type) {
    return x.dtype() == type.dtype && shape_of(x) == type.shape;
  };
  for (const auto& original : recording.operations) {
    const std::shared_ptr<Operation> copy = original->with_operands(copy_of);
    std::optional<Tensors> results = rule(*copy);
    if (!results) results = Operation::record(copy, trace.log());
    if (!std::ranges::equal(*results, original->types(), fits))
      fail<InternalError>("a rewrite has changed the dtype or the shape of {}", original->name());
    copies.emplace(original.get(), std::move(*results));
  }
  Tensors results;
  results.reserve(recording.results.size());
  for (const Tensor& result : recording.results) results.push_back(copy_of(result));
  return std::move(trace).finish(results);
}

}  // namespace tilefold
