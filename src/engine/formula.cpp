#include "engine/formula.h"

#include "support/hash.h"

namespace tilefold {

TracedFormula::TracedFormula(Graph graph)
    : fingerprint_(fingerprint(graph.to_string())),
      pinned_(graph.pinned_scalars()),
      graph_(std::make_shared<const Graph>(std::move(graph))) {}

}  // namespace tilefold
