#include "transforms/lower.h"

#include <algorithm>

#include "ops/lowering.h"
#include "transforms/rewrite.h"

namespace tilefold {

Graph lower(const Recording& recording) {
  const DefaultFloatMode mode;
  if (std::ranges::any_of(recording.operations, &Operation::is_composite)) {
    return lower(rewrite(recording, [](const Operation& operation) {
      return operation.is_composite() ? std::optional(Tensors{operation.spell_out()}) : std::nullopt;
    }));
  }
  Graph graph(recording.name);
  Lowering lowering(graph);
  for (const auto& operation : recording.operations) lowering.add(*operation);
  for (const Tensor& result : recording.results) graph.output(graph.cast(lowering[result], result.dtype()));
  return graph;
}

}  // namespace tilefold
