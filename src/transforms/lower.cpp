#include "transforms/lower.h"

#include <algorithm>

#include "ops/lowering.h"
#include "transforms/rewrite.h"

namespace tilefold {

Recording spelled_out(const Recording& recording) {
  if (std::ranges::none_of(recording.operations, &Operation::is_composite)) return recording;
  return spelled_out(rewrite(recording, [](const Operation& operation) {
    return operation.is_composite() ? std::optional(Tensors{operation.spell_out()}) : std::nullopt;
  }));
}

Graph lower(const Recording& given) {
  const DefaultFloatMode mode;
  const Recording recording = spelled_out(given);
  Graph graph(recording.name);
  Lowering lowering(graph);
  for (const auto& operation : recording.operations) lowering.add(*operation);
  for (const Tensor& result : recording.results) graph.output(graph.cast(lowering[result], result.dtype()));
  return graph;
}

}  // namespace tilefold
